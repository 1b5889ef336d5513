"""Who may use the station: loopback or credentials, and never another site's page."""

import base64
import binascii
import hashlib
import hmac
import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from coilsight.errors import InputError
from coilsight.files import PathLike, read_text
from coilsight.limits import MAX_SETTINGS_BYTES
from coilsight.line.plant.access import is_loopback

MAX_BODY_BYTES = 64 << 10
LEAST_PASSWORD = 10

_PASSWORD_HASH = re.compile(r"\$(apr1|2[aby]|[156y]|argon2id?)\$|\{SHA\}")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


def read_users(path: PathLike) -> dict[str, str]:
    """Passwords by name, from lines of `name:password`. Blank lines and those that start with # are passed over."""
    users: dict[str, str] = {}
    for number, line in enumerate(read_text(path, max_bytes=MAX_SETTINGS_BYTES).splitlines(), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        name, _, password = (part.strip() for part in line.partition(":"))
        if fault := _fault(name, password, users):
            raise InputError(f"{path}, line {number}: {fault}")
        users[name] = password
    if not users:
        raise InputError(f"{path} names no user; write a line name:password for each")
    return users


def _fault(name: str, password: str, users: Mapping[str, str]) -> str | None:
    """What is wrong with a line of the users file, in words that never show its password."""
    if not name or len(password) < LEAST_PASSWORD:
        return f"write name:password, with a password of at least {LEAST_PASSWORD} characters"
    if name in users:
        return f"'{name}' is listed twice; keep one line of name:password"
    if name.startswith('"'):
        return "write name:password without quotes"
    if _PASSWORD_HASH.match(password):
        return "this is a password's hash, as htpasswd writes it; write the password itself"
    if re.search(r"\s#", password):
        return "a comment would become part of the password; give it a line of its own"
    return None


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


@dataclass(frozen=True)
class Access:
    """The address to listen on, the further `names` by which browsers may call it, and the users' passwords."""

    host: str = "127.0.0.1"
    names: tuple[str, ...] = ()
    users: Mapping[str, str] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if not self.users and (not self.is_local or self.names):
            raise InputError(
                f"other machines could reach a station at '{(*self.names, self.host)[0]}', so it needs "
                "credentials; give --users FILE, with a line name:password for each user"
            )

    @property
    def is_local(self) -> bool:
        return is_loopback(self.host)

    def answers_to(self, host: str) -> bool:
        """Whether a Host header is ours. Another site can point its own name at us, but has no bare address."""
        try:
            parts = urlsplit(f"//{host}")
        except ValueError:
            return False
        if parts.netloc != host or "@" in host or not (name := parts.hostname):
            return False
        known = is_loopback(name) or name in map(str.lower, (self.host, *self.names))
        return known or (not self.is_local and _address(name) is not None)

    def user(self, authorization: str) -> str | None:
        """The user whom a Basic Authorization header proves."""
        scheme, _, encoded = authorization.partition(" ")
        try:
            name, _, password = base64.b64decode(encoded).decode().partition(":")
        except (binascii.Error, ValueError):
            return None
        given, right = (
            hashlib.sha256(text.encode()).digest() for text in (password, self.users.get(name, ""))
        )
        return (
            name
            if hmac.compare_digest(given, right) and name in self.users and scheme.lower() == "basic"
            else None
        )


class Guard:
    """Middleware that refuses what `Access` does not allow, and puts the user's name in `scope["user"]`."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                sent = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    sent.setdefault(name, value)
            await send(message)

        headers = Headers(scope=scope)
        scope["user"] = self._access.user(headers.get("authorization", ""))
        await (self._refusal(scope, headers) or self._app)(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope, headers: Headers) -> JSONResponse | None:
        host, reads = headers.get("host", ""), scope.get("method") in ("GET", "HEAD")
        if not self._access.answers_to(host):
            return _refuse(421, "the station does not answer to this host name; add it with --name")
        from_elsewhere = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        from_elsewhere |= headers.get("origin", f"//{host}").partition("//")[2].lower() != host.lower()
        follows_link = reads and headers.get("sec-fetch-dest") == "document"
        if from_elsewhere and not follows_link:
            return _refuse(403, "pages of other sites may not use the station")
        if self._access.users and scope["user"] is None:
            return _refuse(
                401,
                "give a name and password",
                {"WWW-Authenticate": 'Basic realm="coilsight", charset="UTF-8"'},
            )
        if reads:
            return None
        # No form can send JSON, and a script must ask first, so this also stops browsers that name no origin.
        if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            return _refuse(415, "send JSON, with the header Content-Type: application/json")
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return _refuse(413, f"send at most {MAX_BODY_BYTES:,} bytes, with their Content-Length")
        return None


def _refuse(status: int, cause: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"error": cause}, status, headers)
