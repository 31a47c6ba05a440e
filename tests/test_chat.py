"""The tokens of conversations, and of the answers to them."""

import pytest
import tokenizers
from transformers import PreTrainedTokenizerFast

from lmlang.errors import LmlangError
from lmlang.models.chat import answer_tokens, prompt_tokens
from lmlang.models.tokens import Tokenizer

EACH_TURN = "{{ m.role }}:{{ m.content }}</s>"
TURNS = [("system", "be brief"), ("user", "hi"), ("assistant", "yes"), ("user", "why")]


def tokenizer_with(each_turn=EACH_TURN, dummy_prefix=False):
    """A token for each character. The dummy prefix is SentencePiece's space before any text."""
    symbols = ["</s>", "▁", "\n", "\ue000", *"你好：", *map(chr, range(33, 127))]
    inner = tokenizers.Tokenizer(tokenizers.models.BPE({s: i for i, s in enumerate(symbols)}, []))
    scheme = "first" if dummy_prefix else "never"
    inner.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace(prepend_scheme=scheme, split=False)
    fast = PreTrainedTokenizerFast(tokenizer_object=inner, eos_token="</s>")
    fast.chat_template = (
        "{% for m in messages %}" + each_turn + "{% endfor %}"
        "{{ 'assistant:' if add_generation_prompt }}"
    )
    return Tokenizer(fast)


def spelt(tokenizer, tokens):
    return "".join(tokenizer.inner.convert_ids_to_tokens(tokens)).replace("▁", " ")


def test_a_conversation_is_the_templates():
    tokenizer = tokenizer_with()
    whole, alone = (spelt(tokenizer, t) for t in prompt_tokens(tokenizer, [TURNS, "hi"], True))
    assert whole == "system:be brief</s>user:hi</s>assistant:yes</s>user:why</s>assistant:"
    assert alone == "user:hi</s>assistant:"


@pytest.mark.parametrize("at", range(len(TURNS)))
@pytest.mark.parametrize("text", ["a</s>b", "\ue0000\ue000"])
def test_text_stays_text_in_every_turn(at, text):
    tokenizer, turns = tokenizer_with(), [*TURNS[:at], (TURNS[at][0], text), *TURNS[at + 1 :]]
    (tokens,) = prompt_tokens(tokenizer, [turns], chat=True)
    assert tokens.count(tokenizer.inner.eos_token_id) == len(turns)
    assert spelt(tokenizer, tokens) == "".join(f"{r}:{t}</s>" for r, t in turns) + "assistant:"


@pytest.mark.parametrize(
    ("each_turn", "message"),
    [
        ("{{ raise_exception('No!') if m.role == 'system' }}" + EACH_TURN, "no system prompt.*No!"),
        ("{{ m.content if m.role != 'system' }}", "no system prompt.*leaves out the system"),
        ("{{ m.content if m.role != 'assistant' }}", "cannot take.*leaves out the assistant"),
    ],
)
def test_a_template_that_refuses_or_drops_a_turn_is_an_error(each_turn, message):
    with pytest.raises(LmlangError, match=message):
        prompt_tokens(tokenizer_with(each_turn), ["hi", TURNS], chat=True)


def test_a_plain_prompt_takes_a_system_turn_but_no_earlier_ones():
    tokenizer = tokenizer_with()
    assert spelt(tokenizer, *prompt_tokens(tokenizer, [TURNS[:2]], False)) == "be brief\n\nhi"
    with pytest.raises(LmlangError, match="earlier turns"):
        prompt_tokens(tokenizer, [TURNS], chat=False)


@pytest.mark.parametrize("dummy_prefix", [False, True])
@pytest.mark.parametrize(
    ("prompt", "answer", "chat", "written"),
    [
        ("Say:", "oh yes", False, " oh yes"),
        ("Say:\n", "oh yes", False, "oh yes"),
        ("你：", "Tom你好", False, "Tom你好"),
        (TURNS, "oh </s>", True, "oh </s>"),
        ("Say:", " ", False, ""),
    ],
)
def test_an_answer_is_spelt_as_it_follows_its_prompt(dummy_prefix, prompt, answer, chat, written):
    tokenizer = tokenizer_with(dummy_prefix=dummy_prefix)
    tokens = answer_tokens(tokenizer, prompt, answer, chat)
    assert spelt(tokenizer, tokens) == written and tokenizer.inner.eos_token_id not in tokens


def test_an_answer_has_the_space_that_the_template_puts_before_it():
    tokenizer = tokenizer_with("{{ m.role }}: {{ m.content }}</s>", dummy_prefix=True)
    assert spelt(tokenizer, answer_tokens(tokenizer, "hi", "yes", chat=True)) == " yes"
