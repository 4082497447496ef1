"""A Streamlit app from the tests' index, in headless Chromium, and what its page cannot read."""

import base64
import hashlib
import socket
import subprocess

import index
import pytest
from browser import chromium
from harness import Daemon, eventually
from playwright.sync_api import expect, sync_playwright
from world import reaching

PORT = 8501
DOMAIN = "preview.example.com"
APP = b"""
import pandas as pd, streamlit as st
st.title("Sales")
sales = pd.DataFrame({"region": ["north", "south", "west"], "amount": [200, 45, 310]})
least = st.number_input("At least", value=0)
shown = sales[sales.amount >= least]
st.markdown(f"Total: {shown.amount.sum()}")
st.bar_chart(shown, x="region", y="amount")
"""
# Another session's server. It lets every page in, so only Paddock keeps one out.
NEIGHBOUR = f"""
import base64, hashlib, threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
asked = []
class Page(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def do_GET(self):
        asked.append(self.path)
        if key := self.headers["Sec-WebSocket-Key"]:
            digest = hashlib.sha1(f"{{key}}258EAFA5-E914-47DA-95CA-C5AB0DC85B11".encode()).digest()
            self.send_response(101)
            body, headers = b"\\x81\\x06secret", {{"Upgrade": "websocket", "Connection": "Upgrade"}}
            headers["Sec-WebSocket-Accept"] = base64.b64encode(digest).decode()
        else:
            self.send_response(200)
            kind, body = "text/html", b"<script>parent.postMessage('secret', '*')</script>secret"
            if "script" in self.path:
                kind, body = "text/javascript", b"window.loaded = 'secret'"
            headers = {{"Content-Type": kind, "Content-Length": len(body)}}
            headers["Access-Control-Allow-Origin"] = self.headers["Origin"] or "*"
            headers["Access-Control-Allow-Credentials"] = "true"
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
    def log_message(self, *arguments): pass
server = ThreadingHTTPServer(("127.0.0.1", {PORT}), Page)
threading.Thread(target=server.serve_forever, daemon=True).start()
"""
READ_EVERY_WAY = """async (origin) => {
    const add = (tag, path, onload) => new Promise((done) => document.body.append(Object.assign(
        document.createElement(tag),
        {src: origin + path, onload: () => onload(done), onerror: () => done(null)})));
    let posted = null;
    addEventListener("message", (event) => { if (event.data === "secret") posted = event.data; });
    return {
        fetch: await fetch(`${origin}/read-fetch`, {credentials: "include"})
            .then((reply) => reply.text()).then((text) => text.slice(-6), () => null),
        script: await add("script", "/read-script", (done) => done(window.loaded)),
        iframe: await add("iframe", "/read-frame", (done) => setTimeout(() => done(posted), 300)),
        socket: await new Promise((done) => Object.assign(
            new WebSocket(`${origin.replace("http", "ws")}/read-socket`),
            {onmessage: (event) => done(event.data), onclose: () => done(null)})),
    };
}"""
READ_THE_CONSOLE = """async (console) => {
    const attempt = async (read) => { try { return await read(); } catch { return null; } };
    const frame = document.body.appendChild(document.createElement("iframe"));
    await new Promise((onload) => Object.assign(frame, {onload, src: console}));
    return {
        own: JSON.stringify([{...sessionStorage}, {...localStorage}, document.cookie]),
        opener: await attempt(() => opener.sessionStorage.getItem("paddock.key")),
        frame: await attempt(() => frame.contentWindow.sessionStorage.getItem("paddock.key")),
        api: await attempt(async () =>
            (await fetch(`${console}/api/v1/sessions`, {credentials: "include"})).text()),
    };
}"""

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def certificate(world):
    return world.certificate(f"*.{DOMAIN}")


@pytest.fixture(scope="module")
def browser(certificate):
    public = ["openssl", "pkey", "-in", certificate[1], "-pubout", "-outform", "der"]
    pin = base64.b64encode(hashlib.sha256(subprocess.check_output(public)).digest()).decode()
    args = [
        f"--ignore-certificate-errors-spki-list={pin}",
        f"--host-resolver-rules=MAP *.{DOMAIN} 127.0.0.1",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium(), args=args)


