"""Quotas, deadlines and charges, against queues, pauses, restarts and the wall clock."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from e2b_code_interpreter import Sandbox
from e2b_fixtures import access_headers, point_at
from harness import Session, events_of, eventually, policy, refusal
from stepped_clock import SteppedClock

PLAIN = policy(limits="{memory: 256MiB, idle: 10m}")
FRUGAL = {"plain": PLAIN, "tenants": "frugal: {policies: [plain], limits: {cpu_per_day: 1s}}"}
BURN = "import time; end = time.process_time() + {}\nwhile time.process_time() < end: 0"


def used(daemon, field):
    return sum(row[field] for row in daemon.http.get("/api/v1/admin/usage").json()["usage"])


def frugal_session(start_daemon):
    daemon = start_daemon(FRUGAL)
    return daemon, daemon.open(daemon.client(daemon.new_key("frugal")["key"]))


def test_queued_cells_are_held_to_the_quota_when_their_turn_comes(start_daemon):
    _, session = frugal_session(start_daemon)
    with ThreadPoolExecutor(10) as threads:
        replies = list(threads.map(session.submit, [BURN.format(1.1)] * 10))
    refused = [reply for reply in replies if reply.status_code != 200]
    assert len(refused) == 9 and "limits.cpu_per_day" in refusal(refused[0], 429)


def test_a_retry_gets_its_result_past_the_quota_and_is_not_charged(start_daemon):
    daemon, session = frugal_session(start_daemon)
    first, again = (session.submit(BURN.format(1.1), {"Idempotency-Key": "k"}) for _ in range(2))
    assert first.json() == again.json() and used(daemon, "executions") == 1


def test_a_modest_background_process_does_not_slip_under_the_quota(start_daemon):
    _, session = frugal_session(start_daemon)
    sipping = f"while True:\n exec({BURN.format(0.015)!r}); time.sleep(0.1)"
    session.printed(
        f"import subprocess; subprocess.Popen(['python', '-c', {sipping!r}])\n{BURN.format(1.1)}"
    )
    assert eventually(lambda: session.describe()["ended"], "its end")["reason"] == "cpu_quota"


def test_a_session_that_runs_on_while_paused_is_ended_from_outside(proxy, start_daemon):
    """The pause never reaches the guest, which is as good as a guest that does not heed it."""
    daemon = start_daemon({"plain": PLAIN}, env=proxy.env)
    session, still = daemon.open(), daemon.open()
    with session.stream("while True: pass") as response:
        next(events_of(response))
    proxy.rewrite_request = lambda data: data.replace(b'{"op":"pause"}', b'{"op":"usage"}')
    for paused in (session, still):
        daemon.http.post(f"/sandboxes/{paused.id}/pause").raise_for_status()
    assert "while it was paused" in eventually(lambda: session.describe()["ended"])["message"]
    assert still.describe()["state"] == "paused"


@pytest.mark.parametrize("touch", ["PATCH {url}", "GET /sandboxes/{id}"])
def test_a_one_shot_run_is_charged_once_whatever_touched_it(start_daemon, touch):
    daemon = start_daemon({"plain": PLAIN})
    body, headers = {"code": "import time; time.sleep(1)"}, {"Accept": "text/event-stream"}
    with daemon.http.stream("POST", "/api/v1/run", json=body, headers=headers) as response:
        events = events_of(response)
        next(events)
        session = Session(daemon.http, daemon.http.get("/api/v1/sessions").json()["sessions"][0])
        method, path = touch.format(url=session.url, id=session.id).split()
        daemon.http.request(method, path, json={"ttl_s": 60}).raise_for_status()
        assert list(events)[-1][1]["status"] == "ok"
    charged = used(daemon, "session_ms")
    for _ in range(2):
        daemon.stop()
        daemon.start()
    ends = daemon.http.get("/api/v1/admin/audit?action=session.end").json()["events"]
    assert used(daemon, "session_ms") == charged >= 1000 and len(ends) == 1


def test_usage_includes_live_sessions_and_counts_their_time_once(start_daemon):
    daemon = start_daemon({"plain": PLAIN})
    session = daemon.open()
    session.printed("import time; time.sleep(0.5)")
    assert used(daemon, "session_ms") >= 500
    daemon.kill()
    daemon.start()
    session.end()
    described = session.describe()
    life = datetime.fromisoformat(described["ended"]["at"]) - datetime.fromisoformat(
        described["created_at"]
    )
    assert used(daemon, "session_ms") == pytest.approx(life.total_seconds() * 1000, abs=5)


def test_the_listing_s_expiry_heeds_the_idle_limit(start_daemon, agentctl):
    daemon = start_daemon({"plain": PLAIN})
    session = daemon.open()
    env = {**daemon.env, "TZ": "UTC"}
    idle_end = datetime.fromisoformat(session.describe()["idle_expires_at"])
    for command in (["list"], ["inspect", session.id]):
        assert f"{idle_end:%Y-%m-%dT%H:%M}" in agentctl("sessions", *command, env=env).stdout
    (listed,) = json.loads(agentctl("sessions", "list", "--json", env=env).stdout)["sessions"]
    assert listed["expires_at"] == session.describe()["expires_at"]


@pytest.mark.parametrize("sign", [1, -1], ids=["forward", "back"])
def test_a_step_of_the_wall_clock_moves_no_deadline_and_no_charge(start_daemon, tmp_path, sign):
    clock = SteppedClock(tmp_path, "CLOCK_REALTIME", sign)
    daemon = start_daemon({"plain": PLAIN}, env=clock.env)
    lasting, brief = daemon.open(ttl_s=3600), daemon.open(ttl_s=3)
    lasting.printed("x = 1")
    clock.step(7200)

    eventually(lambda: brief.describe()["ended"], "the brief one's end")
    daemon.stop()
    daemon.start()
    assert lasting.printed("print(x)") == "1"
    shown_left = datetime.fromisoformat(lasting.describe()["expires_at"]) - datetime.now(UTC)
    assert 3000 < shown_left.total_seconds() - sign * 7200 <= 3601
    lasting.end()
    assert 6000 <= used(daemon, "session_ms") < 600_000


def test_an_interrupt_in_a_pause_waits_for_the_resume_even_through_a_restart(
    start_daemon, monkeypatch
):
    daemon = start_daemon({"plain": PLAIN})
    point_at(monkeypatch, daemon)
    sandbox = Sandbox.create()
    sandbox.run_code("a = 5")
    body = {"code": "import time; print('begun', flush=True); time.sleep(200)"}
    with daemon.http.stream(
        "POST", "/execute", json=body, headers=access_headers(sandbox)
    ) as reply:
        lines = reply.iter_lines()
        next(lines)
        sandbox.pause()
    time.sleep(3)  # longer than a kernel is given to heed an interrupt
    daemon.stop()
    daemon.start()
    assert Sandbox.connect(sandbox.sandbox_id).run_code("a", timeout=60).text == "5"
