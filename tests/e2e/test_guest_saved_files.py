"""What state.save and state.load do with the workspace and the session, through the channel."""

import json
import struct
import time

import pytest
from guest import WINDOW, Guest, Save, memory, workspace
from harness import eventually

MIB = 1 << 20
SETTLED_S = 2.1  # after which a file's times are trusted

MAKE_TREE = r"""
import os, socket
def write(path, data=b"x", mode=0o644):
    with open(path, "wb") as file:
        file.write(data)
    os.chmod(path, mode)
os.rmdir("data")
os.makedirs("a/empty")
os.makedirs("shut/inner")
for name in ["new\nline", "日本語", b"caf\xe9", "-rf", " ", "x" * 255, ".hidden"]:
    write(name, os.fsencode(name))
write("a/large", os.urandom(3_000_000), 0o4750)
write("a/nothing", b"")
write("shut/inner/secret", b"secret")
os.setxattr("shut/inner/secret", "user.note", b"\0\xff")
os.setxattr("a", "user.kind", b"folder")
os.link("shut/inner/secret", "z-link")
os.symlink("/etc", "outside")
os.symlink("nowhere", "a/broken")
os.mkfifo("a/fifo")
with open("sparse", "wb") as file:
    file.seek(10 << 20)
    file.write(b"middle")
    file.truncate(20 << 20)
for level in range(30):  # longer than any path may be
    os.mkdir("d" * 200)
    os.chdir("d" * 200)
write("deep")
os.chdir("/home/user")
os.utime("a/large", ns=(5, 1234567890123456789))
os.utime("a/broken", ns=(1, 2), follow_symlinks=False)
os.utime("a/empty", (0, -86400))
for path in ["shut/inner/secret", "shut/inner", "shut"]:
    os.chmod(path, 0)
os.chmod("a", 0o555)
"""
DESCRIBE_TREE = r"""
import hashlib, os, stat
def describe(folder, depth):
    for name in sorted(os.listdir(folder)):
        status = os.lstat(name, dir_fd=folder)
        facts = [depth, name, status.st_mode, status.st_mtime_ns, status.st_nlink]
        if stat.S_ISLNK(status.st_mode):
            print(ascii([*facts, os.readlink(name, dir_fd=folder)]))
            continue
        os.chmod(name, status.st_mode | 0o500, dir_fd=folder)
        opened = os.open(name, os.O_RDONLY | os.O_NONBLOCK, dir_fd=folder)
        facts += [(key, os.getxattr(opened, key)) for key in os.listxattr(opened)]
        if stat.S_ISREG(status.st_mode):
            facts += [status.st_blocks, hashlib.md5(os.read(opened, 1 << 25)).hexdigest()]
        print(ascii(facts))
        if stat.S_ISDIR(status.st_mode):
            describe(opened, depth + 1)
        os.chmod(name, status.st_mode, dir_fd=folder)
describe(os.open("/home/user", os.O_RDONLY), 0)
"""


@pytest.fixture
def guest():
    with Guest() as started:
        yield started


@pytest.fixture
def fresh():
    with Guest() as started:
        yield started


def script(guest, code):
    return guest.shell(f"python - <<'END'\n{code}\nEND")


def test_files_come_back_exactly(guest, fresh):
    script(guest, MAKE_TREE)
    before = script(guest, DESCRIBE_TREE)
    guest.shell("touch -a -d @77 ./-rf")
    save = guest.save()
    assert save.sent < 4 * MIB, "the holes were sent"
    assert guest.shell("stat -c %X ./-rf") == "77"
    assert script(guest, DESCRIBE_TREE) == before
    kept = {"id": "default", "variables": "kept", "lost_variables": []}
    assert fresh.load(save) == {"notices": [], "contexts": [kept]}
    assert fresh.shell("stat -c %X ./-rf") == "77"
    assert script(fresh, DESCRIBE_TREE) == before


