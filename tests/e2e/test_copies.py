"""Forks and checkpoints, through the native API."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from harness import eventually, policy, refusal
from lasting import (
    CHECK,
    DEFINE,
    checkpoint,
    fork,
    keeping,
    sleep,
    state_of,
    stored_bytes,
    stored_files,
)

SESSIONS, CHECKPOINTS = "/api/v1/sessions", "/api/v1/checkpoints"
SMALL = "{memory: 256MiB, workspace: 32MiB}"
GENERATORS = """
import random
import numpy as np
free, seeded = np.random.default_rng(), np.random.default_rng(7)
"""
SLOW_TO_SAVE = """
import time
class Slow:
    def __reduce__(self):
        time.sleep(6)
        return int, ()
slow = Slow()
"""
DRAW = "print(random.random(), np.random.rand(), free.random(), seeded.random())"


@pytest.fixture
def private(start_daemon):
    return start_daemon({"keeping": keeping()})


def assert_independent(sessions):
    for number, session in enumerate(sessions):
        session.printed(f"first.append({number}); open('mine.txt', 'a').write('{number}')")
    for number, session in enumerate(sessions):
        assert (
            session.printed("print(second, open('mine.txt').read())") == f"[1, {number}] {number}"
        )
    *unseeded, seeded = zip(*(session.printed(DRAW).split() for session in sessions), strict=True)
    assert [len(set(draws)) for draws in unseeded] == [len(sessions)] * 3
    assert len(set(seeded)) == 1


def test_a_fork_stores_nothing_and_shares_nothing(start_daemon):
    daemon = start_daemon({"plain": policy(limits="{memory: 512MiB, workspace: 64MiB}")})
    original = daemon.open(user="ada", labels={"team": "a"}, env={"TOKEN": "hush"}, memory_mb=500)
    original.printed(DEFINE + GENERATORS)
    data = os.urandom(9 << 20)
    original.put("data.bin", data)
    copies = fork(original, count=2)
    for copy in copies:
        checked = copy.run(CHECK)
        assert checked["stdout"] == "all there\n", checked
        assert sorted(checked["lost_variables"]) == ["connection", "numbers"]
        assert copy.get("data.bin") == data
        assert copy.printed("import os; print(os.environ['TOKEN'])") == "hush"
        for field in ("user", "labels", "policy", "tenant", "limits"):
            assert copy.describe()[field] == original.describe()[field]
    assert original.printed("print(next(numbers))") == "0"
    assert_independent([original, *copies])
    assert stored_files(daemon) == []


def test_a_checkpoint_outlives_its_session_and_a_restart(private):
    original = private.open(name="work", user="ada")
    original.printed(DEFINE + GENERATORS)
    made = checkpoint(original, name="fitted")
    original.printed("del frame")
    original.end()
    private.kill()
    private.start()

    assert private.http.get(CHECKPOINTS).json() == {"checkpoints": [made], "next_cursor": None}
    copies = [
        private.open(checkpoint=made["id"]),
        private.open(checkpoint="fitted", user="ada", name="next"),
    ]
    sleep(copies[1])
    for copy in copies:
        assert copy.printed(CHECK) == "all there"
        assert copy.describe()["user"] == "ada"
    assert_independent(copies)
    other = private.http.post(SESSIONS, json={"checkpoint": made["id"], "user": "bob"})
    assert "no checkpoint" in refusal(other, 404)
    other = private.http.post(SESSIONS, json={"checkpoint": made["id"], "policy": "another"})
    assert "policy and the user of its checkpoint" in refusal(other, 400)

    assert private.http.delete(f"{CHECKPOINTS}/{made['id']}").status_code == 204
    assert "no checkpoint" in refusal(
        private.http.post(SESSIONS, json={"checkpoint": made["id"]}), 404
    )
    sleep(copies[1])
    assert copies[1].printed("print(rate)") == "2"
    copies[1].end()
    assert stored_files(private) == []


def test_checkpoints_share_unchanged_files_and_are_listed_in_pages(private):
    session = private.open()
    session.put("data.bin", os.urandom(8 << 20))
    made = []
    for number in range(3):
        session.printed(f"x = {number}")
        made.append(checkpoint(session, name="latest")["id"])
    assert stored_bytes(private) < 9 << 20
    assert private.http.get(f"{CHECKPOINTS}/latest").json()["id"] == made[-1]
    assert private.open(checkpoint=made[0]).printed("print(x)") == "0"

    first = private.http.get(CHECKPOINTS, params={"limit": 2, "session": session.id}).json()
    rest = private.http.get(CHECKPOINTS, params={"cursor": first["next_cursor"]}).json()
    assert [found["id"] for found in first["checkpoints"] + rest["checkpoints"]] == made[::-1]
    assert private.http.get(CHECKPOINTS, params={"user": "nobody"}).json()["checkpoints"] == []


def test_an_unused_checkpoint_expires(start_daemon):
    daemon = start_daemon({"brief": keeping(limits=SMALL, storage="{keep: 2s}")})
    made = checkpoint(daemon.open())
    assert stored_files(daemon)
    eventually(lambda: not stored_files(daemon), "its data to go")
    assert daemon.http.get(f"{CHECKPOINTS}/{made['id']}").status_code == 404


def test_a_copy_wakes_a_sleeping_original_and_is_refused_by_a_paused_one(private):
    original = private.open(name="work")
    original.printed("x = 1")
    sleep(original)
    (copy,) = fork(original, ttl_s=500)
    assert (copy.printed("print(x)"), state_of(original)) == ("1", "running")
    assert (copy.describe()["name"], copy.describe()["idle_expires_at"]) == (None, None)
    original.http.post(f"{original.url}/pause").raise_for_status()
    for action in ("fork", "checkpoints"):
        assert "paused" in refusal(original.http.post(f"{original.url}/{action}"), 409)


def test_copies_asked_for_at_once_take_turns(private):
    original = private.open(name="work")
    original.printed("x = 1")
    with ThreadPoolExecutor(4) as workers:
        forks = [workers.submit(fork, original) for _ in range(2)]
        made = [workers.submit(checkpoint, original) for _ in range(2)]
    copies = [future.result()[0] for future in forks]
    copies += [private.open(checkpoint=future.result()["id"]) for future in made]
    assert [copy.printed("print(x)") for copy in copies] == ["1"] * 4


def test_a_fork_that_cannot_finish_leaves_no_copy(start_daemon):
    daemon = start_daemon(
        {
            "few": policy("{warm: 0, max: 4}", limits=SMALL),
            "tenants": "acme: {policies: [few], limits: {sessions: 3}}\n",
        }
    )
    original = daemon.open(daemon.client(daemon.new_key("acme")["key"]))
    url = f"{original.url}/fork"
    assert "count" in refusal(original.http.post(url, json={"count": 101}), 400)
    assert "pool.max" in refusal(original.http.post(url, json={"count": 4}), 429)
    assert "limits.sessions" in refusal(original.http.post(url, json={"count": 3}), 429)

    original.printed(SLOW_TO_SAVE)
    with pytest.raises(httpx.ReadTimeout):
        original.http.post(url, json={"count": 2}, timeout=3)
    time.sleep(0.5)
    assert len(original.http.get(SESSIONS).json()["sessions"]) == 1
    eventually(lambda: daemon.pool("few")["leased"] == 1, "the copies' sandboxes to go")
    original.printed("del slow")
    assert len(fork(original, count=2)) == 2
