"""What `lape` and `langvec` share: a pass over each language's activations, or their SAE codes."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Protocol

import numpy as np
import torch
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from torch import Tensor

from lmlang.artifacts.activations import Activations
from lmlang.artifacts.facts import ContrastFacts
from lmlang.artifacts.suite import Suite
from lmlang.console import progress
from lmlang.errors import LmlangError
from lmlang.hardware import free_memory
from lmlang.limits import LAYERS_MEMORY_SHARE
from lmlang.models.shared_passes import make_room
from lmlang.sae.base import Codes, Sae
from lmlang.sae.entries import Dense
from lmlang.store import Draft
from lmlang.store.files import replacing

_TOKENS_AT_ONCE = 4096


@dataclass(frozen=True)
class Piece:
    """Some consecutive tokens of one language at one layer, without outliers. Only read them."""

    rows: np.ndarray  # (tokens,): the corpus row of each
    x: Tensor  # (tokens, width): their activations
    codes: Codes  # without an SAE, the activations themselves


class Accumulator(Protocol):
    """Adds up what a step needs to know of one language at one layer."""

    def add(self, piece: Piece) -> None: ...

    def totals(self) -> dict[str, np.ndarray]: ...


def layer_groups(layers: list[int], bytes_each: int, device: torch.device) -> list[list[int]]:
    """Splits layers into as few groups as each fit in the free memory, with room to spare."""
    make_room(len(layers) * bytes_each / LAYERS_MEMORY_SHARE, device)
    room = int(LAYERS_MEMORY_SHARE * free_memory(device))
    layers_at_once = max(1, room // max(bytes_each, 1))
    groups = math.ceil(len(layers) / layers_at_once)
    return [part.tolist() for part in np.array_split(layers, groups)]


class FeatureWalk:
    """Passes every token of a draft's languages and layers to an accumulator.

    On a parallel corpus it reads only the rows that all languages have, so that they differ in
    nothing but language. Each language's totals go to a file in the draft's work folder. That lets
    separate processes take a language each, and a later process resume.

    Attributes:
        rows: The corpus rows that are read, or None for all.
        token_counts: How many tokens each language has in those rows, outliers included.
    """

    def __init__(
        self,
        draft: Draft,
        split: str,
        device: str,
        batch_size: int | None,
        accumulator: Callable[[], Accumulator],
    ) -> None:
        facts = ContrastFacts.of(draft)
        self.langs, self.layers, self.split = facts.langs, facts.layers, split
        self.acts = Activations(draft.input("acts"), device, batch_size)
        self.suite = Suite(draft.input("sae")) if facts.sae else None
        self.rows = self.acts.common_rows(self.langs, split)
        self.token_counts = {lang: self.acts.count(lang, split, self.rows) for lang in self.langs}
        self.new_accumulator = accumulator
        self._files = {lang: draft.work / f"{lang}.safetensors" for lang in self.langs}
        if self.rows is not None:
            draft.measured["common_rows"] = len(self.rows)

    def bytes_per_layer(self) -> int:
        """The memory that each layer of a pass takes: its SAE's, and that of any large totals."""
        return self.suite.bytes_per_layer if self.suite else 0

    def sae(self, layer: int) -> Sae | None:
        return self.suite.load_layer(layer, self.acts.device) if self.suite else None

    def totals(self, name: str, layer: int) -> np.ndarray:
        """(languages, ...): one of the accumulator's totals, or `tokens`. Call `cover` first."""
        files = (safe_open(path, "np") for path in self._files.values())
        return np.array([file.get_tensor(f"{layer}.{name}") for file in files])

    def left_out(self, layer: int) -> np.ndarray:
        """(languages,): how many tokens were outliers."""
        return np.array(list(self.token_counts.values())) - self.totals("tokens", layer)

    def cover(self, langs: Sequence[str]) -> None:
        """Computes those totals of these languages that no process has saved yet."""
        cover_together([self], langs)

    def missing_layers(self, lang: str) -> set[int]:
        """The layers whose totals of a language are not saved."""
        path = self._files[lang]
        saved = safe_open(path, "np").keys() if path.exists() else []
        return {layer for layer in self.layers if f"{layer}.tokens" not in saved}

    def save(self, lang: str, by_layer: dict[int, dict[str, Any]]) -> None:
        """Adds some layers' totals to a language's file."""
        saved = load_file(self._files[lang]) if self._files[lang].exists() else {}
        for layer, totals in by_layer.items():
            for name, total in totals.items():
                saved[f"{layer}.{name}"] = np.asarray(total, order="C")
        with replacing(self._files[lang]) as path:
            save_file(saved, path)


_Saes = dict[tuple[int, FeatureWalk], Sae | None]  # by layer and walk


def cover_together(walks: Sequence[FeatureWalk], langs: Sequence[str]) -> None:
    """`cover` for walks that differ only in their SAEs and layers, from one pass over the tokens.

    Where the SAEs do not all fit in memory, there is a pass for each group of neighbouring layers.
    """
    missing = {
        lang: {(layer, walk) for walk in walks for layer in walk.missing_layers(lang)}
        for lang in langs
    }
    undone = set().union(*missing.values())
    if not undone:
        return
    first = walks[0]
    first.acts.prepare()
    parts = sorted(undone, key=lambda part: (part[0], walks.index(part[1])))
    bytes_each = max(walk.bytes_per_layer() for walk in walks)
    passes = []
    for numbers in layer_groups(list(range(len(parts))), bytes_each, first.acts.device):
        group = [parts[number] for number in numbers]
        passes.append((group, [lang for lang in langs if missing[lang].intersection(group)]))
    total = sum(first.token_counts[lang] for _, unfinished in passes for lang in unfinished)
    with progress("reading tokens", total) as advance:
        for group, unfinished in passes:
            saes = {(layer, walk): walk.sae(layer) for layer, walk in group}
            for lang in unfinished:
                _cover(first, lang, saes, advance)
            saes.clear()  # or two groups' SAEs would be held at once


def _cover(reader: FeatureWalk, lang: str, saes: _Saes, advance: Callable[[int], None]) -> None:
    """Reads one language's tokens through `reader`, and saves the totals of every walk."""
    accumulators = {(layer, walk): walk.new_accumulator() for layer, walk in saes}
    layers = sorted({layer for layer, _ in saes})
    tokens: Counter[int] = Counter()  # by layer
    for chunk in reader.acts.chunks(lang, reader.split, layers, rows=reader.rows):
        for layer, at_layer in groupby(saes, key=lambda part: part[0]):
            rows, x = chunk.rows[chunk.counted(layer)], chunk.at(layer)
            tokens[layer] += len(rows)
            for part in at_layer:
                for piece in _pieces(rows, x, saes[part]):
                    accumulators[part].add(piece)
        advance(len(chunk))
    if not all(tokens[layer] for layer in layers):
        raise LmlangError("every token of a language was left out; cache more rows")
    totals: dict[FeatureWalk, dict[int, dict[str, Any]]] = defaultdict(dict)
    for (layer, walk), accumulator in accumulators.items():
        totals[walk][layer] = {**accumulator.totals(), "tokens": tokens[layer]}
    for walk, by_layer in totals.items():
        walk.save(lang, by_layer)


def _pieces(rows: np.ndarray, tokens: Tensor, sae: Sae | None) -> Iterator[Piece]:
    for start in range(0, len(rows), _TOKENS_AT_ONCE):
        part = slice(start, start + _TOKENS_AT_ONCE)
        x = tokens[part]
        with torch.no_grad():
            codes = sae.encode(x) if sae else Codes(Dense(), x, x)
        yield Piece(rows[part], x, codes)
