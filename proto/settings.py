"""The settings of one pipeline: the options of `acquire`, which a TOML file may hold as well."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, ValidationError, field_validator, model_validator

from .errors import EmberlineError
from .files import explain
from .units import Length

DataStage = Literal["source", "tracker", "infer"]
DATA_STAGES: tuple[DataStage, ...] = ("source", "tracker", "infer")
MAX_SETTINGS_BYTES = 1 << 20
_PATHS = ("replay", "out", "rig", "mask", "model", "keys")

Positive = Annotated[float, Field(gt=0)]


class Settings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True):
    """Each field is the option of its name; `acquire --help` describes them."""

    camera: str | None = None
    replay: Path | None = None
    simulate: bool = False
    fps: Positive | None = None
    duration: Positive | None = None
    realtime: bool = False
    size: str | None = None
    exposure_ms: Positive | None = None
    gain: float | None = None
    pixel_format: str | None = None
    particles: Annotated[int, Field(ge=0, le=10_000)] | None = None
    seed: Annotated[int, Field(ge=0, lt=1 << 32)] | None = None

    scale: str | None = None
    mirror_angle: Annotated[float, Field(ge=10, le=80)] = 45.0
    rig: Path | None = None
    single_view: bool = False
    mask: Path | None = None
    window: Annotated[float, Field(gt=0, le=60)] = 1.0

    out: Path | None = None
    record: bool | None = None
    preview: bool = False
    model: Path | None = None
    dashboard: bool = True
    port: Annotated[int, Field(ge=0, lt=1 << 16)] = 0

    telemetry: str | None = None
    generator_endpoint: str | None = None
    stages: tuple[DataStage, ...] = DATA_STAGES
    frames_endpoint: str | None = None
    points_endpoint: str | None = None
    keys: Path | None = None

    @property
    def live(self) -> bool:
        """Whether frames come at their own pace."""
        return self.replay is None or self.realtime

    @property
    def records(self) -> bool:
        return not self.preview and (self.camera is not None if self.record is None else self.record)

    @property
    def frame_size(self) -> tuple[int, int] | None:
        if self.size is None:
            return None
        width, height = self.size.split("x")
        return int(width), int(height)

    @field_validator("scale")
    @classmethod
    def _readable_scale(cls, scale: str | None) -> str | None:
        if scale is not None:
            Length.parse(scale)
        return scale

    @field_validator("size")
    @classmethod
    def _readable_size(cls, size: str | None) -> str | None:
        if size is None:
            return None
        if not (match := re.fullmatch(r"\s*([1-9]\d*)\s*[xX×]\s*([1-9]\d*)\s*", size)):
            raise ValueError("write the width and height in pixels, as in 640x480")
        return f"{match[1]}x{match[2]}"

    @field_validator(*_PATHS)
    @classmethod
    def _storable_name(cls, path: Path | None) -> Path | None:
        if path and re.search("[\ud800-\udfff]", str(path.absolute())):
            raise ValueError("the name is not UTF-8, so rename the file or its folder")
        return path

    @field_validator("stages", mode="before")
    @classmethod
    def _listed_stages(cls, stages: Any) -> Any:
        return stages.lower().replace(",", " ").split() if isinstance(stages, str) else stages

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        sources = (self.camera is not None) + (self.replay is not None) + self.simulate
        source, tracker, infer = (stage in self.stages for stage in DATA_STAGES)
        camera_options = (self.exposure_ms, self.gain, self.pixel_format)
        faults = {
            "name at least one stage: source, tracker or infer": not self.stages,
            "give exactly one source: --camera 0, --replay PATH or --simulate": source and sources != 1,
            "the source runs elsewhere, so leave out --camera, --replay and --simulate": sources
            and not source,
            "source and tracker run apart, so give both the same --frames-endpoint": (
                source != tracker and not self.frames_endpoint
            ),
            "infer runs apart from the tracker, so give both the same --points-endpoint": (
                infer and not tracker and not self.points_endpoint
            ),
            "--rig tracks in 3D and --single-view in 2D: give one of them": self.rig and self.single_view,
            "--preview stores nothing: leave out --out and --record": self.preview
            and (self.out or self.record),
            "--exposure-ms, --gain and --pixel-format go with --camera": (
                self.camera is None and any(option is not None for option in camera_options)
            ),
            "--size goes with --camera or --simulate": self.size and self.replay,
            "--particles and --seed go with --simulate": (
                not self.simulate and (self.particles, self.seed) != (None, None)
            ),
            "--generator-endpoint goes with --model": self.generator_endpoint and not self.model,
        }
        for remedy, at_fault in faults.items():
            if at_fault:
                raise ValueError(remedy)
        return self


def resolve(options: dict[str, Any], config: Path | None = None) -> Settings:
    """Settings from a file, if there is one, overridden by the options that are not None."""
    given = {name: value for name, value in options.items() if value is not None}
    try:
        return Settings.model_validate({**(_read(config) if config else {}), **given})
    except ValidationError as error:
        raise EmberlineError(explain(error, Settings)) from error


def _read(config: Path) -> dict[str, Any]:
    if config.stat().st_size > MAX_SETTINGS_BYTES:
        raise EmberlineError(f"{config} is over 1 MB, too large for settings: name a TOML file.")
    try:
        written = tomllib.loads(config.read_text("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise EmberlineError(
            f'{config} is not TOML ({error}): save it as UTF-8, with lines such as scale = "0.22mm/px".'
        ) from error
    settings = {name.lower().replace("-", "_"): value for name, value in written.items()}
    if len(settings) < len(written):
        raise EmberlineError(f"{config} gives one setting twice, in different spellings: keep one.")
    for name in _PATHS:
        if isinstance(settings.get(name), str):
            settings[name] = config.parent / Path(settings[name]).expanduser()
    return settings
