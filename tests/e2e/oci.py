"""The OCI engine's containers, as an operator finds them on the host."""

import json
import os
import shutil
import signal
import time
from contextlib import suppress
from pathlib import Path

ROOT = Path(os.environ.get("PADDOCK_TEST_OCI_ROOT", "/nonexistent"))
CGROUP = "/paddock-oci-test"


def daemon_flags():
    assert ROOT.is_dir(), "run this through scripts/test-oci"
    return ["--engine=oci", f"--oci-root={ROOT}", f"--oci-cgroup={CGROUP}"]


def labelled(shelf, label):
    key, _, value = label.partition("=")
    found = set()
    for entry in (ROOT / shelf).iterdir():
        with suppress(FileNotFoundError, json.JSONDecodeError):  # it is coming or going
            if json.loads((entry / "record.json").read_text())["labels"].get(key) == value:
                found.add(entry.name)
    return found


def running(label):
    """One that has ended keeps its folder until a daemon has read why."""
    named = labelled("containers", label)
    return {name for name in named if not (ROOT / "containers" / name / "ending").exists()}


def config(container):
    return (ROOT / "containers" / container / "config.json").read_text()


def guest_pid(container):
    return int((ROOT / "containers" / container / "pid").read_text())


def cgroups(container):
    place = f"{CGROUP[1:]}/{container}"
    return [*Path("/sys/fs/cgroup").glob(place), *Path("/sys/fs/cgroup").glob(f"*/{place}")]


def monitors(container):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            words = (process / "cmdline").read_bytes().decode(errors="replace").split("\0")
            if words[0].endswith("/paddock-monitor") and container in words:
                found.append(int(process.name))
    return found


def remove(container):
    """Ends it as the manual says to, and waits for its monitor to clear up."""
    for monitor in monitors(container):
        with suppress(ProcessLookupError):
            os.kill(monitor, signal.SIGTERM)
    deadline = time.monotonic() + 60
    while monitors(container):
        assert time.monotonic() < deadline, f"the monitor of {container} runs on"
        time.sleep(0.02)


def forget(containers):
    for container in containers:
        shutil.rmtree(ROOT / "containers" / container, ignore_errors=True)


def remove_volumes(names):
    for name in names:
        shutil.rmtree(ROOT / "volumes" / name, ignore_errors=True)
