"""A paused sandbox uses no CPU, and none of its clocks or interrupts runs."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import oci
import pytest
from e2b import TimeoutException
from e2b_code_interpreter import Sandbox
from e2b_fixtures import access_headers, envelope, messages_of
from harness import docker, eventually

pytestmark = pytest.mark.usefixtures("e2b_daemon")

# Each way arranges for a SIGCONT, and then counts in a file for as long as it gets the CPU.
PRELUDE = """
import ctypes, fcntl, os, signal, struct, threading, time
libc = ctypes.CDLL(None)
signal.signal(signal.SIGCONT, lambda *_: None)
def arm_timer(count=200):
    # Many that fire once: a stop discards a pending SIGCONT, and a periodic timer with it.
    event, timer = struct.pack('qii48x', 0, signal.SIGCONT, 0), ctypes.c_void_p()
    for n in range(1, count):
        assert libc.timer_create(1, event, ctypes.byref(timer)) == 0
        due = struct.pack('4q', 0, 0, *divmod(n * 10**8, 10**9))
        assert libc.timer_settime(timer, 0, due, None) == 0
def count():
    file = os.open('/tmp/count', os.O_WRONLY | os.O_CREAT)
    for n in range(10**8):
        os.pwrite(file, b'%012d' % n, 0)
"""
WAYS = {
    "timer": "arm_timer(); count()",
    "thread": "arm_timer(); threading.Thread(target=count).start()",
    "undumpable": "libc.prctl(4, 0, 0, 0, 0); arm_timer(); count()",
    "helper": (
        "if os.fork() == 0:\n"
        "    arm_timer(); open('armed', 'w')\n"
        "    for _ in range(10**4): os.kill(os.getppid(), signal.SIGCONT); time.sleep(0.01)\n"
        "while not os.path.exists('armed'): time.sleep(0.01)\n"
        "count()"
    ),
    "forking": (
        "file = os.open('/tmp/count', os.O_WRONLY | os.O_CREAT)\n"
        "for n in range(10**5):\n"
        "    arm_timer(5); os.pwrite(file, b'%012d' % n, 0); time.sleep(0.05)\n"
        "    if child := os.fork(): os.kill(child, signal.SIGCONT); os._exit(0)"
    ),
}


def read_from_outside(daemon, sandbox, path):
    container = daemon.http.get(f"/api/v1/sessions/{sandbox.sandbox_id}").json()["container"]
    if daemon.on_oci:
        return Path(f"/proc/{oci.guest_pid(container)}/root{path}").read_text()
    return docker("exec", container, "cat", path)


@pytest.mark.parametrize("way", WAYS)
def test_nothing_wakes_a_paused_sandbox(daemon, way):
    with Sandbox.create("small") as sandbox:
        sandbox.files.write("spin.py", PRELUDE + WAYS[way])
        sandbox.commands.run("python spin.py", background=True)
        eventually(lambda: sandbox.files.exists("/tmp/count"))
        sandbox.pause()

        def stands_still():
            before = read_from_outside(daemon, sandbox, "/tmp/count")
            time.sleep(0.3)
            return read_from_outside(daemon, sandbox, "/tmp/count") == before and before

        paused_at = eventually(stands_still, "the count to stand still", timeout=8)
        sandbox.connect()
        eventually(lambda: sandbox.files.read("/tmp/count") > paused_at, "the count to go on")


def test_an_interrupt_waits_for_the_resume():
    code = "import time\nopen('begun', 'w').close()\nwhile True: time.sleep(0.01)"
    with Sandbox.create("small") as sandbox, ThreadPoolExecutor() as pool:
        sandbox.run_code("a = 5")
        cell = pool.submit(sandbox.run_code, code, timeout=1.5)
        eventually(lambda: sandbox.files.exists("begun"))
        sandbox.pause()
        with pytest.raises(TimeoutException):
            cell.result()
        time.sleep(2.5)  # longer than a kernel is given to obey an interrupt
        assert sandbox.connect().run_code("a").text == "5"


def test_a_command_s_clock_stops(daemon):
    wait = "touch begun; until [ -e go ]; do sleep 0.01; done"
    start = envelope({"process": {"cmd": "/bin/sh", "args": ["-c", wait]}})
    with Sandbox.create("small") as sandbox, ThreadPoolExecutor() as pool:
        headers = {"Content-Type": "application/connect+json", "Connect-Timeout-Ms": "3000"}
        headers |= access_headers(sandbox)
        command = pool.submit(
            daemon.client(None).post, "/process.Process/Start", content=start, headers=headers
        )
        eventually(lambda: sandbox.files.exists("begun"))
        sandbox.pause()
        time.sleep(3.2)
        sandbox.connect().files.write("go", "")
        *_, last_event, end = messages_of(command.result().content)
        assert end == {} and last_event["event"]["end"]["exitCode"] == 0

        endless = sandbox.commands.run("sleep 600", background=True, timeout=1)
        sandbox.pause()
        sandbox.connect()
        eventually(lambda: endless.pid not in [each.pid for each in sandbox.commands.list()])
