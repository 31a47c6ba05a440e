"""ROUGE-L by rouge-score, whose own tokenizer drops everything but ASCII."""

from types import SimpleNamespace

import numpy as np
from rouge_score.rouge_scorer import RougeScorer

from lmlang.metrics.base import percentage, with_counts
from lmlang.metrics.words import words


class RougeL:
    signature = "rougeL-f|tok:unicode|stem:no"

    def statistics(self, outputs: list[str], references: list[str]) -> np.ndarray:
        scorer = RougeScorer(["rougeL"], tokenizer=SimpleNamespace(tokenize=words))
        return with_counts([s["rougeL"].fmeasure for s in map(scorer.score, references, outputs)])

    def value(self, sums: np.ndarray) -> float:
        return percentage(sums)
