"""What a build offers to programs, as sets of lines such as "paddockd --listen".

Each function asks the real programs, and records what it finds without judging it. Whatever the
last release offers and this build does not has gone.
"""

import json
import re

import yaml
from e2b_fixtures import envelope, messages_of
from harness import eventually
from release import SOURCE

CELL = """
import pandas, matplotlib.pyplot as plt
print("out"); open("made.txt", "w").write("x")
plt.bar(["a", "b"], [1, 2]); plt.show()
pandas.DataFrame({"n": [1]})
"""
EVERY_POLICY_KEY = {
    "version": 1,
    "image": "team/python:1",
    "runtime": "runsc",
    "pool": {"warm": 3, "max": 9, "wait": "7s"},
    "limits": {
        **{"memory": "3GiB", "cpus": 0.5, "pids": 99, "workspace": "200MB", "output": "2MiB"},
        **{"results": "3MiB", "execution": "90s", "idle": "2h", "lifetime": "2d"},
    },
    "python": {"preload": ["a"], "allowed_imports": ["b"], "wheelhouse": "/w", "snapshot": False},
    "datasets": [{"host": "/srv/sales", "at": "/data"}],
    "audit": {"code": "full"},
}
EVERY_TENANT_KEY = {
    "policies": ["p"],
    "limits": {"sessions": 2, "memory": "9GiB", "requests_per_second": 5, "cpu_per_day": "1h"},
}


def leaves(value, path=""):
    """Yields (path, value). The items of a list are told apart by their kinds, if any."""
    yield path, value
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from leaves(inner, f"{path}.{name}")
    elif isinstance(value, list):
        for item in value:
            kind = isinstance(item, dict) and (item.get("type") or item.get("action"))
            yield from leaves(item, f"{path}[{kind if isinstance(kind, str) else ''}]")


def fields(label, value):
    """Each field's path, and again with its type unless it is null."""
    types = {bool: "flag", int: "number", float: "number", str: "text", list: "list", dict: "map"}
    found = set()
    for path, leaf in leaves(value):
        found |= {f"{label} {path}", f"{label} {path} {types.get(type(leaf), '')}".rstrip()}
    return found


def flags(build):
    def listed(*command):
        lines = re.findall(r"^  (?:(-\w), )?(--[\w-]+)( [A-Z])?", build.run(*command).stdout, re.M)
        for short, long, operand in lines:
            for flag in filter(None, (short, long)):
                yield " ".join([*command[:-1], flag, "VALUE" if operand else ""]).rstrip()

    commands = re.findall(
        r"^  ([a-z]+(?: [a-z]+)?)  ", build.run("agentctl", "--help").stdout, re.M
    )
    found = {*listed("paddockd", "--help"), *(f"agentctl {command}" for command in commands)}
    for command in commands:
        found |= {*listed("agentctl", *command.split(), "--help")}
    return found


def policy_keys(build, folder):
    """What files that use every released key are taken to mean, or why they are refused."""
    (folder / "p.yaml").write_text(yaml.safe_dump(EVERY_POLICY_KEY))
    (folder / "tenants.yaml").write_text(yaml.safe_dump({"version": 1, "t": EVERY_TENANT_KEY}))
    done = build.run("agentctl", "policy", "explain", "--policies", folder, "--tenant=t", "--json")
    assert done.returncode == 0, done.stderr
    meant = leaves(json.loads(done.stdout))
    return {f"{path} = {leaf}" for path, leaf in meant if not isinstance(leaf, dict | list)}


def released_routes():
    """(method, pattern) for each row of the released doors' tables."""
    rows = []
    for file in (SOURCE / "manager/api").rglob("*.c"):
        text = file.read_text()
        for name, prefix in re.findall(r'#define (\w+) "(/[^"]*)"', text):
            text = re.sub(rf'\b{name}(?: "|(,))', rf'"{prefix}\1', text)
            text = text.replace(f'"{prefix},', f'"{prefix}",')
        here = re.findall(r'\{"([A-Z]+)",\s+"(/[^"]*)",\s+\w+,\s+ACCESS_', text)
        assert len(here) == len(re.findall(r"ACCESS_\w+,\s+BODY_", text)), file
        rows += here
    return rows


def routes(daemon):
    """A route that exists asks a stranger for a key, or needs none."""
    stranger = daemon.client(None)
    found = set()
    for method, pattern in released_routes():
        path = re.sub(r"\{\w+(\.\.\.)?\}", "app.js", pattern.replace("{rest...}", "/x"))
        if stranger.request(method, path).status_code not in (404, 405):
            found.add(f"{method} {pattern}")
    return found


