import json
import re

import kube
import pytest
import yaml
from chart import ChartDaemon
from harness import IMAGE, SHIPPED, eventually
from lasting import sleep

REQUIRED = {"image": kube.DAEMON_IMAGE, "sandboxImage": IMAGE}


def template(check=True, **values):
    command = ["helm", "template", "paddock", kube.CHART, "-n", kube.SHARED, "--values=-"]
    return kube.run(*command, input=json.dumps(values), check=check)


def rendered(**values):
    objects = filter(None, yaml.safe_load_all(template(**REQUIRED, **values)))
    return {(each["kind"], each["metadata"]["name"]): each for each in objects}


def test_its_policies_are_the_shipped_ones(tmp_path, start_daemon):
    files = rendered()["ConfigMap", "paddock-policies"]["data"]
    charts = {name.removesuffix(".yaml"): text for name, text in files.items()}
    pools = [
        {name: yaml.safe_load(text)["pool"] for name, text in each.items()}
        for each in (charts, SHIPPED)
    ]
    assert pools[0] == pools[1]

    def described(policies):
        cold = {name: re.sub(r"warm: \d+", "warm: 0", text) for name, text in policies.items()}
        return start_daemon(cold).http.get("/api/v1/policies").json()

    assert described(charts) == described(SHIPPED)


def test_a_mistake_in_the_values_is_named():
    assert "set image to" in template(check=False, sandboxImage=IMAGE).stderr
    assert "set sandboxImage to" in template(check=False, image=IMAGE).stderr
    assert "extraArgs" in template(check=False, **REQUIRED, extraArgs=[10**7]).stderr
    assert "polices" in template(check=False, **REQUIRED, polices={}).stderr
    assert (
        "tlsSecret" in template(check=False, **REQUIRED, previews={"url": "https://p.test"}).stderr
    )


def test_the_api_server_accepts_every_option():
    kube.shared_token(IMAGE)
    objects = rendered(
        pullSecrets=["registry"],
        policies={"large": None},
        ingress={"host": "paddock.test", "className": "nginx", "tlsSecret": "outer"},
        previews={"url": "https://preview.test:8443", "tlsSecret": "wild"},
        tls={"existingSecret": "inner", "host": "paddock.test"},
        state={"storageClass": "fast"},
    )
    text = json.dumps({"apiVersion": "v1", "kind": "List", "items": list(objects.values())})
    flags = ["--dry-run=server", "--validate=strict", "--warnings-as-errors", "--filename=-"]
    kube.kubectl(kube.SHARED, "apply", *flags, input=text)
    hosts = [rule["host"] for rule in objects["Ingress", "paddock"]["spec"]["rules"]]
    assert hosts == ["paddock.test", "*.preview.test"]
    files = objects["ConfigMap", "paddock-policies"]["data"]
    assert set(files) == {"analysis.yaml", "compute.yaml"}
    assert yaml.safe_load(files["compute.yaml"])["kubernetes"] == {"pull_secrets": ["registry"]}
    assert not [kind for kind, _ in objects if kind.startswith("Cluster") or kind == "Secret"]


@pytest.fixture
def team(tmp_path):
    small = {"pool": {"warm": 1}, "limits": {"memory": "256MiB"}, "storage": {"keep": "1h"}}
    daemon = ChartDaemon(
        tmp_path,
        policies={"analysis": None, "compute": None, "large": None, "small": small},
        tenants={"finance": {"policies": ["small"]}},
        state={"keySecret": "saves"},
        tls={"enabled": False},
    )
    kube.apply(daemon.namespace, "Secret", "saves", stringData={"storage.key": "ab" * 32})
    try:
        yield daemon.start()
    finally:
        daemon.close()


def test_an_upgrade_keeps_live_and_sleeping_sessions(team):
    finance = team.client(team.new_key("finance")["key"])
    live, asleep = team.open(finance), team.open(finance, name="notes")
    for session in (live, asleep):
        session.run("import os; answer, pid = 42, os.getpid()")
    sleep(asleep)
    before = team.own_pod()["metadata"]["name"]
    assert not (team.state / "storage.key").exists()

    team.values["policies"]["small"]["limits"]["memory"] = "300MiB"
    team.start()
    assert team.own_pod()["metadata"]["name"] != before
    assert live.printed("print(answer, pid == os.getpid())") == "42 True"
    assert asleep.printed("print(answer)") == "42"
    with team.open(finance) as new:
        assert new.describe()["limits"]["memory_bytes"] == 300 << 20
    live.end()
    asleep.end()
    eventually(lambda: len(team.containers(everything=True)) == 1, "only the warm pod to be left")


def test_a_bad_policy_stops_the_upgrade_and_not_the_daemon(team):
    before = team.own_pod()["metadata"]["name"]
    team.values["policies"]["small"]["limits"]["memroy"] = "1GiB"
    failed = team.upgrade(check=False)
    assert failed.returncode == 1 and "memroy" in failed.stdout + failed.stderr
    assert team.own_pod()["metadata"]["name"] == before and team.is_ready()


def test_a_new_installation_takes_over_what_an_uninstalled_one_left(team):
    session = team.open()
    session.run("answer = 42")
    team.helm("uninstall", "paddock", "--wait")
    eventually(lambda: team.containers(everything=True) == {session.container}, "warm pods to go")
    assert kube.get(team.namespace, "networkpolicies")["items"]
    team.start()
    assert session.printed("print(answer)") == "42"
    with team.open() as new:
        assert new.printed("print(1)") == "1"
