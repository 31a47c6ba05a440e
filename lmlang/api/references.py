"""How a call finds its store and its inputs."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TypeAlias

from lmlang.store import Artifact, Artifacts, Store

Reference: TypeAlias = "str | Artifact | Iterable[Reference]"
StoreLike: TypeAlias = "Store | str | os.PathLike[str] | None"


def _flatten(references: Iterable[Reference]) -> list[str | Artifact]:
    return [
        item
        for reference in references
        for item in ([reference] if isinstance(reference, str | Artifact) else _flatten(reference))
    ]


def open_store(store: StoreLike, references: Iterable[Reference] = ()) -> tuple[Store, Artifacts]:
    """The store, which by default is that of the artifacts given, and the artifacts in it."""
    items = _flatten(references)
    store = store or next((item.store for item in items if isinstance(item, Artifact)), None)
    opened = store if isinstance(store, Store) else Store(store)
    found = (opened.resolve(item.id if isinstance(item, Artifact) else item) for item in items)
    return opened, Artifacts(artifact for some in found for artifact in some)
