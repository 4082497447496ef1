"""archive.read and archive.write, through the channel."""

import gzip
import io
import os
import subprocess
import tarfile
import zipfile

import pytest
from guest import WINDOW, Guest
from harness import PLACES, eventually

MIB = 1 << 20
LONG = "/".join(["a-rather-long-name"] * 9)
TREE = {"a.txt": b"one", "données/日本語.csv": b"x,y\n", f"{LONG}/deep": b"", "run": b"#!/bin/sh"}
# Hidden uploads included, and the times of folders left out.
STATE = "find . /tmp -type d -printf '%p %m\\n' -o -printf '%p %y %m %s %T@\\n' | sort"


@pytest.fixture(scope="module")
def container(tmp_path_factory):
    dataset = tmp_path_factory.mktemp("dataset")
    dataset.chmod(0o755)
    (dataset / "sales.csv").write_text("a,b\n")
    with Guest(dataset=[f"--volume={dataset}:/home/user/sets/my sales:ro"]) as guest:
        yield guest


@pytest.fixture
def guest(container):
    yield container
    container.shell("mkdir -p w; chmod -R u+rwx w; rm -rf w")


def member(name, kind=tarfile.REGTYPE, data=b"", **fields):
    info = tarfile.TarInfo(name)
    info.type, info.size = kind, len(data)
    for key, value in fields.items():
        setattr(info, key, value)
    return info, io.BytesIO(data)


def tar(*members, format=tarfile.PAX_FORMAT):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=format) as archive:
        for each in members:
            archive.addfile(*each)
    return packed.getvalue()


def put(guest, path, data):
    return guest.open("archive.write", path=path, confined=True).write(data).end().wait()


def contents(data):
    """Each member's bytes, or its link's target, or None for a folder."""
    with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as archive:
        return {
            each.name: archive.extractfile(each).read() if each.isreg() else each.linkname or None
            for each in archive
        }


def get(guest, path):
    stream = guest.open("archive.read", path=path, confined=True)
    assert stream.wait() == {}
    return bytes(stream.output)


def files(guest, path):
    return {name: data for name, data in contents(get(guest, path)).items() if data is not None}


def archivers(guest):
    return guest.shell("pgrep -f 'paddock_[a]rchive' || true").split()


@pytest.mark.parametrize("options", ["--format=gnu", "--format=pax", "--format=ustar", "--gzip"])
def test_what_gnu_tar_makes_is_unpacked_into_a_new_folder(guest, tmp_path, options):
    for name, data in TREE.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(data)
    (tmp_path / "run").chmod(0o4755)
    os.utime(tmp_path / "run", (1e9, 1e9))
    packed = subprocess.check_output(["tar", "-c", options, "-C", tmp_path, ".", "./a.txt"])
    entry = put(guest, "w/new/er", packed)
    assert (entry["path"], entry["type"]) == ("/home/user/w/new/er", "folder")
    assert files(guest, "w/new/er") == TREE
    assert guest.shell("stat -c '%a %Y %U' w/new/er/run; ls -A w") == "755 1000000000 user\nnew"


def test_the_shape_of_a_macos_archive_is_unpacked(guest):
    """bsdtar adds AppleDouble files and binary attributes, and pads gzip's output with zeros."""
    attributes = {"SCHILY.xattr.com.apple.provenance": "\x01\0\udcff", "LIBARCHIVE.xattr.a": "AQ"}
    packed = tar(
        member("._.", data=b"\0\5\x16\7"),
        member("./", tarfile.DIRTYPE, pax_headers=attributes),
        member("./cafe\u0301", data=b"1", pax_headers=attributes),
    )
    assert put(guest, "w", gzip.compress(packed).ljust(10240, b"\0"))["type"] == "folder"
    assert files(guest, "w") == {"._.": b"\0\5\x16\7", "cafe\u0301": b"1"}


def test_an_archive_merges_and_replaces_a_link_without_following_it(guest):
    guest.shell("mkdir -p w/in/sub; cd w; echo out >out; cd in; echo 1 | tee sub/old sub/both")
    guest.shell("ln -s ../out w/in/link")
    new = [member(name, data=b"2") for name in ("sub/both", "sub/new", "link")]
    assert put(guest, "w/in", tar(member("link", data=b"early"), *new))["name"] == "in"
    merged = {"in/sub/old": b"1\n", "in/sub/both": b"2", "in/sub/new": b"2", "in/link": b"2"}
    assert files(guest, "w") == {"out": b"out\n", **merged}


