"""agentctl against a daemon whose certificate comes from a private authority."""

import ssl
import subprocess

from harness import policy


def make_certificate(folder, name, *options):
    certificate, key = folder / f"{name}.pem", folder / f"{name}.key"
    request = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
    ]
    outputs = ["-subj", f"/CN={name}", "-out", certificate, "-keyout", key]
    subprocess.run([*request, *outputs, *options], check=True, capture_output=True)
    return certificate, key


def test_login_stores_the_authority_and_trusts_no_other(start_daemon, agentctl, tmp_path):
    usage = ["-addext", "keyUsage=keyCertSign"]
    authority, signing_key = make_certificate(tmp_path, "authority", *usage)
    stranger, _ = make_certificate(tmp_path, "stranger", *usage)
    signed = ["-CA", authority, "-CAkey", signing_key, "-addext", "subjectAltName=IP:127.0.0.1"]
    certificate, key = make_certificate(tmp_path, "server", *signed)
    daemon = start_daemon(
        {"plain": policy()},
        args=["--tls-cert", certificate, "--tls-key", key],
        verify=ssl.create_default_context(cafile=authority),
    )
    env = {name: value for name, value in daemon.env.items() if not name.startswith("PADDOCK_")}

    def login(url, *options):
        return agentctl("login", url, *options, env=env, input=daemon.key + "\n")

    for refused in (
        login(daemon.url),
        login(daemon.url, "--ca", stranger),
        login(daemon.url.replace("127.0.0.1", "localhost"), "--ca", authority),
    ):
        assert refused.returncode != 0 and "certificate" in refused.stderr
    assert not list(daemon.folder.glob("client/**/login.json"))

    accepted = login(daemon.url, "--ca", authority)
    assert accepted.returncode == 0, accepted.stderr
    authority.unlink()
    ran = agentctl("run", "-c", "print(6 * 7)", env=env)
    assert (ran.returncode, ran.stdout) == (0, "42\n"), ran.stderr
