"""Reads the steering vectors of a `langvec` artifact.

Steps import this module in order to check their options, so numpy and torch are imported late.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, get_args

from lmlang.artifacts.facts import LangvecFacts
from lmlang.artifacts.reader import Reader
from lmlang.artifacts.steering import Method, Steering
from lmlang.errors import LmlangError, listing
from lmlang.languages import ENGLISH
from lmlang.store import Artifact

if TYPE_CHECKING:
    import numpy as np
    from torch import Tensor

REST = "rest"  # as the language to steer away from: the mean of all languages but the target
Length = Literal["natural", "unit", "dense"]


def default_origin(prompt_lang: str, to: str, langs: Collection[str]) -> str:
    """What a prompt is steered away from, if the user does not say. `langs` have vectors."""
    if prompt_lang != to and prompt_lang in langs:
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
    """

    to: str
    origin: str
    layer: int
    length: Length
    vector: np.ndarray
    relative_length: float

    def times(self, strength: float) -> Tensor:
        """The vector at a strength, in float32."""
        import torch

        return torch.from_numpy(strength * self.vector).float()


class Vectors(Reader):
    """The language vectors of a `langvec` artifact, in the model's own space.

    Attributes:
        langs: The labels of its languages, such as `fra_Latn`.
        layers: The layers at which it has vectors.
        scale_by_norm: Whether it was built through an SAE that scales each token. See `vector`.
    """

    reads = "langvec"

    def __init__(self, artifact: Artifact, device: str = "auto") -> None:
        super().__init__(artifact, device)
        facts = LangvecFacts.of(artifact)
        self.langs, self.layers, self.scale_by_norm = facts.langs, facts.layers, facts.per_token
        self._directions: dict[tuple[str, str, int, Length], Direction] = {}

    @property
    def is_pulled(self) -> bool:
        """Whether the vectors came from `pull`, and so without their ancestors."""
        return self.step == "pull"

    @property
    def corpus_id(self) -> str | None:
        """The id of the text that the vectors were built from. A control vector records none."""
        return LangvecFacts.of(self).basis.get("corpus")

    @property
    def corpus(self) -> Artifact:
        """The text that the vectors were built from. Its activations need not be in the store."""
        if self.is_pulled and not (self.corpus_id and self.store.knows(self.corpus_id)):
            raise LmlangError(
                f"{self.id} was pulled without its text, which calibration and tasks need; "
                "give a corpus as an argument too, such as that of `lmlang corpus sample`"
            )
        return self.store.get(LangvecFacts.of(self).basis["corpus"])

    @property
    def stored_corpus(self) -> Artifact | None:
        """That text, unless it was removed or is only planned."""
        return self.corpus if self.corpus_id and self.store.has(self.corpus_id) else None

    def corpus_or(self, given: Artifact) -> Artifact:
        """That text. For pulled vectors, the corpus that a step was given takes its place."""
        return given if self.is_pulled else self.corpus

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
        from lmlang.hardware import choose_device

        return self.direction(to, layer, from_, length).times(1).to(choose_device(self.device))

    def direction(
        self,
        to: str,
        layer: int | None = None,
        from_: str | None = None,
        length: Length = "natural",
    ) -> Direction:
        """The same as `vector`, with its languages and its relative length."""
        if length not in get_args(Length):
            raise LmlangError(f"there is no length {length!r}; choose from natural, unit, dense")
        to, origin = self._pair(to, from_)
        key = (to, origin, one_layer(layer, self.layers, self.id), length)
        if key not in self._directions:
            self._directions[key] = self._read_direction(*key)
        return self._directions[key]

    def steering(
        self, to: str, method: Method, from_: str | None = None, length: Length = "natural"
    ) -> Steering:
        """All that `steer` adds for a language, by a method. The arguments are as for `vector`."""
        to, origin = self._pair(to, from_)
        vectors, relative_length = {}, 0.0
        for layer, strength in method.strengths().items():
            direction = self.direction(to, layer, origin, length)
            vectors[layer] = direction.times(strength)
            multiple = abs(strength)
            if method.refined:
                vectors[layer] = vectors[layer] + method.corrections[layer]
                multiple = float(vectors[layer].detach().norm() / direction.times(1).norm())
            relative_length += multiple * direction.relative_length
        return Steering(
            to, origin, vectors, method.positions, self.scale_by_norm, method.asks, relative_length
        )

    def _pair(self, to: str, from_: str | None) -> tuple[str, str]:
        """The labels of the language to steer towards, and of what is steered away from."""
        if from_ is None and ENGLISH not in self.langs:
            raise LmlangError(
                f"{self.id} has no English to steer away from; "
                f"set from_ to {REST} or to one of {listing(self.langs)}"
            )
        to = self.match_language(to)
        origin = default_origin(ENGLISH, to, self.langs) if from_ is None else from_
        if origin != REST:
            origin = self.match_language(origin)
        return to, origin

    def _read_direction(self, to: str, origin: str, layer: int, length: Length) -> Direction:
        import numpy as np

        from lmlang.artifacts.means import LayerMeans, diff_mean

        means = LayerMeans.read(self, layer)

        def difference(by_language: np.ndarray) -> np.ndarray:
            if origin == REST and len(self.langs) == 1:  # a file's vector, which is stored as it is
                return by_language[0]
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
        elif length == "dense" and not LangvecFacts.of(self).from_file:
            wanted = relative_length(difference(means.dense), per_token=False)
            vector = vector * wanted / relative_length(vector)
        return Direction(to, origin, layer, length, vector, relative_length(vector))


def one_layer(wanted: int | None, present: Collection[int], owner: str) -> int:
    """The wanted layer, which must be present; or, if none is given, the only one."""
    if wanted is None and len(present) == 1:
        (wanted,) = present
    if wanted is None or wanted not in present:
        problem = "several layers" if wanted is None else f"no layer {wanted!r}"
        raise LmlangError(f"{owner} has {problem}; set layer to one of {listing(present)}")
    return int(wanted)
