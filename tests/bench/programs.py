"""Programs, beside plain Python in a bare container with the same lock-down."""

from measures import Row
from rig import timed
from tunnels import TunnelBench

MEASURES = ["programs"]
CODE = "print(sum(map(int, input().split())))"
CASE = {"stdin": "1 2"}
CASES = 100
PLAIN_CASES = f"""
import subprocess, sys, time
open("main.py", "w").write({CODE!r})
began = time.perf_counter()
for _ in range({CASES}):
    assert subprocess.check_output([sys.executable, "main.py"], input=b"1 2") == b"3\\n"
print((time.perf_counter() - began) * 1000)
"""


def grade(paddock, count):
    body = {"code": CODE, "cases": [CASE] * count}
    results = paddock.call("POST", "/api/v1/programs", body)["results"]
    assert [result["stdout"] for result in results] == ["3\n"] * count


def plain_output(engine, code, samples):
    """Times a new container up to its first output."""
    with timed(samples):
        container = engine.create("python", "-c", code)
        with engine.attach(container) as stream:
            engine.start(container)
            with stream.makefile("rb") as frames:
                line = frames.read(int.from_bytes(frames.read(8)[4:], "big"))
    engine.remove(container)
    return line


class ProgramBench(TunnelBench):
    def programs(self):
        (paddock, engine), ours, theirs = self.clients(), [], []
        for _ in range(20):
            self.rest()
            with timed(ours):
                grade(paddock, 1)
            self.rest()
            assert int(plain_output(engine, "print(1 + 2)", theirs)) == 3
        beside = "plain Python in a new container"
        yield Row("A program with one case", beside, "ms", ours, theirs, at_most=0.5)

        ours, theirs = [], []
        for _ in range(5):
            self.rest()
            with timed(ours):
                grade(paddock, CASES)
            self.rest()
            theirs.append(float(plain_output(engine, PLAIN_CASES, [])))
        beside = "plain Python as often, with no reset"
        yield Row(f"A program with {CASES} cases", beside, "ms", ours, theirs, at_most=1.5)
