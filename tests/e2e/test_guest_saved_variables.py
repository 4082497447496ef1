"""What state.save and state.load do with Python's variables, through the channel."""

import contextlib
import time

import pytest
from guest import Guest, Save, memory

MIB = 1 << 20


@pytest.fixture
def start():
    with contextlib.ExitStack() as stack:
        yield lambda terms=None: stack.enter_context(Guest(terms, memory=memory(1024)))


@pytest.fixture
def guest(start):
    return start()


def wake(start, save, lost=(), variables="kept", **fields):
    fresh = start()
    report = {"id": "default", "variables": variables, "lost_variables": sorted(lost)}
    assert fresh.load(save, **fields)["contexts"] == [report]
    return fresh


def test_an_analysis_comes_back(start, guest):
    guest.printed("""
import dataclasses, enum, collections, functools, os, sqlite3, sys, xml.dom.minidom
import numpy as np, pandas as pd
from sklearn.linear_model import LinearRegression
frame = pd.DataFrame({"x": [1.0, 2, 3], "y": [2.0, 4, 6], "s": list("abc"),
                      "t": pd.date_range("2020", periods=3, tz="UTC")})
model = LinearRegression().fit(frame[["x"]], frame.y)
rate = 2
class Base:
    __slots__ = ("slot",)
    def scaled(self): return self.slot * rate
@dataclasses.dataclass
class Account(Base):
    items: list = dataclasses.field(default_factory=list)
    def scaled(self): return super().scaled() + 1
Colour = enum.Enum("Colour", "RED GREEN")
Point = collections.namedtuple("Point", "x y")
one = two = [Colour.RED, Point(1, 2), collections.deque([1], 5),
             collections.defaultdict(list, a=[1])]
account = Account(one); account.slot = 10
times = lambda n: n * rate
def counter():
    n = 0
    def up():
        nonlocal n; n += 1
    return up, lambda: n
up, count = counter(); up()
@functools.cache
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
class Refused(Exception):
    def __init__(self, why, code): super().__init__(why); self.code = code
refused, everything = Refused("no", 5), globals()
def fails(): return 1 / 0
with open("closed.txt", "w") as closed: pass
generator = (n for n in range(3))
connection = sqlite3.connect(":memory:")
reading = open("closed.txt")
os.makedirs("lib"); open("lib/mine.py", "w").write("class Mine: pass")
sys.path.append("/home/user/lib"); import mine; own = mine.Mine()
os.chdir("data"); os.environ["SET"] = "by code"; del os.environ["PAGER"]
""")
    fresh = wake(start, guest.save(), lost=["generator", "connection", "reading"])
    fresh.printed("""
assert frame.s.tolist() == list("abc") and str(frame.t[2]) == "2020-01-03 00:00:00+00:00"
frame.loc[0, "x"] = 5
assert round(model.predict(frame[["x"]])[0]) == 10
assert one is two is account.items and isinstance(account, Account) and Account().items == []
assert one[0] is Colour.RED and one[1].y == 2 and one[2].maxlen == 5 and one[3]["a"] == [1]
rate = 3
assert times(2) == 6 and account.scaled() == 31 and fib(50) == 12586269025
up(); assert count() == 2 and (str(refused), refused.code) == ("no", 5) and everything is globals()
assert closed.closed and closed.name == "closed.txt" and type(own) is mine.Mine
assert xml.dom.minidom.parseString("<a/>") and "generator" not in globals()
assert os.getcwd() == "/home/user/data" and os.environ["SET"] == "by code"
assert "PAGER" not in os.environ
""")
    assert "return 1 / 0" in fresh.start_cell("fails()").wait()["exception"]["traceback"]
    wake(start, fresh.save()).printed("assert account.scaled() == 31 and os.environ['SET']")


