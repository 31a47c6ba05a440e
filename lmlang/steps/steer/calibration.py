"""Runs the searches of a `calibrate` job. All of them share their batches of generation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import count
from typing import Any

import torch
from torch import Tensor

from lmlang.artifacts.calibration import correction_key
from lmlang.artifacts.judging import judge, may_copy, trained_identifier
from lmlang.artifacts.steering import Method
from lmlang.console import note, progress
from lmlang.metrics.base import UNDETERMINED
from lmlang.models.generate import Request
from lmlang.steps.steer.generator import Generator
from lmlang.steps.steer.practice import Item, Practice
from lmlang.steps.steer.screening import Screen
from lmlang.steps.steer.search import OPENING_TOKENS, Measures, Outcome, Search, Space
from lmlang.steps.steer.settings import SteeringOptions
from lmlang.store import Artifact


@dataclass(frozen=True)
class Goal:
    """A language for which one method is to be chosen.

    Attributes:
        to: The language.
        space: The methods to choose among.
        practice: The text to choose on.
    """

    to: str
    space: Space
    practice: Practice


class Calibrator:
    """Finds the methods by which a model answers in the wanted languages, and keeps its answers.

    Args:
        generator: The model.
        options: The vectors, and how they are added.
        chat: Whether the prompts go in the model's chat template.
        refining_steps: How many steps of gradient descent refine a vector.
        corpus: The text that the judge of language learns from.

    Attributes:
        rows: Once it has run, the table `calibration`, with a row for each method looked at.
        corrections: What refining adds to the chosen methods' vectors, by `correction_key`.
    """

    def __init__(
        self,
        generator: Generator,
        options: SteeringOptions,
        chat: bool,
        refining_steps: int,
        corpus: Artifact,
    ) -> None:
        self.generator, self.options, self.chat = generator, options, chat
        self.refining_steps = refining_steps
        self.rows: list[dict[str, Any]] = []
        self.corrections: dict[str, Tensor] = {}
        self._identifier = trained_identifier(corpus, 0)

    @torch.no_grad()
    def run(self, goals: Sequence[Goal]) -> None:
        searches = [
            Search(goal.space, self._measures(goal), len(goal.practice.prompts)) for goal in goals
        ]
        all_rounds = [search.rounds() for search in searches]
        for number in count(1):
            trials = []
            with progress(f"calibrating, round {number}: screening", len(goals)) as advance:
                for goal, search, rounds in zip(goals, searches, all_rounds, strict=True):
                    for method, prompts in next(rounds, []):
                        record = search.records[method]
                        trials += [
                            (goal, method, goal.practice.prompts[at], record) for at in prompts
                        ]
                    advance(1)
            if not trials:
                break
            outcomes = self._outcomes([trial[:3] for trial in trials], number)
            for (*_, record), outcome in zip(trials, outcomes, strict=True):
                record.outcomes.append(outcome)
        for goal, search in zip(goals, searches, strict=True):
            self._conclude(goal, search)

    def _measures(self, goal: Goal) -> Measures:
        practice, starts = goal.practice, [layers[0] for layers in goal.space.layer_sets]
        switching = keeping = Screen(
            self.generator, self.options, goal.to, practice.switching, self.chat, starts
        )
        if practice.keeping != practice.switching:
            keeping = Screen(
                self.generator, self.options, goal.to, practice.keeping, self.chat, starts
            )
        loss = cache(lambda screen, method: float(screen.loss(method)))
        return Measures(
            scale=cache(lambda layers: self._scale(goal, layers)),
            switching_loss=lambda method: loss(switching, method),
            keeping_loss=lambda method: loss(keeping, method),
            refine=lambda method: switching.refined(method, practice.training, self.refining_steps),
        )

    def _scale(self, goal: Goal, layers: tuple[int, ...]) -> float:
        """With this, a strength means the same for any SAE and any --length."""
        langs = [item.prompt_lang for item in goal.practice.prompts]

        def total_length(options: SteeringOptions) -> float:
            settings = (options.steered(lang, goal.to, Method(layers, 1)) for lang in langs)
            return sum(setting.columns()["relative_length"] for setting in settings)

        dense = replace(self.options, length="dense")
        return total_length(dense) / total_length(self.options)

    def _outcomes(self, trials: list[tuple[Goal, Method, Item]], number: int) -> list[Outcome]:
        """Generates the opening of each trial's answer, and judges it."""
        requests = []
        for goal, method, item in trials:
            setting = self.options.steered(item.prompt_lang, goal.to, method)
            prompt = self.generator.prompt_in(setting, item.example)
            (tokens,) = self.generator.encode([prompt], self.chat)
            requests.append(Request(tokens, setting.interventions()))
        length = min(self.generator.max_new_tokens, OPENING_TOKENS)
        decoding, outcomes = replace(self.generator.decoding, max_new_tokens=length), {}
        with progress(f"calibrating, round {number}: generating", len(trials)) as advance:
            for batch in self.generator.generate(requests, decoding):
                for at, result in batch.items():
                    goal, _, item = trials[at]
                    outcomes[at] = self._outcome(goal, item, result.text)
                advance(len(batch))
        return [outcomes[at] for at in range(len(trials))]

    def _outcome(self, goal: Goal, item: Item, answer: str) -> Outcome:
        if task := self.generator.task:
            copying_is_right = may_copy(task.name, goal.to, task.source_lang)
        else:  # an answer's opening may well repeat a prompt in its own language
            copying_is_right = item.prompt_lang == goal.to
        source = None if copying_is_right else item.example.source
        judged = judge(self._identifier, [answer], [source], [goal.to])
        if judged.passed[0]:
            return Outcome.PASSED
        in_another_language = judged.detected[0] not in (goal.to, UNDETERMINED, None)
        return Outcome.WRONG_LANGUAGE if in_another_language else Outcome.DEGENERATE

    def _conclude(self, goal: Goal, search: Search) -> None:
        """Records a finished search. It warns if even the best method is poor."""
        chosen, matched = search.chosen(), goal.space.matched
        for layer, correction in chosen.corrections.items():
            self.corrections[correction_key(goal.to, matched, layer)] = correction
        if (failures := search.records[chosen].failures) > search.prompts / 2:
            note(
                f"at best, {search.prompts - failures} of {search.prompts} outputs were good "
                f"{goal.to} ({chosen}); expect poor output",
                style="yellow",
            )
        self.rows += [
            {
                "steer_lang": goal.to,
                "layer": method.layer,
                "strength": method.strength,
                "prompts": len(record.outcomes),
                "passed": record.share(Outcome.PASSED),
                "degenerate": record.share(Outcome.DEGENERATE),
                "chosen": method == chosen,
                "matched": matched,
                "method": str(method),
                "layers": list(method.layers),
                "shares": list(method.shares),
                "positions": method.positions,
                "asks": method.asks,
                "refined": method.refined,
                "loss": record.loss,
            }
            for method, record in search.records.items()
        ]
