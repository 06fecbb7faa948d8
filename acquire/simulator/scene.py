"""What the simulator films. Lengths are in millimetres unless a field says pixels; times in seconds."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator

from ...proto.frames import MAX_POINTS

Share = Annotated[float, Field(ge=0, le=1)]
Extent = Annotated[int, Field(ge=64, le=4096)]
Span = tuple[float, float]


class Scene(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """The default is 15 glowing particles in a recirculating flame, with a mirror on the right."""

    seed: NonNegativeInt = 0
    particles: Annotated[int, Field(ge=0, le=MAX_POINTS)] = 15
    size: tuple[Extent, Extent] = (480, 360)
    """Width and height. The flame fills any size, so the scale follows: 0.22 mm/px at 480 x 360."""
    fps: Annotated[float, Field(ge=1)] = 210.0

    motion: Literal["flame", "brownian", "vortex", "wand", "board"] = "flame"
    speed: Annotated[float, Field(gt=0, le=100)] = 1.0
    """Multiplies smooth motion. At 1, the flame's fastest particles move about 4 of 480 pixels a frame."""
    step: NonNegativeFloat = 1.0
    """The rms Brownian step on each axis, in pixels a frame."""
    drift: tuple[float, float] = (0.0, 0.0)
    """Of Brownian particles without a mirror, in columns and rows a frame."""

    mirror: bool = True
    side: Literal["right", "left", "above", "below"] = "right"
    mirror_angle: Annotated[float, Field(ge=20, le=70)] = 45.0
    """Degrees between the mirror's surface and the optical axis."""
    roll: float = 1.0
    """Degrees by which the flame and mirror appear turned clockwise."""
    distance: Annotated[float, Field(ge=120)] = 420.0
    """From the camera to the flame."""
    crop_offset: tuple[float, float] = (0.0, 0.0)
    """From the picture's centre to the optical axis, in pixels."""
    distortion: Annotated[float, Field(ge=-0.1, le=0.1)] = 0.0
    """The share by which the lens moves the picture's corners outward; negative for a barrel."""
    knock_at: float | None = None
    knocked: Literal["mirror", "camera"] = "mirror"
    knock_degrees: float = 0.5

    lifetime: Annotated[float, Field(ge=1.5)] | None = None
    """About how long a particle stays before it falls out and another enters."""
    sticking: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    """The share of particles that join another for good, between seconds 1 and 4."""
    hiding: Share = 0.0
    """The share of its time that each particle is hidden in one view, in spells of 0.15 s."""
    width: PositiveFloat = 2.6
    """A typical spot's full width at half maximum, in pixels."""
    grow_to: PositiveFloat | None = None
    """The width that the largest spot reaches after 5 s; the others grow less."""
    elongation: Annotated[float, Field(ge=1)] = 1.0
    """The ratio of a tumbling spot's axes."""
    brightness: PositiveFloat = 1.0
    """Above about 1.2, the brightest spots saturate."""
    dark: bool = False
    """Dark particles on a bright ground."""
    second_reflection: Share = 0.0
    """The strength of the reflection from the glass in front of the silver."""

    exposure: Share = 0.5
    """The share of a frame's time for which the shutter is open."""
    readout: Share = 0.0
    """A rolling shutter: the share of a frame's time between the first row and the last."""
    bits: Annotated[int, Field(ge=8, le=16)] = 8
    noise: NonNegativeFloat = 1.0
    """Multiplies shot and read noise."""
    glow: NonNegativeFloat = 48.0
    """The flame's own light at its brightest, out of 255."""
    flicker: Share = 0.25
    """Of the glow, at 11 Hz."""
    lamp_flicker: Share = 0.0
    """Of the whole picture, at 100 Hz."""
    hot_pixels: NonNegativeInt = 6
    dirt: NonNegativeInt = 0
    """Specks on the mirror, which shine and dim what passes behind them."""
    burner: bool = False
    dropped: Annotated[float, Field(ge=0, le=0.9)] = 0.0
    """The share of frames that are lost."""
    empty: Span | None = None
    """From when to when no particle shines."""
    overexposed: Span | None = None
    """From when to when the picture is white."""

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.mirror and (self.motion == "vortex" or any(self.drift)):
            raise ValueError("a vortex flow or a drift is filmed with mirror=False")
        if self.motion == "wand" and self.particles != 2:
            raise ValueError("a wand has particles=2")
        return self

    @classmethod
    def named(cls, name: str, **changes: Any) -> Self:
        """One of `SCENES`, with any other settings."""
        return cls(**SCENES[name] | changes)


_PLAIN = {"glow": 0, "exposure": 0}
_SINGLE_VIEW = _PLAIN | {"mirror": False, "particles": 200}

# The flame, with one thing wrong in each.
HARDSHIPS: dict[str, dict[str, Any]] = {
    "turnover": {"lifetime": 3},
    "sticking": {"sticking": 0.2},
    "hiding": {"hiding": 0.1},
    "growing": {"width": 2, "grow_to": 30},
    "elongated": {"width": 4, "elongation": 2.5},
    "saturated": {"brightness": 4},
    "streaks": {"speed": 2.5, "exposure": 1},
    "fast": {"speed": 2.5, "exposure": 0.2},
    "dropped frames": {"dropped": 0.1},
    "empty view": {"empty": (2, 2.5)},
    "overexposed": {"overexposed": (2, 2.1)},
    "empty start": {"empty": (0, 1.5)},
    "hot pixels": {"hot_pixels": 200},
    "dirt": {"dirt": 20},
    "burner": {"burner": True},
    "flicker": {"flicker": 0.6, "lamp_flicker": 0.15},
    "12 bits": {"bits": 12},
    "16 bits": {"bits": 16},
    "dark": {"dark": True, "glow": 0},
    "second reflection": {"second_reflection": 0.12},
    "rolling shutter": {"readout": 0.9},
    "off-centre crop": {"crop_offset": (60, -45)},
    "distortion": {"distortion": -0.03},
    "mirror left": {"side": "left"},
    "mirror above": {"side": "above"},
    "mirror below": {"side": "below"},
    "rolled": {"roll": 12},
    "mirror at 38": {"mirror_angle": 38},
    "knocked mirror": {"knock_at": 2.5},
    "knocked camera": {"knock_at": 2.5, "knocked": "camera"},
}

SCENES: dict[str, dict[str, Any]] = HARDSHIPS | {
    "flame": {},
    "brownian cloud": _PLAIN | {"motion": "brownian", "particles": 40},
    "brownian": _SINGLE_VIEW | {"motion": "brownian"},
    "drift": _SINGLE_VIEW | {"motion": "brownian", "step": 0, "drift": (1.5, -0.6)},
    "vortex": _SINGLE_VIEW | {"motion": "vortex", "particles": 1000, "exposure": 0.5},
    "wand": _PLAIN | {"motion": "wand", "particles": 2, "width": 5, "fps": 30},
    "board": _PLAIN | {"motion": "board", "particles": 0, "size": (960, 720), "fps": 10},
}
