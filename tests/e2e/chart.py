"""A daemon inside the test cluster, installed with the Helm chart."""

import base64
import contextlib
import json
import secrets
import socket
import socketserver
import ssl
import subprocess
import threading

import kube
from harness import IMAGE, Daemon, eventually


class Forward(socketserver.BaseRequestHandler):
    """Stands in for the Service, since the cluster has no kube-proxy."""

    @staticmethod
    def copy(source, sink):
        with contextlib.suppress(OSError):
            while block := source.recv(1 << 18):
                sink.sendall(block)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    def handle(self):
        with contextlib.suppress(OSError), socket.create_connection(self.server.pod) as pod:
            for end in (pod, self.request):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self.copy, args=(self.request, pod), daemon=True).start()
            self.copy(pod, self.request)


class ChartDaemon(Daemon):
    """Its volume, and so its pod, is on node 1. `values` go over the chart's own."""

    on_cluster = True

    def __init__(self, folder, **values):
        super().__init__(folder, {})
        self.namespace = f"paddock-{secrets.token_hex(4)}"
        self.values = {
            "image": kube.DAEMON_IMAGE,
            "sandboxImage": IMAGE,
            "snapshots": {"hostPath": kube.SNAPSHOTS},
            **values,
        }
        self.has_tls = values.get("tls", {}).get("enabled", True)
        self.state = kube.node_folder(1, f"/var/lib/{self.namespace}")
        self.service = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Forward)
        self.service.daemon_threads = True
        self.service.socket.listen(512)
        threading.Thread(target=self.service.serve_forever, daemon=True).start()
        self.listen = f"127.0.0.1:{self.service.server_address[1]}"
        self.url = f"http{'s' * self.has_tls}://{self.listen}"

        kube.make_namespace(self.namespace)
        kube.prepare_snapshot_folders()
        kube.run("install", "-d", "-m", "2770", "-g", "60000", self.state)
        kube.provide_volume(self.namespace, "paddock-state", f"/var/lib/{self.namespace}", node=1)

    def kubectl(self, *args, **options):
        return kube.kubectl(self.namespace, *args, **options)

    def helm(self, *args, **options):
        return kube.run("helm", "--namespace", self.namespace, *args, **options)

    def inside(self, *command, **options):
        return self.kubectl("exec", "deploy/paddock", "--", *command, **options)

    @property
    def log(self):
        return self.kubectl("logs", "deploy/paddock")

    @property
    def env(self):
        trust = {"PADDOCK_CA_FILE": str(self.folder / "ca.crt")} if self.has_tls else {}
        return {**super().env, **trust}

    def pod(self, name):
        return kube.get(self.namespace, "pod", name)

    def own_pod(self):
        """None until there is one that is ready."""
        pods = kube.get(self.namespace, "pods", "--selector=app.kubernetes.io/name=paddock")
        for pod in pods["items"]:
            is_ready = any(each["ready"] for each in pod["status"].get("containerStatuses", []))
            if is_ready and "deletionTimestamp" not in pod["metadata"]:
                return pod
        return None

    def upgrade(self, **options):
        """Installs it, or upgrades it to `values` as they are now."""
        command = ["upgrade", "--install", "paddock", kube.CHART, "--values=-"]
        return self.helm(*command, input=json.dumps(self.values), **options)

    def start(self):
        self.upgrade()
        rollout = self.kubectl("rollout", "status", "deploy/paddock", "--timeout=120s", check=False)
        assert rollout.returncode == 0, self.kubectl("describe", "pods")
        self.service.pod = (eventually(self.own_pod, "its pod")["status"]["podIP"], 7410)
        if not self.http:
            self.key = self.inside("cat", "/var/lib/paddock/admin.key").strip()
            if self.has_tls:
                authority = kube.get(self.namespace, "secret", "paddock-tls")["data"]["ca.crt"]
                (self.folder / "ca.crt").write_bytes(base64.b64decode(authority))
                self.verify = ssl.create_default_context(cafile=self.folder / "ca.crt")
            self.http = self.client(self.key)
            self.instance = self.http.get("/api/v1/admin/pools").json()["instance"]
        return self

    def close(self):
        """A sanitizer's finding, leaks included, fails it."""
        try:
            if self.http:
                name = self.own_pod()["metadata"]["name"]
                follow = ["kubectl", "--namespace", self.namespace, "logs", "--follow", name]
                with subprocess.Popen(follow, stdout=subprocess.PIPE, text=True) as logs:
                    log = logs.stdout.readline()
                    self.helm("uninstall", "paddock")
                    log += logs.stdout.read()
                assert "event=daemon.stopped" in log and "Sanitizer" not in log, log[-6000:]
        finally:
            for client in self.clients:
                client.close()
            self.service.shutdown()
            self.service.server_close()
            self.kubectl("delete", "namespace", self.namespace, "--wait=false")
