"""`agentctl chat --web`, in headless Chromium, with a scripted model and a real daemon."""

import base64
import io
import json
import os
import re
import signal
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import openpyxl
import pytest
from browser import browser as browser
from harness import ROOT, eventually
from model_dialects import KEY
from model_server import Refusal, Reply, call, cell
from playwright.sync_api import expect

SHOTS = ROOT / "build" / "web-chat"
expect.set_options(timeout=60_000)

SALES = {"North": [118400, 126900, 141250, 158730], "South": [97200, 95850, 91400, 88120]}
SALES |= {"East": [64300, 71980, 80410, 95640], "West": [132700, 130150, 134900, 137480]}
LOAD = """import pandas as pd
sales = pd.read_excel("data/sales.xlsx")
totals = sales.groupby("Region").Revenue.agg(first="first", last="last")
totals["growth"] = (100 * (totals["last"] / totals["first"] - 1)).round(1)
totals"""
DRAW = """import plotly.express as px
px.line(sales, x="Quarter", y="Revenue", color="Region", markers=True, height=320,
        title="Revenue by quarter, in EUR", template="plotly_white"
).update_layout(margin=dict(t=50, b=40))"""
WRITE = "totals.to_csv('growth.csv')"
ANSWER = """**East grew fastest**, by 48.7% from Q1 to Q4. Only South shrank.

| Region | Q1 | Q4 | Growth |
|---|--:|--:|--:|
| East | €64,300 | €95,640 | 48.7% |
| North | €118,400 | €158,730 | 34.1% |
| West | €132,700 | €137,480 | 3.6% |
| South | €97,200 | €88,120 | −9.3% |
"""


class Chat:
    def __init__(self, user, *options):
        self.process = user.start(
            "chat", "--web", "--policy", "small", "--model", "openai:scripted", *options
        )
        self.address = self.process.stdout.readline().strip()
        assert self.address, self.process.stderr.read()
        self.origin, self.token = re.match(r"(.*)/#token=(\w+)", self.address).groups()
        headers = {"Authorization": f"Bearer {self.token}"}
        self.http = httpx.Client(base_url=f"{self.origin}/api", headers=headers, trust_env=False)

    def ask(self, question, **query):
        return self.http.post("/ask", params=query, content=question).raise_for_status().json()

    def progress(self, thread):
        return self.http.get("/progress", params=thread).json()

    def end(self):
        self.http.close()
        self.process.send_signal(signal.SIGINT)
        errors = self.process.communicate()[1]
        assert self.process.returncode == 0 and "Sanitizer" not in errors, errors


@pytest.fixture
def chat(user):
    user.use_model("openai")
    started = Chat(user)
    yield started
    if started.process.returncode is None:
        started.end()
    for thread in user.json("threads")["threads"]:
        user.run("threads", "delete", thread["name"])


@pytest.fixture
def page(browser, chat):
    """Fails its test on an uncaught error, an alert, or a request to another server."""
    faults = []
    with browser.new_context(viewport={"width": 1280, "height": 940}) as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on(
            "response", lambda each: each.url.startswith(chat.origin) or faults.append(each.url)
        )
        page.goto(chat.address)
        yield page
    assert not faults


def workbook():
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Region", "Quarter", "Revenue"])
    for region, revenues in SALES.items():
        for quarter, revenue in enumerate(revenues, 1):
            book.active.append([region, f"Q{quarter}", revenue])
    book.save(file)
    return file.getvalue()


def drop(page, name, data):
    expect(page.get_by_label("Question")).to_be_visible()
    script = """([name, base64]) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([Uint8Array.from(atob(base64), (c) => c.charCodeAt(0))], name));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
    }"""  # noqa: E501
    page.evaluate(script, [name, base64.b64encode(data).decode()])


def ask(page, question):
    expect(page.get_by_role("button", name="Ask", exact=True)).to_be_visible()
    page.get_by_label("Question").fill(question)
    page.get_by_label("Question").press("Enter")


