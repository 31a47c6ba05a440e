"""Reads the steering vectors of a `langvec` artifact, and the choices of a `calibration`.

Steps import this module in order to check their options, so numpy and torch are imported late.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, get_args

from lmlang.artifacts.facts import LanguageFacts, LangvecFacts
from lmlang.artifacts.reader import Reader
from lmlang.artifacts.steering import Steering, Where
from lmlang.errors import LmlangError, listing
from lmlang.store import Artifact

if TYPE_CHECKING:
    import numpy as np
    from torch import Tensor

    from lmlang.models.interventions import Intervention, Positions

ENGLISH = "eng_Latn"
REST = "rest"  # as the language to steer away from: the mean of all languages but the target
Length = Literal["natural", "unit", "dense"]


def default_origin(prompt_lang: str, to: str, langs: Collection[str]) -> str:
    """What a prompt is steered away from, if the user does not say. `langs` have vectors."""
    if prompt_lang != to:
        return prompt_lang
    # A language less itself is zero. English is what a model most often slips into.
    return ENGLISH if ENGLISH in langs and to != ENGLISH else REST


@dataclass(frozen=True, eq=False)
class Direction:
    """A steering vector at strength 1, with what it stands for and how it is added.

    Attributes:
        to: The label of the language that it points to.
        origin: The label of the language that it points away from, or `rest`.
        layer: The block to whose output it is added.
        length: How its length was set: `natural`, `unit` or `dense`.
        vector: (width,), in float64.
        relative_length: Its length as a share of a token's norm.
        scale_by_norm: Whether each token gets it in proportion to its norm. See `Vectors.vector`.
    """

    to: str
    origin: str
    layer: int
    length: Length
    vector: np.ndarray
    relative_length: float
    scale_by_norm: bool

    def times(self, strength: float) -> Tensor:
        """The vector at a strength, in float32."""
        import torch

        return torch.from_numpy(strength * self.vector).float()

    def steering(self, strength: float, positions: Where = "all") -> Steering:
        """The vector at a strength, as all that is added to the model."""
        vectors = {self.layer: self.times(strength)}
        return Steering(self.to, self.origin, vectors, positions, self.scale_by_norm)

    def intervention(self, strength: float, positions: Positions = "all") -> Intervention:
        """The intervention that adds the vector at a strength."""
        from lmlang.models.interventions import AddVector, Intervention

        add = AddVector(self.times(strength), self.scale_by_norm)
        return Intervention(self.layer, add, positions=positions)


class Vectors(Reader):
    """The language vectors of a `langvec` artifact, in the model's own space.

    Attributes:
        langs: The labels of its languages, such as `fra_Latn`.
        layers: The layers at which it has vectors.
        scale_by_norm: Whether it was built through an SAE that scales each token. See `vector`.
    """

    reads = "langvec"

    def __init__(self, artifact: Artifact, device: str = "auto") -> None:
        _require_kind(artifact, self.reads)
        super().__init__(artifact, device)
        facts = LangvecFacts.of(artifact)
        self.langs, self.layers, self.scale_by_norm = facts.langs, facts.layers, facts.per_token
        self._directions: dict[tuple[str, str, int, Length], Direction] = {}

    @property
    def corpus(self) -> Artifact:
        """The text that the vectors were built from. Its activations need not be in the store."""
        return self.store.get(LangvecFacts.of(self).basis["corpus"])

    @property
    def width(self) -> int:
        """The size of each vector, which is that of the model's activations."""
        from lmlang.artifacts.means import LayerMeans

        return LayerMeans.read(self, self.layers[0]).width

    def vector(
        self,
        to: str,
        layer: int | None = None,
        from_: str | None = None,
        length: Length = "natural",
    ) -> Tensor:
        """The vector that `steer` adds to a layer's output at strength 1.

        It is the mean activation of one language less that of another. Vectors that were built
        through an SAE come decoded, so they too have the model's width.

        An SAE trained with `--normalize token` sees every token scaled to norm sqrt(width), and its
        vector is on that scale. `scale_by_norm` is then true, and what `steer` adds to a token `h`
        is `vector * h.norm() / sqrt(width)`.

        Args:
            to: The language to steer towards, in any spelling, such as `fr` or `French`.
            layer: It may be left out if the artifact has only one.
            from_: The language to steer away from, or `rest` for the mean of all the others. The
                default is that of `steer` for an English prompt: English, or `rest` if `to` is
                English.
            length: `natural` leaves the vector as it is. `unit` gives it length 1 in its own space,
                before decoding. `dense` makes it as long, relative to a token, as the vector that
                is built without an SAE.

        Returns:
            A new float32 tensor of shape (width,), on this reader's device.

        Raises:
            LmlangError: If a language or the layer is missing, or the vector would be zero.
        """
        return _as_tensor(self.direction(to, layer, from_, length), self.device)

    def direction(
        self,
        to: str,
        layer: int | None = None,
        from_: str | None = None,
        length: Length = "natural",
    ) -> Direction:
        """The same as `vector`, with its relative length and the intervention that adds it."""
        if length not in get_args(Length):
            raise LmlangError(f"there is no length {length!r}; choose from natural, unit, dense")
        if from_ is None and ENGLISH not in self.langs:
            raise LmlangError(
                f"{self.id} has no English to steer away from; "
                f"set from_ to {REST} or to one of {listing(self.langs)}"
            )
        to = self.match_language(to)
        origin = default_origin(ENGLISH, to, self.langs) if from_ is None else from_
        if origin != REST:
            origin = self.match_language(origin)
        key = (to, origin, _one_layer(layer, self.layers, self.id), length)
        if key not in self._directions:
            self._directions[key] = self._read_direction(*key)
        return self._directions[key]

    def _read_direction(self, to: str, origin: str, layer: int, length: Length) -> Direction:
        import numpy as np

        from lmlang.artifacts.means import LayerMeans, diff_mean

        means = LayerMeans.read(self, layer)

        def difference(by_language: np.ndarray) -> np.ndarray:
            if origin == REST:
                return diff_mean(by_language, means.weights)[self.langs.index(to)]
            return by_language[self.langs.index(to)] - by_language[self.langs.index(origin)]

        def relative_length(vector: np.ndarray, per_token: bool = self.scale_by_norm) -> float:
            return means.relative_length(float(np.linalg.norm(vector)), per_token)

        vector = difference(means.decoded)
        if not vector.any():
            raise LmlangError(
                f"in {self.id}, {to} does not differ from {origin} at layer {layer}, so the vector "
                "would steer nothing; choose another --from or other --layers"
            )
        if length == "unit":
            vector = vector / np.linalg.norm(difference(means.own))
        elif length == "dense":
            wanted = relative_length(difference(means.dense), per_token=False)
            vector = vector * wanted / relative_length(vector)
        return Direction(
            to, origin, layer, length, vector, relative_length(vector), self.scale_by_norm
        )


