"""This build takes over what the last release made, on that release's guest and policy files."""

import contextlib
import json
import secrets
import sqlite3
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from e2b_code_interpreter import Sandbox
from e2b_fixtures import point_at
from harness import DEFAULT_IMAGE, IMAGE, docker, events_of, eventually, policy, refusal
from model_server import Reply, call, cell, repeat_last_result
from release import CURRENT, SOURCE, DaemonOf, released
from user import User

pytestmark = pytest.mark.docker

TENANTS = "finance: {policies: [compute, analysis], limits: {sessions: 20, cpu_per_day: 8h}}"
UNTIL_TOLD = """
import os, time
print("before")
while not os.path.exists("go"): time.sleep(0.05)
print("after")
"""


def agentctl(build, user, *arguments, script=(), input=""):
    user.model.script[:] = script
    done = build.run("agentctl", *arguments, input=input, **user.options({}))
    assert (done.returncode, user.model.script) == (0, []), done.stderr
    return done.stdout


def mcp(http, method, headers=None, **parameters):
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters}
    return http.post("/mcp", json=message, headers=headers).raise_for_status()


def mcp_cell(old, code):
    reply = mcp(old.http, "tools/call", old.mcp, name="run_python_code", arguments={"code": code})
    return reply.json()["result"]["content"][-1]["text"].strip()


def admin(daemon, what):
    return daemon.http.get(f"/api/v1/admin/{what}").raise_for_status().json()


def make_keys_and_history(old):
    old.key, old.revoked = old.daemon.new_key("finance", name="ci"), old.daemon.new_key("finance")
    old.daemon.http.delete(f"/api/v1/admin/keys/{old.revoked['id']}").raise_for_status()
    old.http = old.daemon.client(old.key["key"])
    old.run = {"json": {"code": "import os; os.urandom(8)"}, "headers": {"Idempotency-Key": "r"}}
    old.ran = old.http.post("/api/v1/run", **old.run).raise_for_status().json()
    with old.daemon.open(old.http) as old.ended:
        old.ended.put("a", bytes(1000))


def make_sessions(old):
    old.native = old.daemon.open(
        old.http, policy="analysis", ttl_s=1800, env={"TEAM": "red"}, labels={"user": "bob"}
    )
    old.native.put("data/kept.csv", b"n\n1\n")
    old.native.printed("import os, pandas; frame = pandas.read_csv('data/kept.csv')")
    old.described = old.native.describe()

    old.busy = old.daemon.open(old.http)
    with old.busy.stream(UNTIL_TOLD) as response:
        events = events_of(response)
        (_, old.running), _ = next(events), next(events)

    old.sandbox = Sandbox.create("compute", timeout=1800, metadata={"user": "ann"})
    old.sandbox.run_code("x = 'running'")
    old.sandbox.files.write("note.txt", "kept")
    old.signed = old.sandbox.download_url("note.txt")
    old.command = old.sandbox.commands.run("cat", background=True, stdin=True, timeout=0)
    old.command.disconnect()
    old.paused = Sandbox.create("compute", timeout=1800)
    old.paused.run_code("x = 'paused'")
    old.paused.pause()

    hello = mcp(old.http, "initialize", protocolVersion="2025-06-18")
    old.mcp = {"Mcp-Session-Id": hello.headers["Mcp-Session-Id"]}
    mcp_cell(old, "x = 'mcp'")


def make_what_the_doors_noted(old):
    lifecycle = {"on_timeout": "pause", "auto_resume": True}
    old.sleeper = Sandbox.create(timeout=900, lifecycle=lifecycle)
    old.sleeper.get_metrics()
    old.metrics = old.sleeper.get_metrics()
    old.sleeper.pause()
    old.sleeper_info = old.sleeper.get_info()
    hello = mcp(old.http, "initialize", protocolVersion="2025-06-18")
    old.closed_mcp = {"Mcp-Session-Id": hello.headers["Mcp-Session-Id"]}
    mcp(old.http, "tools/call", old.closed_mcp, name="list_files")
    old.http.delete("/mcp", headers=old.closed_mcp).raise_for_status()


