"""The measures of tunnels."""

import json
import socketserver
import statistics
import threading
from contextlib import closing

from harness import Daemon, policy
from measures import GIB, Row
from rig import Paddock, settle, timed
from saving import SavingBench

MEASURES = ["tunnel"]
BLOCK = bytes(range(256)) * 4096

# The same server runs in the sandbox too, as the baseline.
CLIENT = """
import os, socket, socketserver, threading, time
block = bytearray(1 << 20)
host, port = os.environ["PADDOCK_SERVICE_PEER"].split(":")
service = (host, int(port))

def download():
    with socket.create_connection(service) as link:
        link.send(b"d")
        total = 0
        while size := link.recv_into(block):
            total += size
    assert total == 1 << 30

def upload():
    with socket.create_connection(service) as link:
        link.send(b"u")
        for _ in range(1024):
            link.sendall(block)
        link.shutdown(socket.SHUT_WR)
        assert link.recv(16) == str(1 << 30).encode()

class Near(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.recv(4096)
        self.request.sendall(b"HTTP/1.1 204 No Content\\r\\n\\r\\n")
near = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Near)
threading.Thread(target=near.serve_forever, daemon=True).start()

def opening(address, request):
    time.sleep(0.01)
    began = time.perf_counter()
    with socket.create_connection(address) as link:
        link.send(request)
        assert link.recv(4096).startswith(b"HTTP/1.1 204")
        return (time.perf_counter() - began) * 1000
"""


class Peer(socketserver.BaseRequestHandler):
    def handle(self):
        first, room = self.request.recv(4096), bytearray(1 << 20)
        if first.startswith(b"d"):
            for _ in range(1024):
                self.request.sendall(BLOCK)
        elif first.startswith(b"u"):
            total = len(first) - 1
            while size := self.request.recv_into(room):
                total += size
            self.request.sendall(str(total).encode())
        else:
            self.request.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")


def speeds(paddock, session):
    """Of a download, a sending and an upload, in turns."""
    times = {"download()": [], "upload()": [], "put": []}
    for _ in range(5):
        for call in ("download()", "upload()"):
            settle()
            with timed(times[call]):
                paddock.run(session, call)
        settle()
        headers = {**paddock.headers, "Content-Length": GIB}
        with timed(times["put"]):
            paddock.connection.request("PUT", f"{session}/files/big", [BLOCK] * 1024, headers)
            assert json.load(paddock.connection.getresponse())["size"] == GIB
        paddock.call("DELETE", f"{session}/files/big")
    return [[1024_000 / ms for ms in samples] for samples in times.values()]


def delays(paddock, session, port):
    """What a service and the proxy each add to a connection and its first reply."""
    ways = "[near.server_address, service, ('127.0.0.1', 3128)]"
    request = f"GET http://localhost:{port}/ HTTP/1.1\r\n\r\n".encode()
    settle()
    code = f"print([[opening(way, {request!r}) for way in {ways}] for _ in range(300)])"
    near, *far = zip(*json.loads(paddock.run(session, code)["stdout"]), strict=True)
    return [[ms - statistics.median(near) for ms in samples] for samples in far]


class TunnelBench(SavingBench):
    def tunnel(self):
        with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Peer) as peer:
            threading.Thread(target=peer.serve_forever, daemon=True).start()
            port = peer.server_address[1]
            network = {
                "allow": [f"localhost:{port}"],
                "private_ranges": ["127.0.0.1"],
                "services": {"peer": {"address": f"127.0.0.1:{port}"}},
            }
            text = policy(limits="{memory: 4GiB, workspace: 2GiB}", network=json.dumps(network))
            with closing(Daemon(self.daemon.folder / "tunnels", {"p": text})) as daemon:
                paddock = Paddock(daemon.start())
                paddock.run(session := paddock.open("p"), CLIENT)
                inward, outward, upload = speeds(paddock, session)
                service, proxy = delays(paddock, session, port)
            peer.shutdown()
        for way, ours in (("in", inward), ("out", outward)):
            yield Row(
                f"1 GiB {way} through a tunnel", "an upload", "MiB/s", ours, upload, at_least=0.5
            )
        for way, ours in (("a service", service), ("an allowed host", proxy)):
            yield Row(f"Added to connecting to {way}", "its bound", "ms", ours, [3], at_most=1)
