"""Throw-away database servers at world.ADDRESS, from the packages that scripts/test unpacks.

Each has the database NAME with the table `sales`, which USER can read and write with PASSWORD.
"""

import contextlib
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness import ROOT, eventually
from world import ADDRESS

NAME, USER, PASSWORD = "shop", "analyst", "open-sesame"
SALES = [("north", "tea", 120), ("north", "coffee", 80), ("south", "tea", 45), ("west", "tea", 310)]
FILL = (
    "CREATE TABLE sales (region varchar(20), product varchar(20), amount integer);\n"
    f"INSERT INTO sales VALUES {', '.join(map(repr, SALES))};\n"
)
# Neither server will run as root, and under a mapped root there is no other user to become.
AS_NOBODY = ["unshare", "--map-user=65534", "--map-group=65534"]


def _program(server: str, name: str) -> Path:
    found = next((ROOT / "build" / "tools" / server).glob(f"**/*bin/{name}"), shutil.which(name))
    assert found, f"{name} is missing; run scripts/test"
    return Path(found).resolve()


def _free_port() -> int:
    with socket.create_server((ADDRESS, 0)) as probe:
        return int(probe.getsockname()[1])


def _run(*command: object, script: str = "") -> None:
    done = subprocess.run(
        [*AS_NOBODY, *map(str, command)], input=script, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


@contextlib.contextmanager
def _serving(command: Sequence[object], log: Path, ready: str, stop: int) -> Iterator[None]:
    with log.open("wb") as output:
        server = subprocess.Popen([*AS_NOBODY, *map(str, command)], stdout=output, stderr=output)
    try:
        eventually(lambda: server.poll() is not None or ready in log.read_text(), "the database")
        assert server.poll() is None, log.read_text()
        yield
    finally:
        server.send_signal(stop)
        server.wait()


@contextlib.contextmanager
def postgres(certificate: tuple[Path, Path] | None = None) -> Iterator[int]:
    """Yields its port. With one of World.certificate(), it also offers TLS."""
    programs, port = _program("postgres", "initdb").parent, _free_port()
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "data")
        _run(programs / "initdb", data, "--no-sync", "--no-locale", "--encoding=UTF8")
        (data / "pg_hba.conf").write_text("host all all all scram-sha-256\n")
        server = [programs / "postgres", "-D", data, "--fsync=off", "--jit=off"]
        alone = [server[0], "--single", *server[1:], "--exit_on_error=on"]
        create = (
            f"CREATE USER {USER} PASSWORD '{PASSWORD}';\nCREATE DATABASE {NAME} OWNER {USER};\n"
        )
        _run(*alone, "postgres", script=create)
        _run(*alone, NAME, script=f"{FILL}ALTER TABLE sales OWNER TO {USER};\n")
        server += ["-h", ADDRESS, "-p", port, "--unix_socket_directories="]
        if certificate:
            server += [
                "-l",
                f"--ssl_cert_file={certificate[0]}",
                f"--ssl_key_file={certificate[1]}",
            ]
        with _serving(server, Path(folder, "log"), "ready to accept connections", signal.SIGQUIT):
            yield port


@contextlib.contextmanager
def mariadb() -> Iterator[int]:
    """Yields its port."""
    program, port = _program("mariadb", "mariadbd"), _free_port()
    base = program.parents[1]
    tables = next(base.glob("share/m*/m*_system_tables.sql")).read_text()
    with tempfile.TemporaryDirectory() as folder:
        data, setup = Path(folder, "data"), Path(folder, "setup.sql")
        data.mkdir()
        server = [program, "--no-defaults", f"--basedir={base}", f"--datadir={data}"]
        server += ["--innodb-log-file-size=4M", "--innodb-buffer-pool-size=16M"]
        _run(*server, "--bootstrap", script=f"CREATE DATABASE mysql;\nUSE mysql;\n{tables}")
        setup.write_text(
            f"CREATE DATABASE {NAME};\nUSE {NAME};\n{FILL}"
            f"GRANT ALL ON {NAME}.* TO {USER} IDENTIFIED BY '{PASSWORD}';\n"
        )
        server += [f"--bind-address={ADDRESS}", f"--port={port}", "--skip-name-resolve"]
        server += [f"--socket={folder}/socket", f"--init-file={setup}"]
        with _serving(server, Path(folder, "log"), "ready for connections", signal.SIGKILL):
            yield port
