"""A seeded camera that films known particles: `Simulation(Scene(...))`."""

from .scene import HARDSHIPS, SCENES, Scene
from .simulation import Simulation

__all__ = ["HARDSHIPS", "SCENES", "Scene", "Simulation"]
