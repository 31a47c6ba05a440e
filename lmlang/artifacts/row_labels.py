"""Which rows of a corpus belong together: those of one document, and those with the same text."""

import numpy as np
import pyarrow.compute as pc

from lmlang.artifacts.corpus import rows_of
from lmlang.store import Artifact


def labelled_rows(
    corpus: Artifact, lang: str, split: str, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each of some rows, a number for its document and one for its text. Both count from 0."""
    table = rows_of(corpus, lang, split, rows)
    places = np.searchsorted(table["row"].to_numpy(), rows)
    docs, texts = (pc.index_in(table[key], table[key].unique()) for key in ("doc", "text"))
    return docs.to_numpy()[places].astype(np.int64), texts.to_numpy()[places].astype(np.int64)
