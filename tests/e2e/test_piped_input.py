"""`agentctl run` passes its standard input on when the code reads it, and only then."""

import base64
import hashlib
import os
import subprocess

import pytest
from harness import BIN, events_of, refusal


@pytest.mark.parametrize(
    "code",
    [
        "import sys; print(sys.stdin.read(), end='')",
        "print(input()); print(input())",
        "import sys; sys.stdout.buffer.write(sys.stdin.buffer.read());",
        "import sys, pandas as pd; print(pd.read_csv(sys.stdin).to_csv(index=False), end='')",
        "print(open(0).read(), end='')",
        "print(open('/dev/stdin').read(), end='')",
        "!cat",
    ],
)
def test_input_arrives_however_it_is_read(user, code):
    assert user.run("run", "-c", code, input="a,b\n3,é\n").stdout == "a,b\n3,é\n"


def run_with_input(user, stdin, code):
    command = [BIN / "agentctl", "run", "--policy", "small", "-c", code]
    done = subprocess.run(command, stdin=stdin, capture_output=True, timeout=60, **user.options({}))
    assert (done.returncode, done.stderr) == (0, b"")
    return done.stdout.decode()


def test_input_may_be_larger_than_the_workspace(user):
    data = os.urandom(33 << 20)
    code = "import hashlib, sys; print(hashlib.file_digest(sys.stdin.buffer, 'md5').hexdigest())"
    with user.write("big", data).open("rb") as file:
        assert run_with_input(user, file, code).strip() == hashlib.md5(data).hexdigest()


def test_a_pipe_that_stays_open_is_read_only_on_demand(user):
    reading, writing = os.pipe()
    os.write(writing, b"first\n")
    assert run_with_input(user, reading, "import time; time.sleep(0.3); print('deaf')") == "deaf\n"
    assert run_with_input(user, reading, "print(input())") == "first\n"
    os.close(reading)
    os.close(writing)


def test_the_route_repeats_nothing_and_the_next_cell_has_no_input(small):
    def put(offset, data, **fields):
        body = {"offset": offset, "base64": base64.b64encode(data).decode(), **fields}
        return small.http.put(url, json=body)

    with small.stream("import sys; print(sys.stdin.read())", accepts_input=True) as response:
        assert response.status_code == 200
        events = events_of(response)
        url = f"{small.url}/executions/{next(events)[1]['id']}/input"
        assert small.http.get(url).json() == {"wanted": True}
        assert put(0, b"abc").status_code == 204
        assert "only 3 bytes" in refusal(put(4, b"x"), 400)
        assert "base64" in refusal(small.http.put(url, json={"offset": 3, "base64": "?"}), 400)
        assert put(1, b"bcde", close=True).status_code == 204
        assert dict(events)["execution"]["stdout"] == "abcde\n"
    assert "not running" in refusal(put(5, b"f"), 404)
    assert "Nobody can type" in small.run("input()")["error"]["value"]
    assert small.printed("print(repr(sys.stdin.read()))") == "''"


def test_a_closed_standard_input_is_empty(user):
    command = [BIN / "agentctl", "run", "--policy", "small", "-c", "print(repr(open(0).read()))"]
    closed = ["sh", "-c", 'exec "$@" <&-', "sh", *command]
    assert subprocess.check_output(closed, timeout=60, **user.options({})) == b"''\n"


def test_a_pipeline_hears_on_stderr_that_output_was_left_out(user):
    done = user.run("run", "--policy", "small", "-c", "print('x' * 2_000_000)")
    assert "output was left out" in done.stderr


def test_output_that_cannot_be_written_is_explained(user):
    command = [BIN / "agentctl", "run", "--policy", "small", "-c", "print(1)"]
    with open("/dev/full", "w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, **user.options({}))
    assert done.returncode != 0 and b"No space left" in done.stderr
