"""Warm sandboxes, growth, the queue and admission."""

import signal
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from harness import Session, docker, eventually, policy, refusal

TWO_TENANTS = "red: {policies: [few]}\nblue: {policies: [few]}\n"

MEMORY_LIMIT = "!cat $(find /sys/fs/cgroup/ -name memory.max -o -name memory.limit_in_bytes)"


def create(http, **fields):
    return http.post("/api/v1/sessions", json=fields)


def test_a_warm_lease_and_its_first_cell_need_no_engine_call(proxy, start_daemon):
    daemon = start_daemon({"warm": policy("{warm: 1, max: 1}")}, env=proxy.env)
    (waiting,) = eventually(lambda: daemon.pool("warm")["warm"] and daemon.containers())
    proxy.failing = "/containers/"
    session = daemon.open()
    assert (session.container, session.printed("print(1)")) == (waiting, "1")
    proxy.failing = None


def test_the_pool_refills_and_a_clean_stop_leaves_only_leases(start_daemon):
    daemon = start_daemon({"warm": policy("{warm: 2}")})
    session = daemon.open()
    eventually(lambda: len(daemon.containers()) == 3, "the refill")
    daemon.stop()
    assert daemon.containers() == {session.container}


def test_ten_at_once_grow_to_the_maximum_fairly_and_the_rest_are_refused(start_daemon):
    daemon = start_daemon({"few": policy("{warm: 2, max: 4, wait: 3s}"), "tenants": TWO_TENANTS})
    clients = [daemon.client(daemon.new_key(tenant)["key"]) for tenant in ("red", "blue")]
    with ThreadPoolExecutor(10) as threads:
        replies = list(threads.map(create, clients * 5))
    assert sorted(reply.status_code for reply in replies) == [201] * 4 + [429] * 6
    assert len(daemon.containers()) == 4
    refused = next(reply for reply in replies if reply.status_code == 429)
    assert "all 4 sandboxes of policy few are in use (pool.max)" in refusal(refused, 429)
    assert int(refused.headers["Retry-After"]) > 0


def test_a_flood_does_not_starve_another_tenant(start_daemon):
    few = policy("{warm: 0, wait: 60s}", limits="{memory: 1GiB}")
    args = ["--host-memory", "2GiB", "--overcommit", "1"]
    daemon = start_daemon({"few": few, "tenants": TWO_TENANTS}, args=args)
    red, blue = (daemon.client(daemon.new_key(tenant)["key"]) for tenant in ("red", "blue"))
    held = [daemon.open(red), daemon.open(red)]
    with ThreadPoolExecutor(21) as threads:
        flood = [threads.submit(create, red) for _ in range(20)]
        eventually(lambda: daemon.pool("few")["waiting"] == 20, "the flood to queue")
        modest = threads.submit(create, blue)
        eventually(lambda: daemon.pool("few")["waiting"] == 21, "the other tenant to queue")
        for session in held:
            session.end()
        assert modest.result().status_code == 201
        eventually(lambda: sum(waiter.done() for waiter in flood) == 1, "the flood's turn")
        daemon.stop()
    assert sorted(waiter.result().status_code for waiter in flood) == [201] + [503] * 19


def unequal_tenants(start_daemon, wait):
    """A daemon with a budget of 4 GiB, and clients whose sessions take 3 GiB and 512 MiB."""
    policies = {
        "large": policy(f"{{warm: 0, wait: {wait}}}", limits="{memory: 3GiB}"),
        "small": policy("{warm: 0, wait: 1s}", limits="{memory: 512MiB}"),
        "tenants": "a: {policies: [large]}\nb: {policies: [small]}\nc: {policies: [small]}",
    }
    daemon = start_daemon(policies, args=["--host-memory", "4GiB", "--overcommit", "1"])
    return daemon, *(daemon.client(daemon.new_key(tenant)["key"]) for tenant in "abc")


