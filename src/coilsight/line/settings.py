"""The line's TOML file. See docs/line.md."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from coilsight.files import PathLike
from coilsight.geometry import PixelSize
from coilsight.io.toml import read_toml
from coilsight.line.plant.settings import MqttSettings, PlcSettings, PylonSettings, ServerSettings
from coilsight.line.records import Action
from coilsight.line.sources.folder import FolderSettings
from coilsight.line.sources.function import FunctionSettings
from coilsight.line.sources.protocol import FOLDER, FilePath, Mounting, Section, Side, beside_file
from coilsight.line.sources.replay import ReplaySettings
from coilsight.line.sources.simulator import SimulatorSettings
from coilsight.schema import name_key

SourceSettings = Annotated[
    SimulatorSettings | ReplaySettings | FolderSettings | FunctionSettings | PylonSettings,
    Field(discriminator="kind"),
]
"""Each kind has a method `open(camera: Mounting) -> Source`."""


class CameraSettings(Section):
    """One camera. The side `both` is a back-lit view."""

    name: str = Field(min_length=1)
    side: Side
    pixel_mm: Annotated[PixelSize, BeforeValidator(PixelSize.of)]
    source: SourceSettings | None = None
    offset_m: float = Field(default=0, ge=0)
    cross_mm: float = 0
    mirrored: bool = False
    bits: int | None = Field(default=None, ge=8, le=16, validate_default=True)
    calibration: FilePath | None = None
    buffer_mb: float = Field(default=256, gt=0)

    @field_validator("side", mode="before")
    @classmethod
    def _backlit(cls, side: Any) -> Any:
        key = name_key(side) if isinstance(side, str) else side
        return "both" if key in ("backlit", "back-lit") else key

    @field_validator("bits")
    @classmethod
    def _of_format(cls, bits: int | None, info: ValidationInfo) -> int | None:
        source = info.data.get("source")
        if not (isinstance(source, PylonSettings) and source.bits):
            return bits
        if bits not in (None, source.bits):
            raise ValueError(f"{source.pixel_format} has {source.bits} bits, not {bits}")
        return source.bits

    @property
    def mounting(self) -> Mounting:
        return Mounting(self.name, self.side, self.pixel_mm, self.offset_m)


class Step(Section):
    """An action for the defects that reach all of the given least values."""

    action: Action | Literal["ignore"]
    length_mm: float = Field(default=0, ge=0)
    width_mm: float = Field(default=0, ge=0)
    area_mm2: float = Field(default=0, ge=0)
    contrast: float = Field(default=0, ge=0)
    confidence: float = Field(default=0, ge=0, le=1)


def _as_steps(value: Any) -> Any:
    return [
        {"action": step} if isinstance(step, str) else step
        for step in (value if isinstance(value, list | tuple) else [value])
    ]


Steps = Annotated[tuple[Step, ...], BeforeValidator(_as_steps), Field(min_length=1)]


class AlarmSettings(Section):
    """What calls for which action."""

    mill_m: float | None = Field(default=None, gt=0)
    actions: dict[str, Steps] = Field(default_factory=dict)
    unlisted: Action = "slow_down"
    unclassified: Steps = (
        Step(action="open_stands", area_mm2=400, contrast=0.3),
        Step(action="slow_down", area_mm2=100, contrast=0.15),
        Step(action="slow_down", length_mm=200),
        Step(action="note", area_mm2=25, contrast=0.1),
    )
    join_m: float = Field(default=2, ge=0)
    join_mm: float = Field(default=25, ge=0)
    blind: Action = "slow_down"
    blind_m: float = Field(default=1, gt=0)
    blind_s: float = Field(default=1, gt=0)
    spec: Action = "note"
    roll: Action = "note"

    @field_validator("actions")
    @classmethod
    def _by_key(cls, actions: dict[str, Steps]) -> dict[str, Steps]:
        if twice := [name for name, count in Counter(map(name_key, actions)).items() if count > 1]:
            raise ValueError(f"the class '{twice[0]}' is listed twice")
        return {name_key(name): steps for name, steps in actions.items()}


class MarkingSettings(Section):
    """Photographs of coil markings that appear in a folder name the running coil."""

    path: FilePath
    patterns: tuple[str, ...] = Field(min_length=1)
    model: FilePath | None = None


class LineSettings(Section):
    """A whole line."""

    name: str = "Line"
    database: str | None = None
    model: FilePath | None = None
    spec: FilePath | None = None
    threshold: float | None = Field(default=None, ge=0)
    stale_s: float = Field(default=3, gt=0)
    weld_within_m: float = Field(default=100, gt=0)
    max_coil_m: float = Field(default=50_000, gt=0)
    cameras: tuple[CameraSettings, ...] = Field(min_length=1, max_length=64)
    alarms: AlarmSettings = AlarmSettings()
    marking: MarkingSettings | None = None
    plc: PlcSettings | None = None
    opcua: ServerSettings | None = None
    mqtt: MqttSettings | None = None

    @property
    def sides(self) -> str | None:
        """What the coil table says was inspected. A back-lit camera sees neither surface."""
        lit = {camera.side for camera in self.cameras} - {"both"}
        return "both" if len(lit) > 1 else next(iter(lit), None)

    @property
    def pixel_aspects(self) -> dict[str, float]:
        """For each camera, a pixel's size across the strip over its size along it."""
        return {each.name: each.pixel_mm.across_mm / each.pixel_mm.along_mm for each in self.cameras}

    @field_validator("database")
    @classmethod
    def _file_beside(cls, database: str | None) -> str | None:
        return database if database is None or "://" in database else str(beside_file(Path(database)))

    @model_validator(mode="after")
    def _consistent(self) -> "LineSettings":
        names = Counter(camera.name for camera in self.cameras)
        if twice := [name for name, count in names.items() if count > 1]:
            raise ValueError(f"two cameras are named '{twice[0]}'")
        places = Counter((camera.side, camera.cross_mm) for camera in self.cameras)
        if shared := [side for (side, _), count in places.items() if count > 1]:
            raise ValueError(f"the cameras of the side '{shared[0]}' each need their own cross_mm")
        furthest = max(camera.offset_m for camera in self.cameras)
        if self.alarms.mill_m is not None and self.alarms.mill_m <= furthest:
            raise ValueError(f"mill_m ({self.alarms.mill_m:g}) must lie beyond every offset_m ({furthest:g})")
        return self


def read_line(path: PathLike) -> LineSettings:
    """Read a line's TOML file. Paths in it are relative to its folder."""
    before = FOLDER.set(Path(path).absolute().parent)
    try:
        return read_toml(path, LineSettings)
    finally:
        FOLDER.reset(before)
