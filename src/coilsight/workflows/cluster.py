"""Inspecting coils on a Dask cluster. Workers read the files themselves, so only paths and settings are sent."""

import logging
import pickle
import secrets
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import dask.config
from distributed import Client, Future, KilledWorker, LocalCluster, as_completed

from coilsight.errors import CoilsightError, InputError
from coilsight.io.sources import CoilFiles
from coilsight.workflows.inspect_coils import Harvest, Settings, failed_coil, inspect_coils

LOCAL = "local"
CONNECT_TIMEOUT_S = 10
WORKER_TIMEOUT_S = 120

_LOCAL_SETTINGS = {
    # Dask's default hands every freed frame back to the system, and faulting the next one in is slow.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
}


def inspect_on_cluster(
    coils: Sequence[CoilFiles], settings: Settings, cluster: str | Client
) -> Iterator[tuple[CoilFiles, Harvest]]:
    """Yield each coil as it is finished. One that fails, or keeps killing its worker, is yielded as unseen."""
    with _connect(cluster, min(settings.threads, len(coils))) as client:
        # Each task brings its own settings. Were they shared, Dask would queue tasks on the worker that holds them.
        packed = pickle.dumps(replace(settings, threads=1))
        waiting, finished = deque(coils), as_completed(loop=client.loop)
        running: dict[Future, CoilFiles] = {}

        def fill() -> None:
            # With no queue on the workers, a coil that kills one takes no other coil with it.
            places = max(sum(client.nthreads().values()), 1) if waiting else 0
            while waiting and len(running) < places:
                coil = waiting.popleft()
                future = client.submit(_inspect_coil, coil, packed, key=f"inspect-{secrets.token_hex(8)}")
                running[future] = coil
                finished.add(future)

        try:
            fill()
            for future in finished:
                coil = running.pop(future)
                if future.status == "cancelled":
                    raise CancelledError
                fill()
                yield coil, _result(client, future, coil, settings)
        except (CancelledError, OSError) as error:
            raise CoilsightError(
                "the cluster was lost; give --resume to go on from the finished coils"
            ) from error


def _inspect_coil(coil: CoilFiles, settings: bytes) -> Harvest:
    return inspect_coils([coil], pickle.loads(settings))


def _result(client: Client, future: Future, coil: CoilFiles, settings: Settings) -> Harvest:
    error: Any = future.exception()
    if error is None:
        return client.gather(future, direct=True)  # The gallery's crops bypass the scheduler.
    cause = (
        "its worker died each time" if isinstance(error, KilledWorker) else f"{type(error).__name__}: {error}"
    )
    return failed_coil(coil, settings, cause)


@contextmanager
def _connect(cluster: str | Client, local_workers: int) -> Iterator[Client]:
    with ExitStack() as stack:
        try:
            if isinstance(cluster, Client):
                client = cluster
            else:
                target = stack.enter_context(local_cluster(local_workers)) if cluster == LOCAL else cluster
                client = stack.enter_context(Client(target, timeout=CONNECT_TIMEOUT_S, set_as_default=False))
            client.wait_for_workers(1, timeout=WORKER_TIMEOUT_S)
        except (OSError, ValueError) as error:
            raise InputError(
                f"cannot use the cluster '{cluster}' ({error}); give '{LOCAL}' or an address such as tcp://host:8786"
            ) from error
        yield client


def local_cluster(workers: int) -> LocalCluster:
    """A scheduler and single-threaded worker processes that listen on loopback only."""
    with dask.config.set(_LOCAL_SETTINGS):
        return LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            # Even without a dashboard, the scheduler serves its health pages at this address.
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
        )
