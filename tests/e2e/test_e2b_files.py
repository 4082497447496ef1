"""Files and watchers, through the stock SDK."""

import gzip
import io
import random

import e2b
import pytest
from e2b import FileNotFoundException, FileType, InvalidArgumentException
from e2b_fixtures import access_headers, point_at
from harness import eventually, policy

NOISE = random.Random(1).randbytes(5 << 20)


@pytest.mark.parametrize("data", [b"", b"\r\n--", NOISE], ids=["empty", "dashes", "large"])
@pytest.mark.parametrize("options", [{}, {"use_octet_stream": True}, {"gzip": True}], ids=str)
def test_bytes_make_the_round_trip(sandbox, data, options):
    for source in (data, io.BytesIO(data)):
        written = sandbox.files.write("new/é +%.bin", source, **options)
        assert (written.name, written.path) == ("é +%.bin", "/home/user/new/é +%.bin")
        assert sandbox.files.read(written.path, "bytes", gzip=True) == data
        assert b"".join(sandbox.files.read(written.path, "stream")) == data
        sandbox.files.remove("new")


def test_many_files_in_one_request(sandbox):
    files = {f"many/{n}.txt": str(n).encode() * (n % 3) for n in range(300)}
    files |= {"many/big": NOISE, '/tmp/q"u\\o é.txt': b"x", "many/last": b""}
    written = sandbox.files.write_files([{"path": p, "data": d} for p, d in files.items()])
    assert [entry.path.removeprefix("/home/user/") for entry in written] == list(files)
    assert all(sandbox.files.read(path, "bytes") == files[path] for path in list(files)[-8:])


def test_list_info_make_rename_and_remove(sandbox):
    files = sandbox.files
    assert files.make_dir("tree/a/deep") and not files.make_dir("tree/a")
    files.write("tree/a.txt", "four", metadata={"Author": "me"})
    sandbox.commands.run("ln -s a.txt link", cwd="tree")
    assert [entry.name for entry in files.list("tree")] == ["a", "a.txt", "link"]
    assert [entry.name for entry in files.list("tree", 2)] == ["a", "deep", "a.txt", "link"]

    info, folder, link = (files.get_info(f"tree/{name}") for name in ("a.txt", "a", "link"))
    assert (info.type, info.size, info.owner, info.group) == (FileType.FILE, 4, "user", "user")
    assert (info.mode, info.permissions, info.metadata) == (0o644, "-rw-r--r--", {"author": "me"})
    assert (folder.type, folder.permissions, folder.metadata) == (FileType.DIR, "drwxr-xr-x", None)
    assert (link.type, link.symlink_target) == (FileType.SYMLINK, info.path)
    assert link.symlink_target_type == FileType.FILE

    assert files.rename("tree/a.txt", "~/tree/b.txt").metadata == {"author": "me"}
    assert files.exists("tree/b.txt") and not files.exists("tree/a.txt")
    assert files.write("tree/b.txt", "again").metadata is None
    files.remove("tree")
    files.remove("tree")
    assert not files.exists("tree")


def test_errors_are_the_sdk_s_own(sandbox):
    files = sandbox.files
    files.write("plain", "x")
    for call in (files.read, files.list, files.get_info, files.watch_dir):
        with pytest.raises(FileNotFoundException):
            call("missing")
    with pytest.raises(FileNotFoundException):
        files.rename("missing", "other")
    for call in (files.make_dir, files.list, files.watch_dir):
        with pytest.raises(InvalidArgumentException, match=r"not a (folder|directory)"):
            call("plain")
    with pytest.raises(InvalidArgumentException, match="is a directory"):
        files.read("/tmp")
    with pytest.raises(InvalidArgumentException, match="Read-only"):
        files.write("/etc/passwd", "x")


def test_proc_is_readable_except_for_processes(sandbox):
    assert sandbox.files.read("/proc/version").startswith("Linux")
    for path in ("/proc/self/maps", "/proc/1/status", "/proc/thread-self/status"):
        with pytest.raises(InvalidArgumentException):
            sandbox.files.read(path)


@pytest.mark.parametrize("options", [{}, {"use_octet_stream": True}, {"gzip": True}], ids=str)
def test_a_file_stops_at_the_workspace_s_size(e2b_daemon, options):
    with e2b.Sandbox.create("small") as small:
        with pytest.raises(e2b.NotEnoughSpaceException, match=r"limits\.workspace"):
            small.files.write("big", bytes(40 << 20), **options)
        assert small.commands.run("ls -A | grep -c 'big\\|upload'; true").stdout == "0\n"


