"""Each measure yields rows: Paddock's samples, its baseline's, and the most or least that the ratio
of their medians may be."""

import json
import re
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass

import peers
from harness import SHIPPED, docker, eventually, policy
from raw_http import allow_many_sockets, head, stalled
from rig import Engine, Paddock, host_memory_mib, settle, timed


def pooled(name, warm):
    """A shipped policy with only its pool changed."""
    return re.sub(r"(?m)^pool:.*\n", f"pool: {{warm: {warm}, max: 1100}}\n", SHIPPED[name])


PRELOAD = "preload: [numpy, pandas, matplotlib.pyplot]"
POLICIES = {
    "warm": SHIPPED["analysis"],
    "compute": SHIPPED["compute"],
    "cold": pooled("analysis", 0),
    "plain": pooled("analysis", 0).replace("python:\n", "python:\n  snapshot: false\n"),
    # For cells that come back to back, where the standby's fork would hide any other cost.
    "no-standby": pooled("analysis", 4).replace("standby: true", "standby: false"),
    "roomy": policy(limits="{memory: 4GiB, workspace: 2GiB}", python=f"{{{PRELOAD}}}"),
}
PANDAS = "import pandas as pd\nprint(pd.DataFrame({'a': [1, 2, 3]})['a'].sum())"
CHART = "import pandas as pd\npd.Series([3, 1, 2], index=['a', 'b', 'c']).plot.bar(figsize=(10, 6))"
CELL = "x = 1 + 1"
GIB = 1 << 30


@dataclass
class Row:
    work: str
    beside: str
    unit: str
    ours: list
    theirs: list
    at_most: float | None = None
    at_least: float | None = None


