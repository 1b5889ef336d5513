import pytest

from coilsight import InputError
from coilsight.io.markings import read_character_folders, read_photo_labels, read_schedule


def written(folder, text, encoding="utf-8"):
    (folder / "table.csv").write_text(text, encoding=encoding)
    return folder / "table.csv"


@pytest.mark.parametrize(
    "text",
    [
        "00470\n00471 B2\n",
        '\r\n"00470";\r\n\r\n00471 B2',
        "coil\n00470\n00471 B2\n",
        "```\n00470\n00471 B2\n```\n",
        "id,coil_id\n1,00470\n2,00471 B2\n",
        "Heat number\n00470\n00471 B2\n",
        "Plan for week 3\n\nGrade;COIL\nDC04;00470\nDC05;00471 B2\n",
        "line_1,line_2\n00470,\n00471,B2\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_schedule_keeps_its_first_code_and_leading_zeros(tmp_path, text, encoding):
    assert read_schedule(written(tmp_path, text, encoding)) == ["00470", "00471 B2"]


def test_a_schedule_with_unknown_headers_asks_for_a_mapping(tmp_path):
    path = written(tmp_path, "Bund,Gewicht\n00470,21\n")
    with pytest.raises(InputError, match="--columns"):
        read_schedule(path)
    assert read_schedule(path, columns=["coil=Bund"]) == ["00470"]


def test_photo_labels_are_made_plain(tmp_path):
    path = written(tmp_path, "Image,Text\na.png,c-0047 12\nunlabelled.png,\n")
    assert read_photo_labels(path) == [(tmp_path / "a.png", "C0047 12")]
    with pytest.raises(InputError, match="line 2"):
        read_photo_labels(written(tmp_path, "image,text\na.png,47#\n"))


def test_a_photo_is_labelled_by_its_text_and_not_by_its_coil(tmp_path):
    assert read_photo_labels(written(tmp_path, "image,coil,text\na.png,470,470 B2\n"))[0][1] == "470 B2"


def test_a_character_folder_must_name_one_character(tmp_path):
    (tmp_path / "seven").mkdir()
    (tmp_path / "seven" / "1.png").touch()
    with pytest.raises(InputError, match="one digit or letter"):
        read_character_folders(tmp_path)
