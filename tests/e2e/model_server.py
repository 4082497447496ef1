"""A loopback model server that checks each request, then plays the next step of a script."""

import json
import threading
import traceback
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from model_dialects import DIALECTS, KEY


@dataclass
class Reply:
    text: str = ""
    calls: list = field(default_factory=list)
    cut_off: bool = False
    breaks_after: int | None = None  # events, after which the connection closes
    stalls: bool = False  # there, until the server stops


@dataclass
class Refusal:
    status: int
    body: dict | str
    headers: dict = field(default_factory=dict)


@dataclass
class Events:
    """A stream written out in full, for a server's quirks."""

    events: list


def call(name, **arguments):
    return Reply(calls=[(name, arguments)])


def cell(code):
    return call("run_python_code", code=code)


def repeat_last_result(seen):
    """An answer that can only be right if the cell's output reached the model."""
    return Reply(seen.results[-1].strip())


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        """The list of models."""
        self.server.listings.append(self.path)
        self.refuse(Refusal(200 if self.server.catalog else 404, self.server.catalog))

    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        try:
            assert headers["content-type"] == "application/json"
            if self.path in server.closed_paths:
                return self.refuse(server.closed_paths[self.path])
            seen = server.dialect.read(self.path, headers, body)
            seen.part_briefings()
            seen.path, seen.headers, seen.body = self.path, headers, body
            server.requests.append(seen)
            step = server.script.pop(0)
            step = step(seen) if callable(step) else step
        except Exception:
            server.violations.append(traceback.format_exc())
            step = Refusal(400, {"error": {"message": "the test's server refuses this request"}})
        if isinstance(step, Refusal):
            self.refuse(step)
        elif isinstance(step, Events):
            self.stream(step.events)
        else:
            self.stream(list(server.dialect.events(step, body))[: step.breaks_after])
            if step.stalls:
                server.stopping.wait(60)

    def refuse(self, refusal):
        body = refusal.body if isinstance(refusal.body, str) else json.dumps(refusal.body)
        self.send_response(refusal.status)
        for name, value in {"content-type": "application/json", **refusal.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def stream(self, events):
        self.send_response(200)
        as_lines = self.server.dialect.streams_lines
        self.send_header(
            "content-type", "application/x-ndjson" if as_lines else "text/event-stream"
        )
        self.end_headers()
        for event in events:
            name = (
                f"event: {event['type']}\r\n" if isinstance(event, dict) and "type" in event else ""
            )
            data = event if isinstance(event, str) else json.dumps(event)
            self.wfile.write((f"{data}\n" if as_lines else f"{name}data: {data}\r\n\r\n").encode())

    def log_message(self, *arguments):
        pass


class ModelServer(ThreadingHTTPServer):
    """A step of `script` is a Reply, a Refusal, Events, or a function from the request to one."""

    def __init__(self, provider):
        super().__init__(("127.0.0.1", 0), Handler)
        self.dialect = DIALECTS[provider]()
        self.script, self.requests, self.violations = [], [], []
        self.catalog, self.listings, self.closed_paths = {}, [], {}
        self.stopping = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}{self.dialect.base}"
        self.env = {self.dialect.key_variable: KEY, self.dialect.base_variable: self.url}
        self.env |= dict(self.dialect.settings)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.stopping.set()
        self.shutdown()
        self.server_close()
        assert not self.violations, self.violations[0]
