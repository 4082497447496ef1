"""In a large workspace the guest follows events, and must name the files that a walk would."""

import json
import random
import time

import pytest
from guest import Guest, workspace

# Each step is one thing that a cell may do to the files, and gives up if it cannot.
STEPS = """
import mmap, os, random, shutil, subprocess, time
held, maps = [], []
def walk():
    for folder, _, names in os.walk('/home/user'):
        yield from (f'{folder}/{name}' for name in names)
def stamps():
    return {path: (s.st_ino, s.st_ctime_ns) for path in walk() for s in [os.lstat(path)]}
def old(): return rng.choice(sorted(path for path in walk() if '/bulk/' not in path))
def folder(): return rng.choice(sorted(f for f, _, _ in os.walk('.') if 'bulk' not in f))
def new(): return f'{folder()}/{rng.getrandbits(32):x}'
def write(path):
    with open(path, 'ab') as file: file.write(b'x')
def make(): write(new())
def change(): write(old())
def change_in_bulk(): write(f'bulk/{rng.randrange(1000)}')
def read(): open(old()).close()
def chmod(): os.chmod(old(), 0o640)
def truncate(): os.truncate(old(), 1 << 20)
def remove(): os.remove(old())
def move(): os.rename(old(), new())
def move_over(): os.rename(old(), old())
def move_in(): write('/tmp/f'); shutil.move('/tmp/f', new())
def replace(): write(path := new()); os.rename(path, old())
def make_folder(): os.makedirs(path := new() + '/inner'); write(path + '/f')
def move_folder(): os.rename(folder(), new())
def link(): os.link(old(), new())
def link_for_a_moment(): os.link(old(), path := new()); write(path); os.remove(path)
def hold(): held.append(os.open(old(), os.O_RDWR))
def hold_and_remove(): held.append(os.open(path := old(), os.O_RDWR)); os.remove(path)
def write_held(): os.write(rng.choice(held), b'x')
def close(): os.close(held.pop(0))
def map_held():
    os.ftruncate(held[-1], 1 << 20)
    maps.append(mmap.mmap(held[-1], 0, trackfd=False)); os.close(held.pop())
def write_mapped():
    for each in maps: each[rng.randrange(256) * 4096] = 1
def in_a_child(): subprocess.run(['sh', '-c', 'echo >>"$0"', old()])
def take(seed, names):
    global rng
    rng, before = random.Random(seed), stamps()
    time.sleep(0.011)  # so that even a coarse clock has moved
    for name in names:
        try: globals()[name]()
        except (OSError, IndexError): pass
    changed = (path for path, stamp in stamps().items() if before.get(path) != stamp)
    return [(path, os.lstat(path).st_ctime_ns) for path in changed], before
def truth(seed, names):
    import json
    changed, before = take(seed, names)
    known = set(before.values())  # a file in a folder that moved has not changed
    paths = [p for p, ns in changed if (os.lstat(p).st_ino, ns) not in known]
    print(json.dumps(sorted(path for path in paths if '/.cache/' not in path)))
for name in 'bulk', 'a/b', '.cache/c': os.makedirs(name)
for n in range(1000): open(f'bulk/{n}', 'w').close()
for n in range(4):
    for name in '.', 'a/b', '.cache/c': write(f'{name}/{n}')
"""
QUICK = [
    "make",
    "change",
    "change_in_bulk",
    "read",
    "chmod",
    "truncate",
    "remove",
    "move",
    "move_over",
    "move_in",
    "replace",
    "hold",
    "hold_and_remove",
    "write_held",
    "close",
    "map_held",
    "write_mapped",
    "in_a_child",
]
WALKED = ["make_folder", "move_folder", "link", "link_for_a_moment"]
MAP = (
    "import mmap; m = mmap.mmap((f := open('bulk/7', 'r+b')).fileno(), 0, trackfd=False); f.close()"
)


@pytest.fixture
def guest():
    with Guest(workspace=workspace(64)) as running:
        running.printed(STEPS)
        running.printed("pass")
        yield running


def files_of(guest, code, **fields):
    reply = guest.start_cell(code, **fields).wait()
    assert reply["status"] == "ok" and not reply["files_truncated"], reply
    return [path.removeprefix("/home/user/") for path in reply["files"]]


