"""A policy's network as people meet it: in agentctl and in the console."""

import csv
import re
import socket
from urllib.parse import urlsplit

import httpx
import pytest
from browser import chromium
from harness import ROOT, Daemon, eventually, policy
from model_server import cell, repeat_last_result
from playwright.sync_api import expect, sync_playwright
from release import released
from test_console import MARKUP, press, run_cell, sign_in
from world import ADDRESS, reaching

SERVE = """
import http.server, threading
open("index.html", "w").write("a dashboard")
class Page(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *arguments): pass
server = http.server.ThreadingHTTPServer(("127.0.0.1", 8000), Page)
threading.Thread(target=server.serve_forever, daemon=True).start()
"""
FETCH = """
import urllib.request
for name in ("one", "two"):
    try:
        print(name, urllib.request.urlopen(f"http://{name}.example.com:PORT/").status)
    except OSError as error:
        print(name, error.code)
"""
DOORS = {"refusal", "host", "service", "index", "preview", "guest"}
LITTLE = "{memory: 128MiB, workspace: 16MiB, pids: 32}"


@pytest.fixture(scope="module")
def site(world):
    made = world.site()
    made.RequestHandlerClass = type("Site", (made.RequestHandlerClass,), {})
    made.RequestHandlerClass.do_HEAD = made.RequestHandlerClass.answer
    return made


@pytest.fixture(scope="module")
def database(world):
    heard = []
    server = world.listener(lambda connection: heard.append(connection.recv(100)))
    server.heard = heard
    return server


@pytest.fixture(scope="module")
def daemon(site, database, tmp_path_factory):
    headers = tmp_path_factory.mktemp("secrets") / "api.headers"
    headers.write_text("Authorization: Bearer sesame\n")
    services = {
        "db": {"address": f"db.example.com:{database.port}", "description": MARKUP},
        "api": {"url": f"http://api.example.com:{site.port}/v2", "headers_file": str(headers)},
    }
    hosts = [f"{name}.example.com:{site.port}" for name in ("one", "two", "*.wild")]
    policies = {
        "open": reaching(
            *hosts,
            services=services,
            previews="public",
            python=f"{{index: 'http://{hosts[0]}/simple'}}",
            storage="{keep: 1h}",
            limits=LITTLE,
        ),
        "small": policy(limits=LITTLE),
    }
    listen = ["--preview-listen", "127.0.0.1:0"]
    shared = Daemon(tmp_path_factory.mktemp("daemon"), policies, args=listen)
    try:
        yield shared.start()
    finally:
        shared.close()


def visit(url):
    parts = urlsplit(url.strip())
    headers = {"Host": parts.netloc, "Paddock-Preview-Token": parts.query.partition("=")[2]}
    headers = {name: value for name, value in headers.items() if value}
    return httpx.get(f"http://127.0.0.1:{parts.port}/", headers=headers, trust_env=False)


def test_run_narrows_and_the_operator_sees_each_connection(user, site):
    run = ["run", "--policy", "open", "-c", FETCH.replace("PORT", str(site.port))]
    assert user.run(*run).stdout == "one 200\ntwo 200\n"
    done = user.run(*run, "--allowed-hosts", "one.example.com")
    assert done.stdout == "one 200\ntwo 403\n"
    assert re.search(r"\[A connection to two.* was refused.*Allowed hosts.*one\.", done.stderr)
    assert user.run(*run, "--allowed-hosts", "").stdout == "one 403\ntwo 403\n"
    assert "only narrow" in user.run(*run, "--allowed-hosts", "x.example.com", status=2).stderr
    names = "import os; print(*(name for name in os.environ if '_SERVICE_' in name))"
    assert user.run(*run[:-1], names, "--services", "db").stdout == "PADDOCK_SERVICE_DB\n"

    events = user.run("audit", "--action", "network.connect").stdout
    assert re.search(rf" ok .* one\.example\.com:\d+ at {ADDRESS}, sent \d+ ?B, received", events)
    assert re.search(r" forbidden .* two\.example\.com:\d+: it is not allowed", events)
    assert "host" in user.json("audit", "--action", "network.connect")["events"][0]["detail"]
    assert re.search("CONNECTIONS +SENT +RECEIVED", user.run("usage").stdout)
    [row] = csv.DictReader(user.run("usage", "--csv").stdout.splitlines())
    assert int(row["connections"]) >= 6 and int(row["received_bytes"]) > 0