def test_datasets_uploads_and_tmp_are_left_out(tmp_path, fresh):
    tmp_path.chmod(0o755)
    (tmp_path / "sales.csv").write_text("a,b\n")
    dataset = [f"--volume={tmp_path}:/home/user/sets/my sales:ro"]
    with Guest(dataset=dataset) as guest:
        guest.shell("echo own >own; echo scratch >/tmp/scratch")
        upload = guest.open("file.write", path="half").write(b"half")
        guest.until(lambda: upload.events)
        save = guest.save()
    assert fresh.load(save)["notices"] == ["The files in /tmp were not carried."]
    assert fresh.shell("find . /tmp -type f") == "./own"
    with Guest(dataset=dataset) as same:
        assert "error" not in same.load(save)
        assert same.shell("cat own sets/*/*") == "own\na,b"
    fresh.shell("mkdir 'sets/my sales'; touch 'sets/my sales/mine'")
    with Guest(dataset=dataset) as other:
        refusal = other.load(fresh.save())["error"]
    assert refusal["code"] == "conflict" and "a dataset is now in its way" in refusal["message"]


def test_only_what_changed_is_sent_again(guest, fresh):
    script(
        guest,
        "import os\n"
        "for n in range(1000): open(f'data/{n}', 'wb').write(os.urandom(100 + n % 2 * 20000))\n"
        "open('large', 'wb').write(os.urandom(8 << 20))",
    )
    time.sleep(SETTLED_S)
    first = guest.save()
    assert len(first.pieces) < 100, "small files share their pieces"
    assert guest.save(first).sent == 0
    guest.shell("echo more >>data/501; echo a >data/500a; echo z >>large; cat data/* >/dev/null")
    second = guest.save(first)  # as if the last had not been committed
    assert second.sent < first.sent / 8
    assert guest.save(id=None).sent > first.sent, "a fork has no base"
    assert guest.save(second).sent == 0, "a fork changes nothing that is remembered"
    assert guest.save(Save("unknown", [])).sent > first.sent

    fresh.load(second)
    assert fresh.save(second).sent < 4096
    assert fresh.shell("cat large data/* | md5sum") == guest.shell("cat large data/* | md5sum")


def test_writes_that_leave_no_time_are_saved(guest, fresh):
    guest.shell("for f in held read unread restamped; do echo old >$f; truncate -s 1M $f; done")
    mapping = "import mmap, os\ndef mapped(name): return mmap.mmap(os.open(name, os.O_RDWR), 0)\n"
    guest.printed(mapping + "held = mapped('held'); held[:3] = b'mid'")
    guest.shell("cat read >/dev/null; touch -d @5 restamped")
    time.sleep(SETTLED_S)
    first = guest.save()
    guest.printed(
        "held[:3] = b'new'; held.close()\n"
        "for brief in map(mapped, ['read', 'unread']):\n"
        "    brief[:3] = brief[:3].replace(b'old', b'new'); brief.close()"
    )
    guest.shell("printf new | dd of=restamped conv=notrunc; touch -d @5 restamped")
    fresh.load(guest.save(first))
    assert fresh.shell("head -qc 3 held read unread restamped") == "new" * 4


def test_a_workspace_near_the_memory_limit_streams():
    large = {"memory": memory(256), "workspace": workspace(200)}
    with Guest(**large) as guest:
        digest = guest.shell("head -c 170M /dev/urandom | tee large | md5sum")
        save = guest.save()
    with Guest(**large) as fresh:
        assert "error" not in fresh.load(save)
        assert fresh.shell("md5sum <large") == digest
    for limit, options in {
        "limits.workspace": {},
        "limits.memory": {"memory": memory(160), "workspace": workspace(200)},
    }.items():
        with Guest(**options) as small:
            refusal = small.load(save)["error"]
        assert refusal["code"] == "too_large" and limit in refusal["message"]


