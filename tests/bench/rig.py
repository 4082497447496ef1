"""Lean clients of the daemon and of Docker, so that a benchmark times them and not its client."""

import http.client
import json
import socket
import time
from contextlib import contextmanager
from pathlib import Path

from engine_proxy import REAL_SOCKET
from harness import docker


class Client:
    def __init__(self, connection, headers=None):
        self.connection, self.headers = connection, headers or {}

    def call(self, method, path, body=None):
        data = None if body is None else json.dumps(body).encode()
        headers = {**self.headers, "Content-Type": "application/json"}
        self.connection.request(method, path, data, headers)
        response = self.connection.getresponse()
        text = response.read()
        assert response.status < 300, text
        return json.loads(text) if text else None


class Paddock(Client):
    def __init__(self, daemon):
        connection = http.client.HTTPConnection(daemon.listen, timeout=300)
        super().__init__(connection, {"Authorization": f"Bearer {daemon.key}"})

    def open(self, policy):
        return "/api/v1/sessions/" + self.call("POST", "/api/v1/sessions", {"policy": policy})["id"]

    def run(self, session, code):
        execution = self.call("POST", f"{session}/executions", {"code": code})
        assert execution["status"] == "ok", execution
        return execution

    def end(self, session):
        self.call("DELETE", session)


def engine_socket():
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(REAL_SOCKET)
    return connection


class Engine(Client):
    """Makes bare containers: a sandbox's own image, lock-down and limits, with no guest."""

    def __init__(self, sandbox, label):
        connection = http.client.HTTPConnection("docker")
        connection.sock = engine_socket()
        super().__init__(connection)
        self.template = {
            **sandbox["Config"],
            "Labels": {label: ""},
            "HostConfig": {**sandbox["HostConfig"], "Mounts": []},
        }

    def create(self, *command):
        body = {**self.template, "Entrypoint": command or ["/bin/sleep", "900"]}
        return self.call("POST", "/containers/create", body)["Id"]

    def start(self, container):
        self.call("POST", f"/containers/{container}/start")
        return container

    def remove(self, container):
        self.call("DELETE", f"/containers/{container}?force=true")

    def attach(self, container):
        stream = engine_socket()
        path = f"/containers/{container}/attach?stream=1&stdin=1&stdout=1"
        headers = "Host: docker\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n"
        stream.sendall(f"POST {path} HTTP/1.1\r\n{headers}\r\n".encode())
        assert b" 101 " in stream.recv(4096)
        return stream


def remove_labelled(label):
    if left := docker("ps", "--all", "--quiet", "--filter", f"label={label}").split():
        docker("rm", "--force", *left, check=False)


@contextmanager
def timed(samples):
    """Adds the block's time, in milliseconds."""
    began = time.perf_counter()
    yield
    samples.append((time.perf_counter() - began) * 1000)


def settle():
    """Waits until the host is all but idle, so that one sample's clean-up is not in the next."""

    def busy_ticks():
        ticks = [int(field) for field in Path("/proc/stat").read_text().split()[1:9]]
        return sum(ticks) - ticks[3]

    for _ in range(15):
        before = busy_ticks()
        time.sleep(0.15)
        if busy_ticks() - before <= 2:
            return


def host_memory_mib():
    """Everything that processes hold or have mapped, and the kernel's share: once, host-wide."""
    lines = Path("/proc/meminfo").read_text().splitlines()
    kib = {line.split(":")[0]: int(line.split()[1]) for line in lines}
    held = ("AnonPages", "Mapped", "Shmem", "PageTables", "KernelStack", "SUnreclaim", "Percpu")
    return sum(kib[name] for name in held) / 1024
