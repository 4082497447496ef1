"""Oversized, malformed, slow and vanishing clients."""

import http.client
import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from harness import PLACES, eventually, policy, refusal
from raw_http import allow_many_sockets, connect, head


@pytest.mark.parametrize(
    ("body", "status", "named"),
    [
        (b"{", 400, "not valid JSON"),
        (b"[]", 400, "JSON object"),
        (b"{}", 400, '"code" is missing'),
        (b'{"code": 5}', 400, "must be a string"),
        (b'\xef\xbb\xbf{"code": 5}', 400, "must be a string"),
        (b'{"code": "\xff"}', 400, "not valid JSON"),
        (b'{"code": ' + b"[" * 5000, 400, "2048 deep"),
        (b'{"code": [' + b"0," * 200_000 + b"0]}", 413, "100000 values"),
        (b'{"code": "' + b"#" * (5 << 20) + b'"}', 413, "limit is 4 MiB"),
        (bytes(40 << 20), 413, "at most 8 MiB"),
        (iter([bytes(1 << 20)] * 40), 413, "at most 8 MiB"),
    ],
    ids=range(11),
)
def test_a_bad_body_names_its_fault(daemon, body, status, named):
    assert named in refusal(daemon.http.post("/api/v1/run", content=body), status)


def test_code_just_under_the_limit_runs(small):
    assert small.printed(f"print(len('{'é' * 2_000_000}'))") == "2000000"


def test_headers_routes_and_methods(daemon):
    assert "32 KiB" in refusal(daemon.http.get("/healthz", headers={"X": "x" * 40000}), 431)
    assert "no route" in refusal(daemon.http.get("/api/v2/run"), 404)
    wrong = daemon.http.get("/api/v1/run")
    assert "takes POST" in refusal(wrong, 405) and wrong.headers["Allow"] == "POST"


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ("Content-Length: 5\r\nContent-Length: 0", "one whole number"),
        ("Content-Length: 0\r\ncontent-length: 5", "one whole number"),
        ("Content-Length: 5\r\nTransfer-Encoding: chunked", "not both"),
        ("Transfer-Encoding: chunked\r\nTransfer-Encoding: gzip", "chunked"),
        ("Transfer-Encoding: identity", "chunked"),
    ],
    ids=range(5),
)
def test_a_body_of_doubtful_length_is_refused_and_ends_the_connection(start_daemon, fields, named):
    daemon = start_daemon({"cold": policy()})
    with connect(daemon) as client:
        client.sendall(f"GET /healthz HTTP/1.1\r\nHost: x\r\n{fields}\r\n\r\nhello".encode())
        reply = client.makefile("rb").read().decode()
    assert reply.startswith("HTTP/1.1 400") and reply.count("HTTP/1.1") == 1 and named in reply
    assert daemon.is_ready()


def test_a_head_has_a_limit_on_its_fields(daemon):
    assert "256 parameters and headers" in refusal(daemon.http.get("/healthz?" + "a=b&" * 300), 431)


def test_head_is_answered_like_get(daemon, small):
    small.put("a.txt", b"12345")
    for path in ("/healthz", "/readyz", small.file_url("a.txt")):
        reply, whole = daemon.http.head(path), daemon.http.get(path)
        assert (reply.status_code, reply.content) == (200, b"")
        assert int(reply.headers["Content-Length"]) == len(whole.content)


@pytest.mark.parametrize("header", [{"Content-Range": "bytes 0-3/9"}, {"If-None-Match": "*"}])
def test_a_partial_or_conditional_upload_is_refused(daemon, small, header):
    small.put("kept", b"the whole")
    reply = daemon.http.put(small.file_url("kept"), content=b"part", headers=header)
    assert next(iter(header)) in refusal(reply, 400)
    assert small.get("kept") == b"the whole"


def test_an_unknown_parameter_is_named(daemon):
    reply = daemon.http.get("/api/v1/sessions?limit=1&lable=a:b&x%0D%0Ay=1")
    assert (reply.status_code, reply.headers["Paddock-Ignored"]) == (200, "lable, x??y")
    assert "Paddock-Ignored" not in daemon.http.get("/api/v1/sessions?limit=1&state=all").headers


def test_a_client_that_leaves_with_its_last_bytes_is_noticed(daemon, small):
    def uploads():
        query = f"action=file.write&session={small.id}"
        return daemon.http.get(f"/api/v1/admin/audit?{query}").json()["events"]

    with connect(daemon) as client:
        url = small.file_url("half")
        client.sendall(head(daemon, "PUT", url, Content_Length=9999, Expect="100-continue"))
        assert client.recv(4096).startswith(b"HTTP/1.1 100")
        client.send(b"last bytes", socket.MSG_MORE)  # so the FIN shares their packet
    assert eventually(uploads, "the upload to end", timeout=30)[0]["result"] == "cancelled"


