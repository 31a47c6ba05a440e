"""The step `lape`: language activation probability entropy."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field

from lmlang.artifacts.checks import contrast_facts
from lmlang.artifacts.facts import ContrastFacts
from lmlang.engine.costs import Cost, CostModel, empty_tables, walk_cost
from lmlang.engine.mixins import WalksLanguages, comparison_defaults, plainly_spelt
from lmlang.engine.params import Count, Languages, Layers, Share, Split
from lmlang.engine.step import Inputs
from lmlang.steps.lape.tables import LAPE
from lmlang.steps.lape.views import LAPE_VIEWS
from lmlang.store import Artifact, Draft

if TYPE_CHECKING:
    from lmlang.artifacts.walk import FeatureWalk

_TANG_OPTIONS = ("percentile", "top_share")
_ANDRYLIE_OPTIONS = ("example_share", "token_share", "peak_share")


class Lape(WalksLanguages):
    """Find language-specific SAE features or neurons, by the entropy of their firing rates."""

    command = "lape"
    makes = "lape"
    tables = (LAPE,)
    views = LAPE_VIEWS
    position = 50
    version = 2
    example = "lmlang lape my-acts my-saes"

    rule: Literal["auto", "tang", "andrylie"] = "auto"
    """Which published rule assigns units to languages. auto: andrylie with an SAE, else tang."""
    percentile: Annotated[float, Field(ge=0, lt=100)] = 95
    """tang: a unit fires often in a language above this percentile of all probabilities."""
    top_share: Share = 0.01
    """tang: the share of all layers' units that is kept, lowest entropy first."""
    example_share: Share = 0.98
    """andrylie: a feature must fire in this share of some language's rows."""
    token_share: Share = 0.1
    """andrylie: a feature must fire on this share of some language's tokens."""
    peak_share: Annotated[Share, Field(gt=0)] = 0.5
    """andrylie: a feature belongs to the languages with this share of its highest probability."""
    min_count: Count = 5
    """The rules ignore a unit with fewer firings in every language. A unit is active where it
    fires at the rate that gives this many in the language with the fewest tokens."""
    langs: Languages | None = None
    """By default, all of the activations'."""
    layers: Layers = None
    """By default, all of the activations' that the SAEs have too."""
    split: Split = "test"
    """The text that firing is counted on."""

    def settle(self, inputs: Inputs) -> list[tuple[Self, Inputs]]:
        default = "andrylie" if "sae" in inputs else "tang"
        step = self.model_copy(update={"rule": default}) if self.rule == "auto" else self
        unused = _ANDRYLIE_OPTIONS if step.rule == "tang" else _TANG_OPTIONS
        return [(plainly_spelt(step, comparison_defaults(inputs), unused), inputs)]

    def describe(self, id_: str, inputs: Inputs) -> ContrastFacts:
        return contrast_facts(inputs, self.langs, self.layers, self.split)

    def walk(self, draft: Draft) -> FeatureWalk:
        from lmlang.artifacts.walk import FeatureWalk
        from lmlang.steps.lape.firings import Firings

        return FeatureWalk(draft, self.split, self.device, self.batch_size, Firings)

    def cost(self, planned: Artifact, costs: CostModel) -> Cost:
        row_bytes = 3.5 if "sae" in planned.inputs else 8  # most of an SAE's counts are small, or 0
        table = empty_tables(LAPE, groups=len(ContrastFacts.of(planned).layers))
        return walk_cost(costs, planned, row_bytes, table)

    def run(self, draft: Draft) -> None:
        import numpy as np

        from lmlang.steps.lape.rules import andrylie_rule, lape, tang_rule

        walk = self.walk(draft)
        walk.cover(walk.langs)
        draft.measured["tokens"] = walk.token_counts
        draft.measured["outliers"] = {
            layer: int(walk.left_out(layer).sum()) for layer in walk.layers
        }
        # `tokens` is (layers, languages). The other arrays are (layers, units, languages).
        fires, coverage, tokens = (
            np.array([walk.totals(name, layer).T for layer in walk.layers])
            for name in ("fires", "coverage", "tokens")
        )
        probability = fires / tokens[:, None]
        eligible = fires.max(-1) >= self.min_count
        # One rate for all languages, or the one with the most tokens would seem the most active.
        active = probability >= self.min_count / min(walk.token_counts.values())
        if self.rule == "tang":
            assigned = tang_rule(probability, eligible, self.percentile, self.top_share)
            specific = assigned
        else:
            shares = (self.example_share, self.token_share, self.peak_share)
            assigned = andrylie_rule(probability, coverage, eligible, *shares)
            specific = assigned & (assigned.sum(-1, keepdims=True) == 1)
        _, units, langs = fires.shape
        with draft.writer("lape") as append:
            for at, layer in enumerate(walk.layers):
                append(
                    {
                        "rule": [self.rule] * (units * langs),
                        "layer": np.full(units * langs, layer),
                        "feature": np.arange(units).repeat(langs),
                        "lang": walk.langs * units,
                        "fires": fires[at].ravel(),
                        "probability": probability[at].ravel(),
                        "entropy": lape(probability[at]).repeat(langs),
                        "active": active[at].ravel(),
                        "assigned": assigned[at].ravel(),
                        "specific": specific[at].ravel(),
                    }
                )
