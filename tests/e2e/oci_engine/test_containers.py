"""What the OCI engine leaves on its host, and what it refuses."""

import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import oci
import pytest
from harness import BIN, Daemon, eventually, policy, refusal

DISK = {"storage": "{workspace: disk}", "limits": "{memory: 512MiB, workspace: 64MiB}"}


def traces(container):
    folders = [oci.ROOT / shelf / container for shelf in ("containers", "volumes")]
    return [*filter(os.path.exists, folders), *oci.cgroups(container), *oci.monitors(container)]


def complaint(command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, **options)
    assert done.returncode != 0
    return done.stderr


@pytest.mark.parametrize("runtime", ["crun", "runc"])
def test_a_session_outlives_the_daemon_and_then_leaves_nothing(start_daemon, tmp_path, runtime):
    daemon = start_daemon({"disk": policy(runtime=runtime, **DISK)})
    session = daemon.open()
    session.printed(f"import os; x = 7; os.symlink({str(tmp_path)!r}, 'link')")
    (tmp_path / "kept").touch()
    assert len(traces(session.container)) >= 4
    daemon.kill()
    daemon.start()
    assert session.printed("print(x)") == "7"
    deep = "for _ in range(3000): os.mkdir('dd'); os.chdir('dd')\nprint('made')"
    assert session.run(deep)["stdout"] == "made\n"
    session.end()
    eventually(lambda: not traces(session.container))
    assert (tmp_path / "kept").exists()


def test_nothing_leaks_when_the_daemon_is_killed_among_starts(start_daemon):
    daemon = start_daemon({"busy": policy("{warm: 2, max: 64}", **DISK)})
    seen = set()

    def run(_):
        with suppress(httpx.HTTPError):
            daemon.http.post("/api/v1/run", json={"code": "1"})

    for delay in (0.01, 0.05, 0.2, 0.5):
        with ThreadPoolExecutor(8) as threads:
            threads.map(run, range(16))
            time.sleep(delay)
            daemon.kill()
        seen |= daemon.containers()
        daemon.start()
    daemon.write_policy("busy", policy())
    daemon.http.post("/api/v1/admin/reload").raise_for_status()
    assert len(seen) > 4
    eventually(lambda: not daemon.containers() and not daemon.volumes(), timeout=120)
    eventually(lambda: not any(map(traces, seen)), "every trace to go", timeout=120)


def test_with_no_daemon_a_container_that_ends_is_cleared_up_and_later_explained(start_daemon):
    daemon = start_daemon({"disk": policy(**DISK)})
    session = daemon.open()
    daemon.kill()
    os.kill(oci.guest_pid(session.container), signal.SIGKILL)
    eventually(lambda: traces(session.container) == [oci.ROOT / "containers" / session.container])
    daemon.start()
    assert "killed or removed from outside" in refusal(session.submit("1"), 410)
    eventually(lambda: not traces(session.container))


def test_a_container_whose_monitor_was_killed_is_still_removed(start_daemon):
    daemon = start_daemon({"disk": policy(**DISK)})
    session = daemon.open()
    (monitor,) = oci.monitors(session.container)
    os.kill(monitor, signal.SIGKILL)
    assert session.printed("print(1)") == "1"
    daemon.stop()
    daemon.start()
    assert "its container is gone" in refusal(session.submit("1"), 410)
    eventually(lambda: not traces(session.container))


@pytest.mark.parametrize("runtime", ["crun", "runc"])
def test_a_dataset_s_mount_point_is_in_no_other_sandbox(start_daemon, tmp_path, runtime):
    (tmp_path / "a, b: c").mkdir(0o755)
    (tmp_path / "a, b: c/sales.csv").write_text("a,b\n")
    datasets = f"[{{host: '{tmp_path}/a, b: c', at: /data/secret}}]"
    daemon = start_daemon({"with": policy(datasets=datasets, runtime=runtime), "bare": policy()})
    assert daemon.open(policy="with").printed("!cat /data/secret/sales.csv") == "a,b"
    assert "data" not in daemon.open(policy="bare").printed("!ls /").split()


def test_the_runtime_s_own_words_explain_a_failed_start(start_daemon, tmp_path):
    (tmp_path / "file").touch()
    datasets = f"[{{host: {tmp_path}/file, at: /data}}, {{host: {tmp_path}, at: /data/below}}]"
    daemon = start_daemon({"with": policy(datasets=datasets)})
    assert "Not a directory" in refusal(daemon.http.post("/api/v1/sessions", json={}), 503)


def test_a_dataset_that_has_gone_is_named(start_daemon, tmp_path):
    (tmp_path / "gone").mkdir()
    daemon = start_daemon({"with": policy(datasets=f"[{{host: {tmp_path}/gone, at: /data}}]")})
    (tmp_path / "gone").rmdir()
    message = refusal(daemon.http.post("/api/v1/sessions", json={}), 503)
    assert f"{tmp_path}/gone" in message and "No such file" in message
    assert "policy's datasets" in message


def test_doctor_proves_every_guard(agentctl):
    done = agentctl("doctor", "--deep", "--policy", "compute")
    assert done.returncode == 0, done.stdout
    assert all(f"ok      {check} " in done.stdout for check in ("privileges", "memory", "cpu"))


def test_another_runtime_is_refused(start_daemon):
    daemon = start_daemon({"gvisor": policy(runtime="runsc")}, ready=False)
    problem = eventually(lambda: daemon.pool("gvisor")["problem"])
    assert 'no runtime "runsc", only crun and runc' in problem


def test_each_lack_at_the_start_is_named(tmp_path):
    command = Daemon(tmp_path, {"bare": policy()}).command()
    assert "install the package crun" in complaint(command, env={"PATH": str(tmp_path)})
    assert "--oci-cgroup must name a cgroup" in complaint([*command, "--oci-cgroup=/absent/below"])
    prefixed = complaint([*command, "--oci-cgroup=/sys/fs/cgroup/paddock"])
    assert "such as /paddock" in prefixed and "leave that out" in prefixed
    assert "must be root" in complaint(["unshare", "--map-user=1000", *command])
    assert "use --engine oci" in complaint([BIN / "paddockd", "--oci-root", tmp_path])
    (tmp_path / "format").write_text("paddock-oci 2\n")
    assert "format 2, which a newer Paddock wrote" in complaint([*command, "--oci-root", tmp_path])


@pytest.mark.parametrize("name", ["volumes/pgdata/rows", "format"])
def test_a_folder_that_is_in_other_use_is_refused_as_the_root(tmp_path, name):
    theirs = tmp_path / "project" / name
    theirs.parent.mkdir(parents=True)
    theirs.write_text("1\n")
    before = sorted((tmp_path / "project").rglob("*"))
    command = Daemon(tmp_path, {"bare": policy()}).command()
    assert "a new or empty folder" in complaint([*command, "--oci-root", tmp_path / "project"])
    assert sorted((tmp_path / "project").rglob("*")) == before and theirs.read_text() == "1\n"
