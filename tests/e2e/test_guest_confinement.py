"""The guest refuses to serve in a container that lacks a guard. No test sends any traffic."""

import subprocess

import pytest
from guest import Guest, new_name, run_command

MOUNTS = '--env=PADDOCK_HOST_MOUNTS=["/opt/wheelhouse"]'


@pytest.mark.parametrize(
    ("options", "missing"),
    [
        ({"user": ["--user=0"]}, "a user other than root"),
        ({"capabilities": []}, "dropped capabilities"),
        ({"capabilities": ["--cap-drop=ALL", "--cap-add=CHOWN"]}, "dropped capabilities"),
        ({"privileges": []}, "no-new-privileges"),
        ({"seccomp": ["--security-opt=seccomp=unconfined"]}, "a seccomp profile"),
        ({"root": []}, "a read-only root"),
        ({"mounts": [MOUNTS, "--tmpfs=/opt/wheelhouse"]}, "read-only datasets"),
        ({"network": ["--network=bridge"]}, "a network with only loopback"),
        ({"privileges": [], "root": []}, "no-new-privileges, a read-only root"),
    ],
)
def test_a_missing_guard_is_named_and_nothing_is_served(options, missing):
    command = run_command(new_name(), **options)
    done = subprocess.run(command, input="", capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (1, "")
    assert f"lacks: {missing};" in done.stderr


def test_with_every_guard_it_serves():
    with Guest(mounts=[MOUNTS, "--tmpfs=/opt/wheelhouse:ro"]) as guest:
        assert guest.shell("echo served") == "served"
