"""From a step and its inputs to artifacts: find the inputs, work out the ids, do what is new."""

import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from lmlang.console import duration, note
from lmlang.digests import digest_of
from lmlang.engine import registry
from lmlang.engine.params import with_matched_languages
from lmlang.engine.step import Inputs, Step
from lmlang.errors import LmlangError, listing
from lmlang.store import Artifact, Artifacts, Store
from lmlang.store.draft import now
from lmlang.store.names import ID_DIGITS, check_name

_MOST_CAUTIONS = 2


@dataclass(frozen=True)
class Job:
    """A step with its defaults decided, and the one artifact that it makes or has made."""

    step: Step
    artifact: Artifact
    before: tuple["Job", ...] = ()  # inputs that the step makes for itself


def run_step(
    step: Step, given: Sequence[Artifact], store: Store, name: str | None = None
) -> Artifacts:
    """Plans the step on these inputs, and makes whatever the store lacks."""
    if name is not None:
        check_name(name)
    return execute(plan(step, given, store), store, name)


def plan(step: Step, given: Sequence[Artifact], store: Store) -> list[Job]:
    """Checks the inputs and gives the jobs. It writes nothing and loads no weights."""
    jobs = {}
    for chosen in _choose_inputs(step, given):
        labels = step.known_languages(chosen)
        matched = step if labels is None else with_matched_languages(step, labels)
        for settled, own in matched.settle(chosen):
            before = [job for first in settled.prerequisites(own) for job in plan(*first, store)]
            inputs = own | {job.artifact.kind: job.artifact for job in before}
            input_ids = {kind: artifact.id for kind, artifact in inputs.items()}
            id_ = _id(settled, input_ids)
            if not store.has(id_) and (simpler := settled.simplified()) is not settled:
                settled, id_ = simpler, _id(simpler, input_ids)
            if not store.has(id_):
                facts = settled.describe(id_, inputs).stored()
                made_by = (settled.makes, step.command, step.version, settled.params())
                store.expect(Artifact(store, id_, *made_by, input_ids, facts))
            jobs[id_] = Job(settled, store.get(id_), tuple(before))
    return list(jobs.values())


def _id(step: Step, inputs: dict[str, str]) -> str:
    digest = digest_of([step.command, step.version, step.identity(), inputs])
    return f"{step.makes}-{digest[:ID_DIGITS]}"


def require_unchanged(job: Job) -> None:
    """A job may wait in a queue for days, while the files that its id stands for are edited."""
    if _id(job.step, job.artifact.inputs) != job.artifact.id:
        raise LmlangError(
            f"what {job.step.command} reads has changed since it was planned; run this again"
        )


def sharing_work(jobs: list[Job]) -> list[list[Job]]:
    """The jobs of one step, in the groups that its `run_all` does together."""
    groups: dict[str, list[Job]] = {}
    for job in jobs:
        groups.setdefault(job.step.shared_work_key(job.artifact), []).append(job)
    return list(groups.values())


def execute(jobs: list[Job], store: Store, name: str | None = None) -> Artifacts:
    """Runs those of one step's jobs that are not done, and gives the results of them all."""
    registry.steps()  # a worker process has yet to learn the steps' tables
    new = [job for job in jobs if not store.has(job.artifact.id)]
    for first in (first for job in new for first in job.before):
        execute([first], store)
    start = time.monotonic()
    if new:
        with store.claim(job.artifact.id for job in new):
            # Another process may have finished some while this one waited.
            new = [job for job in new if not store.has(job.artifact.id)]
            for job in new:
                _await_shards(job, store)
            for group in sharing_work(new):
                type(group[0].step).run_all([(job.step, job.artifact) for job in group])
    made = Artifacts(store.get(job.artifact.id) for job in jobs)
    ids = [artifact.id for artifact in made]
    label = f" as {name}@{store.names.assign(name, ids, now())}" if name is not None else ""
    used = dict.fromkeys(id_ for artifact in made for id_ in artifact.inputs.values())
    source = f" from {listing(sorted(used), 4)}" if used else ""
    outcome = f"made in {duration(time.monotonic() - start)}" if new else "already made"
    note(f"{made[0].step}: {', '.join(ids)}{label}{source}, {outcome}")
    for artifact in made:
        for caution in artifact.cautions[:_MOST_CAUTIONS]:
            note(f"{artifact.id}: {caution}", style="yellow")
        if more := len(artifact.cautions[_MOST_CAUTIONS:]):
            note(f"`lmlang show {artifact.id}` has {more} more such cautions", style="yellow")
    return made


