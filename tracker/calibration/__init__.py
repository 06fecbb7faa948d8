"""Finding the rig: from particles, a checkerboard or a wand."""

from .particles import Calibration, find_mirror

__all__ = ["Calibration", "find_mirror"]
