"""A file of any format as numbered records, on this machine or streamed."""

import io
import json
import random
from collections.abc import Iterator
from typing import IO, Any

from lmlang.corpora.decoding import lines, unpacked, unpacked_name
from lmlang.corpora.delimited import delimited_records
from lmlang.corpora.source import Reading
from lmlang.errors import LmlangError

Records = Iterator[tuple[int, dict[str, Any]]]  # by line; a blank line is an empty record

FORMATS = {
    ".txt": "text", ".text": "text", ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl",
    ".csv": "csv", ".tsv": "tsv", ".tab": "tsv", ".parquet": "parquet", ".arrow": "arrow",
}  # fmt: skip


def format_of(name: str) -> str | None:
    return FORMATS.get(unpacked_name(name).suffix.lower())


def records(
    file: IO[bytes], name: str, format_: str, reading: Reading, rng: random.Random | None = None
) -> Records:
    """With `rng`, a Parquet file's row groups come in a random order."""
    with unpacked(file, name) as content:
        if format_ == "parquet":
            yield from _parquet(file if content is file else io.BytesIO(content.read()), rng)
        elif format_ == "arrow":
            import pyarrow as pa

            batches = pa.ipc.open_stream(content)
            yield from enumerate((row for batch in batches for row in batch.to_pylist()), 1)
        elif format_ == "text":
            yield from _text(lines(content, name, reading.encoding), name, reading)
        elif format_ == "jsonl":
            yield from _jsonl(lines(content, name, reading.encoding), name)
        else:
            usual = "," if format_ == "csv" else "\t"
            yield from delimited_records(
                lines(content, name, reading.encoding), name, usual, reading
            )


def _text(source: Iterator[str], name: str, reading: Reading) -> Records:
    first: dict[str, int] = {}
    for number, line in enumerate(source, 1):
        first.setdefault(line[-1:], number)
        if "\r" in first and "\n" in first:  # either reading could shift a parallel set
            raise LmlangError(
                f"{name}, line {first[chr(13)]}: a lone carriage return, where other lines end "
                "in a line feed; remove it, or make it a line feed"
            )
        yield number, {reading.text_column or "text": line}


def _jsonl(source: Iterator[str], name: str) -> Records:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(record := dict(pairs)) < len(pairs):
            raise ValueError("a key is given twice")
        return record

    decode = json.JSONDecoder(object_pairs_hook=unique).decode
    for number, line in enumerate(source, 1):
        try:
            record = decode(line) if line.strip() else {}
            if not isinstance(record, dict):
                raise ValueError("not an object")
        except (ValueError, RecursionError) as error:
            raise LmlangError(
                f"{name}, line {number}: {getattr(error, 'msg', error)}; "
                "write one JSON object on each line"
            ) from None
        yield number, record


def _parquet(file: IO[bytes], rng: random.Random | None) -> Records:
    import pyarrow.parquet as pq

    # Buffered, so that the start of a huge row group can be read without the rest.
    parquet = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
    groups, first = [], 1
    for index in range(parquet.num_row_groups):
        groups.append((index, first))
        first += parquet.metadata.row_group(index).num_rows
    if rng:
        rng.shuffle(groups)
    for index, first in groups:
        batches = parquet.iter_batches(1024, [index], use_threads=False)
        yield from enumerate((row for batch in batches for row in batch.to_pylist()), first)
