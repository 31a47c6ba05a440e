"""What is done for an output: how its prompt is worded, and what is added to the model."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

from lmlang.artifacts.steering import Method, Steering
from lmlang.artifacts.vectors import Length, Vectors
from lmlang.errors import LmlangError
from lmlang.languages import base_code

if TYPE_CHECKING:
    from lmlang.models.interventions import Intervention

Control = Literal["unsteered", "asked", "native", "random", "wrong"]


@dataclass(frozen=True, eq=False)
class Setting:
    """One way of generating, in which every source gets an output.

    Attributes:
        condition: `steered`, or the name of a control.
        prompt_lang: The language of the prompts that are steered, and that a control stands beside.
        steer_lang: The language that the output should be in.
        length: How the lengths of the job's vectors are set.
        worded_in: The language of a task's instruction, and of any request for `steer_lang`.
        asks: Whether the prompt has that request.
        method: How the vectors are used. Some controls use none.
        steering: What that comes to for this pair of languages.
    """

    condition: str
    prompt_lang: str
    steer_lang: str
    length: Length
    worded_in: str
    asks: bool = False
    method: Method | None = None
    steering: Steering | None = None

    def interventions(self) -> list[Intervention]:
        return self.steering.interventions() if self.steering else []

    def columns(self) -> dict[str, Any]:
        """What all of this setting's rows have in common in the table `generations`."""
        columns = {
            "condition": self.condition,
            "prompt_lang": self.prompt_lang,
            "steer_lang": self.steer_lang,
            "length": self.length,
        }
        if self.method is None or self.steering is None:
            of_vectors = ("layer", "strength", "method", "from_lang", "relative_length")
            return columns | dict.fromkeys(of_vectors)
        towards = f", towards {self.steering.to}" if self.condition == "wrong" else ""
        return columns | {
            "layer": self.method.layer,
            "strength": self.method.strength,
            "method": f"{self.method}{towards}",
            "from_lang": self.steering.origin,
            "relative_length": self.steering.relative_length,
        }


@dataclass(frozen=True)
class SteeringOptions:
    """What all the settings of a job share. It makes those settings.

    Attributes:
        vectors: The language vectors.
        origins: What is steered away from, for each pair of a prompt's language and a target.
        length: How the vectors' lengths are set.
        ask_in: The language in which a language is asked for. None is the prompt's.
    """

    vectors: Vectors
    origins: Mapping[tuple[str, str], str]
    length: Length
    ask_in: str | None = None

    def steered(self, prompt_lang: str, to: str, method: Method) -> Setting:
        steering = self.vectors.steering(to, method, self.origins[prompt_lang, to], self.length)
        plain = self._plain("steered", prompt_lang, to, method.asks)
        return replace(plain, method=method, steering=steering)

    def _plain(self, condition: str, prompt_lang: str, to: str, asks: bool = False) -> Setting:
        worded_in = self.ask_in if asks and self.ask_in else prompt_lang
        return Setting(condition, prompt_lang, to, self.length, worded_in, asks)

    def with_controls(
        self,
        prompt_lang: str,
        to: str,
        methods: Iterable[Method],
        controls: Sequence[Control],
        seed: int,
    ) -> Iterator[Setting]:
        """All the settings of one pair of languages, in the order of their rows."""
        if "native" in controls:
            yield replace(self._plain("native", prompt_lang, to), worded_in=to)
        if "asked" in controls:
            yield self._plain("asked", prompt_lang, to, asks=True)
        if "unsteered" in controls:
            yield self._plain("unsteered", prompt_lang, to)
        for method in methods:
            steered = self.steered(prompt_lang, to, method)
            assert steered.steering
            yield steered
            if "random" in controls:
                random = _random_like(steered.steering, seed)
                yield replace(steered, condition="random", steering=random)
            if "wrong" in controls:
                # What refining adds was learnt for the right language, so it is left out.
                plain = replace(method, refined=False, corrections={})
                other, origin = self.wrong_language(prompt_lang, to, seed), steered.steering.origin
                wrong = self.vectors.steering(other, plain, origin, self.length)
                yield replace(steered, condition="wrong", method=plain, steering=wrong)

    def wrong_language(self, prompt_lang: str, to: str, seed: int) -> str:
        """A language that has no part in this pair, drawn by the seed."""
        import numpy as np

        pair = (prompt_lang, to, self.origins[prompt_lang, to])
        involved = {base_code(lang) or lang for lang in pair}  # with their varieties
        others = [lang for lang in self.vectors.langs if (base_code(lang) or lang) not in involved]
        if not others:
            raise LmlangError(
                f"the control `wrong` needs a third language's vector, and {self.vectors.id} has "
                f"none for steering to {to}; build vectors with more languages, or leave it out"
            )
        return others[np.random.default_rng([seed, *to.encode()]).integers(len(others))]


def _random_like(real: Steering, seed: int) -> Steering:
    """Random vectors as long as the real ones. Each layer and target language has its own."""
    import numpy as np
    import torch

    vectors = {}
    for layer, vector in real.vectors.items():
        random = np.random.default_rng([seed, layer, *real.to.encode()])
        drawn = torch.from_numpy(random.standard_normal(len(vector)))
        vectors[layer] = (drawn * vector.double().norm() / drawn.norm()).float()
    return replace(real, vectors=vectors)
