"""Mixed load from several tenants through every door, with slow readers and injected faults.

It fails if a request gets no final reply or two, a session or its work is lost unexplained, one
or its container or save is left over, the daemon dies or leaks, or its memory or descriptors grow.
"""

import argparse
import collections
import contextlib
import json
import os
import random
import socket
import socketserver
import statistics
import sys
import tempfile
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import oci
from e2b_fixtures import b64, envelope, messages_of
from engine_proxy import EngineProxy
from harness import ENGINE, Daemon, Session, events_of, eventually, policy
from lasting import KEEP, stored_files
from raw_http import head, stalled

TENANTS = ("red", "green", "blue")
LIMITS = "{memory: 256MiB, workspace: 32MiB, pids: 48, output: 64KiB, idle: 2m}"
POLICIES = {
    "compute": policy(
        "{warm: 2, max: 9, wait: 2s}",
        limits=LIMITS,
        python="{standby: true}",
        storage=KEEP,
        network="{allow: [a.invalid], services: {echo: {address: '127.0.0.1:7007'}}}",
    ),
    "tenants": "".join(f"{t}: {{policies: [compute], limits: {{sessions: 3}}}}\n" for t in TENANTS),
}
# A fault may cut a tunnel, but what comes through one that ends well must be whole.
TUNNELS = """
import contextlib, os, socket
stalled = [socket.create_connection(("127.0.0.1", 3128)) for _ in range(3)]
stalled[0].send(b"CONNECT b.invalid:443 HTTP/1.1\\r\\n\\r\\n")
with contextlib.suppress(OSError):
    with socket.create_connection(os.environ["PADDOCK_SERVICE_ECHO"].split(":"), 20) as link:
        link.sendall(sent := os.urandom(2 << 20))
        link.shutdown(socket.SHUT_WR)
        assert link.makefile("rb").read() == sent
"""
# Each cell, and the statuses that are true of it.
CELLS = [
    *[("print('x' * 100)", {"ok"})] * 12,
    *[(TUNNELS, {"ok"})] * 3,
    ("1 / 0", {"error"}),
    ("for n in range(30000): print(n)", {"ok"}),
    ("import time; time.sleep(99)", {"timeout"}),
    ("held = b'x' * (400 << 20)", {"out_of_memory", "timeout"}),
    ("import os; os._exit(3)", {"crashed"}),
    ("import os\ntry: open('f', 'wb').write(bytes(40 << 20))\nfinally: os.remove('f')", {"error"}),
    ("import os; os.kill(1, 9); os.kill(1, 15)", {"ok"}),
]
CHECKPOINTS = "/api/v1/checkpoints"
LARGE = 6 << 20
LARGE_RESULT = f"display({{'text/html': 'x' * {LARGE}}}, raw=True)"


class Echo(socketserver.StreamRequestHandler):
    def handle(self):
        with contextlib.suppress(OSError):
            self.wfile.write(self.rfile.read())


