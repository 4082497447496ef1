"""Each tool, as a model would use and misuse it."""

import io
import os
import re

import openpyxl
from harness import policy
from model_server import Reply, call, cell
from release import released


def results_of(user, name, *calls):
    """Makes the calls in parallel, and returns what the model is told."""
    user.ask([Reply(calls=[(name, arguments) for arguments in calls]), Reply("Done.")])
    return user.last_request.results


def plant_secrets(user):
    (user.folder / "outside").mkdir()
    (user.folder / "outside/secret.csv").write_text("password\n")
    user.write(".env", "password\n")
    user.write(".git/config.csv", "password\n")
    (user.data / "link.csv").symlink_to("../outside/secret.csv")
    (user.data / "linked").symlink_to("../outside")
    (user.data / "env.csv").symlink_to(".env")
    os.mkfifo(user.data / "pipe.csv")


def test_glob_search(user):
    for age, name in enumerate(["new.csv", "a..b.xlsx", "deep/er/old.csv", "deep/note.txt"]):
        os.utime(user.write(name, "x"), (1000 - age, 1000 - age))
    (user.data / "deep/alias.txt").symlink_to("note.txt")
    expected = {
        "*.csv": "/new.csv",
        "**/*.csv": "/new.csv\n/deep/er/old.csv",
        "*.{csv,xlsx}": "/new.csv\n/a..b.xlsx",
        "/deep/*": "/deep/alias.txt\n/deep/note.txt",
        "old.*": "No files found at that level. In subfolders:\n/deep/er/old.csv",
        "*.parquet": "No files found",
    }
    calls = [{"pattern": pattern} for pattern in expected]

    results = results_of(user, "glob_search", *calls, {"pattern": "*/*", "path": "/deep"})

    assert results == [*expected.values(), "/deep/er/old.csv"]


def test_grep_search(user):
    user.write("a.csv", "id,city\r\n1,Oslo\r\n22,oslo\r\n")
    user.write("sub/b.txt", b"caf\xe9 Oslo\n")
    user.write("many.log", "a line\n" * 100_000)
    user.write(".ignore", "*\n")
    with user.write("huge.txt", "Oslo\n").open("ab") as huge:
        huge.truncate(1001 << 20)

    found, lines, counted, flag, broken, flood, too_big = results_of(
        user,
        "grep_search",
        {"pattern": "Oslo"},
        {"pattern": r"(?i)^\d\d,oslo$|caf", "output_mode": "content"},
        {"pattern": "(?i)oslo", "output_mode": "count", "include": "*.{csv,tsv}"},
        {"pattern": "--version"},
        {"pattern": "("},
        {"pattern": "line", "output_mode": "content", "path": "/many.log"},
        {"pattern": "Oslo", "path": "huge.txt"},
    )

    assert found == "/a.csv\n/sub/b.txt"
    assert lines == "/a.csv:3:22,oslo\n/sub/b.txt:1:caf\ufffd Oslo"
    assert (counted, flag) == ("/a.csv:2", "No matches found")
    assert "invalid pattern" in broken and "1,000 MB" in too_big
    assert len(flood) < 24_000 and "narrow the search" in flood


def test_no_tool_reaches_outside_the_data_folder_or_a_hidden_file(user):
    plant_secrets(user)
    paths = [
        "../outside",
        "link.csv",
        "linked",
        "linked/secret.csv",
        ".env",
        "env.csv",
        ".git",
        "pipe.csv",
    ]
    paths += [str(user.folder / "outside/secret.csv"), "data/../../outside"]
    calls = [("glob_search", {"pattern": p}) for p in ("**/*", "../**/*", "linked/*", ".*")]
    calls += [
        ("grep_search", {"pattern": "pass", "include": p}) for p in ("", "*", ".env", "**/.git/**")
    ]
    calls += [("grep_search", {"pattern": "pass", "path": path}) for path in paths]
    calls += [("upload_file", {"local_file_name": path}) for path in [*paths, "/", "**/*"]]

    user.ask([Reply(calls=calls), Reply("Nothing.")])

    results = user.last_request.results
    assert results[:8] == ["No files found"] * 4 + ["No matches found"] * 4
    assert [result for result in results[8:] if not result.startswith("Error: ")] == []


