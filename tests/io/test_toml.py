import pytest

from coilsight.errors import InputError
from coilsight.io.profiles import load_profile
from coilsight.line.settings import read_line

CAMERA = '[[cameras]]\nname = "top"\nside = "top"\npixel_mm = 0.5\n'


@pytest.mark.parametrize(
    "text", ['name = "A"\r[classes]\r', '```toml\r\nname = "A"\r\n```\r\n', 'name = "A"\n\x1a']
)
def test_toml_as_it_is_saved_or_pasted(tmp_path, text):
    (tmp_path / "a.toml").write_bytes(text.encode())
    assert load_profile(tmp_path / "a.toml").name == "A"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (r'model = "D:\models\a.model"', "line 1.*'single quotes'"),
        (r'model = "D:\new\top.model"', "model.*control code.*'single quotes'"),
        ("name = “Line”", "straight quotes"),
        ("name =\u00a0'Line'", "no-break space"),
        ("threshold = 12,5", "decimal point"),
        ("threshold = true", "'threshold' cannot be true or false"),
        ("name = Line", '"quotes"'),
        ("threshold = " + "9" * 5000, "not valid TOML"),
        ("alarms.actions.hole = 'stop'", "alarms actions hole #1 action: Input should be"),
        (
            "plc = { url = 'opc.tcp://127.0.0.1:1', weld = 'i=1', heartbeat = 'i=2', write = { heartbeat = 'i=2' } }",
            "'i=2' is named twice",
        ),
    ],
)
def test_common_slips_are_explained(tmp_path, line, cause):
    (tmp_path / "a.toml").write_text(f"{line}\n{CAMERA}", encoding="utf-8")
    with pytest.raises(InputError, match=cause):
        read_line(tmp_path / "a.toml")
