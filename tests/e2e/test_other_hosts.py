"""Engines that the tests cannot have, played by a proxy that gives their answers in place of
Docker's; and Docker's contexts, as the real docker command writes and reads them."""

import json
import os
import shlex
import subprocess

import pytest
import yaml
from engine_proxy import REAL_SOCKET
from harness import BIN, ROOT, Daemon, policy, refusal
from user import NOWHERE

pytestmark = pytest.mark.docker

COLD = {"cold": policy()}
PODMAN = {
    "/version": {"Components": [{"Name": "Podman Engine", "Version": "5.4.2"}, {"Name": "Conmon"}]},
    "/info": {"ServerVersion": "5.4.2", "CgroupVersion": "2", "CpuCfsQuota": False},
}
SNAP = {"/info": {"DockerRootDir": "/var/snap/docker/common/var-lib-docker"}}
UNCONFINED = ["name=seccomp,profile=unconfined", "name=cgroupns"]


def run(command, env):
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)


@pytest.fixture
def shell(tmp_path):
    """A user's variables, with Docker settings of their own and no daemon of Paddock's."""
    env = {name: os.environ[name] for name in os.environ if name.endswith(("PATH", "SAN_OPTIONS"))}
    return env | {"HOME": str(tmp_path), "PADDOCK_URL": NOWHERE}


@pytest.fixture
def doctor(tmp_path, shell):
    """What doctor finds about one check, as (status, message) pairs."""

    def findings(check, env, wrapper=(), **keys):
        (tmp_path / "p.yaml").write_text(policy(**keys))
        command = [*wrapper, BIN / "agentctl", "doctor", "--json", "--policies", tmp_path]
        checks = json.loads(run(command, shell | env).stdout)["checks"]
        return [(found["status"], found["message"]) for found in checks if found["check"] == check]

    return findings


@pytest.mark.parametrize(
    ("answers", "name", "advice"),
    [(PODMAN, "Podman", "install Docker Engine"), (SNAP, "snap", "docker.io or docker-ce")],
)
def test_an_unsuitable_engine_is_named(proxy, start_daemon, doctor, shell, answers, name, advice):
    proxy.impersonate(answers)
    daemon = start_daemon(env=proxy.env, ready=False)
    said = refusal(daemon.http.post("/api/v1/sessions"), 503)
    assert name in said and advice in said
    assert not daemon.containers()

    [(status, message)] = doctor("docker", proxy.env)
    assert status == "failed" and name in message and advice in message

    proxy.failing = "/images"
    built = run([BIN / "agentctl", "image", "build", "--base", "absent"], shell | proxy.env)
    assert name in built.stderr and advice in built.stderr


def test_an_old_podman_is_not_called_an_old_docker(proxy, doctor):
    proxy.impersonate({"/version": PODMAN["/version"] | {"ApiVersion": "1.40"}})
    assert "Podman" in doctor("docker", proxy.env)[0][1]


@pytest.mark.parametrize(
    ("options", "asked"),
    [
        (UNCONFINED, ["no-new-privileges", "seccomp=builtin"]),
        (["name=seccomp,profile=/etc/docker/strict.json"], ["no-new-privileges"]),
    ],
)
def test_seccomp_is_asked_for_where_it_is_off_by_default(proxy, start_daemon, options, asked):
    proxy.impersonate({"/info": {"ServerVersion": "27.4.0", "SecurityOptions": options}})
    proxy.failing = "/containers/create"  # the real engine may be older than it claims here
    start_daemon(COLD, env=proxy.env, ready=False).http.post("/api/v1/sessions")
    assert proxy.created[0]["HostConfig"]["SecurityOpt"] == asked


def test_doctor_explains_datasets_under_selinux(proxy, doctor):
    keys = {"datasets": "[{host: /srv/sales, at: /data}]", "python": "{wheelhouse: /srv/wheels}"}
    proxy.impersonate({"/info": {"SecurityOptions": ["name=seccomp,profile=builtin"]}})
    assert not doctor("selinux", proxy.env, **keys)
    proxy.impersonate({"/info": {"SecurityOptions": ["name=seccomp", "name=selinux"]}})
    notes = [message for _, message in doctor("selinux", proxy.env, **keys)]
    assert sorted(note.partition("container_file_t ")[2] for note in notes) == [
        "'/srv/sales'",
        "'/srv/wheels'",
    ]


def test_the_selinux_command_survives_a_quote_in_a_path(proxy, doctor):
    proxy.impersonate({"/info": {"SecurityOptions": ["name=seccomp", "name=selinux"]}})
    [(_, note)] = doctor("selinux", proxy.env, datasets="""[{host: "/srv/o'b's x", at: /data}]""")
    assert shlex.split(note.partition("container_file_t ")[2]) == ["/srv/o'b's x"]


def test_a_socket_denied_to_its_owner_is_not_blamed_on_the_group(proxy, doctor):
    os.chmod(proxy.path, 0)  # gives the EACCES that SELinux does
    powerless = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    [(status, message)] = doctor("docker", proxy.env, powerless)
    assert status == "failed" and "label=disable" in message and "docker group" not in message


def test_every_compose_service_can_use_its_mounts_under_selinux():
    services = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
    assert all("label=disable" in service["security_opt"] for service in services.values())


@pytest.fixture
def contexts(proxy, shell, tmp_path):
    """The chosen context is the proxy's. `direct` is the engine's, and `remote` has no socket."""
    shell["DOCKER_CONFIG"] = str(tmp_path / "docker")
    hosts = {
        "desktop-linux": f"unix://{proxy.path}",
        "direct": f"unix://{REAL_SOCKET}",
        "remote": "tcp://127.0.0.1:9",
    }
    for name, host in hosts.items():
        run(["docker", "context", "create", name, "--docker", f"host={host}"], shell)
    assert run(["docker", "context", "use", "desktop-linux"], shell).returncode == 0
    return shell


@pytest.mark.parametrize(
    ("env", "through_proxy"),
    [
        ({}, True),
        ({"DOCKER_HOST": "", "DOCKER_CONTEXT": ""}, True),
        ({"DOCKER_CONTEXT": "direct"}, False),
        ({"DOCKER_HOST": f"unix://{REAL_SOCKET}"}, False),
    ],
)
def test_doctor_asks_the_engine_that_docker_does(proxy, contexts, doctor, env, through_proxy):
    run(["docker", "version"], contexts | env)
    assert bool(proxy.requests) == through_proxy
    proxy.requests.clear()
    assert doctor("image", env)[0][0] == "ok"
    assert bool(proxy.requests) == through_proxy


def test_the_image_is_built_and_sought_in_the_contexts_engine(proxy, contexts, start_daemon):
    env = {"DOCKER_CONFIG": contexts["DOCKER_CONFIG"], "DOCKER_HOST": "", "DOCKER_CONTEXT": ""}
    assert start_daemon(COLD, env=env).open().printed("print(1)") == "1"
    assert proxy.created
    proxy.failing = "/images"
    run([BIN / "agentctl", "image", "build", "--base", "absent"], contexts)
    assert any("/images/absent/json" in request for request in proxy.requests)


@pytest.mark.parametrize(
    ("name", "advice"), [("remote", "DOCKER_CONTEXT=default"), ("gone", "docker context use")]
)
def test_a_context_that_cannot_serve_is_named(contexts, doctor, tmp_path, name, advice):
    env = {"DOCKER_CONTEXT": name}
    [(status, message)] = doctor("docker", env)
    assert status == "failed" and f'"{name}"' in message and advice in message
    assert message in run(Daemon(tmp_path, COLD).command(), contexts | env).stderr
