"""Facts: what is known of an artifact before it is made, such as its model, languages and layers.

A whole recipe is checked on facts alone, before any work. They are stored as JSON, in
`artifact.facts`; steps read them through these classes, as in `ActsFacts.of(acts).layers`. A class
can read any artifact that has its fields, so `ModelFacts.of` takes activations and SAEs alike.
A fact that is added after a release needs a default, since older artifacts lack it.
"""

from collections.abc import Mapping
from typing import Any, Literal, Protocol, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from lmlang.errors import LmlangError
from lmlang.models.locate import ModelRef


class HasFacts(Protocol):
    """An artifact, finished or planned, or the draft of one."""

    @property
    def id(self) -> str: ...

    @property
    def facts(self) -> Mapping[str, Any]: ...


class Facts(BaseModel):
    """The base of every kind's facts. A step's `describe` returns an instance of a subclass."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", defer_build=True, protected_namespaces=()
    )

    @classmethod
    def of(cls, artifact: HasFacts) -> Self:
        """Those of an artifact's facts that this class declares, checked against their types."""
        wanted = {key: value for key, value in artifact.facts.items() if key in cls.model_fields}
        try:
            return cls.model_validate(wanted)
        except ValidationError as invalid:
            fact = invalid.errors()[0]["loc"][0]
            raise LmlangError(
                f"{cls.__name__} needs the fact '{fact}', which {artifact.id} does not have; "
                "the step cannot take this input"
            ) from None

    def stored(self) -> dict[str, Any]:
        """The facts as JSON values. `Child(**parent.stored(), ...)` passes them on to a result."""
        return self.model_dump(mode="json", exclude_unset=True)


class LanguageFacts(Facts):
    """The labels of the languages that an artifact covers, such as `fra_Latn`."""

    langs: list[str]


class LayerFacts(Facts):
    """The layers that an artifact covers. Layer N is the output of block N."""

    layers: list[int]


class SplitFacts(LanguageFacts):
    """How text is split."""

    splits: dict[str, list[str]]  # the languages that have text in `train`, and in `test`
    parallel: bool  # whether rows of one number are translations of each other


class ModelFacts(Facts):
    """The model that an artifact belongs to, and the site in it."""

    model: str  # a name on the Hub, or a folder
    revision: str  # a commit, or the hash of a folder's files
    prepend_bos: bool | None = None  # None where the tokenizer decides
    causal: bool  # false for an encoder
    depth: int
    site: Literal["resid", "mlp"]

    @property
    def ref(self) -> ModelRef:
        """What `load_model` and `load_tokenizer` take."""
        return ModelRef(self.model, self.revision, self.prepend_bos)


class SequenceFacts(Facts):
    """How rows of text became sequences of tokens, and which of those tokens count."""

    context: int
    pack: bool
    keep_all: bool


class SuiteFacts(ModelFacts):
    """The space that a result is in: a suite of SAEs, or the model's own, called `dense`."""

    suite: str
    sae: str | None  # the suite's id
    sae_langs: str | None  # what it was trained on, as in `eng_Latn:3+zho_Hans:1`


class CorpusFacts(SplitFacts):
    """The facts of the kind `corpus`."""

    summaries: bool
    summary_langs: list[str]


class ActsFacts(ModelFacts, SequenceFacts, SplitFacts, LayerFacts):
    """The facts of the kind `acts`."""

    dtype: str


class SaeFacts(SuiteFacts, SequenceFacts, LanguageFacts, LayerFacts):
    """The facts of the kind `sae`, which is a suite with an SAE for each layer."""

    sae: str
    sae_langs: str
    per_token: bool  # whether each token is scaled to norm sqrt(d) before it is encoded


class ContrastFacts(SuiteFacts, LanguageFacts, LayerFacts):
    """The facts of a result that sets languages against each other, as `lape` does."""

    pulled: bool | None = None  # whether the suite came from `pull`; None if that is not recorded


class LangvecFacts(ContrastFacts):
    """The facts of the kind `langvec`, and of the `layers` that are selected from one."""

    per_token: bool
    first_token: bool  # whether position 0 and outliers are in the means
    basis: dict[str, Any]  # the text and sampling behind the vectors, which comparisons must share
    from_file: bool = False  # whether `pull` read finished vectors, with no means behind them


class GenerationsFacts(LanguageFacts):
    """The facts of the kind `generations`. Little is known of the model of a user's own file."""

    model: str
    revision: str | None
    prepend_bos: bool | None = None
    causal: bool | None = None
    depth: int | None = None
    site: str | None
    suite: str
    sae: str | None
    sae_langs: str | None
    pulled: bool | None = None
    task: Literal["translate", "summarize", "prompt"]
    calibrated: list[str]  # which of `layer` and `strength` were left to calibration
    protocol: dict[str, Any] = {}  # what two runs must share for their scores to be compared
    has_sources: bool = True
    # Whether every output has a reference. Where that is not recorded, all but free prompts do.
    has_references: bool = Field(default_factory=lambda facts: facts.get("task") != "prompt")
    conditions: list[str] | None = None  # such as `steered` and `unsteered`; None if not recorded


class ScoresFacts(GenerationsFacts):
    """The facts of the kind `scores`."""

    metrics: list[str]
    metric_models: dict[str, Any]  # the revision of each model that a metric reads
    source_lang: str
    length: str | None  # how long the vectors were made, as `steer --length` says
    langvec: str | None
