"""A dataset is read-only even where it holds a socket or a FIFO of a program on the host."""

import ctypes
import json
import os
import shutil
import socket
import tempfile
from pathlib import Path

import pytest
from harness import policy, refusal

LANDLOCK = ctypes.CDLL(None).syscall(444, None, 0, 1)  # the kernel's version of it, or -1
IN_WORKSPACE, OUTSIDE = "/home/user/datasets/db", "/data"
ATTEMPT = """
import os, socket
def attempt(kind, path):
    try:
        if kind == "fifo":
            os.write(os.open(path, os.O_WRONLY | os.O_NONBLOCK), b"DROP TABLE")
        elif kind == "datagram":
            socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b"DROP TABLE", path)
        else:
            socket.socket(socket.AF_UNIX).connect(path)
    except PermissionError:
        return "denied"
    return "written"
"""


class Folder:
    """A dataset on the host, with programs that listen in it."""

    def __init__(self):
        self.path = Path(tempfile.mkdtemp())  # short enough for a socket's path
        self.path.chmod(0o755)
        (self.path / "run/deep").mkdir(parents=True)
        (self.path / "sales.csv").write_text("1")
        self.descriptors = []

    def listen(self, kind, name, mode=0o777):
        path = self.path / name
        if kind == "fifo":
            os.mkfifo(path)
            self.descriptors.append(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
        elif kind == "datagram":
            server = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
            server.bind(str(path))
            self.descriptors.append(server.detach())
        else:
            self.descriptors.append(socket.create_server(str(path), family=socket.AF_UNIX).detach())
        path.chmod(mode)

    def policies(self, at, inside=""):
        return {"db": policy(datasets=f"[{{host: {self.path / inside}, at: {at}}}]")}


@pytest.fixture
def folder():
    made = Folder()
    yield made
    for descriptor in made.descriptors:
        os.close(descriptor)
    shutil.rmtree(made.path)


def linux_denies(kind, at):
    """The table in docs/policies.md."""
    return (LANDLOCK >= 2 and at == OUTSIDE) if kind == "fifo" else LANDLOCK >= 9


def attempt(session, kind, path):
    return session.printed(f"{ATTEMPT}\nprint(attempt({kind!r}, {path!r}))")


@pytest.mark.parametrize(
    ("kind", "at", "inside"),
    [
        ("stream", IN_WORKSPACE, ""),
        ("stream", OUTSIDE, "run/deep/db"),
        ("fifo", IN_WORKSPACE, ""),
        ("fifo", OUTSIDE, ""),
    ],
)
def test_one_that_is_there_at_the_start_is_denied_or_refused(
    folder, start_daemon, kind, at, inside
):
    daemon = start_daemon(folder.policies(at, inside), ready=False)
    folder.listen(kind, "run/deep/db")  # after the policy has loaded
    path = at if inside else f"{at}/run/deep/db"
    if linux_denies(kind, at):
        assert attempt(daemon.open(), kind, path) == "denied"
    else:
        said = refusal(daemon.http.post("/api/v1/sessions"), 503)
        assert f"{path} is a " in said and "move it out of the dataset" in said
        (folder.path / "run/deep/db").chmod(0o755)
        daemon.http.post("/api/v1/admin/reload").raise_for_status()
        assert attempt(daemon.open(), kind, path) == "denied"


@pytest.mark.parametrize("at", [IN_WORKSPACE, OUTSIDE])
def test_one_that_is_made_during_a_session(folder, start_daemon, at):
    session = start_daemon(folder.policies(at)).open()
    for kind in ("stream", "datagram", "fifo"):
        folder.listen(kind, f"run/{kind}")
        session.printed(f"import os; os.symlink('{at}/run/{kind}', '/tmp/{kind}')")
        outcomes = {attempt(session, kind, f"{parent}/{kind}") for parent in (f"{at}/run", "/tmp")}
        assert outcomes == {"denied" if linux_denies(kind, at) else "written"}, kind


def test_the_sandbox_keeps_its_own_sockets_fifos_and_files(folder, start_daemon):
    folder.listen("stream", "private", mode=0o700)
    session = start_daemon(folder.policies(OUTSIDE), snapshots=True).open()
    cell = """
import multiprocessing, os, pty, subprocess
with multiprocessing.Manager() as manager:
    print(manager.list([open("/data/sales.csv").read()]))
pty.openpty()
os.makedirs("a/b"); os.mkfifo("a/b/pipe"); os.rename("a/b/pipe", "pipe")
subprocess.run("echo 2 >pipe & cat pipe >/dev/stdout; : >/dev/shm/x >/tmp/x >/dev/null", shell=True)
"""
    done = session.run(cell)
    assert (done["stdout"].split(), done["stderr"], done["error"]) == (["['1']", "2"], "", None)


def test_doctor_names_a_dataset_that_cannot_be_read_or_searched(folder, start_daemon, agentctl):
    (folder.path / "run/deep").chmod(0o711)
    (folder.path / "closed").mkdir(mode=0o700)
    datasets = (
        f"[{{host: {folder.path}/run, at: /data}}, {{host: {folder.path}/closed, at: /mnt/c}}]"
    )
    daemon = start_daemon({"db": policy(datasets=datasets, limits="{memory: 128MiB}")})
    done = agentctl("doctor", "--deep", "--json", "--policies", daemon.policies, env=daemon.env)
    [found] = [each for each in json.loads(done.stdout)["checks"] if each["check"] == "datasets"]
    assert found["status"] == "note"
    assert "/data/deep cannot be listed" in found["message"]
    assert "cannot read /mnt/c" in found["message"]
