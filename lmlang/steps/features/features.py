"""The step `features`."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from lmlang.artifacts.checks import pick_layers, require_same_model
from lmlang.artifacts.facts import ActsFacts, SaeFacts, SequenceFacts, SuiteFacts
from lmlang.corpora.marked import bundled_probes, parse_marked, read_sentences
from lmlang.engine.costs import DISK, Cost, CostModel, empty_tables, sae_bytes
from lmlang.engine.mixins import RunsModel, plainly_spelt
from lmlang.engine.params import Commas, Count, Layers, PathOrName, as_list
from lmlang.engine.step import Inputs
from lmlang.errors import LmlangError, suggest
from lmlang.steps.features.facts import FeaturesFacts
from lmlang.steps.features.tables import FEATURE_EXAMPLES, FEATURE_RATES, FEATURE_SPANS, FEATURES
from lmlang.steps.features.views import FEATURES_VIEWS
from lmlang.store import Artifact, Draft

MAX_SENTENCES = 1000
_TOKENS_PER_SENTENCE, _SECONDS_PER_FEATURE = 20, 0.03  # what a plan assumes


class Features(RunsModel):
    """Find the features that fire most specifically on the [[marked]] spans of some sentences."""

    command = "features"
    makes = "features"
    tables = (FEATURES, FEATURE_SPANS, FEATURE_RATES, FEATURE_EXAMPLES)
    views = FEATURES_VIEWS
    position = 130
    takes = ("sae", "acts")
    each = ("sae",)
    repeatable = ("text",)
    draws = True
    example = (
        'lmlang features my-saes --text "She [[walked]] home, as she walks daily." --out f.html'
    )

    text: Annotated[tuple[str, ...], BeforeValidator(as_list)] | None = None
    """A sentence. One without marks shows what should not fire. Repeat the option for more."""
    file: PathOrName | None = None
    """A text file with such a sentence on each line."""
    probes: Annotated[tuple[str, ...], Commas] | None = None
    """Bundled sentences: tense, relative-pronouns, quantifiers, chinese-festivals,
    western-festivals, or all."""
    layers: Layers = None
    """By default, all of the SAE's."""
    top: Annotated[Count, Field(le=100)] = 2
    """How many features to keep for each layer and topic."""
    example_tokens: Annotated[int, Field(ge=0)] = 20_000
    """Test tokens per language that examples and firing rates come from. With 0, no acts are
    needed."""

    @model_validator(mode="after")
    def _has_sentences(self) -> Self:
        if not (self.text or self.file or self.probes):
            raise ValueError("features needs --text, --file or --probes")
        for name in self.probes or ():
            if name not in (known := [*bundled_probes(), "all"]):
                raise ValueError(f"there are no probes '{name}'; {suggest(name, known)}")
        return self

    def topics(self) -> dict[str, list[str]]:
        """The sentences by topic. Those that the user gave are the topic `marked`."""
        chosen = self.probes or ()
        topics = {
            name: sentences
            for name, sentences in bundled_probes().items()
            if name in chosen or "all" in chosen
        }
        if self.text or self.file:
            from_file = read_sentences(Path(self.file).expanduser()) if self.file else []
            topics["marked"] = [*(self.text or ()), *from_file]
        return topics

    def requires(self) -> tuple[str, ...]:
        return ("acts",) if self.example_tokens else ()

    def settle(self, inputs: Inputs) -> list[tuple[Self, Inputs]]:
        ((step, _),) = super().settle(inputs)
        used = inputs if self.example_tokens else {"sae": inputs["sae"]}
        return [(plainly_spelt(step, {"layers": SaeFacts.of(inputs["sae"]).layers}), used)]

    def identity(self) -> dict[str, Any]:
        return self.params() | {"text": self.topics(), "file": None, "probes": None}

    def describe(self, id_: str, inputs: Inputs) -> FeaturesFacts:
        for sentences in self.topics().values():
            if len(sentences) > MAX_SENTENCES:
                raise LmlangError(f"features reads up to {MAX_SENTENCES:,} sentences; give fewer")
            spans = [span for sentence in sentences for span in parse_marked(sentence).spans]
            if not spans:
                raise LmlangError("no sentence has a marked span; write it [[like this]]")
        sae, langs = inputs["sae"], []
        layers = pick_layers(self.layers, sae)
        if self.example_tokens:
            require_same_model(sae, inputs["acts"])
            pick_layers(layers, inputs["acts"])
            if not (langs := ActsFacts.of(inputs["acts"]).splits["test"]):
                raise LmlangError(f"{inputs['acts'].id} has no test text; use --example-tokens 0")
        inherited = SuiteFacts.of(sae).stored() | SequenceFacts.of(sae).stored()
        return FeaturesFacts(**inherited, layers=layers, langs=langs)

    def cost(self, planned: Artifact, costs: CostModel) -> Cost:
        facts, suite, topics = FeaturesFacts.of(planned), planned.input("sae"), self.topics()
        layers, size = facts.layers, sae_bytes(suite)
        tokens = _TOKENS_PER_SENTENCE * sum(map(len, topics.values()))
        found = len(layers) * self.top  # for each topic
        seconds = costs.forward(planned, self.dtype, tokens, layers[-1] + 1)
        seconds += len(layers) * (costs.encode(suite, tokens) + size / DISK)
        seconds += found * len(topics) * _SECONDS_PER_FEATURE
        for lang in facts.langs:
            acts = planned.input("acts")
            searched = min(self.example_tokens, costs.tokens(acts, [lang], "test"))
            seconds += costs.reading(acts, layers, searched, size).seconds
        # For each feature found: its activation on every token, and examples in every language.
        disk = empty_tables(*self.tables)
        disk += found * (2 * tokens + 100 * len(topics) * len(facts.langs))
        weights, working = costs.holding(planned, self.dtype)
        return Cost(seconds, disk, weights, working, size, len(layers))

    def run(self, draft: Draft) -> None:
        from lmlang.steps.features.search import FeatureSearch

        search = FeatureSearch(draft, self.topics(), self.dtype, self.device, self.batch_size)
        search.run(self.top, self.example_tokens)
