"""What every source of text provides."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class Outline:
    """What is known of a source before its text is fetched."""

    langs: tuple[str, ...]
    parallel: bool  # equal `split` and `row` mean the same sentence in every language
    summaries: bool = False


class Source(Protocol):
    def identity(self) -> Any:
        """A JSON value that changes whenever the text would."""

    def outline(self) -> Outline: ...

    def read(self, lang: str) -> pa.Table:
        """The columns split (null where the source has none), doc, role, row and text."""


def texts_table(
    text: list[str], row: list[int], doc: list[str], role: list[str], split: str | None = None
) -> pa.Table:
    import pyarrow as pa

    return pa.table(
        {
            "split": pa.repeat(pa.scalar(split, pa.string()), len(text)),
            "doc": pa.array(doc, pa.string()),
            "role": pa.array(role, pa.string()),
            "row": pa.array(row, pa.int64()),
            "text": pa.array(text, pa.large_string()),
        }
    )
