"""A proxy of the engine's socket that can record, rewrite, hang, fail, go away, or pass for
another engine."""

import contextlib
import json
import os
import re
import socket
import tempfile
import threading

import httpx

REAL_SOCKET = os.environ.get("DOCKER_HOST", "unix:///var/run/docker.sock").removeprefix("unix://")
FAILURE = b'HTTP/1.1 500 Oops\r\nContent-Length: 18\r\nConnection: close\r\n\r\n{"message":"oops"}'


class EngineProxy:
    def __init__(self):
        self.folder = tempfile.TemporaryDirectory()  # short enough for a socket's path
        self.path = f"{self.folder.name}/docker.sock"
        self.env = {"DOCKER_HOST": f"unix://{self.path}"}
        self.requests = []
        self.created = []  # the bodies of the requests to create a container
        self.answers = {}
        self.failing = None  # a pattern of the requests that get a 500
        self.rewrite = lambda reply: reply
        self.rewrite_request = lambda request: request
        self.stand_in = None  # called with the daemon's end of an attach stream
        self.flowing = threading.Event()
        self.flowing.set()
        self.sockets = set()
        self.listen()

    def impersonate(self, fields):
        """Changes fields of the engine's replies, by path: {"/info": {"NCPU": 64}}."""
        with httpx.Client(transport=httpx.HTTPTransport(uds=REAL_SOCKET)) as engine:
            for path, changed in fields.items():
                body = json.dumps(engine.get(f"http://docker{path}").json() | changed)
                head = "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length"
                self.answers[path] = f"{head}: {len(body)}\r\n\r\n{body}".encode()

    def record_creation(self, source, data):
        """Returns the whole request, of which `data` is the start."""
        head, _, body = data.partition(b"\r\n\r\n")
        length = int(re.search(rb"(?i)content-length: (\d+)", head)[1])
        body += source.recv(length - len(body), socket.MSG_WAITALL)
        self.created.append(json.loads(body))
        return head + b"\r\n\r\n" + body

    def listen(self):
        self.listener = socket.create_server(self.path, family=socket.AF_UNIX)
        threading.Thread(target=self.accept, args=[self.listener], daemon=True).start()

    def accept(self, listener):
        with contextlib.suppress(OSError):
            while True:
                client, _ = listener.accept()
                engine = socket.socket(socket.AF_UNIX)
                engine.connect(REAL_SOCKET)
                self.sockets |= {client, engine}
                for ends in ((client, engine, True), (engine, client, False)):
                    threading.Thread(target=self.pump, args=ends, daemon=True).start()

    def pump(self, source, target, is_request):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 18):
                self.flowing.wait()
                line = is_request and re.match(rb"((GET|POST|DELETE) /\S*) HTTP/1.1\r\n", data)
                if line:
                    self.requests.append(request := line[1].decode())
                    if answer := self.answers.get(re.sub(r"^GET (/v[\d.]+)?", "", request)):
                        source.sendall(answer)
                        continue
                    if "/containers/create" in request:
                        data = self.record_creation(source, data)
                    if self.failing and re.search(self.failing, request):
                        source.sendall(FAILURE)
                        break
                    if self.stand_in and "/attach" in request:
                        source.sendall(b"HTTP/1.1 101 UPGRADED\r\nUpgrade: tcp\r\n\r\n")
                        self.stand_in(source)
                        break
                target.sendall((self.rewrite_request if is_request else self.rewrite)(data))
        self.cut(source, target)
        self.sockets.discard(source)
        source.close()

    @staticmethod
    def cut(*sockets):
        for end in sockets:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def cut_connections(self):
        self.cut(*list(self.sockets))

    def go_away(self):
        self.cut(self.listener)
        self.listener.close()
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self.path)
        self.cut_connections()

    def close(self):
        self.flowing.set()
        self.go_away()
        self.folder.cleanup()