def downloaded(page, name):
    with page.expect_download() as download:
        page.get_by_role("button", name=name).last.click()
    return download.value.path().read_bytes()


def first_column(table):
    return table.locator("tbody td:first-child").all_inner_texts()


def draws_offline(browser, tmp_path, html):
    (tmp_path / "page.html").write_bytes(html)
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.goto((tmp_path / "page.html").as_uri())
        expect(page.locator(".scatterlayer .trace")).to_have_count(4)


def photograph(page):
    SHOTS.mkdir(exist_ok=True)
    for shape, width, height in (("narrow", 390, 844), ("wide", 1280, 1090)):
        page.set_viewport_size({"width": width, "height": height})
        for scheme in ("dark", "light"):
            page.emulate_media(color_scheme=scheme)
            page.wait_for_timeout(300)  # Plotly resizes itself a moment later
            page.screenshot(path=SHOTS / f"{shape}-{scheme}.png")
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.locator("main").evaluate("main => main.scrollWidth == main.clientWidth")


def test_an_analyst_s_whole_visit(user, chat, page, browser, tmp_path):
    assert "token" not in page.url
    drop(page, "sales.xlsx", workbook())
    expect(page.locator(".chips .good")).to_have_text("sales.xlsx")
    user.model.script[:] = [
        call("upload_file", local_file_name="sales.xlsx"),
        *map(cell, (LOAD, DRAW, WRITE)),
        call("download_file", path="/home/user/growth.csv"),
        Reply(ANSWER),
    ]
    ask(page, "Which region grew fastest this year? Chart it.")
    table = page.locator(".answer table")
    expect(table).to_be_visible()
    assert "Attached: sales.xlsx" in user.last_request.questions[0]
    assert (
        "scatter 'East': x = ['Q1', 'Q2', 'Q3', 'Q4']; y = [64300," in user.last_request.results[2]
    )
    expect(page.locator("mark")).to_have_count(0)

    chart = page.frame_locator("figure iframe")
    expect(chart.locator(".scatterlayer .trace")).to_have_count(4)
    page.locator("main").evaluate("main => main.scrollTop = -main.scrollHeight")
    photograph(page)
    chart.locator(".legendtoggle").first.click()
    expect(chart.locator(".scatterlayer .trace")).to_have_count(3)
    assert chart.locator("body").evaluate("() => origin") == "null"

    for order in (["South", "East", "West", "North"], ["North", "West", "East", "South"]):
        table.get_by_role("button", name="Q4").click()
        assert first_column(table) == order
    table.get_by_role("button", name="Growth").click()
    assert first_column(table) == ["South", "West", "North", "East"]

    step = page.locator(".step").nth(1)
    expect(step.locator("table")).to_have_count(0)
    step.locator("summary").click()
    step.get_by_role("button", name="first", exact=True).click()
    assert first_column(step) == ["East", "South", "North", "West"]

    user.model.script[:] = [Reply("Let me think about it at length", breaks_after=3, stalls=True)]
    ask(page, "Why?")
    expect(page.locator(".unsaved .prose")).to_contain_text("Let")
    page.reload()  # which loses nothing of a reply that is under way
    expect(page.locator(".unsaved .prose")).to_contain_text("Let")
    page.get_by_role("button", name="Stop").click()
    expect(page.get_by_text("Stopped.")).to_be_visible()

    user.model.script[:] = [cell("print('looking', flush=True)\nwhile True: pass")]
    ask(page, "Look harder.")
    expect(page.locator(".unsaved pre")).to_have_text("looking")
    page.get_by_role("button", name="Stop").click()
    expect(page.locator(".exchange").last.get_by_text("Stopped.")).to_be_visible()

    page.get_by_role("button", name="New thread").click()
    expect(page.locator(".exchange")).to_have_count(0)
    page.get_by_role("link", name="Which region").click()
    user.model.script[:] = [
        cell("print(sales.Revenue.sum())"),
        Reply("The year made €1,765,410, and next year will make €2,345,678."),
    ]
    ask(page, "And in all?")
    expect(page.locator("mark")).to_have_text("2,345,678")
    expect(page.locator(".warning")).to_contain_text("no cell printed: 2,345,678")
    expect(chart.locator(".scatterlayer .trace")).to_have_count(4)

    assert b"East,64300,95640,48.7" in downloaded(page, "growth.csv")
    draws_offline(browser, tmp_path, downloaded(page, "Download"))
    page.get_by_role("button", name="Files", exact=True).click()
    assert downloaded(page, "growth.csv") == (user.folder / "output/growth.csv").read_bytes()
    page.get_by_role("button", name="Close").click()
    page.get_by_role("button", name="Export").click()
    assert b"<script" not in downloaded(page, re.compile("^Report"))
    draws_offline(browser, tmp_path, downloaded(page, "Interactive report"))
    assert LOAD in [each["source"] for each in json.loads(downloaded(page, "Notebook"))["cells"]]
    (saved,) = (user.folder / "images").glob("*.html")
    assert json.loads(saved.with_suffix(".json").read_text())["data"][0]["name"] == "North"
    draws_offline(browser, tmp_path, saved.read_bytes())

    (thread,) = user.json("threads")["threads"]  # the terminal goes on with it
    user.ask([cell("len(sales)"), Reply("Done.")], "--thread", thread["name"])
    assert user.last_request.results[-1].strip() == "16"


