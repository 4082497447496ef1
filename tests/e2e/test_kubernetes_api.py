"""The Kubernetes engine's credentials and its watch, against a scripted API server.

tests/e2e/cluster has the real one, which cannot be made to misbehave in these ways.
"""

import base64
import json
import queue
import ssl
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pytest
from harness import Daemon, eventually, policy, refusal

pytestmark = pytest.mark.docker


def pod(name, instance, version):
    labels = {"paddock.instance": instance}
    return {"metadata": {"name": name, "labels": labels, "resourceVersion": version}}


class Api(BaseHTTPRequestHandler):
    """A list has `pages`. A watch sends `events` up to a None, and is then cut."""

    protocol_version = "HTTP/1.1"

    def log_message(self, *args):
        pass

    def answer(self, status, body, **headers):
        text = json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(text), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(text)

    def watch(self):
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.close_connection = True
        while event := self.server.events.get():
            line = json.dumps(event).encode() + b"\n"
            for part in (line[:9], line[9:]):
                self.wfile.write(b"%x\r\n%s\r\n" % (len(part), part))

    def serve(self):
        server, url = self.server, urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        self.rfile.read(int(self.headers["Content-Length"] or 0))
        kind = "watch" if "watch" in query else "list" if "limit" in query else self.command
        token = self.headers["Authorization"]
        server.seen.append(
            SimpleNamespace(kind=kind, path=url.path, query=query, token=token, at=time.monotonic())
        )
        if token != f"Bearer {server.token}":
            self.answer(401, {"message": "Unauthorized"})
        elif server.refusals.get(kind):
            status, message = server.refusals[kind].pop(0)
            self.answer(status, {"message": message}, Retry_After=1)
        elif kind == "watch":
            self.watch()
        elif kind == "list":
            index = int(query.get("continue", 0))
            more = str(index + 1) if index + 1 < len(server.pages) else ""
            metadata = {"resourceVersion": "10", "continue": more}
            self.answer(200, {"items": server.pages[index], "metadata": metadata})
        else:
            self.answer(200, {"gitVersion": "v1.34.0"})

    do_GET = do_POST = do_DELETE = serve


@pytest.fixture
def api(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "ca.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=api"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*request.split(), *names], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server = ThreadingHTTPServer(("127.0.0.1", 0), Api)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.handle_error = lambda *args: None
    server.token, server.seen, server.refusals, server.pages = "first", [], {}, [[]]
    server.events = queue.Queue()
    server.of = lambda kind: [each for each in server.seen if each.kind == kind]
    (tmp_path / "token").write_text("first\n")
    authority = base64.b64encode(certificate.read_bytes()).decode()
    server.config = tmp_path / "config"
    server.config.write_text(
        f"""apiVersion: v1
clusters:
- cluster:
    server: https://elsewhere.invalid
  name: other
- cluster:
    certificate-authority-data: {authority}
    server: https://127.0.0.1:{server.server_port}/behind/a/gateway/
  name: test
contexts:
- context: {{cluster: test, namespace: team, user: daemon}}
  name: test
current-context: test
kind: Config
preferences: {{}}
users:
- name: daemon
  user:
    tokenFile: token
"""
    )
    server.flags = ["--engine=kubernetes", f"--kubeconfig={server.config}"]
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def served(api, start_daemon):
    daemon = start_daemon({"p": policy()}, args=api.flags)
    eventually(lambda: api.of("watch"), "the watch")
    return daemon


def deleted(api):
    return {request.path.rpartition("/")[2] for request in api.of("DELETE")}


