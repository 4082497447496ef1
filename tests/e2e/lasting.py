"""What the tests of saved sessions share."""

from datetime import UTC, datetime

from harness import Session, eventually, policy

KEEP = "{keep: 1h}"

DEFINE = """
import sqlite3
import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

frame = pd.DataFrame({"x": [1.0, 2.0, 3.0], "y": [3.0, 5.0, 7.0]})
model = LinearRegression().fit(frame[["x"]].values, frame["y"])
rate = 2

class Till:
    def __init__(self, cash):
        self.cash = cash
    def worth(self):
        return self.cash * rate

till = Till(21)
scale = lambda value: value * rate
first = second = [1]
numbers = (n for n in range(3))
connection = sqlite3.connect(":memory:")
frame.to_csv("frame.csv", index=False)
"""

CHECK = """
assert frame["y"].sum() == 15 and pd.read_csv("frame.csv").equals(frame)
assert round(model.predict(np.array([[4.0]]))[0]) == 9
assert isinstance(till, Till) and till.worth() == 42 and scale(4) == 8
assert first is second and first == [1]
print("all there")
"""


def keeping(pool="{warm: 0}", limits="{memory: 512MiB, workspace: 64MiB}", **keys):
    return policy(pool, limits=limits, **{"storage": KEEP, **keys})


def sleep(session):
    described = session.http.post(f"{session.url}/sleep")
    assert described.status_code == 200, described.text
    return described.json()


def state_of(session):
    return session.describe()["state"]


def await_save(session):
    """Until its save holds all that was done before this call."""
    now = datetime.now(UTC)

    def is_saved():
        saved_at = session.describe()["saved_at"]
        return saved_at and datetime.fromisoformat(saved_at) >= now

    eventually(is_saved, "the session to be saved")


def fork(session, **fields):
    response = session.http.post(f"{session.url}/fork", json=fields)
    assert response.status_code == 201, response.text
    return [Session(session.http, described) for described in response.json()["sessions"]]


def checkpoint(session, **fields):
    response = session.http.post(f"{session.url}/checkpoints", json=fields)
    assert response.status_code == 201, response.text
    return response.json()


def stored_files(daemon):
    return [path for path in (daemon.state / "checkpoints").glob("*/*/*/*") if path.is_file()]


def data_blocks(path):
    """Those of 4 KiB that are not holes."""
    with path.open("rb") as file:
        return sum(any(block) for block in iter(lambda: file.read(4096), b""))


def stored_bytes(daemon):
    return sum(map(data_blocks, stored_files(daemon))) * 4096