def test_a_request_that_does_not_fit_blocks_no_smaller_one(start_daemon):
    daemon, a, b, _ = unequal_tenants(start_daemon, "60s")
    older = daemon.open(policy="large", memory_mb=2048)
    with ThreadPoolExecutor() as threads:
        large = threads.submit(create, a)
        eventually(lambda: daemon.pool("large")["waiting"], "the large one to queue")
        try:
            for _ in range(6):
                daemon.open(b).end()
        finally:
            older.end()
        assert large.result().status_code == 201


def test_smaller_requests_do_not_starve_one_that_keeps_retrying(start_daemon):
    daemon, a, b, c = unequal_tenants(start_daemon, "0s")
    older = [daemon.open(b) for _ in range(3)]
    assert create(a).status_code == 429
    passers = []
    for _ in range(3):  # b renews its sessions one by one, so 3 GiB would never be free
        assert create(a).status_code == 429
        reply = create(b)
        if reply.status_code != 201:
            break
        passers.append(reply)
        older.pop().end()
    assert len(passers) == 1 and "kept for a larger request" in refusal(reply, 429)
    daemon.open(c).end()  # which has nobody in the way
    older.pop().end()
    assert create(a).status_code == 201


@pytest.mark.parametrize("change", ["memory", "grant"])
def test_a_waiting_request_is_judged_by_a_reload(start_daemon, change):
    def one(memory):
        return policy("{warm: 0, max: 1, wait: 60s}", limits=f"{{memory: {memory}}}")

    daemon = start_daemon(
        {"one": one("1GiB"), "other": policy(), "tenants": "t: {policies: [one]}"}
    )
    tenant = daemon.client(daemon.new_key("t")["key"])
    holder = daemon.open(tenant)
    with ThreadPoolExecutor() as threads:
        waiter = threads.submit(create, tenant)
        eventually(lambda: daemon.pool("one")["waiting"], "it to queue")
        if change == "memory":
            daemon.write_policy("one", one("256MiB"))
        else:
            daemon.write_policy("tenants", "t: {policies: [other]}")
        daemon.http.post("/api/v1/admin/reload").raise_for_status()
        holder.end()
    if change == "grant":
        assert 'choose among ["other"]' in refusal(waiter.result(), 400)
        return
    granted = waiter.result().json()
    limit = Session(daemon.http, granted).printed(MEMORY_LIMIT)
    assert granted["limits"]["memory_bytes"] == int(limit) == 256 << 20


def test_a_new_sandbox_does_not_queue_behind_removals(proxy, start_daemon):
    daemon = start_daemon({"cold": policy(limits="{memory: 256MiB}")}, env=proxy.env)
    most = (min(int(docker("info", "--format", "{{.NCPU}}")) + 2, 16)) // 2
    with ThreadPoolExecutor(4) as threads:
        sessions = list(threads.map(lambda _: daemon.open(), range(5 * most)))
    may_remove = threading.Event()

    def hold_removals(request):
        if request.startswith(b"DELETE"):
            may_remove.wait()
        return request

    proxy.rewrite_request = hold_removals
    for session in sessions:
        session.end()
    fresh = daemon.open()
    in_the_engine = sum(request.startswith("DELETE") for request in proxy.requests)
    may_remove.set()
    assert in_the_engine < len(sessions)
    eventually(lambda: daemon.containers() == {fresh.container}, "the rest to go")


def test_a_create_does_not_wait_for_searches_of_the_audit_log(start_daemon):
    daemon = start_daemon({"warm": policy("{warm: 1}")})
    daemon.wait_until_warm("warm")
    with closing(sqlite3.connect(daemon.state / "paddock.db")) as database, database:
        database.execute(
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 500000)"
            " INSERT INTO audit (at_ms, action) SELECT ?, 'filler' FROM n",
            [int(time.time() * 1000)],
        )
    with ThreadPoolExecutor(40) as threads:
        url = "/api/v1/admin/audit?session=none"
        searches = [threads.submit(daemon.http.get, url) for _ in range(40)]
        eventually(lambda: any(search.done() for search in searches), "the first search")
        daemon.open()
        assert sum(search.done() for search in searches) < 30
    assert {search.result().json()["events"] == [] for search in searches} == {True}