@pytest.mark.parametrize("seed", range(3))
def test_files_are_those_whose_time_has_changed(guest, seed):
    rng = random.Random(seed)
    for _ in range(60):
        names = rng.choices(QUICK * 2 + WALKED, k=rng.randrange(4))
        cell = guest.start_cell(f"truth({rng.random()}, {names})")
        assert (cell.wait()["files"], names) == (json.loads(cell.output), names)
        assert not cell.reply["files_truncated"]


def test_the_workspace_is_not_walked_for_a_cell_that_writes_a_file(guest):
    guest.printed(
        "import ctypes; libc = ctypes.CDLL(None); events = libc.inotify_init1(os.O_NONBLOCK)\n"
        "IN_OPEN = 0x20; assert libc.inotify_add_watch(events, b'a/b', IN_OPEN) > 0"
    )
    assert files_of(guest, "write('bulk/1'); write('t'); os.rename('t', 'u')") == ["bulk/1", "u"]
    opened = "import select; print(bool(select.select([events], [], [], 0)[0]))"
    assert guest.printed(opened) == "False"
    assert files_of(guest, "os.mkdir('d'); write('d/f')") == ["d/f"]
    assert guest.printed(opened) == "True"


@pytest.mark.parametrize(
    "between",
    ["pass", "os.mkdir('d')", "for n in range(1000): open(f'bulk/{n}').close()"],
    ids=["nothing", "survey", "acquittal"],
)
def test_a_mapping_from_an_earlier_cell_is_followed(guest, between):
    guest.printed("os.truncate('bulk/7', 1 << 20); os.link('bulk/7', 'twin')")
    guest.printed(MAP)
    guest.printed(between)
    for _ in range(3):
        assert files_of(guest, "time.sleep(0.02)") == []
    assert files_of(guest, "m[0] = 1") == ["bulk/7", "twin"]


def test_a_file_is_followed_after_the_name_that_opened_it_has_gone(guest):
    guest.printed("os.link('bulk/7', 'twin')")
    guest.printed("f = open('twin', 'wb', 0)")
    guest.shell("rm twin")
    time.sleep(0.03)
    assert files_of(guest, "f.write(b'x')") == ["bulk/7"]


def test_cells_at_once_and_work_between_them(guest):
    guest.ask("context.create", context="other", language="python")
    slow = guest.start_cell(
        "write('early'); print(1)\nwhile not os.path.exists('/tmp/go'): time.sleep(0.01)"
    )
    guest.until(lambda: slow.output)
    guest.shell("echo >bulk/1; sleep 0.03; cat bulk/* >/dev/null")
    for name in "one", "two", "three":
        assert files_of(guest, f"open({name!r}, 'w').close()", context="other") == [name]
    guest.shell("touch /tmp/go")
    expected = ["bulk/1", "early", "one", "three", "two"]
    assert slow.wait()["files"] == [f"/home/user/{name}" for name in expected]

    assert "error" not in guest.open("file.write", path="up").write(b"x").end().wait()
    assert files_of(guest, "pass") == []
    assert files_of(guest, "write('up')") == ["up"]


def test_more_events_than_can_be_kept_lose_no_file(guest):
    guest.printed("for n in range(1000, 9000): open(f'bulk/{n}', 'w').close()")
    code = "for n in range(9000): open(f'bulk/{n}').close()\nwrite('last')"
    assert files_of(guest, code) == ["last"]
    assert files_of(guest, "write('bulk/1')") == ["bulk/1"]


def test_a_folder_that_cannot_be_watched_is_flagged(guest):
    reply = guest.start_cell("os.chmod('a', 0); write('f')").wait()
    assert reply["files_truncated"] and reply["files"] == ["/home/user/f"]
    time.sleep(0.03)  # a file that was hidden as a cell began is judged by its coarse time alone
    assert files_of(guest, "os.chmod('a', 0o755); write('a/f')") == ["a/f"]


def test_the_last_instances_are_left_to_others():
    uid = 61900  # one that no other test's sandbox has, since they would share its instances
    tmpfs = [f"--tmpfs=/home/user:size=32m,uid={uid},gid={uid}"]
    with Guest(user=[f"--user={uid}:{uid}"], workspace=tmpfs) as guest:
        guest.printed(
            "import ctypes; grab = lambda: ctypes.CDLL(None).inotify_init()\n"
            "import os; [os.close(each) for each in list(iter(grab, -1))[-16:]]"
        )
        guest.printed(STEPS)
        assert files_of(guest, "write('bulk/1')") == ["bulk/1"]
        assert guest.printed("print(len(list(iter(grab, -1))))") == "16"
