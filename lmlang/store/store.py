"""The store and its artifacts, and how an id or a name finds them."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, fields
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lmlang.console import note
from lmlang.errors import LmlangError, first_line, listing, suggest
from lmlang.store.contents import MANIFEST, Contents, Damaged
from lmlang.store.files import write_json
from lmlang.store.locks import Locks
from lmlang.store.names import ID, ID_PREFIX, Names, kind_of

if TYPE_CHECKING:
    import pyarrow as pa

FORMAT = 1
MARKER = "lmlang-store.json"


@dataclass(frozen=True, eq=False, repr=False)
class Artifact(Contents):
    """The result of one step. It never changes once it is made.

    A planned artifact, which is not made yet, has its id and facts but no files.

    Attributes:
        store: The store that holds it.
        id: Its kind and a hash of all that went into it, as in `sae-31a653f39a142b9f`.
        kind: What it is, such as `corpus`, `acts` or `sae`.
        step: The command that made it.
        step_version: That command's version, which is raised when its results change.
        params: The command's parameters, with their defaults filled in.
        inputs: The ids of its inputs by their role, which is usually the input's kind.
        facts: What was known before the work, such as the model, languages and layers.
        measured: What was known only after it, such as counts of tokens.
        files: The size and SHA-256 of each file, by its path within the artifact's folder.
        software: The versions of lmlang and of the main libraries that made it.
        created: When it was finished, in ISO 8601 and UTC.
        sha256: The checksum of the rest of its manifest.
    """

    store: Store
    id: str
    kind: str
    step: str
    step_version: int
    params: dict[str, Any]
    inputs: dict[str, str]
    facts: dict[str, Any]
    measured: dict[str, Any] = field(default_factory=dict)
    files: dict[str, dict[str, Any]] = field(default_factory=dict)
    software: dict[str, str] = field(default_factory=dict)
    created: str | None = None
    sha256: str | None = None

    def __repr__(self) -> str:
        return self.id

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Artifact) and self.path == other.path

    def __hash__(self) -> int:
        return hash(self.id)

    @property
    def path(self) -> Path:
        return self.store.folder(self.id)

    @property
    def languages(self) -> set[str]:
        return {*(self.facts.get("langs") or ()), *(self.facts.get("summary_langs") or ())}

    @property
    def cautions(self) -> list[str]:
        """Sentences on where the result is not what was asked for, such as an L0 out of reach."""
        return self.measured.get("cautions", [])

    def manifest(self) -> dict[str, Any]:
        """All that is recorded about it, as its manifest.json holds it."""
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name != "store"}

    def manifest_digest(self) -> str:
        return hashlib.sha256(json.dumps(self.manifest() | {"sha256": None}).encode()).hexdigest()

    def manifest_is_intact(self) -> bool:
        return self.sha256 == self.manifest_digest()

    def input(self, kind: str) -> Artifact:
        """The input that has this role, as in `sae.input("acts")`."""
        return self.store.get(self.inputs[kind])


class Artifacts(list[Artifact]):
    """A list of artifacts, such as all that one command made."""

    def table(self, name: str, columns: list[str] | None = None, **equal_to: object) -> pa.Table:
        """The rows that `Artifact.table` gives for each, one after the other."""
        import pyarrow as pa

        return pa.concat_tables(artifact.table(name, columns, **equal_to) for artifact in self)


def ancestry(artifacts: Iterable[Artifact]) -> Iterator[list[Artifact]]:
    """Yields the artifacts, then their inputs, then the inputs of those, and so on.

    Each comes once. One that was removed without its dependants comes as its manifest.
    """
    seen: set[str] = set()
    level = {artifact.id: artifact for artifact in artifacts}
    while level:
        yield list(level.values())
        seen |= level.keys()
        level = {
            id_: found
            for child in level.values()
            for id_ in child.inputs.values()
            if id_ not in seen and (found := child.store.recall(id_))
        }


class Store:
    """A folder of artifacts, and of the names that users gave them.

    Opening a store writes nothing: the folder is made when the first artifact is.

    Args:
        path: The folder. By default it is `$LMLANG_STORE`, or else `./store`.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = Path(path or os.environ.get("LMLANG_STORE") or "store").expanduser().absolute()
        self.names = Names(self.path / "names")
        self.locks = Locks(self.path / "locks")
        self._artifacts = self.path / "artifacts"
        self._planned: dict[str, Artifact] = {}
        if self.path.is_file():
            raise LmlangError(f"the store {self.path} is a file; give a folder to --store")
        if (marker := self.path / MARKER).exists():
            try:
                found = int(json.loads(marker.read_bytes())["format"])
            except (ValueError, LookupError, TypeError):
                raise LmlangError(
                    f'{marker} is damaged; write {{"format": {FORMAT}}} in it to open the store'
                ) from None
            if found > FORMAT:
                raise LmlangError(
                    f"{self.path} is a store of format {found}, and this lmlang reads up to "
                    f"{FORMAT}; upgrade lmlang"
                )

    def folder(self, id_: str) -> Path:
        return self._artifacts / id_

    def work_folder(self, id_: str) -> Path:
        """Where an artifact that is not finished keeps its checkpoints."""
        return self.path / "work" / id_

    def has(self, id_: str) -> bool:
        """Whether the artifact is finished and in the store."""
        return self.folder(id_).is_dir()

    def ids(self) -> list[str]:
        names = os.listdir(self._artifacts) if self._artifacts.is_dir() else []  # noqa: PTH208
        return sorted(filter(ID.fullmatch, names))

    def expect(self, planned: Artifact) -> None:
        """Lets later steps be planned on an artifact that is not made yet."""
        self._planned[planned.id] = planned

    def knows(self, id_: str) -> bool:
        """Whether the artifact is either finished or planned."""
        return id_ in self._planned or self.has(id_)

    def get(self, id_: str) -> Artifact:
        """The artifact with exactly this id. `resolve` also takes names and prefixes."""
        if not self.has(id_):
            if id_ in self._planned:
                return self._planned[id_]
            raise LmlangError(f"{id_} is not in the store {self.path}; make it again")
        self._planned.pop(id_, None)  # or, once removed, it would pass for a planned one again
        try:
            found = Artifact(self, **json.loads((self.folder(id_) / MANIFEST).read_bytes()))
            datetime.fromisoformat(found.created or "")
            if found.id != id_ or found.bytes < 0 or not isinstance(found.inputs, dict):
                raise ValueError("its manifest is not its own")
        except PermissionError as error:
            raise LmlangError(f"you may not read {self.folder(id_)}; ask its owner") from error
        except (OSError, ValueError, TypeError, LookupError, AttributeError) as error:
            raise Damaged(id_, first_line(error)) from error
        return found

    def remember_removed(self, artifact: Artifact) -> None:
        """Keeps its manifest, so that what came from it keeps its whole lineage."""
        write_json(self.path / "removed" / f"{artifact.id}.json", artifact.manifest())

    def recall(self, id_: str) -> Artifact | None:
        """An artifact, or the manifest of one that was removed without its dependants."""
        if self.knows(id_):
            return self.get(id_)
        with suppress(OSError, ValueError, TypeError):  # a damaged record only ends the lineage
            return Artifact(
                self, **json.loads((self.path / "removed" / f"{id_}.json").read_bytes())
            )
        return None

    def removed(self) -> list[Artifact]:
        ids = (record.stem for record in self.path.glob("removed/*.json"))
        return [found for id_ in ids if not self.has(id_) and (found := self.recall(id_))]

    def nearest(self, artifact: Artifact, kind: str) -> list[str]:
        """The ids of an artifact's nearest ancestors of a kind, even if they were removed."""
        for level in ancestry([artifact]):
            ids = dict.fromkeys(id_ for child in level for id_ in child.inputs.values())
            if found := [id_ for id_ in ids if kind_of(id_) == kind]:
                return found
        return []

    def artifacts(self) -> list[Artifact]:
        """Every readable artifact, oldest first. A damaged one is named and left out."""
        found = []
        for id_ in self.ids():
            try:
                found.append(self.get(id_))
            except LmlangError as error:
                note(f"left out: {error}", style="yellow")
        return sorted(found, key=lambda artifact: artifact.created or "")

    def resolve(self, reference: str) -> list[Artifact]:
        """What an id, a unique prefix of one, `NAME` or `NAME@VERSION` stands for."""
        ids = self.resolve_ids(reference)
        # Neither an older version nor what is left of this one may stand in for it.
        if removed := [id_ for id_ in ids if not self.has(id_)]:
            raise LmlangError(
                f"'{reference}' stands for {listing(removed, 4)}, which was removed; make it "
                "again, or give an id or an older NAME@VERSION"
            )
        return [self.get(id_) for id_ in ids]

    def resolve_ids(self, reference: str) -> list[str]:
        """The ids that a reference stands for. A name may stand for artifacts that are gone."""
        name, at, version = reference.partition("@")
        if versions := self.names.versions(name):
            wanted = version if at else str(max(versions))
            if wanted not in map(str, versions):
                raise LmlangError(
                    f"'{name}' has no version '{version[:20]}'; it has {listing(versions)}"
                )
            return self.names.ids(name, int(wanted))
        if ID.fullmatch(reference) and self.has(reference):
            return [reference]
        is_prefix = ID_PREFIX.fullmatch(reference)
        matches = [id_ for id_ in self.ids() if is_prefix and id_.startswith(reference)]
        if len(matches) > 1:
            raise LmlangError(f"'{reference}' matches {listing(matches, 4)}; give more of the id")
        if not matches:
            hint = suggest(name[:100], self.names.all())
            remedy = hint if hint.endswith("?") else "`lmlang ls` shows what it holds"
            raise LmlangError(f"nothing is called '{reference[:80]}' in {self.path}; {remedy}")
        return matches

    def create(self) -> None:
        if not (self.path / MARKER).exists():
            write_json(self.path / MARKER, {"format": FORMAT})

    @contextmanager
    def claim(self, ids: Iterable[str]) -> Iterator[None]:
        """Holds the right to make these artifacts, waiting for any process that is at them.

        Meanwhile `rm` and `gc` spare their work folders and all that they were planned from.
        """
        self.create()
        with self.locks.claim({key: self._ancestors(key.partition(".")[0]) for key in ids}):
            yield

    def _ancestors(self, id_: str) -> list[str]:
        levels = ancestry([self._planned[id_]] if id_ in self._planned else [])
        return [parent for level in levels for found in level for parent in found.inputs.values()]
