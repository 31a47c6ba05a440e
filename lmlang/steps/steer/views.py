"""What the terminal and reports show of calibrations and generations."""

from lmlang.engine.views import View

CALIBRATION_VIEWS = (
    View("calibration", "Calibration", hidden=("layer", "strength"), position=290),
)

GENERATIONS_VIEWS = (View("generations", "Steered output", position=300),)

TEXT_LOSS_VIEWS = (View("text_losses", "Loss on ordinary text", position=240),)
