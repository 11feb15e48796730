"""The `[connectors]` table of a station's TOML. Importing this needs none of the optional libraries."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from rakelight.core.config import LocalPath, Section
from rakelight.line.connectors.names import NamePattern

Port = Annotated[int, Field(ge=1, le=65535)]


class FolderConfig(Section):
    """A folder into which a camera or an FTP server drops photos."""

    path: LocalPath
    pattern: str | None = None
    view: str | None = None
    settle_ms: int = Field(500, ge=20)
    give_up_s: float = Field(30, gt=0)

    @field_validator("pattern")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        NamePattern(pattern)
        return pattern


class CameraConfig(Section):
    """One camera. Exactly one of `basler`, `device`, `stream` and `video` says which."""

    basler: str | None = None
    """A serial number, or "any" where only one camera is attached."""
    device: Annotated[int, Field(ge=0)] | str | None = None
    stream: str | None = None
    video: LocalPath | None = None
    features: LocalPath | None = None
    """A .pfs file saved from the pylon Viewer."""
    size: tuple[Annotated[int, Field(gt=0)], Annotated[int, Field(gt=0)]] | None = None
    latency_ms: int | None = Field(None, ge=0)
    timeout_ms: int = Field(1000, ge=10)
    allow_identical: bool = False

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(source is not None for source in (self.basler, self.device, self.stream, self.video)) != 1:
            raise ValueError("give exactly one of basler, device, stream and video")
        if self.features and self.basler is None:
            raise ValueError("features is for a Basler camera")
        if self.size and self.device is None:
            raise ValueError("size is for a USB device")
        if self.stream and self.latency_ms is None:
            raise ValueError("a stream needs latency_ms: the longest that a frame takes to arrive")
        if (self.latency_ms or 0) >= self.timeout_ms:
            raise ValueError("timeout_ms must be longer than latency_ms")
        return self


class ModbusConfig(Section):
    """The Modbus TCP server that the PLC talks to."""

    host: str = "127.0.0.1"
    port: Port = 5020
    allow: tuple[str, ...] = ()
    deadline_ms: int = Field(2000, ge=10)
    products: dict[Annotated[int, Field(ge=1, le=65535)], str] = Field(default_factory=dict)
    word_order: Literal["high-first", "low-first"] = "high-first"


class MqttConfig(Section):
    """The broker that receives records and alarms."""

    host: str = Field(min_length=1)
    port: Port | None = None
    topic: str = Field("rakelight", pattern=r"^[^#+\x00]+$")
    username: str | None = None
    password_file: LocalPath | None = None
    tls: bool = False
    ca_file: LocalPath | None = None


class Connectors(Section):
    """Everything that joins a station to the plant."""

    folders: tuple[FolderConfig, ...] = ()
    cameras: dict[str, CameraConfig] = Field(default_factory=dict)
    """By the view that each takes."""
    modbus: ModbusConfig | None = None
    mqtt: MqttConfig | None = None
