"""The agent from a question to an answer, on real sandboxes: threads, recovery and exports."""

import io
import json
import re
import signal
import threading
import time

import nbformat
import openpyxl
import pytest
from model_dialects import DIALECTS
from model_server import Reply, call, cell, repeat_last_result
from PIL import Image

SALES = "region,revenue\nNorth,120\nSouth,80\nNorth,30\n"
CHART = "totals.plot.bar(title='Revenue', xlabel='Region', ylabel='EUR', figsize=(10, 6));"


def load_as_described(seen):
    [read_with] = re.findall(r"pd\.read_\w+\(.*", seen.results[-1])[-1:]
    return cell(f"import pandas as pd\ndf = {read_with}\nprint(df.shape, df.isna().sum().sum())")


def whole_analysis():
    return [
        call("glob_search", pattern="**/*.csv"),
        lambda seen: call("upload_file", local_file_name=seen.results[-1]),
        load_as_described,
        cell(
            "totals = df.groupby('region').revenue.sum()\ntotals.to_csv('totals.csv')\ntotals.North"
        ),
        Reply("Now the chart.", [("run_python_code", {"code": CHART})]),
        lambda seen: Reply(f"North took **{re.search('[0-9]{3}', seen.results[3])[0]}**."),
    ]


@pytest.mark.parametrize("provider", DIALECTS)
def test_analysis_and_a_follow_up_after_the_sandbox_has_gone(user, provider):
    model, user.policy = user.use_model(provider), None
    user.write("2025/Café – Q1 (v2).csv", SALES)

    first = user.ask(whole_analysis(), "--thread", "sales")

    seen = user.last_request
    assert first.stdout == "North took **150**.\n"
    assert f"{model.dialect.name}:{model.dialect.model} at {model.url}" in first.stderr
    assert "6 steps, 600 tokens in, 120 out" in first.stderr
    assert len(seen.tools) == 6 and "2 GiB of memory" in seen.system and "duckdb" in seen.system
    assert "Sandbox path: /home/user/data/2025/Café – Q1 (v2).csv" in seen.results[1]
    assert seen.results[2] == "(3, 2) 0\n"
    [chart] = user.folder.glob("images/*_chart_1.png")
    assert seen.images == [chart.read_bytes()] and Image.open(chart).width > 700

    user.end_session_of("sales")
    chart.unlink()
    check = (
        "import glob; print('df' in globals(), open('totals.csv').read(), glob.glob('data/*/*'))"
    )
    second = user.ask([cell(check), repeat_last_result], "--thread", "sales", question="And South?")

    assert second.stdout.startswith("False region,revenue\nNorth,150\nSouth,80\n")
    assert second.stdout.endswith("['data/2025/Café – Q1 (v2).csv']\n")
    assert "variables and imports are gone" in user.last_request.questions[-1]
    assert len(user.last_request.images) == 1
    if provider == "anthropic":
        assert json.dumps(user.last_request.body).count('"signature"') == 7
    if provider == "responses":
        assert json.dumps(user.last_request.body).count('"encrypted_content"') == 7


def test_an_untidy_workbook_becomes_a_clean_one_beside_its_source(user):
    book = openpyxl.Workbook()
    book.active.append(["Read the second sheet."])
    sheet = book.create_sheet("Sales")
    for row in [
        ["Sales in Q1"],
        [],
        ["Region", "Units"],
        ["North", 3],
        [],
        ["South", 4],
        ["Total", 7],
    ]:
        sheet.append(row)
    book.save(source := io.BytesIO())
    path = user.write("sales.xlsx", source.getvalue())
    script = [
        call("upload_file", local_file_name="sales.xlsx"),
        load_as_described,
        cell("df.to_excel('sales.xlsx', index=False)"),
        call("download_file", path="/home/user/sales.xlsx"),
        repeat_last_result,
    ]

    done = user.ask(script, "--out", "data")

    assert done.stdout == "Saved on the user's disk as data/sales-2.xlsx\n"
    assert path.read_bytes() == source.getvalue()
    rows = list(openpyxl.load_workbook(user.data / "sales-2.xlsx").active.values)
    assert rows == [("Region", "Units"), ("North", 3), ("South", 4)]


