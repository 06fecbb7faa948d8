"""Whether 2D tracks show a mirror, and if so, which spot is the reflection of which."""

import math
from typing import NamedTuple

import numpy as np

from ...proto.errors import EmberlineError
from .matching import Matcher
from .pencil import Pencil, PencilFit, fit_pencil
from .search import guess_pencil
from .tracklets import Tracklets, Trails, rms

# (samples, stride): the usual cut, then cuts for slow particles, and one for tracks that keep breaking.
CUTS = ((12, 1), (12, 4), (12, 16), (6, 1))
FEWEST_PAIRS = 6
MOST_FITTED = 300  # pairs of tracklets
LEAST_SHARE = 0.05  # of the tracklets that must find a partner
TIGHTEST = 0.25  # pixels of tolerance, however clean the tracks
SIGNIFICANT = 4.0  # standard errors


class Pairing(NamedTuple):
    fit: PencilFit
    pixels: np.ndarray
    """(tracklets, samples, 2 views, 2)."""


def pair_views(trails: Trails, blank: Pencil) -> Pairing | None:
    """None where the tracks show no mirror; raises where they show one that is not flat and still."""
    for samples, stride in CUTS:
        tracklets = trails.cut(samples, stride)
        if tracklets.windows >= 2 and (pairing := _pair(tracklets, blank)):
            return pairing
    return None


def _pair(tracklets: Tracklets, blank: Pencil) -> Pairing | None:
    widest = math.sqrt(blank.radius / 300)  # 1 px at 480 x 360: spots and their errors grow with the picture
    guess = guess_pencil(tracklets, blank, widest)
    if guess is None:
        return None
    fit = fit_pencil(*guess)
    for _ in range(3):
        matcher = Matcher(tracklets, fit.pencil, min(max(4 * fit.noise, TIGHTEST), 1.5 * widest))
        pairs = matcher.pairs()
        if len(pairs) < max(FEWEST_PAIRS, LEAST_SHARE * len(tracklets.window) / 4):
            return None
        before, fit = fit.pencil, _refit(fit.pencil, matcher.pixels(pairs))
        if (
            rms(before.misses(matcher.pixels(pairs)) - fit.pencil.misses(matcher.pixels(pairs))).mean()
            < fit.noise / 4
        ):
            break

    lag = tracklets.windows // 2
    # Pairs that sway alike, even if the pencil misses them.
    alike, alike_by_chance = (matcher.pairs(slack=blank.radius / 30, lag=windows) for windows in (0, lag))
    early, late = (
        np.sum(part[pairs[:, 0]])
        > max(
            0.6 * (np.sum(part[alike[:, 0]]) - np.sum(part[alike_by_chance[:, 0]])),
            0.4 * part.mean() * len(pairs),
        )
        for part in (
            tracklets.window < tracklets.windows / 4,
            tracklets.window + 1 > 0.75 * tracklets.windows,
        )
    )
    if late and _beyond_chance(matcher, pairs):
        return Pairing(fit, fit.pencil.direct_first(matcher.pixels(pairs)))
    # If only the early part fits, the rig has just moved, and a later window will show where to.
    surplus = len(alike) - len(alike_by_chance)
    if not (early or late) and surplus > max(len(tracklets.window) / 4, 4 * FEWEST_PAIRS):
        raise EmberlineError(
            "The particles are seen twice, but no flat, still mirror explains where: use a flat mirror and "
            "clamp it and the camera, or hide one view with --mask and pass --single-view."
        )
    return None


def _refit(pencil: Pencil, pixels: np.ndarray) -> PencilFit:
    """With lens distortion only where the pairs show it, since fitting it blurs the vanishing point."""
    pixels = pixels[:: math.ceil(len(pixels) / MOST_FITTED)]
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
    return len(pairs) > 3 * max(map(len, decoys)) and (nearly_all or many)
