import subprocess

import pytest
import yaml
from chart import ChartDaemon
from e2b_fixtures import e2b_daemon as e2b_daemon
from e2b_fixtures import sandbox as sandbox
from engine_proxy import EngineProxy
from harness import BIN, IMAGE, ON_CLUSTER, SHIPPED, SNAPSHOTS, Daemon, docker, policy
from user import user as user

SMALL_POLICIES = {
    "small": policy(
        "{warm: 1}", limits="{memory: 256MiB, workspace: 32MiB, pids: 64}", storage="{keep: 1h}"
    ),
}


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: left to scripts/test-slow")
    config.addinivalue_line("markers", "docker: needs Docker itself, so is run on no other engine")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The tests of the guest alone start it with Docker, and the proxy is of Docker's socket."""
    for item in items:
        has_proxy = "proxy" in item.fixturenames and item.path.parent.name != "isolated"
        if has_proxy or item.path.name.startswith("test_guest_"):
            item.add_marker(pytest.mark.docker)


@pytest.fixture(scope="session", autouse=True)
def image():
    """A missing Docker or image fails every test; none is skipped."""
    return docker("image", "inspect", "--format", "{{.Id}}", IMAGE).strip()


@pytest.fixture(scope="session")
def daemon(tmp_path_factory):
    """One daemon for all the tests that do it no harm."""
    folder = tmp_path_factory.mktemp("daemon")
    if ON_CLUSTER:
        small = {name: yaml.safe_load(text) for name, text in SMALL_POLICIES.items()}
        shared = ChartDaemon(folder, policies=small, tls={"enabled": False})
    else:
        shared = Daemon(folder, {**SHIPPED, **SMALL_POLICIES}, snapshots=SNAPSHOTS != "off")
    try:
        yield shared.start()
    finally:
        shared.close()


@pytest.fixture
def session(daemon):
    with daemon.open() as opened:
        yield opened


@pytest.fixture
def small(daemon):
    """A session with 256 MiB, a 32 MiB workspace, 64 pids and no preload."""
    with daemon.open(policy="small") as opened:
        yield opened


@pytest.fixture
def start_daemon(tmp_path_factory, request):
    """Starts a private daemon. A policy named "tenants" is tenants.yaml."""

    def start(policies=None, ready=True, **options):
        private = Daemon(tmp_path_factory.mktemp("daemon"), policies or SMALL_POLICIES, **options)
        request.addfinalizer(private.close)
        return private.start(ready)

    return start


@pytest.fixture
def agentctl(daemon, tmp_path):
    """Runs agentctl against the shared daemon, unless `env` says otherwise."""

    def run(*args, cwd=None, env=None, input=None):
        return subprocess.run(
            [BIN / "agentctl", *map(str, args)],
            cwd=cwd or tmp_path,
            env=daemon.env if env is None else env,
            input=input or "",
            capture_output=True,
            text=True,
            timeout=180,
        )

    return run


@pytest.fixture
def proxy():
    """Name it before `start_daemon`, so that it outlives the daemon."""
    running = EngineProxy()
    yield running
    running.close()