def test_the_session_is_carried(guest):
    guest.lease(env={"TOKEN": "secret", "BOTH": "old", "PYTHONHASHSEED": "0"})
    guest.ask("context.create", context="other", folder="data/other")
    guest.ask("context.create", context="unused")
    guest.printed("x = 1", cell="first")
    guest.printed("x = 2")
    guest.printed("x = 3", context="other")
    guest.printed("x=4", context="bash")
    assert guest.save().reply == {"has_processes": False}
    guest.open("command.start", argv=["sleep", "600"])
    save = guest.save()
    assert save.reply == {"has_processes": True}

    with Guest({"env": {"BOTH": "new"}}) as fresh:
        reply = fresh.load(save)
        assert reply["notices"] == [
            "The Bash context's variables were not carried.",
            "1 process was not carried: sleep 600.",
        ]
        assert {each["id"]: each["variables"] for each in reply["contexts"]} == {
            **dict.fromkeys(["default", "other", "unused"], "kept"),
            "bash": "lost",
        }
        again = fresh.save(save)
        assert fresh.shell("echo $TOKEN $BOTH") == "secret new"
        cell = fresh.start_cell("import sys; print(x, sys.flags.hash_randomization)")
        assert cell.wait()["execution_count"] == 3
        assert cell.output == b"2 0\n"
        assert fresh.printed("!pwd\nprint(x)", context="other") == "/home/user/data/other\n3"
        assert fresh.printed("echo $x-$TOKEN", context="bash") == "-secret"
        refusal = fresh.start_cell("x = 5", cell="first").wait()["error"]
        assert "ran before the session was saved" in refusal["message"]
        assert fresh.load(save)["error"]["code"] == "conflict"
    with Guest() as later:
        reply = later.load(again)
    assert reply["notices"] == [] and {each["variables"] for each in reply["contexts"]} == {"kept"}


def test_a_cancelled_save_leaves_nothing_and_is_no_activity(guest):
    guest.printed("import os; x = os.urandom(8 << 20); open('large', 'wb').write(x)")
    count = "ls -d /proc/[0-9]* | wc -l"
    before = guest.shell(count)
    stalled = guest.start_save(id="stalled")
    stalled.renews = False
    guest.until(lambda: len(stalled.output) == WINDOW)
    assert guest.start_save().wait()["error"]["code"] == "conflict"
    assert guest.printed("print(len(x))") == str(8 * MIB)
    stalled.cancel()
    time.sleep(1)
    assert guest.save(Save("stalled", [])).sent > 16 * MIB
    assert guest.ask("status")["idle_ms"] >= 1000
    eventually(lambda: guest.shell(count) == before)


def chunk(record):
    text = json.dumps(record).encode()
    return struct.pack("<I", len(text)) + text


def entry(path, mode=0o100644, **fields):
    return {"path": path, "mode": mode, "times": [0, 0], **fields}


def test_a_damaged_or_newer_save_is_refused(guest, fresh):
    whole = guest.save().pieces
    start, empty_file = b"PDKS\1\0\0\0", bytes(12)
    link = entry("link", 0o120777, target="/tmp")
    for pieces, code, words in [
        ([b"PDKS\2\0\0\0"], "unsupported", "saved in format 2"),
        ([b"something else"], "invalid_request", "damaged"),
        ([b"".join(whole)[:-1]], "invalid_request", "ends too soon"),
        ([*whole, b"more"], "invalid_request", "more follows"),
        ([start + chunk([entry("../../tmp/a")]) + empty_file], "invalid_request", "not a path"),
        ([start + chunk([entry("/tmp/a")]) + empty_file], "invalid_request", "not a path"),
        ([start + chunk([link, entry("link/a")]) + empty_file], "invalid_request", "link/a"),
    ]:
        refusal = fresh.load(Save(None, pieces))["error"]
        assert refusal["code"] == code and words in refusal["message"]
    assert fresh.shell("ls /tmp") == ""
