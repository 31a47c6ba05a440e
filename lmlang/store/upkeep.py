"""Checking a store, and removing from it."""

import re
import shutil
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from lmlang.console import progress
from lmlang.errors import LmlangError, listing
from lmlang.store.contents import MANIFEST, Damaged
from lmlang.store.draft import STAGED
from lmlang.store.files import TEMPORARY, sync
from lmlang.store.names import ID
from lmlang.store.store import MARKER, Artifact, Store

Row = dict[str, Any]
Removable = tuple[
    Path, str, list[Path]
]  # what could go, its sort, and the parts that give its size
LEFTOVER, CHECKPOINTS, UNNAMED = "leftover", "checkpoints", "unnamed"
_DISCARDED = re.compile(r"removed-[0-9a-f]{32}")


class Lineage:
    """What was made from what. An artifact with a damaged manifest has no known inputs."""

    def __init__(self, store: Store) -> None:
        self.readable: dict[str, Artifact] = {}
        self.inputs: dict[str, list[str]] = {}
        self.children: dict[str, list[str]] = defaultdict(list)
        for id_ in store.ids():
            self.inputs[id_] = []
            with suppress(LmlangError):
                self.readable[id_] = store.get(id_)
                self.inputs[id_] += self.readable[id_].inputs.values()
        # What came from a removed artifact still came from that one's inputs.
        self.parents = {gone.id: [*gone.inputs.values()] for gone in store.removed()} | self.inputs
        for id_, parents in self.parents.items():
            for parent in parents:
                self.children[parent].append(id_)

    def dependants(self, ids: Sequence[str]) -> list[str]:
        return sorted((_reached(ids, self.children) & self.inputs.keys()) - set(ids))

    def dependants_first(self, ids: Iterable[str]) -> list[str]:
        """An order in which an interrupted removal leaves no artifact without its inputs."""
        wanted = {id_: self.children[id_] for id_ in ids}
        order = TopologicalSorter(wanted | self.children).static_order()
        return [id_ for id_ in order if id_ in wanted]

    def foreign_files(self, id_: str) -> list[str]:
        """The files in an artifact's folder that lmlang did not make, except hidden ones."""
        if (artifact := self.readable.get(id_)) is None:
            return []
        files = (p for p in artifact.path.rglob("[!.]*") if not p.is_dir())
        names = {path.relative_to(artifact.path).as_posix() for path in files}
        return sorted(names - {MANIFEST, *artifact.files})


def _reached(start: Iterable[str], edges: dict[str, list[str]]) -> set[str]:
    seen = level = set(start)
    while level := {other for id_ in level for other in edges.get(id_, ())} - seen:
        seen |= level
    return seen


def verify(store: Store, only: Sequence[str] | None) -> list[Row]:
    """A row for each damaged file, of some artifacts or of all the artifacts and names."""
    _require_store(store)
    lineage = Lineage(store)
    ids = list(lineage.inputs) if only is None else only
    rows: list[Row] = []
    with progress("verifying", len(ids)) as advance:
        for id_ in ids:
            try:
                problems = dict(store.get(id_).damage(read=True))
            except Damaged:
                problems = {MANIFEST: "unreadable"}
            rows += [
                {"artifact": id_, "file": file, "problem": problem}
                | {"dependants": lineage.dependants([id_])}
                for file, problem in problems.items()
            ]
            advance(1)
    for path in store.names.damaged() if only is None else ():
        file = path.relative_to(store.path).as_posix()
        rows.append({"artifact": None, "file": file, "problem": "unreadable", "dependants": []})
    return rows


