"""Uploads, downloads and listings."""

import hashlib
import random
import socket

import pytest
from harness import PLACES, eventually, policy, refusal


def names_in(session):
    """Besides the folders that every workspace starts with."""
    given = {*PLACES, "data"}
    return session.printed(f"import os; print(sorted(set(os.listdir('/home/user')) - {given}))")


@pytest.mark.parametrize("name", ["Café – Q1 (v2).csv", "東京.csv", "50% a+b?#.csv", "~", "-rf"])
@pytest.mark.parametrize("size", [0, 20_000])
def test_a_file_keeps_its_name_and_bytes(session, name, size):
    data = random.Random(size).randbytes(size)
    assert session.put(name, data) == {"path": f"/home/user/{name}", "size": size}
    assert session.get(name) == data
    assert names_in(session) == repr([name])


def test_200_mb_goes_both_ways_in_bounded_memory(start_daemon):
    # The sanitizer's quarantine would count as the daemon's memory.
    sanitizer = {"ASAN_OPTIONS": "quarantine_size_mb=1:malloc_context_size=4"}
    daemon = start_daemon({"roomy": policy()}, env=sanitizer)
    session, sent, received = daemon.open(), hashlib.sha256(), hashlib.sha256()

    def blocks():
        source = random.Random(1)
        for _ in range(200):
            sent.update(block := source.randbytes(10**6))
            yield block

    assert session.put("data/big.bin", blocks())["size"] == 200 * 10**6
    with session.http.stream("GET", session.file_url("data/big.bin")) as response:
        # Nobody reads the download yet, and the session must still answer.
        assert session.printed("!sha256sum data/big.bin").split()[0] == sent.hexdigest()
        for block in response.iter_bytes():
            received.update(block)
    assert received.digest() == sent.digest()
    assert daemon.status("VmHWM") < 64 * 1024


@pytest.mark.parametrize(
    "path", ["..%2Fx", "a/%2E%2E/%2E%2E/x", "%2Fetc%2Fpasswd", "%2Fhome%2Fuser2", "out/x", "secret"]
)
def test_a_path_that_leaves_the_workspace_is_refused(session, path):
    session.printed("import os; os.symlink('/tmp', 'out'); os.symlink('/etc/passwd', 'secret')")
    url = f"{session.url}/files/{path}"
    assert "outside the workspace" in refusal(session.http.put(url, content=b"x"), 400)
    assert "outside the workspace" in refusal(session.http.get(url), 400)
    assert "x" not in session.printed("print(os.listdir('/tmp'))").split("'")


@pytest.mark.parametrize("path", ["a%00b", "%ff"])
def test_a_path_that_is_not_text_is_refused(small, path):
    assert "UTF-8" in refusal(small.http.put(f"{small.url}/files/{path}", content=b"x"), 400)


@pytest.mark.parametrize("chunked", [False, True])
def test_an_upload_that_cannot_fit_leaves_nothing(small, chunked):
    small.put("kept.txt", b"before")
    for path in ("new/folder/big.bin", "kept.txt"):
        body = iter([bytes(1 << 20)] * 40) if chunked else bytes(40 << 20)
        message = refusal(small.http.put(small.file_url(path), content=body), 413)
        assert "of 32 MiB" in message and "limits.workspace" in message
    assert names_in(small) == "['kept.txt']"
    assert small.get("kept.txt") == b"before"


def test_an_upload_does_not_take_the_memory_that_variables_hold(start_daemon):
    session = start_daemon({"tight": policy(limits="{memory: 256MiB, workspace: 128MiB}")}).open()
    session.printed("held = b'x' * (150 << 20)")
    too_much = session.http.put(session.file_url("big"), content=bytes(120 << 20))
    assert "limits.memory" in refusal(too_much, 413)
    assert session.printed("print(len(held) >> 20)") == "150"


def test_an_upload_that_is_cut_off_leaves_nothing(daemon, small):
    host, port = daemon.listen.split(":")
    with socket.create_connection((host, int(port))) as client:
        head = f"PUT {small.file_url('cut.bin')} HTTP/1.1\r\nHost: x\r\nContent-Length: 9000000\r\n"
        client.sendall(f"{head}Authorization: Bearer {daemon.key}\r\n\r\n".encode() + bytes(10**6))
        eventually(lambda: names_in(small) != "[]", "the upload to begin")
        entries = small.http.get(small.file_url("")).json()["entries"]
        assert [entry["name"] for entry in entries] == ["data"]
    eventually(lambda: names_in(small) == "[]", "the partial file to go")


def test_folders_are_listed_and_deleted(small):
    for path in ("data/b.csv", "data/a.csv", "data/deep/c.csv"):
        small.put(path, b"12")
    listing = small.http.get(small.file_url("data")).json()
    assert [(entry["name"], entry["type"]) for entry in listing["entries"]] == [
        ("a.csv", "file"),
        ("b.csv", "file"),
        ("deep", "folder"),
    ]
    assert "folder" in refusal(small.http.put(small.file_url("data"), content=b"x"), 400)
    assert small.http.delete(small.file_url("data")).status_code == 204
    assert "data/a.csv" in refusal(small.http.get(small.file_url("data/a.csv")), 404)
    assert "workspace itself" in refusal(small.http.delete(small.file_url("")), 400)


def test_a_pipe_is_refused_and_does_not_hang_the_guest(small):
    small.printed("import os; os.mkfifo('pipe')")
    assert "not a regular file" in refusal(small.http.get(small.file_url("pipe")), 400)


def test_a_cell_lists_only_what_it_wrote(small):
    small.put("uploaded.csv", b"1")
    assert small.run("open('made.csv', 'w').close()")["files"] == ["/home/user/made.csv"]
    assert small.run("open('uploaded.csv').read()")["files"] == []
    assert small.run("with open('made.csv', 'a') as f: f.write('2')")["files"] == [
        "/home/user/made.csv"
    ]
