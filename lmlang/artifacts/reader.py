"""The base of the classes that give a kind of artifact its own methods, for `lmlang.load`."""

from typing import ClassVar

from lmlang.artifacts.facts import LanguageFacts, LayerFacts
from lmlang.errors import LmlangError, listing
from lmlang.languages import language_label, match_labels, require_languages
from lmlang.store import Artifact

READERS: dict[str, type["Reader"]] = {}  # by the kind that each reads


class Reader(Artifact):
    """An artifact, with methods that read the files of its kind.

    A subclass names the kind in `reads`. That is all it takes for `lmlang.load` to return an
    instance of it for every artifact of that kind.

    Attributes:
        device: Where the tensors that it gives are: auto, cpu, mps, cuda or cuda:N.
    """

    reads: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if "reads" in vars(cls):
            READERS.setdefault(cls.reads, cls)

    def __init__(self, artifact: Artifact, device: str = "auto") -> None:
        if artifact.kind != self.reads:
            raise LmlangError(
                f"{artifact.id} is of kind {artifact.kind}; give one of kind {self.reads}"
            )
        super().__init__(artifact.store, **artifact.manifest())
        self.device = device

    def match_language(self, spelling: str) -> str:
        """The artifact's label for a language in any spelling, such as `fra_Latn` for `French`."""
        present = LanguageFacts.of(self).langs
        if spelling in present:
            return spelling
        if not isinstance(spelling, str):
            raise LmlangError(f"{spelling!r} is not a language; choose from {listing(present)}")
        (label,) = match_labels([language_label(spelling)], present).values()
        require_languages([label], present, self.id)
        return label

    def match_layer(self, layer: int) -> int:
        """The layer as a plain integer. One that the artifact lacks is refused."""
        present = LayerFacts.of(self).layers
        if layer not in present:
            raise LmlangError(f"{self.id} has no layer {layer!r}; choose from {listing(present)}")
        return int(layer)
