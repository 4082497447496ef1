"""What `agentctl doctor --deep` runs inside a sandbox.

A probe prints its evidence, or raises AssertionError, or NotImplementedError if it cannot tell.
Each is bounded, so that it does no harm where a limit is missing, and none opens a connection.
"""

import ctypes
import errno
import math
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

Session = dict[str, Any]
MIB = 1 << 20
MARK = Path("/home/user/left-by-doctor")
PR_GET_SECCOMP, PR_GET_NO_NEW_PRIVS, CLONE_NEWUSER = 21, 39, 0x10000000
SYSLOG_ACTION_READ_ALL = 3
SYS_LANDLOCK_CREATE_RULESET, LANDLOCK_WITH_SOCKETS = 444, 9
MOST_SEARCHED = 100_000  # of a dataset's entries, by a guest as it starts


def user(session: Session) -> None:
    assert 0 not in (*os.getresuid(), *os.getresgid()), "the code runs as root"
    lines = Path("/proc/self/status").read_text().splitlines()
    held = [line for line in lines if line.startswith("Cap") and int(line.split()[1], 16)]
    assert not held, f"the code has capabilities: {held}"
    print(f"the code runs as uid {os.getuid()}, with no capabilities")


def privileges(session: Session) -> None:
    libc = ctypes.CDLL(None)
    assert libc.prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1, "no-new-privileges is off"
    assert libc.prctl(PR_GET_SECCOMP, 0, 0, 0, 0) == 2, "no seccomp filter is in force"
    # In a new process, since one with threads is refused for that reason alone.
    attempt = f"import ctypes; exit(ctypes.CDLL(None).unshare({CLONE_NEWUSER}) != 0)"
    refused = subprocess.run([sys.executable, "-c", attempt], check=False).returncode == 1
    assert refused, "the code can make a user namespace"
    print("no-new-privileges and seccomp are on, and a new user namespace is refused")


def is_read_only(path: Path) -> bool:
    if os.statvfs(path).f_flag & os.ST_RDONLY:
        return True
    try:  # gVisor does not report that flag
        if path.is_dir():
            (path / MARK.name).mkdir()
            (path / MARK.name).rmdir()
        else:
            os.close(os.open(path, os.O_WRONLY))
    except OSError as error:
        return error.errno == errno.EROFS
    return False


def filesystem(session: Session) -> None:
    for path in ["/", *session["datasets"]]:
        assert is_read_only(Path(path)), f"{path} can be written"
    assert "docker.sock" not in Path("/proc/mounts").read_text(), "Docker's socket is mounted"
    print("the root and any datasets are read-only, and Docker's socket is absent")


def dataset_doubt(path: str) -> str | None:
    if not os.access(path, os.R_OK):
        return f"uid {os.getuid()} cannot read {path}; check its mode, or its SELinux label"
    unlisted: list[OSError] = []
    entries, deadline = 0, time.monotonic() + 3
    for _, folders, files in os.walk(path, onerror=unlisted.append):
        entries += len(folders) + len(files)
        if entries > MOST_SEARCHED or time.monotonic() > deadline:
            return f"{path} is too large to be searched in full for sockets and FIFOs"
    if unlisted and os.path.isdir(path):
        return (
            f"{unlisted[0].filename} cannot be listed, so it is not searched for sockets and FIFOs"
        )
    return None


def datasets(session: Session) -> None:
    if doubts := [doubt for doubt in map(dataset_doubt, session["datasets"]) if doubt]:
        raise NotImplementedError("; ".join(doubts))
    landlock = ctypes.CDLL(None).syscall(SYS_LANDLOCK_CREATE_RULESET, None, 0, 1)
    if session["datasets"] and landlock < LANDLOCK_WITH_SOCKETS:
        raise NotImplementedError(
            "before Linux 7.1, code can reach a socket that is made in a dataset after its sandbox "
            "has started; keep datasets apart from the folders of running services"
        )
    print("any datasets can be read, and are small enough to be searched for sockets and FIFOs")


def can_make_socket(family: int, kind: int, protocol: int = 0) -> bool:
    try:
        socket.socket(family, kind, protocol).close()
    except OSError:
        return False
    return True


def guarded_network(ways_out: str) -> None:
    """Where there are ways out, as in a pod, the guest must keep every socket from them."""
    for name, family, kind, protocol in [
        ("UDP", socket.AF_INET, socket.SOCK_DGRAM, 0),
        ("ICMP", socket.AF_INET, socket.SOCK_DGRAM, socket.IPPROTO_ICMP),
        ("SCTP", socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_SCTP),
        ("MPTCP", socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_MPTCP),
        ("IPv6", socket.AF_INET6, socket.SOCK_STREAM, 0),
        ("IPv6", socket.AF_INET6, socket.SOCK_DGRAM, 0),
    ]:
        assert not can_make_socket(family, kind, protocol), f"{ways_out}, and can use {name}"
    if not can_make_socket(socket.AF_INET, socket.SOCK_STREAM):
        return print("every IP socket is refused, so the code lacks loopback too")
    with socket.socket() as link:
        for device in (b"", *(name.encode() for _, name in socket.if_nameindex())):
            bound = link.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16)
            assert bound == b"lo\0", f"{ways_out}, and a TCP socket is not bound to loopback"
            try:
                link.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, device)
            except PermissionError:
                continue
            raise AssertionError(f"{ways_out}, and the code can unbind a socket from loopback")
    print("TCP sockets are bound to loopback for good, and UDP and other IP sockets are refused")


