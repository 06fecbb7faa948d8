"""What leaves the tracker: each frame's particles as they are known then, and smoothed ones a little later."""

import math

import numpy as np

from .motion import smooth
from .pairing import CLASH, disagreement
from .state import ALIVE, ENDED, FREE, FWHM, RING, Record, inner, is_fixture, kernel, record, was_seen

# Positions are in the chart: (u, e) in a single view, else (u direct, u mirrored, e).
POINT = record(
    "peak size variance",
    "step particle views",
    position=("f8", 3),
    before=("f8", 3),
    after=("f8", 3),
    measured=("f8", 3),
    span="f8",
)
"""`before` and `after` are its positions a step earlier and later, `span` frames apart."""

CONTEXT = 5
"""Sightings on each side of a block that take part in smoothing it."""
VAGUEST = 2.0
"""A point that was not seen in every view is stored only if it is known this well, in pixels."""
TRUSTED = 12
"""Agreements after which a pair's past stands, whatever becomes of it."""
SMOOTHING = 0.5
"""The share of the measurement noise that the smoother is told of.

With signal and noise spectra S and N, the best smoother has gain S / (S + N) and leaves too little motion,
S² / (S + N). With N / 2 in its place the result has the spectrum S to first order, at nearly the same error.
"""


@kernel
def report(
    spots: np.ndarray, scene: Record, below: int, ids: np.ndarray, views: np.ndarray, values: np.ndarray
) -> int:
    """Fill a row for each particle seen now, and count them.

    A row of `values` has the chart position, the same a frame later, and the pixel in each view.
    """
    count = 0
    for i in range(scene.count):
        spot = spots[i]
        if spot.status != ALIVE or not 0 <= spot.particle < below or spot.side or is_fixture(spot, scene):
            continue
        mate, row = spots[spot.mate if scene.views == 2 else i], values[count]
        seen = (spot.misses == 0) + (mate.misses == 0) * (scene.views - 1)
        if seen == 0 or spot.clashes > 1 or (seen < scene.views and max(spot.u.xx, mate.u.xx) > VAGUEST**2):
            continue
        e, climb = 0.5 * (spot.e.x + mate.e.x), 0.5 * (spot.e.v + mate.e.v)
        row[0], row[1], row[2] = spot.u.x, mate.u.x, e
        row[3], row[4], row[5] = spot.u.x + spot.u.v, mate.u.x + mate.u.v, e + climb
        row[6], row[7], row[8], row[9] = spot.seen_x, spot.seen_y, mate.seen_x, mate.seen_y
        ids[count], views[count] = spot.particle, seen
        count += 1
    return count


@inner
def _context(spot: Record, past: np.ndarray, step: int, limit: int) -> int:
    """The step, from this one towards `limit`, by which the spot has been seen CONTEXT times."""
    seen, direction = 0, 1 if limit > step else -1
    while step != limit and seen < CONTEXT:
        step += direction
        seen += was_seen(spot, past, step)
    return step


@inner
def _fill(
    i: int,
    j: int,
    first: int,
    count: int,
    spots: np.ndarray,
    history: np.ndarray,
    scene: Record,
    series: np.ndarray,
) -> None:
    """The series of u direct, u mirrored and e from step `first`. Where mates clash, both are left out."""
    spot, mate = spots[i], spots[j]
    for k in range(count):
        mine, theirs = history[i, (first + k) % RING], history[j, (first + k) % RING]
        here = was_seen(spot, history[i], first + k)
        there = i != j and was_seen(mate, history[j], first + k)
        if here and there:
            gap, variance = disagreement(spot, mine, theirs, scene)
            here = there = (gap - spot.offset) ** 2 < 2 * CLASH * (variance + 0.5 * scene.tolerance)
        direct, mirrored, shared = series[0, k], series[1, k], series[2, k]
        direct.z, direct.var = mine.u, SMOOTHING * mine.var_u * here
        mirrored.z, mirrored.var = theirs.u, SMOOTHING * theirs.var_u * there
        a, b = 1 / mine.var_e if here else 0.0, 1 / theirs.var_e if there else 0.0
        shared.z = shared.var = 0.0
        if here or there:
            shared.z = (a * (mine.e - spot.offset / 2) + b * (theirs.e + spot.offset / 2)) / (a + b)
            shared.var = SMOOTHING / (a + b)


@kernel
def settle(
    spots: np.ndarray,
    history: np.ndarray,
    gaps: np.ndarray,
    scene: Record,
    end: int,
    horizon: int,
    series: np.ndarray,
    axis: Record,
    points: np.ndarray,
) -> int:
    """Fill `points` for the steps from `scene.settled` up to `end`, given those up to `horizon`, and count them."""
    count = 0
    for i in range(scene.count):
        spot = spots[i]
        if spot.status == FREE or spot.particle < 0 or spot.side or is_fixture(spot, scene):
            continue
        j = spot.mate if scene.views == 2 else i
        mate = spots[j]
        last = min(max(spot.last, mate.last), horizon)
        begin, stop = max(scene.settled, spot.since), min(end, last + 1)
        if begin >= stop or (i != j and spot.agreed < TRUSTED and (spot.clashes or spot.apart > CONTEXT)):
            continue
        oldest = max(spot.since, scene.step - RING + 1)
        first = min(_context(spot, history[i], begin, oldest), _context(mate, history[j], begin, oldest))
        last = max(_context(spot, history[i], stop - 1, last), _context(mate, history[j], stop - 1, last))
        length = last - first + 1
        _fill(i, j, first, length, spots, history, scene, series)
        for row in range(0, 3, 3 - scene.views):
            for k in range(length):
                series[row, k].dt = gaps[(first + k) % RING]
            smooth(series[row], length, axis, scene.noise, max(spot.agitation, mate.agitation))

        peak, size = spot.peak, 0.0
        for step in range(begin, stop):
            k, point = step - first, points[count]
            earlier, later = max(k - 1, 0), min(k + 1, length - 1)
            point.step, point.particle = step, spot.particle
            point.views = np.int64(series[0, k].var > 0) + np.int64(series[1, k].var > 0)
            point.span = (series[0, k].dt if k else 0.0) + (series[0, later].dt if later > k else 0.0)
            point.variance = worst = 0.0
            for row in range(0, 3, 3 - scene.views):
                point.position[row] = series[row, k].smoothed
                point.before[row], point.after[row] = (
                    series[row, earlier].smoothed,
                    series[row, later].smoothed,
                )
                variance = series[row, k].smoothed_var / SMOOTHING
                point.variance += variance / (scene.views + 1)
                worst = max(worst, series[row, k].smoothed_var)
            mine, theirs = history[i, step % RING], history[j, step % RING]
            if series[0, k].var > 0:
                peak, size = np.float64(mine.peak), np.float64(mine.size)
            point.peak, point.size = peak, size if size else FWHM * math.sqrt(0.5 * (spot.sxx + spot.syy))
            if point.views == scene.views:
                point.measured[0], point.measured[1] = mine.x, theirs.x
                point.measured[2] = (mine.y * theirs.var_e + theirs.y * mine.var_e) / (
                    mine.var_e + theirs.var_e
                )
            count += point.views == scene.views or worst < VAGUEST**2
    for i in range(scene.count):
        spot = spots[i]
        if spot.status == ENDED and max(spot.last, spots[spot.mate].last) < end:
            spot.status = FREE
    scene.settled = end
    return count