def test_upload_of_a_folder_says_how_the_columns_differ(user):
    user.write("q/東京.csv", "id,total\n1,2.5\n2,3.5\n")
    user.write("q/大阪.csv", "id,total\n1,2.5\n")
    os.utime(user.write("q/old/名古屋.csv", "id,sum\nx,2.5\ny,1.5\n"), (1, 1))
    user.write("q/empty.bin", "")

    folder, prefixed = results_of(
        user, "upload_file", {"local_file_name": "/q"}, {"local_file_name": "./data/q/大阪.csv"}
    )

    for name in ("東京.csv", "大阪.csv", "old/名古屋.csv", "empty.bin"):
        assert f"Sandbox path: /home/user/data/q/{name}\n" in folder
    [difference] = [line for line in folder.splitlines() if line.startswith("- /home/user/data")]
    assert "名古屋" in difference and 'has "id" as' in difference
    assert 'lacks "total"; adds "sum"' in difference
    assert "Sandbox path: /home/user/data/q/大阪.csv" in prefixed


def test_unrelated_files_show_only_the_columns_that_they_share(user):
    user.write("orders.csv", "order,customer_id,day,total\n1,7,Mon,2.5\n")
    user.write("people.csv", "Customer ID,name,city\nx7,Ann,Oslo\n")
    for name in ("rain", "stock", "votes"):
        user.write(f"{name}.csv", ",".join(f"{name}_{c}" for c in "abcd") + "\n1,2,3,4\n")

    [told] = results_of(user, "upload_file", {"local_file_name": "/"})

    [shared] = told.split("Columns that unlike files share:\n")[1].splitlines()
    assert "data/orders.csv (int64" in shared and "data/people.csv (str" in shared
    assert "lacks" not in told and "differ from" not in told


def write_ten_sheets(user):
    book, names = openpyxl.Workbook(), [f"Part {letter}" for letter in "ABCDEFGHIJ"]
    book.remove(book.active)
    for name in names:
        sheet = book.create_sheet(name)
        sheet.append([f"{name} measure {n}" for n in range(40)])
        for row in range(5):
            sheet.append([row * 1000.5 + n for n in range(40)])
    book.save(source := io.BytesIO())
    return names, user.write("book.xlsx", source.getvalue())


def test_every_table_of_a_large_workbook_is_listed_and_any_can_be_described(user):
    names, path = write_ten_sheets(user)
    asked = [
        {"path": "data/book.xlsx", "table": "part f"},
        {"path": "/home/user/data/book.xlsx", "table": "Part Z"},
        {"path": "/tmp/made.csv"},
        {"path": "/home/user"},
    ]
    script = [
        call("describe_file", path="/book.xlsx"),
        call("upload_file", local_file_name="book.xlsx"),
        cell("open('/tmp/made.csv', 'w').write('a,b\\n1,2\\n')"),
        Reply(calls=[("describe_file", arguments) for arguments in asked]),
        Reply("Done."),
    ]

    user.ask(script)

    early, uploaded, _, one, unknown, made, folder = user.last_request.results
    assert "upload_file copies and describes it. Once uploaded, it is /home/user/data/" in early
    assert re.findall(r"^(?:Table '|- \")(Part \w)", uploaded, re.M) == names
    assert "left out" not in uploaded and "describe_file" in uploaded and len(uploaded) < 16_000
    assert "sheet_name='Part F'" not in uploaded
    assert "Part F measure 39" in one and "sheet_name='Part F'" in one and "Part E" not in one
    assert '"Part J"' in unknown and 'no table "Part Z"' in unknown
    assert "pd.read_csv('/tmp/made.csv')" in made
    assert f"/home/user/data/book.xlsx ({path.stat().st_size:,} bytes)" in folder


