"""SandboxFusion's door, through its own client."""

import asyncio
import base64
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from harness import SHIPPED, eventually, policy
from sandbox_fusion import RunCodeRequest, run_code, run_code_async


def endpoint(daemon, key=None):
    return f"http://paddock:{key or daemon.key}@{daemon.listen}/sandbox-fusion"


def run(daemon, code, language="python", **fields):
    """With one attempt, so that a refusal is seen."""
    request = RunCodeRequest(code=code, language=language, **fields)
    return run_code(request, endpoint(daemon), max_attempts=1)


def verdict(reply):
    result = reply.run_result
    return reply.status.value, result.status.value, result.return_code, result.stdout


def post(daemon, url=None, **fields):
    """As verl does, with no client."""
    body = {"code": "print(1)", "language": "python", **fields}
    return requests.post(f"{url or endpoint(daemon)}/run_code", json=body, timeout=120)


def test_the_client_needs_only_its_variable(daemon):
    script = """
from sandbox_fusion import RunCodeRequest, run_code
reply = run_code(RunCodeRequest(code="print(int(input()) * 2)", language="python", stdin="21"))
print(reply.run_result.stdout)
"""
    env = {**os.environ, "SANDBOX_FUSION_ENDPOINT": endpoint(daemon)}
    assert subprocess.check_output([sys.executable, "-c", script], env=env) == b"42\n\n"
    request = RunCodeRequest(code="print(1)", language="python")
    assert asyncio.run(run_code_async(request, endpoint(daemon))).run_result.stdout == "1\n"


# Each is given its caller's number, and prints it.
VERDICTS = [
    ("print(input())", ("Success", "Finished", 0)),
    (
        "import sys; print(sys.stdin.read()); print('note', file=sys.stderr)",
        ("Success", "Finished", 0),
    ),
    (
        "import time\nwhile time.process_time() < 0.4: pass\nprint(input())",
        ("Success", "Finished", 0),
    ),
    ("import atexit; atexit.register(print, input())", ("Success", "Finished", 0)),
    ("print(input()); exit(3)", ("Failed", "Finished", 3)),
    ("print(input()); input()", ("Failed", "Finished", 1)),
    ("import os; print(input()); os.abort()", ("Failed", "Finished", -6)),
    ("import time; print(input()); time.sleep(99)", ("Failed", "TimeLimitExceeded", None)),
]


@pytest.mark.slow
def test_256_callers_at_once_get_their_own_verdicts_under_the_shipped_policies(start_daemon):
    daemon = start_daemon(SHIPPED, snapshots=True)
    together = threading.Barrier(256)

    def call(number):
        code, _ = VERDICTS[number % len(VERDICTS)]
        together.wait()
        return verdict(run(daemon, code, stdin=str(number), run_timeout=3))

    with ThreadPoolExecutor(256) as threads:
        got = list(threads.map(call, range(256)))
    assert got == [(*VERDICTS[number % len(VERDICTS)][1], f"{number}\n") for number in range(256)]


def test_limits_are_verdicts_and_are_lowered_to_the_policy_s(daemon):
    busy = run(daemon, "while True: pass", run_timeout=0.25)
    assert verdict(busy) == ("Failed", "TimeLimitExceeded", None, "") and "250" in busy.message
    greedy = "x = b'x' * (%d << 20)"
    for size, limit, words in [(99, 64, "64 MiB"), (600, 1024, "512 MiB")]:
        reply = post(daemon, code=greedy % size, memory_limit_MB=limit, run_timeout=9999).json()
        assert (reply["status"], reply["run_result"]["return_code"]) == ("Failed", -9)
        assert words in reply["message"]
    assert post(daemon, code="import pandas", memory_limit_MB=1024).json()["status"] == "Success"


def test_other_languages(daemon):
    assert verdict(run(daemon, "cat; exit 2", "bash", stdin="a")) == ("Failed", "Finished", 2, "a")
    node = run(daemon, "console.log(require('fs').readFileSync(0) * 2)", "nodejs", stdin="4")
    assert verdict(node) == ("Success", "Finished", 0, "8\n")
    assert run(daemon, "def test_it(): pass", "pytest").status == "Success"
    assert run(daemon, "def test_it(): assert 0", "pytest").run_result.return_code == 1
    with pytest.raises(Exception, match=r"400.*runs programs in .*python"):
        run(daemon, "int main() {}", "cpp")


def test_files_go_in_and_come_out(daemon):
    reply = run(
        daemon,
        "open('out', 'wb').write(open('in/bytes', 'rb').read()[::-1]); open('empty', 'w')",
        files={"in/bytes": base64.b64encode(b"\xff\0").decode(), "skipped": None},
        fetch_files=["out", "empty", "skipped", "in"],
    )
    assert reply.files == {"out": base64.b64encode(b"\0\xff").decode(), "empty": ""}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"language": None}, "language"),
        ({"run_timeout": 0}, "run_timeout"),
        ({"run_timeout": "9"}, "run_timeout"),
        ({"stdin": 1}, "stdin"),
        ({"files": {"a": "?"}}, "base64"),
        ({"fetch_files": [1]}, "fetch_files"),
    ],
)
def test_bad_requests(daemon, fields, words):
    reply = post(daemon, **fields)
    assert reply.status_code == 400 and words in reply.json()["detail"]


def test_the_key_is_the_url_s_user_or_password_and_is_never_asked_for(daemon):
    base = f"{daemon.listen}/sandbox-fusion"
    assert post(daemon, f"http://{daemon.key}:@{base}").json()["status"] == "Success"
    for url in (f"http://{base}", endpoint(daemon, "wrong")):
        reply = post(daemon, url)
        assert reply.status_code == 401 and "key" in reply.json()["detail"]
        assert "basic" not in reply.headers.get("WWW-Authenticate", "").lower()
    assert daemon.client(None).get("/sandbox-fusion/v1/ping").json() == "pong"


def test_it_waits_to_the_cap_and_then_answers_504(start_daemon):
    daemon = start_daemon({"one": policy("{warm: 0, max: 1, wait: 0s, max_wait: 3s}")})
    with ThreadPoolExecutor() as threads:
        with daemon.open():
            late = post(daemon)
            assert late.status_code == 504 and "pool.max" in late.json()["detail"]
            patient = threads.submit(post, daemon)
            eventually(lambda: daemon.pool("one")["waiting"], "it to queue")
        assert patient.result().json()["status"] == "Success"
