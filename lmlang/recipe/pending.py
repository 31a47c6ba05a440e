"""Recipes' work that is still to come. It holds no lock yet, but `rm` and `gc` must spare it."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

from lmlang.console import note
from lmlang.errors import LmlangError
from lmlang.recipe.slurm import KEYS_FILE, READS_FILE, queue
from lmlang.recipe.status import is_driven
from lmlang.store import Store


def pending_work(store: Store, cautious: bool) -> dict[str, str]:
    """For each id that pending work makes or reads, the id that the work makes.

    Where Slurm cannot be asked, `cautious` counts every unfinished job as queued.
    """
    needs: dict[str, str] = {}
    for keys, reads in [*_of_live_drivers(store), *_of_slurm(store, cautious)]:
        for making in _unfinished(store, keys):
            needs |= dict.fromkeys([making, *reads], making)
    return needs


def _unfinished(store: Store, keys: list[str]) -> list[str]:
    """A finished shard counts too, until the whole is made: its checkpoints are all there is."""
    ids = (key.partition(".")[0] for key in keys)
    return [id_ for id_ in ids if not store.has(id_)]


def _of_live_drivers(store: Store) -> list[tuple[list[str], list[str]]]:
    runs = filter(is_driven, store.path.glob("runs/*.json"))
    rows = (row for run in runs for row in json.loads(run.read_bytes())["work"])
    return [(row["keys"], row["reads"]) for row in rows]


def _of_slurm(store: Store, cautious: bool) -> list[tuple[list[str], list[str]]]:
    records = store.path.glob(f"runs/jobs/*/{KEYS_FILE}")
    submitted = [path.parent for path in records if _unfinished(store, _listed(path))]
    if submitted and (queued := _queued_folders(store)) is not None:
        submitted = [folder for folder in submitted if folder in queued]
    elif submitted and cautious:
        note(
            "`squeue` gives no answer here, so what unfinished Slurm jobs need is kept; "
            f"if none of them is queued, delete {store.path / 'runs'} to free it",
            style="yellow",
        )
    else:
        return []
    return [(_listed(folder / KEYS_FILE), _listed(folder / READS_FILE)) for folder in submitted]


def _queued_folders(store: Store) -> set[Path] | None:
    """Of every user's jobs, since a store can be shared. None if Slurm cannot be asked."""
    with suppress(LmlangError):
        if shutil.which("squeue"):
            return {job.folder for job in queue(store, everyone=True)}
    return None


def _listed(record: Path) -> list[str]:
    return json.loads(record.read_bytes()) if record.exists() else []
