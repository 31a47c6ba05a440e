"""One model's results for the paper on intrinsic multilingualism, as its rules look at them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lmlang.artifacts.estimates import Summary
from lmlang.artifacts.facts import LayerFacts, ModelFacts, SuiteFacts
from lmlang.stats import wilson_interval
from lmlang.steps.claims import minimum
from lmlang.steps.claims.intervals import median, spanning
from lmlang.steps.claims.rules import Figure, Missing
from lmlang.steps.substitute.curves import Curve
from lmlang.steps.train.options import spell_mix
from lmlang.store import Artifact

# A language uses a feature that fires on it at least this share as often as the average feature.
# Counting those that fire at all would measure the amount of text: on enough, nearly all do.
USED_AT = 0.1
_FEWEST_FIRINGS = 5  # that a feature at that rate must have, or chance decides whether it is used


@dataclass(frozen=True)
class Measured:
    """What one suite gave, and why that can decide nothing, if it cannot."""

    data: Any
    doubt: str


Seeds = list[Measured]  # one for each seed of a suite


def over_seeds(name: str, measure: Callable[..., Summary], *suites: Seeds, **how: Any) -> Figure:
    """A figure that is measured with each seed of each suite, and whose interval spans them all."""
    choices = list(product(*suites))
    summary = spanning(measure(*(one.data for one in choice)) for choice in choices)
    doubt = minimum.first_doubt(one.doubt for seeds in suites for one in seeds)
    return Figure(name, summary, doubt=doubt, note="" if choices[1:] else minimum.ONE_SEED, **how)


@dataclass(frozen=True)
class IntrinsicResults:
    """One model's results, and the languages that play the paper's three parts."""

    results: list[Artifact]
    first: str
    second: str
    third: str

    @property
    def depth(self) -> int:
        return ModelFacts.of(self.results[0]).depth

    @property
    def pair(self) -> tuple[str, str]:
        return self.first, self.second

    @property
    def crossed(self) -> list[tuple[str, str]]:
        """Each language of the pair as an SAE's, with the other as the text's."""
        return [(self.first, self.second), (self.second, self.first)]

    @property
    def mix(self) -> str:
        """The `sae_langs` of the paper's MIX suite, which is trained on both of the pair."""
        return spell_mix(dict.fromkeys(sorted(self.pair), 1))

    def ce_ratio(self, sae_langs: str, text_lang: str) -> Seeds:
        """The curve of how well a suite serves the text of a language."""
        return self._read(_curve_of("ce_ratio"), "substitution", sae_langs, text_lang=text_lang)

    def drift(self) -> Seeds:
        """The curve of how far the second language's SAE moves the last layer."""
        # Not the probe's accuracy, which can be near 1 at every layer, and so hide a hump.
        where = {"text_lang": self.first, "at_layer": self.depth - 1}
        return self._read(_curve_of("distance"), "drift", self.second, **where)

    def translated_share(self) -> Seeds:
        """The curve of how many right answers the second language's SAE turns into translations."""
        where = {"text_lang": self.first, "other_lang": self.second}
        return self._read(_translated_share, "cloze", self.second, **where)

    def best_features(self, sae_langs: str, topics: Sequence[str]) -> Seeds:
        """By topic and then by layer, how the most specific feature fires in each sentence."""
        return self._read(_best_features, "features", sae_langs, topic=topics, rank=1)

    def specific_counts(self, rule: str, lang: str) -> Seeds:
        """The layers, and at each how many of MIX's features a rule finds specific to `lang`."""
        return self._read(_specific_counts, "lape", self.mix, rule=rule, lang=lang)

    def used_features(self) -> Seeds:
        """The layers, and (2, layers, features): which of MIX's each language of the pair uses."""

        def read(result: Artifact, rows: pa.Table) -> Measured:
            return _used_features(result, rows, self.pair)

        try:  # either result will do, since firing does not depend on the rule
            return self._read(read, "lape", self.mix, rule="andrylie", lang=self.pair)
        except Missing:
            return self._read(read, "lape", self.mix, rule="tang", lang=self.pair)

    def best_matches(self, across_seeds: bool) -> Seeds:
        """By layer, the median best match between the pair's suites, or two seeds of either."""
        found = []
        for result in (result for result in self.results if result.kind == "comparison"):
            saes = [sae for id_ in result.inputs.values() if (sae := result.store.recall(id_))]
            langs = {SuiteFacts.of(sae).sae_langs for sae in saes}
            are_seeds = langs < set(self.pair) and minimum.differ_only_in_seed(saes)
            if are_seeds if across_seeds else langs == set(self.pair):
                doubt = minimum.first_doubt(map(minimum.undertrained, saes))
                found.append(Measured(_median_matches(result), doubt))
        if not found:
            which = "two seeds of one language's suite" if across_seeds else "the two suites"
            raise Missing(f"no result of compare for {which}")
        return found

    def _read(
        self,
        read: Callable[[Artifact, pa.Table], Measured],
        table: str,
        sae_langs: str,
        **equal_to: Any,
    ) -> Seeds:
        """What `read` makes of some rows, for each seed of the suite trained on `sae_langs`."""
        found, saes = [], []
        for result in (result for result in self.results if table in result.tables):
            is_the_suite = SuiteFacts.of(result).sae_langs == sae_langs
            if is_the_suite and len(rows := result.table(table, **equal_to)):
                saes.append(minimum.sae_of(result))
                measured = read(result, rows)
                doubt = measured.doubt or minimum.undertrained(saes[-1])
                found.append(Measured(measured.data, doubt))
        if not found:
            text = f" on {equal_to['text_lang']} text" if "text_lang" in equal_to else ""
            raise Missing(f"no {table} rows for an SAE of {sae_langs}{text}")
        if not minimum.differ_only_in_seed(saes):
            raise Missing(f"several {table} results for SAEs of {sae_langs}; give one per seed")
        return found


