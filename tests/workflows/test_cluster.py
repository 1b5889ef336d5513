import os
import signal
import socket

import pytest
from polars.testing import assert_frame_equal
from support.spots import save, save_frames, spot_model, spotted, strip

import coilsight
from coilsight import InputError
from coilsight.workflows import inspect_coils

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def archive(tmp_path):
    for coil in range(6):
        for side in ("top", "bottom"):
            save_frames(tmp_path / "archive" / f"C{coil}" / side, spotted(300, 256, seed=coil))
    (tmp_path / "archive" / "C2" / "top" / "2.png").write_bytes(b"")
    return tmp_path / "archive"


@pytest.fixture(scope="module")
def client():
    from coilsight.workflows.cluster import local_cluster

    with local_cluster(2) as cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


def inspect(archive, name, **options):
    return coilsight.inspect(archive, archive.parent / name, archive=True, model=spot_model(0.5), **options)


def assert_same(one, other):
    for table in ("defects", "coils", "gaps"):
        assert_frame_equal(getattr(one, table), getattr(other, table), check_exact=True)
    first, second = (result.files["report"].read_text().split("<main>")[1] for result in (one, other))
    assert first == second


def test_a_cluster_gives_the_local_results_even_if_a_worker_is_killed_midway(archive, client):
    victims = list(client.run(os.getpid).values())[:1]

    def kill_once(stage, done):
        if done > 0.3 and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    spread = inspect(archive, "spread", cluster=client.scheduler.address, progress=kill_once)
    assert not victims and len(spread.defects) > 50
    assert_same(spread, inspect(archive, "local"))


def test_results_with_their_crops_bypass_the_scheduler(archive, client, monkeypatch):
    monkeypatch.delitem(client.cluster.scheduler.handlers, "gather")
    assert len(inspect(archive, "out", cluster=client, coil="C0").defects) > 10


def test_the_local_cluster_listens_on_loopback_only(client):
    import psutil

    client.wait_for_workers(2)
    processes = [psutil.Process(pid) for pid in (os.getpid(), *client.run(os.getpid).values())]
    sockets = [link for process in processes for link in process.net_connections()]
    assert {link.laddr.ip for link in sockets if link.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


def test_a_coil_that_breaks_down_on_a_worker_fails_alone_and_is_tried_again(archive, client):
    def break_one_coil():
        from coilsight.workflows import cluster

        def once(coils, settings):
            if coils[0].coil == "C4":
                raise MemoryError("out of memory")
            return original(coils, settings)

        original, cluster.inspect_coils = cluster.inspect_coils, once

    def mend():
        from coilsight.workflows import cluster, inspect_coils

        cluster.inspect_coils = inspect_coils.inspect_coils

    client.wait_for_workers(2)
    client.run(break_one_coil)
    failed = inspect(archive, "out", cluster=client)
    client.run(mend)
    assert failed.coils.filter(coverage=0)["coil"].to_list() == ["C4"]
    assert "coil C4 failed: MemoryError: out of memory" in failed.notes
    mended = inspect(archive, "out", resume=True)
    assert mended.resumed == 5
    assert_same(mended, inspect(archive, "local"))


def test_a_cluster_that_does_not_answer_is_explained(archive, monkeypatch):
    monkeypatch.setattr("coilsight.workflows.cluster.CONNECT_TIMEOUT_S", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="cannot use the cluster"):
            inspect(archive, "out", cluster=f"tcp://127.0.0.1:{closed.getsockname()[1]}")


def test_an_interrupted_run_goes_on_from_its_finished_coils(archive, monkeypatch):
    def interrupt(stage, done):
        if done > 0.55:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        inspect(archive, "out", threads=1, progress=interrupt)
    whole = inspect(archive, "whole")
    opened, strip_files = [], inspect_coils.StripFiles
    monkeypatch.setattr(
        inspect_coils, "StripFiles", lambda frames: opened.append(frames) or strip_files(frames)
    )
    resumed = inspect(archive, "out")
    assert (resumed.resumed, len(opened)) == (3, 6)
    assert_same(resumed, whole)


def test_resume_inspects_again_what_has_changed(archive):
    inspect(archive, "out")
    save(archive / "C1" / "top" / "1.png", strip(100))
    next((archive.parent / "out").glob(".finished/*/*")).write_bytes(b"damaged")
    updated = inspect(archive, "out", resume=True)
    assert updated.resumed in (4, 5)  # The damaged checkpoint may be that of the changed coil.
    assert len(list((archive.parent / "out").glob(".finished/*/*"))) == 6
    assert_same(updated, inspect(archive, "fresh"))
    with pytest.raises(InputError, match="other settings"):
        inspect(archive, "out", resume=True, threshold=30)


def test_a_coil_that_does_not_fit_the_settings_or_has_two_first_frames_fails_alone(archive):
    save_frames(archive / "narrow" / "top", strip(200, 128))
    save(archive / "C3" / "top" / "01.png", strip(100))
    result = inspect(archive, "out", calibration=save(archive.parent / "blank.png", strip()))
    assert result.coils.filter(coverage=0)["coil"].to_list() == ["C3", "narrow"]
    assert "both frame 1" in result.notes[0] and "calibration image is 256 px" in result.notes[-1]