def test_a_preview_is_printed_and_revoked(user):
    user.run("run", "--policy", "open", "--session", "work", "-c", SERVE)
    preview = ["sessions", "preview", "work"]
    url = user.run(*preview, "8000").stdout
    assert re.fullmatch(r"http://8000-\w+\.localhost:\d+/\?\S+\n", url)
    assert visit(url).text == "a dashboard" and visit(url.partition("?")[0]).status_code == 401
    public = user.json(*preview, "8000", "--public", "--ttl", "2d")
    assert public["token"] is None and visit(public["url"]).text == "a dashboard"
    assert "ttl_s=172800" in user.run("audit", "--action", "preview.create").stdout
    assert re.search(r"Services +db at 127", user.run("sessions", "inspect", "work").stdout)

    for wrong in ([], ["http"], ["65536"], ["8000", "--revoke"]):
        assert "PORT" in user.run(*preview, *wrong, status=2).stderr
    user.run(*preview, "--revoke")
    assert [visit(each).status_code for each in (url, public["url"])] == [401, 401]
    user.run("sessions", "delete", "work")
    with user.daemon.open(policy="small") as closed:
        assert "no previews" in user.run(*preview[:2], closed.id, "8000", status=3).stderr


def test_a_server_that_bash_leaves_behind_can_be_previewed(user):
    serve = "python -m http.server 8000 >/dev/null 2>&1 &"
    user.run("run", "--policy", "open", "--session", "shell", "-l", "bash", "-c", serve)
    url = user.run("sessions", "preview", "shell", "8000").stdout
    eventually(lambda: "Directory listing" in visit(url).text, "the server", timeout=30)
    user.run("sessions", "delete", "shell")


def test_a_conversation_s_session_can_be_found(user):
    user.policy = "open"
    done = user.ask([cell(SERVE), repeat_last_result], "--thread", "t")
    [session] = re.findall(r"agentctl sessions preview (\w+) PORT", done.stderr)
    assert session in user.run("threads").stdout
    assert visit(user.run("sessions", "preview", session, "8000").stdout).text == "a dashboard"
    chat = user.run("chat", "--thread", "t", input="/preview 8000\n")
    assert visit(chat.stdout).text == "a dashboard"


def test_the_examples_are_explained_and_no_default_opens_anything(user, daemon):
    def explained(folder, name):
        return user.run("policy", "explain", "--policies", folder, name).stdout

    examples = user.data
    user.write("crm.headers", "Authorization: Bearer sesame\n")
    for example in (ROOT / "examples/policies").glob("*.yaml"):
        user.write(example.name, example.read_text().replace("/etc/paddock/secrets", str(examples)))
    packages = explained(examples, "packages")
    assert "Data can leave" in packages and "  files.pythonhosted.org:443\n" in packages
    assert "pip installs from https://pypi.org/simple" in packages
    warehouse = explained(examples, "warehouse")
    assert "leads to warehouse.example.com:5432" in warehouse and "crm.headers" in warehouse
    assert "--preview-listen" in explained(examples, "dashboards")
    own = explained(daemon.policies, "open")
    assert "  127.0.1.0/24\n" in own and "open that to anyone" in own and "sesame" not in own
    for shipped in (ROOT / "policies").glob("*.yaml"):
        text = explained(shipped.parent, shipped.stem)
        assert "can connect to nothing" in text and "previews" not in text


def doctor(user, name, status):
    """The findings on the policy's doors. Every other check of the sandbox must pass."""
    arguments = ["--deep", "--policy", name, "--policies", user.daemon.policies]
    checks = user.json("doctor", *arguments, status=status)["checks"]
    assert {"network", "isolation"} <= {c["check"] for c in checks if c["status"] == "ok"}
    return [f"{c['status']} {c['check']} {c['message']}" for c in checks if c["check"] in DOORS]


def assert_match(findings, *patterns):
    assert len(findings) == len(patterns), findings
    for finding, pattern in zip(findings, patterns, strict=True):
        assert re.match(pattern, finding), findings


def test_doctor_proves_each_door_and_changes_nothing(user, world, site, database):
    site.requests.clear()
    assert_match(
        doctor(user, "open", 0),
        *("ok refusal", "ok host one", "ok host two", r"note host \*"),
        *("ok service db", "ok service api", "ok index", "ok preview"),
    )
    assert database.heard == [b""] and "not-allowed.invalid" not in world.dns.asked
    assert [(r.command, r.path) for r in site.requests] == [("HEAD", "/v2/"), ("HEAD", "/simple/")]


