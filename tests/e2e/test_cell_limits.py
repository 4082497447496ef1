"""Whatever a cell does with time, memory or output, one truthful reply comes back."""

import pytest
from harness import policy

TIGHT = policy(
    "{warm: 1}", limits="{memory: 1GiB, workspace: 16MiB, pids: 64, output: 10000B, results: 64KiB}"
)


def value(execution):
    assert execution["error"] is None, execution["error"]
    return execution["results"][-1]["text/plain"]


def outcome(execution):
    return execution["status"], execution["state_kept"]


@pytest.fixture
def tight(start_daemon):
    return start_daemon(policies={"tight": TIGHT}).open(policy="tight")


def test_output_over_the_cap_keeps_its_head_and_tail(tight):
    for size in (9_999, 10_000):
        execution = tight.run(f"print('a' * {size}, end='')")
        assert (execution["stdout"], execution["truncated"]) == ("a" * size, False)
    execution = tight.run("print('HEAD' + 'a' * 9_993 + 'TAIL', end='')")
    assert execution["truncated"]
    assert execution["stdout"].startswith("HEAD")
    assert execution["stdout"].endswith("TAIL")
    assert "1 byte" in execution["stdout"]

    endless = tight.run("while True: print('東京')", timeout_ms=300)
    assert outcome(endless) == ("timeout", True)
    assert len(endless["stdout"].encode()) < 11_000
    assert "\ufffd" not in endless["stdout"]

    shown = tight.run("for n in range(102): display('r' * 70_000)")
    assert shown["status"] == "ok"
    assert shown["stderr"] == "[100 results became files. Later ones are dropped.]\n"
    assert shown["truncated"] and len(shown["files"]) == 100


def test_full_memory_disk_and_process_table_each_name_their_limit(tight):
    tight.run("x = 1; open('kept', 'w').write('here')")
    full = tight.run("open('big', 'wb').write(bytes(20 << 20))")
    assert outcome(full) == ("error", True)
    assert "16 MiB" in full["error"]["value"]

    crowded = tight.run(
        "import os, threading; os.remove('big'); stop = threading.Event()\n"
        "try:\n"
        "    for _ in range(100): threading.Thread(target=stop.wait).start()\n"
        "finally: stop.set()"
    )
    assert crowded["error"]["value"].count("64 processes and threads") == 1
    assert value(tight.run("import sklearn.cluster; x")) == "1"

    starved = tight.run('b = b"x" * (1500 << 20)')
    assert outcome(starved) == ("out_of_memory", False)
    assert "1GiB" in starved["error"]["value"].replace(" ", "")
    assert value(tight.run("open('kept').read(), 'x' in dir()")) == "('here', False)"


def test_a_timeout_interrupts_first_and_kills_only_if_it_must(small):
    small.run("import time, asyncio; x = 1")
    for code in (
        "time.sleep(99)",
        "await asyncio.sleep(99)",
        "!sleep 99",
        "while True: display(1)",
    ):
        execution = small.run(f"print('step 1')\n{code}", timeout_ms=300)
        assert outcome(execution) == ("timeout", True), code
        assert execution["stdout"] == "step 1\n"
        assert value(small.run("x")) == "1"
    assert outcome(small.run("sum(range(10**12))", timeout_ms=300)) == ("timeout", False)
    assert small.run("x")["error"]["name"] == "NameError"


def test_a_timeout_ends_that_cells_processes_and_no_others(session):
    session.run("import subprocess; server = subprocess.Popen(['sleep', '888'])")
    assert session.run("!setsid sleep 999 & sleep 999", timeout_ms=500)["status"] == "timeout"
    assert session.run("!ps -C sleep -o args= | grep -v defunct")["stdout"] == "sleep 888\n"


@pytest.mark.parametrize(
    ("code", "reason"),
    [("import os; os._exit(3)", "3"), ("import ctypes; ctypes.string_at(0)", "SIGSEGV")],
)
def test_a_crash_gives_its_reason_and_a_fresh_kernel(small, code, reason):
    execution = small.run(f"n = open('kept', 'w').write('here'); print('last words')\n{code}")
    assert outcome(execution) == ("crashed", False)
    assert execution["stdout"] == "last words\n"
    assert reason in execution["error"]["value"]
    assert value(small.run("open('kept').read(), 'n' in dir()")) == "('here', False)"


def test_time_and_memory_are_measured_per_cell(session):
    heavy = session.run("import time; len(b'x' * (300 << 20)); time.sleep(0.2)")
    light = session.run("1")
    child = session.run("!python -c \"b'x' * (400 << 20)\"")
    assert heavy["duration_ms"] >= 200
    assert 280 < heavy["peak_memory_mb"] - light["peak_memory_mb"] < 320
    assert child["peak_memory_mb"] > 400


def test_a_thousand_cells_each_get_their_own_reply(session):
    session.run("import matplotlib.pyplot as plt")
    for n in range(1000):
        chart = "; plt.figure(figsize=(1, 1)).text(0, 0, 'a')" if n % 10 == 0 else ""
        execution = session.run(f"print({n}){chart}")
        assert (execution["stdout"], len(execution["results"])) == (f"{n}\n", bool(chart))
