"""What every source of text provides."""

from __future__ import annotations

import hashlib
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class Reading:
    """How files are read. The fields are the options of `corpus` that have the same names.

    `synonyms` is no option. A caller that has no `--text-column` lists there every name that its
    column of text may have, and a table's header is then the first row with one of them.
    """

    text_column: str | None = None
    encoding: str | None = None
    quoting: str = "auto"
    parallel: bool | None = None
    synonyms: tuple[str, ...] = ()


@dataclass(frozen=True)
class Outline:
    """What is known of a source before its text is fetched.

    Attributes:
        langs: The languages that have text.
        parallel: Whether equal `split` and `row` mean the same sentence in every language.
        summary_langs: The languages that have summaries.
        splits: For a remote source with splits of its own, the languages in each. Any other
            source is read to find that out.
        problems: What is wrong with the text of some languages. That is an error only if such a
            language is chosen.
    """

    langs: tuple[str, ...]
    parallel: bool
    summary_langs: tuple[str, ...] = ()
    splits: dict[str, tuple[str, ...]] | None = None
    problems: dict[str, str] = field(default_factory=dict)

    @property
    def all_langs(self) -> set[str]:
        """The languages that have text or summaries."""
        return {*self.langs, *self.summary_langs}


class Source(Protocol):
    """Text that can be read whole, a language at a time. Larger data sets are `Streamed`."""

    def identity(self) -> Any:
        """A JSON value that changes whenever the text would."""

    def origin(self) -> str:
        """Where the text is from, with no path of this machine."""

    def outline(self) -> Outline:
        """Its languages and splits, found without fetching remote text."""

    def read(self, lang: str) -> pa.Table:
        """One language's split (null where the source has none), doc, role, row and text."""


def text_digest(text: str) -> int:
    """A 64-bit hash that ignores differences in whitespace and in how accents are encoded."""
    plain = unicodedata.normalize("NFC", " ".join(text.split()))
    return int.from_bytes(hashlib.blake2b(plain.encode(), digest_size=8).digest(), signed=True)


def texts_table(
    text: Sequence[str] | Sequence[int],
    row: Sequence[int],
    doc: Sequence[str],
    role: Sequence[str],
    split: str | Sequence[str] | None = None,
    digests: Sequence[int] | None = None,
) -> pa.Table:
    """The table that `Source.read` returns.

    For texts that wait in a `Spool`, give their offsets as `text`, and their `digests`.
    """
    import pyarrow as pa

    splits = [split] * len(text) if split is None or isinstance(split, str) else split
    table = pa.table(
        {
            "split": pa.array(splits, pa.string()),
            "doc": pa.array(doc, pa.string()),
            "role": pa.array(role, pa.string()),
            "row": pa.array(row, pa.int64()),
            "text": pa.array(text, pa.large_string() if digests is None else pa.int64()),
        }
    )
    if digests is None:
        return table
    return table.append_column("digest", pa.array(digests, pa.int64()))
