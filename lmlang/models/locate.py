"""Finds a model by name or folder and pins it, without loading weights or importing torch."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from lmlang.digests import digest_of, file_digest
from lmlang.errors import LmlangError, first_line

_MODEL_FILES = (
    ".json", ".safetensors", ".bin", ".model", ".txt", ".jinja", ".tiktoken", ".codes", ".spm",
    ".vocab", ".tokenizer",
)  # fmt: skip


@dataclass(frozen=True)
class ModelRef:
    name: str  # a Hub name, or an absolute path
    revision: str  # a Hub commit, or the hash of a folder's content

    @classmethod
    def of(cls, facts: Mapping[str, Any]) -> "ModelRef":
        return cls(facts["model"], facts["revision"])

    @property
    def local(self) -> bool:
        return Path(self.name).is_absolute()

    def check_unchanged(self) -> None:
        if self.local and locate_model(self.name) != self:
            raise LmlangError(
                f"the model in {self.name} has changed since these inputs were made; "
                "run cache-acts again"
            )


def locate_model(name: str, revision: str | None = None) -> ModelRef:
    folder = Path(name).expanduser()
    if folder.is_dir():
        if not (folder / "config.json").is_file():
            raise LmlangError(f"{folder} has no config.json; give a folder from save_pretrained")
        files = sorted(path for path in folder.iterdir() if path.suffix in _MODEL_FILES)
        content = {path.name: file_digest(path) for path in files}
        return ModelRef(str(folder.resolve()), digest_of(content))
    if folder.is_absolute() or name.startswith((".", "~")):
        raise LmlangError(f"there is no model folder {name}; give a folder or a Hub name")
    return ModelRef(name, hub_file(name, "config.json", revision).parent.name)


@cache
def hub_file(repo: str, filename: str, revision: str | None = None) -> Path:
    """The cached file, in a folder named after its commit. Offline, the last one seen."""
    from huggingface_hub import hf_hub_download

    with hub_errors(repo):
        return Path(hf_hub_download(repo, filename, revision=revision))


@contextmanager
def hub_errors(repo: str) -> Iterator[None]:
    from huggingface_hub import errors
    from huggingface_hub.utils import logging

    logging.set_verbosity_error()
    try:
        yield
    except errors.GatedRepoError as error:
        raise LmlangError(
            f"{repo} is gated; accept its terms on huggingface.co, then run `hf auth login`"
        ) from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise LmlangError(
            f"'{repo}' is neither on this machine nor on the Hub; check the name, "
            "or run `hf auth login` if it is private"
        ) from error
    except (errors.HfHubHTTPError, errors.EntryNotFoundError) as error:
        cause = first_line(error.__cause__ or error)[:160]
        raise LmlangError(
            f"cannot get {repo} from the Hub ({cause}); "
            "check the name, the connection and `hf auth login`"
        ) from error
