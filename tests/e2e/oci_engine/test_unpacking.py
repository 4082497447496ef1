"""Images from a folder of archives. These are tiny, and run nothing."""

import fcntl
import gzip
import io
import json
import os
import shutil
import tarfile
import time

import pytest
from harness import eventually, policy
from stepped_clock import SteppedClock

NAME = "team/tiny:1"


def tar(*entries):
    """An entry is (name, bytes), or (name, type, link's target), then maybe a dict of fields."""
    with tarfile.open(fileobj=(made := io.BytesIO()), mode="w") as archive:
        for name, *rest in entries:
            info, data = tarfile.TarInfo(name), b""
            for field, value in (rest.pop() if isinstance(rest[-1], dict) else {}).items():
                setattr(info, field, value)
            if len(rest) == 1:
                data, info.size = rest[0], len(rest[0])
            else:
                info.type, info.linkname = rest
            archive.addfile(info, io.BytesIO(data))
    return made.getvalue()


def folder(name, **fields):
    return name, tarfile.DIRTYPE, "", {"mode": 0o755, **fields}


def link(name, target):
    return name, tarfile.SYMTYPE, str(target)


def saved(*layers, tag=NAME):
    config = {"config": {"Entrypoint": ["/opt/paddock/bin/guest"]}, "of": hash(layers)}
    names = [f"{number}/layer.tar" for number in range(len(layers))]
    manifest = [{"Config": "config.json", "RepoTags": [tag], "Layers": names}]
    documents = [("config.json", config), ("manifest.json", manifest)]
    members = [(name, json.dumps(document).encode()) for name, document in documents]
    return tar(*zip(names, layers, strict=True), *members)


class Host:
    def __init__(self, place, start_daemon):
        self.root, self.archives, self.outside = (place / name for name in ("r", "a", "outside"))
        self.archives.mkdir()
        self.outside.mkdir()
        (self.outside / "kept").write_text("kept")
        self.start_daemon = start_daemon

    def start(self, archive, env=()):
        (self.archives / "any name.tar").write_bytes(archive)
        args = ["--oci-root", self.root, "--oci-images", self.archives]
        nowhere = {"DOCKER_HOST": f"unix://{self.root}/none.sock", **dict(env)}
        policies = {"tiny": policy(image=NAME)}
        self.daemon = self.start_daemon(policies, ready=False, args=args, env=nowhere)
        eventually(lambda: "pool.image" in self.daemon.log or "pool.unusable" in self.daemon.log)
        assert [(path.name, path.read_text()) for path in self.outside.iterdir()] == [
            ("kept", "kept")
        ]
        assert (self.outside / "kept").stat().st_nlink == 1

    def unpacked(self, *layers):
        self.start(saved(*layers))
        (data,) = self.root.glob("images/*/data")
        return data

    def refusal(self, archive):
        self.start(archive)
        assert not list(self.root.glob("images/*"))
        return self.daemon.pool("tiny")["problem"]


@pytest.fixture
def host(tmp_path, start_daemon):
    return Host(tmp_path, start_daemon)


def names_in(data):
    return sorted(str(path.relative_to(data)) for path in data.rglob("*"))


def test_later_layers_replace_and_remove(host):
    lower = tar(*((name, b"old") for name in ("a/x", "a/y", "b/deep/z", "c", "d/e", "keep/f")))
    upper = tar(
        ("a/new", b"1"),
        ("a/.wh..wh..opq", b""),
        (".wh.b", b""),
        folder("c"),
        ("d", b"a file now"),
        ("keep/f", b"new"),
        ("keep/.wh.absent", b""),
    )
    data = host.unpacked(lower, gzip.compress(upper), b"")
    assert names_in(data) == ["a", "a/new", "c", "d", "keep", "keep/f"]
    assert (data / "keep/f").read_text() == "new" and (data / "c").is_dir()


def test_owners_modes_times_and_names_are_kept_but_no_privilege(host):
    data = host.unpacked(
        tar(
            folder("home", uid=61000, gid=61000, mode=0o700, mtime=1000),
            ("home/größe 表", b"1", {"mtime": 2000}),
            ("su", b"1", {"mode": 0o6755}),
            ("again", tarfile.LNKTYPE, "su"),
            ("disk", tarfile.BLKTYPE, "", {"devmajor": 8}),
        )
    )
    assert names_in(data) == ["again", "home", "home/größe 表", "su"]
    home, program = (data / "home").stat(), (data / "su").stat()
    assert (home.st_uid, home.st_gid, home.st_mode, home.st_mtime) == (61000, 61000, 0o40700, 1000)
    assert (program.st_mode, program.st_nlink) == (0o100755, 2)
    assert (data / "home/größe 表").stat().st_mtime == 2000


