"""The search for one language's method: the loss picks a few finalists, and generation confirms."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

from lmlang.artifacts.steering import Method, Where

# The strengths that are tried, as multiples of the length of the dense difference of means.
STRENGTHS = (0.5, 0.71, 1.0, 1.41, 2.0, 2.83, 4.0)
_USUAL = STRENGTHS.index(1.0)
SCREENED = 3  # the right answers on which every method's loss is taken
ANSWERS_PER_STEP = 2  # of refining
# Only the start of a right answer is read. Later on, its own words hold the model to its language.
ANSWER_TOKENS = 8
OPENING_TOKENS = 24  # of each answer that is generated
FIRST_SHARE = 1 / 4  # of the prompts, which every finalist gets
ROUNDS = 3  # in which finalists get all the prompts, at most
# Beside the best layer, the next two can each get a small share, which makes the language surer.
_SHARES = (1.0, 0.15, 0.15)
# What a nat of loss weighs against the share of prompts that fail. With 16 prompts, a method with
# one failure more wins only if its loss is lower by a quarter of a nat.
_LOSS_WEIGHT = 0.25
# A method that is tried first is kept if no more than this share fail. The judge errs too.
_TOLERATED = 1 / 8


class Outcome(Enum):
    """What became of one prompt under one method."""

    PASSED = auto()
    WRONG_LANGUAGE = auto()
    DEGENERATE = auto()


@dataclass(frozen=True)
class Space:
    """The methods among which one is chosen.

    Attributes:
        layer_sets: Each is the layers that a method steers at once. The best may be combined.
        positions: Where a vector may be added.
        asks: Whether the prompt may, or must, ask for the language too.
        refines: Whether the first finalist is refined by gradient.
        may_do_nothing: Whether no vector at all is tried first.
        matched: Whether the prompts are in the target language. They need less of a push, which
            their loss cannot show, so the search starts from the lowest strength.
    """

    layer_sets: Sequence[tuple[int, ...]]
    positions: Sequence[Where]
    asks: Sequence[bool]
    refines: bool = False
    may_do_nothing: bool = False
    matched: bool = False


class Measures(NamedTuple):
    """What the search asks of the model, without generating.

    Attributes:
        scale: The strength at which some layers' vectors are as long as the dense ones.
        switching_loss: How well a method brings the model to the target language.
        keeping_loss: How well it keeps the answer to the prompts themselves.
        refine: A method with its vectors refined.
    """

    scale: Callable[[tuple[int, ...]], float]
    switching_loss: Callable[[Method], float]
    keeping_loss: Callable[[Method], float]
    refine: Callable[[Method], Method]


@dataclass
class Record:
    """What is known of a method. Its outcomes are those of the first prompts, in order."""

    rung: int  # the place of its strength in STRENGTHS
    loss: float | None = None
    outcomes: list[Outcome] = field(default_factory=list)

    def share(self, outcome: Outcome) -> float | None:
        return self.outcomes.count(outcome) / len(self.outcomes) if self.outcomes else None

    @property
    def failures(self) -> int:
        return len(self.outcomes) - self.outcomes.count(Outcome.PASSED)


Trials = list[tuple[Method, range]]  # methods, each with the prompts that it is to be tried on


class Search:
    """One search. The caller generates what `rounds` yields, and appends the outcomes to `records`.

    Attributes:
        records: Every method that was looked at.
        finalists: Those that may be chosen.
    """

    def __init__(self, space: Space, measures: Measures, prompts: int) -> None:
        self.space, self.measures, self.prompts = space, measures, prompts
        self.records: dict[Method, Record] = {}
        self.finalists: list[Method] = []

    def rounds(self) -> Iterator[Trials]:
        """Best first: a finalist gets all the prompts only while no other could be better."""
        for method in self._favourites():
            yield [(method, range(self.prompts))]
            if self.records[method].failures <= _TOLERATED * self.prompts:
                return
        self._shortlist()
        if len(untried := [one for one in self.finalists if not self._is_complete(one)]) > 1:
            yield [(method, range(math.ceil(FIRST_SHARE * self.prompts))) for method in untried]
        for _ in range(ROUNDS):
            if self.records[min(self.finalists, key=self._cost)].failures:
                self._add_other_strengths()
            leader = min(self.finalists, key=self._cost)
            if self._is_complete(leader):
                return
            yield [(leader, range(len(self.records[leader].outcomes), self.prompts))]

    def chosen(self) -> Method:
        return min(filter(self._is_complete, self.finalists), key=self._cost)

    def _is_complete(self, method: Method) -> bool:
        return len(self.records[method].outcomes) == self.prompts

    def _cost(self, method: Method) -> float:
        """Lower is better. A prompt that is not yet tried counts as passed."""
        record = self.records[method]
        assert record.loss is not None
        return record.failures / self.prompts + _LOSS_WEIGHT * record.loss

    def _favourites(self) -> Iterator[Method]:
        """The methods that need no rivals if they work: doing nothing, and a refined vector.

        The second is no favourite if refining has raised the loss of answers that it did not see.
        """
        if self.space.may_do_nothing:
            yield self._enter(Method((), 0.0, asks=self.space.asks[0]), 0)
        if self.space.refines:
            starts = self._starts(self.space.positions[0])
            refined = self._enter(self.measures.refine(starts[-1]), self.records[starts[-1]].rung)
            if self._switching_loss(refined) <= self._switching_loss(starts[0]):
                yield refined

    def _starts(self, positions: Where) -> list[Method]:
        """The best layer and strength by the loss: alone, and with the two next best layers."""
        layer_sets, is_extra = self.space.layer_sets, positions != self.space.positions[0]
        # A vector on the prompt alone must be stronger, and acts through the layers above it.
        rung = _USUAL + (positions == "prompt")
        methods = [
            self._at(Method(layers, 0, positions, self.space.asks[0]), rung)
            for layers in (layer_sets[:2] if is_extra else layer_sets)
        ]
        ranked = (
            sorted(methods, key=self._switching_loss)[: len(_SHARES)] if methods[1:] else methods
        )
        best = self._at(ranked[0], 0) if self.space.matched else self._best_strength(ranked[0])
        if is_extra or len(ranked) == 1:
            return [best]
        by_layer = sorted(zip((method.layers[0] for method in ranked), _SHARES, strict=False))
        layers, shares = zip(*by_layer, strict=True)
        return [
            best,
            self._at(replace(best, layers=layers, shares=shares), self.records[best].rung),
        ]

    def _shortlist(self) -> None:
        """The best of each kind of method becomes a finalist. The loss cannot choose between the
        kinds, since it hardly sees whether the model would start in the right language."""
        for positions in self.space.positions:
            for start in self._starts(positions):
                self._enter(start, self.records[start].rung)
        for asks in self.space.asks[1:]:
            leader = min((one for one in self.finalists if one.layers), key=self._cost)
            self._enter(replace(leader, asks=asks), self.records[leader].rung)

    def _best_strength(self, method: Method) -> Method:
        """Goes down the strengths for as long as the loss falls, or else up them."""
        start = method
        for step in (-1, 1):
            while 0 <= (rung := self.records[method].rung + step) < len(STRENGTHS):
                neighbour = self._at(method, rung)
                if self._switching_loss(neighbour) >= self._switching_loss(method):
                    break
                method = neighbour
            if method != start:
                break
        return method

    def _add_other_strengths(self) -> None:
        """Each finalist that has failed is joined by one of another strength.

        The wrong language calls for more, by two steps if most answers were wrong. Loops and empty
        answers call for less.
        """
        for method in [one for one in self.finalists if one.layers and self.records[one].failures]:
            record = self.records[method]
            wrong = record.outcomes.count(Outcome.WRONG_LANGUAGE)
            step = 1 + (wrong > len(record.outcomes) / 2) if wrong >= record.failures / 2 else -1
            rung = min(max(record.rung + step, 0), len(STRENGTHS) - 1)
            if (other := self._at(method, rung)) not in self.finalists:
                self._enter(other, rung)

    def _at(self, method: Method, rung: int) -> Method:
        """The method at one of the strengths."""
        strength = self.measures.scale(method.layers) * STRENGTHS[rung]
        if not method.shares:  # layers that are given together split the length evenly
            strength /= len(method.layers)
        method = replace(method, strength=float(f"{strength:.3g}"))
        self.records.setdefault(method, Record(rung))
        return method

    def _switching_loss(self, method: Method) -> float:
        loss = self.measures.switching_loss(method)
        if not self.space.matched:
            self.records[method].loss = loss
        return loss

    def _enter(self, method: Method, rung: int) -> Method:
        """Makes the method a finalist."""
        self.records.setdefault(method, Record(rung)).loss = self.measures.keeping_loss(method)
        self.finalists.append(method)
        return method
