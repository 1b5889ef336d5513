"""Settings are only read here; nothing is connected to."""

import re
import sys

import pytest
from support.plant import certificate

from coilsight.errors import InputError, MissingExtraError
from coilsight.line.line import Line
from coilsight.line.plant.identity import read_identity
from coilsight.line.plant.messages import FIELDS
from coilsight.line.plant.outputs import OUTPUTS
from coilsight.line.settings import read_line
from coilsight.store.store import Store

CAMERA = '[[cameras]]\nname = "top"\nside = "top"\npixel_mm = 1\n'
PYLON = '[cameras.source]\nkind = "pylon"\nline_trigger = "Line1"\n'
PLC = '[plc]\nurl = "opc.tcp://127.0.0.1:4840"\n'


def read(folder, text):
    (folder / "line.toml").write_text(text if "[[cameras]]" in text else CAMERA + text)
    return read_line(folder / "line.toml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PYLON + 'serial = "1"', "needs its address"),
        (PYLON + 'address = "255.255.255.255"', "that of one camera"),
        (PYLON + 'transport = "usb"', "needs a serial"),
        ("bits = 8\n" + PYLON + 'address = "127.0.0.2"\npixel_format = "Mono12p"', "12 bits, not 8"),
        ('[opcua]\nurl = "opc.tcp://0.0.0.0:4840"', "needs certificate, key, user, password_file"),
        ('[opcua]\nurl = "opc.tcp://localhost.example:4840"', "is not loopback"),
        ('[opcua]\nuser = "mes"\npassword_file = "p"', "needs certificate, key"),
        ('[opcua]\nurl = "127.0.0.1:4840"', "opc.tcp://HOST:PORT"),
        ('[plc]\nurl = "opc.tcp://plc.example:4840"\nweld = "i=1"', "key, plc_certificate, user"),
        ('[plc]\nurl = "opc.tcp://me:secret@127.0.0.1:4840"', "not in the URL$"),
        (PLC + 'speed = "ns=2;s=v"', "needs its speed_unit"),
        (PLC + 'write = {action = "ns=2;s=a"}', "no output 'action'"),
        (PLC, "name a node"),
        ('[mqtt]\nhost = "broker.example"\ntls = false\nuser = "a"\npassword_file = "p"', "unencrypted"),
        ('[mqtt]\nhost = "localhost:1883"', "keys of their own"),
        ('[mqtt]\ntopic = "mill/#"', "cannot hold"),
    ],
)
def test_unsafe_or_incomplete_settings_are_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_the_defaults_stay_on_loopback_and_a_broker_elsewhere_gets_tls(tmp_path):
    settings = read(tmp_path, "[opcua]\n[mqtt]")
    assert (settings.opcua.url, settings.mqtt.host) == ("opc.tcp://127.0.0.1:4840", "127.0.0.1")
    assert read(tmp_path, '[mqtt]\nhost = "broker.example"').mqtt.uses_tls


def never_started(folder, text):
    with Store(folder / "line.db") as store:
        Line(read(folder, text), store, None if "pylon" in text else {"top": lambda stop: []})


@pytest.mark.parametrize(
    ("module", "text", "extra"),
    [
        ("pypylon", PYLON + 'address = "127.0.0.2"', "camera"),
        ("asyncua", "[opcua]", "opcua"),
        ("paho", "[mqtt]", "mqtt"),
    ],
)
def test_a_missing_extra_is_named(tmp_path, monkeypatch, module, text, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(MissingExtraError, match=f"needs the '{extra}' extra"):
        never_started(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLC + 'weld = "DB1.DBX0.0"', "'DB1.DBX0.0' is no node ID"),
        ('[mqtt]\nca_file = "line.toml"', "give PEM files"),
        ('[mqtt]\nuser = "a"\npassword_file = "line.toml"', "the password alone"),
        ('[opcua]\ncertificate = "line.toml"\nkey = "line.toml"', "is no certificate"),
    ],
)
def test_bad_nodes_and_files_stop_the_line_before_it_starts(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        never_started(tmp_path, text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_password_file_may_come_from_any_editor(tmp_path, encoding):
    (tmp_path / "password").write_bytes("Walzstraße 7 \r\n\r\n".encode(encoding))
    assert (
        read(tmp_path, '[mqtt]\nuser = "a"\npassword_file = "password"').mqtt.read_password()
        == "Walzstraße 7"
    )


def test_a_key_must_belong_to_its_certificate(tmp_path):
    one, other = certificate(tmp_path, "one"), certificate(tmp_path, "other")
    assert read_identity(*one).uri == "urn:coilsight:one"
    with pytest.raises(InputError, match="is not the RSA key of"):
        read_identity(one[0], other[1])


@pytest.mark.parametrize(
    ("page", "names"), [("cameras", ()), ("opcua", OUTPUTS), ("mqtt", FIELDS["alarm"] + FIELDS["coil"])]
)
def test_the_manual_has_every_field_and_its_examples_can_be_read(tmp_path, examples, page, names):
    text = (examples.parent / "docs" / f"{page}.md").read_text()
    assert [name for name in names if f"`{name}`" not in text] == []
    assert [read(tmp_path, block) for block in re.findall(r"```toml\n(.*?)```", text, re.DOTALL)]
