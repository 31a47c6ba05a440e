"""Corpus-level chrF and spBLEU, from sacrebleu's counts.

Its last step, from summed counts to a score, is repeated here on arrays, for the bootstrap.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sacrebleu.metrics import BLEU, CHRF

from lmlang.digests import file_digest
from lmlang.errors import LmlangError
from lmlang.metrics.base import Case, ratio


class _Sacre:
    def __init__(self, metric: Any, cut: Callable[[str], str] = str, extra: str = "") -> None:
        self._metric, self._cut = metric, cut
        metric.num_refs = 1
        self.signature = f"{metric.get_signature()}{extra}"

    def statistics(self, cases: Sequence[Case], lang: str) -> np.ndarray:
        # The private calls that sacrebleu's own bootstrap is made of. A reference is read once.
        metric, references = self._metric, list({case.reference for case in cases})
        read = metric._cache_references([list(map(self._cut, references))])
        ngrams = dict(zip(references, read, strict=True))
        return np.array(
            [
                metric._compute_segment_statistics(
                    metric._preprocess_segment(self._cut(case.output)), ngrams[case.reference]
                )
                for case in cases
            ]
        )


class ChrF(_Sacre):
    def __init__(self) -> None:
        super().__init__(CHRF())

    def value(self, sums: np.ndarray) -> np.ndarray:
        output, reference, matched = (sums[..., at::3] for at in range(3))
        orders = ((output > 0) & (reference > 0)).sum(-1)
        precision, recall = (ratio(ratio(matched, n).sum(-1), orders) for n in (output, reference))
        weight = self._metric.beta**2
        return 100 * ratio((1 + weight) * precision * recall, weight * precision + recall)


class SpBleu(_Sacre):
    """Pieces are cut here, since sacrebleu signs any file in its cache as the FLORES model."""

    def __init__(self, model: Path) -> None:
        from sentencepiece import SentencePieceProcessor

        try:
            pieces = SentencePieceProcessor(model_file=str(model))
        except (OSError, RuntimeError) as error:
            raise LmlangError(f"{model} is not a SentencePiece model; check --spm") from error
        super().__init__(
            BLEU(tokenize="none", force=True),
            lambda text: " ".join(pieces.encode(text, out_type=str)),
            f"|spm:{file_digest(model)[:12]}",
        )

    def value(self, sums: np.ndarray) -> np.ndarray:
        length, wanted, matched, total = sums[..., 0], sums[..., 1], sums[..., 2:6], sums[..., 6:]
        smoothed = np.where(matched > 0, matched, 0.5 ** (matched == 0).cumsum(-1))
        brevity = np.exp(np.minimum(1 - ratio(wanted, length), 0))
        return 100 * matched.any(-1) * brevity * ratio(smoothed, total).prod(-1) ** 0.25