def test_a_named_thread_keeps_its_variables_and_an_unnamed_one_frees_its_sandbox(user):
    user.ask([cell("x = 41"), Reply("Set.")], "--thread", "kept")
    assert user.ask([cell("x + 1"), repeat_last_result], "--thread", "kept").stdout == "42\n"

    report = json.loads(user.ask([cell("1 / 0"), Reply("No.")], "--json").stdout)

    assert user.session_of(report["thread"])["state"] == "ended"
    assert [step["role"] for step in report["steps"]] == ["user", "assistant", "tool", "assistant"]
    assert report["steps"][2]["cell"]["error"]["name"] == "ZeroDivisionError"
    assert (report["answer"], report["usage"]["input_tokens"]) == ("No.", 200)
    user.run("threads", "delete", report["thread"])
    assert [(t["name"], t["questions"]) for t in user.json("threads")["threads"]] == [("kept", 2)]


def test_recovery_notes_changed_and_missing_inputs_and_keeps_what_cells_did(user):
    files = {
        name: user.write(f"{name}.txt", "old") for name in ("changed", "gone", "touched", "edited")
    }
    edit = "open('data/edited.txt', 'w').write('cell'); open('scratch', 'w').close()"
    script = [
        call("upload_file", local_file_name="*.txt"),
        cell(edit),
        cell("!rm scratch"),
        Reply("Ok."),
    ]
    user.ask(script, "--thread", "t")
    user.end_session_of("t")
    files["changed"].write_text("new")
    files["gone"].unlink()
    files["touched"].touch()

    done = user.ask([cell("!ls; grep . data/*"), repeat_last_result], "--thread", "t")

    assert done.stdout.split() == [
        "data",
        "data/changed.txt:new",
        "data/edited.txt:cell",
        "data/touched.txt:old",
    ]
    news = user.last_request.questions[-1]
    assert "changed.txt has changed" in news and "gone.txt is missing" in news
    assert "touched" not in news and "edited" not in news


def test_a_sandbox_that_ends_during_a_question_is_replaced(user):
    def end_it(seen):
        user.end_session_of("t")
        return cell("open('note').read()")

    done = user.ask(
        [cell("open('note', 'w').write('kept')"), end_it, repeat_last_result], "-t", "t"
    )

    assert "variables and imports are gone" in done.stdout and "'kept'" in done.stdout


def test_a_sandbox_that_ends_during_a_cell_is_not_said_to_keep_its_files(user):
    slow = cell("import time; print('as' + 'leep', flush=True); time.sleep(60)")
    script = [cell("open('note', 'w').write('kept')"), slow, cell("open('note').read()")]
    user.use_model("openai").script[:] = [*script, Reply("Done.")]
    process = user.start("ask", "-p", "small", "--thread", "t", "Sleep.")
    while process.stderr.readline().strip() != "asleep":
        assert process.poll() is None

    user.end_session_of("t")
    process.communicate()

    _, ended, later = user.last_request.results
    assert "will again have" in ended and "files remain" not in ended and "'kept'" in later


@pytest.mark.parametrize("death", [signal.SIGKILL, signal.SIGINT])
def test_a_thread_goes_on_after_its_process_dies_in_a_cell(user, death):
    slow = (
        "run_python_code",
        {"code": "import time; print('as' + 'leep', flush=True); time.sleep(1.5)"},
    )
    user.use_model("gemini").script[:] = [cell("x = 7"), Reply(calls=[slow, slow])]
    process = user.start("ask", "-p", "small", "--thread", "t", "Sleep.")
    while process.stderr.readline().strip() != "asleep":
        assert process.poll() is None
    assert "another agentctl" in user.run("ask", "--thread", "t", "Me too.", status=4).stderr
    process.send_signal(death)
    assert process.wait() == (130 if death == signal.SIGINT else -9)

    assert user.ask([cell("x"), repeat_last_result], "--thread", "t").stdout == "7\n"
    assert ("interrupted" if death == signal.SIGINT else "stopped") in user.last_request.results[2]


