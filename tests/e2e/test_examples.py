"""The examples for other frameworks, run as they are against a scripted model."""

import itertools
import json
import re
import shutil
import subprocess
import sys
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from e2b_fixtures import e2b_variables
from harness import ROOT, Session

EXAMPLES = ROOT / "examples"
pytestmark = pytest.mark.slow  # importing a framework takes longer than most tests
SERIAL = itertools.count()


class Scripted(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = json.dumps(self.server.script.pop(0)(request)).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def run_example(daemon, tmp_path):
    """Each step of the script turns a request's body into the model's reply."""
    server = HTTPServer(("127.0.0.1", 0), Scripted)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    models = {"GOOGLE_GEMINI_BASE_URL": url, "OPENAI_BASE_URL": url}
    keys = {"GEMINI_API_KEY": "scripted", "OPENAI_API_KEY": "scripted"}
    offline = {"LANGSMITH_TRACING": "false", "HF_HUB_OFFLINE": "1"}
    offline |= {"OPENAI_AGENTS_DISABLE_TRACING": "1", "FASTMCP_CHECK_FOR_UPDATES": "off"}

    def run(name, script, *questions):
        server.script = script
        done = subprocess.run(
            [sys.executable, EXAMPLES / name, *questions],
            env={**daemon.env, **e2b_variables(daemon), **models, **keys, **offline},
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0 and not script, done.stderr[-3000:]
        return done.stdout

    yield run
    server.shutdown()
    server.server_close()


def gemini(part):
    return {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}


def gemini_call(name, **arguments):
    return gemini({"functionCall": {"name": name, "args": arguments}})


def gemini_result(request):
    (text,) = request["contents"][-1]["parts"][0]["functionResponse"]["response"].values()
    return str(text)


def test_langchain_on_the_e2b_sdk(run_example, tmp_path):
    shutil.copytree(EXAMPLES / "data", tmp_path / "data")
    rows = len((tmp_path / "data/sales.csv").read_text().splitlines()) - 1

    def load(request):
        path = gemini_result(request).removeprefix("Sandbox path: ")
        code = f"import pandas as pd\ntable = pd.read_csv({path!r})\nprint(len(table), 'rows')"
        return gemini_call("run_python_code", code=code)

    def draw(request):
        assert "How many?" in json.dumps(request)
        return gemini_call("run_python_code", code="table.count().plot.bar();")

    def answer(request):
        return gemini({"text": gemini_result(request)})

    script = [
        lambda _: gemini_call("glob_search", pattern="sales*"),
        lambda request: gemini_call("upload_file", local_file_name=gemini_result(request)),
        *(load, answer, draw, answer),
    ]
    printed = run_example("e2b/langchain_agent.py", script, "How many?", "Chart it")
    (chart,) = (tmp_path / "images").iterdir()
    assert printed == f"{rows} rows\nChart saved as images/{chart.name}\n"
    assert chart.read_bytes().startswith(b"\x89PNG")
    assert "paddock" not in (EXAMPLES / "e2b/langchain_agent.py").read_text().lower()


def chat(**message):
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", **message}}
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    return {"id": "1", "object": "chat.completion", "choices": [choice], "usage": usage}


def chat_call(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return chat(tool_calls=[{"id": name, "type": "function", "function": function}])


def test_smolagents_on_the_e2b_sdk(run_example):
    script = [
        lambda _: chat(content="<code>\nimport getpass\nname = getpass.getuser()\n</code>"),
        lambda _: chat(content="<code>\nfinal_answer(f'{name} {6 * 7}')\n</code>"),
    ]
    assert run_example("e2b/smolagents_agent.py", script, "Who are you?").endswith("user 42\n")


def test_the_openai_agents_sdk_over_mcp(run_example):
    seen = []

    def end(request):
        seen.append(json.dumps(request["messages"][-1]))
        handle = re.search(r"Started sandbox (\w+)", seen[0])
        return chat_call("end_sandbox", **({"sandbox": handle[1]} if handle else {}))

    script = [
        lambda _: chat_call("run_python_code", code="print('it is', 6 * 7)"),
        end,
        lambda request: chat(content=seen[0] + json.dumps(request["messages"][-1])),
    ]
    printed = run_example("mcp/openai_agent.py", script, "Six sevens?")
    assert "it is 42" in printed and "has ended" in printed


def response(**item):
    """In the form of OpenAI's Responses API, which these frameworks use by default."""
    item = {"id": f"item_{next(SERIAL)}", "status": "completed", **item}
    reply = {"id": f"resp_{next(SERIAL)}", "object": "response", "status": "completed"}
    return {**reply, "created_at": 0, "model": "gpt-5-mini", "output": [item]}


class Steps:
    """A model that makes these calls in turn, or says "done" for None, and notes each result."""

    def __init__(self, *calls):
        self.results = []
        self.script = [lambda request, call=call: self.reply(request, call) for call in calls]

    def reply(self, request, call):
        outputs = [item for item in request["input"] if item.get("type", "").endswith("_output")]
        self.results = [
            item["output"] if isinstance(item["output"], str) else json.dumps(item["output"])
            for item in outputs
        ]
        if not call:
            text = {"type": "output_text", "text": "done", "annotations": []}
            return response(type="message", role="assistant", content=[text])
        name, arguments = call(self.results[-1]) if callable(call) else call
        named = {"name": name, "call_id": f"call_{next(SERIAL)}"}
        if isinstance(arguments, str):
            return response(type="custom_tool_call", input=arguments, **named)
        return response(type="function_call", arguments=json.dumps(arguments), **named)


def test_the_openai_agents_sdk_s_sandbox_agent(run_example, daemon, tmp_path):
    shutil.copytree(EXAMPLES / "data", tmp_path / "data")
    rows = len((tmp_path / "data/sales.csv").read_text().splitlines()) - 1
    patch = """*** Begin Patch
*** Add File: count.py
+import pandas as pd
+table = pd.read_csv("data/sales.csv")
+table.count().plot.bar().figure.savefig("chart.png")
+print(len(table), "rows")
*** End Patch"""
    steps = Steps(
        ("apply_patch", patch),
        ("exec_command", {"cmd": "pwd; python count.py", "yield_time_ms": 30000}),
        ("view_image", {"path": "/workspace/chart.png"}),
        ("exec_command", {"cmd": "echo x >/report.md"}),
        None,
    )
    assert run_example("e2b/openai_sandbox_agent.py", steps.script, "How many?") == "done\n"
    _, counted, chart, refused = steps.results
    assert f"/workspace\n{rows} rows" in counted
    assert "data:image/png;base64,iVBOR" in chart and "Read-only file system" in refused

    # The SDK's own copy of the workspace, which it takes at the end.
    kept = max((daemon.folder / "client/state").rglob("*.tar"), key=lambda tar: tar.stat().st_mtime)
    with tarfile.open(kept) as archive:
        assert {"./count.py", "./chart.png", "./data/sales.csv"} < set(archive.getnames())


def test_deepagents_through_langchain_e2b(run_example):
    def search(result):
        path = re.search(r"/large_tool_results/\w+", result)[0]
        return "grep", {"pattern": "31337", "path": path, "output_mode": "content"}

    steps = Steps(
        ("execute", {"command": "seq 40000"}),
        search,
        ("write_file", {"file_path": "/report.md", "content": "draft"}),
        ("write_file", {"file_path": "/reports/a.md", "content": "draft"}),
        ("write_file", {"file_path": "/workspace/report.md", "content": "draft"}),
        (
            "edit_file",
            {"file_path": "/workspace/report.md", "old_string": "draft", "new_string": "final"},
        ),
        ("ls", {"path": "/workspace"}),
        ("glob", {"pattern": "**/*.md", "path": "/workspace"}),
        ("read_file", {"file_path": "/workspace/report.md"}),
        None,
    )
    assert run_example("e2b/deep_agent.py", steps.script, "Report") == "done\n"
    offloaded, found, at_root, in_folder, _, _, listed, matched, read = steps.results
    assert len(offloaded) < 5000 and "31337: 31337" in found
    assert "Failed to write file '/report.md'" in at_root and "Read-only" in in_folder
    assert "/workspace/report.md" in listed and "report.md" in matched and "final" in read


def test_pydantic_ai_over_mcp(run_example, daemon):
    def cell(code):
        return "run_python_code", {"code": code}

    steps = Steps(cell("x = 41"), None, *map(cell, ["y", "1 / 0", "x +", "x + 1"]), None)
    printed = run_example("mcp/pydantic_agent.py", steps.script, "Keep 41", "Add one")
    assert printed == "done\ndone\n"
    _, *failures, answer = steps.results
    assert [re.findall(r"\w+Error", failure)[-1] for failure in failures] == [
        "NameError",
        "ZeroDivisionError",
        "SyntaxError",
    ]
    assert answer == "42"
    (named,) = daemon.http.get("/api/v1/sessions?name=primes").json()["sessions"]
    Session(daemon.http, named).end()
