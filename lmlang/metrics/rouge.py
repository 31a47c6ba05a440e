"""ROUGE-L by rouge-score, whose own tokenizer drops everything but ASCII."""

from collections.abc import Sequence
from types import SimpleNamespace

import numpy as np
from rouge_score.rouge_scorer import RougeScorer

from lmlang.metrics.base import Case, Mean, with_counts
from lmlang.metrics.words import words


class RougeL(Mean):
    signature = "rougeL-f|tok:unicode|stem:no"

    def statistics(self, cases: Sequence[Case], lang: str) -> np.ndarray:
        score = RougeScorer(["rougeL"], tokenizer=SimpleNamespace(tokenize=words)).score
        return with_counts([score(c.reference, c.output)["rougeL"].fmeasure for c in cases])
