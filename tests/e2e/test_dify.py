"""Dify's door, through its own executor. That needs a newer Python than some hosts have, so it runs
on the image's, in a container that shares the host's loopback."""

import json
import subprocess
from textwrap import dedent

import pytest
from harness import IMAGE, ROOT, eventually, policy
from manual import snippet

EXECUTOR = """
import json, sys
from graphon.dsl.code_runtime import SandboxCodeExecutor
from graphon.nodes.code.entities import CodeLanguage

executor, outcomes = SandboxCodeExecutor(), []
for language, code, inputs in json.load(sys.stdin):
    try:
        outcomes.append(executor.execute(language=CodeLanguage(language), code=code, inputs=inputs))
    except Exception as error:
        assert executor.is_execution_error(error), error
        outcomes.append(str(error))
print(json.dumps(outcomes))
"""


def execute(daemon, *nodes, key=None):
    """For each (language, code, inputs), its outputs, or the text of its failure."""
    env = {**daemon.env, "PADDOCK_API_KEY": key or daemon.key}
    command = ["sh", "-c", snippet("Dify") + 'exec "$@"', "sh"]
    command += ["docker", "run", "--rm", "--interactive", "--network", "host"]
    command += ["--env=CODE_EXECUTION_ENDPOINT", "--env=CODE_EXECUTION_API_KEY"]
    command += ["--env=PYTHONPATH=/client"]
    command += ["--volume", f"{(ROOT / 'build/tools/dify-client').resolve()}:/client:ro"]
    command += ["--entrypoint", "python", IMAGE, "-c", EXECUTOR]
    given = json.dumps([(language, dedent(code), inputs) for language, code, inputs in nodes])
    return json.loads(subprocess.check_output(command, input=given, text=True, env=env))


def python(body):
    return "python3", f"def main(): {body}", {}


PANDAS = """
    import sys
    import pandas

    def main(rows):
        print("a note", file=sys.stderr)
        return pandas.DataFrame(rows).groupby("city").n.sum().to_dict()
"""
# Dify sends a template node as Python that renders it. graphon has no such step of its own.
TEMPLATE = """
    from jinja2.sandbox import SandboxedEnvironment

    def main(template, names):
        return {"result": SandboxedEnvironment().from_string(template).render(names=names)}
"""


def test_dify_s_executor_runs_pandas_javascript_and_a_template(daemon):
    rows = [{"city": "Zürich", "n": 1}, {"city": "東京", "n": 2}, {"city": "Zürich", "n": 4}]
    script = """
        const {createHash} = require("crypto")
        function main({words}) {
            return {loud: words.map(w => w.toUpperCase()), size: createHash("md5").digest().length}
        }
    """
    template = "{% for name in names %}{{ loop.index }}. {{ name | title }}\n{% endfor %}"
    assert execute(
        daemon,
        ("python3", PANDAS, {"rows": rows}),
        ("javascript", script, {"words": ["é", "b"]}),
        ("python3", TEMPLATE, {"template": template, "names": ["ada", "bob"]}),
        ("javascript", "function main() { return {text: 'x'.repeat(400000)} }", {}),
    ) == [
        {"Zürich": 5, "東京": 2},
        {"loud": ["É", "B"], "size": 16},
        {"result": "1. Ada\n2. Bob\n"},
        {"text": "x" * 400000},
    ]


def test_a_node_that_fails_says_why(start_daemon):
    limits = "{memory: 128MiB, execution: 3s, output: 8KiB}"
    daemon = start_daemon({"tight": policy(limits=limits)})
    failures = {
        "ZeroDivisionError": python("return 1 / 0"),
        "Error: no good": ("javascript", "function main() { throw Error('no good') }", {}),
        "error: timeout after 3": python("__import__('time').sleep(99)"),
        "out of memory at 128 MiB": python("b'x' * (200 << 20)"),
        "signal 6": python("__import__('os').abort()"),
        "limits.output": python("return {'text': 'x' * 9999}"),
        "Got error msg: the code": python("pass #" + "x" * (4 << 20)),
    }
    for words, outcome in zip(failures, execute(daemon, *failures.values()), strict=True):
        assert words in outcome
    assert "401" in execute(daemon, python("return {}"), key="dify-sandbox")[0]


def run(daemon, key=None, **fields):
    body = {"language": "python3", "code": "print(1)", "enable_network": True, **fields}
    headers = {"X-Api-Key": key or daemon.key}
    return daemon.client(None).post("/dify/v1/sandbox/run", json=body, headers=headers)


@pytest.mark.parametrize(
    ("fields", "words"),
    [({"language": "ruby"}, "python3 or nodejs"), ({"code": 1}, "code"), ({"code": None}, "code")],
)
def test_a_bad_request_is_a_200_since_dify_shows_no_other_message(daemon, fields, words):
    reply = run(daemon, **fields).raise_for_status().json()
    assert (reply["code"], reply["data"]) == (-400, None) and words in reply["message"]


def test_preload_is_not_run_and_the_reply_says_so(daemon):
    reply = run(daemon, preload="print('early')")
    assert reply.json()["data"] == {"stdout": "1\n", "stderr": "", "error": "", "exit_code": 0}
    assert {"preload", "enable_network"} == set(reply.headers["Paddock-Ignored"].split(", "))
    assert daemon.client(None).get("/dify/health").json() == "ok"


def test_it_acts_as_the_key_s_user_and_is_a_503_when_it_has_waited_to_the_cap(start_daemon):
    daemon = start_daemon({"one": policy("{warm: 0, max: 1, wait: 0s, max_wait: 300ms}")})
    assert run(daemon, daemon.new_key("default", user="ada")["key"]).json()["code"] == 0
    query = {"action": "execution.end"}
    (event,) = eventually(
        lambda: daemon.http.get("/api/v1/admin/audit", params=query).json()["events"]
    )
    assert event["user"] == "ada"
    with daemon.open():
        full = run(daemon)
    assert (full.status_code, full.json()["code"]) == (503, -503) and "pool.max" in full.text
