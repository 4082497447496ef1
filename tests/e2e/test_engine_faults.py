"""An engine that hangs, fails or goes away, and a guest that breaks the channel's rules."""

import json
import struct

import pytest
from harness import eventually, policy, refusal

WARM = {"warm": policy("{warm: 1}", limits="{memory: 256MiB}")}
HELLO, OPEN, DATA, EVENT, CREDIT, REPLY = 1, 2, 3, 5, 7, 10


@pytest.mark.parametrize("fault", ["hangs", "fails", "goes away"])
def test_service_resumes_unaided(proxy, start_daemon, fault):
    daemon = start_daemon(WARM, env=proxy.env)
    session = daemon.open()
    session.run("x = 42")
    if fault == "hangs":
        proxy.flowing.clear()
    elif fault == "fails":
        proxy.failing = "."
        proxy.cut_connections()
    else:
        proxy.go_away()

    eventually(lambda: not daemon.is_ready(), "/readyz to say so")
    assert "Docker" in refusal(daemon.http.get("/readyz"), 503)
    assert "Docker" in refusal(daemon.http.post("/api/v1/sessions"), 503)
    assert "keeps trying" in refusal(session.submit("x"), 503)
    assert daemon.http.get("/healthz").status_code == 200

    proxy.failing = None
    proxy.flowing.set()
    if fault == "goes away":
        proxy.listen()
    eventually(daemon.is_ready, "the daemon to recover")
    eventually(lambda: session.submit("print(x)").json().get("stdout") == "42\n", "the session")
    with daemon.open() as fresh:
        assert fresh.printed("print(1)") == "1"
    eventually(lambda: len(daemon.containers()) == 2, "one lease and one warm sandbox")


def frame(kind, stream, payload=b"", end=b"\x5a"):
    return struct.pack("<BBII", 0xA7, kind, stream, len(payload)) + payload + end


def stand_in(misbehave):
    """A guest that is sound until it is sent a cell, and then sends `misbehave(stream)`."""

    def serve(connection):
        def send(data):
            connection.sendall(struct.pack(">BxxxI", 1, len(data)) + data)

        incoming = connection.makefile("rb")
        while len(header := incoming.read(10)) == 10:
            _, kind, stream, size = struct.unpack("<BBII", header)
            payload = incoming.read(size + 1)[:-1]
            if kind == HELLO:
                send(frame(HELLO, 0, payload))
            elif kind == OPEN and json.loads(payload)["op"] == "cell.run":
                send(misbehave(stream))
            elif kind == OPEN:
                send(frame(REPLY, stream, b"{}"))

    return serve


VIOLATIONS = {
    "malformed frame": lambda stream: frame(DATA, stream, b"x", end=b"\x00"),
    "a malformed frame": lambda stream: struct.pack("<BBII", 0xA7, DATA, stream, 1 << 31),
    "never opened": lambda stream: frame(DATA, stream + 99, b"x"),
    "only the daemon may send": lambda stream: frame(OPEN, stream, b"{}"),
    "not a JSON object": lambda stream: frame(REPLY, stream, b"[" * 9999),
    "credit for data": lambda stream: frame(CREDIT, stream, b"\xff" * 4),
    "more output than the limit": lambda stream: frame(DATA, stream, b"x" * 200_000) * 6,
    "more results than the limit": lambda stream: frame(EVENT, stream, b" " * 200_000) * 90,
}


def test_a_guest_that_breaks_the_rules_loses_only_its_own_sandbox(proxy, start_daemon):
    daemon = start_daemon({"cold": policy()}, env=proxy.env)
    bystander = daemon.open()
    for named, misbehave in VIOLATIONS.items():
        proxy.stand_in = stand_in(misbehave)
        session = daemon.open()
        assert session.run("1")["status"] == "crashed"
        ended = session.describe()["ended"]
        assert ended["reason"] == "sandbox_fault" and named in ended["message"]
    assert bystander.printed("print(1)") == "1"
    eventually(lambda: daemon.containers() == {bystander.container}, "their containers to go")


def test_a_guest_s_lies_still_give_a_well_formed_execution(proxy, start_daemon):
    lies = {"status": "root", "files": ["/etc/passwd", "/home/user/../x", 7], "peak_kb": -5}
    proxy.stand_in = stand_in(
        lambda stream: (
            frame(DATA, stream, b"\xff") + frame(REPLY, stream, json.dumps(lies).encode())
        )
    )
    execution = start_daemon({"cold": policy()}, env=proxy.env).open().run("1")
    assert (execution["status"], execution["stdout"]) == ("crashed", "\ufffd")
    assert (execution["files"], execution["peak_memory_mb"]) == ([], 0)


def test_a_guest_that_ignores_the_deadline_is_removed_from_outside(proxy, start_daemon):
    proxy.stand_in = stand_in(lambda stream: frame(DATA, stream, b"stuck"))
    daemon = start_daemon({"cold": policy()}, env=proxy.env)
    session = daemon.open()
    execution = session.run("1", timeout_ms=100)
    assert (execution["status"], execution["stdout"]) == ("timeout", "stuck")
    assert execution["state_kept"] is False
    assert session.describe()["ended"]["reason"] == "unresponsive"
    eventually(lambda: not daemon.containers(), "its container to go")


def test_a_session_whose_terms_were_lost_on_the_way_gets_them_again(proxy, start_daemon):
    daemon = start_daemon({"warm": policy("{warm: 1}")}, env=proxy.env)
    daemon.wait_until_warm("warm")
    proxy.flowing.clear()
    session = daemon.open(env={"TEAM": "red"})
    proxy.cut_connections()
    proxy.flowing.set()
    code = "import os; print(os.environ['TEAM'])"
    eventually(lambda: session.submit(code).status_code != 503, "it to be reached again")
    assert session.printed(code) == "red"
