"""The web console, in headless Chromium against a real daemon."""

import json
import re
import sqlite3
from contextlib import closing

import pytest
from browser import browser as browser
from harness import ROOT, SHIPPED, Daemon, eventually, policy
from lasting import keeping, sleep, state_of, stored_files
from playwright.sync_api import expect

POLICIES = {
    "analysis": SHIPPED["analysis"].replace("warm: 4", "warm: 1"),
    "plain": policy("{warm: 1, max: 8}"),
    "keeping": keeping(),
    "tenants": "finance: {policies: [plain]}\nresearch: {policies: [plain]}\n",
}
MARKUP = "<img src=x onerror=alert(1)>"

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    private = Daemon(tmp_path_factory.mktemp("console"), POLICIES)
    try:
        yield private.start()
    finally:
        private.close()


@pytest.fixture
def page(browser, daemon):
    """Fails its test on an uncaught error, an alert, or a request to another server."""
    faults = []
    with browser.new_context(base_url=daemon.url) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda sent: sent.url.startswith(daemon.url) or faults.append(sent.url))
        yield page
    assert faults == []


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def sign_in(page, key, view=""):
    page.goto(f"/#{view}")
    page.get_by_label("API key").fill(key)
    press(page, "Sign in")


def start_cell(page, code):
    press(page, "Add a cell")
    cell = page.locator(".cell").nth(page.locator(".cell").count() - 1)
    cell.get_by_label("Code").fill(code)
    cell.get_by_label("Code").press("Control+Enter")
    return cell


def run_cell(page, code, status="ok"):
    cell = start_cell(page, code)
    expect(cell.locator(".badge")).to_have_text(status)
    return cell


