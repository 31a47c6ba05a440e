"""Artifacts described: a line each, their lineage, and the commands that make them."""

import json
import shlex
from collections.abc import Iterator, Sequence
from graphlib import TopologicalSorter
from typing import Any

from lmlang.engine import registry
from lmlang.engine.step import Step, flag
from lmlang.engine.switches import is_switch
from lmlang.errors import LmlangError, suggest
from lmlang.languages import short_name
from lmlang.store import Artifact, Store, ancestry
from lmlang.store.names import KINDS, kind_of
from lmlang.store.tables import INT, TEXT

# The columns of a listing, and their types.
LISTING = {
    "id": TEXT, "kind": TEXT, "name": TEXT, "version": INT, "created": TEXT, "bytes": INT,
    "about": TEXT,
}  # fmt: skip


def known_kinds(store: Store) -> list[str]:
    """The kinds that the installed steps make, and any others that the store holds."""
    return list(KINDS | dict.fromkeys(map(kind_of, store.ids())))


def list_artifacts(store: Store, kind: str | None) -> list[dict[str, Any]]:
    """A row for each artifact of a kind, or of any kind."""
    if kind is not None and kind not in (kinds := known_kinds(store)):
        raise LmlangError(f"'{kind}' is no kind of artifact; {suggest(kind, kinds)}")
    return _listing(store, [found for found in store.artifacts() if kind in (None, found.kind)])


def with_ancestors(artifacts: Sequence[Artifact]) -> list[Artifact]:
    """The artifacts and those of their ancestors that are still in the store, inputs first."""
    return [found for found in provenance(artifacts) if found.store.has(found.id)]


def provenance(artifacts: Sequence[Artifact]) -> list[Artifact]:
    """The artifacts and their ancestors, inputs first, with the manifests of removed ones."""
    known = {found.id: found for level in ancestry(artifacts) for found in level}
    order = TopologicalSorter({id_: artifact.inputs.values() for id_, artifact in known.items()})
    return [known[id_] for id_ in order.static_order() if id_ in known]


def list_lineage(artifacts: Sequence[Artifact]) -> list[dict[str, Any]]:
    """A row for each of the artifacts and of their ancestors."""
    return _listing(artifacts[0].store, with_ancestors(artifacts))


def _listing(store: Store, artifacts: Sequence[Artifact]) -> list[dict[str, Any]]:
    names = {record["artifact"]: record for record in store.names.records()}
    return [
        {
            "id": artifact.id,
            "kind": artifact.kind,
            "name": names.get(artifact.id, {}).get("name"),
            "version": names.get(artifact.id, {}).get("version"),
            "created": (artifact.created or "")[:19] + "Z",
            "bytes": artifact.bytes,
            "about": _about(artifact),
        }
        for artifact in artifacts
    ]


def _short_names(labels: Sequence[str]) -> list[str]:
    """Languages' labels without their scripts, unless two would then look the same."""
    names = list(map(short_name, labels))
    return names if len(set(names)) == len(names) else list(labels)


def _about(artifact: Artifact) -> str:
    """A few words from those facts that many kinds have. Any of them may be missing."""
    facts = artifact.facts
    langs = _short_names(facts.get("langs") or ())
    parts = [
        str(facts.get("model") or "").rpartition("/")[2],
        facts.get("suite"),
        facts.get("task"),
        ",".join(langs) if len(langs) <= 4 else f"{len(langs)} languages",
    ]
    return " ".join(str(part) for part in parts if part)


def remake_commands(artifacts: Sequence[Artifact]) -> list[str]:
    """A command per artifact and ancestor. Ids follow from content, so they hold in any store."""
    return list(map(_remake_command, provenance(artifacts)))


def _remake_command(artifact: Artifact) -> str:
    """The command, or a shell comment where only its step's package could spell it."""
    step = registry.steps().get(artifact.step)
    if step and artifact.params.keys() <= step.model_fields.keys():
        return shlex.join(["lmlang", step.command, *_arguments(step, artifact)])
    package = "another version of the package" if step else "the package"
    given = json.dumps(artifact.params | artifact.inputs, ensure_ascii=False)
    return f"# To make {artifact.id}, install {package} that has `{artifact.step}`. It had {given}"


def _arguments(step: type[Step], artifact: Artifact) -> Iterator[str]:
    defaults = step.model_construct().params()
    if step.positional:
        yield from artifact.params[step.positional]
    else:  # an input of another kind is one that the step makes for itself
        yield from (id_ for id_ in artifact.inputs.values() if kind_of(id_) in step.takes)
    for key, value in artifact.params.items():
        if key == step.positional or value == defaults.get(key):
            continue
        if is_switch(step.model_fields[key]):
            yield flag(key if value else f"no_{key}")
        else:
            for item in value if key in step.repeatable else [_joined(value)]:
                yield from (flag(key), str(item))


def _joined(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)