def test_nothing_from_a_model_or_a_cell_runs_or_loads(user, page):
    attack = "<img src=http://127.0.0.1:9/x onerror=alert(1)><script>alert(2)</script>"
    figure = f"go.Figure(go.Scattergl(y=[1, 2]), dict(title={attack!r})).show()"
    code = f"""import plotly.graph_objects as go
from IPython.display import HTML
print({attack!r}); display(HTML("<b>bold</b>" + {attack!r}))
{figure}
go.Figure(go.Choropleth(locations=["FRA"], z=[1])).show()"""
    links = "[a](javascript:alert(3)) ![b](http://127.0.0.1:9/b) [c](sandbox:/home/user/c.csv)"
    user.model.script[:] = [cell(code), Reply(f"{links}\n\n{attack}\n\n" + "> " * 500 + "deep")]
    ask(page, attack)
    expect(page.locator(".answer")).to_contain_text(attack)
    assert page.locator(".answer a").evaluate_all("all => all.map(a => a.href)") == [
        "http://127.0.0.1:9/b"
    ]
    expect(page.locator(".answer")).to_contain_text("deep")
    expect(page.frame_locator("figure iframe").first.locator(".gtitle")).to_contain_text("<img")
    expect(page.frame_locator("figure iframe").last.locator("p")).to_contain_text("internet")
    page.locator(".step summary").click()
    expect(page.frame_locator(".step iframe").first.locator("b")).to_have_text("bold")
    expect(page.locator("nav")).to_contain_text(attack)


def test_a_failure_is_told_and_the_question_is_not_lost(user, chat, page):
    user.model.script[:] = [Refusal(401, {"error": {"message": "Incorrect API key"}})]
    ask(page, "First?")
    expect(page.locator(".exchange .problem")).to_contain_text("OPENAI_API_KEY")

    user.data.rename(user.folder / "away")
    ask(page, "Second?")
    expect(page.get_by_role("alert").last).to_contain_text("no folder")
    expect(page.get_by_label("Question")).to_have_value("Second?")
    expect(page.locator(".exchange .problem")).to_contain_text("OPENAI_API_KEY")
    page.get_by_label("Question").press("Enter")
    page.get_by_role("button", name="New thread").click()  # before it has failed again
    expect(page.get_by_label("Question")).to_have_value("Second?")
    (user.folder / "away").rename(user.data)

    for name in (".env", ".netrc"):
        drop(page, name, b"x")
    expect(page.locator(".chips .problem")).to_contain_text(["rename it"] * 2)
    chat.end()
    page.get_by_label("Question").press("Enter")
    expect(page.locator(".toast")).to_contain_text("does not answer")
    expect(page.get_by_label("Question")).to_have_value("Second?")


