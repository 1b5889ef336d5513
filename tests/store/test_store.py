import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from polars.testing import assert_frame_equal
from support.stores import database_url, defect_table, picture

from coilsight import schema
from coilsight.errors import InputError
from coilsight.imaging.crops import Crop
from coilsight.store import tables
from coilsight.store.coils import Verdict, WholeCoil
from coilsight.store.database import REVISION, NotFoundError, StoreError, new_id
from coilsight.store.pictures import pack_picture, unpack_picture
from coilsight.store.store import Store

GAP = pl.DataFrame([("C1", "top", 10, 20, 1.0, 2.0, "dark")], schema.GAPS, orient="row")


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    with database_url(request.param, tmp_path) as url:
        yield url


@pytest.fixture
def store(url):
    with Store(url) as store:
        yield store


def add(store, name, verdict=None, count=3, **more):
    judged = verdict and Verdict(verdict, "because")
    return store.coils.add([WholeCoil({"coil": name}, defect_table(count, name), verdict=judged, **more)])[0]


def test_the_migrations_build_the_tables_and_a_newer_store_is_refused(store, url):
    with store.database.writing() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": "coilsight_version"})
        assert context.get_current_revision() == REVISION
        assert compare_metadata(context, tables.metadata) == []
        connection.exec_driver_sql("UPDATE coilsight_version SET version_num = '9999'")
    with pytest.raises(InputError, match="newer version"):
        Store(url)


def test_a_live_coil_comes_back_whole_though_every_write_is_repeated(store):
    store.outbox.enabled = True
    coil_key, table = new_id(), defect_table(9000)
    spec, model = store.documents.add("spec", "s.toml", b"rules"), store.documents.add("model", "m", b"zip")
    for _ in range(2):
        store.coils.begin(coil_key, "unknown", width_mm=1000.0)
    for part in table.iter_slices(200):
        for _ in range(2):
            store.coils.record(
                coil_key, defects=part, gaps=GAP, pictures={1: picture()}, length_m=part["down_m"][-1]
            )
    assert store.coils.search() == []
    assert store.coils.search(running=True)[0]["defects"] == 9000
    verdict = Verdict(
        "fail", "a hole", float("nan"), [{"rule": "holes", "value": np.float32(2)}], spec, model
    )
    for _ in range(2):
        store.coils.finish(
            coil_key, verdict, coil="C1", length_m=100.0, coverage=0.99, rolls=[{"period_mm": 420}]
        )

    coil = store.coils.get(coil_key)
    assert (coil["coil"], coil["verdict"], coil["risk"], coil["rolls"]) == (
        "C1",
        "fail",
        None,
        [{"period_mm": 420}],
    )
    assert coil["classes"] == dict(table["class"].value_counts().rows())
    assert [(v["spec"], v["model"], v["findings"][0]["value"]) for v in coil["verdicts"]] == [
        (spec, model, 2)
    ]
    assert store.documents.get(spec)["content"] == b"rules"
    assert_frame_equal(store.defects.table(coil_key), table)
    assert_frame_equal(store.coils.gaps(coil_key), GAP)
    assert store.defects.one(coil_key, 8500)["contrast"] == table["contrast"][8499]
    with store.database.reading() as connection:
        assert connection.scalar(sa.select(sa.func.count()).select_from(tables.blocks)) == 1 + 5
    [message] = store.outbox.pending()
    assert (message["topic"], message["payload"]["verdict"]) == ("coil", "fail")
    store.outbox.delivered([message["number"]])
    assert store.outbox.pending() == []


def test_a_change_of_model_within_a_coil_and_discarded_candidates(store):
    store.coils.begin("a", "C1")
    store.coils.record("a", defects=defect_table(2).with_columns(discarded=pl.Series([False, True])))
    store.coils.record("a", defects=defect_table(2, first=3).rename({"p_hole": "p_dent"}))
    store.coils.finish("a")
    table = store.defects.table("a")
    assert table["defect"].to_list() == [1, 3, 4]
    assert table["p_dent"].is_null().to_list() == [True, False, False]
    assert store.defects.table("a", discarded=True).height == 4
    assert store.coils.get("a")["defects"] == 3


def test_a_killed_writer_loses_nothing_that_it_was_told_is_stored(url):
    script = (
        "import sys, itertools; from coilsight.store.store import Store; store = Store(sys.argv[1])\n"
        "store.coils.begin('a', 'C1', line='L')\n"
        "for metre in itertools.count(1):\n"
        "    store.coils.record('a', length_m=float(metre)); print(metre, flush=True)"
    )
    with subprocess.Popen([sys.executable, "-c", script, url], stdout=subprocess.PIPE) as writer:
        told = [int(writer.stdout.readline()) for _ in range(20)]
        writer.kill()
        told += map(int, writer.stdout.read().split())
    with Store(url) as store:
        assert store.coils.search(running=True, line="another") == []
        [coil] = store.coils.search(running=True, line="L")
        assert coil["length_m"] - told[-1] in (0, 1)
        store.coils.finish("a", interrupted=True)
        assert store.coils.get("a")["state"] == "interrupted"


