"""The step `langvec`, which builds the vectors that steering adds."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, Self

from lmlang.artifacts.checks import contrast_facts
from lmlang.artifacts.facts import LangvecFacts, SaeFacts, SequenceFacts
from lmlang.engine.costs import Cost, CostModel, empty_tables, walk_cost, width_of
from lmlang.engine.mixins import WalksLanguages, comparison_defaults, plainly_spelt
from lmlang.engine.params import Languages, Layers, Split
from lmlang.engine.step import Inputs
from lmlang.steps.vectors.tables import CORRELATIONS, LANGVECS
from lmlang.steps.vectors.views import LANGVEC_VIEWS
from lmlang.store import Artifact, Draft

if TYPE_CHECKING:
    from lmlang.artifacts.walk import FeatureWalk


class Langvec(WalksLanguages):
    """Build each language's vector, its mean less the others', from activations or SAE features."""

    command = "langvec"
    makes = "langvec"
    tables = (LANGVECS, CORRELATIONS)
    views = LANGVEC_VIEWS
    position = 60
    version = 2
    example = "lmlang langvec my-acts --name vec"

    pooling: Literal["language", "token"] = "language"
    """How the other languages are averaged: each one equally, or by tokens, as in the paper."""
    langs: Languages | None = None
    """By default, all of the activations'."""
    layers: Layers = None
    """By default, all of the activations' that the SAEs have too."""
    split: Split = "train"
    """The text that the vectors are built from."""

    def settle(self, inputs: Inputs) -> list[tuple[Self, Inputs]]:
        return [(plainly_spelt(self, comparison_defaults(inputs)), inputs)]

    def describe(self, id_: str, inputs: Inputs) -> LangvecFacts:
        facts = contrast_facts(inputs, self.langs, self.layers, self.split)
        acts, sae = inputs["acts"], inputs.get("sae")
        basis = {key: acts.params[key] for key in ("rows", "tokens", "seed")}
        basis |= acts.inputs
        basis |= {"langs": facts.langs, "pooling": self.pooling, "split": self.split}
        return LangvecFacts(
            **facts.stored(),
            per_token=SaeFacts.of(sae).per_token if sae else False,
            first_token=SequenceFacts.of(acts).keep_all,
            basis=basis,
        )

    def cost(self, planned: Artifact, costs: CostModel) -> Cost:
        from lmlang.steps.vectors.stability import RESAMPLES

        facts = LangvecFacts.of(planned)
        layers, langs = len(facts.layers), len(facts.langs)
        # All of these are bytes. A mean is in float64, and a vector in float32.
        per_feature = 8 + 4
        dense_and_decoded_means = 2 * 8 * width_of(planned.input("acts")) * langs
        resamples, correlations = 8 * RESAMPLES, 6 * langs**2
        per_layer = dense_and_decoded_means + resamples + correlations
        others = layers * per_layer + empty_tables(LANGVECS, CORRELATIONS, groups=layers)
        return walk_cost(costs, planned, per_feature, others)

    def walk(self, draft: Draft) -> FeatureWalk:
        from lmlang.artifacts.walk import FeatureWalk
        from lmlang.steps.vectors.build import Sums

        return FeatureWalk(draft, self.split, self.device, self.batch_size, Sums)

    def run(self, draft: Draft) -> None:
        from lmlang.steps.vectors.build import write_vectors

        walk = self.walk(draft)
        walk.cover(walk.langs)
        write_vectors(draft, walk, by_token=self.pooling == "token")
