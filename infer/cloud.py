"""Unlinked points frame by frame, with the region in which they are seen and their density there."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .density import Box, Density, evenly_spread

STRAY_SHARE = 0.005
MAX_PROBES = 16_384


def ranges(begin: np.ndarray, count: np.ndarray) -> np.ndarray:
    """The runs `begin[k]` to `begin[k] + count[k]`, one after another."""
    return np.repeat(begin - (np.cumsum(count) - count), count) + np.arange(count.sum())


def in_view(positions: np.ndarray) -> np.ndarray:
    """False for the odd point (n, d) that lies so far from the rest that it would stretch the view."""
    sample = np.sort(positions[:: 1 + len(positions) // 1000], axis=0)
    strays = int(STRAY_SHARE * len(sample))
    low, high = sample[strays], sample[-1 - strays]
    reach = (high - low).max() or np.inf
    return Box(low - reach, high + reach).holds(np.ascontiguousarray(positions.T))


@dataclass(frozen=True)
class Cloud:
    """The frames that have points. An empty frame says as little as a dropped one, so both are gaps."""

    numbers: np.ndarray
    times: np.ndarray
    slot: np.ndarray
    """(n,) for each point, the place of its frame in `numbers`; ascending."""
    points: np.ndarray
    """(d, n)"""
    box: Box
    density: Density
    seen: np.ndarray
    """How many points each frame has in the whole view, and `level` how many it is expected to have."""
    level: np.ndarray
    expected: np.ndarray
    """(n,) points per unit volume at each point."""
    probes: np.ndarray
    """(d, k) with `probe_weights`, a rule for averaging over the density."""
    probe_weights: np.ndarray

    @classmethod
    def of(
        cls, frame: np.ndarray, t: np.ndarray, positions: np.ndarray, grid: tuple[int, ...] | None = None
    ) -> "Cloud":
        """From one row a point, in frame order; `grid` is that of the density, if it is known."""
        points = np.ascontiguousarray(positions.T, float)
        opens = np.diff(frame, prepend=frame[0] - 1) > 0
        slot = np.cumsum(opens) - 1
        box = Box.around(points)
        density = Density.fit(points, slot, box, grid)
        seen = np.bincount(slot)
        level = _levels(seen)
        probes = evenly_spread(box, min(len(slot) // 8 + 256, MAX_PROBES))
        weights = density.mean_at(probes)
        expected = level[slot] * density.at(points, slot)
        return cls(
            frame[opens],
            t[opens],
            slot,
            points,
            box,
            density,
            seen,
            level,
            expected,
            probes,
            weights / weights.sum(),
        )

    def within(self, box: Box) -> "Cloud":
        """The same frames, seen through a smaller window."""
        box = Box(np.maximum(box.low, self.box.low), np.minimum(box.high, self.box.high))
        inside = np.flatnonzero(box.holds(self.points))
        points = self.points.take(inside, axis=1)
        probes = points[:, :: 1 + len(inside) // MAX_PROBES]
        weights = np.full(probes.shape[1], len(inside) / len(self.slot) / max(probes.shape[1], 1))
        parts = {"slot": self.slot[inside], "expected": self.expected[inside]}
        return replace(self, points=points, box=box, probes=probes, probe_weights=weights, **parts)

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.slot, minlength=len(self.numbers))


def _levels(counts: np.ndarray) -> np.ndarray:
    """The mean count, moved towards each frame's own as far as the counts vary more than chance would."""
    mean = counts.mean()
    return mean + max(0.0, 1 - 2 * mean / max(counts.var(), mean)) * (counts - mean)
