"""This cluster enforces no NetworkPolicy and sets no process limit, so the guest must."""

import kube
import pytest
from chart import ChartDaemon
from neighbour import PORT, start_neighbour

FETCH = "import urllib.request as u; print(u.urlopen('http://{}:{}', timeout=5).read().decode())"


@pytest.fixture(scope="module")
def chart(tmp_path_factory):
    daemon = ChartDaemon(tmp_path_factory.mktemp("chart"))
    try:
        daemon.neighbour = start_neighbour(daemon.namespace)
        closed = {
            "pool": {"warm": 0},
            "limits": {"memory": "512MiB", "pids": 64},
            "kubernetes": {"node_selector": {"kubernetes.io/hostname": "node1"}},
        }
        door = {"services": {"web": {"url": f"http://{daemon.neighbour}:{PORT}"}}}
        others = dict.fromkeys(["compute", "large", "analysis"])
        daemon.values["policies"] = {
            **others,
            "closed": closed,
            "open": {**closed, "network": door},
        }
        yield daemon.start()
    finally:
        daemon.close()


def visits(chart):
    return chart.kubectl("logs", "neighbour").count("GET /")


def test_a_neighbours_listener_is_out_of_reach(chart):
    fetch, before = FETCH.format(chart.neighbour, PORT), visits(chart)
    with chart.open(policy="closed") as session:
        assert "eth0" in session.printed("print(open('/proc/net/route').read())")
        assert session.run(fetch)["status"] == "error"
        curl = f"import os; print(os.system('curl -sm 5 {chart.neighbour}:{PORT}') != 0)"
        assert session.printed(curl) == "True"
        assert visits(chart) == before
        # The same pod, but outside the guest's filter: so the network itself would allow it.
        assert "neighbour" in chart.kubectl("exec", session.container, "--", "python", "-c", fetch)
        assert visits(chart) == before + 1


def test_a_cells_listener_serves_only_its_own_sandbox(chart):
    with chart.open(policy="closed") as session:
        session.printed(
            "import http.server as h, threading\n"
            f"server = h.ThreadingHTTPServer(('0.0.0.0', {PORT}), h.SimpleHTTPRequestHandler)\n"
            "threading.Thread(target=server.serve_forever, daemon=True).start()"
        )
        assert "Directory listing" in session.printed(FETCH.format("localhost", PORT))
        fetch = FETCH.format(chart.pod(session.container)["status"]["podIP"], PORT)
        attempt = chart.kubectl("exec", "neighbour", "--", "python", "-c", fetch, check=False)
        assert "Connection refused" in attempt.stderr


def test_a_policys_service_is_reached_through_the_daemon(chart):
    url = "'http://' + os.environ['PADDOCK_SERVICE_WEB']"
    code = f"import os, requests; print(requests.get({url}).text)"
    with chart.open(policy="open") as session:
        assert session.printed(code) == "neighbour"
        assert session.run(FETCH.format(chart.neighbour, PORT))["status"] == "error"


def test_it_learns_nothing_of_the_cluster_and_cannot_write_to_the_node(chart):
    with chart.open(policy="closed") as session:
        session.printed(
            "import os, pwd\n"
            "assert not os.path.exists('/var/run/secrets')\n"
            "assert not [name for name in os.environ if 'KUBERNETES' in name or '_PORT' in name]\n"
            "assert open('/etc/resolv.conf').read().split() == ['nameserver', '127.0.0.1']\n"
            "assert pwd.getpwuid(os.getuid()).pw_name == 'user'"
        )
        writable = session.printed(
            "for _, at, kind, *_ in map(str.split, open('/proc/mounts')):\n"
            "    if kind not in ('tmpfs', 'mqueue') and os.access(at, os.W_OK): print(at)"
        )
        assert writable == ""
        labels = chart.pod(session.container)["metadata"]["labels"]
    spec = kube.get(chart.namespace, "networkpolicy", "paddock-sandboxes")["spec"]
    assert spec["podSelector"]["matchExpressions"][0]["key"] in labels
    assert spec["policyTypes"] == ["Ingress", "Egress"] and not {"ingress", "egress"} & set(spec)


def test_each_pod_on_a_node_has_a_process_limit_of_its_own(chart):
    code = (
        "import subprocess\nheld = []\ntry:\n"
        "    while len(held) < 200: held.append(subprocess.Popen(['sleep', '60']))\n"
        "except OSError: print(len(held))"
    )
    with chart.open(policy="closed") as first, chart.open(policy="closed") as second:
        assert [50 <= int(each.printed(code)) < 64 for each in (first, second)] == [True, True]
