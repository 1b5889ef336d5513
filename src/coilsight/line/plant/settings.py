"""The plant's sections of the line's TOML file. See docs/cameras.md, docs/opcua.md and docs/mqtt.md."""

from collections import Counter
from ipaddress import IPv4Address
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, field_validator, model_validator

from coilsight.errors import require_extra
from coilsight.line.plant.access import Login, is_loopback
from coilsight.line.plant.outputs import OUTPUTS
from coilsight.line.plant.pixel_formats import LAYOUTS, PixelFormat
from coilsight.line.sources.protocol import FilePath, Mounting, Section, Source

SPEED_UNITS = {"m/s": 1.0, "m/min": 1 / 60, "mm/s": 0.001, "ft/min": 0.3048 / 60}
"""In m/s."""

Port = Annotated[int, Field(ge=1, le=65535)]
Text = Annotated[str, Field(min_length=1)]


class EncoderSettings(Section):
    """A quadrature encoder on the camera's inputs `a` and `b`. A `chunk` sends its count with each frame."""

    a: Text = "Line1"
    b: Text = "Line2"
    chunk: Text | None = None
    ticks_per_row: float = Field(default=1, gt=0)
    wraps_at: int = Field(default=32768, ge=256)


class PylonSettings(Section):
    """A line-scan camera that pylon opens by its address or serial number."""

    kind: Literal["pylon"] = "pylon"
    transport: Literal["gige", "usb", "cxp", "emulated"] = "gige"
    address: IPv4Address | None = None
    serial: Text | None = None
    line_trigger: Text
    encoder: EncoderSettings | None = None
    pixel_format: PixelFormat = "Mono8"
    frame_rows: int = Field(default=256, ge=1, le=65536)
    buffers: int = Field(default=128, ge=2, le=4096)
    features_file: FilePath | None = None
    features: tuple[Text, ...] = ()

    @model_validator(mode="after")
    def _names_one_camera(self) -> Self:
        if self.transport != "gige":
            if self.address or not self.serial:
                raise ValueError(f"the transport '{self.transport}' needs a serial, and takes no address")
        elif self.address is None:
            raise ValueError("a GigE camera needs its address; the network is never searched for one")
        elif self.address.is_unspecified or self.address.is_multicast or self.address.is_reserved:
            raise ValueError(f"the address must be that of one camera, not {self.address}")
        if self.encoder and self.is_free_running:
            raise ValueError("an encoder must trigger the lines; name its output as line_trigger")
        return self

    @property
    def is_free_running(self) -> bool:
        return self.line_trigger.lower() == "off"

    @property
    def bits(self) -> int | None:
        return LAYOUTS[self.pixel_format].bits

    def open(self, camera: Mounting) -> Source:
        """The source for one camera. It connects once the line runs."""
        require_extra("pypylon", "camera", "A camera of the kind 'pylon'")
        from coilsight.line.plant.pylon_source import PylonSource

        return PylonSource(self)


def _endpoint(url: str) -> str:
    parts = urlsplit(url)
    if "@" in parts.netloc:
        raise ValueError("give credentials as user and password_file, not in the URL")
    if parts.scheme != "opc.tcp" or not parts.hostname or not parts.port:
        raise ValueError(f"write it as opc.tcp://HOST:PORT, not '{url}'")
    return url


class Endpoint(Login):
    """One end of an OPC UA connection. With a certificate, all traffic is signed and encrypted."""

    url: Annotated[str, AfterValidator(_endpoint)]
    certificate: FilePath | None = None
    key: FilePath | None = None

    def _check_security(self, *needed: str) -> None:
        """Off loopback all of `needed` and the credentials must be there. On it, all of `needed` or none."""
        if not is_loopback(urlsplit(self.url).hostname or ""):
            needed, reason = (*needed, "user", "password_file"), f"{self.url} is not loopback, so it"
        elif given := [name for name in needed if getattr(self, name)]:
            reason = given[0]
        else:
            return
        if missing := [name for name in needed if not getattr(self, name)]:
            raise ValueError(
                f"{reason} needs {', '.join(missing)} too, for a signed and encrypted connection"
            )