def test_only_one_station_at_a_time_runs_a_line(store, url):
    with Store(url) as other:
        with (
            store.database.claim("L1"),
            other.database.claim("L2"),
            pytest.raises(InputError, match="another station"),
            other.database.claim("L1"),
        ):
            pass
        with other.database.claim("L1"):
            store.coils.begin("a", "C1")


def test_pruning_shrinks_a_sqlite_file(tmp_path):
    with Store(tmp_path / "store.db") as store:
        add(store, "C1", pictures=dict.fromkeys(range(300), bytes(100_000)))
        store.defects.prune_pictures(time.time())
        assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 1e6


def test_a_failed_finish_leaves_no_verdict_and_no_message(store):
    store.outbox.enabled = True
    store.coils.begin("a", "C1")
    with pytest.raises(InputError, match="refused"):
        store.coils.finish("a", Verdict("pass", "fine", spec="unknown"))
    assert (store.coils.get("a")["state"], store.outbox.pending()) == ("running", [])


def test_search_takes_text_literally_and_puts_held_coils_first(store):
    for name, verdict in [("00470", "hold"), ("a%b", "pass"), ("A_B'; --", "fail"), ("nul\0", None)]:
        add(store, name, verdict)

    def names(*text, **options):
        return [coil["coil"] for coil in store.coils.search(*text, **options)]

    assert names(held_first=True) == ["00470", "nul\ufffd", "A_B'; --", "a%b"]
    assert (names("%"), names("a_"), names(verdict="hold")) == (["a%b"], ["A_B'; --"], ["00470"])
    assert names(limit=1, offset=3) == ["00470"]
    assert names(until=datetime(2000, 1, 1, tzinfo=UTC)) == []
    assert store.coils.totals() == {"hold": 1, "pass": 1, "fail": 1, None: 1}


def test_search_ignores_the_case_of_any_alphabet(store):
    for name in ("Bänder (1)", "Рулон.7", "Bander"):
        add(store, name)
    for text, found in {"BÄNDER (": ["Bänder (1)"], "рУЛОН.": ["Рулон.7"], "ä.": [], "ä\0": []}.items():
        assert [coil["coil"] for coil in store.coils.search(text)] == found


def test_a_late_gap_holds_a_passed_coil_once_and_overrules_no_person(store):
    store.outbox.enabled = True
    passed, failed, released = add(store, "P", "pass"), add(store, "F", "fail"), add(store, "R", "hold")
    store.coils.override(released, "pass", "QA", "seen")
    for coil_key in (passed, passed, failed, released):
        store.coils.doubt(coil_key, GAP)
        assert_frame_equal(store.coils.gaps(coil_key).drop("coil"), GAP.drop("coil"))
    assert [coil["verdict"] for coil in store.coils.search()] == ["pass", "fail", "hold"]
    assert [message["payload"]["reason"] for message in store.outbox.pending()] == ["seen", "dark"]


def test_an_override_needs_a_name_and_a_reason_and_keeps_the_history(store):
    coil_key = add(store, "C1", "hold")
    with pytest.raises(InputError, match="a name and a reason"):
        store.coils.override(coil_key, "pass", "QA", " ")
    with pytest.raises(NotFoundError):
        store.coils.override("other", "pass", "QA", "seen")
    store.coils.override(coil_key, "pass", "QA", "seen on the table")
    assert [(v["verdict"], v["person"]) for v in store.coils.get(coil_key)["verdicts"]] == [
        ("hold", None),
        ("pass", "QA"),
    ]
    assert store.coils.search(verdict="pass")[0]["reason"] == "seen on the table"


def test_the_latest_label_stands_and_threads_can_write_at_once(store):
    coil_key = add(store, "C1", count=12)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: store.defects.label(coil_key, number, "hole", "QA"), range(1, 13)))
    store.defects.label(coil_key, 1, "dent", "QA", "second look")
    store.defects.label(coil_key, 2, None, "QA")
    standing = dict(store.defects.labels().select("defect", "label").rows())
    assert standing == {1: "dent"} | dict.fromkeys(range(3, 13), "hole")
    assert [label["label"] for label in store.defects.one(coil_key, 1)["labels"]] == ["hole", "dent"]
    with pytest.raises(NotFoundError):
        store.defects.label(coil_key, 13, "hole", "QA")


