"""The options of `pull`, which its jobs for SAEs, vectors and calibrations share."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import BeforeValidator, Field

from lmlang.engine.costs import FETCHING
from lmlang.engine.params import Language, Languages, Layers, PathOrName, as_list
from lmlang.engine.step import Step, flag
from lmlang.errors import LmlangError
from lmlang.hub import local_path
from lmlang.models.locate import model_repositories
from lmlang.steps.steer.options import Origin

DOWNLOAD_RATE = 5 * FETCHING  # bytes a second; large files come faster than streamed text
SAE_OPTIONS = ("layers", "select", "langs")
FILE_OPTIONS = ("to", "from_", "strength")


class PullOptions(Step):
    """The base of every job of `pull`."""

    version = 2
    positional = "sources"

    sources: Annotated[
        tuple[str, ...], BeforeValidator(lambda v: list(map(str, as_list(v)))), Field(min_length=1)
    ]
    """A folder, OWNER/NAME on the Hub, or the name of a sae-lens release. Or a steering vector's
    .gguf or .safetensors file, which on the Hub is OWNER/NAME/FILE."""
    layers: Layers = None
    """The SAEs' layers, as in 0,4,8-12. Layer N is the output of block N. By default, all."""
    select: str | None = None
    """Keep the SAEs with this in their id, as whole words: width_16k, or width_16k*l0_big."""
    model: Annotated[PathOrName, Field(min_length=1)] | None = None
    """The model, where the source gives an alias, a folder's name or nothing."""
    revision: str | None = None
    """The repository's branch, tag or commit. The commit that it resolves to is recorded."""
    langs: Languages | None = None
    """The languages that the SAEs were trained on, where the source does not say."""
    to: Language | None = None
    """The language that a control vector steers towards, where the file does not say."""
    from_: Origin | None = None
    """The language that it steers away from, or `rest`. This only labels it. By default English."""
    strength: float | None = None
    """What a file's vectors are multiplied by, as with llama.cpp's --control-vector-scaled."""

    def refuse(self, options: Iterable[str], only_for: str) -> None:
        """Refuses options that are for another kind of source."""
        if given := [flag(key) for key in options if getattr(self, key) is not None]:
            raise LmlangError(f"{given[0]} is only for pulling {only_for}; leave it out")

    def repositories(self) -> list[tuple[str, str]]:
        # A file on the Hub is OWNER/NAME/FILE, and a sae-lens release has no slash.
        on_hub = [name for name in self.sources if "/" in name and local_path(name) is None]
        sources = [("/".join(name.split("/")[:2]), "model") for name in on_hub]
        return sources + model_repositories(self.model)
