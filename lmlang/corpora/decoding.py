"""From a file's name and bytes to its lines of text."""

import bz2
import gzip
import io
import json
import lzma
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath
from typing import IO, Any

from lmlang.errors import LmlangError, first_line

MAX_LINE = 50_000_000  # characters; the longest books in web corpora have a few million
_UNDECODED = re.compile("[\ud800-\udfff]")
_COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst")


def unpacked_name(name: str) -> PurePath:
    path = PurePath(name)
    return path.with_suffix("") if path.suffix.lower() in _COMPRESSIONS else path


@contextmanager
def unpacked(file: IO[bytes], name: str) -> Iterator[Any]:
    import pyarrow as pa

    def zstd(packed: IO[bytes]) -> Any:
        return pa.CompressedInputStream(packed, "zstd")

    openers: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zst": zstd}
    opener = openers.get(PurePath(name).suffix.lower())
    try:
        yield opener(file) if opener else file
    except (OSError, EOFError, zlib.error, lzma.LZMAError, pa.ArrowException) as error:
        raise LmlangError(
            f"cannot read {name} ({first_line(error)[:120]}); "
            "check that it is complete, and is what its name says"
        ) from error


def lines(file: Any, name: str, encoding: str | None) -> Iterator[str]:
    """With their endings. Only LF, CRLF and CR end a line: U+2028 and the like are text."""
    buffered = io.BufferedReader(file)
    encoding = encoding or json.detect_encoding(buffered.peek(4)[:4])
    # Bad bytes become surrogates, so that the line they are in can be named.
    text = io.TextIOWrapper(buffered, encoding, errors="surrogateescape", newline="")
    number = 0
    try:
        while line := text.readline(MAX_LINE + 1):
            if len(line) > MAX_LINE:
                raise LmlangError(
                    f"{name}, line {number + 1}: over {MAX_LINE:,} characters; split the line"
                )
            if "\0" in line:
                raise LmlangError(
                    f"{name}, line {number + 1}: a NUL character; remove it, "
                    "or name the file's encoding, as in --encoding utf-16-le"
                )
            if _UNDECODED.search(line):
                raise UnicodeError
            number += 1
            yield line.removeprefix("\ufeff")  # joined files have one at each joint
    except UnicodeError:
        raise LmlangError(
            f"{name}, line {number + 1}: not {encoding.removesuffix('-sig')} text; "
            "save it as UTF-8, or name its encoding, as in --encoding cp1252"
        ) from None
