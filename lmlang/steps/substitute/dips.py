"""How deeply a curve over layers dips for a whole stage, with an interval."""

import numpy as np

from lmlang.artifacts.estimates import Summary
from lmlang.steps.substitute.curves import FEWEST_LAYERS, Curve, dip_depths

U_DEPTH = 0.1  # the smallest dip that counts as a U


def stage_dip(curve: Curve) -> Summary:
    """How far two neighbouring layers both lie below the highest layer on each side of them.

    It is negative if no two do. One low layer is no stage, since it may be one badly trained SAE.
    The interval takes every layer at the least, and then at the most, favourable end of its own.
    That is wide enough to allow for the search over layers.
    """
    if len(curve.layers) < FEWEST_LAYERS:
        return Summary(None, None, None)
    ends = (curve.value, curve.value), (curve.low, curve.high), (curve.high, curve.low)
    return Summary(*(float(dip_depths(*pair, span=2).max()) for pair in ends))


def deepest_layers(curve: Curve) -> tuple[int, int]:
    """The two neighbouring layers at which `stage_dip` finds its value."""
    first = int(dip_depths(curve.value, curve.value, span=2).argmax()) + 1
    return int(curve.layers[first]), int(curve.layers[first + 1])


def leaves_no_gap(layers: np.ndarray, depth: int) -> bool:
    """Whether at most a fifth of the model's layers in a row are unmeasured.

    The paper's middle stage is two fifths of its model, so two layers then fall inside one like it.
    """
    unmeasured = np.diff([-1, *layers, depth]) - 1
    return bool(unmeasured.max() <= depth / 5)