def shard_key(id_: str, shard: str) -> str:
    return f"{id_}.{shard}"


def _marker(store: Store, key: str) -> Path:
    id_, _, shard = key.partition(".")
    return store.work_folder(id_) / f"{shard}.done"


def is_made(store: Store, keys: Iterable[str]) -> bool:
    """Whether all these artifacts and shards are finished."""
    return all(
        ("." in key and _marker(store, key).exists()) or store.has(key.partition(".")[0])
        for key in keys
    )


def execute_shards(job: Job, shards: Sequence[str], store: Store) -> None:
    """Whoever finishes a job's last shard also assembles it."""
    registry.steps()
    id_ = job.artifact.id
    with ExitStack() as held:
        with store.claim([id_]):  # no shard starts while a process is at the whole
            if store.has(id_):
                return
            store.work_folder(id_).mkdir(parents=True, exist_ok=True)
            held.enter_context(store.claim(shard_key(id_, shard) for shard in shards))
        if todo := [shard for shard in shards if not is_made(store, [shard_key(id_, shard)])]:
            for made in filter(store.has, job.artifact.inputs.values()):
                store.get(made).require_whole(read=False)
            job.step.run_shards(job.artifact, todo)
        for shard in todo:
            _marker(store, shard_key(id_, shard)).touch()
    if is_made(store, (shard_key(id_, shard) for shard in job.step.shards(job.artifact))):
        execute([job], store)


def _await_shards(job: Job, store: Store) -> None:
    if store.work_folder(job.artifact.id).exists():
        for shard in job.step.shards(job.artifact):
            with store.claim([shard_key(job.artifact.id, shard)]):
                pass


def _choose_inputs(step: Step, given: Sequence[Artifact]) -> list[Inputs]:
    """The inputs of each result that the step will make."""
    by_kind: dict[str, dict[str, Artifact]] = {}
    for artifact in given:
        if artifact.kind not in step.takes:
            wanted = " or ".join(step.takes) or "no artifacts"
            raise LmlangError(f"{step.command} takes {wanted}, not {artifact.id}")
        by_kind.setdefault(artifact.kind, {})[artifact.id] = artifact
    if step.together:
        distinct = sorted({a.id: a for a in given}.values(), key=lambda artifact: artifact.id)
        groups = combinations(distinct, 2 if step.together == "pairs" else max(len(distinct), 1))
        if chosen := [{str(at): a for at, a in enumerate(group)} for group in groups]:
            return chosen
        raise LmlangError(f"{step.command} needs more inputs of kind {' or '.join(step.takes)}")
    for kind in step.requires():
        if kind not in by_kind:
            ancestor = _nearest(step, kind, given)
            by_kind[kind] = {ancestor.id: ancestor}
    if not step.takes:
        return [{}]
    varying = next((kind for kind in step.each if kind in by_kind), None)
    if varying is None:
        raise _missing(step, " or ".join(step.each))
    shared = {}
    for kind, candidates in by_kind.items():
        if kind != varying and len(candidates) > 1:
            raise LmlangError(f"{step.command} takes one {kind}; choose from {listing(candidates)}")
        shared[kind] = next(iter(candidates.values()))
    return [shared | {varying: artifact} for artifact in by_kind[varying].values()]


def _nearest(step: Step, kind: str, given: Sequence[Artifact]) -> Artifact:
    """The nearest ancestor of a kind, on which all the given artifacts must agree."""
    found = {id_: one.store for one in given for id_ in one.store.nearest(one, kind)}
    if not found:
        raise _missing(step, kind)
    if len(found) > 1:
        raise LmlangError(
            f"{step.command} could take its {kind} from {' or '.join(found)}; "
            "give one of them as an argument"
        )
    ((id_, store),) = found.items()
    if not store.knows(id_):
        raise LmlangError(
            f"{step.command} needs {id_}, which was removed; make it again, "
            f"or give another input of kind {kind}"
        )
    return store.get(id_)


def _missing(step: Step, kind: str) -> LmlangError:
    return LmlangError(f"{step.command} needs an input of kind {kind}; give its id or name")
