"""Maximising the likelihood as belief propagation gives it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .likelihood import Evaluation, evaluate
from .motion import FLOW, LOG_VARIANCE, LOSS, Motion
from .pairs import Pairs

MAX_CROWDING = 3.0
"""The largest step variance that is tried, in squared spacings."""
MIN_STEP = 1e-7
"""The smallest step that is told from none, as a share of the view."""
MAX_ITERATIONS = 60
LEAST_LOSS_ANGLE = 0.03


class Curvature(NamedTuple):
    """The information in some pairs, relative to what there would be if the matching were known.

    In this form it changes slowly with the motion and not at all with the number of points.
    """

    free: np.ndarray
    """The indices of the parameters that are fitted."""
    relative: np.ndarray

    @classmethod
    def guess(cls, motion: Motion, closed: bool, flow: bool, doubt: float = 0.0) -> "Curvature":
        free = np.arange(len(motion.parameters) if flow else FLOW.start)
        free = free[free != LOSS] if closed else free
        return cls(free, np.eye(len(free)) * max(1 - doubt, 0.2))

    def root(self, evaluation: Evaluation) -> np.ndarray:
        return np.linalg.cholesky(evaluation.complete[self.free][:, self.free])

    def information(self, evaluation: Evaluation) -> np.ndarray:
        root = self.root(evaluation)
        return root @ self.relative @ root.T

    def newton_step(self, evaluation: Evaluation) -> np.ndarray:
        step = np.zeros(len(evaluation.complete))
        step[self.free] = np.linalg.solve(
            self.information(evaluation), evaluation.scores.sum(axis=0)[self.free]
        )
        return step


class Optimum(NamedTuple):
    motion: Motion
    evaluation: Evaluation


def variance_limits(pairs: Pairs) -> tuple[float, float]:
    return (MIN_STEP * pairs.target.box.size.max()) ** 2, MAX_CROWDING * pairs.spacing**2


def off_the_rim(motion: Motion) -> Motion:
    """With nothing lost the likelihood is level in the angle, and no fit could leave that point."""
    parameters = motion.parameters.copy()
    parameters[LOSS] = max(np.arcsin(abs(np.sin(parameters[LOSS]))), LEAST_LOSS_ANGLE)
    return replace(motion, parameters=parameters)


def shortened(step: np.ndarray, motion: Motion) -> np.ndarray:
    """The step, cut to a length over which the likelihood is roughly quadratic."""
    turn = np.abs(step[FLOW].reshape(motion.dimensions, -1)[:, :-1]).max()
    return step / max(1.0, abs(step[LOG_VARIANCE]) / 0.8, abs(step[LOSS]) / 0.25, turn / 0.1)


def plausible(pairs: Pairs, motion: Motion) -> bool:
    """Whether the steps are short enough, and the flow gentle enough, for a fit to mean anything."""
    stretch = np.linalg.eigvals(np.eye(motion.dimensions) + motion.displacement[:, :-1])
    return motion.variance < variance_limits(pairs)[1] and 0.3 < stretch.real.min() and abs(stretch).max() < 3


def maximise(pairs: Pairs, motion: Motion, flow: bool) -> Optimum | None:
    """The nearest maximum of the Bethe likelihood, by BFGS; None if it lies beyond what is plausible.

    Without `flow`, only the variance and the share lost are fitted.
    """
    motion = off_the_rim(motion)
    now = evaluate(pairs, motion)
    curvature = Curvature.guess(motion, pairs.closed, flow, now.doubt)
    for _ in range(MAX_ITERATIONS):
        step = curvature.newton_step(now)
        if step @ now.scores.sum(axis=0) < 0.02 or motion.variance < variance_limits(pairs)[0]:
            break
        step = shortened(step, motion)
        while (trial := evaluate(pairs, motion.moved(step))).log_ratio < now.log_ratio - 0.1:
            step /= 3
            if step @ now.scores.sum(axis=0) < 0.02:
                return Optimum(motion, now)
        root, free, relative = curvature.root(trial), curvature.free, curvature.relative
        moved, fall = (
            root.T @ step[free],
            np.linalg.solve(root, (now.scores - trial.scores).sum(axis=0)[free]),
        )
        foreseen = relative @ moved
        # Powell's damping keeps the curvature positive where the likelihood is not concave.
        if moved @ fall < 0.3 * moved @ foreseen:
            fall = foreseen + 0.7 * (moved @ foreseen) / (moved @ (foreseen - fall)) * (fall - foreseen)
        relative += np.outer(fall, fall) / (moved @ fall) - np.outer(foreseen, foreseen) / (moved @ foreseen)
        motion, now = motion.moved(step), trial
        if not plausible(pairs, motion):
            return None
    return Optimum(motion, now)
