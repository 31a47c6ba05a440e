"""Activations of many sequences, in their own order, whatever batches they were run in."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from lmlang.errors import LmlangError
from lmlang.models.batches import batches, pad, usual_tokens
from lmlang.models.model import LanguageModel


def capture_kept(
    model: LanguageModel,
    tokens: Sequence[np.ndarray],
    kept: Sequence[np.ndarray],
    layers: Sequence[int],
    site: str,
    batch_size: int | None,
) -> tuple[dict[int, Tensor], dict[int, Tensor]]:
    """Per layer, the kept tokens' activations (n, width), and which are of usual norm (n,)."""
    starts = np.cumsum([0, *(mask.sum() for mask in kept)])
    values: dict[int, Tensor] = {}
    usual = {
        layer: torch.empty(starts[-1], dtype=torch.bool, device=model.device) for layer in layers
    }
    for batch in batches(tokens, model.device, batch_size):
        host_mask = pad([kept[index] for index in batch.members], bool, torch.device("cpu"))
        mask, source = (
            host_mask.to(model.device),
            host_mask.flatten().nonzero()[:, 0].to(model.device),
        )
        spans = [np.arange(starts[index], starts[index + 1]) for index in batch.members]
        target = torch.from_numpy(np.concatenate(spans)).to(model.device)
        for layer, hidden in model.capture(batch, layers, site).items():
            if layer not in values:
                values[layer] = hidden.new_empty(starts[-1], hidden.shape[-1])
            values[layer][target] = hidden.flatten(0, 1)[source]
            usual[layer][target] = usual_tokens(hidden, mask).flatten()[source]
    for layer, value in values.items():
        if not value.sum(dtype=torch.float32).isfinite():
            raise LmlangError(
                f"layer {layer} gives values that are not finite in {value.dtype}; "
                "use --dtype bfloat16 or float32"
            )
    return values, usual
