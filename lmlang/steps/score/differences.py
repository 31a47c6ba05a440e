"""The work of `deltas`: paired differences at each layer, at the best, and averaged over layers."""

from collections.abc import Iterator, Sequence
from typing import Any

from lmlang.artifacts.estimates import Estimate, Summary, lead, mean_of
from lmlang.artifacts.scores import Scores

ByLayer = dict[int | None, Estimate]
NOT_COMPARED = ("_raw", "_ceiling", "_floor", "_kept")  # figures that only help to read a metric


def delta_rows(
    suites: Sequence[Scores], baseline: Scores, selected: list[int]
) -> Iterator[dict[str, Any]]:
    """The mean of some suites less the baseline, at the layers and strengths that all have."""
    for series, of_baseline in baseline.series.items():
        if series.condition != "steered" or series.metric.endswith(NOT_COMPARED):
            continue
        of_suites = [scores.series.get(series, {}) for scores in suites]
        shared = [point for point in of_baseline if all(point in own for own in of_suites)]
        for strength in dict.fromkeys(point.strength for point in shared):
            points = [point for point in shared if point.strength == strength]
            ours = {point.layer: mean_of(own[point] for own in of_suites) for point in points}
            theirs = {point.layer: of_baseline[point] for point in points}
            for row in _over_layers(series.metric, ours, theirs, selected):
                yield series._asdict() | {"strength": strength} | row


def _over_layers(
    metric: str, ours: ByLayer, theirs: ByLayer, selected: list[int]
) -> Iterator[dict[str, Any]]:
    """A row for each value of the column `layers`, and for each layer where that is `one`."""
    for layer in ours:
        row = _row("one", ours[layer], theirs[layer])
        yield row | {"layer": layer, "baseline_layer": layer, "selected": layer in selected}
    if metric != "degenerate":  # its highest value is its worst
        our_best = max(ours, key=lambda layer: ours[layer].value)
        their_best = max(theirs, key=lambda layer: theirs[layer].value)
        row = _row("best", ours[our_best], theirs[their_best], lead(ours.values(), theirs.values()))
        yield row | {"layer": our_best, "baseline_layer": their_best}
    swept_and_selected = [layer for layer in ours if layer in selected]
    for name, layers in (("mean", list(ours)), ("selected", swept_and_selected)):
        if layers:
            our_mean = mean_of(ours[layer] for layer in layers)
            yield _row(name, our_mean, mean_of(theirs[layer] for layer in layers))


def _row(
    layers: str, ours: Estimate, theirs: Estimate, difference: Summary | None = None
) -> dict[str, Any]:
    delta, low, high = difference or (ours - theirs).summary()
    return dict.fromkeys(("layer", "baseline_layer", "selected")) | {
        "layers": layers,
        "value": ours.value,
        "baseline_value": theirs.value,
        "delta": delta,
        "low": low,
        "high": high,
        "sources": min(ours.sources, theirs.sources),
    }
