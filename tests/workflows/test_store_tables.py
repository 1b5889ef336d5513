import json

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support.stores import database_url, defect_table, picture

from coilsight.io.tables import read_table, write_table
from coilsight.store.coils import WholeCoil
from coilsight.store.store import Store

NAMES = ["=1+1", "../x", "<script>", "00470"]


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    with database_url(request.param, tmp_path) as url:
        yield url


@pytest.fixture
def results(tmp_path):
    """A folder as `inspect` writes it, with one clean coil."""
    folder = tmp_path / "results"
    write_table(
        pl.concat(defect_table(20, name, seed=i) for i, name in enumerate(NAMES)), folder / "defects.csv"
    )
    coils = {
        "coil": [*NAMES, "clean"],
        "length_m": 100.0,
        "width_mm": 1000.0,
        "sides": "both",
        "coverage": 1.0,
    }
    write_table(pl.DataFrame(coils), folder / "coils.csv")
    (folder / "gaps.csv").write_text(
        "coil,side,from_row,to_row,from_m,to_m,reason\n00470,top,10,20,0.01,0.02,dark\n"
    )
    (folder / "spec.toml").write_text('[[rules]]\nmeasure = "count"\nwhere = { class = ["hole"] }\nmax = 0\n')
    return folder


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_tables_come_out_as_they_went_in_and_hostile_names_stay_text(cli, url, results, tmp_path, suffix):
    assert (
        cli("store", "import", results, "--database", url, "--spec", results / "spec.toml", "--no-rolls").code
        == 0
    )
    out = tmp_path / "deep" / "out"
    assert (
        cli("store", "export", "-o", out, "--database", url, *["--parquet"] * (suffix == "parquet")).code == 0
    )
    for name in ("defects", "coils", "gaps"):
        before = read_table(results / f"{name}.csv")
        assert_frame_equal(read_table(out / f"{name}.{suffix}").select(before.columns), before)
    assert list(out.parent.iterdir()) == [out]
    if suffix == "csv":
        assert "\n'=1+1," in (out / "verdicts.csv").read_text()
    assert cli("grade", out, "--spec", results / "spec.toml", "-o", tmp_path / "again.csv").code == 0
    graded = [
        read_table(path)["coil", "verdict"] for path in (out / f"verdicts.{suffix}", tmp_path / "again.csv")
    ]
    assert_frame_equal(*graded)
    assert set(graded[0]["verdict"]) == {"pass", "fail"}
    assert "exists" in cli("store", "export", "-o", out, "--database", url).err


def test_importing_again_adds_only_verdicts_and_never_undoes_an_override(cli, url, results):
    def run(*options):
        result = json.loads(
            cli("store", "import", results, "--database", url, "--no-rolls", "--json", *options).out
        )
        return result["coils"], result["already_there"], result["regraded"]

    assert run() == (5, 0, 0)
    with Store(url) as store:
        [coil] = store.coils.search("clean")
        store.coils.override(coil["key"], "fail", "test", "wrong grade")
        assert run("--spec", results / "spec.toml") == (0, 5, 4)
        assert run("--spec", results / "spec.toml") == (0, 5, 0)
        assert store.coils.get(coil["key"])["verdict"] == "fail"


def test_another_systems_table_keeps_its_columns_and_shows_its_roll_marks(cli, tmp_path):
    rows = [f"007;{1000 + 420 * turn};500,5;Eindruck;D-{turn};hoch" for turn in range(30)]
    (tmp_path / "t.csv").write_text("\n".join(["Band;Position [mm];cross_mm;class;defect;confidence", *rows]))
    (tmp_path / "v.csv").write_text("coil,verdict\n007,NOK\n")
    options = ["--columns", "coil=Band", "--columns", "down_m=Position [mm]", "--alias", "Eindruck=dent"]
    done = cli(
        "store",
        "import",
        tmp_path / "t.csv",
        "--database",
        tmp_path / "s.db",
        "--verdicts",
        tmp_path / "v.csv",
        *options,
    )
    assert done.code == 0, done.err
    with Store(tmp_path / "s.db") as store:
        coil = store.coils.get(store.coils.search()[0]["key"])
        defect = store.defects.one(coil["key"], 2)
    assert (coil["coil"], coil["verdict"], coil["classes"], coil["coverage"]) == (
        "007",
        "fail",
        {"dent": 30},
        None,
    )
    assert (defect["down_m"], defect["defect_original"], defect["confidence_original"]) == (
        1.42,
        "D-1",
        "hoch",
    )
    assert coil["rolls"][0]["period_mm"] == pytest.approx(420)


def test_a_coil_that_ran_twice_is_exported_once_and_pruning_is_on_request(cli, tmp_path):
    database = ["--database", tmp_path / "s.db"]
    assert "no store" in cli("store", "prune", "--older-than", 0, *database).err
    with Store(tmp_path / "s.db") as store:
        for count in (2, 3):
            store.coils.add([WholeCoil({"coil": "C1"}, defect_table(count), pictures={1: picture()})])
    result = json.loads(cli("store", "export", "-o", tmp_path / "out", "--json", *database).out)
    assert (result["rows"]["defects.csv"], result["earlier_passages"]) == (3, 1)
    assert "named C2" in cli("store", "export", "-o", tmp_path / "other", "--coil", "C2", *database).err
    assert "Deleted 0 pictures" in cli("store", "prune", "--older-than", 1, *database).out
    assert "Deleted 2 pictures" in cli("store", "prune", "--older-than", 0, *database).out


def test_an_export_that_fails_leaves_the_earlier_one_whole(cli, results, tmp_path, monkeypatch):
    def write_until_the_disk_is_full(table, path):
        if path.stem == "gaps":
            raise OSError("no space left")
        write_table(table, path)

    export = ("store", "export", "--database", tmp_path / "a.db", "-o", tmp_path / "out", "--overwrite")
    assert cli("store", "import", results, "--database", tmp_path / "a.db").code == cli(*export).code == 0
    before = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    monkeypatch.setattr("coilsight.workflows.store_export.write_table", write_until_the_disk_is_full)
    assert cli(*export, "--coil", "clean").code == 2
    assert {path: path.read_bytes() for path in (tmp_path / "out").iterdir()} == before