def described(daemon):
    """The operations, parameters, fields and values that openapi.json names."""
    document = daemon.http.get("/api/v1/openapi.json").json()

    def walk(node, path):
        if isinstance(node, list):
            for item in node:
                yield from walk(item, path)
        elif not isinstance(node, dict):
            yield f"{path} = {node}"
        elif "$ref" in node:
            target = document
            for step in node["$ref"].split("/")[1:]:
                target = target[step]
            yield from walk(target, path)
        else:
            path += f" {node['in']}:{node['name']}" if "in" in node else ""
            yield path
            for name, inner in node.items():
                if name in ("allOf", "anyOf", "oneOf"):
                    yield from walk(inner, path)
                elif name in ("type", "enum") or isinstance(inner, dict) or name == "parameters":
                    yield from walk(inner, f"{path} {name}")

    return set(walk(document["paths"], "openapi"))


class Tour:
    """Sends requests that use the released fields, and records the fields of each reply."""

    def __init__(self, daemon):
        self.daemon, self.found, self.names, self.headers = daemon, set(), {}, {}

    def send(self, request, body=None, read=json.loads, label="", **options):
        method, pattern = request.split()
        self.reply = self.daemon.http.request(
            method, pattern.format(**self.names), json=body, **{"headers": self.headers, **options}
        )
        value = read(self.reply.content) if self.reply.content else None
        self.found |= fields(f"{request}{label} {self.reply.status_code}", value)
        return value

    def native(self):
        terms = {"policy": "plain", "memory_mb": 500, "env": {"A": "1"}}
        run = {"code": "open('f', 'w')", "timeout_ms": 60000, "allowed_imports": ["os"]}
        self.send("POST /api/v1/run", terms | run | {"return_files": True})
        session = terms | {"ttl_s": 600, "labels": {"team": "red"}}
        self.names["id"] = self.send("POST /api/v1/sessions", session)["id"]
        at = "/api/v1/sessions/{id}"
        self.send(f"PUT {at}/files/data/a.csv", content="day,n\n2024-01-02,1\n2024-01-03,2\n")
        self.names["cell"] = self.send(f"POST {at}/executions", {"code": CELL})["id"]
        self.send(f"POST {at}/executions", {"code": "1 / 0", "timeout_ms": 60000})
        self.send(f"POST {at}/executions", {"unknown": 1})
        self.send(
            f"POST {at}/executions",
            {"code": "import sys; print(1); print(2, file=sys.stderr); 3"},
            read=lambda body: {
                name: json.loads(data)
                for name, data in re.findall(r"event: (.*)\ndata: (.*)", body.decode())
            },
            headers={"Accept": "text/event-stream"},
        )
        for part in ("", "/executions/{cell}", "/files", "/descriptions/data/a.csv", "/packages"):
            self.send(f"GET {at}{part}")
        self.send(f"PATCH {at}", {"ttl_s": 500})
        for request in (
            f"POST {at}/interrupt",
            f"POST {at}/restart",
            f"DELETE {at}/files/made.txt",
        ):
            self.send(request)
        self.send("GET /api/v1/sessions")
        self.send(f"DELETE {at}")
        self.send(f"GET {at}")

    def administration(self):
        key = {"tenant": "default", "name": "ci", "expires_in_s": 600}
        self.names["key"] = self.send("POST /api/v1/admin/keys", key)["id"]
        self.send("DELETE /api/v1/admin/keys/{key}")
        self.send("POST /api/v1/admin/reload")
        self.send("POST /api/v1/admin/pools/plain/drain")
        eventually(lambda: "pool.drain" in self.daemon.http.get("/api/v1/admin/audit").text)
        eventually(lambda: "default" in self.daemon.http.get("/api/v1/admin/usage").text)
        for part in ("policies", "whoami", "admin/pools", "admin/keys", "admin/usage"):
            self.send(f"GET /api/v1/{part}")
        self.send("GET /api/v1/admin/audit?limit=1000")
        self.send("GET /healthz")
        self.send("GET /readyz")
        metrics = self.daemon.http.get("/metrics").text
        self.found |= set(re.findall(r"^# TYPE .*", metrics, re.M))

    def e2b(self):
        options = {"templateID": "plain", "timeout": 600, "metadata": {"a": "b"}}
        options |= {"envVars": {"A": "1"}, "secure": True, "allow_internet_access": False}
        created = self.send("POST /v2/sandboxes", options)
        self.names["id"] = created["sandboxID"]
        self.headers = {
            "E2b-Sandbox-Id": created["sandboxID"],
            "X-Access-Token": created["envdAccessToken"],
        }
        self.e2b_code()
        self.e2b_files()
        self.e2b_commands()
        self.headers = {}
        for path in ("/v2/sandboxes", "/sandboxes", "/sandboxes/{id}", "/sandboxes/{id}/metrics"):
            self.send(f"GET {path}")
        self.send("POST /sandboxes/{id}/timeout", {"timeout": 500})
        self.send("POST /sandboxes/{id}/pause", {})
        self.send("POST /sandboxes/{id}/connect", {"timeout": 500})
        self.send("DELETE /sandboxes/{id}")
        self.send("GET /sandboxes/{id}")

    def e2b_code(self):
        def lines(body):
            return [json.loads(line) for line in body.splitlines() if line.strip()]

        self.send("POST /execute", {"code": CELL, "env_vars": {"B": "2"}}, lines)
        context = self.send("POST /contexts", {"language": "python", "cwd": "/tmp"})
        self.send("POST /execute", {"code": "1 / 0", "context_id": context["id"]}, lines)
        self.send("GET /contexts")

    def e2b_files(self):
        rpc = "POST /filesystem.Filesystem"
        self.send(f"{rpc}/MakeDir", {"path": "d"})
        watcher = self.send(f"{rpc}/CreateWatcher", {"path": "d", "recursive": True})
        self.send("POST /files?path=d/a", files={"file": ("d/a", b"x")})
        self.send(f"{rpc}/Move", {"source": "d/a", "destination": "d/b"})
        self.send(f"{rpc}/Stat", {"path": "d/b"})
        self.send(f"{rpc}/Stat", {"path": "absent"})
        self.send(f"{rpc}/ListDir", {"path": "d", "depth": 1})
        self.send(f"{rpc}/GetWatcherEvents", watcher)
        self.send(f"{rpc}/RemoveWatcher", watcher)
        self.send(f"{rpc}/Remove", {"path": "d"})

    def e2b_commands(self):
        def start(script, **fields):
            process = {
                "cmd": "/bin/bash",
                "args": ["-c", script],
                "envs": {"C": "3"},
                "cwd": "/tmp",
            }
            return {
                "content": envelope({"process": process, **fields}),
                "headers": self.headers | {"Content-Type": "application/connect+json"},
            }

        rpc = "/process.Process"
        self.send(f"POST {rpc}/Start", read=messages_of, **start("echo 1; echo 2 >&2; exit 3"))
        with self.daemon.http.stream("POST", f"{rpc}/Start", **start("cat", tag="t", stdin=True)):
            eventually(lambda: "cat" in str(self.send(f"POST {rpc}/List", {})), "the command")
            selector = {"process": {"tag": "t"}}
            self.send(f"POST {rpc}/SendInput", selector | {"input": {"stdin": "eA=="}})
            self.send(f"POST {rpc}/SendSignal", selector | {"signal": "SIGNAL_SIGKILL"})

    def mcp(self):
        def call(method, label="", **parameters):
            message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters}
            return self.send("POST /mcp", message, label=f" {method} {label}")

        call("initialize", protocolVersion="2025-06-18")
        self.headers = {"Mcp-Session-Id": self.reply.headers["Mcp-Session-Id"]}
        for tool in call("tools/list")["result"]["tools"]:
            self.found |= fields(f"tool {tool['name']}", tool)
        for code in (CELL, "1 / 0"):
            call("tools/call", name="run_python_code", arguments={"code": code})
        call("unknown")
        self.send("DELETE /mcp")
        self.headers = {}


def replies(daemon):
    tour = Tour(daemon)
    for door in (tour.native, tour.e2b, tour.mcp, tour.administration):
        door()
    return tour.found


def printed(build, daemon, folder):
    """The exit status of each of agentctl's commands, and the fields that it prints."""
    (folder / "a.csv").write_text("n\n1\n")
    found = set()
    with daemon.open() as session:
        names = {"id": session.id, "key": daemon.new_key("default")["id"]}
        for command in (
            "run --json --upload a.csv --out out --code open('f','w').write('x')",
            "describe --json a.csv",
            "sessions list --json",
            "sessions inspect --json {id}",
            "pool show --json",
            "pool drain --json plain",
            "policy list --json",
            "policy reload --json",
            "key create --json --tenant default --name n --expires 1h",
            "key revoke {key}",
            "key list --json",
            "audit --json --action key.create",
            "usage --json --by-day",
            f"doctor --json --policies {daemon.policies}",
            "sessions kill {id}",
        ):
            words = command.format(**names).split()
            done = build.run("agentctl", *words, cwd=folder, env=daemon.env)
            label = f"agentctl {command.partition(' --')[0]}, status {done.returncode}:"
            found |= fields(label, json.loads(done.stdout or "null") if "--json" in words else None)
    return found
