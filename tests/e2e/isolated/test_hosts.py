"""Allowed hosts: the proxy in a sandbox, and each rule of what the daemon dials for it."""

import subprocess

import pytest
from harness import Daemon, Session, docker, eventually, policy, refusal
from world import ADDRESS, RAW, audited, echo, get, raw, reaching, reload


@pytest.fixture(scope="module")
def secure(world, tmp_path_factory):
    repository = tmp_path_factory.mktemp("repository")
    commit = "git -c user.name=test -c user.email=test@example.com commit -qm first"
    script = (
        f"git init -q . && echo cloned >note && git add . && {commit} && git update-server-info"
    )
    subprocess.run(script, shell=True, cwd=repository, check=True)
    files = [path for path in (repository / ".git").rglob("*") if path.is_file()]
    pages = {f"/{path.relative_to(repository)}": path.read_bytes() for path in files}
    pages["/.git/objects/info/http-alternates"] = (404, {}, b"")
    return world.site({**pages, "/a.csv": b"n\n1\n2\n"}, tls="data.example.com", port=443)


@pytest.fixture(scope="module")
def plain(world):
    away = (302, {"Location": "http://elsewhere.example.com/"}, b"")
    return world.site({"/a.csv": b"n\n1\n2\n", "/away": away}, port=80)


@pytest.fixture(scope="module")
def daemon(world, secure, plain, tmp_path_factory):
    hosts = ("data.example.com", "data.example.com:80", "*.wild.example.com:80", f"{ADDRESS}:80")
    policies = {
        "open": reaching(*hosts, "*.amazonaws.com:80", storage="{keep: 1h}"),
        "closed": policy(limits="{memory: 256MiB}"),
        "empty": policy(limits="{memory: 256MiB}", network="{allow: []}"),
    }
    shared = Daemon(tmp_path_factory.mktemp("daemon"), policies)
    try:
        yield shared.start()
    finally:
        shared.close()


@pytest.fixture(scope="module")
def session(world, daemon):
    with world.open(daemon, policy="open") as opened:
        opened.printed(RAW)
        yield opened


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize(
    "code",
    [
        "import urllib.request; print(urllib.request.urlopen(URL).read().decode())",
        "import requests; print(requests.get(URL).text)",
        "import httpx; print(httpx.get(URL).text)",
        "import pandas; print(pandas.read_csv(URL).to_csv(index=False))",
        "!curl -sS {URL}",
    ],
)
def test_usual_clients_need_no_set_up(session, scheme, code):
    printed = session.printed(f"URL = '{scheme}://data.example.com/a.csv'\n{code}")
    assert printed.split() == ["n", "1", "2"]


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_fetch_in_a_javascript_cell(session, scheme):
    code = f"console.log(await (await fetch('{scheme}://data.example.com/a.csv')).text())"
    reply = session.run(code, language="javascript")
    assert reply["stdout"].split() == ["n", "1", "2"], reply


def test_git_in_a_bash_cell_and_curl_in_a_command(session):
    clone = "git clone -q https://data.example.com/.git copy && cat copy/note"
    assert session.run(clone, language="bash")["stdout"] == "cloned\n"
    command = {"command": "curl -sS https://data.example.com/"}
    assert session.http.post(f"{session.url}/commands", json=command).json()["stdout"] == "hello"


@pytest.mark.docker
def test_the_container_still_has_no_interface_and_no_route(session):
    assert docker("inspect", "-f", "{{.HostConfig.NetworkMode}}", session.container) == "none\n"
    flags = session.printed("!cd /sys/class/net && grep -H . */flags").split()
    assert [line.split("/")[0] for line in flags if int(line.split(":")[1], 16) & 1] == ["lo"]
    assert session.printed("print(len(open('/proc/net/route').readlines()[1:]))") == "0"


