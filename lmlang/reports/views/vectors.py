"""The views of language vectors, and of steering with them."""

from lmlang.reports.kinds import HeatMap, Lines, View

_BY_SUITE = ("model", "suite")

VIEWS = (
    View("layers", "selected_layers", "Selected layers"),
    View("layers", "crossings", "How stable the selection is"),
    View(
        "layers", "layer_scores", "Multilinguality and separability",
        (Lines("layer", "share", "measure", _BY_SUITE, "share of correlation", marked="selected"),),
        in_terminal=False,
    ),
    View(
        "layers", "separability", "Separability by suite",
        (Lines("layer", "separability", "suite", label="separability"),), in_terminal=False,
    ),
    View(
        "layers", "correlations", "How the language vectors correlate",
        (HeatMap("other_lang", "lang", "correlation", (*_BY_SUITE, "layer")),),
        in_terminal=False,
    ),
    View("calibration", "calibration", "Calibration"),
    View("generations", "generations", "Steered output"),
    View(
        "langvec", "langvecs", "Language vectors: length relative to a token's",
        (Lines("layer", "relative_length", "lang", _BY_SUITE, "relative length"),),
        spread=("lang", "relative_length"),
    ),
)  # fmt: skip
