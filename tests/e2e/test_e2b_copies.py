"""Forks, snapshots and a pause without memory, through the stock SDK."""

import e2b
import httpx
import pytest
from e2b_code_interpreter import Sandbox
from e2b_fixtures import access_headers
from harness import eventually


def state_of(sandbox):
    return Sandbox.get_info(sandbox.sandbox_id).state.value


def test_fork(e2b_daemon):
    with Sandbox.create(metadata={"job": "fork"}, envs={"TEAM": "finance"}) as original:
        original.run_code("x = [1]")
        original.files.write("a.txt", "one")
        original.commands.run("sleep 500", background=True)
        copies = original.fork(count=2, timeout=120)
        for number, copy in enumerate(copies):
            with copy:
                ran = copy.run_code(f"x.append({number}); x")
                assert (ran.text, "sleep 500" in "".join(ran.logs.stderr)) == (
                    f"[1, {number}]",
                    True,
                )
                assert copy.commands.run("cat a.txt; echo $TEAM").stdout == "onefinance\n"
                assert (copy.commands.list(), copy.get_info().metadata) == ([], {"job": "fork"})
                theirs = {**access_headers(original), "E2b-Sandbox-Id": copy.sandbox_id}
                assert httpx.get(f"{e2b_daemon.url}/health", headers=theirs).status_code == 401
        assert (original.run_code("x").text, len(original.commands.list())) == ("[1]", 1)


def test_snapshots(e2b_daemon):
    with Sandbox.create() as original:
        original.run_code("x = 1; open('a.txt', 'w').write('one')")
        snapshot = original.create_snapshot(name="prepared")
        assert snapshot.names == ["prepared"]
        assert original.list_snapshots().next_items() == [snapshot]
    for template in (snapshot.snapshot_id, "prepared"):
        with Sandbox.create(template, envs={"NEW": "yes"}) as started:
            assert started.run_code("import os; x, os.environ['NEW']").text == "(1, 'yes')"
            assert started.files.read("a.txt") == "one"
    assert Sandbox.delete_snapshot(snapshot.snapshot_id)
    assert not Sandbox.delete_snapshot(snapshot.snapshot_id)


def test_a_pause_without_memory_frees_the_container(e2b_daemon):
    with Sandbox.create(metadata={"job": "dropped"}) as sandbox:
        sandbox.run_code("x = 1; open('a.txt', 'w').write('one')")
        assert sandbox.pause(mode="filesystem")
        assert not sandbox.pause(mode="filesystem")
        native = e2b_daemon.http.get(f"/api/v1/sessions/{sandbox.sandbox_id}").json()
        assert (native["state"], native["container"]) == ("asleep", "")
        assert (state_of(sandbox), sandbox.is_running()) == ("paused", False)
        query = e2b.SandboxQuery(metadata={"job": "dropped"}, state=[e2b.SandboxState.PAUSED])
        assert len(Sandbox.list(query).next_items()) == 1
        sandbox.get_metrics()
        with pytest.raises(e2b.SandboxException, match="paused"):
            sandbox.files.read("a.txt")

        again = Sandbox.connect(sandbox.sandbox_id, timeout=200)
        assert (again.files.read("a.txt"), sandbox.run_code("x").text) == ("one", "1")


def test_it_can_pause_so_at_its_timeout(e2b_daemon):
    lifecycle = {"on_timeout": {"action": "pause", "mode": "filesystem"}}
    with Sandbox.create(timeout=4, lifecycle=lifecycle) as sandbox:
        sandbox.files.write("a.txt", "one")
        eventually(lambda: state_of(sandbox) == "paused", "it to pause")
        assert (
            e2b_daemon.http.get(f"/api/v1/sessions/{sandbox.sandbox_id}").json()["state"]
            == "asleep"
        )
        assert sandbox.connect().files.read("a.txt") == "one"
