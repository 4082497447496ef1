"""The examples for other frameworks, run as they are against a scripted model."""

import json
import re
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from e2b_fixtures import e2b_variables
from harness import ROOT

EXAMPLES = ROOT / "examples"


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
