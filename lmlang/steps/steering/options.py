"""The options that `steer` and `calibrate` share, and their checks."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field

from lmlang.corpora.prompts import Prompts
from lmlang.errors import LmlangError
from lmlang.languages import require_languages
from lmlang.steps.base import Facts, Inputs
from lmlang.steps.checks import (
    SUITE_FACTS,
    inherit,
    pick_languages,
    pick_layers,
    require_intervenable,
    require_same_model,
)
from lmlang.steps.mixins import RunsModel
from lmlang.steps.params import Count, Language, Languages, Layers, language
from lmlang.store import Artifact

ENGLISH = "eng_Latn"
Origin = Annotated[str, AfterValidator(lambda text: text if text == "rest" else language(text))]


class Generating(RunsModel):
    to: Languages | None = None
    """The languages to steer towards. By default, all of the vectors' but the source's."""
    from_: Origin | None = None
    """The language to steer away from, or `rest`, as in the paper. By default, the prompt's."""
    task: Literal["translate", "summarize"] | None = None
    """Make the prompts from a parallel corpus, which also gives the references."""
    prompt_langs: Languages | None = None
    """The languages of a task's instructions, or of a free prompt. By default, English."""
    source_lang: Language = ENGLISH
    """The language of the text that a task translates or summarises."""
    prompts: Annotated[str, BeforeValidator(str)] | None = None
    """A YAML file of task instructions, which adds to the bundled ones or replaces them."""
    max_source_tokens: Count | None = None
    """Cut a task's longer sources to this many tokens. By default none is cut."""
    chat: bool = False
    """Put each prompt in the model's chat template, as the user's turn."""
    layers: Layers = None
    """Each is steered in turn. By default, those of select-layers, or else the calibrated one."""
    with_selected: bool = False
    """Steer the layers of select-layers as well as those of --layers."""
    length: Literal["natural", "unit", "dense"] = "natural"
    """The vector as it is; of unit length in its own space, as in the paper; or as long as the
    dense vector, which compares SAEs fairly."""
    positions: Literal["all", "generated"] = "all"
    """Where the vector is added: everywhere, as in the paper, or only after the prompt."""
    max_new_tokens: Count = 128
    """A task's output also ends with its first line."""
    repetition_penalty: Annotated[float, Field(gt=0)] = 1.1
    """1 is none."""

    def settle(self, inputs: Inputs) -> list[tuple[Self, Inputs]]:
        if "langvec" not in inputs:
            inputs = inputs | {"langvec": inputs["layers"].input("langvec")}
        spoken = ENGLISH if self.task or self.from_ in (None, "rest") else self.from_
        prompt_langs = self.prompt_langs or (spoken,)
        own = self.source_lang if self.task else prompt_langs[0]
        others = tuple(lang for lang in inputs["langvec"].facts["langs"] if lang != own)
        decided = {
            "to": self.to or others,
            "prompt_langs": prompt_langs,
            # Written out where it is one language, so that both spellings share a calibration.
            "from_": self.from_ or (prompt_langs[0] if len(prompt_langs) == 1 else None),
        }
        return RunsModel.settle(self.model_copy(update=decided), inputs)

    def wording(self, kind: str | None) -> list[Any]:
        prompts = Prompts.load(self.prompts) if kind else Prompts({})
        return [prompts.wording(lang, kind) for lang in self.prompt_langs or () if kind]

    def identity(self) -> dict[str, Any]:
        """The wording that is used stands in for the file, whoever wrote it."""
        return self.params() | {"prompts": self.wording(self.task)}

    def describe(self, id_: str, inputs: Inputs) -> Facts:
        langvec = inputs["langvec"]
        require_intervenable(langvec, self.command, "generates text")
        pick_languages(self.to, langvec)
        if self.from_ != "rest":
            origins = [self.from_] if self.from_ else self.prompt_langs or ()
            require_languages(origins, langvec.facts["langs"], f"--from: {langvec.id}")
        if "layers" in inputs:
            require_same_model(inputs["layers"], langvec)
        elif self.with_selected:
            raise LmlangError("--with-selected needs the result of select-layers as an input")
        pick_layers(self.layers, langvec)
        return inherit(langvec, SUITE_FACTS) | {"task": self.task or "prompt", "langs": self.to}

    def given_layers(self, planned: Artifact) -> list[int]:
        layers = set(self.layers or ())
        if "layers" in planned.inputs and (self.with_selected or not layers):
            selected = planned.input("layers").table("layer_scores", selected=True)["layer"]
            layers.update(pick_layers(selected.to_pylist(), planned.input("langvec")))
        return sorted(layers)
