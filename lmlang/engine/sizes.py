"""How large models and texts are, found without loading weights or downloading text."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from lmlang.artifacts.facts import CorpusFacts
from lmlang.models.locate import ModelRef
from lmlang.store import Artifact

BYTES_PER_TOKEN = 3  # of UTF-8: some 4.5 for English, and 2 for scripts that a model barely knows


@dataclass(frozen=True)
class ModelSize:
    """The sizes from which a model's cost is estimated.

    Attributes:
        parameters: The number of all its parameters.
        block: The number of parameters in one block, on average.
        depth: The number of blocks.
        d: The size of the residual stream.
        neurons: The number of neurons in the widest MLP.
        vocabulary: The number of tokens.
        kv_cache_width: How many numbers the KV cache holds per token and block.
    """

    parameters: int
    block: float
    depth: int
    d: int
    neurons: int
    vocabulary: int
    kv_cache_width: int


@cache
def model_size(ref: ModelRef) -> ModelSize:
    import numpy as np

    from lmlang.models.load import load_skeleton
    from lmlang.models.model import LanguageModel

    module = load_skeleton(ref)
    model, config = LanguageModel(module), module.config.get_text_config()
    blocks, d = model.blocks, model.width
    # Layers may differ in their neurons, which some configurations give as a list.
    neurons = [
        getattr(layer, "intermediate_size", None) or getattr(layer, "d_ff", None) or 4 * d
        for layer in config.per_layer_config
    ]
    return ModelSize(
        parameters=module.num_parameters(),
        block=sum(parameter.numel() for parameter in blocks.parameters()) / len(blocks),
        depth=len(blocks),
        d=d,
        neurons=int(np.max(neurons)),
        vocabulary=config.vocab_size,
        kv_cache_width=model.kv_cache_width,
    )


@dataclass(frozen=True)
class TextSize:
    """How much text one language has in one split: its rows, and a row's mean length in tokens."""

    rows: float
    length: float

    def sample(self, tokens: float | None = None, rows: float | None = None) -> float:
        """How many tokens are read when at most this many tokens, or rows, are asked for."""
        rows_read = min(rows or math.inf, self.rows)
        return min(rows_read * self.length, tokens or math.inf)


TextSizes = dict[tuple[str, str], TextSize]  # by language and split


class Texts:
    """The sizes of corpora, as `texts[corpus]`, each worked out once.

    A finished corpus is measured. `planned_sizes` estimates one that is not made yet.
    """

    def __init__(self, planned_sizes: Callable[[Artifact], TextSizes]) -> None:
        self._planned_sizes = planned_sizes
        self._known: dict[str, TextSizes] = {}

    def __getitem__(self, corpus: Artifact) -> TextSizes:
        if corpus.id not in self._known:
            sizes = _stored_sizes if corpus.files else self._planned_sizes
            self._known[corpus.id] = sizes(corpus)
        return self._known[corpus.id]


def _stored_sizes(corpus: Artifact) -> TextSizes:
    splits = CorpusFacts.of(corpus).splits
    return {
        (lang, split): _stored_size(corpus, lang, split)
        for split in splits
        for lang in splits[split]
    }


def _stored_size(corpus: Artifact, lang: str, split: str) -> TextSize:
    """The length of a row is estimated from the first few."""
    import pyarrow.compute as pc

    from lmlang.artifacts.corpus import texts_of

    head = texts_of(corpus, lang, split).head(256, ["text"])
    length = pc.mean(pc.binary_length(head["text"])).as_py() / BYTES_PER_TOKEN
    return TextSize(corpus.measured["rows"][lang][split], length)
