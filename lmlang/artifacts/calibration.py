"""Reads the choices of a `calibration` artifact."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any, Literal

from lmlang.artifacts.facts import LanguageFacts, SuiteFacts
from lmlang.artifacts.reader import Reader
from lmlang.artifacts.steering import Method, Steering
from lmlang.artifacts.vectors import (
    REST,
    Length,
    Vectors,
    default_origin,
    one_layer,
)
from lmlang.errors import LmlangError, listing
from lmlang.store import Artifact

if TYPE_CHECKING:
    from torch import Tensor

CORRECTIONS_FILE = "corrections.safetensors"


class SteeringFacts(SuiteFacts, LanguageFacts):
    """The facts that the results of `calibrate` and of `steer` share."""

    pulled: bool | None = None  # whether the suite came from `pull`; None if that is not recorded
    task: Literal["translate", "summarize", "prompt"]
    calibrated: list[str]  # which of `layer` and `strength` are left to calibration


class CalibrationFacts(SteeringFacts):
    """The facts of the kind `calibration`."""

    pairs: list[tuple[str, str]] | None = None  # of a prompt's language and a target, if recorded
    options: dict[str, Any] | None = None  # those of `calibrate`, if the result came from `pull`
    prompts: str | None = None  # a hash of the user's prompts, as in the protocol of generations


def correction_key(to: str, matched: bool, layer: int) -> str:
    """The name under which what refining adds at one layer is stored."""
    return f"{to}.{'matched' if matched else 'cross'}.{layer}"


class Calibration(Reader):
    """The way of steering that a `calibration` artifact chose for each of its languages.

    `calibration.steering("fra")` is all that `steer` adds with it. Every method takes a language in
    any spelling.

    Attributes:
        langs: The labels of the languages that were steered towards.
        pairs: Each language of the prompts, with each language that they were steered towards.
        options: The options that `calibrate` ran with, even if that was on another machine.
    """

    reads = "calibration"

    def __init__(self, artifact: Artifact, device: str = "auto") -> None:
        super().__init__(artifact, device)
        facts = CalibrationFacts.of(artifact)
        self.langs, self.options = facts.langs, facts.options or self.params
        self.pairs = facts.pairs or list(product(self.options["prompt_langs"], self.langs))

    @property
    def vectors(self) -> Vectors:
        """The vectors that were calibrated."""
        return Vectors(self.input("langvec"), self.device)

    @cached_property
    def trials(self) -> list[dict[str, Any]]:
        """The rows of the table `calibration`, each with its method's layers and positions."""
        rows = self.table("calibration").to_pylist()
        for row in rows:
            if row.get("layers") is None:  # version 1 stored only a layer and a strength
                method = Method((row["layer"],), row["strength"], self.options["positions"])
                row |= {"layers": method.layers, "positions": method.positions, "shares": ()}
                row |= {"matched": False, "asks": False, "refined": False, "method": str(method)}
        return rows

    def methods(
        self, to: str, layers: Sequence[int] = (), prompt_lang: str | None = None
    ) -> list[Method]:
        """What was chosen for a language: one method, or one for each layer that was given.

        Args:
            to: The language that was steered towards.
            layers: Picks some of the layers.
            prompt_lang: Free prompts that are in the target language already have a choice of
                their own. Without this, the choice for prompts in other languages is preferred.
        """
        to = self.match_language(to)
        rows = [row for row in self.trials if row["chosen"] and row["steer_lang"] == to]
        fitting = [row for row in rows if row["matched"] == (prompt_lang == to)]
        methods = [self._method(row) for row in fitting or rows]
        by_layer = {method.layer: method for method in methods}
        if missing := [layer for layer in layers if layer not in by_layer]:
            remedy = "leave out --layers"
            if None not in by_layer:
                remedy = f"set --layers to some of {listing(by_layer)}"
            raise LmlangError(
                f"{self.id} has no strength for {to} at layer {listing(missing)}; "
                f"{remedy}, or calibrate again"
            )
        return [by_layer[layer] for layer in layers] or methods

    def _method(self, row: dict[str, Any]) -> Method:
        corrections = {}
        if row["refined"]:
            from safetensors.torch import load_file

            self.require_whole(read=False, only=CORRECTIONS_FILE)
            stored = load_file(self.path / CORRECTIONS_FILE)
            for layer in row["layers"]:
                corrections[layer] = stored[
                    correction_key(row["steer_lang"], row["matched"], layer)
                ]
        return Method(
            layers=tuple(row["layers"]),
            strength=row["strength"],
            positions=row["positions"],
            asks=row["asks"],
            shares=tuple(row["shares"]),
            refined=row["refined"],
            corrections=corrections,
        )

    def method(self, to: str, layer: int | None = None, prompt_lang: str | None = None) -> Method:
        """What was chosen for a language. `layer` picks one of several layers that were given."""
        methods = self.methods(to, () if layer is None else [layer], prompt_lang)
        if len(methods) > 1:
            one_layer(None, [method.layers[0] for method in methods], self.id)  # which refuses
        return methods[0]

    def origins(self, to: str) -> dict[str, str]:
        """What was steered away from on the way to a language, by the language of the prompt."""
        to, langs = self.match_language(to), self.vectors.langs
        return {
            prompt_lang: self.options["from_"] or default_origin(prompt_lang, to, langs)
            for prompt_lang, target in self.pairs
            if target == to
        }

    def prompt_lang(self, to: str, from_: str | None = None) -> str:
        """The language of prompts that were steered away from `from_`, if possible not `to`."""
        to = self.match_language(to)
        origins = self.origins(to)
        present = sorted(set(origins.values()))
        if from_ is None and len(present) > 1:
            raise LmlangError(
                f"{self.id} steered away from several languages; choose one of {listing(present)} "
                "with --from, or from_ in Python"
            )
        origin = from_ or present[0]
        if origin != REST:
            origin = self.vectors.match_language(origin)
        if origin not in present:
            raise LmlangError(
                f"{self.id} did not steer away from {origin}; "
                f"set --from to {listing(present)}, or calibrate again"
            )
        prompt_langs = [lang for lang in origins if origins[lang] == origin]
        return min(prompt_langs, key=lambda lang: (lang != origin, lang == to))

    def steering(self, to: str, layer: int | None = None, from_: str | None = None) -> Steering:
        """All that `steer` adds for a language. `layer` picks one of several that were given."""
        prompt_lang = self.prompt_lang(to, from_)
        method, origin = self.method(to, layer, prompt_lang), self.origins(to)[prompt_lang]
        return self.vectors.steering(to, method, origin, self.options["length"])

    def layer(self, to: str) -> int:
        """The layer that was chosen for a language, if that is one layer. See also `method`."""
        method = self.method(to)
        if method.layer is None:
            raise LmlangError(
                f"{self.id} chose {method} for {to}, and not one layer; use steering({to!r})"
            )
        return method.layer

    def strength(self, to: str, layer: int | None = None) -> float:
        """The strength that was chosen for a language. `layer` picks one of several layers."""
        return self.method(to, layer).strength

    def vector(
        self,
        to: str,
        layer: int | None = None,
        from_: str | None = None,
        length: Length | None = None,
    ) -> Tensor:
        """One layer's vector at strength 1. Times `strength(to)`, it is what `steer` adds there.

        This is `Vectors.vector`, with the chosen layer and the calibration's own `--from` and
        `--length` as the defaults. It has its layer's share of the strength, and any correction
        from refining.
        """
        from lmlang.hardware import choose_device

        from_ = from_ or self.origins(to)[self.prompt_lang(to)]
        layer, length = self.layer(to) if layer is None else layer, length or self.options["length"]
        has_layer = (method for method in self.methods(to) if layer in method.layers)
        method = next(has_layer, Method((layer,), 1))
        added = self.vectors.steering(to, method, from_, length).vectors[layer]
        return (added / method.strength).to(choose_device(self.device))
