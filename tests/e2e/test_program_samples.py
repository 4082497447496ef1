"""Each of program_samples.txt gives the same outputs and exit code through POST /api/v1/programs as
under plain Python, in a container of the same image that Paddock has no part in."""

import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import pytest
from harness import IMAGE

_, *PARTS = re.split(r"(?m)^## (.*)\n", Path(__file__).with_name("program_samples.txt").read_text())
SAMPLES = dict(zip(PARTS[::2], PARTS[1::2], strict=True))
CASE = {"stdin": "3\n1 2 3\ncafé\r\n\nno line end", "args": ["--count", "2", "two words", ""]}
FILES = {
    "notes.txt": "one\ntwo\n",
    "helper.py": "def double(n): return 2 * n\nif __name__ == '__main__': print('as main')",
    "shapes/__init__.py": "",
    "shapes/circle.py": "import math\ndef area(r): return math.pi * r * r",
    "data/sales.csv": "region,units\nnorth,2\nsouth,3\nnorth,4\n",
}
PLAIN = """
import json, os, pathlib, subprocess, sys
samples, files, case = json.load(sys.stdin)
pathlib.Path("/tmp/input").write_bytes(case["stdin"].encode())
outcomes = {}
for name, code in samples.items():
    os.system("rm -rf /home/user/*")
    for path, text in {**files, "main.py": code}.items():
        pathlib.Path(path).parent.mkdir(exist_ok=True)
        pathlib.Path(path).write_text(text)
    command = [sys.executable, "main.py", *case["args"]]
    done = subprocess.run(command, stdin=open("/tmp/input"), capture_output=True)
    outcomes[name] = [done.returncode, done.stdout.decode(), done.stderr.decode()]
print(json.dumps(outcomes))
"""


@cache
def plain_outcomes():
    container = ["--rm", "--interactive", "--network", "none", "--entrypoint", "python", IMAGE]
    given = json.dumps([SAMPLES, FILES, CASE])
    return json.loads(
        subprocess.check_output(["docker", "run", *container, "-c", PLAIN], input=given, text=True)
    )


@pytest.mark.slow
@pytest.mark.parametrize("case_count", [1, 3], ids=["started", "forked"])
def test_programs_behave_as_under_plain_python(daemon, case_count):
    def outcome(code):
        body = {"code": code, "files": FILES, "cases": [CASE] * case_count, "wait_ms": 60000}
        response = daemon.http.post("/api/v1/programs", json=body)
        assert response.status_code == 200, response.text
        result = response.json()["results"][-1]
        code = -result["signal"] if result["signal"] else result["exit_code"]
        assert result["status"] == ("crashed" if code < 0 else "error" if code else "ok")
        return [code, result["stdout"], result["stderr"]]

    with ThreadPoolExecutor(4) as threads:
        plain = threads.submit(plain_outcomes)
        ours = dict(zip(SAMPLES, threads.map(outcome, SAMPLES.values()), strict=True))
    differing = {
        name: (ours[name], theirs)
        for name, theirs in plain.result().items()
        if ours[name] != theirs
    }
    assert not differing, "\n".join(f"{name}: {both!s:.2000}" for name, both in differing.items())
    assert len(ours) >= 200 and 50 < sum(code != 0 for code, _, _ in ours.values()) < 100
