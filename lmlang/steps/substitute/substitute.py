"""The step `substitute`."""

from contextlib import ExitStack
from dataclasses import fields
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from lmlang.artifacts.checks import (
    pick_languages,
    pick_layers,
    require_loss,
    require_residual,
    require_split,
)
from lmlang.artifacts.facts import CorpusFacts, SaeFacts, SequenceFacts, SuiteFacts
from lmlang.engine.costs import Cost, CostModel
from lmlang.engine.mixins import RunsModel, plainly_spelt
from lmlang.engine.params import Count, Languages, Layers, PathOrName, Seed, Split
from lmlang.engine.step import Inputs
from lmlang.errors import Inapplicable
from lmlang.languages import require_languages
from lmlang.steps.substitute.cost import SubstitutionCosts
from lmlang.steps.substitute.facts import SubstitutionFacts
from lmlang.steps.substitute.tables import CLOZE, DRIFT, DRIFT_POINTS, STAGES, SUBSTITUTION
from lmlang.steps.substitute.views import SUBSTITUTION_VIEWS
from lmlang.store import Artifact, Draft

_PLOT_OPTIONS, _CLOZE_OPTIONS = ("points", "trace", "trace_every"), ("items", "limit")
_UNUSED_OPTIONS = {
    "loss": _PLOT_OPTIONS + _CLOZE_OPTIONS,
    "drift": _CLOZE_OPTIONS,
    "cloze": (*_PLOT_OPTIONS, "tokens", "split"),
}


class Substitute(RunsModel):
    """Swap an SAE's reconstruction into the model, and measure what changes in each language."""

    command = "substitute"
    makes = "substitution"
    tables = (SUBSTITUTION, STAGES, DRIFT, DRIFT_POINTS, CLOZE)
    views = SUBSTITUTION_VIEWS
    position = 40
    version = 3
    takes = ("sae", "corpus")
    each = ("sae",)
    example = "lmlang substitute my-saes --tokens 2000"

    measure: Literal["loss", "drift", "cloze"] = "loss"
    """The model's loss; how later layers' activations move; or the answers to cloze tests."""
    tokens: Count = 4096
    """loss, drift: sample rows, each cut to one window, until a language has this many tokens."""
    langs: Languages | None = None
    """By default, all of the corpus's, or of the cloze items'."""
    layers: Layers = None
    """By default, all of the SAE's."""
    split: Split = "test"
    """loss, drift: the text that is measured on."""
    points: Annotated[int, Field(ge=0, le=5000)] = 200
    """drift: the tokens in each t-SNE plot. 0 makes none."""
    trace: Layers = None
    """drift: the substituted layers whose later layers are plotted, not only the last. By default
    those nearest to an eighth and a third of the depth."""
    trace_every: Count = 1
    """drift: plot only every so many of those later layers."""
    items: PathOrName | None = None
    """cloze: a folder of LANG.csv or LANG/clean.csv. By default, 100 in English and Chinese."""
    limit: Count | None = None
    """cloze: sample this many items."""
    seed: Seed = 0
    """Decides the sample, and which of its tokens an encoder has to predict."""

    def requires(self) -> tuple[str, ...]:
        return () if self.measure == "cloze" else ("corpus",)

    def known_languages(self, inputs: Inputs) -> set[str]:
        """Those of the text that is measured on, whatever the SAE was trained on."""
        cloze = self.measure == "cloze"
        return set(self._item_counts() if cloze else CorpusFacts.of(inputs["corpus"]).langs)

    def settle(self, inputs: Inputs) -> list[tuple[Self, Inputs]]:
        ((step, _),) = super().settle(inputs)
        sae, unused = inputs["sae"], list(_UNUSED_OPTIONS[self.measure])
        defaults: dict[str, list[Any]] = {
            "layers": SaeFacts.of(sae).layers,
            "trace": self._default_trace(sae),
            "langs": list(self.known_languages(inputs)),
        }
        if self.measure == "cloze":
            inputs = {"sae": sae}
            if self.limit and self.limit >= max(self._item_counts().values()):
                unused.append("limit")
        if not self.points:
            unused += ["trace", "trace_every"]
        return [(plainly_spelt(step, defaults, unused), inputs)]

    def _default_trace(self, sae: Artifact) -> list[int]:
        """The substituted layers that are nearest to an eighth and a third of the depth."""
        facts = SaeFacts.of(sae)
        layers, depths = self.layers or facts.layers, (facts.depth / 8, facts.depth / 3)
        return sorted({min(layers, key=lambda layer: abs(layer - depth)) for depth in depths})

    def _item_counts(self) -> dict[str, int]:
        from lmlang.corpora.cloze import item_files, read_items

        return {lang: len(read_items(path)) for lang, path in item_files(self.items).items()}

    def identity(self) -> dict[str, Any]:
        if self.measure != "cloze":
            return self.params()
        from lmlang.corpora.cloze import item_digests

        return self.params() | {"items": item_digests(self.items)}

    def describe(self, id_: str, inputs: Inputs) -> SubstitutionFacts:
        sae = inputs["sae"]
        require_residual(sae, self.command)
        if self.measure != "drift":
            require_loss(sae)
        facts = SuiteFacts.of(sae).stored() | SequenceFacts.of(sae).stored()
        layers = pick_layers(self.layers, sae)
        if self.measure == "cloze":
            present = list(self._item_counts())
            owner = "the set of cloze items"
            require_languages(self.langs or (), present, owner, Inapplicable, "give --items")
            langs = list(self.langs or present)
        else:
            langs = pick_languages(self.langs, inputs["corpus"])
            require_split(self.split, langs, inputs["corpus"])
        if self.measure == "drift":
            facts["traced"] = pick_layers(self.trace or self._default_trace(sae), sae)
        return SubstitutionFacts(**facts, layers=layers, langs=langs)

    def cost(self, planned: Artifact, costs: CostModel) -> Cost:
        cost_of = SubstitutionCosts(planned, costs, self.dtype)
        if self.measure == "loss":
            return cost_of.loss(self.split, self.tokens)
        if self.measure == "drift":
            return cost_of.drift(self.split, self.tokens, self.points, self.trace_every)
        return cost_of.cloze(self.limit)

    @classmethod
    def shared_work_key(cls, planned: Artifact) -> str:
        facts = SubstitutionFacts.of(planned)
        return str([facts.ref.reading, facts.layers, facts.context, facts.pack, facts.keep_all])

    @classmethod
    def run_all(cls, jobs: list[tuple[Self, Artifact]]) -> None:
        """SAEs of one model share its clean pass, its ablation, and the blocks below each layer."""
        step, _ = jobs[0]  # the jobs of one command differ only in their SAEs
        with ExitStack() as stack:
            step._measure([stack.enter_context(Draft(planned)) for _, planned in jobs])

    def _measure(self, drafts: list[Draft]) -> None:
        from lmlang.hardware import choose_device
        from lmlang.steps.substitute.measure import Measure, MeasureOptions

        # Only the chosen measure is imported, because drift's scikit-learn takes a second.
        chosen: type[Measure]
        if self.measure == "loss":
            from lmlang.steps.substitute.loss import Loss as chosen
        elif self.measure == "drift":
            from lmlang.steps.substitute.drift import Drift as chosen
        else:
            from lmlang.steps.substitute.cloze import Cloze as chosen
        options = MeasureOptions(*(getattr(self, field.name) for field in fields(MeasureOptions)))
        chosen(drafts, options).run(self.dtype, choose_device(self.device))
