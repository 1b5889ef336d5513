import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from coilsight.errors import InputError
from coilsight.io import sheets
from coilsight.io.tables import read_table, write_table

CLEAN = "coil,class,down_m,count\n00470,Löcher,1234.5,3\n471,sliver,0.25,12\n"
TABLE = pl.DataFrame(
    {"coil": ["00470", "471"], "class": ["Löcher", "sliver"], "down_m": [1234.5, 0.25], "count": [3, 12]}
)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED_AS = {
    "clean": CLEAN.encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16 tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "cp1252 semicolons": GERMAN.encode("cp1252"),
    "title": f"Title;;;\n;;;\nCoil;4711\n{GERMAN}".encode(),
    "sep line": f"sep=;\r\n{GERMAN}".encode(),
    "blank rows": (GERMAN.replace("\n471", "\n\n;;;\n  \n471") + ";;;\n\n").encode(),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "windows": CLEAN.replace("\n", "\r\n").encode(),
    "no last line end": CLEAN.strip().encode(),
    "spaces": CLEAN.replace(",", " , ").encode(),
    "trailing separator": CLEAN.replace("\n", ",\n").encode(),
    "header case": CLEAN.replace("coil,class,down_m", "COIL ,Class,Down [m]").encode(),
    "thousands points": GERMAN.replace("1234", "1.234").encode(),
    "thousands spaces": GERMAN.replace("1234", "1\u00a0234").encode(),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').encode(),
    "code fence": f"```csv\n{CLEAN}```\n".encode(),
    "markdown": "".join(
        f"| {line.replace(',', ' | ')} |\n"
        for line in CLEAN.replace("\n", "\n---,---,--:,:-:\n", 1).splitlines()
    ).encode(),
    "two exports joined": CLEAN.replace("\n471", "\n\ufeffcoil,class,down_m,count\n471").encode(),
    "text formulas": CLEAN.replace("00470", '"=""00470"""').encode(),
    "zero-width space": CLEAN.replace("sliver", "sliver\u200b").encode(),
    "dos end": (CLEAN + "\x1a").encode(),
    "decomposed accent": CLEAN.replace("ö", "o\u0308").encode(),
}


def read(tmp_path, content, **options):
    path = tmp_path / "table [1].csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, **{"required": ["coil"], "text": ["class"], "numbers": ["down_m"], **options})


@pytest.mark.parametrize("name", SAVED_AS)
def test_every_way_of_saving_gives_the_clean_table(tmp_path, name):
    assert_frame_equal(read(tmp_path, SAVED_AS[name]), TABLE)