def make_login_and_threads(old):
    """Afterwards only the stored login names the daemon, and only the settings name the model."""
    user = old.user
    model = user.use_model("gemini")
    del user.env["PADDOCK_URL"], user.env["PADDOCK_API_KEY"], user.env["GOOGLE_GEMINI_BASE_URL"]
    agentctl(released(), user, "login", old.daemon.url, input=old.key["key"])
    model.dialect.model = "ours"
    settings = {"version": 1, "model": "gemini:ours", "endpoint": model.url, "send_charts": True}
    (user.config / "agent.json").write_text(json.dumps(settings))
    user.write("n.txt", "41")
    script = [
        call("upload_file", local_file_name="n.txt"),
        cell("import matplotlib.pyplot as plt; plt.plot([1]); x = int(open('data/n.txt').read())"),
        Reply("It is read."),
    ]
    for thread in ("for-new", "for-old"):
        agentctl(released(), user, "ask", "--thread", thread, "Read it.", script=script)


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    """What the release made. By now `old.daemon` is this build's, on the same state folder."""
    old = SimpleNamespace(image=f"paddock/upgrade-test:{secrets.token_hex(4)}")
    with contextlib.ExitStack() as stack:
        docker("tag", released().image, old.image)
        stack.callback(docker, "rmi", old.image)
        policies = {
            path.stem: path.read_text().replace(DEFAULT_IMAGE, old.image)
            for path in (SOURCE / "policies").glob("*.yaml")
        }
        folder = tmp_path_factory.mktemp("upgrade")
        old.daemon = DaemonOf(released(), folder, policies | {"tenants": TENANTS}, snapshots=True)
        stack.callback(old.daemon.close)
        old.user = User(folder / "home", old.daemon.start())
        stack.callback(old.user.leave)
        point_at(stack.enter_context(pytest.MonkeyPatch.context()), old.daemon)

        make_keys_and_history(old)
        make_login_and_threads(old)
        make_sessions(old)
        make_what_the_doors_noted(old)
        old.daemon.stop()
        old.daemon.start(ready=False)  # a stop stores all of the usage, which a start then shows
        old.keys, old.usage = admin(old.daemon, "keys"), admin(old.daemon, "usage")
        old.audit = admin(old.daemon, "audit?limit=1000")
        old.daemon.stop()

        old.daemon.build = CURRENT
        old.daemon.start()
        old.usage_taken_over = admin(old.daemon, "usage")
        yield old


def is_within(part, whole):
    """Whether `whole` says all that `part` does. It may have gained fields and items."""
    if isinstance(part, dict):
        return all(name in whole and is_within(part[name], whole[name]) for name in part)
    if isinstance(part, list):
        return all(any(is_within(item, other) for other in whole) for item in part)
    return part == whole


def test_keys(old):
    assert is_within(old.keys, admin(old.daemon, "keys"))
    assert old.http.get("/api/v1/whoami").json()["tenant"] == "finance"
    assert old.daemon.client(old.revoked["key"]).get("/api/v1/whoami").status_code == 401


def test_usage_and_the_audit_log(old):
    def finance(usage):
        rows = [row for row in usage["usage"] if row["tenant"] == "finance"]
        numbers = [name for name, value in rows[0].items() if isinstance(value, int | float)]
        return {name: sum(row[name] for row in rows) for name in numbers}

    before, after = finance(old.usage), finance(old.usage_taken_over)
    assert before["sessions"] > 0 and before["executions"] > 0
    assert all(after[name] >= before[name] for name in before), (before, after)
    assert after["executions"] == before["executions"]
    assert old.audit["events"]
    assert is_within(old.audit["events"], admin(old.daemon, "audit?limit=1000")["events"])


def test_what_had_ended_is_remembered(old):
    assert old.ended.describe()["state"] == "ended"
    assert is_within(old.ran, old.http.post("/api/v1/run", **old.run).json())


def test_a_native_session(old):
    assert is_within(old.described, old.native.describe())
    assert old.native.printed("print(frame.n.sum(), os.environ['TEAM'])") == "1 red"
    assert old.native.get("data/kept.csv") == b"n\n1\n"
    stopped = old.native.run("while True: pass", timeout_ms=200)
    assert (stopped["status"], stopped["state_kept"]) == ("timeout", True)
    old.native.end()
    eventually(lambda: old.native.container not in old.daemon.containers(), "its container to go")


def test_a_running_cell_finishes(old):
    old.busy.put("go", b"")
    finished = old.http.get(f"{old.busy.url}/executions/{old.running['id']}").json()
    assert (finished["status"], finished["stdout"]) == ("ok", "before\nafter\n")


