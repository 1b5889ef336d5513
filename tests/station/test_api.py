"""The API on a store alone. The routes that need a line are in test_line_api.py."""

import io
import json
import re
import struct
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image
from starlette.testclient import TestClient
from support.stores import database_url, defect_table, fill_for_review, picture

from coilsight import schema
from coilsight.station.app import create_app
from coilsight.store.coils import Verdict, WholeCoil
from coilsight.store.store import Store

HOSTILE = '=1+1 ../x <script>alert("x")</script>'


@pytest.fixture
def store(request, tmp_path):
    with database_url(getattr(request, "param", "sqlite"), tmp_path) as url, Store(url) as store:
        yield store


@pytest.fixture
def client(store):
    return TestClient(create_app(store), "http://localhost")


@pytest.fixture
def path(store):
    facts = {"coil": HOSTILE, "length_m": 100.0, "width_mm": 1000.0, "sides": "both", "coverage": 0.5}
    finding = {"rule": HOSTILE, "status": "broken", "reason": HOSTILE, "defects": [2]}
    verdict = Verdict(
        "hold", HOSTILE, findings=[finding], spec=store.documents.add("spec", HOSTILE, b"name = 'x'")
    )
    gaps = pl.DataFrame({"side": ["top"], "from_m": [50.0], "reason": [HOSTILE]})
    table = defect_table(50, HOSTILE).with_columns(pl.col("class").replace("hole", HOSTILE))
    [key] = store.coils.add([WholeCoil(facts, table, gaps, verdict, pictures={2: picture()})])
    store.alarms.save([{"id": "a", "raised_at": 1.0, "coil_key": key, "action": "note", "message": HOSTILE}])
    return f"/api/coils/{key}"


def unpacked_map(data):
    size = struct.unpack_from("<I", data)[0]
    header = json.loads(data[4 : 4 + size])
    columns = np.frombuffer(data, "<f4", offset=4 + size).reshape(len(header["columns"]), header["count"])
    return header | dict(zip(header["columns"], columns, strict=True))


@pytest.mark.parametrize("store", ["sqlite", "postgresql"], indirect=True)
def test_finished_coils_are_an_array_with_the_columns_of_coils_csv(store, client, path):
    store.coils.begin("running", "C2")
    [coil] = client.get("/api/coils").json()
    assert [coil[name] for name in schema.COILS] == [HOSTILE, 100, 1000, "both", 0.5]
    assert client.get("/api/coils?q=nothing").json() == client.get("/api/coils?since=2999-01-01").json() == []
    assert client.get("/api/coils/running").json()["state"] == "running"
    assert client.get(path).json()["findings"][0]["defects"] == [2]
    assert [row["defect"] for row in client.get(f"{path}/defects?offset=48&features=true").json()] == [49, 50]
    assert client.get(f"{path}/defects?offset=50").json() == []
    assert client.post("/api/alarms/a/acknowledge", json={}).json() == {"stored": True}
    assert client.get("/api/alarms").json()[0]["acknowledged_by"] == "operator"
    assert 'coilsight_stored_coils{verdict="hold"} 1.0' in client.get("/metrics").text


def test_hostile_names_stay_text_in_the_report_the_table_and_file_names(client, path):
    report = client.get(f"{path}/report").text
    assert "<script" not in report and report.count("&lt;script&gt;") >= 6
    table = client.get(f"{path}/table.csv")
    assert re.fullmatch(r'attachment; filename="[\w-]+\.csv"', table.headers["Content-Disposition"])
    assert pl.read_csv(table.content)["coil"][0] == "'" + HOSTILE
    assert pl.read_parquet(client.get(f"{path}/table.parquet").content)["coil"][0] == HOSTILE
    assert "<img src=x" not in client.get('/coils/"><img src=x>').text


def test_the_map_holds_every_real_defect(store, client):
    table = defect_table(500, first=2**30).with_columns(pl.col("class").replace("hole", "none"))
    in_pixels = table.with_columns(down_m=None, cross_mm=None).drop("class")
    keys = store.coils.add([WholeCoil({"coil": "C"}, each) for each in (table, in_pixels, table.clear())])
    metric, pixels, clean = (unpacked_map(client.get(f"/api/coils/{key}/map").content) for key in keys)
    real = table.filter(pl.col("class") != "none")
    assert metric["down"] == pytest.approx(real["down_m"].to_numpy())
    assert (
        metric["number_high"].astype(int) * 65536 + metric["number_low"].astype(int)
        == real["defect"].to_numpy()
    ).all()
    assert (metric["side"] == (real["side"] == "bottom").to_numpy()).all()
    assert (metric["in_pixels"], pixels["in_pixels"], pixels["count"], clean["count"]) == (
        False,
        True,
        500,
        0,
    )
    assert all(client.get(f"/api/coils/{key}/report").status_code == 200 for key in keys)


def test_a_picture_has_its_outline_on_request(client, path):
    def colourfulness(outline):
        pixels = np.asarray(
            Image.open(io.BytesIO(client.get(f"{path}/defects/2/picture?outline={outline}").content))
        )
        return np.ptp(pixels, axis=2).max()

    assert colourfulness(False) < 5 < 100 < colourfulness(True)


def test_refusals_are_one_line_with_the_right_status(client, path):
    for status, reply in [
        (404, client.get("/api/coils/unknown")),
        (404, client.get(f"{path}/defects/999")),
        (404, client.get(f"{path}/defects/1/picture")),
        (404, client.get("/api/documents/unknown")),
        (404, client.get("/docs")),
        (404, client.post("/api/alarms/unknown/acknowledge", json={})),
        (400, client.get(f"{path}/defects/{10**30}")),
        (400, client.get("/api/coils?limit=0")),
        (400, client.get("/api/coils?since=0001-01-01T00:00:00")),
        (400, client.post(f"{path}/verdict", json={"verdict": "pass", "reason": "no name"})),
        (400, client.post(f"{path}/verdict", json={"verdict": "pass", "person": "QA", "reason": " "})),
        (400, client.post(f"{path}/verdict", content="{", headers={"Content-Type": "application/json"})),
        (400, client.post("/api/line/end", json={})),
        (400, client.post("/api/models/rollback", json={"person": "QA"})),
    ]:
        assert (reply.status_code, list(reply.json())) == (status, ["error"]), reply.url
    assert client.get(path).json()["verdict"] == "hold"


def test_a_label_takes_the_models_spelling_and_leaves_the_queue(store, client, tmp_path):
    fill_for_review(store, tmp_path, coils=1, count=5)
    first, *rest = client.get("/api/review").json()["queue"]
    address = f"/api/coils/{first['coil_key']}/defects/{first['defect']}"
    assert client.post(f"{address}/label", json={"label": " Hole", "person": "QA"}).json() == {
        "label": "hole"
    }
    after = client.get("/api/review").json()
    assert (after["labels"], len(after["queue"]), len(rest)) == ({"hole": 1}, 4, 4)


def test_the_manual_lists_exactly_the_routes_that_exist(client):
    paths = client.get("/openapi.json").json()["paths"]
    manual = (Path(__file__).parents[2] / "docs" / "station-api.md").read_text()
    routes = {f"{method.upper()} {path}" for path, methods in paths.items() for method in methods}
    assert set(re.findall(r"^\| `((?:GET|POST) /[^`]*)`", manual, re.MULTILINE)) == routes
