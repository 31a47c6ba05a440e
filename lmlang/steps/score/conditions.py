"""The work of `deltas` within one suite's scores: a condition less another, on the same sources."""

from collections.abc import Collection, Iterator
from itertools import product
from typing import Any

from lmlang.artifacts.scores import Point, Scores
from lmlang.console import note
from lmlang.errors import listing
from lmlang.steps.score.differences import NOT_COMPARED


def condition_rows(scores: Scores, baseline: str | None) -> Iterator[dict[str, Any]]:
    """Each other condition less `baseline`, or without one, `steered` less each other condition."""
    facts, unpaired = scores.typed_facts, set()
    labels = {"model": facts.model, "task": facts.task, "length": facts.length}
    for condition, other in _pairs_of_conditions(scores, baseline):
        for series, ours in scores.series.items():
            if series.condition != condition or series.metric.endswith(NOT_COMPARED):
                continue
            theirs = scores.series.get(series._replace(condition=other), {})
            for point, other_point in _pairs_of_points(ours, theirs):
                one, another = ours[point], theirs[other_point]
                if one.basis != another.basis:
                    unpaired.add(f"{condition} with {other} in {series.steer_lang or 'all'}")
                    continue
                difference = one - another
                delta, low, high = difference.summary()
                yield labels | series._asdict() | point._asdict() | {
                    "suite": scores.suite,
                    "baseline": other,
                    "baseline_layer": other_point.layer,
                    "baseline_strength": other_point.strength,
                    "value": one.value,
                    "baseline_value": another.value,
                    "delta": delta,
                    "low": low,
                    "high": high,
                    "sources": difference.sources,
                }  # fmt: skip
    if unpaired:
        note(
            f"{scores.suite}: cannot pair {listing(sorted(unpaired), 6)}; give each condition the "
            "same sources and references",
            "yellow",
        )


def _pairs_of_conditions(scores: Scores, baseline: str | None) -> list[tuple[str, str]]:
    conditions = sorted({series.condition for series in scores.series})
    if baseline:
        return [(condition, baseline) for condition in conditions if condition != baseline]
    return [("steered", condition) for condition in conditions if condition != "steered"]


def _pairs_of_points(
    ours: Collection[Point], theirs: Collection[Point]
) -> list[tuple[Point, Point]]:
    """Two sweeps meet at the same layer and strength. A condition with one setting meets all."""
    if len(ours) == 1 or len(theirs) == 1:
        return list(product(ours, theirs))
    return [(point, point) for point in ours if point in theirs]
