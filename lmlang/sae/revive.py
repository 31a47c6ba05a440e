"""Two ways to bring dead features back."""

import torch
import torch.nn.functional as F
from torch import Tensor

from lmlang.sae.base import Sae

_LARGEST_EXPONENT = 20.0


def ghost_loss(sae: Sae, dead: Tensor, x: Tensor, error: Tensor) -> Tensor:
    """Ghost gradients: the dead features, through exp, try to explain what the live ones missed.

    `error` is the target less the reconstruction. The loss is rescaled to the size of the main one.
    """
    error = error.detach()
    pre = F.linear(x, sae.W_enc[dead], sae.b_enc[dead]).float()
    ghost = (pre.clamp(max=_LARGEST_EXPONENT).exp() @ sae.W_dec[dead]).float()
    length = error.norm(dim=-1, keepdim=True) / 2
    ghost = ghost * (length / ghost.detach().norm(dim=-1, keepdim=True).clamp(min=1e-20))
    loss = (ghost - error).square().sum()
    return loss * (error.square().sum() / loss.detach().clamp(min=1e-20))


@torch.no_grad()
def restart(sae: Sae, optimiser: torch.optim.Optimizer, dead: Tensor, error: Tensor) -> None:
    """Points each dead feature at the error of one of the worst-reconstructed tokens."""
    directions = F.normalize(error[error.norm(dim=-1).topk(len(dead)).indices])
    sae.W_dec[dead] = directions * sae.W_dec.norm(dim=1).median()
    sae.W_enc[dead] = directions * sae.W_enc.norm(dim=1).median()
    for name, parameter in sae.named_parameters():
        if name == "b_dec":
            continue
        if parameter.ndim == 1:
            parameter[dead] = parameter.median()
        # A dead feature's second moments have decayed, and would make its first steps huge.
        state = optimiser.state[parameter]
        state["exp_avg"][dead] = 0
        state["exp_avg_sq"][dead] = state["exp_avg_sq"].mean(0)
