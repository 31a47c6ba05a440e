"""Judges and improves a method of steering by the teacher-forced loss of right answers."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice

import torch
from torch import Tensor

from lmlang.artifacts.steering import Method
from lmlang.errors import LmlangError
from lmlang.models.chat import answer_tokens
from lmlang.models.forcing import Exchange, ForcedAnswers
from lmlang.steps.steer.generator import Generator
from lmlang.steps.steer.practice import Item
from lmlang.steps.steer.search import ANSWER_TOKENS, ANSWERS_PER_STEP
from lmlang.steps.steer.settings import Setting, SteeringOptions

_LEARNING_RATE = 0.2  # as a share of the size of the vector's entries; it falls to 0
_ADAM_BETAS = (0.8, 0.99)  # a short memory, since there are few steps


class Screen:
    """The loss of some items' references in one language, under any method.

    Args:
        generator: The model.
        options: The vectors, and how they are added.
        to: The language of the references.
        items: The prompts, with their references.
        chat: Whether the prompts go in the model's chat template.
        starts: Layers at which methods will start. What lies below them is computed only once.
    """

    def __init__(
        self,
        generator: Generator,
        options: SteeringOptions,
        to: str,
        items: Sequence[Item],
        chat: bool,
        starts: Sequence[int] = (),
    ) -> None:
        self.generator, self.options, self.to = generator, options, to
        self.items, self.chat, self.starts = items, chat, starts
        self._answers: dict[tuple[str, bool], ForcedAnswers] = {}

    def loss(self, method: Method) -> Tensor:
        """The mean over the answers' tokens, in nats. Gradients reach the method's corrections."""
        sums, tokens = [], 0
        for lang in dict.fromkeys(item.prompt_lang for item in self.items):
            setting = self.options.steered(lang, self.to, method)
            if (lang, method.asks) not in self._answers:
                self._answers[lang, method.asks] = self._forced(setting)
            answers = self._answers[lang, method.asks]
            sums.append(answers.losses(setting.interventions()).sum())
            tokens += int(answers.lengths.sum())
        return torch.stack(sums).sum() / tokens

    def _forced(self, setting: Setting) -> ForcedAnswers:
        items = [item for item in self.items if item.prompt_lang == setting.prompt_lang]
        exchanges = [self._exchange(setting, item) for item in items]
        return ForcedAnswers(self.generator.model, exchanges, self.starts)

    def _exchange(self, setting: Setting, item: Item) -> Exchange:
        prompt = self.generator.prompt_in(setting, item.example)
        (encoded,) = self.generator.encode([prompt], self.chat)
        lead, whole = (
            answer_tokens(self.generator.tokenizer, prompt, text, self.chat)
            for text in (item.lead, item.lead + item.example.references[self.to])
        )
        answer = whole[: min(len(lead) + ANSWER_TOKENS, self.generator.max_new_tokens)]
        given = min(len(lead), len(answer) - 1)
        return Exchange(encoded + answer[:given], answer[given:])

    def refined(self, method: Method, training: Sequence[Item], steps: int) -> Method:
        """The method, with corrections that some steps of Adam on the training items have found."""
        start = self.options.steered(training[0].prompt_lang, self.to, method).steering
        assert start
        sizes = {layer: vector.square().mean().sqrt() for layer, vector in start.vectors.items()}
        moves = {
            layer: torch.zeros_like(vector, requires_grad=True)
            for layer, vector in start.vectors.items()
        }

        def current() -> Method:
            corrections = {layer: sizes[layer] * move for layer, move in moves.items()}
            return replace(method, refined=True, corrections=corrections)

        optimizer = torch.optim.Adam(moves.values(), _LEARNING_RATE, _ADAM_BETAS)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)
        stream = cycle(training)
        for _ in range(steps):
            items = list(islice(stream, ANSWERS_PER_STEP))
            batch = Screen(self.generator, self.options, self.to, items, self.chat)
            with torch.enable_grad():
                batch.loss(current()).backward()
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
        if not all(move.isfinite().all() for move in moves.values()):
            raise LmlangError("refining gave a vector that is not finite; widen --dtype")
        with torch.no_grad():
            return current()
