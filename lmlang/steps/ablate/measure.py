"""The work of `ablate`: each language's loss, with each language's units switched off."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from lmlang.artifacts.corpus import Sampler
from lmlang.artifacts.estimates import Summary
from lmlang.artifacts.suite import Suite
from lmlang.console import note, progress
from lmlang.engine.views import Row
from lmlang.errors import LmlangError, listing
from lmlang.models.load import load_model, load_objective, load_tokenizer
from lmlang.models.losses import measure_losses
from lmlang.models.objectives import Example
from lmlang.stats import ratio_of_sums
from lmlang.steps.ablate.facts import AblationFacts
from lmlang.steps.ablate.switches import switching_off
from lmlang.steps.ablate.units import LapeUnits, Units, count_of
from lmlang.store import Draft

Key = tuple[str, str]  # the language of some units, and `specific` or `random`


@dataclass(frozen=True)
class AblationOptions:
    """Those options of `ablate` that its work reads."""

    rows: int
    exclusive: bool
    seed: int
    dtype: str
    batch_size: int | None


class Ablation:
    """One result of `ablate`. Its text and units are read first, before the model is loaded."""

    def __init__(self, draft: Draft, options: AblationOptions) -> None:
        self.draft, self.options, self.facts = draft, options, AblationFacts.of(draft)
        self.lape = draft.input("lape")
        self.texts = {lang: self._read(lang) for lang in self.facts.text_langs}
        self.found = LapeUnits(self.lape, self.facts.layers)
        self.units: dict[Key, Units] = {}
        for lang in self.facts.langs:
            own = self.units[lang, "specific"] = self.found.specific(lang, options.exclusive)
            self.units[lang, "random"] = self.found.random(lang, own, options.seed)

    def _read(self, lang: str) -> list[Example]:
        """A sample of the language's rows, each cut to one window."""
        facts, seed = self.facts, self.options.seed
        tokenizer, objective = load_tokenizer(facts.ref), load_objective(facts.ref)
        sampler = Sampler(self.draft.input("corpus"), tokenizer, lang, facts.split, seed)
        rows = sampler.rows(rows=self.options.rows, longest=tokenizer.room(facts.context))
        windows = tokenizer.windows(rows, facts.context, pack=False, keep_all=facts.keep_all)
        examples = (objective.example(window.tokens, window.kept, seed) for window in windows)
        if usable := [example for example in examples if example.targets]:
            return usable
        raise LmlangError(f"the rows in {lang} are too short to measure on; give longer ones")

    def run(self, device: torch.device) -> None:
        """Loads the model, and fills the draft's table."""
        facts, options = self.facts, self.options
        chosen = {key: units for key, units in self.units.items() if units}
        suite = Suite(self.lape.input("sae")) if facts.sae else None
        conditions = switching_off(list(chosen.values()), suite, facts.site, device)
        model = load_model(facts.ref, options.dtype, device, with_head=True)
        # All languages are batched together, so that batches are full and little is padding.
        examples = [example for text in self.texts.values() for example in text]
        langs = np.array([lang for lang, text in self.texts.items() for _ in text])
        tokens = sum(len(example.tokens) for example in examples)
        note(f"measuring the loss on {tokens:,} tokens, in {1 + len(conditions)} conditions")
        with progress("ablating", tokens) as advance:
            losses = measure_losses(
                model,
                examples,
                conditions,
                keep_outliers=facts.keep_all,
                batch_size=options.batch_size,
                advance=advance,
            )
        changes = dict.fromkeys(self.units, np.zeros(len(examples)))
        changes.update(zip(chosen, losses.changed - losses.original, strict=True))
        rows: list[Row] = []
        for lang in self.texts:
            own = langs == lang
            own_changes = {key: change[own] for key, change in changes.items()}
            rows += self._rows(lang, losses.tokens[own], losses.original[own], own_changes)
        self.draft.write("ablation", sorted(rows, key=lambda row: row["unit_lang"]))
        self.draft.measured["cautions"] = list(self._cautions())

    def _rows(
        self, lang: str, tokens: np.ndarray, original: np.ndarray, changes: dict[Key, np.ndarray]
    ) -> Iterator[Row]:
        """The rows for one language's text. Each array has an entry for each of its sentences."""
        for (unit_lang, condition), units in self.units.items():
            change = changes[unit_lang, condition]
            ce_change = _per_token(change, tokens) if units else Summary(0.0, None, None)
            over_random = Summary(None, None, None)
            if condition == "specific" and self.units[unit_lang, "random"]:
                over_random = _per_token(change - changes[unit_lang, "random"], tokens)
            yield {
                "rule": self.lape.params["rule"],
                "unit_lang": unit_lang,
                "text_lang": lang,
                "condition": condition,
                **self.found.describe(units, lang),
                "ce_original": original.sum() / tokens.sum(),
                "ce_change": ce_change.value,
                "low": ce_change.low,
                "high": ce_change.high,
                "over_random": over_random.value,
                "over_random_low": over_random.low,
                "over_random_high": over_random.high,
                "sentences": len(tokens),
                "tokens": int(tokens.sum()),
            }

    def _cautions(self) -> Iterator[str]:
        counts = {key: count_of(units) for key, units in self.units.items()}
        langs = self.facts.langs
        if without := [lang for lang in langs if not counts[lang, "specific"]]:
            yield f"no unit is specific to {listing(without)}, so nothing was switched off there"
        if short := [lang for lang in langs if counts[lang, "random"] < counts[lang, "specific"]]:
            yield (
                f"the random control has fewer units than {listing(short)}, as too few others "
                "fire at the same layers"
            )
        if not self.facts.held_out:
            yield (
                f"the loss is measured on the {self.facts.split} split, on which the units were "
                "chosen; give another split or corpus to test them on new text"
            )


def _per_token(changes: np.ndarray, tokens: np.ndarray) -> Summary:
    """The mean change per token, and its interval. Each sentence is compared with itself."""
    return Summary(*ratio_of_sums(changes, tokens))
