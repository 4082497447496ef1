"""The two ways for an operator to add a package, neither of which needs a network."""

import subprocess
import zipfile

import harness
import pytest

BUILD_IMAGE = harness.ROOT / "images" / "build-image"


@pytest.fixture
def wheels(tmp_path):
    folder = tmp_path / "wheels"
    folder.mkdir()
    files = {
        "ledger.py": "TOTAL = 42\n",
        "ledger-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: ledger\nVersion: 1.0\n",
        "ledger-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        "ledger-1.0.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(folder / "ledger-1.0-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(zipfile.ZipInfo(name), text)  # undated, so that a rerun reuses the image
    return folder


def test_a_wheelhouse_package_installs_and_imports_at_once(start_daemon, wheels):
    policy = f"image: paddock/python:3.13\npool: {{warm: 0}}\npython: {{wheelhouse: {wheels}}}"
    session = start_daemon(policies={"wheels": policy}).open(policy="wheels")
    assert "can offer only: ledger 1.0" in session.run("import ledger")["error"]["value"]
    installed = session.run("%pip install -q ledger\nimport ledger; print(ledger.TOTAL)")
    assert (installed["stdout"], installed["stderr"]) == ("42\n", "")
    assert "can offer only: ledger 1.0" in session.run("!pip install absent")["stderr"]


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
