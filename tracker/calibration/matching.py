"""Pairing tracklets once the vanishing point is roughly known, and counting the pairs that chance makes."""

import numpy as np

from .pencil import Pencil
from .tracklets import Tracklets, centred, rms

CLARITY = 3.0  # how many times its misfit a pair's movement must be
MOST_NEIGHBOURS = 96


class Matcher:
    """Finds tracklets that keep to the same line of a pencil, within `tolerance` rms pixels."""

    def __init__(self, tracklets: Tracklets, pencil: Pencil, tolerance: float) -> None:
        self.tracklets, self.tolerance = tracklets, tolerance
        along, offset = pencil.coordinates(tracklets.pixels)
        self.place, self.level, self.sway = along.mean(axis=1), offset.mean(axis=1), centred(offset)
        self.least_separation = pencil.radius / 20
        self.window_spacing = 1000 * pencil.radius

    def pairs(self, slack: float = 0.0, shift: float = 0.0, lag: int = 0) -> np.ndarray:
        """(n, 2) tracklets that are each other's best match.

        With `slack`, their lines may lie that many pixels apart, as long as they sway alike. With a `shift`
        in pixels or a `lag` in windows, partners are sought where the true one is not: any pair is by chance.
        """
        a, b = self._neighbours(max(slack, self.tolerance), shift, lag)
        apart = self.place[b] - self.place[a] > self.least_separation
        a, b = a[apart], b[apart]
        misfit = rms(self.sway[a] - self.sway[b])
        if not slack:
            misfit = np.hypot(misfit, self.level[a] + shift - self.level[b])
        close = np.flatnonzero((misfit < self.tolerance) & (rms(self.sway)[a] > CLARITY * misfit))
        close = close[np.argsort(misfit[close], kind="stable")]
        best_of_a, best_of_b = (np.unique(side[close], return_index=True)[1] for side in (a, b))
        best = np.intersect1d(best_of_a, best_of_b)
        a, b, misfit = a[close[best]], b[close[best]], misfit[close[best]]
        # Two particles that drift together stay on one line too, but a reflection has a motion of its own.
        relative = self.tracklets.pixels[a] - self.tracklets.pixels[b]
        independent = relative.var(axis=1).sum(axis=1) > np.maximum(CLARITY * misfit, self.tolerance) ** 2
        return np.c_[a, b][independent]

    def pixels(self, pairs: np.ndarray) -> np.ndarray:
        """(n, samples, 2, 2)."""
        return self.tracklets.pixels[pairs].swapaxes(1, 2)

    def per_window(self, pairs: np.ndarray) -> np.ndarray:
        return np.bincount(self.tracklets.window[pairs[:, 0]], minlength=self.tracklets.windows)

    def distinct(self, pairs: np.ndarray) -> int:
        """How many different pairs of tracks these are: a coincidence may last for several windows."""
        return len(np.unique(self.tracklets.particle[pairs], axis=0))

    def _neighbours(self, reach: float, shift: float, lag: int) -> tuple[np.ndarray, np.ndarray]:
        window = self.tracklets.window
        keys = window * self.window_spacing + self.level
        order = np.argsort(keys)
        sought = (window + lag) % self.tracklets.windows * self.window_spacing + self.level + shift
        low, middle, high = np.searchsorted(keys[order], [sought - reach, sought, sought + reach])
        low = np.maximum(low, middle - MOST_NEIGHBOURS // 2)
        counts = np.minimum(high - low, MOST_NEIGHBOURS)
        a = np.repeat(np.arange(len(keys)), counts)
        return a, order[np.arange(len(a)) + (low + counts - np.cumsum(counts))[a]]
