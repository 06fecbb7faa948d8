"""Estimates from evidence, and their uncertainty, with pairs that overlap and share frames."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .evidence import LOOPY, Evidence
from .motion import FLOW, LOG_VARIANCE, Motion

MIN_FREEDOM, MAX_FREEDOM = 5, 30
MAX_LOG_ERROR = 0.35
TRUST = 25
"""BP's curvature is as good as the scatter of this many pairs."""
CORRECTION = (0.4, 1.8)


@dataclass(frozen=True)
class Fit:
    """The motion over one lag."""

    lag: int
    seconds: float
    motion: Motion
    matched: float
    frames: np.ndarray
    influence: np.ndarray
    """(pairs, parameters) how far each pair pulls the estimate."""
    covariance: np.ndarray
    """What the covariance would be if the model were exact and the pairs independent."""

    @property
    def determined(self) -> bool:
        """Whether the variance is known to within a factor of two or so."""
        return self.covariance[LOG_VARIANCE, LOG_VARIANCE] < MAX_LOG_ERROR**2

    @cached_property
    def overlap(self) -> float:
        """How many of the pairs that were used span any one instant."""
        stride = np.median(np.diff(self.frames)) if len(self.frames) > 1 else self.lag
        return float(np.clip(self.lag / stride, 1, len(self.frames)))

    @cached_property
    def model_covariance(self) -> np.ndarray:
        """`covariance` with the overlap allowed for, as for the squared steps of a random walk."""
        return self.covariance * (2 * self.overlap**2 + 1) / (3 * self.overlap)


def pool(evidence: Sequence[Evidence], lag: int) -> Fit:
    """The maximum of the summed log likelihoods."""
    last, free = evidence[-1].motion, evidence[-1].free
    information = sum(each.information * each.shares.sum() for each in evidence)
    # Each gradient is carried to the mean of the motions at which they were taken.
    offsets = [(each.motion.parameters - last.parameters)[free] for each in evidence]
    pulls = [each.information @ offset for each, offset in zip(evidence, offsets, strict=True)]
    mean = np.linalg.solve(
        information, sum(e.shares.sum() * pull for e, pull in zip(evidence, pulls, strict=True))
    )
    scores = np.vstack(
        [
            e.scores + np.outer(e.shares, pull - e.information @ mean)
            for e, pull in zip(evidence, pulls, strict=True)
        ]
    )

    step = np.linalg.solve(information, scores.sum(axis=0))
    residuals = scores - np.vstack([np.outer(each.shares, each.information @ step) for each in evidence])
    if evidence[-1].doubt > LOOPY:
        information = _measured(information, residuals / np.sqrt(1 + evidence[-1].noise), free)
    inverse = np.linalg.inv(information)
    step = mean + inverse @ scores.sum(axis=0)

    embed = np.eye(len(last.parameters))[free]
    parameters = last.parameters + step @ embed
    matched = sum(each.matched * each.shares.sum() for each in evidence)
    if len(free) > last.dimensions**2:
        # The flow takes d + 1 degrees of freedom from each axis.
        parameters[LOG_VARIANCE] += (last.dimensions + 1) / max(matched, last.dimensions + 1)
    seconds = float(np.concatenate([each.seconds for each in evidence]).mean())
    frames = np.concatenate([each.frames for each in evidence])
    motion = replace(last, parameters=parameters)
    return Fit(lag, seconds, motion, matched, frames, residuals @ inverse @ embed, embed.T @ inverse @ embed)


def _measured(information: np.ndarray, residuals: np.ndarray, free: np.ndarray) -> np.ndarray:
    """Correct BP's curvature by the scatter of the exact gradients, which equals the exact curvature.

    That holds only as far as the model does, so the correction is bounded.
    """
    root, count = np.linalg.cholesky(information), len(residuals)
    whitened = np.linalg.solve(root, residuals.T)
    scatter = (count * whitened @ whitened.T + TRUST * np.eye(len(root))) / (count - 1 + TRUST)
    scalars = np.count_nonzero(free < FLOW.start)
    values, vectors = np.linalg.eigh(scatter[:scalars, :scalars])
    # The entries of the flow are all corrected alike.
    ratio = np.eye(len(root)) * np.clip(
        scatter.diagonal()[scalars:].sum() / max(len(root) - scalars, 1), 1.0, 1.3
    )
    ratio[:scalars, :scalars] = vectors * np.clip(values, *CORRECTION) @ vectors.T
    return root @ ratio @ root.T


def half_widths(fits: Sequence[Fit], jacobians: Sequence[np.ndarray]) -> np.ndarray:
    """Half the 95% interval of each entry of Σ jacobian·parameters, summed over the fits.

    The variance is measured from how the pairs' influences scatter, so that it holds where the model is
    only roughly right. Projecting them on the ν slowest cosines takes in their correlation over time, and
    leaves Student's t with ν degrees of freedom. With too few pairs for that, the model's variance stands.
    """
    freedom = int(
        min(
            MAX_FREEDOM, *(min(0.8 * len(f.frames) ** (2 / 3), len(f.frames) / (2 * f.overlap)) for f in fits)
        )
    )
    if freedom < MIN_FREEDOM:
        variance = sum(
            ((j @ fit.model_covariance) * j).sum(axis=1) for fit, j in zip(fits, jacobians, strict=True)
        )
        return 1.96 * np.sqrt(variance)
    middles = [fit.frames - fit.lag // 2 for fit in fits]
    clock = np.unique(np.concatenate(middles))
    cosines = np.cos(np.outer(np.arange(1, freedom + 1), np.pi * (np.arange(len(clock)) + 0.5) / len(clock)))
    projections = sum(
        cosines[:, np.searchsorted(clock, middle)] @ fit.influence @ jacobian.T
        for fit, middle, jacobian in zip(fits, middles, jacobians, strict=True)
    )
    student = 1.96 + 2.372 / freedom + 2.823 / freedom**2 + 2.556 / freedom**3  # Fisher's expansion
    return student * np.sqrt(2 * np.mean(np.square(projections), axis=0))