def test_the_daemon_holds_little_of_a_large_transfer(start_daemon, monkeypatch):
    daemon = start_daemon({"plain": policy()}, env={"ASAN_OPTIONS": "quarantine_size_mb=1"})
    point_at(monkeypatch, daemon)
    with e2b.Sandbox.create() as sandbox:
        before_kib = daemon.status("VmHWM")
        for options in ({"use_octet_stream": False}, {"gzip": True}):
            sandbox.files.write("big", io.BytesIO(bytes(200 << 20)), **options)
        assert sum(map(len, sandbox.files.read("big", "stream"))) == 200 << 20
        unread = sandbox.commands.run("head -c 200M big; touch done", background=True)
        assert sandbox.commands.run("sleep 1; ls").stdout == "big\ndata\n"
        assert daemon.status("VmHWM") - before_kib < 48 << 10
        unread.disconnect()
        eventually(lambda: sandbox.files.exists("done"))


FORM = {"Content-Type": "multipart/form-data; boundary=edge"}
PART = b'--edge\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
GZIP = {"Content-Encoding": "gzip"}


@pytest.mark.parametrize(
    ("headers", "body", "message"),
    [
        (FORM, PART + b"cut off", "ends before its last boundary"),
        (FORM, b"--edge--\r\n", "no file"),
        ({"Content-Type": "multipart/form-data"}, PART, "boundary"),
        (GZIP, gzip.compress(NOISE[:9999])[:-20], "ends early"),
        (GZIP, b"not gzip at all", "not valid gzip"),
        ({"Content-Encoding": "br"}, b"x", "only gzip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_upload_leaves_the_old_file(daemon, sandbox, headers, body, message):
    sandbox.files.write("precious", "old")
    headers = {**access_headers(sandbox), **headers}
    response = daemon.client(None).post("/files?path=precious", content=body, headers=headers)
    assert response.status_code == 400 and message in response.json()["message"]
    assert sandbox.files.read("precious") == "old"


def test_signed_urls(daemon, sandbox):
    anyone = daemon.client(None)
    upload = sandbox.upload_url("a b.txt", use_signature_expiration=60)
    assert anyone.post(upload, files={"file": ("other", b"signed")}).json()[0]["name"] == "a b.txt"
    download = sandbox.download_url("a b.txt", user="user")
    assert anyone.get(download).text == "signed"

    assert anyone.get(upload).status_code == 401
    assert anyone.post(download, content=b"x").status_code == 401
    assert anyone.get(download.replace("b.txt", "c.txt")).status_code == 401
    expired = anyone.get(sandbox.download_url("a b.txt", use_signature_expiration=-60))
    assert expired.json() == {"code": 401, "message": "signature is already expired"}


def changes(watcher):
    return [(event.type.value, event.name) for event in watcher.get_new_events()]


def test_watchers(sandbox):
    files = sandbox.files
    files.make_dir("seen/old")
    flat, deep = (
        files.watch_dir("seen"),
        files.watch_dir("seen", recursive=True, include_entry=True),
    )

    files.write("seen/a", "1")
    assert changes(flat) == [("create", "a"), ("chmod", "a"), ("write", "a")]
    files.write("seen/a", "22")
    assert changes(flat) == [("write", "a")]
    assert deep.get_new_events()[-1].entry.size == 2

    sandbox.commands.run("echo x > old/b; mv a c; chmod 600 c; rm c", cwd="seen")
    top = [("rename", "a"), ("create", "c"), ("chmod", "c"), ("remove", "c")]
    assert changes(flat) == top
    assert changes(deep) == [("create", "old/b"), ("write", "old/b"), *top]

    files.write("seen/new/d", "1")
    files.rename("seen/new", "seen/newer")
    assert changes(deep)[:2] == [("create", "new"), ("create", "new/d")]
    flat.stop()
    sandbox.commands.run("echo y >> seen/newer/d")
    assert changes(deep) == [("write", "newer/d")]

    sandbox.commands.run("cd seen; for n in $(seq 3000); do echo > $n; done")
    assert len(deep.get_new_events()) == 4096
    with pytest.raises(e2b.SandboxException, match="left unread"):
        deep.get_new_events()
    deep.stop()
