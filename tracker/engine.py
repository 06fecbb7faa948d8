"""Tracking under one state of the rig, in one view or two."""

import math
from typing import NamedTuple

import numpy as np

from ..proto.errors import EmberlineError
from ..proto.frames import Frame
from ..proto.rig import Rig
from ..proto.rows import DETECTION, TRACK
from ..proto.segments import Segment
from ..proto.telemetry import Tracks
from ..proto.units import Length
from . import chart, motion
from .canvas import MAX_SPOTS, Canvas
from .detection import plant, weed
from .fitting import PATCH, fit
from .knocks import KnockWatch
from .linking import EDGE, predict, reclaim
from .neighbours import new_grid, survey
from .pairing import pair, share
from .polarity import is_dark
from .settling import POINT, report, settle
from .state import ALIVE, AXIS, FWHM, RING, SCENE, SIGHTING, SPOT
from .updating import measure, update

LAG_SECONDS = 0.25
SHORTEST_LAG, LONGEST_LAG = 4, 48
"""In frames. A spot cannot be confirmed in fewer, and gains nothing from more."""
LONGEST_GAP = 64
"""After more dropped frames than this, no particle can be recognised."""
EARLY_LESSONS = (3, 5, 8, 12, 20, 32)
LESSON_EVERY = 64
EDGES_PER_SPOT = 24


class Settled(NamedTuple):
    """A stretch of one segment that has become final."""

    segment: Segment
    rig: Rig | None
    frames: np.ndarray
    """The numbers of the frames that it covers, whether or not they hold a particle."""
    times: np.ndarray
    tracks: np.ndarray
    """`proto.rows.TRACK` rows, in frame order."""
    detections: np.ndarray
    """`proto.rows.DETECTION` rows, in frame order."""


