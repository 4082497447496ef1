"""Real daemons and sessions for the end-to-end tests."""

import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import httpx
import kube
import oci

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("PADDOCK_BIN", ROOT / "build" / "bin")).resolve()
DEFAULT_IMAGE = "paddock/python:3.13"
IMAGE = os.environ.get("PADDOCK_TEST_IMAGE", DEFAULT_IMAGE)
# "on" or "off" for every daemon. Otherwise only the shared one, and tests of them, use snapshots.
SNAPSHOTS = os.environ.get("PADDOCK_TEST_SNAPSHOTS")
ENGINE = os.environ.get("PADDOCK_TEST_ENGINE", "docker")
ON_CLUSTER = ENGINE == "kubernetes"
SHIPPED = {
    path.stem: path.read_text().replace(DEFAULT_IMAGE, IMAGE)
    for path in (ROOT / "policies").glob("*.yaml")
}
# Every workspace starts with these: /workspace and its like lead to them.
PLACES = [".conversation_history", ".large_tool_results", ".workspace"]


def policy(pool="{warm: 0}", **keys):
    """A policy file's text: `policy(limits="{memory: 256MiB}")`."""
    keys = {"image": IMAGE, "pool": pool, **keys}
    return "".join(f"{key}: {value}\n" for key, value in keys.items())