@pytest.mark.parametrize("name", ["closed", "empty"])
def test_no_list_and_an_empty_one_reach_nothing(daemon, name):
    with daemon.open(policy=name) as closed:
        assert (
            closed.printed("import os; print([n for n in os.environ if 'prox' in n.lower()])")
            == "[]"
        )
        assert closed.printed("print(len(open('/proc/net/tcp').readlines()[1:]))") == "0"
        assert closed.describe()["network"]["summary"] == "The sandbox has no network."


def test_a_refusal_names_the_allowed_hosts_and_resolves_nothing(world, session):
    session.run("")
    for code in (
        "import urllib.request; urllib.request.urlopen('https://secret-data.example.com')",
        "!curl -sS https://secret-data.example.com",
    ):
        reply = session.run(code)
        (notice,) = reply["notices"]
        assert "secret-data.example.com:443 was refused" in notice
        assert "data.example.com, data.example.com:80, *.wild.example.com:80" in notice
        assert "curl" in code or "data.example.com:80" in reply["error"]["value"]
    assert session.run("")["notices"] == []
    assert not any("secret" in name for name in world.dns.asked)


def test_a_flood_of_refusals_makes_few_notices(session):
    session.run("")
    reply = session.run(
        "for n in range(30): raw(f'CONNECT h{n}.example.com:443 HTTP/1.1\\r\\n\\r\\n')"
    )
    assert len(reply["notices"]) == 6 and "More connections failed" in reply["notices"][-1]


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("DATA.Example.COM.", 200),
        ("a.b.wild.example.com", 200),
        (ADDRESS, 200),
        ("sts.amazonaws.com", 200),
        ("wild.example.com", 403),
        ("notwild.example.com", 403),
        ("data.example.com.example.org", 403),
        ("data.example.com:81", 403),
        ("anyone.s3.amazonaws.com", 403),
        (f"[::ffff:{ADDRESS}]", 403),
        ("data.example.com@other.example.com", 400),
        ("other.example.com\\.wild.example.com", 400),
        ("other.example.com%00.wild.example.com", 400),
        ("other.example.com\0.wild.example.com", 400),
        ("*.wild.example.com", 400),
        ("0x7f.0.1.1", 400),
        ("2130706689", 400),
        ("a" * 64 + ".wild.example.com", 400),
    ],
)
def test_a_name_is_parsed_once_and_connect_passes_the_same_check(session, host, status):
    assert get(session, f"http://{host}/").startswith(f"HTTP/1.1 {status} ")
    target = host if host.endswith(":81") else f"{host}:80"
    assert raw(session, f"CONNECT {target} HTTP/1.1\r\n\r\nno").startswith(f"HTTP/1.1 {status} ")


def test_the_address_is_judged_each_time_and_only_one_that_passed_is_dialled(world, session):
    outside = world.site(address="127.0.2.1", port=80)
    for addresses, status in [
        ([ADDRESS], 200),
        (["127.0.2.1"], 403),
        (["::ffff:127.0.2.1"], 403),
        (["127.0.2.1", ADDRESS], 200),
        (["127.0.1.9", ADDRESS], 200),  # nothing listens at the first
        (["127.0.1.9"], 502),
        ([], 502),
    ]:
        world.dns.addresses["moving.wild.example.com"] = addresses
        reply = get(session, "http://moving.wild.example.com/")
        assert reply.startswith(f"HTTP/1.1 {status} "), addresses
        assert status != 403 or "127.0.2.1, is not public" in reply
    assert outside.requests == []


def test_the_daemon_s_own_listeners_are_refused(world, start_daemon):
    daemon = start_daemon({"p": reaching()}, args=["--preview-listen", "127.0.0.1:7411"])
    own = [f"own.example.com:{port}" for port in (daemon.listen.split(":")[1], 7411)]
    world.dns.addresses["own.example.com"] = ["127.0.0.1"]
    reload(daemon, "p", reaching(*own, ranges=["127.0.0.0/8"]))
    session = daemon.open()
    session.printed(RAW)
    for host in own:
        assert "the daemon's own" in get(session, f"http://{host}/healthz")


