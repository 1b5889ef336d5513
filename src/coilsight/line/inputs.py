"""Values that the plant sends, which go stale when it stops sending them."""

import time
from typing import Any, Generic, TypeVar

_Value = TypeVar("_Value")


class Input(Generic[_Value]):
    """The latest value of one signal. Safe on any thread."""

    def __init__(self, stale_s: float) -> None:
        self._stale_s = stale_s
        self._latest: tuple[_Value | None, float] = None, -float("inf")

    def set(self, value: _Value) -> None:
        """Take a new reading, or confirm the last one."""
        self._latest = value, time.monotonic() + self._stale_s

    def expire(self) -> None:
        """Mark the value stale now."""
        self._latest = self.last, -float("inf")

    @property
    def last(self) -> _Value | None:
        """The latest value, however old."""
        return self._latest[0]

    @property
    def fresh(self) -> _Value | None:
        """The value, or None if it is stale."""
        value, until = self._latest
        return value if time.monotonic() <= until else None

    def summary(self) -> dict[str, Any]:
        return {"value": self.last, "stale": self.fresh is None}
