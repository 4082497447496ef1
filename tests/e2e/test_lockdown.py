"""Each guard, seen from inside a container and through the engine."""

import json
import socket
import textwrap

import pytest
from harness import docker, eventually, policy

MIB = 1 << 20
CGROUP_LIMITS = """
import json, os
def read(v2, v1):
    path = '/sys/fs/cgroup/' + (v2 if os.path.exists('/sys/fs/cgroup/cgroup.controllers') else v1)
    return int(open(path).read().split()[0])
memory = read('memory.max', 'memory/memory.limit_in_bytes')
print(json.dumps({
    'memory': memory,
    'swap': read('memory.swap.max', 'memory/memory.memsw.limit_in_bytes') % memory,
    'pids': read('pids.max', 'pids/pids.max'),
    'cpu_quota': read('cpu.max', 'cpu/cpu.cfs_quota_us'),
    'mounts': {path: os.statvfs(path).f_blocks * os.statvfs(path).f_frsize
               for path in ('/home/user', '/tmp', '/dev/shm')},
}))
"""


def errno_of(session, statement):
    """The name of the error number that the statement fails with, or "allowed"."""
    return session.printed(
        "import ctypes, errno, os, resource, socket\n"
        f"try:\n{textwrap.indent(statement, '    ')}\n    print('allowed')\n"
        "except OSError as error:\n    print(errno.errorcode[error.errno])"
    )


@pytest.mark.docker
def test_the_engine_has_every_guard_set(small):
    (container,) = json.loads(docker("inspect", small.container))
    host, config = container["HostConfig"], container["Config"]
    assert (host["NetworkMode"], config["NetworkDisabled"]) == ("none", True)
    assert (host["ReadonlyRootfs"], host["Privileged"], host["AutoRemove"]) == (True, False, True)
    assert (host["CapDrop"], host["CapAdd"]) == (["ALL"], None)
    assert host["SecurityOpt"] == ["no-new-privileges"]
    assert (host["Memory"], host["MemorySwap"]) == (256 * MIB, 256 * MIB)
    assert (host["NanoCpus"], host["PidsLimit"]) == (10**9, 64)
    assert (host["LogConfig"]["Type"], config["User"]) == ("none", "61000:61000")
    assert not host["PortBindings"]
    assert not any(mount["RW"] for mount in container["Mounts"])


def test_there_is_only_a_loopback_of_its_own(small):
    assert small.printed("import socket; print(socket.if_nameindex())") == "[(1, 'lo')]"
    assert small.printed("print(len(open('/proc/net/route').readlines()[1:]))") == "0"
    assert small.printed("print(socket.gethostbyname('localhost'))") == "127.0.0.1"
    with socket.create_server(("127.0.0.1", 0)) as ours:
        dial = f"socket.create_connection(('127.0.0.1', {ours.getsockname()[1]}), 5)"
        assert errno_of(small, dial) == "ECONNREFUSED"


def test_the_user_has_no_privilege(small):
    status = dict(line.split(":\t") for line in small.printed("!cat /proc/self/status").split("\n"))
    assert set(status["Uid"].split() + status["Gid"].split()) == {"61000"}
    assert {int(status[f"Cap{kind}"], 16) for kind in ("Inh", "Prm", "Eff", "Bnd", "Amb")} == {0}
    assert (status["NoNewPrivs"].strip(), status["Seccomp"].strip()) == ("1", "2")
    assert small.printed("!whoami; cat /proc/self/oom_score_adj").split() == ["user", "1000"]


def test_only_the_three_sized_mounts_can_be_written(small):
    assert "ro" in small.printed("!awk '$2 == \"/\" {print $4}' /proc/mounts").split(",")
    for path in ("/x", "/opt/paddock/x", "/var/tmp/x", "/etc/hosts", "/dev/x"):
        assert errno_of(small, f"open({path!r}, 'w')") in ("EROFS", "EACCES")
    for path in ("/home/user/x", "/tmp/x", "/dev/shm/x"):
        assert errno_of(small, f"open({path!r}, 'w')") == "allowed"


