"""Text files on this machine: one line a row, one file per language."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lmlang.corpora.source import Outline, texts_table
from lmlang.digests import file_digest
from lmlang.errors import LmlangError
from lmlang.languages import flores_code

if TYPE_CHECKING:
    import pyarrow as pa

_SPLITS = {"dev": "train", "train": "train", "devtest": "test", "test": "test"}


@dataclass(frozen=True)
class TextFile:
    path: Path
    lang: str
    split: str | None = None


@dataclass
class TextFiles:
    files: list[TextFile]

    @classmethod
    def in_folder(cls, folder: Path) -> TextFiles:
        files = []
        for name, split in {".": None, **_SPLITS}.items():
            for path in sorted((folder / name).glob("???_????.*")):
                files.append(TextFile(path, flores_code(path.name.split(".")[0]), split))
        return cls(files)

    @cached_property
    def lines(self) -> dict[TextFile, list[str]]:
        import pyarrow as pa

        return {
            file: pa.input_stream(file.path).read().decode("utf-8-sig").rstrip().split("\n")
            for file in self.files
        }

    def identity(self) -> Any:
        return [[file.lang, file.split, file_digest(file.path)] for file in self.files]

    def outline(self) -> Outline:
        if not self.files:
            raise LmlangError("no text files found")
        langs = tuple(sorted({file.lang for file in self.files}))
        shapes = {(file.split, len(lines)) for file, lines in self.lines.items()}
        return Outline(langs, parallel=len(shapes) * len(langs) == len(self.files))

    def read(self, lang: str) -> pa.Table:
        import pyarrow as pa

        tables = []
        for file in (file for file in self.files if file.lang == lang):
            text = {row: line.strip() for row, line in enumerate(self.lines[file]) if line.strip()}
            docs = [f"{file.split or 'line'}-{row}" for row in text]
            roles = ["text"] * len(text)
            tables.append(texts_table(list(text.values()), list(text), docs, roles, file.split))
        return pa.concat_tables(tables)