def remove(
    store: Store,
    ids: Sequence[str],
    pending: dict[str, str],
    cascade: bool,
    keep_dependants: bool,
    dry_run: bool,
) -> list[Row]:
    """Removes artifacts, and gives a row for each.

    `pending` maps each id that a queued step makes or reads to the id that the step makes.
    """
    _require_store(store)
    with store.locks.pause_new_work() as in_use:
        lineage = Lineage(store)
        dependants = lineage.dependants(ids)
        if dependants and not (cascade or keep_dependants):
            raise LmlangError(
                f"{listing(dependants, 6)} came from {listing(ids, 3)}; add --cascade to remove "
                "them too, or --keep-dependants"
            )
        to_remove = lineage.dependants_first([*ids, *dependants] if cascade else ids)
        for id_ in to_remove:
            if id_ in in_use:
                raise LmlangError(
                    f"the running step that makes {in_use[id_]} needs {id_}; let it end, or stop it"
                )
            if id_ in pending:
                raise LmlangError(
                    f"the queued step that makes {pending[id_]} needs {id_}; let it end, or "
                    "cancel it (`lmlang recipe status` shows where it waits)"
                )
            if foreign_files := lineage.foreign_files(id_):
                raise LmlangError(
                    f"lmlang did not make {listing(foreign_files, 3)} in {store.folder(id_)}; "
                    "move that out first"
                )
        rows = [{"id": id_, "bytes": _size(store.folder(id_))} for id_ in to_remove]
        discarded = [_discard(store, store.folder(id_)) for id_ in to_remove if not dry_run]
    _delete(discarded)
    if dependants and keep_dependants and not dry_run:
        for id_ in lineage.readable.keys() & to_remove:  # only now, as the disk may have been full
            store.remember_removed(lineage.readable[id_])
    return rows


def collect(store: Store, pending: dict[str, str], chosen: set[str], dry_run: bool) -> list[Row]:
    """Lists all that `gc` could remove, and removes the sorts of it that are `chosen`."""
    _require_store(store)
    with store.locks.pause_new_work() as running:
        in_use = pending | running
        found = [*_work(store, in_use), *_unnamed(store, in_use, UNNAMED in chosen)]
        action = "would remove" if dry_run else "removed"
        rows = [
            {
                "path": path.relative_to(store.path).as_posix(),
                "what": what,
                "bytes": sum(map(_size, parts)),
                "action": action if what in chosen else "kept",
            }
            for path, what, parts in found
        ]
        to_remove = [] if dry_run else [path for path, what, _ in found if what in chosen]
        discarded = [_discard(store, path) for path in to_remove]
    _delete(discarded)
    return rows


def _work(store: Store, in_use: dict[str, str]) -> Iterator[Removable]:
    for folder in sorted(store.path.glob("work/*")):
        if _DISCARDED.fullmatch(folder.name):
            yield folder, LEFTOVER, [folder]
        elif ID.fullmatch(folder.name) and folder.is_dir() and folder.name not in in_use:
            parts = sorted(folder.iterdir())
            half_written = [p for p in parts if p.name == STAGED or TEMPORARY.fullmatch(p.name)]
            if half_written == parts or store.has(folder.name):
                yield folder, LEFTOVER, [folder]
            else:
                yield from ((path, LEFTOVER, [path]) for path in half_written)
                yield folder, CHECKPOINTS, [path for path in parts if path not in half_written]


def _unnamed(store: Store, in_use: dict[str, str], chosen: bool) -> Iterator[Removable]:
    """Artifacts that no name stands for, and that nothing with a name came from."""
    lineage = Lineage(store)
    if chosen and (store.names.damaged() or len(lineage.readable) < len(lineage.inputs)):
        raise LmlangError("damage hides what the names need; mend what `lmlang verify` finds")
    named = [record["artifact"] for record in store.names.records()]
    with_foreign_files = [id_ for id_ in lineage.readable if lineage.foreign_files(id_)]
    needed = _reached([*named, *in_use, *with_foreign_files], lineage.parents)
    for id_ in lineage.dependants_first(lineage.readable.keys() - needed):
        yield store.folder(id_), UNNAMED, [store.folder(id_)]


def _require_store(store: Store) -> None:
    if not (store.path / MARKER).exists():
        raise LmlangError(f"{store.path} is no store, as it has no {MARKER}; check --store")


def _size(path: Path) -> int:
    with suppress(FileNotFoundError):  # another process may be deleting it
        files = path.rglob("*") if path.is_dir() and not path.is_symlink() else [path]
        return sum(file.lstat().st_size for file in files if not file.is_dir())
    return 0


def _discard(store: Store, path: Path) -> Path:
    """Renames a path out of sight, so that an interrupted deletion leaves no half artifact."""
    discarded = store.work_folder(f"removed-{uuid.uuid4().hex}")
    discarded.parent.mkdir(exist_ok=True)
    with suppress(FileNotFoundError):
        path.rename(discarded)
    return discarded


def _delete(discarded: list[Path]) -> None:
    for path in discarded[:1]:
        sync(path.parent)  # the renames reach the disk before any file leaves it
    for path in discarded:
        with suppress(FileNotFoundError):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()