def test_an_e2b_sandbox_with_its_token_signature_and_command(old):
    assert old.sandbox.run_code("print(x)").logs.stdout == ["running\n"]
    assert old.sandbox.get_info().metadata == {"user": "ann"}
    assert old.daemon.client(None).get(old.signed).text == "kept"
    command = old.sandbox.commands.connect(old.command.pid)
    old.sandbox.commands.send_stdin(old.command.pid, "still here")
    old.sandbox.commands.close_stdin(old.command.pid)
    assert command.wait().stdout == "still here"
    assert old.sandbox.commands.run("echo new").stdout == "new\n"


def test_a_paused_sandbox_is_still_paused_and_resumes(old):
    for _ in range(2):
        assert old.paused.get_info().state == "paused"
        resumed = Sandbox.connect(old.paused.sandbox_id)
        assert resumed.run_code("print(x)").logs.stdout == ["paused\n"]
        resumed.pause()


def test_what_the_doors_noted_is_the_session_s_own(old):
    info = old.sleeper.get_info()
    assert (info.template_id, info.lifecycle, info.state) == (
        "code-interpreter-v1",
        old.sleeper_info.lifecycle,
        "paused",
    )
    assert len(old.metrics) == 2 and old.sleeper.get_metrics() == old.metrics
    assert old.sleeper.run_code("6 * 7").text == "42"
    assert 800 < (old.sleeper.get_info().end_at - datetime.now(UTC)).total_seconds() <= 900

    listed = {sandbox.sandbox_id for sandbox in Sandbox.list().next_items()}
    assert listed == {old.sandbox.sandbox_id, old.paused.sandbox_id, old.sleeper.sandbox_id}
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    assert old.http.post("/mcp", json=ping, headers=old.closed_mcp).status_code == 404
    with contextlib.closing(sqlite3.connect(old.daemon.state / "paddock.db")) as database:
        records = [record for (record,) in database.execute("SELECT record FROM sessions")]
    assert records and not any("door_notes" in record for record in records)


def test_the_newer_routes_on_a_released_guest(old):
    assert old.busy.run("echo $((6 * 7))", language="bash")["stdout"] == "42\n"
    ran = old.http.post(f"{old.busy.url}/commands", json={"command": "cat", "stdin": "a"}).json()
    assert (ran["stdout"], ran["truncated"]) == ("a", False)
    assert "image" in refusal(old.http.get(f"{old.busy.url}/archives"), 400)


def test_an_mcp_session(old):
    assert mcp_cell(old, "print(x)") == "mcp"


@pytest.mark.parametrize("thread", ["for-new", "for-old"])
def test_either_agentctl_goes_on_with_the_thread_login_and_settings(old, thread):
    build = CURRENT if thread == "for-new" else released()
    script = [cell("x + 1"), repeat_last_result]
    assert agentctl(build, old.user, "ask", "--thread", thread, "Add 1.", script=script) == "42\n"
    request = old.user.last_request
    assert "ours" in request.path and "Read it." in json.dumps(request.body)
    agentctl(build, old.user, "export", thread, "--out", f"{thread}.ipynb")
    notebook = (old.user.folder / f"{thread}.ipynb").read_text()
    assert "Read it." in notebook and "image/png" in notebook


def test_new_sessions_start_on_the_old_image_until_it_is_rebuilt(old):
    def image_of_a_new_session():
        with old.daemon.open(old.http) as session:
            assert session.printed("print(6 * 7)") == "42"
            return docker("inspect", "--format", "{{.Image}}", session.container)

    assert image_of_a_new_session() == docker("inspect", "--format", "{{.Id}}", old.image)
    docker("tag", IMAGE, old.image)
    rebuilt = docker("inspect", "--format", "{{.Id}}", IMAGE)
    old.daemon.http.post("/api/v1/admin/reload").raise_for_status()
    eventually(lambda: image_of_a_new_session() == rebuilt, "the new image to be taken up")
    assert old.busy.printed("print(time.__name__)") == "time"


def test_a_released_image_says_that_it_cannot_save_or_dial(start_daemon):
    keys = {
        "image": released().image,
        "storage": "{keep: 1h}",
        "limits": "{memory: 256MiB, idle: 3s}",
    }
    daemon = start_daemon({"p": policy(network="{allow: [a.invalid]}", **keys)})
    session = daemon.open(name="work")
    assert (
        "network is not working: this sandbox's image is too old" in session.run("1")["notices"][0]
    )
    eventually(lambda: not daemon.containers(), "it to give up its sandbox once it is idle")
    reply = session.run("print(1)")
    assert (reply["stdout"], reply["variables"]) == ("1\n", "lost") and "too old" in str(
        reply["notices"]
    )
    assert "too old" in refusal(session.http.post(f"{session.url}/sleep"), 400)
