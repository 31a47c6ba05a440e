"""The files of an exported SAE, and `lmlang.json`, which records what sae-lens has no place for."""

from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from lmlang.errors import LmlangError
from lmlang.models.locate import ModelRef
from lmlang.store import Artifact, ancestry

CONFIG, WEIGHTS = "cfg.json", "sae_weights.safetensors"  # sae-lens's own
RECORD = "lmlang.json"
# The training curve is too long for the record: the Hub takes only so much plain text in a commit.
CURVE = "training.parquet"
ORIGIN = "origin.json"  # in a pulled artifact, which has no ancestors to look its origin up in
_Record = TypeVar("_Record", bound=BaseModel)


class RecordedFacts(BaseModel):
    """A suite's facts, less its id and layers, which depend on what is pulled.

    This is a file format, so it is declared apart from `SaeFacts`. Other facts pass through it.
    """

    model_config = ConfigDict(extra="allow", protected_namespaces=())

    model: str
    revision: str
    prepend_bos: bool | None = None
    site: Literal["resid", "mlp"]
    context: int = Field(gt=0)
    pack: bool
    keep_all: bool
    suite: str = Field(pattern=r"^\w[\w.+-]*$")  # it names a folder in an export
    sae_langs: str
    langs: list[str]
    per_token: bool


class Origin(BaseModel):
    """The names of the data sets that a suite was trained on, and the options of its training."""

    data: list[str] = []
    training: dict[str, Any] = {}


class ExportRecord(BaseModel):
    """The content of one SAE's `lmlang.json`.

    It is not part of cfg.json, because sae-lens would copy it from there onto a fine-tuned SAE,
    of which its statistics would be false.

    Attributes:
        local_model: Whether the model is a folder, which `pull` cannot fetch by its name.
        measured: The suite's `measured`.
        tables: This SAE's rows of each table.
        sha256: The hash of each of the other files, by name.
    """

    model_config = ConfigDict(protected_namespaces=(), ser_json_inf_nan="strings")

    format: Literal[1, 2] = 2  # in format 1, `tables` also holds the training curve
    layer: int = Field(ge=0)
    facts: RecordedFacts
    local_model: bool
    measured: dict[str, Any]
    origin: Origin
    tables: dict[str, list[dict[str, int | float | None]]]
    sha256: dict[str, str]


def read_json(record: type[_Record], path: Path) -> _Record:
    try:
        return record.model_validate_json(path.read_bytes())
    except ValidationError as invalid:
        error = invalid.errors()[0]
        where = ".".join(map(str, error["loc"])) or "the file"
        raise LmlangError(
            f"cannot read {path} ({where}: {error['msg']}); upgrade lmlang, or export it again"
        ) from None


def public_model_name(ref: ModelRef) -> str:
    """The name that may be published: for a model in a folder, the last part of its path."""
    return Path(ref.name).name if ref.local else ref.name


def origin_of(suite: Artifact) -> Origin:
    """The suite's data and training options, with no path of this machine in them."""
    if ORIGIN in suite.files:
        return Origin.model_validate_json((suite.path / ORIGIN).read_bytes())
    corpora = [found for level in ancestry([suite]) for found in level if found.kind == "corpus"]
    names = [name for corpus in corpora for name in corpus.measured.get("data", ())]
    options = {
        option: value
        for option, value in suite.params.items()
        if value is not None and "/" not in str(value)
    }
    return Origin(data=list(dict.fromkeys(names)), training=options)
