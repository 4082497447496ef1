"""run_code and contexts, through the stock SDK."""

import base64
import threading

import pytest
from e2b import NotFoundException, TimeoutException
from e2b_code_interpreter import Sandbox
from e2b_code_interpreter.charts import BarChart


def test_logs_results_errors_and_callbacks(sandbox):
    seen = {"out": [], "err": [], "results": [], "errors": []}
    callbacks = {
        "on_stdout": seen["out"].append,
        "on_stderr": seen["err"].append,
        "on_result": seen["results"].append,
        "on_error": seen["errors"].append,
    }
    code = "import sys\nprint('a', 'b\\u2028')\nprint(2, file=sys.stderr)\ndisplay(1)\n'main'"
    first = sandbox.run_code(code, **callbacks)
    assert (first.logs.stdout, first.logs.stderr) == (["a b\u2028\n"], ["2\n"])
    assert [(r.text, r.is_main_result) for r in first.results] == [("1", False), ("main", True)]
    assert first.text == "main" and first.error is None

    second = sandbox.run_code("1 / 0", **callbacks)
    assert (second.error.name, second.error.value) == ("ZeroDivisionError", "division by zero")
    assert "1 / 0" in second.error.traceback
    assert second.execution_count == first.execution_count + 1
    assert [len(calls) for calls in seen.values()] == [1, 1, 2, 1]
    assert seen["err"][0].error and seen["out"][0].timestamp > 10**18


def test_every_format(sandbox):
    formats = {
        "html": ("text/html", "<b>x</b>"),
        "markdown": ("text/markdown", "*x*"),
        "latex": ("text/latex", "$x$"),
        "svg": ("image/svg+xml", "<svg/>"),
        "jpeg": ("image/jpeg", "AAAA"),
        "pdf": ("application/pdf", "AAAA"),
        "json": ("application/json", {"a": 1}),
        "javascript": ("application/javascript", "1;"),
    }
    bundle = {**dict(formats.values()), "text/x-own": "own"}
    (result,) = sandbox.run_code(f"display({bundle!r}, raw=True)").results
    assert set(result.formats()) == {*formats, "text/x-own"}
    assert all(result[name] == value for name, (_, value) in formats.items())
    assert sandbox.run_code("{'a': [1]}").results[0].json == {"a": [1]}


def test_tables_and_charts_carry_their_data(sandbox):
    (table,) = sandbox.run_code("import pandas as pd\npd.DataFrame({'a': [1, 2]})").results
    assert table.data == {"a": [1, 2]} and "<table" in table.html

    code = (
        "import matplotlib.pyplot as plt\nplt.bar(['a', 'b'], [3, 5]); plt.title('T'); plt.show()"
    )
    (figure,) = sandbox.run_code(code).results
    assert base64.b64decode(figure.png).startswith(b"\x89PNG")
    assert isinstance(figure.chart, BarChart) and figure.chart.title == "T"
    assert [(bar.label, bar.value) for bar in figure.chart.elements] == [("a", 3), ("b", 5)]


def test_a_saved_image_is_shown_once(sandbox, session):
    code = "from PIL import Image\nImage.new('RGB', (2, 2)).save('i.png')"
    assert [bool(result.png) for result in sandbox.run_code(code).results] == [True]
    chart = "import matplotlib.pyplot as plt\nplt.plot([1]); plt.savefig('c.png')"
    assert len(sandbox.run_code(chart).results) == 1
    assert session.run(code)["results"] == []


@pytest.mark.parametrize(
    ("language", "code"),
    [("python", "import os; print(os.environ['TEAM'])"), ("bash", "echo $TEAM")],
)
def test_a_call_s_environment_lasts_for_that_call(sandbox, language, code):
    assert sandbox.run_code(code, language, envs={"TEAM": "legal"}).logs.stdout == ["legal\n"]
    assert sandbox.run_code(code, language).logs.stdout == ["finance\n"]


@pytest.mark.parametrize("step", ["pass", "print('.')"])
def test_a_client_that_gives_up_interrupts_its_cell(sandbox, step):
    with pytest.raises(TimeoutException):
        sandbox.run_code(f"import time\nkept = 7\nwhile True: time.sleep(.1); {step}", timeout=1)
    assert sandbox.run_code("kept", timeout=60).text == "7"


def test_contexts(sandbox):
    context = sandbox.create_code_context(cwd="/home/user/project")
    assert (context.language, context.cwd) == ("python", "/home/user/project")
    assert sandbox.list_code_contexts()[-1] == context
    assert sandbox.run_code("import os; own = 1; os.getcwd()", context=context).text == context.cwd
    assert sandbox.run_code("own").error.name == "NameError"

    sandbox.restart_code_context(context)
    assert sandbox.run_code("own", context=context).error.name == "NameError"
    sandbox.remove_code_context(context)
    assert context not in sandbox.list_code_contexts()
    with pytest.raises(NotFoundException, match="no context"):
        sandbox.restart_code_context(context)

    shell = sandbox.create_code_context(language="bash", cwd="/tmp")
    assert sandbox.run_code("pwd", context=shell).logs.stdout == ["/tmp\n"]


def test_killing_a_sandbox_ends_its_cell_and_commands(e2b_daemon):
    sandbox = Sandbox.create("small")
    command = sandbox.commands.run("sleep 600", background=True)
    killer = threading.Thread(target=sandbox.kill)
    with pytest.raises(TimeoutException, match="killed while the request was in progress"):
        code = "print('begun'); import time; time.sleep(200)"
        sandbox.run_code(code, on_stdout=lambda _: killer.start())
    killer.join()
    with pytest.raises(TimeoutException, match="killed or reached its end of life"):
        command.wait()
