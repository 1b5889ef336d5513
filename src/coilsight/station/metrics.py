"""The line and the store as Prometheus metrics."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from coilsight.store.database import StoreError
from coilsight.store.store import Store

if TYPE_CHECKING:
    from coilsight.line.line import Line

_CAMERA = {
    "frames": ("frames_total", "Frames that arrived.", 1),
    "lost_frames": ("lost_frames_total", "Frames that never arrived.", 1),
    "skipped_frames": ("skipped_frames_total", "Frames skipped because inspection fell behind.", 1),
    "mpx_per_s": ("pixels_per_second", "Pixels inspected each second.", 1e6),
    "headroom": ("headroom_ratio", "The share of the time in which inspection is idle.", 1),
    "buffer_share": ("buffer_ratio", "How full the frame buffer is.", 1),
    "light_level": ("light_level", "The strip's grey level.", 1),
    "blind": ("blind", "1 while the camera sees nothing of a moving strip.", 1),
}


def _family(name: str, meaning: str, values: Mapping[Any, float | None], *labels: str) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"coilsight_{name}", meaning, labels=labels)
    for key, value in values.items():
        if value is not None:
            family.add_metric(key, value)
    return family


class _Station(Collector):
    def __init__(self, store: Store, line: "Line | None") -> None:
        self._store, self._line = store, line

    def collect(self) -> Iterator[Metric]:
        status = self._line.status() if self._line else None
        is_up, totals = status is None or status["store"]["ok"], {}
        try:
            totals = self._store.coils.totals() if is_up else {}
        except StoreError:
            is_up = False
        yield _family("store_up", "1 while the database works.", {(): is_up})
        coils = {(verdict or "ungraded",): count for verdict, count in totals.items()}
        yield _family("stored_coils", "Finished coils in the store.", coils, "verdict")
        if not (self._line and status):
            return
        yield _family("store_waiting", "Writes that wait for the database.", {(): status["store"]["waiting"]})
        yield _family("speed_metres_per_second", "The strip's speed.", {(): status["speed_m_s"]})
        yield _family("coils_total", "Coils finished since the start.", {(): status["coils_finished"]})
        yield _family("alarms_total", "Alarms raised since the start.", {(): status["alarms_raised"]})
        links = {(name,): link["ok"] for name, link in status["plant"].items()}
        yield _family("plant_link_up", "1 while the link to the PLC or broker works.", links, "link")
        waiting = Counter(alarm.action for alarm in self._line.alarms(None) if not alarm.acknowledged_by)
        actions = {(action,): waiting[action] for action in ("note", "slow_down", "open_stands")}
        yield _family("unacknowledged_alarms", "Open alarms that wait for the operator.", actions, "action")
        delays = {
            (f"0.{name[1:]}".rstrip("0"),): ms and ms / 1000 for name, ms in status["latency_ms"].items()
        }
        yield _family("alarm_delay_seconds", "From a frame's arrival to its alarm.", delays, "quantile")
        for key, (name, meaning, factor) in _CAMERA.items():
            values = {
                (each["name"], each["side"]): each[key] and each[key] * factor for each in status["cameras"]
            }
            yield _family(f"camera_{name}", meaning, values, "camera", "side")


def registry(store: Store, line: "Line | None") -> CollectorRegistry:
    """Everything that `/metrics` shows, the process's memory and CPU time included."""
    collectors = CollectorRegistry()
    ProcessCollector(registry=collectors)
    collectors.register(_Station(store, line))
    return collectors
