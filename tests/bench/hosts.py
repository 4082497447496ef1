"""Many hosts: the Kubernetes engine beside Docker, and a crowd on the fake engine."""

import json
import ssl
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import httpx
import kube
from harness import BIN, IMAGE, Daemon, eventually, policy
from measures import CELL, PANDAS, POLICIES, PRELOAD, Row
from programs import ProgramBench
from rig import Paddock, settle, timed

POLICY = "no-standby"
MEASURES = ["thousands"]
PODS = 20


class ClusterDaemon(Daemon):
    on_cluster = True


class BarePods:
    """A sandbox's own image, lock-down and limits around `sleep`, with no volumes."""

    def __init__(self, sandbox):
        container = sandbox["spec"]["containers"][0]
        kept = {key: container[key] for key in ("name", "image", "resources", "securityContext")}
        self.spec = {
            "containers": [{**kept, "command": ["sleep", "900"]}],
            "automountServiceAccountToken": False,
            "terminationGracePeriodSeconds": 1,
        }
        self.http = httpx.Client(
            base_url=f"https://{kube.SERVER}/api/v1/namespaces/{kube.SHARED}",
            headers={"Authorization": f"Bearer {kube.shared_token(IMAGE)}"},
            verify=ssl.create_default_context(cafile=kube.STATE / "ca.crt"),
            params={"labelSelector": "bare"},
            timeout=120,
        )

    def create(self, _):
        pod = {"metadata": {"generateName": "bare-", "labels": {"bare": ""}}, "spec": self.spec}
        return self.http.post("/pods", json=pod).raise_for_status().json()["metadata"]["name"]

    def rate(self):
        running = set()
        with self.http.stream("GET", "/pods", params={"watch": "true"}) as watch:
            began = time.perf_counter()
            with ThreadPoolExecutor(PODS) as threads:
                names = list(threads.map(self.create, range(PODS)))
            for line in watch.iter_lines():
                pod = json.loads(line)["object"]
                if pod["status"]["phase"] == "Running":
                    running.add(pod["metadata"]["name"])
                if len(running) == PODS:
                    break
            rate = PODS / (time.perf_counter() - began)
        for name in names:
            self.http.delete(f"/pods/{name}").raise_for_status()
        return rate


def await_pods(count):
    eventually(lambda: len(kube.get(kube.SHARED, "pods")["items"]) == count, timeout=300)
    time.sleep(3)  # a node clears up after the API server has forgotten a pod
    settle()


def set_warm(daemon, count):
    daemon.write_policy(POLICY, policy(f"{{warm: {count}, max: 99}}", python=f"{{{PRELOAD}}}"))
    daemon.http.post("/api/v1/admin/reload").raise_for_status()


def refill_rate(daemon):
    began = time.perf_counter()
    set_warm(daemon, PODS)
    daemon.wait_until_warm(POLICY)
    rate = PODS / (time.perf_counter() - began)
    set_warm(daemon, 0)
    return rate


class HostsBench(ProgramBench):
    def thousands(self):
        program = BIN.parent / "tests/bench/crowd"
        runs = [subprocess.Popen([program, n], stdout=subprocess.PIPE) for n in ("10000", "1000")]
        many, few = (json.loads(run.communicate()[0]) for run in runs)
        work = "A lease and a cell among 10,000 live sessions"
        yield Row(work, "1,000", "ms", many["run_ms"], few["run_ms"], at_most=1.5)
        for work, key, unit in [
            ("The loop's work in 65 s of their rest", "rest_ms", "ms"),
            ("Its longest turn meanwhile", "longest_turn_ms", "ms"),
            ("The daemon's memory with them", "memory_mib", "MiB"),
        ]:
            yield Row(work, "1,000", unit, [many[key]], [few[key]], at_most=11)

    def cluster(self):
        with tempfile.TemporaryDirectory() as folder:
            daemon = ClusterDaemon(Path(folder), {POLICY: POLICIES[POLICY]}, snapshots=True)
            with closing(daemon):
                daemon.start()
                eventually(lambda: daemon.pool(POLICY)["snapshot"]["in_use"], timeout=300)
                yield from self.pod_cells(daemon)
                yield from self.pod_refill(daemon)
                yield from self.pod_memory(daemon)

    def pod_cells(self, daemon):
        clients, firsts, later = (Paddock(daemon), Paddock(self.daemon)), ([], []), ([], [])
        for _ in range(15):
            for client, first_ms, later_ms in zip(clients, firsts, later, strict=True):
                daemon.wait_until_warm(POLICY)
                await_pods(4)
                with timed(first_ms):
                    client.run(session := client.open(POLICY), PANDAS)
                later_ms += self.repeated(lambda c=client, s=session: c.run(s, CELL), 20)
                client.end(session)
        yield Row("Warm lease and a first pandas cell, in a pod", "on Docker", "ms", *firsts, 2)
        yield Row("A later cell there", "on Docker", "ms", *later, at_most=2)

    def pod_memory(self, daemon):
        kib = []
        for count in (PODS, 4 * PODS):
            set_warm(daemon, count)
            eventually(lambda n=count: daemon.pool(POLICY)["warm"] == n, timeout=300)
            kib.append(daemon.status("VmRSS"))
        each = (kib[1] - kib[0]) / (3 * PODS)
        yield Row("The daemon's memory for each pod", "its bound", "KiB", [each], [256], at_most=1)

    def pod_refill(self, daemon):
        with daemon.open() as session:
            bare = BarePods(kube.get(kube.SHARED, "pod", session.container))
        set_warm(daemon, 0)
        ours, theirs = [], []
        for _ in range(3):
            await_pods(0)
            ours.append(refill_rate(daemon))
            await_pods(0)
            theirs.append(bare.rate())
        yield Row(f"Refilling {PODS} pandas pods", "bare pods", "/s", ours, theirs, at_least=0.7)
