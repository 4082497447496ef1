"""The cluster of scripts/cluster, and what an administrator would set up in it."""

import functools
import json
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CHART = ROOT / "packaging/helm/paddock"
STATE = Path(os.environ.get("KUBECONFIG", "")).parent
SERVER = "10.213.128.1:443"
DAEMON_IMAGE = "paddock/daemon:test"
SNAPSHOTS = "/var/lib/paddock-snapshots"
# For the daemons that tests start as processes, beside the API server.
SHARED = "paddock-shared"


def run(*command, input=None, check=True):
    command = [str(word) for word in command]
    done = subprocess.run(command, input=input, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done.stdout if check else done


def cluster(*args, **options):
    return run(ROOT / "scripts/cluster", *args, **options)


def kubectl(namespace, *args, **options):
    return run("kubectl", "--namespace", namespace, *args, **options)


def get(namespace, *what):
    return json.loads(kubectl(namespace, "get", *what, "--output=json"))


def apply(namespace, kind, name, api="v1", **fields):
    fields["metadata"] = {"name": name, **fields.get("metadata", {})}
    text = json.dumps({"apiVersion": api, "kind": kind, **fields})
    kubectl(namespace, "apply", "--filename=-", input=text)


def make_namespace(name):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    apply(name, "Namespace", name, metadata={"labels": labels})


def node_folder(node, path):
    """Where this process sees a folder of the node's /var."""
    return STATE / f"node{node}" / Path(path).relative_to("/var")


def prepare_snapshot_folders():
    for node in (1, 2):
        cluster("on", node, "install", "-d", "-m", "2770", "-g", "61000", SNAPSHOTS)


def provide_volume(namespace, claim, folder, node=None, mode="ReadWriteOnce"):
    """The cluster has no provisioner. Without `node`, it is that folder of any node."""
    spec = {
        "accessModes": [mode],
        "capacity": {"storage": "20Gi"},
        "hostPath": {"path": folder, "type": "Directory"},
        "claimRef": {"namespace": namespace, "name": claim},
    }
    if node:
        name = {"key": "kubernetes.io/hostname", "operator": "In", "values": [f"node{node}"]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": [name]}]}}
    apply(namespace, "PersistentVolume", f"{namespace}-{claim}", spec=spec)


def write_kubeconfig(path, server=SERVER, **user):
    cluster = {
        "server": f"https://{server}",
        "certificate-authority": str(STATE / "ca.crt"),
        "tls-server-name": "kubernetes.default.svc",
    }
    context = {"cluster": "test", "user": "daemon", "namespace": SHARED}
    config = {
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "daemon", "user": user}],
        "contexts": [{"name": "test", "context": context}],
        "current-context": "test",
    }
    path.write_text(json.dumps(config))
    return path


@functools.cache
def shared_token(image):
    """Of an account with just the rights that the chart gives."""
    make_namespace(SHARED)
    prepare_snapshot_folders()
    values = f"image={DAEMON_IMAGE},sandboxImage={image},snapshots.hostPath={SNAPSHOTS}"
    parts = [f"--show-only=templates/{name}.yaml" for name in ("rbac", "snapshots")]
    text = run("helm", "template", "paddock", CHART, "-n", SHARED, "--set", values, *parts)
    kubectl(SHARED, "apply", "--filename=-", input=text)
    kubectl(SHARED, "wait", "--for=jsonpath={.status.phase}=Bound", "pvc/paddock-snapshots")
    return kubectl(SHARED, "create", "token", "paddock", "--duration=12h").strip()


@functools.cache
def daemon_flags(image):
    path = write_kubeconfig(STATE / f"daemon-{os.getpid()}.conf", token=shared_token(image))
    return ["--engine=kubernetes", f"--kubeconfig={path}", "--snapshot-claim=paddock-snapshots"]
