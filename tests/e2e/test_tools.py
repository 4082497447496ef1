"""How scripts/test gets its tools on each release, against a stand-in for apt and Playwright."""

import os
import subprocess

import pytest
from harness import ROOT

# Nothing is installed, and `offered` has a package for each folder in it.
STAND_INS = """
os_release=os-release
as_root() { "$@"; }
sudo() { :; }
env() { shift; "$@"; }
dpkg-query() { :; }
need_test_venv() { :; }
need_dify_client() { :; }
need_index_wheels() { :; }
apt-cache() {
    case $1/$2 in
    depends/postgresql) echo "  Depends: postgresql-17" ;;
    depends/*) printf '  Depends: %s\\n' libserver1 server-common ;;
    *) if [[ -d $HOME/offered/$2 ]]; then echo "  Candidate: 1.0"; fi ;;
    esac
}
apt-get() {
    case $1 in
    install) echo "${@:2}" ;;
    download) dpkg-deb --build "$HOME/offered/$3" "$3_1.0_all.deb" ;;
    esac >>"$HOME/installed"
}
"""
PROMETHEUS, PROMTOOL = "usr/bin/prometheus", "usr/bin/promtool"
SERVERS = {
    "nginx": ["usr/sbin/nginx"],
    "postgresql-17": ["usr/bin/initdb"],
    "mariadb-server-core": ["usr/sbin/mariadbd"],
}


def write_program(path, script=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def offer(folder, package, *programs):
    for program in programs:
        write_program(folder / "offered" / package / program)
    (folder / "offered" / package / "DEBIAN").mkdir(mode=0o755)
    (folder / "offered" / package / "DEBIAN/control").write_text(
        f"Package: {package}\nVersion: 1.0\nArchitecture: all\nMaintainer: -\nDescription: -\n"
    )


@pytest.mark.parametrize(
    ("release", "packages", "has_own_chromium"),
    [
        ("ID=debian", {"prometheus": [PROMETHEUS, PROMTOOL]}, True),
        ("ID=debian", {"prometheus": [PROMETHEUS], "promtool": [PROMTOOL]}, True),
        ("ID=ubuntu\nID_LIKE=debian", {"prometheus": [PROMETHEUS, PROMTOOL]}, False),
    ],
    ids=["debian-12", "debian-13", "ubuntu"],
)
def test_each_tool_comes_from_where_the_release_has_it(
    tmp_path, release, packages, has_own_chromium
):
    (tmp_path / "os-release").write_text(f"{release}\n")
    for package, programs in {**packages, **SERVERS}.items():
        offer(tmp_path, package, *programs)
    write_program(tmp_path / "build/venv/bin/playwright", 'cp "$0" "$HOME/chrome"')
    write_program(tmp_path / "build/venv/bin/python", 'echo "$HOME/chrome"')

    script = f"source {ROOT}/scripts/lib/packages.sh\n{STAND_INS}\nneed_test_packages"
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    subprocess.run(["bash", "-euo", "pipefail", "-c", script], cwd=tmp_path, env=env, check=True)

    installed = (tmp_path / "installed").read_text().split()
    tools = {path.name for path in (tmp_path / "build/tools").iterdir() if path.exists()}
    assert ("chromium" in installed) == has_own_chromium
    assert tools - {"chromium"} == {"mariadb", "nginx", "postgres", "promtool"}
    assert ("chromium" in tools) != has_own_chromium and "libserver1" in installed
    assert not {*SERVERS, "prometheus", "server-common"} & set(installed), (
        "their packages start servers"
    )