def test_a_double_click_a_second_tab_and_a_deleted_thread(user, chat, page):
    user.model.script[:] = [Reply("One.")]
    page.get_by_label("Question").fill("First?")
    page.get_by_role("button", name="Ask", exact=True).dblclick(delay=50)
    expect(page.locator(".answer")).to_have_text("One.")

    other = page.context.new_page()
    other.goto(page.url)
    expect(other.locator(".answer")).to_have_text("One.")
    user.model.script[:] = [Reply("Let me think about it", breaks_after=3, stalls=True)]
    ask(page, "Second?")
    expect(page.locator(".unsaved .prose")).to_contain_text("Let")
    ask(other, "Third?")
    expect(other.locator(".unsaved .prose")).to_contain_text("Let")
    other.get_by_role("button", name="Stop").click()
    expect(page.get_by_text("Stopped.")).to_be_visible()
    expect(other.get_by_label("Question")).to_have_value("Third?")

    (thread,) = user.json("threads")["threads"]
    user.ask([Reply("From a terminal.")], "--thread", thread["name"])
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(page.locator(".answer").last).to_have_text("From a terminal.")

    user.run("threads", "delete", thread["name"])
    ask(page, "Still there?")
    expect(page.locator(".toast")).to_contain_text("deleted")
    user.model.script[:] = [Reply("Afresh.")]
    page.get_by_label("Question").press("Enter")
    expect(page.locator(".answer")).to_have_text("Afresh.")

    user.model.script[:] = [Reply("Let me think about it", breaks_after=3, stalls=True)]
    ask(page, "Last?")
    expect(page.locator(".busy .prose")).to_contain_text("Let")
    chat.end()
    expect(page.get_by_role("alert").first).to_contain_text("does not answer")
    expect(page.locator(".busy")).to_have_count(0)


def test_tables_keep_their_digits_and_sort_by_meaning(user, page):
    code = """import pandas as pd
display(pd.DataFrame({"sum": [float("inf"), 1234567890.12, 0.1 + 0.2]}))
pd.DataFrame({"id": [2**62 + 1]})"""
    answer = """| Row | Day | US | Month | p |
|---|---|---|---|---|
| c<br>3 | 01.02.2025 | 1/15/2025 | Feb 2025 | 0.5 |
| a | 15.01.2024 | 2/1/2024 | September 2024 | 3e-7 |
| b | 03.11.2024 | 11/3/2024 | Dec 2024 | 1.2e-3 |"""
    user.model.script[:] = [cell(code), Reply(answer)]
    ask(page, "Tables?")
    table = page.locator(".answer table")
    for title in ("Day", "US", "Month", "p"):
        table.get_by_role("button", name=title, exact=True).click()
        assert first_column(table) == ["a", "b", "c\n3"], title
    step = page.locator(".step")
    step.locator("summary").click()
    step.get_by_role("button", name="sum").click()
    assert first_column(step) == ["0.3", "1234567890.12", "inf"]
    expect(step).to_contain_text(str(2**62 + 1))


def test_a_dropped_file_arrives_whole_and_replaces_nothing(user, chat, page):
    data = os.urandom(9 << 20)
    user.write("Q1 é+#.bin", "mine")
    files = [("Q1 é+#.bin", data), ("empty.csv", b"")]
    page.locator("input[type=file]").set_input_files(
        [{"name": name, "mimeType": "", "buffer": content} for name, content in files]
    )
    expect(page.locator(".chips .good")).to_have_count(2)

    for name in ("../x", "a/b", "", "a\nb"):
        assert chat.http.post("/drop", params={"name": name}, content=b"x").status_code == 400
    half = {"name": "half", "id": "1", "size": 9}
    chat.http.post("/drop", params=half, content=b"1234").raise_for_status()
    assert chat.http.post("/drop", params={**half, "offset": 8}, content=b"9").status_code == 409
    chat.http.post("/drop", params=half, content=b"1234").raise_for_status()
    chat.end()
    assert {path.name: path.read_bytes() for path in user.data.iterdir()} == {
        "Q1 é+#.bin": b"mine",
        "Q1 é+#-2.bin": data,
        "empty.csv": b"",
    }


