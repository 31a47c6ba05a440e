"""The step `train`."""

from collections.abc import Sequence
from typing import Self

from lmlang.artifacts.checks import pick_languages, pick_layers, require_split
from lmlang.artifacts.facts import ActsFacts, ModelFacts, SaeFacts, SequenceFacts
from lmlang.engine.costs import Cost, CostModel
from lmlang.engine.mixins import plainly_spelt
from lmlang.engine.step import Inputs
from lmlang.errors import LmlangError
from lmlang.languages import short_name
from lmlang.steps.train.cost import train_cost
from lmlang.steps.train.options import SuiteOptions
from lmlang.steps.train.tables import SAE_STATS, TRAINING
from lmlang.steps.train.views import SAE_VIEWS
from lmlang.store import Artifact, Draft

DEFAULT_EXPANSION = 8


class Train(SuiteOptions):
    """Train a suite of sparse autoencoders, one per layer, on one language or a mix."""

    command = "train"
    makes = "sae"
    tables = (SAE_STATS, TRAINING)
    views = SAE_VIEWS
    position = 30
    version = 2
    takes = each = ("acts",)
    repeatable = ("on",)
    example = "lmlang train my-acts --on eng --on zho --on eng+zho --name my-saes"

    def settle(self, inputs: Inputs) -> list[tuple[Self, Inputs]]:
        """A job for each suite."""
        acts = ActsFacts.of(inputs["acts"])
        expansion = None if self.width else self.expansion or DEFAULT_EXPANSION
        dtype = self._settled_dtype()
        plain = plainly_spelt(self, {"layers": acts.layers}, self.unused_options())
        mixes = ["+".join(acts.langs) if mix == "all" else mix for mix in self.on]
        decided = {"expansion": expansion, "dtype": dtype}
        return [(plain.model_copy(update=decided | {"on": (mix,)}), inputs) for mix in mixes]

    def _settled_dtype(self) -> str:
        """Only CUDA's products gain from bfloat16, so `auto` is float32 on a Mac's GPU too."""
        dtype = self.resolved_dtype(self.dtype)
        if self.dtype != "auto" or dtype == "float32":
            return dtype
        from lmlang.hardware import choose_device

        return dtype if choose_device(self.device).type == "cuda" else "float32"

    def describe(self, id_: str, inputs: Inputs) -> SaeFacts:
        acts = inputs["acts"]
        langs = pick_languages(list(self.mix), acts)
        require_split("train", langs, acts)
        require_split("test", langs, acts)
        if self.batch_tokens and self.batch_tokens < len(langs):
            raise LmlangError(
                f"a batch cannot hold all {len(langs)} languages; raise --batch-tokens"
            )
        name = "+".join(map(short_name, langs)) if len(langs) <= 3 else f"multi{len(langs)}"
        return SaeFacts(
            **ModelFacts.of(acts).stored(),
            **SequenceFacts.of(acts).stored(),
            suite=f"{name}-{id_.removeprefix('sae-')[:6]}",
            sae=id_,
            sae_langs=self.on[0],
            langs=langs,
            layers=pick_layers(self.layers, acts),
            per_token=self.normalize == "token",
        )

    def cost(self, planned: Artifact, costs: CostModel) -> Cost:
        return train_cost(costs, self, planned)

    def run(self, draft: Draft) -> None:
        from lmlang.steps.train.run import TrainingRun

        TrainingRun(self, draft).run()

    def shards(self, planned: Artifact) -> list[str]:
        return [str(layer) for layer in SaeFacts.of(planned).layers]

    def run_shards(self, planned: Artifact, shards: Sequence[str]) -> None:
        from lmlang.steps.train.run import TrainingRun

        TrainingRun(self, Draft(planned)).train([int(layer) for layer in shards])
