"""Seeded samples of a corpus's rows, within a budget."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.dataset as ds

from lmlang.corpora.splits import row_order
from lmlang.models.tokens import Row, Tokenizer
from lmlang.store import Artifact

_ROWS_AT_ONCE, _FIRST_PORTION, _LARGEST_PORTION = 256, 4096, 262_144


def shuffled_texts(corpus: Artifact, lang: str, split: str, seed: int) -> Iterator[pa.Table]:
    """A language's rows in a random order, which is the same in all of a parallel corpus's.

    Text is fetched in growing portions, so a small sample of a large corpus takes little memory.
    """
    wanted = (
        (ds.field("lang") == lang) & (ds.field("split") == split) & (ds.field("role") == "text")
    )
    texts = ds.dataset(corpus.path / "texts.parquet").filter(wanted)
    order, size = row_order(texts.to_table(["row"])["row"].to_numpy(), seed), _FIRST_PORTION
    while len(order):
        portion = texts.take(order[:size], columns=["row", "doc", "text"], batch_readahead=1)
        for start in range(0, len(portion), _ROWS_AT_ONCE):
            yield portion.slice(start, _ROWS_AT_ONCE)
        order, size = order[size:], min(8 * size, _LARGEST_PORTION)


def sample_rows(
    corpus: Artifact,
    tokenizer: Tokenizer,
    lang: str,
    split: str,
    seed: int,
    tokens: int | None = None,
    rows: int | None = None,
    longest: int | None = None,
) -> Iterator[Row]:
    """Rows, cut to `longest`, until there are `rows` of them or they hold `tokens` tokens."""
    rows_seen = tokens_seen = 0
    for part in shuffled_texts(corpus, lang, split, seed):
        encoded = [some[:longest] for some in tokenizer.encode(part["text"].to_pylist())]
        for row in map(Row, part["row"].to_pylist(), part["doc"].to_pylist(), encoded):
            if row.tokens:
                yield row
                rows_seen, tokens_seen = rows_seen + 1, tokens_seen + len(row.tokens)
            if rows_seen == rows or (tokens is not None and tokens_seen >= tokens):
                return