def test_the_agent_rides_through_a_restart_and_stops_when_it_loses_its_key(user, start_daemon):
    user.use_daemon(daemon := start_daemon())
    key, comeback = daemon.new_key("default"), threading.Timer(0.2, daemon.start)

    def restart(seen):
        daemon.kill()
        comeback.start()
        return cell("x + 1")

    def revoke(seen):
        comeback.join()
        daemon.http.delete(f"/api/v1/admin/keys/{key['id']}")
        return cell("x")

    done = user.ask(
        [cell("x = 41"), restart, revoke], env={"PADDOCK_API_KEY": key["key"]}, status=3
    )

    assert user.last_request.results[-1] == "42\n"
    assert "does not accept the key" in done.stderr.splitlines()[-1]


def test_a_thread_can_change_provider_policy_and_instructions(user):
    (user.folder / "brief.md").write_text("Answer like a pirate.")
    user.use_model("anthropic")
    user.policy = None
    user.ask([cell("open('f', 'w').write('kept')"), Reply("One.")], "--thread", "t")
    first = user.session_of("t")["id"]

    user.ask([Reply("Two.")], "--thread", "t", "--system", "brief.md", "--policy", "compute")
    user.use_model("gemini")
    done = user.ask([cell("print(open('f').read())"), repeat_last_result], "--thread", "t")

    assert done.stdout == "kept\n" and user.session_of("t")["policy"] == "compute"
    assert user.last_request.system.startswith("Answer like a pirate.\n")
    assert "512 MiB of memory" in user.last_request.system
    assert user.json("sessions", "inspect", first)["state"] == "ended"


def test_figures_that_no_cell_printed_are_pointed_out(user):
    code = "print(5076.016260, 0.33968, 1234567.8, '7,815,42', 1299.97)"
    supported = "5,076.02 g; 34.0%; 33.97%; 1.23 million; 1.234.567,80; 815; 1,300; 12 rows in 2025"
    script = [cell(code), Reply(f"{supported}. But 5,176 and 33.5%.")]

    done = user.ask(script, "--json", question="And in 2025?")

    assert json.loads(done.stdout)["unsupported_figures"] == ["5,176", "33.5"]
    assert "which no cell printed: 5,176; 33.5\n" in done.stderr


def test_the_step_limit_stops_a_runaway(user):
    done = user.ask([call("glob_search", pattern="*")] * 3, "--max-steps", "3", status=5)

    assert done.stdout == "" and "no answer after 3 steps" in done.stderr


def test_exports(user):
    user.policy = None
    user.write("sales.csv", SALES)
    *steps, _ = whole_analysis()
    answer = "| Region | EUR |\n|---|--:|\n| North | 150 |\n\n"
    answer += "<script>alert(1)</script>\n\n![a](http://127.0.0.1:9/a) [b](javascript:c)"
    plotly = cell("import plotly.graph_objects as go; go.Figure(go.Bar(y=[1])).show()")
    script = [
        *steps,
        cell("print('<b>'); 1 / 0"),
        plotly,
        cell("import os; os._exit(3)"),
        Reply(answer),
    ]
    user.ask(script, "--thread", "t", question="Is <i>North</i> first?")

    assert user.run("export", "t").stdout == "t.ipynb\n"
    assert user.run("export", "t").stdout == "t-2.ipynb\n"
    notebook = nbformat.read(user.folder / "t.ipynb", as_version=nbformat.NO_CONVERT)
    nbformat.validate(notebook)
    cells = [c for c in notebook.cells if c.cell_type == "code"]
    assert "image/png" in cells[3].outputs[0].data and cells[4].metadata.tags == [
        "raises-exception"
    ]
    assert cells[5].outputs[0].data["application/vnd.plotly.v1+json"]["data"][0]["y"] == [1]
    assert [c.cell_type for c in notebook.cells if "_exit" in c.source] == ["raw"]
    # Run again from another folder, where no path of the first sandbox leads anywhere.
    move = "import os; os.renames('data', 'elsewhere/data'); os.chdir('elsewhere')"
    code = "\n".join([move, *(c.source for c in cells[:4]), "print(totals.South)"])
    again = user.json("run", "--upload", "data/sales.csv", "-c", code)
    assert again["stdout"].endswith("(3, 2) 0\n80\n") and len(again["charts"]) == 1

    page = user.run("export", "t", "--format", "html", "--out", "-").stdout
    assert '<td align="right">150</td>' in page and "ZeroDivisionError" in page
    assert not re.search("<script|<i>|<b>|javascript:", page)
    assert re.findall('src="(.{15})', page) == ["data:image/png;"]


