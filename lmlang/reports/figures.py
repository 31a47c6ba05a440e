"""Draws a view's rows as SVG."""

import io
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lmlang.reports.kinds import HeatMap, Lines, Row, Scatter, grouped

# Okabe and Ito's colours, which stay apart under colour blindness. Markers differ too.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555", "#000000")
_MARKERS = "os^Dv<>PX"
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9,
    "text.parse_math": False,  # labels are users' text
    "svg.hashsalt": "lmlang",
    "savefig.dpi": 170,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
Panels = list[tuple[Axes, list[Row]]]


def draw(kind: Lines | HeatMap | Scatter, rows: list[Row]) -> Iterator[bytes]:
    """A figure per model, since models differ in depth and have suites of their own."""
    keys = kind.figures if isinstance(kind, Scatter) else ("model",)
    groups = grouped(rows, keys)
    for labels, some in groups.items():
        with rc_context(_STYLE):
            if isinstance(kind, Lines):
                figure = _lines(kind, some)
            else:
                figure = _heat_maps(kind, some) if isinstance(kind, HeatMap) else _scatters(some)
            if len(groups) > 1 or len(keys) > 1:
                figure.suptitle(", ".join(map(str, labels)), fontsize=9, fontweight="bold")
            svg = io.BytesIO()
            figure.savefig(svg, format="svg", metadata={"Date": None})
        yield svg.getvalue()


def _grid(
    rows: list[Row],
    keys: tuple[str, ...],
    most_across: int,
    size: tuple[float, float],
    **shared: Any,
) -> tuple[Figure, Panels]:
    groups = grouped(rows, keys)
    down = -(-len(groups) // most_across)
    across = -(-len(groups) // down)
    figure = Figure((max(size[0] * across, 5.0), size[1] * down + 0.6), layout="constrained")
    grid = figure.subplots(down, across, squeeze=False, **shared).ravel()
    for axes in grid[len(groups) :]:
        axes.remove()
    panels = list(zip(grid, groups.values(), strict=False))
    for axes, some in panels:
        words = [_TITLES.get(key, "{}").format(some[0][key]) for key in keys if key != "model"]
        axes.set_title(textwrap.fill(", ".join(words), 44))
    return figure, panels


_TITLES = {"text_lang": "{} text", "other_lang": "translated to {}", "rule": "{} rule"}


def _lines(kind: Lines, rows: list[Row]) -> Figure:
    same_scale = not {"metric", "suite"} & set(kind.panels)
    figure, panels = _grid(rows, kind.panels, 3, (3.4, 2.7), sharey=same_scale)
    names = [name for (name,) in grouped(rows, [kind.series])]
    handles: dict[str, Any] = {}
    for axes, some in panels:
        lines = grouped(some, [kind.series, "artifact"])
        for (name, artifact), points in lines.items():
            for baseline in (row for row in points if row[kind.x] is None):
                handles["unchanged model"] = axes.axhline(baseline[kind.y], color="grey", ls=":")
            if all(row[kind.x] is None for row in points):
                continue
            # Two artifacts with the same labels are two lines, never one zigzag or an average.
            twins = [other for same, other in lines if same == name]
            label = f"{name} ({artifact})" if len(twins) > 1 else str(name)
            style = _line_style(names.index(name), len(names), len(points))
            dashes = ("-", "--", ":")[twins.index(artifact) % 3]
            x = _column(points, kind.x)
            (handles[label],) = axes.plot(x, _column(points, kind.y), linestyle=dashes, **style)
            if f"{kind.y}_low" in points[0]:
                low, high = (_column(points, f"{kind.y}_{end}") for end in ("low", "high"))
                axes.fill_between(x, low, high, color=style["color"], alpha=0.16, linewidth=0)
        for place in {row[kind.x] for row in some if kind.marked and row[kind.marked]}:
            handles[kind.marked or ""] = axes.axvline(place, color="black", ls=":", linewidth=1)
        axes.set(xlabel=kind.x.replace("_", " "), ylabel=kind.label)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.grid(alpha=0.25)
    _legend(figure, handles)
    return figure


def _line_style(index: int, count: int, points: int) -> dict[str, Any]:
    """Many series are layers or the like, and read best as a gradient."""
    colour = _COLOURS[index] if count <= len(_COLOURS) else colormaps["viridis"](index / count)
    marker = _MARKERS[index % len(_MARKERS)] if points <= 32 else ""
    return {"color": colour, "marker": marker, "markersize": 3.2, "linewidth": 1.3}


def _legend(figure: Figure, handles: dict[str, Any]) -> None:
    columns = max(1, int(figure.get_figwidth() / (0.7 + 0.07 * max(map(len, handles)))))
    figure.legend(
        handles.values(), handles, loc="outside lower center", ncols=columns, frameon=False
    )
    figure.set_figheight(figure.get_figheight() + 0.2 * (len(handles) // columns))


def _column(rows: list[Row], key: str) -> np.ndarray:
    return np.array([row[key] for row in rows], dtype=float)


def _heat_maps(kind: HeatMap, rows: list[Row]) -> Figure:
    figure, panels = _grid(rows, kind.panels, 3, (3.6, 3.2))
    for axes, some in panels:
        xs, ys = (list(dict.fromkeys(row[key] for row in some)) for key in (kind.x, kind.y))
        matrix = np.full((len(ys), len(xs)), np.nan)
        for row in some:
            matrix[ys.index(row[kind.y]), xs.index(row[kind.x])] = row[kind.value]
        size = 8 if len(xs) <= 12 else 6
        axes.set_xticks(range(len(xs)), xs, rotation=90, fontsize=size)
        axes.set_yticks(range(len(ys)), ys, fontsize=size)
        image = axes.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1)
    figure.colorbar(image, ax=[axes for axes, _ in panels], label=kind.value, shrink=0.8)
    return figure


def _scatters(rows: list[Row]) -> Figure:
    figure, panels = _grid(rows, ("panel",), 6, (1.7, 1.8))
    handles = {}
    for axes, some in panels:
        for at, ((condition,), points) in enumerate(grouped(some, ["condition"]).items()):
            # As a picture: thousands of points as shapes would make the file huge.
            style: dict[str, Any] = {"color": _COLOURS[at], "s": 7, "linewidths": 0.6 * at}
            x, y = _column(points, "x"), _column(points, "y")
            handles[condition] = axes.scatter(
                x, y, marker="ox"[at], alpha=0.7, rasterized=True, **style
            )
        axes.set(xticks=[], yticks=[])
    _legend(figure, handles)
    return figure