def test_a_policy_with_nothing_warm_recovers_from_failed_starts(proxy, start_daemon):
    daemon = start_daemon({"cold": policy()}, env=proxy.env)
    proxy.failing = "/start"
    assert "could not start" in refusal(create(daemon.http), 503)
    proxy.failing = None
    eventually(lambda: create(daemon.http).status_code == 201, "its next try", timeout=30)


def test_a_restarted_daemon_is_ready_at_once(start_daemon):
    daemon = start_daemon({"warm": policy("{warm: 1}")})
    daemon.stop()
    assert daemon.start(ready=False).is_ready()


def test_a_full_host_names_its_limit(start_daemon):
    few = policy("{warm: 0, wait: 0s}", limits="{memory: 1GiB}")
    daemon = start_daemon({"few": few}, args=["--host-memory", "1GiB", "--overcommit", "1.5"])
    daemon.open()
    assert "1 GiB of its memory budget of 1.5 GiB" in refusal(create(daemon.http), 429)
    daemon.open(memory_mb=512)
    starved = start_daemon({"few": few}, args=["--memory-floor", "500TiB"])
    assert "--memory-floor" in refusal(create(starved.http), 429)


def test_containers_removed_from_outside(start_daemon):
    daemon = start_daemon({"warm": policy("{warm: 1}")})
    session = daemon.open()
    daemon.wait_until_warm("warm")
    (idle,) = daemon.containers() - {session.container}
    with ThreadPoolExecutor() as threads:
        running = threads.submit(session.run, "open('begun', 'w'); import time; time.sleep(99)")
        eventually(lambda: session.http.get(session.file_url("begun")).status_code == 200)
        daemon.remove(idle, session.container)
    assert (running.result()["status"], running.result()["state_kept"]) == ("crashed", False)
    assert session.describe()["ended"]["reason"] == "container_removed"
    assert "from outside" in refusal(session.submit("1"), 410)
    assert daemon.open().printed("print(1)") == "1"


def test_a_reload_replaces_stale_warm_sandboxes_and_spares_sessions(start_daemon):
    daemon = start_daemon({"warm": policy("{warm: 1}", limits="{pids: 50}")})
    session = daemon.open()
    session.run("x = 1")
    daemon.wait_until_warm("warm")
    (stale,) = daemon.containers() - {session.container}

    daemon.write_policy("warm", policy("{warm: 1}", limits="{pids: 60}"))
    daemon.write_policy("broken", policy(limits="{memroy: 1GiB}"))
    message = refusal(daemon.http.post("/api/v1/admin/reload"), 400)
    assert 'broken.yaml:3: unknown key "memroy"; did you mean "memory"?' in message
    assert daemon.http.get("/api/v1/policies").json()["policies"][0]["limits"]["pids"] == 50

    (daemon.policies / "broken.yaml").unlink()
    daemon.process.send_signal(signal.SIGHUP)
    eventually(lambda: stale not in daemon.containers(), "the stale sandbox to go")
    fresh = Session(daemon.http, create(daemon.http).json())
    assert fresh.printed("!cat $(find /sys/fs/cgroup/ -name pids.max)") == "60"
    assert session.printed("print(x)") == "1"


def test_draining_replaces_the_warm_sandboxes(start_daemon):
    daemon = start_daemon({"warm": policy("{warm: 1}")})
    daemon.wait_until_warm("warm")
    before = daemon.containers()
    assert daemon.http.post("/api/v1/admin/pools/warm/drain").json() == {"removed": 1}
    assert daemon.open().container not in before


def test_a_daemon_that_has_leased_a_sandbox_is_ready_though_others_still_start(start_daemon):
    daemon = start_daemon({"busy": policy("{warm: 8}"), "unused": policy()}, ready=False)
    daemon.open(policy="busy")
    assert daemon.is_ready()
