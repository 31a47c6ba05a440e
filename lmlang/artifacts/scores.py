"""Reads an artifact of the kind `scores`: its pooled scores, each with its bootstrap resamples."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from lmlang.artifacts.facts import ScoresFacts
from lmlang.artifacts.reader import Reader
from lmlang.errors import LmlangError

if TYPE_CHECKING:
    from lmlang.artifacts.estimates import Estimate

RESAMPLES_FILE = "pooled_resamples.npy"  # a row of draws for each row of `pooled_scores`
FIRST_RELEASE = "lmlang:1"  # a metric's release is only recorded where it is another than this

Role = Literal["dense", "file", "open", "multilingual", "english", "other"]


def release_key(metric: str) -> str:
    """Where the fact `metric_models` records the package and version of a metric."""
    return f"{metric}'s version"


class Series(NamedTuple):
    """Which pooled scores are meant: the values that their rows have in `pooled_scores`."""

    metric: str
    condition: str = "steered"
    pairs: str = "cross"
    steer_lang: str | None = None  # None for all languages together
    subset: str = "all"


class Point(NamedTuple):
    """A place in a sweep. Each part is None where it was calibrated, or nothing was steered."""

    layer: int | None
    strength: float | None


class Scores(Reader):
    """One suite's scores on one task.

    Reading them needs none of the metrics that made them, so it works without their plug-ins.
    """

    reads = "scores"

    @cached_property
    def typed_facts(self) -> ScoresFacts:
        """What was steered, on which task, and how it was scored."""
        return ScoresFacts.of(self)

    @property
    def suite(self) -> str:
        """The name of the suite that steered, `dense`, or the name of a file of outputs."""
        return self.typed_facts.suite

    @property
    def role(self) -> Role:
        """Which of the steering paper's kinds of suite this is. An `open` one was pulled."""
        facts = self.typed_facts
        if not facts.sae:
            return "dense" if facts.suite == "dense" else "file"
        if facts.pulled:
            return "open"
        if "+" in (facts.sae_langs or ""):
            return "multilingual"
        return "english" if facts.sae_langs == "eng_Latn" else "other"

    @cached_property
    def series(self) -> dict[Series, dict[Point, Estimate]]:
        """Every pooled score that has a value, as in `series[Series("chrf")][layer, strength]`."""
        import numpy as np

        from lmlang.artifacts.estimates import estimate_of

        found: dict[Series, dict[Point, Estimate]] = defaultdict(dict)
        rows = self.table("pooled_scores").to_pylist()
        for row, draws in zip(rows, np.load(self.path / RESAMPLES_FILE), strict=True):
            if row["value"] is not None:
                series = Series(*(row[column] for column in Series._fields))
                estimate = estimate_of(series.metric, draws, row["sources"], row["basis"])
                found[series][Point(row["layer"], row["strength"])] = estimate
        return dict(found)

    def require_comparable(self, other: Scores) -> None:
        """Refuses scores that differ from these in more than the suite that steered."""
        older, newer = sorted((self, other), key=lambda scores: scores.step_version)
        if older.step_version != newer.step_version:
            raise LmlangError(
                f"{older.id} was scored by older rules than {newer.id}; run "
                f"`lmlang score {older.inputs['generations']}` again"
            )
        ours, theirs = self._circumstances(), other._circumstances()
        for key in sorted(ours.keys() & theirs.keys()):
            if ours[key] != theirs[key]:
                raise LmlangError(
                    f"{self.id} and {other.id} differ in {key.strip('_')} "
                    f"({ours[key]!s:.60} and {theirs[key]!s:.60}); let only the suite differ"
                )

    def _circumstances(self) -> dict[str, Any]:
        """All that decides the scores, apart from the suite and the settings that were swept."""
        facts = self.typed_facts
        releases = {release_key(metric): FIRST_RELEASE for metric in facts.metrics}
        model = {"model's revision": facts.revision}
        return facts.protocol | model | releases | facts.metric_models
