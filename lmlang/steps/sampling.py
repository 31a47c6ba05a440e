"""Seeded samples of a corpus's rows, within a budget."""

from collections.abc import Iterator

import pyarrow as pa

from lmlang.corpora.splits import row_order
from lmlang.models.tokens import Row, Tokenizer
from lmlang.store import Artifact

_ROWS_AT_ONCE = 256


def shuffled_texts(corpus: Artifact, lang: str, split: str, seed: int) -> Iterator[pa.Table]:
    """A language's rows in a random order, which is the same in all of a parallel corpus's."""
    table = corpus.table("texts", ["row", "doc", "text"], lang=lang, split=split, role="text")
    table = table.combine_chunks()
    order = row_order(table["row"].to_numpy(), seed)
    for start in range(0, len(order), _ROWS_AT_ONCE):
        yield table.take(order[start : start + _ROWS_AT_ONCE])


def sample_rows(
    corpus: Artifact,
    tokenizer: Tokenizer,
    lang: str,
    split: str,
    seed: int,
    tokens: int | None = None,
    rows: int | None = None,
) -> Iterator[Row]:
    """Whole rows, until there are `rows` of them or they hold `tokens` tokens."""
    rows_seen = tokens_seen = 0
    for part in shuffled_texts(corpus, lang, split, seed):
        encoded = tokenizer.encode(part["text"].to_pylist())
        for row in map(Row, part["row"].to_pylist(), part["doc"].to_pylist(), encoded):
            if row.tokens:
                yield row
                rows_seen, tokens_seen = rows_seen + 1, tokens_seen + len(row.tokens)
            if rows_seen == rows or (tokens is not None and tokens_seen >= tokens):
                return
