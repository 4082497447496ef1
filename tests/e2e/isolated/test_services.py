"""HTTP services: their secret headers are added outside the sandbox, and go nowhere else."""

import pytest
from harness import Daemon, refusal
from world import ADDRESS, RAW, raw, reaching

SECRET = "Bearer hush-hush"


@pytest.fixture(scope="module")
def crm(world):
    site = world.site(tls="crm.example.com")
    own = f"https://crm.example.com:{site.port}"
    moves = {"own": f"{own}/api/new?a=1", "path": "/api/new", "away": "https://other.example.com/"}
    site.pages |= {f"/api/{name}": (302, {"Location": to}, b"") for name, to in moves.items()}
    site.pages["/api/a...b"] = (
        200,
        {"Link": f"<{own}/api/p?n=2>; rel=next, <https://a.example>"},
        b"",
    )
    return site


@pytest.fixture(scope="module")
def headers(tmp_path_factory):
    return tmp_path_factory.mktemp("secrets") / "crm.headers"


@pytest.fixture(scope="module")
def daemon(world, crm, headers, tmp_path_factory):
    headers.write_text(f"Authorization: {SECRET}\nX-Api-Key: hush-key\n")
    secret = {"headers_file": str(headers)}
    services = {
        "crm": {
            "url": f"https://crm.example.com:{crm.port}/api/",
            "description": "Deals",
            **secret,
        },
        "impostor": {"url": f"https://other.example.com:{crm.port}", **secret},
        "down": {"address": f"{ADDRESS}:9"},
    }
    policies = {"p": reaching(services=services, ranges=None)}
    shared = Daemon(tmp_path_factory.mktemp("daemon"), policies, env=world.daemon_env)
    try:
        yield shared.start()
    finally:
        shared.close()


@pytest.fixture(scope="module")
def session(daemon):
    with daemon.open() as opened:
        opened.printed(RAW)
        yield opened


def ask(session, line="GET /deals", headers="", name="CRM"):
    return raw(session, f"{line} HTTP/1.1\r\n{headers}\r\n", name)


def test_secrets_go_to_its_own_url_whatever_the_code_sends(session, crm):
    own = (
        "Host: other.example.com\r\nauthorization: mine\r\nX_Api_Key: mine\r\nAccept: text/csv\r\n"
    )
    own += "X-Forwarded-Host: other.example.com\r\nConnection: Authorization\r\nUpgrade: h2c\r\n"
    assert ask(session, "GET /deals?year=2026", own).endswith("hello")
    seen = crm.requests[-1]
    assert seen.path == "/api/deals?year=2026"
    assert sorted(seen.headers.items()) == [
        ("Accept", "text/csv"),
        ("Authorization", SECRET),
        ("Connection", "close"),
        ("Host", f"crm.example.com:{crm.port}"),
        ("X-Api-Key", "hush-key"),
    ]


def test_large_bodies_stream_both_ways(session, crm):
    crm.pages["/api/large"] = bytes(range(256)) * 40_000
    code = """
import requests
url = f"http://{os.environ['PADDOCK_SERVICE_CRM']}/large"
whole = bytes(range(256)) * 40_000
print([requests.post(url, data=data).content == whole for data in (whole, iter([whole, b"!"]))])
"""
    assert session.printed(code) == "[True, True]"
    sent = [request.content.removesuffix(b"!") for request in crm.requests[-2:]]
    assert sent == [crm.pages["/api/large"]] * 2


def test_the_secret_is_nowhere_that_code_or_callers_can_see(daemon, session):
    ask(session)
    seen = [
        session.printed("!env; cat /proc/*/environ 2>/dev/null | tr '\\0' ' '"),
        daemon.inspect(session.container),
        daemon.log,
        *(daemon.http.get(f"/api/v1/{path}").text for path in ("policies", "admin/audit")),
    ]
    assert "PADDOCK_SERVICE_CRM" in seen[0] and not any("hush" in text for text in seen)
    network = session.describe()["network"]
    address = network["services"][0]["address"]
    assert f"crm is at http://{address} " in network["summary"] and "Deals." in network["summary"]
    assert "example.com" not in str(network) and "proxy" not in seen[0].lower()


@pytest.mark.parametrize(
    ("line", "extra"),
    [
        ("TRACE /", ""),
        ("trace /", ""),
        ("POST /", "X-HTTP-Method-Override: TRACE\r\n"),
        ("GET http://other.example.com/", ""),
        ("GET @other.example.com/", ""),
        ("CONNECT other.example.com:443", ""),
        ("GET /../admin", ""),
        ("GET /a%2f..%2f../admin", ""),
        ("GET /a/%2e%2E/.%252e/admin", ""),
    ],
)
def test_what_could_show_the_secret_or_leave_its_url_is_refused(session, crm, line, extra):
    crm.requests.clear()
    assert ask(session, line, extra).startswith("HTTP/1.1 403 A connection to the service crm")
    assert crm.requests == []


def test_a_server_with_another_name_s_certificate_gets_nothing(session, crm):
    crm.requests.clear()
    reply = ask(session, name="IMPOSTOR")
    assert reply.startswith("HTTP/1.1 502") and "certificate was refused (hostname" in reply
    assert crm.requests == []


def test_a_server_whose_authority_is_unknown_gets_nothing(start_daemon, crm):
    services = {"crm": {"url": f"https://crm.example.com:{crm.port}"}}
    session = start_daemon({"p": reaching(services=services)}).open()
    session.printed(RAW)
    assert "certificate was refused (unable to get local issuer" in ask(session)


def test_a_redirect_is_not_followed_and_its_own_lead_back(world, session):
    address = session.describe()["network"]["services"][0]["address"]
    assert f"Location: http://{address}/new?a=1\r\n" in ask(session, "GET /own")
    assert f"Location: http://{address}/new\r\n" in ask(session, "GET /path")
    assert f"Link: <http://{address}/p?n=2>; rel=next, <https://a.example>\r\n" in ask(
        session, "GET /a...b"
    )
    assert "Location: https://other.example.com/\r\n" in ask(session, "GET /away")


def test_the_file_is_read_for_each_request_and_never_quoted(daemon, session, crm, headers):
    sound = headers.read_text()
    try:
        headers.write_bytes(b"\xef\xbb\xbf# rotated\r\n\r\nAuthorization:  Bearer new \r\n")
        ask(session)
        assert crm.requests[-1].headers["Authorization"] == "Bearer new"
        headers.write_text("\nhush-hush\n")
        crm.requests.clear()
        assert "headers_file cannot be used" in ask(session) and crm.requests == []
        said = refusal(daemon.http.post("/api/v1/admin/reload"), 400)
        assert "crm.headers:2: write one header" in said and "hush" not in said + daemon.log
    finally:
        headers.write_text(sound)


def test_a_tcp_service_that_is_down_is_named_in_the_reply(session):
    session.run("")
    reply = session.run("service('DOWN').recv(1)")
    assert reply["error"]["name"] == "ConnectionResetError"
    assert reply["notices"] == ["A connection to the service down failed: Connection refused."]


@pytest.mark.parametrize(
    "network", [{"services": ["down"]}, {"deny": ["crm", "other.example.com"]}]
)
def test_a_request_can_give_up_services(daemon, network):
    with daemon.open(network=network) as narrow:
        names = "import os; print([name for name in os.environ if 'SERVICE' in name])"
        assert narrow.printed(names) == "['PADDOCK_SERVICE_DOWN']"
        assert narrow.printed("print(len(open('/proc/net/tcp').readlines()[1:]))") == "1"