def test_arrays_share_memory_and_frames_copy_on_write_as_before(start, guest):
    guest.printed("""
import numpy as np, pandas as pd
grid = np.asfortranarray(np.arange(12.0).reshape(3, 4)); corner = grid[::-1, 1::2]
days = np.arange(5).astype("M8[D]").copy(); later = days[2:]
def make():
    return pd.DataFrame({"a": [1, 2], "s": ["x", "y"], "c": pd.Categorical(["p", "q"]),
        "n": pd.array([1, 2], "Int64"), "t": pd.date_range("2020", periods=2, tz="UTC"),
        "i": pd.interval_range(0, 2), "o": [(1,), (2,)]})
frame = make()
others = [frame.rename(columns=str.upper), frame[:], frame.copy(deep=False)]
columns = [frame[name] for name in frame]
series = pd.Series([1, 2]); index = pd.Index(series)
""")
    wake(start, wake(start, guest.save()).save()).printed("""
corner[0, 0] = -1; later[0] = days[0]
assert grid[2, 1] == -1 and str(days[2]) == "1970-01-01" and corner[2].tolist() == [1, 3]
assert np.shares_memory(frame.a.values, others[0].A.values)
address = lambda column: column.array._pa_array.chunk(0).buffers()[2].address
assert address(frame.s) == address(others[0].S)
for column in columns[:-1]: column.iloc[0] = column.iloc[1]
for other in others:
    for n in range(6): other.iloc[0, n] = other.iloc[1, n]
    other.iloc[0, 6] = None
series[0] = 9
assert frame.equals(make()) and list(index) == [1, 2]
""")


FAULTS = {"raises": "1 / 0", "hangs": "sum(range(10**12))", "crashes": "ctypes.string_at(0)"}


@pytest.mark.parametrize("hook", ["__reduce__", "__setstate__"])
@pytest.mark.parametrize("fault", FAULTS)
def test_one_bad_variable_costs_only_itself(start, guest, hook, fault):
    guest.printed(f"""
import ctypes
class Bad:
    def {hook}(self, *state): {FAULTS[fault]}
before = [1]
bad = Bad()
bad.held = held = [2]
holder = {{"inside": [bad]}}
after = [before, held]
""")
    # Only the side that hangs is hurried. The other may have to start several kernels.
    saving_ms, loading_ms = (
        12_000 if (fault, hook) == ("hangs", side) else 60_000
        for side in ("__reduce__", "__setstate__")
    )
    save = guest.save(timeout_ms=saving_ms)
    fresh = wake(start, save, lost=["bad", "holder"], timeout_ms=loading_ms)
    assert fresh.printed("print(after, after[0] is before, after[1] is held)") == (
        "[[1], [2]] True True"
    )


def test_hooks_that_trip_the_unpickler_itself_cost_nothing_else(start, guest):
    guest.printed("""
class Settings:
    def __init__(self): self.values = {"depth": 3}
    def __getattr__(self, name): return self.values[name]
class Named:
    def __hash__(self): return hash(self.name)
class Node(Named):
    def __init__(self, name): self.name, self.links = name, set()
settings, ring, apart = Settings(), Node("a"), {Node("b"): 1}
ring.links.add(ring)
""")
    wake(start, guest.save(), lost=["ring"]).printed("""
assert settings.depth == 3 and apart[next(iter(apart))] == 1
assert Named.__hash__.__name__ == "__hash__" and hash(Node("c")) == hash("c")
""")


def test_a_variable_too_large_to_pickle_costs_only_itself_and_not_the_kernel(start):
    with Guest() as guest:
        guest.printed("before = 1; lists = [[n] for n in range(1_400_000)]; after = 2")
        save = guest.save()
        assert guest.printed("print(len(lists))") == "1400000"
    wake(start, save, lost=["lists"]).printed("assert (before, after) == (1, 2)")


def test_a_missing_module_costs_only_what_needs_it(start, guest):
    guest.printed("""
import sys, types
open("/tmp/gone.py", "w").write("class Thing: pass")
sys.path.append("/tmp")
import gone
thing = gone.Thing()
thing.shared = shared = [1]
class Plain: pass
child = Plain()
parent = types.SimpleNamespace(child=child, thing=thing)
child.parent = parent
deep = None
for _ in range(100_000): deep = [deep]
def later(): return thing
""")
    fresh = wake(start, guest.save(), lost=["gone", "thing", "parent", "child", "deep"])
    assert fresh.printed("thing = 5; print(shared, later())") == "[1] 5"
    wake(start, fresh.save())  # a loss is reported once


