"""The guest's own "no network", in a container that has one. That network is the test's, has no
route out, and holds only the test's containers."""

import json
import subprocess
from pathlib import Path

import pytest
from guest import new_name, run_command
from harness import docker, eventually
from pod import Pod, lacking

PORT, PROXY_PORT = 8000, 3128
PROBES = Path(__file__).parents[2] / "cli/doctor/probes.py"
PRELUDE = r"""
import ctypes, errno, os, signal, socket, struct, subprocess, threading
from socket import *
import socket
libc = ctypes.CDLL(None, use_errno=True)

def failure(action, *arguments):
    try:
        action(*arguments)
    except OSError as error:
        return errno.errorcode.get(error.errno, type(error).__name__)

def device(link):
    return link.getsockopt(SOL_SOCKET, SO_BINDTODEVICE, 16).rstrip(b'\0').decode()
"""
NEIGHBOUR = f"""
import socket
server = socket.create_server(('', {PORT}))
while True: server.accept()[0].close()
"""


class Neighbour:
    def __init__(self, name, network):
        self.name, self.flags = name, [f"--network={network}"]
        self.address = address_of(name)

    def dials(self, address, port):
        code = f"import socket; print(socket.socket().connect_ex(({address!r}, {port})))"
        return docker("exec", self.name, "python", "-c", code).strip() == "0"

    def segments_received(self):
        table = docker("exec", self.name, "cat", "/proc/net/snmp").splitlines()
        names, values = (line.split() for line in table if line.startswith("Tcp:"))
        return int(values[names.index("InSegs")])


def address_of(container):
    template = "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}"
    return docker("inspect", "--format", template, container).strip()


@pytest.fixture(scope="module")
def neighbour(request):
    network, name = new_name(), new_name()
    docker("network", "create", "--internal", "--label=paddock.test=network-guard", network)
    request.addfinalizer(lambda: docker("network", "rm", network))
    request.addfinalizer(lambda: docker("rm", "--force", name, check=False))
    options = {"network": [f"--network={network}"], "input": ["--detach", "--entrypoint=python"]}
    subprocess.run([*run_command(name, **options), "-c", NEIGHBOUR], check=True, timeout=120)
    started = Neighbour(name, network)
    eventually(lambda: started.dials("127.0.0.1", PORT))
    return started


@pytest.fixture(scope="module")
def pod(neighbour):
    with Pod({"ports": [PROXY_PORT]}, network=neighbour.flags) as started:
        assert "lacks_loopback" not in started.greeting
        started.printed(f"{PRELUDE}\nNEIGHBOUR = {neighbour.address!r}, {PORT}")
        yield started


def test_what_the_guest_did_not_start_reaches_the_neighbour_and_is_reached(pod, neighbour):
    """So the other tests' failures are the guard's doing."""
    before = neighbour.segments_received()
    code = (
        f"import socket; socket.create_connection(({neighbour.address!r}, {PORT}))\n"
        "server = socket.create_server(('', 8001)); print(flush=True); server.accept()"
    )
    with subprocess.Popen(pod.exec_command("python", "-c", code), stdout=subprocess.PIPE) as free:
        assert free.stdout.readline() and neighbour.segments_received() > before
        assert neighbour.dials(address_of(pod.container), 8001)


def test_a_connection_to_elsewhere_fails_at_once_with_advice(pod, neighbour):
    exception = pod.start_cell("create_connection(NEIGHBOUR)").wait()["exception"]
    assert "Network is unreachable" in exception["value"] and "no network" in exception["value"]
    url = f"http://{neighbour.address}:{PORT}"
    assert pod.shell(f"curl -s {url} || echo $?") == "7"
    script = f"fetch('{url}').catch(error => console.log(error.cause.code))"
    assert pod.shell(f'node -e "{script}"') == "ENETUNREACH"
    assert pod.printed("print(failure(getaddrinfo, 'name.invalid', 80))") == "gaierror"


