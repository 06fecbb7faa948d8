"""A figure of one or more panels, as plotly's JSON together with the numbers that it shows.

Only plotly's plain scatter traces are used, so every figure saves as true vectors: its 3D traces and heat maps
would save as bitmaps. web/figure.js draws what `Figure.content` gives, in the report and the dashboard alike.
"""

import csv
import io
from collections.abc import Sequence
from html import escape
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

# Each is legible on the report's white and the dashboard's black.
PALETTE = ("#ee7733", "#3b8fe0", "#2fa87c", "#a873e8", "#d4a412", "#e0569b", "#2bb3c0", "#9c8066")
GREY = "#8a94a3"
NEGATIVE, POSITIVE = "#2f7fd6", "#ee6a24"
COLOUR_LEVELS = 15


def _plain(values: ArrayLike) -> list:
    """Numbers as JSON allows them: None for a gap, and seven digits."""
    return [
        float(f"{v:.7g}") if abs(v) < np.inf else None for v in np.ravel(np.asarray(values, float)).tolist()
    ]


def _decades(values: ArrayLike) -> float:
    positive = np.extract(np.greater(values, 0), values)
    return float(np.ptp(np.log10(positive))) if len(positive) else 0.0


def _joined(paths: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    """Paths (points, d) as d rows of one line, with a break after each path."""
    return np.concatenate([part for path in paths for part in (path, np.full((1, path.shape[1]), np.nan))]).T


class Panel:
    """One pair of axes. Series of one name have one colour and one entry in the legend, across panels."""

    def __init__(self, figure: "Figure", title: str, names: Sequence[str], axes: tuple[dict, dict]) -> None:
        self._figure, self.title, self._names, self.axes = figure, title, names, axes
        self.number = str(len(figure.panels) + 1) if figure.panels else ""

    def line(
        self,
        name: str,
        x: ArrayLike,
        y: ArrayLike,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
        *,
        labels: Sequence[str] | None = None,
        markers: bool = False,
        guide: bool = False,
        steps: bool = False,
    ) -> None:
        """A curve, with a band from `low` to `high`. A guide is a grey, dashed curve to compare others with."""
        colour = GREY if guide else self._figure.colour(name)
        numbers: dict[str, Any] = dict(zip(self._names, (x, y), strict=True))
        for axis, values in zip(self.axes, (x, y), strict=True):
            if axis["type"] == "log" and _decades(values) > 1.1:
                axis["dtick"] = 1
        if low is not None and high is not None:
            numbers |= {"low": low, "high": high}
            self._band(name, colour, np.array([x, low, high], float))
        line = {"color": colour, "width": 1.3 if guide else 2, "dash": "dash" if guide else "solid"}
        style: dict[str, Any] = {"mode": "lines+markers" if markers or np.size(x) == 1 else "lines"}
        if labels is not None:
            numbers["label"] = labels
            style = {
                "mode": "lines+markers+text",
                "text": list(map(escape, labels)),
                "textposition": "top right",
            }
        self._series(
            name, x=_plain(x), y=_plain(y), line=line | {"shape": "vh" if steps else "linear"}, **style
        )
        self._record(name, numbers)

    def paths(self, name: str, paths: dict[int, np.ndarray], *, one_colour: bool = False) -> None:
        """Tracks by id, each (points, 2), or (points, 3) in a panel made by `Figure.space`."""
        for index, (particle, path) in enumerate(paths.items()):
            colour = self._figure.colour(name) if one_colour else PALETTE[index % len(PALETTE)]
            coordinates = dict(zip("xyz", map(_plain, path.T), strict=False))
            line = {"color": colour, "width": 1}
            self._trace(**coordinates, line=line, opacity=0.8, name=f"{particle}", hoverinfo="name")
            self._record(
                name, {"particle": [str(particle)] * len(path), **dict(zip(self._names, path.T, strict=True))}
            )

    def cells(
        self, name: str, centres: np.ndarray, size: ArrayLike, values: np.ndarray, limit: float
    ) -> None:
        """Rectangles at (n, 2) centres, blue at −limit and orange at +limit, fading out towards 0."""
        corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1], [-1, -1]]) * np.asarray(size) / 2
        levels = np.round(np.clip(values / limit, -1, 1) * COLOUR_LEVELS) / COLOUR_LEVELS
        for level in np.unique(levels[np.isfinite(levels)]):
            x, y = _joined(centres[levels == level][:, None] + corners)
            self._trace(
                x=_plain(x),
                y=_plain(y),
                mode="none",
                fill="toself",
                fillcolor=_shade(level),
                hoverinfo="skip",
            )
        scale = [[(level + 1) / 2, _shade(level)] for level in (-1, -1e-6, 1e-6, 1)]
        bar = {"title": {"text": escape(name), "side": "right"}, "thickness": 10, "outlinewidth": 0}
        key = {
            "color": [0],
            "cmin": -limit,
            "cmax": limit,
            "colorscale": scale,
            "colorbar": bar,
            "opacity": 0,
        }
        if self._figure.first_use(name):
            self._trace(
                x=_plain(centres[:1, 0]),
                y=_plain(centres[:1, 1]),
                mode="markers",
                marker=key,
                hoverinfo="skip",
            )
        self._record(name, {**dict(zip(self._names, centres.T, strict=True)), name: values})

    def arrows(self, names: Sequence[str], centres: np.ndarray, vectors: np.ndarray, scale: float) -> None:
        """(n, 2) vectors, drawn `scale` times their length about their centres; `names` are of their parts."""
        middle, half = centres @ [1, 1j], scale * vectors @ [0.5, 0.5j]
        tip, barb = middle + half, -0.6 * half * np.exp(0.45j)
        strokes = np.stack([middle - half, tip, tip + barb, tip, tip + barb * np.exp(-0.9j)], 1)
        x, y = _joined(np.stack([strokes.real, strokes.imag], -1))
        self._trace(x=_plain(x), y=_plain(y), line={"width": 1.2}, hoverinfo="skip")
        self._record("velocity", dict(zip((*self._names, *names), (*centres.T, *vectors.T), strict=True)))

    def _band(self, name: str, colour: str, rows: np.ndarray) -> None:
        known = np.isfinite(rows).all(0)
        stretches = np.split(np.arange(len(known)), np.flatnonzero(np.diff(known)) + 1)
        outlines = [
            np.hstack([rows[:2, part], rows[::2, part[::-1]]]).T for part in stretches if known[part].any()
        ]
        if outlines:
            x, y = _joined(outlines)
            fill = {"fill": "toself", "fillcolor": _translucent(colour, 0.2), "mode": "none"}
            self._trace(x=_plain(x), y=_plain(y), legendgroup=name, hoverinfo="skip", **fill)

    def _series(self, name: str, **trace: Any) -> None:
        self._trace(name=escape(name), legendgroup=name, showlegend=self._figure.first_use(name), **trace)

    def _trace(self, **trace: Any) -> None:
        axes = {"xaxis": f"x{self.number}", "yaxis": f"y{self.number}"}
        self._figure.traces.append({"type": "scatter", "mode": "lines", "showlegend": False, **axes, **trace})

    def _record(self, series: str, columns: dict[str, Any]) -> None:
        cells = [map(_cell, np.asarray(values).tolist()) for values in columns.values()]
        head = {"panel": _cell(self.title), "series": _cell(series)}
        names = list(map(_cell, columns))
        self._figure.rows += [head | dict(zip(names, row, strict=True)) for row in zip(*cells, strict=True)]


