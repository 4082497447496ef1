"""A real Open WebUI, in Chromium, with a scripted model. scripts/test-open-webui runs it."""

import json
import os
import socket
import subprocess
from contextlib import suppress

import httpx
import pytest
from browser import browser as browser
from harness import BIN, ROOT, SHIPPED, docker, eventually
from manual import snippet
from model_dialects import KEY, OpenAI, Seen
from model_server import ModelServer, Reply, call
from playwright.sync_api import expect

SHOTS = ROOT / "build" / "open-webui"
expect.set_options(timeout=60_000)


def connections(daemon):
    """What the manual's lines set."""
    lines = snippet("Open WebUI") + 'printf %s "$TERMINAL_SERVER_CONNECTIONS"'
    env = {**daemon.env, "PATH": f"{BIN}:{os.environ['PATH']}"}
    return subprocess.check_output(["sh", "-ec", lines], env=env, text=True)


class OpenWebUI:
    def __init__(self, folder, daemon, model):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        self.http = httpx.Client(base_url=self.url, timeout=60)
        off = (
            "OLLAMA_API TITLE_GENERATION TAGS_GENERATION FOLLOW_UP_GENERATION VERSION_UPDATE_CHECK"
        )
        env = {
            "PATH": os.environ["PATH"],
            "HOME": folder,
            "DATA_DIR": folder,
            "TERMINAL_SERVER_CONNECTIONS": connections(daemon),
            "OPENAI_API_BASE_URL": model.url,
            "OPENAI_API_KEY": KEY,
            "OPENAI_API_CONFIGS": json.dumps({"0": {"model_ids": ["scripted"]}}),
            "BYPASS_MODEL_ACCESS_CONTROL": "true",
            "RAG_EMBEDDING_ENGINE": "openai",
            "OFFLINE_MODE": "true",
            "ANONYMIZED_TELEMETRY": "false",
            **{f"ENABLE_{feature}": "false" for feature in off.split()},
        }
        program = ROOT / "build/tools/open-webui/bin/open-webui"
        self.log = folder / "log"
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                [program, "serve", "--host", "127.0.0.1", "--port", str(port)],
                cwd=folder,
                env=env,
                stdout=log,
                stderr=log,
            )

    def is_up(self):
        assert self.process.poll() is None, self.log.read_text()[-4000:]
        with suppress(httpx.TransportError):
            return self.http.get("/health").is_success

    def account(self, route, name, **fields):
        body = {"name": name, "email": f"{name}@example.com", "password": "a-Test-1234", **fields}
        return self.http.post(f"/api/v1/auths/{route}", json=body).raise_for_status().json()


class Lenient(OpenAI):
    """The rules that our own agent is held to are not Open WebUI's."""

    def read(self, path, headers, body):
        results = [each["content"] for each in body["messages"] if each["role"] == "tool"]
        return Seen("", results=results)


@pytest.fixture
def model():
    server = ModelServer("openai")
    server.dialect = Lenient()
    yield server
    server.stop()


@pytest.fixture
def team(start_daemon):
    return start_daemon(SHIPPED)


@pytest.fixture
def webui(tmp_path, team, model):
    served = OpenWebUI(tmp_path, team, model)
    try:
        eventually(served.is_up, "Open WebUI to start", timeout=400)
        served.http.headers["Authorization"] = (
            "Bearer " + served.account("signup", "admin")["token"]
        )
        yield served
    finally:
        served.process.terminate()
        served.process.wait(60)
        served.http.close()


def signed_in(browser, webui, name):
    """A page of a new user who is no admin, with Paddock chosen."""
    token = webui.account("add", name, role="user")["token"]
    context = browser.new_context(base_url=webui.url, viewport={"width": 1400, "height": 900})
    context.add_init_script(f"localStorage.token = {json.dumps(token)}")
    page = context.new_page()
    page.goto("/")
    page.get_by_role("button", name="Terminal", exact=True).click()
    page.get_by_text("Paddock", exact=True).click()
    return page


def ask(page, question):
    page.locator("#chat-input").fill(question)
    page.locator("#send-message-button").click()


def result(seen):
    return json.loads(seen.results[-1])


def in_sidebar(page, name):
    return page.locator("#controls-container").get_by_text(name, exact=True)


def test_two_users_upload_get_a_chart_stay_apart_and_outlast_a_restart(browser, team, model, webui):
    SHOTS.mkdir(exist_ok=True)
    pages = {}
    for name, amount in (("north", 40), ("south", 700)):
        page = pages[name] = signed_in(browser, webui, name)
        data = f"month,sales\nJan,{amount}\nFeb,2\n".encode()
        page.locator("#chat-pane input[type=file]").first.set_input_files(
            {"name": f"{name}.csv", "mimeType": "text/csv", "buffer": data}
        )
        expect(in_sidebar(page, f"{name}.csv")).to_be_visible()

        draw = f"import pandas as pd\nt = pd.read_csv('{name}.csv')\nt.plot.bar(x='month');"
        model.script = [
            call("describe_file", path=f"{name}.csv"),
            call("run_python_code", code=draw),
            lambda seen: call("display_file", path=result(seen)["charts"][0], inline=True),
            call("run_python_code", code="print(t.sales.sum())"),
            lambda seen: Reply(f"The total is {result(seen)['output']}."),
        ]
        ask(page, "Chart my sales.")
        expect(page.get_by_text(f"The total is {amount + 2}.")).to_be_visible()
        chart = page.locator("#messages-container img[src^='blob:']")
        eventually(lambda chart=chart: chart.evaluate("image => image.naturalWidth") > 300)
        page.screenshot(path=SHOTS / f"{name}.png")
        assert f"/home/user/{name}.csv" in json.dumps(model.requests[-1].body)

    team.stop()  # as in a reboot
    docker("rm", "--force", *team.containers())
    team.start()

    for name, other, total in (("north", "south", 42), ("south", "north", 702)):
        page = pages[name]
        page.reload()
        expect(in_sidebar(page, f"{name}.csv")).to_be_visible()
        expect(in_sidebar(page, f"{other}.csv")).to_have_count(0)
        look = f"import os; print(t.sales.sum(), os.path.exists('{other}.csv'))"
        model.script = [
            call("run_python_code", code=look),
            lambda seen: Reply(f"Still {result(seen)['output']}"),
        ]
        ask(page, "And now?")
        expect(page.get_by_text(f"Still {total} False")).to_be_visible()
        page.screenshot(path=SHOTS / f"{name}-later.png")
