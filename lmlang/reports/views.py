"""What is shown of each kind of artifact, on the terminal and in a report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from lmlang.store import Artifact
from lmlang.store.sql import bundled_query, query

Row = dict[str, Any]


@dataclass(frozen=True)
class Lines:
    """A line per `series`, in a panel per value of the `panels` columns."""

    x: str
    y: str
    series: str
    panels: tuple[str, ...] = ("model",)
    label: str = ""
    marked: str | None = None  # a column that is true at the x values to point out


@dataclass(frozen=True)
class HeatMap:
    x: str
    y: str
    value: str
    panels: tuple[str, ...]


@dataclass(frozen=True)
class View:
    kind: str
    query: str  # its name in store/queries; the comment at its top is the caption
    title: str
    figures: tuple[Lines | HeatMap, ...] = ()
    spread: tuple[str, str] | None = (
        None  # as a table: a column per value of one, holding the other
    )
    hidden: tuple[str, ...] = ()
    in_terminal: bool = True

    @property
    def sql(self) -> str:
        return bundled_query(self.query)

    @property
    def caption(self) -> str:
        return self.sql.partition("\n")[0].removeprefix("-- ")

    def rows(self, artifacts: Sequence[Artifact]) -> list[Row]:
        return query(artifacts[0].store, self.sql, only=artifacts).to_pylist()

    def table(self, rows: list[Row]) -> tuple[str, pa.Table]:
        """The rows as a person reads them. A label that never varies moves into the subtitle."""
        rows = [{k: v for k, v in row.items() if k not in self.hidden} for row in rows]
        measures = self.spread or ()
        labels = [k for k in rows[0] if k not in measures and k != "artifact"]
        if len({tuple(row[k] for k in labels + list(measures[:1])) for row in rows}) == len(rows):
            rows = [{k: v for k, v in row.items() if k != "artifact"} for row in rows]
        fixed = {
            key: rows[0][key]
            for key in rows[0]
            if key in _LABELS and key not in measures and len({row[key] for row in rows}) == 1
        }
        rows = [{k: v for k, v in row.items() if k not in fixed} for row in rows]
        if self.spread:
            rows = _spread(rows, *self.spread)
        subtitle = ", ".join(f"{key} {value}" for key, value in fixed.items() if value is not None)
        return subtitle, pa.Table.from_pylist(rows)


_LABELS = ("model", "suite", "task", "rule", "condition", "strength", "prompt_lang")


def _spread(rows: list[Row], column: str, value: str) -> list[Row]:
    headings = dict.fromkeys(str(row[column]) for row in rows)
    lines: dict[tuple[Any, ...], Row] = {}
    for row in rows:
        labels = {key: item for key, item in row.items() if key not in (column, value)}
        lines.setdefault(tuple(labels.values()), labels | headings)[str(row[column])] = row[value]
    return list(lines.values())


_BY_SUITE = ("model", "suite")
VIEWS = (
    View(
        "substitution", "substitution", "Substitution: CE ratio (1 loses nothing, 0 is ablation)",
        (Lines("layer", "ce_ratio", "suite", ("model", "text_lang"), "CE ratio"),),
        spread=("suite", "ce_ratio"), hidden=("low", "high"),
    ),
    View(
        "lape", "lape", "Language-specific and shared units (LAPE)",
        (
            Lines("layer", "specific", "lang", (*_BY_SUITE, "rule"), "specific units"),
            Lines("layer", "active", "lang", (*_BY_SUITE, "rule"), "active units"),
            Lines("layer", "shared", "suite", label="units active in every language"),
        ),
        spread=("lang", "specific"), hidden=("active", "shared"),
    ),
    View("layers", "selected_layers", "Selected layers"),
    View(
        "layers", "layer_scores", "Multilinguality and separability",
        (Lines("layer", "share", "measure", _BY_SUITE, "share of correlation", marked="selected"),),
        spread=("measure", "share"), in_terminal=False,
    ),
    View(
        "layers", "correlations", "How the language vectors correlate",
        (HeatMap("other_lang", "lang", "correlation", (*_BY_SUITE, "layer")),),
        spread=("other_lang", "correlation"), in_terminal=False,
    ),
    View(
        "scores", "steering", "Steering",
        (Lines("layer", "value", "setting", ("model", "task", "metric"), "score, 0 to 100"),),
        spread=("metric", "value"), in_terminal=False,
    ),
    View("scores", "scores", "Scores", spread=("metric", "value"), hidden=("low", "high")),
    View("generations", "generations", "Steered output"),
    View(
        "langvec", "langvecs", "Language vectors: length relative to a token's",
        (Lines("layer", "relative_length", "lang", _BY_SUITE, "relative length"),),
        spread=("lang", "relative_length"),
    ),
    View(
        "sae", "sae_stats", "SAEs on held-out text",
        (Lines("layer", "explained_variance", "suite", label="explained variance"),),
    ),
    View(
        "sae", "training", "Training",
        (Lines("step", "explained_variance", "layer", _BY_SUITE, "explained variance"),),
        spread=("layer", "explained_variance"), in_terminal=False,
    ),
    View("acts", "tokens", "Tokens"),
    View("corpus", "corpus", "Text"),
)  # fmt: skip


def views_with_rows(artifacts: Sequence[Artifact]) -> Iterator[tuple[View, list[Row]]]:
    kinds = {artifact.kind for artifact in artifacts}
    for view in VIEWS:
        if view.kind in kinds and (rows := view.rows(artifacts)):
            yield view, rows


def summaries(artifacts: Sequence[Artifact]) -> Iterator[tuple[str, pa.Table]]:
    for view, rows in views_with_rows(artifacts):
        if view.in_terminal:
            subtitle, table = view.table(rows)
            yield f"{view.title}{' · ' if subtitle else ''}{subtitle}", table
