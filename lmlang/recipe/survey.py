"""`recipe plan`: every step, whether it is done, what it will cost, and what may stop it."""

import json
import shutil
from dataclasses import replace
from typing import Any

import pyarrow as pa

from lmlang.devices import planning_for
from lmlang.engine.costs import CostModel
from lmlang.engine.machines import Machine, named_gpu, this_machine
from lmlang.engine.runner import Job
from lmlang.engine.sizes import Texts
from lmlang.errors import LmlangError
from lmlang.hub import obstacle
from lmlang.recipe.plan import Plan
from lmlang.recipe.reach import Repo, probing
from lmlang.recipe.resources import parse_bytes
from lmlang.recipe.tasks import Task
from lmlang.store.tables import REAL, TEXT, arrow_schema

_SCHEMA = arrow_schema(
    dict.fromkeys(("step", "command", "artifact", "status", "inputs"), TEXT)
    | dict.fromkeys(("seconds", "memory", "disk"), REAL)
    | {"flags": TEXT}
)


def target_machine(plan: Plan, gpu: str | None = None) -> Machine:
    """The machine that costs are estimated for. A cluster's GPUs are taken to be H100s."""
    if gpu or (plan.executor == "slurm" and plan.asks_for_gpus):
        return named_gpu(gpu or "h100")
    return this_machine("cpu" if plan.executor == "slurm" else "auto")


def survey(plan: Plan, gpu: str | None, gpu_memory: str | None, memory: str | None) -> pa.Table:
    """A row for each job. The `notes` of the table's metadata say what the figures rest on."""
    machine = target_machine(plan, gpu)
    if gpu_memory and not machine.gpu:
        raise LmlangError("--gpu-memory is for a GPU, and there is none here; name one with --gpu")
    if memory and machine.gpu and plan.executor != "slurm":
        raise LmlangError("--memory is main memory; for a GPU's, use --gpu-memory")
    try:
        machine = replace(machine, memory=parse_bytes(gpu_memory)) if gpu_memory else machine
    except ValueError as error:
        raise LmlangError(f"--gpu-memory: {error}") from None
    found = _Survey(plan, machine, bool(gpu or memory))
    repos = {repo for task in plan.recipe.tasks for repo in found.repos(task)}
    with planning_for("cuda") if gpu else plan.devices(), probing(repos) as gated:
        for task in plan.recipe.tasks:
            found.add(task, gated)
        rows = found.rows()
    notes = [f"Estimates are for {found.machine}, and leave out downloads of models."]
    notes += [*found.notes, *plan.left_out]
    folder = next(path for path in (plan.store.path, *plan.store.path.parents) if path.exists())
    if sum(row.get("disk") or 0 for row in rows) > (free := shutil.disk_usage(folder).free):
        notes.append(f"The results will not fit in the {free / 1e9:,.0f} GB free in {folder}.")
    return pa.Table.from_pylist(rows, _SCHEMA.with_metadata({"notes": json.dumps(notes)}))


class _Survey:
    """Plans as many tasks as it can, even where a model or a data set is out of reach."""

    def __init__(self, plan: Plan, machine: Machine, machine_is_given: bool) -> None:
        self.plan, self.machine = plan, machine
        self.elsewhere = machine_is_given or plan.executor == "slurm"
        self.flags: dict[int, list[str]] = {}  # these three are by `id` of a task
        self.jobs: dict[int, list[Job]] = {}
        self.guessed: set[int] = set()  # planned on an assumption, so their ids are not known
        self.freed: set[str] = set()
        self.texts = Texts(plan.text_sizes)
        self.notes: dict[str, None] = {}

    def repos(self, task: Task) -> list[Repo]:
        try:
            return task.step.repositories()
        except LmlangError as error:
            raise task.error(error) from error

    def add(self, task: Task, gated: set[Repo]) -> None:
        earlier = [
            t for t in self.plan.recipe.tasks if t.key in task.inputs and task.agrees_with(t)
        ]
        flags = self.flags[id(task)] = [f"{r[0]} is gated" for r in self.repos(task) if r in gated]
        if any(id(other) in self.guessed for other in earlier):
            self.guessed.add(id(task))
        if unplanned := [other for other in earlier if id(other) not in self.jobs]:
            for other in earlier:
                if {other.step.makes, *other.step.also_makes}.isdisjoint(task.step.takes):
                    wanted = " or ".join(task.step.takes) or "no artifacts"
                    raise task.error(f"{task.step.command} takes {wanted}, not {other.step.makes}")
            flags.append(f"no estimate without {unplanned[0].key}")
            return
        stand_in = task.step.assumed()
        assumed = stand_in and replace(task, step=stand_in)
        try:
            self.plan.add(assumed if assumed and task.step.planning_downloads() else task)
        except LmlangError as error:
            if not (problem := obstacle(error)):
                raise
            self.notes[str(error.__cause__)] = None
            if not (problem == "gated" and flags):
                flags.append(problem)
            if not assumed:
                return
            flags.append("its size is assumed")
            self.plan.add(assumed)
            self.guessed.add(id(task))
        self.jobs[id(task)] = self.plan.tasks[-1][1]

    def rows(self) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = []
        seen: set[str] = set()
        self.freed = self.plan.freed() if len(self.jobs) == len(self.plan.recipe.tasks) else set()
        for task in self.plan.recipe.tasks:
            flags = self.flags[id(task)]
            if id(task) not in self.jobs:
                row = {"step": task.label, "command": task.step.command, "status": "unknown"}
                rows.append(row | {"flags": "; ".join(flags)})
            jobs = self.jobs.get(id(task), [])
            new = [job for job in jobs if not self.plan.store.has(job.artifact.id)]
            for job in [*(first for own in new for first in own.before), *jobs]:
                rows.append(self._row(task, job, new, job.artifact.id in seen))
                seen.add(job.artifact.id)
        return rows

    def _row(self, task: Task, job: Job, new: list[Job], repeated: bool) -> dict[str, Any]:
        step, planned, flags = job.step, job.artifact, self.flags[id(task)]
        status = "done" if self.plan.store.has(planned.id) else "to do"
        status = "freed" if planned.id in self.freed else status
        row: dict[str, Any] = {"step": task.label, "command": step.command, "status": "unknown"}
        if id(task) not in self.guessed:
            inputs = " ".join(planned.inputs.values())
            row |= {"artifact": planned.id, "status": status, "inputs": inputs}
        if status != "to do" or repeated:
            return row | {"seconds": 0, "disk": 0, "flags": ""}
        machine, asked = self.machine, self.plan.resources | task.resources
        if self.elsewhere and machine.gpu:
            machine = replace(machine, count=asked.gpus or 1)
        elif self.elsewhere and asked.memory:
            machine = replace(machine, memory=asked.memory)
        jobs_together = sum(
            other.step.shared_work_key(other.artifact) == step.shared_work_key(planned)
            for other in new
        )
        cost = step.cost(planned, CostModel(machine, self.texts, max(jobs_together, 1)))
        if cost is None:
            return row | {"flags": "; ".join([*flags, "no estimate"])}
        if not cost.fits(machine):
            flags = [*flags, f"will not fit in {machine.count} x {machine.memory / 1e9:,.3g} GB"]
        numbers = {"seconds": cost.seconds, "memory": cost.memory(machine), "disk": cost.disk}
        return row | numbers | {"flags": "; ".join(flags)}
