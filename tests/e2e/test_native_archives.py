"""Folders as tar streams, through the native API."""

import gzip
import io
import random
import tarfile

import pytest
from harness import refusal


def tar_of(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()


def files_in(response):
    assert response.status_code == 200, response.text
    assert response.headers["Content-Type"] == "application/x-tar"
    with tarfile.open(fileobj=io.BytesIO(response.content)) as archive:
        return {each.name: archive.extractfile(each).read() for each in archive if each.isfile()}


def test_a_folder_goes_in_and_comes_back(small):
    files = {"big": random.Random(1).randbytes(5 << 20), "été/b.txt": b"b", "empty": b""}
    put = small.http.put(f"{small.url}/archives/my%20work", content=tar_of(files))
    assert (put.status_code, put.json()) == (201, {"path": "/home/user/my work"})
    assert small.get("my work/été/b.txt") == b"b"
    assert files_in(small.http.get(f"{small.url}/archives/my%20work")) == files
    whole = files_in(small.http.get(f"{small.url}/archives"))
    assert whole == {f"my work/{name}": data for name, data in files.items()}


@pytest.mark.parametrize("headers", [{}, {"Content-Encoding": "gzip"}])
def test_a_gzipped_tar_of_unknown_length_merges_into_the_workspace(small, headers):
    small.put("old", b"1")
    packed = gzip.compress(tar_of({"new": b"2"}))
    chunks = iter([packed[:10], packed[10:]])
    put = small.http.put(f"{small.url}/archives", content=chunks, headers=headers)
    assert put.status_code == 201, put.text
    assert files_in(small.http.get(f"{small.url}/archives/")) == {"old": b"1", "new": b"2"}


def test_a_refused_tar_changes_nothing(small):
    url = f"{small.url}/archives/out"
    refusals = [
        (tar_of({"fine": b"1", "../escape": b"2"}), 400, "../escape"),
        (tar_of({"cut": bytes(5000)})[:2000], 400, "cut"),
        (b"PK\3\4" + bytes(1000), 400, "zip"),
        (tar_of({"huge": bytes(40 << 20)}), 413, "workspace"),
    ]
    for content, status, message in refusals:
        assert message in refusal(small.http.put(url, content=content), status)
    assert files_in(small.http.get(f"{small.url}/archives")) == {}


def test_an_unreadable_file_is_named_before_the_tar_begins(small):
    small.put("a", bytes(300_000))
    small.put("z/secret", b"1")
    small.printed("import os; os.chmod('z/secret', 0)")
    assert "z/secret" in refusal(small.http.get(f"{small.url}/archives"), 403)


def test_only_a_folder_of_the_workspace_is_packed(small):
    small.put("file", b"1")
    assert "folder" in refusal(small.http.get(f"{small.url}/archives/file"), 400)
    assert "gone" in refusal(small.http.get(f"{small.url}/archives/gone"), 404)
    small.printed("import os; os.symlink('/etc', 'etc')")
    for path in ("%2Fetc", "etc"):
        assert "outside the workspace" in refusal(
            small.http.get(f"{small.url}/archives/{path}"), 400
        )
