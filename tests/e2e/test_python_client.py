"""clients/python, against the real daemon."""

import asyncio
import json
import re
import shutil
import signal
import socket
import subprocess
import sys
import tarfile
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import anyio
import pytest
from browser import browser as browser
from harness import ROOT, Daemon, eventually, policy
from IPython.core.formatters import DisplayFormatter
from lasting import KEEP
from manual import snippet

sys.path.insert(0, str(ROOT / "clients/python/src"))
import paddock

POLICIES = {
    "keeping": policy("{warm: 1}", storage=KEEP, network="{previews: private}"),
    "tenants": "app: {policies: [keeping], limits: {sessions: 1}}",
}
PNG = b"\x89PNG\r\n\x1a\n"
AWAIT_GO = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.05)\n"


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    args = ["--preview-listen", "127.0.0.1:0"]
    daemon = Daemon(tmp_path_factory.mktemp("daemon"), POLICIES, args)
    try:
        yield daemon.start()
    finally:
        daemon.close()


@pytest.fixture
def client(team):
    with paddock.Client(team.url, team.key) as made:
        yield made


@pytest.fixture
def session(client):
    with client.session() as opened:
        yield opened


def python(team, code, cwd, path=ROOT / "clients/python/src", env=None):
    env = {**(env or team.env), "PYTHONPATH": str(path)}
    return subprocess.Popen(
        [sys.executable, "-c", code],
        cwd=cwd,
        env=env,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )


def printed(*arguments, **options):
    return python(*arguments, **options).communicate()[0]


def tour_cells(session):
    assert session.run("x = 6; x * 7").results[0].text == "42"
    failed = session.run("print('before'); 1 / 0")
    assert (failed.ok, failed.stdout, failed.error.name) == (False, "before\n", "ZeroDivisionError")
    with pytest.raises(paddock.CellFailed, match="division by zero"):
        failed.check()
    with session.stream("print(input() * 2)", accepts_input=True) as cell:
        assert cell.wants_input()
        cell.send_input("é")
        cell.send_input(b"a\n", close=True)
        assert cell.wait().stdout == "éaéa\n"
    assert session.execution(cell.id) == cell.wait()
    with session.follow(cell.id) as again:
        assert next(again) == paddock.Output("éaéa\n", is_stderr=False)
    many = session.run("for n in range(1001): open(f'data/{n}', 'w').close()")
    assert many.files_truncated
    assert len(session.made_files(many.id, after="/home/user/data/997").files) == 2
    session.run_command("rm data/*")
    assert "pandas" in session.packages().packages
    assert b"plotly.js v" in session.plotly_script()[:100]

    context = session.create_context()
    assert context.id in [each.id for each in session.contexts()]
    assert session.run("x", context=context.id).error.name == "NameError"
    for which in (context.id, None):
        with session.stream("print(1); " + AWAIT_GO, context=which) as cell:
            next(cell)
            session.interrupt(which)
            assert cell.wait().status == "cancelled"
        session.restart(which)
    session.remove_context(context.id)
    with session.stream(AWAIT_GO):
        pass
    assert session.run("x").error.name == "NameError"


def tour_commands(session):
    done = session.run_command("cat; echo $A >&2; exit 3", stdin="in", env={"A": "b"})
    assert (done.stdout, done.stderr, done.exit_code) == ("in", "b\n", 3)
    with session.stream_command("echo one; cat", accepts_input=True) as stream:
        assert next(stream).text == "one\n"
        stream.send_input("two", close=True)
        assert stream.wait().stdout == "two"
    server = session.start_command("echo up; sleep 99")
    assert server.pid in [each.pid for each in session.commands()]
    with session.command(server.pid).stream() as stream:
        assert next(stream).text == "up\n"
    server.kill(signal.SIGTERM)
    assert server.wait().signal == signal.SIGTERM


def tour_files(session, folder):
    files, name = session.files, "in/Q1 é #1 (50%)?..csv"
    assert files.write(name, "n\n1\n") == f"/home/user/{name}"
    assert files.read(f"/home/user/{name}") == b"n\n1\n"
    assert files.describe(name).tables[0]["rows"] == 1
    assert "in" in [entry.name for entry in files.list().entries]
    (chart,) = session.run("import matplotlib.pyplot as plt; plt.plot([1, 2])").charts
    chart.save(folder / "chart.png")
    assert files.thumbnail(files.upload(folder / "chart.png")).data.startswith(PNG)
    files.download("chart.png", folder / "back.png")
    assert (folder / "back.png").read_bytes() == chart.data

    for inside in ("", "in"):
        files.download_archive(inside, folder / "all.tar")
        files.upload_archive(folder / "all.tar", inside and "copy")
    with tarfile.open(folder / "all.tar") as archive:
        assert archive.getnames() == [entry.name for entry in files.list("copy").entries]
    files.remove("copy")
    with pytest.raises(paddock.NotFound):
        files.list("copy")


