"""Translations and summaries of one pair of languages, under each condition that is compared."""

import time
from dataclasses import dataclass
from typing import Any

import lmlang
from benchmarks.meaning.study import ENGLISH, LARGE, Study

LARGE_SENTENCES = 40
LONGER_REFINING = 80  # steps, in the condition `longer`
SUMMARY_OPTIONS = {"limit": 40, "max_source_tokens": 64, "max_new_tokens": 40}


@dataclass(frozen=True)
class Pair:
    """A model that is prompted in one language, and should answer in another."""

    study: Study
    model: str
    prompt_lang: str
    to: str

    @property
    def name(self) -> str:
        return f"{self.model.split('-')[1]}-{self.prompt_lang[:3]}-{self.to[:3]}"

    @property
    def options(self) -> dict[str, Any]:
        """The large model translates only through its chat template."""
        return {"prompt_langs": self.prompt_lang, "to": self.to, "chat": self.model == LARGE}

    def calibrated(self, condition: str = "auto") -> dict[str, Any]:
        steps = LONGER_REFINING if condition == "longer" else None

        def calibrate() -> dict[str, Any]:
            vectors = self.study.vectors(self.model)
            start = time.process_time()
            (made,) = lmlang.calibrate(vectors, task="translate", refine=steps, **self.options)
            seconds, method = time.process_time() - start, lmlang.load(made).method(self.to)
            return {"id": made.id, "method": str(method), "seconds": seconds}

        return self.study.cached(f"{self.name}-{condition}", calibrate)

    def outputs(self, task: str, condition: str) -> list[dict[str, Any]]:
        """The row, the output and the reference of every source."""
        name = f"{self.name}-{task}-{condition}"
        return self.study.cached(name, lambda: self._generate(task, condition))

    def _generate(self, task: str, condition: str) -> list[dict[str, Any]]:
        inputs: list[Any] = [self.study.vectors(self.model)]
        options = self.options | {"task": task}
        if condition in ("auto", "longer"):
            inputs.append(self.calibrated(condition)["id"])
        elif condition == "native":
            options |= {"strength": 0, "prompt_langs": self.to}
        elif condition == "asked":
            options |= {"strength": 0, "prompt_langs": ENGLISH, "controls": "asked"}
        if task == "summarize":
            inputs.append(self.study.headlines)
            options |= SUMMARY_OPTIONS
        elif self.model == LARGE:
            options["limit"] = LARGE_SENTENCES
        (made,) = lmlang.steer(*inputs, **options)
        kept = {"native": "unsteered", "asked": "asked"}.get(condition, "steered")
        return made.table("generations", ["row", "output", "reference"], condition=kept).to_pylist()
