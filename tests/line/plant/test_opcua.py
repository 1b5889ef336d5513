import socket

import pytest
from asyncua import ua
from asyncua.crypto.security_policies import SecurityPolicyBasic256Sha256
from support.lines import frames, running, strip, until
from support.plant import as_client, read_outputs, reserved_port, subscriber

from coilsight.errors import InputError
from coilsight.line.plant.identity import read_certificate, read_identity
from coilsight.line.plant.opcua_server import _Doorkeeper
from coilsight.line.plant.outputs import OUTPUTS
from coilsight.line.plant.settings import ServerSettings

ALARMS = {"mill_m": 100, "unclassified": "open_stands"}
RESULT = {"result_coil": "result", "result_verdict": "verdict", "result_id": "key"}


def inputs(rig):
    """The inputs that are fresh."""
    return {name: each["value"] for name, each in rig.line.status()["inputs"].items() if not each["stale"]}


def trouble(rig):
    return rig.line.status()["plant"]["plc"]["error"] or ""


def weld(rig, plc, name):
    plc.set(weld=True, id=name)
    until(lambda: inputs(rig) == {"coil_id": name, "weld": True})
    plc.set(weld=False)
    until(lambda: inputs(rig).get("weld") is False)


def test_inputs_are_converted_and_go_stale_one_by_one(tmp_path, plc):
    plc.set(id="00470  \0old", speed=90.0)
    with running(tmp_path, plc=plc.settings("coil_id", "speed", "weld"), stale_s=600) as rig:
        until(lambda: inputs(rig) == {"coil_id": "00470", "speed_m_s": 1.5, "weld": False})
        plc.set(ua.StatusCodes.BadSensorFailure, speed=90.0)
        until(lambda: "s=speed): its status is BadSensorFailure" in trouble(rig))
        assert inputs(rig) == {"coil_id": "00470", "weld": False}
        plc.set(speed=float("nan"))
        until(lambda: "not nan" in trouble(rig))
        plc.stop()
        until(lambda: not inputs(rig))


def test_a_plc_whose_program_has_stopped_gives_no_fresh_inputs(tmp_path, plc):
    with running(tmp_path, plc=plc.settings("speed", "heartbeat"), stale_s=0.5) as rig:
        until(lambda: "it stands still" in trouble(rig) and not inputs(rig) and rig.alarms("plant"))
        beats = iter(range(1, 10**6))
        until(lambda: plc.set(beat=next(beats)) or (inputs(rig) and not rig.alarms("plant")))


def test_outputs_are_written_encrypted_and_one_bad_node_spoils_no_other(tmp_path, plc, identities):
    write = {"alarm_action": "action", "alarm_distance_m": "distance", "ready": "ready"}
    settings = plc.settings(**write, coil="verdict", alarm_id="missing")
    (tmp_path / "password").write_text("right horse")
    settings |= dict(zip(("certificate", "key"), identities["line"], strict=True))
    settings |= {
        "plc_certificate": identities["plant"][0],
        "user": "line",
        "password_file": tmp_path / "password",
    }
    with running(tmp_path, alarms=ALARMS, plc=settings) as rig:
        rig.send(*frames(strip(2048, [(500, 50)])))
        until(lambda: plc.get("action", "distance", "ready") == (3, pytest.approx(98.45, abs=0.02), True))
        until(lambda: "cannot write coil to ns=2;s=verdict: it is a Int32" in trouble(rig))
        assert "cannot write alarm_id to ns=2;s=missing: BadNodeIdUnknown" in trouble(rig)
        plc.reset()
        until(lambda: plc.get("action", "ready") == (3, True))
    assert plc.get("ready") == (False,)

    plc.reset()
    with running(tmp_path, plc=settings | {"plc_certificate": identities["line"][0]}) as rig:
        until(lambda: "check plc_certificate" in trouble(rig))
        assert plc.get("ready") == (False,)


def test_a_plc_catches_up_on_every_result_that_it_missed(tmp_path, plc):
    def run_coils(rig, *names):
        for name in names:
            rig.line.begin_coil(name)
            rig.send(strip(1024))
            rig.line.end_coil()
            until(lambda name=name: name in [coil.coil for coil in rig.coils])

    written = plc.record("key", "result")
    with running(tmp_path, plc=plc.settings(**RESULT)) as rig:
        until(lambda: not trouble(rig))
        plc.stop()
        run_coils(rig, "A", "B")
        plc.start()
        until(lambda: "B" in written)
        plc.stop()
        run_coils(rig, "C", "D")
    plc.start()
    with running(tmp_path, plc=plc.settings(**RESULT)):
        until(lambda: "D" in written)
    assert [name for name in dict.fromkeys(written) if name] == ["A", "B", "C", "D"]


