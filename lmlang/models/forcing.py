"""Teacher forcing: the model's loss on given answers, which takes one pass and no generation."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from lmlang.models.batches import Batch, pad
from lmlang.models.interventions import Intervention
from lmlang.models.model import LanguageModel


class Exchange(NamedTuple):
    """The tokens of a prompt, and of an answer to it. Neither is empty."""

    prompt: list[int]
    answer: list[int]


class ForcedAnswers:
    """A few exchanges in one batch, whose loss can be taken under any interventions.

    Args:
        model: The model.
        exchanges: The prompts and their answers.
        starts: Layers whose outputs are kept, so that a pass which changes nothing below one of
            them starts there.

    Attributes:
        lengths: (exchanges,). The number of tokens in each answer.
    """

    def __init__(
        self, model: LanguageModel, exchanges: Sequence[Exchange], starts: Sequence[int] = ()
    ) -> None:
        self._model, device = model, model.device
        read = [one.prompt + one.answer[:-1] for one in exchanges]
        real = pad([[1] * len(tokens) for tokens in read], bool, device)
        self._batch = Batch([], pad(read, int, device), real)

        places = torch.arange(real.shape[1], device=device)
        prompt_ends = torch.tensor([[len(one.prompt)] for one in exchanges], device=device)
        self._masks = {"prompt": places < prompt_ends, "generated": real & (places >= prompt_ends)}
        self._predicting = real & (places >= prompt_ends - 1)
        self._answers = torch.tensor([t for one in exchanges for t in one.answer], device=device)
        self.lengths = torch.tensor([len(one.answer) for one in exchanges])
        self._unchanged = model.capture(self._batch, sorted(set(starts))) if starts else {}

    def losses(self, interventions: Sequence[Intervention] = ()) -> Tensor:
        """(exchanges,): each answer's summed cross-entropy, in nats. Gradients flow through it."""
        placed = [
            replace(one, positions=self._masks.get(one.positions, one.positions))
            if isinstance(one.positions, str)
            else one
            for one in interventions
        ]
        first = min((one.last_unchanged for one in placed), default=float("inf"))
        start = max((layer for layer in self._unchanged if layer <= first), default=None)
        with ExitStack() as stack:
            stack.enter_context(self._model.intervening(placed))
            if start is not None:
                stack.enter_context(self._model.starting_from(start, self._unchanged[start]))
            logits = self._model.logits_at(self._batch, self._predicting)
        by_token = torch.nn.functional.cross_entropy(logits, self._answers, reduction="none")
        return torch.stack([some.sum() for some in by_token.split(self.lengths.tolist())])
