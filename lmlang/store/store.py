"""The store: a marked folder of artifacts and names, and how references find them."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from lmlang.console import note
from lmlang.errors import LmlangError, first_line, listing, suggest
from lmlang.store.artifact import MANIFEST, Artifact
from lmlang.store.files import write_json
from lmlang.store.names import ID_DIGITS, ID_PREFIX, Names

FORMAT = 1
MARKER = "lmlang-store.json"
_ID = re.compile(rf"[a-z]+-[0-9a-f]{{{ID_DIGITS}}}")


class Store:
    """Opening a store writes nothing; the folder is made when the first artifact is."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = Path(path or os.environ.get("LMLANG_STORE") or "store").expanduser().absolute()
        self.names = Names(self.path / "names")
        self._planned: dict[str, Artifact] = {}
        if self.path.is_file():
            raise LmlangError(f"the store {self.path} is a file; give a folder to --store")
        if (marker := self.path / MARKER).exists():
            found = json.loads(marker.read_bytes())["format"]
            if found > FORMAT:
                raise LmlangError(
                    f"{self.path} is a store of format {found}, and this lmlang reads up to "
                    f"{FORMAT}; upgrade lmlang"
                )

    def folder(self, id_: str) -> Path:
        return self.path / "artifacts" / id_

    def work_folder(self, id_: str) -> Path:
        return self.path / "work" / id_

    def has(self, id_: str) -> bool:
        return self.folder(id_).is_dir()

    def ids(self) -> list[str]:
        names = (path.name for path in self.path.glob("artifacts/*"))
        return sorted(filter(_ID.fullmatch, names))

    def expect(self, planned: Artifact) -> None:
        """Lets later steps be planned on an artifact that is not made yet."""
        self._planned[planned.id] = planned

    def knows(self, id_: str) -> bool:
        return id_ in self._planned or self.has(id_)

    def get(self, id_: str) -> Artifact:
        if not self.has(id_):
            if id_ in self._planned:
                return self._planned[id_]
            raise LmlangError(f"{id_} is not in the store {self.path}; make it again")
        try:
            return Artifact(self, **json.loads((self.folder(id_) / MANIFEST).read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise LmlangError(
                f"{id_} is damaged ({first_line(error)}); delete {self.folder(id_)} "
                "and make it again"
            ) from error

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
        name, at, version = reference.partition("@")
        if versions := self.names.versions(name):
            wanted = version if at else str(max(versions))
            if not wanted.isdecimal() or int(wanted) not in versions:
                raise LmlangError(
                    f"'{name}' has no version '{version}'; it has {listing(versions)}"
                )
            return [self.get(id_) for id_ in versions[int(wanted)]]
        if _ID.fullmatch(reference) and self.has(reference):
            return [self.get(reference)]
        is_prefix = ID_PREFIX.fullmatch(reference)
        matches = [id_ for id_ in self.ids() if is_prefix and id_.startswith(reference)]
        if len(matches) > 1:
            raise LmlangError(f"'{reference}' matches {listing(matches, 4)}; give more of the id")
        if not matches:
            hint = suggest(name, self.names.all())
            remedy = hint if hint.endswith("?") else "`lmlang ls` shows what it holds"
            raise LmlangError(f"nothing is called '{reference[:80]}' in {self.path}; {remedy}")
        return [self.get(matches[0])]

    def create(self) -> None:
        if not (self.path / MARKER).exists():
            write_json(self.path / MARKER, {"format": FORMAT})

    @contextmanager
    def claim(self, ids: Iterable[str]) -> Iterator[None]:
        """Holds the right to make these artifacts, waiting for any process that is at them."""
        from filelock import FileLock, Timeout

        self.create()
        (self.path / "locks").mkdir(exist_ok=True)
        with ExitStack() as held:
            for id_ in sorted(set(ids)):  # one order everywhere, so no deadlock
                lock = FileLock(self.path / "locks" / id_)
                try:
                    held.enter_context(lock.acquire(blocking=False))
                except Timeout:
                    note(f"waiting for another process that is making {id_}")
                    held.enter_context(lock.acquire())
            yield
