"""Whatever files a cell makes, each reaches the user or is named in a message."""

import os

import pytest
from harness import refusal
from model_server import Reply

SPARSE = "open('x', 'wb').truncate(3 << 30); open('y', 'w').write('kept');"


def disk_use(folder):
    return sum(path.stat().st_blocks * 512 for path in folder.rglob("*"))


def all_pages(session, execution):
    url, files = f"{session.url}/executions/{execution['id']}/files", []
    while True:
        page = session.http.get(url, params={"after": files[-1]} if files else {}).json()
        files += page["files"]
        if not page["has_more"]:
            return files, page["truncated"]


def test_out_saves_more_files_than_a_reply_lists(user):
    code = "for n in range(1500): open(f'{n}.txt', 'w').write(str(n))"
    user.run("run", "--policy", "small", "--out", "out", "-c", code)
    saved = {path.name: path.read_text() for path in (user.folder / "out").iterdir()}
    assert saved == {f"{n}.txt": str(n) for n in range(1500)}


@pytest.mark.parametrize("name", ["n" * 200, "\x01" * 100], ids=["long", "control"])
def test_a_list_that_its_size_cuts_is_flagged(small, name):
    assert small.run("open('one', 'w').close()")["files_truncated"] is False
    execution = small.run(f"for n in range(900): open({name!r} + str(n), 'w').close()")
    assert execution["files_truncated"] and 0 < len(execution["files"]) < 900
    expected = sorted(f"/home/user/{name}{n}" for n in range(900))
    assert all_pages(small, execution) == (expected, False)
    assert "newest" in refusal(small.http.get(f"{small.url}/executions/{'0' * 16}/files"), 404)


def test_a_long_list_comes_in_pages_and_a_walk_that_is_cut_is_flagged(session):
    many = session.run("for n in range(50_100): open(str(n), 'w').close()")
    assert all_pages(session, many) == (sorted(f"/home/user/{n}" for n in range(50_100)), False)
    one = session.run("open('25000', 'w').write('x')")
    assert (one["files"], one["files_truncated"]) == (["/home/user/25000"], False)
    session.run("import os; os.makedirs('.cache/closed', 0)")  # which rules events out
    two = session.run("open('25001', 'w').write('x')")
    assert two["files_truncated"] and all_pages(session, two) == (["/home/user/25001"], False)


@pytest.mark.parametrize(
    "hide",
    [
        "os.makedirs('d/' * 130); open('d/' * 130 + 'f', 'w')",
        "os.mkdir('d'); open('d/f', 'w'); os.chmod('d', 0)",
    ],
    ids=["deep", "unreadable"],
)
def test_out_says_when_a_folder_cannot_be_searched(user, hide):
    code = f"import os; {hide}; open('z', 'w').close()"
    done = user.run("run", "--policy", "small", "--out", "out", "-c", code, status=5)
    assert "left out" in done.stderr and (user.folder / "out/z").exists()


def test_names_that_are_not_utf_8_travel_both_ways(user):
    names = [b"a\xfe.txt", b"a\xff.txt", b"caf\xe9/\x93\xfa.txt", "z\ufffd.txt".encode()]
    user.write(os.fsdecode(b"in\xe9/put\xe9"), "input")
    code = (
        "import os; os.mkdir(b'caf\\xe9'); print(open(b'data/in\\xe9/put\\xe9').read())\n"
        f"for name in {names}: open(name, 'wb').write(name)"
    )
    done = user.json("run", "--policy", "small", "-u", "data", "--out", "out", "-c", code)
    assert done["stdout"] == "input\n" and "/home/user/a\ufffdFE.txt" in done["files"]
    assert [(user.folder / "out" / os.fsdecode(name)).read_bytes() for name in names] == names


def test_the_agent_uploads_and_describes_a_name_that_is_not_utf_8(user):
    user.write(os.fsdecode(b"caf\xe9.csv"), "a,b\n1,2\n")
    user.ask([Reply(calls=[("upload_file", {"local_file_name": "*.csv"})]), Reply("Done.")])
    assert r"pd.read_csv('/home/user/data/caf\udce9.csv'" in user.last_request.results[0]


def test_out_takes_no_more_than_the_workspace_holds(user):
    done = user.run("run", "--policy", "small", "--out", "out", "-c", SPARSE, status=5)
    assert "/home/user/x" in done.stderr and "32 MiB" in done.stderr and "sparse" in done.stderr
    assert [path.name for path in (user.folder / "out").iterdir()] == ["y"]

    links = "import os; open('0', 'wb').write(b'x' * (12 << 20))\nfor n in '123': os.link('0', n)"
    done = user.run("run", "--policy", "small", "--out", "links", "-c", links, status=5)
    assert "2 of 4 files were not saved" in done.stderr


def test_a_sparse_file_that_fits_stays_sparse(user):
    code = "f = open('x', 'wb'); f.seek(10 << 20); f.write(b'middle'); f.truncate(20 << 20);"
    user.run("run", "--policy", "small", "--out", "out", "-c", f"{code} f.close()")
    whole = bytes(10 << 20) + b"middle" + bytes((10 << 20) - 6)
    assert (user.folder / "out/x").read_bytes() == whole
    assert disk_use(user.folder / "out") < 2 << 20


def test_the_agent_s_copies_take_no_more_than_the_workspace_holds(user):
    fill = "import os; os.mkdir('{0}'); open('{0}/f', 'wb').write(b'x' * (20 << 20));"
    calls = [
        ("run_python_code", {"code": SPARSE}),
        ("download_file", {"path": "x"}),
        ("run_python_code", {"code": fill.format("first")}),
        ("run_python_code", {"code": "import shutil; shutil.rmtree('first');" + fill.format("b")}),
        ("run_python_code", {"code": "for n in range(40): open(str(n), 'w').close()"}),
    ]
    done = user.ask([Reply(calls=calls), Reply("Done.")])
    sparse, download, _, replaced, many = user.last_request.results
    assert "No copy was kept" in sparse and "sparse" in download and "sparse" in done.stderr
    assert replaced == "File written: /home/user/b/f\n"
    assert many.endswith("[and 10 more files]\n")
    assert 20 << 20 <= disk_use(user.folder.parent) < 22 << 20


def test_a_search_of_the_data_folder_says_what_it_left_out(user):
    user.write("d/" * 130 + "deep.csv", "x")
    user.write("d/" * 40 + "found.csv", "x")
    calls = [("glob_search", {"pattern": pattern}) for pattern in ("**/*.csv", "{a,b}" * 7)]
    user.ask([Reply(calls=calls), Reply("Done.")])
    deep, braces = user.last_request.results
    assert "found.csv" in deep and "too deep" in deep and "over 64 patterns" in braces


def test_what_was_written_to_a_file_that_is_still_open_can_be_fetched(small):
    for word in ("first", "again"):
        small.printed(
            f"import csv; w = None; w = csv.writer(open('a', 'w')); w.writerow([{word!r}])"
        )
        assert small.get("a") == f"{word}\r\n".encode()
    small.printed("w.writerow([1])")
    assert small.get("a") == b"again\r\n1\r\n"


def test_out_says_when_two_names_are_spelt_alike(user):
    code = "for name in b'caf\\xe9', 'caf\\ufffdE9': open(name, 'w').close()"
    done = user.run("run", "--policy", "small", "--out", "out", "-c", code, status=5)
    assert "rename it" in done.stderr
