"""The line as a PLC's OPC UA client: it reads coil ID, speed and weld, and writes the outputs that are mapped."""

import asyncio
import math
import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from asyncua import Client, Node, ua
from asyncua.crypto import security_policies

from coilsight.errors import InputError
from coilsight.line.plant.identity import read_certificate, read_identity
from coilsight.line.plant.link import RETRY_S, TIMEOUT_S, Health, plc_inputs
from coilsight.line.plant.outputs import OUTPUTS, Outputs, Value
from coilsight.line.plant.plc_writer import PlcWriter
from coilsight.line.plant.settings import SPEED_UNITS, PlcSettings
from coilsight.line.signals import Signals

_INPUTS = ("heartbeat", "weld", "coil_id", "speed")
"""The weld goes before the ID, so that an ID which comes with it names the new coil."""
_SESSION_MS = 30_000
"""A PLC has few sessions, and keeps a broken one this long. asyncua would ask for an hour."""
_RESULT_S = 1.0
"""Each result stands for at least this long, so that the PLC's program sees it."""


class PlcLink:
    """Polls, since one request for all inputs keeps them in step and shows each time that they are still live."""

    def __init__(self, settings: PlcSettings, signals: Signals, outputs: Outputs, stale_s: float) -> None:
        self.health = Health(f"the PLC at {settings.url}")
        self._settings, self._signals, self._stale_s = settings, signals, stale_s
        self._password = settings.read_password()
        self._security = None
        if settings.certificate and settings.key and settings.plc_certificate:
            own = read_identity(settings.certificate, settings.key)
            self._security = own, read_certificate(settings.plc_certificate)
        self._inputs = {name: _node_id(name, text) for name in _INPUTS if (text := getattr(settings, name))}
        self._outputs = {
            name: _node_id(name, settings.write[name]) for name in OUTPUTS if name in settings.write
        }
        self._results = outputs
        self._result_id: str | None = None
        """Of the result that the PLC was given last."""
        self._result_at = -math.inf
        self._beat: Any = None
        self._beat_at = -math.inf

    async def run(self, values: Callable[[], Mapping[str, Value]], stop: asyncio.Event) -> None:
        """Stay connected until `stop` is set, and then write `values` once more."""
        while not stop.is_set():
            client = Client(self._settings.url, timeout=TIMEOUT_S, watchdog_intervall=TIMEOUT_S)
            try:
                await self._prepare(client)
                async with client:
                    try:
                        await self._exchange(client, values, stop)
                    finally:
                        self._signals.expire()
            except Exception as error:  # asyncua lets errors of sockets, parsing and cryptography through.
                self.health.set(self._cause(error))
                with suppress(TimeoutError):
                    await asyncio.wait_for(stop.wait(), RETRY_S)

    def _cause(self, error: Exception) -> str:
        if isinstance(error, OSError) and error.errno and error.errno > 0:
            return os.strerror(error.errno)
        cause = str(error) or (
            "it gave no answer" if isinstance(error, TimeoutError) else type(error).__name__
        )
        if self._security and not isinstance(error, InputError | ua.UaStatusCodeError):
            cause += "; if it is running, check plc_certificate and policy, and that it trusts the line's certificate"
        return cause

    async def _prepare(self, client: Client) -> None:
        client.name = client.description = "coilsight"
        client.application_uri, client.session_timeout = "urn:coilsight", _SESSION_MS
        if self._settings.user:
            client.set_user(self._settings.user)
            client.set_password(self._password or "")
        if self._security:
            own, theirs = self._security
            client.application_uri = own.uri
            policy = getattr(security_policies, f"SecurityPolicy{self._settings.policy}")
            mode = ua.MessageSecurityMode.SignAndEncrypt
            await client.set_security(policy, own.certificate, own.key, server_certificate=theirs, mode=mode)

    async def _exchange(
        self, client: Client, values: Callable[[], Mapping[str, Value]], stop: asyncio.Event
    ) -> None:
        namespaces = await client.get_namespace_array()
        inputs = {name: _node(client, each, namespaces) for name, each in self._inputs.items()}
        outputs = {name: _node(client, each, namespaces) for name, each in self._outputs.items()}
        writer = PlcWriter(client, outputs)
        # The PLC knows how far an earlier run had got.
        if self._result_id is None and "result_id" in outputs:
            (reading,) = await client.read_attributes([outputs["result_id"]])
            self._result_id = (reading.Value and reading.Value.Value) or None
        stopping = False
        while not stopping:
            stopping, faults = stop.is_set(), []
            if inputs:
                faults += self._take(
                    dict(zip(inputs, await client.read_attributes(inputs.values()), strict=True))
                )
            await self._write(writer, values())
            self.health.set("; ".join([*faults, *writer.faults.values()]))
            await asyncio.sleep(self._settings.period_s)

    async def _write(self, writer: PlcWriter, values: Mapping[str, Value]) -> None:
        """Results that the PLC has missed follow one another, oldest first."""
        hold = time.monotonic() < self._result_at + _RESULT_S
        result = self._results.result_after(self._result_id, hold=hold)
        await writer.write({**values, **result})
        if (result_id := str(result.get("result_id", ""))) != self._result_id:
            self._result_id, self._result_at = result_id, time.monotonic()

    def _take(self, readings: Mapping[str, ua.DataValue]) -> list[str]:
        """Pass the good readings to the line, and mark the others stale. Returns what is wrong."""
        faults = []
        for name, reading in readings.items():
            try:
                if reading.StatusCode and not reading.StatusCode.is_good():
                    raise InputError(f"its status is {reading.StatusCode.name}")
                self._set(name, reading.Value.Value if reading.Value else None)
            except InputError as error:
                faults.append(f"{name} ({getattr(self._settings, name)}): {error}")
                if name == "heartbeat":
                    self._signals.expire()
                    break
                plc_inputs(self._signals)[name].expire()
        return faults

    def _set(self, name: str, value: Any) -> None:
        if name == "coil_id":
            self._signals.set_coil_id(_text(value))
        elif not isinstance(value, int | float) or not math.isfinite(value):
            raise InputError(f"it must be a number or a Boolean, not {value!r:.40}")
        elif name == "weld":
            self._signals.set_weld(bool(value))
        elif name == "speed":
            self._signals.set_speed(value * SPEED_UNITS[self._settings.speed_unit or "m/s"])
        elif value != self._beat:
            self._beat, self._beat_at = value, time.monotonic()
        elif time.monotonic() - self._beat_at > self._stale_s:
            raise InputError("it stands still, so the PLC's program may have stopped")


