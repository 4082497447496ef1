"""Previews: who is let in, and what the sandbox's server sees and may send."""

import re
import socket
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.parse import urlsplit

import httpx
import pytest
from e2b import ALL_TRAFFIC, SandboxException
from e2b_code_interpreter import Sandbox
from e2b_fixtures import point_at
from harness import Daemon, Session, eventually, policy, refusal
from nginx import nginx_as_in
from world import ADDRESS, audited, reaching, reload

LISTEN = ["--preview-listen", "127.0.0.1:0"]
SERVER = """
import json, threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
class Page(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def do_GET(self):
        if self.headers["Upgrade"]:
            self.wfile.write(b"HTTP/1.1 101 Switching\\r\\nUpgrade: websocket\\r\\n\\r\\n")
            while data := self.rfile.read1():
                self.wfile.write(data)
            threading.Event().wait()  # as a server does that has not noticed its client leave
        sent = self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = sent or json.dumps({"path": self.path, **self.headers}).encode()
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.send_header("Set-Cookie", "domain=1; DOMAIN = localhost; Path=/")
        self.send_header("Set-Cookie", "paddock_preview=forged")
        self.send_header("Set-Cookie", "b=2")
        self.send_header("X-Accel-Redirect", "/internal")
        self.end_headers()
        self.wfile.write(body)
    do_POST = do_GET
    def log_message(self, *arguments): pass
class Server(ThreadingHTTPServer):
    request_queue_size = 256
threading.Thread(target=Server(("127.0.0.1", 8000), Page).serve_forever, daemon=True).start()
"""
SERVICES = {"db": {"address": f"{ADDRESS}:9"}}
POLICIES = {
    "private": reaching(
        "data.example.com", services=SERVICES, previews="private", storage="{keep: 1h}"
    ),
    "public": reaching(previews="public"),
    "none": policy(limits="{memory: 256MiB}"),
}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    shared = Daemon(
        tmp_path_factory.mktemp("daemon"), POLICIES, args=["--preview-listen", "127.0.0.1:7412"]
    )
    try:
        yield shared.start()
    finally:
        shared.close()


def serving(daemon, *http, **fields):
    session = daemon.open(*http, **{"policy": "private", **fields})
    session.printed(SERVER)
    return session


@pytest.fixture
def session(daemon):
    with serving(daemon) as opened:
        yield opened


def ask(session, port=8000, **fields):
    return session.http.post(f"{session.url}/previews", json={"port": port, **fields})


def preview(session, port=8000, **fields):
    reply = ask(session, port, **fields)
    assert reply.status_code == 201, reply.text
    return reply.json()


def origin(url):
    return url.partition("/?")[0].rstrip("/")


def visit(url, headers=None, method="GET", **options):
    """As a browser would, it takes any name below localhost for loopback."""
    parts = urlsplit(url)
    direct = parts._replace(netloc=f"127.0.0.1:{parts.port}").geturl()
    return httpx.request(
        method, direct, headers={"Host": parts.netloc, **(headers or {})}, timeout=60, **options
    )


def websocket(url):
    parts = urlsplit(url)
    link = socket.create_connection(("127.0.0.1", parts.port), timeout=60)
    head = f"GET /?{parts.query} HTTP/1.1\r\nHost: {parts.netloc}\r\nUpgrade: websocket\r\n\r\n"
    link.sendall(head.encode())
    assert link.recv(4096).startswith(b"HTTP/1.1 101 ")
    return link


def assert_cut(link):
    with link, pytest.raises(ConnectionResetError):
        link.recv(1)


def test_a_browser_trades_the_url_for_a_cookie_that_the_sandbox_never_sees(daemon, session):
    made = preview(session)
    assert origin(made["url"]) == f"http://8000-{session.id}.localhost:7412"
    first = visit(made["url"] + "&tab=2", {"Accept": "text/html"})
    assert (first.status_code, first.headers["Location"]) == (303, origin(made["url"]) + "/?tab=2")
    cookie = first.headers["Set-Cookie"]
    assert "HttpOnly" in cookie and "domain" not in cookie.lower()
    page = visit(first.headers["Location"], {"Cookie": f"a=1; {cookie.split(';')[0]}; b=2"})
    assert (page.json()["path"], page.json()["Cookie"]) == ("/?tab=2", "a=1; b=2")
    assert page.headers.get_list("Set-Cookie") == ["domain=1; Path=/", "b=2"]
    assert "X-Accel-Redirect" not in page.headers
    for url, headers in [
        (made["url"], {"Referer": made["url"]}),
        (origin(made["url"]), {"Paddock-Preview-Token": made["token"]}),
    ]:
        seen = visit(url, headers).raise_for_status().text
        assert made["token"] not in seen
    eventually(lambda: len(audited(daemon, session, "preview.visit")) == 4)
    assert made["token"] not in daemon.log + daemon.http.get("/api/v1/admin/audit").text


