"""A score together with its bootstrap resamples, so that differences of scores are paired."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lmlang.errors import LmlangError
from lmlang.stats import FEWEST_UNITS, percentile_interval, wilson_interval

_RATES = ("degenerate", "langid", "langid_raw", "langid_ceiling", "lpr", "wpr")  # shares of outputs


class Summary(NamedTuple):
    """A value and its 95% interval. Each is None where there is too little to tell."""

    value: float | None
    low: float | None
    high: float | None


class Unpaired(LmlangError):
    """Two scores rest on different sources, language pairs or resamples."""


@dataclass(frozen=True)
class Estimate:
    """A score and its resamples. Subtracting one from another gives their paired difference.

    Attributes:
        draws: The score on the sample, then on each resample; NaN where there were no outputs.
        sources: How many sentences or documents were resampled.
        basis: Equal for scores whose resamples correspond, and which can therefore be paired.
        is_rate: Whether it is a share of outputs, rather than a measure of their quality.
        scale_start: The lowest that it can be.
        scale_end: The highest that it can be.
    """

    draws: np.ndarray
    sources: int
    basis: str = ""
    is_rate: bool = False
    scale_start: float = 0
    scale_end: float = 100

    @property
    def value(self) -> float:
        """The score on the sample itself."""
        return _without_negative_zero(float(self.draws[0].round(9)))

    def summary(self) -> Summary:
        """The value with its 95% interval."""
        return _summary(self.value, *self.interval())

    def interval(self, among: int = 1) -> tuple[float, float]:
        """The 95% interval, corrected for being one of `among`. With too few sources, NaN."""
        if np.isnan(value := self.value) or self.sources < FEWEST_UNITS:
            return np.nan, np.nan
        low, high = percentile_interval(self.draws[1:], self.sources, among)
        if low == high and (self.is_rate or value):
            # The sources all agree, but Wilson's bound says what share of others might not.
            _, share_that_might_differ = wilson_interval(0, self.sources)
            half_width = 100 * float(share_that_might_differ)
            low, high = value - half_width, value + half_width
        lowest = min(self.scale_start, np.nanmin(self.draws))  # a cosine can fall below 0
        low, high = min(max(low, lowest), value), max(min(high, self.scale_end), value)
        return _without_negative_zero(low), _without_negative_zero(high)

    def __sub__(self, other: "Estimate") -> "Estimate":
        (ours, theirs), sources, basis = _paired([self, other])
        lowest, highest = self.scale_start - other.scale_end, self.scale_end - other.scale_start
        return Estimate(ours - theirs, sources, basis, self.is_rate, lowest, highest)

    def times(self, factor: float) -> "Estimate":
        return replace(self, draws=factor * self.draws)


def estimate_of(metric: str, draws: np.ndarray, sources: int, basis: str = "") -> Estimate:
    """The estimate of a metric of this name, on that metric's scale."""
    if metric.endswith("_kept"):  # a condition can do better than native, or worse than its floor
        return Estimate(draws, sources, basis, scale_start=-np.inf, scale_end=np.inf)
    return Estimate(draws, sources, basis, is_rate=metric in _RATES)


def mean_of(estimates: Iterable[Estimate]) -> Estimate:
    """The mean of some scores, taken in each resample."""
    listed = list(estimates)
    draws, sources, basis = _paired(listed)
    return replace(listed[0], draws=draws.mean(0), sources=sources, basis=basis)


def lead(ours: Iterable[Estimate], theirs: Iterable[Estimate]) -> Summary:
    """The best of ours less the best of theirs, with an interval that allows for the choosing.

    Ours lead if one of them beats all of theirs, and each of ours is a try at that (Bonferroni).
    Resampling the maxima instead would often find a lead between equals.
    """
    others = list(theirs)
    gaps = [[one - other for other in others] for one in ours]  # a row for each of ours
    values = np.array([[gap.value for gap in row] for row in gaps])
    lows = np.array([[gap.interval(among=len(gaps))[0] for gap in row] for row in gaps])
    highs = np.array([[gap.interval(among=len(others))[1] for gap in row] for row in gaps])
    return _summary(values.min(1).max(), np.fmax.reduce(lows.min(1)), np.fmin.reduce(highs.max(0)))


def _summary(value: float, low: float, high: float) -> Summary:
    if np.isnan(value):
        return Summary(None, None, None)
    # A quality that is 0 on every source says nothing of its spread, and gets no interval.
    if low == high or np.isnan(low) or np.isnan(high):
        return Summary(value, None, None)
    return Summary(value, low, high)


def _paired(estimates: list[Estimate]) -> tuple[np.ndarray, int, str]:
    """A row of draws for each, their number of sources, and the basis that they must share."""
    if len({estimate.basis for estimate in estimates}) > 1:
        raise Unpaired("the scores are of different sources, language pairs or seeds")
    draws = np.array([estimate.draws for estimate in estimates])
    return draws, min(estimate.sources for estimate in estimates), estimates[0].basis


def _without_negative_zero(number: float) -> float:
    return number + 0.0
