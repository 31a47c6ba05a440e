"""The views of what a study starts from: text, activations and SAEs."""

from lmlang.reports.kinds import Lines, View

_BY_SUITE = ("model", "suite")

VIEWS = (
    View(
        "sae", "sae_stats", "SAEs on held-out text",
        (
            Lines("layer", "explained_variance", "suite", label="explained variance"),
            Lines("layer", "l0", "suite", label="L0", from_zero=True),
        ),
    ),
    View(
        "sae", "training", "Training",
        (Lines("step", "explained_variance", "layer", _BY_SUITE, "explained variance"),),
        in_terminal=False,
    ),
    View("acts", "tokens", "Tokens"),
    View("corpus", "corpus", "Text"),
)  # fmt: skip
