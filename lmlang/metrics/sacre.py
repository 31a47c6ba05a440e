"""Corpus-level chrF and spBLEU, by sacrebleu."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from sacrebleu.metrics import BLEU, CHRF

from lmlang.digests import file_digest
from lmlang.errors import LmlangError


class Sacre:
    def __init__(self, metric: Any, prepare: Callable[[str], str] = str, extra: str = "") -> None:
        self._metric, self._prepare = metric, prepare
        metric.num_refs = 1
        self.signature = f"{metric.get_signature()}{extra}"

    def statistics(self, outputs: list[str], references: list[str]) -> np.ndarray:
        # The two private calls that sacrebleu's own bootstrap is made of.
        prepared = [list(map(self._prepare, texts)) for texts in (outputs, references)]
        return np.array(self._metric._extract_corpus_statistics(prepared[0], [prepared[1]]))

    def value(self, sums: np.ndarray) -> float:
        return self._metric._compute_score_from_stats(sums.tolist()).score


def chrf() -> Sacre:
    return Sacre(CHRF())


def spbleu(model: Path) -> Sacre:
    """Pieces are cut here, since sacrebleu signs any file in its cache as the FLORES model."""
    from sentencepiece import SentencePieceProcessor

    try:
        pieces = SentencePieceProcessor(model_file=str(model))
    except (OSError, RuntimeError) as error:
        raise LmlangError(f"{model} is not a SentencePiece model; check --spm") from error
    return Sacre(
        BLEU(tokenize="none", force=True),
        lambda text: " ".join(pieces.encode(text, out_type=str)),
        f"|spm:{file_digest(model)[:12]}",
    )
