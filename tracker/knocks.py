"""Noticing that the camera or the mirror has moved.

A knock shows in one of three ways. The spots of a view all jump at once; or, if it is slow, the pairs all
come to disagree alike; or, if it was hidden, there are moving spots in both views that do not pair.
"""

import numpy as np

from .state import ALIVE, ROAMING, Record, Records, inner, kernel

FEWEST = 4
"""With fewer particles than this, chance would look like a knock."""
LEAST_JUMP = 0.5
"""In pixels."""
BASELINE = 64
"""Steps over which the pairs' usual offset is taken."""
GRACE = 24
"""Steps in which spots may fail to pair, as they do when they are all new."""
TRUSTED_RIG = -1
"""The value of `scene.doubted` while the rig fits."""


@inner
def _inspect(spots: Records, scene: Record, side: int) -> tuple[bool, int, int]:
    """Whether one view has jumped, and how many of its spots are well paired and how many single."""
    seen = single = paired = found = 0
    shift_u = shift_e = squares = 0.0
    for i in range(scene.count):
        spot = spots[i]
        if spot.status != ALIVE or (spot.side if spot.mate >= 0 else np.int64(spot.u.x < 0)) != side:
            continue
        seen += spot.misses == 0
        if spot.mate >= 0 and spot.clashes < 2 and spot.apart == 0:
            paired += 1
            if spot.misses == 0:
                found, shift_u, shift_e = found + 1, shift_u + spot.surprise_u, shift_e + spot.surprise_e
                squares += spot.surprise_u**2 + spot.surprise_e**2
        else:
            single += spot.misses == 0 and spot.roamed > ROAMING

    usual, jumped = scene.mirrored if side else scene.direct, False
    if paired >= FEWEST:
        shift, kept = (shift_u**2 + shift_e**2) / max(found, 1) ** 2, found / paired
        # A small jump is the same surprise for every spot. After a large one, as many spots are new as lost.
        together = found >= FEWEST and shift * found > 0.6 * squares
        replaced = kept < 0.5 and usual.kept > 0.9 and 0.7 * usual.seen < seen < 1.5 * usual.seen
        jumped = replaced or (together and shift > max(LEAST_JUMP**2, 25 * usual.shift))
        usual.steps += 1
        rate = max(1 / usual.steps, 0.1)
        usual.shift, usual.kept = (
            usual.shift + rate * (shift - usual.shift),
            usual.kept + rate * (kept - usual.kept),
        )
    usual.seen = seen
    return jumped and usual.steps > 8 and scene.dt < 1.5, paired, single


@inner
def _has_crept(spots: Records, scene: Record) -> bool:
    """Whether the pairs' mean offset has left its first value, by far more than they differ."""
    pairs, total, squares = 0, 0.0, 0.0
    for i in range(scene.count):
        spot = spots[i]
        if spot.status == ALIVE and spot.mate >= 0 and spot.side == 0 and spot.apart == 0:
            pairs, total, squares = pairs + 1, total + spot.offset, squares + spot.offset**2
    if pairs < 2 * FEWEST:
        return False
    mean = total / pairs
    if scene.offsets < BASELINE:
        scene.offsets += 1
        scene.offset += (mean - scene.offset) / scene.offsets
    return (mean - scene.offset) ** 2 > max(LEAST_JUMP**2, 9 * (squares / pairs - mean**2))


@kernel
def is_knocked(spots: Records, scenes: Records) -> bool:
    """Whether the rig is certainly wrong, from step `scene.doubted` on. Call it before mates are compared."""
    scene = scenes[0]
    jumped, pairs, singles = False, 0, len(spots)
    for side in range(2):
        jump, pairs, single = _inspect(spots, scene, side)
        jumped, singles = jumped or jump, min(singles, single)
    if not (jumped or _has_crept(spots, scene)) and singles < max(FEWEST - 1, 2 * pairs):
        scene.doubted = TRUSTED_RIG
        return False
    if scene.doubted == TRUSTED_RIG:
        scene.doubted = scene.step
    return jumped or scene.step - scene.doubted >= GRACE