def test_so_it_is_on_a_released_image_whose_tables_have_no_text(user, start_daemon):
    user.use_daemon(start_daemon({"small": policy(image=released().image)}, snapshots=False))
    names, _ = write_ten_sheets(user)
    one = call("describe_file", path="data/book.xlsx", table="Part F")

    user.ask([call("upload_file", local_file_name="book.xlsx"), one, Reply("Done.")])

    uploaded, table = user.last_request.results
    assert re.findall(r'^- "(Part \w)', uploaded, re.M) == names
    assert "sheet_name='Part F'" in table and "left out" not in table


def test_duckdb_is_not_the_advice_when_duckdb_ran_out_of_memory(user):
    start = (
        "import duckdb; db = duckdb.connect(config={'memory_limit': '20MB', 'temp_directory': ''})"
    )
    query = "SELECT count(DISTINCT key) FROM range(2000000) t(key)"
    start += "; db.sql('SELECT approx_count_distinct(1), approx_quantile(1, 0.5)').fetchall()"
    whole = f"db.sql('{query}').fetchall()"
    part = f"db.sql(f'{query} WHERE hash(key) % 64 = {{n}}').fetchall()[0][0]"
    parts = f"sum({part} for n in range(64))"

    started, failed, advised = results_of(
        user, "run_python_code", *({"code": code} for code in (start, whole, parts))
    )

    assert "one part at a time" in failed and "with DuckDB" not in failed
    assert started == "[(1, 1)]\n" and advised == "2000000\n"


def test_a_file_too_big_for_the_policy_gets_advice_before_any_upload(user):
    with user.write("big.csv", "").open("ab") as big:
        big.truncate(1200 << 20)

    done = user.ask(
        [Reply(calls=[("upload_file", {"local_file_name": "big.csv"})]), Reply("Sorry.")]
    )

    assert "--policy large" in user.last_request.results[0] and "--policy large" in done.stderr


def test_run_python_code(user):
    flood, error, binary, two, saved, crash, silent = results_of(
        user,
        "run_python_code",
        {"code": "print('é' * 200_000 + 'END')"},
        {"code": "print('before'); {}['k']"},
        {"code": "import os; os.write(1, b'a\\0\\xffb');"},
        {"code": "import matplotlib.pyplot as plt\nfor n in (1, 2): plt.plot([0, n]); plt.show()"},
        {"code": "plt.plot([3, 1]); plt.savefig('figure.png'); plt.close()"},
        {"code": "os._exit(3)"},
        {"code": "x = 1"},
    )

    assert len(flood) < 13_000 and "bytes left out" in flood and flood.endswith("éEND\n")
    assert error.startswith("before\n") and error.count("KeyError: 'k'") == 1
    assert binary == "a \ufffdb\n"
    assert two.count("Chart saved") == 2 and "File written: /home/user/figure.png" in saved
    assert "variables are gone" in crash and silent == "The cell ran and printed nothing."
    charts = {path.read_bytes() for path in user.folder.glob("images/*_chart_*.png")}
    assert len(charts) == 3 and charts == set(user.last_request.images)


def test_download_file_stays_in_its_folder_and_leaves_nothing_on_failure(user):
    paths = [".profile", "data", "missing.txt", "/etc/passwd", "../../etc/passwd"]
    make = ("run_python_code", {"code": "!mkdir -p data; echo hi > .profile"})

    user.ask([Reply(calls=[make, *(("download_file", {"path": p}) for p in paths)]), Reply("Ok.")])

    _, hidden, *refused = user.last_request.results
    assert hidden.endswith("output/profile") and all(r.startswith("Error: ") for r in refused)
    assert {p.name: p.read_text() for p in (user.folder / "output").iterdir()} == {
        "profile": "hi\n"
    }