class Calibration(Reader):
    """The layers and strengths that a `calibration` artifact chose, for each of its languages.

    `calibration.strength("fra") * calibration.vector("fra")` is what `steer` adds with it. Every
    method takes a language in any spelling.

    Attributes:
        langs: The labels of the languages that were steered towards.
    """

    reads = "calibration"

    def __init__(self, artifact: Artifact, device: str = "auto") -> None:
        _require_kind(artifact, self.reads)
        super().__init__(artifact, device)
        self.langs = LanguageFacts.of(artifact).langs

    @property
    def vectors(self) -> Vectors:
        """The vectors that were calibrated."""
        return Vectors(self.input("langvec"), self.device)

    def chosen(self, to: str, layers: Sequence[int] = ()) -> dict[int, float]:
        """The strength that was chosen for a language, by layer: at all layers, or just `layers`.

        A calibration that searched for the layer has one. One that was given layers has them all.
        """
        to = self.match_language(to)
        rows = self.table("calibration", steer_lang=to, chosen=True).to_pylist()
        chosen = {row["layer"]: row["strength"] for row in rows}
        if missing := [layer for layer in layers if layer not in chosen]:
            raise LmlangError(
                f"{self.id} has no strength for {to} at layer {listing(missing)}; "
                f"set --layers to some of {listing(chosen)}, or calibrate again"
            )
        return {layer: chosen[layer] for layer in layers or chosen}

    def layer(self, to: str) -> int:
        """The layer that was chosen for a language. If there are several, use `chosen`."""
        return _one_layer(None, self.chosen(to), self.id)

    def strength(self, to: str, layer: int | None = None) -> float:
        """The strength that was chosen for a language. `layer` picks one of several layers."""
        chosen = self.chosen(to)
        return chosen[_one_layer(layer, chosen, self.id)]

    def steering(self, to: str, layer: int | None = None, from_: str | None = None) -> Steering:
        """All that `steer` adds for a language. `layer` picks one of several that were given."""
        direction = self.direction(to, layer, from_)
        return direction.steering(self.strength(to, layer), self.params["positions"])

    def origins(self, to: str) -> dict[str, str]:
        """What was steered away from on the way to a language, by the language of the prompt."""
        to, langs = self.match_language(to), self.vectors.langs
        return {
            prompt_lang: self.params["from_"] or default_origin(prompt_lang, to, langs)
            for prompt_lang in self.params["prompt_langs"]
        }

    def vector(
        self,
        to: str,
        layer: int | None = None,
        from_: str | None = None,
        length: Length | None = None,
    ) -> Tensor:
        """The vector that was calibrated, at strength 1. Multiply it by `strength(to)`.

        This is `Vectors.vector`, with the chosen layer and the calibration's own `--from` and
        `--length` as the defaults. The chosen strength holds only for those.
        """
        return _as_tensor(self.direction(to, layer, from_, length), self.device)

    def direction(
        self,
        to: str,
        layer: int | None = None,
        from_: str | None = None,
        length: Length | None = None,
    ) -> Direction:
        """The same as `vector`, with its relative length and the intervention that adds it."""
        to = self.match_language(to)
        if from_ is None:
            origins = sorted(set(self.origins(to).values()))
            if len(origins) > 1:
                raise LmlangError(
                    f"{self.id} steered away from several languages; "
                    f"set from_ to one of {listing(origins)}"
                )
            from_ = origins[0]
        layer = self.layer(to) if layer is None else layer
        return self.vectors.direction(to, layer, from_, length or self.params["length"])


def _as_tensor(direction: Direction, device: str) -> Tensor:
    from lmlang.hardware import choose_device

    return direction.times(1).to(choose_device(device))


def _require_kind(artifact: Artifact, kind: str) -> None:
    if artifact.kind != kind:
        raise LmlangError(f"{artifact.id} is of kind {artifact.kind}; give one of kind {kind}")


def _one_layer(wanted: int | None, present: Collection[int], owner: str) -> int:
    """The wanted layer, which must be present; or, if none is given, the only one."""
    if wanted is None and len(present) == 1:
        (wanted,) = present
    if wanted is None or wanted not in present:
        problem = "several layers" if wanted is None else f"no layer {wanted!r}"
        raise LmlangError(f"{owner} has {problem}; set layer to one of {listing(present)}")
    return int(wanted)