@pytest.mark.parametrize("name", SAVED_AS)
def test_the_parser_for_large_files_agrees(tmp_path, monkeypatch, name):
    monkeypatch.setattr(sheets, "LARGE_BYTES", len(SAVED_AS[name]) // (2 if "16" in name else 1))
    assert_frame_equal(read(tmp_path, SAVED_AS[name]), TABLE)


def test_late_surprises_in_a_large_file(tmp_path):
    rows = "coil,down_m,serial\n" + "A,12.5,17\n" * 120_000
    table = read(tmp_path, (rows + "Ä,n/a,007\n").encode("cp1252"))
    assert table.row(-1) == ("Ä", None, "007")
    with pytest.raises(InputError, match="line 120002, column 'down_m': 'far' is not a number"):
        read(tmp_path, rows + "B,far,1\n")


def test_a_workbook_with_a_cover_sheet_and_a_title(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.add_worksheet().write(0, 0, "Read me")
        sheet = book.add_worksheet()
        sheet.write(1, 1, "Export")
        sheet.write_row(3, 1, ["Coil", "class", "down_m", "count"])
        sheet.write_row(4, 1, ["00470", "Löcher", 1234.5, 3])
        sheet.write_row(6, 1, [471, "sliver", 0.25, 12])
    table = read_table(tmp_path / "t.xlsx", required=["coil"], numbers=["down_m"], line_column="line")
    assert_frame_equal(table.drop("line"), TABLE, check_dtypes=False)
    assert table["line"].to_list() == [5, 7]


@pytest.mark.parametrize("rows", ["A;1.234", "A;1,234\nB;17", "A;1.234\nB;12,5"])
def test_an_ambiguous_number_is_refused(tmp_path, rows):
    with pytest.raises(InputError, match=r"line 2, column 'down_m': '1.234' is ambiguous.*--decimal"):
        read(tmp_path, f"coil;down_m\n{rows}\n")


@pytest.mark.parametrize(
    ("content", "decimal", "value"),
    [
        ("coil,down_m\nA,1.234", None, 1.234),
        ("coil;down_m\nA;1.234", ".", 1.234),
        ("coil;down_m\nA;1.234", ",", 1234),
        ("coil;down_m;x\nA;1.234;0,5", None, 1234),
        ("coil;down_m;x\nA;1.234;0.5", None, 1.234),
        ("coil;down_m\nA;1,234\nB;0,125", None, 1.234),
    ],
)
def test_the_rest_of_the_file_settles_the_decimal_mark(tmp_path, content, decimal, value):
    assert read(tmp_path, content, decimal=decimal)["down_m"][0] == value


def test_mapped_headers_are_converted_from_their_units(tmp_path):
    columns = ["coil=Bund", "down_m=position [mm]", "area_mm2=Fläche", "coverage=Seen [%]"]
    table = read(tmp_path, "Bund;Position [mm];Fläche [cm²];Seen\n007;4100;2,5;99\n", columns=columns)
    assert table.to_dicts() == [{"coil": "007", "down_m": 4.1, "area_mm2": 250, "coverage": 0.99}]


@pytest.mark.parametrize(
    ("content", "columns", "message"),
    [
        ("", None, "is empty"),
        ("coils,down_m\nA,1\n", None, "no column 'coil' .the nearest is 'coils'"),
        ("coil,x,x\nA,1,2\n", None, "2 columns called 'x'"),
        ("coil,down_m\nA,1,5\n", None, "line 2: 3 cells under 2 headers"),
        ('coil,down_m\nA,1\n"B,2\nC,3\n', None, "line 3: a quote is never closed"),
        (
            'coil,class,down_m\nA,"pit,1\nB,hole,2\nC,"pit,3\n',
            None,
            "line 2: a quote is not closed until line 4",
        ),
        ("coil;down_m\n4,70012E+11;1\n", None, "line 2: a spreadsheet has rounded the coil ID"),
        ("coil,down_m\nA,1" + "\0" * 4096 + "5\n", None, "block of zero bytes"),
        ("coil,Pos [m],Pos [mm]\nA,1,2\n", ["down_m=Pos"], r"both 'Pos \[m\]' and"),
        ("coil,down_m\nA,1e999\n", None, "line 2, column 'down_m'.*infinite"),
        ("coil;down_m\nA;1,5\nB;2,5\nC;2.5\n", None, "line 4.*another decimal mark"),
        ("coil,Pos [px]\nA,1\n", ["down_m=Pos [px]"], "the unit 'px'"),
        ("coil,Pos\nA,1\n", ["down_m=Place"], "no column 'Place'"),
        ("coil\nA\n", ["down_m"], "OURS=THEIRS"),
        (b"PAR1\x15 cut short", None, "damaged Parquet"),
        (b"PK\x03\x04 cut short", None, "not a readable workbook"),
    ],
)
def test_bad_tables_name_their_cause(tmp_path, content, columns, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content, columns=columns)


def test_a_row_of_totals_is_no_coil(tmp_path):
    with pytest.warns(UserWarning, match="line 4: left out the row 'Total'"):
        assert_frame_equal(read(tmp_path, CLEAN + "Total,,1234.75,15\n"), TABLE)


def test_remarks_under_a_table_are_no_coils(tmp_path):
    with pytest.warns(UserWarning, match="left out the row") as caught:
        table = read(tmp_path, CLEAN + "Total,,1234.75,15\n\n(2 rows affected)\nExported by QA on 2 May\n")
    assert len(caught) == 3
    assert_frame_equal(table, TABLE)
    assert read(tmp_path, CLEAN + "80965 5314,,,\n")["coil"][-1] == "80965 5314"


def test_a_stray_quote_joins_no_rows_of_a_large_file(tmp_path):
    rows = "coil,class,down_m\n" + "A,hole,12.5\n" * 90_000
    assert read(tmp_path, rows + 'B,5" pit,1\nC,hole,2\nD,2" pit,3\n')["coil"][-3:].to_list() == [
        "B",
        "C",
        "D",
    ]
    with pytest.raises(InputError, match="line 90002: a quote is not closed"):
        read(tmp_path, rows + 'B,",1\nC,hole,2\nD,",3\n')


def test_rows_on_a_second_sheet_are_not_passed_over(tmp_path):
    def write(hide_first):
        with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
            pages = [book.add_worksheet(month) for month in ("May", "June")]
            for page in pages:
                page.write_row(0, 0, ["coil", "down_m"])
                page.write_row(1, 0, [page.name, 1])
            if hide_first:
                pages[1].activate()
                pages[0].hide()
        return tmp_path / "t.xlsx"

    with pytest.raises(InputError, match="sheets 'May' and 'June'"):
        read_table(write(False), required=["coil"], numbers=["down_m"])
    assert read_table(write(True), required=["coil"])["coil"].to_list() == ["June"]


def test_per_cent_is_never_taken_for_a_share_or_a_factor(tmp_path):
    table = read(tmp_path, "coil,Max risk [%],coverage %\nA,0.5,1\n", numbers=["max_risk", "coverage"])
    assert table.row(0) == ("A", 0.005, 0.01)
    with pytest.raises(InputError, match="the unit '%'"):
        read(tmp_path, "coil,Elongation [%]\nA,2\n", numbers=["elongation"])


def test_a_data_frame_is_read_as_its_file_would_be():
    options = {"required": ["coil"], "numbers": ["down_m"], "columns": ["down_m=Pos [mm]"]}
    assert read_table(pd.DataFrame({"Coil": [470], "Pos": ["12,5"]}), **options).row(0) == ("470", 0.0125)
    with pytest.raises(InputError, match="'far' is not a number"):
        read_table(pl.DataFrame({"coil": ["A"], "Pos": ["far"]}), **options)


def test_a_first_header_may_be_par1(tmp_path):
    assert read(tmp_path, "PAR1,coil\n1,A\n").row(0) == (1, "A")


def test_a_table_without_rows_keeps_its_types(tmp_path):
    assert read(tmp_path, "coil,down_m\n").schema == {"coil": pl.String, "down_m": pl.Float64}


def test_verbatim_ids_keep_their_trailing_spaces(tmp_path):
    assert read(tmp_path, "coil,class\nA ,b \n", verbatim=["coil"]).row(0) == ("A ", "b")


def test_formulas_are_guarded_in_csv(tmp_path):
    write_table(pl.DataFrame({"coil": ["=1+1", "<script>"], "=x": [-1.5, 2]}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text() == "coil,'=x\n'=1+1,-1.5\n<script>,2.0\n"


@given(
    coils=st.lists(st.text("0a'=-@\",;\n.", min_size=1).map(str.strip).filter(bool), min_size=1, max_size=5),
    value=st.floats(allow_nan=False, allow_infinity=False),
    suffix=st.sampled_from(["csv", "parquet"]),
)
def test_what_is_written_is_read_back(tmp_path_factory, coils, value, suffix):
    path = tmp_path_factory.getbasetemp() / f"round.{suffix}"
    table = pl.DataFrame({"coil": coils, "down_m": [value] * len(coils)})
    write_table(table, path)
    assert_frame_equal(read_table(path, required=["coil"], numbers=["down_m"]), table, check_exact=True)


@pytest.mark.parametrize(("header", "read"), [("LENGTH_CM", 20), ("Länge m", 2000), ("len_in", 2), ("m", 2)])
def test_a_unit_may_be_the_last_word_of_a_mapped_header(header, read):
    table = read_table(pl.DataFrame({header: [2]}), numbers=["length_mm"], columns={"length_mm": header})
    assert table["length_mm"].to_list() == [read]