def test_links_lead_only_within_the_image(host):
    inside = str(host.outside)[1:]
    lower = tar(
        (f"{inside}/kept", b"the image's"),
        link("absolute", host.outside),
        link("relative", "../../../../outside"),
        folder("outside"),
        link("file", host.outside / "kept"),
        link("etc", host.outside),
    )
    upper = tar(
        ("absolute/.wh.kept", b""),
        ("relative/.wh..wh..opq", b""),
        ("absolute/one", b"1"),
        ("relative/two", b"2"),
        ("file", b"replaced"),
        ("hard", tarfile.LNKTYPE, "absolute/kept"),
        (f"{host.outside}/three", b"3"),
    )
    data = host.unpacked(lower, upper)
    assert names_in(data / inside) == ["kept", "one", "three"]
    assert (data / "outside/two").exists() and (data / "hard").read_text() == "the image's"


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        (("../../../../outside/new", b"1"), 'has ".." in its path'),
        (("hard", tarfile.LNKTYPE, "../../../../outside/kept"), 'has ".." in its path'),
        ((".wh...", b""), "cannot unpack .wh...: Invalid argument"),
    ],
)
def test_a_name_that_climbs_is_refused(host, entry, words):
    assert words in host.refusal(saved(tar(entry)))


@pytest.mark.parametrize(
    ("archive", "words"),
    [
        (saved(tar(("a", b"1")), tag="other:1"), "has image team/tiny:1; build it"),
        (saved(tar(("a", bytes(100_000)))[:50_000]), "damaged"),
        (saved(b"not a tar" * 200), "a layer is damaged"),
        (saved(tar(("a", bytes(100_000))))[:50_000], "any name.tar: cannot find manifest.json"),
        (gzip.compress(saved(tar(("a", b"1")))), "do not compress it"),
    ],
    ids=["another image", "a cut layer", "a bad layer", "a cut archive", "compressed"],
)
def test_a_bad_archive_is_named(host, archive, words):
    assert words in host.refusal(archive)


def test_an_image_is_unpacked_once_and_a_newer_one_is_taken_up(host):
    host.unpacked(tar(("first", b"1")))
    host.daemon.stop()
    host.daemon.start(ready=False)
    eventually(lambda: host.daemon.log.count("pool.image") == 2)
    assert host.daemon.log.count("image.unpacked") == 1

    os.utime(host.archives / "any name.tar", (1000, 1000))
    (host.archives / "newer.part").write_bytes(saved(tar(("second", b"2"))))
    (host.archives / "newer.part").rename(host.archives / "a newer one.tar")
    eventually(lambda: host.daemon.log.count("pool.image") == 3)
    assert list(host.root.glob("images/*/data/second"))


def test_an_image_goes_once_it_is_unwanted_for_ten_minutes_and_not_held(host, tmp_path):
    clock, images = SteppedClock(tmp_path, "CLOCK_MONOTONIC"), host.root / "images"
    host.start(saved(tar(("wanted", b"1"))), clock.env)
    for name, minutes in {"unwanted": 11, "held": 11, "recent": 5}.items():
        (images / name / "data").mkdir(parents=True)
        os.utime(images / name, (time.time() - minutes * 60,) * 2)
    fcntl.flock(held := os.open(images / "held", os.O_RDONLY), fcntl.LOCK_SH)  # as a monitor does
    host.daemon.stop()
    host.daemon.start(ready=False)
    eventually(lambda: host.daemon.log.count("pool.image") == 2)
    assert (images / "unwanted").exists()

    clock.step(600)
    eventually(lambda: not (images / "unwanted").exists())
    assert (images / "held/data").exists()
    os.close(held)
    eventually(lambda: not (images / "held").exists())
    assert (images / "recent/data").exists() and list(images.glob("*/data/wanted"))


def test_a_first_start_says_that_it_waits_for_its_image(host):
    host.unpacked(tar(("first", b"1")))
    host.daemon.stop()
    shutil.rmtree(host.daemon.state)
    (host.archives / "any name.tar").write_bytes(saved(tar(("second", b"2"))))
    turn = os.open(host.root / "images", os.O_RDONLY)
    fcntl.flock(turn, fcntl.LOCK_EX)  # as another daemon does while it unpacks
    host.daemon.start(ready=False)
    eventually(lambda: host.daemon.log.count("image.unpacking") == 2)
    assert "the image of policy tiny is not ready" in host.daemon.http.get("/readyz").text
    os.close(turn)
    eventually(lambda: host.daemon.log.count("image.unpacked") == 2)
