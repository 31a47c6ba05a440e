"""Whether a curve over layers has a U shape, and where its three stages begin."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

Shape = Literal["U", "no U", "unclear"]
FEWEST_LAYERS = 4


@dataclass(frozen=True)
class Curve:
    """A value at each of some layers, in the order of the layers."""

    layers: np.ndarray
    value: np.ndarray
    low: np.ndarray  # the 95% interval; NaN where there is none
    high: np.ndarray

    @classmethod
    def of(cls, rows: Iterable[Mapping[str, Any]], value: str, low: str, high: str) -> "Curve":
        """The curve in some rows of a table, given the names of its three columns."""
        ordered = sorted(rows, key=lambda row: row["layer"])
        columns = (np.array([row[name] for row in ordered], float) for name in (value, low, high))
        return cls(np.array([row["layer"] for row in ordered]), *columns)

    def upside_down(self) -> "Curve":
        return Curve(self.layers, -self.value, -self.high, -self.low)


@dataclass(frozen=True)
class Dip:
    """Whether a curve dips between its first and last layers, how deeply, and where."""

    shape: Shape
    depth: float | None = None
    bottom: int | None = None
    falls_at: float | None = None  # half way down: the middle stage begins
    rises_at: float | None = None  # half way up: the last stage begins


def dip_depths(sides: np.ndarray, middle: np.ndarray, span: int = 1) -> np.ndarray:
    """How far each `span` neighbouring inner layers all lie below the best layer on each side."""
    highest_before = np.maximum.accumulate(sides)[: -span - 1]
    highest_after = np.maximum.accumulate(sides[::-1])[::-1][span + 1 :]
    inner = np.lib.stride_tricks.sliding_window_view(middle[1:-1], span).max(1)
    return np.minimum(highest_before, highest_after) - inner


def find_dip(curve: Curve, margin: float) -> Dip:
    """Finds whether the curve dips by at least `margin`, allowing for its intervals.

    It is a U if it does so even with each value at the end of its interval that makes the dip
    shallowest. It is no U if it fails to even with the ends that make the dip deepest.
    """
    if len(curve.layers) < FEWEST_LAYERS or not np.isfinite(curve.value).all():
        return Dip("unclear")
    depths = dip_depths(curve.value, curve.value)
    at, depth = int(depths.argmax()) + 1, max(float(depths.max()), 0.0)
    if dip_depths(curve.high, curve.low).max() < margin:
        return Dip("no U", depth)
    if not dip_depths(curve.low, curve.high).max() >= margin:
        return Dip("unclear", depth)
    falls_at = _half_way(curve.layers[at::-1], curve.value[at::-1])
    rises_at = _half_way(curve.layers[at:], curve.value[at:])
    return Dip("U", depth, int(curve.layers[at]), falls_at, rises_at)


def _half_way(layers: np.ndarray, values: np.ndarray) -> float:
    """Where a curve that starts at the bottom first gets half way to its highest point."""
    level = (values[0] + values.max()) / 2
    at = int((values >= level).argmax())
    return float(np.interp(level, values[at - 1 : at + 1], layers[at - 1 : at + 1]))
