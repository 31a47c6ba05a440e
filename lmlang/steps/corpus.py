from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BeforeValidator

from lmlang.corpora.bundled import Sample
from lmlang.corpora.local import TextFile, TextFiles
from lmlang.corpora.source import Source
from lmlang.errors import LmlangError
from lmlang.languages import flores_code, require_languages
from lmlang.steps.base import Facts, Inputs, Step
from lmlang.steps.params import Count, Languages, Seed, Share, as_list
from lmlang.store import Draft

if TYPE_CHECKING:
    import pyarrow as pa


class Corpus(Step):
    """Read text in several languages, and split it into train and test."""

    command = "corpus"
    makes = "corpus"
    positional = "sources"
    example = "lmlang corpus sample --langs eng,zho"

    sources: Annotated[tuple[str, ...], BeforeValidator(lambda v: list(map(str, as_list(v))))]
    """`sample`, a folder of per-language files, or LANG=FILE."""
    langs: Languages | None = None
    """The languages to keep. By default, all that the sources have."""
    limit: Count | None = None
    """Keep a random sample of this many rows per language."""
    holdout: Share = 0.1
    """The share of documents for the test split, where a source has no splits of its own."""
    seed: Seed = 0
    """Decides the holdout and the sample."""

    @cached_property
    def source(self) -> Source:
        if self.sources == ("sample",):
            return Sample()
        if Path(self.sources[0]).is_dir():
            return TextFiles.in_folder(Path(self.sources[0]))
        pairs = [source.partition("=") for source in self.sources]
        if not all(Path(path).is_file() for _, _, path in pairs):
            raise LmlangError("no such source")
        return TextFiles([TextFile(Path(path), flores_code(lang)) for lang, _, path in pairs])

    @cached_property
    def tables(self) -> dict[str, pa.Table]:
        from lmlang.corpora.splits import hold_out, limit_rows

        outline = self.source.outline()
        require_languages(self.langs or (), outline.langs, " ".join(self.sources))
        langs = self.langs or outline.langs
        result: dict[str, pa.Table] = {}
        for group in [langs] if outline.parallel else [(lang,) for lang in langs]:
            tables = hold_out([self.source.read(lang) for lang in group], self.holdout, self.seed)
            if self.limit:
                tables = limit_rows(tables, self.limit, self.seed)
            result |= zip(group, tables, strict=True)
        return result

    def identity(self) -> dict[str, Any]:
        return self.params() | {"sources": self.source.identity()}

    def describe(self, id_: str, inputs: Inputs) -> Facts:
        outline = self.source.outline()
        splits = {
            split: [lang for lang, t in self.tables.items() if split in t["split"].to_pylist()]
            for split in ("train", "test")
        }
        langs = list(self.tables)
        return {
            "langs": langs,
            "parallel": outline.parallel,
            "summaries": outline.summaries,
            "splits": splits,
        }

    def run(self, draft: Draft) -> None:
        import pyarrow as pa

        with draft.writer("texts") as append:
            for lang, table in self.tables.items():
                append(table.append_column("lang", pa.repeat(lang, len(table))))
