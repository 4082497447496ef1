"""One question to a real model, through llama.cpp. It is slow, so it runs only on request:

PADDOCK_TEST_GGUF=model.gguf scripts/test tests/e2e/test_agent_live.py -s

`llama-server` must be on PATH. PADDOCK_TEST_LLAMA_ARGS adds arguments for it.
"""

import json
import os
import shlex
import socket
import subprocess
import time

import httpx
import pytest

__test__ = "PADDOCK_TEST_GGUF" in os.environ


@pytest.fixture
def llama_url(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["llama-server", "--model", os.environ["PADDOCK_TEST_GGUF"], "--port", str(port)]
    command += shlex.split("--host 127.0.0.1 --jinja --ctx-size 8192 --n-predict 512 --temp 0")
    command += shlex.split(os.environ.get("PADDOCK_TEST_LLAMA_ARGS", ""))
    log = tmp_path / "llama.log"
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            while not is_loaded(port):
                assert server.poll() is None, log.read_text()
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def is_loaded(port):
    try:
        return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
    except httpx.TransportError:
        return False


@pytest.mark.timeout(600)
def test_a_real_model_computes_the_right_total(user, llama_url):
    user.write("sales.csv", "region,revenue\nNorth,1207\nSouth,803\nNorth,314\n")
    user.env |= {"OPENAI_BASE_URL": llama_url, "PADDOCK_MODEL": "openai:local"}
    question = "What is the total revenue of the North region in sales.csv?"

    output, steps = user.start("ask", "--json", "--max-steps", "8", question).communicate()

    report = json.loads(output)
    print(steps, report["answer"])
    assert report["usage"]["output_tokens"] > 0, "the server never replied"
    assert any("1521" in step["text"] for step in report["steps"] if "cell" in step)
    assert "1521" in (report["answer"] or "").replace(",", "")
