"""Commands, through the native API."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from e2b_fixtures import b64
from harness import events_of, eventually, policy, refusal

EVENTS = {"Accept": "text/event-stream"}
CLEAN_EXIT = {"signal": None, "timed_out": False, "out_of_memory": False, "truncated": False}


@pytest.fixture(scope="module")
def shell(daemon):
    with daemon.open(policy="small", env={"TEAM": "red"}) as session:
        yield session


def submit(session, command, **fields):
    return session.http.post(f"{session.url}/commands", json={"command": command, **fields})


def run(session, command, **fields):
    response = submit(session, command, **fields)
    assert response.status_code == 200, response.text
    return response.json()


def start(session, command, **fields):
    response = submit(session, command, background=True, **fields)
    assert response.status_code == 201, response.text
    return f"{session.url}/commands/{response.json()['pid']}"


def running(session):
    listed = session.http.get(f"{session.url}/commands").json()["commands"]
    return [command["argv"][-1] for command in listed]


def test_output_exit_code_input_environment_and_folder(shell):
    line = "tr a-z A-Z; echo $TEAM $MINE $PWD >&2; exit 3"
    result = run(shell, line, stdin="né\0ab", env={"MINE": "x"}, folder="/tmp")
    assert result == {"exit_code": 3, "stdout": "Né\0AB", "stderr": "red x /tmp\n", **CLEAN_EXIT}


def test_input_is_empty_by_default_and_need_not_be_read(shell):
    assert run(shell, "wc -c")["stdout"] == "0\n"
    assert run(shell, "wc -c", stdin="x" * 2**20)["stdout"] == "1048576\n"
    assert run(shell, "true", stdin="x" * 2**20)["exit_code"] == 0


def test_a_script_longer_than_an_argument_gets_its_input(shell):
    assert run(shell, f"# {'x' * 900_000}\ncat", stdin="fed")["stdout"] == "fed"


def test_a_timeout_kills_it_and_keeps_its_output(shell):
    result = run(shell, "echo early; sleep 60", timeout_ms=1000)
    assert (result["stdout"], result["exit_code"], result["signal"]) == ("early\n", 137, 9)
    assert result["timed_out"]


def test_long_output_keeps_its_head_and_tail_in_whole_characters(shell):
    result = run(shell, "echo start; yes € | head -n 1500000 | tr -d '\\n'; echo end")
    head, note, tail = result["stdout"].removeprefix("start\n").removesuffix("end\n").split("\n")
    assert set(head + tail) == {"€"} and result["truncated"]
    kept = len(f"start\n{head}{tail}end\n".encode())
    assert 2**20 - 6 <= kept <= 2**20
    assert f" {4_500_010 - kept} bytes dropped" in note


def test_events_carry_all_the_output_and_split_no_character(shell):
    line = r"printf '\xe2\x82'; sleep 0.2; printf '\xac'; head -c 3000000 /dev/zero | tr '\0' x"
    url = f"{shell.url}/commands"
    with shell.http.stream("POST", url, json={"command": line}, headers=EVENTS) as response:
        first, *output, last = events_of(response)
    assert first[0] == "started" and last == ("exit", {"exit_code": 0, **CLEAN_EXIT})
    assert "".join(data["text"] for _, data in output) == "€" + "x" * 3_000_000


def test_one_in_the_foreground_ends_with_its_client(shell):
    url = f"{shell.url}/commands"
    with shell.http.stream("POST", url, json={"command": "sleep 71"}, headers=EVENTS) as response:
        events = events_of(response)
        next(events)
        assert "sleep 71" in running(shell)
    eventually(lambda: "sleep 71" not in running(shell), "it to be killed", timeout=20)


def test_one_in_the_background_can_be_fetched_after_its_end(shell):
    url = start(shell, "cat; exit 4", stdin="kept")
    eventually(lambda: "cat; exit 4" not in running(shell), "it to end")
    for _ in range(2):
        result = shell.http.get(url).json()
        assert result == {"exit_code": 4, "stdout": "kept", "stderr": "", **CLEAN_EXIT}


def test_background_output_that_was_dropped_is_owned_up_to(shell):
    url = start(shell, "seq 400000")
    eventually(lambda: "seq 400000" not in running(shell), "it to end")
    result = shell.http.get(url).json()
    assert result["truncated"] and result["stdout"].endswith("\n400000\n")


def test_input_in_parts_and_signals(shell):
    url = start(shell, "cat", stdin="a", accepts_input=True)
    for part in ({"base64": b64(b"b")}, {"base64": b64(b"c"), "close": True}):
        assert shell.http.post(f"{url}/input", json=part).status_code == 204
    assert shell.http.get(url).json()["stdout"] == "abc"
    for query, code in (("", 137), ("?signal=15", 143)):
        url = start(shell, "sleep 60")
        in_the_body = shell.http.request("DELETE", url, json={"signal": 15})
        assert "?signal=15" in refusal(in_the_body, 400)
        assert shell.http.delete(url + query).status_code == 204
        assert shell.http.get(url).json()["exit_code"] == code


@pytest.mark.parametrize(
    ("fields", "status", "message"),
    [
        ({"command": None}, 400, '"command" is missing'),
        ({"command": "a\0b"}, 400, "NUL"),
        ({"cwd": "/tmp"}, 400, 'unknown field "cwd"'),
        ({"folder": "nowhere"}, 400, "does not exist"),
        ({"folder": "/etc/passwd"}, 400, "is a file"),
        ({"timeout_ms": 10**9}, 400, "limit"),
        ({"accepts_input": True}, 400, "add background"),
        ({"stdin": "x" * (2**20 + 1)}, 413, "upload more as a file"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_wrong_request_is_refused(shell, fields, status, message):
    assert message in refusal(submit(shell, **{"command": "true", **fields}), status)


@pytest.mark.parametrize("pid", ["99999", "1", "abc"])
def test_an_unknown_pid_is_not_found(shell, pid):
    for method in ("GET", "DELETE"):
        assert "pid" in refusal(shell.http.request(method, f"{shell.url}/commands/{pid}"), 404)


def test_only_the_background_outlasts_a_cell_s_limit_and_a_restart(start_daemon):
    daemon = start_daemon({"brief": policy(limits="{memory: 256MiB, execution: 1s}")})
    session = daemon.open()
    url = start(session, "echo before; until [ -e go ]; do sleep 0.05; done; echo after")
    assert run(session, "sleep 60")["timed_out"]
    daemon.stop()
    daemon.start(ready=False)
    session.put("go", b"")
    assert session.http.get(url).json()["stdout"] == "before\nafter\n"
    audited = daemon.http.get("/api/v1/admin/audit?action=command.start").json()["events"]
    assert len(audited) == 2


def test_one_in_the_foreground_is_told_that_a_restart_kills_it(start_daemon):
    daemon = start_daemon()
    session = daemon.open()
    with ThreadPoolExecutor() as threads:
        reply = threads.submit(submit, session, "sleep 60")
        eventually(lambda: running(session), "it to begin")
        daemon.stop()
        assert "will be killed" in refusal(reply.result(), 503)
    daemon.start(ready=False)
    eventually(lambda: not running(session), "it to be killed", timeout=20)