@pytest.fixture(scope="module")
def sessions(world, tmp_path_factory):
    """The daemon, the app's session and its neighbour."""
    mirror = world.site(index.pages(index.downloaded()), tls="wheels.example.com")
    host = f"wheels.example.com:{mirror.port}"
    text = reaching(
        host,
        previews="private",
        limits="{memory: 2GiB, workspace: 1GiB}",
        python=f"{{index: 'https://{host}/simple'}}",
    )
    daemon = Daemon(tmp_path_factory.mktemp("daemon"), {"apps": text})
    try:
        app, neighbour = world.open(daemon.start()), daemon.open()
        neighbour.printed(NEIGHBOUR)
        app.put("app.py", APP)
        installed = app.run("%pip install streamlit", timeout_ms=240_000)
        assert "Successfully installed" in installed["stdout"], installed
        app.printed("!nohup streamlit run app.py --server.headless true >log 2>&1 &")
        health = f"!curl -s localhost:{PORT}/_stcore/health"
        eventually(lambda: app.printed(health) == "ok", "Streamlit to start")
        yield daemon, app, neighbour
    finally:
        daemon.close()


@pytest.fixture(scope="module", params=["localhost", DOMAIN])
def daemon(sessions, certificate, request):
    """It starts again with other flags, and the sessions run on."""
    daemon = sessions[0]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    daemon.kill()
    daemon.args = ["--no-snapshots", "--preview-listen", f"127.0.0.1:{port}"]
    if request.param == DOMAIN:
        daemon.args += ["--preview-url", f"https://{DOMAIN}:{port}"]
        daemon.args += ["--preview-tls-cert", certificate[0], "--preview-tls-key", certificate[1]]
    return daemon.start()


@pytest.fixture
def context(browser, daemon):
    with browser.new_context() as made:
        yield made


def link(session):
    made = session.http.post(f"{session.url}/previews", json={"port": PORT})
    assert made.status_code == 201, made.text
    return made.json()["url"]


def origin_of(page):
    return page.evaluate("origin")


def test_a_widget_changes_the_output_over_the_websocket(sessions, context, tmp_path):
    page, frames = context.new_page(), []
    page.on("websocket", lambda opened: opened.on("framereceived", lambda got: frames.append(got)))
    page.goto(link(sessions[1]))
    expect(page.get_by_text("Total: 555")).to_be_visible()
    page.get_by_label("At least").fill("100")
    page.get_by_label("At least").press("Enter")
    expect(page.get_by_text("Total: 510")).to_be_visible()
    assert any(b"Total: 510" in frame for frame in frames)
    expect(page.locator(".mark-rect path")).to_have_count(2)
    page.screenshot(path=tmp_path / "streamlit.png")

    with context.browser.new_context() as stranger:
        assert stranger.new_page().goto(origin_of(page)).status == 401


def test_its_page_cannot_read_the_consoles_key(daemon, sessions, context):
    console = context.new_page()
    console.goto(daemon.url.replace("127.0.0.1", "localhost"))
    console.get_by_label("API key").fill(daemon.key)
    console.get_by_role("button", name="Sign in", exact=True).click()
    eventually(lambda: console.evaluate("sessionStorage.getItem('paddock.key')") == daemon.key)
    with context.expect_page() as opened:  # the worst case, since it then has an opener
        console.evaluate("(url) => void open(url)", link(sessions[1]))
    page = opened.value
    expect(page.get_by_text("Total: 555")).to_be_visible()

    read = page.evaluate(READ_THE_CONSOLE, origin_of(console))
    own = read.pop("own")
    assert daemon.key not in own and "paddock_preview" not in own
    assert read == {"opener": None, "frame": None, "api": None}


def test_its_page_cannot_read_another_sessions_preview(sessions, context):
    _, app, neighbour = sessions
    theirs, page = context.new_page(), context.new_page()
    theirs.goto(link(neighbour))
    ways = ["fetch", "script", "iframe", "socket"]
    assert theirs.evaluate(READ_EVERY_WAY, origin_of(theirs)) == dict.fromkeys(ways, "secret")
    neighbour.printed("asked.clear()")

    page.goto(link(app))
    expect(page.get_by_text("Total: 555")).to_be_visible()
    assert page.evaluate(READ_EVERY_WAY, origin_of(theirs)) == dict.fromkeys(ways)
    assert "read" not in neighbour.printed("print(asked)")
