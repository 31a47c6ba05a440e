"""The rules that turn a run's curves into verdicts. They are fixed before any run."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from lmlang.analysis.curves import Curve, Dip, find_dip

Verdict = Literal["supported", "contradicted", "inconclusive", "not tested"]


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    evidence: str


def decide(supports: bool, contradicts: bool) -> Verdict:
    return "supported" if supports else "contradicted" if contradicts else "inconclusive"


def all_of(findings: dict[str, Finding]) -> Finding:
    """A claim with several parts holds if each does, and fails if any does."""
    verdicts = {finding.verdict for finding in findings.values()}
    evidence = "; ".join(f"{name}: {finding.evidence}" for name, finding in findings.items())
    return Finding(decide(verdicts == {"supported"}, "contradicted" in verdicts), evidence)


def u_shaped(curve: Curve, margin: float, word: str = "dip") -> Finding:
    dip: Dip = find_dip(curve, margin)
    if dip.depth is None:
        return Finding("inconclusive", "too few layers, or no values")
    where = f", layers {dip.falls_at:.1f} to {dip.rises_at:.1f}" if dip.shape == "U" else ""
    return Finding(
        decide(dip.shape == "U", dip.shape == "no U"), f"{word} of {dip.depth:.2f}{where}"
    )


def humped(curve: Curve, margin: float) -> Finding:
    return u_shaped(curve.upside_down(), margin, "rise")


def always_above(curve: Curve, level: float) -> Finding:
    verdict = decide(bool((curve.low >= level).all()), bool((curve.high < level).any()))
    at = int(curve.value.argmin())
    return Finding(verdict, f"lowest {curve.value[at]:.2f}, at layer {curve.layers[at]}")


def above_on_average(higher: Curve, lower: Curve) -> Finding:
    """Compares the means over layers of the intervals' ends, which errs towards inconclusive."""
    verdict = decide(higher.low.mean() > lower.high.mean(), higher.high.mean() < lower.low.mean())
    return Finding(verdict, f"{higher.value.mean():.2f} against {lower.value.mean():.2f}")


def count_curve(layers: Sequence[int], counts: Iterable[float], scale: float) -> Curve:
    """Counts as shares of `scale`, with Poisson intervals by the square-root transform."""
    values = np.array(list(counts), float)
    low, high = (np.sqrt(values) - 0.98).clip(min=0) ** 2, (np.sqrt(values + 1) + 0.98) ** 2
    return Curve(np.array(layers), values / scale, low / scale, high / scale)


def margin_between(first: float, second: float, margin: float) -> Finding:
    verdict = decide(first - second >= margin, second - first >= margin)
    return Finding(verdict, f"{first:.2f} against {second:.2f}")
