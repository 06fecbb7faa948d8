"""What inference reports. Lengths are in the unit of the positions, and times in seconds."""

from typing import ClassVar, Generic, TypeVar

import numpy as np
from pydantic import BaseModel

from .wire import Array, Message

AXES = "xyz"

Value = TypeVar("Value")
Vector = list[float]


class Quantity(BaseModel, Generic[Value], frozen=True):
    """An estimate and its 95% interval, entry by entry. All three are None if the data cannot tell."""

    value: Value | None = None
    low: Value | None = None
    high: Value | None = None
    unit: str = ""


class Lag(BaseModel, frozen=True):
    """One point of the mean squared displacement: the variance on one axis, with the flow taken out."""

    frames: int
    seconds: float
    variance: Quantity[float]


class Estimates(Message):
    """The motion of the particles over a window or a whole run, found without linking them."""

    topic: ClassVar[str] = "estimates"
    frame: int
    """The last frame of the stretch that is described, and `t` its time."""
    t: float
    segment: int = 0
    dimensions: int
    unit: str
    pairs: int = 0
    """Pairs of successive frames that were used."""
    points: float = 0.0
    """Mean number of points in a frame."""

    step_variance: Quantity[float]
    """Variance on one axis of the random part of one frame's step, localisation noise included."""
    diffusivity: Quantity[float]
    """Half the rate at which that variance grows with the lag, so free of noise and blur."""
    diffusivity_lags: tuple[float, float] | None = None
    """The shortest and longest lag behind the diffusivity, in seconds."""
    exponent: Quantity[float]
    """α in variance = offset + lag^α: 1 for diffusion, 2 for ballistic motion."""
    lags: list[Lag] = []

    centre: Vector | None = None
    """The centre of the observed region."""
    drift: Quantity[Vector]
    """The velocity at `centre`."""
    gradient: Quantity[list[Vector]]
    """`gradient[i][j]` = ∂v_i/∂x_j, written S below."""
    stretching: Quantity[float | Vector]
    """(S_xx − S_yy)/2 in 2D; in 3D the diagonal of S less its mean."""
    shear: Quantity[float | Vector]
    """(S_xy + S_yx)/2 in 2D; in 3D that of yz, zx and xy."""
    vorticity: Quantity[float | Vector]
    """The curl. In 2D it is S_yx − S_xy, positive from x towards y: clockwise in an image."""

    lost: Quantity[float]
    """The share of points with no partner in the next frame, though they stayed in view."""
    new: Quantity[float]
    """The share of points with no partner in the frame before, though they came from within the view."""
    best_assignment: float | None = None
    """The step variance that the single best assignment gives, for comparison. Not computed live."""
    notes: list[str] = []
    """Why something is not determined, or how to read it."""


class FlowMap(BaseModel, frozen=True):
    """The same estimate in each occupied cell of a grid. NaN marks what is not determined."""

    unit: str
    cell_size: Array
    """(d,) the sides of a cell."""
    centre: Array
    """(n, d) the centres of the cells."""
    position: Array
    """(n, d) the mean position of each cell's points, which is where its velocity holds."""
    points: Array
    """(n,) how many points each cell's estimate rests on."""
    velocity: Array
    """(n, d)"""
    velocity_error: Array
    """(n, d) half the width of the 95% interval."""
    vorticity: Array
    """(n,) in 2D and (n, 3) in 3D."""
    step_variance: Array
    """(n,)"""
    diffusivity: Array
    """(n,)"""


def _entry_names(name: str, shape: tuple[int, ...]) -> list[str]:
    return ["_".join(filter(None, [name, "".join(AXES[i] for i in index)])) for index in np.ndindex(shape)]


def as_rows(estimates: Estimates) -> np.ndarray:
    """One row of the stored table, with NaN for what is not determined.

    Vectors take a column for each entry (`drift_x`, `gradient_xy`), and every estimate has its `_low`
    and `_high`. The columns are the same in 2D, where those of z are NaN and the curl is `vorticity_z`.
    """
    shortest, longest = estimates.diffusivity_lags or (np.nan, np.nan)
    columns: dict[str, float] = {"points": estimates.points, "lag_from": shortest, "lag_to": longest}
    ranks = {"step_variance": 0, "diffusivity": 0, "exponent": 0, "lost": 0, "new": 0}
    for name, rank in {**ranks, "drift": 1, "vorticity": 1, "gradient": 2}.items():
        quantity = getattr(estimates, name)
        for suffix, value in (("", quantity.value), ("_low", quantity.low), ("_high", quantity.high)):
            entries = np.full((3,) * rank, np.nan)
            if value is not None:
                curl_in_plane = np.ndim(value) < rank
                entries[2 if curl_in_plane else tuple(map(slice, np.shape(value)))] = value
            names = (entry + suffix for entry in _entry_names(name, entries.shape))
            columns.update(zip(names, entries.flat, strict=True))
    head = [("frame", "i8"), ("t", "f8"), ("segment", "i4"), ("pairs", "i4")]
    row = (estimates.frame, estimates.t, estimates.segment, estimates.pairs, *columns.values())
    return np.array([row], head + [(name, "f8") for name in columns])
