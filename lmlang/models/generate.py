"""Greedy generation in which every row has its own steering vector and layer."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from lmlang.errors import LmlangError
from lmlang.hardware import free_memory
from lmlang.models.batches import pad
from lmlang.models.model import LanguageModel
from lmlang.models.tokens import Tokenizer


@dataclass(frozen=True)
class Request:
    prompt: list[int]
    layer: int | None = None  # None: not steered
    vector: Tensor | None = None  # (d,)


@dataclass(frozen=True)
class Decoding:
    max_new_tokens: int
    repetition_penalty: float = 1.0
    one_line: bool = False  # stop at the end of the first line that has text
    scale_by_norm: bool = False  # for an SAE that scales each token to norm sqrt(d)


@dataclass(frozen=True)
class Generation:
    tokens: list[int]
    text: str
    truncated: bool


def steered(hidden: Tensor, vector: Tensor, scale_by_norm: bool) -> Tensor:
    """Encode, add, decode, restore the error: with a linear decoder, all that remains is this."""
    if scale_by_norm:
        vector = vector * hidden.float().norm(dim=-1, keepdim=True) / hidden.shape[-1] ** 0.5
    return (hidden + vector).to(hidden.dtype)


def generate(
    model: LanguageModel,
    tokenizer: Tokenizer,
    requests: Sequence[Request],
    decoding: Decoding,
    batch_size: int | None = None,
) -> Iterator[tuple[int, Generation]]:
    """Yields each request's index and result, longest prompts first."""
    accepted = inspect.signature(model.module.forward).parameters
    order = sorted(range(len(requests)), key=lambda index: -len(requests[index].prompt))
    budget = _tokens_at_once(model)
    while order:
        longest = len(requests[order[0]].prompt)
        members = order[: batch_size or max(1, budget // (longest + decoding.max_new_tokens))]
        # A model that takes no positions may count them from the padding, so it gets none.
        shortest = 0.5 * longest if "position_ids" in accepted else longest
        members = [index for index in members if len(requests[index].prompt) >= shortest]
        del order[: len(members)]
        chosen = [requests[index] for index in members]
        for row, result in _generate_batch(model, tokenizer, chosen, decoding, set(accepted)):
            yield members[row], result


def _tokens_at_once(model: LanguageModel) -> int:
    """As many as half of the free memory holds the keys and values of."""
    config = model.module.config.get_text_config()
    per_token = 2 * len(model.blocks) * config.hidden_size * model.module.dtype.itemsize
    most = 16384 if model.device.type == "cpu" else 65536
    return min(most, free_memory(model.device) // (2 * per_token))


@torch.no_grad()
def _generate_batch(
    model: LanguageModel,
    tokenizer: Tokenizer,
    requests: list[Request],
    decoding: Decoding,
    accepted: set[str],
) -> list[tuple[int, Generation]]:
    device = model.device
    tokens = pad([request.prompt[::-1] for request in requests], int, device).flip(1)
    real = pad([[1] * len(request.prompt) for request in requests], int, device).flip(1)
    vectors = _vectors_by_layer(requests, device)
    ends = model.module.generation_config.eos_token_id
    stop = {tokenizer.inner.eos_token_id, *(ends if isinstance(ends, list) else [ends])}
    breaks_line = cache(lambda token: "\n" in tokenizer.decode([token]))
    outputs: list[list[int]] = [[] for _ in requests]
    alive, finished, past = list(range(len(requests))), [], None

    def steer(layer: int, hidden: Tensor) -> Tensor:
        return steered(hidden, vectors[layer], decoding.scale_by_norm)

    with ExitStack() as hooks:
        for layer in vectors:
            hooks.enter_context(model.editing(layer, partial(steer, layer)))
        while alive:
            logits, past = _next_logits(model, tokens, real, past, accepted)
            chosen = _penalised(logits, tokens, real, decoding.repetition_penalty).argmax(-1)
            staying = []
            for at, (row, token) in enumerate(zip(alive, chosen.tolist(), strict=True)):
                output = outputs[row]
                output.append(token)
                ended = token in stop
                if decoding.one_line and not ended and breaks_line(token):
                    ended = "\n" in tokenizer.decode(output).lstrip()
                if not ended and len(output) < decoding.max_new_tokens:
                    staying.append(at)
                    continue
                text = tokenizer.decode(output[:-1] if token in stop else output)
                if decoding.one_line:
                    text = text.lstrip().split("\n")[0].rstrip()
                finished.append((row, Generation(output, text, truncated=not ended)))
            tokens = torch.cat([tokens, chosen[:, None]], dim=1)
            real = torch.nn.functional.pad(real, (0, 1), value=1)
            if 0 < len(staying) < len(alive):
                index = torch.tensor(staying, device=device)
                tokens, real = tokens[index], real[index]
                vectors.update({layer: vector[index] for layer, vector in vectors.items()})
                if past is not None:
                    past.reorder_cache(index)
            alive = [alive[at] for at in staying]
    return finished


def _vectors_by_layer(requests: list[Request], device: torch.device) -> dict[int, Tensor]:
    """(rows, 1, d) for each layer that any row steers, and zero in the other rows."""
    vectors: dict[int, Tensor] = {}
    for row, request in enumerate(requests):
        if request.layer is not None and request.vector is not None:
            if request.layer not in vectors:
                vectors[request.layer] = torch.zeros(len(requests), 1, len(request.vector))
            vectors[request.layer][row, 0] = request.vector
    return {layer: vector.to(device) for layer, vector in vectors.items()}


def _next_logits(
    model: LanguageModel, tokens: Tensor, real: Tensor, past: Any, accepted: set[str]
) -> tuple[Tensor, Any]:
    new = slice(None) if past is None else slice(-1, None)
    optional = {
        "position_ids": (real.cumsum(1) - 1).clamp(min=0)[:, new],
        "past_key_values": past,
        "use_cache": "past_key_values" in accepted,
        "logits_to_keep": 1,
    }
    options = {name: value for name, value in optional.items() if name in accepted}
    output = model.module(input_ids=tokens[:, new], attention_mask=real, **options)
    logits = output.logits[:, -1].float()
    if logits.amax(-1).isnan().any():
        raise LmlangError("the model's output is not finite; lower --strength or widen --dtype")
    return logits, getattr(output, "past_key_values", None)


def _penalised(logits: Tensor, tokens: Tensor, real: Tensor, penalty: float) -> Tensor:
    """transformers' repetition penalty, except that padding does not count as having been seen."""
    seen = torch.where(real.bool(), tokens, tokens[:, -1:])
    scores = logits.gather(1, seen)
    return logits.scatter_(1, seen, torch.where(scores < 0, scores * penalty, scores / penalty))
