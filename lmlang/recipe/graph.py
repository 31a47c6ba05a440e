"""From a plan's unfinished jobs to pieces of work, and what each must wait for."""

from collections.abc import Callable
from itertools import pairwise

from lmlang.engine.runner import Job, sharing_work
from lmlang.recipe.plan import Plan
from lmlang.recipe.resources import Resources
from lmlang.recipe.tasks import Task
from lmlang.recipe.work import Work

Graph = dict[Work, list[Work]]  # in running order


def build_graph(plan: Plan, shards: Callable[[Job, Resources], int]) -> Graph:
    """The work that is left to do. `shards` gives the most pieces that a job is split into."""
    graph: Graph = {}
    makers: dict[str, Work] = {}
    freed = plan.freed()

    def add(task: Task, label: str, jobs: list[Job]) -> None:
        new = [j for j in jobs if not plan.store.has(j.artifact.id) and j.artifact.id not in makers]
        new = [job for job in new if job.artifact.id not in freed]
        for job in new:
            for prerequisite in job.before:
                add(task, f"{task.label}: {prerequisite.step.command}", [prerequisite])
        for group in sharing_work(new):
            no_device = not group[0].step.needs_device()
            general = plan.resources | Resources(gpus=0) if no_device else plan.resources
            resources = general | task.resources
            light = no_device and not task.resources.model_fields_set
            inputs = dict.fromkeys(id_ for job in group for id_ in job.artifact.inputs.values())
            needs = [makers[id_] for id_ in inputs if id_ in makers]
            parts = []
            for job in group:
                bundles = _bundles(job, shards(job, resources))
                for number, bundle in enumerate(bundles, 1):
                    part = f"{label}, part {number} of {len(bundles)}"
                    parts.append(Work(part, (job,), resources, light, bundle))
            whole = Work(label, tuple(group), resources, light)
            graph.update(dict.fromkeys(parts, needs) | {whole: needs + parts})
            makers.update(dict.fromkeys(whole.keys, whole))

    for task, jobs in plan.tasks:
        add(task, task.label, jobs)
    return graph


def _bundles(job: Job, most: int) -> list[tuple[str, ...]]:
    """Divides a job's shards into at most `most` bundles, or into none if it stays whole.

    Neighbouring layers stay together, since a pass of the model must run up to the deepest of them.
    """
    names = job.step.shards(job.artifact)
    count = min(most, len(names))
    edges = [len(names) * at // count for at in range(count + 1)] if count > 1 else []
    return [tuple(names[start:stop]) for start, stop in pairwise(edges)]