def test_nothing_is_dropped_beside_data_that_is_one_file(user):
    user.use_model("openai")
    user.write("only.csv", "mine")
    chat = Chat(user, "--data", str(user.data / "only.csv"))
    reply = chat.http.post("/drop", params={"name": "only.csv", "size": 1}, content=b"x")
    chat.end()
    assert reply.status_code == 400 and "start again with --data FOLDER" in reply.text
    assert {path.name: path.read_text() for path in user.data.iterdir()} == {"only.csv": "mine"}


def test_only_the_token_s_holder_on_the_page_itself_is_served(user, chat, browser):
    source = (ROOT / "cli/web/server.c").read_text()
    routes = re.findall(r'EVHTTP_REQ_(\w+), "/api(/\w+)"', source)
    assert len(routes) == source.count("{EVHTTP_REQ_") > 9
    port = urlsplit(chat.origin).port
    for method, path in [*routes, ("POST", "/token")]:
        for status, headers in (
            (401, {"Authorization": "Bearer"}),
            (401, {"Authorization": "Bearer " + "0" * 48}),
            (403, {"Origin": "http://127.0.0.1:9"}),
            (403, {"Origin": "null"}),
            (403, {"Host": f"rebound.example:{port}"}),
        ):
            assert chat.http.request(method, path, headers=headers).status_code == status, path
    assert "127.0.0.1" in chat.origin and KEY not in chat.http.get("/threads").text
    assert "frame-ancestors 'none'" in chat.http.get(chat.origin).headers["Content-Security-Policy"]

    page = browser.new_page()
    page.goto(chat.origin)
    expect(page.get_by_role("alert")).to_contain_text("whole address")
    assert "another --port" in user.run("chat", "--web", "--port", str(port), status=6).stderr
    assert "--web" in user.run("chat", "--port", "1", status=2).stderr


def test_a_browser_is_started_with_a_ticket_that_works_once(user, browser, tmp_path):
    user.use_model("openai")
    (tmp_path / "xdg-open").write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/opened\n')
    (tmp_path / "xdg-open").chmod(0o755)
    env = {"DISPLAY": ":0", "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    terminal = user.terminal("chat", "--web", env=env)
    terminal.expect("#token=")
    opened = eventually(lambda: "".join(map(Path.read_text, tmp_path.glob("opened"))).strip())
    assert opened.split("=")[1].encode() not in terminal.screen
    for text in ("What would you like to know?", "whole address"):
        page = browser.new_page()
        page.goto(opened)
        expect(page.get_by_text(text)).to_be_visible()
    terminal.type("\x03")
    assert terminal.finish() == 0


def test_threads_work_side_by_side_and_ctrl_c_saves_them(user, chat):
    spin = cell("print('on', flush=True)\nwhile True: pass")
    user.model.script[:] = [spin, spin]
    threads = [chat.ask("One?"), chat.ask("Two?", thread="two & more")]
    for thread in threads:
        eventually(lambda thread=thread: "on" in chat.progress(thread)["output"], "its cell")
    assert "still at work" in chat.http.post("/ask", params=threads[0], content="Again?").text
    assert "1 MiB" in chat.http.post("/ask", content="x" * (2 << 20)).text
    chat.end()
    for thread in threads:
        assert user.thread(thread["thread"])["messages"][-1]["cell"]["status"] == "cancelled"
