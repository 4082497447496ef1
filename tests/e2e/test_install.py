"""Paddock installed under a prefix, away from the checkout."""

import re
import subprocess
from pathlib import Path

import harness
import pytest
import yaml
from harness import BIN, ROOT, Daemon, docker

pytestmark = pytest.mark.docker


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=280, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a prefix")
    run("cmake", "--install", BIN.parent, "--prefix", folder)
    return folder


@pytest.fixture
def own_tag(prefix):
    tag = "paddock-test/installed:1"
    yield tag
    docker("rmi", tag, check=False)


def test_an_installation_builds_its_image_and_draws_a_chart(prefix, own_tag, tmp_path, monkeypatch):
    agentctl, examples = prefix / "bin/agentctl", prefix / "share/doc/paddock/examples"
    run(agentctl, "image", "build", "--tag", own_tag, cwd=tmp_path)
    shipped = (prefix / "share/paddock/policies/analysis.yaml").read_text()
    analysis = shipped.replace(harness.IMAGE, own_tag).replace("warm: 4", "warm: 0")
    monkeypatch.setattr(harness, "BIN", prefix / "bin")
    daemon = Daemon(tmp_path / "daemon", {"analysis": analysis})
    try:
        job = ["run", "--upload", examples / "data/sales.csv", examples / "analysis.py"]
        assert "grew most" in run(agentctl, *job, cwd=tmp_path, env=daemon.start().env)
    finally:
        daemon.close()
    (chart,) = (tmp_path / "images").iterdir()
    assert chart.read_bytes().startswith(b"\x89PNG")


def test_nothing_is_installed_outside_the_prefix(prefix):
    installed = (BIN.parent / "install_manifest.txt").read_text().splitlines()
    assert all(Path(path).is_relative_to(prefix) for path in installed)
    assert (prefix / "share/man/man1/agentctl.1").read_text().startswith(".TH")
    completion = prefix / "share/bash-completion/completions/agentctl"
    assert "agentctl" in run("bash", "-c", 'source "$0" && complete -p agentctl', completion)


def test_the_manual_has_the_daemon_s_options_and_defaults(prefix):
    def options(entries):
        entry = r'(--[a-z-]+)(?: "? ?([A-Z:]+\b))?"?\s+(?:.*?\((.*)\))?'
        return [re.match(entry, " ".join(text.split())).groups() for text in entries]

    listed = run(prefix / "bin/paddockd", "--help").split("Options:\n  ")[1].split("\n\n")[0]
    manual = (prefix / "share/man/man8/paddockd.8").read_text().replace("\\-", "-")
    section = manual.split(".SH OPTIONS")[1].split(".SH ")[0]
    described = options(re.split(r"\.TP\n\.BI? ", section)[1:])
    assert described == options(re.split(r"\n  (?=--)", listed))
    assert ("--listen", "HOST:PORT", "127.0.0.1:7410") in described


def test_compose_publishes_only_on_loopback_by_default():
    services = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert [re.sub(r"\$\{\w+:-(.*?)\}", r"\1", port) for port in ports] == ["127.0.0.1:7410:7410"]


@pytest.mark.parametrize(
    ("previews", "url", "added"),
    [
        ("", "", "--allow-plain-http"),
        ("127.0.0.1:8000", "", "--allow-plain-http --preview-url http://localhost:8000 LISTEN"),
        ("0.0.0.0:443", "https://p.example.com", "--preview-url https://p.example.com LISTEN"),
    ],
)
def test_compose_allows_plain_http_only_if_previews_are_on_loopback_too(
    tmp_path, previews, url, added
):
    (tmp_path / "paddockd").symlink_to("/bin/echo")
    env = {"PATH": str(tmp_path), "PADDOCK_PUBLISH": "127.0.0.1:7410"}
    env |= {"PADDOCK_PREVIEW_PUBLISH": previews, "PADDOCK_PREVIEW_URL": url}
    words = subprocess.check_output(ROOT / "packaging/paddockd-in-compose", env=env, text=True)
    assert words.endswith(f":7410 {added.replace('LISTEN', '--preview-listen 0.0.0.0:7411')}\n")