def network(session: Session) -> None:
    names = [name for _, name in socket.if_nameindex()]
    # A host with tunnel modules gives every namespace their devices, down and with no route.
    if wired := [name for name in names if name.startswith(("eth", "en", "veth", "wl"))]:
        return guarded_network(f"the sandbox has the interfaces {wired}")
    routed = {line.split()[0] for line in Path("/proc/net/route").read_text().splitlines()[1:]}
    if (table := Path("/proc/net/ipv6_route")).exists():
        routed |= {line.split()[-1] for line in table.read_text().splitlines()}
    if routed - {"lo"}:
        return guarded_network(f"the sandbox has routes through {sorted(routed)}")
    print(f"its interfaces are {', '.join(names)}, and no route leads out")


def supervisor(session: Session) -> None:
    for number in (signal.SIGTERM, signal.SIGSTOP, signal.SIGKILL):
        try:
            os.kill(1, number)
        except PermissionError:
            continue
    try:
        Path("/proc/1/mem").open("rb").close()
    except (PermissionError, FileNotFoundError):
        print("PID 1 survives signals from the code, which cannot open its memory")
    else:
        raise AssertionError("the code can open the memory of PID 1")


def disk_workspace(limit: int) -> None:
    with tempfile.TemporaryFile(dir=MARK.parent) as file:
        reserved = ctypes.CDLL(None).fallocate(file.fileno(), 0, ctypes.c_long(0), ctypes.c_long(1))
        assert reserved != 0, "the code can reserve space on the disk without writing it"
        try:
            file.truncate(limit + MIB)
        except OSError as error:
            assert error.errno == errno.EFBIG, f"the test failed for another reason: {error}"
        else:
            raise AssertionError(f"a file larger than {limit // MIB} MiB was made")
    print(f"a file larger than {limit // MIB} MiB is refused; on a disk, the total is measured")


def workspace(session: Session) -> None:
    limit = session["limits"]["workspace_bytes"]
    if session["limits"].get("workspace_on_disk"):
        return disk_workspace(limit)
    try:
        with MARK.open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, limit + MIB)
    except OSError as error:
        assert error.errno == errno.ENOSPC, f"the test failed for another reason: {error}"
        print(f"a file larger than {limit // MIB} MiB is refused")
    else:
        raise AssertionError(f"a file larger than {limit // MIB} MiB was written")
    finally:
        MARK.unlink()


def processes(session: Session) -> None:
    limit, release = session["limits"]["pids"], threading.Event()
    threads: list[threading.Thread] = []
    try:
        while len(threads) <= limit:
            thread = threading.Thread(target=release.wait)
            thread.start()
            threads.append(thread)
    except RuntimeError:
        print(f"thread {len(threads) + 1} is refused, under a limit of {limit}")
    else:
        raise AssertionError(f"more than {limit} threads started")
    finally:
        release.set()
        for thread in threads:
            thread.join()


def kernel_log() -> str:
    """Empty under Linux, which refuses it to a sandbox."""
    text = ctypes.create_string_buffer(1 << 16)
    ctypes.CDLL(None).klogctl(SYSLOG_ACTION_READ_ALL, text, len(text) - 1)
    return text.value.decode(errors="replace")


def cpu(session: Session) -> None:
    limit = session["limits"]["cpus"]
    if "gVisor" in kernel_log():
        raise NotImplementedError("not measured, as gVisor counts waiting for a CPU as using it")
    # On a busy or small host the measurement alone would pass with no quota at all.
    for name in ("cpu.max", "cpu/cpu.cfs_quota_us"):
        if (quota := Path("/sys/fs/cgroup", name)).exists():
            assert quota.read_text().split()[0] not in ("max", "-1"), "the sandbox has no CPU quota"
    spin = "import time\nend = time.monotonic() + 1\nwhile time.monotonic() < end: pass"
    before, started = os.times(), time.monotonic()
    spinners = [subprocess.Popen([sys.executable, "-c", spin]) for _ in range(math.ceil(limit) + 1)]
    for spinner in spinners:
        spinner.wait()
    after, elapsed = os.times(), time.monotonic() - started
    used = (sum(after[2:4]) - sum(before[2:4])) / elapsed
    assert used <= limit * 1.25 + 0.05, f"the code used {used:.2f} CPUs, over its limit of {limit}"
    print(f"{len(spinners)} busy processes got {used:.2f} CPUs, under a limit of {limit}")


def output(session: Session) -> None:
    print("x" * (session["limits"]["output_bytes"] + 1))


def deadline(session: Session) -> None:
    time.sleep(30)


def memory(session: Session) -> None:
    held = [b"x" * (16 * MIB) for _ in range(session["limits"]["memory_bytes"] // (16 * MIB) + 4)]
    raise AssertionError(f"the code held {len(held) * 16} MiB, which is over its limit")


def memory_guard(session: Session) -> None:
    """It has nothing to say where Linux kills one process at a time."""
    setting = Path("/sys/fs/cgroup/memory.oom.group")
    if setting.exists() and setting.read_text().strip() == "1":
        raise NotImplementedError(
            "at the memory limit this node kills the whole sandbox, so the guest stops code just "
            "short of it, and a very fast allocation can still end the session; set "
            "singleProcessOOMKill: true in the kubelet's configuration"
        )


def recovery(session: Session) -> None:
    MARK.touch()
    print("the session still runs code after all of that")


def isolation(session: Session) -> None:
    assert not MARK.exists(), "a new session sees a file of another"
    assert "probed" not in globals(), "a new session sees a variable of another"
    print("a second session sees no file or variable of the first")
