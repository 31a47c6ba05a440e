"""What `lape` and `langvec` share: walking the languages of acts, densely or through an SAE."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lmlang.console import progress
from lmlang.errors import LmlangError
from lmlang.hardware import free_memory
from lmlang.sae.base import Codes, Sae
from lmlang.sae.entries import Dense
from lmlang.sae.files import layer_file, load_sae
from lmlang.steps.activations import Activations
from lmlang.store import Artifact, Draft

_TOKENS_AT_ONCE = 4096


@dataclass(frozen=True)
class Piece:
    layer: int
    lang: int  # its place among the draft's languages
    rows: np.ndarray  # the corpus row of each token
    x: Tensor
    codes: Codes  # without an SAE, the activations themselves

    def fires_by_row(self) -> tuple[np.ndarray, np.ndarray]:
        """The corpus rows here, and on how many tokens of each every unit fires."""
        starts = np.diff(self.rows, prepend=-1) != 0
        groups = torch.from_numpy(starts.cumsum() - 1).to(self.x.device)
        fires = self.codes.entries.group_sums(self.codes.values > 0, groups, int(starts.sum()))
        return self.rows[starts], fires.cpu().numpy()


def bytes_per_layer(suite: Artifact) -> int:
    return suite.bytes // len(suite.facts["layers"])


def layer_groups(layers: list[int], bytes_each: int, device: torch.device) -> list[list[int]]:
    """As few groups as fit in the free memory, with room to spare."""
    size = max(1, int(0.6 * free_memory(device)) // max(bytes_each, 1))
    return [part.tolist() for part in np.array_split(layers, -(-len(layers) // size))]


class FeatureWalk:
    """On a parallel corpus it covers only the rows common to all languages, so topic cancels."""

    def __init__(self, draft: Draft, split: str, device: str, batch_size: int | None) -> None:
        self.acts = Activations(draft.input("acts"), device, batch_size)
        self.suite = draft.input("sae") if "sae" in draft.artifact.inputs else None
        self.langs, self.layers, self.split = draft.facts["langs"], draft.facts["layers"], split
        self.rows = self.acts.common_rows(self.langs, split)
        self.offered = [self.acts.count(lang, split, self.rows) for lang in self.langs]
        self.tokens = {layer: np.zeros(len(self.langs), int) for layer in self.layers}
        if self.rows is not None:
            draft.measured["common_rows"] = len(self.rows)

    def sae(self, layer: int) -> Sae | None:
        if self.suite is None:
            return None
        return load_sae(layer_file(self.suite.path, layer), self.acts.device)

    def __iter__(self) -> Iterator[Piece]:
        size = bytes_per_layer(self.suite) if self.suite else 0
        self.acts.prepare()
        groups = layer_groups(self.layers, size, self.acts.device)
        with progress("reading tokens", sum(self.offered) * len(groups)) as advance:
            for group in groups:
                saes = {layer: self.sae(layer) for layer in group}
                for at, lang in enumerate(self.langs):
                    for chunk in self.acts.chunks(lang, self.split, group, rows=self.rows):
                        for layer, sae in saes.items():
                            rows = chunk.rows[chunk.usual[layer].cpu().numpy()]
                            yield from self._pieces(layer, at, rows, chunk.at(layer), sae)
                        advance(len(chunk))
                saes.clear()  # or two groups' SAEs would be held at once
        if not all(counts.all() for counts in self.tokens.values()):
            raise LmlangError("every token of a language was left out; cache more rows")

    def _pieces(
        self, layer: int, lang: int, rows: np.ndarray, tokens: Tensor, sae: Sae | None
    ) -> Iterator[Piece]:
        self.tokens[layer][lang] += len(rows)
        for start in range(0, len(rows), _TOKENS_AT_ONCE):
            part = slice(start, start + _TOKENS_AT_ONCE)
            x = tokens[part]
            with torch.no_grad():
                codes = sae.encode(x) if sae else Codes(Dense(), x, x)
            yield Piece(layer, lang, rows[part], x, codes)
