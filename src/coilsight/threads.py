"""Sharing work that releases the GIL among threads."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

from coilsight.errors import InputError

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def thread_count(threads: int | None = None) -> int:
    """The threads to use: as asked, or one for each core that this process may run on."""
    if threads is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if threads < 1:
        raise InputError(f"threads must be at least 1, not {threads}")
    return threads


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since a forked child inherits no threads."""
    return ThreadPoolExecutor(max(thread_count(), 4), thread_name_prefix="coilsight")


def thread_map(work: Callable[[_Item], _Result], items: Sequence[_Item], threads: int) -> list[_Result]:
    """`[work(item) for item in items]` on up to `threads` threads, the caller's among them.

    The caller never waits for a helper that has not started, so calls may nest and a busy pool costs nothing.
    """
    results: list[Any] = [None] * len(items)
    turns = iter(range(len(items)))

    def drain() -> None:
        for turn in turns:
            results[turn] = work(items[turn])

    helpers = [_pool(os.getpid()).submit(drain) for _ in range(min(threads, len(items)) - 1)]
    try:
        drain()
    finally:
        for _ in turns:  # After a failure, leave the helpers nothing more to do.
            pass
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return results