def test_a_busy_context_is_saved_when_its_cell_ends_or_else_keeps_the_older(start, guest):
    guest.printed("import time; x = 1; generator = (n for n in [])")
    first = guest.save()
    guest.start_cell("time.sleep(1); x = 2")
    wake(start, guest.save(), lost=["generator"]).printed("assert x == 2")

    woken = wake(start, first, lost=["generator"])
    woken.start_cell("x = 3; open('new', 'w'); time.sleep(100)")
    older = woken.save(first, timeout_ms=1000)
    assert older.reply["problem"] == (
        'The variables of the context "default" were not saved: it was still busy.'
    )
    wake(start, older, variables="older").printed("assert x == 1; open('new')")

    woken.ask("context.restart")
    woken.start_cell("import time; time.sleep(100)")
    woken.ask("context.ready")
    wake(start, woken.save(older, timeout_ms=1000), variables="lost")


def test_a_cell_does_not_wait_for_a_save(start, guest):
    guest.printed("""
import os, time
class Slow:
    def __reduce__(self):
        open("/tmp/began", "w").write(str(os.nice(0)))
        while not os.path.exists("/tmp/go"): time.sleep(0.01)
        return int, ()
slow, x = Slow(), [1]
""")
    saving = guest.start_save()
    guest.shell("until [ -s /tmp/began ]; do sleep 0.01; done")
    assert guest.printed("x.append(2)\n!cat /tmp/began; touch /tmp/go") == "19"
    wake(start, Save.of(saving)).printed("assert x == [1] and slow == 0")


@pytest.mark.slow
def test_large_variables_need_no_second_copy_and_are_sent_once(start):
    with Guest(memory=memory(400)) as guest:
        guest.printed("""
import numpy as np, pandas as pd
small = [1]
frame = pd.DataFrame(np.random.rand(2_500_000, 10), copy=False)
rows = [{"n": n, "text": str(n)} for n in range(100_000)]
""")
        total = guest.printed("print(frame[3].sum())")
        first = guest.save()
        guest.printed("small += [['more'], ['lists']]; new = 5\ndef added(): pass")
        second = guest.save(first)
    assert first.sent > 190 * MIB and second.sent < MIB / 8
    with Guest(memory=memory(400)) as fresh:
        assert fresh.load(second)["contexts"][0]["variables"] == "kept"
        assert fresh.printed("print(frame[3].sum())") == total


GENERATORS = """
import random, numpy as np
from random import randint
own, legacy, plain = np.random.default_rng({0}), np.random.RandomState({0}), random.Random({0})
def draw():
    each = [random, np.random, own, legacy, plain]
    print(*[generator.random() for generator in each], randint(0, 10**12))
"""


@pytest.mark.parametrize("is_seeded", [False, True])
def test_copies_draw_different_numbers_unless_seeded(start, guest, is_seeded):
    guest.printed(GENERATORS.format(1 if is_seeded else ""))
    guest.printed("random.seed(1); np.random.seed(1); draw()" if is_seeded else "draw()")
    save = guest.save()
    original = guest.printed("draw()")
    woken = wake(start, save)
    again = woken.save()
    assert woken.printed("draw()") == original
    copies = [wake(start, again, is_copy=True).printed("draw()") for _ in range(2)]
    for draws in zip(*map(str.split, [original, *copies]), strict=True):
        assert len(set(draws)) == (1 if is_seeded else 3)


def test_a_kernel_that_died_unnoticed_is_reported(start, guest):
    pid = guest.printed("import os; x = 1; print(os.getpid())")
    guest.shell(f"kill -9 {pid}; while [ -e /proc/{pid} ]; do sleep 0.01; done")
    time.sleep(0.2)
    wake(start, guest.save(), variables="lost")
