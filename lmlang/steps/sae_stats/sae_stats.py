"""The step `sae-stats`: the statistics that end a training run, for any suite on any text."""

from typing import Self

from lmlang.artifacts.checks import pick_languages, pick_layers, require_same_model, require_split
from lmlang.artifacts.facts import LanguageFacts, LayerFacts, SuiteFacts
from lmlang.engine.costs import Cost, CostModel, empty_tables, features_of, sae_bytes
from lmlang.engine.mixins import common_layers, comparison_defaults, plainly_spelt
from lmlang.engine.params import Count, Languages, Layers, OnDevice
from lmlang.engine.step import Inputs
from lmlang.engine.views import View
from lmlang.steps.sae_stats.promises import SAE_PROMISES, Row, cautions, promise_of
from lmlang.steps.train.tables import SAE_STATS
from lmlang.steps.train.views import SAE_VIEWS
from lmlang.store import Artifact, Draft

_VIEW = View("sae_fit", "SAEs on other text", SAE_VIEWS[0].figures, position=325)


class StatsFacts(SuiteFacts, LanguageFacts, LayerFacts):
    """The facts of the kind `stats`. The languages are those of the text."""


class SaeStats(OnDevice):
    """Measure SAEs' L0 and explained variance on your text, beside the figures they came with."""

    command = "sae-stats"
    makes = "stats"
    tables = (SAE_STATS, SAE_PROMISES)
    views = (_VIEW,)
    position = 165
    takes = ("sae", "acts")
    each = ("sae",)
    example = "lmlang sae-stats scope my-acts --langs eng"

    langs: Languages | None = None
    """The languages, which are measured together, in equal parts. By default, all of the
    activations'."""
    layers: Layers = None
    """By default, all of the activations' that the SAEs have too."""
    tokens: Count = 100_000
    """The most tokens that are measured on. They come from the test split."""

    def requires(self) -> tuple[str, ...]:
        return ("acts",)

    def settle(self, inputs: Inputs) -> list[tuple[Self, Inputs]]:
        return [(plainly_spelt(self, comparison_defaults(inputs)), inputs)]

    def describe(self, id_: str, inputs: Inputs) -> StatsFacts:
        suite, acts = inputs["sae"], inputs["acts"]
        require_same_model(suite, acts)
        langs = pick_languages(self.langs, acts)
        require_split("test", langs, acts)
        # With no layer in common, the suite's own are named as missing from the activations.
        layers = pick_layers(self.layers or common_layers(inputs), suite)
        pick_layers(layers, acts)
        return StatsFacts(**SuiteFacts.of(suite).stored(), langs=langs, layers=layers)

    def cost(self, planned: Artifact, costs: CostModel) -> Cost:
        facts, suite, acts = StatsFacts.of(planned), planned.input("sae"), planned.input("acts")
        tokens = min(self.tokens, costs.tokens(acts, facts.langs, "test"))
        return costs.reading(acts, facts.layers, tokens, sae_bytes(suite)).plus(
            seconds=costs.encode(suite, tokens * len(facts.layers)),
            disk=empty_tables(*self.tables),
            working=8 * 4096 * features_of(suite),  # the codes of 4,096 tokens
        )

    def run(self, draft: Draft) -> None:
        from lmlang.artifacts.activations import Activations
        from lmlang.artifacts.suite import Suite
        from lmlang.artifacts.walk import layer_groups
        from lmlang.steps.train.budget import in_proportion
        from lmlang.steps.train.held_out import held_out_statistics

        facts, suite = StatsFacts.of(draft), Suite(draft.input("sae"))
        acts = Activations(draft.input("acts"), self.device, self.batch_size)
        available = {lang: acts.count(lang, "test") for lang in facts.langs}
        limits = in_proportion(dict.fromkeys(facts.langs, 1), available, self.tokens)
        acts.prepare()
        measured: list[Row] = []
        promised: list[Row] = []
        for group in layer_groups(facts.layers, suite.bytes_per_layer, acts.device):
            saes = {layer: suite.load_layer(layer, acts.device) for layer in group}
            measured += held_out_statistics(saes, acts, limits).values()
            promised += [promise_of(suite, layer, saes[layer].config.k) for layer in group]
            saes.clear()  # or two groups' SAEs would be held at once
        draft.write(SAE_STATS.name, measured)
        draft.write(SAE_PROMISES.name, promised)
        draft.measured["tokens"] = limits
        draft.measured["cautions"] = cautions(measured, promised, suite, draft.input("acts"))
