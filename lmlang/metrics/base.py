"""What a metric is, and what a judge of language is. Importing this loads nothing heavy."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Protocol

from lmlang.metrics.models import MetricModel

if TYPE_CHECKING:
    import numpy as np
    import torch
    from numpy.typing import ArrayLike

UNDETERMINED = "und"  # ISO 639's code for text in no language that can be named


class Judge(Protocol):
    """Says which language a text is in."""

    def identify(self, texts: Sequence[str], wanted: str) -> list[str]:
        """Each text's language. One that may as well be in the wanted language counts as that."""

    def confidence(self, texts: Sequence[str], lang: str) -> list[float]:
        """1 for a text that is identified as `lang`, and otherwise the probability that it is."""


class Case(NamedTuple):
    """One output to score, with all its text in Unicode's composed form (NFC).

    Attributes:
        output: What the model wrote, which may be empty.
        reference: A right answer. It is empty where there is none, as for most free prompts.
        source: The text to translate or summarise, or the free prompt. A user's file may lack it.
    """

    output: str
    reference: str
    source: str | None = None


@dataclass(frozen=True)
class MetricOptions:
    """The options of `score` that metrics read. `lmlang score --help` describes each."""

    spm: str = "facebook/nllb-200-distilled-600M"
    labse: str = "sentence-transformers/LaBSE"
    comet: str = "Unbabel/wmt22-comet-da"
    comet_python: str | None = None
    trust_comet: bool = False
    device: str = "auto"
    batch_size: int = 32


class Metric:
    """A measure of generated text, from 0 to 100, on which higher is better.

    A subclass sets `name` and defines `scores`. A corpus-level metric, which is not the mean of
    its outputs' scores, defines `statistics` and `value` instead. Import heavy libraries in
    `load`, so that planning stays quick.

    Attributes:
        name: Its name in `--metrics` and in the tables: lower-case words with underscores.
        version: Part of the id of the scores. Raise it when the same text gets another score.
        needs_references: Whether it reads `Case.reference`, which free prompts may lack.
        needs_sources: Whether it reads `Case.source`, which a user's file may lack.
        needs_device: Whether it gains from a GPU, which a recipe then asks the cluster for.
        needs_judge: Whether it reads `judge`, the judge of language that `--langid` chooses.
        flops_per_output: The cost of its model, for the estimates of `recipe plan`.
        may_exceed_scale: Whether a score beyond 100 is let through, rather than refused.
        options: The options of `score`, among them `batch_size`.
    """

    name: ClassVar[str]
    version: ClassVar[int] = 1
    needs_references: ClassVar[bool] = True
    needs_sources: ClassVar[bool] = False
    needs_device: ClassVar[bool] = False
    needs_judge: ClassVar[bool] = False
    flops_per_output: ClassVar[float] = 0
    may_exceed_scale: ClassVar[bool] = False

    # With `needs_judge`, these are set before any output is scored, but `load` cannot use them.
    judge: Judge
    judge_signature: str

    def __init__(self, options: MetricOptions | None = None) -> None:
        self.options = options or MetricOptions()

    def models(self) -> Mapping[str, MetricModel]:
        """The models that it reads, by any names. Their revisions are part of the scores' id."""
        return {}

    def covers(self, lang: str) -> bool:
        """Whether it can read a language, such as `fra_Latn`. Other languages get no score."""
        return True

    def check(self) -> None:
        """Raises `LmlangError` if it cannot run here. This is asked when the work is planned."""

    def load(self) -> None:
        """Gets ready to score. `self.models()[name].fetch()` gives the path of a model."""

    def close(self) -> None:
        """Releases what `load` took hold of. This is called even if `load` failed."""

    def scores(self, cases: Sequence[Case], lang: str) -> ArrayLike:
        """A score from 0 to 1 for each case, whose output should be in `lang`."""
        raise NotImplementedError(f"the metric {self.name} must define `scores`")

    def statistics(self, cases: Sequence[Case], lang: str) -> np.ndarray:
        """Numbers for each case, of shape (cases, k), whose sums over cases decide the value.

        Subsets and bootstrap resamples are then only sums, and no text is scored twice.
        """
        return with_counts(self.scores(cases, lang))

    def value(self, sums: np.ndarray) -> np.ndarray:
        """The metric, from 0 to 100, from sums of statistics: shape (..., k) to shape (...)."""
        return mean_percentage(sums)

    @cached_property
    def signature(self) -> str:
        """What a reader needs to compare a figure with another. It is stored with each score."""
        models = (f"{key}:{model.revision()[:12]}" for key, model in self.models().items())
        return "|".join([self.name, self.release(), *models])

    @cached_property
    def device(self) -> torch.device:
        """The device that `--device` chooses."""
        from lmlang.hardware import choose_device

        return choose_device(self.options.device)

    @classmethod
    def release(cls) -> str:
        """The package that defines it, and its `version`, as in `lmlang:1`."""
        return f"{cls.__module__.partition('.')[0]}:{cls.version}"


def with_counts(values: ArrayLike) -> np.ndarray:
    """The statistics of a plain mean: each value, and a count of 1."""
    import numpy as np

    column = np.asarray(values, dtype=float)
    return np.stack([column, np.ones_like(column)], axis=-1)


def mean_percentage(sums: np.ndarray) -> np.ndarray:
    """100 times the mean, from sums of the statistics that `with_counts` gives."""
    return 100 * ratio(sums[..., 0], sums[..., 1])


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """The quotient, or 0 where the denominator is 0."""
    import numpy as np

    return numerator / np.where(denominator > 0, denominator, np.inf)
