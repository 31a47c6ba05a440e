"""Progress and notes, on stderr."""

import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from rich.console import Console


def _plain_console(stream: TextIO, **options: Any) -> Console:
    """Markup is off, since it prints users' text. A file has no width for anything to be cut to."""
    width = None if stream.isatty() else 10_000
    return Console(markup=False, emoji=False, highlight=False, width=width, **options)


stdout, stderr = _plain_console(sys.stdout), _plain_console(sys.stderr, stderr=True)

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """One line that cannot move the cursor, recolour the terminal or reorder its neighbours."""
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def note(text: str, style: str = "dim") -> None:
    stderr.print(printable(text), style=style, soft_wrap=True)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yields `advance(n)`: a bar on a terminal, or an occasional time estimate in a log."""
    if not stderr.is_terminal:
        yield _estimates(label, total)
        return
    from rich import progress as bars

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
        bars.TimeRemainingColumn(),
    )
    with bars.Progress(*columns, console=stderr, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(printable(label), total=total)
        yield lambda amount: bar.advance(task, amount)


def _estimates(label: str, total: int) -> Callable[[int], None]:
    """Results come in bursts. The rate is taken between their ends, which leaves out start-up."""
    done, last, due = 0, 0.0, 3.0
    first: tuple[float, int] | None = None

    def advance(amount: int) -> None:
        nonlocal done, last, due, first
        now = time.monotonic()
        if done and now - last > 0.001:
            first = first or (last, done)
            if (spent := last - first[0]) >= due and done + amount < total:
                left = duration(spent * (total - done) / max(done - first[1], 1))
                note(f"{label}: {done:,} of {total:,}, about {left} to go")
                due = spent + 60
        done, last = done + amount, now

    return advance
