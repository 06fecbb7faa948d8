"""Where points are found. Uneven density looks like correlation between frames unless it is modelled."""

from typing import NamedTuple

import numpy as np

SAMPLE_POINTS = 4000
MAX_BINS = 1 << 20
MIN_GAIN = 0.01
"""In nats a point: what a finer grid must gain."""
MIN_GAIN_IN_TIME = 0.15
MIN_FRAMES_IN_SLAB = 4


class Box(NamedTuple):
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def around(cls, points: np.ndarray) -> "Box":
        """The box that these points (d, n) were drawn from, which is a little larger than their range."""
        low, high = points.min(axis=1), points.max(axis=1)
        margin = np.maximum((high - low) / points.shape[1], 1e-6 * ((high - low).max() or 1.0))
        return cls(low - margin, high + margin)

    @property
    def size(self) -> np.ndarray:
        return self.high - self.low

    @property
    def centre(self) -> np.ndarray:
        return (self.low + self.high) / 2

    def holds(self, points: np.ndarray) -> np.ndarray:
        return ((points >= self.low[:, None]) & (points < self.high[:, None])).all(axis=0)

    def grid(self, side: float) -> tuple[int, ...]:
        """How many cells of about this side fit along each axis."""
        return tuple(np.maximum(np.round(self.size / side), 1).astype(int).tolist())

    def cell_of(self, points: np.ndarray, grid: tuple[int, ...]) -> np.ndarray:
        """The flat index of each point's cell."""
        index = (points - self.low[:, None]) * (grid / self.size)[:, None]
        return np.ravel_multi_index(tuple(index.astype(np.int64)), grid, mode="clip")


def evenly_spread(box: Box, count: int) -> np.ndarray:
    """(d, count) points of a Kronecker lattice, mirrored about the centre so that no side is favoured."""
    dimensions = len(box.low)
    ratio = {2: 1.324717957244746, 3: 1.220744084605759}[dimensions]  # the root of x^(d+1) = x + 1
    half = (0.5 + np.outer(ratio ** -np.arange(1, dimensions + 1), np.arange(count // 2) + 0.5)) % 1
    return box.low[:, None] + box.size[:, None] * np.hstack([half, 1 - half])


class Density(NamedTuple):
    """A histogram over space and, for a cloud that wanders, over slabs of time."""

    box: Box
    grid: tuple[int, ...]
    frames_in_slab: int
    values: np.ndarray
    """(slabs, cells) probability per unit volume."""

    @classmethod
    def fit(cls, points: np.ndarray, slot: np.ndarray, box: Box, grid: tuple[int, ...] | None) -> "Density":
        """Choose the cells, unless given, by what one frame can resolve, and fill them from many.

        Cells chosen on all frames together would shrink onto slow particles, and explain away the very
        correlation that is to be measured.
        """
        frames = int(slot[-1]) + 1
        grid = grid or _resolved_grid(points, slot, box)
        cell = box.cell_of(points, grid)
        cells = int(np.prod(grid))
        best = cls._filled(box, grid, cell, slot, frames)
        while (
            cells > 1 and best.frames_in_slab >= 2 * MIN_FRAMES_IN_SLAB and 2 * best.values.size <= MAX_BINS
        ):
            finer = cls._filled(box, grid, cell, slot, -(-best.frames_in_slab // 2))
            gain = np.log(finer._look_up(cell, slot) / best._look_up(cell, slot)).mean()
            # Slow particles alone gain about half a nat for each occupied cell of a frame.
            if gain < MIN_GAIN_IN_TIME + 0.5 * np.mean(1 / np.bincount(cell)[cell]) * frames / len(
                finer.values
            ):
                break
            best = finer
        return best

    @classmethod
    def _filled(
        cls, box: Box, grid: tuple[int, ...], cell: np.ndarray, slot: np.ndarray, span: int
    ) -> "Density":
        cells, slabs = int(np.prod(grid)), int(slot[-1]) // span + 1
        counts = (
            np.bincount(slot // span * cells + cell, minlength=slabs * cells).reshape(slabs, cells)
            + 1 / cells
        )
        return cls(box, grid, span, counts / counts.sum(axis=1, keepdims=True) * (cells / box.size.prod()))

    def _look_up(self, cell: np.ndarray, slot: np.ndarray) -> np.ndarray:
        return self.values[slot // self.frames_in_slab, cell]

    def at(self, points: np.ndarray, slot: np.ndarray) -> np.ndarray:
        return self._look_up(self.box.cell_of(points, self.grid), slot)

    def mean_at(self, points: np.ndarray) -> np.ndarray:
        """The density averaged over time."""
        return self.values.mean(axis=0)[self.box.cell_of(points, self.grid)]


def _resolved_grid(points: np.ndarray, slot: np.ndarray, box: Box) -> tuple[int, ...]:
    """One cell if no grid predicts a point from the rest of its frame; else twice as fine as the best."""
    sample = np.flatnonzero(slot % (1 + len(slot) // SAMPLE_POINTS) == 0)
    points, slot = points.take(sample, axis=1), slot[sample]
    others = np.bincount(slot)[slot] - 1
    best_side, best_gain, side = None, MIN_GAIN + 3 / len(slot), box.size.max() / 3
    while (cells := int(np.prod(box.grid(side)))) * 2 ** len(points) <= MAX_BINS // 4:
        _, where, counts = np.unique(
            slot * cells + box.cell_of(points, box.grid(side)), return_inverse=True, return_counts=True
        )
        company = counts[where] - 1
        contrast = np.where(others > 0, company * cells / np.maximum(others, 1), 1.0)
        gain = max(np.log(1 + trust * (contrast - 1)).mean() for trust in (0.3, 0.7, 0.95))
        if gain > best_gain:
            best_side, best_gain = side, gain
        elif company.mean() < 8:
            break
        side /= 2
    return box.grid(best_side / 2 if best_side else np.inf)
