"""The hosts that these tests' sandboxes may dial: names, certificates and servers, on loopback."""

import contextlib
import json
import socket
import socketserver
import ssl
import struct
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import policy

# The daemon listens on 127.0.0.1, which is outside this.
RANGE = "127.0.1.0/24"
ADDRESS = "127.0.1.1"
TRUST = dict.fromkeys(
    (
        "SSL_CERT_FILE",
        "REQUESTS_CA_BUNDLE",
        "CURL_CA_BUNDLE",
        "GIT_SSL_CAINFO",
        "NODE_EXTRA_CA_CERTS",
    ),
    "/home/user/ca.pem",
)


def reaching(*allow, services=None, previews=None, ranges=(RANGE,), **keys):
    """A policy file's text."""
    network = {"allow": allow, "private_ranges": ranges, "services": services, "previews": previews}
    keys = {"limits": "{memory: 512MiB, workspace: 256MiB}", **keys}
    return policy(
        network=json.dumps({key: value for key, value in network.items() if value}), **keys
    )


class Names(socketserver.BaseRequestHandler):
    """DNS. Every name is at ADDRESS, unless `addresses` has others, or None for silence."""

    def handle(self):
        query, replies = self.request
        labels, at = [], 12
        while query[at]:
            labels.append(query[at + 1 : at + 1 + query[at]].decode().lower())
            at += 1 + query[at]
        name, (kind,) = ".".join(labels), struct.unpack_from(">H", query, at + 1)
        self.server.asked.append(name)
        addresses = self.server.addresses.get(name, [ADDRESS])
        if addresses is None:
            return
        family = socket.AF_INET if kind == 1 else socket.AF_INET6
        packed = [socket.inet_pton(family, a) for a in addresses if (":" in a) == (kind != 1)]
        head = query[:2] + struct.pack(">5H", 0x8180 if addresses else 0x8183, 1, len(packed), 0, 0)
        answers = (struct.pack(">3HIH", 0xC00C, kind, 1, 0, len(a)) + a for a in packed)
        replies.sendto(head + query[12 : at + 5] + b"".join(answers), self.client_address)


class Site(BaseHTTPRequestHandler):
    """Keeps each request. It answers from `pages`, {path: body or (status, headers, body)}."""

    protocol_version = "HTTP/1.1"

    def body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def answer(self):
        self.content = self.body()
        self.server.requests.append(self)
        page = self.server.pages.get(self.path.partition("?")[0], b"hello")
        status, headers, body = page if isinstance(page, tuple) else (200, {}, page)
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_TRACE = answer

    def log_message(self, *arguments):
        pass


class Quiet:
    daemon_threads = allow_reuse_address = True
    block_on_close = False
    request_queue_size = 1024

    def handle_error(self, request, address):
        """Tests cut connections on purpose."""

    @property
    def port(self):
        return self.server_address[1]


class WebServer(Quiet, ThreadingHTTPServer):
    def server_bind(self):
        socketserver.TCPServer.server_bind(self)  # with no lookup of its own name
        self.server_name, self.server_port = self.server_address


class TcpServer(Quiet, socketserver.ThreadingTCPServer):
    pass


class World:
    def __init__(self, folder):
        self.folder = folder
        self.servers = []
        self.authority = folder / "ca.pem"
        self.openssl("ca", "-addext", "keyUsage=critical,keyCertSign")
        self.dns = self.run(socketserver.UDPServer(("127.0.0.1", 53), Names))
        self.dns.asked, self.dns.addresses = [], {}

    def openssl(self, name, *options):
        files = ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        command = [*command.split(), "-subj", f"/CN={name}", *files, *options]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True)
        return self.folder / f"{name}.pem", self.folder / f"{name}.key"

    def certificate(self, name):
        """Its file and its key's."""
        signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
        return self.openssl(name, *signed, "-addext", f"subjectAltName=DNS:{name}")

    def run(self, server):
        self.servers.append(server)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        return server

    def site(self, pages=None, tls=None, address=ADDRESS, port=0, handler=Site):
        """A web server, with a certificate for the name `tls`."""
        server = WebServer((address, port), handler)
        server.pages, server.requests = pages or {}, []
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*self.certificate(tls))
            server.socket = context.wrap_socket(
                server.socket, server_side=True, do_handshake_on_connect=False
            )
        return self.run(server)

    def listener(self, serve, address=ADDRESS):
        """A TCP server that calls `serve` with each socket, and keeps it in `accepted`."""

        def handle(connection, peer, server):
            server.accepted.append(connection)
            with contextlib.suppress(OSError):
                serve(connection)

        server = TcpServer((address, 0), handle)
        server.accepted = []
        return self.run(server)

    @property
    def daemon_env(self):
        return {"SSL_CERT_FILE": str(self.authority)}

    def open(self, daemon, **fields):
        """A session whose programs trust this world's certificates."""
        session = daemon.open(**{**fields, "env": {**TRUST, **fields.get("env", {})}})
        session.put("ca.pem", self.authority.read_bytes())
        return session

    def close(self):
        for server in self.servers:
            server.shutdown()
            server.server_close()


def echo(connection):
    while data := connection.recv(1 << 16):
        connection.sendall(data)


def audited(daemon, session, action="network.connect"):
    """Each ended connection's detail, with its result."""
    query = {"session": session.id, "action": action, "limit": 1000}
    events = (
        daemon.http.get("/api/v1/admin/audit", params=query).raise_for_status().json()["events"]
    )
    return [{**e["detail"], "result": e["result"]} for e in events if e["result"] != "open"]


def reload(daemon, name, text):
    daemon.write_policy(name, text)
    daemon.http.post("/api/v1/admin/reload").raise_for_status()


# For a cell. `raw` sends the proxy any bytes, and returns all that comes back.
RAW = """
import os, socket, ssl
def proxy():
    return socket.create_connection(("127.0.0.1", 3128))
def service(name):
    return socket.create_connection(os.environ[f"PADDOCK_SERVICE_{name}"].split(":"))
def raw(data, name=None):
    with service(name) if name else proxy() as link:
        link.sendall(data.encode("latin-1"))
        return link.makefile("rb").read().decode()
def tunnel(target):
    link = proxy()
    link.sendall(f"CONNECT {target} HTTP/1.1\\r\\n\\r\\n".encode())
    assert b" 200 " in link.recv(4096)
    return link
"""


def raw(session, text, service=None):
    return session.printed(f"print(raw({text!r}, {service!r}))")


def get(session, url):
    """The proxy's whole response, in a session that has run RAW."""
    return raw(session, f"GET {url} HTTP/1.1\r\n\r\n")
