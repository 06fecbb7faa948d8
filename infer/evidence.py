"""From BP's optimum to the exact likelihood's gradient and curvature, by sampling.

BP is quick, but in a crowd its optimum is several standard errors off and its curvature up to 40% too
small. So it finds the neighbourhood, and a few sampled evaluations finish the work.
"""

from dataclasses import dataclass, replace

import numpy as np

from .fitting import Curvature, Optimum, shortened
from .likelihood import Evaluation, evaluate
from .motion import FLOW, LOG_VARIANCE, LOSS, Motion
from .pairs import Pairs

CLEAR = 0.08
"""Below this doubt, the matching is as good as known."""
LOOPY = 0.45
"""Above this doubt, loops in the graph make BP's curvature wrong."""
DIFFERENCE = 0.005
MIN_SWEEPS, MAX_SWEEPS = 30, 600
CURVATURE_POINTS = 4000


@dataclass(frozen=True)
class Evidence:
    """What some pairs say about the motion, as a quadratic log likelihood around `motion`."""

    motion: Motion
    free: np.ndarray
    information: np.ndarray
    matched: float
    frames: np.ndarray
    """For each pair, the number of its later frame; then its duration, its share of `information` and
    `matched`, and its gradient."""
    seconds: np.ndarray
    shares: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(cls, pairs: Pairs, motion: Motion, curvature: Curvature, sampled: Evaluation) -> "Evidence":
        free, frames = curvature.free, pairs.source.numbers[pairs.second]
        by_pair = frames, pairs.seconds, pairs.before.counts / pairs.points, sampled.scores[:, free]
        return cls(motion, free, curvature.information(sampled), sampled.matched, *by_pair)

    def since(self, frame: int) -> "Evidence":
        """Only the pairs that end at or after this frame."""
        kept = self.frames >= frame
        names = ("frames", "seconds", "shares", "scores")
        return replace(self, **{name: getattr(self, name)[kept] for name in names})


def sweeps_for(curvature: Curvature) -> int:
    """Enough sampling to add about a tenth to the variance of log T."""
    return int(np.clip(22 * (np.linalg.inv(curvature.relative)[0, 0] - 1), MIN_SWEEPS, MAX_SWEEPS))


def unbiased(pairs: Pairs, optimum: Optimum, flow: bool) -> tuple[Evidence, Curvature]:
    """The exact likelihood near its maximum."""
    motion, at = optimum.motion.settled(), optimum.evaluation
    curvature = Curvature.guess(motion, pairs.closed, flow, at.doubt)
    if at.doubt > CLEAR:
        rough = _positive(_bethe_curvature(pairs, optimum, flow=False))
        sampled = evaluate(pairs, optimum.motion, max(sweeps_for(rough) // 4, MIN_SWEEPS))
        motion = motion.moved(shortened(rough.newton_step(sampled) / (1 + 0.3 * at.doubt), motion))
        there = Optimum(motion, evaluate(pairs, motion))
        curvature = _bethe_curvature(pairs, there, flow)
        if at.doubt > LOOPY:
            count = len(rough.free)
            curvature.relative[:count, :count] += _loop_curvature(pairs, there, rough)
        curvature = _positive(curvature)

    for _ in range(3):
        sampled = evaluate(pairs, motion, sweeps_for(curvature))
        evidence, step = Evidence.of(pairs, motion, curvature, sampled), curvature.newton_step(sampled)
        # The curvature is good to a tenth or so, which a step of three standard errors can bear.
        if step @ sampled.scores.sum(axis=0) < 9 or max(abs(step[LOG_VARIANCE]), abs(step[LOSS])) < 0.05:
            break
        motion = motion.moved(shortened(step, motion))
    return evidence, curvature


def _gradient(
    pairs: Pairs, motion: Motion, free: np.ndarray, step: np.ndarray, sweeps: int = 0
) -> np.ndarray:
    moved = motion.moved(step @ np.eye(len(motion.parameters))[free])
    return evaluate(pairs, moved, sweeps).scores.sum(axis=0)[free]


def _bethe_curvature(pairs: Pairs, around: Optimum, flow: bool) -> Curvature:
    """By differences of the gradient, with BP solved afresh: beliefs held fixed would overstate it."""
    motion, at = around
    curvature = Curvature.guess(motion, pairs.closed, flow)
    free, unit = curvature.free, np.linalg.inv(curvature.root(at))
    length = DIFFERENCE * np.sqrt(at.matched + 1)
    falls = at.scores.sum(axis=0)[free] - [_gradient(pairs, motion, free, length * step) for step in unit]
    return Curvature(free, falls @ unit.T / length)


def _loop_curvature(pairs: Pairs, around: Optimum, rough: Curvature) -> np.ndarray:
    """What sampling adds to BP's relative curvature in the variance and the share lost, on a few pairs."""
    (motion, at), free = around, rough.free
    few = pairs.thinned(max(CURVATURE_POINTS, 8 * sweeps_for(rough)))
    sweeps = max(80, 8 * sweeps_for(rough) ** 2 // few.points)
    # Long steps, to stand out from the sampling's noise: along the valley of log T, and across it.
    valley = np.linalg.inv(rough.information(at))[0]
    steps = np.array([0.2 * valley / valley[0], *0.1 * np.eye(len(free))[1 : FLOW.start]])

    def loops(step: np.ndarray) -> np.ndarray:
        return _gradient(few, motion, free, step, sweeps) - _gradient(few, motion, free, step)

    extra = np.linalg.solve(2 * steps, [loops(-step) - loops(step) for step in steps])
    unit = np.linalg.inv(rough.root(at))
    return unit @ extra @ unit.T * pairs.points / few.points


def _positive(curvature: Curvature) -> Curvature:
    values, vectors = np.linalg.eigh((curvature.relative + curvature.relative.T) / 2)
    return Curvature(curvature.free, vectors * np.clip(values, 2e-3, 2.0) @ vectors.T)
