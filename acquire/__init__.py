"""Where frames come from: cameras, recordings and the simulator. Each is a `Source`."""

from typing import TYPE_CHECKING

from ..proto.lazy import exports

if TYPE_CHECKING:
    from .cameras import open_camera
    from .replay import open_replay
    from .simulator import Scene, Simulation
    from .source import Source

__all__ = ["Scene", "Simulation", "Source", "open_camera", "open_replay"]
__getattr__ = exports(
    __name__,
    {
        "Scene": "simulator",
        "Simulation": "simulator",
        "Source": "source",
        "open_camera": "cameras",
        "open_replay": "replay",
    },
)
