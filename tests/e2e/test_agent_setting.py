"""What the agent is pointed at, what its model is told of that, and where its work goes."""

import datetime
import json
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from harness import policy
from model_server import Refusal, Reply, call, cell, repeat_last_result

PICTURE = "from PIL import Image; Image.new('RGB', (9, 9))"


def test_the_date_and_the_files_are_told_when_they_are_new_and_nothing_earlier_changes(user):
    def ask(zone, *script):
        user.ask([*script, Reply("Yes.")], "--thread", "t", env={"TZ": zone})
        return user.last_request

    model = user.use_model("anthropic")
    user.write("deep/sales.csv", "x" * 2048)
    user.write(".env", "secret")
    before = datetime.datetime.now(datetime.UTC)
    first = ask("WEST+12")
    days = {
        f"{at - datetime.timedelta(hours=12):%A, %F}" for at in (before, before.now(before.tzinfo))
    }
    today, files = first.briefings[0].split("\n\n", 1)
    assert today in {f"[Today is {day}.]" for day in days}
    assert files.splitlines()[2:] == ["/deep/sales.csv (2 KiB)]", ""]

    tomorrow = ask("EAST-12")
    assert re.fullmatch(r"\[Today is .*\]\n\n", tomorrow.briefings[1])
    assert today not in tomorrow.briefings[1] and tomorrow.system == first.system
    assert tomorrow.body["messages"][0] == first.body["messages"][0]
    assert json.dumps(tomorrow.body).count('"signature"') == 1

    for number in range(44):
        user.write(f"{number}.csv", "")
    assert "[and 5 more; use glob_search]" in ask("EAST-12").briefings[2]
    assert "Files" not in ask("EAST-12").briefings[3]
    overflow = Refusal(400, model.dialect.overflow)
    [kept] = ask("EAST-12", overflow, overflow, overflow).briefings
    assert "Today is" in kept and "5 more" in kept

    packages = set(re.findall(r"([\w-]+) \d+\.\d", first.system))
    assert packages >= {"pandas", "numpy", "duckdb", "seaborn", "openpyxl", "scikit-learn"}
    assert not packages & {"six", "kiwisolver", "traitlets", "urllib3", "pip", "ipython"}


def test_a_huge_folder_is_listed_by_its_top_level(user):
    user.write("top.csv", "x")
    for number in range(5001):
        user.write(f"many/{number}", "")

    user.ask([Reply("Yes.")])

    assert "/top.csv (1 B)\n[Not all of the data folder" in user.last_request.briefings[0]


def test_one_file_as_the_data_hides_those_beside_it(user):
    user.write("sales.csv", "region,total\nNorth,7\n")
    user.write("private.csv", "North,secret\n")
    calls = [
        ("glob_search", {"pattern": "**/*.csv"}),
        ("grep_search", {"pattern": "North"}),
        ("upload_file", {"local_file_name": "/"}),
        ("upload_file", {"local_file_name": "private.csv"}),
        ("upload_file", {"local_file_name": "../private.csv"}),
        ("grep_search", {"pattern": "North", "path": "private.csv"}),
    ]
    user.ask([Reply(calls=calls), Reply("Seen.")], "--data", "data/sales.csv", "--thread", "t")
    listed, matched, uploaded, *refused = user.last_request.results
    assert listed == matched == "/sales.csv" and "/home/user/data/sales.csv" in uploaded
    assert all(result.startswith("Error: ") for result in refused)
    assert "private" not in user.last_request.briefings[0] + uploaded

    user.end_session_of("t")
    again = user.ask([cell("!tail -n 1 data/*"), repeat_last_result], "--thread", "t")
    assert again.stdout == "North,7\n"
    assert f"{user.data}/sales.csv\\" in user.run("export", "t", "--out", "-").stdout
    assert "no folder or file absent" in user.ask([], "--data", "absent", status=2).stderr


@pytest.fixture
def dataset():
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o755)
    (folder / "2025").mkdir()
    (folder / "2025/trips.csv").write_text("km,fare\n1,2.5\n")
    yield folder
    shutil.rmtree(folder)


def test_a_mounted_dataset_is_data_enough(user, start_daemon, dataset):
    user.data.rmdir()
    assert "no folder or file ./data" in user.ask([], status=2).stderr
    mounted = policy(datasets=f"[{{host: {dataset}, at: /data}}]")
    user.use_daemon(start_daemon({"small": mounted}))
    calls = [
        ("describe_file", {"path": "/data/2025/trips.csv"}),
        ("glob_search", {"pattern": "*"}),
        ("grep_search", {"pattern": "km"}),
        ("upload_file", {"local_file_name": "trips.csv"}),
    ]

    user.ask([Reply(calls=calls), Reply("Seen.")])

    described, listed, *refused = user.last_request.results
    assert "/data/2025/trips.csv (14 bytes)" in user.last_request.briefings[0]
    assert "pd.read_csv('/data/2025/trips.csv')" in described and listed == "No files found"
    assert all(result.startswith("Error: ") for result in refused)
    assert not user.data.exists()


def test_a_thread_keeps_its_folders_from_any_other(user):
    def deliver(*options):
        script = [
            cell(f"open('a.txt', 'w').write('x'); {PICTURE}"),
            call("download_file", path="a.txt"),
        ]
        return user.ask([*script, repeat_last_result], "--thread", "t", *options).stdout.split()[-1]

    first, second = user.folder, user.folder.with_name("elsewhere")
    assert deliver("--out", "./results") == "results/a.txt"
    second.mkdir()
    user.folder = second

    assert deliver() == f"{first}/results/a-2.txt"
    assert len(list(first.glob("images/*.png"))) == 2 and not list(second.iterdir())
    assert user.run("export", "t", "-f", "html", "-o", "-").stdout.count(' download="a') == 2
    assert deliver("--out", "new") == "new/a.txt"
    assert user.thread("t")["out_folder"] == f"{second}/new"


def test_policy_in_chat_moves_the_files_to_another_sandbox(user):
    user.write("reports/a.txt", "x")
    with user.write("big.csv", "").open("ab") as big:
        big.truncate(1200 << 20)
    user.use_model("openai").script[:] = [
        cell("open('made', 'w').write('kept')"),
        call("upload_file", local_file_name="big.csv"),
        Reply("Too big."),
        cell("print(open('made').read())"),
        repeat_last_result,
    ]
    typed = ["First?", "/policy nonesuch", "/policy", "/polcy compute", "/policy  compute "]

    done = user.run(
        "chat",
        "-p",
        "small",
        "-t",
        "t",
        input="\n".join([*typed, "/reports has what?\n"]),
        status=1,
    )

    seen = user.last_request
    assert re.findall(r"policy is (\w+)\.", done.stderr) == ["small", "compute"]
    assert "nonesuch" in done.stderr and "/policy NAME" in seen.results[1]
    assert len(seen.questions) == 2 and "variables and imports are gone" in seen.questions[1]
    assert done.stdout.endswith("kept\n") and "512 MiB of memory" in seen.system
    assert user.session_of("t")["policy"] == "compute"


def test_a_refused_policy_leaves_no_sandbox_behind(user):
    user.use_model("openai").script[:] = [Reply("Yes.")]

    user.run("chat", "-p", "small", input="/policy compute\nWell?\n/policy nonesuch\n", status=1)

    [thread] = user.json("threads")["threads"]
    assert user.last_request.questions == ["Well?"]
    session = user.session_of(thread["name"])
    assert (session["policy"], session["state"]) == ("compute", "ended")
