"""The statistics that several steps share: the bootstrap and Wilson's interval.

Intervals are 95%. A unit is whatever is resampled as a whole, such as a sentence or a document.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

RESAMPLES = 1000
FEWEST_UNITS = 5  # fewer give no interval, rather than one that is far too narrow
# The fewest that a verdict can rest on. A bootstrap knows nothing of text that the sample missed,
# and so many include, 19 times in 20, any kind of text that makes up a tenth of the corpus.
ENOUGH_UNITS = 30
_Z = 1.96  # scipy's intervals use 1.95996..., which would move every stored bound a little


def resamples(units: int, seed: int) -> Iterator[np.ndarray]:
    """For each resample, how often each unit is drawn."""
    random = np.random.default_rng(seed)
    for _ in range(RESAMPLES):
        yield np.bincount(random.integers(units, size=units), minlength=units)


def resampling_weights(units: int, seed: int) -> np.ndarray:
    """(1 + RESAMPLES, units): how often each unit is drawn. The first row is the sample itself."""
    return np.vstack([np.ones(units), *resamples(units, seed)])


def percentile_interval(draws: np.ndarray, units: int, among: int = 1) -> tuple[float, float]:
    """The interval of a statistic's resampled values, with Bonferroni's correction for `among`.

    Plain percentiles are too narrow for few units, so these are expanded (Hesterberg, 2015).
    """
    from scipy.special import ndtr, stdtrit

    student_t = -stdtrit(units - 1, 0.025 / among)
    z = (units / (units - 1)) ** 0.5 * student_t
    low, high = np.nanquantile(draws, ndtr([-z, z]))
    if ndtr(-z) * len(draws) < 1:  # no resample lies that far out, so Student's interval is used
        centre, half_width = np.nanmean(draws), z * np.nanstd(draws)
        low, high = min(low, centre - half_width), max(high, centre + half_width)
    # Rounded, or an error in the last digit would decide whether an end is above 0.
    return round(float(low), 9), round(float(high), 9)


def bootstrap_interval(
    statistics: np.ndarray, value_of: Callable[[np.ndarray], float], seed: int = 0
) -> tuple[float | None, float | None]:
    """The 95% bootstrap interval of a figure that is a function of sums, such as a mean.

    Args:
        statistics: Of shape (units, k). Its rows are resampled.
        value_of: Gives the figure from the k sums of the columns.
        seed: Decides the resamples.

    Returns:
        The low and the high end. Both are None with fewer than five units, or if the figure is
        not finite on some resample.
    """
    units = len(statistics)
    if units < FEWEST_UNITS:
        return None, None
    values = np.array([value_of(counts @ statistics) for counts in resamples(units, seed)])
    return percentile_interval(values, units) if np.isfinite(values).all() else (None, None)


def ratio_of_sums(
    above: np.ndarray, below: np.ndarray, groups: np.ndarray | None = None
) -> tuple[float, float | None, float | None]:
    """One sum over another, and its interval. Whole `groups` are resampled, or else entries."""
    terms = np.column_stack([above, below]).astype(float)
    by_unit = terms if groups is None else group_sums(terms, groups)
    total, count = terms.sum(0)
    return total / count, *bootstrap_interval(by_unit, lambda sums: sums[0] / sums[1])


def group_sums(statistics: np.ndarray, groups: Sequence[Any] | np.ndarray) -> np.ndarray:
    """A row per group, so that whole documents are resampled rather than their sentences."""
    names, places = np.unique(groups, return_inverse=True)
    sums = np.zeros((len(names), statistics.shape[1]))
    np.add.at(sums, places, statistics)
    return sums


def wilson_interval(
    hits: np.ndarray | int, trials: np.ndarray | int
) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's interval of a share, from 0 to 1, which keeps its width at 0 and at 1."""
    hits, trials = np.asarray(hits), np.asarray(trials)
    centre = (hits + _Z**2 / 2) / (trials + _Z**2)
    half_width = _Z * np.sqrt(hits * (trials - hits) / trials + _Z**2 / 4) / (trials + _Z**2)
    return centre - half_width, centre + half_width
