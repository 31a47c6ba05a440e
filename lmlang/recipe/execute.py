"""Runs a plan. Finished steps are found by their ids, so running it again resumes it."""

from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from lmlang.console import note
from lmlang.errors import LmlangError
from lmlang.recipe.plan import Plan
from lmlang.reports.html import write_report
from lmlang.steps.runner import execute
from lmlang.store import Artifact, Artifacts
from lmlang.store.draft import now


@dataclass(frozen=True)
class RecipeResult:
    steps: dict[str, Artifacts]
    main: Artifacts
    report: Path
    caveat: str
    next_scale: str | None


def run_recipe(plan: Plan) -> RecipeResult:
    recipe, store = plan.recipe, plan.store
    for task, jobs in plan.tasks:
        for job in (each for own in jobs for each in (*own.before, own)):
            try:
                if not store.has(job.artifact.id):
                    job.step.prepare()
            except LmlangError as error:
                raise task.source.error("run", f"{task.label}: {error}") from error
    steps: dict[str, Artifacts] = {}
    numbered = enumerate(plan.tasks, 1)
    for (key, name), tasks in groupby(numbered, lambda item: (item[1][0].key, item[1][0].name)):
        made: dict[str, Artifact] = {}
        for number, (task, jobs) in tasks:
            note(f"[{number}/{len(plan.tasks)}] {task.label}", style="bold")
            try:
                made |= {artifact.id: artifact for artifact in execute(jobs, store)}
            except LmlangError as error:
                raise task.source.error("run", f"{task.label}: {error}") from error
        store.names.assign(name, list(made), now())
        steps[key] = Artifacts(made.values())
    everything = [artifact for some in steps.values() for artifact in some]
    title = f"{recipe.title} ({recipe.scale} scale)" if recipe.scale else recipe.title
    report = write_report(everything, title, [recipe.description, recipe.caveat])
    main = Artifacts(artifact for key in recipe.main for artifact in steps[key])
    return RecipeResult(steps, main, report, recipe.caveat, recipe.next_scale)
