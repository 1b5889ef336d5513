"""Writing the line's outputs to a PLC's variables."""

import time
from collections.abc import Mapping

from asyncua import Client, Node, ua

from coilsight.line.plant.outputs import OUTPUTS, Value

MAX_TEXT_BYTES = 254
"""The longest string of an S7."""

_REWRITE_S = 1.0
_WHOLE = ("SByte", "Byte", "Int16", "UInt16", "Int32", "UInt32", "Int64", "UInt64")
_FITTING = {
    bool: ("Boolean", *_WHOLE),
    int: (*_WHOLE[2:], "Float", "Double"),
    float: ("Float", "Double"),
    str: ("String",),
}
_NODE_FAULTS = (
    ua.uaerrors.BadNodeIdUnknown,
    ua.uaerrors.BadNodeIdInvalid,
    ua.uaerrors.BadAttributeIdInvalid,
    ua.uaerrors.BadUserAccessDenied,
    ua.uaerrors.BadNotReadable,
)
"""What concerns one node, and not the connection."""


class PlcWriter:
    """Writes outputs in the types that the PLC has for them: changes at once, and all of them now and then."""

    def __init__(self, client: Client, nodes: Mapping[str, Node]) -> None:
        self.faults: dict[str, str] = {}
        self._client, self._nodes = client, nodes
        self._types: dict[str, ua.VariantType] = {}
        self._written: dict[str, Value] = {}
        self._rewrite_at = 0.0

    async def write(self, values: Mapping[str, Value]) -> None:
        # A PLC's program may be loaded anew while its server stays up.
        if time.monotonic() >= self._rewrite_at:
            self._written, self._rewrite_at = {}, time.monotonic() + _REWRITE_S
            for name in self._nodes.keys() - self._types.keys():
                await self._learn_type(name)
        due = [
            name for name in self._nodes if name in self._types and self._written.get(name) != values[name]
        ]
        # A server may carry out one request in any order, and the PLC takes a new ID to mean that the rest is there.
        for is_id in (False, True):
            if names := [name for name in due if name.endswith("_id") == is_id]:
                await self._send({name: values[name] for name in names})

    async def _learn_type(self, name: str) -> None:
        try:
            kind = await self._nodes[name].read_data_type_as_variant_type()
        except _NODE_FAULTS as error:
            self._fault(name, type(error).__name__)
            return
        fitting = _FITTING[type(OUTPUTS[name])] + (
            _WHOLE[:2] if name in ("alarm_action", "result_verdict") else ()
        )
        if kind.name in fitting:
            self._types[name] = kind
        else:
            self._fault(name, f"it is a {kind.name}, and must be one of {', '.join(fitting)}")

    async def _send(self, values: Mapping[str, Value]) -> None:
        # Without time stamps, which many PLCs refuse to be given.
        data = [ua.DataValue(_variant(value, self._types[name])) for name, value in values.items()]
        nodes = [self._nodes[name] for name in values]
        statuses = await self._client.write_values(nodes, data, raise_on_partial_error=False)
        self._written |= values
        for name, status in zip(values, statuses, strict=True):
            if status.is_good():
                self.faults.pop(name, None)
            else:
                self._fault(name, status.name)
                del self._types[name]

    def _fault(self, name: str, cause: str) -> None:
        self.faults[name] = f"cannot write {name} to {self._nodes[name].nodeid.to_string()}: {cause}"


def _variant(value: Value, kind: ua.VariantType) -> ua.Variant:
    if isinstance(value, str):
        value = value.encode(errors="replace")[:MAX_TEXT_BYTES].decode(errors="ignore")
    elif kind.name in _WHOLE:
        value = int(value)
    elif kind.name != "Boolean":
        value = float(value)
    return ua.Variant(value, kind)
