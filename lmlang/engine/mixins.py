"""What several steps have in common, beyond their parameters' types."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, Self

from lmlang.artifacts.facts import LanguageFacts, LayerFacts
from lmlang.engine.params import AnyStep, Dtype, OnDevice
from lmlang.engine.step import Inputs
from lmlang.store import Artifact, Draft

if TYPE_CHECKING:
    from lmlang.artifacts.walk import FeatureWalk


def plainly_spelt(
    step: AnyStep, defaults: Mapping[str, Iterable[Any]], unused: Iterable[str] = ()
) -> AnyStep:
    """The same work in its plainest spelling, so that equal work has one id.

    `defaults` has what each of some list options stands for when it is left out. Those that only
    spell that out are left out, and so are the `unused` options.
    """
    options = dict(step)
    spelt_out = [key for key, items in defaults.items() if set(options[key] or ()) == set(items)]
    return step.build(options | dict.fromkeys([*spelt_out, *unused]))


def comparison_defaults(inputs: Inputs) -> dict[str, list[Any]]:
    """The languages and layers that a walk over the languages covers by default."""
    return {"langs": LanguageFacts.of(inputs["acts"]).langs, "layers": common_layers(inputs)}


def common_layers(inputs: Inputs) -> list[int]:
    """The layers that every input has."""
    each = [set(LayerFacts.of(artifact).layers) for artifact in inputs.values()]
    return sorted(set.intersection(*each))


class RunsModel(OnDevice):
    """The base of a step that runs the model. It adds `--dtype`, which `settle` decides."""

    dtype: Dtype = "auto"
    """The model's precision."""

    def settle(self, inputs: Inputs) -> list[tuple[Self, Inputs]]:
        return [(self.model_copy(update={"dtype": self.resolved_dtype(self.dtype)}), inputs)]


class WalksLanguages(OnDevice):
    """The base of a step that sums over each language's tokens, so that each can be a shard.

    It reads activations, through each suite of SAEs that it is given.
    """

    takes = each = ("sae", "acts")

    def requires(self) -> tuple[str, ...]:
        return ("acts",)

    def walk(self, draft: Draft) -> FeatureWalk:
        raise NotImplementedError

    def shards(self, planned: Artifact) -> list[str]:
        return LanguageFacts.of(planned).langs

    def run_shards(self, planned: Artifact, shards: Sequence[str]) -> None:
        self.walk(Draft(planned)).cover(shards)

    @classmethod
    def shared_work_key(cls, planned: Artifact) -> str:
        acts = planned.input("acts")
        return acts.id if acts.params["lazy"] else planned.id

    @classmethod
    def run_all(cls, jobs: list[tuple[Self, Artifact]]) -> None:
        """Suites that read the same lazy activations share one pass of the model."""
        from lmlang.artifacts.walk import cover_together

        with ExitStack() as stack:
            drafts = [(step, stack.enter_context(Draft(planned))) for step, planned in jobs]
            walks = [step.walk(draft) for step, draft in drafts]
            cover_together(walks, walks[0].langs)
            for step, draft in drafts:
                step.run(draft)  # which finds its totals saved
