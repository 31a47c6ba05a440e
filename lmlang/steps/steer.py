from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from lmlang.console import progress
from lmlang.corpora.prompts import format_prompt, task_prompts
from lmlang.errors import LmlangError
from lmlang.languages import require_languages
from lmlang.models.locate import ModelRef
from lmlang.steps.base import Facts, Inputs
from lmlang.steps.checks import (
    SUITE_FACTS,
    inherit,
    pick_languages,
    pick_layers,
    require_intervenable,
    require_same_model,
    require_split,
)
from lmlang.steps.params import (
    Commas,
    Count,
    Dtype,
    Language,
    Languages,
    Layers,
    OnDevice,
    Seed,
    SortedSet,
    Split,
    as_list,
    language,
)
from lmlang.store import Draft

if TYPE_CHECKING:
    from lmlang.steps.examples import Example

ENGLISH = "eng_Latn"
Origin = Annotated[str, AfterValidator(lambda text: text if text == "rest" else language(text))]
Prompt = Annotated[str, Field(min_length=1)]


class Steer(OnDevice):
    """Generate text with a language vector added to the residual stream."""

    command = "steer"
    makes = "generations"
    takes = ("langvec", "layers", "corpus")
    each = ("langvec", "layers")
    repeatable = ("prompt",)
    example = 'lmlang steer vec --from eng --to fra --layers 10 --prompt "My favourite city is"'

    to: Languages | None = None
    """The languages to steer towards. By default, all of the vectors' but the source's."""
    from_: Origin | None = None
    """The language to steer away from, or `rest`, as in the paper. By default, the prompt's."""
    prompt: Annotated[tuple[Prompt, ...], BeforeValidator(as_list)] | None = None
    """Text to continue. Repeat the option for more."""
    task: Literal["translate", "summarize"] | None = None
    """Make the prompts from a parallel corpus, which also gives the references."""
    prompt_langs: Languages | None = None
    """The languages of a task's instructions, or the language of --prompt. By default, English."""
    source_lang: Language = ENGLISH
    """The language of the text that a task translates or summarises."""
    layers: Layers = None
    """Each is steered in turn. By default, those that select-layers chose."""
    strength: Annotated[tuple[float, ...], Commas, SortedSet] = (1.0,)
    """What the vector is multiplied by. Several, with commas, are each tried."""
    length: Literal["natural", "unit", "dense"] = "natural"
    """The vector as it is; of unit length in its own space, as in the paper; or as long as the
    dense vector, which compares SAEs fairly."""
    controls: Annotated[tuple[Literal["unsteered", "random"], ...], Commas, SortedSet] | None = None
    """Also generate without steering, or with a random vector of equal length."""
    max_new_tokens: Count = 128
    """A task's output also ends with its first line."""
    repetition_penalty: Annotated[float, Field(gt=0)] = 1.1
    """1 is none. Decoding is greedy."""
    limit: Count | None = None
    """Sample this many of the task's sources."""
    split: Split = "test"
    """Where a task's sources come from."""
    dtype: Dtype = "auto"
    """The model's precision."""
    seed: Seed = 0
    """Decides the sample and the random vectors."""

    @model_validator(mode="after")
    def _one_kind_of_prompt(self) -> Self:
        if bool(self.prompt) == bool(self.task):
            raise ValueError("steer needs either --prompt TEXT or --task translate|summarize")
        if self.prompt and len(self.prompt_langs or ()) > 1:
            raise ValueError("--prompt is in one language; give one to --prompt-langs")
        return self

    def requires(self) -> tuple[str, ...]:
        return ("corpus",) if self.task else ()

    def settle(self, inputs: Inputs) -> list[tuple[Self, Inputs]]:
        if "langvec" not in inputs:
            inputs = inputs | {"langvec": inputs["layers"].input("langvec")}
        spoken = self.from_ if self.prompt and self.from_ not in (None, "rest") else ENGLISH
        prompt_langs = self.prompt_langs or (spoken,)
        own = self.source_lang if self.task else prompt_langs[0]
        decided = {
            "to": self.to
            or tuple(lang for lang in inputs["langvec"].facts["langs"] if lang != own),
            "prompt_langs": prompt_langs,
            "dtype": self.resolved_dtype(self.dtype),
        }
        return [(self.model_copy(update=decided), inputs)]

    def describe(self, id_: str, inputs: Inputs) -> Facts:
        langvec, prompt_langs = inputs["langvec"], self.prompt_langs or ()
        require_intervenable(langvec, self.command, "generates text")
        pick_languages(self.to, langvec)
        if self.from_ != "rest":
            origins = [self.from_] if self.from_ else prompt_langs
            require_languages(origins, langvec.facts["langs"], f"--from: {langvec.id}")
        if "layers" in inputs:
            require_same_model(inputs["layers"], langvec)
        elif not self.layers:
            raise LmlangError("steer needs --layers, or the result of select-layers as an input")
        pick_layers(self.layers, langvec)
        if self.task:
            corpus = inputs["corpus"]
            require_languages(prompt_langs, list(task_prompts(self.task)), "the table of prompts")
            texts = [self.source_lang, *(self.to or () if self.task == "translate" else ())]
            require_split(self.split, pick_languages(texts, corpus), corpus)
            if not corpus.facts["parallel"]:
                raise LmlangError(f"{self.task} needs parallel text, and {corpus.id} is not")
            if self.task == "summarize":
                if not (summarised := corpus.facts["summary_langs"]):
                    raise LmlangError(f"{corpus.id} has no summaries; give a corpus that does")
                require_languages(self.to or (), summarised, f"for summaries, {corpus.id}")
        facts = {"task": self.task or "prompt", "langs": self.to, "calibrated": []}
        return inherit(langvec, SUITE_FACTS) | facts

    def run(self, draft: Draft) -> None:
        import torch

        from lmlang.hardware import choose_device
        from lmlang.models.generate import Decoding, Request, generate
        from lmlang.models.load import load_model, load_shape, load_tokenizer

        ref = ModelRef.of(draft.facts)
        tokenizer, examples = load_tokenizer(ref), self._examples(draft)
        prompts = {
            (lang, example.row): format_prompt(self.task, lang, example.source)
            if self.task
            else example.source
            for lang, example in product(self.prompt_langs or (), examples)
        }
        encoded = {
            key: tokenizer.prefix + tokens
            for key, tokens in zip(prompts, tokenizer.encode(list(prompts.values())), strict=True)
        }
        longest, limit = max(map(len, encoded.values())), load_shape(ref).positions
        if limit and longest + self.max_new_tokens > limit:
            raise LmlangError(
                f"{ref.name} reads at most {limit} tokens, and a prompt has {longest}; "
                "shorten it, or lower --max-new-tokens"
            )
        rows = []
        requests: list[Request] = []
        places: dict[tuple[Any, ...], int] = {}  # an unsteered output serves every language
        for setting, vector in self._settings(draft):
            tensor = None if vector is None else torch.from_numpy(vector).float()
            for example in examples:
                key = (setting["prompt_lang"], example.row)
                place = places.setdefault(key, len(requests)) if vector is None else len(requests)
                if place == len(requests):
                    requests.append(Request(encoded[key], setting["layer"], tensor))
                reference = example.references.get(setting["steer_lang"])
                texts = {"source": example.source, "prompt": prompts[key], "reference": reference}
                rows.append((place, {**setting, "row": example.row, **texts}))

        model = load_model(ref, self.dtype, choose_device(self.device))
        per_token = draft.input("langvec").facts["per_token"]
        decoding = Decoding(
            self.max_new_tokens, self.repetition_penalty, bool(self.task), per_token
        )
        results = {}
        with progress("generating", len(requests)) as advance:
            for place, result in generate(model, tokenizer, requests, decoding, self.batch_size):
                results[place] = {"output": result.text, "truncated": result.truncated}
                advance(1)
        draft.write("generations", [row | results[place] for place, row in rows])

    def _examples(self, draft: Draft) -> list[Example]:
        from lmlang.steps.examples import Example, task_examples

        if not self.task:
            return [Example(row, text, {}) for row, text in enumerate(self.prompt or ())]
        where = (draft.input("corpus"), self.task, self.split, self.source_lang)
        return task_examples(*where, self.to or (), self.limit, self.seed)

    def _settings(self, draft: Draft) -> Iterator[tuple[dict[str, Any], Any]]:
        """Each setting's columns, and the vector that it adds."""
        from lmlang.steps.directions import direction, random_like

        layers = self.layers or tuple(
            draft.input("layers").table("layer_scores", selected=True)["layer"].to_pylist()
        )
        controls, langvec = self.controls or (), draft.input("langvec")
        for prompt_lang, to in product(self.prompt_langs or (), self.to or ()):
            pair = {"prompt_lang": prompt_lang, "steer_lang": to, "length": self.length}
            if "unsteered" in controls:
                blank = dict.fromkeys(("layer", "strength", "from_lang", "relative_length"))
                yield {"condition": "unsteered", **pair, **blank}, None
            origin = self.from_ or prompt_lang
            for layer in pick_layers(layers, langvec):
                ways = {"steered": direction(langvec, layer, to, origin, self.length)}
                if "random" in controls:
                    ways["random"] = random_like(ways["steered"], [self.seed, layer, *to.encode()])
                for strength, (condition, way) in product(self.strength, ways.items()):
                    where = {"layer": layer, "strength": strength, "from_lang": origin}
                    size = {"relative_length": abs(strength) * way.relative_length}
                    yield {"condition": condition, **pair, **where, **size}, strength * way.vector
