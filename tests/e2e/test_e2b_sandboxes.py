"""A sandbox's life, through the stock SDK."""

import datetime
import uuid

import e2b
import pytest
from e2b import SandboxException, SandboxNotFoundException, SandboxQuery, SandboxState
from e2b_code_interpreter import Sandbox
from e2b_fixtures import point_at
from harness import eventually

pytestmark = pytest.mark.usefixtures("e2b_daemon")


def seconds_left(sandbox):
    now = datetime.datetime.now(datetime.UTC)
    return (sandbox.get_info().end_at - now).total_seconds()


def test_create_info_timeouts_and_kill(daemon):
    sandbox = e2b.Sandbox.create(metadata={"who": "é & co"}, memory_mb=1800, cpu_count=1)
    info = sandbox.get_info()
    assert (info.template_id, info.state) == ("base", SandboxState.RUNNING)
    assert (info.metadata, info.memory_mb, info.cpu_count) == ({"who": "é & co"}, 1800, 1)
    native = daemon.http.get(f"/api/v1/sessions/{sandbox.sandbox_id}").json()
    assert (native["policy"], native["idle_expires_at"]) == ("analysis", None)
    assert 200 < seconds_left(sandbox) <= 300

    e2b.Sandbox.connect(sandbox.sandbox_id, timeout=10)
    assert sandbox.get_info().end_at == info.end_at
    assert e2b.Sandbox.connect(sandbox.sandbox_id, timeout=3000).is_running()
    assert seconds_left(sandbox) > 2000
    sandbox.set_timeout(100)
    assert seconds_left(sandbox) <= 100
    with pytest.raises(SandboxException, match="lifetime of"):
        sandbox.set_timeout(10**6)

    assert sandbox.kill() and not sandbox.kill() and not sandbox.is_running()
    for call in (sandbox.get_info, sandbox.connect, sandbox.pause, sandbox.get_metrics):
        with pytest.raises(SandboxNotFoundException):
            call()
    for call in (sandbox.files.read, sandbox.files.list, sandbox.commands.run):
        with pytest.raises(e2b.SandboxNotRunningException, match="deleted on request"):
            call("x")
    assert not e2b.Sandbox.kill("no-such-sandbox")


def test_a_sandbox_ends_at_its_timeout():
    sandbox = Sandbox.create("small", timeout=1)
    eventually(lambda: not sandbox.is_running())
    with pytest.raises(e2b.TimeoutException, match="time to live"):
        sandbox.run_code("1")


def test_an_idempotency_key_gives_one_sandbox():
    key = str(uuid.uuid4())
    with Sandbox.create("small", idempotency_key=key) as first:
        assert Sandbox.create("small", idempotency_key=key).sandbox_id == first.sandbox_id


def test_list_filters_orders_and_pages(session):
    batch = {"batch": f"{uuid.uuid4()} a&b=50%+é"}

    def listed(limit=None, order=None, **query):
        pages = Sandbox.list(SandboxQuery(**query), limit=limit, order=order)
        found = []
        while pages.has_next:
            found.append([info.sandbox_id for info in pages.next_items()])
        return found

    with Sandbox.create("small", metadata=batch) as a, Sandbox.create(metadata=batch) as b:
        old, new = a.sandbox_id, b.sandbox_id
        a.pause()
        assert listed(metadata=batch) == [[new, old]]
        assert listed(metadata=batch, limit=1) == [[new], [old]]
        assert listed(metadata=batch, limit=1, order="asc") == [[old], [new]]
        assert listed(metadata=batch, state=[SandboxState.PAUSED]) == [[old]]
        assert listed(metadata=batch, state=[SandboxState.RUNNING]) == [[new]]
        assert listed(metadata=batch, template="small") == [[old]]
        assert listed(metadata=batch, started_after=b.get_info().started_at) == [[new]]
        assert session.id not in listed()[0]
    assert listed(metadata=batch) == [[]]


def test_pause_keeps_variables_and_processes():
    with Sandbox.create("small") as sandbox:
        sandbox.run_code("x = 41")
        command = sandbox.commands.run("sleep 600", background=True)
        assert sandbox.pause() and not sandbox.pause() and not sandbox.is_running()
        assert sandbox.get_info().state == SandboxState.PAUSED
        with pytest.raises(e2b.TimeoutException, match="paused; connect"):
            sandbox.run_code("x")
        assert sandbox.connect().run_code("x + 1").text == "42"
        assert [process.pid for process in sandbox.commands.list()] == [command.pid]

        sandbox.pause()
        sandbox.set_paused_retention(1)
        eventually(lambda: sandbox.sandbox_id not in {s.sandbox_id for s in all_sandboxes()})


def all_sandboxes():
    return Sandbox.list().next_items()


def test_auto_pause_and_auto_resume():
    lifecycle = {"on_timeout": "pause", "auto_resume": True}
    with Sandbox.create("small", lifecycle=lifecycle) as sandbox:
        sandbox.run_code("x = 1")
        sandbox.set_timeout(0)
        eventually(lambda: sandbox.get_info().state == SandboxState.PAUSED)
        assert sandbox.run_code("x").text == "1"
        assert sandbox.get_info().lifecycle.items() >= lifecycle.items()


