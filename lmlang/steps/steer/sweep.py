"""Generates the outputs of a `steer` job. Each batch is saved, so that a killed sweep resumes."""

import json
import uuid
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from lmlang.console import note, progress
from lmlang.models.chat import Turns
from lmlang.models.generate import Request
from lmlang.steps.steer.examples import Example
from lmlang.steps.steer.generator import Generator
from lmlang.steps.steer.settings import Setting
from lmlang.store.files import write_json


@dataclass(frozen=True)
class Sampling:
    """How tokens are drawn. At temperature 0, the likeliest is taken."""

    temperature: float
    top_p: float
    seed: int


class _Output(NamedTuple):
    text: str
    truncated: bool


class _Wanted(NamedTuple):
    """One row of the result. `prompt` is the user's turn."""

    setting: Setting
    example: Example
    prompt: str
    request: Request


class Sweep:
    """An output in every setting for every example that serves its languages.

    Args:
        generator: The model.
        examples: What the prompts are made of.
        settings: The settings, by the language of their prompts.
        chat: Whether the prompts go in the model's chat template.
        sampling: How tokens are drawn.
        folder: Where outputs are saved. Processes with other prompt languages may share it.
    """

    def __init__(
        self,
        generator: Generator,
        examples: Sequence[Example],
        settings: Mapping[str, Sequence[Setting]],
        chat: bool,
        sampling: Sampling,
        folder: Path,
    ) -> None:
        self.generator, self.examples, self.chat = generator, examples, chat
        self.settings, self.sampling, self.folder = settings, sampling, folder
        self._shards = {lang: self._shard(some) for lang, some in settings.items()}

    def _shard(self, settings: Sequence[Setting]) -> list[_Wanted]:
        """The outputs of one prompt language, in the order of their rows."""
        encoded: dict[tuple[Turns, ...], list[list[int]]] = {}  # most settings share their prompts
        shard = []
        for setting in settings:
            pair = setting.prompt_lang, setting.steer_lang
            examples = [example for example in self.examples if example.serves(*pair)]
            prompts = tuple(self.generator.prompt_in(setting, example) for example in examples)
            if prompts not in encoded:
                encoded[prompts] = self.generator.encode(prompts, self.chat)
            interventions = tuple(setting.interventions())
            for example, turns, tokens in zip(examples, prompts, encoded[prompts], strict=True):
                # An example gets the same draws in every setting, so sampled outputs stay paired.
                request = Request(tokens, interventions, (self.sampling.seed, example.row))
                shard.append(_Wanted(setting, example, turns[-1][1], request))
        return shard

    def generate(self) -> None:
        """Makes the outputs that are not saved yet. All prompt languages share their batches."""
        saved = {lang: self._saved(lang) for lang in self._shards}
        if done := sum(map(len, saved.values())):
            note(f"resuming with {done:,} outputs already made")
        # Equal requests are made once. All targets share the unsteered outputs, for instance.
        places: dict[Hashable, list[tuple[str, int]]] = defaultdict(list)
        for lang, shard in self._shards.items():
            for at, (*_, request) in enumerate(shard):
                if at not in saved[lang]:
                    key = (tuple(request.prompt), request.interventions, request.seed)
                    places[key].append((lang, at))
        missing = list(places.values())
        requests = [self._shards[lang][at].request for (lang, at), *_ in missing]
        temperature, top_p = self.sampling.temperature, self.sampling.top_p
        decoding = replace(self.generator.decoding, temperature=temperature, top_p=top_p)
        with progress("generating", len(requests)) as advance:
            for batch in self.generator.generate(requests, decoding):
                by_lang = defaultdict(list)
                for index, result in batch.items():
                    for lang, at in missing[index]:
                        by_lang[lang].append([at, result.text, result.truncated])
                for lang, outputs in by_lang.items():
                    write_json(self.folder / f"{lang}.{uuid.uuid4().hex}.json", outputs)
                advance(len(batch))

    def _saved(self, lang: str) -> dict[int, _Output]:
        """A prompt language's outputs so far, by their places in its shard."""
        batches = (json.loads(file.read_bytes()) for file in self.folder.glob(f"{lang}.*.json"))
        return {at: _Output(text, cut) for batch in batches for at, text, cut in batch}

    def rows(self, lang: str) -> list[dict[str, Any]]:
        """A prompt language's rows of the table `generations`, once all its outputs are made."""
        saved, columns = self._saved(lang), cache(Setting.columns)
        return [
            {
                **columns(setting),
                "row": example.row,
                "source": example.source,
                "prompt": prompt,
                "output": saved[at].text,
                "reference": example.references.get(setting.steer_lang),
                "truncated": saved[at].truncated,
            }
            for at, (setting, example, prompt, _) in enumerate(self._shards[lang])
        ]

    def note_empty_outputs(self) -> None:
        outputs = (output for lang in self._shards for output in self._saved(lang).values())
        empty = [output for output in outputs if not output.text.strip()]
        if unfinished := sum(output.truncated for output in empty):
            note(f"{unfinished:,} outputs ran out of tokens before any answer began", "yellow")
        if silent := len(empty) - unfinished:
            note(f"{silent:,} outputs are empty, as the model ended its turn at once", "yellow")