def tour_life(client, session):
    assert session.extend(500).expires_at < datetime.now(UTC) + timedelta(seconds=501)
    assert [session.pause().state, session.resume().state] == ["paused", "running"]
    session.run("y = 5")
    assert session.sleep().state == session.refresh().state == "asleep"
    with session.fork()[0] as copy:
        assert str(copy.run("y")) == "5"
    assert copy.refresh().ended.reason == "deleted"
    saved = session.checkpoint("five")
    assert client.checkpoints(session=session.id) == [client.get_checkpoint("five")] == [saved]
    client.delete_checkpoint(saved.id)
    assert session.create_token(ttl_s=60).session == session.id
    assert session.create_preview(8501).token
    session.revoke_previews()
    found = client.sessions(labels={"tour": "a:b, c"}, name="tour", since=datetime(2020, 1, 1))
    assert [each.id for each in found] == [client.get_session(session.id).id]


def tour_the_daemon(client):
    ran = client.run("open('out', 'w').write('hi')", return_files=True)
    assert ran.file_contents[0].data == b"hi"
    with client.stream("print(1); 2") as stream:
        assert [event.text for event in stream] == ["1\n", "2"] and stream.wait().ok
    code = "import sys; print(sys.stdin.buffer.read(), sys.argv[1:], open('f').read())"
    cases = client.run_program(code, [{"stdin": b"\xff"}, {"args": ["a"]}], files={"f": b"x"})
    assert [case.stdout for case in cases] == ["b'\\xff' [] x\n", "b'' ['a'] x\n"]
    assert client.run_program("exit(4)")[0].exit_code == 4
    assert client.policies()[0].name == "keeping" and client.whoami().admin
    assert client.health() == client.ready()

    admin = client.admin
    key = admin.create_key("app", user="ada")
    admin.revoke_key(key.id)
    listed = admin.keys()
    assert [each.id for each in listed if each.revoked_at] == [key.id]
    assert admin.pools().engine.ready and admin.drain("keeping") >= 0
    assert admin.reload() == {"policies": 1, "tenants": 1}
    eventually(lambda: admin.audit(action="key.revoke", since=datetime.now(UTC).date()))
    eventually(lambda: admin.usage(by="day", tenant="admin").usage[0].executions)
    assert "paddock_" in admin.metrics()


def test_it_reaches_every_route_of_the_native_api(team, tmp_path):
    sent = set()
    hooks = {"request": [lambda request: sent.add((request.method, request.url.raw_path))]}
    with paddock.Client(team.url, team.key, http_options={"event_hooks": hooks}) as client:
        with client.session("tour", labels={"tour": "a:b, c"}) as session:
            tour_cells(session)
            tour_commands(session)
            tour_files(session, tmp_path)
        assert session.refresh().state == "running"  # it has a name
        tour_life(client, session)
        session.end()
        tour_the_daemon(client)
        paths = client.openapi()["paths"]

    for path, methods in paths.items():
        pattern = re.sub(r"\{\w+\}", "[^/]+", path).encode() + rb"(\?.*)?"
        for method in methods:
            assert any(m == method.upper() and re.fullmatch(pattern, p) for m, p in sent), path


def test_its_types_have_the_api_s_fields(client):
    described = client.openapi()
    models = {**vars(paddock.records), **vars(paddock), "Session": paddock.records.SessionInfo}
    for name, schema in described["components"]["schemas"].items():
        if "properties" in schema and name not in ("Error", "Narrowing"):
            assert set(models[name].model_fields) == set(schema["properties"]), name

    for path, options, arguments in (
        ("run", paddock.options.RunOptions, {"code", "context"}),
        ("sessions", paddock.options.SessionOptions, {"name"}),
        ("programs", paddock.options.ProgramOptions, {"code", "cases", "files"}),
    ):
        body = described["paths"][f"/api/v1/{path}"]["post"]["requestBody"]["content"]
        fields = body["application/json"]["schema"]["properties"]
        assert set(options.__annotations__) | arguments == set(fields), path


