"""Which spot is which one's reflection.

Two spots are one particle if their e has agreed for several frames; a single frame cannot tell, since two
particles at one height agree too. Mates then share their measurements of e, which carries each of them through
a crowd. If they stop agreeing, or one is lost, both may find a new mate.
"""

import math

import numpy as np

from .linking import match
from .motion import observe
from .state import ALIVE, CONFIRMED, RING, Record, inner, is_fixture, kernel, was_seen, width

EVIDENCE = 12
"""Steps over which two spots are compared."""
CLASH = 16.0
"""A squared disagreement, in variances, that chance does not explain."""
RESTLESS, DIVORCED = 3, 20
"""Counts of clashes, at which mates may look elsewhere and at which they part."""
CERTAIN = 0.95
MEMORY = 48
"""Steps that are searched for the moment at which two spots were mixed up."""
BANDS = 4096


@inner
def disagreement(spot: Record, mine: Record, theirs: Record, scene: Record) -> tuple[float, float]:
    """The difference in e of two sightings, and its variance if they are of one particle."""
    slack = 0.002 + 0.1 * scene.tolerance + 0.001 * (spot.sxx + spot.syy)
    return np.float64(mine.e - theirs.e), (mine.var_e + theirs.var_e) * scene.noise.fit + slack


@kernel
def share(spots: np.ndarray, history: np.ndarray, scene: Record) -> None:
    """Check each pair's new sightings against each other, and give each mate the other's e."""
    pairs, offsets, ratios = 0, 0.0, 0.0
    for i in range(scene.count):
        direct = spots[i]
        if direct.status != ALIVE or direct.mate < 0 or direct.side:
            continue
        mirrored = spots[direct.mate]
        mine, theirs = history[i, scene.step % RING], history[direct.mate, scene.step % RING]
        gap, variance = disagreement(direct, mine, theirs, scene)
        slack = variance - (mine.var_e + theirs.var_e) * scene.noise.fit
        trusted = direct.clashes < RESTLESS
        if direct.misses or mirrored.misses:
            direct.apart += 1
        elif (gap - direct.offset) ** 2 > CLASH * variance:
            direct.clashes, direct.apart, trusted = direct.clashes + 1, 0, False
        else:
            direct.clashes, direct.apart, direct.agreed = max(direct.clashes - 1, 0), 0, direct.agreed + 1
            limit = 3 * math.sqrt(scene.tolerance)
            direct.offset = min(
                max(direct.offset + 0.2 * slack / variance * (gap - direct.offset), -limit), limit
            )
            pairs, offsets = pairs + 1, offsets + direct.offset**2
            ratios += math.log(mirrored.usual_peak / direct.usual_peak)
        if trusted and not direct.misses:
            observe(mirrored.e, mine.e - direct.offset, mine.var_e * scene.noise.fit + slack)
        if trusted and not mirrored.misses:
            observe(direct.e, theirs.e + direct.offset, theirs.var_e * scene.noise.fit + slack)
        mirrored.clashes, mirrored.apart = direct.clashes, direct.apart
        mirrored.agreed, mirrored.offset = direct.agreed, direct.offset
        if direct.clashes >= DIVORCED:
            _part(direct, spots)
    if pairs:
        rate = pairs / (pairs + 200)
        scene.tolerance += rate * (min(2 * offsets / pairs + 0.005, scene.loosest) - scene.tolerance)
        scene.ratio += rate * (ratios / pairs - scene.ratio)


@inner
def _part(spot: Record, spots: np.ndarray) -> None:
    if spot.mate >= 0:
        mate = spots[spot.mate]
        mate.mate = mate.particle = -1
    spot.mate = spot.particle = -1


