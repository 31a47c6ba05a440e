"""Reads a corpus artifact: a language's rows, and seeded samples of them within a budget."""

import math
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds

from lmlang.corpora.splits import row_order
from lmlang.errors import LmlangError
from lmlang.models.tokens import Row, Tokenizer
from lmlang.store import Artifact

_FIRST_PORTION, _LARGEST_PORTION = 4096, 262_144  # rows that are fetched from the file together
_ROWS_AT_ONCE, _BYTES_AT_ONCE = 256, 1_000_000  # the most that are tokenised together
_MOST_UNKNOWN = 0.5  # the share of a language's letters that the tokenizer may lack
_CHECKED_CHARACTERS = 500  # that share is measured on the start of each of the first rows


def texts_of(corpus: Artifact, lang: str, split: str) -> ds.Dataset:
    """The rows of one language and split, without summaries. Nothing is read until it is asked."""
    wanted = (
        (ds.field("lang") == lang) & (ds.field("split") == split) & (ds.field("role") == "text")
    )
    return ds.dataset(corpus.path / "texts.parquet").filter(wanted)


def rows_of(corpus: Artifact, lang: str, split: str, rows: np.ndarray) -> pa.Table:
    """Some of those rows, each once and in ascending order."""
    wanted = ds.field("row").isin(np.unique(rows))
    table = texts_of(corpus, lang, split).to_table(["row", "doc", "text"], filter=wanted)
    return table.sort_by("row")


def shuffled_texts(corpus: Artifact, lang: str, split: str, seed: int) -> Iterator[pa.Table]:
    """A language's rows in a random order, the same for all languages of a parallel corpus.

    Text is fetched in growing portions, so a small sample of a large corpus takes little memory.
    """
    texts = texts_of(corpus, lang, split)
    order, size = row_order(texts.to_table(["row"])["row"].to_numpy(), seed), _FIRST_PORTION
    while len(order):
        portion = texts.take(order[:size], columns=["row", "doc", "text"], batch_readahead=1)
        for start in range(0, len(portion), _ROWS_AT_ONCE):
            yield portion.slice(start, _ROWS_AT_ONCE)
        order, size = order[size:], min(8 * size, _LARGEST_PORTION)


def first_texts(corpus: Artifact, lang: str, split: str, seed: int, count: int) -> dict[int, str]:
    """The first rows of that random order, by number."""
    rows = (row for part in shuffled_texts(corpus, lang, split, seed) for row in part.to_pylist())
    return {row["row"]: row["text"] for row in islice(rows, count)}


class Sampler:
    """Tokenises one language's rows in their seeded order. It refuses text in an unknown script.

    Attributes:
        unknown_share: The share of the first rows' letters that the tokenizer does not know.
    """

    def __init__(
        self, corpus: Artifact, tokenizer: Tokenizer, lang: str, split: str, seed: int
    ) -> None:
        self.tokenizer = tokenizer
        parts = shuffled_texts(corpus, lang, split, seed)
        first = list(islice(parts, 1))
        self._parts = chain(first, parts)
        starts = [text[:_CHECKED_CHARACTERS] for part in first for text in part["text"].to_pylist()]
        self.unknown_share = tokenizer.unknown_share(starts) if starts else 0.0
        if self.unknown_share > _MOST_UNKNOWN:
            raise LmlangError(
                f"{self.unknown_share:.0%} of the letters of the {split} text in {lang} are "
                "unknown to the model's tokenizer; leave that language out with --langs, "
                "or use a model that has its script"
            )

    def rows(
        self,
        tokens: int | None = None,
        rows: int | None = None,
        longest: int | None = None,
        window: int = 1,
    ) -> Iterator[Row]:
        """Rows, until there are `rows` of them or they hold `tokens` tokens.

        Each is cut to `longest` tokens. The last is also cut where the budget is reached, rounded
        up to a whole number of windows of `window` tokens.
        """
        rows_seen = tokens_seen = 0
        for row in self._encoded():
            kept = row.tokens[:longest]
            if tokens is not None:
                windows_left = math.ceil((tokens - tokens_seen) / window)
                kept = kept[: windows_left * window]
            if kept:
                yield Row(row.number, row.doc, kept)
                rows_seen, tokens_seen = rows_seen + 1, tokens_seen + len(kept)
            if rows_seen == rows or (tokens is not None and tokens_seen >= tokens):
                return

    def _encoded(self) -> Iterator[Row]:
        """Long rows are tokenised a few at a time, since the budget may need only the first."""
        for part in self._parts:
            at_once = max(1, len(part) * _BYTES_AT_ONCE // part["text"].nbytes)
            for batch in part.to_batches(at_once):
                encoded = self.tokenizer.encode(batch["text"].to_pylist())
                yield from map(Row, batch["row"].to_pylist(), batch["doc"].to_pylist(), encoded)
