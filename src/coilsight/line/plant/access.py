"""What every link to another machine shares: where loopback ends, and how a password is kept."""

import ipaddress
from typing import Self

from pydantic import Field, model_validator

from coilsight.errors import InputError
from coilsight.files import read_text
from coilsight.limits import MAX_SETTINGS_BYTES
from coilsight.line.sources.protocol import FilePath, Section


def is_loopback(host: str) -> bool:
    """Whether a host is surely this machine. No name is looked up."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Login(Section):
    """A section with credentials. The password has a file of its own, so that the line's file can be shared."""

    user: str | None = Field(default=None, min_length=1)
    password_file: FilePath | None = None

    @model_validator(mode="after")
    def _has_user(self) -> Self:
        if self.password_file and not self.user:
            raise ValueError("password_file needs its user")
        return self

    def read_password(self) -> str | None:
        """The one line of `password_file`, without the spaces around it."""
        if self.password_file is None:
            return None
        lines = read_text(self.password_file, max_bytes=MAX_SETTINGS_BYTES).strip().splitlines()
        if len(lines) != 1:
            raise InputError(f"{self.password_file} has {len(lines)} lines; it must hold the password alone")
        return lines[0]
