"""Runs parts of numpy's and pandas' own test suites in a restored kernel and in a plain one.

    PYTHONPATH=tests/e2e build/venv/bin/python tests/bench/compare_snapshot.py [PATH...]

It fails if any test's outcome differs.
"""

import collections
import json
import os
import subprocess
import sys
import tempfile
import zipfile
from contextlib import closing
from pathlib import Path

from harness import Daemon, policy

SUITES = [
    "numpy/fft",
    "numpy/random/tests/test_generator_mt19937.py",
    "numpy/linalg/tests/test_linalg.py",
    "numpy/_core/tests/test_numeric.py",
    "numpy/lib/tests/test_function_base.py",
    "numpy/lib/tests/test_io.py",
    "pandas/tests/groupby/aggregate",
    "pandas/tests/reshape/merge",
    "pandas/tests/io/parser/common",
    "pandas/tests/io/test_parquet.py",
]
CELL = """
import json, sys
sys.path.append('/mnt/tools')
import numpy, pandas, pytest
pandas.__path__.append('/mnt/tools/wheels/pandas')
class Outcomes(dict):
    __hash__ = object.__hash__
    def pytest_runtest_logreport(self, report):
        if report.when == 'call' or report.outcome != 'passed':
            self[report.nodeid] = report.outcome
outcomes = Outcomes()
pytest.main(['-qq', '--tb=line', '-p', 'no:cacheprovider', '-m', 'not slow and not network',
             '--continue-on-collection-errors', '--import-mode=importlib',
             '-p', 'pandas.conftest', '--rootdir=/mnt/tools/wheels',
             *['/mnt/tools/wheels/' + suite for suite in {suites}]], plugins=[outcomes])
with open('/home/user/outcomes.json', 'w') as file: json.dump(outcomes, file)
"""


def outcomes_in(daemon, name, suites):
    assert daemon.pool(name)["snapshot"]["in_use"] == (name == "restored")
    with daemon.open(policy=name) as session:
        daemon.http.timeout = None
        report = session.run(CELL.format(suites=suites))
        outcomes = json.loads(session.get("outcomes.json"))
    assert outcomes, report
    print(name, dict(collections.Counter(outcomes.values())), flush=True)
    return outcomes


def unpack_tests(folder):
    """The image leaves the tests out, so they come from the wheels that it was built from."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "paddock")
    for wheel in [*cache.glob("wheels-*/numpy-*.whl"), *cache.glob("wheels-*/pandas-*.whl")]:
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(folder, [name for name in archive.namelist() if "/tests/" in name])


def main():
    with tempfile.TemporaryDirectory() as folder:
        tools = Path(folder, "tools")
        target = ["--target", tools, "--python-version", "3.13", "--only-binary", ":all:"]
        pip = [sys.executable, "-m", "pip", "install", "--quiet"]
        subprocess.run([*pip, *target, "pytest", "hypothesis"], check=True)
        unpack_tests(tools / "wheels")
        policies = {
            name: policy(
                "{warm: 1}",
                limits="{memory: 4GiB, execution: 2h}",
                python=f"{{preload: [numpy, pandas, matplotlib.pyplot], snapshot: {flag}}}",
                datasets=f"[{{host: {tools}, at: /mnt/tools}}]",
            )
            for name, flag in (("restored", "true"), ("plain", "false"))
        }
        with closing(Daemon(Path(folder), policies, snapshots=True)) as daemon:
            daemon.start()
            restored, plain = (
                outcomes_in(daemon, name, sys.argv[1:] or SUITES) for name in policies
            )
    differing = sorted(
        test for test in {*restored, *plain} if restored.get(test) != plain.get(test)
    )
    for test in differing:
        print(f"{test}: {restored.get(test)} restored, {plain.get(test)} plain")
    sys.exit(bool(differing))


if __name__ == "__main__":
    main()
