"""The manual's nginx block, as it is printed there, in a real nginx."""

import re
import shutil
import socket
import ssl
import subprocess

import httpx
import pytest
from e2b_code_interpreter import Sandbox
from e2b_fixtures import access_headers, point_at
from harness import ROOT, Session, events_of, eventually

# Every timeout that nginx applies to a quiet daemon is cut from 60 s to 1 s. The block must
# override them just the same, and the test need not wait a minute to see it.
AROUND = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
    access_log off;
    proxy_read_timeout 1s; proxy_send_timeout 1s;
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path other; uwsgi_temp_path other; scgi_temp_path other;
    %s
}
"""


@pytest.fixture(scope="module")
def front(daemon, tmp_path_factory):
    """A client of the shared daemon, through nginx."""
    folder = tmp_path_factory.mktemp("nginx")
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    files = "-addext subjectAltName=IP:127.0.0.1 -out cert.pem -keyout key.pem"
    subprocess.run(f"{request} {files}".split(), cwd=folder, check=True, capture_output=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    (block,) = re.findall(r"```nginx\n(.*?)```", (ROOT / "docs/deploying.md").read_text(), re.S)
    ours = {"443": f"127.0.0.1:{port}", "127.0.0.1:7410": daemon.listen, "/etc/paddock": folder}
    block = re.sub("|".join(map(re.escape, ours)), lambda found: str(ours[found[0]]), block)
    (folder / "nginx.conf").write_text(AROUND % block)
    program = shutil.which("nginx") or ROOT / "build/tools/nginx"
    nginx = subprocess.Popen([program, "-p", folder, "-c", "nginx.conf"])

    def listens():
        assert nginx.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        eventually(listens, "nginx to listen")
        with httpx.Client(
            base_url=f"https://127.0.0.1:{port}",
            headers=daemon.http.headers,
            verify=ssl.create_default_context(cafile=folder / "cert.pem"),
            timeout=120,
            trust_env=False,
        ) as client:
            yield client
    finally:
        nginx.terminate()
        nginx.wait()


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
