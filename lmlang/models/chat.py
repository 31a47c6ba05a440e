"""Turns prompts and their answers into tokens, with or without the chat template."""

import re
from collections.abc import Sequence
from datetime import date

import regex
from jinja2 import TemplateError

from lmlang.errors import LmlangError, first_line, listing
from lmlang.models.tokens import Tokenizer

Turns = Sequence[tuple[str, str]]  # each a role (system, user or assistant) and its text
Prompt = str | Turns

_MARK = "\ue000"  # a private-use character, which no template contains
_PLACEHOLDER = re.compile(f"{_MARK}([0-9]+){_MARK}")  # stands for the text of the turn so numbered
_LETTER = regex.compile(r"\p{L}")
_UNSPACED = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
)
_TEMPLATE_VARIABLES = {
    # Some templates print today's date, which would give another result tomorrow.
    "strftime_now": date(2024, 7, 26).strftime,
    # Each family's switch for answering without thinking first. A template ignores the others'.
    "enable_thinking": False,
    "thinking": False,
    "thinking_budget": 0,
}


def has_chat_template(tokenizer: Tokenizer) -> bool:
    return bool(tokenizer.inner.chat_template)


def require_chat_template(tokenizer: Tokenizer) -> None:
    if not has_chat_template(tokenizer):
        raise LmlangError(f"{tokenizer.inner.name_or_path} has no chat template; leave out --chat")


def prompt_tokens(tokenizer: Tokenizer, prompts: Sequence[Prompt], chat: bool) -> list[list[int]]:
    """What the model continues: each prompt as plain text, or as a conversation.

    A prompt is the user's text, or turns: any system turn, any earlier ones, and the user's.
    """
    conversations = [_turns(prompt) for prompt in prompts]
    if not chat:
        texts = [_plain_text(turns) for turns in conversations]
        return [tokenizer.prefix + tokens for tokens in tokenizer.encode(texts)]
    require_chat_template(tokenizer)
    for roles in dict.fromkeys(tuple(role for role, _ in turns) for turns in conversations):
        _require_every_turn(tokenizer, roles)
    return [_conversation_tokens(tokenizer, turns) for turns in conversations]


def answer_tokens(tokenizer: Tokenizer, prompt: Prompt, answer: str, chat: bool) -> list[int]:
    """The tokens with which the model would write the answer after the prompt, with no end token.

    After a plain prompt the answer starts with a space, if its script has spaces. In a chat it
    does not, unless the template itself puts one there, as Llama 2's does after `[/INST]`.
    """
    if not (answer := answer.strip()):
        return []
    if chat:
        require_chat_template(tokenizer)
        spaced = _template_spaces_answers(tokenizer)
    else:
        spaced = not _plain_text(_turns(prompt))[-1:].isspace() and _has_spaces(answer)
    return _continuation_tokens(tokenizer, f" {answer}" if spaced else answer)


def _turns(prompt: Prompt) -> Turns:
    return [("user", prompt)] if isinstance(prompt, str) else prompt


def _plain_text(turns: Turns) -> str:
    if [role for role, _ in turns] not in (["user"], ["system", "user"]):
        raise LmlangError(
            "a conversation with earlier turns needs a chat template; "
            "give --chat and a model that has one, or keep only the user's last turn"
        )
    return "\n\n".join(text for _, text in turns)


def _conversation_tokens(tokenizer: Tokenizer, turns: Turns) -> list[int]:
    def with_special_tokens(part: str) -> list[int]:
        return tokenizer.inner(part, add_special_tokens=False, verbose=False)["input_ids"]

    # A text that spells a special token, such as </s>, must stay text, and not end its turn.
    # So the template gets a placeholder for it, and it is encoded apart from the rest.
    as_text = tokenizer.encode([text for _, text in turns])
    shown = []
    for number, (role, text) in enumerate(turns):
        is_safe = with_special_tokens(text) == as_text[number] and _MARK not in text
        shown.append((role, text if is_safe else _placeholder(number)))
    opening, *rest = _PLACEHOLDER.split(_conversation(tokenizer, shown))
    tokens = with_special_tokens(opening)
    for held_back, following in zip(rest[::2], rest[1::2], strict=True):
        tokens += as_text[int(held_back)] + with_special_tokens(following)
    return tokens


def _require_every_turn(tokenizer: Tokenizer, roles: Sequence[str]) -> None:
    """Refuses turns with these roles if the template raises an error, or leaves one of them out."""
    if not (fault := _template_fault(tokenizer, roles)):
        return
    template = f"the chat template of {tokenizer.inner.name_or_path}"
    if roles[0] == "system" and not _template_fault(tokenizer, roles[1:]):
        raise LmlangError(
            f"{template} takes no system prompt ({fault}); "
            "leave that out, or put its text in the user's turn"
        )
    raise LmlangError(
        f"{template} cannot take the turns {listing(roles, 8)} ({fault}); "
        "let the user and the assistant take turns, or keep only the user's last"
    )


def _template_fault(tokenizer: Tokenizer, roles: Sequence[str]) -> str | None:
    turns = [(role, _placeholder(number)) for number, role in enumerate(roles)]
    try:
        written = _conversation(tokenizer, turns)
    except TemplateError as error:
        return f"it says: {first_line(error)}"
    dropped = [role for role, text in turns if text not in written]
    return f"it leaves out the {dropped[0]}'s text" if dropped else None


def _template_spaces_answers(tokenizer: Tokenizer) -> bool:
    question, answer = ("user", _placeholder(0)), ("assistant", _placeholder(1))
    asked = _conversation(tokenizer, [question])
    answered = _conversation(tokenizer, [question, answer], awaits_answer=False)
    return answered.startswith(f"{asked} {_placeholder(1)}")


def _has_spaces(text: str) -> bool:
    """Latin names are common in Chinese or Thai, and may have most of a text's letters."""
    return len(_UNSPACED.findall(text)) <= len(_LETTER.findall(text)) / 4


def _continuation_tokens(tokenizer: Tokenizer, text: str) -> list[int]:
    """The tokens of a text that follows another.

    SentencePiece puts a space before whatever it encodes. So the text is encoded after a line
    break, whose tokens are then taken off, unless the tokenizer has merged the two.
    """
    line_break, after_break, alone = tokenizer.encode(["\n", f"\n{text}", text])
    is_apart = after_break[: len(line_break)] == line_break
    return after_break[len(line_break) :] if is_apart else alone


def _placeholder(number: int) -> str:
    return f"{_MARK}{number}{_MARK}"


def _conversation(tokenizer: Tokenizer, turns: Turns, awaits_answer: bool = True) -> str:
    messages = [{"role": role, "content": text} for role, text in turns]
    return tokenizer.inner.apply_chat_template(
        messages, tokenize=False, add_generation_prompt=awaits_answer, **_TEMPLATE_VARIABLES
    )
