"""How often the features that were found fire in each language, and where they fire most."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from heapq import nlargest

import torch
from torch import Tensor

from lmlang.artifacts.activations import Activations, Chunk
from lmlang.console import progress
from lmlang.engine.views import Row
from lmlang.hardware import Downloads, to_device
from lmlang.models.vocabulary import Vocabulary
from lmlang.sae.base import Sae

_EXAMPLES = 2  # for each feature and language
_CONTEXT_CHARACTERS = 24  # on each side of an example's token
_TOKENS_AT_ONCE = 1024


def rates_and_examples(
    acts: Activations,
    vocabulary: Vocabulary,
    saes: Mapping[int, Sae],
    features: Mapping[int, list[int]],
    langs: Sequence[str],
    limit: int,
) -> tuple[list[Row], list[Row]]:
    """The rows of `feature_rates` and of `feature_examples`, from `limit` test tokens a language.

    `saes` and `features` are by layer.
    """
    rates: list[Row] = []
    examples: list[Row] = []
    columns = {
        layer: to_device(torch.tensor(some, dtype=torch.int64), acts.device)
        for layer, some in features.items()
    }
    total = sum(min(limit, acts.count(lang, "test")) for lang in langs)
    with progress("finding examples", total) as advance:
        for lang in langs:
            tally, downloads = _Tally(vocabulary), Downloads()
            for chunk in acts.chunks(lang, "test", list(saes), limit=limit):
                for layer, sae in saes.items():
                    parts = chunk.at(layer).split(_TOKENS_AT_ONCE)
                    codes = torch.cat([sae.encode(x).matrix()[:, columns[layer]] for x in parts])
                    downloads.send(partial(tally.add, chunk, layer, features[layer]), codes)
                advance(len(chunk))
            downloads.finish()
            for (layer, feature), count in tally.fires.items():
                labels, tokens = (
                    {"layer": layer, "feature": feature, "lang": lang},
                    tally.tokens[layer],
                )
                rates.append(labels | {"rate": count / tokens, "tokens": tokens})
                candidates = tally.candidates[layer, feature]
                best = nlargest(_EXAMPLES, candidates, lambda row: row["activation"])
                examples += [labels | example for example in best]
    return rates, examples


class _Tally:
    """What has been seen of the features in one language."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self.tokens: Counter[int] = Counter()  # by layer
        self.fires: Counter[tuple[int, int]] = Counter()  # by layer and feature
        self.candidates: dict[tuple[int, int], list[Row]] = defaultdict(list)

    def add(self, chunk: Chunk, layer: int, features: list[int], codes: Tensor) -> None:
        """`codes` is (tokens, features), on the host, for the tokens of `chunk.at(layer)`."""
        self.tokens[layer] += len(codes)
        for feature, column in zip(features, codes.T, strict=True):
            self.fires[layer, feature] += int((column > 0).sum())
            self.candidates[layer, feature] += _strongest(column, chunk, layer, self._vocabulary)


def _strongest(column: Tensor, chunk: Chunk, layer: int, vocabulary: Vocabulary) -> Iterator[Row]:
    """The tokens of `chunk.at(layer)` on which one feature fires most, with the text around."""
    top = column.topk(min(_EXAMPLES, int((column > 0).sum())))
    places = chunk.places[chunk.counted(layer)][top.indices.numpy()]
    for activation, (sequence, position) in zip(top.values.tolist(), places, strict=True):
        tokens = chunk.sequences[sequence].tokens.tolist()
        before, token, after = vocabulary.around(tokens, position, _CONTEXT_CHARACTERS)
        yield {"activation": activation, "before": before, "token": token, "after": after}
