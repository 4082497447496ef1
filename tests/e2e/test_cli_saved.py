"""agentctl with sessions that last: run --session, sessions, checkpoints, users and storage."""

import contextlib
import csv
import json
import re
import signal
import subprocess

import pytest
from harness import BIN, Daemon, eventually, policy
from lasting import keeping, stored_files
from release import DaemonOf, released

POLICIES = {
    "keeping": keeping(),
    "plain": policy(),
    "tenants": "default: {policies: [keeping, plain]}\n"
    "acme: {policies: [keeping], limits: {storage: 64MiB}}\n",
}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with contextlib.closing(Daemon(tmp_path_factory.mktemp("saved"), POLICIES)) as private:
        yield private.start()


@pytest.fixture(autouse=True)
def tidy(daemon):
    yield
    for kind in ("sessions", "checkpoints"):
        for each in daemon.http.get(f"/api/v1/{kind}").json()[kind]:
            daemon.http.delete(f"/api/v1/{kind}/{each['id']}").raise_for_status()


def run(user, session, code, *arguments, **options):
    return user.run("run", "--session", session, "-c", code, *arguments, **options)


def names(user, *arguments):
    return sorted(each["name"] for each in user.json("sessions", *arguments)["sessions"])


def test_a_named_session_lasts_through_an_error_a_sleep_and_ctrl_c(user):
    first = run(user, "work", "x = 41; numbers = (n for n in [1]); 1 / 0", status=1)
    assert first.stderr.startswith("Started a new session named work.\n")
    assert re.fullmatch(
        r"work \(\w{24}\) is asleep\.\n", user.run("sessions", "sleep", "work").stdout
    )

    woken = run(user, "work", "x + 1", "--language", "python")
    assert woken.stdout == "42\n"
    assert re.fullmatch(r"\[[^\n]*: numbers\.\]\n", woken.stderr)

    code = "x = 7; import time; print('begun', flush=True); time.sleep(60)"
    process = user.start("run", "--session", "work", "-c", code)
    assert process.stdout.readline() == "begun\n"
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130 and "KeyboardInterrupt" in process.stderr.read()
    assert run(user, "work", "x").stdout == "7\n"
    assert run(user, "work", "'x' in dir()", "--user", "ada").stdout == "False\n"

    user.run("run", "--user", "ada", "-c", "1")
    assert names(user) == ["work", "work"]


def test_ctrl_c_of_a_run_that_waits_spares_the_one_that_runs(user):
    session = user.daemon.open(name="work")
    code = "import os, time; print('begun', flush=True)\n"
    code += "while not os.path.exists('go'): time.sleep(0.05)"
    running = user.start("run", "--session", "work", "-c", code)
    assert running.stdout.readline() == "begun\n"
    waiting = user.start("run", "--session", "work", "-c", "ran = True")
    audit = ["audit", "--session", session.id, "--action", "execution.start"]
    eventually(lambda: user.run(*audit).stdout.count("execution.start") == 2, "its cell to wait")

    waiting.send_signal(signal.SIGINT)

    assert waiting.wait() == 130
    session.put("go", b"")
    assert running.wait() == 0 and run(user, "work", "'ran' in dir()").stdout == "False\n"


