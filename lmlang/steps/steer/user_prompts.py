"""The user's own prompts as examples, each with the language that it is in and the one it wants."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from lmlang.artifacts.vectors import Vectors
from lmlang.errors import LmlangError, listing
from lmlang.languages import match_labels
from lmlang.steps.steer.examples import Example

if TYPE_CHECKING:
    from lmlang.corpora.prompt_files import UserPrompt


def read_prompts(file: str, encoding: str | None, quoting: str) -> tuple[UserPrompt, ...]:
    """A file's prompts. Planning asks several times, so they are kept until it changes."""
    path = Path(file).expanduser()
    if not path.is_file():
        raise LmlangError(f"--prompt-file: there is no file {path}")
    state = path.stat()
    return _read(path, encoding, quoting, (path.resolve(), state.st_size, state.st_ctime_ns))


@lru_cache(maxsize=2)
def _read(path: Path, encoding: str | None, quoting: str, _state: object) -> tuple[UserPrompt, ...]:
    from lmlang.corpora.prompt_files import read_prompt_file

    return tuple(read_prompt_file(path, encoding, quoting))


def given_prompts(texts: Sequence[str]) -> tuple[UserPrompt, ...]:
    """The texts of --prompt, as a file's rows would be."""
    from lmlang.corpora.chats import Turn
    from lmlang.corpora.prompt_files import UserPrompt

    return tuple(
        UserPrompt((Turn("user", text),), False, None, None, f"prompt {number}")
        for number, text in enumerate(texts, 1)
    )


def as_examples(
    prompts: tuple[UserPrompt, ...], vectors: Vectors, prompt_lang: str | None, to: Sequence[str]
) -> list[Example]:
    """Gives each prompt its languages.

    Args:
        prompts: The user's prompts.
        vectors: The vectors that will steer them.
        prompt_lang: The language of them all. Without it, each one's is found from its text.
        to: The languages that all are steered towards. With none, each is steered towards its own
            `lang`, or else the language that it is written in.
    """
    written = [prompt_lang] * len(prompts) if prompt_lang else _written_in(prompts, vectors)
    stated = match_labels({prompt.lang for prompt in prompts if prompt.lang}, vectors.langs)
    own = [
        stated[one.lang] if one.lang else lang for one, lang in zip(prompts, written, strict=True)
    ]
    if not to:
        _require_vectors(prompts, own, vectors)
    examples = []
    for row, prompt in enumerate(prompts):
        *earlier, last = prompt.turns
        # A reference is in its row's `lang`. Without one, it is in the only language it can be for.
        reference_lang = to[0] if len(to) == 1 and not prompt.lang else own[row]
        examples.append(
            Example(
                row,
                last.text,
                {reference_lang: prompt.reference} if prompt.reference else {},
                earlier=tuple(earlier),
                prompt_lang=written[row],
                to=None if to else own[row],
            )
        )
    return examples


_last_judged: dict[tuple[tuple[UserPrompt, ...], str], list[str]] = {}


def _written_in(prompts: tuple[UserPrompt, ...], vectors: Vectors) -> list[str]:
    from lmlang.artifacts.judging import written_in

    if (key := (prompts, vectors.id)) not in _last_judged:
        texts = [prompt.turns[-1].text for prompt in prompts]
        _last_judged.clear()
        _last_judged[key] = written_in(texts, vectors.langs, vectors.stored_corpus)
    return _last_judged[key]


def _require_vectors(prompts: Sequence[UserPrompt], langs: list[str], vectors: Vectors) -> None:
    lacking = [row for row, lang in enumerate(langs) if lang not in vectors.langs]
    if not lacking:
        return
    first, lang = prompts[lacking[0]], langs[lacking[0]]
    others = f" ({len(lacking) - 1:,} more prompts have no vector)" if lacking[1:] else ""
    if first.lang:
        problem, remedy = f"it wants {lang}", "build vectors with that language"
    else:
        problem = "its language is unclear" if lang == "und" else f"it seems to be in {lang}"
        remedy = "build vectors with its language, or state the answer's in a column `lang`"
    raise LmlangError(
        f"{first.place}: {problem}, and {vectors.id} has only {listing(vectors.langs, 12)}"
        f"{others}; {remedy}"
    )
