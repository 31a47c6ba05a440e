"""`langvec.json`, which describes pushed vectors and their calibration.

It is a file format, so it is declared apart from the artifacts' facts. It names every field that
may be published, and checks every field that comes back, since anyone may have written it.
"""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, FiniteFloat, model_validator

from lmlang.artifacts.calibration import CORRECTIONS_FILE
from lmlang.artifacts.steering import Where
from lmlang.engine.params import language

VECTOR_RECORD = "langvec.json"
VECTOR_FILES = ("means.safetensors", "langvecs.parquet", "correlations.parquet")
PUSHED_FILES = (VECTOR_RECORD, *VECTOR_FILES, CORRECTIONS_FILE)
# The options of `calibrate` that are published. The others hold paths, or the user's own words.
PUBLIC_OPTIONS = (
    "to", "from_", "task", "prompt_langs", "source_lang", "max_source_tokens", "chat", "ask",
    "may_ask", "ask_in", "layers", "at_once", "length", "positions", "refine", "max_new_tokens",
    "repetition_penalty", "dtype", "limit", "format",
)  # fmt: skip


def _in_full(label: str) -> str:
    if language(label) != label:
        raise ValueError(f"{label!r:.40} is not a label such as fra_Latn")
    return label


Label = Annotated[str, AfterValidator(_in_full)]
Layer = Annotated[int, Field(ge=0)]
Line = Annotated[str, Field(pattern=r"^[^\p{Cc}]+$")]  # it cannot move a terminal's cursor


class _Part(BaseModel):
    model_config = ConfigDict(protected_namespaces=(), ser_json_inf_nan="strings")


class Basis(_Part):
    """The text and sampling behind the vectors. Of the corpus there is only its id, a hash."""

    corpus: str = Field(pattern=r"^corpus-[0-9a-f]+$")
    rows: int | None
    tokens: int | None
    seed: int | None
    langs: list[Label]
    pooling: Literal["language", "token"]
    split: Literal["train", "test"]


class VectorFacts(_Part):
    """A langvec's facts, less those that the model itself gives."""

    model: Line
    revision: str = Field(pattern=r"^[0-9a-f+]+$")
    prepend_bos: bool | None = None
    site: Literal["resid"]
    suite: str = Field(pattern=r"^\w[\w.+-]*$")
    sae: Annotated[str, Field(pattern=r"^sae-[0-9a-f]+$")] | None
    sae_langs: Line | None
    pulled: bool | None = None
    langs: list[Label] = Field(min_length=2)
    layers: list[Layer] = Field(min_length=1)
    per_token: bool
    first_token: bool
    basis: Basis

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if len(set(self.langs)) < len(self.langs) or self.layers != sorted(set(self.layers)):
            raise ValueError("the languages must be distinct, and the layers must rise")
        return self


class RecordedVectors(_Part):
    """A langvec.

    Attributes:
        local_model: Whether the model is a folder, which `pull` cannot fetch by its name.
        data: The names of the data sets that the vectors were built from.
        sha256: The hash of each of its files, by name.
    """

    facts: VectorFacts
    local_model: bool
    data: list[Line]
    sha256: dict[str, str]


class Trial(_Part):
    """A row of the table `calibration`. The defaults are those of a method that was not tried."""

    steer_lang: Label
    layer: Layer | None
    strength: FiniteFloat
    chosen: bool
    method: Line
    layers: list[Layer]
    positions: Where
    shares: list[FiniteFloat] = []
    matched: bool = False
    asks: bool = False
    refined: bool = False
    prompts: int = 0
    passed: float | None = None
    degenerate: float | None = None
    loss: float | None = None

    @model_validator(mode="after")
    def _a_share_each(self) -> Self:
        if len(self.shares) not in (0, len(self.layers)):
            raise ValueError("each layer needs one share")
        return self


class RecordedCalibration(_Part):
    """A calibration.

    Attributes:
        options: Those of `PUBLIC_OPTIONS` that `calibrate` ran with.
        pairs: Each language of the prompts, with each language that they were steered towards.
        calibrated: Which of the layer and the strength were searched for.
        chat: Whether the prompts were in the chat template, if any were tried.
        own_prompts: Whether they came from the author's file, which is not published.
        own_system: Whether they had the author's system prompt, which is not published either.
        sha256: The hash of the corrections from refining, if there are any.
    """

    options: dict[str, Any]
    pairs: list[tuple[Label | Literal["und"], Label]] = Field(min_length=1)
    calibrated: list[Literal["layer", "strength"]]
    chat: bool | None = None
    own_prompts: bool = False
    own_system: bool = False
    trials: list[Trial]
    sha256: dict[str, str] = {}

    @property
    def langs(self) -> list[str]:
        return sorted({to for _, to in self.pairs})

    @model_validator(mode="after")
    def _complete(self) -> Self:
        # With one of the other options, a repository could make `steer` read a local file.
        self.options = {key: self.options[key] for key in PUBLIC_OPTIONS if key in self.options}
        if {trial.steer_lang for trial in self.trials if trial.chosen} != set(self.langs):
            raise ValueError("each language needs a chosen method")
        return self


class VectorRecord(_Part):
    """The content of `langvec.json`."""

    format: Literal[1] = 1
    vectors: RecordedVectors
    calibration: RecordedCalibration | None = None

    @model_validator(mode="after")
    def _calibration_fits(self) -> Self:
        facts = self.vectors.facts
        for trial in self.calibration.trials if self.calibration else ():
            if trial.steer_lang not in facts.langs or not set(trial.layers) <= set(facts.layers):
                raise ValueError("the calibration has a language or layer that the vectors lack")
        return self
