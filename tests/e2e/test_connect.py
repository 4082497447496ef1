"""The lines of docs/connect.md that no client's own tests run."""

import asyncio
import json
import os
import re
import subprocess
import sys

import pytest
from harness import BIN, ROOT
from manual import snippet
from mcp import Client, StdioServerParameters

PAGE = (ROOT / "docs/connect.md").read_text()


@pytest.fixture
def env(daemon):
    return {**daemon.env, "PATH": f"{BIN}:{os.environ['PATH']}"}


def printed(env, *command):
    lines = snippet("Connect your app") + 'exec "$@"'
    return subprocess.check_output(["sh", "-c", lines, "sh", *command], env=env, text=True).strip()


def test_curl(env):
    assert json.loads(printed(env, "sh", "-c", snippet("curl")))["stdout"] == "42\n"


@pytest.mark.parametrize("client", ["E2B's SDK", "SandboxFusion"])
def test_a_python_package(env, client):
    assert printed(env, sys.executable, "-c", snippet(client)).endswith("42")


def test_an_mcp_client(env):
    (entry,) = json.loads(snippet("Other MCP clients"))["mcpServers"].values()

    async def run():
        async with Client(StdioServerParameters(**entry, env=env)) as client:
            return await client.call_tool("run_python_code", {"code": "6 * 7"})

    assert asyncio.run(run()).content[-1].text == "42"


@pytest.mark.parametrize("framework", ["OpenAI Agents SDK", "deepagents", "pydantic-ai"])
def test_a_framework_s_lines_are_those_of_its_tested_example(framework):
    example = re.search(r"\(\.\./examples/(.*?)\)", PAGE.split(f"## {framework}\n")[1])[1]
    assert snippet(framework) in (ROOT / "examples" / example).read_text()
    assert example in (ROOT / "tests/e2e/test_examples.py").read_text()
