"""Tenants, and users within one, cannot reach each other's saved work through any door."""

import asyncio

import e2b
import pytest
from e2b_fixtures import e2b_variables
from harness import Daemon, Session, refusal
from lasting import checkpoint, keeping, sleep, state_of
from test_mcp import over_http

SESSIONS, CHECKPOINTS = "/api/v1/sessions", "/api/v1/checkpoints"
POLICIES = {
    "keeping": keeping(limits="{memory: 256MiB, workspace: 32MiB}"),
    "tenants": "red: {policies: [keeping]}\nblue: {policies: [keeping]}\n",
}
STRANGERS = pytest.mark.parametrize(
    ("tenant", "user"), [("red", "bob"), ("blue", "ada"), ("blue", None)]
)


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    """Red's user "ada" has a sleeping session named "work", and a checkpoint named "kept"."""
    daemon = Daemon(tmp_path_factory.mktemp("daemon"), POLICIES)
    try:
        daemon.start()
        daemon.ada = daemon.client(daemon.new_key("red", user="ada")["key"])
        daemon.work = daemon.open(daemon.ada, name="work")
        daemon.work.printed("secret = 1")
        daemon.kept = checkpoint(daemon.work, name="kept")
        sleep(daemon.work)
        daemon.stop()
        yield daemon.start()
    finally:
        daemon.close()


@STRANGERS
def test_the_native_door(team, tenant, user):
    http = team.client(team.new_key(tenant, user=user)["key"])
    for action in ("resume", "sleep", "fork", "checkpoints"):
        refusal(http.post(f"{team.work.url}/{action}"), 404)
    refusal(http.post(f"{team.work.url}/executions", json={"code": "1"}), 404)
    refusal(http.delete(team.work.url), 404)
    for kept in (team.kept["id"], "kept"):
        refusal(http.post(SESSIONS, json={"checkpoint": kept}), 404)
        refusal(http.get(f"{CHECKPOINTS}/{kept}"), 404)
        refusal(http.delete(f"{CHECKPOINTS}/{kept}"), 404)
    for asked in ({}, {"user": "ada", "tenant": "red"}):
        assert http.get(SESSIONS, params=asked).json()["sessions"] == []
        assert http.get(CHECKPOINTS, params=asked).json()["checkpoints"] == []
    with team.open(http, name="work") as own:
        assert own.run("secret")["error"]["name"] == "NameError"
    assert state_of(team.work) == "asleep"


@STRANGERS
def test_the_e2b_door(team, tenant, user, monkeypatch):
    for name, value in e2b_variables(team, team.new_key(tenant, user=user)["key"]).items():
        monkeypatch.setenv(name, value)
    for call in (e2b.Sandbox.connect, e2b.Sandbox.fork, e2b.Sandbox.create_snapshot):
        with pytest.raises(e2b.NotFoundException):
            call(team.work.id)
    with pytest.raises(e2b.SandboxException, match="or a snapshot"):
        e2b.Sandbox.create(team.kept["id"])
    assert e2b.Sandbox.list_snapshots().next_items() == []
    assert not e2b.Sandbox.delete_snapshot(team.kept["id"])
    with e2b.Sandbox.create() as own:
        assert team.http.get(f"{SESSIONS}/{own.sandbox_id}").json()["user"] == user
    assert state_of(team.work) == "asleep"


@STRANGERS
def test_the_mcp_door(team, tenant, user):
    key = team.new_key(tenant, user=user)["key"]

    async def main():
        async with over_http(team, "auto", key) as tools:
            assert "no session" in await tools.run("1", sandbox=team.work.id, fails=True)
        async with over_http(team, "auto", key, "?session=work&user=ada") as tools:
            assert "NameError" in await tools.run("secret", fails=True)

    asyncio.run(main())
    for own in team.client(key).get(SESSIONS).json()["sessions"]:
        assert own["user"] == (user or "ada")
        Session(team.http, own).end()
    assert state_of(team.work) == "asleep"


def test_a_limited_key_acts_only_as_its_user(team):
    assert team.ada.get("/api/v1/whoami").json()["user"] == team.work.describe()["user"] == "ada"
    claimed = team.ada.post(SESSIONS, json={"user": "bob"})
    assert (claimed.json()["user"], claimed.headers["Paddock-Ignored"]) == ("ada", "user")
    Session(team.ada, claimed.json()).end()
    assert "control" in refusal(
        team.http.post("/api/v1/admin/keys", json={"tenant": "red", "user": "a\n"}), 400
    )

    bob = team.client(team.new_key("red", user="bob")["key"])
    same = {"Idempotency-Key": "same"}
    runs = [
        http.post("/api/v1/run", json={"code": f"print({n})"}, headers=same)
        for n, http in enumerate((team.ada, bob))
    ]
    assert [run.json()["stdout"] for run in runs] == ["0\n", "1\n"]


def test_a_key_of_the_whole_tenant_sees_every_user_and_the_admin_changes_no_owner(team):
    red = team.client(team.new_key("red")["key"])
    assert red.post(SESSIONS, json={"name": "work", "user": "ada"}).json()["id"] == team.work.id
    with team.open(checkpoint=team.kept["id"]) as copy:
        assert (copy.describe()["tenant"], copy.describe()["user"]) == ("red", "ada")
