from typing import Annotated

from pydantic import Field

from lmlang.console import note
from lmlang.errors import LmlangError
from lmlang.steps.base import Facts, Inputs, Step
from lmlang.store import Draft

FEWEST_LANGUAGES = 4


class SelectLayers(Step):
    """Predict where to steer: the layers at which multilinguality and separability cross."""

    command = "select-layers"
    makes = "layers"
    takes = each = ("langvec",)
    example = "lmlang select-layers vec"

    tolerance: Annotated[float, Field(ge=0, lt=0.5)] = 0.02
    """Crossings are one region if multilinguality stays this near to 0.5 between them."""

    def describe(self, id_: str, inputs: Inputs) -> Facts:
        langvec = inputs["langvec"]
        if (count := len(langvec.facts["langs"])) < FEWEST_LANGUAGES:
            raise LmlangError(
                f"{langvec.id} has {count} languages, with which multilinguality cannot fall "
                f"below 0.5; build the vectors from {FEWEST_LANGUAGES} languages or more"
            )
        return dict(langvec.facts)

    def run(self, draft: Draft) -> None:
        from lmlang.analysis.vectors import multilinguality, select_layers

        count, layers = len(draft.facts["langs"]), draft.facts["layers"]
        correlations = draft.input("langvec").table("correlations")["correlation"].to_numpy()
        matrices = correlations.reshape(len(layers), count, count)
        scores = dict(zip(layers, map(multilinguality, matrices), strict=True))
        chosen = {pick.layer: pick.crossing_at for pick in select_layers(scores, self.tolerance)}
        if None in chosen.values():
            note(f"no crossing between adjacent layers; layer {min(chosen)} is nearest to balance")
        rows = [
            {
                "layer": layer,
                "multilinguality": score,
                "separability": 1 - score,
                "floor": 1 / (count - 1),
                "crossing": chosen.get(layer) is not None,
                "crossing_at": chosen.get(layer),
                "selected": layer in chosen,
            }
            for layer, score in scores.items()
        ]
        draft.write("layer_scores", rows)