def rpc(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def tool_call(code, **arguments):
    return rpc("tools/call", name="run_python_code", arguments={"code": code, **arguments})


class Soak:
    def __init__(self, daemon, proxy, seconds):
        self.daemon, self.proxy, self.seconds = daemon, proxy, seconds
        self.began = time.monotonic()
        self.done = threading.Event()
        self.counts = collections.Counter()
        self.removed = set()  # the containers that we took away behind the daemon's back
        self.kills = 0
        self.samples = []

    def progress(self):
        return (time.monotonic() - self.began) / self.seconds

    def answered(self, send):
        """The first reply that is not "try again". Only a killed daemon may fail to reply."""

        def attempt():
            kills = self.kills
            try:
                response = send()
            except httpx.TransportError:
                assert kills % 2 or kills != self.kills, "a request got no reply"
                return None
            self.counts[f"HTTP {response.status_code}"] += 1
            assert response.status_code != 500, response.text
            if response.status_code in (429, 503, 504):
                return time.sleep(0.3)
            return [response]

        return eventually(attempt, "a reply", timeout=180)[0]

    def execution(self, http, path, code):
        """Streams a cell, retrying under one key, and checks that it has one final event."""
        headers = {"Accept": "text/event-stream", "Idempotency-Key": str(uuid.uuid4())}

        def send():
            body = {"code": code, "timeout_ms": 1500 if "sleep" in code else 30000}
            response = http.post(path, json=body, headers=headers)
            if response.status_code != 200:
                return response
            events = list(events_of(response))
            finals = [event for event in events if event[0] in ("execution", "error")]
            assert finals == events[-1:], events
            name, data = finals[0]
            ended = name == "error" and data["error"]["code"] not in (
                "unavailable",
                "limit_reached",
            )
            return httpx.Response(200 if name == "execution" else 410 if ended else 503, json=data)

        return self.answered(send)

    def read_slowly(self, http, method, url, **request):
        """A stream that loses its sandbox is cut short, at times before its head has gone out."""
        response, pieces = None, []
        try:
            with http.stream(method, url, **request) as response:
                for piece in response.iter_bytes(1 << 18):
                    pieces.append(piece)
                    time.sleep(0.03)
        except httpx.TransportError:
            if response is None and url != "/execute" and "/files/" not in url:
                raise
            self.counts["reply cut short"] += 1
            return httpx.Response(503)
        return httpx.Response(response.status_code, content=b"".join(pieces))

    def fetched(self, http, method, url, **request):
        response = self.answered(lambda: self.read_slowly(http, method, url, **request))
        assert response.status_code < 300, (url, response.text)
        return response

    @contextlib.contextmanager
    def unless_removed(self, session):
        """Excuses a failure if we took the container away, so long as the session says so."""
        try:
            yield
        except AssertionError:
            if session.container not in self.removed:
                raise
            ended = eventually(
                lambda: self.fetched(session.http, "GET", session.url).json()["ended"]
            )
            self.counts[f"session {ended['reason']}"] += 1
        self.answered(lambda: session.http.delete(session.url))

    def open(self, http):
        headers = {"Idempotency-Key": str(uuid.uuid4())}
        made = self.answered(lambda: http.post("/api/v1/sessions", headers=headers))
        return Session(http, made.json())

    def use_session(self, http, chance):
        session = self.open(http)
        with self.unless_removed(session):
            for _ in range(chance.randrange(30)):
                self.use_once(session, chance)

    def use_e2b(self, http, chance):
        request = {"json": {"timeout": 900}, "headers": {"Idempotency-Key": str(uuid.uuid4())}}
        removals = len(self.removed)
        made = self.answered(lambda: http.post("/v2/sandboxes", **request))
        if made.status_code != 201:
            assert self.removed_lately(removals), made.text
            return
        name = made.json()["sandboxID"]
        access = {"E2b-Sandbox-Id": name, "X-Access-Token": made.json()["envdAccessToken"]}

        def execute(code):
            reply = self.fetched(http, "POST", "/execute", json={"code": code}, headers=access)
            lines = [json.loads(line) for line in reply.text.splitlines()]
            assert lines[-1]["type"] == "end_of_execution", lines[-1]
            self.counts["E2B cell"] += 1
            return "".join(line.get("text") or line.get("html", "") for line in lines)

        def command():
            message = envelope({"process": {"cmd": "printf", "args": ["hello"]}})
            headers = {**access, "Content-Type": "application/connect+json"}
            reply = self.read_slowly(
                http, "POST", "/process.Process/Start", content=message, headers=headers
            )
            is_interrupted = b'"unavailable"' in reply.content
            return httpx.Response(503) if is_interrupted else reply

        described = self.fetched(http, "GET", f"/api/v1/sessions/{name}").json()
        with self.unless_removed(Session(http, described)):
            execute(f"kept = {name!r}")
            for _ in range(chance.randrange(6)):
                assert len(execute(LARGE_RESULT)) == LARGE
                reply = self.answered(command)
                assert reply.status_code == 200, reply.text
                assert {"event": {"data": {"stdout": b64(b"hello")}}} in messages_of(reply.content)
                paused = self.answered(lambda: http.post(f"/sandboxes/{name}/pause"))
                assert paused.status_code in (204, 409), paused.text  # 409 if it was a retry
                time.sleep(chance.uniform(0, 1))
                self.fetched(http, "POST", f"/sandboxes/{name}/connect", json={"timeout": 900})
                assert execute("print(kept)") == f"{name}\n"

    def use_mcp(self, http, chance):
        opened = self.answered(lambda: http.post("/mcp", json=rpc("initialize")))
        connection = {"Mcp-Session-Id": opened.headers["Mcp-Session-Id"]}

        def call(number):
            headers = {**connection, "Idempotency-Key": str(uuid.uuid4())}
            message = tool_call(f"print({number} + 1)")
            result = self.fetched(http, "POST", "/mcp", json=message, headers=headers).json()
            return " ".join(block["text"] for block in result["result"]["content"])

        for number in chance.sample(range(10**8, 10**9), chance.randrange(10)):
            removals = len(self.removed)
            text = call(number)
            assert (
                str(number + 1) in text or "try again" in text or self.removed_lately(removals)
            ), text
            self.counts["MCP call"] += 1
            time.sleep(chance.uniform(0, 0.3))
        self.answered(lambda: http.delete("/mcp", headers=connection))

    def count_up(self, session, count):
        """Its new count, which may have fallen only if a reply says that work was lost."""
        code = "count = globals().get('count', 0) + 1; print(count)"
        removals = len(self.removed)
        while True:
            reply = self.execution(session.http, f"{session.url}/executions", code).json()
            if reply.get("status") == "ok":
                break
            assert self.removed_lately(removals), reply
        if int(reply["stdout"]) <= count:
            assert reply["variables"] != "kept" and reply["notices"], reply
            self.counts["lost work told"] += 1
        return int(reply["stdout"])

    def use_copy(self, session, chance, least):
        http, removals = session.http, len(self.removed)
        brief = {"ttl_s": 60}  # a retry may leave one behind
        if chance.random() < 0.5:
            made = self.answered(lambda: http.post(f"{session.url}/fork", json=brief))
            assert made.status_code == 201, made.text
            copy = Session(http, made.json()["sessions"][0])
        else:
            made = self.answered(lambda: http.post(f"{session.url}/checkpoints"))
            assert made.status_code == 201, made.text
            wanted = {**brief, "checkpoint": made.json()["id"]}
            copy = Session(http, self.fetched(http, "POST", "/api/v1/sessions", json=wanted).json())
        reply = self.execution(http, f"{copy.url}/executions", "print(count)").json()
        assert int(reply.get("stdout") or -1) >= least or self.removed_lately(removals), reply
        self.answered(lambda: http.delete(copy.url))
        self.counts["copy"] += 1

    def use_named(self, http, chance):
        wanted = {"name": uuid.uuid4().hex}
        session = Session(http, self.fetched(http, "POST", "/api/v1/sessions", json=wanted).json())
        saved = count = 0
        for _ in range(chance.randrange(12)):
            removals, count = len(self.removed), self.count_up(session, count)
            assert count > saved
            if chance.random() < 0.5:
                asleep = self.answered(lambda: http.post(f"{session.url}/sleep"))
                assert asleep.status_code == 200, asleep.text
                saved = saved if self.removed_lately(removals) else count
                self.counts["sleep"] += 1
            if saved and chance.random() < 0.2:
                self.use_copy(session, chance, saved)
            time.sleep(chance.uniform(0, 1.5))
        self.answered(lambda: http.delete(session.url))
        for kept in self.fetched(http, "GET", f"{CHECKPOINTS}?session={session.id}").json()[
            "checkpoints"
        ]:
            self.answered(lambda k=kept: http.delete(f"{CHECKPOINTS}/{k['id']}"))

    def run_once(self, http, chance):
        removals = len(self.removed)
        reply = self.execution(http, "/api/v1/run", "print(6 * 7)").json()
        assert reply.get("stdout") == "42\n" or self.removed_lately(removals), reply
        self.counts["one-shot run"] += 1

    def run_program(self, http, chance):
        removals, code = len(self.removed), {"code": "print(6 * 7)"}
        path, body = chance.choice(
            [
                ("/api/v1/programs", {**code, "cases": [{}] * 3}),
                ("/dify/v1/sandbox/run", {**code, "language": "python3"}),
                ("/sandbox-fusion/run_code", {**code, "language": "python"}),
            ]
        )
        reply = self.answered(lambda: http.post(path, json=body))
        assert '"42\\n"' in reply.text or self.removed_lately(removals), reply.text
        self.counts["program"] += 1

    def use_open_webui(self, http, chance):
        user, removals = uuid.uuid4().hex, len(self.removed)

        def call(route, **request):
            headers = {"X-User-Id": user, "X-Session-Id": chance.choice("abc")}
            return self.answered(
                lambda: http.post(f"/open-webui/{route}", headers=headers, **request)
            )

        assert call("files/upload", files={"file": ("n", b"42")}).status_code == 200
        for _ in range(chance.randrange(8)):
            reply = call("tools/run_python_code", json={"code": "print(open('n').read())"}).json()
            assert reply.get("output", "").startswith("42") or self.removed_lately(removals), reply
            self.counts["chat cell"] += 1
        for each in self.fetched(http, "GET", f"/api/v1/sessions?user={user}").json()["sessions"]:
            self.answered(lambda s=each: http.delete(f"/api/v1/sessions/{s['id']}"))

    def use_once(self, session, chance):
        time.sleep(chance.uniform(0, 0.3))
        if chance.random() < 0.2:
            data, url = chance.randbytes(chance.randrange(3 << 20)), session.file_url("blob")
            assert self.answered(lambda: session.http.put(url, content=data)).status_code == 201
            assert self.fetched(session.http, "GET", url).content == data
            return
        code, expected = chance.choice(CELLS)
        reply = self.execution(session.http, f"{session.url}/executions", code).json()
        assert reply.get("status") in expected, (code, reply)
        self.counts[f"cell {reply['status']}"] += 1

    def work(self, tenant, seed):
        http, chance = self.daemon.client(self.keys[tenant]), random.Random(seed)
        uses = [self.use_session, self.use_e2b, self.use_mcp, self.use_open_webui]
        uses += [self.use_named, self.run_once, self.run_program] * 2
        while not self.done.is_set():
            chance.choice(uses)(http, chance)

    def removed_lately(self, count_before):
        return len(self.removed) > count_before or time.monotonic() - self.removed_at < 5

    def kill_daemon(self, chance):
        self.kills += 1  # odd while it is down
        self.daemon.kill()
        self.daemon.start(ready=False)
        self.kills += 1

    def cut_engine(self, chance):
        self.proxy.go_away()
        time.sleep(chance.uniform(0, 3))
        self.proxy.listen()

    def hang_engine(self, chance):
        self.proxy.flowing.clear()
        time.sleep(chance.uniform(1, 12))
        self.proxy.flowing.set()

    def fail_engine(self, chance):
        self.proxy.failing = chance.choice(["create", "start", "DELETE", "attach"])
        time.sleep(2)
        self.proxy.failing = None

    def hide_root(self, chance):
        (oci.ROOT / "containers").rename(oci.ROOT / "away")
        time.sleep(chance.uniform(0, 5))
        (oci.ROOT / "away").rename(oci.ROOT / "containers")

    def remove_container(self, chance):
        if containers := sorted(self.daemon.containers()):
            self.removed.add(victim := chance.choice(containers))
            self.removed_at = time.monotonic()
            self.daemon.remove(victim, check=False)
            self.removed_at = time.monotonic()

    def vanish(self, chance):
        host, port = self.daemon.listen.split(":")
        body = '{"code": "while True: pass"}'
        request = (
            f"POST /api/v1/run HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {self.daemon.key}\r\n"
            f"Content-Length: {len(body)}\r\n\r\n{body}"
        )
        for cut in (20, len(request) - 5, len(request)):
            with socket.create_connection((host, int(port))) as client:
                client.sendall(request[:cut].encode())
                time.sleep(chance.uniform(0, 0.2))

    def stall_readers(self, chance):
        """More than one tenant's budget of replies, through every door, and nobody reads them."""
        http, key = self.daemon.client(self.keys["red"]), self.keys["red"]
        session = self.open(http)
        with self.unless_removed(session), contextlib.ExitStack() as readers:
            code = f"open('big', 'wb').write(bytes(12 << 20))\n{LARGE_RESULT}"
            execution = self.execution(http, f"{session.url}/executions", code).json()
            assert execution.get("status") == "ok", execution
            token = self.fetched(http, "GET", f"/sandboxes/{session.id}").json()["envdAccessToken"]
            access = {"E2b-Sandbox-Id": session.id, "X-Access-Token": token}

            def post(path, message, **headers):
                body = json.dumps(message).encode()
                return (
                    head(self.daemon, "POST", path, key, Content_Length=len(body), **headers) + body
                )

            replay = f"{session.url}/executions/{execution['id']}"
            requests = [
                head(self.daemon, "GET", replay, key),
                head(self.daemon, "GET", replay, key, Accept="text/event-stream"),
                head(self.daemon, "GET", "/files?path=big", key, **access),
                post("/execute", {"code": LARGE_RESULT}, **access),
                post("/mcp", tool_call("print('x' * 60000)", sandbox=session.id)),
            ]
            for request in requests * 12:
                readers.enter_context(stalled(self.daemon, request))
            time.sleep(chance.uniform(2, 8))
        http.close()

    def reload(self, chance):
        self.daemon.http.post("/api/v1/admin/reload").raise_for_status()

    def disturb(self):
        """The daemon is killed only in the first quarter, so that one process runs for the rest."""
        chance = random.Random(0)
        engine_faults = {
            "docker": [self.cut_engine, self.hang_engine, self.fail_engine],
            "oci": [self.hide_root],
            "kubernetes": [],  # tests/e2e/cluster/test_faults.py has those
        }
        faults = [
            *engine_faults[ENGINE],
            self.remove_container,
            self.vanish,
            self.stall_readers,
            self.reload,
        ]
        while not self.done.wait(chance.uniform(4, 12)):
            early = self.progress() < 0.25
            fault = self.kill_daemon if early and chance.random() < 0.6 else chance.choice(faults)
            fault(chance)
            self.counts[f"fault {fault.__name__}"] += 1
            if not early:
                descriptors = len(os.listdir(f"/proc/{self.daemon.process.pid}/fd"))
                self.samples.append((self.daemon.status("VmRSS") / 1024, descriptors))

    def run(self):
        self.keys = {each: self.daemon.new_key(each, asserts_users=True)["key"] for each in TENANTS}
        self.removed_at = 0
        with ThreadPoolExecutor(8) as threads:
            jobs = [threads.submit(self.work, name, n) for n, name in enumerate(TENANTS * 2)]
            jobs.append(threads.submit(self.disturb))
            while self.progress() < 1 and not any(job.done() for job in jobs):
                time.sleep(1)
            self.done.set()
        for name, count in sorted(self.counts.items()):
            print(f"{count:8} {name}")
        for job in jobs:
            job.result()
        self.check_the_end()

    def check_the_end(self):
        def live():
            return self.daemon.http.get("/api/v1/sessions").json()["sessions"]

        eventually(lambda: not live(), "the last sessions to end", timeout=180)
        eventually(lambda: len(self.daemon.containers()) == 2, "only warm sandboxes", timeout=120)
        ends = self.daemon.http.get("/api/v1/sessions?state=ended&limit=1000").json()["sessions"]
        assert not [session for session in ends if session["ended"]["reason"] == "idle"], (
            "left over"
        )
        eventually(lambda: not stored_files(self.daemon), "every save to go")
        usage = self.daemon.http.get("/api/v1/admin/usage").json()["usage"]
        print(f"{sum(row['connections'] for row in usage)} connections")
        assert sum(row["received_bytes"] for row in usage) > 2 << 20
        third = len(self.samples) // 3
        middle, last = (
            [statistics.median(column) for column in zip(*part, strict=True)]
            for part in (self.samples[third : 2 * third], self.samples[2 * third :])
        )
        print(f"memory: {middle[0]:.1f} MiB, then {last[0]:.1f} MiB")
        print(f"descriptors: {middle[1]:.0f}, then {last[1]:.0f}")
        assert last[0] < middle[0] * 1.15 and last[1] < middle[1] + 10, "the daemon grew"
        self.daemon.stop()
        assert not self.daemon.containers(everything=True) and not self.daemon.volumes()


def main():
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    minutes = parser.parse_args().minutes
    folder, proxy = Path(tempfile.mkdtemp(prefix="paddock-soak-")), EngineProxy()
    print(f"The daemon's log is {folder}/paddockd.log", file=sys.stderr)
    echo = socketserver.ThreadingTCPServer(("127.0.0.1", 7007), Echo)  # under scripts/isolated
    threading.Thread(target=echo.serve_forever, daemon=True).start()
    # A large quarantine would look like growth.
    env = {**proxy.env, "ASAN_OPTIONS": "quarantine_size_mb=8"}
    daemon = Daemon(folder, POLICIES, env=env, snapshots=True)
    with contextlib.closing(proxy), contextlib.closing(daemon):
        Soak(daemon.start(), proxy, minutes * 60).run()
    print("The soak passed.")


if __name__ == "__main__":
    main()
