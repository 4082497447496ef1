"""The self-check: two restored copies must both work, and must agree on nothing random."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

from paddock_kernel.randomness import reseed

from . import SnapshotError

_VARIABLE = "PADDOCK_SNAPSHOT_CHECK"
_REPORT_PROBLEM = ["/bin/sh", "-c", 'echo "$PADDOCK_SNAPSHOT_PROBLEM" >&2; exit 1']


def is_wanted() -> bool:
    return _VARIABLE in os.environ


def _draw_in_a_fork() -> str:
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        os._exit(os.write(writer, os.urandom(16)) != 16)
    os.waitpid(child, 0)
    return os.read(reader, 16).hex()


def _exercise() -> None:
    """Threads, the heap, the stack and the clock: what a bad restore would break."""
    import time
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(2) as threads:
        sizes = threads.map(lambda count: len([bytes(4000) for _ in range(count)]), [5000, 9])
    nested = json.dumps(json.loads("[" * 900 + "]" * 900))
    works = list(sizes) == [5000, 9] and len(nested) == 1800
    works &= abs(time.time() - os.stat("/proc/self/status").st_mtime) < 600
    if numpy := sys.modules.get("numpy"):
        works &= (numpy.ones((300, 300)) @ numpy.ones((300, 300))).sum() == 300**3
    if not works:
        sys.exit("it computed a wrong result")


def report_and_exit() -> NoReturn:
    """Runs in a restored copy."""
    draws = {"os.urandom": os.urandom(16).hex(), "a fork's os.urandom": _draw_in_a_fork()}
    import multiprocessing
    import random
    import ssl
    import tempfile

    reseed()
    draws["random"] = repr(random.random())
    draws["tempfile"] = tempfile.mktemp()
    draws["ssl"] = ssl.RAND_bytes(16).hex()
    draws["multiprocessing"] = multiprocessing.current_process().authkey.hex()
    draws["the environment"] = os.environ[_VARIABLE]
    if numpy_random := sys.modules.get("numpy.random"):
        draws["numpy.random"] = repr(numpy_random.random())
    _exercise()
    os.write(1, json.dumps(draws).encode())
    os._exit(0)


def _restore(snapshot: Path, number: int) -> dict[str, str]:
    command = ["/opt/paddock/bin/guest", "--restore", str(snapshot), *_REPORT_PROBLEM]
    env = {**os.environ, _VARIABLE: f"copy {number}"}
    try:
        copy = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    except subprocess.TimeoutExpired:
        raise SnapshotError("a restored interpreter hung") from None
    if copy.returncode != 0:
        cause = copy.stderr.strip().rpartition("\n")[2] or f"status {copy.returncode}"
        raise SnapshotError(f"the snapshot cannot be restored: {cause}")
    draws: dict[str, str] = json.loads(copy.stdout)
    return draws


def compare_restores(snapshot: Path) -> None:
    seen: set[str] = set()
    for number in (1, 2):
        for source, value in _restore(snapshot, number).items():
            if value in seen:
                raise SnapshotError(f"two restored interpreters drew the same from {source}")
            seen.add(value)
