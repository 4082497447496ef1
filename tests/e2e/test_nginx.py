"""The manual's nginx block, as it is printed there, in a real nginx."""

import socket
import ssl
import subprocess

import httpx
import pytest
from e2b_code_interpreter import Sandbox
from e2b_fixtures import access_headers, point_at
from harness import Session, events_of, eventually
from nginx import nginx_as_in


@pytest.fixture(scope="module")
def front(daemon, tmp_path_factory):
    """A client of the shared daemon, through nginx."""
    folder = tmp_path_factory.mktemp("nginx")
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    files = "-addext subjectAltName=IP:127.0.0.1 -out cert.pem -keyout key.pem"
    subprocess.run(f"{request} {files}".split(), cwd=folder, check=True, capture_output=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    ours = {"127.0.0.1:7410": daemon.listen, "/etc/paddock": folder}
    with (
        nginx_as_in("docs/deploying.md", folder, ("127.0.0.1", port), ours),
        httpx.Client(
            base_url=f"https://127.0.0.1:{port}",
            headers=daemon.http.headers,
            verify=ssl.create_default_context(cafile=folder / "cert.pem"),
            timeout=120,
            trust_env=False,
        ) as client,
    ):
        yield client


@pytest.fixture
def proxied(front):
    with Session(front, front.post("/api/v1/sessions", json={"policy": "small"}).json()) as opened:
        yield opened


def test_a_large_file_goes_up_and_comes_down(proxied):
    data = bytes(range(256)) * 80_000
    proxied.put("a b%2F.bin", data)
    assert proxied.get("a b%2F.bin") == data


def test_an_upload_reaches_the_sandbox_before_it_ends(proxied, daemon):
    direct = Session(daemon.http, proxied.describe())
    used = "import shutil; print(shutil.disk_usage('.').used > 1 << 20)"

    def chunks():
        yield bytes(4 << 20)
        eventually(lambda: direct.printed(used) == "True", "the first part to arrive")
        yield b"end"

    proxied.put("streamed", chunks())


def test_output_arrives_while_its_cell_runs(proxied):
    cell = "import os, time\nprint('waiting')\nwhile not os.path.exists('go'): time.sleep(0.01)"
    with proxied.stream(cell, timeout_ms=20_000) as response:
        for name, data in events_of(response):
            if name == "stdout":
                proxied.put("go", b"")
            last = data
    assert last["status"] == "ok"


def test_a_quiet_cell_is_not_cut(front, proxied, daemon, monkeypatch):
    quiet = "import time; time.sleep(2); print('done')"
    assert proxied.printed(quiet) == "done"
    point_at(monkeypatch, daemon)
    with Sandbox.create("small") as sandbox:
        reply = front.post("/execute", json={"code": quiet}, headers=access_headers(sandbox))
    assert "done" in reply.text and "end_of_execution" in reply.text