def test_a_plain_request_names_only_the_checked_host_and_goes_alone(session, plain):
    plain.requests.clear()
    first = "POST http://data.example.com/x?y=1 HTTP/1.1\r\nHost: other.example.com\r\n"
    first += "Proxy-Authorization: mine\r\nTransfer-Encoding: chunked\r\n\r\n2;a\r\nhi\r\n0\r\n\r\n"
    second = "GET /second HTTP/1.1\r\nHost: other.example.com\r\n\r\n"
    assert raw(session, first + second).count("HTTP/1.1 200") == 1
    (seen,) = plain.requests
    assert (seen.path, seen.content) == ("/x?y=1", b"hi")
    assert seen.headers.get_all("Host") == ["data.example.com"]
    assert "Proxy-Authorization" not in seen.headers


@pytest.mark.parametrize(
    ("rest", "said"),
    [
        ("Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", "length twice"),
        ("Content-Length: -1\r\n\r\n", "not a number"),
        ("A: b\r\n folded\r\n\r\n", "malformed"),
        ("Transfer-Encoding: chunked\r\n\r\nxyz\r\n", "chunks"),
        (f"A: {'b' * 70000}\r\n\r\n", "larger than 64 KiB"),
    ],
    ids=range(5),
)
def test_a_request_that_could_be_read_two_ways_is_refused(session, rest, said):
    reply = raw(session, f"POST http://data.example.com/ HTTP/1.1\r\n{rest}")
    assert reply.startswith("HTTP/1.1 4") and said in reply


def test_a_redirect_is_the_client_s_to_follow_and_is_checked_anew(world, session):
    assert get(session, "http://data.example.com/away").startswith("HTTP/1.1 302 ")
    assert "is not allowed" in session.printed("!curl -sSL http://data.example.com/away")
    assert "elsewhere.example.com" not in world.dns.asked


def test_the_tls_name_must_be_the_connect_name(world, start_daemon):
    heard = []
    server = world.listener(lambda connection: heard.append(connection.recv(1 << 16)))
    target = f"data.example.com:{server.port}"
    session = start_daemon({"p": reaching(target)}).open()
    session.printed(RAW + "context = ssl._create_unverified_context()")
    for attempt, said in [
        ("context.wrap_socket(link, server_hostname='other.example.com')", "for other.example.com"),
        ("context.wrap_socket(link)", "for no name"),
        ("link.sendall(b'GET / HTTP/1.1\\r\\n\\r\\n'); link.recv(9)", "only TLS"),
    ]:
        assert said in session.run(f"link = tunnel({target!r}); {attempt}")["notices"][0]
    eventually(lambda: len(server.accepted) == 3 and all(s.fileno() < 0 for s in server.accepted))
    assert not any(heard)
    session.run(f"context.wrap_socket(tunnel({target!r}), server_hostname='data.example.com')")
    assert b"data.example.com" in heard[-1]


def test_a_silent_resolver_delays_no_other_connection(world, session):
    world.dns.addresses["silent.wild.example.com"] = None
    session.printed(
        "slow = proxy(); slow.sendall(b'GET http://silent.wild.example.com/ HTTP/1.1\\n\\n')"
    )
    eventually(lambda: "silent.wild.example.com" in world.dns.asked)
    assert get(session, "http://data.example.com/").endswith("hello")
    assert session.printed("import select; print(select.select([slow], [], [], 0)[0])") == "[]"
    assert "cannot resolve its name" in session.printed("print(slow.recv(4096))")


def status_of(session, host):
    session.printed(RAW)
    return int(get(session, f"http://{host}/").split()[1])


