"""/workspace, /mnt/data and the other conventional folders are part of the workspace."""

import asyncio
import shutil
import tempfile
from pathlib import Path

import pytest
from e2b import FileType, InvalidArgumentException
from harness import Daemon, eventually, policy, refusal
from lasting import fork, sleep

FOLDERS = ["/workspace", "/mnt/data", "/large_tool_results", "/conversation_history"]
LIMITS = "{memory: 256MiB, workspace: 32MiB}"
WRITE = f"for folder in {FOLDERS}:\n    open(folder + '/note', 'w').write(folder)"
READ = f"print(all(open(folder + '/note').read() == folder for folder in {FOLDERS}))"
# Each policy's datasets, and the conventional folders that can still be written.
DATASETS = {
    "at": (["/workspace", "/workspace/inner", "/mnt/data"], FOLDERS[2:]),
    "below": (["/workspace/in/sales", "/mnt/data/sales", "/large_tool_results/sales"], FOLDERS),
    "clashing": (["/mnt/data/data", "/mnt/data/x", "/home/user/x"], ["/workspace"]),
}


def mounting(host, places, **keys):
    datasets = ", ".join(f"{{host: {host}, at: {at}}}" for at in places)
    return policy(limits=LIMITS, datasets=f"[{datasets}]", **{"storage": "{keep: 1h}", **keys})


@pytest.fixture(scope="module")
def host():
    path = Path(tempfile.mkdtemp())
    (path / "inner").mkdir()
    (path / "sales.csv").write_text("a\n1\n")
    (path / "sales.csv").chmod(0o666)
    path.chmod(0o777)
    yield path
    shutil.rmtree(path)


@pytest.fixture(scope="module")
def own(tmp_path_factory, host):
    policies = {name: mounting(host, places) for name, (places, _) in DATASETS.items()}
    for kind in ("memory", "disk"):
        policies[kind] = policy(limits=LIMITS, storage=f"{{keep: 1h, workspace: {kind}}}")
    policies["below-disk"] = mounting(
        host, DATASETS["below"][0], storage="{keep: 1h, workspace: disk}"
    )
    daemon = Daemon(tmp_path_factory.mktemp("daemon"), policies, args=["--disk-floor", "64MiB"])
    try:
        yield daemon.start()
    finally:
        daemon.close()


def shell(session, command):
    done = session.http.post(f"{session.url}/commands", json={"command": command}).json()
    return done["stdout"] + done["stderr"]


@pytest.mark.parametrize("kind", ["memory", "disk"])
def test_they_are_saved_forked_and_counted(own, kind):
    with own.open(policy=kind) as session:
        assert len(session.run(WRITE)["files"]) == len(FOLDERS)
        with fork(session)[0] as copy:
            assert copy.printed(READ) == "True"
        sleep(session)
        assert session.printed(READ) == "True"

        half = "open('{}/half', 'wb').write(bytes(20 << 20))"
        assert session.run(half.format("/workspace"))["status"] == "ok"
        assert "limits.workspace" in session.run(half.format("/mnt/data"))["error"]["value"]


def test_they_come_back_when_removed_and_a_wake_keeps_what_replaced_them(small):
    for use in (
        lambda: small.printed(WRITE),
        lambda: small.put("/workspace/a", b""),
        lambda: shell(small, "touch /workspace/a"),
    ):
        shell(small, "rm -rf ~/.[a-z]*")
        use()
        assert shell(small, "ls /workspace") in ("a\n", "note\n")
    assert "is a link" in small.run("import shutil; shutil.rmtree('/workspace')")["error"]["value"]
    shell(small, "rm -r ~/.workspace; mkdir ~/mine; ln -s mine ~/.workspace; touch /workspace/b")
    sleep(small)
    assert shell(small, "ls ~/mine") == "b\n"


def test_the_file_routes_take_them(small):
    def listed(path=""):
        entries = small.http.get(f"{small.url}/files/{path}").raise_for_status().json()["entries"]
        return sorted(entry["name"] for entry in entries)

    assert listed() == listed("%2Fmnt/data") == ["data"]
    small.put("/workspace/in/a.txt", b"a")
    small.put("/mnt/data/b.txt", b"b")
    assert (small.get(".workspace/in/a.txt"), small.get("b.txt")) == (b"a", b"b")
    assert listed("%2Fworkspace") == ["in"]
    assert listed() == [".workspace", "b.txt", "data"]

    shell(small, "ln -s /etc /workspace/out")
    for path in ("/workspace/out/passwd", "/workspaces/a", "/mnt/a"):
        assert "outside the workspace" in refusal(small.http.get(small.file_url(path)), 400)


def test_agentctl_fetches_from_them(agentctl, tmp_path):
    code = "mkdir workspace; for f in /workspace/a /mnt/data/b workspace/a; do echo $f >$f; done"
    run = ["run", "-p", "small", "-l", "bash", "-c", code, "--out", "got"]
    assert agentctl(*run, "--fetch", "/workspace/a", "--fetch", "/mnt/data/b").returncode == 0
    got = {str(path.relative_to(tmp_path)): path for path in tmp_path.rglob("[ab]*")}
    assert {name: path.read_text().strip() for name, path in got.items()} == {
        "got/workspace/a": "/workspace/a",
        "got/workspace/a-2": "workspace/a",
        "got/b": "/mnt/data/b",
    }


