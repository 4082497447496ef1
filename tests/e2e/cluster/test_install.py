"""The chart with its defaults, used as the manual says."""

import json
import secrets
import subprocess

import kube
import pytest
from chart import ChartDaemon
from harness import BIN, ROOT, eventually


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    daemon = ChartDaemon(tmp_path_factory.mktemp("chart"))
    try:
        yield daemon.start()
    finally:
        daemon.close()
    assert not daemon.containers(everything=True)


def test_the_example_analysis_draws_its_chart(installed, tmp_path):
    data, script = ROOT / "examples/data/sales.csv", ROOT / "examples/analysis.py"
    command = [BIN / "agentctl", "run", "--upload", data, script]
    done = subprocess.run(command, env=installed.env, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "grew most" in done.stdout, done.stderr
    assert list(tmp_path.glob("images/*.png"))


def test_the_doctor_proves_each_guard_from_the_daemons_pod(installed):
    report = json.loads(installed.inside("agentctl", "doctor", "--deep", "--json"))
    verdicts = {check["check"]: check["status"] for check in report["checks"]}
    guards = ["user", "privileges", "filesystem", "network", "processes", "cpu", "memory"]
    assert {verdicts[name] for name in [*guards, "recovery", "isolation"]} == {"ok"}, report
    assert "docker" not in verdicts


def test_warm_pods_are_spread_over_the_nodes(installed):
    installed.wait_until_warm("analysis")
    pods = kube.get(installed.namespace, "pods", "--selector", installed.label)["items"]
    assert {"node1", "node2"} <= {pod["spec"].get("nodeName") for pod in pods}


def test_no_nodes_log_holds_a_cells_output(installed):
    secret = secrets.token_hex(16)
    with installed.open() as session:
        code = (
            f"import os; print('{secret}'); os.system('echo {secret} >&2'); 1 / len('{secret}'[:0])"
        )
        reply = session.run(code)
        assert secret in reply["stdout"] and secret in reply["stderr"]
        logs = [kube.node_folder(node, "/var/log") for node in (1, 2)]
        own = [file for log in logs for file in log.glob(f"pods/*{session.container}*/*/*.log")]
        assert [file.read_text() for file in own] == [""]
        services = kube.STATE.glob("*/*.log")
        assert kube.run("grep", "-rl", secret, *logs, *services, check=False).stdout == ""
    eventually(lambda: session.container not in installed.containers(), "its pod to go")
