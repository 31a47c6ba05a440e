"""The layout in which the Language Confusion Benchmark keeps a model's completions.

Its `source` is the data set that a prompt came from, and its `task` says whether the prompt was in
the wanted language. Neither means what it does in other files of outputs.
"""

from typing import Any

from lmlang.corpora.columns import column_key, text_of

COMPLETION = "completion"  # the column of outputs
_COLUMNS = {COMPLETION, "task", "source", "language"}
_TASKS = ("monolingual", "crosslingual")


def is_completion(record: dict[str, Any]) -> bool:
    """Whether a row of a file is in this layout."""
    cells = {column_key(column): cell for column, cell in record.items()}
    return cells.keys() >= _COLUMNS and str(cells["task"]).strip().lower() in _TASKS


def as_output(record: dict[str, Any]) -> dict[str, Any]:
    """The row with its task and data set as the condition, so that each is scored apart."""
    cells = {column_key(column): cell for column, cell in record.items()}
    task, *others = (text_of(cells.pop(key, None), key) for key in ("task", "source", "condition"))
    return cells | {"condition": "/".join(filter(None, [task.lower(), *others]))}