class Engine:
    """Follows the spots of one segment, and turns them into particles."""

    def __init__(
        self,
        segment: Segment,
        rig: Rig | None,
        scale: Length,
        fps: float,
        shape: tuple[int, ...],
        mask: np.ndarray | None,
        first_particle: int,
    ) -> None:
        self.segment, self.rig, self._scale, self._fps = segment, rig, scale, fps
        self.settled: list[Settled] = []
        """What has become final; the caller empties it."""
        self.knocked = False
        lag = min(max(int(LAG_SECONDS * fps), SHORTEST_LAG), LONGEST_LAG)
        self._lag, self._block = lag, lag // 3
        self._canvas, self._grid = Canvas(shape, mask), new_grid(shape)
        self._dark = False
        self._steps = self._stored = self._lessons = 0
        self._numbers, self._times, self._gaps = np.zeros(RING, np.int64), np.zeros(RING), np.ones(RING)
        self._patch, self._axis = np.zeros(1, PATCH)[0], np.zeros(1, AXIS)[0]
        self._found = np.empty(256, np.int64)
        self._series = np.zeros((3, RING), motion.SAMPLE)
        self._lesson = np.zeros((2 * motion.LEARN_SPOTS, motion.LEARN_STEPS), motion.SAMPLE)
        self._spots, self._history = np.zeros(0, SPOT), np.zeros((0, RING), SIGHTING)
        self._watch = KnockWatch()

        scene = self._scene = np.zeros(1, SCENE)[0]
        scene["views"], scene["next_particle"], scene["area"] = 1, first_particle, math.prod(shape)
        # Broad guesses, which the first frames replace.
        scene["twinkle"], scene["birth_rate"], scene["speed"] = 0.01, 1.0, 9.0
        scene["noise"] = (0.3, 0.1, 0.01, 2.0)
        if rig:
            chart.describe(scene, rig)
            scene["loosest"] = max(0.6, 3 * (rig.residual or 0.0)) ** 2
            scene["tolerance"] = scene["loosest"] / 2
        self._make_room(0)

    @property
    def next_particle(self) -> int:
        return int(self._scene["next_particle"])

    @property
    def has_settled(self) -> bool:
        return self._stored > 0

    @property
    def spots(self) -> np.ndarray:
        """(n, 4): the column, row, peak and full width at half maximum of each spot of the last frame."""
        spots = self._spots[(self._spots["status"] == ALIVE) & (self._spots["misses"] == 0)]
        size = FWHM * np.sqrt((spots["sxx"] + spots["syy"]) / 2)
        return np.stack([spots["x"], spots["y"], spots["peak"], size], axis=1).astype(np.float32)

    def step(self, frame: Frame) -> None:
        """Track one frame. If that shows the rig to be wrong, the segment ends and `knocked` is set."""
        scene, step = self._scene, self._steps
        dt = max((frame.t - self._times[(step - 1) % RING]) * self._fps, 0.01) if step else 1.0
        dark = self._dark
        if step % 8 == 0 and not scene["moving"] and (judged := is_dark(frame.pixels)) is not None:
            dark = judged
        if dt > LONGEST_GAP or dark != self._dark:
            self._start_afresh(dark)
        scene["step"], scene["dt"] = step, dt
        self._numbers[step % RING], self._times[step % RING], self._gaps[step % RING] = (
            frame.number,
            frame.t,
            dt,
        )
        self._fit(frame)

        spots, history = self._spots, self._history
        measure(spots, history, scene, self._grid, self._found, self._canvas.grey)
        if self.rig:
            self.knocked = self._watch.knocked(spots, scene, step, dt)
            if self.knocked:
                self.finish()
                return
            share(spots, history, scene)
        update(spots, history, scene)
        if self.rig:
            pair(spots, history, scene, self._edges, self._totals)
        self._steps += 1
        self._learn()
        if self._steps - self._stored >= self._lag and self._watch.doubtful_since is None:
            self._settle(self._steps - self._lag + self._block, step)

    def tracks(self, frame: Frame, below: int = 2**62) -> Tracks:
        """The particles of the frame that was tracked last, with ids `below` this."""
        count = report(self._spots, self._scene, below, self._ids, self._views, self._values)
        values = self._values[:count]
        both = self._locate(values[:, :6].reshape(-1, 3)).reshape(count, 2, self.segment.dimensions)
        return Tracks(
            frame=frame.number,
            t=frame.t,
            segment=self.segment.index,
            unit=self._scale.unit,
            particle=self._ids[:count].copy(),
            position=both[:, 0],
            velocity=(both[:, 1] - both[:, 0]) * self._fps,
            views=self._views[:count].copy(),
            pixels=values[:, 6 : 10 if self.rig else 8]
            .astype(np.float32)
            .reshape(count, self.segment.dimensions - 1, 2),
        )

    def finish(self) -> None:
        """Settle all that is left, up to where the rig was last right."""
        doubt = self._watch.doubtful_since if self.knocked else None
        end = self._steps if doubt is None else doubt
        if end > self._stored:
            self._settle(end, end - 1)

    def _fit(self, frame: Frame) -> None:
        """Fit the spots that are sure of their place, find the rest, and fit neighbours together."""
        scene, canvas, grid, found = self._scene, self._canvas, self._grid, self._found
        pictures = self._patch, canvas.residual, canvas.grey
        canvas.load(frame.pixels, self._dark, scene)
        predict(self._spots, scene)
        survey(self._spots, scene, grid, found, 1)
        fit(self._spots, scene, *pictures)
        weed(self._spots, scene, *pictures)
        for level, peaks in canvas.peaks(scene, self._steps):
            self._make_room(len(peaks))
            if plant(peaks, level, self._spots, scene, canvas.hot, canvas.residual, canvas.grey):
                fit(self._spots, scene, *pictures)
                weed(self._spots, scene, *pictures)
        reclaim(self._spots, scene, grid, found, self._edges, self._totals, *pictures)
        survey(self._spots, scene, grid, found, 2)
        fit(self._spots, scene, *pictures)
        survey(self._spots, scene, grid, found, 0)

    def _learn(self) -> None:
        """Learn the motion's noise: often while particles are new, then now and again."""
        early = self._lessons <= EARLY_LESSONS[-1]
        if early or self._steps % LESSON_EVERY == 0:
            rows = motion.recent_series(self._spots, self._history, self._gaps, self._scene, self._lesson)
            self._lessons += rows > 0
            if rows and (not early or self._lessons + 2 in EARLY_LESSONS):
                motion.learn(self._lesson[:rows], self._scene["noise"], 4 if early else 1)

    def _start_afresh(self, dark: bool) -> None:
        self.finish()
        self._spots[:] = 0
        self._dark = dark
        for name in ("count", "ceiling", "typical_peak", "hot"):
            self._scene[name] = 0

    def _make_room(self, more: int) -> None:
        """Make sure of `more` free slots, and of a blank one at the end."""
        used = int(self._scene["count"])
        if used + more < len(self._spots):
            return
        if np.count_nonzero(self._spots["status"] == ALIVE) + more > MAX_SPOTS:
            raise EmberlineError(
                f"A frame holds more than {MAX_SPOTS:,} spots, which is too many to track: check the focus and "
                "the lighting, or hide what is not a particle with --mask."
            )
        size = max(3 * (used + more) // 2, 64)
        spots, history = np.zeros(size, SPOT), np.zeros((size, RING), SIGHTING)
        spots[:used], history[:used] = self._spots[:used], self._history[:used]
        self._spots, self._history = spots, history
        self._edges, self._totals = np.empty(EDGES_PER_SPOT * size, EDGE), np.empty(size)
        self._ids, self._views, self._values = (
            np.empty(size, np.int64),
            np.empty(size, np.uint8),
            np.empty((size, 10)),
        )

    def _locate(self, charted: np.ndarray) -> np.ndarray:
        if self.rig:
            return chart.triangulate(self._scene, self.rig, charted)
        return charted[:, ::2] * self._scale.value

    def _settle(self, end: int, horizon: int) -> None:
        scene, steps = self._scene, np.arange(self._stored, end) % RING
        points = np.zeros(int(scene["count"]) * len(steps) + 1, POINT)
        count = settle(
            self._spots, self._history, self._gaps, scene, end, horizon, self._series, self._axis, points
        )
        points = points[np.lexsort((points["particle"][:count], points["step"][:count]))]
        seen = points[points["views"] == scene["views"]]
        tracks, detections = self._rows(points, "position", TRACK), self._rows(seen, "measured", DETECTION)
        travel = self._locate(points["after"]) - self._locate(points["before"])
        velocity = travel * (self._fps / np.maximum(points["span"], 0.01))[:, None]
        tracks["vz"] = np.nan
        for name, values in zip(("vx", "vy", "vz"), velocity.T, strict=False):
            tracks[name] = values
        tracks["particle"], tracks["views"] = points["particle"], points["views"]
        tracks["uncertainty"] = np.sqrt(points["variance"]) * self._scale.value
        self.settled.append(
            Settled(self.segment, self.rig, self._numbers[steps], self._times[steps], tracks, detections)
        )
        self._stored = end

    def _rows(self, points: np.ndarray, position: str, kind: np.dtype) -> np.ndarray:
        """The columns that tracks and detections share."""
        rows, steps = np.zeros(len(points), kind), points["step"] % RING
        rows["frame"], rows["t"], rows["segment"] = (
            self._numbers[steps],
            self._times[steps],
            self.segment.index,
        )
        rows["z"], rows["brightness"], rows["size"] = (
            np.nan,
            points["peak"],
            points["size"] * self._scale.value,
        )
        for name, values in zip("xyz", self._locate(points[position]).T, strict=False):
            rows[name] = values
        return rows
