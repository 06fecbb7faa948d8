"""Finding the rig: from particles, a checkerboard or a wand."""

from typing import TYPE_CHECKING

from ...proto.lazy import exports

if TYPE_CHECKING:
    from .board import calibrate_from_board
    from .footage import PARTICLE_FRAMES, WAND_FRAMES, calibrate_from_first, follow_spots
    from .picture import draw_residuals
    from .wand import calibrate_from_wand

from .particles import calibrate_from_particles, find_mirror
from .result import Calibration, with_axis
from .tracklets import Trails

__all__ = [
    "PARTICLE_FRAMES",
    "WAND_FRAMES",
    "Calibration",
    "Trails",
    "calibrate_from_board",
    "calibrate_from_first",
    "calibrate_from_particles",
    "calibrate_from_wand",
    "draw_residuals",
    "find_mirror",
    "follow_spots",
    "with_axis",
]
# The live tracker needs none of these, nor the OpenCV and SciPy that they import.
__getattr__ = exports(
    __name__,
    dict.fromkeys(("PARTICLE_FRAMES", "WAND_FRAMES", "calibrate_from_first", "follow_spots"), "footage")
    | {"calibrate_from_board": "board", "calibrate_from_wand": "wand", "draw_residuals": "picture"},
)
