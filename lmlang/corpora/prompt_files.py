"""A user's own prompts and chats, as `--prompt-file` gives them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lmlang.console import note
from lmlang.corpora.chats import Turn, chat_turns
from lmlang.corpora.columns import CHAT_COLUMNS, LANGUAGE_COLUMNS, column_key, text_of
from lmlang.corpora.formats import format_of, location, records, refuse_by_name
from lmlang.corpora.source import Reading
from lmlang.errors import LmlangError, listing
from lmlang.languages import language_label

MAX_BYTES = 100_000_000  # of the file, and also the most characters in all its prompts
MAX_PROMPTS = 100_000
MAX_CHARACTERS = 1_000_000  # in one prompt, with its earlier turns and its reference

# The names of the column for each purpose. If a row has several of them, the first is used.
_NAMES = {
    "messages": CHAT_COLUMNS,
    "prompt": ("prompt", "prompts", "instruction", "question", "query", "input", "inputs", "text"),
    "system": ("system", "system_prompt", "system_message"),
    "reference": ("reference", "ref", "answer", "response", "completion", "output", "targets"),
    "lang": LANGUAGE_COLUMNS,
}
# Alpaca's, Dolly's and SQuAD's tables keep what a request is about in a column of its own.
_REQUESTS, _PASSAGES = ("instruction", "question"), ("input", "context")


@dataclass(frozen=True)
class UserPrompt:
    """One row of a file of prompts.

    Attributes:
        turns: Any system turn first, then any earlier turns, and the user's turn last.
        is_chat: Whether the row was a list of messages.
        reference: A right answer. Either every prompt of a file has one, or none has.
        lang: The language that the answer should be in, as `language_label` gives it.
        place: Where the row is, such as "chats.jsonl, line 7", for messages.
    """

    turns: tuple[Turn, ...]
    is_chat: bool
    reference: str | None
    lang: str | None
    place: str


def read_prompt_file(
    path: Path, encoding: str | None = None, quoting: str = "auto"
) -> list[UserPrompt]:
    """The prompts of a text file, which has one on each line, or of a table."""
    prompts: list[UserPrompt] = []
    unread: set[str] = set()
    reference_column, characters = None, 0
    for place, record in _records(path, encoding, quoting):
        try:
            columns = _columns(record)
            prompt = _prompt({purpose: record[name] for purpose, name in columns.items()}, place)
        except LmlangError as error:
            raise LmlangError(f"{place}: {error}") from None
        prompts.append(prompt)
        characters += _length(prompt)
        if len(prompts) > MAX_PROMPTS or characters > MAX_BYTES:
            raise LmlangError(
                f"{place}: over {MAX_PROMPTS:,} prompts or {MAX_BYTES:,} characters; split the file"
            )
        unread |= record.keys() - columns.values()
        if "reference" in columns and text_of(record[columns["reference"]], "reference"):
            reference_column = columns["reference"]
    if not prompts:
        raise LmlangError(f"{path} has no prompts; give a file with a line or a row for each")
    if unread:
        note(f"{path}: not read: {listing(sorted(unread), 12)}")
    return _with_references_for_all_or_none(prompts, reference_column)


def _records(
    path: Path, encoding: str | None, quoting: str
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each row that is not blank, with its place in the file."""
    if not path.is_file():
        raise LmlangError(f"there is no file {path}; check the path")
    if path.stat().st_size > MAX_BYTES:
        raise LmlangError(f"{path} has over {MAX_BYTES:,} bytes; split it, or take a sample")
    refuse_by_name(str(path))
    format_ = format_of(path.name) or "text"
    if format_ == "tmx":
        raise LmlangError(f"{path} is a translation memory; save its prompts as .txt or .csv")
    reading = Reading("prompt", encoding, quoting, synonyms=_NAMES["prompt"] + CHAT_COLUMNS)
    with path.open("rb") as file:
        for number, record in records(file, str(path), format_, reading):
            is_blank_line = format_ == "text" and not record["prompt"].strip()
            if record and not is_blank_line:
                yield location(path, format_, number), record


def _columns(record: dict[str, Any]) -> dict[str, str]:
    """The column for each purpose that has one."""
    by_key = {column_key(column): column for column in record}
    if len(by_key) < len(record):
        raise LmlangError(f"two of {listing(record)} mean the same; rename one")
    has_request = "prompt" not in by_key and by_key.keys() & _REQUESTS
    wanted = _NAMES | ({"passage": _PASSAGES} if has_request else {})
    columns = {
        purpose: found[0]
        for purpose, names in wanted.items()
        if (found := [by_key[name] for name in names if name in by_key])
    }
    if not columns.keys() & {"prompt", "messages"}:
        raise LmlangError(f"no 'prompt' or 'messages'; give that name to one of {listing(record)}")
    return columns


