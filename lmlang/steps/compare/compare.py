"""The step `compare`."""

from typing import Any, Self

from lmlang.artifacts.checks import pick_layers, require_same_model
from lmlang.artifacts.facts import ModelFacts, SaeFacts
from lmlang.engine.costs import DISK, Cost, CostModel, empty_tables, features_of, sae_bytes
from lmlang.engine.mixins import RunsModel, common_layers, plainly_spelt
from lmlang.engine.params import Layers, PathOrName
from lmlang.engine.step import Inputs
from lmlang.errors import LmlangError
from lmlang.steps.compare.facts import ComparisonFacts
from lmlang.steps.compare.tables import DECODER_MATCHES, WORD_PAIRS
from lmlang.steps.compare.views import COMPARISON_VIEWS
from lmlang.store import Artifact, Draft

_WORD_PAIRS, _TOKENS_PER_PAIR = 100, 8  # what a plan assumes


class Compare(RunsModel):
    """Compare two suites' features: their best matches, and those of words and translations."""

    command = "compare"
    makes = "comparison"
    tables = (DECODER_MATCHES, WORD_PAIRS)
    views = COMPARISON_VIEWS
    position = 140
    takes = ("sae",)
    together = "pairs"
    draws = True
    example = "lmlang compare english-saes chinese-saes --out similarity.html"

    layers: Layers = None
    """By default, all that both suites have."""
    items: PathOrName | None = None
    """Cloze items whose answers are the word pairs. By default, 100 in English and Chinese."""

    def settle(self, inputs: Inputs) -> list[tuple[Self, Inputs]]:
        ((step, _),) = super().settle(inputs)
        return [(plainly_spelt(step, {"layers": common_layers(inputs)}), inputs)]

    def identity(self) -> dict[str, Any]:
        from lmlang.corpora.cloze import item_digests

        return self.params() | {"items": item_digests(self.items)}

    def describe(self, id_: str, inputs: Inputs) -> ComparisonFacts:
        one, other = inputs.values()
        require_same_model(one, other)
        layers = self.layers or common_layers(inputs)
        if not layers:
            raise LmlangError(f"{one.id} and {other.id} have no layer in common")
        pick_layers(layers, one)
        return ComparisonFacts(
            **ModelFacts.of(one).stored(),
            layers=pick_layers(layers, other),
            langs=sorted({*SaeFacts.of(one).langs, *SaeFacts.of(other).langs}),
        )

    def cost(self, planned: Artifact, costs: CostModel) -> Cost:
        one, other = planned.input("0"), planned.input("1")
        layers = ComparisonFacts.of(planned).layers
        # Matching takes as long as one SAE would to encode each of the other's features.
        matching = costs.encode(one, features_of(other)) + 2 * sae_bytes(one) / DISK
        words = costs.forward(planned, self.dtype, _TOKENS_PER_PAIR * _WORD_PAIRS, layers[-1] + 1)
        disk = empty_tables(DECODER_MATCHES, groups=2 * len(layers))
        disk += len(layers) * (11 * (features_of(one) + features_of(other)) + 20 * _WORD_PAIRS)
        weights, working = costs.holding(planned, self.dtype)
        return Cost(len(layers) * matching + words, disk, weights, working + 3 * sae_bytes(one))

    def run(self, draft: Draft) -> None:
        from lmlang.hardware import choose_device
        from lmlang.steps.compare.matching import compare_suites

        compare_suites(draft, self.items, self.dtype, choose_device(self.device), self.batch_size)
