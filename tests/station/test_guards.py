"""Requests here go straight to the application; no socket is opened."""

import pytest
from starlette.testclient import TestClient
from support.stores import defect_table

from coilsight.errors import InputError
from coilsight.station.app import create_app
from coilsight.station.guards import Access, read_users
from coilsight.store.coils import WholeCoil
from coilsight.store.store import Store

RELEASE = {"verdict": "pass", "person": "someone else", "reason": "fine"}
USERS = {"shift-a": "ä long password"}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with Store(tmp_path_factory.mktemp("guards") / "store.db") as store:
        yield store


@pytest.fixture
def verdict_path(store):
    return f"/api/coils/{store.coils.add([WholeCoil({'coil': 'C1'}, defect_table(1))])[0]}/verdict"


@pytest.fixture(scope="module")
def local(store):
    return TestClient(create_app(store), "http://localhost:8000")


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:1", "127.0.0.1:8000", "[::1]:8000"])
def test_loopback_names_are_answered(local, host):
    assert local.get("/api/coils", headers={"Host": host}).status_code == 200


@pytest.mark.parametrize(
    "host", ["other.example", "localhost.other.example", "x@localhost", "localhost/x", "192.0.2.1", "[", ""]
)
def test_foreign_host_headers_are_refused(local, host):
    assert local.get("/api/coils", headers={"Host": host}).status_code == 421


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://localhost:9000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 403),
        ({"Content-Type": "text/plain"}, 415),
        ({"Origin": "http://localhost:8000", "Sec-Fetch-Site": "same-origin"}, 200),
        ({}, 200),
    ],
)
def test_only_our_own_pages_and_plain_clients_can_act(local, store, verdict_path, headers, status):
    assert local.post(verdict_path, json=RELEASE, headers=headers).status_code == status
    assert (store.coils.search()[0]["verdict"] == "pass") == (status == 200)


def test_other_sites_may_link_to_a_page_but_not_embed_or_read_it(local):
    def status(kind):
        return local.get(
            "/coils", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": kind}
        ).status_code

    assert [status(kind) for kind in ("document", "iframe", "image", "empty")] == [200, 403, 403, 403]
    assert "frame-ancestors 'none'" in local.get("/coils").headers["Content-Security-Policy"]


def test_a_large_body_is_refused(local, verdict_path):
    assert local.post(verdict_path, json=RELEASE | {"reason": "x" * 100_000}).status_code == 413


@pytest.mark.parametrize(
    "settings", [{"host": "0.0.0.0"}, {"host": "::"}, {"host": ""}, {"names": ("line.example",)}]
)
def test_anything_beyond_loopback_needs_credentials(settings):
    with pytest.raises(InputError, match="--users"):
        Access(**settings)


def test_credentials_guard_everything_and_sign_what_is_done(store, verdict_path):
    client = TestClient(
        create_app(store, access=Access("0.0.0.0", ("Line.example",), USERS)), "http://line.example"
    )
    for path in ("/coils", "/api/coils", "/metrics", "/static/common.js", "/openapi.json"):
        assert client.get(path).status_code == 401
    for wrong in [("shift-a", "wrong"), ("nobody", ""), ("", "")]:
        assert client.get("/api/coils", auth=wrong).status_code == 401
    assert client.get("/api/coils", headers={"Authorization": "Basic !"}).status_code == 401
    client.auth = next(iter(USERS.items()))
    assert client.post(verdict_path, json=RELEASE).json()["person"] == "shift-a"
    assert client.get("/api/coils", headers={"Host": "192.0.2.1"}).status_code == 200
    assert client.get("/api/coils", headers={"Host": "other.example"}).status_code == 421


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_users_file_as_editors_save_it(tmp_path, encoding):
    (tmp_path / "users").write_text("# Shifts\r\n\r\nshift-a : ä long password \r\n", encoding)
    assert read_users(tmp_path / "users") == USERS


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('"anna:correct-horse"', "quotes"),
        ("anna:$2y$05$abcdefgh", "hash"),
        ("anna:correct-horse # QA", "comment"),
    ],
)
def test_a_line_that_would_lock_its_user_out_is_refused(tmp_path, line, cause):
    (tmp_path / "users").write_text(line)
    with pytest.raises(InputError, match=f"line 1: .*{cause}"):
        read_users(tmp_path / "users")


@pytest.mark.parametrize("text", ["", "name", "name:secret", "a:0123456789\na:0123456789"])
def test_a_bad_users_file_is_refused_without_showing_a_password(tmp_path, text):
    (tmp_path / "users").write_text(text)
    with pytest.raises(InputError, match="name:password") as refused:
        read_users(tmp_path / "users")
    assert "secret" not in str(refused.value)
