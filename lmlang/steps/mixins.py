"""What several steps have in common, beyond their parameters' types."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

from lmlang.steps.base import Inputs
from lmlang.steps.params import Dtype, OnDevice
from lmlang.store import Artifact, Draft

if TYPE_CHECKING:
    from lmlang.steps.reading.walk import FeatureWalk


class RunsModel(OnDevice):
    dtype: Dtype = "auto"
    """The model's precision."""

    def settle(self, inputs: Inputs) -> list[tuple[Self, Inputs]]:
        return [(self.model_copy(update={"dtype": self.resolved_dtype(self.dtype)}), inputs)]


class WalksLanguages(OnDevice):
    """Takes totals of each language apart, so that a language is a shard."""

    def walk(self, draft: Draft) -> FeatureWalk:
        raise NotImplementedError

    def shards(self, planned: Artifact) -> list[str]:
        return list(planned.facts["langs"])

    def run_shards(self, planned: Artifact, shards: Sequence[str]) -> None:
        self.walk(Draft(planned)).cover(shards)