def test_tools_see_folders_and_not_links(small):
    shell(small, "seq 9999 >/workspace/a; ln -s data ~/link")
    assert shell(small, "find /workspace /mnt/data -name a") == (
        "/workspace/a\n/mnt/data/.workspace/a\n"
    )
    assert shell(small, "ls -la -- /workspace").endswith(" a\n")
    assert shell(small, "du -s /workspace") == "48\t/workspace\n"
    assert shell(small, "cp -r /workspace /tmp/copy; rm /workspace/a; ls /tmp/copy") == "a\n"
    assert shell(small, "ls -l link").endswith("link -> data\n")
    assert shell(small, "ls missing").startswith("ls: cannot access")


def test_a_write_elsewhere_says_where_to_write(small, sandbox):
    for language, code in [
        ("python", "open('/report.md', 'w')"),
        ("javascript", "require('fs').writeFileSync('/mnt/report.md', '')"),
    ]:
        assert "/workspace" in small.run(code, language=language)["error"]["traceback"]
    for call in (
        lambda: sandbox.files.write("/report.md", "x"),
        lambda: sandbox.files.write("/reports/a.md", "x"),
        lambda: sandbox.files.make_dir("/reports"),
    ):
        with pytest.raises(InvalidArgumentException, match=r"Read-only.*/workspace"):
            call()
    with pytest.raises(InvalidArgumentException, match="cannot be removed"):
        sandbox.files.remove("/workspace")
    with pytest.raises(InvalidArgumentException, match="Permission denied"):
        sandbox.files.get_info("/root/a")


@pytest.mark.parametrize("folder", FOLDERS[:2])
def test_e2b_s_file_calls(sandbox, folder):
    assert sandbox.files.get_info(folder).type == FileType.DIR
    assert not sandbox.files.make_dir(folder)
    watcher = sandbox.files.watch_dir(folder)
    assert sandbox.files.write(f"{folder}/e.txt", "e").path == f"{folder}/e.txt"
    assert eventually(watcher.get_new_events)[0].name == "e.txt"
    watcher.stop()
    assert f"{folder}/e.txt" in [entry.path for entry in sandbox.files.list(folder)]
    sandbox.files.rename(f"{folder}/e.txt", "/large_tool_results/e.txt")
    assert sandbox.commands.run("cat /large_tool_results/e.txt", cwd=folder).stdout == "e"


@pytest.mark.parametrize("name", [*DATASETS, "below-disk"])
def test_a_dataset_wins_and_stays_read_only(own, host, name):
    places, writable = DATASETS[name.removesuffix("-disk")]

    def check(session):
        for at in places:
            assert shell(session, f"ls {at}; cat {at}/sales.csv") == "inner\nsales.csv\na\n1\n"
            said = shell(session, f"touch {at}/new; echo >{at}/sales.csv")
            assert said.count("Read-only file system") == 2
        for folder in [*writable, "/home/user/data"]:
            assert shell(session, f"echo -n . >>{folder}/log") == ""
        assert shell(session, "touch /mnt/new") != ""

    with own.open(policy=name) as session:
        check(session)
        sleep(session)
        check(session)
        assert shell(session, f"cat {writable[0]}/log") == ".."
    assert sorted(path.name for path in host.iterdir()) == ["inner", "sales.csv"]


def test_a_wake_says_when_a_saved_folder_hides_a_dataset(own):
    with own.open(policy="below") as session:
        shell(session, "rm /workspace/in; mkdir /workspace/in; touch /workspace/in/mine")
        sleep(session)
        (notice,) = session.run("1")["notices"]
        assert "hides a dataset" in notice and shell(session, "ls /workspace/in") == "mine\n"
        shell(session, "rm -r /workspace/in")
        assert shell(session, "ls /workspace/in") == "sales\n"


@pytest.mark.parametrize("name", ["memory", "below"])
def test_each_case_of_a_program_has_them_empty(own, name):
    code = f"""
import os
print([folder for folder in {FOLDERS} if os.path.exists(folder + '/note')])
print(os.path.exists('/workspace/in/sales/sales.csv'), open('/workspace/given').read())
{WRITE}
os.system('rm -rf ~/.workspace')
"""
    body = {"code": code, "policy": name, "files": {"/workspace/given": "x"}, "cases": [{}, {}]}
    results = own.http.post("/api/v1/programs", json=body).raise_for_status().json()["results"]
    assert [result["stdout"] for result in results] == [f"[]\n{name == 'below'} x\n"] * 2


@pytest.mark.parametrize("kind", ["e2b", "e2b_code_interpreter"])
def test_the_openai_agents_sdk_restores_its_own_copy_of_workspace(e2b_daemon, tmp_path, kind):
    from agents.extensions.sandbox import E2BSandboxClient, E2BSandboxClientOptions
    from agents.sandbox import LocalSnapshotSpec

    async def main():
        client = E2BSandboxClient()
        options = E2BSandboxClientOptions(kind, template="small", on_timeout="kill")
        first = await client.create(options=options, snapshot=LocalSnapshotSpec(base_path=tmp_path))
        async with first:
            await first.exec("mkdir in; echo kept >in/a; echo home >~/own")
            listed = await first.ls("/workspace")
            assert [entry.path for entry in listed] == ["/workspace/in"]
        async with await client.resume(first.state) as second:
            assert (await second.exec("cat in/a; ls ~")).stdout == b"kept\ndata\n"

    asyncio.run(main())
