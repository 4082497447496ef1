"""Named sessions: they are saved, sleep, wake, and outlive their sandboxes."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import IMAGE, docker, events_of, eventually, policy, refusal
from lasting import CHECK, DEFINE, await_save, keeping, sleep, state_of, stored_bytes, stored_files


@pytest.fixture
def private(start_daemon):
    return start_daemon({"keeping": keeping()})


def assert_carried(session):
    woken = session.run(CHECK)
    assert woken["stdout"] == "all there\n", woken
    assert sorted(woken["lost_variables"]) == ["connection", "numbers"]
    assert (woken["variables"], woken["state_kept"]) == ("kept", False)
    (notice,) = woken["notices"]
    assert "connection" in notice
    assert woken["stderr"] == f"[{notice}]\n"
    again = session.run(CHECK)
    assert (again["lost_variables"], again["notices"], again["state_kept"]) == ([], [], True)


def test_variables_and_files_come_back_after_sleep(daemon):
    with daemon.open(name="carried", env={"TOKEN": "hush"}) as session:
        session.printed(DEFINE)
        asleep = sleep(session)
        assert (asleep["state"], asleep["container"]) == ("asleep", "")
        assert asleep["saved_at"] > asleep["created_at"]
        eventually(lambda: session.container not in daemon.containers(), "the container to go")
        for state in ("live", "asleep"):
            listed = daemon.http.get("/api/v1/sessions", params={"state": state, "name": "carried"})
            assert [found["id"] for found in listed.json()["sessions"]] == [session.id]
        found = daemon.http.post("/api/v1/sessions", json={"name": "carried"})
        assert (found.status_code, found.json()["state"]) == (200, "asleep")

        assert_carried(session)
        assert session.printed("import os; print(os.environ['TOKEN'])") == "hush"
        assert session.describe()["container"] not in ("", session.container)


def test_they_come_back_after_the_container_and_the_daemon_are_killed(private):
    session = private.open(name="work")
    session.printed(DEFINE)
    await_save(session)
    time.sleep(0.3)  # for the record of that save
    private.kill()
    private.remove(session.container)
    private.start()
    eventually(lambda: state_of(session) == "asleep", "the loss to be noticed")
    assert_carried(session)


@pytest.mark.docker
def test_they_come_back_on_an_image_with_another_package(private, request):
    session = private.open(name="work")
    session.printed(DEFINE)
    sleep(session)
    tag = f"paddock/test-{private.label.partition('=')[2]}:more"
    maker = tag.replace("/", "-").replace(":", "-")
    write = "import site; open(site.getsitepackages()[0] + '/extra.py', 'w').write('N = 7')"
    entry = docker("image", "inspect", "--format", "{{json .Config.Entrypoint}}", IMAGE).strip()
    user = docker("image", "inspect", "--format", "{{.Config.User}}", IMAGE).strip()
    as_root = ["--network", "none", "--user", "0", "--entrypoint", "python3"]
    docker("run", "--name", maker, "--label", "paddock.test=1", *as_root, IMAGE, "-c", write)
    changes = [f"ENTRYPOINT {entry}", "CMD []", f"USER {user or 0}"]
    docker("commit", *(f"--change={change}" for change in changes), maker, tag)
    docker("rm", maker)
    request.addfinalizer(lambda: docker("rmi", "--force", tag, check=False))
    private.write_policy("keeping", keeping(image=tag))
    private.http.post("/api/v1/admin/reload").raise_for_status()
    assert_carried(session)
    assert session.printed("import extra; print(extra.N)") == "7"


def test_a_clean_stop_saves_the_last_cell_before_a_reboot(private):
    session = private.open(name="work")
    session.printed("x = 41")
    private.stop()
    private.remove(session.container)
    private.start()
    eventually(lambda: state_of(session) == "asleep", "the loss to be noticed")
    woken = session.run("print(x)")
    assert (woken["stdout"], woken["notices"], woken["state_kept"]) == ("41\n", [], True)


def test_lost_work_is_told_once_with_the_age_of_the_save(private):
    session = private.open(name="work")
    session.printed("x = 1")
    await_save(session)
    with session.stream("x = 2; print('begun', flush=True); import time; time.sleep(60)") as reply:
        events = events_of(reply)
        next(data for name, data in events if name == "stdout")
        private.remove(session.container)
        *_, (_, cut) = events
    assert (cut["status"], cut["variables"], cut["state_kept"]) == ("crashed", "rolled_back", False)
    assert "wakes it as it was last saved" in cut["error"]["value"]

    saved_at = session.describe()["saved_at"]
    assert session.http.get(f"{session.url}/files").status_code == 200
    sleep(session)
    private.stop()
    private.start()
    key = {"Idempotency-Key": "once"}
    woken = session.run("print(x)", headers=key)
    assert (woken["stdout"], woken["variables"], woken["state_kept"]) == (
        "1\n",
        "rolled_back",
        False,
    )
    (notice,) = woken["notices"]
    assert f"saved at {saved_at}" in notice
    assert "s ago" in notice
    assert session.run("print(x)", headers=key)["notices"] == [notice]
    assert session.run("x")["notices"] == []


def test_a_session_that_was_never_saved_says_so(private):
    session = private.open(name="work")
    with session.stream("print('begun', flush=True); import time; time.sleep(60)") as reply:
        events = events_of(reply)
        next(data for name, data in events if name == "stdout")
        private.remove(session.container)
        *_, (_, cut) = events
    assert cut["variables"] == "lost"
    woken = session.run("1")
    assert woken["variables"] == "lost"
    assert "before its first save" in woken["notices"][0]


USES = {
    "upload": lambda session: session.put("new.bin", os.urandom(3 << 20)),
    "download": lambda session: session.get("kept.txt") == b"kept",
    "command": lambda session: (
        session.http.post(f"{session.url}/commands", json={"command": "cat kept.txt"}).json()[
            "stdout"
        ]
        == "kept"
    ),
    "contexts": lambda session: session.http.get(f"{session.url}/contexts").json()["contexts"],
    "resume": lambda session: session.http.post(f"{session.url}/resume").json()["container"],
    "extend": lambda session: session.http.patch(session.url, json={"ttl_s": 99}).json()[
        "container"
    ],
}


def test_any_use_wakes_it_and_looking_does_not(private):
    session = private.open(name="work")
    session.put("kept.txt", b"kept")
    for name, use in USES.items():
        sleep(session)
        assert session.http.post(f"{session.url}/interrupt").status_code == 204
        assert sleep(session)["state"] == "asleep"
        assert "asleep" in refusal(session.http.post(f"{session.url}/pause"), 409)
        assert use(session), name
        assert state_of(session) == "running"
    assert len(session.get("new.bin")) == 3 << 20


def test_many_uses_at_once_share_one_wake_and_some_race_a_sleep(private):
    session = private.open(name="work")
    session.printed("count = 0")
    sleep(session)

    def act(turn):
        if turn % 6 == 5:
            return session.http.post(f"{session.url}/sleep").status_code, None
        response = session.submit("count += 1")
        return response.status_code, response.json().get("status")

    with ThreadPoolExecutor(8) as workers:
        results = list(workers.map(act, range(48)))
    assert {status for status, _ in results} <= {200, 409}
    counted = int(session.printed("print(count)"))
    ran = results.count((200, "ok"))
    assert 0 < ran <= counted <= ran + results.count((200, "cancelled"))
    eventually(lambda: len(private.containers()) == 1, "the other containers to go")


def test_an_idle_one_sleeps_and_frees_its_quota_until_its_keep_is_over(start_daemon):
    daemon = start_daemon(
        {
            "brief": keeping(limits="{memory: 256MiB, workspace: 32MiB, idle: 2s}"),
            "tenants": "acme: {policies: [brief], limits: {sessions: 1}}\n",
        }
    )
    http = daemon.client(daemon.new_key("acme")["key"])
    session = daemon.open(http, name="work")
    session.printed("x = 1")
    eventually(lambda: state_of(session) == "asleep", "it to sleep")
    eventually(lambda: not daemon.containers(), "its container to go")

    with daemon.open(http, ttl_s=60):
        assert "limits.sessions" in refusal(session.submit("x"), 429)
        assert state_of(session) == "asleep"
    assert session.printed("print(x)") == "1"

    daemon.write_policy("brief", keeping(storage="{keep: 1s}"))
    sleep(session)
    daemon.http.post("/api/v1/admin/reload").raise_for_status()
    ended = eventually(lambda: session.describe()["ended"], "its keep to run out")
    assert (ended["reason"], "storage.keep" in ended["message"]) == ("expired", True)
    eventually(lambda: not stored_files(daemon), "its data to go")
    assert daemon.open(http, name="work").id != session.id


def test_its_lifetime_interrupts_a_cell_and_starts_again_with_the_wake(start_daemon):
    limits = "{memory: 256MiB, workspace: 32MiB, lifetime: 6s}"
    session = start_daemon({"brief": keeping(limits=limits)}).open(name="work")
    cut = session.run("x = 5; import time; time.sleep(60)")
    assert (cut["status"], cut["variables"]) == ("cancelled", "kept")
    eventually(lambda: state_of(session) == "asleep", "it to sleep")
    assert session.printed("print(x)") == "5"


def test_a_paused_one_sleeps_at_its_limit(private):
    session = private.open(name="work", pause_limit_s=1)
    session.printed("x = 5")
    session.http.post(f"{session.url}/pause").raise_for_status()
    eventually(lambda: state_of(session) == "asleep", "it to sleep")
    assert session.printed("print(x)") == "5"


def test_every_python_context_is_carried_and_the_rest_is_named(private):
    session = private.open(name="work")
    other = session.http.post(f"{session.url}/contexts", json={}).json()["id"]
    session.run("x = 'other'", context=other)
    session.run("X=1", language="bash")
    session.http.post(f"{session.url}/commands", json={"command": "sleep 999", "background": True})
    sleep(session)
    woken = session.run("print(x)", context=other)
    assert (woken["stdout"], woken["variables"]) == ("other\n", "kept")
    assert "sleep 999" in " ".join(woken["notices"])
    assert "Bash" in " ".join(woken["notices"])
    shell = session.run('echo "[$X]"', language="bash")
    assert (shell["stdout"], shell["variables"], shell["state_kept"]) == ("[]\n", "lost", False)


def test_only_a_name_or_a_request_stores_anything(private):
    session = private.open()
    session.printed("x = 1")
    time.sleep(2.5)
    assert (session.describe()["saved_at"], stored_files(private)) == (None, [])
    sleep(session)
    private.kill()
    private.start()
    assert session.printed("print(x)") == "1"
    session.end()
    assert stored_files(private) == []


def test_saving_needs_a_policy_that_keeps(start_daemon):
    daemon = start_daemon({"plain": policy(), "keeping": keeping()})
    named = daemon.http.post("/api/v1/sessions", json={"policy": "plain", "name": "work"})
    assert "storage.keep" in refusal(named, 400)
    plain = daemon.open(policy="plain")
    for action in ("sleep", "checkpoints"):
        assert "storage.keep" in refusal(plain.http.post(f"{plain.url}/{action}"), 400)


def test_a_wake_applies_the_policy_and_the_grants_as_they_are_then(start_daemon):
    def configure(text, granted="keeping"):
        daemon.write_policy("keeping", text)
        daemon.write_policy("tenants", f"acme: {{policies: [{granted}]}}\n")
        daemon.http.post("/api/v1/admin/reload").raise_for_status()

    tenants = "acme: {policies: [keeping]}\n"
    daemon = start_daemon({"keeping": keeping(), "other": policy(), "tenants": tenants})
    http = daemon.client(daemon.new_key("acme")["key"])
    session = daemon.open(http, name="work", memory_mb=400, allowed_imports=["json", "csv"])
    session.printed("x = 1")
    session.put("large.bin", os.urandom(20 << 20))
    sleep(session)

    configure(keeping(), granted="other")
    assert "keeping" in refusal(session.submit("x"), 403)
    configure(policy())
    assert "storage.keep" in refusal(session.submit("x"), 403)
    configure(keeping(limits="{memory: 256MiB, workspace: 8MiB}"))
    assert "could not be restored" in refusal(session.submit("x"), 413)
    configure(
        keeping(limits="{memory: 256MiB, workspace: 32MiB}", python="{allowed_imports: [json]}")
    )
    assert session.printed("print(x)") == "1"
    described = session.describe()
    assert (described["limits"]["memory_bytes"], described["allowed_imports"]) == (
        256 << 20,
        ["json"],
    )


def test_a_save_that_fails_is_told_and_costs_no_earlier_save(start_daemon):
    tenants = "acme: {policies: [keeping], limits: {storage: 4MiB}}\n"
    daemon = start_daemon({"keeping": keeping(), "tenants": tenants})
    session = daemon.open(daemon.client(daemon.new_key("acme")["key"]), name="work")
    session.printed("x = 1")
    await_save(session)
    session.put("large.bin", os.urandom(8 << 20))
    assert "limits.storage" in eventually(lambda: session.describe()["save_problem"], "it to fail")
    assert "limits.storage" in session.run("x = 2")["notices"][0]
    assert "limits.storage" in refusal(session.http.post(f"{session.url}/sleep"), 429)
    assert (session.printed("print(x)"), state_of(session)) == ("2", "running")

    daemon.remove(session.container)
    eventually(lambda: state_of(session) == "asleep", "the loss to be noticed")
    woken = session.run("print(x)")
    assert (woken["stdout"], woken["variables"]) == ("1\n", "rolled_back")
    await_save(session)
    assert session.describe()["save_problem"] is None


def test_a_damaged_save_is_named_and_kept_until_the_session_is_deleted(private):
    session = private.open(name="work", env={"TOKEN": "plain-secret"})
    session.put("notes.txt", b"plain-notes " * 1000 + os.urandom(100000))
    sleep(session)
    on_disk = b"".join(path.read_bytes() for path in private.state.rglob("*") if path.is_file())
    assert b"plain-secret" not in on_disk
    assert b"plain-notes" not in on_disk

    largest = max(stored_files(private), key=lambda path: path.stat().st_size)
    whole = largest.read_bytes()
    middle = len(whole) // 2
    largest.write_bytes(whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :])
    assert largest.name in refusal(session.submit("1"), 409)
    largest.write_bytes(whole)
    assert session.get("notes.txt").startswith(b"plain-notes")

    sleep(session)
    for path in stored_files(private):
        path.unlink()
    assert "not in the state folder" in refusal(session.submit("1"), 409)
    session.end()


def test_usage_metrics_and_audit_count_it(private):
    session = private.open(name="work")
    session.put("data.bin", os.urandom(1 << 20))
    sleep(session)
    usage = private.http.get("/api/v1/admin/usage").json()
    (stored,) = usage["storage"]
    assert stored["stored_bytes"] == stored_bytes(private)
    assert (stored["sessions_asleep"], usage["usage"][0]["saved_bytes"] > 1 << 20) == (1, True)
    time.sleep(1)
    later = private.http.get("/api/v1/admin/usage").json()
    assert later["usage"][0]["session_ms"] == usage["usage"][0]["session_ms"]
    metrics = private.http.get("/metrics").text
    assert f'paddock_sessions_asleep{{tenant="{stored["tenant"]}"}} 1' in metrics

    session.printed("1")
    assert 'paddock_wake_seconds_count{policy="keeping"} 1' in private.http.get("/metrics").text
    session.end()
    assert stored_files(private) == []
    events = private.http.get("/api/v1/admin/audit", params={"session": session.id}).json()[
        "events"
    ]
    actions = [event["action"] for event in events if event["action"].startswith("session.")]
    assert actions == ["session.create", "session.sleep", "session.wake", "session.end"]


def test_deleting_it_at_any_point_of_a_sleep_or_a_wake_leaves_nothing(private):
    with ThreadPoolExecutor(1) as worker:
        for turn in range(8):
            session = private.open(name="work")
            session.put("data.bin", os.urandom(4 << 20))
            if turn % 2:
                sleep(session)
            action = "resume" if turn % 2 else "sleep"
            racing = worker.submit(session.http.post, f"{session.url}/{action}")
            time.sleep(turn * 0.03)
            session.end()
            assert racing.result().status_code in (200, 410)
            assert stored_files(private) == []
    eventually(lambda: not private.containers(), "every container to go")


def test_one_holder_of_a_name_interrupts_only_its_own_cell(private):
    session = private.open(name="work")
    with session.stream("import time; time.sleep(3)") as first, session.stream("x = 1") as second:
        running, waiting = events_of(first), events_of(second)
        url = f"{session.url}/executions/{next(waiting)[1]['id']}/interrupt"
        assert session.http.post(url).status_code == 204
        assert [list(events)[-1][1]["status"] for events in (waiting, running)] == [
            "cancelled",
            "ok",
        ]
    assert session.http.post(url).status_code == 204
    assert "no execution" in refusal(
        session.http.post(f"{session.url}/executions/x/interrupt"), 404
    )


def test_a_retry_runs_a_cell_that_was_cancelled_before_it_began(private):
    session, once = private.open(), {"Idempotency-Key": "once"}
    with session.stream("import time; time.sleep(1)"), session.stream("print(1)", once) as second:
        waiting = events_of(second)
        session.http.post(f"{session.url}/executions/{next(waiting)[1]['id']}/interrupt")
        assert list(waiting)[-1][1]["status"] == "cancelled"
    assert session.run("print(1)", headers=once)["stdout"] == "1\n"


def test_a_mapped_array_comes_back_on_its_file(private):
    session = private.open(name="work")
    session.printed("""
import numpy as np
mapped = np.memmap("m.bin", "u1", "w+", shape=(2, 2), order="F")
mapped[0, 1] = 5
part, doubled = mapped[0], mapped * 2
""")
    sleep(session)
    woken = session.run("mapped[1, 0] = 7; print(list(open('m.bin', 'rb').read()), doubled.max())")
    assert (woken["stdout"], woken["lost_variables"]) == ("[0, 7, 5, 0] 10\n", ["part"])
