"""The layers to steer: those that the user or select-layers chose, or some across the model."""

from collections.abc import Sequence

from lmlang.store import Artifact

MOST_LAYERS = 10  # that are each steered at a fixed strength
SEARCHED_LAYERS = 6


def given_layers(
    asked: Sequence[int] | None, selection: Artifact | None, with_selected: bool
) -> list[int]:
    """The layers that were asked for, and those that the result of select-layers predicts.

    Where nothing crosses, it predicts none, and its nearest layer counts only `with_selected`.
    """
    rows = selection.table("layer_scores", selected=True).to_pylist() if selection else []
    selected = [row["layer"] for row in rows if row["crossing"] or with_selected]
    return sorted({*(asked or ()), *selected})


def evenly_spaced(layers: Sequence[int], most: int = MOST_LAYERS) -> list[int]:
    """The layers to try when none is given: the middle one of each of a few equal stretches."""
    import numpy as np

    stretches = np.array_split(layers, min(most, len(layers)))
    return [int(stretch[len(stretch) // 2]) for stretch in stretches]
