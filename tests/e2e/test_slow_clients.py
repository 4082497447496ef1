"""Clients that stall cannot make the daemon hold more than its budget, or keep others waiting."""

import contextlib
import http.client
import json
import select
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import events_of, eventually, policy, refusal
from raw_http import allow_many_sockets, connect, head, stalled

ROOMY = policy(limits="{memory: 1GiB}")
TWO_TENANTS = {"roomy": ROOMY, "tenants": "red: {policies: [roomy]}\nblue: {policies: [roomy]}"}
ONE_TENANT = {"roomy": ROOMY}
NO_QUARANTINE = {"ASAN_OPTIONS": "quarantine_size_mb=0"}
SIZE = (16 << 20) - 1000
LARGE_RESULT = f"display({{'text/html': 'x' * {SIZE}}}, raw=True)"


@pytest.fixture
def crowd():
    """Closes the sockets that it is given."""
    allow_many_sockets()
    with contextlib.ExitStack() as stack:
        yield stack.enter_context


def peak_mib(daemon):
    return daemon.status("VmHWM") / 1024


def size_of(execution):
    return len(execution["results"][0]["text/html"])


def answered(clients):
    poll = select.poll()
    for client in clients:
        poll.register(client, select.POLLIN)
    return len(poll.poll(0))


@pytest.mark.parametrize("accept", ["application/json", "text/event-stream"])
def test_500_stalled_readers_of_one_result(start_daemon, crowd, accept):
    daemon = start_daemon(TWO_TENANTS, env=NO_QUARANTINE)
    red, blue = (daemon.new_key(tenant)["key"] for tenant in ("red", "blue"))
    watched, other = daemon.open(daemon.client(red)), daemon.open(daemon.client(blue))
    code = f"import os, time\nwhile not os.path.exists('go'): time.sleep(0.05)\n{LARGE_RESULT}"
    with watched.stream(code) as response:
        url = f"{watched.url}/executions/{next(events_of(response))[1]['id']}"
    for _ in range(500):
        crowd(stalled(daemon, head(daemon, "GET", url, red, Accept=accept)))
    watched.put("go", b"")

    eventually(lambda: "http.client_cut" in daemon.log or peak_mib(daemon) > 256, "a reader's cut")
    assert peak_mib(daemon) < 256
    assert other.printed("print(6 * 7)") == watched.printed("print(6 * 7)") == "42"
    assert size_of(other.run(LARGE_RESULT)) == SIZE


def test_unread_replies_make_way_for_a_client_that_reads(start_daemon, crowd):
    daemon = start_daemon(ONE_TENANT, env=NO_QUARANTINE)
    session = daemon.open()
    body = json.dumps({"code": LARGE_RESULT}).encode()
    request = head(daemon, "POST", f"{session.url}/executions", Content_Length=len(body)) + body
    unread = [crowd(stalled(daemon, request)) for _ in range(20)]
    eventually(lambda: answered(unread) >= 3, "the first replies")
    assert size_of(daemon.open().run(LARGE_RESULT)) == SIZE
    eventually(lambda: answered(unread) == 20 or daemon.log.count("client_cut") >= 5, "more cuts")
    assert peak_mib(daemon) < 256


def test_a_slow_but_steady_reader_is_not_taken_for_a_stalled_one(start_daemon, crowd):
    daemon = start_daemon(ONE_TENANT)
    session = daemon.open()
    request = head(daemon, "GET", f"{session.url}/executions/{session.run(LARGE_RESULT)['id']}")
    steady = crowd(connect(daemon, receive_buffer=64 << 10))
    steady.sendall(request)
    reply = http.client.HTTPResponse(steady)
    reply.begin()
    for _ in range(8):
        crowd(stalled(daemon, request))
    beginning = b""
    while daemon.log.count("client_cut") < 3:
        beginning += reply.read(8 << 10)
        time.sleep(0.1)
    assert size_of(json.loads(beginning + reply.read())) == SIZE


def test_half_sent_bodies_make_way_for_a_whole_one(start_daemon, crowd):
    daemon = start_daemon(ONE_TENANT, env=NO_QUARANTINE)
    session, before = daemon.open(), peak_mib(daemon)

    def send_most(client):
        client.settimeout(2)
        with contextlib.suppress(OSError):
            client.sendall(head(daemon, "POST", "/api/v1/run", Content_Length=8_000_000))
            client.sendall(bytes(7_900_000))

    with ThreadPoolExecutor(20) as threads:
        list(threads.map(send_most, [crowd(connect(daemon)) for _ in range(20)]))
    assert session.printed("print(1)") == "1"
    assert peak_mib(daemon) - before < 100
    assert session.printed(f"print(len('{'x' * 1_000_000}'))") == "1000000"


def test_stalled_downloads_wait_their_turn(start_daemon, crowd):
    daemon = start_daemon(ONE_TENANT, env=NO_QUARANTINE)
    session = daemon.open()
    session.printed("open('big', 'wb').write(bytes(30 << 20)); open('small', 'w').write('1')")
    request = head(daemon, "GET", session.file_url("big"))
    readers = [crowd(stalled(daemon, request)) for _ in range(200)]
    eventually(lambda: answered(readers) > 48, "the first to make way")
    assert session.get("small") == b"1"
    assert answered(readers) < 200 and peak_mib(daemon) < 200


def test_more_large_results_than_fit_at_once_all_arrive_whole(start_daemon):
    daemon = start_daemon(ONE_TENANT, env=NO_QUARANTINE)
    sessions = [daemon.open() for _ in range(8)]

    def streamed(session):
        with session.stream(LARGE_RESULT) as response:
            return response.read().count(b"xxxxxxxx") * 8

    with ThreadPoolExecutor(8) as threads:
        assert set(threads.map(lambda one: size_of(one.run(LARGE_RESULT)), sessions)) == {SIZE}
        assert set(threads.map(streamed, sessions)) == {2 * SIZE}


def test_a_crowd_of_retries_does_not_load_a_stored_reply_for_each(start_daemon, crowd):
    daemon = start_daemon(ONE_TENANT, env=NO_QUARANTINE)
    body = json.dumps({"code": "display({'text/html': 'x' * 2_000_000}, raw=True)"}).encode()
    daemon.http.post(
        "/api/v1/run", content=body, headers={"Idempotency-Key": "k"}
    ).raise_for_status()
    request = head(daemon, "POST", "/api/v1/run", Content_Length=len(body), Idempotency_Key="k")
    retries = [crowd(stalled(daemon, request + body)) for _ in range(300)]
    eventually(lambda: answered(retries) == 300, "every answer")
    assert {retry.recv(12)[9:] for retry in retries} == {b"200", b"429"} and peak_mib(daemon) < 400


def test_a_page_of_the_audit_log_has_a_limit_in_bytes(start_daemon):
    daemon = start_daemon(ONE_TENANT)
    with contextlib.closing(sqlite3.connect(daemon.state / "paddock.db")) as database, database:
        row = (int(time.time() * 1000), "execution.start", json.dumps({"code": "#" * (4 << 20)}))
        database.executemany(
            "INSERT INTO audit (at_ms, action, record) VALUES (?, ?, ?)", [row] * 33
        )
    assert "lower limit" in refusal(daemon.http.get("/api/v1/admin/audit"), 413)
    assert len(daemon.http.get("/api/v1/admin/audit?limit=2").json()["events"]) == 2