def test_a_secured_server_lets_in_only_its_user_and_only_to_read(tmp_path, identities):
    (tmp_path / "password").write_text("right horse")
    settings = dict(zip(("certificate", "key"), identities["line"], strict=True))
    settings |= {"user": "mes", "password_file": tmp_path / "password"}
    own = read_identity(*identities["plant"])
    security = (
        SecurityPolicyBasic256Sha256,
        own.certificate,
        own.key,
        None,
        read_certificate(identities["line"][0]),
    )
    login = {"user": "mes", "password": "right horse", "security": security}

    async def write(line):
        await (await line.get_child("2:ready")).write_value(False)

    with reserved_port() as port:
        url = f"opc.tcp://127.0.0.1:{port}"
        with running(tmp_path, opcua=settings | {"url": url}):
            first = until(lambda: (values := read_outputs(url, **login))["ready"] and values)
            assert list(first) == list(OUTPUTS)
            until(lambda: read_outputs(url, **login)["heartbeat"] != first["heartbeat"])
            with pytest.raises(ua.uaerrors.BadNotWritable):
                as_client(url, write, **login)
            for wrong in ({"password": "wrong horse"}, {"user": "admin"}, {"user": None}, {"security": None}):
                with pytest.raises(ua.UaError, match=r"AccessDenied|TokenRejected|No matching endpoints"):
                    read_outputs(url, **login | wrong)


def test_a_secured_server_gives_no_session_on_the_plain_channel_that_lists_its_endpoints(identities):
    certificate, key = identities["line"]
    doorkeeper = _Doorkeeper(ServerSettings(certificate=certificate, key=key))
    assert doorkeeper.get_user(None, certificate=read_certificate(identities["plant"][0]))
    assert doorkeeper.get_user(None, certificate=None) is None


def test_a_port_that_is_taken_stops_the_start(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        url = f"opc.tcp://127.0.0.1:{taken.getsockname()[1]}"
        with pytest.raises(InputError, match="already in use"), running(tmp_path, opcua={"url": url}):
            pass


def test_inspection_goes_on_while_broker_and_plc_restart_in_mid_coil(tmp_path, plc, broker):
    settings = {"plc": plc.settings("coil_id", "weld", **RESULT), "mqtt": {"port": broker.port}}
    first, second = frames(strip(6144, [(3000, 50)])), frames(strip(2048), origin_m=6.144)
    with subscriber(broker) as heard, running(tmp_path, alarms=ALARMS, **settings) as rig:
        until(lambda: inputs(rig).get("weld") is False and heard("status"))
        weld(rig, plc, "A")
        rig.send(*first[:2])
        plc.stop()
        broker.stop()
        until(lambda: not inputs(rig) and not rig.line.status()["plant"]["mqtt"]["ok"])
        rig.send(*first[2:4])
        (alarm,) = until(rig.alarms)
        plc.start()
        broker.start()
        until(lambda: inputs(rig) == {"coil_id": "A", "weld": False})
        rig.send(*first[4:])
        weld(rig, plc, "B")
        until(lambda: plc.get("result", "verdict") == ("A", 3))
        rig.send(*second)
        weld(rig, plc, "C")
        until(lambda: plc.get("result", "verdict") == ("B", 1))
        until(lambda: heard("coils") and heard("coils")[-1]["coil"] == "B")
        results = {
            each["coil"]: (each["verdict"], each["length_m"], each["coverage"]) for each in heard("coils")
        }
        assert results == {"A": ("fail", 6.144, 1.0), "B": ("pass", 2.048, 1.0)}
        assert alarm.id in [each["id"] for each in heard("alarms")]


def test_a_coil_that_ends_while_both_are_down_arrives_after_a_restart_under_its_id(tmp_path, plc, broker):
    settings = {"plc": plc.settings(**RESULT), "mqtt": {"port": broker.port}}
    with subscriber(broker) as heard:
        plc.stop()
        broker.stop()
        with running(tmp_path, **settings) as rig:
            rig.line.begin_coil("00470")
            rig.send(*frames(strip(2048)))
            (coil,) = rig.finish()
            (waiting,) = [each for each in rig.store.outbox.pending("Line") if each["topic"] == "coil"]
        with running(tmp_path, **settings) as rig:
            plc.start()
            broker.start()
            until(lambda: plc.get("result", "verdict", "key") == ("00470", 1, coil.key))
            (message,) = until(lambda: heard("coils"))
            assert (message["message_id"], message["key"], message["verdict"]) == (
                waiting["id"],
                coil.key,
                "pass",
            )
            rig.store.coils.override(coil.key, "hold", "shift A", "to be looked at")
            until(lambda: plc.get("verdict", "key") == (2, coil.key))
