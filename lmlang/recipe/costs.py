"""What the parts of a step cost: passes of the model, encoding, and reading activations."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

from lmlang.models.locate import ModelRef
from lmlang.recipe.machines import Machine
from lmlang.recipe.sizes import ModelSize, Texts, TextSize, model_size
from lmlang.steps.reading.activations import CHUNK_TOKENS
from lmlang.store import Artifact

DISK = 500e6  # bytes a second
_PROCESS = 0.8e9  # bytes, with torch and transformers imported
_UNKNOWN_WIDTH = 16384  # of an SAE that is yet to be pulled


@dataclass(frozen=True)
class Estimate:
    seconds: float
    disk: float
    weights: float = 0  # the model's, which can be spread over GPUs
    working: float = 0  # needed beside them
    per_layer: float = 0  # for each layer in hand; fewer are taken at once where memory is short
    layers: int = 0

    def plus(self, seconds: float, disk: float, working: float = 0) -> Estimate:
        more = {"seconds": seconds, "disk": disk, "working": working}
        return replace(self, **{key: getattr(self, key) + more[key] for key in more})

    def at_once(self, machine: Machine) -> int:
        room = 0.6 * (machine.memory - self.weights / machine.count - _PROCESS)
        return max(1, min(self.layers, int(room // max(self.per_layer, 1))))

    def memory(self, machine: Machine) -> float:
        return _PROCESS + self.weights + self.working + self.at_once(machine) * self.per_layer

    def fits(self, machine: Machine) -> bool:
        least = _PROCESS + self.weights / machine.count + self.working + self.per_layer
        return least <= machine.memory


def itemsize(dtype: str) -> int:
    return 4 if dtype == "float32" else 2


def model_of(artifact: Artifact) -> ModelSize:
    return model_size(ModelRef.of(artifact.facts))


def width_of(artifact: Artifact) -> int:
    """Of the activations."""
    return model_of(artifact).neurons if artifact.facts["site"] == "mlp" else model_of(artifact).d


def features_of(suite: Artifact) -> int:
    known = suite.measured.get("width") or suite.params.get("width")
    return known or suite.params.get("expansion", 0) * width_of(suite) or _UNKNOWN_WIDTH


def sae_bytes(suite: Artifact) -> int:
    return 8 * features_of(suite) * width_of(suite)


class Costs:
    def __init__(self, machine: Machine, texts: Texts) -> None:
        self.machine, self.texts = machine, texts

    def _text(self, corpus: Artifact, lang: str, split: str) -> TextSize:
        return self.texts[corpus].get((lang, split), TextSize(0, 0))

    def _tokens(self, acts: Artifact, langs: Iterable[str], split: str) -> float:
        share = acts.params["test_share"] if split == "test" else 1
        budget = [acts.params[key] and acts.params[key] * share for key in ("tokens", "rows")]
        return sum(self._text(acts.input("corpus"), lang, split).sample(*budget) for lang in langs)

    def _forward(
        self, of: Artifact, dtype: str, tokens: float, blocks: float, heads: float = 0
    ) -> float:
        """Seconds for tokens to pass some blocks, and `heads` times the unembedding."""
        model, size = model_of(of), itemsize(dtype)
        flops = 2 * (blocks * model.block + heads * model.d * model.vocabulary)
        traffic = size * blocks * 20 * (model.d + model.neurons / 2) + heads * 24 * model.vocabulary
        return tokens * self.machine.seconds(flops, size, traffic)

    def _encode(self, suite: Artifact, tokens: float) -> float:
        features = features_of(suite)
        flops = (4 if self.machine.gpu else 2) * features * width_of(suite)
        return tokens * self.machine.seconds(flops, 4, 24 * features)

    def _holding(self, of: Artifact, dtype: str | None) -> tuple[float, float]:
        """The weights, and one batch's activations. Without a dtype, no model is loaded."""
        if dtype is None:
            return 0, 0
        model, batch = model_of(of), 16384 if self.machine.gpu else 512
        size = itemsize(dtype)
        return size * model.parameters, size * batch * 4 * (model.d + model.neurons)

    def _reading(
        self, acts: Artifact, layers: list[int], tokens: float, per_layer: float
    ) -> Estimate:
        """Of activations, in as many passes as memory forces."""
        dtype, lazy = acts.facts["dtype"], acts.params["lazy"]
        token = width_of(acts) * itemsize(dtype)
        held = (*self._holding(acts, dtype if lazy else None), per_layer + CHUNK_TOKENS * token)
        size = Estimate(0, 0, *held, len(layers)).at_once(self.machine)
        seconds = tokens * token * len(layers) / DISK
        if lazy:
            blocks = sum(layers[at : at + size][-1] + 1 for at in range(0, len(layers), size))
            seconds = self._forward(acts, dtype, tokens, blocks)
        return Estimate(seconds, 0, *held, len(layers))
