"""The step `align`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Self

from pydantic import Field

from lmlang.artifacts.checks import contrast_facts, pick_languages, require_parallel
from lmlang.artifacts.facts import ContrastFacts
from lmlang.engine.costs import Cost, CostModel
from lmlang.engine.mixins import WalksLanguages, comparison_defaults, plainly_spelt
from lmlang.engine.params import Count, Language, Languages, Layers, Split
from lmlang.engine.step import Inputs
from lmlang.steps.align.cost import alignment_cost
from lmlang.steps.align.tables import ALIGNMENT
from lmlang.steps.align.views import ALIGNMENT_VIEWS
from lmlang.store import Artifact, Draft

if TYPE_CHECKING:
    from lmlang.steps.align.pooling import SentenceWalk


class Align(WalksLanguages):
    """Measure at each layer how well sentences line up with their translations."""

    command = "align"
    makes = "alignment"
    tables = (ALIGNMENT,)
    views = ALIGNMENT_VIEWS
    position = 24
    example = "lmlang corpus sample | lmlang cache-acts --model gpt2 --lazy | lmlang align"

    rows: Annotated[Count, Field(ge=2, le=10_000)] = 2000
    """The most sentences per language. The more there are, the harder retrieval is."""
    pivot: Language | None = None
    """Compare each language with only this one. By default, every pair is compared."""
    langs: Languages | None = None
    """By default, all of the activations'."""
    layers: Layers = None
    """By default, all of the activations' that the SAEs have too."""
    split: Split = "train"
    """The text that is compared."""

    def settle(self, inputs: Inputs) -> list[tuple[Self, Inputs]]:
        step = self
        if self.pivot and self.langs:
            step = self.model_copy(update={"langs": (*self.langs, self.pivot)})
        return [(plainly_spelt(step, comparison_defaults(inputs)), inputs)]

    def describe(self, id_: str, inputs: Inputs) -> ContrastFacts:
        acts = inputs["acts"]
        require_parallel(acts, self.command)
        if self.pivot:
            pick_languages([self.pivot], acts)
        return contrast_facts(inputs, self.langs, self.layers, self.split)

    def cost(self, planned: Artifact, costs: CostModel) -> Cost:
        return alignment_cost(costs, planned, self.split, self.rows, self.pivot)

    def walk(self, draft: Draft) -> SentenceWalk:
        from lmlang.steps.align.pooling import SentenceWalk

        return SentenceWalk(draft, self.split, self.device, self.batch_size, self.rows)

    def run(self, draft: Draft) -> None:
        from lmlang.steps.align.pairs import write_alignment

        walk = self.walk(draft)
        walk.cover(walk.langs)
        write_alignment(draft, walk, self.pivot)
        if walk.acts.facts.pack:
            draft.measured["cautions"] = [
                "With --pack, a sentence and its translation also share the sentences around them, "
                "which the model reads too; cache without it for figures like the published ones."
            ]
