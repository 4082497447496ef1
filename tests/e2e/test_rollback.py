"""With python.standby, a cell that kills its kernel costs only itself."""

import pytest
from harness import policy

LIMITS = "{memory: 384MiB, workspace: 32MiB}"
KILLERS = {
    "out_of_memory": "hog = []\nwhile True: hog.append(bytearray(b'x') * (16 << 20))",
    "crashed": "import ctypes; ctypes.string_at(0)",
    "timeout": "sum(range(10**12))",
}


@pytest.mark.parametrize("status", KILLERS)
def test_ten_times_in_a_row(start_daemon, status):
    session = start_daemon({"guarded": policy(limits=LIMITS, python="{standby: true}")}).open()
    session.printed("seen = []")
    for turn in range(10):
        session.printed(f"seen.append({turn})")
        limit = {"timeout_ms": 200} if status == "timeout" else {}
        killed = session.run(
            f"seen.clear(); open('f', 'w').write('{turn}')\n{KILLERS[status]}", **limit
        )
        assert (killed["status"], killed["variables"]) == (status, "rolled_back"), killed
        assert killed["state_kept"]
        assert "as they were before this cell" in killed["error"]["value"]
        assert "lost" not in killed["error"]["value"]
        after = session.run("print(seen, open('f').read())")
        assert (after["stdout"], after["variables"]) == (
            f"{list(range(turn + 1))} {turn}\n",
            "kept",
        )


def test_without_it_they_are_lost(small):
    small.printed("x = 1")
    killed = small.run(KILLERS["crashed"])
    assert (killed["variables"], killed["state_kept"]) == ("lost", False)
    assert small.run("x")["error"]["name"] == "NameError"


def test_with_no_room_for_one_they_are_lost(start_daemon):
    session = start_daemon({"guarded": policy(limits=LIMITS, python="{standby: true}")}).open()
    session.printed("""
import threading, time
threading.stack_size(1 << 18)
try:
    while True: threading.Thread(target=time.sleep, args=[600]).start()
except RuntimeError:
    x = 1
""")
    killed = session.run(KILLERS["crashed"])
    assert (killed["variables"], killed["state_kept"]) == ("lost", False)
    assert session.run("x")["error"]["name"] == "NameError"


@pytest.fixture
def guarded(start_daemon):
    return start_daemon({"guarded": policy(python="{standby: true}")}).open()


@pytest.mark.parametrize("before", ["", "con.sql('checkpoint')"])
def test_an_old_connection_never_writes_over_a_changed_database(guarded, before):
    connect = "import duckdb; con = duckdb.connect('d.duckdb')\n"
    guarded.printed(f"{connect}con.sql('create table a as select 1')\n{before}")
    reading = guarded.run(f"con.sql('from a').fetchall()\n{KILLERS['crashed']}")
    assert reading["variables"] == "rolled_back"
    guarded.printed("con.close()")
    guarded.printed(f"{connect}con.sql('insert into a values (2)')\n{before}")
    killed = guarded.run(f"con.sql('create table b as select 2')\n{KILLERS['crashed']}")
    assert (killed["variables"], killed["state_kept"]) == ("lost", False)
    assert (
        "changed /home/user/d.duckdb" in killed["stderr"] and "SIGSEGV" in killed["error"]["value"]
    )
    tables = "print(con.sql('show tables').fetchall())"
    assert guarded.printed(f"{connect}con.sql('create table c as select 3'); {tables}") == str(
        [("a",), ("b",), ("c",)]
    )


def test_an_open_file_and_sqlite_go_on_after_what_the_cell_wrote(guarded):
    insert = "db.execute('insert into t values (1)'); db.commit()\n"
    guarded.printed(
        "import sqlite3; db = sqlite3.connect('s.db'); db.execute('create table t (n)')\n"
        "log = open('log', 'w'); print('before', file=log)"
    )
    killed = guarded.run(f"{insert}print('during', file=log, flush=True)\n{KILLERS['crashed']}")
    assert killed["variables"] == "rolled_back"
    count = "print(*db.execute('select count(*) from t'))"
    assert guarded.printed(f"{insert}print('after', file=log); {count}") == "(2,)"
    assert guarded.get("log") == b"before\nduring\nafter\n"
