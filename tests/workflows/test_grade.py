import json
import shutil

import polars as pl
import pytest
from support.coils import coils, defects

from coilsight import InputError, grade, read_table


@pytest.fixture
def panels(examples):
    return examples / "exposed-panels.toml"


def test_the_command_grades_a_folder_and_lists_what_moves(cli, examples, panels, tmp_path):
    plant, output = examples / "plant", tmp_path / "verdicts.csv"
    done = cli(
        "grade", plant, "--spec", panels, "--compare", plant / "structural.toml", "-o", output, "--json"
    )
    written, result = read_table(output), json.loads(done.out)
    assert written.columns[:4] == ["coil", "verdict", "risk", "reason"]
    assert written.select("coil", "verdict").equals(read_table(plant / "verdicts.csv"))
    lenient = grade(plant, plant / "structural.toml").verdicts["verdict"]
    moved = read_table(plant / "coils.csv").filter(lenient != written["verdict"])
    assert [coil["coil"] for coil in result["compared"]["coils"]] == moved["coil"].to_list() != []
    assert sum(move["tonnes"] for move in result["compared"]["totals"]) == pytest.approx(
        moved["weight_t"].sum()
    )


def test_a_profile_maps_headers_units_values_and_the_origin(examples, panels):
    options = {"coils": examples / "vendor-coils.csv", "profile": examples / "vendor-profile.toml"}
    result = grade(examples / "vendor-defects.csv", panels, **options)
    found = dict(result.verdicts.select("coil", "verdict").rows())
    assert found == {"00470": "pass", "00471": "fail", "00472": "fail", "00473": "hold"}
    first = result.tables.defects.row(0, named=True)
    assert (first["down_m"], first["cross_mm"], first["area_mm2"]) == (153.2, 212.5, pytest.approx(241))


def test_positions_from_the_tail_and_a_mirrored_bottom(panels, tmp_path):
    (tmp_path / "p.toml").write_text('[origin]\ndown = "tail"\nbottom_mirrored = true\n')
    table = defects({"down_m": 30.0, "cross_mm": 100.0}, {"side": "bottom", "cross_mm": 100.0})
    gaps = pl.DataFrame({"coil": ["A"], "from_m": [0.0], "to_m": [4.0]})
    tables = grade(table, panels, coils=coils(), gaps=gaps, profile=tmp_path / "p.toml").tables
    assert tables.defects.select("down_m", "cross_mm").rows() == [(970, 100), (500, 1100)]
    assert sorted(tables.gaps.row(0)[1:]) == [996, 1000]


@pytest.mark.parametrize("form", ["cp1252", "utf-16", "sep", "xlsx", "parquet"])
def test_tables_as_people_save_them_give_the_same_verdicts(examples, panels, tmp_path, form):
    plant = examples / "plant"
    for name in ("defects", "coils"):
        table, path = (
            read_table(plant / f"{name}.csv"),
            tmp_path / f"{name}.{form if form[0] in 'xp' else 'csv'}",
        )
        text = table.rename(str.upper).write_csv(separator=";", decimal_comma=True, quote_style="never")
        if form == "xlsx":
            table.write_excel(path, float_precision=4)
        elif form == "parquet":
            table.write_parquet(path)
        elif form == "sep":
            path.write_text("sep=;\n" + text)
        else:
            path.write_text("Bänder;;;\n\n" + text.replace("\n", "\n\n", 3), encoding=form)
    found = grade(next(tmp_path.glob("defects.*")), panels, coils=next(tmp_path.glob("coils.*")))
    assert found.verdicts.equals(grade(plant, panels).verdicts)


def test_an_ambiguous_number_gets_a_message(cli, panels, tmp_path):
    (tmp_path / "d.csv").write_text("coil;class;down_m;length_mm\nA;hole;1.234;2\n")
    done = cli("grade", tmp_path / "d.csv", "--spec", panels, "-o", tmp_path / "v.csv")
    assert done.code == 2 and "1.234" in done.err and not (tmp_path / "v.csv").exists()


def test_coil_names_stay_text_in_the_table_and_the_report(panels, tmp_path):
    names = ["=1+1", "../x", "<script>alert(1)</script>"]
    table = defects(*({"coil": name, "class": "hole"} for name in names))
    output, report = tmp_path / "out" / "v.csv", tmp_path / "out" / "r.html"
    grade(
        table, panels, output, coils=coils(*({"coil": name} for name in names)), compare=panels, report=report
    )
    assert "\n'=1+1," in output.read_text() and read_table(output)["coil"].to_list() == names
    page = report.read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page
    assert page.count('class="offender"') == 3
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["out", "r.html", "v.csv"]


@pytest.mark.parametrize(("sides", "drawn"), [("top", False), ("both", True)])
def test_the_report_draws_no_side_that_was_not_inspected(panels, tmp_path, sides, drawn):
    table = defects({"coil": "A", "class": "hole", "side": "top"})
    grade(table, panels, coils=coils({"coil": "A", "sides": sides}), report=tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert ("Top" in page, "Bottom" in page) == (True, drawn)


def test_an_input_is_never_overwritten(cli, examples, panels, tmp_path):
    plant = shutil.copytree(examples / "plant", tmp_path / "plant")
    done = cli("grade", plant, "--spec", panels, "-o", plant / "coils.csv")
    assert (
        done.code == 2
        and (plant / "coils.csv").read_bytes() == (examples / "plant" / "coils.csv").read_bytes()
    )


def test_no_coils_at_all(panels, tmp_path):
    assert grade(defects(), panels, tmp_path / "v.csv", report=tmp_path / "r.html").verdicts.is_empty()


def test_a_coil_that_passes_only_by_a_cautious_class_is_pointed_out(panels, tmp_path):
    place = {
        "coil": "A",
        "side": "top",
        "down_m": 100.0,
        "cross_mm": 500.0,
        "length_mm": 2.0,
        "area_mm2": 3.0,
    }
    chances = {"p_hole": 0.7, "p_sliver": 0.3, "p_stain": 0.0}
    listed = pl.DataFrame([{"coil": "A", "length_m": 900.0, "width_mm": 1000.0, "coverage": 1.0}])
    table = pl.DataFrame([place | {"class": "sliver"} | chances])
    result = grade(table, panels, coils=listed, report=tmp_path / "page.html")
    assert result.verdicts["verdict"].to_list() == ["pass"]
    assert result.lines()[-1].endswith("break a rule: A (70.0%)")
    assert "A (70.0%)" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_columns_reach_the_table_that_has_them(panels):
    listed = coils({"sides": "top"}).rename({"sides": "Seiten", "width_mm": "Breite"})
    columns = ["sides=Seiten", "coils.width_mm=Breite"]
    result = grade(defects(), panels, coils=listed, columns=columns)
    assert result.verdicts["reason"].to_list() == ["the bottom side was not inspected"]
    assert result.tables.coils["width_mm"].to_list() == [1200]
    with pytest.raises(InputError, match="names no table"):
        grade(defects(), panels, columns=["coil.width_mm=Breite"])


def test_the_inspected_sides_are_found_under_a_longer_header(panels):
    listed = coils({"sides": "top"}).rename({"sides": "Sides inspected"})
    assert grade(defects(), panels, coils=listed).verdicts["verdict"].to_list() == ["hold"]
