"""Whether an output is an answer in the wanted language: what scoring and calibration share."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lmlang.artifacts.corpus import first_texts
from lmlang.artifacts.facts import SplitFacts
from lmlang.errors import LmlangError, listing
from lmlang.metrics import known_languages
from lmlang.metrics.base import Judge
from lmlang.metrics.builtin_judge import BuiltinJudge
from lmlang.metrics.degeneration import is_degenerate, is_empty
from lmlang.metrics.prompt_language import prompt_language
from lmlang.store import Artifact

_TRAINING_ROWS, _TRAINING_CHARACTERS = 500, 400  # per language, and per row


class Judgements(NamedTuple):
    """What the judge of language found, with an entry for each output."""

    detected: list[str | None]  # None for an output without letters
    degenerate: np.ndarray
    passed: np.ndarray  # in the wanted language, and not degenerate


@lru_cache(maxsize=1)
def trained_identifier(corpus: Artifact, seed: int) -> BuiltinJudge:
    """The built-in judge, once it has learnt the corpus's languages from its train split."""
    texts = {}
    for lang in SplitFacts.of(corpus).splits["train"]:
        sample = first_texts(corpus, lang, "train", seed, _TRAINING_ROWS)
        texts[lang] = [text[:_TRAINING_CHARACTERS] for text in sample.values()]
    return BuiltinJudge(texts)


def written_in(
    texts: Sequence[str], langs: Sequence[str], corpus: Artifact | None = None
) -> list[str]:
    """The language that each prompt is written in, or `und` for one without letters.

    A prompt that may as well be in one of `langs` gets that label. One that is clearly in another
    language gets that language's. `corpus` teaches the judge any of `langs` that it does not know,
    or cannot tell apart.
    """
    if not known_languages.needs_examples(langs):
        identifier = BuiltinJudge(langs=langs)
    elif corpus:
        identifier = trained_identifier(corpus, 0)
    else:
        hard = known_languages.unknown(langs) + known_languages.confused(langs)
        raise LmlangError(
            f"prompts in {listing(hard)} cannot be recognised without a corpus; "
            "give each prompt's language in a column `lang`"
        )
    found = {text: prompt_language(identifier, text, langs) for text in set(texts)}
    return [found[text] for text in texts]


def may_copy(task: str, wanted_lang: str, source_lang: str) -> bool:
    """Whether repeating the source would be a right answer."""
    return task != "prompt" and wanted_lang == source_lang


def judge(
    identifier: Judge,
    outputs: Sequence[str],
    sources: Sequence[str | None],
    wanted_langs: Sequence[str],
    references: Sequence[str | None] | None = None,
) -> Judgements:
    """Judges each output. Give None as the source of one that may repeat its source."""
    detected = detect(identifier, outputs, wanted_langs)
    degenerate = degenerate_flags(outputs, sources, references or [None] * len(outputs))
    right = np.array([a == b for a, b in zip(detected, wanted_langs, strict=True)], bool)
    return Judgements(detected, degenerate, right & ~degenerate)


def detect(
    identifier: Judge, texts: Sequence[str], wanted_langs: Sequence[str]
) -> list[str | None]:
    """Each text's language, or None if it has no letters. Equal texts are judged only once."""
    pairs = list(zip(texts, wanted_langs, strict=True))
    by_lang = defaultdict(list)
    for text, wanted in dict.fromkeys(pairs):
        if not is_empty(text):
            by_lang[wanted].append(text)
    found = {
        (text, wanted): lang
        for wanted, distinct in by_lang.items()
        for text, lang in zip(distinct, identifier.identify(distinct, wanted), strict=True)
    }
    return [found.get(pair) for pair in pairs]


def degenerate_flags(
    outputs: Sequence[str], sources: Sequence[str | None], references: Sequence[str | None]
) -> np.ndarray:
    """Whether each output is empty, a loop, or a copy of its source."""
    cases = list(zip(outputs, sources, references, strict=True))
    flags = {case: is_degenerate(*case) for case in set(cases)}
    return np.array([flags[case] for case in cases], bool)