class ServerSettings(Endpoint):
    """`[opcua]`: the line's own server, whose variables can only be read."""

    url: Annotated[str, AfterValidator(_endpoint)] = "opc.tcp://127.0.0.1:4840"

    @model_validator(mode="after")
    def _secure(self) -> Self:
        self._check_security("certificate", "key", *(("user", "password_file") if self.user else ()))
        return self


class PlcSettings(Endpoint):
    """`[plc]`: a PLC's server. The inputs are node IDs; `write` maps the line's outputs to node IDs."""

    plc_certificate: FilePath | None = None
    policy: Literal["Basic256Sha256", "Aes128Sha256RsaOaep", "Aes256Sha256RsaPss"] = "Basic256Sha256"
    coil_id: Text | None = None
    speed: Text | None = None
    speed_unit: Literal["m/s", "m/min", "mm/s", "ft/min"] | None = None
    weld: Text | None = None
    heartbeat: Text | None = None
    period_s: float = Field(default=0.05, ge=0.01, le=1)
    write: dict[str, Text] = Field(default_factory=dict)

    @field_validator("write")
    @classmethod
    def _known(cls, write: dict[str, str]) -> dict[str, str]:
        if unknown := [name for name in write if name not in OUTPUTS]:
            raise ValueError(f"there is no output '{unknown[0]}', only {', '.join(OUTPUTS)}")
        return write

    @model_validator(mode="after")
    def _complete(self) -> Self:
        self._check_security("certificate", "key", "plc_certificate")
        if self.speed and not self.speed_unit:
            raise ValueError(f"speed needs its speed_unit, one of {', '.join(SPEED_UNITS)}")
        if not (self.coil_id or self.speed or self.weld or self.write):
            raise ValueError("name a node as coil_id, speed or weld, or one to write")
        read = filter(None, (self.coil_id, self.speed, self.weld, self.heartbeat))
        for node, uses in Counter([*set(read), *self.write.values()]).items():
            if uses > 1:  # The line would take its own heartbeat for the PLC's.
                raise ValueError(f"the node '{node}' is named twice; each output needs a node of its own")
        return self


class MqttSettings(Login):
    """`[mqtt]`: the broker that gets alarms and coil results."""

    host: Text = "127.0.0.1"
    port: Port | None = None
    topic: Text | None = None
    client_id: Text | None = None
    protocol: Literal["5", "3.1.1"] = "5"
    keepalive_s: int = Field(default=10, ge=1, le=3600)
    tls: bool | None = None
    ca_file: FilePath | None = None
    certificate: FilePath | None = None
    key: FilePath | None = None

    @field_validator("host")
    @classmethod
    def _bare(cls, host: str) -> str:
        if host.count(":") == 1 or set(host) & set("/@ "):
            raise ValueError("give the name or address alone; port, tls and user have keys of their own")
        return host

    @field_validator("topic")
    @classmethod
    def _no_wildcard(cls, topic: str) -> str:
        if set(topic) & set("+#\0") or topic.startswith("$"):
            raise ValueError(f"it cannot hold + or #, or start with $, as '{topic}' does")
        return topic.rstrip("/")

    @model_validator(mode="after")
    def _secure(self) -> Self:
        if self.key and not self.certificate:
            raise ValueError("key needs its certificate")
        if self.tls is False and (self.ca_file or self.certificate):
            raise ValueError("ca_file and certificate cannot be used with tls = false")
        if self.password_file and not self.uses_tls and not is_loopback(self.host):
            raise ValueError(f"the password would go to {self.host} unencrypted; remove tls = false")
        return self

    @property
    def uses_tls(self) -> bool:
        """Unless the file says so: whenever the broker is elsewhere, or a certificate is given."""
        implied = bool(self.ca_file or self.certificate) or not is_loopback(self.host)
        return implied if self.tls is None else self.tls
