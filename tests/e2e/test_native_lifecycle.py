"""Pausing, waking, naming and finding sessions, through the native API."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from harness import Session, eventually, refusal
from lasting import keeping

SESSIONS = "/api/v1/sessions"


def change(session, verb, **fields):
    response = session.http.post(f"{session.url}/{verb}", json=fields)
    assert response.status_code == 200, response.text
    return response.json()


def seconds_left(described):
    return (datetime.fromisoformat(described["expires_at"]) - datetime.now(UTC)).total_seconds()


def mcp_cell(session, code):
    arguments = {"code": code, "sandbox": session.id}
    parameters = {"name": "run_python_code", "arguments": arguments}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": parameters}
    return session.http.post("/mcp", json=message).json()["result"]["content"][0]["text"]


USES = {
    "cell": lambda session: session.submit("x"),
    "file": lambda session: session.http.get(session.file_url("")),
    "command": lambda session: session.http.post(f"{session.url}/commands", json={"command": ":"}),
    "contexts": lambda session: session.http.get(f"{session.url}/contexts"),
    "archive": lambda session: session.http.get(f"{session.url}/archives"),
}


def test_a_paused_session_answers_409_until_it_is_resumed(small):
    small.run("x = 1")
    paused = change(small, "pause")
    assert (paused["state"], paused["idle_expires_at"]) == ("paused", None)
    for use in USES.values():
        assert "paused; resume it" in refusal(use(small), 409)
    assert "paused" in refusal(small.http.post(f"{small.url}/pause"), 409)
    assert "paused" in mcp_cell(small, "x")
    for _ in range(2):  # the second finds it running, and leaves it so
        resumed = change(small, "resume")
        assert resumed["state"] == "running" and resumed["idle_expires_at"]
    assert small.printed("print(x)") == "1"


def test_with_auto_resume_any_use_through_any_door_wakes_it(daemon):
    with daemon.open(policy="small", auto_resume=True) as session:
        session.run("x = 41")
        for name, use in USES.items():
            change(session, "pause")
            assert session.describe()["state"] == "paused"  # looking is no use
            assert use(session).status_code == 200, name
            assert session.describe()["state"] == "running"
        change(session, "pause")
        assert mcp_cell(session, "x + 1") == "42"


def test_a_resume_gives_the_first_ttl_again_unless_it_names_another(daemon):
    with daemon.open(policy="small", ttl_s=600) as session:
        for fields, ttl_s in (({"ttl_s": 200}, 200), ({}, 600)):
            assert seconds_left(change(session, "pause")) > 700
            assert ttl_s - 60 < seconds_left(change(session, "resume", **fields)) <= ttl_s
        assert seconds_left(change(session, "resume", ttl_s=1)) > 500


def test_auto_pause_and_a_limit_on_pauses(daemon):
    with daemon.open(policy="small", ttl_s=1, auto_pause=True, pause_limit_s=3) as session:
        eventually(lambda: session.describe()["state"] == "paused", "it to pause")
        assert eventually(lambda: session.describe()["ended"], "its end")["reason"] == "expired"
        assert "paused for 3" in session.describe()["ended"]["message"]
    assert "ttl_s" in refusal(daemon.http.post(SESSIONS, json={"auto_pause": True}), 400)


def test_a_pause_holds_off_the_idle_limit_and_outlasts_a_restart(start_daemon):
    daemon = start_daemon({"brief": keeping(limits="{memory: 256MiB, idle: 2s}")})
    paused = daemon.open(auto_resume=True, name="mine", env={"KEY": "hush-hush"})
    paused.run("x = 1")
    change(paused, "pause")
    witness = daemon.open()
    eventually(lambda: witness.describe()["ended"], "a session that is not paused to idle out")
    daemon.stop()
    assert not any(b"hush-hush" in path.read_bytes() for path in daemon.state.glob("paddock.db*"))
    daemon.start(ready=False)
    again = daemon.http.post(SESSIONS, json={"name": "mine", "env": {"KEY": "hush-hush"}}).json()
    assert (again["id"], again["state"]) == (paused.id, "paused")
    assert paused.printed("print(x)") == "1"
    eventually(lambda: paused.describe()["state"] == "asleep", "it to idle out")


def test_a_name_gives_one_session_for_each_user_while_it_lives(daemon):
    wanted = {"policy": "small", "name": secrets.token_hex(4)}
    with ThreadPoolExecutor() as threads:
        replies = list(threads.map(lambda _: daemon.http.post(SESSIONS, json=wanted), range(4)))
    assert sorted(reply.status_code for reply in replies) == [200, 200, 200, 201]
    with Session(daemon.http, replies[0].json()) as first:
        assert {reply.json()["id"] for reply in replies} == {first.id}
        with daemon.open(**wanted, user="zoë@example.com") as hers:
            assert hers.id != first.id and hers.describe()["user"] == "zoë@example.com"
    with daemon.open(**wanted) as second:
        assert second.id != first.id


def test_another_tenant_s_name_is_its_own(start_daemon):
    tenants = "red: {policies: [p]}\nblue: {policies: [p]}"
    daemon = start_daemon({"p": keeping(), "tenants": tenants})
    red, blue = (daemon.client(daemon.new_key(name)["key"]) for name in ("red", "blue"))
    assert daemon.open(red, name="n").id != daemon.open(blue, name="n").id


def test_a_name_with_other_options_is_a_conflict(daemon):
    first = {"policy": "small", "name": secrets.token_hex(4), "env": {"A": "1"}, "ttl_s": 600}
    others = {
        "policy": "compute",
        "memory_mb": 128,
        "ttl_s": 500,
        "allowed_imports": ["json"],
        "labels": {"a": "b"},
        "env": {"A": "2"},
        "auto_pause": True,
        "auto_resume": True,
        "pause_limit_s": 5,
    }
    with daemon.open(**first):
        for same in (first, {"name": first["name"]}):
            assert daemon.http.post(SESSIONS, json=same).status_code == 200
        for option, value in others.items():
            reply = daemon.http.post(SESSIONS, json={**first, option: value})
            assert f"another value of {option};" in refusal(reply, 409)
    with daemon.open(**first, auto_pause=True, auto_resume=True):
        for option in ("auto_pause", "auto_resume"):
            assert option in refusal(daemon.http.post(SESSIONS, json={**first, option: False}), 409)


@pytest.mark.parametrize(
    "fields", [{"name": ""}, {"name": "a/b"}, {"user": ""}, {"user": "a\nb"}, {"user": "x" * 256}]
)
def test_a_wrong_name_or_user_is_refused(daemon, fields):
    assert f"{next(iter(fields))} must" in refusal(daemon.http.post(SESSIONS, json=fields), 400)


def test_list_filters(daemon):
    user = secrets.token_hex(4)

    def names(**query):
        reply = daemon.http.get(SESSIONS, params={"user": user, **query}).raise_for_status()
        assert "Paddock-Ignored" not in reply.headers
        return [session["name"] for session in reply.json()["sessions"]]

    with (
        daemon.open(policy="small", user=user, name="a", labels={"k": "v"}) as a,
        daemon.open(policy="analysis", user=user, name="b") as b,
        daemon.open(policy="small"),
    ):
        change(a, "pause")
        assert (names(), names(order="oldest")) == (["b", "a"], ["a", "b"])
        assert names(name="a") == names(label="k:v") == names(state="paused") == ["a"]
        assert names(policy="analysis") == names(state="running") == ["b"]
        assert names(since=b.describe()["created_at"]) == ["b"]
    assert (names(), names(state="ended")) == ([], ["b", "a"])
    for query in ("order=asc", "since=yesterday", "state=dozing"):
        assert f"{query.split('=')[0]} must" in refusal(daemon.http.get(f"{SESSIONS}?{query}"), 400)
