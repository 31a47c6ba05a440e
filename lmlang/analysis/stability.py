"""How far the multilinguality curve, and the layers that it selects, depend on the sample."""

from dataclasses import dataclass

import numpy as np

from lmlang.analysis.bootstrap import FEWEST_UNITS
from lmlang.analysis.vectors import Selection, diff_mean, multilinguality

FOLDS, RESAMPLES = 32, 200


def resampled_multilinguality(sums: np.ndarray, tokens: np.ndarray, by_token: bool) -> np.ndarray:
    """Multilinguality under a Bayesian bootstrap of folds of sentences, alike in every language.

    `sums` is (languages, folds, width) and `tokens` is (languages, folds). A resample's vectors are
    linear in the sums, so their correlations follow from one Gram matrix, whatever the width.
    """
    langs, folds = tokens.shape
    if (tokens > 0).sum(1).min() < FEWEST_UNITS:
        return np.empty(0)
    flat = sums.reshape(langs * folds, -1).astype(float)
    flat -= flat.mean(1, keepdims=True)
    gram = (flat @ flat.T).reshape(langs, folds, langs, folds)
    scores = []
    for draw in np.random.default_rng(0).exponential(size=(RESAMPLES, folds)):
        counts = tokens @ draw
        contrast = diff_mean(np.diag(1 / counts), counts if by_token else np.ones(langs))
        covariance = contrast @ (draw @ (gram @ draw)) @ contrast.T
        scale = np.sqrt(covariance.diagonal())
        scores.append(multilinguality(covariance / np.outer(scale, scale)))
    return np.array(scores)


def left_out_multilinguality(means: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Multilinguality without each language in turn."""
    return np.array(
        [
            multilinguality(np.corrcoef(diff_mean(means[kept], weights[kept])))
            for kept in ~np.eye(len(weights), dtype=bool)
        ]
    )


@dataclass(frozen=True)
class Stability:
    crosses: float  # the share of trials with a crossing within one layer of this one
    kept: list[bool]  # by trial: is this very layer selected?
    low: float | None  # the central 95% of the nearest crossing, in the trials that have any
    high: float | None


def stability(chosen: Selection, trials: list[list[Selection]]) -> Stability:
    place = chosen.layer if chosen.crossing_at is None else chosen.crossing_at
    found = ([s.crossing_at for s in trial if s.crossing_at is not None] for trial in trials)
    nearest = np.array([min(some, key=lambda at: abs(at - place)) for some in found if some])
    low, high = np.percentile(nearest, [2.5, 97.5]).tolist() if len(nearest) else (None, None)
    kept = [any(s.layer == chosen.layer for s in trial) for trial in trials]
    return Stability(float((abs(nearest - place) <= 1).sum() / len(trials)), kept, low, high)