def _cell(value: float | str) -> str:
    if isinstance(value, str):
        # A spreadsheet would run text that starts like a formula.
        return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
    return "" if np.isnan(value) else f"{value:.7g}"


def _translucent(colour: str, opacity: float) -> str:
    return "rgba({},{},{},{:.3f})".format(*bytes.fromhex(colour[1:]), opacity)


def _shade(level: float) -> str:
    return _translucent(POSITIVE if level > 0 else NEGATIVE, 0.04 + 0.86 * abs(level))


class Figure:
    """Panels in a grid, filled row by row. `name` is the stem of the files that it is saved as."""

    def __init__(
        self,
        name: str,
        title: str,
        caption: str = "",
        *,
        columns: int = 3,
        stacked: bool = False,
        height: int = 320,
    ) -> None:
        """Stacked panels lie one above another on a shared x axis. `height` is that of a row, in pixels."""
        self.name, self.title, self.caption = name, title, caption
        self.panels: list[Panel] = []
        self.traces: list[dict[str, Any]] = []
        self.rows: list[dict[str, str]] = []
        self._columns, self._stacked, self._height = 1 if stacked else columns, stacked, height
        self._colours: dict[str, str] = {}
        self._named: set[str] = set()
        self._space: dict[str, Any] | None = None

    def panel(
        self,
        x: str,
        y: str,
        title: str = "",
        *,
        log: str = "",
        equal: bool = False,
        downward: bool = False,
        zero: bool = False,
    ) -> Panel:
        """Add a panel with these axis titles. `log` names the logarithmic axes: "x", "y" or "xy".

        `equal` gives both axes one scale, `downward` turns y over, and `zero` makes y start at 0.
        """
        across, up = ({"title": {"text": escape(text)}} for text in (x, y))
        panel = Panel(self, title, (x, y), (across, up))
        for name, axis in zip("xy", panel.axes, strict=True):
            axis |= {"type": "log", "nticks": 5} if name in log else {"type": "linear"}
        if equal:
            across |= {"constrain": "domain", "showgrid": False}
            up |= {"constrain": "domain", "showgrid": False, "scaleanchor": f"x{panel.number}"}
        if zero:
            up["rangemode"] = "tozero"
        if downward:
            up["autorange"] = "reversed"
        self.panels.append(panel)
        return panel

    def space(self, labels: Sequence[str], box: np.ndarray, title: str = "") -> Panel:
        """Add a 3D panel that shows the (2, 3) box. The page projects it, and turns it when it is dragged."""
        self._space = {"box": box.tolist(), "labels": list(map(escape, labels))}
        hidden = {"visible": False, "range": [-1, 1], "fixedrange": True}
        panel = Panel(self, title, labels, (dict(hidden), dict(hidden)))
        panel.axes[1]["scaleanchor"] = f"x{panel.number}"
        self.panels.append(panel)
        return panel

    def colour(self, name: str) -> str:
        return self._colours.setdefault(name, PALETTE[len(self._colours) % len(PALETTE)])

    def first_use(self, name: str) -> bool:
        first = name not in self._named
        self._named.add(name)
        return first

    def csv(self) -> str:
        """The numbers behind the figure, a row for each point."""
        text = io.StringIO()
        writer = csv.DictWriter(text, list(dict.fromkeys(name for row in self.rows for name in row)))
        writer.writeheader()
        writer.writerows(self.rows)
        return text.getvalue()

    def content(self) -> dict[str, Any]:
        """Everything that a page needs to draw and save the figure, ready for JSON."""
        columns = max(1, min(self._columns, len(self.panels)))
        rows = -(-len(self.panels) // columns)
        gap_x, gap_y = (
            0.01 if self._space else 0.09,
            (16 if self._stacked else 90) / self._height / max(rows, 1),
        )
        layout: dict[str, Any] = {
            "annotations": [],
            "showlegend": sum(t["showlegend"] for t in self.traces) > 1,
        }
        for index, panel in enumerate(self.panels):
            row, column = divmod(index, columns)
            across, up = _domain(column, columns, gap_x), _domain(rows - 1 - row, rows, gap_y)
            x_axis = panel.axes[0] | {"domain": across, "anchor": f"y{panel.number}"}
            if self._stacked and row < rows - 1:
                x_axis |= {"matches": f"x{rows}", "showticklabels": False, "title": None, "ticks": ""}
            layout[f"xaxis{panel.number}"] = x_axis
            layout[f"yaxis{panel.number}"] = panel.axes[1] | {"domain": up, "anchor": f"x{panel.number}"}
            if panel.title:
                place = {
                    "xref": f"x{panel.number} domain",
                    "yref": f"y{panel.number} domain",
                    "x": 0.5,
                    "y": 1,
                }
                layout["annotations"].append({"text": escape(panel.title), **place})
        words = {"name": self.name, "title": self.title, "caption": self.caption, "csv": self.csv()}
        return words | {
            "data": self.traces,
            "layout": layout,
            "space": self._space,
            "height": rows * self._height + 50,
        }


def _domain(index: int, count: int, gap: float) -> list[float]:
    step = (1 + gap) / count
    return [index * step, min(1.0, (index + 1) * step - gap)]
