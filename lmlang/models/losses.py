"""A model's loss on some examples: as it is, and under each of several conditions.

Nothing here waits for a GPU until all batches have run. Tokens are picked by indices that the host
works out, and never by masks. Each token's loss is float32, and the host adds them up in float64.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from lmlang.errors import LmlangError
from lmlang.hardware import to_device
from lmlang.models.batches import Batch, pad, without_outliers
from lmlang.models.interventions import Intervention, OnTokens
from lmlang.models.model import BatchWithDecoder, LanguageModel
from lmlang.models.objectives import Example, NextToken

# Interventions that apply together, at the kept tokens. Their functions get (tokens, width).
Condition = Sequence[Intervention]
_LOGITS_ON_CPU, _LOGITS_ON_GPU = 2**23, 2**27  # about this many are held at once


@dataclass(frozen=True)
class Losses:
    """Sums over the predicted tokens of each example. Losses are in nats.

    Attributes:
        tokens: (examples,). How many tokens were predicted.
        original: (examples,). The loss of the unchanged model.
        changed: (conditions, examples). The loss under each condition.
        kl: (conditions, examples). The KL divergence of each condition's predictions from the
            unchanged model's. It is 0 unless it was asked for.
        passed: (conditions, examples). How many tokens passed unchanged through the condition's
            first intervention, such as the first token and outliers.
    """

    tokens: np.ndarray
    original: np.ndarray
    changed: np.ndarray
    kl: np.ndarray
    passed: np.ndarray


def next_token_losses(
    model: LanguageModel, sequences: Sequence[list[int]], batch_size: int | None = None
) -> np.ndarray:
    """(sequences,): a causal model's loss in nats, summed over all tokens but the first."""
    examples = [NextToken().example(tokens, [True] * len(tokens)) for tokens in sequences]
    return measure_losses(model, examples, batch_size=batch_size).original


def measure_losses(
    model: LanguageModel,
    examples: Sequence[Example],
    conditions: Sequence[Condition] = (),
    *,
    keep_outliers: bool = False,
    with_kl: bool = False,
    batch_size: int | None = None,
    advance: Callable[[int], None] = lambda _tokens: None,
) -> Losses:
    """The losses of the examples. `advance` is told how many tokens each batch had."""

    def on_batch(batch: Batch) -> tuple[Tensor, Tensor]:
        passes = Passes(model, batch, examples, keep_outliers)
        states = passes.head_inputs(conditions)
        if with_kl:
            by_token = _loss_and_kl(model, list(states), passes.targets)
        else:  # then no two conditions' states need to be held at once
            by_token = torch.cat([_loss_and_kl(model, [one], passes.targets) for one in states], 1)
        return by_token, torch.stack(passes.passed)

    order: list[int] = []
    results = []
    for batch, result in model.map_batches(on_batch, [one.tokens for one in examples], batch_size):
        order += batch.members
        results.append(result)
        advance(sum(len(examples[index].tokens) for index in batch.members))
    by_token, passed = (torch.cat(parts, -1).cpu().numpy() for parts in zip(*results, strict=True))
    if not np.isfinite(by_token).all():
        raise LmlangError("a loss is not finite; use --dtype float32")
    tokens = np.array([len(one.targets) for one in examples])
    by_example = np.split(by_token, tokens[order].cumsum()[:-1], axis=-1)
    sums = np.stack([some.sum(-1, dtype=np.float64) for some in by_example], -1)
    given_order = np.argsort(order)
    losses, kl = sums[..., given_order]
    return Losses(tokens, losses[0], losses[1:], kl[1:], passed[1:, given_order])


class Passes:
    """One batch of examples, which goes through the model once for each condition.

    Attributes:
        targets: (predictions,). The right tokens, in the order of the batch's sequences.
        passed: For each pass so far, (sequences,): the tokens that its first intervention left.
    """

    def __init__(
        self, model: LanguageModel, batch: Batch, examples: Sequence[Example], keep_outliers: bool
    ) -> None:
        own, device = [examples[index] for index in batch.members], model.device
        length = batch.tokens.shape[1]  # of the model's output
        if own[0].decoder_tokens is not None:
            decoder_tokens = pad([one.decoder_tokens or [] for one in own], np.int64, device)
            batch = BatchWithDecoder(batch.members, batch.tokens, batch.real, decoder_tokens)
            length = decoder_tokens.shape[1]
        places = [row * length + at for row, one in enumerate(own) for at in one.places]
        targets = [token for one in own for token in one.targets]
        self._places, self.targets = to_device(torch.tensor([places, targets]).long(), device)
        self._kept = pad([one.kept for one in own], bool, device)
        self._model, self._batch, self._keep_outliers = model, batch, keep_outliers
        self.passed: list[Tensor] = []

    def head_inputs(self, conditions: Sequence[Condition]) -> Iterator[Tensor]:
        """(predictions, d): what the head reads in the unchanged model, then in each condition.

        The blocks below a condition's first change run only once, for all the conditions.
        """
        starts = [min(one.last_unchanged for one in some) for some in conditions]
        layers = sorted({start for start in starts if start >= 0})
        clean = self._model.capture(self._batch, layers) if layers else {}
        yield self._run([], max(layers, default=-1), clean)
        for condition, start in zip(conditions, starts, strict=True):
            yield self._run(condition, start, clean)

    def _run(self, condition: Condition, start: int, clean: dict[int, Tensor]) -> Tensor:
        """One pass, from the unchanged output of the layer `start`. -1 is the embeddings."""
        model = self._model
        masks: list[Tensor] = []
        placed = [replace(one, function=self._at_kept(one.function, masks)) for one in condition]
        skipping = model.starting_from(start, clean[start]) if start >= 0 else nullcontext()
        with skipping, model.intervening(placed):
            states = model.head_input(self._batch)
        changed = masks[0] if masks else self._kept
        self.passed.append((self._batch.real & ~changed).sum(1))
        return states.flatten(0, 1).index_select(0, self._places)

    def _at_kept(
        self, function: Callable[[Tensor], Tensor], masks: list[Tensor]
    ) -> Callable[[Tensor], Tensor]:
        """The function, for only the kept tokens that are no outliers. It notes them in `masks`."""

        def at_kept(hidden: Tensor) -> Tensor:
            mask = self._kept
            if not self._keep_outliers:
                mask = without_outliers(hidden.to(mask.device), mask)
            masks.append(mask)
            return OnTokens(function, mask)(hidden)

        return at_kept


def _loss_and_kl(model: LanguageModel, states: list[Tensor], targets: Tensor) -> Tensor:
    """(2, states, tokens): each token's loss, and the KL of its prediction from the first state's.

    Logits are large, so they exist for only a slice of the tokens at a time.
    """
    vocabulary = model.module.get_output_embeddings().weight.shape[0]
    at_once = _LOGITS_ON_CPU if model.device.type == "cpu" else _LOGITS_ON_GPU
    slices = max(1, len(targets) // max(64, at_once // vocabulary))
    result = torch.zeros(2, len(states), len(targets), device=model.device)
    for number in range(slices):
        part = slice(number * len(targets) // slices, (number + 1) * len(targets) // slices)
        for index, state in enumerate(states):
            logits = model.logits(state[part]).to(model.device)
            log_q = torch.log_softmax(logits, -1, out=logits)
            result[0, index, part] = -log_q.gather(1, targets[part, None])[:, 0]
            if index == 0 and len(states) > 1:
                log_p, p = log_q, log_q.exp()
            elif index > 0:
                result[1, index, part] = -log_q.sub_(log_p).mul_(p).sum(-1)
    return result
