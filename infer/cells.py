"""The flow map: the same estimate in each cell of a grid, for flows that no single gradient describes."""

import numpy as np

from ..proto.errors import EmberlineError
from ..proto.estimates import Estimates, FlowMap
from .cloud import Cloud
from .density import Box
from .estimation import Progress, fit_lags
from .motion import Motion
from .observations import Source, observe
from .pairs import Pairs
from .search import search
from .summary import summarise

POINTS_READ = 200_000
POINTS_PER_CELL = 600
"""A grid is made as fine as leaves the typical point this much company, over all frames."""
MIN_POINTS = 30
DEFAULT_CELLS = {2: 12, 3: 8}
MAX_CELLS = 64
REACH = 5.0
"""How far beyond a cell its points are looked for, in standard deviations of a step, or else spacings."""
MIN_SPREAD = 0.1
"""Points that span less than this of their cell along some direction (rms) give no vorticity."""


def flow_map(
    source: Source,
    fps: float | None = None,
    *,
    unit: str | None = None,
    cells: int | None = None,
    progress: Progress | None = None,
) -> FlowMap:
    """Velocity, vorticity and diffusivity from place to place, for any source that `estimate` takes.

    `cells` is the number of cells along the longest side of the view; by default it follows the data.
    """
    if cells is not None and not 1 <= cells <= MAX_CELLS:
        raise EmberlineError(f"A map takes 1 to {MAX_CELLS} cells along a side, not {cells}.")
    cloud, origin, unit, gap, _ = observe(source, fps, unit, False, POINTS_READ)
    box, d = cloud.box, len(origin)
    grid = box.grid(box.size.max() / cells) if cells else _grid(cloud)
    size = box.size / grid
    counts = np.bincount(box.cell_of(cloud.points, grid))
    occupied = np.flatnonzero(counts >= MIN_POINTS)
    corners = box.low + np.transpose(np.unravel_index(occupied, grid)) * size

    pairs = Pairs.at_lag(cloud, cloud, gap)
    whole = search(pairs.thinned(POINTS_READ / 10)) if len(pairs) else None
    guide = whole.motion if whole and whole.motion.lost < 0.5 else None
    found, positions, spread = [], [], []
    for done, corner in enumerate(corners):
        if progress:
            progress("Mapping the flow", done / len(corners))
        cell = cloud.within(Box(corner, corner + size))
        positions.append(cell.points.mean(axis=1))
        spread.append(np.linalg.eigvalsh(np.cov(cell.points / size[:, None]))[0] > MIN_SPREAD**2)
        fits = _fit_cell(cloud, cell, gap, guide)
        found.append(summarise(fits, unit, positions[-1], origin, frame=0, t=0.0))

    vorticity = _column(found, "vorticity", (3,) if d == 3 else ())
    vorticity[np.logical_not(spread)] = np.nan
    velocity = _column(found, "drift", (d,))
    return FlowMap(
        unit=unit,
        cell_size=size,
        centre=origin + corners + size / 2,
        position=origin + np.reshape(positions, (-1, d)),
        points=counts[occupied],
        velocity=velocity,
        velocity_error=_column(found, "drift", (d,), "high") - velocity,
        vorticity=vorticity,
        step_variance=_column(found, "step_variance", ()),
        diffusivity=_column(found, "diffusivity", ()),
    )


def _grid(cloud: Cloud) -> tuple[int, ...]:
    box = cloud.box
    for cells in range(DEFAULT_CELLS[len(cloud.points)], 1, -1):
        grid = box.grid(box.size.max() / cells)
        cell = box.cell_of(cloud.points, grid)
        if np.median(np.bincount(cell)[cell]) >= POINTS_PER_CELL:
            return grid
    return box.grid(np.inf)


def _fit_cell(cloud: Cloud, cell: Cloud, gap: int, guide: Motion | None) -> list:
    """Start from the whole view's motion. If that loses the cell's points, search more widely."""
    spacing = np.exp(-np.log(cell.expected).mean() / len(cell.points))
    fits = []
    for start in (guide, None) if guide else (None,):
        shift = np.zeros(len(cell.points))
        reach = REACH * (np.sqrt(start.variance) if start else spacing)
        if start:
            shift = start.displacement @ np.append(cell.box.centre, 1.0)
        around = Box(
            cell.box.low + 2 * np.minimum(shift, 0) - reach, cell.box.high + 2 * np.maximum(shift, 0) + reach
        )
        pairs = Pairs.at_lag(cell, cloud.within(around), gap)
        fits = fit_lags(pairs, gap, start, 2, lambda _doing, _done: None)
        if fits and guide and fits[0].motion.lost < guide.lost + 0.3:
            break
    return fits


def _column(found: list[Estimates], name: str, shape: tuple[int, ...], part: str = "value") -> np.ndarray:
    values = (getattr(getattr(each, name), part) for each in found)
    return np.array([np.full(shape, np.nan if value is None else value) for value in values]).reshape(
        -1, *shape
    )
