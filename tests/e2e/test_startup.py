"""What paddockd says when it cannot start, or cannot serve a policy."""

import sqlite3
import ssl
import stat
import subprocess
from contextlib import closing

import pytest
from harness import Daemon, eventually, policy, refusal

COLD = {"cold": policy()}


def complaint(daemon, *args):
    """The one line with which the daemon refuses to start."""
    done = subprocess.run(
        [*daemon.command(), *args],
        env=daemon.daemon_env,
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert done.returncode in (1, 2), done.stderr
    (line,) = done.stderr.splitlines()
    return line


def test_the_state_is_private_and_the_key_lasts(start_daemon):
    daemon = start_daemon(COLD)
    first = daemon.key
    assert len(first) == 44 and first.startswith("pdk_")
    assert {stat.S_IMODE(path.stat().st_mode) for path in daemon.state.iterdir()} == {0o600}
    daemon.stop()
    assert daemon.start().key == first
    assert first[4:] not in daemon.log


@pytest.mark.docker
def test_no_docker(tmp_path):
    daemon = Daemon(tmp_path, COLD, env={"DOCKER_HOST": f"unix://{tmp_path}/none.sock"})
    assert "Docker is not running" in (line := complaint(daemon)) and "DOCKER_HOST" in line
    daemon.daemon_env["DOCKER_HOST"] = "tcp://127.0.0.1:9"
    assert "unix socket" in complaint(daemon)


def test_a_busy_port_and_a_shared_state_folder(start_daemon, tmp_path):
    running = start_daemon(COLD)
    busy = complaint(Daemon(tmp_path, COLD), "--listen", running.listen)
    assert "already in use" in busy and "--listen" in busy
    assert "another paddockd is using" in complaint(running, "--listen", "127.0.0.1:0")


@pytest.mark.parametrize(
    ("args", "named"),
    [
        (["--listen", "0.0.0.0:0"], "--allow-plain-http"),
        (["--listen", "7410"], "HOST:PORT"),
        (["--polcies", "x"], "did you mean --policies?"),
        (["--overcommit", "lots"], "a number"),
        (["--tls-cert", "x"], "--tls-key"),
    ],
)
def test_a_bad_flag(tmp_path, args, named):
    assert named in complaint(Daemon(tmp_path, COLD), *args)


def test_a_bad_policy(tmp_path):
    line = complaint(Daemon(tmp_path, {"typo": policy(limits="\n  cpus: 1\n  memory: 2Gi")}))
    assert line.endswith('typo.yaml:5: memory cannot be "2Gi"; did you mean "2GiB"?')


def test_a_damaged_or_newer_database_is_refused_and_left_alone(start_daemon):
    daemon = start_daemon(COLD)
    assert daemon.label
    daemon.stop()
    database = daemon.state / "paddock.db"
    with closing(sqlite3.connect(database)) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (5,)
        connection.execute("PRAGMA user_version = 99")
    assert "format version 99" in complaint(daemon)
    sound = database.read_bytes()
    for damaged in (b"not a database" * 999, sound[:4096] + b"\xff" * (len(sound) - 4096)):
        database.write_bytes(damaged)
        assert "damaged" in (line := complaint(daemon)) and "backup" in line
        assert database.read_bytes() == damaged


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"image": "paddock/absent:1"}, "agentctl image build"),
        ({"runtime": "absent"}, "no runtime"),
    ],
)
def test_a_policy_that_the_engine_cannot_run(start_daemon, keys, named):
    daemon = start_daemon({"wrong": policy("{warm: 1}", **keys)}, ready=False)
    assert named in refusal(daemon.http.post("/api/v1/sessions"), 503)
    assert named in refusal(daemon.http.get("/readyz"), 503)


def test_a_limit_that_the_engine_cannot_enforce_is_never_dropped(proxy, start_daemon):
    proxy.rewrite = lambda reply: reply.replace(b'"PidsLimit":true', b'"PidsLimit":null')
    daemon = start_daemon(env=proxy.env, ready=False)
    assert "cannot enforce process limits" in refusal(daemon.http.post("/api/v1/sessions"), 503)
    assert not daemon.containers()


def test_a_sandbox_that_cannot_start_is_retried_ever_more_slowly(proxy, start_daemon):
    missing = "[{host: /no/such/folder, at: /data}]"
    daemon = start_daemon(
        {"bad": policy("{warm: 4}", datasets=missing)}, env=proxy.env, ready=False
    )
    assert "/no/such/folder" in refusal(daemon.http.post("/api/v1/sessions"), 503)
    for _ in range(100):
        assert daemon.http.post("/api/v1/sessions").status_code == 503
    assert sum("/containers/create" in request for request in proxy.requests) < 10
    eventually(lambda: not daemon.containers(), "the failed containers to go")


def test_tls(start_daemon, tmp_path):
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run([*request.split(), *names], check=True, capture_output=True)
    trust = ssl.create_default_context(cafile=certificate)
    daemon = start_daemon(COLD, args=["--tls-cert", certificate, "--tls-key", key], verify=trust)
    assert daemon.url.startswith("https://")
    session, data = daemon.open(), bytes(range(256)) * 20000
    session.put("a", data)
    assert (session.get("a"), session.printed("print(1)")) == (data, "1")
    swapped = ["--tls-cert", key, "--tls-key", certificate]
    (tmp_path / "other").mkdir()
    refused = subprocess.run(
        Daemon(tmp_path / "other", COLD, args=swapped).command(), capture_output=True, text=True
    )
    assert refused.returncode == 1 and "PEM files that belong together" in refused.stderr