def test_a_notebook_warns_and_runs_nothing_that_the_sandbox_stopped(user):
    inert = [
        "%pip install --quiet no-such-package",
        "import subprocess\nsubprocess.run(['python', '-m', 'pip', 'install', '--help'])",
        "import urllib.request; urllib.request.urlopen('http://127.0.0.1:9/')",
        "import socket as s\ntry: s.socket().connect(('127.0.0.1', 9))\n"
        "except OSError as e: print(e)",
        "open('/usr/planted', 'w')",
    ]
    live = ["total = 1207  # needs no pip install here\ntotal", "{}['install']"]
    user.ask([*map(cell, inert + live), Reply("1,207 of 9,876.")], "--thread", "t")
    user.ask([Reply("Still 1,207.")], "--thread", "t")

    notebook = nbformat.reads(user.run("export", "t", "--out", "-").stdout, nbformat.NO_CONVERT)

    nbformat.validate(notebook)
    first, _, *cells = notebook.cells
    assert first.cell_type == "markdown" and "read it first" in first.source
    assert re.search(r"Python 3\.13\.\d+, with .*pandas \d+\.\d+", first.source)
    assert [c.source for c in cells if c.cell_type == "code"] == live
    texts = [c.source for c in cells if c.cell_type == "raw"]
    assert all(code in text for code, text in zip(inert, texts, strict=True))
    assert [c.source for c in cells[-4:]] == [
        "1,207 of 9,876.",
        "> **Check these figures, which no cell printed: 9,876**",
        "## What is in the data?",
        "Still 1,207.",
    ]


def test_the_terminal_gets_charts_and_prose_but_no_control_characters(user):
    attack = "\x1b]0;title\x07\x1b[2J\x9b2J\u202e"
    code = f"import matplotlib.pyplot as plt; print({attack!r}); plt.plot([1, 2]);  # {attack}"
    answer = (
        f"{attack} &#27;[2J **Bold** 2*3*4\n\n| Name | N |\n|---|---|\n| 東京 | 5 |\n| a | 100 |"
    )
    user.use_model("openai").script[:] = [cell(code), call(attack, a=attack), Reply(answer)]

    terminal = user.terminal("ask", "Draw.", env={"TERM": "xterm-kitty", "NO_COLOR": "1"})

    assert terminal.finish() == 0
    screen = terminal.screen.decode()
    assert "\x1b_Ga=T,f=100" in screen and "Bold 2*3*4" in screen
    assert "東京    5\r\na     100" in screen
    ours = r"\x1b_G[\w=,;+/]*\x1b\\|\x1b\[(K|J|\d+A|\?7[lh])|[\r\n]"
    assert not re.search("[\x00-\x1f\x7f-\x9f\u202e]", re.sub(ours, "", screen))


def test_chat_has_history_and_ctrl_c_stops_only_the_step(user):
    model = user.use_model("openai")
    model.script[:] = [
        cell("import time; x = 5; print('as' + 'leep', flush=True); time.sleep(60)"),
        Reply("Half of an answer", breaks_after=3, stalls=True),
        cell("x * 111"),
        repeat_last_result,
    ]
    terminal = user.terminal("chat", "-p", "small", env={"NO_COLOR": "1"})

    def enter(keys, then):
        terminal.expect("\n> ")
        time.sleep(0.1)  # libedit prints its prompt just before it takes the terminal
        terminal.type(keys)
        terminal.expect(then)

    enter("Größe?\r", then="asleep")
    terminal.type("\x03")
    enter("\x1b[A\r", then="Half of")
    terminal.type("\x03")
    enter("never mind", then="mind")
    terminal.type("\x03")
    enter("And x?\r", then="555")
    enter("/export r.html\r", then="r.html\r\nr.html")
    enter("\x04", then="To continue")

    assert terminal.finish() == 0
    assert user.last_request.questions == ["Größe?", "Größe?", "And x?"]
    assert "555" in (user.folder / "r.html").read_text()
