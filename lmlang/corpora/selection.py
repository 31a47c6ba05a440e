"""The chosen languages and rows of one source or several."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from lmlang.corpora.local import LocalFiles
from lmlang.corpora.source import Outline, Source
from lmlang.corpora.splits import hold_out, limit_rows
from lmlang.corpora.streamed import Streamed
from lmlang.errors import LmlangError

_ROWS_AT_ONCE = 8192


@dataclass
class Selection:
    source: Source | Streamed
    outline: Outline
    limits: dict[str, int | None]  # by language with text
    summary_langs: list[str]
    holdout: float
    seed: int

    @cached_property
    def _tables(self) -> dict[str, pa.Table]:
        assert not isinstance(self.source, Streamed)
        kept = sorted({*self.limits, *self.summary_langs})
        groups = [[lang] for lang in kept]
        if self.outline.parallel:
            # The holdout is drawn over every language, so that it does not depend on the choice.
            every = sorted({*self.outline.langs, *self.outline.summary_langs})
            groups = [kept if self.outline.splits else every]
        tables: dict[str, pa.Table] = {}
        read = self.source.index if isinstance(self.source, LocalFiles) else self.source.read
        for group in groups:
            split = hold_out([read(lang) for lang in group], self.holdout, self.seed)
            whole = {lang: table for lang, table in zip(group, split, strict=True) if lang in kept}
            tables |= whole
            # Limits differ where another source has some of these languages.
            for limit in sorted({limit for lang in whole if (limit := self.limits.get(lang))}):
                cut = zip(whole, limit_rows(list(whole.values()), limit, self.seed), strict=True)
                tables |= {lang: t for lang, t in cut if self.limits.get(lang, limit) == limit}
        return tables

    def splits(self) -> set[tuple[str, str]]:
        """The pairs of split and language that will have text. Remote text is not fetched."""
        if isinstance(self.source, Streamed):
            return {
                (split, lang)
                for lang, limit in self.limits.items()
                for split in self.source.splits(lang, limit, self.holdout)
            }
        if own := self.outline.splits:
            pairs = {(split, lang) for split in own for lang in own[split] if lang in self.limits}
            trained = {pair for pair in pairs if pair[0] == "train"}
            return trained if trained and 1 in self.limits.values() else pairs
        return {(split, lang) for lang, t in self._tables.items() for split in text_counts(t)}

    def summarized(self) -> list[str]:
        if not self.summary_langs or self.outline.splits:
            return self.summary_langs
        roles = {lang: self._tables[lang]["role"].unique() for lang in self.summary_langs}
        return [lang for lang in roles if "summary" in roles[lang].to_pylist()]

    def pieces(self) -> Iterator[tuple[str, pa.Table]]:
        if isinstance(self.source, Streamed):
            for lang, limit in self.limits.items():
                for piece in self.source.stream(lang, limit, self.holdout, self.seed):
                    yield lang, piece
        else:
            for lang, table in self._tables.items():
                for start in range(0, len(table), _ROWS_AT_ONCE):
                    piece = table.slice(start, _ROWS_AT_ONCE)
                    if isinstance(self.source, LocalFiles):
                        piece = self.source.with_text(piece)
                    yield lang, piece


def text_counts(table: pa.Table) -> dict[str, int]:
    splits = table.select(["split", "role"]).filter(pc.field("role") == "text")["split"]
    return {item["values"]: item["counts"] for item in splits.value_counts().to_pylist()}


def select(
    sources: Sequence[Source | Streamed],
    langs: Sequence[str] | None,
    limit: int | None,
    holdout: float,
    seed: int,
) -> list[Selection]:
    """Sources that have the same language share its limit equally."""
    selections = []
    for source in sources:
        outline = source.outline()
        texts, summaries = (
            [lang for lang in present if not langs or lang in langs]
            for present in (outline.langs, outline.summary_langs)
        )
        if set(summaries) - set(outline.langs) and not texts:
            texts = list(outline.langs)  # the articles that these summarize
        limits: dict[str, int | None] = dict.fromkeys(texts, limit)
        selections.append(Selection(source, outline, limits, summaries, holdout, seed))
    for lang in {lang for selection in selections for lang in selection.limits}:
        sharing = [selection for selection in selections if lang in selection.limits]
        if limit and limit < len(sharing):
            raise LmlangError(f"{len(sharing)} sources share the --limit of {lang}; raise it")
        for index, selection in enumerate(sharing):
            selection.limits[lang] = limit and len(range(index, limit, len(sharing)))
    return [selection for selection in selections if selection.limits]


def pieces(selections: Sequence[Selection]) -> Iterator[tuple[str, pa.Table]]:
    """Rows and documents of several sources are renamed, so that none collide."""
    for index, selection in enumerate(selections):
        for lang, table in selection.pieces():
            if len(selections) > 1:
                rows = pc.add(pc.multiply(table["row"], len(selections)), index)
                docs = pc.binary_join_element_wise(str(index + 1), table["doc"], ":")
                table = table.drop_columns(["row", "doc"])
                table = table.append_column("row", rows).append_column("doc", docs)
            yield lang, table.append_column("lang", pa.repeat(lang, len(table)))