def test_no_packet_leaves_whatever_is_done_to_a_socket(pod, neighbour):
    before = neighbour.segments_received()
    code = """
def accepted():
    with create_server(('', 0)) as server, create_connection(server.getsockname()):
        link = server.accept()[0]
        assert libc.connect(link.fileno(), bytes(16), 16) == 0  # AF_UNSPEC, which disconnects
        return link

to = struct.pack('=H', AF_INET) + struct.pack('!H', NEIGHBOUR[1]) + inet_aton(NEIGHBOUR[0])
index = if_nametoindex('eth0')
for make in socket.socket, accepted:
    for way in 'connect', 'fast open':
        with make() as link:
            link.setblocking(False)
            refusals = [failure(link.setsockopt, *option) for option in [
                (SOL_SOCKET, SO_BINDTODEVICE, b''), (SOL_SOCKET, SO_BINDTODEVICE, b'eth0'),
                (SOL_SOCKET, SO_BINDTOIFINDEX, 0), (IPPROTO_IP, 50, htonl(index)),  # IP_UNICAST_IF
                (IPPROTO_TCP, 31, b'smc')]]  # TCP_ULP
            assert all(refusals) and device(link) == 'lo', refusals
            if way == 'connect':  # with a size that the guest is not asked about
                libc.connect(link.fileno(), to.ljust(20, b'\\0'), 20)
                assert ctypes.get_errno() == errno.EINPROGRESS
            else:
                failure(link.sendto, b'x', MSG_FASTOPEN, NEIGHBOUR)
            __import__('time').sleep(0.05)
"""
    pod.printed(code)
    assert neighbour.segments_received() == before


def test_nothing_gets_in(pod, neighbour):
    pod.printed("open_to_all = create_server(('0.0.0.0', 8002))")
    assert not neighbour.dials(address_of(pod.container), 8002)
    assert pod.printed("print(failure(create_connection, (gethostname(), 8002), 30))") == "None"


def test_every_other_ip_socket_is_refused(pod):
    code = """
made = {(family, kind, protocol) for family in range(2, 64) for kind in range(16)
        for protocol in (0, 1, 6, 17, 132, 136, 255, 256, 262)
        if family != AF_NETLINK and not failure(socket.socket, family, kind, protocol)}
print(sorted(made))
number = {'x86_64': 41, 'aarch64': 198}[os.uname().machine]
wide = lambda value: ctypes.c_long(1 << 32 | value)
print(libc.syscall(number, wide(2), 1, 0), libc.syscall(number, 2, wide(2), 0))
"""
    assert pod.printed(code).splitlines() == ["[(2, 1, 0), (2, 1, 6)]", "-1 -1"]
    exception = pod.start_cell("socket.socket(type=SOCK_DGRAM)").wait()["exception"]
    assert "not UDP or IPv6" in exception["value"]


def test_there_is_no_way_round_the_filter(pod):
    if pod.shell("uname -m") != "x86_64":
        pytest.skip("these are x86-64's numbers")
    code = r"""
import mmap
allow = ctypes.create_string_buffer(struct.pack('HBBI', 6, 0, 0, 0x7fff0000))
program = struct.pack('HP', 1, ctypes.addressof(allow))
print(libc.syscall(317, 1, 8, program), errno.errorcode[ctypes.get_errno()])  # with a listener
print(libc.syscall(425, 1, bytes(120)), errno.errorcode[ctypes.get_errno()])  # io_uring_setup
def as_i386(number):
    page = mmap.mmap(-1, 4096, prot=7)
    page.write(b'\xb8' + struct.pack('I', number) + b'\xcd\x80\xc3')
    ctypes.CFUNCTYPE(None)(ctypes.addressof(ctypes.c_char.from_buffer(page)))()
for way in lambda: as_i386(102), lambda: as_i386(359), lambda: libc.syscall(1 << 30 | 41, 2, 1, 0):
    if not (child := os.fork()):
        way()
        os._exit(0)
    print(os.WIFSIGNALED(os.waitpid(child, 0)[1]))
"""
    assert pod.printed(code).split() == ["-1", "EPERM", "-1", "EPERM", "True", "True", "True"]


def test_loopback_serves_the_usual_clients(pod):
    pod.shell(
        "cd /tmp; git init -q site; cd site; git -c user.name=n -c user.email=e commit -qm first "
        "--allow-empty; git update-server-info; echo served >page; touch tiny-1.tar.gz"
    )
    pod.open("command.start", argv=["python", "-m", "http.server", "8003", "-d", "/tmp/site"])
    url = "http://localhost:8003"
    eventually(lambda: pod.shell(f"curl -s {url}/page || true") == "served")
    assert pod.printed(f"import requests; print(requests.get('{url}/page').text)") == "served"
    script = f"fetch('{url}/page').then(reply => reply.text()).then(console.log)"
    assert pod.shell(f'node -e "{script}"') == "served"
    assert "HEAD" in pod.shell(f"git ls-remote {url}/.git")
    assert "tiny (1)" in pod.shell(f"pip index versions --no-index --find-links {url} tiny")
    refused = pod.start_cell("create_connection(('localhost', 9))").wait()["exception"]
    assert refused["name"] == "ConnectionRefusedError"


