"""Tunnels: every byte in order, half-close, limits, and what reloads, restarts and sleep do."""

import hashlib
import socket
import struct
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import eventually, policy
from world import ADDRESS, RAW, audited, echo, get, reaching, reload

ECHOES = "link = service('IT'); link.sendall(b'ping'); print(link.recv(4))"
FORGETFUL = {"ASAN_OPTIONS": "quarantine_size_mb=1:thread_local_quarantine_size_kb=16"}


def serving(server, *allow, **keys):
    return reaching(*allow, services={"it": {"address": f"{ADDRESS}:{server.port}"}}, **keys)


def opened(daemon, *http, **fields):
    session = daemon.open(*http, **fields)
    session.printed(RAW)
    return session


def all_closed(server):
    return all(connection.fileno() < 0 for connection in server.accepted)


def test_many_streams_arrive_whole_both_ways_and_end_by_half_close(world, start_daemon):
    def answer(connection):
        data = connection.makefile("rb").read()
        connection.sendall(data[::-1] + hashlib.sha256(data).digest())

    session = opened(start_daemon({"p": serving(world.listener(answer))}))
    code = """
import hashlib, random
from concurrent.futures import ThreadPoolExecutor
def exchange(size):
    data = random.Random(size).randbytes(size)
    with service("IT") as link:
        link.sendall(data)
        link.shutdown(socket.SHUT_WR)
        return link.makefile("rb").read() == data[::-1] + hashlib.sha256(data).digest()
sizes = [0, 1, 65535, 65536, 65537, 20_000_000, *range(7, 2_000_000, 70_001)]
print(set(ThreadPoolExecutor(24).map(exchange, sizes)))
"""
    assert session.printed(code) == "{True}"


def test_a_server_may_end_first_and_still_hear_the_rest(world, start_daemon):
    heard = []

    def listen(connection):
        connection.sendall(b"hello")
        connection.shutdown(socket.SHUT_WR)
        heard.append(len(connection.makefile("rb").read()))

    session = opened(start_daemon({"p": serving(world.listener(listen))}))
    code = "link = service('IT'); print(link.makefile('rb').read()); link.sendall(bytes(3 << 20))"
    assert session.printed(code + "; link.close()") == "b'hello'"
    assert eventually(lambda: heard) == [3 << 20]


def test_a_reset_is_never_passed_off_as_an_end(world, start_daemon):
    ends = []

    def serve(connection):
        if connection.recv(1) == b"!":
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            connection.close()
            return
        connection.sendall(b".")
        try:
            ends.append(connection.recv(1))
        except OSError as error:
            ends.append(type(error))

    session = opened(start_daemon({"p": serving(world.listener(serve))}))
    reply = session.run("link = service('IT'); link.send(b'!'); link.recv(1)")
    assert reply["error"]["name"] == "ConnectionResetError"
    session.printed("link = service('IT'); link.send(b'?'); link.recv(1)")
    session.end()
    assert eventually(lambda: ends) == [ConnectionResetError]


def test_a_hundred_stalled_tunnels_hold_up_nothing_and_memory_is_bounded(world, start_daemon):
    full, released = [], threading.Event()

    def flood(connection):
        connection.settimeout(1)
        with pytest.raises(TimeoutError):
            for _ in range(1000):
                connection.sendall(bytes(1 << 16))
        full.append(connection)
        released.wait(200)

    policies = {
        "stalling": serving(world.listener(flood)),
        "other": serving(world.listener(echo)),
        "tenants": "red: {policies: [stalling]}\nblue: {policies: [other]}",
    }
    daemon = start_daemon(policies, env=FORGETFUL)
    red, blue = (opened(daemon, daemon.client(daemon.new_key(n)["key"])) for n in ("red", "blue"))
    before = daemon.status("VmRSS")
    stall = """
import select
links = [service("IT") for _ in range(100)]
for link in links:
    link.setblocking(False)
for _ in range(2000):
    if not (ready := select.select([], links, [], 1)[1]):
        break
    for link in ready:
        link.send(bytes(1 << 16))
print(ready)
"""
    try:
        assert red.printed(stall) == "[]"
        eventually(lambda: len(full) == 100, "every tunnel to be full both ways")
        assert daemon.status("VmRSS") - before < 96 << 10
        assert blue.printed(ECHOES) == "b'ping'"
        with ThreadPoolExecutor() as threads:
            spinning = threads.submit(red.run, "open('spins', 'w').close()\nwhile True: pass")
            eventually(lambda: red.http.get(red.file_url("spins")).status_code == 200)
            red.http.post(f"{red.url}/interrupt").raise_for_status()
            assert spinning.result()["error"]["name"] == "KeyboardInterrupt"
        assert red.printed("print(len(links))") == "100"
    finally:
        released.set()


def test_the_count_is_limited_and_says_so_and_the_rate_only_delays(world, start_daemon):
    server, site = world.listener(echo), world.site()
    daemon = start_daemon({"p": serving(server, f"data.example.com:{site.port}")})
    session, url = opened(daemon), f"http://data.example.com:{site.port}/"
    session.printed("links = [service('IT') for _ in range(128)]")
    eventually(lambda: len(server.accepted) == 128)
    assert "may have 128 open at once" in session.run(ECHOES)["notices"][0]
    assert get(session, url).startswith("HTTP/1.1 429 ")
    session.printed("for link in links: link.close()")
    eventually(lambda: len(audited(daemon, session)) == 130)
    code = """
import time
began = time.monotonic()
for _ in range(700):
    with service("IT") as link:
        link.send(b"x")
        assert link.recv(1) == b"x"
print(time.monotonic() - began)
"""
    assert float(session.printed(code)) > (700 - 401) / 200


