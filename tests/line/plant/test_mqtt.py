import signal
import subprocess
import sys

import pytest
from support.lines import frames, running, strip, until
from support.plant import mosquitto, program, subscriber

from coilsight.line.plant.messages import FIELDS

ALARMS = {"mill_m": 100, "unclassified": "open_stands"}


def run_coil(rig, name, spots=()):
    rig.line.begin_coil(name)
    rig.send(*frames(strip(2048, spots)))
    rig.line.end_coil()
    return until(lambda: rig.coils)[0]


def trouble(rig):
    return rig.line.status()["plant"]["mqtt"]["error"] or ""


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_alarms_results_and_changes_arrive_in_order(tmp_path, broker, protocol):
    settings = {"port": broker.port, "protocol": protocol}
    with subscriber(broker) as heard:
        with running(tmp_path, alarms=ALARMS, mqtt=settings) as rig:
            until(lambda: [each for each in heard("status") if each["ready"]])
            coil = run_coil(rig, "00470", [(500, 50)])
            rig.line.acknowledge(rig.alarms()[0].id, "shift A")
            rig.store.coils.override(coil.key, "pass", "shift B", "cut out")
        until(lambda: not heard("status")[-1]["online"])
        assert rig.store.outbox.pending("Line") == []
        raised, acknowledged = (each for each in heard("alarms") if each["kind"] == "defect")
        graded, released = heard("coils")
    assert list(raised) == ["version", "type", "line", "message_id", *FIELDS["alarm"]]
    assert (raised["action"], raised["coil"], raised["coil_key"]) == ("open_stands", "00470", coil.key)
    assert 97 < raised["to_mill_m"] < 100
    assert (acknowledged["id"], acknowledged["acknowledged_by"]) == (raised["id"], "shift A")
    assert [name for name in FIELDS["coil"] if graded[name] is None] in (["person"], ["risk", "person"])
    assert (graded["key"], graded["verdict"], graded["length_m"]) == (coil.key, "fail", 2.048)
    assert (released["key"], released["verdict"], released["person"]) == (coil.key, "pass", "shift B")
    assert len({each["message_id"] for each in (raised, acknowledged, graded, released)}) == 4


def test_a_backlog_of_several_batches_arrives_in_order(tmp_path, broker):
    with subscriber(broker) as heard, running(tmp_path, mqtt={"port": broker.port}) as rig:
        ids = [f"a{number}" for number in range(230)]
        rig.store.alarms.save([{"id": each, "raised_at": 1.0, "kind": "defect"} for each in ids], line="Line")
        until(lambda: [each for each in heard("alarms") if each["id"] == ids[-1]])
        assert [each["id"] for each in heard("alarms") if each["kind"] == "defect"] == ids


def test_the_broker_tells_of_a_line_that_was_killed(tmp_path, broker):
    script = f"""
import pathlib, time
from support.lines import running
with running(pathlib.Path({str(tmp_path)!r}), spec=None, mqtt={{"port": {broker.port}}}):
    time.sleep(600)
"""
    with subscriber(broker) as heard:
        line = subprocess.Popen([sys.executable, "-c", f"import sys; sys.path[:] = {sys.path!r}" + script])
        try:
            until(lambda: heard("status") or line.poll() is not None, 240)
            assert line.poll() is None
            assert heard("status")[0]["online"]
        finally:
            line.send_signal(signal.SIGKILL)
            line.wait()
        until(lambda: not heard("status")[-1]["online"])


@pytest.fixture
def secured(tmp_path, identities):
    """A broker with TLS and two users, of whom `status` may publish no results."""
    (tmp_path / "users").write_text("line:right horse\nstatus:right horse\n")
    subprocess.run([program("mosquitto_passwd"), "-U", tmp_path / "users"], check=True, capture_output=True)
    (tmp_path / "acl").write_text("user line\ntopic coilsight/#\nuser status\ntopic coilsight/Line/status\n")
    (tmp_path / "password").write_text("right horse\n")
    certificate, key = identities["plant"]
    options = [f"certfile {certificate}", f"keyfile {key}", f"password_file {tmp_path}/users"]
    with mosquitto(tmp_path, [*options, f"acl_file {tmp_path}/acl"]) as broker:
        login = {"user": "line", "password_file": tmp_path / "password"}
        yield broker, {"port": broker.port, "ca_file": certificate, **login}


def test_a_result_that_the_broker_refuses_is_kept_until_it_is_accepted(tmp_path, secured):
    broker, settings = secured
    with running(tmp_path, mqtt=settings | {"user": "status"}) as rig:
        coil = run_coil(rig, "C1")
        until(lambda: "refuses messages to coilsight/Line: Not authorized" in trouble(rig))
    with (
        subscriber(broker, ("line", "right horse"), settings["ca_file"]) as heard,
        running(tmp_path, mqtt=settings),
    ):
        assert until(lambda: heard("coils"))[0]["key"] == coil.key


def test_a_wrong_password_or_an_unknown_broker_raises_an_alarm_that_says_so(tmp_path, secured, identities):
    (tmp_path / "wrong").write_text("wrong horse")
    for change, cause in [
        ({"password_file": tmp_path / "wrong"}, "refuses the connection: Not authorized"),
        ({"ca_file": identities["line"][0]}, "certificate verify failed"),
    ]:
        with running(tmp_path, mqtt=secured[1] | change, stale_s=0.2) as rig:
            until(lambda cause=cause: [each for each in rig.alarms("plant") if cause in each.message])
