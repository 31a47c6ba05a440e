"""An intervention: a change to a model's activations, made while it runs.

Substitution, steering, ablation and patching are all interventions. `LanguageModel.intervening`
applies them to any forward pass, and `generate` gives each row of a batch its own.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

Site = Literal["resid", "mlp"]
Positions = Literal["all", "prompt", "generated"] | Tensor


@dataclass(frozen=True, eq=False)
class Intervention:
    """Replaces some of one layer's activations by a function of them.

    Attributes:
        layer: The block whose activations change.
        function: Takes activations, with the width as their last dimension, and gives new ones of
            the same shape. It must not change its argument.
        site: `resid` is the block's output, in the residual stream. `mlp` is the block's neurons:
            the output of the MLP's nonlinearity, before any gate multiplies it.
        positions: `all`, `prompt` or `generated`, for which the function gets a tensor of
            (sequences, positions, width). Or a boolean mask of (sequences, length), for which it
            gets the marked tokens as (tokens, width), row by row.
    """

    layer: int
    function: Callable[[Tensor], Tensor]
    site: Site = "resid"
    positions: Positions = "all"

    @property
    def last_unchanged(self) -> int:
        """The last block that need not run again. A change to its neurons needs a block to run."""
        return self.layer - (self.site == "mlp")

    def apply(self, hidden: Tensor, generated: int = 0) -> Tensor:
        """`hidden` is (sequences, length, width). Its last `generated` positions are new."""
        length = hidden.shape[1]
        prompt_length = max(0, length - generated)
        chosen: Tensor | tuple[slice, slice]
        if isinstance(self.positions, Tensor):
            chosen = self.positions.to(hidden.device)
        else:
            spans = {
                "all": (0, length),
                "prompt": (0, prompt_length),
                "generated": (prompt_length, length),
            }
            start, stop = spans[self.positions]
            if start == stop:
                return hidden
            if stop - start == length:
                return self.function(hidden).to(hidden.dtype)
            chosen = slice(None), slice(start, stop)
        edited = hidden.clone()
        edited[chosen] = self.function(hidden[chosen]).to(edited)
        return edited


@dataclass(frozen=True, eq=False)
class AddVector:
    """The function of a steering intervention. In a batch, all rows' vectors are added at once.

    The steering paper encodes a token with an SAE, adds a vector, decodes, and restores the error.
    With a linear decoder, all that remains of those four steps is adding the decoded vector.

    Attributes:
        vector: (width,), or any shape that broadcasts against the activations.
        scale_by_norm: For an SAE that scales each token to norm sqrt(d). The vector is then
            multiplied by the token's norm over sqrt(d).
    """

    vector: Tensor
    scale_by_norm: bool = False

    def __call__(self, hidden: Tensor) -> Tensor:
        vector = self.vector.to(hidden.device)
        if self.scale_by_norm:
            norms = hidden.float().norm(dim=-1, keepdim=True)
            vector = vector * norms / hidden.shape[-1] ** 0.5
        return hidden + vector


@dataclass(frozen=True, eq=False)
class OnRows:
    """A function that changes only some sequences of a batch."""

    function: Callable[[Tensor], Tensor]
    rows: Tensor  # (sequences, 1, 1): true where it applies

    def __call__(self, hidden: Tensor) -> Tensor:
        return torch.where(self.rows.to(hidden.device), self.function(hidden), hidden)


@dataclass(frozen=True, eq=False)
class OnTokens:
    """A function of (tokens, width) that changes only some tokens of a batch.

    It runs on all of them, since picking tokens out by a mask makes the host wait for a GPU.
    """

    function: Callable[[Tensor], Tensor]
    mask: Tensor  # (sequences, length): true where it applies

    def __call__(self, hidden: Tensor) -> Tensor:
        here = hidden.to(self.mask.device)  # a large model is spread over several devices
        changed = self.function(here.flatten(0, 1)).to(here.dtype).view_as(here)
        return torch.where(self.mask[..., None], changed, here).to(hidden.device)