def test_a_watch_that_is_cut_takes_up_where_it_was_and_lists_only_when_it_must(api, served):
    instance = served.label.partition("=")[2]
    assert api.of("watch")[0].path == "/behind/a/gateway/api/v1/namespaces/team/pods"
    api.events.put({"type": "ADDED", "object": pod("theirs", "another", "11")})
    api.events.put({"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "12"}}})
    api.events.put(None)
    eventually(lambda: len(api.of("watch")) == 2, "a second watch")
    assert [each.query["resourceVersion"] for each in api.of("watch")] == ["10", "12"]
    assert len(api.of("list")) == 1

    api.pages = [[pod("orphan-1", instance, "1")], [pod("orphan-2", instance, "2")]]
    api.events.put({"type": "ERROR", "object": {"code": 410, "message": "too old"}})
    eventually(lambda: len(deleted(api)) == 2, "the orphans to be removed")
    assert deleted(api) == {"orphan-1", "orphan-2"}
    assert {each.path.rpartition("/")[2] for each in api.of("GET")} == {"version"}


def test_a_token_that_rotates_is_taken_up(api, served, tmp_path):
    api.token = "second"
    eventually(lambda: not served.is_ready(), "the daemon to notice")
    assert f"credentials of {api.config}" in refusal(served.http.get("/readyz"), 503)
    (tmp_path / "token").write_text("second")
    eventually(served.is_ready, "the daemon to recover")
    assert api.seen[-1].token == "Bearer second"


def test_it_holds_back_after_a_429_and_names_a_missing_right(api, served):
    forbidden = (403, 'User "daemon" cannot create resource "pods"')
    api.refusals["POST"] = [(429, "slow down")] * 2 + [forbidden] * 9
    message = refusal(served.http.post("/api/v1/sessions", json={}), 503)
    assert 'cannot create resource "pods"; grant the rights' in message
    first, second, third = (request.at for request in api.of("POST")[:3])
    assert second - first >= 0.9 and third - second >= 1.9


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("tokenFile: token", "exec: {command: aws}", 'config:19: Paddock cannot sign in by "exec"'),
        ("tokenFile: token", "tokenFile: absent", "the token for Kubernetes is lost"),
        ("tokenFile: token", "token: wrong", "does not accept the credentials"),
        ("tokenFile: token", 'token: "a\\r\\nX: b"', "holds a space or a line break"),
        ("tokenFile: token", "client-key: absent", "client-key"),
        ("current-context: test", "", "kubectl config use-context"),
        ("user: daemon}", "user: nobody}", 'no user named "nobody"'),
        ("namespace: team", "namespace: a/b", "not a namespace's name"),
        ("https://127", "http://127", "must be an https:// URL"),
        ("certificate-authority-data: ", "certificate-authority-data: .", "not base64"),
        ("certificate-authority-data", "other-data", "is not trusted"),
        ("certificate-authority-data", "insecure-skip-tls-verify: true\n    x", "is verified"),
    ],
)
def test_a_mistake_in_the_kubeconfig_is_named(api, tmp_path, old, new, complaint):
    api.config.write_text(api.config.read_text().replace(old, new))
    command = Daemon(tmp_path, {"p": policy()}, args=api.flags).command()
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1 and complaint in done.stderr, done.stderr


def test_what_an_engine_cannot_honour_is_refused(start_daemon, tmp_path):
    def complaint(folder, *args):
        command = Daemon(tmp_path / folder, {"p": policy()}, args=args).command()
        return subprocess.run(command, capture_output=True, text=True, timeout=60).stderr

    assert "--namespace means nothing to Docker" in complaint("a", "--namespace=a")
    assert "nothing to Kubernetes" in complaint("b", "--engine=kubernetes", "--memory-floor=1GiB")
    assert "docker, kubernetes or oci" in complaint("c", "--engine=k8s")
    policies = {
        "placed": policy(kubernetes="{node_selector: {pool: a}}"),
        "claimed": policy(datasets="[{claim: sales, at: /data}]"),
        "plain": policy(),
    }
    daemon = start_daemon(policies)
    for name in ("placed", "claimed"):
        response = daemon.http.post("/api/v1/sessions", json={"policy": name})
        assert "--engine kubernetes" in refusal(response, 503)
