"""Where pods go, and what a caller hears when they cannot start."""

import json
from concurrent.futures import ThreadPoolExecutor

import kube
import pytest
from harness import IMAGE, eventually, policy, refusal

NS = kube.SHARED


def on(node, pool="{warm: 0}", **keys):
    selector = {"node_selector": {"kubernetes.io/hostname": node}}
    return policy(
        pool, **{"limits": "{memory: 256MiB}", "kubernetes": json.dumps(selector), **keys}
    )


def refused(daemon, status, **fields):
    return refusal(daemon.http.post("/api/v1/sessions", json=fields), status)


def pod_of(session):
    return kube.get(NS, "pod", session.container)


@pytest.fixture
def made(request):
    """Makes an object in the cluster, until the test ends."""
    kube.shared_token(IMAGE)

    def make(kind, name, **fields):
        request.addfinalizer(lambda: kube.kubectl(NS, "delete", kind, name, "--wait=false"))
        kube.apply(NS, kind, name, **fields)

    return make


def claim(made, name, folder):
    kube.kubectl(NS, "delete", "pv", f"{NS}-{name}", "--ignore-not-found")
    kube.provide_volume(NS, name, folder, mode="ReadOnlyMany")
    spec = {"accessModes": ["ReadOnlyMany"], "resources": {"requests": {"storage": "1Gi"}}}
    made("PersistentVolumeClaim", name, spec=spec)
    kube.kubectl(NS, "wait", "--for=jsonpath={.status.phase}=Bound", f"pvc/{name}")


def test_a_policy_chooses_its_node_runtime_and_secrets(made, start_daemon, request):
    made("RuntimeClass", "plain", api="node.k8s.io/v1", handler="runc")
    kube.kubectl(NS, "taint", "node", "node2", "team=data:NoSchedule")
    request.addfinalizer(lambda: kube.kubectl(NS, "taint", "node", "node2", "team-"))
    placement = {
        "node_selector": {"kubernetes.io/hostname": "node2"},
        "tolerations": [{"key": "team", "value": "data", "effect": "NoSchedule"}],
        "pull_secrets": ["registry"],
        "cpu_request": 0.25,
    }
    tolerant = policy(runtime="plain", kubernetes=json.dumps(placement))
    daemon = start_daemon({"Odd_Name.": tolerant, "shy": on("node2", "{warm: 0, wait: 1s}")})
    with daemon.open(policy="Odd_Name.") as session:
        name = session.container.lower().replace("_", "-").replace(".", "-")
        spec = kube.get(NS, "pod", name)["spec"]
        assert (spec["nodeName"], spec["runtimeClassName"]) == ("node2", "plain")
        assert spec["imagePullSecrets"] == [{"name": "registry"}]
        assert spec["containers"][0]["resources"]["requests"]["cpu"] == "250m"
        session.run("kept = 1")
        daemon.kill()
        daemon.start()
        assert session.printed("print(kept)") == "1"
    assert "untolerated taint" in refused(daemon, 429, policy="shy")
    eventually(lambda: not daemon.containers(), "the pod that nobody waits for to go")


def test_datasets_and_a_wheelhouse_come_from_claims(made, start_daemon):
    folder = kube.node_folder(1, "/var/lib/team-data")
    for name in ("sales", "wheels"):
        (folder / name).mkdir(parents=True, exist_ok=True)
        (folder / name).chmod(0o777)
        (folder / name / "file.txt").write_text(name)
    claim(made, "team-data", "/var/lib/team-data")
    at = "/mnt/data/$(HOME) x"
    datasets = [
        {"claim": "team-data", "path": "sales", "at": at},
        {"claim": "team-data", "at": "/data"},
    ]
    python = "{wheelhouse: {claim: team-data, path: wheels}}"
    daemon = start_daemon(
        {
            "p": on("node1", datasets=json.dumps(datasets), python=python),
            "local": policy(datasets="[{host: /srv/sales, at: /data}]"),
        }
    )
    with daemon.open(policy="p") as session:
        folders = [at, "/data/sales", "/opt/wheelhouse"]
        read = f"print(*(open(folder + '/file.txt').read() for folder in {folders}))"
        assert session.printed(read) == "sales sales wheels"
        assert "Read-only" in session.run("open('/data/sales/new', 'w')")["error"]["value"]
    assert "PersistentVolumeClaim" in refused(daemon, 503, policy="local")


