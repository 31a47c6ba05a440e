"""A recipe's jobs and their ids. Every step's inputs are checked here, before anything runs."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

from lmlang.devices import planning_for
from lmlang.engine.runner import Job, plan
from lmlang.engine.sizes import TextSizes
from lmlang.errors import Inapplicable, LmlangError, suggest
from lmlang.recipe.blame import blamed, remedy
from lmlang.recipe.parse import Recipe, parse_recipe
from lmlang.recipe.resources import EXECUTORS, Resources
from lmlang.recipe.tasks import Task
from lmlang.store import Artifact, Store


@dataclass(frozen=True)
class Plan:
    """A recipe, where it will run, and the jobs of each task that has been planned so far."""

    recipe: Recipe
    store: Store
    executor: str
    resources: Resources  # the recipe's, under the command line's
    tasks: list[tuple[Task, list[Job]]]  # one that is left out has no jobs
    left_out: list[str] = field(default_factory=list)  # a sentence on why, for each optional task
    names_variables: bool = False  # whether errors say what to --set, as the user can then do

    @property
    def asks_for_gpus(self) -> bool:
        return any((self.resources | task.resources).gpus for task in self.recipe.tasks)

    def freed(self) -> set[str]:
        """Results that were removed after all that needs them was made, and so are not remade."""
        needed: set[str] = set()  # to be made, or an input of something that is
        used: set[str] = set()  # an input of a later job, whether or not that one is made
        freed = set()
        for task, jobs in reversed(self.tasks):
            shown = task.key in self.recipe.main
            for artifact in (each.artifact for job in jobs for each in (job, *job.before)):
                missing = not self.store.has(artifact.id)
                wanted_for_itself = shown or artifact.id not in used
                if artifact.id in needed or (missing and wanted_for_itself):
                    needed.update([artifact.id, *artifact.inputs.values()])
                elif missing:
                    freed.add(artifact.id)
                used.update(artifact.inputs.values())
        return freed - needed

    def text_sizes(self, corpus: Artifact) -> TextSizes:
        """How much text a corpus that is planned here will hold."""
        jobs = (job for _, jobs in self.tasks for job in jobs if job.artifact.id == corpus.id)
        return next(jobs).step.text_sizes(corpus)

    def devices(self) -> AbstractContextManager[None]:
        """While open, `auto` is decided for the machines that will compute, not for this one."""
        if self.executor != "slurm":
            return nullcontext()
        return planning_for("cuda" if self.asks_for_gpus else "cpu")

    def add(self, task: Task) -> None:
        """Plans one task, whose inputs must have been added before it."""
        try:
            by_input = [_inputs(name, task, self.tasks, self.store) for name in task.inputs]
            given = [artifact for some in by_input for artifact in some]
            has_lost_inputs = not all(by_input) and (task.optional or not given)
            jobs = [] if has_lost_inputs else plan(task.step, given, self.store)
        except LmlangError as error:
            advice = self._advice(task, str(error)) if self.names_variables else ""
            if not (task.optional and isinstance(error, Inapplicable)):
                raise task.error(f"{error}{advice}") from error
            jobs, cause = [], str(error).partition("; ")[0]
            if (sentence := f"Left out: {cause}{advice}.") not in self.left_out:
                self.left_out.append(sentence)
        self.tasks.append((task, jobs))

    def _advice(self, task: Task, message: str) -> str:
        """Words that name the variable to set, which may belong to a step that this one needs."""
        needed, of_earlier_steps, of_named_inputs = set(task.inputs), [], []
        for other, jobs in reversed(self.tasks):
            if other.key in needed and task.agrees_with(other):
                needed.update(other.inputs)
                of_earlier_steps += other.filled
                if any(job.artifact.id in message for job in jobs):
                    of_named_inputs += [o for o in other.filled if o.key == other.step.positional]
        own = blamed(message, task.filled)
        return remedy([*of_named_inputs, *own] or blamed(message, of_earlier_steps))

    def by_model(self, after: str) -> Plan:
        """The plan with each model's tasks together, from the step `after` on.

        A model then loads once. Every later task must belong to one model.
        """
        first = 1 + max(at for at, (task, _) in enumerate(self.tasks) if task.key == after)
        models = [task.point["model"] for task, _ in self.tasks[first:]]
        later = sorted(self.tasks[first:], key=lambda pair: models.index(pair[0].point["model"]))
        return replace(self, tasks=self.tasks[:first] + later)


def empty_plan(
    source: str,
    scale: str | None,
    settings: Mapping[str, Any],
    store: Store,
    executor: str,
    resources: Mapping[str, Any],
    understood: Collection[str] = (),
) -> Plan:
    """A plan with no jobs yet. `understood` names resources that may be given without Slurm."""
    if executor not in EXECUTORS:
        raise LmlangError(f"there is no executor '{executor}'; {suggest(executor, EXECUTORS)}")
    asked = Resources.build(resources)
    given = {key for key, value in resources.items() if value is not None}
    for_slurm = sorted(given - {"shards", "tries", *understood})
    if executor != "slurm" and for_slurm:
        raise LmlangError(f"--{for_slurm[0]} is for Slurm's jobs; add --executor slurm")
    recipe = parse_recipe(source, scale, settings)
    return Plan(recipe, store, executor, recipe.resources | asked, [], [*recipe.left_out])


def complete(plan: Plan) -> Plan:
    """Plans every task."""
    with plan.devices():
        for task in plan.recipe.tasks:
            plan.add(task)
    return plan


def _inputs(
    name: str, task: Task, planned: list[tuple[Task, list[Job]]], store: Store
) -> list[Artifact]:
    """What one of a task's `inputs` stands for. Of a matrix, it takes the points that match."""
    if name.startswith("store:"):
        return store.resolve(name.removeprefix("store:"))
    matching = [jobs for other, jobs in planned if other.key == name and task.agrees_with(other)]
    if not matching:
        raise LmlangError(f"no point of the matrix of '{name}' matches this one")
    return [job.artifact for jobs in matching for job in jobs]
