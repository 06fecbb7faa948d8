"""Calibrating from frames: following their spots in 2D, and handing the tracks to the right method."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from ...proto.errors import EmberlineError
from ...proto.frames import Frame
from .. import Tracker
from .particles import calibrate_from_particles
from .result import Calibration
from .tracklets import Trails

PARTICLE_FRAMES = 1200  # that are fitted at once
WAND_FRAMES = 12_000


def follow_spots(
    frames: Iterable[Frame], fps: float, mask: np.ndarray | None, stretch: int
) -> Iterator[Trails]:
    """The 2D tracks of each `stretch` of frames in turn."""
    tracker = Tracker(fps=fps, scale=None, rig=None, single_view=True, mask=mask)

    def rows(frame: Frame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        tracks = tracker.step(frame)
        tracker.collect()  # or the tracker would keep it all
        seen = tracks.views > 0
        return np.full(seen.sum(), frame.number), tracks.particle[seen], tracks.pixels[seen, 0]

    steps = map(rows, frames)
    while batch := list(islice(steps, stretch)):
        yield Trails(*map(np.concatenate, zip(*batch, strict=True)))


def calibrate_from_first(
    stretches: Iterable[Trails], image_size: tuple[int, int], **known: Any
) -> Calibration:
    """From the first stretch that fixes the rig; `known` is as for `calibrate_from_particles`."""
    for trails in stretches:
        if found := calibrate_from_particles(trails, image_size, **known):
            return found
    raise EmberlineError(
        "No mirror was found: film at least two moving particles for a second or more, each seen both "
        "directly and in the mirror, or use --board or --wand."
    )
