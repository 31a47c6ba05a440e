"""Percentile bootstrap intervals for statistics that are functions of sums."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

RESAMPLES = 1000
FEWEST_UNITS = 5


def bootstrap_interval(
    statistics: np.ndarray, value_of: Callable[[np.ndarray], float], seed: int = 0
) -> tuple[float | None, float | None]:
    """The 95% interval of `value_of(column sums)` when the rows of (units, k) are resampled.

    A handful of units gives no interval, rather than one that is far too narrow.
    """
    units = len(statistics)
    if units < FEWEST_UNITS:
        return None, None
    random = np.random.default_rng(seed)
    counts = (
        np.bincount(random.integers(units, size=units), minlength=units) for _ in range(RESAMPLES)
    )
    values = np.array([value_of(count @ statistics) for count in counts])
    if not np.isfinite(values).all():
        return None, None
    low, high = np.percentile(values, [2.5, 97.5])
    return float(low), float(high)


def group_sums(statistics: np.ndarray, groups: Sequence[Any] | np.ndarray) -> np.ndarray:
    """A row per group, so that whole documents are resampled rather than their sentences."""
    names, places = np.unique(groups, return_inverse=True)
    sums = np.zeros((len(names), statistics.shape[1]))
    np.add.at(sums, places, statistics)
    return sums