@pytest.mark.parametrize(
    ("fields", "memory", "workspace"),
    [({}, 400, 16), ({"memory_mb": 200}, 200, 16), ({"memory_mb": 80}, 80, 8)],
)
def test_each_cgroup_limit_is_the_policy_s(start_daemon, fields, memory, workspace):
    limits = "{memory: 400MiB, workspace: 16MiB, cpus: 0.5, pids: 33}"
    session = start_daemon({"exact": policy("{warm: 1}", limits=limits)}).open(**fields)
    seen = json.loads(session.printed(CGROUP_LIMITS))
    mounts = seen.pop("mounts")
    assert seen == {"memory": memory * MIB, "swap": 0, "pids": 33, "cpu_quota": 50000}
    assert (
        mounts["/home/user"] == workspace * MIB == session.describe()["limits"]["workspace_bytes"]
    )
    assert sum(mounts.values()) <= (memory - 64) * MIB


def test_user_code_cannot_reach_or_hinder_the_guest(small):
    attempts = {
        "open('/proc/1/mem', 'rb')": "EACCES",
        "open('/proc/1/fd/1', 'wb')": "EACCES",
        "open('/proc/1/oom_score_adj', 'w')": "EACCES",
        "resource.prlimit(1, resource.RLIMIT_NOFILE, (3, 3))": "EPERM",
        "os.setpriority(os.PRIO_PROCESS, 1, 19)": "EPERM",
        "os.setpriority(os.PRIO_USER, 0, 19)": "EPERM",
        "os.sched_setaffinity(1, {0})": "EPERM",
        "os.unshare(os.CLONE_NEWUSER)": "EPERM",
        "socket.socket(socket.AF_ALG, socket.SOCK_SEQPACKET)": "EPERM",
        "resource.prlimit(0, resource.RLIMIT_CORE, (0, 0))": "allowed",
    }
    assert {attempt: errno_of(small, attempt) for attempt in attempts} == attempts


@pytest.mark.parametrize(
    "code",
    [
        "for number in range(1, 65): os.kill(1, number)",
        "os.kill(-1, 9)",
        "os.kill(os.getppid(), 9); time.sleep(99)",
        "os.kill(os.getppid(), 19); os._exit(1)",
        "os.closerange(0, 4096)",
        "for fd in range(1, 4096):\n try: os.write(fd, b'\\xa7\\xff' * 999)\n except OSError: pass",
        "for _ in range(200):\n try: os.fork() or (os.setsid(), time.sleep(99), os._exit(0))\n"
        " except OSError: pass\ntime.sleep(99)",
    ],
)
def test_hostile_code_leaves_even_its_own_session_usable(small, code):
    small.put("kept", b"1")
    small.run(f"import os, time\n{code}", timeout_ms=1000)
    eventually(lambda: small.run("print(open('kept').read())")["stdout"] == "1\n", timeout=20)
    count = "import os; print(sum(p.isdigit() for p in os.listdir('/proc')))"
    eventually(lambda: int(small.printed(count)) < 8, "what was killed to be gone", timeout=20)


def test_datasets_are_read_only(start_daemon, tmp_path):
    (tmp_path / "sales.csv").write_text("a,b\n")
    tmp_path.chmod(0o777)
    datasets = f"[{{host: {tmp_path}, at: /home/user/datasets/sales}}]"
    session = start_daemon({"mounted": policy(datasets=datasets)}).open()
    assert session.describe()["datasets"] == ["/home/user/datasets/sales"]
    assert session.get("datasets/sales/sales.csv") == b"a,b\n"
    assert errno_of(session, "open('datasets/sales/new', 'w')") == "EROFS"
    assert errno_of(session, "open('own.txt', 'w')") == "allowed"


def test_the_guest_is_static_and_so_needs_nothing_of_the_host_that_built_it(small):
    """It is position-independent, and names no loader."""
    code = """
import struct
elf = open('/opt/paddock/bin/guest', 'rb').read()
(kind,), (table,) = struct.unpack_from('H', elf, 16), struct.unpack_from('Q', elf, 32)
size, count = struct.unpack_from('HH', elf, 54)
ET_DYN, PT_INTERP = 3, 3
segments = [struct.unpack_from('I', elf, table + n * size)[0] for n in range(count)]
print(kind == ET_DYN, PT_INTERP in segments)
"""
    assert small.printed(code) == "True False"