def test_a_request_only_narrows_and_its_copies_stay_narrow(daemon):
    narrowing = {"allow": ["*.wild.example.com"], "deny": ["no.wild.example.com"]}
    hosts = ("a.wild.example.com", "no.wild.example.com", "data.example.com")
    with daemon.open(policy="open", network=narrowing) as narrow:
        assert narrow.describe()["network"]["allow"] == ["*.wild.example.com:80"]
        saved = narrow.http.post(f"{narrow.url}/checkpoints", json={}).json()["id"]
        daemon.stop()
        daemon.start()
        forked = narrow.http.post(f"{narrow.url}/fork", json={}).json()["sessions"][0]
        narrow.http.post(f"{narrow.url}/sleep").raise_for_status()
        for each in (narrow, Session(daemon.http, forked), daemon.open(checkpoint=saved)):
            assert [status_of(each, host) for host in hosts] == [200, 403, 403]
    with daemon.open(policy="open", network={"deny": ["127.0.1.0/28"]}) as narrow:
        assert status_of(narrow, "data.example.com") == 403
    code = "!curl -s http://data.example.com/"
    run = {"code": code, "policy": "open", "network": {"allow": []}}
    assert "unless named): none" in daemon.http.post("/api/v1/run", json=run).json()["stdout"]


@pytest.mark.parametrize(
    ("network", "said"),
    [
        ({"allow": ["other.example.com"]}, "can only narrow"),
        ({"allow": ["data.example.com:22"]}, "can only narrow"),
        ({"allow": ["https://data.example.com"]}, "write only the name"),
        ({"allow": "data.example.com"}, "must be a list"),
        ({"allow": [1]}, "must be a name"),
        ({"services": ["crm"]}, 'no service "crm"'),
        ({"private_ranges": []}, "no field"),
    ],
)
def test_a_request_for_more_is_refused(daemon, network, said):
    body = {"policy": "open", "network": network}
    assert said in refusal(daemon.http.post("/api/v1/sessions", json=body), 400)


def test_every_connection_is_audited_and_counted(world, start_daemon, plain):
    lasting = world.listener(echo)
    services = {"echo": {"address": f"{ADDRESS}:{lasting.port}"}}
    daemon = start_daemon({"p": reaching("data.example.com:80", services=services)})
    session = daemon.open()
    session.printed(RAW)
    get(session, "http://data.example.com/private-path")
    get(session, "http://other.example.com/")
    port = session.describe()["network"]["services"][0]["address"].split(":")[1]
    session.printed(f"link = socket.create_connection(('127.0.0.1', {port})); link.send(b'12345')")

    def results():
        query = {"action": "network.connect"}
        return [
            e["result"]
            for e in daemon.http.get("/api/v1/admin/audit", params=query).json()["events"]
        ]

    eventually(lambda: "open" in results(), "a lasting connection to be noted before it ends")
    session.printed("link.recv(5); link.close()")
    eventually(lambda: len(audited(daemon, session)) == 3)
    made, refused, echoed = audited(daemon, session)
    assert (made["result"], made["host"], made["port"], made["address"]) == (
        "ok",
        "data.example.com",
        80,
        ADDRESS,
    )
    assert (
        made["sent_bytes"] > 40 and made["received_bytes"] > 40 and "private-path" not in str(made)
    )
    assert (refused["result"], refused["host"], refused["sent_bytes"]) == (
        "forbidden",
        "other.example.com",
        0,
    )
    assert (echoed["service"], echoed["sent_bytes"], echoed["received_bytes"]) == ("echo", 5, 5)
    (usage,) = daemon.http.get("/api/v1/admin/usage").json()["usage"]
    assert (usage["connections"], usage["sent_bytes"]) == (3, made["sent_bytes"] + 5)
    assert usage["received_bytes"] == made["received_bytes"] + 5
    metrics = daemon.http.get("/metrics").text
    assert 'paddock_connections_total{policy="p",kind="host",verdict="refused"} 1' in metrics
    assert 'paddock_connection_bytes_total{policy="p",kind="service",direction="sent"} 5' in metrics
    assert 'paddock_tunnel_window_bytes{tenant="default"} 0' in metrics
