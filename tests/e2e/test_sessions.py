"""Leases and executions through the native API."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest
from harness import events_of, eventually, policy, refusal


def ending_of(session):
    return eventually(lambda: session.describe()["ended"], "the session to end")


def test_a_cell_prints_fails_and_the_session_goes_on(session):
    assert session.run("x = 21\nprint(2+2)")["stdout"] == "4\n"
    failed = session.run("print(2/0)")
    assert (failed["status"], failed["state_kept"]) == ("error", True)
    assert failed["error"]["name"] == "ZeroDivisionError"
    assert failed["error"]["value"] == "division by zero"
    assert session.run("x * 2")["results"] == [{"text/plain": "42"}]


def test_a_second_session_sees_nothing_of_the_first(daemon):
    with daemon.open(policy="small", env={"TOKEN": "first"}) as first:
        first.printed(
            "import os, subprocess; secret = 1; assert os.environ['TOKEN'] == 'first'\n"
            "for place in ('/home/user', '/tmp', '/dev/shm'): open(place + '/left', 'w').close()\n"
            "child = subprocess.Popen(['sleep', '654'])"
        )
        with daemon.open(policy="small") as second:
            assert second.container != first.container
            assert second.run("secret")["error"]["name"] == "NameError"
            seen = second.printed("!ls /home/user /tmp /dev/shm; ps -eo args; env")
            assert "/opt/paddock/bin/guest" in seen and "PATH=" in seen
            assert not any(trace in seen for trace in ("left", "sleep 654", "TOKEN"))
    eventually(lambda: first.container not in daemon.containers(), "its container to go")


def test_an_ended_session_says_why(daemon):
    with daemon.open(policy="small") as session:
        pass
    assert session.describe()["ended"]["reason"] == "deleted"
    assert "deleted on request" in refusal(session.submit("1"), 410)
    assert "no session" in refusal(daemon.http.get("/api/v1/sessions/nonesuch"), 404)


def test_idle_ttl_and_lifetime_each_end_a_session(start_daemon):
    daemon = start_daemon({"brief": policy(limits="{idle: 2s, lifetime: 12s}")})
    idle, timed, busy = daemon.open(), daemon.open(ttl_s=5), daemon.open()
    with ThreadPoolExecutor() as threads:
        outlasting = threads.submit(busy.run, "import time; print('begun'); time.sleep(99)")
        assert ending_of(idle)["reason"] == "idle"
        assert ending_of(timed)["reason"] == "expired"
        assert ending_of(busy)["reason"] == "lifetime"
    execution = outlasting.result()
    assert (execution["status"], execution["state_kept"]) == ("timeout", False)
    assert execution["stdout"] == "begun\n"
    eventually(lambda: not daemon.containers(), "their containers to go")


def test_extending_moves_the_deadline_but_not_past_the_lifetime(daemon):
    with daemon.open(policy="small", ttl_s=100) as session:
        before = datetime.fromisoformat(session.describe()["expires_at"])
        extended = daemon.http.patch(session.url, json={"ttl_s": 4000}).json()
        assert (datetime.fromisoformat(extended["expires_at"]) - before).total_seconds() >= 3900
        assert "lifetime" in refusal(daemon.http.patch(session.url, json={"ttl_s": 90000}), 400)


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"memory_mb": 257}, "256 MiB"),
        ({"memory_mb": 8}, "at least 72 MiB"),
        ({"ttl_s": 10**6}, "86400 s"),
        ({"memory": 128}, 'did you mean "memory_mb"'),
        ({"policy": "nonesuch"}, '"analysis"'),
        ({"allowed_imports": ["os; x"]}, "module names"),
        ({"env": {"A=B": "1"}}, "name in env"),
        ({"labels": {"a": 1}}, "must be a string"),
        ({"ttl_s": "10"}, "whole number"),
    ],
)
def test_a_request_cannot_loosen_or_misspell_its_policy(daemon, fields, named):
    response = daemon.http.post("/api/v1/sessions", json={"policy": "small", **fields})
    assert named in refusal(response, 400)


def test_listing_pages_through_every_session_once(start_daemon):
    daemon = start_daemon()
    opened = [daemon.open(labels={"n": str(n)}) for n in range(3)]
    opened[1].end()
    first = daemon.http.get("/api/v1/sessions?state=all&limit=2").json()
    rest = daemon.http.get(f"/api/v1/sessions?state=all&cursor={first['next_cursor']}").json()
    assert [s["labels"]["n"] for s in first["sessions"] + rest["sessions"]] == ["2", "1", "0"]
    assert rest["next_cursor"] is None
    live = daemon.http.get("/api/v1/sessions").json()["sessions"]
    assert [s["id"] for s in live] == [opened[2].id, opened[0].id]


def test_events_arrive_while_the_cell_still_runs(small):
    code = "import os, time\nprint('ready')\nwhile not os.path.exists('go'): time.sleep(0.01)\n7"
    with small.stream(code) as response:
        events = events_of(response)
        (_, started), (name, _) = next(events), next(events)
        assert name == "stdout"
        small.put("go", b"")
        rest = dict(events)
    assert rest["result"] == {"text/plain": "7"}
    assert (rest["execution"]["id"], rest["execution"]["stdout"]) == (started["id"], "ready\n")


def test_a_cell_outlives_its_client_and_can_be_fetched(small):
    with small.stream("import time; print('a'); time.sleep(1); print('b')") as response:
        _, started = next(events_of(response))
    for _ in ("while it runs", "afterwards"):
        fetched = small.http.get(f"{small.url}/executions/{started['id']}").json()
        assert (fetched["status"], fetched["stdout"]) == ("ok", "a\nb\n")
    assert "no execution" in refusal(small.http.get(f"{small.url}/executions/{'0' * 16}"), 404)


def test_an_idempotency_key_never_runs_a_cell_twice(small):
    small.run("import time; runs = 0")
    code = "runs += 1; print(runs); time.sleep(0.3)"
    with ThreadPoolExecutor() as threads:
        twins = list(threads.map(lambda _: small.run(code, headers={"Idempotency-Key": "k"}), "ab"))
    assert twins[0] == twins[1] == small.run(code, headers={"Idempotency-Key": "k"})
    for _ in range(70):
        small.run("pass")
    assert "displaced" in refusal(small.submit(code, headers={"Idempotency-Key": "k"}), 404)
    assert small.printed("print(runs)") == "1"


def test_an_idempotency_key_gives_one_session_and_one_run(daemon):
    def post(path, body):
        return daemon.http.post(path, json=body, headers={"Idempotency-Key": key}).json()

    key = str(time.time())
    with ThreadPoolExecutor() as threads:
        sessions = list(threads.map(post, ["/api/v1/sessions"] * 3, [{"policy": "small"}] * 3))
        body = {"code": "import os; print(os.urandom(8).hex())"}
        runs = [*threads.map(post, ["/api/v1/run"] * 3, [body] * 3), post("/api/v1/run", body)]
    assert len({session["id"] for session in sessions}) == 1
    assert len({run["stdout"] for run in runs}) == 1
    daemon.http.delete(f"/api/v1/sessions/{sessions[0]['id']}")


def test_a_one_shot_run_returns_files_up_to_the_stated_size(daemon):
    code = "open('a.txt', 'w').write('hi'); open('b.bin', 'wb').write(bytes(17 << 20))"
    execution = daemon.http.post("/api/v1/run", json={"code": code, "return_files": True}).json()
    assert execution["file_contents"] == [
        {"path": "/home/user/a.txt", "size": 2, "base64": "aGk="},
        {"path": "/home/user/b.bin", "size": 17 << 20, "base64": None},
    ]


def test_a_one_shot_run_ends_with_a_client_that_leaves(start_daemon):
    daemon = start_daemon({"compute": policy()})
    headers = {"Accept": "text/event-stream"}
    with daemon.http.stream("POST", "/api/v1/run", json={"code": "while 1: 0"}, headers=headers):
        assert len(daemon.containers()) == 1
    eventually(lambda: not daemon.containers(), "its container to go")
    looser = daemon.http.post("/api/v1/run", json={"code": "1", "timeout_ms": 300001})
    assert "limit of 300000 ms" in refusal(looser, 400)


def test_listings_filter_by_label(daemon):
    def listed(*labels):
        return daemon.http.get("/api/v1/sessions", params={"label": labels})

    with (
        daemon.open(policy="small", labels={"user": "bob", "url": "a:b,c"}) as bob,
        daemon.open(policy="small", labels={"user": "eve"}),
    ):
        for labels in (["user:bob"], ["user:bob", "url:a:b,c"]):
            assert [session["id"] for session in listed(*labels).json()["sessions"]] == [bob.id]
        assert listed("user:eve", "url:a:b,c").json()["sessions"] == []
    assert "NAME:VALUE" in refusal(listed("bob"), 400)
    assert "only once" in refusal(listed("user:bob", "user:eve"), 400)
