"""The options that `steer` and `calibrate` share, and their checks."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import product
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from lmlang.artifacts.calibration import SteeringFacts
from lmlang.artifacts.checks import (
    pick_languages,
    pick_layers,
    require_intervenable,
    require_same_model,
)
from lmlang.artifacts.facts import CorpusFacts, LanguageFacts, LangvecFacts, ModelFacts, SuiteFacts
from lmlang.artifacts.steering import Where
from lmlang.artifacts.vectors import REST, Length, Vectors, default_origin
from lmlang.console import note
from lmlang.corpora.decoding import known_encoding
from lmlang.corpora.prompts import Prompts
from lmlang.digests import digest_of
from lmlang.engine.depths import Depths, LayersOrDepths
from lmlang.engine.mixins import RunsModel, plainly_spelt
from lmlang.engine.params import Commas, Count, Language, Languages, PathOrName, SortedSet, language
from lmlang.engine.step import Inputs, OutsideId, flag
from lmlang.engine.switches import Switch
from lmlang.errors import LmlangError, listing
from lmlang.languages import ENGLISH, require_languages
from lmlang.models.stated import can_chat
from lmlang.steps.steer.examples import Example, Task
from lmlang.steps.steer.layers import given_layers
from lmlang.steps.steer.settings import SteeringOptions
from lmlang.steps.steer.user_prompts import as_examples, read_prompts
from lmlang.store import Artifact

if TYPE_CHECKING:
    from lmlang.corpora.prompt_files import UserPrompt
    from lmlang.steps.steer.generator import Generator

Origin = Annotated[str, AfterValidator(lambda text: text if text == REST else language(text))]


OWN = "auto"  # as the language to steer towards: each prompt's own
Target = Annotated[str, AfterValidator(lambda text: text if text == OWN else language(text))]
PROMPT_COUNT = "number of prompts"  # of a file, in the facts' protocol
REFINING_STEPS = 16


class Generating(RunsModel):
    """The base of the steps that generate text while they steer.

    `steer` hands every option here to the `calibrate` that it runs. The workings get them through
    `generator`, which says how the model is prompted, and `steering_options`, which says what is
    added to it.
    """

    only_for_tasks: ClassVar[tuple[str, ...]] = ("source_lang", "max_source_tokens")

    to: Annotated[tuple[Target, ...], Commas, SortedSet] | None = None
    """The languages to steer towards. `auto` is each prompt's own: its `lang`, or else the one that
    it is written in. That is the default for a file. Otherwise the default is all of the vectors'
    languages but the source's."""
    from_: Origin | None = None
    """The language to steer away from, or `rest`, as in the paper. By default, the prompt's
    language; or, where that is the target already, English."""
    task: Literal["translate", "summarize"] | None = None
    """Make the prompts from a parallel corpus, which also gives the references."""
    prompt_file: PathOrName | None = None
    """Your own prompts: text with one on each line, or a table with `prompt` or `messages`, and
    perhaps `system`, `reference` and `lang`."""
    encoding: Annotated[Annotated[str, AfterValidator(known_encoding)] | None, OutsideId()] = None
    """That file's encoding, if it is not Unicode."""
    quoting: Annotated[Literal["auto", "csv", "none"], OutsideId()] = "auto"
    """Whether quotes around a cell of that file are markup, as in CSV, or text."""
    system: Annotated[str, Field(min_length=1)] | None = None
    """A system prompt, for every prompt that has none of its own."""
    prompt_langs: Languages | None = None
    """The languages of a task's instructions, or of the prompts. By default, English; but for a
    file, or with --to auto, each prompt's language is found from its text."""
    source_lang: Language = ENGLISH
    """The language of the text that a task translates or summarises."""
    prompts: PathOrName | None = None
    """A YAML file of task instructions, which adds to the bundled ones or replaces them."""
    max_source_tokens: Count | None = None
    """Cut a task's longer sources to this many tokens. By default none is cut."""
    chat: Switch = None
    """Put each prompt in the model's chat template, as the user's turn, or do not. By default the
    template is used for a file, with --system, or if the model says nothing without it."""
    ask: bool = False
    """Ask for the language in the prompt too, as well as adding the vector."""
    may_ask: bool = False
    """Let calibration try that too, and keep it if it wins."""
    ask_in: Language | None = None
    """The language in which --ask and the control `asked` word the prompt, such as English. By
    default, the prompt's own."""
    layers: LayersOrDepths = None
    """Each is steered in turn. Give numbers, or depths as in 25%,50%. By default, the crossings of
    select-layers, or else what calibration finds."""
    at_once: bool = False
    """Steer those layers at once, each with its own vector."""
    with_selected: bool = False
    """Steer the layers of select-layers as well as those of --layers, even if nothing crosses."""
    length: Length = "natural"
    """The vector as it is; of unit length in its own space, as in the paper; or as long as the
    dense vector, which compares SAEs fairly."""
    positions: Where | None = None
    """Where the vector is added: everywhere, as in the paper; on the prompt; or only after it. By
    default everywhere, unless calibration chooses the layer too."""
    refine: Annotated[int, Field(ge=0, le=100_000)] | None = None
    """The steps of gradient descent with which calibration refines a vector, on two right answers
    each. By default 16, where it chooses the layer for a task and dense vectors; otherwise 0."""
    max_new_tokens: Count = 128
    """The longest answer. A task's answer also ends with its first line."""
    repetition_penalty: Annotated[float, Field(gt=0)] = 1.1
    """1 is none."""

    @model_validator(mode="after")
    def _compatible(self) -> Self:
        if self.task and self.prompt_file:
            raise ValueError("--task makes its own prompts; give either that or --prompt-file")
        if OWN in (self.to or ()) and self.to != (OWN,):
            raise ValueError("--to is either auto or a list of languages")
        return self

    def settle(self, inputs: Inputs) -> list[tuple[Self, Inputs]]:
        inputs = self._used_inputs(inputs)
        settled = self._with_layer_numbers(inputs["langvec"])._with_languages(inputs["langvec"])
        settled = plainly_spelt(settled, {}, unused=self._unused_options())
        decided = settled._method_defaults(inputs) | {"chat": self._chat_with(inputs["langvec"])}
        return RunsModel.settle(settled.model_copy(update=decided), inputs)

    def _with_layer_numbers(self, langvec: Artifact) -> Self:
        """With the layers that depths such as 25% stand for in the vectors' model."""
        if not isinstance(self.layers, Depths):
            return self
        return self.model_copy(update={"layers": self.layers.layers(ModelFacts.of(langvec).depth)})

    def searches_freely(self, inputs: Inputs) -> bool:
        """Whether calibration is to choose the whole method. Given layers keep the paper's."""
        return not self.layers and "layers" not in inputs

    def _method_defaults(self, inputs: Inputs) -> dict[str, Any]:
        free, refine = self.searches_freely(inputs), self.refine
        if refine is None:
            # An SAE's vector is not refined unasked, since that would blur what is being compared.
            is_dense = SuiteFacts.of(inputs["langvec"]).sae is None
            has_answers = bool(self.task) and CorpusFacts.of(inputs["corpus"]).parallel
            refine = REFINING_STEPS if free and is_dense and has_answers else 0
        return {
            "positions": self.positions or (None if free else "all"),
            "refine": refine,
            "at_once": self.at_once and (len(self.layers or ()) != 1 or self.with_selected),
            "may_ask": self.may_ask and not self.ask,
        }

    def _used_inputs(self, given: Inputs) -> Inputs:
        """Fills in the inputs that were left out, and drops those that the job does not read."""
        inputs = dict(given)
        if "langvec" not in inputs:
            inputs["langvec"] = inputs["layers"].input("langvec")
        if self.layers and not self.with_selected:
            inputs.pop("layers", None)
        if self._reads_corpus() and "corpus" not in inputs:
            inputs["corpus"] = Vectors(inputs["langvec"]).corpus
        return inputs

    def _reads_corpus(self) -> bool:
        return True

    def user_prompts(self) -> tuple[UserPrompt, ...]:
        """The user's own prompts, if the job has any."""
        return (
            read_prompts(self.prompt_file, self.encoding, self.quoting) if self.prompt_file else ()
        )

    def user_examples(self, langvec: Artifact) -> list[Example]:
        """The user's own prompts with their languages, once the options are settled."""
        langs = self.prompt_langs or ()
        only_lang, to = langs[0] if len(langs) == 1 else None, () if self.to == (OWN,) else self.to
        prompts = self.user_prompts()
        return as_examples(prompts, Vectors(langvec), only_lang, to or ()) if prompts else []

    def _with_languages(self, langvec: Artifact) -> Self:
        """With the defaults of --prompt-langs, --to and --from written out."""
        settled = self.model_copy(update={"to": self.to or ((OWN,) if self.prompt_file else None)})
        if self.prompt_file or (settled.to == (OWN,) and self.user_prompts()):
            found = {example.prompt_lang or "" for example in settled.user_examples(langvec)}
            require_languages(
                found, self.prompt_langs or sorted(found), "for these prompts, --prompt-langs"
            )
            prompt_langs = tuple(sorted(found))
        else:
            # A free prompt is taken to be in the language that is steered away from.
            in_english = self.task or self.from_ in (None, REST)
            prompt_langs = self.prompt_langs or (ENGLISH if in_english else str(self.from_),)
        source_lang = self.source_lang if self.task else prompt_langs[0]
        langs = LanguageFacts.of(langvec).langs
        to = settled.to or tuple(lang for lang in langs if lang not in (source_lang, self.from_))
        if not to:
            raise LmlangError(f"{langvec.id} has no other language to steer towards; give --to")
        settled = self.model_copy(update={"to": to, "prompt_langs": prompt_langs})
        if not self.prompt_file and len(pairs := settled.pairs(langvec)) == 1:
            settled = settled.model_copy(update={"to": (pairs[0][1],)})
        # If all pairs have one origin, leaving out --from must give the id that naming it gives.
        origins = set(settled.origins(langvec).values())
        return settled.model_copy(update={"from_": origins.pop() if len(origins) == 1 else None})

    def pairs(self, langvec: Artifact) -> list[tuple[str, str]]:
        """Each language of the prompts, with each language that they are steered towards."""
        prompt_langs = self.prompt_langs or ()
        if self.to != (OWN,):
            return list(product(prompt_langs, self.to or ()))
        if examples := self.user_examples(langvec):
            return sorted({(str(example.prompt_lang), str(example.to)) for example in examples})
        return [(lang, lang) for lang in prompt_langs]

    def origins(self, langvec: Artifact) -> dict[tuple[str, str], str]:
        """What is steered away from, for each pair of a prompt's language and a target."""
        langs = LanguageFacts.of(langvec).langs
        return {pair: self.from_ or default_origin(*pair, langs) for pair in self.pairs(langvec)}

    def _unused_options(self) -> list[str]:
        """The options that cannot change this job's result, and so must not change its id."""
        unused = [] if self.asks() else ["ask_in"]
        if self.task:
            return unused
        fields = type(self).model_fields
        given = [key for key in self.only_for_tasks if getattr(self, key) != fields[key].default]
        if given:
            note(f"{listing(map(flag, given))}: no effect without --task")
        return unused + given

    def asks(self) -> bool:
        """Whether any of the job's prompts may ask for a language."""
        return self.ask or self.may_ask

    def _chat_with(self, langvec: Artifact) -> bool | None:
        """None if only running the model can tell whether it needs its chat template."""
        ref = ModelFacts.of(langvec).ref
        if self.chat:
            from lmlang.models.chat import require_chat_template
            from lmlang.models.load import load_tokenizer

            require_chat_template(load_tokenizer(ref))
        if self.chat is False or not can_chat(ref):
            return False
        return True if self.prompt_file or self.system else self.chat

    def wording(self, langs: Iterable[str], kind: str | None) -> list[Any]:
        """How a task, or `ask`, is worded in these languages. A free prompt has no wording."""
        prompts = Prompts.load(self.prompts)
        return [prompts.wording(lang, kind) for lang in langs] if kind else []

    def identity(self) -> dict[str, Any]:
        """The id hashes the wording and the prompts, and not the names of their files."""
        langs = self.prompt_langs or ()
        identity = self.params() | {"prompts": self.wording(langs, self.task)}
        if self.asks():
            asking_langs = [self.ask_in] if self.ask_in else langs
            try:
                identity["request"] = [
                    self.wording(asking_langs, kind) for kind in ("ask", self.task)
                ]
            except LmlangError as error:
                raise LmlangError(f"{error}, or give --ask-in eng") from None
        if self.prompt_file:
            rows = [(one.turns, one.reference, one.lang) for one in self.user_prompts()]
            identity["prompt_file"] = digest_of(rows)
        return identity

    def prompts_hash(self) -> str:
        """Stands in the facts for the file's prompts, or else for the task's wording."""
        identity = self.identity()
        return digest_of(identity["prompt_file"] or identity["prompts"])[:12]

    def check_options(self, inputs: Inputs) -> None:
        """Refuses languages, layers and positions that cannot be steered with these inputs."""
        langvec = inputs["langvec"]
        require_intervenable(langvec, self.command, "generates text")
        origins = self.origins(langvec)
        pick_languages(sorted({to for _, to in origins}), langvec)
        if any(to == self.from_ for _, to in origins):
            raise LmlangError(
                f"the vector from {self.from_} to {self.from_} is zero, and would steer nothing; "
                "leave out --from, or take that language out of --to"
            )
        # A file's prompts may be in any language. Those without a vector are steered from English.
        from_prompts = () if self.from_ or self.prompt_file else self.prompt_langs or ()
        needed = sorted({*origins.values(), *from_prompts} - {REST})
        require_languages(needed, LanguageFacts.of(langvec).langs, f"--from: {langvec.id}")
        if self.at_once and not self.layers and "layers" not in inputs:
            raise LmlangError("--at-once needs --layers, or the result of select-layers")
        if self.positions == "generated" and self.max_new_tokens == 1:
            raise LmlangError(
                "--positions generated steers from the second new token on; raise --max-new-tokens"
            )
        if "layers" in inputs:
            require_same_model(inputs["layers"], langvec)
        elif self.with_selected:
            raise LmlangError("--with-selected needs the result of select-layers as an input")
        pick_layers(self.layers, langvec)

    def facts(self, inputs: Inputs, calibrated: list[str]) -> SteeringFacts:
        return SteeringFacts(
            **SuiteFacts.of(inputs["langvec"]).stored(),
            pulled=LangvecFacts.of(inputs["langvec"]).pulled,
            task=self.task or "prompt",
            langs=sorted({to for _, to in self.pairs(inputs["langvec"])}),
            calibrated=calibrated,
        )

    def given_layers(self, planned: Artifact) -> list[int]:
        """The layers of --layers and of select-layers. There may be none."""
        selection = planned.input("layers") if "layers" in planned.inputs else None
        layers = given_layers(self.layers, selection, self.with_selected)
        pick_layers(layers, planned.input("langvec"))
        return layers

    def generator(self, langvec: Artifact) -> Generator:
        from lmlang.steps.steer.generator import Generator

        return Generator(
            ref=ModelFacts.of(langvec).ref,
            task=Task(self.task, self.source_lang, self.max_source_tokens) if self.task else None,
            prompts=Prompts.load(self.prompts),
            prompt_langs=self.prompt_langs or (),
            system=self.system,
            langs=LanguageFacts.of(langvec).langs,
            max_new_tokens=self.max_new_tokens,
            repetition_penalty=self.repetition_penalty,
            dtype=self.dtype,
            device=self.device,
            batch_size=self.batch_size,
        )

    def steering_options(self, vectors: Vectors) -> SteeringOptions:
        return SteeringOptions(vectors, self.origins(vectors), self.length, self.ask_in)
