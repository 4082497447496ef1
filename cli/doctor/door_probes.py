"""What `agentctl doctor --deep` runs inside a sandbox, to try each door that its policy opens.

A probe prints its evidence, or raises AssertionError, or NotImplementedError if it cannot tell.
None sends more than a HEAD request, and a TCP service gets no data.
"""

import contextlib
import http.client
import http.server
import socket
import threading
import urllib.error
import urllib.request

PROXY = "127.0.0.1:3128"
PATIENCE_S = 25  # the daemon gives up on a connection after 20
FROM_THE_DAEMON = ("A connection", "the server gave no response")


def ask(address: str, method: str, target: str) -> tuple[int, str]:
    with contextlib.closing(http.client.HTTPConnection(address, timeout=PATIENCE_S)) as link:
        link.request(method, target)
        reply = link.getresponse()
        return reply.status, reply.reason


def refusal(name: str) -> None:
    status, reason = ask(PROXY, "CONNECT", f"{name}:443")
    assert status == 403, f"{name} is not allowed, yet the proxy answered {status} {reason}"
    print(f"{name}, which is not allowed, is refused")


def host(name: str) -> None:
    # A company's proxy seldom takes CONNECT for port 80.
    method, target = ("HEAD", f"http://{name}/") if name.endswith(":80") else ("CONNECT", name)
    _, reason = ask(PROXY, method, target)
    assert not reason.startswith(FROM_THE_DAEMON), reason
    print("takes a connection")


def tcp_service(address: str) -> None:
    """A failure looks like a server that hangs up, so only the daemon's notice tells of it."""
    name, _, port = address.rpartition(":")
    with (
        socket.create_connection((name, int(port)), timeout=PATIENCE_S) as link,
        contextlib.suppress(OSError),
    ):
        link.shutdown(socket.SHUT_WR)
        link.recv(1)
    print("takes a connection")


def http_service(address: str) -> None:
    status, reason = ask(address, "HEAD", "/")
    assert not reason.startswith(FROM_THE_DAEMON), reason
    if status in (401, 403, 407) or status > 501:
        raise NotImplementedError(f"takes a connection, but answers HEAD with {status} {reason}")
    print(f"answers HEAD with {status}")


def index(url: str) -> None:
    try:
        request = urllib.request.Request(f"{url}/", method="HEAD")
        urllib.request.urlopen(request, timeout=PATIENCE_S).close()
    except urllib.error.HTTPError as error:
        if error.code in (404, 405, 501):  # some list no packages, or take no HEAD
            raise NotImplementedError(f"answers HEAD with {error.code}; check its path") from None
        raise AssertionError(f"it answered {error.code} {error.reason}") from None
    except urllib.error.URLError as error:
        raise AssertionError(str(error.reason)) from None
    print("answers")


def serve_once(word: str) -> None:
    """Prints its port."""

    class Page(http.server.BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.wfile.write(f"HTTP/1.0 200 OK\r\n\r\n{word}".encode())

    server = http.server.HTTPServer(("127.0.0.1", 0), Page)

    def serve() -> None:
        with server:
            server.handle_request()

    threading.Thread(target=serve, daemon=True).start()
    print(server.server_port, end="")
