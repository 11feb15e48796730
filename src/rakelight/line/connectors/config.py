"""The `[connectors]` table of a station's TOML. Importing this needs none of the optional libraries."""

from ipaddress import IPv4Address, IPv4Network
from itertools import permutations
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
    move_to: LocalPath | None = None
    settle_ms: int = Field(500, ge=20)
    give_up_s: float = Field(30, gt=0)

    @field_validator("pattern")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        NamePattern(pattern)
        return pattern


class CameraConfig(Section):
    """One camera. Exactly one of `basler`, `device`, `stream` and `video` says which."""

    basler: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None
    """A serial number, or "any" where only one camera is attached."""
    device: int | str | None = Field(None, union_mode="left_to_right")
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

    host: IPv4Address = IPv4Address("127.0.0.1")
    port: Port = 5020
    allow: tuple[IPv4Network, ...] = ()
    deadline_ms: int = Field(2000, ge=10)
    word_order: Literal["high-first", "low-first"] = "high-first"

    @model_validator(mode="after")
    def _names_its_plc(self) -> Self:
        if not self.host.is_loopback and not self.allow:
            raise ValueError('Modbus has no sign-in, so name the PLC\'s address: allow = ["192.168.0.10"]')
        return self


class MqttConfig(Section):
    """The broker that receives records and alarms."""

    host: str = Field(min_length=1)
    port: Port | None = None
    topic: str = Field("rakelight", pattern=r"^[^#+\x00]+$")
    username: str | None = None
    password_file: LocalPath | None = None
    tls: bool = False
    ca_file: LocalPath | None = None

    @model_validator(mode="after")
    def _nothing_ignored(self) -> Self:
        if "/" in self.host or self.host.count(":") == 1:
            raise ValueError("host is the broker's name or address alone; give port and tls apart")
        if self.ca_file and not self.tls:
            raise ValueError("ca_file needs tls = true")
        if self.password_file and not self.username:
            raise ValueError("password_file needs a username")
        return self


class Connectors(Section):
    """Everything that joins a station to the plant."""

    folders: tuple[FolderConfig, ...] = ()
    cameras: dict[str, CameraConfig] = Field(default_factory=dict)
    """By the view that each takes."""
    modbus: ModbusConfig | None = None
    mqtt: MqttConfig | None = None

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.modbus and not self.cameras:
            raise ValueError("a PLC's trigger needs a camera: add a [connectors.cameras.VIEW] table")
        watched = [folder.path.resolve() for folder in self.folders]
        if any(one.is_relative_to(other) for one, other in permutations(watched, 2)):
            raise ValueError("one watched folder lies in another, so its photos would be inspected twice")
        for moved in (folder.move_to.resolve() for folder in self.folders if folder.move_to):
            if any(path.is_relative_to(moved) or moved.is_relative_to(path) for path in watched):
                raise ValueError("move_to must lie apart from the watched folders")
        return self
