import json
import subprocess

import pytest
from harness import ON_CLUSTER
from world import World


@pytest.fixture(scope="session", autouse=True)
def no_route_out():
    def listed(*what):
        return json.loads(subprocess.check_output(["ip", "-json", *what], text=True) or "[]")

    if ON_CLUSTER:
        assert all(route["dst"].startswith("10.213.") for route in listed("route"))
        return
    is_sealed = [link["ifname"] for link in listed("link", "show", "up")] == ["lo"]
    assert is_sealed and not listed("route"), "run these tests under scripts/isolated"


@pytest.fixture(scope="session")
def world(no_route_out, tmp_path_factory):
    made = World(tmp_path_factory.mktemp("world"))
    yield made
    made.close()
