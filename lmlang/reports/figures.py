"""Draws a view's rows as SVG."""

import io
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lmlang.reports.views import HeatMap, Lines, Row

# Okabe and Ito's colours, which stay apart under colour blindness. Markers differ too.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555")
_MARKERS = "os^Dv<>PX"
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "text.parse_math": False,  # labels are users' text
    "svg.hashsalt": "lmlang",
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def draw(kind: Lines | HeatMap, rows: list[Row]) -> bytes:
    panels = _grouped(rows, kind.panels)
    varying = [key for key in kind.panels if len({row[key] for row in rows}) > 1]
    across = min(len(panels), 3 if len(panels) != 4 else 2)
    down = -(-len(panels) // across)
    with rc_context(_STYLE):
        size = (max(3.4 * across, 5.5), (2.7 if isinstance(kind, Lines) else 3.2) * down + 0.6)
        figure = Figure(size, layout="constrained")
        shared = isinstance(kind, Lines) and not {"metric", "rule"} & set(varying)
        grid = figure.subplots(down, across, squeeze=False, sharey=shared).ravel()
        for axes, some in zip(grid, panels.values(), strict=False):
            title = ", ".join(str(some[0][key]) for key in varying or kind.panels[-1:])
            axes.set_title(textwrap.fill(title, 40), fontsize=9)
        for axes in grid[len(panels) :]:
            axes.remove()
        if isinstance(kind, Lines):
            _lines(figure, list(zip(grid, panels.values(), strict=False)), kind)
        else:
            images = [_heat_map(*pair, kind) for pair in zip(grid, panels.values(), strict=False)]
            figure.colorbar(images[0], ax=list(grid[: len(panels)]), label=kind.value, shrink=0.8)
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return svg.getvalue()


def _grouped(rows: list[Row], keys: Sequence[str]) -> dict[tuple[Any, ...], list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row.get(key) for key in keys)].append(row)
    return groups


def _lines(figure: Figure, panels: list[tuple[Axes, list[Row]]], kind: Lines) -> None:
    handles: dict[str, Any] = {}
    for axes, rows in panels:
        lines = _grouped(rows, [kind.series, "artifact"])
        for (name, artifact), points in lines.items():
            # Two artifacts with the same labels are two lines, never one zigzag or an average.
            twins = sum(other == name for other, _ in lines) > 1
            label = f"{name} ({artifact})" if twins else str(name)
            style = list(handles).index(label) if label in handles else len(handles)
            colour = _COLOURS[style % len(_COLOURS)]
            marker = _MARKERS[style % len(_MARKERS)] if len(points) <= 32 else ""
            x, y = _column(points, kind.x), _column(points, kind.y)
            (handles[label],) = axes.plot(x, y, color=colour, marker=marker, markersize=3.5)
            if "low" in points[0]:
                band = _column(points, "low"), _column(points, "high")
                axes.fill_between(x, *band, color=colour, alpha=0.18, linewidth=0)
        for place in {row[kind.x] for row in rows if kind.marked and row[kind.marked]}:
            axes.axvline(place, color="black", linestyle=":", linewidth=1)
        axes.set_xlabel(kind.x)
        axes.set_ylabel(kind.label)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.grid(alpha=0.25)
    columns = max(1, int(figure.get_figwidth() / (0.7 + 0.07 * max(map(len, handles)))))
    figure.legend(
        handles.values(), handles, loc="outside lower center", ncols=columns, frameon=False
    )


def _column(rows: list[Row], key: str) -> np.ndarray:
    return np.array([row[key] for row in rows], dtype=float)


def _heat_map(axes: Axes, rows: list[Row], kind: HeatMap) -> Any:
    xs, ys = (list(dict.fromkeys(row[key] for row in rows)) for key in (kind.x, kind.y))
    matrix = np.full((len(ys), len(xs)), np.nan)
    for row in rows:
        matrix[ys.index(row[kind.y]), xs.index(row[kind.x])] = row[kind.value]
    size = 8 if len(xs) <= 12 else 6
    axes.set_xticks(range(len(xs)), xs, rotation=90, fontsize=size)
    axes.set_yticks(range(len(ys)), ys, fontsize=size)
    return axes.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1)
