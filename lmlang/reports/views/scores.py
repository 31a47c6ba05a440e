"""The views of scored generations, and of their differences."""

from lmlang.reports.kinds import Bars, DeltaMap, Lines, View

_RUN = ("model", "task", "length")
_CONTEST = (*_RUN, "pairs", "baseline")
_BY_METRIC = ("metric", "score")

VIEWS = (
    View(
        "scores", "steering", "Steering",
        (Lines("layer", "value", "setting", ("metric",), "score", figures=(*_RUN, "pairs")),),
        in_terminal=False,
    ),
    View("deltas", "deltas", "Deltas at the best layer", spread=_BY_METRIC, expands=False),
    View(
        "deltas", "delta_bars", "Deltas overall",
        (Bars("metric", "delta", "suite", ("layers",), (*_RUN, "baseline")),),
        in_terminal=False,
    ),
    View(
        "deltas", "delta_layers", "Deltas by layer",
        (Lines("layer", "delta", "suite", ("metric",), "delta", "selected", _CONTEST),),
        in_terminal=False,
    ),
    View(
        "deltas", "delta_languages", "Deltas by language",
        (DeltaMap("layer", "language", "delta", ("metric", "suite"), _CONTEST),),
        in_terminal=False,
    ),
    View("scores", "scores", "Scores", spread=_BY_METRIC, expands=False),
    View("scores", "scores_by_language", "Scores by language", spread=_BY_METRIC, expands=False),
)  # fmt: skip