def _node_id(name: str, text: str) -> ua.NodeId:
    try:
        return ua.NodeId.from_string(text)
    except ua.UaError as error:
        raise InputError(
            f"[plc] {name}: '{text}' is no node ID; write one such as ns=3;s=Line.Speed"
        ) from error


def _node(client: Client, node_id: ua.NodeId, namespaces: list[str]) -> Node:
    """A namespace's number may change when the PLC restarts, so one that is given by its URI is looked up."""
    if uri := getattr(node_id, "NamespaceUri", None):
        if uri not in namespaces:
            raise InputError(f"it has no namespace '{uri}', only {', '.join(namespaces)}")
        node_id = ua.NodeId(node_id.Identifier, ua.Int16(namespaces.index(uri)), node_id.NodeIdType)
    return client.get_node(node_id)


def _text(value: Any) -> str:
    """A coil ID from a string, a whole number or an array of characters. What follows a NUL is left over."""
    if isinstance(value, list) and all(isinstance(code, int) and 0 <= code < 256 for code in value):
        value = bytes(value)
    if isinstance(value, bytes):
        value = value.decode("latin-1")
    if isinstance(value, bool) or not isinstance(value, str | int | None):
        raise InputError(f"it must be text or a whole number, not {value!r:.40}")
    return str(value or "").partition("\0")[0]
