"""The daemon is killed at random points of saves, sleeps and wakes."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime

import httpx
import pytest
from harness import eventually
from lasting import keeping, sleep, state_of, stored_bytes, stored_files

KILLS = 50
# A file and a variable of some size, which a torn save would leave at odds with the step.
STEP = """
import random
step = {step}
blob = random.Random(step).randbytes(2 << 20)
open("data.bin", "wb").write(blob[::-1])
"""
VERIFY = """
assert blob == random.Random(step).randbytes(2 << 20)
print(step, open("data.bin", "rb").read() == blob[::-1])
"""


class Worker:
    """Takes a session through steps and sleeps, and notes what the daemon has promised."""

    def __init__(self, daemon, name):
        self.session = daemon.open(name=name)
        self.step, self.finished, self.promised = 0, {}, 0
        self.advance()
        self.note(sleep(self.session))

    def advance(self):
        self.step += 1
        if self.session.submit(STEP.format(step=self.step)).json().get("status") == "ok":
            self.finished[self.step] = datetime.now(UTC)

    def note(self, described):
        if described.get("saved_at"):
            saved_at = datetime.fromisoformat(described["saved_at"])
            saved = [step for step, at in self.finished.items() if at < saved_at]
            self.promised = max([self.promised, *saved])

    def work(self, pauses):
        with suppress(httpx.TransportError):
            for pause in pauses:
                self.advance()
                time.sleep(pause)
                self.note(self.session.describe())
                asleep = self.session.http.post(f"{self.session.url}/sleep")
                if asleep.status_code == 200:
                    self.promised = max(self.finished)

    def verify(self):
        self.note(self.session.describe())
        woken = eventually(lambda: self.session.submit(VERIFY).json().get("stdout"), "it to answer")
        step, is_whole = woken.split()
        assert is_whole == "True"
        assert self.promised <= int(step) <= self.step
        self.finished = {int(step): datetime.now(UTC)}


@pytest.mark.slow
def test_each_session_wakes_as_last_saved_and_nothing_is_left(start_daemon):
    chance = random.Random(13)
    limits = "{memory: 256MiB, workspace: 32MiB}"
    daemon = start_daemon({"keeping": keeping("{warm: 1}", limits=limits)})
    workers = [Worker(daemon, name) for name in ("one", "two")]

    for kill in range(KILLS):
        with ThreadPoolExecutor(len(workers)) as threads:
            plans = [[chance.choice([0, 0, 0, 1.05]) for _ in range(20)] for _ in workers]
            working = [
                threads.submit(worker.work, plan)
                for worker, plan in zip(workers, plans, strict=True)
            ]
            time.sleep(chance.uniform(0, 1.2))
            daemon.kill()
        for future in working:
            future.result()
        is_reboot = kill % 2 == 0
        if is_reboot and (containers := daemon.containers()):
            daemon.remove(*containers, check=False)
        daemon.start()
        for worker in workers:
            if is_reboot:
                eventually(lambda w=worker: state_of(w.session) == "asleep", "the loss to be seen")
            worker.verify()

    for worker in workers:
        sleep(worker.session)
    counted = daemon.http.get("/api/v1/admin/usage").json()["storage"][0]["stored_bytes"]
    assert stored_bytes(daemon) == counted < len(workers) * (10 << 20)
    for worker in workers:
        worker.session.end()
    assert stored_files(daemon) == []
    daemon.stop()
    assert (daemon.containers(everything=True), daemon.volumes()) == (set(), set())
