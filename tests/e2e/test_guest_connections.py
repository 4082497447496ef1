"""Connecting to a guest by `docker exec`, which a cell must not be able to imitate."""

import os
import subprocess

import pytest
from guest import Channel, Guest, new_name, run_command
from harness import PLACES, docker, eventually

CONNECT = "/opt/paddock/bin/connect"
PRELUDE = r"""
import ctypes, errno, os, signal, socket, struct, subprocess, time
ADDRESS = b'\0paddock-guest'.ljust(108, b'\0')

def dial():
    line = socket.socket(socket.AF_UNIX)
    line.connect(ADDRESS)
    return line

def outcome(line):
    return 'challenged' if line.recv(16) else 'refused'

def orphaned(action):
    reader, writer = os.pipe()
    if os.fork() == 0:
        os.setsid()
        parent = os.getpid()
        if os.fork() == 0:
            while os.getppid() == parent: time.sleep(0.01)
            os.write(writer, action().encode())
        os._exit(0)
    os.close(writer)
    return os.read(reader, 4096).decode()

def failure(action):
    try:
        action()
    except OSError as error:
        return errno.errorcode[error.errno]

def send_lingering(open_line, held=[]):
    # Its receiver is left with the last copy of a socket that takes an hour to close.
    server = socket.create_server(('127.0.0.1', 0))
    stuck = socket.create_connection(server.getsockname())
    held.append(server.accept())
    stuck.setblocking(False)
    while not failure(lambda: stuck.send(bytes(65536))): pass
    stuck.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack('ii', 1, 3600))
    line = open_line()
    failure(lambda: socket.send_fds(line, [b'x'], [stuck.fileno()]))
    signal.signal(signal.SIGALRM, lambda *_: None)  # in case ours turns out to be the last
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    stuck.close()
    signal.setitimer(signal.ITIMER_REAL, 0)
"""


def exec_command(container, *argv):
    return ["docker", "exec", "--interactive", container, *argv]


@pytest.fixture
def connect(request):
    def connected(container):
        channel = Channel(exec_command(container, CONNECT))
        request.addfinalizer(channel.close)
        return channel.hello()

    return connected


@pytest.fixture(scope="module")
def container():
    with Guest() as guest:
        guest.printed(PRELUDE)
        yield guest.container


@pytest.fixture
def channel(container, connect):
    return connect(container)


def test_a_new_connection_replaces_the_last_and_a_cell_runs_on(connect):
    with Guest() as attached:
        waits = "import os, time\nprint('began')\nwhile not os.path.exists('go'): time.sleep(0.01)"
        cell = attached.start_cell(waits, cell="long")
        upload = attached.open("file.write", path="half").write(b"half")
        attached.until(lambda: cell.output and upload.events)
        first = connect(attached.container)
        assert first.shell("ls -A").split() == [*PLACES, "data"]

        first.process.stdin.write(b"\xa7\x02torn")
        first.process.stdin.flush()
        second = connect(attached.container)
        assert first.process.wait(60) == 0
        second.process.stdin.close()
        assert second.process.wait(60) == 0

        third = connect(attached.container)
        followed = third.open("cell.follow", cell="long")
        third.shell("touch go")
        assert (followed.wait()["status"], followed.output) == ("ok", b"began\n")


@pytest.mark.parametrize("flags", [[], ["--interactive"]], ids=["no input", "input that ends"])
def test_a_guest_outlives_its_connections_but_not_its_lease(connect, request, flags):
    name = new_name()
    request.addfinalizer(lambda: docker("rm", "--force", name, check=False))
    guest = subprocess.Popen(run_command(name, input=flags), stdin=subprocess.DEVNULL)
    eventually(lambda: "true" in docker("inspect", "-f", "{{.State.Running}}", name, check=False))
    channel = connect(name).lease()
    assert channel.printed("print(6 * 7)") == "42"
    channel.lease(expires_in_ms=1).process.stdin.close()
    assert guest.wait(60) == 0


def test_the_relay_carries_bulk_both_ways_and_outlasts_a_pause_and_a_clearing_up(channel):
    data = os.urandom(8 << 20)
    assert channel.open("file.write", path="big").write(data).end().wait()["size"] == len(data)
    assert channel.ask("pause") == {}
    download = channel.open("file.read", path="big")
    assert download.wait() == {} and download.output == data
    assert channel.ask("resume") == {}
    killer = channel.open("command.start", argv=["sh", "-c", "kill -9 $PPID; sleep 99"])
    assert killer.wait()["signal"] == 9
    assert channel.shell("rm big; echo still here") == "still here"


@pytest.mark.parametrize("way", ["outcome(dial())", "orphaned(lambda: outcome(dial()))"])
def test_a_cell_cannot_connect(channel, way):
    assert channel.printed(f"print({way})") == "refused"