@inner
def _odds(i: int, j: int, spots: np.ndarray, history: np.ndarray, scene: Record) -> float:
    """How much likelier it is that j is the reflection of i than that they have nothing in common."""
    direct, mirrored = spots[i], spots[j]
    count = 0
    weights = total = squares = fitness = 0.0
    # Unrelated spots would drift apart by this variance in a step.
    drift = 2 * (scene.noise.x + scene.noise.v + scene.noise.a)
    for step in range(scene.step, scene.step - EVIDENCE, -1):
        if was_seen(direct, history[i], step) and was_seen(mirrored, history[j], step):
            gap, variance = disagreement(direct, history[i, step % RING], history[j, step % RING], scene)
            if count and (gap - total / weights) ** 2 > CLASH * (variance + 1 / weights):
                # They may have been mixed up with others before this, which costs only so much.
                fitness -= 6.0
                break
            count, weights = count + 1, weights + 1 / variance
            total, squares = total + gap / variance, squares + gap**2 / variance
            if count > 1:
                fitness += (
                    0.5 * math.log(1 + (drift + (2 * scene.speed if count == 2 else 0.0)) / variance) + 0.5
                )
    if count < CONFIRMED:
        return 0.0
    spread = scene.tolerance + 1 / weights
    fitness -= 0.5 * (squares - total**2 / weights + (total / weights) ** 2 / spread + math.log(spread))
    dimming = math.log(mirrored.usual_peak / direct.usual_peak) - scene.ratio
    looks = dimming**2 / 0.1 + math.log(width(mirrored) / width(direct)) ** 2 / 0.06
    fitness += math.log(math.exp(-0.5 * looks) + 0.02)
    # The direct view lies at u > 0 and the mirror's at u < 0, but for particles close to the mirror.
    fitness -= 6.0 * ((direct.u.x < 0) + (mirrored.u.x > 0))
    return math.exp(min(fitness - 3.0, 25.0))


@inner
def _mix_up(j: int, m: int, spots: np.ndarray, history: np.ndarray, scene: Record) -> tuple[int, float]:
    """The step at which spot j may have taken over from spot m, and their distance then, in spot widths."""
    if m < 0:
        return 0, np.inf
    new, old = spots[j], spots[m]
    when, least = 0, np.inf
    for step in range(scene.step, scene.step - MEMORY, -1):
        if was_seen(new, history[j], step) and was_seen(old, history[m], step):
            a, b = history[j, step % RING], history[m, step % RING]
            distance = math.sqrt((a.x - b.x) ** 2 + (a.y - b.y) ** 2) / width(old)
            if distance < least:
                when, least = step, distance
    if least < 5:
        return when, least
    if old.misses and new.born > old.last - EVIDENCE and (new.u.x - old.u.x) ** 2 < 25 * (old.u.xx + old.sxx):
        return new.born, 5.0
    return 0, np.inf


@inner
def _exchange_pasts(j: int, m: int, when: int, spots: np.ndarray, history: np.ndarray, scene: Record) -> None:
    """Give each of two spots what the other had before step `when`: its sightings, its id and its mate."""
    new, old = spots[j], spots[m]
    spare = history[len(history) - 1]
    for step in range(max(scene.step - RING + 1, 0), when):
        k = step % RING
        spare[0] = history[j, k]
        history[j, k] = history[m, k]
        history[m, k] = spare[0]
    new.born, old.born = min(old.born, when), min(new.born, when)
    new.particle, old.particle, new.since, old.since = old.particle, new.particle, old.since, new.since
    new.mate, old.mate, new.side, old.side = old.mate, new.mate, old.side, new.side
    new.agreed, old.agreed, new.offset, old.offset = old.agreed, new.agreed, old.offset, new.offset
    new.clashes, old.clashes, new.apart, old.apart = old.clashes, new.clashes, old.apart, new.apart
    spots[new.mate].mate = j
    if old.mate >= 0:
        spots[old.mate].mate = m


@inner
def _strangeness(new: Record, old: Record) -> float:
    """The χ² of the difference in position and velocity of two axes."""
    dx, dv = new.x - old.x, new.v - old.v
    xx, xv, vv = new.xx + old.xx + 0.1, new.xv + old.xv, new.vv + old.vv + 0.01
    return (vv * dx**2 - 2 * xv * dx * dv + xx * dv**2) / (xx * vv - xv**2)


