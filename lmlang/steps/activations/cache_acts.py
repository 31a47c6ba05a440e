"""The step `cache-acts`."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from lmlang.artifacts.checks import pick_languages
from lmlang.artifacts.facts import ActsFacts, CorpusFacts
from lmlang.engine.costs import DISK, Cost, CostModel, empty_tables, itemsize, width_of
from lmlang.engine.depths import Depths, LayersOrDepths
from lmlang.engine.params import Count, Dtype, Languages, OnDevice, PathOrName, Seed, Share
from lmlang.engine.step import Inputs, OutsideId, flag
from lmlang.engine.switches import Switch
from lmlang.engine.views import View
from lmlang.errors import LmlangError, listing
from lmlang.limits import CHUNK_TOKENS
from lmlang.models.locate import ModelRef, locate_model, model_repositories
from lmlang.models.stated import depth_of
from lmlang.steps.activations.tables import SEQUENCES, TOKEN_COUNTS
from lmlang.store import Artifact, Draft

DEFAULT_CONTEXT = 512
_TOKENISED_PER_SECOND = 500e3


def _default_context(positions: int | None) -> int:
    return min(DEFAULT_CONTEXT, positions or DEFAULT_CONTEXT)


class CacheActs(OnDevice):
    """Run a model over a corpus, and keep the activations of some layers."""

    command = "cache-acts"
    makes = "acts"
    tables = (SEQUENCES, TOKEN_COUNTS)
    views = (View("tokens", "Tokens", position=340),)
    position = 20
    version = 2
    takes = each = ("corpus",)
    example = "lmlang corpus sample | lmlang cache-acts --model openai-community/gpt2 --layers 4,8"

    model: Annotated[PathOrName, Field(min_length=1)]
    """A Hugging Face causal model, encoder or LoRA adapter: its name on the Hub, or a folder."""
    revision: str | None = None
    """The model's branch, tag or commit. The commit that it resolves to is recorded."""
    layers: LayersOrDepths = None
    """As in 0,4,8-12. Layer N is the output of block N. Or give depths, as in 25%,50%, where 0% is
    the first layer and 100% the last. By default, all."""
    langs: Languages | None = None
    """By default, all of the corpus's."""
    tokens: Count | None = None
    """Sample train rows until each language has this many tokens, to within one window. By
    default, all rows."""
    total_tokens: Annotated[Count | None, OutsideId()] = None
    """The same, with this many tokens divided equally among the languages."""
    rows: Count | None = None
    """Sample this many train rows per language."""
    test_share: Annotated[Share, Field(gt=0)] = 0.25
    """The test split's budget, as a share of --tokens or --rows."""
    site: Literal["resid", "mlp"] = "resid"
    """The residual stream, or the MLP's neurons."""
    context: Annotated[Count, Field(ge=4)] | None = None
    """Longer rows are cut into windows of this length. By default 512, or the model's limit."""
    pack: bool = False
    """Join rows to fill each window."""
    prepend_bos: Switch = None
    """Whether each window starts with a BOS token, as a pulled SAE may need. By default, the
    tokenizer decides."""
    keep_all: bool = False
    """Also count position 0, special tokens and tokens of outlying norm."""
    lazy: bool = False
    """Store no activations: whatever reads them computes them."""
    dtype: Dtype = "auto"
    """The model's precision. auto is float32 on a CPU, and bfloat16 where a GPU has it."""
    seed: Seed = 0
    """Decides the sample and its order."""

    @model_validator(mode="after")
    def _one_budget(self) -> Self:
        budgets = [flag(key) for key in ("tokens", "total_tokens", "rows") if getattr(self, key)]
        if len(budgets) > 1:
            raise ValueError(f"give {budgets[0]} or {budgets[1]}, not both")
        return self

    @property
    def _ref(self) -> ModelRef:
        return ModelRef(self.model, self.revision or "", self.prepend_bos)

    def settle(self, inputs: Inputs) -> list[tuple[Self, Inputs]]:
        ref, corpus = locate_model(self.model, self.revision), inputs["corpus"]
        if ref.local and self.revision not in (None, ref.revision):
            raise LmlangError(f"the folder {self.model} has no revisions; leave out --revision")
        decided: dict[str, Any] = {
            "model": ref.name,
            "revision": ref.revision,
            "dtype": self.resolved_dtype(self.dtype),
            "langs": tuple(pick_languages(self.langs, corpus)),
        }
        if self.total_tokens:
            tokens_each = math.ceil(self.total_tokens / len(decided["langs"]))
            decided |= {"tokens": tokens_each, "total_tokens": None}
        has_budget = self.tokens or self.total_tokens or self.rows
        samples_test_text = has_budget and CorpusFacts.of(corpus).splits.get("test")
        if not samples_test_text:  # the share then changes nothing, so it must not change the id
            decided["test_share"] = CacheActs.model_fields["test_share"].default
        if isinstance(self.layers, Depths):
            decided["layers"] = self.layers.layers(depth_of(ref))
        return [(self.model_copy(update=decided), inputs)]

    def simplified(self) -> Self:
        """Unsets the options that only say what this model gets by default."""
        from lmlang.models.load import load_shape, settle_bos

        ref = ModelRef(self.model, self.revision or "")
        shape = load_shape(ref)
        plain = {
            "layers": None if self.layers == tuple(range(shape.depth)) else self.layers,
            "context": None if self.context == _default_context(shape.positions) else self.context,
            "prepend_bos": settle_bos(ref, self.prepend_bos),
        }
        return self.model_copy(update=plain)

    def identity(self) -> dict[str, Any]:
        return self.params() | {"model": self._ref.identity}

    def describe(self, id_: str, inputs: Inputs) -> ActsFacts:
        from lmlang.models.load import load_shape

        corpus, shape = CorpusFacts.of(inputs["corpus"]), load_shape(self._ref)
        if beyond := [layer for layer in self.layers or () if layer >= shape.depth]:
            raise LmlangError(
                f"{self.model} has no layer {listing(beyond, 8)}; "
                f"choose from 0 to {shape.depth - 1}"
            )
        context = self.context or _default_context(shape.positions)
        if shape.positions and context > shape.positions:
            raise LmlangError(
                f"{self.model} reads at most {shape.positions} tokens; lower --context"
            )
        langs = list(self.langs or ())
        return ActsFacts(
            model=self.model,
            revision=self._ref.revision,
            prepend_bos=self.prepend_bos,
            causal=shape.causal,
            depth=shape.depth,
            site=self.site,
            dtype=self.dtype,
            context=context,
            pack=self.pack,
            keep_all=self.keep_all,
            layers=list(self.layers or range(shape.depth)),
            langs=langs,
            parallel=corpus.parallel,
            splits={
                split: [lang for lang in present if lang in langs]
                for split, present in corpus.splits.items()
            },
        )

    def repositories(self) -> list[tuple[str, str]]:
        return model_repositories(self.model)

    def needs_device(self) -> bool:
        return not self.lazy

    def cost(self, planned: Artifact, costs: CostModel) -> Cost:
        facts = ActsFacts.of(planned)
        tokens = sum(costs.tokens(planned, facts.langs, split) for split in ("train", "test"))
        parts = sum(len(langs) for langs in facts.splits.values())
        disk = 2 * tokens + empty_tables(SEQUENCES, groups=parts) + empty_tables(TOKEN_COUNTS)
        if self.lazy:
            return Cost(0.1 + tokens / _TOKENISED_PER_SECOND, disk)
        bytes_per_token = len(facts.layers) * width_of(planned) * itemsize(self.dtype)
        disk += tokens * bytes_per_token
        seconds = costs.forward(planned, self.dtype, tokens, facts.layers[-1] + 1) + disk / DISK
        weights, working = costs.holding(planned, self.dtype)
        return Cost(seconds, disk, weights, working + CHUNK_TOKENS * bytes_per_token)

    def run(self, draft: Draft) -> None:
        from lmlang.steps.activations.writing import Budget, write_activations, write_sequences

        write_sequences(draft, Budget(self.tokens, self.rows, self.test_share), self.seed)
        if not self.lazy:
            write_activations(draft, self.device, self.batch_size)