def test_a_crash_says_where_in_its_last_line(start_daemon):
    daemon = start_daemon({"cold": policy()})
    daemon.process.send_signal(signal.SIGSEGV)
    assert daemon.process.wait() == -signal.SIGSEGV
    daemon.process = None
    last = daemon.log.splitlines()[-1]
    assert re.search(r'event=daemon.crashed signal=SIGSEGV .* where=".* main\+0x\w+ .*"$', last)


def test_a_body_is_refused_before_it_is_sent(daemon, small):
    with connect(daemon) as client:
        url = small.file_url("big")
        client.sendall(head(daemon, "PUT", url, Content_Length=10**10, Expect="100-continue"))
        assert client.recv(4096).startswith(b"HTTP/1.1 413")


@pytest.mark.parametrize(
    "beginning",
    [b"", b"GET /healthz HTTP/1.1\r\nHost: x\r\nContent-Length: 5\r\n\r\n"],
    ids=["silent", "no body"],
)
def test_connections_with_no_key_cannot_lock_others_out(start_daemon, beginning):
    daemon = start_daemon({"cold": policy()})
    allow_many_sockets()
    descriptors = Path(f"/proc/{daemon.process.pid}/fd")
    before = len(os.listdir(descriptors))
    with ExitStack() as silent:
        for _ in range(2400):
            silent.enter_context(connect(daemon)).sendall(beginning)
            time.sleep(0.001)  # so that each is read before the next comes
        newcomer = daemon.client(daemon.key)
        eventually(lambda: newcomer.get("/api/v1/whoami").status_code == 200, "a way in", 30)
        assert len(os.listdir(descriptors)) < 2300
    eventually(lambda: len(os.listdir(descriptors)) <= before + 2, "the descriptors to close")


@pytest.mark.slow
def test_stalled_clients_are_dropped_and_slow_ones_are_not(start_daemon):
    daemon = start_daemon({"cold": policy()})
    session = daemon.open()
    session.printed("open('big', 'wb').write(bytes(200 << 20))")
    beginnings = [
        b"GET /healthz HT",
        head(daemon, "POST", "/api/v1/run", Content_Length=99) + b"{",
        head(daemon, "PUT", session.file_url("half"), Content_Length=99) + b"x",
    ]
    with ExitStack() as stack:
        unread = stack.enter_context(connect(daemon))
        unread.sendall(head(daemon, "GET", session.file_url("big")))
        clients = [stack.enter_context(connect(daemon)) for _ in beginnings]
        for client, beginning in zip(clients, beginnings, strict=True):
            client.sendall(beginning)
        slow = stack.enter_context(connect(daemon, receive_buffer=16 << 10))
        slow.sendall(head(daemon, "GET", session.file_url("big")))
        reply = http.client.HTTPResponse(slow)
        reply.begin()
        size = 0
        for _ in range(650):  # for longer than a stall may last
            size += len(reply.read(1000))
            time.sleep(0.1)
        assert [client.recv(1) for client in clients] == [b""] * 3

        def download():
            return daemon.http.get("/api/v1/admin/audit?action=file.read").json()["events"]

        (event,) = eventually(download, "the download to be dropped")
        assert size + len(reply.read()) == 200 << 20
    assert event["result"] == "cancelled" and event["detail"]["bytes"] < 20 << 20
    assert session.printed("import os; print(sorted(os.listdir()))") == str(
        [*PLACES, "big", "data"]
    )


@pytest.mark.slow
def test_schemathesis_finds_no_fault_and_no_reply_outside_the_schema(start_daemon, tmp_path):
    few = policy("{warm: 1, max: 3, wait: 0s}", limits="{memory: 256MiB, execution: 2s}")
    daemon = start_daemon({"few": few})
    session = daemon.open()
    session.put("a.csv", b"a,b\n1,2\n")
    (tmp_path / "schemathesis.toml").write_text(f'[parameters]\n"path.id" = "{session.id}"\n')
    checks = "not_a_server_error,status_code_conformance,content_type_conformance"
    done = subprocess.run(
        [
            Path(sys.executable).with_name("schemathesis"),
            *("run", f"{daemon.url}/api/v1/openapi.json"),
            *("--header", f"Authorization: Bearer {daemon.key}"),
            *("--checks", f"{checks},response_schema_conformance"),
            *("--phases", "coverage,fuzzing", "--max-examples", "8", "--seed", "1"),
            # The one session has to last, and to run.
            *("--exclude-operation-id", "deleteSession", "--exclude-operation-id", "extendSession"),
            *("--exclude-operation-id", "pauseSession"),
            *("--request-timeout", "60", "--suppress-health-check", "all"),
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-6000:]
