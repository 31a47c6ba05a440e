"""A recipe's jobs and their ids. Every step's inputs are checked here, before anything runs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from lmlang.errors import LmlangError
from lmlang.recipe.parse import Recipe, Task, parse_recipe
from lmlang.steps.runner import Job, plan
from lmlang.store import Artifact, Store

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    store: Store
    tasks: list[tuple[Task, list[Job]]]

    def table(self) -> pa.Table:
        import pyarrow as pa

        return pa.Table.from_pylist(
            [
                {
                    "step": task.label,
                    "command": task.step.command,
                    "artifact": job.artifact.id,
                    "status": "done" if self.store.has(job.artifact.id) else "to do",
                    "inputs": " ".join(job.artifact.inputs.values()),
                }
                for task, jobs in self.tasks
                for job in jobs
            ]
        )


def plan_recipe(source: str, scale: str | None, settings: Mapping[str, Any], store: Store) -> Plan:
    recipe = parse_recipe(source, scale, settings)
    planned: list[tuple[Task, list[Job]]] = []
    for task in recipe.tasks:
        try:
            given = [found for name in task.inputs for found in _inputs(name, task, planned, store)]
            planned.append((task, plan(task.step, given, store)))
        except LmlangError as error:
            raise task.source.error("run", f"{task.label}: {error}") from error
    return Plan(recipe, store, planned)


def _inputs(
    name: str, task: Task, planned: list[tuple[Task, list[Job]]], store: Store
) -> list[Artifact]:
    """Of a step with a matrix, the results that agree with this task on the axes that both have."""
    if name.startswith("store:"):
        return store.resolve(name.removeprefix("store:"))
    found = [
        job.artifact
        for other, jobs in planned
        if other.key == name and task.agrees_with(other)
        for job in jobs
    ]
    if not found:
        raise LmlangError(f"no point of the matrix of '{name}' matches this one")
    return found
