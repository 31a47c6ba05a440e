"""CSV and TSV, and the header of any table."""

import csv
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from lmlang.console import note
from lmlang.corpora.columns import column_key, is_header
from lmlang.corpora.decoding import MAX_LINE, OnBad, refuse
from lmlang.corpora.source import Reading
from lmlang.errors import LmlangError

HEADER_WITHIN = 20  # the lines at the top in which a header is looked for
_QUOTES_JUDGED_ON = 1000  # lines
Rows = Iterator[tuple[int, list[str]]]  # the line on which each row starts, and its cells


def delimited_records(
    lines: Iterator[str],
    name: str,
    default_delimiter: str,
    reading: Reading,
    on_bad: OnBad = refuse,
) -> Iterator[tuple[int, dict[str, Any]]]:
    """The rows of a CSV or TSV file below its header, each with its line's number."""
    csv.field_size_limit(MAX_LINE)
    top = list(islice(lines, HEADER_WITHIN))
    start, delimiter, header = _header(top, name, default_delimiter, reading)
    body = chain(top[start + 1 :], lines)
    first_line = start + 2  # the body's, counting from 1
    if delimiter == "\t" and reading.quoting == "auto" and '"' not in top[start]:
        rows = _tsv_rows(body, name, first_line)
    else:
        rows = _rows(body, name, first_line, delimiter, quoted=reading.quoting != "none")
    yield from table_records(header, rows, name, on_bad)


def table_records(
    header: list[str], rows: Rows, name: str, on_bad: OnBad = refuse
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Names each row's cells after the header's. A blank row becomes an empty record."""
    width = max(index for index, cell in enumerate(header, 1) if cell)
    for number, cells in rows:
        if not "".join(cells).strip():
            yield number, {}
        elif len(cells) < width or any(cell.strip() for cell in cells[len(header) :]):
            on_bad(_malformed(name, number, f"{len(cells)} cells where the header has {width}"))
        elif width == 1 or [cell.strip() for cell in cells] != header:
            # A repeat of the header, as in concatenated files, is passed over.
            yield number, {key: cell for key, cell in zip(header, cells, strict=False) if key}


def _rows(lines: Iterable[str], name: str, first: int, delimiter: str, quoted: bool) -> Rows:
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(
        lines, delimiter=delimiter, quoting=quoting, strict=True, skipinitialspace=True
    )
    number = first
    try:
        for cells in reader:
            yield number, cells
            number = first + reader.line_num
    except csv.Error as error:
        raise _malformed(name, number, error) from None


def _tsv_rows(lines: Iterator[str], name: str, first: int) -> Rows:
    """Corpora write TSV with no quoting, and spreadsheets with that of CSV.

    The two read alike until a cell opens with a quote. The lines from there on tell them apart.
    """
    for number, line in enumerate(lines, first):
        if '\t"' not in f"\t{line}":
            yield from _rows([line], name, number, "\t", quoted=False)
            continue
        sample = [line, *islice(lines, _QUOTES_JUDGED_ON)]
        quoted = _has_csv_quoting(sample, f"{name}, line {number}")
        yield from _rows(chain(sample, lines), name, number, "\t", quoted)


def _has_csv_quoting(sample: list[str], where: str) -> bool:
    """Not if a line is invalid as CSV; yes if quotes are doubled inside cells; else unknown."""
    try:
        rows = [next(csv.reader([line], "excel-tab", strict=True)) for line in sample]
    except csv.Error:
        return False
    if '""' in "".join(sample) and any('"' in cell for row in rows for cell in row):
        return True
    raise LmlangError(
        f"{where}: the quotes around a cell may be text or a "
        "spreadsheet's; give --quoting none to keep them, or --quoting csv"
    )


def _malformed(name: str, number: int, cause: object) -> LmlangError:
    return LmlangError(
        f"{name}, line {number}: {cause}; mend it, or give --quoting none if quotes are text "
        "and --quoting csv if they enclose cells"
    )


def _header(
    top: list[str], name: str, default_delimiter: str, reading: Reading
) -> tuple[int, str, list[str]]:
    """The header's line, delimiter and cells. Each line in turn suggests the delimiter."""
    for index, line in enumerate(top):
        delimiter = default_delimiter
        with suppress(csv.Error):  # a single column has none
            delimiter = csv.Sniffer().sniff(line.replace('"', ""), ",;\t|").delimiter
        rows = [next(csv.reader([one], delimiter=delimiter)) for one in top[: index + 1]]
        if _names_text(rows[-1], reading):
            if find_header(rows, name, reading) != index:
                break
            return index, delimiter, [cell.strip() for cell in rows[-1]]
    raise no_header(name, reading)


def _names_text(cells: list[str], reading: Reading) -> bool:
    if reading.synonyms:
        return any(column_key(cell) in reading.synonyms for cell in cells)
    return is_header([cell.strip() for cell in cells if cell.strip()], reading.text_column)


def find_header(top: list[list[str]], name: str, reading: Reading) -> int | None:
    """The index of the first row that names columns of text, if only a title is above it."""
    index = next((at for at, cells in enumerate(top) if _names_text(cells, reading)), None)
    if index is None:
        return None
    *above, named = (
        [cell.strip().casefold() for cell in row if cell.strip()] for row in top[: index + 1]
    )
    # A row that is as wide as the header is data, and not a title.
    if any(len(row) >= max(len(named), 2) for row in above):
        return None
    if twice := [cell for cell in named if named.count(cell) > 1]:
        raise LmlangError(f"{name}, line {index + 1}: two columns are '{twice[0]}'; rename one")
    if any(above):
        note(f"{name}: the header is line {index + 1}; what is above it is taken as a title")
    return index


def no_header(name: str, reading: Reading) -> LmlangError:
    if reading.synonyms:
        return LmlangError(
            f"{name}, line 1: no header names a column '{reading.text_column}'; add one"
        )
    return LmlangError(
        f"{name}, line 1: no header names a column '{reading.text_column or 'text'}' or two "
        "languages; add one, or name the column with --text-column"
    )
