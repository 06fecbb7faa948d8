"""Whether 2D tracks show a mirror, and if so, which spot is the reflection of which."""

import math
from typing import NamedTuple

import numpy as np

from ...proto.errors import EmberlineError
from .matching import Matcher
from .pencil import Pencil, PencilFit, fit_pencil
from .search import guess_pencil
from .tracklets import Tracklets, Trails, rms

# (samples, stride, pixels of tolerance at 480 x 360): the usual cut, two for slow particles, one for tracks
# that keep breaking, and one for spots whose centres are vague.
CUTS = ((12, 1, 1.0), (12, 4, 1.0), (12, 16, 1.0), (6, 1, 1.0), (24, 2, 2.5))
FEWEST_PAIRS = 6
MOST_FITTED = 300  # pairs of tracklets
LEAST_SHARE = 0.05  # of the tracklets that must find a partner
PLAIN_SHARE = 0.4  # that must move like a partner for the motion to be plainly mirrored
EXPLAINED = 0.75  # of the pairs that move alike, the share that the pencil must pass through
STILL_FITTING = 0.4  # the pairs in the last windows, as a share of the average
ROUNDS = 4
TIGHTEST = 0.25  # pixels of tolerance, however clean the tracks
SIGNIFICANT = 4.0  # standard errors


class Pairing(NamedTuple):
    fit: PencilFit
    pixels: np.ndarray
    """(tracklets, samples, 2 views, 2)."""


def pair_views(trails: Trails, blank: Pencil) -> Pairing | None:
    """None where the tracks show no mirror; raises where they show one that is not flat and still."""
    mirrored, pairing = False, None
    for samples, stride, tolerance in CUTS:
        if mirrored and tolerance > 1:
            break  # sharp spots that move alike are not vague, so more tolerance would hide a warp
        widest = tolerance * math.sqrt(blank.radius / 300)  # spots and their errors grow with the picture
        tracklets = trails.cut(samples, stride)
        guess = guess_pencil(tracklets, blank, widest) if tracklets.windows >= 2 else None
        if guess is None:
            continue
        fit, matcher, pairs = _grow(tracklets, fit_pencil(*guess), widest)
        lenient = Matcher(tracklets, fit.pencil, widest)
        alike = _alike(lenient, blank.radius / 20)
        mirrored |= alike.sum() > max(PLAIN_SHARE * len(tracklets.window) / 2, 4 * FEWEST_PAIRS)
        if not _beyond_chance(matcher, pairs):
            continue
        # The rig is wanted for what comes next, so the last windows decide.
        late, fitted = slice(-math.ceil(tracklets.windows / 4), None), matcher.per_window(pairs)
        if fitted[late].mean() < STILL_FITTING * fitted.mean():
            return None  # it has just moved, and later frames will show where to
        surplus = lenient.per_window(lenient.pairs()) - EXPLAINED * alike
        pairing = Pairing(fit, fit.pencil.direct_first(matcher.pixels(pairs)))
        if surplus[late].sum() > 0:
            return pairing
        if alike.sum() < FEWEST_PAIRS:
            continue  # too slow to show a warp, unless a longer cut does
        if surplus.sum() > -math.sqrt(alike.sum()):
            return None
        mirrored = True
        break
    if mirrored:
        raise EmberlineError(
            "The particles are seen twice, but no flat, still mirror explains where: use a flat mirror and "
            "clamp it and the camera, or hide one view with --mask and pass --single-view."
        )
    return pairing


def _grow(tracklets: Tracklets, fit: PencilFit, widest: float) -> tuple[PencilFit, Matcher, np.ndarray]:
    """Match and fit by turns, until the pencil stays put."""
    round_, settled = 0, False
    while True:
        matcher = Matcher(tracklets, fit.pencil, min(max(4 * fit.noise, TIGHTEST), widest))
        pairs = matcher.pairs()
        if settled or len(pairs) < max(FEWEST_PAIRS, LEAST_SHARE * len(tracklets.window) / 4):
            return fit, matcher, pairs
        pixels = matcher.pixels(pairs[:: math.ceil(len(pairs) / MOST_FITTED)])
        before, fit = fit.pencil, _refit(fit.pencil, pixels)
        round_ += 1
        settled = (
            round_ == ROUNDS or rms(before.misses(pixels) - fit.pencil.misses(pixels)).mean() < fit.noise / 4
        )


def _alike(matcher: Matcher, slack: float) -> np.ndarray:
    """For each window, how many more pairs than by chance sway alike, even if the pencil misses them."""
    ways = (0, 0), (2 * slack, 0), (0, matcher.tracklets.windows // 2)
    found, *decoys = (matcher.per_window(matcher.pairs(slack, shift, lag)) for shift, lag in ways)
    return found - max(decoys, key=np.sum)


def _refit(pencil: Pencil, pixels: np.ndarray) -> PencilFit:
    """With lens distortion only where the pairs show it, since fitting it blurs the vanishing point."""
    if len(pixels) >= 4 * FEWEST_PAIRS:
        fit = fit_pencil(pencil, pixels, bulge=True)
        if abs(fit.pencil.bulge) > SIGNIFICANT * fit.errors[2]:
            return fit
    return fit_pencil(pencil, pixels)


def _beyond_chance(matcher: Matcher, pairs: np.ndarray) -> bool:
    """Far more pairs than with the wrong line or the wrong moment, and more than the search could pick."""
    tracklets, distinct = matcher.tracklets, matcher.distinct(pairs)
    decoys = matcher.pairs(shift=4 * matcher.tolerance), matcher.pairs(lag=tracklets.windows // 2)
    share = 2 * len(pairs) / len(tracklets.window)
    nearly_all = share > 0.6 and distinct >= 2
    many = share > LEAST_SHARE and distinct >= 8 + 3 * max(map(matcher.distinct, decoys))
    return len(pairs) >= max(FEWEST_PAIRS, 3 * max(map(len, decoys))) and (nearly_all or many)
