"""Detection, calibration and tracking: `track(frames, fps=...)` for a clip, `Tracker` for a stream."""

from typing import TYPE_CHECKING

from ..proto.lazy import exports

if TYPE_CHECKING:
    from .engine import Settled
    from .tracker import Tracker, track, warm_up

__all__ = ["Settled", "Tracker", "track", "warm_up"]
__getattr__ = exports(
    __name__, {"Settled": "engine", "Tracker": "tracker", "track": "tracker", "warm_up": "tracker"}
)
