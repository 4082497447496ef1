"""The standby, through the channel."""

import time

import pytest
from guest import Guest, memory
from harness import eventually

STANDBYS = "grep -lx paddock-standby /proc/[0-9]*/comm | cut -d / -f 3"
SEGFAULT = "import ctypes; ctypes.string_at(0)"
KILLERS = {
    "out_of_memory": "hog = [b'x' * 10**6 + b'%d' % n for n in range(10**4)]",
    "crashed": SEGFAULT,
    "timeout": "sum(range(10**12))",
}


@pytest.fixture
def guest():
    with Guest({"standby": True}) as started:
        yield started


def standby_of(guest):
    eventually(lambda: len(guest.shell(STANDBYS).split()) == 1)
    return guest.shell(STANDBYS)


def roll_back(guest, code=SEGFAULT, **fields):
    reply = guest.start_cell(code, **fields).wait()
    assert reply.get("rolled_back") and not reply["kernel_lives"] and not reply["state_lost"], reply
    return reply


@pytest.mark.parametrize("status", KILLERS)
def test_the_variables_are_as_before_the_cell(guest, status):
    guest.printed("done = []; numbers = (n for n in range(100))")
    for n in range(10):
        guest.printed("done.append(next(numbers))")
        time.sleep(n % 2 / 10)  # with and without time to fork
        code = f"done.append('bad'); next(numbers)\n{KILLERS[status]}"
        timeout_ms = 100 if status == "timeout" else 60_000
        assert roll_back(guest, code, timeout_ms=timeout_ms)["status"] == status
    roll_back(guest)
    last = guest.start_cell("print(done)")
    assert last.wait()["execution_count"] == 23 and "rolled_back" not in last.reply
    assert last.output.decode().strip() == str(list(range(10)))
    standby_of(guest)


def test_without_it_in_the_lease_there_is_none():
    with Guest() as guest:
        assert "rolled_back" not in guest.start_cell(SEGFAULT).wait()
        guest.printed("x = 1")
        assert guest.printed(f"!sleep 0.2; {STANDBYS}") == ""
        assert "rolled_back" not in guest.start_cell(SEGFAULT).wait()


def test_a_first_cell_needs_none_and_bash_has_none(guest):
    roll_back(guest, f"!{STANDBYS}\n{SEGFAULT}")
    assert guest.printed(f"!{STANDBYS}") == ""
    guest.printed("x=1", context="bash")
    assert "rolled_back" not in guest.start_cell("kill -9 $PPID", context="bash").wait()


def test_it_holds_no_pipe_port_or_lock(guest):
    guest.printed("""
import fcntl, socket, subprocess
cat = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
server = socket.create_server(("127.0.0.1", 0))
locked = open("lock", "w"); fcntl.flock(locked, fcntl.LOCK_EX)
""")
    standby_of(guest)
    guest.printed("""
cat.stdin.close(); cat.wait(10)
address = server.getsockname(); server.close(); socket.create_server(address).close()
locked.close(); fcntl.flock(open("lock"), fcntl.LOCK_EX | fcntl.LOCK_NB)
""")


def test_what_was_buffered_is_written_once(guest):
    guest.printed("""
import ctypes, os, threading, time
log, libc = open("log", "w"), ctypes.CDLL(None)
log.write("cell "); libc.printf(b"native")
def later():
    while not os.path.exists("go"): time.sleep(0.01)
    log.write("thread "); os.remove("go"); time.sleep(600)
threading.Thread(target=later).start()
""")
    guest.shell("touch go; while [ -e go ]; do sleep 0.01; done")
    guest.save()
    roll_back(guest, f"log.flush(); {SEGFAULT}")
    assert guest.printed("log.close(); libc.fflush(None); print(open('log').read())") == (
        "cell thread"
    )


def test_the_memory_limit_takes_the_kernel_first(guest):
    kernel = guest.printed("import os; x = 1; print(os.getpid())")
    standby = standby_of(guest)
    eventually(lambda: int(guest.shell(f"cat /proc/{standby}/oom_score_adj")) < 1000)
    assert guest.shell(f"cat /proc/{kernel}/oom_score_adj") == "1000"


def test_the_code_does_not_notice_it(guest):
    guest.printed("""
import os, random, signal, warnings
warnings.simplefilter("always")
signals = []; signal.signal(signal.SIGCHLD, lambda *_: signals.append(1))
random.seed(1); expected = random.Random(1).random()
""")
    standby_of(guest)
    assert guest.start_cell("os.wait()").wait()["exception"]["name"] == "ChildProcessError"
    assert guest.save().reply == {"has_processes": False}
    roll_back(guest, f"random.random(); {SEGFAULT}")
    cell = guest.start_cell("print(signals, random.random() == expected)")
    assert cell.wait()["status"] == "ok" and (cell.output, cell.errors) == (b"[] True\n", b"")
    assert guest.printed("!cat /proc/$PPID/oom_score_adj /proc/$PPID/comm") == "1000\npython"
    assert guest.printed("import time; time.sleep(0.1)\n!true\nprint(signals)") == "[1, 1]"


