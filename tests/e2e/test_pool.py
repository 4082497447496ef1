"""Warm sandboxes, growth, the queue and admission."""

import signal
from concurrent.futures import ThreadPoolExecutor

from harness import Session, docker, eventually, policy, refusal

TWO_TENANTS = "red: {policies: [few]}\nblue: {policies: [few]}\n"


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
        docker("rm", "--force", idle, session.container)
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
    assert docker("inspect", "--format", "{{.HostConfig.PidsLimit}}", fresh.container) == "60\n"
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