def test_mcp_shares_a_named_session_and_leaves_it_as_it_is(user):
    def tool(name, **arguments):
        params = {"name": name, "arguments": arguments}
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        with subprocess.Popen(
            [BIN / "agentctl", "mcp", "--session", "work"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            **user.options({}),
        ) as server:
            print(json.dumps(request), file=server.stdin, flush=True)
            result = json.loads(server.stdout.readline())["result"]
        assert server.returncode == 0 and not result["isError"], result
        return "".join(block["text"] for block in result["content"]).strip()

    run(user, "work", "x = 40")
    tool("run_python_code", code="x += 1")
    tool("end_sandbox")

    eventually(lambda: names(user, "--state", "asleep") == ["work"], "it to sleep")
    assert tool("run_python_code", code="x + 1") == "42"


def test_files_move_across_runs_and_no_upload_is_replaced_by_a_download(user):
    source = user.write("sub/a.csv", "mine")
    (beside := user.folder / "b.csv").write_text("mine")
    user.run("run", "--session", "work", "--upload", "data", "--upload", "b.csv")
    assert "for --fetch" in run(user, "work", "!echo one > early.txt").stderr
    user.run("sessions", "sleep", "work")

    code = "!echo theirs | tee data/sub/a.csv b.csv late.txt"
    saved = user.json("run", "--session", "work", "--out", ".", "-c", code)["saved"]

    assert sorted(saved) == ["./b-2.csv", "./data/sub/a-2.csv", "./late.txt"]
    assert source.read_text() == beside.read_text() == "mine"
    run(user, "work", "!echo newer > late.txt", "--out", ".", "--fetch", "late.txt")
    assert [path.read_text() for path in user.folder.glob("late*")] == ["newer\n"]
    fetch = ["run", "--session", "work", "--fetch", "none.txt", "--fetch", "/home/user/early.txt"]
    assert "none.txt" in user.run(*fetch, status=4).stderr
    assert (user.folder / "early.txt").read_text() == "one\n"
    assert run(user, "work", "!cat data/sub/a.csv").stdout.strip() == "theirs"
    assert run(user, "work", "!cat data/sub/a.csv", "--upload", "data").stdout == "mine"


@pytest.mark.parametrize(
    ("arguments", "status", "fix"),
    [
        ("run -c 1 --session a/b", 2, "1 to 63"),
        ("run -c 1 --session other --policy plain", 2, "storage.keep"),
        ("run -c 1 --session work --memory-mb 128", 4, "another value of memory_mb"),
        ("run -c 1 --session {id} --policy keeping", 2, "leave out --policy"),
        ("run -c 1 --checkpoint none", 4, "no checkpoint"),
        ("run --session work", 2, "give the code"),
        ("run --session work --fetch ../up", 2, "below /home/user"),
        ("sessions wake none", 4, "`agentctl sessions` lists"),
        ("sessions delete work --user ada", 4, "no session has"),
        ("sessions --state dozing", 2, "asleep"),
        ("sessions --all --state asleep", 2, "not both"),
        ("sessions fork work --ttl soon", 2, "such as 12h"),
        ("sessions fork work --count 101", 2, "100"),
        ("checkpoints delete none", 4, "`agentctl checkpoints` lists"),
    ],
)
def test_a_mistake_gets_its_fix_and_costs_no_session(user, arguments, status, fix):
    session = user.daemon.open(name="work")
    assert fix in user.run(*arguments.format(id=session.id).split(), status=status).stderr
    assert names(user) == ["work"]


def test_sessions_are_filtered_and_told_apart(user):
    daemon = user.daemon
    acme = daemon.client(daemon.new_key("acme")["key"])
    alike = [daemon.open(name="work", user=who) for who in (None, "ada")]
    alike.append(daemon.open(acme, name="work", user="ada"))
    daemon.open(name="other")

    for verb in ("inspect", "sleep", "wake", "fork", "delete", "kill"):
        refused = user.run("sessions", verb, "work", status=2).stderr
        assert all(session.id in refused for session in alike)
    assert "tenant acme, user ada" in refused and "3 sessions are named work" in refused
    assert alike[0].id not in user.run("sessions", "sleep", "work", "--user=ada", status=2).stderr
    user.run("sessions", "sleep", "work", "--user", "ada", "--tenant", "acme")

    saved_at = alike[2].describe()["saved_at"][:19]
    title, row = user.run("sessions", "--state", "asleep").stdout.splitlines()
    shown = dict(zip(title.split(), row.split(), strict=True))
    assert shown.items() >= {"NAME": "work", "USER": "ada", "SAVED": f"{saved_at}Z"}.items()
    assert (shown["SESSION"], shown["STATE"]) == (alike[2].id, "asleep")
    assert f" {saved_at}Z\nExpires " in user.run("sessions", "inspect", alike[2].id).stdout
    assert re.search("\nSleeps ", running := user.run("sessions", "inspect", "other").stdout)
    assert "Expires" not in running
    assert names(user, "--user", "ada") == ["work"] * 2 and names(user, "--policy", "plain") == []
    assert names(user, "--name", "other") == ["other"] and len(names(user, "--limit", "3")) == 3

    user.run("sessions", "wake", alike[2].id)
    assert alike[2].describe()["state"] == "running"
    ended = user.run("sessions", "delete", "other", *(session.id for session in alike)).stdout
    assert len(ended.splitlines()) == 4 and names(user) == [] and stored_files(daemon) == []


def test_forks_and_checkpoints(user):
    run(user, "work", "x = 1")
    one, two = user.run("sessions", "fork", "work", "--count", "2", "--ttl", "5m").stdout.split()
    run(user, one, "x += 10")
    assert [run(user, each, "x").stdout for each in (one, two, "work")] == ["11\n", "1\n", "1\n"]
    assert user.json("sessions", "inspect", one)["idle_expires_at"] is None
    user.run("sessions", "delete", one, two)
    assert "deleted" in run(user, one, "x", status=4).stderr

    older = user.run("checkpoints", "create", "work", "--name", "clean").stdout.strip()
    run(user, "work", "x = 2")
    newer = user.json("checkpoints", "create", "work", "--name", "clean")
    assert re.search(f"{older} +clean", user.run("checkpoints", "--session", "work").stdout)
    user.run("sessions", "delete", "work")
    assert len(user.json("checkpoints", "--session", newer["session"])["checkpoints"]) == 2
    assert user.json("checkpoints", "--session", one)["checkpoints"] == []

    assert user.run("run", "--checkpoint", older, "-c", "x").stdout == "1\n"
    for expected in ("3\n", "4\n"):
        assert run(user, "next", "x += 1; x", "--checkpoint", "clean").stdout == expected
    assert names(user) == ["next"]

    assert older in user.run("checkpoints", "delete", "clean", status=2).stderr
    user.run("checkpoints", "delete", older, "clean")
    assert user.json("checkpoints")["checkpoints"] == []


def test_a_name_may_look_like_an_id(user):
    run(user, "a" * 24, "x = 1")
    assert run(user, "a" * 24, "x").stdout == "1\n"
    assert user.json("sessions", "inspect", "a" * 24)["name"] == "a" * 24


def test_a_user_s_key_and_what_it_stores(user):
    key = user.run("key", "create", "--tenant", "acme", "--user", "ada").stdout
    ada = {"PADDOCK_API_KEY": key}
    assert re.search(r"TENANT +USER .*acme +ada ", user.run("key").stdout, re.S)
    user.daemon.open(
        user.daemon.client(user.daemon.new_key("acme")["key"]), name="work", user="bob"
    )

    run(user, "work", "import os; x = os.urandom(2 << 20)", env=ada)
    user.run("checkpoints", "create", "work", env=ada)
    user.run("sessions", "sleep", "work", env=ada)

    assert "limited to the user" in run(user, "work", "1", "--user=bob", env=ada, status=3).stderr
    usage = user.run("usage", "--tenant", "acme").stdout
    assert re.search(r"STORED NOW.*\nacme +[\d.]+ MiB +64 MiB +1 +1\n", usage)
    [row] = csv.DictReader(user.run("usage", "--tenant", "acme", "--csv").stdout.splitlines())
    assert int(row["saved_bytes"]) > 2 << 20
    assert re.search(r"KEEPS.*\nkeeping .* 1h ", user.run("policy", "list").stdout)


@pytest.mark.docker
def test_an_older_daemon_is_named_and_its_sessions_match_no_name(user, tmp_path):
    old = DaemonOf(released(), tmp_path / "old", {"plain": policy(image=released().image)})
    with contextlib.closing(old):
        user.use_daemon(old.start())
        session = old.open()

        assert "too old to save" in run(user, "work", "1", status=2).stderr
        user.run("sessions", "delete", "work", status=4)
        assert user.json("sessions", "--user", "ada")["sessions"] == []
        code = "import time; print('begun', flush=True); time.sleep(60)"
        process = user.start("run", "--session", session.id, "-c", code)
        assert process.stdout.readline() == "begun\n"
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130 and "KeyboardInterrupt" in process.stderr.read()
        assert "STORED" not in user.run("usage").stdout
        assert user.run("sessions", "kill", session.id).stdout == f"Ended {session.id}.\n"
