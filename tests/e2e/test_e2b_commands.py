"""Commands and terminals, through the stock SDK."""

import hashlib
import struct

import pytest
from e2b import (
    CommandExitException,
    InvalidArgumentException,
    NotFoundException,
    PtySize,
    SandboxException,
    TimeoutException,
)
from e2b_fixtures import access_headers, envelope, messages_of
from harness import eventually


def test_output_exit_code_environment_and_folder(sandbox):
    seen = []
    line = 'echo "$TEAM $OWN $PWD"; python -c "import pandas"; printf "\\xe2" >&2'
    done = sandbox.commands.run(line, envs={"OWN": "é"}, cwd="/tmp", on_stdout=seen.append)
    assert (done.stdout, done.stderr, done.exit_code) == ("finance é /tmp\n", "\ufffd", 0)
    assert seen == [done.stdout] and done.error is None

    with pytest.raises(CommandExitException) as failed:
        sandbox.commands.run("echo no >&2; exit 3")
    assert (failed.value.exit_code, failed.value.stderr) == (3, "no\n")
    with pytest.raises(InvalidArgumentException, match="does not exist"):
        sandbox.commands.run("pwd", cwd="/nowhere")


def test_large_output_arrives_whole(sandbox):
    lines = sandbox.commands.run("seq 1000000").stdout.split()
    assert lines == [str(n) for n in range(1, 1000001)]


def test_a_timeout_kills_the_command(sandbox):
    command = sandbox.commands.run("sleep 600", timeout=1, background=True)
    with pytest.raises(TimeoutException):
        command.wait()
    eventually(lambda: command.pid not in [process.pid for process in sandbox.commands.list()])


def test_a_command_returns_and_its_background_job_lives(sandbox):
    job = "(until [ -e /tmp/go ]; do sleep 0.01; done; seq 100000; touch /tmp/lived; sleep 600) &"
    command = sandbox.commands.run(f"{job} seq 100000", timeout=5, background=True)
    done = command.wait()
    assert (done.exit_code, done.stdout.split()) == (0, [str(n + 1) for n in range(100000)])
    assert command.pid not in [process.pid for process in sandbox.commands.list()]
    sandbox.files.write("/tmp/go", "")
    eventually(lambda: sandbox.files.exists("/tmp/lived"))
    assert command.kill()
    eventually(lambda: not command.kill())


@pytest.mark.parametrize("size", [200_000, 3_000_000])
def test_a_long_here_document(sandbox, size):
    text = 'it\'s $HOME `é` \\ "q"\n' * (size // 20)
    line = f"sha256sum <<'END'\n{text}END\nread -r reply; echo $reply $0; exit 3"
    command = sandbox.commands.run(line, background=True, stdin=True)
    (listed,) = [process for process in sandbox.commands.list() if process.pid == command.pid]
    assert listed.args[-1].startswith("sha256sum") and listed.args[-1].endswith("more bytes]")
    command.send_stdin("typed\n")
    with pytest.raises(CommandExitException) as done:
        command.wait()
    digest = hashlib.sha256(text.encode()).hexdigest()
    assert (done.value.exit_code, done.value.stdout) == (3, f"{digest}  -\ntyped /bin/bash\n")


def test_list_connect_and_kill(sandbox):
    command = sandbox.commands.run("sleep 600", background=True, envs={"A": "1"}, cwd="/tmp")
    command.disconnect()
    (listed,) = [process for process in sandbox.commands.list() if process.pid == command.pid]
    assert (listed.cmd, listed.args[-1]) == ("/bin/bash", "sleep 600")
    assert (listed.envs, listed.cwd) == ({"A": "1"}, "/tmp")

    again = sandbox.commands.connect(command.pid)
    assert again.kill()
    with pytest.raises(CommandExitException) as killed:
        again.wait()
    assert (killed.value.exit_code, killed.value.error) == (-1, "signal: killed")
    assert not sandbox.commands.kill(command.pid)
    with pytest.raises(NotFoundException):
        sandbox.commands.connect(command.pid)


def test_standard_input(sandbox):
    pieces = [bytes([n]) * 700_000 for n in range(6)]
    command = sandbox.commands.run("sha256sum", background=True, stdin=True)
    command.send_stdin("")
    command.send_stdin(b"".join(pieces[:3]))
    sandbox.commands.stream_input(command.pid, iter(pieces[3:]))
    command.close_stdin()
    assert command.wait().stdout.split()[0] == hashlib.sha256(b"".join(pieces)).hexdigest()

    with pytest.raises(NotFoundException):
        sandbox.commands.stream_input(999999, ["x"])
    deaf = sandbox.commands.run("sleep 600", background=True)
    with pytest.raises(SandboxException, match="stdin enabled"):
        deaf.send_stdin("x")
    deaf.kill()


def test_git_over_the_sandbox_s_own_loopback(sandbox):
    sandbox.git.init("/tmp/git/origin", initial_branch="main")
    sandbox.files.write("/tmp/git/origin/a", "kept")
    sandbox.git.add("/tmp/git/origin", all=True)
    sandbox.git.commit("/tmp/git/origin", "First", "Tester", "tester@example.invalid")
    serve = "git daemon --verbose --export-all --base-path=/tmp/git --listen=127.0.0.1"
    server = sandbox.commands.run(serve, background=True)
    next(iter(server))  # it says when it is ready
    sandbox.git.clone("git://127.0.0.1/origin", "/tmp/git/copy")
    assert sandbox.files.read("/tmp/git/copy/a") == "kept"
    server.kill()


def test_a_terminal(sandbox):
    screen = []
    terminal = sandbox.pty.create(PtySize(rows=24, cols=80), envs={"A": "1"}, cwd="/tmp")
    terminal.disconnect()
    terminal = sandbox.pty.connect(terminal.pid)
    sandbox.pty.resize(terminal.pid, PtySize(rows=30, cols=100))
    sandbox.pty.send_stdin(terminal.pid, b"echo $A $PWD $(stty size) $(tput cols)\n")
    sandbox.pty.stream_input(terminal.pid, [b"exit\n"])
    assert terminal.wait(on_pty=screen.append).exit_code == 0
    assert b"1 /tmp 30 100 100\r\n" in b"".join(screen)
    assert sandbox.pty.kill(sandbox.pty.create(PtySize(rows=24, cols=80)).pid)


@pytest.mark.parametrize("call", ["Start", "StreamInput"])
@pytest.mark.parametrize(
    ("body", "message"),
    [
        (envelope({})[:-1], "whole message"),
        (b"\1" + envelope({})[1:], "no compression"),
        (struct.pack(">BI", 0, 1 << 30), "at most 8 MiB"),
        (envelope([]), "JSON object"),
    ],
    ids=["cut", "compressed", "huge", "list"],
)
def test_a_bad_envelope_is_explained(daemon, sandbox, call, body, message):
    headers = {**access_headers(sandbox), "Content-Type": "application/connect+json"}
    response = daemon.client(None).post(f"/process.Process/{call}", content=body, headers=headers)
    (end,) = messages_of(response.content)
    assert message in end["error"]["message"]
