"""All that is added to a model to steer it towards one language."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from torch import Tensor

    from lmlang.models.interventions import Intervention

Where = Literal["all", "prompt", "generated"]


@dataclass(frozen=True, eq=False)
class Steering:
    """Vectors at one layer or several, at their full strength, with where they are added.

    Attributes:
        to: The label of the language that they point to.
        origin: The label of the language that they point away from, or `rest`.
        vectors: By layer, the float32 vector of shape (width,) that is added to that block's
            output. There is none if the model does best unsteered.
        positions: The tokens that get them: `all`, the `prompt`'s, or the `generated` ones.
        scale_by_norm: Whether token `h` gets each vector times `h.norm() / sqrt(width)`.
        asks: Whether the prompt also asks for the language, in words.
    """

    to: str
    origin: str
    vectors: dict[int, Tensor]
    positions: Where = "all"
    scale_by_norm: bool = False
    asks: bool = False

    def interventions(self) -> list[Intervention]:
        from lmlang.models.interventions import AddVector, Intervention

        return [
            Intervention(layer, AddVector(vector, self.scale_by_norm), positions=self.positions)
            for layer, vector in self.vectors.items()
        ]