def _prompt(cells: dict[str, Any], place: str) -> UserPrompt:
    """Makes a prompt of a row's cells, which are named by their purpose."""
    chat = _chat(cells)
    turns = chat or [Turn("user", _request(cells))]
    reference = text_of(cells.get("reference"), "reference")
    if turns[-1].role == "assistant":
        answer = turns.pop()
        reference = reference or answer.text
    turns = _with_system(turns, text_of(cells.get("system"), "system"))
    _check(turns)
    spelling = text_of(cells.get("lang"), "lang")
    lang = language_label(spelling) if spelling else None
    prompt = UserPrompt(tuple(turns), chat is not None, reference or None, lang, place)
    if _length(prompt) > MAX_CHARACTERS:
        raise LmlangError(f"over {MAX_CHARACTERS:,} characters; shorten the prompt")
    return prompt


def _chat(cells: dict[str, Any]) -> list[Turn] | None:
    """The row's turns, if it has a list of messages. TRL's tables have that under `prompt`."""
    purpose = "prompt" if isinstance(cells.get("prompt"), list) else "messages"
    if not (cell := cells.get(purpose)):
        return None
    turns = [Turn(role, text_of(text, purpose)) for role, text in chat_turns(cell, purpose)]
    # Many data sets repeat one of the user's turns as `prompt`. Any other text would be lost.
    beside = _request(cells) if purpose == "messages" else ""
    if beside and Turn("user", beside) not in turns:
        raise LmlangError("both a chat and a prompt that is not in it; keep one of the two")
    return turns


def _request(cells: dict[str, Any]) -> str:
    """The user's text, followed by any passage that it is about."""
    request, passage = (text_of(cells.get(purpose), purpose) for purpose in ("prompt", "passage"))
    return f"{request}\n\n{passage}" if request and passage else request


def _with_system(turns: list[Turn], system: str) -> list[Turn]:
    """The turns with the row's system prompt first, and without an empty one."""
    turns = [turn for turn in turns if turn != Turn("system", "")]
    if not system or turns[:1] == [Turn("system", system)]:
        return turns
    if turns and turns[0].role == "system":
        raise LmlangError("two system prompts, one of them in the chat; keep one")
    return [Turn("system", system), *turns]


def _check(turns: list[Turn]) -> None:
    """Refuses turns that a model cannot be asked to answer."""
    roles = [turn.role for turn in turns]
    if "tool" in roles:
        raise LmlangError("a tool's turn, which lmlang cannot give to a model; remove the chat")
    if unknown := [role for role in roles if role not in ("system", "user", "assistant")]:
        raise LmlangError(f"the role {unknown[0]!r:.40}; make it system, user or assistant")
    if "user" not in roles:
        raise LmlangError("the chat has no turn of the user's; add one, or remove the chat")
    if "system" in roles[1:]:
        raise LmlangError("a system turn after the chat's start; give one only, and put it first")
    if roles[-1] != "user":
        raise LmlangError("the chat ends with two turns of the assistant's; join them")
    if not turns[-1].text:
        raise LmlangError("the prompt is empty; write one, or remove the row")
    if not all(turn.text for turn in turns):
        raise LmlangError("an earlier turn has no text, or only calls a tool; remove it")


def _length(prompt: UserPrompt) -> int:
    return sum(len(turn.text) for turn in prompt.turns) + len(prompt.reference or "")


def _with_references_for_all_or_none(
    prompts: list[UserPrompt], reference_column: str | None
) -> list[UserPrompt]:
    """Scores with references would otherwise cover other rows than the scores beside them.

    A gap in a column of references is an oversight. But logs of chats simply stop where they
    stop, some with an answer and some without, so those answers are only set aside.
    """
    lacking = [prompt for prompt in prompts if prompt.reference is None]
    if len(lacking) in (0, len(prompts)):
        return prompts
    if reference_column:
        raise LmlangError(
            f"{lacking[0].place}: no '{reference_column}', which other rows have; "
            "give one to every row, or remove the column"
        )
    note(
        f"{lacking[0].place}: no answer, though {len(prompts) - len(lacking):,} of "
        f"{len(prompts):,} rows end with one; none is used as a reference",
        "yellow",
    )
    return [replace(prompt, reference=None) for prompt in prompts]