def test_mistakes_name_their_cause_and_lose_nothing(team, client, session, tmp_path):
    with pytest.raises(paddock.InvalidRequest, match="timeout_ms"):
        session.run("1", timeout=5)
    for path in ("..", "../..", ".", "data/../.."):
        with pytest.raises(paddock.InvalidRequest, match="workspace"):
            session.files.remove(path)
    with pytest.raises(paddock.InvalidRequest, match="is a folder"):
        session.files.read("data")
    (tmp_path / "kept").write_text("kept")
    with pytest.raises(paddock.NotFound):
        session.files.download("none", tmp_path / "kept")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"]
    assert session.run("print('a\\u2028b\\x85c\\r')").stdout == "a\u2028b\x85c\r\n"

    with paddock.Client(team.url, session.create_token().token) as holder:
        assert holder.get_session(session.id).run("1").ok
        with pytest.raises(paddock.Forbidden):
            holder.run("1")
    with paddock.Client(f"{team.url}/console", team.key) as lost, pytest.raises(paddock.NotFound):
        lost.whoami()
    for url in ("127.0.0.1:7410", "http://127.0.0.1:PORT"):
        with pytest.raises(paddock.InvalidRequest, match="URL"):
            paddock.Client(url, "key")
    with pytest.raises(paddock.InvalidRequest, match="CA file none"):
        paddock.Client(team.url, "key", ca_file="none.pem")
    with pytest.raises(TypeError, match="list of dicts"):
        client.run_program("input()", ["1 2"])
    session.files.write("kept", bytearray(b"kept"))
    with pytest.raises(TypeError, match="not NoneType"):
        session.files.write("kept", None)
    assert session.files.read("kept") == b"kept"
    with pytest.raises(paddock.InvalidRequest, match="no folder"):
        session.files.download("kept", tmp_path / "none/kept")
    session.end()
    with pytest.raises(paddock.SessionEnded, match="deleted"):
        session.run("1")


class Cutter:
    """A proxy that cuts one connection in place of passing on a reply that holds `mark`."""

    def __init__(self, team):
        self.mark, self.cuts = None, 0
        self.target = ("127.0.0.1", int(team.listen.rpartition(":")[2]))
        self.server = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.server.getsockname()[1]}"
        threading.Thread(target=self.serve, daemon=True).start()

    def serve(self):
        with suppress(OSError):
            while True:
                near, far = self.server.accept()[0], socket.create_connection(self.target)
                for ends in ((near, far, False), (far, near, True)):
                    threading.Thread(target=self.carry, args=ends, daemon=True).start()

    def carry(self, source, target, is_reply):
        with source, suppress(OSError):
            while data := source.recv(1 << 16):
                if is_reply and self.mark and self.mark in data:
                    self.mark, self.cuts = None, self.cuts + 1
                    break
                target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)


def test_a_lost_reply_runs_nothing_twice(team):
    cutter = Cutter(team)
    with cutter.server, paddock.Client(cutter.url, team.key) as client:
        cutter.mark = b'"container"'
        with client.session(labels={"lost": "reply"}) as session:
            assert len(client.sessions(labels={"lost": "reply"})) == 1
            code = (
                f"open('log', 'a').write('cell '); print('one'); display(1)\n{AWAIT_GO}print('two')"
            )
            with session.stream(code) as cell:
                seen = [next(cell).text]
                cutter.mark = b"two"
                session.files.write("go", "")
                seen += [event.text for event in cell]
            assert sorted(seen) == ["1", "one\n", "two\n"]

            cutter.mark = b"exit_code"
            with pytest.raises(paddock.ConnectionLost):
                session.run_command("printf command >> log")
            assert session.files.read("log") == b"cell command"
    assert cutter.cuts == 3


def test_a_cell_outlasts_a_restart_and_a_limit_is_waited_out(team, session):
    with session.stream(f"print('one')\n{AWAIT_GO}print('two')") as cell:
        seen = next(cell).text
        team.stop()
        with (
            paddock.Client(team.url, team.key, retries=0) as hasty,
            pytest.raises(paddock.Unreachable, match="start paddockd"),
        ):
            hasty.health()
        team.start()
        session.files.write("go", "")
        assert seen + "".join(output.text for output in cell) == "one\ntwo\n"

    def make_room(response):
        if response.status_code == 429:
            first.end()

    options = {"event_hooks": {"response": [make_room]}}
    with paddock.Client(team.url, team.new_key("app")["key"], http_options=options) as app:
        first = app.session()
        with app.session():
            assert first.refresh().state == "ended"


def test_ctrl_c_and_a_cancelled_task_interrupt_the_cell(team, session, tmp_path):
    code = "open('began', 'w')\n" + AWAIT_GO

    def has_begun():
        return "began" in [entry.name for entry in session.files.list().entries]

    # A shell starts a background job, as these tests may be, with Ctrl-C ignored.
    program = "import paddock, signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    program += f"paddock.Client().get_session({session.id!r}).run({code!r})"
    running = python(team, program, tmp_path)
    eventually(has_begun)
    running.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in running.communicate()[0]
    assert session.run("import os; os.remove('began')").ok

    async def cancel():
        async with paddock.AsyncClient(team.url, team.key) as client:
            same = await client.get_session(session.id)
            task = asyncio.create_task(same.run(code))
            await asyncio.to_thread(eventually, has_begun)
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            (tmp_path / "up").write_bytes(PNG * 100_000)
            await same.files.download(await same.files.upload(tmp_path / "up"), tmp_path / "down")
            async with same.stream("print(1)") as cell:
                return [output.text async for output in cell]

    assert asyncio.run(cancel()) == ["1\n"]
    assert (tmp_path / "down").read_bytes() == PNG * 100_000