def test_a_pod_that_cannot_start_says_why(made, start_daemon):
    claim(made, "nowhere", "/var/lib/nowhere")
    daemon = start_daemon(
        {
            "image": "image: localhost/absent:1\npool: {warm: 0}",
            "runtime": policy(runtime="absent"),
            "claim": policy("{warm: 0, wait: 0s}", datasets="[{claim: absent, at: /data}]"),
            "huge": policy("{warm: 0, wait: 0s}", limits="{memory: 2048GiB}"),
            "stuck": policy(datasets="[{claim: nowhere, at: /data}]"),
        }
    )
    assert "cannot pull the image localhost/absent:1" in refused(daemon, 503, policy="image")
    assert 'RuntimeClass "absent" not found' in refused(daemon, 503, policy="runtime")
    assert 'persistentvolumeclaim "absent" not found' in refused(daemon, 429, policy="claim")
    assert "Insufficient memory" in refused(daemon, 429, policy="huge")
    assert "stuck on node" in refused(daemon, 503, policy="stuck")


def test_a_quota_queues_requests_and_then_refuses_them(made, start_daemon):
    eventually(lambda: not kube.get(NS, "pods")["items"], "earlier pods to go")
    made("ResourceQuota", "one", spec={"hard": {"pods": "1"}})
    eventually(lambda: kube.get(NS, "resourcequota", "one").get("status"), "the quota to count")
    daemon = start_daemon(
        {"brief": on("node1", "{warm: 0, wait: 1s}"), "patient": on("node1", "{warm: 0, wait: 2m}")}
    )
    first = daemon.open(policy="brief")
    response = daemon.http.post("/api/v1/sessions", json={"policy": "brief"})
    assert "exceeded quota: one" in refusal(response, 429) and response.headers["Retry-After"]
    assert daemon.is_ready()

    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(daemon.open, policy="patient")
        eventually(lambda: "exceeded quota" in (daemon.pool("patient")["problem"] or ""))
        first.end()
        with waiting.result() as second:
            assert second.printed("print(1)") == "1"


def test_an_evicted_session_says_so(start_daemon):
    daemon = start_daemon({"p": on("node2")})
    session = daemon.open()
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": session.container},
    }
    path = f"/api/v1/namespaces/{NS}/pods/{session.container}/eviction"
    kube.kubectl(NS, "create", "--raw", path, "--filename=-", input=json.dumps(eviction))
    eventually(lambda: session.describe()["state"] == "ended")
    assert "evicted from node node2" in refusal(session.submit("1"), 410)
    eventually(lambda: not daemon.containers(), "its pod to go")


def test_less_memory_gets_a_pod_of_that_size(start_daemon):
    daemon = start_daemon({"p": policy(limits="{memory: 1GiB, workspace: 32MiB}")})
    with daemon.open(memory_mb=512) as session:
        resources = pod_of(session)["spec"]["containers"][0]["resources"]
        assert resources["limits"]["memory"] in ("512Mi", str(512 << 20))
        assert resources["requests"]["memory"] in ("64Mi", str(64 << 20))


def started_from(daemon, name):
    with daemon.open(policy=name) as session:
        maps = session.printed("print('/opt/paddock/snapshot/' in open('/proc/self/maps').read())")
        return "snapshot" if maps == "True" else "imports"


def test_each_node_makes_its_own_snapshot_and_doubt_falls_back(start_daemon):
    python = "{preload: [decimal]}"
    policies = {f"on{n}": on(f"node{n}", "{warm: 1}", python=python) for n in (1, 2)}
    daemon = start_daemon(policies, snapshots=True)

    def files(node):
        return list(kube.node_folder(node, kube.SNAPSHOTS).glob(f"*{daemon.label[-16:]}*/*-*"))

    def await_snapshot(name):
        eventually(lambda: daemon.pool(name)["snapshot"]["in_use"], "its snapshot", timeout=120)
        eventually(lambda: started_from(daemon, name) == "snapshot", "a sandbox from it")

    for name in policies:
        await_snapshot(name)
    assert [len(files(node)) for node in (1, 2)] == [1, 1]

    (first,) = files(2)
    daemon.write_policy("on2", on("node2", python="{preload: [fractions]}"))
    daemon.http.post("/api/v1/admin/reload").raise_for_status()
    assert started_from(daemon, "on2") == "imports"
    await_snapshot("on2")
    (second,) = files(2)
    assert second != first

    second.write_bytes(b"damaged")
    assert started_from(daemon, "on2") == "imports"
    assert daemon.pool("on2")["snapshot"]["reason"].startswith("on node node2, ")
    assert started_from(daemon, "on1") == "snapshot"
