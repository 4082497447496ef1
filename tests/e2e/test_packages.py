"""The two ways for an operator to add a package, neither of which needs a network."""

import os
import re
import shutil
import subprocess
import zipfile

import harness
import pytest

pytestmark = pytest.mark.docker

BUILD_IMAGE = harness.ROOT / "images" / "build-image"


def write_wheel(folder, name, *requirements):
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n"
    metadata += "".join(f"Requires-Dist: {requirement}\n" for requirement in requirements)
    files = {
        f"{name}.py": "TOTAL = 42\n",
        f"{name}-1.0.dist-info/METADATA": metadata,
        f"{name}-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        f"{name}-1.0.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(folder / f"{name}-1.0-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(zipfile.ZipInfo(path), text)  # undated, so that a rerun reuses the image


@pytest.fixture
def wheels(tmp_path):
    folder = tmp_path / "wheels"
    folder.mkdir()
    write_wheel(folder, "ledger")
    return folder


def test_a_wheelhouse_package_installs_and_imports_at_once(start_daemon, wheels):
    policy = harness.policy(python=f"{{wheelhouse: {wheels}}}")
    session = start_daemon(policies={"wheels": policy}).open(policy="wheels")
    assert "can offer only: ledger 1.0" in session.run("import ledger")["error"]["value"]
    installed = session.run("%pip install -q ledger\nimport ledger; print(ledger.TOTAL)")
    assert (installed["stdout"], installed["stderr"]) == ("42\n", "")
    assert "can offer only: ledger 1.0" in session.run("!pip install absent")["stderr"]


@pytest.mark.slow
def test_an_image_with_extra_packages_is_built_once(start_daemon, wheels):
    tag = "paddock/python:test-extra"

    def build():
        guest = harness.BIN.parent / "libexec" / "paddock-guest"
        command = [BUILD_IMAGE, "--wheels", wheels, "--tag", tag, "--guest", guest]
        return subprocess.run(command, capture_output=True, text=True, check=True).stderr

    try:
        assert f"built {tag}" in build()
        assert "up to date" in build()
        daemon = start_daemon(policies={"extra": f"image: {tag}\npool: {{warm: 0}}"})
        reply = daemon.http.post(
            "/api/v1/run", json={"code": "import ledger; print(ledger.TOTAL)", "policy": "extra"}
        )
        assert reply.json()["stdout"] == "42\n"
    finally:
        subprocess.run(["docker", "rmi", tag], capture_output=True)


@pytest.mark.slow
def test_an_image_with_debian_packages(start_daemon, agentctl):
    """It needs Debian's mirror the first time. cron has a setgid program, and starts a service."""
    tag = "paddock/python:test-debian"

    def build(*names):
        options = [word for name in names for word in ("--apt", name)]
        return agentctl("image", "build", "--tag", tag, *options, env=os.environ).stderr

    for name in ("-o", "jq-", "Hello", "?essential"):
        assert f'"{name}" is not a Debian package' in build(f"hello,{name}")
    try:
        assert f"built {tag}" in (said := build("cron, node-ms", "fonts-cantarell")), said
        assert "up to date" in build("fonts-cantarell,node-ms,cron")
        daemon = start_daemon(policies={"extra": f"image: {tag}\npool: {{warm: 0}}"})
        with daemon.open(policy="extra") as session:
            for code in ("require('ms')", "(await import('ms')).default"):
                reply = session.run(f"{code}('7s')", language="javascript")
                assert reply["results"] == [{"text/plain": "7000"}], reply
            assert session.run("stat -c %a /usr/bin/crontab", language="bash")["stdout"] == "755\n"
            fonts = (
                "from matplotlib.font_manager import fontManager as m; print(m.get_font_names())"
            )
            assert "Cantarell" in session.printed(fonts)
    finally:
        subprocess.run(["docker", "rmi", tag], capture_output=True)


def test_markers_are_judged_for_the_images_python(wheels, tmp_path):
    """Only `absent` has no wheel. A host with Python 3.13 would get this right by luck."""
    new, old = 'python_version == "3.13"', 'python_full_version < "3.13.1"'
    write_wheel(wheels, "report", f"ledger; {new}", f"absent; {old}")
    requirements = tmp_path / "team.txt"
    requirements.write_text(f"--no-index\n-f {wheels}\nreport ; {new}\nabsent ; {old}\n")
    # The build itself is slow, and is tested above. This docker shows what it would be given.
    (tmp_path / "docker").write_text(
        f'#!/bin/bash\n[[ $1 == build ]] || exec {shutil.which("docker")} "$@"\n'
        'ls "${!#}/wheels"; exit 1'
    )
    (tmp_path / "docker").chmod(0o755)
    guest = harness.BIN.parent / "libexec" / "paddock-guest"
    said = subprocess.run(
        [BUILD_IMAGE, "--requirements", requirements, "--guest", guest],
        env={**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
    ).stderr
    assert re.findall(r"^(\w+)-1.0-py3", said, re.M) == ["ledger", "report"], said
