"""The record that a driver keeps under runs/, and what another shell reads from it."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from filelock import FileLock, Timeout

from lmlang.console import note
from lmlang.engine.runner import is_made
from lmlang.errors import LmlangError
from lmlang.recipe.parse import Recipe, recipe_stem
from lmlang.recipe.slurm import QueuedJob, queue
from lmlang.recipe.work import Work, read_failure, work_folder
from lmlang.store import Store
from lmlang.store.files import write_json

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass
class Progress:
    status: Literal["waiting", "running", "done", "failed", "blocked"] = "waiting"
    where: str = ""
    tries: int = 0


@contextmanager
def recording(
    recipe: Recipe, store: Store, executor: str, progress: Mapping[Work, Progress]
) -> Iterator[Callable[[], None]]:
    """Yields `save()`. The record's lock is held for as long as its driver lives."""
    path = store.path / "runs" / f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{os.getpid()}.json"

    def save() -> None:
        rows = [
            {"step": work.label, "name": work.name, "keys": work.keys, "reads": work.reads}
            | asdict(state)
            for work, state in progress.items()
        ]
        head = {"recipe": recipe.stem, "scale": recipe.scale, "executor": executor}
        write_json(path, head | {"work": rows})

    store.create()
    with FileLock(path.with_suffix(".lock")):
        try:
            yield save
        finally:
            save()


def recipe_status(store: Store, source: str | None, scale: str | None) -> pa.Table:
    import pyarrow as pa

    for path in sorted(store.path.glob("runs/*.json"), reverse=True):
        run = json.loads(path.read_bytes())
        if (not source or run["recipe"] == recipe_stem(source)) and scale in (None, run["scale"]):
            break
    else:
        raise LmlangError(f"{store.path} records no such run; start one with `lmlang recipe run`")
    driven = is_driven(path)
    unfinished = any(r["status"] != "done" and not is_made(store, r["keys"]) for r in run["work"])
    queued = queue(store) if run["executor"] == "slurm" and unfinished else []
    rows = [_row(store, row, driven, queued) for row in run["work"]]
    done = sum(row["status"] == "done" for row in rows)
    title = " at scale ".join(filter(None, [run["recipe"], run["scale"]]))
    summary = f"{title}: {done} of {len(rows)} done"
    if unfinished and not driven:
        summary += "; its driver has stopped, and `recipe run` resumes it"
    note(summary)
    return pa.Table.from_pylist(rows)


def is_driven(record: Path) -> bool:
    """Whether the process that keeps this record of a run still lives."""
    try:
        with FileLock(record.with_suffix(".lock"), blocking=False):
            return False
    except Timeout:
        return True


def _row(
    store: Store, row: dict[str, Any], driven: bool, queued: list[QueuedJob]
) -> dict[str, Any]:
    """One piece of work's status. The record may be stale, so the store and queue come first."""
    folder, status, where, latest = work_folder(store, row["name"]), row["status"], row["where"], ""
    log = folder / "log.txt"
    job = next((job for job in queued if {*job.keys} & {*row["keys"]}), None)
    if is_made(store, row["keys"]):
        status = "done"
    elif job:
        status, where = "running" if job.running else "queued", f"Slurm job {job.id}"
        latest = _last_line(log) if job.running else job.reason
    elif status in ("running", "failed") and (failure := read_failure(folder)):
        status, latest = "failed", failure
    elif status == "running":
        status, latest = "running" if driven else "stopped", _last_line(log)
    shown = str(log) if log.exists() and status != "done" else ""
    columns = {"status": status, "where": where, "tries": row["tries"], "latest": latest}
    return {"step": row["step"], **columns, "log": shown}


def _last_line(log: Path) -> str:
    text = log.read_text(encoding="utf-8", errors="replace") if log.exists() else ""
    return text.strip().rpartition("\n")[2]