@pytest.mark.parametrize("place", ["8004", "8005, 'localhost'"])
def test_tunnels_work_both_ways(pod, place):
    outward = pod.open("net.accept")
    pod.printed(f"create_connection(('127.0.0.1', {PROXY_PORT})).sendall(b'out')")
    pod.until(lambda: outward.output == b"out")
    script = f"net.createServer(link => link.end('in')).listen({place}, () => console.log('up'))"
    server = pod.open("command.start", argv=["node", "-e", script])
    pod.until(lambda: server.output)
    inward = pod.open("net.connect", port=int(place[:4]))
    pod.until(lambda: inward.output == b"in")


def test_a_socket_has_the_flags_that_were_asked_for_and_the_limit_holds(pod):
    code = """
for flags in 0, SOCK_NONBLOCK, SOCK_CLOEXEC:
    made = libc.socket(AF_INET, SOCK_STREAM | flags, 0)
    print(os.get_blocking(made), os.get_inheritable(made))
held = []
print(failure(lambda: [held.append(socket.socket()) for _ in range(9999)]))
del held
"""
    assert pod.printed(code).splitlines() == ["True True", "False True", "True False", "EMFILE"]


@pytest.mark.parametrize("place", ["cell", "command"])
def test_signals_do_not_break_python_s_sockets(pod, place):
    code = """
import asyncio, signal, socket
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.0001, 0.0001)
async def connect_without_blocking(address):
    with socket.socket() as link:
        link.setblocking(False)
        await asyncio.get_running_loop().sock_connect(link, address)
        link.send(b'x')
try:
    with socket.create_server(('127.0.0.1', 0)) as server, asyncio.Runner() as runner:
        for timeout in [None, 30] * 200:
            with socket.create_connection(server.getsockname(), timeout) as link:
                link.send(b'x')
            runner.run(connect_without_blocking(server.getsockname()))
            for _ in range(2): server.accept()[0].close()
finally:
    signal.setitimer(signal.ITIMER_REAL, 0)
"""
    if place == "cell":
        pod.printed(code)
    else:
        assert pod.ask("command.start", argv=["python", "-c", code])["exit_code"] == 0


def test_the_guard_outlasts_a_pause_and_a_rollback_and_keeps_nothing_of_ended_commands(neighbour):
    with Pod({"standby": True}, network=neighbour.flags) as pod:
        pod.printed(PRELUDE)
        busy = pod.start_cell("print()\nfor _ in range(1000): socket.socket().close()")
        pod.until(lambda: busy.output)
        assert pod.ask("pause") == pod.ask("resume") == {}
        assert busy.wait()["status"] == "ok"
        assert pod.start_cell("os.abort()").wait()["rolled_back"]
        assert pod.printed("print(device(socket.socket()))") == "lo"
        descriptors = Path(f"/proc/{pod.inspect('{{.State.Pid}}')}/fd")
        before = len(list(descriptors.iterdir()))
        for _ in range(5):
            pod.shell("true")
        eventually(lambda: len(list(descriptors.iterdir())) <= before)


def probe(pod):
    return pod.start_cell(f"exec({json.dumps(PROBES.read_text() + 'network({})')}, {{}})")


def test_the_doctor_proves_the_guard_and_sees_when_it_is_missing(pod):
    cell = probe(pod)
    assert cell.wait()["status"] == "ok" and b"bound to loopback" in cell.output
    command = pod.exec_command("python", "-c", PROBES.read_text() + "network({})")
    unguarded = subprocess.run(command, input="", capture_output=True, text=True, timeout=120)
    assert "AssertionError: the sandbox has" in unguarded.stderr


def test_a_linux_that_cannot_do_it_gives_no_ip_socket(neighbour, tmp_path):
    with_listener = {"index": 1, "value": 8, "valueTwo": 8, "op": "SCMP_CMP_MASKED_EQ"}
    with Pod(network=neighbour.flags, old=lacking(tmp_path, "seccomp", with_listener)) as pod:
        assert pod.greeting["lacks_loopback"] is True
        code = "print(*(failure(socket.socket, family) for family in (AF_INET, AF_INET6, AF_UNIX)))"
        assert pod.printed(PRELUDE + code) == "EAFNOSUPPORT EAFNOSUPPORT None"
        assert probe(pod).wait()["status"] == "ok"


def test_with_only_loopback_there_is_no_guard():
    with Pod() as pod:
        code = "print(repr(device(socket.socket(type=SOCK_DGRAM))))"
        assert pod.printed(PRELUDE + code) == "''"
