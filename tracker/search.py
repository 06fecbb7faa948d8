"""Looking for the mirror while tracking goes on in a single view.

Attempts fall on fixed steps and use only what was known at that step. It therefore makes no difference to the
result whether they run at once, as in a replay, or in a thread while live frames keep coming.
"""

import logging
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from ..proto.errors import EmberlineError
from ..proto.frames import Frame
from ..proto.rig import Rig
from ..proto.telemetry import Tracks
from .engine import Engine, Settled

log = logging.getLogger(__name__)

FIRST_ATTEMPT, LONGEST_WAIT, WINDOW = 32, 512, 256
"""In steps that have particles. Each wait is longer than the one before."""
FEWEST_STEPS, MOST_POINTS = 24, 20_000
KEPT_BYTES = 240_000_000
"""Half of it is for reaching back, and half for the frames that arrive during an attempt."""
REACH_SECONDS = 5.0
REFUSALS = 3
"""Windows in a row of mirrored motion that will not calibrate. One may be a hand on the mirror."""
RESERVED_IDS = 1000
"""Ids left for the 2D tracks that begin, live, while a successful attempt is running."""

Calibrate = Callable[[np.ndarray, np.ndarray, np.ndarray], Rig | None]
NewEngine = Callable[[Rig, int, int], Engine]
"""From a rig, the first frame's number and the first id."""


class _Found(NamedTuple):
    rig: Rig
    engine: Engine | None
    """None if the frames that it needed were no longer kept."""
    next_step: int


class _Attempt(NamedTuple):
    outcome: Future[_Found | None]
    stretches: int
    """How many stretches the 2D engine had settled when it began."""
    first_particle: int


class MirrorSearch:
    """Keeps recent frames and 2D tracks, and holds back the 2D results that a success would replace."""

    def __init__(
        self, flat: Engine, calibrate: Calibrate, new_engine: NewEngine, fps: float, live: bool
    ) -> None:
        self._flat, self._calibrate, self._new_engine, self._fps = flat, calibrate, new_engine, fps
        self._worker = ThreadPoolExecutor(1, "mirror") if live else None
        self._frames: dict[int, Frame] = {}
        self._window: deque[Tracks] = deque(maxlen=WINDOW)
        self._attempts: deque[_Attempt] = deque()
        self._steps = self._reach = self._clock = self._tried = self._released = self._refusals = 0
        self._refusal: EmberlineError | None = None
        self._over = False

    @property
    def id_limit(self) -> int | None:
        """The first id that a 3D segment may come to use."""
        return self._attempts[0].first_particle if self._attempts else None

    def add(self, frame: Frame, tracks: Tracks) -> Engine | None:
        """Take a frame and its 2D tracks. Returns the 3D engine, which has tracked it too, once there is one."""
        self._reach = max(min(KEPT_BYTES // 2 // frame.pixels.nbytes, round(REACH_SECONDS * self._fps)), 1)
        if KEPT_BYTES // 2 >= 4 * FIRST_ATTEMPT * frame.pixels.nbytes:
            self._reach = max(self._reach, 4 * FIRST_ATTEMPT)
        self._frames[self._steps] = Frame(number=frame.number, t=frame.t, pixels=frame.pixels.copy())
        self._steps += 1
        kept = KEPT_BYTES // frame.pixels.nbytes if self._attempts else self._reach
        while len(self._frames) > max(kept, 1):
            del self._frames[self._steps - len(self._frames)]
        if len(tracks.particle) >= 2:
            self._window.append(tracks)
            self._clock = self._clock + 1 if self._flat.sees_motion else min(self._clock + 1, FEWEST_STEPS)
            if self._clock - self._tried >= min(max(3 * self._tried, FIRST_ATTEMPT), LONGEST_WAIT):
                self._begin()
        return self._review(wait=False)

    def finish(self) -> Engine | None:
        """Wait for the attempts, and make a last one if enough has been seen since."""
        if self._clock >= FEWEST_STEPS and self._clock > 2 * self._tried:
            self._begin()
        engine = self._review(wait=True)
        self._close()
        if engine is None and self._refusal:
            raise self._refusal
        return engine

    def release(self) -> list[Settled]:
        """Take from the 2D engine what no attempt can replace any more."""
        settled = self._flat.settled
        count = self._attempts[0].stretches - self._released if self._attempts else len(settled)
        released = settled[: 0 if self._refusal and not self._over else count]
        del settled[: len(released)]
        self._released += len(released)
        return released

    def _begin(self) -> None:
        self._tried = self._clock
        first_particle = self._flat.next_particle + RESERVED_IDS
        window = list(self._window)
        # Many particles fix a rig in few frames, and cost much to search.
        window = window[-max(MOST_POINTS // len(window[-1].particle), 2 * FIRST_ATTEMPT) :]
        job = window, max(self._steps - self._reach, 0), first_particle
        if self._worker:
            outcome = self._worker.submit(self._attempt, *job)
        else:
            outcome = Future()
            try:
                outcome.set_result(self._attempt(*job))
            except EmberlineError as error:
                outcome.set_exception(error)
        self._attempts.append(_Attempt(outcome, self._released + len(self._flat.settled), first_particle))

    def _attempt(self, window: list[Tracks], step: int, first_particle: int) -> _Found | None:
        if self._over:
            return None
        rig = self._calibrate(
            np.repeat([tracks.frame for tracks in window], [len(tracks.particle) for tracks in window]),
            np.concatenate([tracks.particle for tracks in window]),
            np.concatenate([tracks.pixels[:, 0] for tracks in window], dtype=float),
        )
        if rig is None:
            return None
        first = self._frames.get(step)
        return self._catch_up(
            _Found(rig, first and self._new_engine(rig, first.number, first_particle), step)
        )

    def _catch_up(self, found: _Found) -> _Found:
        rig, engine, step = found
        while engine and step < self._steps and not self._over:
            if (frame := self._frames.get(step)) is None:
                return _Found(rig, None, step)
            # The rig fits the window, but perhaps not the frames before it.
            if engine.knocked:
                engine = self._new_engine(rig, frame.number, engine.next_particle)
            engine.step(frame)
            step += 1
        return _Found(rig, engine, step)

    def _review(self, wait: bool) -> Engine | None:
        while self._attempts and (wait or self._attempts[0].outcome.done()):
            try:
                found, self._refusal, self._refusals = self._attempts[0].outcome.result(), None, 0
            except EmberlineError as error:
                found, self._refusal, self._refusals = None, error, self._refusals + 1
                if self._refusals == REFUSALS:
                    raise
            if found:
                return self._adopt(self._catch_up(found))
            self._attempts.popleft()
        return None

    def _adopt(self, found: _Found) -> Engine:
        engine = found.engine
        if engine is None:
            log.warning("Frames came too fast to be tracked again in 3D, so 3D tracking starts only now.")
            self._attempts.clear()
            self._flat.finish()
            newest = self._frames[self._steps - 1]
            engine = self._new_engine(found.rig, newest.number, self._flat.next_particle)
            engine.step(newest)
        self._close()
        return engine

    def _close(self) -> None:
        self._over = True
        if self._worker:
            self._worker.shutdown(wait=False)
