"""The line's OPC UA server: the outputs as variables that can only be read."""

import hmac
import os
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from asyncua import Server, ua
from asyncua.crypto.permission_rules import User, UserRole
from asyncua.server.user_managers import UserManager

from coilsight import __version__
from coilsight.errors import InputError
from coilsight.line.plant.identity import read_identity
from coilsight.line.plant.outputs import OUTPUTS, Value
from coilsight.line.plant.settings import ServerSettings

NAMESPACE = "urn:coilsight:outputs"

_TYPES = {
    bool: ua.VariantType.Boolean,
    int: ua.VariantType.Int16,
    float: ua.VariantType.Double,
    str: ua.VariantType.String,
}
_ENCRYPTED = [
    ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt,
    ua.SecurityPolicyType.Aes128Sha256RsaOaep_SignAndEncrypt,
    ua.SecurityPolicyType.Aes256Sha256RsaPss_SignAndEncrypt,
]


class _Doorkeeper(UserManager):
    """Lets readers in. asyncua's own would make anyone who is called `admin` an administrator."""

    def __init__(self, settings: ServerSettings) -> None:
        self._user, self._password = settings.user, settings.read_password() or ""
        self._encrypted = settings.certificate is not None

    def get_user(
        self, iserver: Any, username: str | None = None, password: str | None = None, certificate: Any = None
    ) -> User | None:
        # A plain channel is always open, for listing the endpoints. It has no certificate, and gets no session.
        if self._encrypted and not certificate:
            return None
        matches = hmac.compare_digest((password or "").encode(), self._password.encode())
        return User(role=UserRole.User) if not self._user or (matches and username == self._user) else None


class OutputServer:
    """All methods but the constructor run on one event loop."""

    def __init__(self, settings: ServerSettings, line_name: str) -> None:
        self._settings, self._name = settings, line_name
        self._identity = None
        if settings.certificate and settings.key:
            self._identity = read_identity(settings.certificate, settings.key)
        self._server = Server(user_manager=_Doorkeeper(settings))
        self._nodes: dict[str, ua.NodeId] = {}
        self._shown: dict[str, Value] = {}

    async def start(self) -> None:
        server, settings, identity = self._server, self._settings, self._identity
        await server.init()
        server.set_endpoint(settings.url)
        server.set_server_name(f"coilsight {self._name}")
        await server.set_application_uri(identity.uri if identity else "urn:coilsight")
        about = "urn:coilsight", "coilsight", "coilsight", __version__, __version__
        await server.set_build_info(*about, datetime.now(UTC))
        server.set_security_policy(_ENCRYPTED if identity else [ua.SecurityPolicyType.NoSecurity])
        server.set_identity_tokens([ua.UserNameIdentityToken if settings.user else ua.AnonymousIdentityToken])
        if identity:
            await server.load_certificate(identity.certificate)
            await server.load_private_key(identity.key)
        index = await server.register_namespace(NAMESPACE)
        line = await server.nodes.objects.add_object(f"ns={index};s=line", f"{index}:line")
        for name, value in OUTPUTS.items():
            node = await line.add_variable(
                f"ns={index};s={name}", f"{index}:{name}", value, _TYPES[type(value)]
            )
            self._nodes[name] = node.nodeid
        try:
            await server.start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise InputError(f"cannot listen on {settings.url}: {cause}; give [opcua] another url") from error

    async def show(self, values: Mapping[str, Value]) -> None:
        """Update the variables whose values have changed."""
        now = ua.DateTime.now(UTC)
        for name, value in values.items():
            if self._shown.get(name) != value:
                data = ua.DataValue(ua.Variant(value, _TYPES[type(OUTPUTS[name])]), SourceTimestamp=now)
                await self._server.write_attribute_value(self._nodes[name], data)
                self._shown[name] = value

    async def stop(self) -> None:
        await self._server.stop()
