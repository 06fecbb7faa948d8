"""From fitted motions to what is reported: quantities in seconds, each with its interval or as None."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..proto.estimates import Estimates, Lag, Quantity
from .intervals import NORMAL_95, Fit, half_widths
from .lags import growth
from .likelihood import GRADIENT_PRIOR
from .motion import FLOW, LOG_VARIANCE, LOST, LOST_RANGE, velocity_field

UNRELATED = (
    "Nothing is determined: successive frames have no more in common than chance would give. "
    "It takes more points or frames, or steps shorter than the spacing of the particles."
)


def units(length: str) -> dict[str, str]:
    """The unit of every quantity."""
    rates = dict.fromkeys(("gradient", "stretching", "shear", "vorticity"), "1/s")
    plain = dict.fromkeys(("exponent", "lost", "new"), "")
    return {
        "step_variance": f"{length}^2",
        "diffusivity": f"{length}^2/s",
        "drift": f"{length}/s",
        **rates,
        **plain,
    }


def summarise(
    fits: Sequence[Fit], unit: str, centre: np.ndarray, origin: np.ndarray, **fields: Any
) -> Estimates:
    """`fits` are those of the shortest lag and its doublings, as far as they are determined.

    Their coordinates, and those of `centre`, count from `origin`. `fields` go into the result as they are.
    """
    notes: list[str] = fields.pop("notes", [])
    bounds: dict[str, Any] = {}
    if not fits:
        notes.append(UNRELATED)
    else:
        variances = [_variance(fit) for fit in fits]
        area = units(unit)["step_variance"]
        fields["lags"] = [
            Lag(frames=fit.lag, seconds=fit.seconds, variance=_quantity(each, area))
            for fit, each in zip(fits, variances, strict=True)
        ]
        fields["pairs"] = len(fits[0].frames)
        bounds = {"step_variance": variances[0] / fits[0].lag, **_flow(fits[0], centre, notes)}
        bounds |= _shares(fits[0], fields.pop("gained", 1.0)) | _diffusion(fits, fields, notes)
        if fits[0].lag > 1:
            notes.append(
                f"Frames are {fits[0].lag} apart, so the step variance is theirs divided by {fits[0].lag}."
            )
    quantities: dict[str, Any] = {
        name: _quantity(bounds.get(name), each) for name, each in units(unit).items()
    }
    where = (centre + origin).tolist()
    return Estimates(dimensions=len(centre), unit=unit, centre=where, notes=notes, **quantities, **fields)


def _quantity(bounds: np.ndarray | None, unit: str) -> Quantity:
    """From value, low and high along the first axis."""
    value, low, high = (None, None, None) if bounds is None else bounds.tolist()
    return Quantity(value=value, low=low, high=high, unit=unit)


def _bounds(value: Any, half_width: Any) -> np.ndarray:
    return np.array([value, value - half_width, value + half_width])


def _variance(fit: Fit) -> np.ndarray:
    return np.exp(
        _bounds(fit.motion.parameters[LOG_VARIANCE], np.sqrt(fit.spread[LOG_VARIANCE, LOG_VARIANCE]))
    )


def _shares(fit: Fit, gained: float) -> dict[str, np.ndarray]:
    """`gained` is the later frames' count over the earlier ones'."""
    variance = NORMAL_95**2 * fit.covariance[LOST, LOST]
    # With nothing lost the pairs do not scatter, and only the model bounds the share.
    half_width = np.sqrt(fit.spread[LOST, LOST] if fit.motion.lost > LOST_RANGE[0] else variance)
    kept = 1 - np.clip(_bounds(fit.motion.parameters[LOST], half_width), 0, 1) if variance else np.ones(3)
    return {"lost": 1 - kept * min(gained, 1), "new": 1 - kept * min(1 / gained, 1)}


def _flow(fit: Fit, centre: np.ndarray, notes: list[str]) -> dict[str, np.ndarray]:
    d, nudge = len(centre), 1e-6
    nudges = np.vstack([np.zeros(d * (d + 1)), nudge * np.eye(d * (d + 1))]).reshape(-1, d, d + 1)
    field = velocity_field(fit.motion.displacement + nudges) / fit.seconds
    parts = {"drift": field @ np.append(centre, 1.0)}
    if (fit.covariance.diagonal()[FLOW].reshape(d, -1)[:, :d] < (GRADIENT_PRIOR / 3) ** 2).all():
        parts |= {"gradient": field[..., :d], **_decomposed(field[..., :d])}
    else:
        notes.append(
            "The gradient is not determined: the points are too few, or do not spread along every axis."
        )
    bounds = {}
    for name, values in parts.items():
        jacobian = np.moveaxis(values[1:] - values[0], 0, -1) / nudge
        bounds[name] = _bounds(values[0], half_widths(jacobian, fit.spread[FLOW, FLOW]))
    return bounds


def _decomposed(s: np.ndarray) -> dict[str, np.ndarray]:
    """Of gradients (n, d, d)."""
    diagonal = s.diagonal(axis1=1, axis2=2)
    stretching = diagonal - diagonal.mean(axis=1, keepdims=True)
    i, j = ([1, 2, 0], [2, 0, 1]) if s.shape[1] == 3 else (0, 1)
    return {
        "stretching": stretching if s.shape[1] == 3 else stretching[:, 0],
        "shear": (s[:, i, j] + s[:, j, i]) / 2,
        "vorticity": s[:, j, i] - s[:, i, j],
    }


def _diffusion(fits: Sequence[Fit], fields: dict[str, Any], notes: list[str]) -> dict[str, np.ndarray]:
    found = growth(fits) if len(fits) > 1 else None
    if not found or found.slope.half_width > max(
        fits[0].motion.variance / fits[0].seconds, found.slope.value
    ):
        notes.append(
            "The diffusivity is not determined: it takes a second lag to tell it from localisation noise."
        )
        return {}
    fields["diffusivity_lags"] = (found.used[0].seconds, found.used[-1].seconds)
    if found.curved:
        notes.append("The motion is not diffusive: the diffusivity is an effective value, for its lags only.")
    bounds = {"diffusivity": np.maximum(_bounds(*found.slope) / 2, 0)}
    return bounds | ({"exponent": _bounds(*found.exponent)} if found.exponent else {})
