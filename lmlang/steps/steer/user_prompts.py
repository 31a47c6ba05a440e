"""The user's own prompts as examples, each with the language that it is in and the one it wants."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from lmlang.artifacts.vectors import Vectors
from lmlang.console import note
from lmlang.errors import LmlangError, listing
from lmlang.languages import ENGLISH, base_code, match_labels
from lmlang.metrics.base import UNDETERMINED
from lmlang.steps.steer.examples import Example
from lmlang.store import Artifact

if TYPE_CHECKING:
    from lmlang.corpora.prompt_files import UserPrompt

_JUDGED_REFERENCES = 200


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
    labels = match_labels({prompt.lang for prompt in prompts if prompt.lang}, vectors.langs)
    stated = [labels.get(prompt.lang or "") for prompt in prompts]
    written = [prompt_lang] * len(prompts) if prompt_lang else _written_in(prompts, stated, vectors)
    own = [lang or found for lang, found in zip(stated, written, strict=True)]
    if not to:
        _require_vectors(prompts, own, vectors)
    # A reference is in its row's `lang`. Without one, it is for the only language that is wanted.
    answered_in = [
        lang or (to[0] if len(to) == 1 else mine) for lang, mine in zip(stated, own, strict=True)
    ]
    references = tuple(
        (prompt.reference or "", lang) for prompt, lang in zip(prompts, answered_in, strict=True)
    )
    has_references = bool(prompts[0].reference) and _are_in_their_languages(references)
    return [
        Example(
            row,
            prompt.turns[-1].text,
            {answered_in[row]: references[row][0]} if has_references else {},
            earlier=prompt.turns[:-1],
            prompt_lang=ENGLISH if written[row] == UNDETERMINED else written[row],
            to=None if to else own[row],
        )
        for row, prompt in enumerate(prompts)
    ]


def _written_in(
    prompts: Sequence[UserPrompt], stated: list[str | None], vectors: Vectors
) -> list[str]:
    """Each prompt's language. Its `lang` settles what its text leaves open, such as the variety."""
    from lmlang.metrics.known_languages import label_of

    texts = tuple(prompt.turns[-1].text for prompt in prompts)
    if all(stated):  # then only the languages that the judge knows without a corpus are needed
        known = sorted({base_code(lang) or lang for lang in vectors.langs if label_of(lang)})
        found = _judged(texts, tuple(known), None)
    else:
        found = _judged(texts, tuple(vectors.langs), vectors.stored_corpus)
    labels = match_labels(set(found) - {UNDETERMINED}, vectors.langs)
    return [
        lang
        if lang and (not label_of(lang) or base_code(lang) == one or one == UNDETERMINED)
        else labels.get(one, one)
        for one, lang in zip(found, stated, strict=True)
    ]


@lru_cache(maxsize=1)
def _judged(texts: tuple[str, ...], langs: tuple[str, ...], corpus: Artifact | None) -> list[str]:
    from lmlang.artifacts.judging import written_in

    return written_in(texts, langs, corpus)


@lru_cache(maxsize=1)
def _are_in_their_languages(references: tuple[tuple[str, str], ...]) -> bool:
    """A log of chats may hold the very answers in the wrong language that are to be mended."""
    from lmlang.artifacts.judging import detect
    from lmlang.metrics.builtin_judge import BuiltinJudge
    from lmlang.metrics.known_languages import label_of

    sample = references[:: max(1, len(references) // _JUDGED_REFERENCES)]
    texts = [text for text, lang in sample if label_of(lang)]
    wanted = [base_code(lang) or lang for _, lang in sample if label_of(lang)]
    found = detect(BuiltinJudge(langs=wanted), texts, wanted)
    others = sum(
        one not in (lang, UNDETERMINED, None) for one, lang in zip(found, wanted, strict=True)
    )
    if others > len(sample) / 2:
        note(
            "most of the file's references are not in the wanted language, so none is used",
            "yellow",
        )
    return others <= len(sample) / 2


def _require_vectors(prompts: Sequence[UserPrompt], langs: list[str], vectors: Vectors) -> None:
    lacking = [row for row, lang in enumerate(langs) if lang not in vectors.langs]
    if not lacking:
        return
    first, lang = prompts[lacking[0]], langs[lacking[0]]
    others = f" ({len(lacking) - 1:,} more prompts have no vector)" if lacking[1:] else ""
    if first.lang:
        problem, remedy = f"it wants {lang}", "build vectors with that language"
    else:
        problem = "its language is unclear" if lang == UNDETERMINED else f"it seems to be in {lang}"
        remedy = "build vectors with its language, or state the answer's in a column `lang`"
    raise LmlangError(
        f"{first.place}: {problem}, and {vectors.id} has only {listing(vectors.langs, 12)}"
        f"{others}; {remedy}"
    )
