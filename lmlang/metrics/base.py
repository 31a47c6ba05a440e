"""What a quality metric is."""

from typing import Protocol

import numpy as np


class Metric(Protocol):
    """A function of per-output sums, so that subsets and resamples cost no second pass."""

    signature: str  # all that is needed to compare the figure with another

    def statistics(self, outputs: list[str], references: list[str]) -> np.ndarray:
        """(outputs, k)"""

    def value(self, sums: np.ndarray) -> float: ...


def with_counts(values: object) -> np.ndarray:
    """The statistics of a plain mean."""
    column = np.asarray(values, dtype=float)
    return np.stack([column, np.ones_like(column)], axis=1)


def percentage(sums: np.ndarray) -> float:
    return float(100 * sums[0] / sums[1])
