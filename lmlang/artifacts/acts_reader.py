"""Activations for a researcher's own code: tensors, with the token and sentence of each row."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from lmlang.artifacts.activations import Activations, Chunk
from lmlang.artifacts.corpus import rows_of
from lmlang.artifacts.reader import Reader
from lmlang.errors import LmlangError, listing

if TYPE_CHECKING:
    from lmlang.models.vocabulary import Vocabulary


class TokenActivations(NamedTuple):
    """One layer's activations on some tokens. It unpacks as `values, tokens`.

    Attributes:
        values: A float32 tensor of (tokens, width).
        tokens: A pyarrow table that describes each row of `values`. Its columns are:
            `token` and `token_id`: the token as readable text, and its id in the vocabulary.
            `text`, `row` and `doc`: its sentence, and that sentence's row and document in the
            corpus. In a parallel corpus, translations of each other have the same `row`.
            `sequence` and `position`: the model input that it was in, counted among those of its
            language and split in the table `sequences`, and its index in that input.
            `outlier`: whether its norm is over ten times the median of its sequence.
    """

    values: Tensor
    tokens: pa.Table

    @property
    def outliers(self) -> Tensor:
        """The column `outlier` as a mask for `values`."""
        return torch.tensor(self.tokens["outlier"].to_numpy(), device=self.values.device)

    def without_outliers(self) -> TokenActivations:
        """Only the tokens that lmlang's own steps count."""
        tokens = self.tokens.filter(pc.invert(self.tokens["outlier"]))
        return TokenActivations(self.values[~self.outliers], tokens)

    def __repr__(self) -> str:
        shape, columns = tuple(self.values.shape), ", ".join(self.tokens.column_names)
        return f"TokenActivations(values=<tensor of {shape}>, tokens=<table of {columns}>)"


class ActsReader(Reader):
    """What `cache-acts` made. If it is lazy, the model runs whenever activations are asked for."""

    reads = "acts"

    def activations(self, lang: str, layer: int, *, split: str = "train") -> TokenActivations:
        """All of a language's activations at one layer, with each one's token and sentence.

        Every layer gives the same tokens in the same order, which is that of the random sample.
        Position 0 and special tokens are not among them, unless `cache-acts` had `--keep-all`.

        Args:
            lang: The language, in any spelling, such as `fra`, `fr` or `French`.
            layer: Layer N is the output of block N, or its neurons if the site is `mlp`.
            split: `train` or `test`.
        """
        label, layer = self._match(lang, layer, split)
        values, tables, filled = None, [], 0
        for chunk in self._source.chunks(label, split, [layer]):
            part = chunk.values[layer]
            if values is None:  # filled in place, since joining the parts would take twice as much
                shape = self._source.count(label, split), part.shape[1]
                values = part.new_empty(shape, dtype=torch.float32)
            values[filled : filled + len(part)] = part
            filled += len(part)
            tables.append(self._token_table(chunk, layer))
        assert values is not None  # cache-acts refuses a split with no kept token
        tokens = _with_sentences(pa.concat_tables(tables), self._sentences(label, split))
        return TokenActivations(values, tokens)

    def batches(self, lang: str, layer: int, *, split: str = "train") -> Iterator[TokenActivations]:
        """What `activations` gives, some 8,000 tokens at a time, for when not all fit in memory.

        A batch has whole sequences. A sentence that is longer than the context, or that was packed
        together with others, may go on in the next batch.
        """
        label, layer = self._match(lang, layer, split)
        sentences = self._sentences(label, split)
        return (
            TokenActivations(
                chunk.values[layer].float(),
                _with_sentences(self._token_table(chunk, layer), sentences),
            )
            for chunk in self._source.chunks(label, split, [layer])
        )

    @cached_property
    def _source(self) -> Activations:
        return Activations(self, self.device, batch_size=None)

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        from lmlang.models.load import load_tokenizer
        from lmlang.models.vocabulary import Vocabulary

        return Vocabulary(load_tokenizer(self._source.facts.ref))

    def _match(self, lang: str, layer: int, split: str) -> tuple[str, int]:
        label = self.match_language(lang)
        splits = [name for name, langs in self._source.facts.splits.items() if label in langs]
        if split not in splits:
            raise LmlangError(
                f"{self.id} has no {split} text in {label}; set split to one of {listing(splits)}"
            )
        self.input("corpus")  # if it was removed, this says so before the model has run
        return label, self.match_layer(layer)

    def _sentences(self, label: str, split: str) -> pa.Table:
        """The corpus rows that were sampled, in ascending order."""
        sampled = self._source.sequences.token_rows(label, split)
        return rows_of(self.input("corpus"), label, split, sampled).combine_chunks()

    def _token_table(self, chunk: Chunk, layer: int) -> pa.Table:
        owners, positions = chunk.places.T
        ids = np.concatenate([sequence.tokens[sequence.kept] for sequence in chunk.sequences])
        distinct, which = np.unique(ids, return_inverse=True)
        readable = pa.array([self._vocabulary.text(token) for token in distinct.tolist()])
        return pa.table(
            {
                "token": readable.take(which),
                "token_id": ids.astype(np.int64),
                "row": chunk.rows,
                "sequence": np.array([sequence.number for sequence in chunk.sequences])[owners],
                "position": positions,
                "outlier": chunk.outliers[layer].numpy(),
            }
        )


def _with_sentences(tokens: pa.Table, sentences: pa.Table) -> pa.Table:
    """Adds `doc` and `text`. The text is dictionary-encoded, so each sentence is held only once."""
    rows, which = np.unique(tokens["row"].to_numpy(), return_inverse=True)
    own = sentences.take(np.searchsorted(sentences["row"].to_numpy(), rows))
    text = pa.DictionaryArray.from_arrays(which, own["text"].combine_chunks())
    return tokens.append_column("doc", own["doc"].take(which)).append_column("text", text)
