import pytest
from line.rig import ONE_VIEW, photo, send

from rakelight.core.errors import ConfigError
from rakelight.line.store import accounts as accounts_module
from rakelight.line.store.accounts import ROLES, Accounts
from rakelight.web import server, sessions

PUBLIC = "qc.example"


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example:8000"},
        {"Host": "localhost.other.example"},
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:9999"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
        {"X-Forwarded-For": "192.0.2.7"},
    ],
)
def test_on_loopback_other_sites_can_neither_drive_nor_read_the_station(start, connect, headers):
    client = connect(start())
    assert send(client, photo(), headers=headers).status_code == 403
    assert client.get("/api/inspections", headers=headers).status_code == 403
    assert client.get("/api/inspections").json()["items"] == []


def test_on_loopback_its_own_pages_and_links_to_them_work(start, connect):
    client = connect(start())
    for host in ("localhost:8000", "[::1]:8000", "127.0.0.1:8000"):
        assert send(client, photo(), headers={"Host": host, "Origin": f"http://{host}"}).status_code == 200
    page = client.get("/", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"})
    assert (page.status_code, "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]) == (
        200,
        True,
    )


@pytest.mark.parametrize(
    ("settings", "host"),
    [("", "192.0.2.1"), ("sign_in = true", "::1"), (f'hosts = ["{PUBLIC}"]', "localhost")],
)
def test_beyond_loopback_every_route_needs_an_account(start, connect, settings, host):
    client = connect(start(f"{settings}\n{ONE_VIEW}"), host)
    api = client.app.openapi()["paths"]
    routes = [(method, path) for path, methods in api.items() for method in methods if path != "/health"]
    routes += [("get", path) for path in ("/", "/review", "/dashboard", "/search", "/parts/1", "/improve")]
    assert len(routes) > 25
    for method, path in routes:
        for headers in ({}, {"Authorization": "Bearer wrong"}):
            assert client.request(method, path, headers=headers).status_code == 401
    assert client.get("/health").json() == {"status": "ok", "ready": True}


def test_a_station_that_needs_accounts_and_has_none_does_not_start(start, configure, monkeypatch):
    monkeypatch.setattr(server.signal, "signal", lambda *_: None)
    with pytest.raises(ConfigError, match="rakelight users add"):
        server.serve(configure("sign_in = true\n" + ONE_VIEW), "127.0.0.1", 0)


def test_each_role_has_its_rights_until_its_token_is_revoked(start_on_each, connect):
    station = start_on_each("sign_in = true\n" + ONE_VIEW)
    client, accounts, record = connect(station), Accounts(station.database), station.inspect(photo())
    needs = {
        "operator": ["/api/inspections", "/api/product", "/api/check", "/api/alarms/1/acknowledge"],
        "reviewer": [f"/api/inspections/{record.id}/review", "/api/teaching", "/api/teaching/1/remove"],
        "admin": ["/api/baseline", "/api/rollback", "/api/candidates", "/api/candidates/1/promote"],
    }
    for rank, role in enumerate(ROLES):
        client.headers["Authorization"] = f"Bearer {accounts.add_token(role, role)}"
        for needed, paths in needs.items():
            refused = {client.post(path, json={}).status_code in (401, 403) for path in paths}
            assert refused == {ROLES.index(needed) > rank}
    client.cookies["rakelight_name"] = "someone else"
    assert client.post(needs["reviewer"][0], json={"verdict": "pass"}).json()["review"]["reviewer"] == "admin"
    accounts.remove_token("admin")
    assert client.get("/api/station").status_code == 401


def test_signing_in_and_out(start, connect, monkeypatch):
    station = start(f'hosts = ["{PUBLIC}"]\n{ONE_VIEW}')
    client, accounts = connect(station), Accounts(station.database)
    accounts.set_user("Ann", "reviewer", "correct horse")
    asked = client.get("/search?tray=T1", headers={"Accept": "text/html"})
    assert asked.headers["Location"] == "/sign-in?next=/search%3Ftray%3DT1"

    def sign_in(password="correct horse", to="/search", **headers):
        return client.post(
            "/sign-in", data={"name": "Ann", "password": password, "next": to}, headers=headers
        )

    assert sign_in("wrong").status_code == 401
    assert "Secure" in sign_in(Origin=f"https://{PUBLIC}").headers["Set-Cookie"]
    assert sign_in(to="//other.example").headers["Location"] == "/"
    assert client.get("/search").status_code == 200
    assert client.get("/search", headers={"Host": "other.example"}).status_code == 403
    assert client.post("/api/check", json={}, headers={"Origin": "https://other.example"}).status_code == 403
    session = client.cookies["rakelight_session"]
    with monkeypatch.context() as later:
        later.setattr(accounts_module, "now", lambda: 2**60)
        assert accounts.holder(session) is None
    stored = b"".join(path.read_bytes() for path in station.config.data.glob("station.db*"))
    assert b"correct horse" not in stored and session.encode() not in stored
    client.post("/sign-out")
    assert accounts.holder(session) is None
    monkeypatch.setattr(sessions, "_TRIES", 3)
    assert sign_in().status_code == 429
