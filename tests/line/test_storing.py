"""Kills, restarts, a full disk and a lost database."""

from contextlib import contextmanager
from pathlib import Path

import pytest
import sqlalchemy as sa
from support.kills import Promises, check, kill_once
from support.lines import ROWS, Feed, running, spans, strip, until
from support.stores import database_url

from coilsight.line import recorder
from coilsight.line.line import Line
from coilsight.line.settings import LineSettings
from coilsight.line.sources.protocol import CoilStart
from coilsight.store.database import StoreError
from coilsight.store.documents import document_id
from coilsight.store.store import Store


def test_kills_lose_no_coil_label_or_acknowledgement(tmp_path):
    promises = Promises()
    for number, after_s in enumerate((0.13, 0.41), 1):
        kill_once(tmp_path, number, promises, after_s, once_used=True)
    assert check(tmp_path, promises) >= 1
    assert promises.finished and promises.labels and promises.acknowledged


def test_a_stop_stores_the_running_coil_and_a_restart_shows_its_open_alarm(tmp_path):
    with running(tmp_path, alarms={"mill_m": 50}) as rig:
        rig.send(CoilStart("A"), strip(ROWS, [(500, 50)]))
        [alarm] = until(rig.alarms)
    with running(tmp_path, alarms={"mill_m": 50}) as rig:
        [coil], [again] = rig.stored(), rig.alarms()
        assert (again.id, again.message, again.to_mill_m) == (alarm.id, alarm.message, None)
        assert rig.line.acknowledge(alarm.id, "Operator 1")
        until(lambda: not rig.alarms())
        assert rig.store.alarms.picture(alarm.id)
        [verdict] = rig.store.coils.get(coil.key)["verdicts"]
    assert (coil.state, coil.verdict, coil.coverage) == ("interrupted", "fail", None)
    assert spans(coil) == [(1.024, None, "inspection was stopped")]
    assert verdict["spec"] == document_id((tmp_path / "spec.toml").read_bytes())
    assert verdict["findings"][0]["defects"] == [1]


def test_an_acknowledged_alarm_outlasts_a_restart_until_its_defect_has_surely_passed(tmp_path):
    with running(tmp_path, alarms={"mill_m": 5}) as rig:
        rig.send(CoilStart("A"), strip(ROWS, [(500, 50)]))
        [alarm] = until(rig.alarms)
        rig.line.acknowledge(alarm.id, "Operator 1")
    with running(tmp_path, alarms={"mill_m": 5}) as rig:
        rig.send(CoilStart("B"), strip(3 * ROWS), CoilStart("C"))
        until(lambda: any(coil.coil == "B" for coil in rig.coils))
        assert rig.line.active_alarm().id == alarm.id
        rig.send(strip(2 * ROWS))
        until(lambda: not rig.line.active_alarm())


def test_a_write_that_the_store_will_never_take_blocks_no_later_one(tmp_path):
    with running(tmp_path) as rig:
        rig.line._recorder.submit(lambda: rig.store.documents.switch("Line", "no such model", None, ""))
        rig.send(CoilStart("A"), strip(ROWS))
        assert [coil.verdict for coil in rig.finish()] == ["pass"]


def test_a_line_that_fails_to_start_does_not_count_as_running(tmp_path):
    settings = LineSettings.model_validate({"cameras": [{"name": "top", "side": "top", "pixel_mm": 1}]})
    with Store(tmp_path / "data" / "line.db") as store:
        line = Line(settings, store, {"top": Feed()})
        with lost_file(store), pytest.raises(StoreError):
            line.start()
    assert not line.status()["running"]


@contextmanager
def full_disk(store):
    """SQLite may not grow, which it reports as it does a full disk."""
    pages = [1]

    def limit(connection, *details):
        connection.execute(f"PRAGMA max_page_count = {pages[0]}")

    sa.event.listen(store.database.engine, "checkout", limit)
    yield "disk is full"
    pages[0] = 10**9


@contextmanager
def lost_file(store):
    folder = Path(store.database.name).parent
    away = folder.rename(folder.with_name("away"))
    yield "store"
    away.rename(folder)


@contextmanager
def lost_server(store):
    url = sa.make_url(store.database.url)
    engine = sa.create_engine(url.set(database="postgres"), isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.exec_driver_sql(f"ALTER DATABASE {url.database} ALLOW_CONNECTIONS false")
        connection.exec_driver_sql(
            f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{url.database}'"
        )
        yield "failed"
        connection.exec_driver_sql(f"ALTER DATABASE {url.database} ALLOW_CONNECTIONS true")
    engine.dispose()


@pytest.mark.parametrize(
    ("kind", "fault"), [("sqlite", full_disk), ("sqlite", lost_file), ("postgres", lost_server)]
)
def test_a_failing_store_alarms_stops_no_alarm_and_catches_up(tmp_path, kind, fault):
    crowded = strip(ROWS, [(row, col) for row in range(40, 900, 60) for col in (30, 150)])
    with (
        database_url(kind, tmp_path / "data") as url,
        running(tmp_path, database=url, alarms={"mill_m": 50}) as rig,
    ):
        with fault(rig.store) as cause:
            rig.send(CoilStart("A"), crowded)
            assert cause in until(lambda: rig.alarms("store"))[0].message
            assert not rig.line.status()["store"]["ok"]
            rig.send(CoilStart("B"), strip(ROWS, [(500, 90)]))
            [alarm] = until(lambda: [alarm for alarm in rig.alarms() if alarm.coil == "B"])
            assert not rig.line.acknowledge(alarm.id, "Operator 1")
            assert until(lambda: rig.coils)[0].verdict == "fail"
        until(lambda: not rig.alarms("store"))
        coils = rig.finish()
        stored = {each["id"]: each for each in rig.store.alarms.search()}
    assert [(coil.coil, coil.table.height, coil.coverage) for coil in coils] == [("A", 30, 1), ("B", 1, 1)]
    assert stored[alarm.id]["acknowledged_by"] == "Operator 1"
    assert [bool(each["cleared_at"]) for each in stored.values() if each["kind"] == "store"] == [True]


def test_a_long_outage_stays_within_its_memory_and_leaves_a_gap(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder, "MAX_WAITING_BYTES", 1000)
    spec = 'sides = ["top"]\n[[rules]]\nmeasure = "count"\nmax = 9\n'
    with running(tmp_path, spec=spec, database=tmp_path / "data" / "line.db") as rig:
        with lost_file(rig.store):
            rig.send(CoilStart("A"))
            for count in (1, 2):
                rig.send(strip(ROWS, [(500, 90)]))
                until(lambda count=count: rig.line.status()["coil"]["defects"] == count)
        [coil] = rig.finish()
    assert (coil.table.height, coil.verdict) == (1, "hold")
    assert coil.gaps["reason"].to_list() == ["the store could not take its defects"]
