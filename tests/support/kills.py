"""Killing `coilsight serve` outright while it is being used, and checking that it kept every promise."""

import json
import random
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import httpx

from coilsight.store.store import Store

LINE = """
spec = "spec.toml"
[alarms]
mill_m = 30
unclassified = "slow_down"
[[cameras]]
name = "top"
side = "top"
pixel_mm = 1
source = {{ kind = "simulator", width_px = 256, speed_m_s = 5, coil_m = 4, marks_per_mpx = 20, first_coil = {first} }}
"""
SPEC = 'sides = ["top"]\n[[rules]]\nmeasure = "count"\nmax = 18\n'


@dataclass
class Promises:
    """What the station has shown or confirmed."""

    finished: dict = field(default_factory=dict)
    stored_while_running: set = field(default_factory=set)
    labels: set = field(default_factory=set)
    acknowledged: set = field(default_factory=set)


@contextmanager
def _station(folder, number):
    (folder / "spec.toml").write_text(SPEC)
    (folder / "line.toml").write_text(LINE.format(first=1000 * number))
    command = [sys.executable, "-m", "coilsight", "serve", folder / "line.toml", "--port", "0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def _url(process):
    text = ""
    while not text.rstrip().endswith("}"):
        text += (line := process.stdout.readline())
        if not line:
            return None
    return json.loads(text)["url"]


def _use(client, promises):
    """One round of an operator's and an engineer's work."""
    live = client.get("/api/live").json()
    for alarm in [alarm for alarm in live["alarms"] if not alarm["acknowledged_at"]][-3:]:
        if (
            client.post(f"/api/alarms/{alarm['id']}/acknowledge", json={"person": "Operator 1"}).status_code
            == 200
        ):
            promises.acknowledged.add(alarm["id"])
            promises.stored_while_running |= {alarm["coil_key"]} - {None}  # Some alarms concern no coil.
    coils = client.get("/api/coils").json()
    promises.finished |= {coil["key"]: (coil["verdict"], coil["defects"], coil["length_m"]) for coil in coils}
    for coil in [coil for coil in coils if coil["defects"]][:1]:
        defect = random.Random(len(promises.labels)).randint(1, coil["defects"])
        path = f"/api/coils/{coil['key']}/defects/{defect}/label"
        client.post(path, json={"person": "Engineer 1", "label": "spot"}).raise_for_status()
        promises.labels.add((coil["key"], defect))


def kill_once(folder, number, promises, after_s, *, once_used=False, while_starting=False):
    """Start the station and kill it `after_s` after it answers, or has been used in every way, or was started."""
    before = len(promises.labels), len(promises.acknowledged)
    with _station(folder, number) as process:
        timer = threading.Timer(after_s, process.kill)
        if while_starting:
            timer.start()
        if url := _url(process):
            with (
                httpx.Client(base_url=url, trust_env=False, timeout=90) as client,
                suppress(httpx.TransportError),
            ):
                while True:
                    used = len(promises.labels) > before[0] and len(promises.acknowledged) > before[1]
                    if timer.ident is None and (used or not once_used):
                        timer.start()
                    _use(client, promises)
        assert timer.ident is not None, "the station ended by itself"
        assert process.wait() == -9


def check(folder, promises):
    """Start once more, and compare the store with the promises. Returns the number of interrupted coils."""
    with Store(folder / "coilsight.db") as store:
        left_running = {coil["key"] for coil in store.coils.search(running=True)}
    with _station(folder, 0) as process:
        assert _url(process)
    with Store(folder / "coilsight.db") as store:
        coils = {coil["key"]: coil for coil in store.coils.search()}
        missing = (left_running | promises.stored_while_running) - set(coils)
        assert not missing, f"coils {missing} are not among the {len(coils)} stored"
        for key, facts in promises.finished.items():
            assert (coils[key]["verdict"], coils[key]["defects"], coils[key]["length_m"]) == facts
        for key, coil in coils.items():
            assert store.defects.table(key).height == len(store.defects.pictured(key)) == coil["defects"]
            gaps = store.coils.gaps(key).filter(reason="inspection was interrupted")
            if coil["state"] == "interrupted":
                assert (gaps.height, coil["coverage"]) == (1, None)
                assert coil["verdict"] != "pass"
            else:
                assert (gaps.height, coil["length_m"]) == (0, 4)
        assert promises.labels <= set(store.defects.labels().select("coil_key", "defect").rows())
        acknowledged = {alarm["id"] for alarm in store.alarms.search(limit=None) if alarm["acknowledged_at"]}
        assert promises.acknowledged <= acknowledged
    return sum(coil["state"] == "interrupted" for coil in coils.values())
