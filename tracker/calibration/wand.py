"""A wand: two small spots a known distance apart, waved through the space that both views see."""

import math

import numpy as np

from ...proto.errors import EmberlineError
from ...proto.units import Length
from .pairing import pair_views
from .pencil import Pencil, PencilFit
from .result import Calibration
from .target import calibrate_from_target
from .tracklets import Trails

FEWEST_POSES, MOST_POSES = 20, 1000
NEW_POSE = 3.0  # pixels that the ends must have moved
LEAST_TRAVEL = 10.0  # pixels; a spot that never goes further is dirt
MOST_SPOTS = 8  # in a frame that is used


def calibrate_from_wand(trails: Trails, image_size: tuple[int, int], length: Length) -> Calibration:
    """From the 2D tracks of the wand's ends in both views."""
    pairing = pair_views(trails, Pencil.blank(image_size))
    poses = _poses(trails, pairing.fit) if pairing else []
    if len(poses) < FEWEST_POSES:
        raise EmberlineError(
            f"Both ends of the wand were seen in both views in {len(poses)} poses, and {FEWEST_POSES} are "
            "needed: film two small bright ends on a dark ground, with nothing else moving, and wave slowly."
        )
    shape = np.array([[0, 0, 0], [length.value, 0, 0]])
    chosen = np.array(poses[:: math.ceil(len(poses) / MOST_POSES)])
    return calibrate_from_target(chosen, shape, image_size, length.unit, "wand")


def _poses(trails: Trails, fit: PencilFit) -> list[np.ndarray]:
    poses = []
    for spots in trails.by_frame(LEAST_TRAVEL):
        pose = _ends(spots, fit.pencil, max(5 * fit.noise, 1))
        if pose is not None and (not poses or np.linalg.norm(pose - poses[-1]) > NEW_POSE):
            poses.append(pose)
    return poses


def _ends(spots: np.ndarray, pencil: Pencil, tolerance: float) -> np.ndarray | None:
    """(2 ends, 2 views, 2), if these spots make just two pairs and leave no doubt about which."""
    if not 4 <= len(spots) <= MOST_SPOTS:
        return None
    pairs = np.transpose(np.triu_indices(len(spots), 1))
    pairs = pairs[abs(pencil.misses(spots[pairs])) < tolerance]
    if len(pairs) != 2 or len(np.unique(pairs)) != 4:
        return None
    return pencil.direct_first(spots[pairs])
