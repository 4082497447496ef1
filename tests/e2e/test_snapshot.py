"""The interpreter snapshot: what copies must not share, and every way back to imports."""

import json

import oci
import pytest
from harness import IMAGE, Daemon, docker, eventually, policy

PRELOAD = "{preload: [numpy.random, ssl, multiprocessing, tempfile]}"
DRAWS = """
import json, multiprocessing, numpy, os, random, secrets, ssl, tempfile, uuid
print(json.dumps([os.urandom(8).hex(), random.random(), numpy.random.random(), secrets.token_hex(),
    numpy.random.default_rng().random(), ssl.RAND_bytes(8).hex(), str(uuid.uuid4()),
    tempfile.mktemp(), multiprocessing.current_process().authkey.hex(), os.environ.get('OWNER')]))
"""


def is_restored(session):
    return session.printed("print('/snapshot/kernel' in open('/proc/self/maps').read())") == "True"


@pytest.fixture(scope="module")
def restoring(tmp_path_factory):
    policies = {
        "two": policy("{warm: 1}", limits="{cpus: 2}", python=PRELOAD),
        "plain": policy(python="{snapshot: false}"),
    }
    daemon = Daemon(tmp_path_factory.mktemp("daemon"), policies, snapshots=True)
    try:
        yield daemon.start()
    finally:
        daemon.close()


def test_copies_share_no_random_stream_name_or_environment(restoring):
    first, second = (restoring.open(policy="two", env={"OWNER": name}) for name in "ab")
    assert is_restored(first) and is_restored(second)
    draws = [json.loads(session.printed(DRAWS)) for session in (first, second)]
    first.http.post(f"{first.url}/restart").raise_for_status()
    assert is_restored(first)
    draws.append(json.loads(first.printed(DRAWS))[:-1])
    values = [value for drawn in draws for value in drawn]
    assert len(set(values)) == len(values) == 29
    assert "TUNABLES" not in first.printed("!env")


def test_a_copy_is_an_ordinary_process(restoring):
    session = restoring.open(policy="two")
    code = """
import faulthandler, multiprocessing, numpy, os, signal, sys, threading, threadpoolctl, time
assert (numpy.ones((600, 600)) @ numpy.ones((600, 600))).sum() == 600**3
print([pool['num_threads'] for pool in threadpoolctl.threadpool_info()], os.cpu_count())
assert threading.get_native_id() == os.getpid() == threading.main_thread().native_id
with multiprocessing.Pool(2) as pool: assert pool.map(abs, [-1, -2]) == [1, 2]
caught = []; signal.signal(signal.SIGUSR1, lambda *_: caught.append(1))
signal.pthread_kill(threading.get_ident(), signal.SIGUSR1); time.sleep(0.01); assert caught
assert signal.getsignal(signal.SIGPIPE) == signal.SIG_IGN
grown = bytearray()
for _ in range(300): grown += bytes(1 << 20)
small = [bytes(5000) for _ in range(40000)]
assert not numpy.zeros(1 << 24).any()
sys.setrecursionlimit(20000); nested = []
for _ in range(3000): nested = [nested]
assert len(repr(nested)) == 6002
"""
    assert session.printed(code) == "[2] 2"
    assert session.run("open('/opt/paddock/snapshot/kernel', 'ab')")["error"]["name"] == "OSError"


def test_only_what_the_imports_defined_is_immortal(restoring):
    code = """
import gc, numpy, sys, tempfile, weakref
class Mine: pass
def is_immortal(item): return sys.getrefcount(item) > 1 << 30
assert all(map(is_immortal, [numpy, numpy.ndarray, tempfile.mkdtemp, tempfile.mkdtemp.__code__]))
assert not any(map(is_immortal, [Mine, is_immortal, tempfile.__all__, sys.stdout, globals()]))
tempfile.held = mine = Mine()
mine.circle, watch = mine, weakref.ref(mine)
del mine, tempfile.held
gc.collect()
print(watch())
"""
    assert restoring.open(policy="two").printed(code) == "None"


def test_the_pool_says_which_is_in_use_and_why(restoring):
    assert restoring.pool("two")["snapshot"]["in_use"] is True
    assert restoring.pool("plain")["snapshot"] == {
        "in_use": False,
        "reason": "the policy turns it off",
    }
    assert not is_restored(restoring.open(policy="plain"))


@pytest.mark.parametrize(("offset", "cause"), [(8, "another kernel"), (144, "CPU with other")])
def test_one_from_another_host_is_refused(restoring, offset, cause):
    code = f"""
import os, subprocess
with open('/opt/paddock/snapshot/kernel', 'rb') as real, open('/tmp/foreign', 'wb') as foreign:
    head = bytearray(real.read(1 << 19))
    head[{offset}] ^= 1
    foreign.write(head)
    foreign.truncate(os.fstat(real.fileno()).st_size)
fallback = ['/bin/sh', '-c', 'echo $PADDOCK_SNAPSHOT_PROBLEM']
subprocess.run(['/opt/paddock/bin/guest', '--restore', '/tmp/foreign', *fallback]);
"""
    with restoring.open(policy="two") as session:
        assert is_restored(session)
        assert cause in session.printed(code)


def test_a_preload_that_cannot_be_saved_falls_back(start_daemon):
    daemon = start_daemon({"p": policy("{warm: 1}", python="{preload: [absent]}")}, snapshots=True)
    snapshot = daemon.pool("p")["snapshot"]
    assert not snapshot["in_use"] and "No module named 'absent'" in snapshot["reason"]
    assert not is_restored(daemon.open())


def test_it_is_renewed_with_its_key_and_falls_back_when_damaged(start_daemon):
    daemon = start_daemon({"p": policy("{warm: 1}")}, snapshots=True)
    (old,) = daemon.volumes()
    daemon.write_policy("p", policy("{warm: 1}", python="{preload: [decimal]}"))
    daemon.http.post("/api/v1/admin/reload").raise_for_status()
    eventually(lambda: daemon.pool("p")["snapshot"]["in_use"], "the new snapshot")
    eventually(lambda: old not in daemon.volumes(), "the old one to go")

    (new,) = daemon.volumes()
    # A new file in its place, since sandboxes have the old one mapped.
    damage = "rm /v/kernel && echo damaged > /v/kernel"
    source = oci.ROOT / "volumes" / new / "data" if daemon.on_oci else new
    mount = ["--label", daemon.label, "--network", "none", "--volume", f"{source}:/v"]
    daemon.kill()
    docker("run", "--rm", *mount, "--entrypoint", "sh", IMAGE, "-c", damage)
    daemon.start()
    eventually(lambda: "damaged" in daemon.pool("p")["snapshot"]["reason"], "the damage to show")
    with daemon.open() as session:
        assert not is_restored(session)
    eventually(lambda: daemon.pool("p")["snapshot"]["in_use"], "it to be made again")
    daemon.stop()
    assert not daemon.volumes() and not daemon.containers(everything=True)


@pytest.mark.docker
def test_only_snapshots_are_swept(start_daemon):
    daemon = start_daemon({"p": policy()})
    instance = daemon.label.partition("=")[2]
    own = ["volume", "create", "--label", daemon.label]
    docker(*own, f"paddock-snapshot-{instance}-from-the-first-release")
    docker(*own, "--label", "paddock.purpose=snapshot", f"paddock-{instance}-outdated")
    kept = {
        docker(*own, "--label", "paddock.purpose=files", f"paddock-snapshot-{instance}-x").strip(),
        docker(*own, f"paddock-{instance}-of-no-purpose").strip(),
    }
    daemon.stop()
    assert daemon.volumes() == kept
