"""Large monolingual data sets, read in a seeded order and only as far as needed."""

from __future__ import annotations

import ast
import random
import re
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from math import ceil
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any

from lmlang.console import note, progress
from lmlang.corpora.columns import SPLITS, columns_of, text_of
from lmlang.corpora.formats import format_of, records
from lmlang.corpora.hub import Repo
from lmlang.corpora.source import Outline, Reading, texts_table
from lmlang.errors import LmlangError, listing

if TYPE_CHECKING:
    import pyarrow as pa

# These two decide the order, so a change to either needs a new version of the step.
OPEN_FILES = 8
WINDOW = 8192  # documents shuffled together, and written together
MOST_BYTES_WITHOUT_LIMIT = 5 * 10**9

_NOT_DATA = re.compile(r"(.*/)?(\.|readme|licen[cs]e|dataset_(info|dict)|state\.json).*", re.I)
Documents = Generator[tuple[str, str], None, None]  # name and text


@dataclass
class Streamed:
    repo: Repo
    prefixes: dict[str, str]  # by language, what the paths of its files start with
    reading: Reading
    any_layout: bool = False  # known to hold one language, however its folders are named
    quoted_lists: bool = False  # a text may be a Python list of paragraphs, written out

    def identity(self) -> Any:
        return [self.repo.identity(), self.prefixes]

    @cached_property
    def shards(self) -> dict[str, dict[str, dict[str, int]]]:
        """Sizes by language, split and path."""
        return {lang: self._shards(prefix) for lang, prefix in self.prefixes.items()}

    def _shards(self, prefix: str) -> dict[str, dict[str, int]]:
        by_name: dict[str | None, dict[str, int]] = {}
        subsets = set()
        for path, size in self.repo.files(prefix.rpartition("/")[0]).items():
            if path.startswith(prefix) and format_of(path) and not _NOT_DATA.fullmatch(path):
                words = reversed(re.split("[^a-z]+", path.lower()))
                by_name.setdefault(next((w for w in words if w in SPLITS), None), {})[path] = size
                folders = PurePosixPath(path).parts[:-1]
                subsets.add("/".join(name for name in folders if name not in (*SPLITS, "data")))
        if len(subsets) > 1 and not self.any_layout:
            raise LmlangError(
                f"{self.repo.name} has several subsets ({listing(sorted(subsets), 8)}); "
                f"choose one, as in {self.repo.name}:{max(subsets)}/"
            )
        test = by_name.pop("test", {}) | by_name.pop("devtest", {})
        train = by_name.get("train") or {p: n for s in by_name.values() for p, n in s.items()}
        if not train and not test:
            raise LmlangError(
                f"{self.repo.name} has no text, JSONL, CSV, TSV, Parquet or Arrow files at "
                f"'{prefix or '/'}'; check the language or the path"
            )
        return {"train": train, "test": test}

    def origin(self) -> str:
        return "@".join(self.repo.identity())

    def outline(self) -> Outline:
        return Outline(tuple(sorted(self.prefixes)), parallel=False)

    def splits(self, lang: str, limit: int | None, holdout: float) -> list[str]:
        train, test = self.shards[lang].values()
        size = sum(train.values()) + sum(test.values())
        if limit is None and size > MOST_BYTES_WITHOUT_LIMIT:
            raise LmlangError(
                f"{self.repo.name} has {size / 1e9:,.0f} GB of {lang}; "
                "say how many documents to take, as in --limit 100k"
            )
        if not train or not test:
            share = holdout if train else 1
            wanted = {"train": share < 1, "test": share == 1 or (share > 0 and limit != 1)}
        else:
            wanted = {split: count != 0 for split, count in _quotas(limit, holdout).items()}
        return [split for split in wanted if wanted[split]]

    def stream(self, lang: str, limit: int | None, holdout: float, seed: int) -> Iterator[pa.Table]:
        shards = {split: list(paths) for split, paths in self.shards[lang].items() if paths}
        quotas = _quotas(limit, holdout) if len(shards) == 2 else dict.fromkeys(shards, limit)
        done = 0
        with ExitStack() as stack:
            advance = stack.enter_context(progress(f"{self.repo.name}, {lang}", limit or 0))
            for split, quota in quotas.items():
                rng = random.Random(f"{seed} {lang} {split}")
                documents = stack.enter_context(closing(self._shuffled(shards[split], rng)))
                chosen = islice(documents, quota)
                while piece := list(islice(chosen, WINDOW)):
                    rows = range(done, done + len(piece))
                    splits = [split if "test" in shards else _split(row, holdout) for row in rows]
                    docs, texts = zip(*piece, strict=True)
                    yield texts_table(texts, rows, docs, ["text"] * len(piece), splits)
                    done += len(piece)
                    advance(len(piece))
        if limit and done < limit:
            note(f"{self.repo.name} gave {done:,} of the {limit:,} {lang} documents", "yellow")

    def _shuffled(self, paths: list[str], rng: random.Random) -> Documents:
        """The order does not depend on how much is taken, so a small sample starts a large one."""
        waiting = deque(rng.sample(paths, len(paths)))
        reading: deque[Documents] = deque()
        try:
            while waiting or reading:
                window: list[tuple[str, str]] = []
                while len(window) < WINDOW and (waiting or reading):
                    while waiting and len(reading) < OPEN_FILES:
                        reading.append(self._documents(waiting.popleft(), rng))
                    if document := next(reading[0], None):
                        window.append(document)
                        reading.rotate(-1)
                    else:
                        reading.popleft()
                rng.shuffle(window)
                yield from window
        finally:
            for documents in reading:
                documents.close()

    def _documents(self, path: str, rng: random.Random) -> Documents:
        name, wanted = f"{self.repo.name}/{path}", self.reading.text_column
        with self.repo.open(path) as file:
            for number, record in records(file, name, str(format_of(path)), self.reading, rng):
                if not record:
                    continue
                try:
                    if not (column := columns_of(tuple(record), wanted).named.get("text")):
                        raise LmlangError(
                            f"no column is '{wanted or 'text'}'; "
                            f"give --text-column, one of {listing(record)}"
                        )
                    text = text_of(record[column], column)
                except LmlangError as error:
                    raise LmlangError(f"{name}, line {number}: {error}") from None
                if text := _joined(text) if self.quoted_lists else text:
                    yield f"{path}:{number}", text


def _joined(text: str) -> str:
    if text.startswith(("['", '["')):
        with suppress(ValueError, SyntaxError, TypeError):  # then it is prose
            return "\n".join(ast.literal_eval(text)).strip()
    return text


def _split(position: int, holdout: float) -> str:
    """Evenly through the shuffled stream. The second document is held out, so both splits exist."""
    held = ceil(position * holdout) > ceil((position - 1) * holdout)
    return "test" if held else "train"


def _quotas(limit: int | None, holdout: float) -> dict[str, int | None]:
    """How a limit is shared between a source's own splits."""
    if limit is None:
        return {"train": None, "test": None}
    test = limit if holdout == 1 else ceil((limit - 1) * holdout)
    return {"train": limit - test, "test": test}
