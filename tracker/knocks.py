"""Noticing that the camera or the mirror has moved.

A knock shows in one of two ways. Either the spots of a view all jump at once, or, if it was slow or hidden,
there are spots in both views that no longer pair.
"""

import math

import numpy as np

from .state import ALIVE, ROAMING, Record, kernel, record

# For one view: spots seen, and those of them that are old enough to pair; of the spots whose pair agreed a
# step ago, how many there are and how many were found again; and the sums of their surprises.
TALLY = record("shift_u shift_e squares", "seen single followed found")

FEWEST = 4
"""With fewer particles than this, chance would look like a knock."""
LEAST_JUMP = 0.5
"""In pixels."""
GRACE = 24
"""Steps in which spots may fail to pair, as they do when they are all new."""


@kernel
def count_pairs(spots: np.ndarray, scene: Record, tallies: np.ndarray) -> None:
    """Tally each view, after this step's sightings and before its pairs are checked."""
    for view in range(2):
        tallies[view] = tallies[2]  # which stays blank
    for i in range(scene.count):
        spot = spots[i]
        if spot.status != ALIVE:
            continue
        tally = tallies[spot.side if spot.mate >= 0 else np.int64(spot.u.x < 0)]
        tally.seen += spot.misses == 0
        if spot.mate >= 0 and spot.clashes < 2 and spot.apart == 0:
            tally.followed += 1
            if spot.misses == 0:
                tally.found += 1
                tally.shift_u += spot.surprise_u
                tally.shift_e += spot.surprise_e
                tally.squares += spot.surprise_u**2 + spot.surprise_e**2
        elif spot.misses == 0 and spot.roamed > ROAMING:
            tally.single += 1


class KnockWatch:
    """Judges the tallies step by step."""

    def __init__(self) -> None:
        self._tallies = np.zeros(3, TALLY)
        self._usual_shift = 1.0
        self._usual_loss = 1.0
        self._seen = (0, 0)
        self.doubtful_since: int | None = None
        """The step from which the rig has not fitted."""

    def knocked(self, spots: np.ndarray, scene: Record, step: int, dt: float) -> bool:
        """Whether the rig is certainly wrong, from `doubtful_since` on."""
        count_pairs(spots, scene, self._tallies)
        views = self._tallies.tolist()[:2]
        jumped, shift, loss = False, 0.0, 0.0
        for (shift_u, shift_e, squares, seen, _, followed, found), before in zip(
            views, self._seen, strict=True
        ):
            if followed < FEWEST:
                continue
            common = (shift_u**2 + shift_e**2) / max(found, 1) ** 2
            together = found >= FEWEST and common * found > 0.6 * squares
            replaced = (
                found < 0.5 * followed and 0.7 * before < seen < 1.5 * before and self._usual_loss < 0.1
            )
            jumped |= replaced or (together and common > max(LEAST_JUMP**2, 25 * self._usual_shift))
            shift, loss = max(shift, common), max(loss, 1 - found / followed)
        self._seen = views[0][3], views[1][3]
        if jumped and dt < 1.5:
            self.doubtful_since = step if self.doubtful_since is None else self.doubtful_since
            return True
        self._usual_shift += 0.1 * (shift - self._usual_shift)
        self._usual_loss += 0.1 * (loss - self._usual_loss)

        single, followed = min(view[4] for view in views), views[0][5]
        if single < max(FEWEST - 1, math.ceil(2 * followed)):
            self.doubtful_since = None
        elif self.doubtful_since is None:
            self.doubtful_since = step
        return self.doubtful_since is not None and step - self.doubtful_since >= GRACE
