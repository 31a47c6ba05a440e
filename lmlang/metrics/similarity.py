"""How much of an answer's meaning survives steering, where there is no reference to tell by."""

from collections.abc import Sequence

from lmlang.metrics.base import Case
from lmlang.metrics.lase import LabseMetric


class Similarity(LabseMetric):
    """LaBSE's cosine between an output and the unsteered answer to its prompt, in any language.

    `score` gives it that answer as each case's `reference`.
    """

    name = "similarity"
    needs_references = False

    def scores(self, cases: Sequence[Case], lang: str) -> list[float]:
        vectors = self._embed(cases)
        return [
            float(vectors[output] @ vectors[unsteered]) if output.strip() else 0.0
            for output, unsteered, _ in cases
        ]