def test_connections_that_the_code_gave_up_make_way(world, start_daemon):
    released = threading.Event()
    server = world.listener(
        lambda link: echo(link) if len(server.accepted) > 128 else released.wait(99)
    )
    session = opened(start_daemon({"p": serving(server)}))
    session.printed("links = [service('IT') for _ in range(128)]")
    eventually(lambda: len(server.accepted) == 128)
    session.printed("for link in links: link.close()")
    eventually(lambda: session.run(ECHOES)["stdout"] == "b'ping'\n", "room for another")
    released.set()


def test_a_tenant_s_budget_is_its_own(world, start_daemon):
    server = world.listener(echo)
    policies = {"p": serving(server), "tenants": "red: {policies: [p]}\nblue: {policies: [p]}"}
    daemon = start_daemon(policies)
    red, blue = (daemon.client(daemon.new_key(name)["key"]) for name in ("red", "blue"))
    for _ in range(6):
        opened(daemon, red).printed("links = [service('IT') for _ in range(128)]")
    eventually(lambda: len(server.accepted) == 768)
    assert "too many connections open" in opened(daemon, red).run(ECHOES)["notices"][0]
    assert opened(daemon, blue).printed(ECHOES) == "b'ping'"


def test_a_reload_closes_only_what_it_removes_and_opens_what_it_adds(world, start_daemon):
    server, site = world.listener(echo), world.site(tls="data.example.com")
    host = f"data.example.com:{site.port}"
    daemon = start_daemon({"p": policy(limits="{memory: 512MiB, workspace: 256MiB}")})
    session = opened(daemon)
    connect = f"""
context = ssl._create_unverified_context()
secure = context.wrap_socket(tunnel({host!r}), server_hostname="data.example.com")
def ask():
    secure.sendall(b"HEAD / HTTP/1.1\\r\\n\\r\\n")
    return secure.recv(12)
"""
    reload(daemon, "p", serving(server, host))
    assert session.printed(connect + ECHOES) == "b'ping'"

    reload(daemon, "p", serving(server, host, ranges=["127.0.9.0/24"]))
    reply = session.run("assert ask()")
    assert reply["status"] == "error" and "closed when the rules changed" in reply["notices"][0]
    reload(daemon, "p", serving(server, host))
    session.printed(connect)
    reload(daemon, "p", serving(server))
    assert session.run("assert ask()")["status"] == "error"
    assert session.printed("link.send(b'x'); print(link.recv(1))") == "b'x'"

    reload(daemon, "p", reaching(host))
    eventually(lambda: all_closed(server), "the service's connection to close")
    assert session.run("link.recv(1)")["error"]["name"] == "ConnectionResetError"
    assert [each["result"] for each in audited(daemon, session)] == ["forbidden"] * 3


def test_a_tenant_that_loses_the_policy_loses_its_network(world, start_daemon):
    server = world.listener(echo)
    daemon = start_daemon({"p": serving(server), "q": policy(), "tenants": "red: {policies: [p]}"})
    session = opened(daemon, daemon.client(daemon.new_key("red")["key"]))
    session.printed(ECHOES)
    reload(daemon, "tenants", "red: {policies: [q]}")
    eventually(lambda: all_closed(server), "its connection to close")


def test_a_port_that_user_code_took_first_is_named(world, start_daemon):
    daemon = start_daemon({"p": reaching()})
    session = opened(daemon)
    session.printed("mine = socket.create_server(('127.0.0.1', 3128))")
    reload(daemon, "p", reaching("data.example.com"))
    assert "needs port 3128" in eventually(lambda: session.run("")["notices"])[0]


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_after_a_restart_new_connections_work_and_a_waiting_one_too(world, start_daemon, ending):
    daemon = start_daemon({"p": serving(world.listener(echo))})
    session = opened(daemon)
    session.printed(ECHOES)
    meanwhile = """
import threading
def when_cut():
    global waited
    try:
        link.recv(1)
    except ConnectionResetError:
        waited = service("IT")
watcher = threading.Thread(target=when_cut)
watcher.start()
"""
    session.printed(meanwhile)
    getattr(daemon, ending)()
    daemon.start()
    assert session.printed("watcher.join(); waited.send(b'x'); print(waited.recv(1))") == "b'x'"
    assert session.printed(ECHOES) == "b'ping'"


def test_traffic_does_not_keep_a_session_awake_and_a_wake_has_the_same_port(world, start_daemon):
    server = world.listener(echo)
    limits = "{memory: 256MiB, idle: 2s}"
    session = opened(
        start_daemon({"p": serving(server, limits=limits, storage="{keep: 1h}")}), name="n"
    )
    chatter = """
address = os.environ["PADDOCK_SERVICE_IT"].split(":")
import subprocess
loop = "for n in {1..900}; do echo >/dev/tcp/$0/$1; sleep .1; done"
subprocess.Popen(["bash", "-c", loop, *address])
"""
    session.printed(chatter)
    eventually(lambda: session.describe()["state"] == "asleep", "it to idle out")
    assert len(server.accepted) > 5
    again = "link = socket.create_connection(address); link.send(b'x'); print(link.recv(1))"
    assert session.printed(again) == "b'x'"
