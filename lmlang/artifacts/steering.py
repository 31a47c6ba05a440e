"""How a model is steered towards one language, and all that is then added to it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from torch import Tensor

    from lmlang.models.interventions import Intervention

Where = Literal["all", "prompt", "generated"]
_ONLY_ON = {"all": "", "prompt": "on the prompt only", "generated": "after the prompt only"}


@dataclass(frozen=True)
class Method:
    """A way of using a language's vectors. It serves for prompts in any language.

    Attributes:
        layers: The layers that are steered at once, each with its own vector. There may be none.
        strength: What each layer's vector is multiplied by.
        positions: The tokens that get them: `all`, the `prompt`'s, or the `generated` ones.
        asks: Whether the prompt also asks for the language, in words.
        shares: The part of the strength that each layer gets. By default each gets all of it.
        refined: Whether the vectors were refined by gradient.
        corrections: By layer, what refining adds to the vector at its strength.
    """

    layers: tuple[int, ...]
    strength: float
    positions: Where = "all"
    asks: bool = False
    shares: tuple[float, ...] = ()
    refined: bool = False
    corrections: Mapping[int, Tensor] = field(default_factory=dict, compare=False, repr=False)

    @property
    def layer(self) -> int | None:
        """The layer, if there is exactly one."""
        return self.layers[0] if len(self.layers) == 1 else None

    def strengths(self) -> dict[int, float]:
        """What each layer's vector is multiplied by."""
        shares = self.shares or (1,) * len(self.layers)
        return {at: self.strength * share for at, share in zip(self.layers, shares, strict=True)}

    def __str__(self) -> str:
        if not self.layers:
            return "no vector, asking" if self.asks else "no vector"
        added = " + ".join(f"{layer} x {times:.3g}" for layer, times in self.strengths().items())
        parts = [f"layer{'s' * (self.layer is None)} {added}", _ONLY_ON[self.positions]]
        parts += ["refined" * self.refined, "asking" * self.asks]
        return ", ".join(filter(None, parts))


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
        relative_length: Each vector's length as a share of a token's norm, summed over the layers.
    """

    to: str
    origin: str
    vectors: dict[int, Tensor]
    positions: Where = "all"
    scale_by_norm: bool = False
    asks: bool = False
    relative_length: float = 0.0

    def interventions(self) -> list[Intervention]:
        from lmlang.models.interventions import AddVector, Intervention

        return [
            Intervention(layer, AddVector(vector, self.scale_by_norm), positions=self.positions)
            for layer, vector in self.vectors.items()
        ]