def docker(*args, check=True):
    done = subprocess.run(["docker", *args], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0 or not check, done.stderr
    return done.stdout


def eventually(probe, what="the condition", timeout=60):
    """Returns the probe's first true value. The timeout only keeps a failure from hanging."""
    deadline = time.monotonic() + timeout
    while not (value := probe()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value


def refusal(response, status):
    """The message of an error reply that has this status."""
    assert response.status_code == status, response.text
    return response.json()["error"]["message"]


def events_of(response):
    """Yields (name, data) for each server-sent event of a streamed response."""
    name = None
    for line in response.iter_lines():
        if line.startswith("event: "):
            name = line.removeprefix("event: ")
        elif line.startswith("data: "):
            yield name, json.loads(line.removeprefix("data: "))


class Session:
    def __init__(self, http, described):
        self.http = http
        self.id = described["id"]
        self.container = described["container"]
        self.url = f"/api/v1/sessions/{self.id}"

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.end()

    def describe(self):
        return self.http.get(self.url).raise_for_status().json()

    def submit(self, code, headers=None, **fields):
        body = {"code": code, **fields}
        return self.http.post(f"{self.url}/executions", json=body, headers=headers)

    def run(self, code, **fields):
        response = self.submit(code, **fields)
        assert response.status_code == 200, response.text
        return response.json()

    def printed(self, code):
        """What a cell that must succeed prints."""
        execution = self.run(code)
        assert execution["status"] == "ok", execution
        return execution["stdout"].strip()

    def stream(self, code, headers=None, **fields):
        headers = {"Accept": "text/event-stream", **(headers or {})}
        body = {"code": code, **fields}
        return self.http.stream("POST", f"{self.url}/executions", json=body, headers=headers)

    def file_url(self, path):
        return f"{self.url}/files/{quote(path.removeprefix('/home/user/'))}"

    def put(self, path, data):
        response = self.http.put(self.file_url(path), content=data)
        assert response.status_code == 201, response.text
        return response.json()

    def get(self, path):
        response = self.http.get(self.file_url(path))
        assert response.status_code == 200, response.text
        return response.content

    def end(self):
        assert self.http.delete(self.url).status_code == 204


class Daemon:
    """A paddockd with its own state, on a loopback port that stays the same across restarts."""

    on_cluster, on_oci, namespace = ON_CLUSTER, ENGINE == "oci", kube.SHARED

    def __init__(self, folder, policies, args=(), env=None, verify=True, snapshots=None):
        self.folder = folder
        self.state = folder / "state"
        self.policies = folder / "policies"
        self.log_path = folder / "paddockd.log"
        self.args = [str(arg) for arg in args]
        if not (SNAPSHOTS == "on" if snapshots is None else snapshots):
            self.args.append("--no-snapshots")
        self.daemon_env = {**os.environ, **(env or {})}
        self.verify = verify
        self.listen = "127.0.0.1:0"
        self.process = self.http = None
        self.clients = []
        self.policies.mkdir(parents=True)
        for name, text in policies.items():
            self.write_policy(name, text)

    def write_policy(self, name, text):
        (self.policies / f"{name}.yaml").write_text(text)

    def command(self):
        folders = ["--state", str(self.state), "--policies", str(self.policies)]
        engine = kube.daemon_flags(IMAGE) if self.on_cluster else []
        engine += oci.daemon_flags() if self.on_oci else []
        return [str(BIN / "paddockd"), *folders, "--listen", self.listen, *engine, *self.args]

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def start(self, ready=True):
        with self.log_path.open("ab") as log:
            skipped = log.tell()
            self.process = subprocess.Popen(self.command(), stderr=log, env=self.daemon_env)

        def announced():
            assert self.process.poll() is None, self.log
            fresh = self.log_path.read_bytes()[skipped:].decode(errors="replace")
            return re.search(r"event=daemon\.listening url=(\S+)", fresh)

        self.url = eventually(announced, "the daemon to listen")[1]
        self.listen = self.url.partition("://")[2]
        self.key = (self.state / "admin.key").read_text().strip()
        self.http = self.http or self.client(self.key)
        if ready:
            eventually(self.is_ready, "the daemon to be ready", timeout=120)
        return self

    def is_ready(self):
        return self.http.get("/readyz").status_code == 200

    @property
    def env(self):
        """A client's environment, with none of the user's own settings or model keys."""
        theirs = ("PADDOCK_", "OPENAI_", "ANTHROPIC_", "GEMINI_", "GOOGLE_", "E2B_")
        env = {name: value for name, value in os.environ.items() if not name.startswith(theirs)}
        for kind in ("CONFIG", "STATE", "DATA"):
            env[f"XDG_{kind}_HOME"] = str(self.folder / "client" / kind.lower())
        return {**env, "PADDOCK_URL": self.url, "PADDOCK_API_KEY": self.key}

    def client(self, key):
        client = httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=120,
            limits=httpx.Limits(max_connections=None),
            trust_env=False,
            verify=self.verify,
        )
        self.clients.append(client)
        return client

    def new_key(self, tenant, **fields):
        response = self.http.post("/api/v1/admin/keys", json={"tenant": tenant, **fields})
        assert response.status_code == 201, response.text
        return response.json()

    def open(self, http=None, **fields):
        response = (http or self.http).post("/api/v1/sessions", json=fields)
        assert response.status_code == 201, response.text
        return Session(http or self.http, response.json())

    def pool(self, name):
        pools = self.http.get("/api/v1/admin/pools").raise_for_status().json()["pools"]
        return next(pool for pool in pools if pool["policy"] == name)

    def wait_until_warm(self, name):
        def full():
            pool = self.pool(name)
            return pool["warm"] >= pool["warm_target"] and not pool["starting"]

        eventually(full, f"pool {name} to fill")

    @property
    def label(self):
        if not hasattr(self, "instance"):
            with closing(sqlite3.connect(self.state / "paddock.db")) as database:
                query = "SELECT value FROM settings WHERE name = 'instance'"
                (self.instance,) = database.execute(query).fetchone()
        return f"paddock.instance={self.instance}"

    def containers(self, everything=False):
        """Its sandboxes, and with `everything` the makers of snapshots too."""
        if self.on_cluster:
            names = "--output=jsonpath={.items[*].metadata.name}"
            listed = kube.kubectl(self.namespace, "get", "pods", "--selector", self.label, names)
        elif self.on_oci:
            listed = " ".join(oci.running(self.label))
        else:
            listed = docker("ps", "--all", "--filter", f"label={self.label}", "--format={{.Names}}")
        return {name for name in listed.split() if everything or "-snapshot-" not in name}

    def inspect(self, container):
        """All that the engine says of it, as text."""
        if self.on_cluster:
            return kube.kubectl(self.namespace, "get", "pod", container, "--output=json")
        return oci.config(container) if self.on_oci else docker("inspect", container)

    def remove(self, *containers, check=True):
        """As an operator would, behind the daemon's back."""
        if self.on_cluster:
            kube.kubectl(
                self.namespace, "delete", "pods", "--ignore-not-found", "--now", *containers
            )
        elif self.on_oci:
            for container in containers:
                oci.remove(container)
        else:
            docker("rm", "--force", *containers, check=check)

    def volumes(self):
        if self.on_cluster:
            return set()
        if self.on_oci:
            return oci.labelled("volumes", self.label)
        return set(docker("volume", "ls", "--quiet", "--filter", f"label={self.label}").split())

    def status(self, field):
        """A number from the daemon's /proc status, such as VmHWM in KiB."""
        text = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(rf"{field}:\s+(\d+)", text)[1])

    def stop(self):
        """A clean stop. A sanitizer's finding, leaks included, fails it."""
        self.process.terminate()
        assert self.process.wait(timeout=90) == 0, self.log[-6000:]
        self.process = None

    def kill(self):
        assert self.process.poll() is None, self.log[-6000:]
        self.process.send_signal(signal.SIGKILL)
        self.process.wait()
        self.process = None

    def remove_volumes(self):
        left = self.volumes()
        if self.on_oci:
            oci.remove_volumes(left)
        elif left:
            docker("volume", "rm", *left, check=False)
        return not left

    def close(self):
        try:
            if self.process:
                self.stop()
        finally:
            if self.process:
                self.process.kill()
            for client in self.clients:
                client.close()
            if self.http and (left := self.containers(everything=True)):
                self.remove(*left, check=False)
            if self.http and self.on_oci:
                oci.forget(oci.labelled("containers", self.label))
            if self.http:
                eventually(self.remove_volumes, "its volumes to be free")
        shutil.rmtree(self.state, ignore_errors=True)
