"""An export's file or folder appears whole or not at all, and never in place of another."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lmlang.errors import LmlangError
from lmlang.store.files import replacing


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """Yields a temporary file, which becomes `path` if the block succeeds."""
    if os.path.lexists(path):
        raise LmlangError(f"{path} already exists; remove it, or give another name")
    with _write_errors(path, "file"), replacing(path) as staged:
        yield staged


@contextmanager
def new_folder(directory: Path) -> Iterator[Path]:
    """Yields a path to make a folder at. Its content moves to `directory` if the block succeeds."""
    target = directory.expanduser().resolve()
    with _write_errors(directory, "folder"):
        existing = target.exists()
        if existing and (not target.is_dir() or any(target.iterdir())):
            raise LmlangError(f"{directory} is already in use; give a new or an empty folder")
        # The files are staged on the target's own disk, so that renaming puts them in place.
        staging_parent = (
            target if existing else next(path for path in target.parents if path.exists())
        )
        with tempfile.TemporaryDirectory(prefix=".lmlang-", dir=staging_parent) as temporary:
            staged = Path(temporary) / "export"
            yield staged
            if existing:
                _move_into(staged, target)
            else:
                target.parent.mkdir(parents=True, exist_ok=True)
                staged.rename(target)


@contextmanager
def _write_errors(path: Path, what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LmlangError(
            f"cannot write {path} ({error.strerror or error}); give another {what}"
        ) from error


def _move_into(staged: Path, target: Path) -> None:
    """Fills an existing folder without replacing it: it may be a mount, or the current folder."""
    moved = []
    try:
        for child in list(staged.iterdir()):
            moved.append(child.rename(target / child.name))
    except BaseException:
        for path in moved:
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
        raise
