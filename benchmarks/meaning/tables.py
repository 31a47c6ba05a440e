"""Prints each condition's chrF and language, and paired intervals of the differences.

It uses sacrebleu and fastText directly, so that none of lmlang's scoring is taken on trust.
"""

from collections.abc import Callable, Sequence

import fasttext
import numpy as np
from sacrebleu.metrics import CHRF

from benchmarks.common import header, row
from benchmarks.meaning.tasks import Pair

_RESAMPLES = 2000
_FASTTEXT_CODES = {"fra_Latn": "fr", "ita_Latn": "it", "por_Latn": "pt", "deu_Latn": "de"}
Contrast = Callable[[dict[str, np.ndarray]], np.ndarray]  # of each condition's chrF


def report(
    pairs: Sequence[Pair], task: str, conditions: Sequence[str], contrasts: dict[str, Contrast]
) -> None:
    judge = fasttext.load_model(str(pairs[0].study.langid))
    weights = _resamples(pairs[0], task)
    header("pair", *(f"{condition}: chrF, % in the language" for condition in conditions))
    chrf, right = (np.zeros((len(pairs), len(conditions), n)) for n in (len(weights), 1))
    for at, pair in enumerate(pairs):
        for column, condition in enumerate(conditions):
            outputs = pair.outputs(task, condition)
            texts = [one["output"] for one in outputs]
            chrf[at, column] = _chrf(texts, [one["reference"] for one in outputs], weights)
            wanted = f"__label__{_FASTTEXT_CODES[pair.to]}"
            right[at, column] = 100 * np.mean(
                [best == [wanted] for best in judge.predict(texts)[0]]
            )
        row(pair.name, *_cells(chrf[at], right[at]))
    row("mean", *_cells(chrf.mean(0), right.mean(0)))
    print()
    means = dict(zip(conditions, chrf.mean(0), strict=True))
    for name, contrast in contrasts.items():
        value, *resampled = contrast(means)
        low, high = np.percentile(resampled, [2.5, 97.5])
        print(f"{name}: {value:+.2f} ({low:+.2f} to {high:+.2f})")
    print()


def _cells(chrf: np.ndarray, right: np.ndarray) -> list[str]:
    return [f"{score[0]:.1f}, {share[0]:.1f}" for score, share in zip(chrf, right, strict=True)]


def _resamples(pair: Pair, task: str) -> np.ndarray:
    """(1 + resamples, sources): how often each source is drawn, with its whole document."""
    rows = [one["row"] for one in pair.outputs(task, "auto")]
    documents: Sequence[object] = rows  # an article is a document by itself
    if task == "translate":
        ids = pair.study.ntrex("DOCUMENT_IDS.tsv")
        documents = [ids[pair.study.test_lines[at]] for at in rows]
    names, places = np.unique(documents, return_inverse=True)
    chances = np.full(len(names), 1 / len(names))
    drawn = np.random.default_rng(0).multinomial(len(names), chances, _RESAMPLES)
    return np.vstack([np.ones(len(rows)), drawn[:, places]])


def _chrf(outputs: list[str], references: list[str], weights: np.ndarray) -> list[float]:
    metric = CHRF()
    counts = np.array(metric._extract_corpus_statistics(outputs, [references]))
    return [metric._compute_score_from_stats(list(sums)).score for sums in weights @ counts]
