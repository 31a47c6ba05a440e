"""Ghost gradients, the first paper's way to bring dead features back."""

import torch.nn.functional as F
from torch import Tensor

from lmlang.sae.base import Sae

_LARGEST_EXPONENT = 20.0


def ghost_loss(sae: Sae, dead: Tensor, x: Tensor, error: Tensor) -> Tensor:
    """The dead features, through exp, try to explain what the live ones missed.

    `error` is the target less the reconstruction. The loss is rescaled to the size of the main one.
    """
    error = error.detach()
    pre = F.linear(x, sae.W_enc[dead], sae.b_enc[dead]).float()
    ghost = (pre.clamp(max=_LARGEST_EXPONENT).exp() @ sae.W_dec[dead]).float()
    length = error.norm(dim=-1, keepdim=True) / 2
    ghost = ghost * (length / ghost.detach().norm(dim=-1, keepdim=True).clamp(min=1e-20))
    loss = (ghost - error).square().sum()
    return loss * (error.square().sum() / loss.detach().clamp(min=1e-20))