def test_a_folder_makes_the_round_trip_with_its_links_and_odd_names(guest):
    guest.shell(
        "mkdir -p w/a/empty; cd w/a; echo 1 >f; ln f hard; ln -s /etc etc; ln -s gone broken\n"
        "echo 2 >$'caf\\xe9'; mkfifo fifo; touch .paddock-upload-123456"
    )
    stream = guest.open("archive.read", path="w/a", confined=True)
    assert stream.wait() == {}
    assert stream.events == [guest.ask("file.stat", path="w/a")]
    links = {"hard": "f", "etc": "/etc", "broken": "gone"}
    expected = {"empty": None, "f": b"1\n", "caf\udce9": b"2\n", **links}
    assert contents(stream.output) == expected
    assert put(guest, "w/b", bytes(stream.output))["name"] == "b"
    assert contents(get(guest, "w/b")) == expected


def test_a_dataset_is_left_out_unless_it_is_the_folder_that_was_named(guest):
    workspace = get(guest, "/home/user")
    assert contents(workspace) == dict.fromkeys([*PLACES, "data", "sets"])
    assert put(guest, "/home/user", workspace)["path"] == "/home/user"
    assert contents(get(guest, "sets/my sales")) == {"sales.csv": b"a,b\n"}


@pytest.mark.parametrize(
    ("op", "path", "code", "words"),
    [
        ("archive.read", "w/file", "invalid_request", "not a folder"),
        ("archive.read", "w/missing", "not_found", "w/missing"),
        ("archive.read", "w/etc", "invalid_request", "outside the workspace"),
        ("archive.read", "w/private", "forbidden", "w/private/secret"),
        ("archive.write", "w/file", "invalid_request", "not a folder"),
        ("archive.write", "w/file/below", "invalid_request", "Not a directory"),
        ("archive.write", "w/etc/new", "invalid_request", "outside the workspace"),
        ("archive.write", "sets/my sales/new", "forbidden", "Read-only"),
    ],
)
def test_an_unusable_folder_is_refused(guest, op, path, code, words):
    guest.shell(
        "mkdir -p w/private; cd w; touch file; ln -s /etc; install -m 0 file private/secret"
    )
    error = guest.ask(op, path=path, confined=True)["error"]
    assert error["code"] == code and words in error["message"]


def zipped():
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("a", "1")
    return packed.getvalue()


GOOD = member("w/file", data=b"new")[0].tobuf() + b"new".ljust(512, b"\0")
WHOLE = GOOD + tar(member("w/noise", data=os.urandom(5000)))
HUGE_HEADER = member("x", tarfile.XHDTYPE, size=200 * MIB)[0].tobuf(tarfile.GNU_FORMAT)
TO_TMP = member("w/l", tarfile.SYMTYPE, linkname="/tmp")
REFUSED_MEMBERS = {
    '"/tmp/x" is an absolute path': ("invalid_request", [member("/tmp/x")]),
    '"w/../../x" has ".."': ("invalid_request", [member("w/../../x")]),
    '"w/tmp/x" goes through the link': ("invalid_request", [member("w/tmp/x")]),
    '"w/l/x" goes through the link': ("invalid_request", [TO_TMP, member("w/l/x")]),
    '"w/null" is a device': ("invalid_request", [member("w/null", tarfile.CHRTYPE)]),
    '"w/h" is a hard link': (
        "invalid_request",
        [member("w/h", tarfile.LNKTYPE, linkname="../w/file")],
    ),
    '"sets/my sales/x" would land on a dataset': ("forbidden", [member("sets/my sales/x")]),
    'w/locked/x": its folder is not writable': ("forbidden", [member("w/locked/x")]),
    '"w/locked" to be a file': ("conflict", [member("w/locked")]),
    '"w/file" to be a folder': ("conflict", [member("w/file/x")]),
    "File name too long": ("invalid_request", [member("n" * 300)]),
    "2048 files and folders": ("too_large", [member(f"w/{n}") for n in range(2100)]),
}
REFUSED = [
    *[(words, code, GOOD + tar(*bad)) for words, (code, bad) in REFUSED_MEMBERS.items()],
    ("is a zip file", "invalid_request", zipped()),
    ("is empty", "invalid_request", b""),
    ("is not a tar", "invalid_request", b"a,b\n" * 500),
    ("what it holds is not a tar", "invalid_request", gzip.compress(b"a,b\n")),
    *[("cut short", "invalid_request", WHOLE[:size]) for size in (514, 1024, 1100, 3000)],
    ("cut short", "invalid_request", gzip.compress(WHOLE)[:-4]),
    ("damaged", "invalid_request", gzip.compress(WHOLE)[:-8] + bytes(8)),
    ("damaged", "invalid_request", GOOD + b"x" * 2048),
    ("one archive at a time", "invalid_request", WHOLE + WHOLE),
    ("limits.workspace", "too_large", gzip.compress(GOOD + tar(member("z", data=bytes(33 * MIB))))),
    ("header", "too_large", gzip.compress(GOOD + HUGE_HEADER) + gzip.compress(bytes(MIB)) * 200),
]


