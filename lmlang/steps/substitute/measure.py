"""What the three measures of `substitute` share: their text, and the run over layers and suites."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch

from lmlang.artifacts.corpus import Sampler
from lmlang.artifacts.suite import Suite
from lmlang.artifacts.walk import layer_groups
from lmlang.console import note, progress
from lmlang.engine.views import Row
from lmlang.errors import LmlangError
from lmlang.models.batches import batch_tokens
from lmlang.models.load import load_model, load_tokenizer
from lmlang.models.model import LanguageModel
from lmlang.models.tokens import Window
from lmlang.sae.base import Sae
from lmlang.steps.substitute.facts import SubstitutionFacts
from lmlang.store import Draft


class Swap(NamedTuple):
    """An SAE to substitute, and the draft that its results go to."""

    draft: Draft
    sae: Sae


Swaps = dict[int, list[Swap]]  # by layer
Results = Iterator[tuple[Draft, str, Row]]  # each row, after its draft and its table's name


@dataclass(frozen=True)
class MeasureOptions:
    """Those options of `substitute` that the measures read."""

    tokens: int
    split: str
    seed: int
    points: int
    trace_every: int
    items: str | None
    limit: int | None
    batch_size: int | None


class Measure:
    """One way of measuring what substitution changes, for several suites of one model at once.

    The text is read when it is made, so a fault in the text shows before the model is loaded.

    Attributes:
        name: What `--measure` calls it.
        tables: The tables that it writes.
        predicts: Whether it needs the model's head.
        drafts: One for each suite. They have the same layers and text, so they share `facts`.
        texts: Each language's sequences.
    """

    name: str
    tables: tuple[str, ...]
    predicts = True

    def __init__(self, drafts: list[Draft], options: MeasureOptions) -> None:
        self.drafts, self.options, self.facts = drafts, options, SubstitutionFacts.of(drafts[0])
        self.tokenizer = load_tokenizer(self.facts.ref)
        self.texts = {lang: self.read(lang) for lang in self.facts.langs}

    def read(self, lang: str) -> list[Window]:
        """A language's sequences. By default they are a sample of the corpus."""
        facts, options, corpus = self.facts, self.options, self.drafts[0].input("corpus")
        # At most a window of each row, or a few long articles would be the whole sample.
        longest = self.tokenizer.room(facts.context)
        sampler = Sampler(corpus, self.tokenizer, lang, options.split, options.seed)
        rows = sampler.rows(options.tokens, longest=longest, window=longest)
        windows = self.tokenizer.windows(rows, facts.context, facts.pack, facts.keep_all)
        usable = [window for window in windows if len(window.tokens) > 1]
        if not any(any(window.kept[:-1]) for window in usable):
            raise LmlangError(f"the rows in {lang} are too short to measure on; give longer ones")
        return usable

    def measure(
        self, model: LanguageModel, lang: str, swaps: Swaps, advance: Callable[[int], None]
    ) -> Results:
        """The rows for one language. For each SAE, it advances by the language's tokens."""
        raise NotImplementedError

    def conclude(self, tables: dict[str, list[Row]]) -> None:
        """Adds the rows that follow from all of one suite's other rows."""

    def run(self, dtype: str, device: torch.device) -> None:
        """Loads the model, and fills every draft's tables."""
        model = load_model(self.facts.ref, dtype, device, with_head=self.predicts)
        layers = self.facts.layers
        suites = {draft: Suite(draft.input("sae")) for draft in self.drafts}
        # A layer holds its SAEs, and a batch's states: clean, ablated, and under each suite.
        batch_bytes = 4 * model.width * batch_tokens(model.device)
        sae_bytes = sum(suite.bytes_per_layer for suite in suites.values())
        layer_bytes = sae_bytes + (2 + len(suites)) * batch_bytes
        tokens = sum(len(window.tokens) for text in self.texts.values() for window in text)
        where = f"{len(layers)} layers" if len(layers) > 1 else f"layer {layers[0]}"
        note(f"measuring {self.name} at {where}, on {tokens:,} tokens")
        results: dict[Draft, dict[str, list[Row]]] = {
            draft: {table: [] for table in self.tables} for draft in self.drafts
        }
        with progress("substituting", tokens * len(layers) * len(suites)) as advance:
            for group in layer_groups(layers, layer_bytes, model.device):
                swaps = {layer: _load_swaps(suites, layer, model.device) for layer in group}
                for lang in self.texts:
                    for draft, table, row in self.measure(model, lang, swaps, advance):
                        results[draft][table].append(row)
                del swaps  # or two groups' SAEs would be held at once
        for draft, tables in results.items():
            self.conclude(tables)
            for table, rows in tables.items():
                draft.write(table, sorted(rows, key=_reading_order))


def _load_swaps(suites: dict[Draft, Suite], layer: int, device: torch.device) -> list[Swap]:
    return [Swap(draft, suite.load_layer(layer, device)) for draft, suite in suites.items()]


def _reading_order(row: Row) -> tuple[int, str, str]:
    """By layer, with the unchanged model's rows first, and then by language and item."""
    layer = -1 if row.get("layer") is None else row["layer"]
    return layer, row["text_lang"], row.get("item", "")
