"""The motion model dr/dt = u + S r + noise, over the time from one frame of a pair to the other.

With that time as the unit and W(t) = exp(t S), a point at x arrives at a Gaussian with

    mean  W(1) x + ∫ W(t) u dt            covariance  T ∫ W(t) W(t)ᵀ dt            (t from 0 to 1)

The mean is affine in x, so that map is what is fitted; S and u are its logarithm.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import expm

# The vector of parameters: log T; an angle whose sin² is the share of points lost; then the mean
# displacement as a (d, d + 1) matrix that acts on (x, 1). As an angle the share needs no bounds, and its
# error is the same at any value.
LOG_VARIANCE, LOSS, FLOW = 0, 1, slice(2, None)

LEAST_LOST = 1e-3
"""Belief propagation slows to a halt as the share of lost points nears 0."""

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(12)


def lost_share(angle: np.ndarray) -> np.ndarray:
    return LEAST_LOST + (1 - 2 * LEAST_LOST) * np.sin(angle) ** 2


def velocity_field(displacement: np.ndarray) -> np.ndarray:
    """(S, u) as (..., d, d + 1), from a displacement M of the same shape: log(1 + M) = ∫ (1 + t M)⁻¹ M dt."""
    displacement = displacement[..., None, :, :]
    matrices = np.eye(displacement.shape[-2]) + (_NODES[:, None, None] + 1) / 2 * displacement[..., :-1]
    return (np.linalg.solve(matrices, displacement) * _WEIGHTS[:, None, None] / 2).sum(axis=-3)


@dataclass(frozen=True)
class Motion:
    parameters: np.ndarray
    shape: np.ndarray
    """The covariance over T. It follows from S, but says so little about S that a fit holds it fixed."""

    @classmethod
    def of(cls, variance: float, lost: float, field: np.ndarray) -> "Motion":
        """From T, the share lost, and the velocity field (S, u) as a (d, d + 1) matrix."""
        d = len(field)
        displacement = (expm(np.vstack([field, np.zeros(d + 1)])) - np.eye(d + 1))[:d]
        angle = np.arcsin(np.sqrt(np.clip((lost - LEAST_LOST) / (1 - 2 * LEAST_LOST), 0, 1)))
        return cls(np.concatenate([[np.log(variance), angle], displacement.ravel()]), _shape(field[:, :d]))

    @classmethod
    def drifting(cls, variance: float, lost: float, drift: np.ndarray) -> "Motion":
        return cls.of(variance, lost, np.column_stack([np.zeros((len(drift), len(drift))), drift]))

    @property
    def dimensions(self) -> int:
        return len(self.shape)

    @property
    def variance(self) -> float:
        return float(np.exp(self.parameters[LOG_VARIANCE]))

    @property
    def lost(self) -> float:
        return float(lost_share(self.parameters[LOSS]))

    @property
    def displacement(self) -> np.ndarray:
        return self.parameters[FLOW].reshape(self.dimensions, -1)

    @property
    def field(self) -> np.ndarray:
        return velocity_field(self.displacement)

    def moved(self, step: np.ndarray) -> "Motion":
        return replace(self, parameters=self.parameters + step)

    def doubled(self, growth: float) -> "Motion":
        """The same flow over twice the time, with `growth` times the variance."""
        return Motion.of(growth * self.variance, self.lost, 2 * self.field)

    def with_flow_of(self, other: "Motion") -> "Motion":
        return replace(
            other, parameters=np.concatenate([self.parameters[: FLOW.start], other.parameters[FLOW]])
        )

    def settled(self) -> "Motion":
        """With the covariance that belongs to the present gradient."""
        return replace(self, shape=_shape(self.field[:, :-1]))


def _shape(gradient: np.ndarray) -> np.ndarray:
    """∫ W Wᵀ dt, by Van Loan's block exponential."""
    d = len(gradient)
    block = np.zeros((2 * d, 2 * d))
    block[:d, :d], block[:d, d:], block[d:, d:] = -gradient, np.eye(d), gradient.T
    exponential = expm(block)
    return exponential[d:, d:].T @ exponential[:d, d:]
