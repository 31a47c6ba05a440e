from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from lmlang.digests import digest_of
from lmlang.errors import LmlangError
from lmlang.languages import require_languages
from lmlang.steps.base import Facts, Inputs, Step, flag
from lmlang.steps.calibrate import Calibrate
from lmlang.steps.checks import pick_languages, require_split
from lmlang.steps.params import Commas, Count, Seed, SortedSet, Split, as_list
from lmlang.steps.steering.options import Generating
from lmlang.store import Artifact, Draft

Prompt = Annotated[str, Field(min_length=1)]
Control = Literal["unsteered", "asked", "random"]
Strengths = Annotated[
    Annotated[tuple[float, ...], Commas, SortedSet] | None,
    BeforeValidator(lambda value: None if value == "auto" else value),
]
# With any of these changed, a calibrated strength would mean something else.
_CALIBRATED_FOR = ("from_", "layers", "with_selected", "length", "positions", "chat")


class Steer(Generating):
    """Generate text with a language vector added to the residual stream."""

    command = "steer"
    makes = "generations"
    takes = ("langvec", "layers", "calibration", "corpus")
    each = ("langvec", "layers", "calibration")
    repeatable = ("prompt",)
    example = 'lmlang steer vec --from eng --to fra --prompt "My favourite city is"'

    prompt: Annotated[tuple[Prompt, ...], BeforeValidator(as_list)] | None = None
    """Text to continue. Repeat the option for more."""
    strength: Strengths = None
    """What the vector is multiplied by. Several, with commas, are each tried. The default, auto,
    is what `calibrate` finds for each language, once."""
    controls: Annotated[tuple[Control, ...], Commas, SortedSet] | None = None
    """Any of unsteered; asked, with the language asked for in the prompt; and random, with a
    random vector of equal length."""
    temperature: Annotated[float, Field(ge=0)] = 0.0
    """Above 0, tokens are sampled. 0 is greedy."""
    top_p: Annotated[float, Field(gt=0, le=1)] = 1.0
    """Sample from the likeliest tokens that hold this much of the probability."""
    limit: Count | None = None
    """Sample this many of the task's sources."""
    split: Split = "test"
    """Where a task's sources come from."""
    seed: Seed = 0
    """Decides the sample of sources, the random vectors and sampled tokens."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if bool(self.prompt) == bool(self.task):
            raise ValueError("steer needs either --prompt TEXT or --task translate|summarize")
        if self.prompt and len(self.prompt_langs or ()) > 1:
            raise ValueError("--prompt is in one language; give one to --prompt-langs")
        if self.top_p < 1 and not self.temperature:
            raise ValueError("--top-p is for sampling; also give a --temperature")
        return self

    def requires(self) -> tuple[str, ...]:
        return ("corpus",) if self.task else ()

    def settle(self, inputs: Inputs) -> list[tuple[Self, Inputs]]:
        if not (calibration := inputs.get("calibration")):
            return super().settle(inputs)
        theirs = Calibrate.build(calibration.params)
        unset = {"to", "prompt_langs", *_CALIBRATED_FOR} - self.model_fields_set
        adopted = self.build(dict(self) | {key: getattr(theirs, key) for key in unset})
        vectors = {
            k: calibration.input(k) for k in ("langvec", "layers") if k in calibration.inputs
        }
        return Generating.settle(adopted, vectors | inputs)

    def prerequisites(self, inputs: Inputs) -> list[tuple[Step, list[Artifact]]]:
        if self.strength or "calibration" in inputs:
            return []
        shared = {key: getattr(self, key) for key in Generating.model_fields}
        return [(Calibrate.build(shared), list(inputs.values()))]

    def identity(self) -> dict[str, Any]:
        asks = "asked" in (self.controls or ())
        return super().identity() | {"ask": self.wording("ask" if asks else None)}

    def describe(self, id_: str, inputs: Inputs) -> Facts:
        facts = super().describe(id_, inputs)
        if self.task:
            self._check_references(inputs["corpus"])
        if calibration := inputs.get("calibration"):
            self._check_calibration(calibration, inputs)
        elif not self.layers and "layers" not in inputs:
            raise LmlangError(
                "with a fixed --strength, steer needs --layers or the result of select-layers"
            )
        basis = {
            f"vectors' {key}": value for key, value in inputs["langvec"].facts["basis"].items()
        }
        return facts | {
            "calibrated": calibration.facts["calibrated"] if calibration else [],
            "protocol": basis | {"prompts": digest_of(self.wording(self.task))[:12]},
        }

    def _check_references(self, corpus: Artifact) -> None:
        texts = [self.source_lang, *(self.to or () if self.task == "translate" else ())]
        require_split(self.split, pick_languages(texts, corpus), corpus)
        if not corpus.facts["parallel"]:
            raise LmlangError(f"{self.task} needs parallel text, and {corpus.id} is not")
        if self.task == "summarize":
            if not (summarised := corpus.facts["summary_langs"]):
                raise LmlangError(f"{corpus.id} has no summaries; give a corpus that does")
            require_languages(self.to or (), summarised, f"for summaries, {corpus.id}")

    def _check_calibration(self, calibration: Artifact, inputs: Inputs) -> None:
        pick_languages(self.to, calibration)
        ours, theirs = self.params(), calibration.params
        require_languages(
            self.prompt_langs or (), theirs["prompt_langs"], f"for prompts, {calibration.id}"
        )
        if theirs["from_"] is None and (self.from_,) == self.prompt_langs:
            ours["from_"] = None  # each prompt's own language, as there
        differing = [flag(key) for key in _CALIBRATED_FOR if ours[key] != theirs[key]]
        differing += ["--strength"] if self.strength else []
        for kind in ("langvec", "layers"):
            if kind in inputs and inputs[kind].id != calibration.inputs.get(kind):
                differing.append(kind)
        if differing:
            raise LmlangError(
                f"{calibration.id} was made with another {differing[0]}; leave out one of the two"
            )

    def shards(self, planned: Artifact) -> list[str]:
        return list(self.prompt_langs or ())

    def run_shard(self, planned: Artifact, shard: str) -> None:
        from lmlang.steps.steering.sweep import Sweep

        Sweep(self, planned).generate([shard])

    def run(self, draft: Draft) -> None:
        from lmlang.steps.steering.sweep import Sweep

        sweep, langs = Sweep(self, draft.artifact), self.shards(draft.artifact)
        sweep.generate(langs)
        with draft.writer("generations") as append:
            for lang in langs:
                append(sweep.rows(lang))
