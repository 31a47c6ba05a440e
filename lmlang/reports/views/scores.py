"""The views of scored generations."""

from lmlang.reports.kinds import Lines, View

VIEWS = (
    View(
        "scores", "steering", "Steering",
        (Lines("layer", "value", "setting", ("model", "task", "metric"), "score, 0 to 100"),),
        in_terminal=False,
    ),
    View("scores", "scores", "Scores", spread=("metric", "value"), hidden=("low", "high")),
)  # fmt: skip
