"""The OCI engine under the shipped policies, beside Docker and beside Python under bubblewrap."""

import json
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import measures
import oci
import peers
from harness import Daemon, eventually
from hosts import HostsBench
from measures import CELL, PANDAS, Bench, Row, pooled
from programs import CASES, PLAIN_CASES, grade
from rig import Engine, Paddock, settle, timed

MEASURES = ["oci_runs", "oci_cold", "oci_burst", "oci_cell", "oci_crowd", "oci_memory"]
MEASURES += ["oci_cases", "oci_output", "oci_files", "bubblewrap"]
PRINTING = "for n in range(10000): print('x' * 99)"
PLAIN_PRINTING = f"""
import sys, time
began = time.perf_counter()
{PRINTING}
print((time.perf_counter() - began) * 1000, file=sys.stderr)
"""

POLICIES = {**measures.POLICIES, "cold-compute": pooled("compute", 0)}
ENGINES = ((True, "`oci`"), (False, "Docker"))


class Side(Bench):
    """One daemon, with the means to measure it."""

    def __init__(self, daemon):
        self.daemon = daemon
        for name in ("cold", "cold-compute"):
            daemon.open(policy=name).end()
            eventually(lambda n=name: daemon.pool(n)["snapshot"]["in_use"], timeout=300)

    def client(self):
        self.rest()
        return Paddock(self.daemon)

    def clients(self):
        return self.client(), None

    def run_rate(self, policy, count):
        """To the moment when each container is gone, and the pool is full again."""

        def work(_):
            paddock = Paddock(self.daemon)
            for _ in range(count // 4):
                ran = paddock.call("POST", "/api/v1/run", {"code": "print(1)", "policy": policy})
                assert ran["stdout"] == "1\n"

        self.rest()
        expected = len(oci.labelled("containers", self.daemon.label))
        with timed(spent := []), ThreadPoolExecutor(4) as threads:
            list(threads.map(work, range(4)))
            self.daemon.wait_until_warm(policy)
            eventually(lambda: len(oci.labelled("containers", self.daemon.label)) == expected)
        return count / spent[0] * 1000

    def burst_ms(self):
        def work(paddock):
            paddock.run(session := paddock.open("cold"), PANDAS)
            return session

        self.rest()
        clients = [Paddock(self.daemon) for _ in range(100)]
        with timed(spent := []), ThreadPoolExecutor(len(clients)) as threads:
            sessions = list(threads.map(work, clients))
        paddock = Paddock(self.daemon)
        for session in sessions:
            paddock.end(session)
        self.rest()
        return spent[0]


@contextmanager
def side(on_oci):
    with tempfile.TemporaryDirectory() as folder:
        daemon = Daemon(Path(folder), POLICIES, args=["--overcommit", "1000"], snapshots=True)
        daemon.on_oci = on_oci
        with closing(daemon):
            yield Side(daemon.start())


def python_command(*arguments, isolated):
    """The image's own Python, from the root that the engine unpacked."""
    newest = max(
        oci.ROOT.glob("images/*/record.json"), key=lambda path: path.parent.stat().st_mtime
    )
    variables = [text.split("=", 1) for text in json.loads(newest.read_text())["Env"]]
    variables += peers.THREADS.items()
    mounts = ["--ro-bind", newest.with_name("data"), "/", "--dev", "/dev", "--proc", "/proc"]
    return [
        *("bwrap", *mounts, "--tmpfs", "/tmp", "--chdir", "/tmp", "--clearenv"),
        *(word for variable in variables for word in ("--setenv", *variable)),
        *(["--unshare-all", "--cap-drop", "ALL", "--new-session"] if isolated else []),
        *("python", *arguments),
    ]


def bubblewrap_result(imports, code, is_warm, samples):
    """A warm one has started and imported, and waits for its code."""
    waiting = f"import sys{imports}; print(); exec(sys.stdin.read())"
    command = python_command("-u", "-c", waiting, isolated=True)
    began = time.perf_counter()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as python:
        assert python.stdout.readline() == b"\n"
        if is_warm:
            settle()
            began = time.perf_counter()
        python.stdin.write(code.encode())
        python.stdin.close()
        assert python.stdout.readline().strip().isdigit()
        samples.append((time.perf_counter() - began) * 1000)


class DirectBench(HostsBench):
    def oci_runs(self):
        def churn_worker():
            engine = Engine(self.sandbox, self.label)
            return lambda: engine.remove(engine.start(engine.create()))

        with side(on_oci=True) as direct:
            rates = [
                (
                    direct.run_rate("compute", 600),
                    direct.run_rate("warm", 600),
                    self.rate(churn_worker),
                )
                for _ in range(3)
            ]
        plain, pandas, docker = zip(*rates, strict=True)
        beside = "Docker's create, start and remove"
        yield Row("Sustained one-shot runs, `oci`", beside, "/s", plain, docker, at_least=10)
        yield Row("The same with pandas loaded", beside, "/s", pandas, docker, at_least=10)

    def oci_cold(self):
        (_, engine), ours, theirs = self.clients(), [], []
        with side(on_oci=True) as direct:
            paddock = direct.client()
            for _ in range(20):
                direct.first_cell(paddock, "cold", PANDAS, ours)
                self.rest()
                with timed(theirs):
                    container = engine.start(engine.create())
                engine.remove(container)
        work = "Empty pool to a first pandas result, `oci`"
        yield Row(work, "a bare Docker container's start", "ms", ours, theirs, at_most=0.25)

    def oci_burst(self):
        with side(on_oci=True) as direct, side(on_oci=False) as docker:
            times = [(direct.burst_ms(), docker.burst_ms()) for _ in range(3)]
        work = "A burst of 100 pandas sessions, `oci`"
        yield Row(work, "on Docker", "ms", *zip(*times, strict=True), at_most=0.125)

    def oci_cell(self):
        with side(on_oci=True) as direct:
            yield from self.cell_rows(direct.daemon, ", `oci`", at_most=0.1)

    def oci_crowd(self):
        with side(on_oci=True) as crowded, side(on_oci=True) as quiet:
            paddock = crowded.client()
            for _ in range(999):
                paddock.run(paddock.open("cold"), PANDAS)
            clients = crowded.client(), quiet.client()
            sessions, many, one = [client.open("no-standby") for client in clients], [], []
            for _ in range(10):
                for client, session, samples in zip(clients, sessions, (many, one), strict=True):
                    samples += self.repeated(lambda c=client, s=session: c.run(s, CELL), 100)
        yield Row(
            "A cell with 1,000 live pandas sessions, `oci`", "with one", "ms", many, one, 1.25
        )

    def oci_memory(self):
        with side(on_oci=True) as direct:
            ours, plain = (
                direct.memory_each(lambda n=name: direct.daemon.open(policy=n), lambda s: s.end())
                for name in ("cold", "plain")
            )
        work = "An idle pandas-ready sandbox on a shared root, `oci`"
        yield Row(work, "the same with plain imports", "MiB", [ours], [plain])

    def oci_cases(self):
        plain = python_command("-c", PLAIN_CASES, isolated=False)
        for on_oci, name in ENGINES:
            ours, theirs = [], []
            with side(on_oci) as engine:
                for _ in range(5):
                    paddock = engine.client()
                    with timed(ours):
                        grade(paddock, CASES)
                    engine.rest()
                    theirs.append(float(subprocess.check_output(plain)))
            rates = [[CASES * 1000 / ms for ms in samples] for samples in (ours, theirs)]
            beside = "`subprocess.run` of plain Python"
            yield Row(f"Cases in one program call, {name}", beside, "/s", *rates, at_least=2)

    def oci_output(self):
        plain = python_command("-u", "-c", PLAIN_PRINTING, isolated=False)
        for on_oci, name in ENGINES:
            ours, theirs = [], []
            with side(on_oci) as engine:
                session = engine.client().open("warm")
                for _ in range(10):
                    paddock = engine.client()
                    ours += self.repeated(lambda p=paddock, s=session: p.run(s, PRINTING), 5)
                    for _ in range(5):
                        theirs.append(float(subprocess.run(plain, capture_output=True).stderr))
            beside = "plain, unbuffered Python, into a pipe"
            yield Row(f"A cell that prints 1 MB, {name}", beside, "ms", ours, theirs, at_most=1.25)

    def oci_files(self):
        make = "import os\nfor n in range(100_000): os.close(os.open(f'f{n}', os.O_CREAT))"
        for on_oci, name in ENGINES:
            with side(on_oci) as engine:
                paddock, many, none = engine.client(), [], []
                sessions = paddock.open("no-standby"), paddock.open("no-standby")
                paddock.run(sessions[0], make)
                for _ in range(5):
                    for session, samples in zip(sessions, (many, none), strict=True):
                        samples += self.repeated(lambda p=paddock, s=session: p.run(s, CELL), 50)
            yield Row(f"A cell among 100,000 files, {name}", "among none", "ms", many, none, 2)

    def bubblewrap(self):
        kinds = [("pandas", "warm", "cold", ", pandas", PANDAS)]
        kinds += [("plain", "compute", "cold-compute", "", "print(1)")]
        with side(on_oci=True) as direct:
            paddock = direct.client()
            for kind, warm, cold, imports, code in kinds:
                for start, policy in (("warm", warm), ("cold", cold)):
                    ours, theirs = [], []
                    for _ in range(10):
                        direct.first_cell(paddock, policy, code, ours)
                        direct.rest()
                        bubblewrap_result(imports, code, start == "warm", theirs)
                    work = f"A first {kind} result, {start}, `oci`"
                    yield Row(work, "Python under bubblewrap", "ms", ours, theirs)