@pytest.mark.parametrize(("words", "code", "data"), REFUSED, ids=[case[0] for case in REFUSED])
def test_a_refused_upload_names_its_cause_and_changes_nothing(guest, words, code, data):
    before = guest.shell(f"mkdir w; mkdir -m 555 w/locked; touch w/file; ln -s /tmp w; {STATE}")
    error = put(guest, "/home/user", data)["error"]
    assert error["code"] == code and words in error["message"]
    assert guest.shell(STATE) == before


@pytest.mark.parametrize("ending", ["cancel", "kill"])
def test_an_upload_that_never_ends_changes_nothing(guest, ending):
    before = guest.shell(STATE)
    stream = guest.open("archive.write", path="w/new", confined=True)
    stream.write(tar(member("staged", data=bytes(MIB))))
    eventually(lambda: "staged" in guest.shell(STATE), "the member to be staged")
    if ending == "cancel":
        stream.cancel()
    else:
        guest.shell(f"kill -9 {archivers(guest)[0]}")
        assert "ended before it finished" in stream.wait()["error"]["message"]
    eventually(lambda: not archivers(guest), "the archiver to end")
    assert guest.shell(STATE) == before


def test_a_slow_reader_holds_up_only_its_own_archive(guest):
    data = os.urandom(5 * MIB)
    assert put(guest, "w", tar(member("big", data=data)))["type"] == "folder"
    slow, cut, dropped = streams = [guest.open("archive.read", path="w") for _ in range(3)]
    for stream in streams:
        stream.renews = False
    guest.until(lambda: all(len(stream.output) > WINDOW - 1000 for stream in streams))
    assert guest.printed("print(1 + 1)") == "2"
    assert len(slow.output) <= WINDOW and not slow.has_closed()

    slow.grant(8 * MIB)
    assert slow.wait() == {} and contents(slow.output) == {"big": data}
    guest.shell("truncate --size 0 w/big")
    cut.grant(8 * MIB)
    assert "shrank" in cut.wait()["error"]["message"]
    dropped.cancel()
    eventually(lambda: not archivers(guest), "the archiver to end")


def test_an_upload_stops_short_of_the_memory_limit_and_kills_no_kernel():
    with Guest(workspace=["--tmpfs=/home/user:size=256m,uid=61000"]) as guest:
        guest.printed("held = b'x' * (140 << 20)")
        header = member("zeros", size=150 * MIB)[0].tobuf()
        error = put(guest, "w", gzip.compress(header) + gzip.compress(bytes(MIB)) * 151)["error"]
        assert error["code"] == "too_large" and "limits.memory" in error["message"]
        left = guest.printed("import os; print(len(held) >> 20, *sorted(os.listdir()))")
        assert left.split() == ["140", *PLACES, "data"]

        used = guest.ask("usage")["memory_bytes"]
        guest.printed(f"more = b'x' * {243 * MIB - used}")
        assert guest.ask("archive.read", path="data")["error"]["code"] == "limit_reached"