def test_curl_needs_no_dns_and_large_bodies_and_websockets_pass(session):
    url = preview(session)["url"]
    assert '"path": "/"' in subprocess.check_output(["curl", "-sS", url], text=True)
    large = bytes(range(256)) * 50_000
    assert visit(url, method="POST", content=large).content == large
    with ThreadPoolExecutor(40) as threads:
        assert set(threads.map(lambda _: visit(url).status_code, range(120))) == {200}
    with websocket(url) as link:
        link.sendall(b"\x81\x00")
        assert link.recv(2) == b"\x81\x00"


def test_a_credential_opens_one_port_of_one_session_and_not_the_api(daemon, session):
    made = preview(session)
    url, token = made["url"], made["token"]
    (copy,) = session.http.post(f"{session.url}/fork", json={}).json()["sessions"]
    expiry = token.split(".")[1]
    with Session(daemon.http, copy):
        for wrong in (
            origin(url),
            url.replace("8000-", "8001-"),
            url.replace(session.id, copy["id"]),
            url.replace(session.id, "0" * 24),
            url.replace(expiry, str(int(expiry) + 1)),
            url.replace(token, daemon.key),
        ):
            reply = visit(wrong)
            assert (reply.status_code, "private, or is over" in reply.text) == (401, True), wrong
    assert daemon.client(token).get(session.url).status_code == 401
    as_e2b = {"E2b-Sandbox-Id": session.id, "X-Access-Token": token}
    assert daemon.client(None).get("/files?path=a", headers=as_e2b).status_code == 401
    for path in ("/console/", "/healthz"):
        assert visit(f"http://localhost:7412{path}").status_code == 404


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "OWN"}, 200),
        ({"Origin": "null", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),
        ({"Origin": "http://8000-other.localhost:7412"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://other.example.com", "Upgrade": "websocket"}, 403),
        ({"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "script"}, 403),
        ({"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"}, 403),
        ({"Service-Worker": "script"}, 403),
    ],
)
def test_what_another_page_sends_is_refused(session, headers, status):
    url = preview(session)["url"]
    assert (
        visit(url, {n: v.replace("OWN", origin(url)) for n, v in headers.items()}).status_code
        == status
    )


def test_it_ends_with_its_time_its_key_or_a_revocation_and_so_do_its_websockets(daemon, session):
    brief = preview(session, ttl_s=3)["url"]
    assert_cut(websocket(brief))
    assert "has expired" in visit(brief).text

    key = daemon.new_key("default")
    keyed = preview(Session(daemon.client(key["key"]), session.describe()))["url"]
    link, lasting = websocket(keyed), preview(session)["url"]
    daemon.http.delete(f"/api/v1/admin/keys/{key['id']}").raise_for_status()
    assert "ended with the key" in visit(keyed).text
    assert_cut(link)

    link = websocket(lasting)
    assert session.http.delete(f"{session.url}/previews").status_code == 204
    assert visit(lasting).status_code == 401
    assert_cut(link)
    assert visit(preview(session)["url"]).status_code == 200


def test_it_is_public_only_if_the_policy_and_the_caller_both_say_so(start_daemon):
    daemon = start_daemon(POLICIES, args=["--preview-listen", "127.0.0.1:7413"])
    assert "allows no previews" in refusal(ask(daemon.open(policy="none")), 403)
    assert "no public previews" in refusal(ask(daemon.open(policy="private"), public=True), 403)
    session = serving(daemon, policy="public")
    private = preview(session)["url"]
    assert visit(origin(private)).status_code == 401
    public = preview(session, public=True)
    assert (public["url"], public["token"]) == (origin(private) + "/", None)
    assert visit(public["url"].replace("8000-", "8001-")).status_code == 401
    assert visit(public["url"], {"Origin": "http://other.example.com"}).status_code == 403
    daemon.kill()
    daemon.start()
    assert [visit(url).status_code for url in (public["url"], private)] == [200, 200]
    reload(daemon, "public", reaching(previews="private"))
    assert [visit(url).status_code for url in (public["url"], private)] == [403, 200]
    link = websocket(private)
    reload(daemon, "public", reaching())
    assert_cut(link)


def test_another_tenant_or_user_cannot_make_one(start_daemon):
    tenants = "red: {policies: [private]}\nblue: {policies: [private]}"
    daemon = start_daemon({**POLICIES, "tenants": tenants}, args=LISTEN)
    keys = [
        daemon.new_key("red", user="a"),
        daemon.new_key("red", user="b"),
        daemon.new_key("blue"),
    ]
    own, *others = (daemon.client(key["key"]) for key in keys)
    session = daemon.open(own)
    assert [ask(Session(http, session.describe())).status_code for http in others] == [404, 404]
    assert ask(session).status_code == 201


def test_it_wakes_a_paused_session_and_explains_the_rest(daemon):
    session = serving(daemon)
    url = preview(session)["url"]
    session.http.post(f"{session.url}/pause").raise_for_status()
    assert visit(origin(url)).status_code == 401 and session.describe()["state"] == "paused"
    assert visit(url).status_code == 200 and session.describe()["state"] == "running"
    unserved = visit(preview(session, 8001)["url"])
    assert (
        unserved.status_code == 502
        and "nothing in the sandbox listens on port 8001" in unserved.text
    )
    session.http.post(f"{session.url}/sleep").raise_for_status()
    assert "start it again" in visit(url).text and session.describe()["state"] == "asleep"
    session.printed(SERVER)
    assert visit(url).status_code == 200
    link = websocket(url)
    session.end()
    assert_cut(link)
    assert visit(url).status_code == 410


def test_none_leads_to_the_guest_s_own_listeners(session):
    service = int(session.describe()["network"]["services"][0]["address"].split(":")[1])
    for port in (3128, service):
        assert "leads out of the sandbox" in refusal(ask(session, port), 403)
    for fields in ({"port": 0}, {"port": 65536}, {"port": "80"}, {"ttl_s": 10**9}, {"public": 1}):
        assert f"{next(iter(fields))} must" in refusal(ask(session, **fields), 400)


def test_strangers_and_idle_visitors_are_bounded(session):
    url = preview(session)["url"]
    strangers = [socket.create_connection(("127.0.0.1", 7412), timeout=20) for _ in range(520)]
    assert_cut(strangers[0])
    links = [websocket(url) for _ in range(128)]
    assert "128 connections at once" in visit(url).text
    for link in strangers + links:
        link.close()
    eventually(lambda: visit(url).status_code == 200, "room for a visitor")


def test_a_flood_of_visitors_is_slowed_and_cannot_fill_the_audit_log(daemon, session):
    parts = urlsplit(preview(session, 8001)["url"])

    def answers(query):
        links = [socket.create_connection(("127.0.0.1", 7412), timeout=60) for _ in range(100)]
        for link in links:
            link.sendall(f"GET /?{query} HTTP/1.1\r\nHost: {parts.netloc}\r\n\r\n".encode())
        with ExitStack() as stack:
            return [stack.enter_context(link).recv(12)[-3:] for link in links]

    def count(query):
        began = time.monotonic()
        replies = [status for _ in range(9) for status in answers(query)]
        return replies, 401 + 200 * (time.monotonic() - began)

    refused, most = count("")
    assert set(refused) == {b"401"} and len(audited(daemon, session, "preview.visit")) <= most + 200
    admitted, most = count(parts.query)
    assert set(admitted) <= {b"502", b"429"} and 0 < admitted.count(b"502") <= most


def test_flags_that_cannot_work_are_refused(start_daemon, tmp_path):
    assert "--preview-listen" in refusal(ask(start_daemon(POLICIES).open(policy="private")), 400)
    domain = ["--preview-url", "https://preview.example.com"]
    for number, (args, said) in enumerate(
        [
            (["--preview-listen", "0.0.0.0:0"], "need a wildcard domain"),
            (["--preview-listen", "0.0.0.0:0", *domain], "in the clear"),
            (["--preview-listen", "7411"], "give --preview-listen as HOST:PORT"),
            (domain, "add --preview-listen"),
            ([*LISTEN, "--preview-url", "preview.example.com"], "a URL with a domain"),
            ([*LISTEN, "--preview-url", "http://127.0.0.1"], "a URL with a domain"),
            ([*LISTEN, "--preview-tls-cert", "a"], "go together"),
            ([*LISTEN, "--preview-tls-cert", "a", "--preview-tls-key", "b"], "cannot use a;"),
        ]
    ):
        command = Daemon(tmp_path / str(number), POLICIES, args=args).command()
        assert said in subprocess.run(command, capture_output=True, text=True, timeout=60).stderr


def test_the_manual_s_nginx_block(world, start_daemon, tmp_path):
    args = ["--preview-listen", "127.0.0.1:7414", "--preview-url", "https://example-previews.com"]
    url = preview(serving(start_daemon(POLICIES, args=args)))["url"]
    world.dns.addresses[host := urlsplit(url).hostname] = ["127.0.4.1"]
    certificate, key = world.certificate("*.example-previews.com")
    ours = {
        "7411": 7414,
        "/etc/paddock/previews.pem": certificate,
        "/etc/paddock/previews.key": key,
    }
    trust = ssl.create_default_context(cafile=world.authority)
    with (
        nginx_as_in("docs/previews.md", tmp_path, ("127.0.4.1", 443), ours),
        httpx.Client(verify=trust, follow_redirects=True, timeout=60) as web,
        trust.wrap_socket(socket.create_connection((host, 443)), server_hostname=host) as link,
    ):
        assert web.get(url, headers={"Accept": "text/html"}).json()["Host"] == host
        large = bytes(range(256)) * 20_000
        assert (
            web.post(origin(url), content=large, headers={"Origin": origin(url)}).content == large
        )
        head = f"GET /?{urlsplit(url).query} HTTP/1.1\r\nHost: {host}\r\nUpgrade: websocket\r\n\r\n"
        link.sendall(head.encode())
        assert link.recv(4096).startswith(b"HTTP/1.1 101 ")
        link.sendall(b"\x81\x00")
        assert link.recv(2) == b"\x81\x00"


@pytest.fixture
def e2b_at_a_domain(world, start_daemon, monkeypatch):
    certificate, key = world.certificate("*.preview.example.com")
    args = [
        "--preview-listen",
        f"{ADDRESS}:8443",
        "--preview-url",
        "https://preview.example.com:8443",
    ]
    args += ["--preview-tls-cert", certificate, "--preview-tls-key", key]
    site = world.site()
    hosts = [f"{name}.example.com:{site.port}" for name in "ab"]
    services = {"api": {"url": f"http://{hosts[0]}"}}
    daemon = start_daemon({"p": reaching(*hosts, services=services, previews="public")}, args=args)
    point_at(monkeypatch, daemon)
    with httpx.Client(verify=ssl.create_default_context(cafile=world.authority), timeout=60) as web:
        yield daemon, web, hosts


def test_e2b_s_get_host(e2b_at_a_domain):
    daemon, web, _ = e2b_at_a_domain
    private, public = Sandbox.create(), Sandbox.create(network={"allow_public_traffic": True})
    for sandbox in (private, public):
        sandbox.run_code(SERVER)
    assert web.get(f"https://{public.get_host(8000)}/").json()["X-Forwarded-Proto"] == "https"
    url, token = f"https://{private.get_host(8000)}/", private.traffic_access_token
    assert web.get(url).status_code == 401
    assert (
        token
        not in web.get(url, headers={"e2b-traffic-access-token": token}).raise_for_status().text
    )
    assert (
        web.get(url, headers={"e2b-traffic-access-token": public.traffic_access_token}).status_code
        == 401
    )
    assert web.get(f"https://{public.get_host(3128)}/").status_code == 403
    (copy,) = public.fork()
    assert web.get(f"https://{copy.get_host(8000)}/").status_code == 401
    made = daemon.http.post(f"/api/v1/sessions/{private.sandbox_id}/previews", json={"port": 8000})
    cookie = web.get(made.json()["url"], headers={"Accept": "text/html"}).headers["Set-Cookie"]
    assert re.match("__Host-.*; Secure", cookie) and web.get(url).status_code == 200


def test_e2b_s_allow_out_and_deny_out(e2b_at_a_domain):
    _, _, hosts = e2b_at_a_domain

    def reached(sandbox):
        urls = [*hosts, "${PADDOCK_SERVICE_API:-localhost:9}"]
        script = "; ".join(
            f"curl -sf http://{url}/ >/dev/null && echo {n}"
            for n, url in zip("abs", urls, strict=True)
        )
        return "".join(sandbox.commands.run(f"{script}; true").stdout.split())

    sandbox = Sandbox.create(network={"allow_out": ["a.example.com"], "deny_out": [ALL_TRAFFIC]})
    assert reached(sandbox) == "a" and sandbox.get_info().network["allow_out"] == hosts[:1]
    for network, expected in [
        ({}, "abs"),
        ({"allow_out": ["b.example.com"]}, "bs"),
        ({"allow_out": ["api"], "deny_out": [ALL_TRAFFIC]}, "s"),
        ({"deny_out": ["b.example.com"]}, "as"),
        ({"deny_out": ["127.0.1.0/24"]}, ""),
        ({"allow_internet_access": False}, ""),
    ]:
        sandbox.update_network(network)
        assert reached(sandbox) == expected, network
    assert reached(Sandbox.create(allow_internet_access=False)) == ""
    for network in (
        {"allow_out": ["c.example.com"]},
        {"allow_out": [ALL_TRAFFIC]},
        {"dns_servers": ["a"]},
    ):
        with pytest.raises(SandboxException, match="only narrow"):
            Sandbox.create(network=network)
