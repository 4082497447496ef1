"""The daemon behind a company's proxy."""

import base64
import socket
import threading

import pytest
from world import ADDRESS, RAW, Site, echo, get, raw, reaching

LOGIN = "Basic " + base64.b64encode(b"paddock:p@ss word").decode()


class CompanyProxy(Site):
    """It answers plain requests itself, and takes any name for ADDRESS."""

    def do_CONNECT(self):
        self.server.requests.append(self)
        if self.headers["Proxy-Authorization"] != LOGIN:
            self.send_error(407)
            return
        self.send_response(200)
        self.end_headers()
        self.close_connection = True
        with socket.create_connection((ADDRESS, int(self.path.split(":")[1]))) as server:
            threading.Thread(target=copy, args=(self.connection, server), daemon=True).start()
            copy(server, self.connection)


def copy(source, sink):
    try:
        while data := source.recv(1 << 16):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)
    except OSError:
        pass


@pytest.fixture
def company(world):
    return world.site(handler=CompanyProxy, address="127.0.3.1")


@pytest.fixture
def behind(world, company, start_daemon):
    def start(text, login="paddock:p%40ss%20word@", args=(), network=None, **env):
        world.dns.addresses["proxy.example.com"] = ["127.0.3.1"]
        url = f"http://{login}proxy.example.com:{company.port}"
        env = {"https_proxy": url, "HTTP_PROXY": url, **world.daemon_env, **env}
        session = world.open(start_daemon({"p": text}, env=env, args=args), network=network)
        session.printed(RAW)
        return session

    return start


def test_hosts_and_http_services_go_through_it_and_databases_do_not(world, company, behind):
    site, database = world.site(tls="data.example.com"), world.listener(echo)
    host = f"data.example.com:{site.port}"
    services = {
        "api": {"url": f"https://{host}"},
        "db": {"address": f"db.example.com:{database.port}"},
    }
    session = behind(reaching(host, "data.example.com:80", services=services))
    assert session.printed(f"!curl -sS https://{host}/") == "hello"
    assert raw(session, "GET / HTTP/1.1\r\n\r\n", "API").endswith("hello")
    assert get(session, "http://data.example.com/a?b").endswith("hello")
    assert session.printed("link = service('DB'); link.send(b'x'); print(link.recv(1))") == "b'x'"
    assert [each.path for each in company.requests] == [host, host, "http://data.example.com/a?b"]
    assert {each.headers["Proxy-Authorization"] for each in company.requests} == {LOGIN}
    assert [each.headers["Proxy-Authorization"] for each in site.requests] == [None, None]
    assert "403" in raw(session, "TRACE http://data.example.com/ HTTP/1.1\r\n\r\n")


def test_names_are_still_judged_here_unless_a_flag_says_not(world, company, behind):
    world.dns.addresses |= {"mixed.example.com": [ADDRESS, "127.0.2.1"], "unknown.example.com": []}
    text = reaching("*.example.com:80")
    judging = behind(text)
    assert "is not public" in get(judging, "http://mixed.example.com/")
    assert "cannot resolve" in get(judging, "http://unknown.example.com/")
    assert company.requests == []
    trusting = behind(text, args=["--proxy-resolves"])
    world.dns.asked.clear()
    assert get(trusting, "http://unknown.example.com/").endswith("hello")
    assert "is not allowed" in get(trusting, "http://example.org/")
    assert set(world.dns.asked) == {"proxy.example.com"}
    denying = behind(text, args=["--proxy-resolves"], network={"deny": [ADDRESS]})
    assert "its address denied" in get(denying, "http://data.example.com/")


def test_no_proxy_is_honoured_and_a_bad_proxy_is_never_gone_round(world, company, behind):
    site = world.site()
    hosts = [f"{name}.example.com:{site.port}" for name in ("a.inside", "outside")]
    variables = {"no_proxy": "localhost, .inside.example.com", "HTTP_PROXY": "socks5://u:hush@p:1"}
    session = behind(reaching(*hosts), login="", **variables)
    assert get(session, f"http://{hosts[0]}/").endswith("hello")
    unusable = get(session, f"http://{hosts[1]}/")
    assert "http_proxy cannot be used" in unusable and "hush" not in unusable
    refused = raw(session, f"CONNECT {hosts[1]} HTTP/1.1\r\n\r\n")
    assert refused.startswith("HTTP/1.1 502") and "upstream proxy: it answered 407" in refused
    assert len(site.requests) == 1


def test_a_proxy_that_never_answers_is_given_up(world, behind):
    silent = world.listener(lambda connection: connection.makefile("rb").read())
    session = behind(reaching("data.example.com"), https_proxy=f"{ADDRESS}:{silent.port}")
    assert "no answer in 20 s" in raw(session, "CONNECT data.example.com:443 HTTP/1.1\r\n\r\n")


def test_a_login_that_plain_http_lacks_is_explained(company, behind):
    company.pages["http://data.example.com/"] = (407, {}, b"")
    session = behind(reaching("data.example.com:80"), login="")
    assert (
        "must put its USER:PASSWORD@"
        in session.run("!curl -s http://data.example.com/")["notices"][0]
    )


def test_a_proxy_that_cannot_be_used_is_logged_at_the_start(start_daemon):
    daemon = start_daemon({"p": reaching()}, env={"https_proxy": "socks5://127.0.0.1:9"})
    assert "event=upstream.unusable" in daemon.log
