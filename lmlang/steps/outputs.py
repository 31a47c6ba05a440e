from __future__ import annotations

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field

from lmlang.console import note
from lmlang.corpora.columns import text_of
from lmlang.corpora.formats import format_of, records
from lmlang.corpora.source import Reading
from lmlang.digests import file_digest
from lmlang.errors import LmlangError, listing
from lmlang.languages import flores_code
from lmlang.steps.base import Facts, Inputs, OutsideId, Step
from lmlang.steps.corpus import known_encoding
from lmlang.steps.params import Language, as_list
from lmlang.store import Draft

_READ = ("reference", "source", "steer_lang", "prompt_lang", "condition", "layer", "strength")
_SPELLINGS = {"lang": "steer_lang", "language": "steer_lang", "ref": "reference", "src": "source"}
_UNMIXABLE = ("model", "system", "suite", "task", "artifact")


def names_a_file(argument: object) -> bool:
    """Rather than an artifact. A name that ends like a table is reached as NAME@1."""
    if isinstance(argument, str):
        return bool(format_of(argument)) or "/" in argument
    return isinstance(argument, os.PathLike)


class ReadsOutputs(Step):
    """Outside the id of `score`, which passes these on to `outputs`."""

    lang: Annotated[Language | None, OutsideId()] = None
    """For a file with no lang column: the language that its outputs should be in."""
    source_lang: Annotated[Language, OutsideId()] = "eng"
    """For a file: the language of its sources."""
    task: Annotated[Literal["translate", "summarize", "prompt"], OutsideId()] = "translate"
    """For a file: what its outputs are. Those of `prompt` have sources, and no references."""
    text_column: Annotated[str, Field(min_length=1), OutsideId()] = "output"
    """For a file: the column that holds its outputs."""
    encoding: Annotated[Annotated[str, AfterValidator(known_encoding)] | None, OutsideId()] = None
    """For a file: its encoding, if that is not Unicode."""
    quoting: Annotated[Literal["auto", "csv", "none"], OutsideId()] = "auto"
    """For a file: whether quotes around a cell of a table are markup, as in CSV, or text."""


class Outputs(ReadsOutputs):
    """Take your own files of outputs and references into the store, for `score`."""

    command = "outputs"
    makes = "generations"
    positional = "files"
    example = "lmlang outputs mine.csv --lang fra"

    files: Annotated[tuple[Annotated[str, BeforeValidator(str)], ...], BeforeValidator(as_list)]
    """CSV, TSV, JSONL or Parquet tables. Each becomes an artifact, with its name as the suite."""

    def params(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def settle(self, inputs: Inputs) -> list[tuple[Self, Inputs]]:
        return [(self.model_copy(update={"files": (file,)}), inputs) for file in self.files]

    @property
    def _path(self) -> Path:
        return Path(self.files[0]).expanduser()

    def identity(self) -> dict[str, Any]:
        if not self._path.is_file():
            raise LmlangError(f"there is no file {self._path}; check the path")
        return self.params() | {"files": [self._path.name, file_digest(self._path)]}

    def describe(self, id_: str, inputs: Inputs) -> Facts:
        suite = f"{self._path.name}-{id_.partition('-')[2][:6]}"
        return dict.fromkeys(("revision", "site", "sae", "sae_langs")) | {
            "model": "unknown",
            "suite": suite,
            "task": self.task,
            "langs": sorted({row["steer_lang"] for row in self._rows}),
            "calibrated": [],
            "has_sources": all(row["source"] for row in self._rows),
        }

    def run(self, draft: Draft) -> None:
        blank = dict.fromkeys(("length", "from_lang", "relative_length", "prompt", "truncated"))
        draft.write("generations", [blank | row for row in self._rows])

    @cached_property
    def _rows(self) -> list[dict[str, Any]]:
        """Outputs of one source share a `row`, and are resampled together."""
        rows: list[dict[str, Any]] = []
        places: dict[str, int] = {}
        others: dict[str, Any] = {}
        for line, record in self._records():
            try:
                row = self._row(record)
            except LmlangError as error:
                raise LmlangError(f"{self._path}, line {line}: {error}") from None
            for key in record.keys() - {*_READ, "output"}:
                if others.setdefault(key, record[key]) != record[key] and key in _UNMIXABLE:
                    raise LmlangError(
                        f"{self._path}, line {line}: a second {key}, whose scores would be mixed "
                        "with the first's; rename the column `condition`, or split the file"
                    )
            place = places.setdefault(row["source"] or row["reference"], len(rows))
            rows.append(row | {"row": place})
        if not rows:
            raise LmlangError(f"{self._path} has no outputs; give a file with a row for each")
        if others:
            note(f"{self._path}: not read: {listing(sorted(others), 12)}")
        return rows

    def _records(self) -> Iterator[tuple[int, dict[str, Any]]]:
        if (format_ := format_of(self._path.name)) in (None, "text"):
            raise LmlangError(f"{self._path} is no table; give a .csv, .tsv, .jsonl or .parquet")
        spellings = _SPELLINGS | {_plain(self.text_column): "output"}
        reading = Reading(self.text_column, self.encoding, self.quoting)
        with self._path.open("rb") as file:
            for line, record in records(file, str(self._path), str(format_), reading):
                if "output" not in map(spellings.get, map(_plain, record)) and record:
                    raise LmlangError(
                        f"{self._path}, line {line}: no '{self.text_column}'; give --text-column "
                        f"the outputs' column, one of {listing(record)}"
                    )
                named = {spellings.get(_plain(k), _plain(k)): cell for k, cell in record.items()}
                if len(named) < len(record):
                    raise LmlangError(
                        f"{self._path}, line {line}: two of {listing(record)} mean the same; "
                        "rename one"
                    )
                if named:
                    yield line, named

    def _row(self, record: dict[str, Any]) -> dict[str, Any]:
        row: dict[str, Any] = {
            key: text_of(record.get(key), key) or None
            for key in ("output", *_READ)
            if key not in ("layer", "strength")
        }
        if not row[needed := "source" if self.task == "prompt" else "reference"]:
            raise LmlangError(f"no {needed}; every row needs one, in a column of that name")
        own = row["steer_lang"] and flores_code(row["steer_lang"])
        if not (own or self.lang):
            raise LmlangError("no language; add a column `lang`, or give --lang")
        if own and self.lang and own != self.lang:
            raise LmlangError(f"the language is {own}, not {self.lang}; leave out --lang")
        return row | {
            "output": row["output"] or "",
            "steer_lang": own or self.lang,
            "prompt_lang": row["prompt_lang"] and flores_code(row["prompt_lang"]),
            "condition": row["condition"] or "steered",
            "layer": _number(record.get("layer"), "layer", whole=True),
            "strength": _number(record.get("strength"), "strength"),
        }


def _plain(column: str) -> str:
    return column.strip().casefold().replace(" ", "_").replace("-", "_")


def _number(cell: Any, column: str, whole: bool = False) -> float | None:
    if cell is None or not str(cell).strip():
        return None
    try:
        number = float(str(cell))
        if not abs(number) < 1e9 or (whole and not number.is_integer()):
            raise ValueError
    except ValueError:
        example = "12" if whole else "1.5"
        raise LmlangError(f"the {column} is {cell!r:.40}; write it as in {example}") from None
    return int(number) if whole else number