def _curve_of(column: str) -> Callable[[Artifact, pa.Table], Measured]:
    def read(_: Artifact, rows: pa.Table) -> Measured:
        listed = rows.to_pylist()
        curve = Curve.of(listed, column, f"{column}_low", f"{column}_high")
        return Measured(curve, minimum.too_few(listed[0].get("docs")))

    return read


def _translated_share(_: Artifact, rows: pa.Table) -> Measured:
    """Only items that the unchanged model gets right count: it has no answer to the others."""
    is_original = pc.field("condition") == "original"
    solved = rows.filter(is_original & (pc.field("outcome") == "answer"))["item"].to_pylist()
    changed = rows.filter(~is_original)
    counts = np.isin(changed["item"].to_pylist(), solved)
    translated = counts & (np.array(changed["outcome"].to_pylist()) == "translation")
    layers, places = np.unique(changed["layer"].to_numpy(), return_inverse=True)
    hits, trials = np.bincount(places, translated), max(len(solved), 1)
    curve = Curve(layers, hits / trials, *wilson_interval(hits, trials))
    return Measured(curve, minimum.too_few(len(solved), "solved cloze items"))


def _best_features(result: Artifact, best: pa.Table) -> Measured:
    """Each array is (sentences, 4), as `specificity_lead` describes. It is 0 where none fired."""
    keys, layers = ["topic", "layer", "feature"], LayerFacts.of(result).layers
    spans = result.table("feature_spans").join(best.select(keys), keys, join_type="left semi")
    by_topic = {}
    for topic in best["topic"].unique().to_pylist():
        rows = spans.filter(pc.field("topic") == topic).to_pylist()
        sentences = 1 + max(row["sentence"] for row in rows)
        by_layer = by_topic[topic] = {layer: np.zeros((sentences, 4)) for layer in layers}
        for row in rows:
            activation = row["activation"] or 0
            inside = activation * row["marked"]
            by_layer[row["layer"]][row["sentence"]] += row["marked"], inside > 0, inside, activation
        for sums in by_layer.values():
            sums[:, :2] = sums[:, :2] > 0  # a mark counts once, however many tokens it has
    marks = spans.filter(pc.field("marked")).group_by(["topic", "sentence"]).aggregate([])
    return Measured(by_topic, minimum.too_few(len(marks), "marked sentences"))


def _specific_counts(result: Artifact, rows: pa.Table) -> Measured:
    counts = rows.group_by("layer").aggregate([("specific", "sum")]).sort_by("layer")
    doubt = minimum.too_little_text(result)
    if result.step_version < 2 and result.params["rule"] == "tang":
        doubt = doubt or "this result of lape favours early layers; run lape again"
    return Measured((counts["layer"].to_numpy(), counts["specific_sum"].to_numpy()), doubt)


def _used_features(result: Artifact, rows: pa.Table, langs: Sequence[str]) -> Measured:
    if not set(langs) <= set(rows["lang"].unique().to_pylist()):
        raise Missing(f"lape did not compare {' with '.join(langs)}")
    layers = np.unique(rows["layer"].to_numpy())
    rows = rows.select(["lang", "layer", "feature", "probability"])
    rows = rows.sort_by([("layer", "ascending"), ("feature", "ascending")])
    by_lang = [rows.filter(pc.field("lang") == lang)["probability"].to_numpy() for lang in langs]
    rates = np.reshape(by_lang, (len(langs), len(layers), -1))
    least_rate = USED_AT * rates.mean(axis=(0, 2), keepdims=True)
    doubt = minimum.too_little_text(result)
    tokens = min(result.measured["tokens"][lang] for lang in langs)
    if tokens * least_rate.min() < _FEWEST_FIRINGS:
        doubt = doubt or f"too little evidence: {tokens:,} tokens cannot show the rarer features"
    return Measured((layers, rates > least_rate), doubt)


def _median_matches(comparison: Artifact) -> dict[int, Summary]:
    table = comparison.table("decoder_matches", ["layer", "correlation"])
    layers, values = table["layer"].to_numpy(), table["correlation"].to_numpy()
    by_layer = {int(layer): values[layers == layer] for layer in np.unique(layers)}
    # The table has both directions, and a pair that match each other is one observation.
    return {layer: median(own, units=len(own) // 2) for layer, own in by_layer.items()}