def test_metrics_are_measured():
    with Sandbox.create("small") as sandbox:
        sandbox.files.write("big", bytes(8 << 20))
        sandbox.commands.run("while :; do :; done", background=True)
        (sample,) = sandbox.get_metrics()
        assert (sample.mem_total, sample.disk_total) == (256 << 20, 32 << 20)
        assert sample.mem_used > sample.disk_used >= 8 << 20
        eventually(lambda: sandbox.get_metrics()[-1].cpu_used_pct > 0)
        assert sandbox.get_metrics(start=sample.timestamp, end=sample.timestamp)[0] == sample
        assert sandbox.get_metrics(end=sample.timestamp - datetime.timedelta(hours=1)) == []


def test_options_that_only_tighten_work():
    network = {"deny_out": [e2b.ALL_TRAFFIC], "allow_public_traffic": False}
    with Sandbox.create("small", allow_internet_access=False, network=network, secure=True) as box:
        box.update_network({"allow_internet_access": False})
        assert box.get_info().allow_internet_access is False
        assert box.get_host(8000).endswith("paddock-exposes-no-ports.invalid")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"allow_internet_access": True}, "no network"),
        (
            {"network": {"allow_out": ["example.invalid"], "deny_out": [e2b.ALL_TRAFFIC]}},
            "allowOut",
        ),
        ({"network": {"allow_public_traffic": True}}, "exposes no port"),
        ({"template": "base", "mcp": {"duckduckgo": {}}}, "root and the internet"),
        ({"volume_mounts": {"/data": "shared"}}, "datasets"),
        ({"template": "my-template"}, "a template is a Paddock policy.*analysis"),
        ({"cpu_count": 8}, "cpuCount must be a whole number from 1 to 1"),
        ({"memory_mb": 64000}, "2 ?GiB"),
        ({"timeout": 10**6}, "lifetime"),
    ],
)
def test_what_is_ruled_out_is_refused_at_create(options, message):
    with pytest.raises(SandboxException, match=message):
        Sandbox.create(**options)


def test_what_is_ruled_out_is_refused_later(sandbox):
    template = e2b.Template().from_base_image()
    for call, message in [
        (lambda: sandbox.commands.run("id", user="root"), "no root"),
        (lambda: sandbox.files.write("a", "b", user="root"), "no root"),
        (lambda: sandbox.files.list(".", user="root"), "no root"),
        (lambda: sandbox.run_code("1", language="java"), "python, bash and javascript"),
        (lambda: sandbox.create_code_context(language="r"), "python, bash and javascript"),
        (lambda: sandbox.update_network({"allow_internet_access": True}), "no network"),
        (lambda: e2b.Template.build(template, "mine"), "agentctl image build"),
        (lambda: e2b.Volume.create("shared"), "no volumes"),
        (lambda: e2b.Secret.create("name", "value"), "no secrets"),
    ]:
        with pytest.raises(Exception, match=message):
            call()
    assert sandbox.commands.run("whoami", user="user").stdout == "user\n"


@pytest.mark.parametrize(
    ("template", "headers"),
    [
        ("base", {"lang": "python", "package_version": "2.6.4"}),
        ("base", {"User-Agent": "e2b-js-sdk/1.13.2"}),
        ("code-interpreter-v1", {"lang": "python", "package_version": "2.25.0"}),
    ],
)
def test_an_old_sdk_is_told_what_to_install(daemon, template, headers):
    response = daemon.http.post("/sandboxes", json={"templateID": template}, headers=headers)
    assert response.status_code == 400
    assert "install e2b>=2.26.0" in response.json()["message"]


def test_an_older_sdk_s_defaults_work(daemon):
    defaults = {"templateID": "small", "allow_internet_access": True, "secure": True}
    made = daemon.http.post("/sandboxes", json=defaults, headers={"package_version": "2.26.0"})
    assert (made.status_code, made.json()["allowInternetAccess"]) == (201, False)
    assert Sandbox.kill(made.json()["sandboxID"])


def test_a_sandbox_survives_a_daemon_restart(start_daemon, monkeypatch):
    private = start_daemon()
    point_at(monkeypatch, private)
    sandbox = Sandbox.create(timeout=600, metadata={"a": "b"}, envs={"KEPT": "yes"})
    context = sandbox.create_code_context()
    sandbox.run_code("x = 41", context=context)
    sandbox.files.make_dir("out")
    watcher = sandbox.files.watch_dir("out")
    sandbox.files.write("out/a.txt", "kept")
    url, info = sandbox.download_url("out/a.txt"), sandbox.get_info()
    command = sandbox.commands.run("read line; echo $KEPT $line", background=True, stdin=True)

    private.kill()
    private.start()

    assert sandbox.get_info() == info
    assert sandbox.run_code("x + 1", context=context).text == "42"
    assert private.client(None).get(url).text == "kept"
    assert {event.name for event in watcher.get_new_events()} == {"a.txt"}
    again = sandbox.commands.connect(command.pid)
    again.send_stdin("indeed\n")
    assert again.wait().stdout == "yes indeed\n"