def test_an_acknowledgement_outlasts_updates_and_each_event_is_one_message(store):
    store.outbox.enabled = True
    alarm = {"id": "x", "raised_at": 1000.0, "action": "note", "class": "hole", "down_m": np.float64(3)}
    store.alarms.save([alarm], {"x": picture()})
    store.alarms.save([alarm, alarm | {"action": "open_stands"}])
    assert len(store.alarms.search(unacknowledged=True)) == 1
    store.alarms.acknowledge("x", "first")
    store.alarms.acknowledge("x", "second")
    store.alarms.save([alarm | {"action": "open_stands", "down_m": 4.0}])
    [found] = store.alarms.search()
    assert (found["acknowledged_by"], found["down_m"], found["raised_at"].timestamp()) == ("first", 4, 1000)
    assert store.alarms.picture("x") == picture()
    assert [message["id"] for message in store.outbox.pending()] == [
        "x-note",
        "x-open_stands",
        "x-open_stands-acknowledged",
    ]


def test_pruning_spares_recent_labelled_and_held_pictures(store):
    shots = {number: picture(number) for number in (1, 2, 3)}
    passed, held = add(store, "P", "pass", pictures=shots), add(store, "H", "hold", pictures=shots)
    store.defects.label(passed, 2, "hole", "QA")
    store.alarms.save([{"id": "x", "raised_at": 1000.0}], {"x": picture()})
    cut = time.time()
    recent = add(store, "R", "pass", pictures=shots)
    expected = {"pictures": 3, "bytes": len(shots[1] + shots[3] + picture())}
    assert store.defects.prune_pictures(cut, dry_run=True) == store.defects.prune_pictures(cut) == expected
    assert [len(store.defects.pictured(coil)) for coil in (passed, held, recent)] == [1, 3, 3]
    assert store.defects.table(passed).height == 3
    assert not store.alarms.search()[0]["picture"]


def test_a_full_database_is_a_store_error_and_the_write_can_be_repeated(tmp_path):
    with Store(tmp_path / "store.db") as store:
        store.coils.begin("a", "C1")
        with store.database.reading() as connection:
            connection.exec_driver_sql("PRAGMA max_page_count = 1")
        with pytest.raises(StoreError, match="full"):
            store.coils.record("a", defects=defect_table(5000))
        store.close()  # New connections have no such limit.
        store.coils.record("a", defects=defect_table(5000))
        assert store.coils.get("a")["defects"] == 5000


def test_a_file_that_goes_missing_is_a_store_error_until_it_is_back(tmp_path):
    with Store(tmp_path / "disk" / "store.db") as store:
        store.coils.begin("a", "C1")
        (tmp_path / "disk").rename(tmp_path / "away")
        for _ in range(2):
            with pytest.raises(StoreError, match="is gone"):
                store.coils.record("a", length_m=5.0)
        (tmp_path / "away").rename(tmp_path / "disk")
        store.coils.record("a", length_m=6.0)
        assert store.coils.get("a")["length_m"] == 6


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_pictures_keep_their_grey_levels(dtype):
    pixels = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (7, 13), dtype)
    found = unpack_picture(pack_picture(Crop(pixels, pixels > 100, 0, 0, 4, 1), 0.5))
    assert (found.pixels == pixels).all() and (found.mask == (pixels > 100)).all()
    assert found.pixel_aspect == 0.125


def test_what_is_no_store_is_named_without_its_password(tmp_path):
    (tmp_path / "text.db").write_text("not a database, " * 20)
    with pytest.raises(StoreError, match=r"text\.db"):
        Store(tmp_path / "text.db")
    with pytest.raises(InputError, match="no store"):
        Store(tmp_path / "absent.db", create=False)
    with pytest.raises(InputError, match="cannot be a store") as refused:
        Store("mysql://me:secret@127.0.0.1/db")
    assert "secret" not in str(refused.value)


def test_small_blocks_whose_columns_and_types_change_come_back_the_same_once_merged(store):
    parts = [
        defect_table(3, first=1 + 3 * number).with_columns(
            maker=pl.lit(f"maker {number}").cast(pl.Categorical),
            note=pl.lit("a remark that is too long to lie within its view " + str(number)),
            extra=pl.lit(number, pl.Int32 if number // 10 % 2 else pl.Float64),
        )
        for number in range(40)
    ]
    store.coils.begin("a", "C1")
    for part in parts:
        store.coils.record("a", defects=part)
    expected = pl.concat(parts, how="vertical_relaxed")
    assert_frame_equal(store.defects.table("a"), expected)
    store.coils.finish("a")
    assert_frame_equal(store.defects.table("a"), expected)
