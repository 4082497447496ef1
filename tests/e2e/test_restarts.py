"""Sessions outlive the daemon, and containers do not outlive their sessions."""

import contextlib
import random
import resource
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from harness import PLACES, events_of, eventually, policy, refusal

WARM = {"warm": policy("{warm: 1}", limits="{memory: 256MiB}")}


def persistently(send):
    """Repeats a request until a daemon has answered it, as a client that rides a restart does."""

    def answered():
        with contextlib.suppress(httpx.TransportError):
            if (response := send()).status_code != 503:
                return [response]

    return eventually(answered, "an answer", timeout=120)[0]


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_session_comes_back_whole_and_its_cell_finishes(start_daemon, ending):
    daemon = start_daemon(WARM)
    session = daemon.open(ttl_s=600, env={"TEAM": "red"}, labels={"a": "b"})
    session.put("data.csv", b"1,2")
    session.run("import os, time; runs = 0")
    before = session.describe()
    code = "runs += 1\nfor n in range(300): print(n); time.sleep(0.005)"
    with session.stream(code, headers={"Idempotency-Key": "once"}) as response:
        events = events_of(response)
        (_, started), _ = next(events), next(events)
        getattr(daemon, ending)()
    daemon.start()

    assert session.describe() == before
    fetched = daemon.http.get(f"{session.url}/executions/{started['id']}").json()
    assert (fetched["status"], fetched["stdout"].split()) == ("ok", [str(n) for n in range(300)])
    assert session.run(code, headers={"Idempotency-Key": "once"}) == fetched
    assert session.printed("print(runs, os.environ['TEAM'])") == "1 red"
    assert session.get("data.csv") == b"1,2"


def test_an_extended_deadline_survives_and_is_kept(start_daemon):
    daemon = start_daemon(WARM)
    session = daemon.open(ttl_s=3)
    first = session.describe()["expires_at"]
    deadline = daemon.http.patch(session.url, json={"ttl_s": 9}).json()["expires_at"]
    daemon.kill()
    daemon.start()
    ended = eventually(lambda: session.describe()["ended"], "the deadline")
    assert ended["reason"] == "expired" and ended["at"] >= deadline > first


def test_a_kill_in_mid_upload_leaves_no_partial_file(start_daemon):
    daemon = start_daemon(WARM)
    session = daemon.open()
    host, port = daemon.listen.split(":")
    with socket.create_connection((host, int(port))) as client:
        head = f"PUT {session.file_url('big')} HTTP/1.1\r\nHost: x\r\nContent-Length: 99000000\r\n"
        client.sendall(f"{head}Authorization: Bearer {daemon.key}\r\n\r\n".encode())
        client.sendall(random.Random(0).randbytes(30_000_000))
        daemon.kill()
    daemon.start()
    assert session.printed("import os; print(sorted(os.listdir()))") == str([*PLACES, "data"])


def test_containers_end_by_themselves_if_no_daemon_returns(start_daemon):
    daemon = start_daemon({"brief": policy(limits="{idle: 3s}")})
    idle, timed = daemon.open(), daemon.open(ttl_s=3)
    daemon.kill()
    eventually(lambda: not daemon.containers(), "the containers to end themselves")
    daemon.start()
    assert [s.describe()["ended"]["reason"] for s in (idle, timed)] == ["idle", "expired"]


def test_two_daemons_on_one_engine_leave_each_other_alone(start_daemon):
    first = start_daemon(WARM)
    session = first.open()
    first.wait_until_warm("warm")
    before = first.containers()
    start_daemon(WARM).stop()
    assert first.containers() == before and session.printed("print(1)") == "1"


def test_twenty_kills_under_load_lose_no_session_and_leak_no_container(start_daemon):
    daemon = start_daemon(WARM)
    sessions, calm, chance = [daemon.open() for _ in range(2)], threading.Event(), random.Random(7)

    def count(session):
        session.run("n = 0")
        for step in range(1, 100_000):
            headers = {"Idempotency-Key": str(step)}
            reply = persistently(lambda h=headers: session.submit("n += 1; print(n)", headers=h))
            assert reply.json()["stdout"] == f"{step}\n"
            data = str(step).encode() * 50_000
            persistently(lambda d=data: session.http.put(session.file_url("f"), content=d))
            assert persistently(lambda: session.http.get(session.file_url("f"))).content == data
            if calm.wait(0.02):
                return step

    def churn():
        for step in range(1, 100_000):
            headers = {"Idempotency-Key": str(step)}
            made = persistently(lambda h=headers: daemon.http.post("/api/v1/sessions", headers=h))
            url = f"/api/v1/sessions/{made.json()['id']}"
            assert persistently(lambda u=url: daemon.http.get(u)).json()["state"] == "running"
            assert persistently(lambda u=url: daemon.http.delete(u)).status_code == 204
            if calm.is_set():
                return step

    with ThreadPoolExecutor() as threads:
        loads = [*(threads.submit(count, session) for session in sessions), threads.submit(churn)]
        try:
            time.sleep(1)
            for _ in range(20):
                time.sleep(chance.uniform(0, 0.8))
                daemon.kill()
                daemon.start(ready=False)
        finally:
            calm.set()
        assert all(load.result() for load in loads)

    for session in sessions:
        assert session.printed("import os; print(sorted(os.listdir()))") == str(
            [*PLACES, "data", "f"]
        )
        session.end()
    eventually(lambda: len(daemon.containers()) == 1, "only the warm sandbox to be left")
    assert daemon.http.get("/api/v1/sessions").json()["sessions"] == []


def test_a_full_state_disk_acknowledges_nothing_and_recovers(start_daemon):
    daemon = start_daemon(WARM)
    session = daemon.open(ttl_s=600)
    # The log is a file too, so the limit is one that only the database has passed.
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (32768, resource.RLIM_INFINITY))

    assert "state database" in refusal(daemon.http.post("/api/v1/sessions"), 503)
    assert "disk" in refusal(
        daemon.http.post("/api/v1/admin/keys", json={"tenant": "default"}), 503
    )
    assert "disk" in refusal(daemon.http.patch(session.url, json={"ttl_s": 5}), 503)
    assert not daemon.is_ready()
    assert session.printed("print('still served')") == "still served"

    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    eventually(daemon.is_ready, "the store to recover")
    assert daemon.http.get("/api/v1/admin/keys").json() == {"keys": []}
    assert [s["id"] for s in daemon.http.get("/api/v1/sessions").json()["sessions"]] == [session.id]