def test_doctor_names_each_cause_and_fix(user, world, site, start_daemon):
    with socket.create_server((ADDRESS, 0)) as freed:
        dead = freed.getsockname()[1]
    world.dns.addresses |= {"gone.example.com": [], "inner.example.com": ["127.0.2.1"]}
    headers = user.write("api.headers", "Authorization: Bearer sesame\n")
    untrusted = world.site(tls="tls.example.com")
    services = {
        "db": {"address": f"db.example.com:{dead}"},
        "api": {"url": f"http://api.example.com:{site.port}", "headers_file": str(headers)},
        "tls": {"url": f"https://tls.example.com:{untrusted.port}"},
    }
    hosts = ["gone.example.com", "inner.example.com", f"dead.example.com:{dead}"]
    index = f"{{index: 'https://{hosts[2]}/simple'}}"
    broken = reaching(*hosts, services=services, previews="private", python=index, limits=LITTLE)
    user.use_daemon(start_daemon({"broken": broken}))
    headers.unlink()
    assert_match(
        doctor(user, "broken", 1),
        "ok refusal",
        "failed host .*gone.*cannot resolve.*DNS",
        "failed host .*inner.*private_ranges",
        "failed host .*dead.*Connection refused.*network.allow",
        "failed service .*db.*Connection refused.*running",
        "failed service .*api.*headers_file.*can read",
        "failed service tls.*certificate.*SSL_CERT_FILE",
        "failed index .*Connection refused.*python.index",
        "failed preview .*--preview-listen",
    )


def test_doctor_names_an_image_that_is_too_old(user, start_daemon):
    old = {"image": released().image, "limits": LITTLE}
    policies = {
        "out": reaching("one.example.com", **old),
        "in": reaching(previews="private", **old),
    }
    user.use_daemon(start_daemon(policies, args=["--preview-listen", "127.0.0.1:0"]))
    assert_match(doctor(user, "out", 1), "failed guest .*too old.*agentctl image build")
    assert_match(doctor(user, "in", 1), "failed preview .*too old.*agentctl image build")


def test_the_console_shows_the_network_and_opens_a_preview(daemon, site, tmp_path):
    with sync_playwright() as playwright:
        page = (
            playwright.chromium.launch(executable_path=chromium())
            .new_context(base_url=daemon.url)
            .new_page()
        )
        sign_in(page, daemon.key, "playground")
        aside = page.locator("aside")
        page.get_by_label("Policy").select_option("small")
        expect(aside).to_contain_text("No network.")
        page.get_by_label("Policy").select_option("open")
        expect(aside).to_contain_text(re.compile(rf"one\.example.*db at 127.*{re.escape(MARKUP)}"))
        expect(aside).not_to_contain_text("No network")
        refused = run_cell(page, SERVE + FETCH.replace("PORT", "81"))
        expect(refused).to_contain_text("[A connection to two.example.com:81 was refused")

        page.get_by_label("Port to preview").fill("8000")
        press(page, "Preview")
        with page.context.expect_page() as opened:
            page.get_by_role("link", name="Open port 8000").click()
        tab = opened.value
        expect(tab.locator("body")).to_have_text("a dashboard")
        assert tab.evaluate("[opener, document.referrer, sessionStorage.length]") == [None, "", 0]
        page.screenshot(path=tmp_path / "playground.png")
        press(page, "Revoke")
        eventually(lambda: tab.reload().status == 401, "the preview to end")

        page.get_by_role("link", name="Sessions").click()
        page.get_by_role("button", name="Inspect").first.click()
        expect(page.get_by_role("dialog")).to_contain_text("api at 127.0.0.1")
        expect(page.get_by_role("dialog").get_by_label("Port to preview")).to_be_visible()
        page.screenshot(path=tmp_path / "session.png")
        press(page, "Close")
        page.get_by_role("link", name="Usage").click()
        expect(page.get_by_role("columnheader", name="Connections")).to_be_visible()
        page.screenshot(path=tmp_path / "usage.png", full_page=True)
        page.get_by_role("link", name="Audit log").click()
        expect(page.get_by_role("table")).to_contain_text("port 8000 from 127.0.0.1, sent")
        page.screenshot(path=tmp_path / "audit.png")


def test_policy_check_reads_a_headers_file_if_it_can(user):
    headers = user.folder / "crm.headers"
    text = reaching(
        services={"crm": {"url": "https://a.example.com", "headers_file": str(headers)}}
    )
    policy_file = user.write("p.yaml", text)
    absent = user.run("policy", "check", policy_file)
    assert f"Not checked: {headers}" in absent.stderr
    headers.write_text("Bearer sesame\n")
    wrong = user.run("policy", "check", policy_file, status=2)
    assert "crm.headers:1:" in wrong.stderr and "sesame" not in wrong.stderr
