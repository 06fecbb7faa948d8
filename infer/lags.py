"""Diffusivity and the MSD exponent, from how the variance grows over lags that double.

Localisation noise and motion blur add a constant to the variance at every lag, so only the increments
from one lag to the next are used.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .intervals import Fit, half_widths
from .motion import LOG_VARIANCE, Motion

MAX_CROWDING = 1.3
"""Past the second lag, steps longer than this (in squared spacings) cost more than they tell."""
BALLISTIC = 2.8
STRAIGHT = 0.05
"""By how much of itself the slope may change from lag to lag, beyond its error, on a straight line."""


class Figure(NamedTuple):
    value: float
    half_width: float


class Growth(NamedTuple):
    slope: Figure
    """Of the variance, per second: 2D."""
    used: Sequence[Fit]
    curved: bool
    """No three lags lie on a line, so the slope is that of the first two."""
    exponent: Figure | None


def next_start(fits: Sequence[Fit], spacing: float) -> Motion | None:
    """A guess at the motion over twice the last lag, or None if that lag is not worth fitting."""
    variances = [fit.motion.variance for fit in fits]
    if len(fits) == 1:
        return fits[0].motion.doubled(2.0)
    factor = float(np.clip(variances[-1] / variances[-2], 1, 4))
    # Ballistic motion has shown itself by the third lag.
    if factor * variances[-1] > MAX_CROWDING * spacing**2 or (len(fits) > 2 and factor > BALLISTIC):
        return None
    return fits[-1].motion.doubled(factor)


def growth(fits: Sequence[Fit]) -> Growth:
    """The slope over the longest run of lags that lie on a line, of two or more fits.

    Short lags leave the line where errors are correlated from frame to frame, as in compressed video,
    and long ones where the motion is confined or the flow uneven.
    """
    runs = [fits[first : first + n] for n in range(len(fits), 2, -1) for first in range(len(fits) - n + 1)]
    # The plateau of confined motion is straight too, but it is not diffusion.
    least = min(_slope(fits[:2]), _slope(fits[:3])) / 2
    straight = next(
        (run for run in runs if (run[0] is fits[0] or _slope(run) > least) and _is_straight(run)), None
    )
    used = straight or fits[:2]
    value, half_width = _linear(used, _slope_weights(used)[None])
    curved = bool(runs) and straight is None
    return Growth(Figure(value[0], half_width[0]), used, curved, _exponent(straight or fits[:3]))


def _variances(fits: Sequence[Fit]) -> tuple[np.ndarray, np.ndarray]:
    """The variance at each lag, and roughly its squared error."""
    values = np.array([fit.motion.variance for fit in fits])
    return values, values**2 * [fit.model_covariance[LOG_VARIANCE, LOG_VARIANCE] for fit in fits]


def _linear(fits: Sequence[Fit], weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weighted sums of the variances, one for each row of weights, and their half intervals."""
    values, _ = _variances(fits)
    pick = np.eye(len(fits[0].covariance))[LOG_VARIANCE]
    return weights @ values, half_widths(fits, [np.outer(column, pick) for column in (weights * values).T])


def _regression_weights(x: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """The w for which w·y is the slope of y against x."""
    lever = (x - np.average(x, weights=1 / errors)) / errors
    return lever / (lever @ x)


def _slope_weights(fits: Sequence[Fit]) -> np.ndarray:
    return _regression_weights(np.array([fit.seconds for fit in fits]), _variances(fits)[1])


def _slope(fits: Sequence[Fit]) -> float:
    return _slope_weights(fits) @ _variances(fits)[0]


def _is_straight(fits: Sequence[Fit]) -> bool:
    local = np.diff(np.eye(len(fits)), axis=0) / np.diff([fit.seconds for fit in fits])[:, None]
    departure, half_width = _linear(fits, local - _slope_weights(fits))
    return bool((np.abs(departure) < 1.3 * half_width + STRAIGHT * abs(_slope(fits))).all())


def _exponent(fits: Sequence[Fit]) -> Figure | None:
    """With variance = offset + A·lag^α, the increments from a lag to its double grow as lag^α."""
    values, errors = _variances(fits)
    rise, rise_errors = np.diff(values), errors[1:] + errors[:-1]
    if len(fits) < 3 or (rise < 2 * np.sqrt(rise_errors)).any():
        return None
    weights = _regression_weights(np.log([fit.lag for fit in fits[:-1]]), rise_errors / rise**2)
    _, half_width = _linear(fits, (weights / rise @ np.diff(np.eye(len(fits)), axis=0))[None])
    return Figure(weights @ np.log(rise), half_width[0])
