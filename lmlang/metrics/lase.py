"""LaSE (Bhattacharjee et al., 2023): meaning similarity x language confidence x length penalty."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from lmlang.metrics.base import Case, Metric
from lmlang.metrics.degeneration import is_empty
from lmlang.metrics.models import MetricModel
from lmlang.metrics.words import words

if TYPE_CHECKING:
    import numpy as np
    import torch

    from lmlang.metrics.labse import Labse

_LENGTH_SLACK = 6  # words by which an output may be longer than its reference, at no cost


class LabseMetric(Metric):
    """The base of the metrics that read LaBSE, which share one copy of it."""

    needs_device = True
    flops_per_output = 2 * 2 * 85e6 * 60  # two texts of 60 tokens, through 85M parameters

    def models(self) -> dict[str, MetricModel]:
        remedy = f"give --labse a folder, or leave {self.name} out of --metrics"
        other_files = ("config.json", "*token*.json", "vocab.txt")
        return {"labse": MetricModel(self.options.labse, "model.safetensors", remedy, other_files)}

    def load(self) -> None:
        self._encoder = _labse(self.models()["labse"].fetch(), self.device, self.options.batch_size)

    def close(self) -> None:
        _labse.cache_clear()

    def _embed(self, cases: Sequence[Case]) -> dict[str, np.ndarray]:
        texts = [text for case in cases for text in (case.output, case.reference)]
        return self._encoder.embed(texts)


@lru_cache(maxsize=1)
def _labse(folder: Path, device: torch.device, batch_size: int) -> Labse:
    from lmlang.metrics.labse import Labse

    return Labse(folder, device, batch_size)


class Lase(LabseMetric):
    """The mean LaSE of the outputs, with lmlang's judge of language for the confidence."""

    name = "lase"
    needs_judge = True

    @cached_property
    def signature(self) -> str:
        revision = self.models()["labse"].revision()
        return f"lase|tok:unicode|labse:{revision[:12]}|{self.judge_signature}"

    def scores(self, cases: Sequence[Case], lang: str) -> list[float]:
        vectors = self._embed(cases)
        confidences = self.judge.confidence([case.output for case in cases], lang)
        scores = []
        for (output, reference, _), confidence in zip(cases, confidences, strict=True):
            if is_empty(output):  # in no language, which is right only where the reference is too
                confidence = float(bool(words(output)) and is_empty(reference))
            meaning = vectors[output] @ vectors[reference]
            scores.append(meaning * confidence * length_penalty(output, reference))
        return scores


def length_penalty(output: str, reference: str) -> float:
    import numpy as np

    return min(1.0, np.exp(1 - len(words(output)) / (len(words(reference)) + _LENGTH_SLACK)))