def test_a_cell_cannot_connect_through_the_relay(channel):
    refusal = channel.printed(f"print(orphaned(lambda: subprocess.getoutput('{CONNECT}')))")
    assert "only a process that the engine started" in refusal


def test_a_caller_that_ends_at_once_leaves_its_socket_unaccepted(channel):
    code = """
outcomes = set()
for _ in range(200):
    line = socket.socket(socket.AF_UNIX)
    if (child := os.fork()) == 0:
        line.connect(ADDRESS)
        os._exit(0)
    os.waitpid(child, 0)
    outcomes.add(outcome(line))
print(outcomes)
"""
    assert channel.printed(code) == "{'refused'}"


@pytest.mark.parametrize(
    "answer",
    ["line.send(bytes(16))", "os.wait() if os.fork() else os._exit(line.send(challenge))"],
    ids=["wrong bytes", "another process"],
)
def test_only_the_outside_caller_itself_can_answer_the_challenge(container, channel, answer):
    code = f"{PRELUDE}\nline = dial()\nchallenge = line.recv(16)\n{answer}\n"
    code += "print(len(challenge), failure(lambda: line.recv(1)))"
    assert docker("exec", container, "python", "-c", code) == "16 ECONNRESET\n"
    assert channel.ask("ping") == {}


def test_a_cell_cannot_take_the_address(container, channel, connect):
    code = """
kinds = socket.SOCK_SEQPACKET, socket.SOCK_DGRAM
others = [socket.socket(socket.AF_UNIX, kind) for kind in kinds]
for other in others: other.bind(ADDRESS)
others[0].listen()
print(failure(lambda: socket.socket(socket.AF_UNIX).bind(ADDRESS)))
"""
    assert channel.printed(code) == "EADDRINUSE"
    assert connect(container).ask("status")["leased"]


def test_the_relay_tells_nothing_to_a_listener_that_is_not_the_guest():
    code = f"""{PRELUDE}
if os.fork():
    os._exit(os.wait()[1])
listener = socket.socket(socket.AF_UNIX)
listener.bind(ADDRESS)
listener.listen()
socket.setdefaulttimeout(30)
subprocess.Popen('{CONNECT}')
print(listener.accept()[0].recv(16))
"""
    command = [*run_command(new_name(), entry=["--entrypoint=python"]), "-c", code]
    done = subprocess.run(command, input="secret", capture_output=True, text=True, timeout=120)
    assert done.stdout == "b''\n" and "not PID 1" in done.stderr


def test_a_cell_cannot_look_into_the_relay(channel):
    code = """
relay = int(subprocess.getoutput('pgrep --newest --exact connect'))
libc = ctypes.CDLL(None, use_errno=True)
for name in ('fd/0', 'fd/1', 'mem'):
    print(failure(lambda: open(f'/proc/{relay}/{name}', 'r+b', 0)))
print(libc.ptrace(16, relay, 0, 0), libc.syscall(438, os.pidfd_open(relay), 0, 0))  # pidfd_getfd
"""
    assert channel.printed(code).split() == ["EACCES", "EACCES", "EACCES", "-1", "-1"]


def test_a_relay_that_could_be_looked_into_refuses_to_run(container, channel):
    channel.shell("cp /opt/paddock/bin/guest /tmp/connect")
    command = exec_command(container, "/tmp/connect")
    done = subprocess.run(command, input="", capture_output=True, text=True, timeout=120)
    assert done.returncode == 1 and "could open this process's descriptors" in done.stderr


HINDRANCES = {
    "silent callers": "held = [dial() for _ in range(1000)]",
    "a flood": """
for _ in range(3):
    if os.fork() == 0:
        while True: failure(dial)
""",
    "descriptors in flight": """
pair = socket.socketpair()
while not failure(lambda: socket.send_fds(pair[0], [b'x'], [0] * 250)): pass
""",
    "lingering sockets": """
for _ in range(20): send_lingering(lambda: [dial() for _ in range(60)][-1])
""",
}


@pytest.mark.parametrize("hindrance", HINDRANCES)
def test_a_cell_cannot_hold_the_listener_up(connect, hindrance):
    # Its own uid, so that it uses up no limit that other tests' sandboxes share.
    with Guest(user=["--user=61001"], workspace=["--tmpfs=/home/user:uid=61001"]) as attached:
        attached.printed(PRELUDE + HINDRANCES[hindrance])
        assert connect(attached.container).shell("echo served") == "served"


def test_a_cell_cannot_hold_the_guest_up_through_its_kernel_s_socket(channel):
    code = """
control = socket.socket(fileno=os.dup(200))
def behind_a_long_result():
    control.sendall(struct.pack('<cI', b'D', 1_100_001) + bytes(1_100_000))  # over the limit
    return control
for _ in range(20):
    send_lingering(behind_a_long_result)
    assert os.read(200, 5) == b'A' + bytes(4)
"""
    assert channel.start_cell(code).wait()["status"] == "ok"
