"""Getting every coil of a run inspected: from checkpoints, on this process's threads, or on a cluster."""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from coilsight.errors import require_extra
from coilsight.io.sources import CoilFiles
from coilsight.threads import thread_map
from coilsight.workflows.checkpoints import Checkpoints
from coilsight.workflows.inspect_coils import Harvest, Settings, inspect_coils

if TYPE_CHECKING:
    from distributed import Client

_SHARES_PER_THREAD = 4


class Run:
    """Collects coils in whatever order they are finished. `resumed` counts those from checkpoints."""

    def __init__(
        self,
        coils: Sequence[CoilFiles],
        settings: Settings,
        checkpoints: Checkpoints | None,
        progress: Callable[[str, float], None],
    ) -> None:
        self.resumed = 0
        self._coils, self._settings, self._progress = coils, settings, progress
        self._checkpoints = checkpoints
        self._harvest, self._lock = Harvest.empty(settings), threading.Lock()
        self._files, self._files_done = sum(coil.files for coil in coils), 0.0

    def inspect(self, cluster: "str | Client | None", *, resume: bool) -> Harvest:
        """Everything that was found, with the coils in the order given."""
        self._advance(0)
        left = [coil for coil in self._coils if not self._restore(coil, resume)]
        if cluster is None:
            self._inspect_here(left)
        elif left:
            require_extra("distributed", "cluster", "--cluster")
            from coilsight.workflows.cluster import inspect_on_cluster

            for coil, harvest in inspect_on_cluster(left, self._settings, cluster):
                self._keep([coil], harvest)
                self._advance(coil.files)
        order = {coil.coil: place for place, coil in enumerate(self._coils)}
        self._harvest.views.sort(key=lambda view: order[view.coil])
        self._harvest.unread.sort(key=lambda unread: order[unread[0]])
        return self._harvest

    def _restore(self, coil: CoilFiles, resume: bool) -> bool:
        if self._checkpoints is None:
            return False
        self._checkpoints.register(coil)
        if not resume or (saved := self._checkpoints.load(coil)) is None:
            return False
        self._harvest.merge(saved)
        self.resumed += 1
        self._advance(coil.files)
        return True

    def _inspect_here(self, coils: Sequence[CoilFiles]) -> None:
        """Many coils get a thread each, and each of a few gets them all."""
        threads = self._settings.threads
        at_once = threads if len(coils) >= _SHARES_PER_THREAD * threads else 1
        settings = replace(self._settings, threads=threads // at_once)
        # Small images are far quicker in bulk, but a checkpoint holds one coil.
        in_bulk = math.ceil(len(coils) / (_SHARES_PER_THREAD * at_once if at_once > 1 else 1))
        size = 1 if self._checkpoints else in_bulk
        shares = [coils[start : start + size] for start in range(0, len(coils), size)]
        thread_map(
            lambda share: self._keep(share, inspect_coils(share, settings, self._advance)), shares, at_once
        )

    def _keep(self, coils: Sequence[CoilFiles], harvest: Harvest) -> None:
        if self._checkpoints and harvest.is_final:
            self._checkpoints.save(coils[0], harvest)
        with self._lock:
            self._harvest.merge(harvest)

    def _advance(self, files: float) -> None:
        with self._lock:
            self._files_done += files
            self._progress("Inspecting", min(self._files_done / self._files, 1))
