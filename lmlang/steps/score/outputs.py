"""The `outputs` command, which brings text that was generated elsewhere into the store."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field

from lmlang.artifacts.facts import GenerationsFacts
from lmlang.console import note
from lmlang.corpora.chats import chat_turns
from lmlang.corpora.columns import chat_column, column_key, text_of
from lmlang.corpora.decoding import known_encoding
from lmlang.corpora.delimited import no_header
from lmlang.corpora.formats import format_of, location, records, refuse_by_name
from lmlang.corpora.label_check import even_sample, script_mismatch, with_decided_script
from lmlang.corpora.source import Reading
from lmlang.digests import digest_of
from lmlang.engine.costs import Cost, CostModel
from lmlang.engine.params import Language, PathOrName, as_list
from lmlang.engine.step import Inputs, OutsideId, Step
from lmlang.errors import LmlangError, listing
from lmlang.languages import flores_code, language_label, match_labels, stored_labels, with_script
from lmlang.steps.score.completions import COMPLETION, as_output, is_completion
from lmlang.steps.steer.tables import GENERATIONS, SOURCE_DOCS
from lmlang.steps.steer.views import GENERATIONS_VIEWS
from lmlang.store import Artifact, Draft

_TEXT_COLUMNS = ("output", "reference", "source", "steer_lang", "prompt_lang", "condition")
_READ_COLUMNS = (*_TEXT_COLUMNS, "layer", "strength", "doc")
# Other names that a user's file may have for those columns.
_SPELLINGS = {
    "lang": "steer_lang", "language": "steer_lang", "ref": "reference", "src": "source",
    "document": "doc", "doc_id": "doc",
}  # fmt: skip
# Two values in one of these columns show that a file holds the outputs of several systems.
_MUST_NOT_VARY = ("model", "system", "suite", "task", "artifact")


def names_a_file(argument: object) -> bool:
    """Whether an argument is a file, and not an artifact.

    An artifact whose name ends like a table's, as `a.csv` does, can be given as `a.csv@1`.
    """
    if isinstance(argument, str):
        return bool(format_of(argument)) or "/" in argument
    return isinstance(argument, os.PathLike)


class ReadsOutputs(Step):
    """The options that say how a file of outputs is read.

    `score` has them too, and passes them on to `outputs`, so they are not part of its own id.
    """

    lang: Annotated[Language | None, OutsideId()] = None
    """For a file with no lang column: the language that its outputs should be in."""
    source_lang: Annotated[Language, OutsideId()] = "eng"
    """For a file: the language of its sources."""
    task: Annotated[Literal["translate", "summarize", "prompt"] | None, OutsideId()] = None
    """For a file: what its outputs are. Those of `prompt` need no references. By default,
    `translate`, or `prompt` for completions of the Language Confusion Benchmark."""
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
    tables = (GENERATIONS, SOURCE_DOCS)
    views = GENERATIONS_VIEWS
    position = 100
    version = 2
    positional = "files"
    example = "lmlang outputs mine.csv --lang fra"

    files: Annotated[tuple[PathOrName, ...], BeforeValidator(as_list)]
    """CSV, TSV, xlsx, JSONL, JSON or Parquet tables. Each becomes an artifact, with its name as
    the suite."""

    def params(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def settle(self, inputs: Inputs) -> list[tuple[Self, Inputs]]:
        source = {"source_lang": flores_code(self.source_lang)}
        return [(self.model_copy(update=source | {"files": (f,)}), inputs) for f in self.files]

    @property
    def _path(self) -> Path:
        return Path(self.files[0]).expanduser()

    @cached_property
    def _holds_completions(self) -> bool:
        """Whether the outputs are completions in the Language Confusion Benchmark's layout."""
        if column_key(self.text_column) not in ("output", COMPLETION):
            return False
        try:
            return is_completion(next((row for _, row in self._cells(COMPLETION) if row), {}))
        except LmlangError as error:
            if error.args == no_header(str(self._path), Reading(COMPLETION)).args:
                return False
            raise

    @property
    def _task(self) -> Literal["translate", "summarize", "prompt"]:
        return self.task or ("prompt" if self._holds_completions else "translate")

    def identity(self) -> dict[str, Any]:
        """The id follows the rows, and not the options with which they were read."""
        if not self._path.is_file():
            raise LmlangError(f"there is no file {self._path}; check the path")
        described = {"task": self._task, "source_lang": self.source_lang}
        return described | {"files": [self._path.name, digest_of(self._rows)]}

    def describe(self, id_: str, inputs: Inputs) -> GenerationsFacts:
        short_hash = id_.partition("-")[2][:6]  # tells apart two files of one name
        return GenerationsFacts(
            model="unknown",
            revision=None,
            site=None,
            suite=f"{self._path.name}-{short_hash}",
            sae=None,
            sae_langs=None,
            task=self._task,
            langs=sorted({row["steer_lang"] for row in self._rows}),
            calibrated=[],
            has_sources=all(row["source"] for row in self._rows),
            has_references=all(row["reference"] for row in self._rows),
            conditions=sorted({row["condition"] for row in self._rows}),
        )

    def cost(self, planned: Artifact, costs: CostModel) -> Cost:
        return Cost(seconds=0.1, disk=1e4)

    def run(self, draft: Draft) -> None:
        blank = dict.fromkeys(
            ("length", "method", "from_lang", "relative_length", "prompt", "truncated")
        )
        draft.write("generations", [blank | row for row in self._rows])
        if self._rows[0]["doc"]:
            docs = {row["row"]: row["doc"] for row in reversed(self._rows)}
            draft.write("source_docs", [{"row": row, "doc": docs[row]} for row in sorted(docs)])

    @cached_property
    def _rows(self) -> list[dict[str, Any]]:
        """The file's rows, checked, as the `generations` table has them.

        Outputs of one source get the same `row`, so that the bootstrap resamples them together.
        """
        rows: list[dict[str, Any]] = []
        row_of_source: dict[str, int] = {}
        unread: dict[str, Any] = {}
        for where, record in self._records():
            try:
                row = self._row(record)
            except LmlangError as error:
                raise LmlangError(f"{where}: {error}") from None
            if rows and bool(row["doc"]) != bool(rows[0]["doc"]):
                raise LmlangError(f"{where}: only some rows have a doc; give one to all or none")
            for key in record.keys() - set(_READ_COLUMNS):
                if unread.setdefault(key, record[key]) != record[key] and key in _MUST_NOT_VARY:
                    raise LmlangError(
                        f"{where}: a second {key}, whose scores would be mixed "
                        "with the first's; rename the column `condition`, or split the file"
                    )
            source = row["source"] or row["reference"]
            number = row_of_source.setdefault(source, len(rows)) if source else len(rows)
            rows.append(row | {"row": number})
        if not rows:
            raise LmlangError(f"{self._path} has no outputs; give a file with a row for each")
        if unread:
            note(f"{self._path}: not read: {listing(sorted(unread), 12)}")
        self._settle_languages(rows)
        return rows

    def _settle_languages(self, rows: list[dict[str, Any]]) -> None:
        """Gives the rows their stored labels.

        The script is judged from the references, since the outputs may be in a wrong language.
        """
        references = defaultdict(list)
        for row in rows:
            references[row["steer_lang"]].append(row["reference"] or "")
        scripted = {}
        for label, texts in references.items():
            scripted[label] = with_decided_script(label, even_sample(texts))
            if mismatch := script_mismatch(scripted[label], even_sample(texts)):
                raise LmlangError(f"{self._path}, among the references: {mismatch}")
        stored = stored_labels(scripted.values())
        asked = {row["prompt_lang"] for row in rows} - {None}
        prompted = stored_labels(scripted.get(label) or with_script(label) for label in asked)
        for row in rows:
            row["steer_lang"] = stored[scripted[row["steer_lang"]]]
            if label := row["prompt_lang"]:
                label = scripted.get(label) or with_script(label)
                # A variety that the outputs' labels keep is also kept for the prompts.
                row["prompt_lang"] = label if stored.get(label) == label else prompted[label]

    def known_languages(self, inputs: Inputs) -> None:
        """The labels are in the file, with which `--lang` is compared as it is read."""

    def _cells(self, text_column: str) -> Iterator[tuple[str, dict[str, Any]]]:
        """Each row's place in the file, and its cells under the file's own names."""
        refuse_by_name(str(self._path))
        if (format_ := format_of(self._path.name)) in (None, "text", "tmx"):
            raise LmlangError(
                f"{self._path} is no table of outputs; "
                "give a .csv, .tsv, .xlsx, .jsonl, .json or .parquet"
            )
        reading = Reading(text_column, self.encoding, self.quoting)
        with self._path.open("rb") as file:
            for line, cells in records(file, str(self._path), str(format_), reading):
                yield location(self._path, format_, line), cells

    def _records(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Each row's place in the file, and its cells under the names that lmlang has for them."""
        text_column = COMPLETION if self._holds_completions else self.text_column
        spellings = _SPELLINGS | {column_key(text_column): "output"}
        for where, cells in self._cells(text_column):
            if not cells:
                continue
            record = (
                as_output(cells) if self._holds_completions else self._with_answer(cells, where)
            )
            names = [spellings.get(key, key) for key in map(column_key, record)]
            if column_key(text_column) not in map(column_key, record):
                raise LmlangError(
                    f"{where}: no '{text_column}'; give --text-column "
                    f"the outputs' column, one of {listing(record)}"
                )
            named = dict(zip(names, record.values(), strict=True))
            if len(named) < len(record):
                raise LmlangError(f"{where}: two of {listing(record)} mean the same; rename one")
            if self._task == "prompt" and "prompt" in named and "source" not in named:
                named["source"] = named.pop("prompt")
            yield where, named

    def _with_answer(self, record: dict[str, Any], where: str) -> dict[str, Any]:
        """A chat's last turn is the output, and the user's turn before it is the source."""
        columns = {column_key(column) for column in record}
        has_text_column = column_key(self.text_column) in columns
        chat = chat_column(record, self.text_column if has_text_column else None)
        if not chat:
            return record
        try:
            turns = chat_turns(record[chat], chat)
        except LmlangError as error:
            raise LmlangError(f"{where}: {error}") from None
        if not turns or turns[-1].role != "assistant":
            raise LmlangError(f"{where}: the chat does not end with the assistant's turn; add that")
        cells = {column: cell for column, cell in record.items() if column != chat}
        asked = [turn.text for turn in turns if turn.role == "user"]
        if asked and not columns & {"source", "src"}:
            cells["source"] = asked[-1]
        return cells | {self.text_column: turns[-1].text}

    def _row(self, record: dict[str, Any]) -> dict[str, Any]:
        row: dict[str, Any] = {key: text_of(record.get(key), key) or None for key in _TEXT_COLUMNS}
        if self._task != "prompt" and not row["reference"]:
            raise LmlangError(
                "no reference; every row needs one, in a column of that name, unless you give "
                "--task prompt"
            )
        own = row["steer_lang"] and language_label(row["steer_lang"])
        if not (own or self.lang):
            raise LmlangError("no language; add a column `lang`, or give --lang")
        if own and self.lang and match_labels([self.lang], [own])[self.lang] != own:
            found, given = with_script(own), with_script(self.lang)
            raise LmlangError(f"the language is {found}, not {given}; leave out --lang")
        doc = record.get("doc")  # which may be a number
        return row | {
            "output": row["output"] or "",
            "steer_lang": own or self.lang,
            "prompt_lang": row["prompt_lang"] and language_label(row["prompt_lang"]),
            "doc": None if doc is None else (str(doc).strip() or None),
            "condition": row["condition"] or "steered",
            "layer": _number(record.get("layer"), "layer", whole=True),
            "strength": _number(record.get("strength"), "strength"),
        }


def _number(cell: Any, column: str, whole: bool = False) -> float | None:
    """Reads a cell as a number. `1,500` is refused, since it has two readings."""
    if cell is None or not str(cell).strip():
        return None
    written = str(cell).strip()
    if re.fullmatch(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}", written):
        raise LmlangError(
            f"the {column} {written} could be {written.replace(',', '.')} or "
            f"{written.replace(',', '')}; write one of those"
        )
    try:
        number = float(written.replace(",", "."))  # spreadsheets in much of the world write 1,5
        if not abs(number) < 1e9 or (whole and not number.is_integer()):
            raise ValueError
    except ValueError:
        example = "12" if whole else "1.5"
        raise LmlangError(f"the {column} is {cell!r:.40}; write it as in {example}") from None
    return int(number) if whole else number