def test_files_and_libraries_work_afterwards(guest):
    guest.printed("""
import asyncio, sqlite3, subprocess, multiprocessing
log = open("log", "w"); log.write("one ")
database = sqlite3.connect("db"); database.execute("create table t as select 5")
await asyncio.sleep(0)
server = subprocess.Popen(["sleep", "600"])
""")
    roll_back(guest, f"open('made', 'w').close(); print('before'); {SEGFAULT}")
    assert (
        guest.printed("""
log.write("two"); log.close(); open("made"); await asyncio.sleep(0.01)
with multiprocessing.Pool(1) as pool: print(pool.map(abs, [-1]))
print(open("log").read(), database.execute("select * from t").fetchall())
!grep -lx sleep /proc/*/comm
""")
        == "[1]\none two [(5,)]"
    )
    assert guest.start_cell("while True: pass", timeout_ms=100).wait()["kernel_lives"]
    roll_back(guest, "import os; os.write(200, b'nonsense'); os.read(200, 1)")
    roll_back(guest, "import os; os.killpg(0, 9)")
    assert guest.printed("print(log.closed)") == "True"


def test_the_thread_pools_of_libraries_work_before_and_afterwards():
    threads = ["--env=OMP_NUM_THREADS=2", "--env=OPENBLAS_NUM_THREADS=2"]
    with Guest({"standby": True}, memory=memory(1024), threads=threads) as guest:
        guest.printed("""
import concurrent.futures, duckdb, numpy as np, threading
from sklearn.cluster import KMeans
points = np.random.rand(600, 600)
pool = concurrent.futures.ThreadPoolExecutor()
database = duckdb.connect(config={"threads": 3})
database.sql("create table t as from range(1000000)")
def use_all():
    KMeans(3).fit(points), points @ points, pool.submit(int).result()
    return database.sql("select count(*) from t").fetchall()
use_all()
""")
        assert guest.save().reply == {"has_processes": False}, "an idle pool changes nothing"
        roll_back(guest)
        assert guest.printed("print(use_all()); database.close()") == "[(1000000,)]"
        guest.printed("def work():\n  while True: points @ points\npool.submit(work)")
        for _ in range(5):
            guest.printed("pass", timeout_ms=20_000)
        assert guest.save().reply == {"has_processes": True}


@pytest.mark.parametrize(
    "work",
    [
        "threading.Timer(0.2, done.append, [1]).start()",
        "asyncio.get_event_loop().call_later(0.2, done.append, 1)",
        "late = subprocess.Popen(['sleep', '0.2'], stdout=-1).stdout\n"
        "loop = asyncio.get_event_loop()\n"
        "loop.add_reader(late, lambda: (done.append(1), loop.remove_reader(late)))",
    ],
    ids=["thread", "timer", "reader"],
)
def test_work_in_the_background_is_not_rolled_back_further(guest, work):
    guest.printed(f"import asyncio, subprocess, threading; done = []\n{work}")
    time.sleep(1)
    roll_back(guest)
    assert guest.printed("print(done)") == "[1]"


def test_a_stale_one_is_never_used(guest):
    guest.printed("import os, subprocess, threading, time; x = 1")
    standby_of(guest)
    guest.printed("""
x = 2
threading.stack_size(1 << 18)
try:
    while True: threading.Thread(target=time.sleep, args=[600]).start()
except RuntimeError:
    pass
""")
    assert guest.printed("print(x)") == "2", "with no room for one, a cell still runs"
    assert "rolled_back" not in guest.start_cell(SEGFAULT).wait()
    assert guest.printed("print('x' in globals())") == "False"


def test_it_gives_way_to_a_cell_that_needs_its_memory():
    with Guest({"standby": True}, memory=memory(512)) as guest:
        guest.printed("import numpy as np; values = np.ones(40_000_000)")
        standby_of(guest)
        for _ in range(3):
            guest.printed("values += 1")
        guest.printed("del values; values = np.ones(40_000_000)")
        guest.printed("values = np.ones(7_500_000)")
        roll_back(guest, "while True: values = np.concatenate([values, values])")
        assert guest.printed("print(values.sum())") == "7500000.0"


def test_it_follows_its_context(guest):
    kernel = guest.printed("import os; x = 1; print(os.getpid())")
    standby_of(guest)
    guest.ask("pause")
    guest.ask("resume")
    guest.shell(f"kill -9 {kernel}; while [ -e /proc/{kernel} ]; do sleep 0.01; done")
    assert guest.printed("print(x)") == "1", "it also takes over between cells"
    guest.shell(f"kill -9 {standby_of(guest)}")
    eventually(lambda: not guest.shell(STANDBYS))
    roll_back(guest)
    guest.ask("context.create", context="other")
    guest.printed("x = 2", context="other")
    eventually(lambda: len(guest.shell(STANDBYS).split()) == 2)
    guest.ask("context.remove", context="other")
    standby_of(guest)
    guest.ask("context.restart")
    eventually(lambda: not guest.shell(STANDBYS))
    assert guest.printed("print('x' in globals())") == "False"


def test_a_busy_context_is_saved_from_it(guest):
    guest.printed("import random, time; x = 1; random.seed(5)")
    guest.start_cell("x = 2; random.random(); time.sleep(100)")
    save = guest.save()
    assert save.reply == {"has_processes": False}
    with Guest({"standby": True}) as fresh:
        fresh.load(save)
        roll_back(fresh, f"x = 3; {SEGFAULT}")
        fresh.printed("assert x == 1 and random.random() == random.Random(5).random()")