def test_a_cancel_scope_interrupts_the_cell_and_ends_the_session(team, session):
    async def cancel():
        async with paddock.AsyncClient(team.url, team.key) as client:
            same = await client.get_session(session.id)
            with anyio.CancelScope() as scope:
                async with await client.session() as own, same.stream(AWAIT_GO) as cell:
                    scope.cancel()
                    await cell.wait()
            assert (await own.refresh()).state == "ended"
            async with same.follow(cell.id) as followed:
                assert (await asyncio.wait_for(followed.wait(), 30)).status == "cancelled"

    asyncio.run(cancel())


def test_a_notebook_shows_results_and_runs_none_of_their_scripts(session, browser):
    script = "<img src=x onerror='top.document.title = 1'><script>top.document.title = 1</script>"
    execution = session.run(f"""
import matplotlib.pyplot as plt, pandas as pd
from IPython.display import HTML, SVG, Javascript, Markdown
script = {script!r}
print(script)
display(pd.DataFrame({{script: range(30)}}), HTML("<b>bold</b>" + script), Markdown(script))
display(Javascript("document.title = 1"))
display(SVG("<svg xmlns='http://www.w3.org/2000/svg' onload='document.title = 1'/>"))
plt.plot([1, 2]); plt.show()
1 / 0""")
    shown = DisplayFormatter().format
    page = browser.new_page()
    page.set_content(shown(execution)[0]["text/html"])
    assert page.title() == ""
    assert page.locator("th").first.inner_text() == script and page.locator("tr").count() == 21
    assert page.frame_locator("iframe").locator("b").inner_text() == "bold"
    assert page.locator("img").last.evaluate("image => image.naturalWidth") > 300
    assert all(text in page.inner_text("body") for text in (script, "30 rows", "ZeroDivisionError"))
    for result in execution.results:
        assert set(shown(result)[0]) == {"text/plain", "text/html"}
    assert "image/png" in shown(execution.charts[0])[0]
    figure = session.run("import plotly.express as px; px.bar(y=[1])").results[0]
    assert "application/vnd.plotly.v1+json" in shown(figure)[0]


def test_it_finds_the_key_as_agentctl_does(team, tmp_path):
    bare = {name: value for name, value in team.env.items() if not name.startswith("PADDOCK_")}
    bare |= {"XDG_CONFIG_HOME": str(tmp_path), "XDG_STATE_HOME": str(tmp_path / "state")}
    code = "import paddock; print(paddock.Client().whoami().tenant)"
    (tmp_path / "state/paddock").mkdir(parents=True)
    shutil.copy(team.state / "admin.key", tmp_path / "state/paddock")
    assert printed(team, code, tmp_path, env={**bare, "PADDOCK_URL": team.url}) == "admin\n"

    login = tmp_path / "paddock/login.json"
    login.parent.mkdir()
    login.write_text(json.dumps({"version": 1, "url": team.url, "key": team.new_key("app")["key"]}))
    assert printed(team, code, tmp_path, env=bare) == "app\n"
    elsewhere = "import paddock; paddock.Client('https://paddock.invalid')"
    assert "no usable key" in printed(team, elsewhere, tmp_path, env=bare)


def test_the_manual_s_examples_run(team, tmp_path):
    assert printed(team, snippet("Sessions", "python.md"), tmp_path) == "42\nNorth\nSouth\n"
    assert printed(team, snippet("Async", "python.md"), tmp_path) == "42\n42\n"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_installs_and_three_lines_reach_a_chart(team, tmp_path, source):
    def run(*command):
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)

    def pip(*arguments):
        run(
            sys.executable,
            "-m",
            "pip",
            *arguments,
            "--no-index",
            "--no-build-isolation",
            "--no-deps",
        )

    shutil.copytree(ROOT / "clients/python", tmp_path / "clients/python")
    if source == "wheel":
        pip("wheel", "./clients/python")
        (wanted,) = tmp_path.glob("paddock_sandbox-*.whl")
    else:
        run("git", "init")
        run("git", "add", ".")
        run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", ".")
        wanted = f"git+file://{tmp_path}#subdirectory=clients/python"
    pip("install", "--target", "site", wanted)

    lines = snippet("Python")
    assert lines in (ROOT / "clients/python/README.md").read_text()
    assert len([line for line in lines.splitlines() if line]) == 3
    assert printed(team, lines, tmp_path, path=tmp_path / "site") == ""
    assert (tmp_path / "chart.png").read_bytes().startswith(PNG)
    assert (tmp_path / "site/paddock/py.typed").exists()
