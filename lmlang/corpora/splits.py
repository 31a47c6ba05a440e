"""Seeded choices of documents and rows, which agree across the languages of a parallel corpus."""

import hashlib
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lmlang.corpora.overlap import linked_documents


def shuffled_docs(docs: Iterable[str], seed: int, purpose: str) -> list[str]:
    """Ordered by hash, so that two documents' order never depends on which others are there."""

    def key(doc: str) -> bytes:
        return hashlib.sha256(f"{purpose} {seed} {doc}".encode()).digest()

    return sorted(set(docs), key=key)


def row_order(rows: np.ndarray, seed: int) -> np.ndarray:
    """Positions of `rows` in a random order that a row missing from one language does not shift."""
    keys = np.random.default_rng(seed).random(rows.max(initial=0) + 1)
    return np.argsort(keys[rows], kind="stable")


def hold_out(tables: list[pa.Table], share: float, seed: int) -> list[pa.Table]:
    """Puts the rows that have no split yet into train or test.

    Whole documents go to test, and the same ones in every table. Documents that share a text count
    as one, and go together.
    """
    unsplit = (table.filter(pc.field("split").is_null())["doc"].unique() for table in tables)
    docs = shuffled_docs((doc for some in unsplit for doc in some.to_pylist()), seed, "holdout")
    if not docs:
        return tables
    groups = linked_documents(tables, docs)
    _, firsts, sizes = np.unique(groups, return_index=True, return_counts=True)
    # A group that would fill the test split by itself is taken last.
    too_large = sizes > max(share * len(docs), np.median(sizes))
    order = np.lexsort((firsts, too_large))
    shuffled_groups = groups[firsts[order]]
    count = round(share * len(shuffled_groups))
    if 0 < share < 1:  # then neither split may be empty
        count = min(max(count, 1), len(shuffled_groups) - 1)
    test = pa.array(docs, pa.string()).filter(np.isin(groups, shuffled_groups[:count]))

    def assign(table: pa.Table) -> pa.Table:
        chosen = pc.if_else(pc.is_in(table["doc"], test), "test", "train")
        return table.set_column(0, "split", pc.coalesce(table["split"], chosen))

    return [assign(table) for table in tables]


def limit_rows(tables: list[pa.Table], limit: int, seed: int) -> list[pa.Table]:
    """Keeps the same `limit` rows of every table, by document, with the splits in proportion."""
    keys = ["split", "doc", "row"]
    everything = pa.concat_tables(t.filter(pc.field("role") == "text").select(keys) for t in tables)
    rows = everything.group_by(keys).aggregate([])
    if len(rows) <= limit:
        return tables
    order = pa.array(shuffled_docs(rows["doc"].unique().to_pylist(), seed, "limit"))
    rows = rows.append_column("rank", pc.index_in(rows["doc"], order))
    rows = rows.sort_by([("rank", "ascending"), ("row", "ascending")])
    train, test = (rows.filter(pc.field("split") == split) for split in ("train", "test"))
    in_proportion = max(round(limit * len(test) / len(rows)), 1)
    room = limit - 1 if len(train) else limit  # train keeps at least one row
    for_test = min(in_proportion, len(test), room)
    for_train = limit - for_test
    kept = pa.concat_tables([train[:for_train], test[:for_test]]).select(keys)
    # A summary of a document that was cut short would be a wrong reference. The two splits may
    # use the same names for different documents.
    cut_in_train, cut_in_test = (
        (pc.field("split") == split) & pc.field("doc").isin(dropped["doc"].unique())
        for split, dropped in (("train", train[for_train:]), ("test", test[for_test:]))
    )
    whole = (pc.field("role") == "text") | ~(cut_in_train | cut_in_test)
    stored_order = [("split", "descending"), ("row", "ascending"), ("role", "descending")]
    return [
        t.join(kept, keys, join_type="left semi").filter(whole).sort_by(stored_order)
        for t in tables
    ]
