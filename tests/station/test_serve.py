"""The command, and the API with a line behind it."""

import json
import shutil
import signal
import socket
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families
from support.lines import running
from support.station import PATIENCE_S, Strip, running_station, until
from support.stores import small_model

from coilsight import schema
from coilsight.geometry import PixelSize
from coilsight.station.models import Models
from coilsight.station.server import serve
from coilsight.store.store import Store
from coilsight.workflows.inspection_model import InspectionModel


def client_for(url, **options):
    return httpx.Client(base_url=url, timeout=PATIENCE_S, trust_env=False, **options)


def metrics(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


def test_the_demo_serves_coils_and_stops_cleanly(tmp_path):
    command = [
        sys.executable,
        "-m",
        "coilsight",
        "serve",
        "--demo",
        "--port",
        "0",
        "--database",
        "demo.db",
        "--json",
    ]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = json.loads("".join(process.stdout.readline() for _ in range(4)))["url"]
            assert url.startswith("http://127.0.0.1:")
            with client_for(url) as client:
                until(lambda: (client.get("/api/live").json()["line"]["coil"] or {}).get("length_m", 0) > 1)
                client.post("/api/line/begin", json={"coil": "next"}).raise_for_status()
                coil = until(lambda: client.get("/api/coils").json())[-1]
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 0
    assert set(schema.COILS) <= set(coil) and coil["length_m"] > 1
    with Store(tmp_path / "demo.db") as store:
        assert store.coils.search(running=True) == []


def test_alarms_reach_the_api_at_once_and_without_the_database(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    with running_station(folder) as station, client_for(station.url) as client, ThreadPoolExecutor() as pool:
        assert metrics(client)["coilsight_store_up",] == 1
        waiting = pool.submit(client.get, "/api/live?seen=0&wait=30")
        folder.rename(tmp_path / "away")
        Strip().play("C1", marks_per_mpx=2, mix={"hole": 1}, harmless_share=0)
        assert waiting.result().json()["alarms"]

        def first(kind):
            return next(
                (each for each in client.get("/api/live").json()["alarms"] if each["kind"] == kind), None
            )

        hole = until(lambda: first("store") and first("defect"))
        assert client.get(f"/api/alarms/{hole['id']}/picture").headers["Content-Type"] == "image/jpeg"
        reply = client.post(f"/api/alarms/{hole['id']}/acknowledge", json={"person": "shift A"})
        assert (reply.status_code, reply.json()) == (202, {"stored": False})
        assert client.get("/api/coils").status_code == 503
        until(lambda: metrics(client)["coilsight_camera_frames_total", "top", "top"] == 8)
        assert metrics(client)["coilsight_store_up",] == 0
        assert metrics(client)["coilsight_unacknowledged_alarms", "open_stands"] > 0

        (tmp_path / "away").rename(folder)
        until(lambda: "shift A" in [alarm["acknowledged_by"] for alarm in client.get("/api/alarms").json()])

        # A model for another camera is refused, and leaves no trace.
        before = client.get("/api/models").json()
        InspectionModel(small_model().detector, small_model().classifier, PixelSize(2, 2)).save(
            tmp_path / "other"
        )
        other = station.store.documents.add("model", "other", (tmp_path / "other").read_bytes())
        assert client.post("/api/models/switch", json={"model": other, "person": "QA"}).status_code == 400
        after = client.get("/api/models").json()
        assert (after["active"], after["switches"]) == (before["active"], before["switches"])


def test_a_chosen_model_that_no_longer_fits_does_not_keep_the_station_from_starting(tmp_path):
    InspectionModel(small_model().detector, small_model().classifier, PixelSize(2, 2)).save(
        tmp_path / "other"
    )
    with running(tmp_path) as rig:
        other = rig.store.documents.add("model", "other", (tmp_path / "other").read_bytes())
        for model, person in ((None, None), (other, "QA")):
            rig.store.documents.switch("Line", model, person, "")
        with pytest.warns(UserWarning, match="no longer fits"):
            Models(rig.store, rig.line).resume()
        assert (rig.line.model, rig.store.documents.switches()[0]["model"]) == (None, None)


@pytest.mark.skipif(not shutil.which("openssl"), reason="install openssl")
def test_https_with_credentials(tmp_path):
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    request = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "ed25519",
        "-nodes",
        "-keyout",
        "key",
        "-out",
        "crt",
        *subject,
    ]
    subprocess.run(request, cwd=tmp_path, check=True, capture_output=True)
    (tmp_path / "users").write_text("shift-a:a long password")
    Store(tmp_path / "s.db").close()
    files = {"users": tmp_path / "users", "certificate": tmp_path / "crt", "key": tmp_path / "key"}
    trust = ssl.create_default_context(cafile=tmp_path / "crt")
    with (
        serve(database=tmp_path / "s.db", port=0, **files) as station,
        client_for(station.url, verify=trust) as client,
    ):
        assert station.url.startswith("https://")
        assert client.get("/api/coils").status_code == 401
        assert client.get("/api/coils", auth=("shift-a", "a long password")).json() == []


def test_what_cannot_be_served_is_one_line(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, cause in [
            (["--port", taken.getsockname()[1], "--demo"], "already in use"),
            (["--port", 0], "--demo"),
            (["--port", 0, "--database", "absent.db"], "no store at absent.db"),
            (["--port", 0, "absent.toml"], "absent.toml"),
            (["--port", 0, "line.toml", "--demo"], "not both"),
            (["--port", 0, "--name", "line.example"], "--users"),
            (["--port", 0, "--certificate", "absent.crt"], "absent.crt"),
        ]:
            done = cli("serve", *arguments)
            assert (done.code, done.err.count("\n"), cause in done.err) == (2, 1, True), done.err
    assert list(tmp_path.iterdir()) == []
