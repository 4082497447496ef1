"""Parts of the cluster stop under a daemon that the chart installed."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import httpx
import kube
import pytest
from chart import ChartDaemon
from harness import eventually, refusal
from lasting import CHECK, DEFINE, await_save

WARM = 4


@pytest.fixture(scope="module")
def chart(tmp_path_factory):
    only = {"pool": {"warm": WARM}, "python": {"preload": []}}
    policies = {"analysis": only, "compute": None, "large": None}
    daemon = ChartDaemon(tmp_path_factory.mktemp("chart"), policies=policies, snapshots={})
    try:
        yield daemon.start()
    finally:
        daemon.close()
    assert not daemon.containers(everything=True)


def node_of(chart, session):
    return chart.pod(session.describe()["container"])["spec"]["nodeName"]


def open_on(chart, node, **fields):
    elsewhere = []
    for _ in range(12):
        if node_of(chart, session := chart.open(**fields)) == node:
            break
        if fields:
            session.end()
        else:
            elsewhere.append(session)
    else:
        pytest.fail(f"no session landed on {node}")
    for other in elsewhere:
        other.end()
    return session


def answer(session, code):
    """Retries as a client does while the daemon is out of touch with the sandbox."""

    def attempt():
        with contextlib.suppress(httpx.TransportError):
            response = session.submit(code)
            return response.status_code != 503 and response
        return None

    response = eventually(attempt, "the session to answer", timeout=180)
    assert response.status_code == 200 and response.json()["status"] == "ok", response.text
    return response.json()


def await_node(name):
    def is_schedulable():
        return not kube.get("default", "node", name)["spec"].get("taints")

    eventually(is_schedulable, f"{name} to be back", timeout=180)


def kill_daemon(chart):
    pod = chart.own_pod()
    container = pod["status"]["containerStatuses"][0]["containerID"].partition("://")[2]
    kube.cluster("on", 1, "ctr", "--namespace=k8s.io", "tasks", "kill", "--signal=KILL", container)

    def has_restarted():
        now = chart.own_pod()
        return now and now["status"]["containerStatuses"] != pod["status"]["containerStatuses"]

    eventually(has_restarted, "the daemon to start again", timeout=120)


def restart_kubelets(chart):
    for node in (1, 2):
        kube.cluster("restart", node)


def restart_api_server(chart):
    kube.cluster("restart", "api")
    eventually(
        lambda: not chart.kubectl("get", "--raw=/readyz", check=False).returncode, timeout=120
    )


@pytest.mark.parametrize("fault", [kill_daemon, restart_kubelets, restart_api_server])
def test_sessions_on_both_nodes_ride_through(chart, fault):
    sessions = [open_on(chart, node) for node in ("node1", "node2")]
    cell = "import os, time; pid = os.getpid(); open('begun', 'w'); time.sleep(8); ended = True"
    with ThreadPoolExecutor() as threads:
        for session in sessions:
            threads.submit(session.submit, cell)
            eventually(lambda s=session: s.http.get(s.file_url("begun")).is_success, "its cell")
        fault(chart)
    for session in sessions:
        assert answer(session, "print(ended, pid == os.getpid())")["stdout"] == "True True\n"
        session.end()
    eventually(chart.is_ready, "the daemon to be ready")
    with chart.open() as new:
        assert new.printed("print(1)") == "1"
    eventually(
        lambda: len(chart.containers()) == WARM == chart.pool("analysis")["warm"], timeout=120
    )


def test_a_node_is_powered_off_and_comes_back(chart):
    named, unnamed = open_on(chart, "node2", name="kept"), open_on(chart, "node2")
    named.printed(DEFINE)
    await_save(named)
    chart.wait_until_warm("analysis")
    pods = kube.get(chart.namespace, "pods", "--field-selector=spec.nodeName=node2")["items"]
    doomed = {pod["metadata"]["name"] for pod in pods}

    kube.cluster("kill", 2)
    try:
        eventually(lambda: unnamed.describe()["state"] == "ended", "the session's end", timeout=150)
        assert "its node node2 stopped answering" in refusal(unnamed.submit("1"), 410)
        assert answer(named, CHECK)["stdout"] == "all there\n"
        assert node_of(chart, named) == "node1"
        eventually(lambda: not doomed & chart.containers(), "its pods to be deleted")
        chart.wait_until_warm("analysis")
    finally:
        kube.cluster("start", 2)
        await_node("node2")

    with open_on(chart, "node2") as fresh:
        assert fresh.container not in doomed and fresh.printed("print(1)") == "1"

    def leftovers():
        listed = kube.cluster("on", 2, "ls", "/var/log/pods")
        return [name for name in doomed if name in listed]

    eventually(lambda: not leftovers(), "the node to clear its old pods away", timeout=150)
    assert node_of(chart, named) == "node1"
    named.end()
