"""The measures of saved sessions and of the standby."""

import json
import shutil
import sqlite3
import time
from contextlib import ExitStack, closing

from harness import Daemon, policy
from measures import CELL, PRELOAD, Bench, Row
from rig import Paddock, settle, timed

KEEPING = {"limits": "{memory: 4GiB, workspace: 2GiB}", "storage": "{keep: 1h}"}
POLICIES = {
    "keeping": policy("{warm: 1}", python=f"{{{PRELOAD}}}", **KEEPING),
}
MEASURES = ["wake", "unchanged", "asleep", "standby"]
ASLEEP = 10_000

# 100 MB of frames, and 100 files of 1 MB, half of them text and half noise.
FILL = """
import os, numpy as np, pandas as pd
rng = np.random.default_rng(0)
frames = [
    pd.DataFrame({"id": np.arange(n := 781_250), "group": rng.integers(100, size=n),
                  "price": rng.random(n), "cost": rng.normal(size=n)})
    for _ in range(4)
]
os.mkdir("files")
for number in range(50):
    rows = frames[0][number * 15_000 :][:25_000]
    open(f"files/{number}.csv", "w").write(rows.to_csv()[:1_000_000])
    open(f"files/{number}.bin", "wb").write(rng.bytes(1_000_000))
del rows
"""
PACK = """
import pickle, tarfile
pickle.dump(frames, open("frames.pickle", "wb"), 5)
with tarfile.open("files.tar", "w") as tar:
    tar.add("files")
"""
UNPACK = """
import os, pickle, tarfile
frames = pickle.load(open("frames.pickle", "rb"))
tarfile.open("files.tar").extractall(filter="data")
"""
CHECK = "assert len(frames) == 4 and len(os.listdir('files')) == 100"


def clone_sleeper(daemon, original):
    """Copies a sleeping session's row and folder, since a container for each would take an hour."""
    (folder,) = daemon.state.glob(f"checkpoints/*/*/{original}")
    with closing(sqlite3.connect(daemon.state / "paddock.db")) as database, database:
        query = "SELECT created_ms, record FROM sessions WHERE id = ?"
        created_ms, text = database.execute(query, [original]).fetchone()
        for number in range(1, ASLEEP):
            clone = f"{number:024x}"
            record = {**json.loads(text), "id": clone, "name": f"session-{number}"}
            row = [clone, created_ms, json.dumps(record)]
            database.execute("INSERT INTO sessions VALUES (?, ?, ?)", row)
            copied = shutil.copytree(folder, folder.with_name(clone))
            (copied / f"{original}.manifest").rename(copied / f"{clone}.manifest")


def cells_in_turns(sessions, count, pause_s=0):
    samples = [[] for _ in sessions]
    for _ in range(count + count // 5):
        for (paddock, session), own in zip(sessions, samples, strict=True):
            time.sleep(pause_s)
            with timed(own):
                paddock.run(session, CELL)
    return [own[-count:] for own in samples]


class SavingBench(Bench):
    def wake(self):
        with self.daemon.open(policy="keeping") as packer:
            packer.printed(FILL + PACK)
            packed = {name: packer.get(name) for name in ("frames.pickle", "files.tar")}
        (paddock, _), ours, theirs = self.clients(), [], []
        paddock.run(sleeper := paddock.open("keeping"), FILL)
        for _ in range(10):
            paddock.call("POST", f"{sleeper}/sleep")
            self.rest()
            with timed(ours):
                paddock.run(sleeper, CHECK)
            self.rest()
            with timed(theirs):
                session = paddock.open("keeping")
                for name, data in packed.items():
                    paddock.connection.request(
                        "PUT", f"{session}/files/{name}", data, paddock.headers
                    )
                    assert json.load(paddock.connection.getresponse())["size"] == len(data)
                paddock.run(session, UNPACK + CHECK)
            paddock.end(session)
        paddock.end(sleeper)
        beside = "uploading, unpickling and untarring them"
        yield Row("Waking 200 MB of frames and files", beside, "ms", ours, theirs, at_most=1.5)

    def unchanged(self):
        paddock, _ = self.clients()
        session, stored, made = paddock.open("keeping"), [], []
        write = "import os\nfor n in {}: open(f'f{{n}}', 'wb').write(os.urandom(1_000_000))"
        for numbers in ("range(1000)", "[500]"):
            paddock.run(session, write.format(numbers))
            made.append(paddock.call("POST", f"{session}/checkpoints")["id"])
            (storage,) = paddock.call("GET", "/api/v1/admin/usage")["storage"]
            stored.append(storage["stored_bytes"] / (1 << 20))
        paddock.end(session)
        for checkpoint in made:
            paddock.call("DELETE", f"/api/v1/checkpoints/{checkpoint}")
        work, more = "Stored for a change to one of 1,000 files", stored[1] - stored[0]
        yield Row(work, "for all of them", "MiB", [more], stored[:1], at_most=0.01)

    def asleep(self):
        policies = {"keeping": policy(python=f"{{{PRELOAD}}}", **KEEPING)}
        with ExitStack() as stack:
            crowded, empty = (
                stack.enter_context(closing(Daemon(self.daemon.folder / name, policies))).start()
                for name in ("crowded", "empty")
            )
            original = crowded.open(name="session-0", user="someone", labels={"team": "finance"})
            crowded.http.post(f"{original.url}/sleep").raise_for_status()
            crowded.stop()
            clone_sleeper(crowded, original.id)
            crowded.start()
            assert original.printed("print(1)") == "1"
            crowded.http.post(f"{original.url}/sleep").raise_for_status()
            (storage,) = crowded.http.get("/api/v1/admin/usage").json()["storage"]
            assert storage["sessions_asleep"] == ASLEEP
            crowded.http.get("/api/v1/sessions?limit=1000").raise_for_status()

            clients = [Paddock(daemon) for daemon in (crowded, empty)]
            sessions = [(paddock, paddock.open("keeping")) for paddock in clients]
            settle()
            ours, theirs = cells_in_turns(sessions, 1000)
            peak = crowded.status("VmHWM") / 1024
        work = "with 10,000 sessions asleep"
        yield Row(f"Peak memory {work}", "its bound", "MiB", [peak], [64], at_most=1)
        yield Row(f"A cell {work}", "with none", "ms", ours, theirs, at_most=1.1)

    def standby(self):
        paddock, _ = self.clients()
        sessions = [(paddock, paddock.open(name)) for name in ("cold", "no-standby")]
        self.rest()
        ours, theirs = cells_in_turns(sessions, 100, pause_s=0.1)
        for _, session in sessions:
            paddock.end(session)
        yield Row(
            "A cell after a pause, with a standby", "without", "ms", ours, theirs, at_most=1.25
        )