class Bench:
    def __init__(self, daemon, label):
        self.daemon, self.label = daemon, label
        for name in ("cold", "roomy"):  # so that they have their snapshot too
            daemon.open(policy=name).end()
        with daemon.open(policy="warm") as session:
            (self.sandbox,) = json.loads(docker("inspect", session.container))

    def clients(self):
        self.rest()
        return Paddock(self.daemon), Engine(self.sandbox, self.label)

    def rest(self):
        def at_rest():
            pools = self.daemon.http.get("/api/v1/admin/pools").json()["pools"]
            expected = sum(pool["warm_target"] + pool["leased"] for pool in pools)
            return len(self.daemon.containers(everything=True)) == expected and not any(
                pool["starting"] for pool in pools
            )

        eventually(at_rest, "the pools to come to rest", timeout=300)
        settle()

    def first_cell(self, paddock, name, code, samples):
        self.rest()
        with timed(samples):
            paddock.run(session := paddock.open(name), code)
        paddock.end(session)

    def first_cells(self, name, code):
        (paddock, _), samples = self.clients(), []
        for _ in range(20):
            self.first_cell(paddock, name, code, samples)
        return samples

    @staticmethod
    def repeated(action, count):
        samples = []
        for _ in range(count + count // 5):
            with timed(samples):
                action()
        return samples[-count:]

    def warm(self):
        ours, theirs = self.first_cells("warm", PANDAS), peers.llm_sandbox(self.label, PANDAS, 10)
        work = "Warm lease and a first pandas cell"
        yield Row(work, "llm-sandbox with its pool", "ms", ours, theirs, at_most=0.01)

    def cell_rows(self, daemon, engine, at_most):
        theirs = peers.ipykernel(self.label, CELL)
        for name, work in (
            ("cold", "Cells back to back"),
            ("no-standby", "Cells with no standby"),
        ):
            paddock = Paddock(daemon)
            session = paddock.open(name)
            self.rest()
            ours = self.repeated(lambda p=paddock, s=session: p.run(s, CELL), 300)
            paddock.end(session)
            yield Row(f"{work}, over HTTP{engine}", "ipykernel", "ms", ours, theirs, at_most)

    def cell(self):
        return self.cell_rows(self.daemon, "", at_most=0.2)

    def cold(self):
        (paddock, engine), ours, theirs = self.clients(), [], []
        for _ in range(20):
            self.first_cell(paddock, "cold", PANDAS, ours)
            self.rest()
            with timed(theirs):
                container = engine.start(engine.create())
            engine.remove(container)
        work = "Empty pool to a first pandas result"
        yield Row(work, "a bare container's create and start", "ms", ours, theirs, at_most=1.25)

    def memory_each(self, start, end):
        self.rest()
        before = host_memory_mib()
        started = [start() for _ in range(50)]
        self.rest()
        each = (host_memory_mib() - before) / len(started)
        for item in started:
            end(item)
        return each

    def memory(self):
        _, engine = self.clients()
        bare = self.memory_each(lambda: engine.start(engine.create()), engine.remove)
        ours, plain = (
            self.memory_each(lambda n=name: self.daemon.open(policy=n), lambda s: s.end()) - bare
            for name in ("cold", "plain")
        )
        work = "An idle pandas-ready sandbox, above a bare container"
        yield Row(work, "the same with plain imports", "MiB", [ours], [plain], at_most=0.1)

    def rate(self, make_worker):
        def work(_):
            once = make_worker()
            for _ in range(15):
                once()

        self.rest()
        with timed(spent := []), ThreadPoolExecutor(4) as threads:
            list(threads.map(work, range(4)))
        return 60 / spent[0] * 1000

    def runs(self):
        def run_worker():
            paddock = Paddock(self.daemon)

            def run():
                assert paddock.call("POST", "/api/v1/run", {"code": "print(1)"})["stdout"] == "1\n"

            return run

        def churn_worker():
            engine = Engine(self.sandbox, self.label)
            return lambda: engine.remove(engine.start(engine.create()))

        rates = [(self.rate(run_worker), self.rate(churn_worker)) for _ in range(3)]
        beside = "the engine's create, start and remove"
        yield Row("Sustained one-shot runs", beside, "/s", *zip(*rates, strict=True), at_least=0.7)

    def upload(self):
        (paddock, engine), ours, theirs = self.clients(), [], []
        block, session = bytes(range(256)) * 4096, paddock.open("roomy")
        for _ in range(5):
            self.rest()
            headers = {**paddock.headers, "Content-Length": GIB}
            with timed(ours):
                paddock.connection.request("PUT", f"{session}/files/big", [block] * 1024, headers)
                assert json.load(paddock.connection.getresponse())["size"] == GIB
            paddock.call("DELETE", f"{session}/files/big")

            sink = engine.create(
                "/bin/sh", "-c", "dd bs=1M count=1024 iflag=fullblock of=/dev/null; echo"
            )
            with engine.attach(sink) as stream:
                engine.start(sink)
                settle()
                with timed(theirs):
                    for _ in range(1024):
                        stream.sendall(block)
                    assert stream.recv(16)
        paddock.end(session)
        speeds = [[1024_000 / ms for ms in samples] for samples in (ours, theirs)]
        yield Row("A 1 GiB upload", "the raw attach stream", "MiB/s", *speeds, at_least=0.5)
        peak = self.daemon.status("VmHWM") / 1024
        yield Row("The daemon's peak memory by then", "its bound", "MiB", [peak], [64], at_most=1)

    def chart(self):
        (paddock, _), ours, theirs = self.clients(), [], []
        with peers.plain_chart(self.label, CHART) as draw:
            for _ in range(20):  # in turns, since a host's speed drifts
                self.first_cell(paddock, "warm", CHART, ours)
                self.rest()
                theirs.append(draw())
        beside = "that chart again in a plain, warm Python"
        yield Row("A warm lease and a first bar chart", beside, "ms", ours, theirs, at_most=1.25)

    def crowd(self):
        sessions, cells, listings, memory = [], {}, {}, {}
        for count in (1, 20, 200):
            paddock, _ = self.clients()
            sessions += [paddock.open("no-standby") for _ in range(count - len(sessions))]
            paddock, _ = self.clients()
            cells[count] = self.repeated(lambda p=paddock, s=sessions[0]: p.run(s, CELL), 500)
            listing = "/api/v1/sessions?limit=1000"
            listings[count] = self.repeated(lambda p=paddock, u=listing: p.call("GET", u), 20)
            memory[count] = [self.daemon.status("VmRSS") / 1024]
        for session in sessions:
            paddock.end(session)
        yield Row("A cell with 200 sessions alive", "with one", "ms", cells[200], cells[1], 1.5)
        yield Row("Listing 200 sessions", "20", "ms", listings[200], listings[20], 11)
        yield Row("The daemon's memory with 200 sessions", "20", "MiB", memory[200], memory[20], 10)

    def scale(self):
        """Ten times the work may take ten times as long, give or take a tenth for noise."""
        paddock, _ = self.clients()
        session = paddock.open("no-standby")

        def cells(code):
            return self.repeated(lambda: paddock.run(session, code), 10)

        few, many = (cells(f"for n in range({lines}): print('x' * 99)") for lines in (1000, 10000))
        yield Row("A cell that prints 1 MB", "100 kB", "ms", many, few, 11)
        paddock.end(session)

        def audit_searches(added):
            row = (int(time.time() * 1000), "other", "execution.end", "s", "ok", "{}")
            insert = "INSERT INTO audit (at_ms, tenant, action, session, result, record)"
            with closing(sqlite3.connect(self.daemon.state / "paddock.db")) as database, database:
                database.executemany(f"{insert} VALUES (?, ?, ?, ?, ?, ?)", [row] * added)
            return self.repeated(lambda: paddock.call("GET", "/api/v1/admin/audit?session=x"), 10)

        few, many = audit_searches(50_000), audit_searches(450_000)
        yield Row("Searching 500,000 audit events", "50,000", "ms", many, few, 11)

    def strangers(self):
        """A signed URL names no sandbox, so each one's token has to be tried."""
        paddock, _ = self.clients()
        sandboxes, long, short = [], {}, {}

        def refused(path):
            paddock.connection.request("GET", f"/files?signature=v1_{'A' * 43}&path={path}")
            response = paddock.connection.getresponse()
            assert response.read() and response.status == 401

        for count in (1, 100):
            while len(sandboxes) < count:
                made = paddock.call("POST", "/v2/sandboxes", {"templateID": "cold", "timeout": 900})
                sandboxes.append(f"/api/v1/sessions/{made['sandboxID']}")
            paddock, _ = self.clients()
            long[count] = self.repeated(lambda: refused("x" * 30_000), 300)
            short[count] = self.repeated(lambda: refused("x" * 2000), 300)
        for size, samples in (("30 kB", long), ("2 kB", short)):
            work = f"A false signature on a {size} path, with 100 sandboxes"
            yield Row(work, "with one", "ms", samples[100], samples[1], at_most=1.5)

        for sandbox in sandboxes:
            paddock.end(sandbox)
        with timed(after := []):
            paddock.run(session := paddock.open("cold"), PANDAS)
        paddock.end(session)
        quiet = self.first_cells("cold", PANDAS)
        yield Row("A first result just after 100 deletes", "on a quiet host", "ms", after, quiet, 5)

    def readers(self):
        paddock, _ = self.clients()
        watched, other = paddock.open("no-standby"), paddock.open("no-standby")
        code = "display({'text/html': 'x' * ((16 << 20) - 1000)}, raw=True)"
        url = f"{watched}/executions/{paddock.run(watched, code)['id']}"
        quiet = self.repeated(lambda: paddock.run(other, CELL), 300)
        allow_many_sockets()
        with ExitStack() as readers:
            for accept in ("application/json", "text/event-stream") * 250:
                request = head(self.daemon, "GET", url, Accept=accept)
                readers.enter_context(stalled(self.daemon, request))
            crowded, until = [], time.monotonic() + 20
            while time.monotonic() < until:
                crowded += self.repeated(lambda: paddock.run(other, CELL), 100)
        for session in (watched, other):
            paddock.end(session)
        work, peak = "500 stalled readers of a 16 MiB result", self.daemon.status("VmHWM") / 1024
        yield Row(f"Peak memory with {work}", "its bound", "MiB", [peak], [256], at_most=1)
        yield Row("A cell beside those readers", "without them", "ms", crowded, quiet, at_most=1.5)


MEASURES = ["warm", "cell", "cold", "memory", "runs", "upload", "crowd", "chart", "scale"]
MEASURES += ["strangers", "readers"]  # the last raises the peak that `upload` reads
