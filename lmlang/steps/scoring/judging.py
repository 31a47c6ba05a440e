"""Whether an output is an answer in the wanted language: what scoring and calibration share."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lmlang.corpora.splits import row_order
from lmlang.metrics.degeneration import is_degenerate, is_empty
from lmlang.metrics.langid import LanguageIdentifier
from lmlang.store import Artifact

_TRAINING_ROWS = 1000  # per language
_trained: dict[tuple[str, int], LanguageIdentifier] = {}


class Judgements(NamedTuple):
    detected: list[str | None]  # None for an output without letters
    degenerate: np.ndarray
    passed: np.ndarray  # in the wanted language, and not degenerate


def trained_identifier(corpus: Artifact, seed: int) -> LanguageIdentifier:
    """A classifier of the corpus's languages, fitted to its train split once per process."""
    if (corpus.id, seed) not in _trained:
        texts = {}
        for lang in corpus.facts["splits"]["train"]:
            table = corpus.table("texts", ["row", "text"], lang=lang, split="train", role="text")
            sample = row_order(table["row"].to_numpy(), seed)[:_TRAINING_ROWS]
            texts[lang] = [text[:400] for text in table["text"].take(sample).to_pylist()]
        _trained[corpus.id, seed] = LanguageIdentifier.train(texts, seed)
    return _trained[corpus.id, seed]


def may_copy(task: str, wanted_lang: str, source_lang: str) -> bool:
    """Whether repeating the source would be a right answer."""
    return task != "prompt" and wanted_lang == source_lang


def judge(
    identifier: LanguageIdentifier,
    outputs: Sequence[str],
    sources: Sequence[str | None],
    wanted_langs: Sequence[str],
) -> Judgements:
    """A source is None where copying it is fine."""
    detected = detect(identifier, outputs)
    degenerate = degenerate_flags(outputs, sources)
    right = np.array([a == b for a, b in zip(detected, wanted_langs, strict=True)], bool)
    return Judgements(detected, degenerate, right & ~degenerate)


def detect(identifier: LanguageIdentifier, texts: Sequence[str]) -> list[str | None]:
    """fastText gives even an empty text a language, so that is ruled out first."""
    distinct = [text for text in dict.fromkeys(texts) if not is_empty(text)]
    langs = dict(zip(distinct, identifier.identify(distinct), strict=True))
    return [langs.get(text) for text in texts]


def degenerate_flags(outputs: Sequence[str], sources: Sequence[str | None]) -> np.ndarray:
    pairs = list(zip(outputs, sources, strict=True))
    flags = {pair: is_degenerate(*pair) for pair in set(pairs)}
    return np.array([flags[pair] for pair in pairs], bool)
