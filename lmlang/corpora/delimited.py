"""CSV and TSV."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from lmlang.console import note
from lmlang.corpora.columns import is_header
from lmlang.corpora.decoding import MAX_LINE
from lmlang.corpora.source import Reading
from lmlang.errors import LmlangError

_HEADER_WITHIN = 20
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')


def delimited_records(
    lines: Iterator[str], name: str, usual: str, reading: Reading
) -> Iterator[tuple[int, dict[str, Any]]]:
    csv.field_size_limit(MAX_LINE)
    top = list(islice(lines, _HEADER_WITHIN))
    start, delimiter, header = _header(top, name, usual, reading)
    lines = chain(top[start + 1 :], lines)
    quoted = reading.quoting != "none"
    if delimiter == "\t" and reading.quoting == "auto" and '"' not in top[start]:
        body = list(lines)
        quoted, lines = _uses_quotes(body, name, start + 2), iter(body)
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(
        lines, delimiter=delimiter, quoting=quoting, strict=True, skipinitialspace=True
    )
    remedy = "--quoting none if quotes are text" if quoted else "--quoting csv if cells are quoted"
    width = max(index for index, cell in enumerate(header, 1) if cell)
    number = start + 2
    try:
        for cells in reader:
            if not "".join(cells).strip():
                yield number, {}
            elif len(cells) < width or any(cell.strip() for cell in cells[len(header) :]):
                raise csv.Error(f"{len(cells)} cells where the header has {width}")
            elif width == 1 or [cell.strip() for cell in cells] != header:  # joined files repeat it
                yield number, {key: cell for key, cell in zip(header, cells, strict=False) if key}
            number = start + 2 + reader.line_num
    except csv.Error as error:
        raise LmlangError(f"{name}, line {number}: {error}; mend it, or give {remedy}") from None


def _header(top: list[str], name: str, usual: str, reading: Reading) -> tuple[int, str, list[str]]:
    """The first line that names columns of text, if only a title is above it."""
    for index, line in enumerate(top):
        delimiter = usual
        with suppress(csv.Error):  # a single column has none
            delimiter = csv.Sniffer().sniff(line.replace('"', ""), ",;\t|").delimiter
        *above, cells = (
            [cell.strip() for cell in next(csv.reader([one], delimiter=delimiter))]
            for one in top[: index + 1]
        )
        named = [cell.casefold() for cell in cells if cell]
        if not is_header([cell for cell in cells if cell], reading.text_column):
            continue
        if any(sum(map(bool, row)) >= max(len(named), 2) for row in above):
            break
        if twice := [cell for cell in named if named.count(cell) > 1]:
            raise LmlangError(f"{name}, line {index + 1}: two columns are '{twice[0]}'; rename one")
        if any(map(any, above)):
            note(f"{name}: the header is line {index + 1}; what is above it is taken as a title")
        return index, delimiter, cells
    raise LmlangError(
        f"{name}, line 1: no header names a column '{reading.text_column or 'text'}' or two "
        "languages; add one, or name the column with --text-column"
    )


def _uses_quotes(body: list[str], name: str, first: int) -> bool:
    """Corpora write TSV with no quoting, and spreadsheets with that of CSV."""
    opening = [
        (number, _QUOTED.fullmatch(cell))
        for number, line in enumerate(body, first)
        for cell in line.rstrip("\r\n").split("\t")
        if cell.startswith('"')
    ]
    insides = [match[1] for _, match in opening if match]
    if not opening or len(insides) < len(opening):
        return False
    if any('""' in inside for inside in insides):
        return True
    if all("," in inside or ";" in inside for inside in insides):
        raise LmlangError(
            f"{name}, line {opening[0][0]}: the quotes around a cell may be text or a "
            "spreadsheet's; give --quoting none to keep them, or --quoting csv"
        )
    return False