@inner
def _lost_particle(i: int, j: int, spots: np.ndarray, scene: Record) -> int:
    """The direct spot of the one lost particle that this new pair continues, or -1."""
    direct, mirrored = spots[i], spots[j]
    best, least, second = -1, 30.0, np.inf
    for m in range(scene.count):
        old = spots[m]
        if old.status != ALIVE or old.mate < 0 or old.side or not old.apart or m == i or old.mate == j:
            continue
        mate = spots[old.mate]
        if min(old.last, mate.last) > max(direct.born, mirrored.born) + CONFIRMED or old.agreed < EVIDENCE:
            continue
        cost = (
            _strangeness(direct.u, old.u) + _strangeness(mirrored.u, mate.u) + _strangeness(direct.e, old.e)
        )
        cost += min(math.log(direct.usual_peak / old.usual_peak) ** 2 / (0.01 + 2 * scene.twinkle), 12.0)
        if cost < least:
            best, least, second = m, cost, least if best >= 0 else second
        else:
            second = min(second, cost)
    return best if second > least + 4 else -1


@inner
def _unite(i: int, j: int, spots: np.ndarray, history: np.ndarray, scene: Record) -> None:
    """Make j the reflection of i, as the continuation of an earlier particle if one fits."""
    direct, mirrored = spots[i], spots[j]
    if direct.mate != j:
        when_j, distance_j = _mix_up(j, direct.mate if direct.side == 0 else -1, spots, history, scene)
        when_i, distance_i = _mix_up(i, mirrored.mate if mirrored.side else -1, spots, history, scene)
        if min(distance_i, distance_j) < np.inf:
            new, old, when = (
                (j, direct.mate, when_j) if distance_j <= distance_i else (i, mirrored.mate, when_i)
            )
            _exchange_pasts(new, old, when, spots, history, scene)
    lost = _lost_particle(i, j, spots, scene) if direct.mate != j else -1
    if lost >= 0:
        when = max(direct.born, mirrored.born)
        _exchange_pasts(j, spots[lost].mate, when, spots, history, scene)
        _exchange_pasts(i, lost, when, spots, history, scene)
    total, count, clashes, since = 0.0, 0, 0, scene.step
    for step in range(scene.step, scene.step - MEMORY, -1):
        if was_seen(direct, history[i], step) and was_seen(mirrored, history[j], step):
            gap, variance = disagreement(direct, history[i, step % RING], history[j, step % RING], scene)
            if count and (gap - total / count) ** 2 > CLASH * variance:
                clashes += 1
                if clashes == 2:
                    break
            else:
                total, count, since = total + gap, count + 1, step
    if direct.mate != j:
        _part(direct, spots)
        _part(mirrored, spots)
        direct.mate, mirrored.mate, direct.side, mirrored.side = j, i, 0, 1
        direct.particle = mirrored.particle = scene.next_particle
        direct.since = mirrored.since = since
        direct.agreed = mirrored.agreed = count
        scene.next_particle += 1
    direct.offset = mirrored.offset = total / count
    direct.clashes = mirrored.clashes = direct.apart = mirrored.apart = 0


@kernel
def pair(
    spots: np.ndarray, history: np.ndarray, scene: Record, edges: np.ndarray, totals: np.ndarray
) -> None:
    """Pair the spots that are single or restless, where one choice is all but certain."""
    bands = np.empty(BANDS, np.int32)
    for band in range(BANDS):
        bands[band] = -1
    count, reach = 0, 1.0 + 3 * math.sqrt(scene.tolerance)
    for i in range(scene.count):
        spot = spots[i]
        settled = spot.mate >= 0 and spot.clashes < RESTLESS and spot.apart < RESTLESS
        if spot.status != ALIVE or spot.misses or spot.hits < CONFIRMED or settled or is_fixture(spot, scene):
            continue
        band = math.floor(spot.e.x / reach)
        for nearby in range(band - 1, band + 2):
            j = np.int64(bands[nearby % BANDS])
            while j >= 0:
                if abs(spot.u.x - spots[j].u.x) > 0.1 * scene.disparity and count < len(edges):
                    edge = edges[count]
                    edge.i, edge.j = (i, j) if spot.u.x > spots[j].u.x else (j, i)
                    edge.odds = _odds(edge.i, edge.j, spots, history, scene)
                    count += edge.odds > 0.05
                j = spots[j].next
        spot.next, bands[band % BANDS] = bands[band % BANDS], i
    match(edges, count, totals)
    for k in range(count):
        edge = edges[k]
        if edge.probability > CERTAIN and edge.odds > 50:
            _unite(edge.i, edge.j, spots, history, scene)