def set_filter(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    page.get_by_label(label, exact=True).blur()


def test_files_are_public_and_under_a_strict_policy(daemon):
    anyone = daemon.client(None)
    rules = anyone.get("/").raise_for_status().headers["Content-Security-Policy"]
    assert "default-src 'none'" in rules and "frame-ancestors 'none'" in rules
    assert "unsafe" not in rules and "*" not in rules
    for source in [*ROOT.glob("manager/api/console/static/*"), *ROOT.glob("common/web/*")]:
        served = anyone.get(f"/console/{source.name}", follow_redirects=True)
        if source.suffix in (".json", ".ts"):
            assert served.status_code == 404
        else:
            assert served.content == source.read_bytes()
    frame = anyone.get("/console/frame.html").headers["Content-Security-Policy"]
    assert frame.startswith("sandbox allow-scripts;")
    assert anyone.get("/console/..%2Fmain.c").status_code == 404
    assert anyone.get("/console", follow_redirects=True).url.path == "/"


def test_a_tenant_sees_only_its_own_until_its_key_is_revoked(page, daemon):
    key = daemon.new_key("finance")
    with (
        daemon.open(daemon.client(key["key"])) as own,
        daemon.open(daemon.client(daemon.new_key("research")["key"])) as other,
    ):
        sign_in(page, "pdk_" + "0" * 40)
        expect(page.get_by_role("alert")).to_contain_text("key")
        sign_in(page, key["key"], "audit")
        expect(page.locator("nav a")).to_have_text(["Sessions", "Playground"])
        expect(page.locator("tbody")).to_contain_text(own.id[:12])
        assert other.id[:12] not in page.content()
    daemon.http.delete(f"/api/v1/admin/keys/{key['id']}").raise_for_status()
    expect(page.get_by_label("API key")).to_be_visible()
    assert key["key"] not in page.evaluate("JSON.stringify([sessionStorage, localStorage])")


def test_a_read_only_operator_sees_who_acted_and_is_offered_no_action(page, daemon):
    with daemon.open(daemon.client(daemon.new_key("finance")["key"]), user=MARKUP) as session:
        session.run("1")
        sign_in(page, daemon.new_key(None, read_only=True)["key"])
        expect(page.locator("nav a")).to_have_text(["Pools", "Sessions", "Usage", "Audit log"])
        expect(page.get_by_role("region", name="plain")).to_be_visible()
        expect(page.locator("main button")).to_have_count(0)
        for view in ("usage", "audit", "sessions"):
            page.goto(f"/#{view}")
            expect(page.get_by_role("cell", name=MARKUP).first).to_be_visible()
        press(page, f"Inspect {session.id}")
        expect(page.get_by_role("dialog").get_by_role("button")).to_have_text(["Close"])


def test_the_operator_follows_a_session_through_every_view(page, daemon):
    sign_in(page, daemon.key)
    leased = page.get_by_role("region", name="plain").locator("strong").first
    expect(leased).to_have_text("0 / 8")
    research = daemon.client(daemon.new_key("research")["key"])
    session = daemon.open(research, labels={"note": MARKUP})
    for _ in range(3):
        session.run("1")
    session.put(MARKUP, b"text")
    expect(leased).to_have_text("1 / 8")
    press(page, "Drain plain")
    expect(page.get_by_role("status")).to_contain_text("Replacing the warm sandboxes of plain")

    page.get_by_role("link", name="Sessions").click()
    press(page, f"Inspect {session.id}")
    expect(page.get_by_role("dialog")).to_contain_text(f"note={MARKUP}")
    press(page, "End session")
    expect(page.get_by_text("No sessions match")).to_be_visible()
    assert session.describe()["state"] == "ended"

    page.get_by_label("State").select_option("Ended")
    press(page, f"Inspect {session.id}")
    page.get_by_role("link", name="In the audit log").click()
    expect(page.get_by_role("row").filter(has_text="file.write")).to_contain_text(MARKUP)
    page.get_by_label("Period").select_option("Last hour")
    set_filter(page, "Action", "execution.end")
    expect(page.locator("tbody button")).to_have_text(["execution.end"] * 3)

    page.get_by_role("link", name="Usage").click()
    set_filter(page, "Tenant", "research")
    plot = page.get_by_role("img", name="Executions by day, 3 in all")
    expect(page.locator("tbody tr")).to_have_count(1)
    heights = plot.locator("i").evaluate_all("bars => bars.map(bar => bar.offsetHeight)")
    assert len(heights) == 30 and sum(heights) == pytest.approx(150 * 3 / 4, abs=3)

    page.set_viewport_size({"width": 360, "height": 700})
    for link in page.locator("nav a").all():
        link.click()
        page.locator("main .card").first.wait_for()
        assert page.evaluate("document.documentElement.scrollWidth") == 360, link.inner_text()


def test_a_named_session_is_put_to_sleep_woken_and_deleted(page, daemon):
    session = daemon.open(policy="keeping", name="report", user=MARKUP)
    session.printed("x = 41")
    sign_in(page, daemon.key, "sessions")
    row = page.get_by_role("row").filter(has_text="report")

    for action, state in (("Sleep", "asleep"), ("Wake", "running"), ("Sleep", "asleep")):
        press(page, f"Inspect {session.id}")
        expect(page.get_by_role("dialog")).to_contain_text(f"User{MARKUP}")
        press(page, action)
        expect(row.locator(".badge")).to_have_text(state)
        assert state_of(session) == state
    saved = page.evaluate(
        "time => new Date(time).toLocaleTimeString('en-GB')", session.describe()["saved_at"]
    )
    expect(row.locator("td").nth(2)).to_have_text(MARKUP)
    expect(row.locator("td").nth(6)).to_contain_text(saved)
    page.get_by_role("link", name="Usage").click()
    expect(page.get_by_role("table").filter(has_text="Sessions asleep")).to_contain_text("None10")

    page.get_by_role("link", name="Sessions").click()
    press(page, f"Inspect {session.id}")
    press(page, "Delete")
    press(page.get_by_role("dialog", name="Delete report?"), "Close")
    assert state_of(session) == "asleep"
    press(page, "Delete")
    press(page, "Delete for good")
    expect(row).to_have_count(0)
    assert (state_of(session), stored_files(daemon)) == ("ended", [])


def test_ten_thousand_asleep_are_paged_and_searched(browser, start_daemon, agentctl):
    daemon = start_daemon({"keeping": keeping()})
    sleep(daemon.open(name="first"))
    daemon.stop()
    with closing(sqlite3.connect(daemon.state / "paddock.db")) as database, database:
        database.executemany(
            "INSERT INTO sessions SELECT ?1, created_ms,"
            " json_set(record, '$.id', ?1, '$.name', ?2, '$.user', ?3)"
            " FROM sessions ORDER BY rowid LIMIT 1",
            [(f"{n:024x}", f"s{n}", f"user{n % 1000}") for n in range(9999)],
        )
    daemon.start()

    with browser.new_context(base_url=daemon.url) as context:
        page = context.new_page()
        names = page.locator("tbody td:nth-child(2)")
        sign_in(page, daemon.key, "sessions?state=asleep")
        expect(names).to_have_count(100)
        first_page = names.all_inner_texts()
        press(page, "Next page")
        expect(names.first).not_to_have_text(first_page[0])
        assert len({*first_page, *names.all_inner_texts()}) == 200
        set_filter(page, "User", "user7")
        expect(names).to_have_count(10)
        set_filter(page, "Name", "s4007")
        expect(names).to_have_text(["s4007"])
    assert agentctl("sessions", env=daemon.env).stdout.count(" asleep ") == 10_000


def test_the_playground_analyses_an_uploaded_file(page, daemon):
    sign_in(page, daemon.key, "playground")
    page.get_by_label("Upload files").set_input_files(ROOT / "examples/data/sales.csv")
    expect(page.get_by_label("Code")).to_have_value(re.compile(r'read_csv\("data/sales.csv"\)'))
    press(page, "Run")
    expect(page.locator(".cell tbody tr").first).to_contain_text("City bike")

    code = "df.groupby('region').revenue.sum().plot.bar(); df[['region']].to_csv('data/é #.csv')"
    chart = run_cell(page, code).locator("img")
    assert chart.evaluate("image => image.decode().then(() => image.naturalWidth)") > 400
    with page.expect_download() as download:
        press(page.get_by_label("Files", exact=True), "é #.csv")
    assert download.value.path().read_text().startswith(",region\n0,East\n")

    endless = start_cell(page, "print('begun'); import time; time.sleep(300)")
    expect(endless.locator(".stdout")).to_have_text("begun")
    press(endless, "Stop")
    expect(endless.locator(".badge")).to_have_text("cancelled")

    page.reload()
    expect(page.locator(".cell")).to_have_count(3)
    expect(run_cell(page, "df.nope", "error").locator(".stderr")).to_contain_text("'DataFrame'")
    crashed = run_cell(page, "import os; os._exit(3)", "crashed")
    expect(crashed.get_by_role("status")).to_contain_text("variables were rolled back")
    press(page, "Sign out")
    eventually(lambda: not daemon.http.get("/api/v1/sessions").json()["sessions"], "its end")


def test_a_cell_s_output_never_runs_in_the_console(page, daemon):
    script = "parent.postMessage('ran', '*'); alert(1)"
    handler = f'<img src="data:," onerror="{script}">'
    svg = '<svg xmlns="http://www.w3.org/2000/svg" width="40" height="9" onload="{}"/>'
    bundles = [
        {"text/html": f'<b style="color: red">bold</b><script>{script}</script>{handler}'},
        {"image/svg+xml": svg.format(script)},
        {"application/vnd.paddock.table+json": {"columns": [MARKUP], "data": {MARKUP: [MARKUP]}}},
        {"application/vnd.paddock.table+json": {"columns": 7}, "text/plain": "no table"},
    ]
    bundles[2]["application/vnd.paddock.table+json"]["rows"] = 1
    sign_in(page, daemon.new_key("finance")["key"], "playground")
    page.evaluate("window.heard = []; addEventListener('message', ({data}) => heard.push(data))")
    cell = run_cell(page, f"print({MARKUP!r}); display(*{json.dumps(bundles)}, raw=True)")

    expect(cell.locator(".output pre")).to_have_text([MARKUP, "no table"])
    expect(cell.locator("th, td")).to_have_text([MARKUP, MARKUP])
    assert cell.locator("img").evaluate("image => image.decode().then(() => image.width)") == 40
    framed = cell.frame_locator("iframe")
    expect(framed.get_by_text("bold")).to_have_css("color", "rgb(255, 0, 0)")
    assert framed.locator("img").evaluate("image => [image.complete, origin]") == [True, "null"]
    assert page.evaluate("heard") == []
    press(page, "End session")
    expect(page.get_by_label("Policy")).to_be_enabled()


def test_a_plotly_figure_is_drawn_in_a_frame_with_no_origin(page, daemon):
    sign_in(page, daemon.key, "playground")
    cell = run_cell(page, "import plotly.express as px; px.bar(y=[3, 1, 2])")
    figure = cell.frame_locator("iframe")
    expect(figure.locator(".barlayer .point")).to_have_count(3)
    assert figure.locator("body").evaluate("() => origin") == "null"
    page.get_by_role("button", name="Sign out").click()
