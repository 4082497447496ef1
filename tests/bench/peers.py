"""What Paddock is measured beside, each on the same image and limits. Times are milliseconds."""

import json
import tempfile
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE, Popen

from harness import IMAGE, ROOT, docker
from rig import settle, timed

THREADS = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

IPYKERNEL = """
import json, sys, time
sys.path.append('/peer')
import ipykernel
from jupyter_client.manager import KernelManager
manager = KernelManager(transport='ipc', ip='/tmp/kernel')
manager.kernel_spec.argv = [sys.executable, '-c',
    'import sys; sys.path.append("/peer"); from ipykernel import kernelapp as app; '
    'app.launch_new_instance()', '-f', '{connection_file}', '--HistoryManager.enabled=False']
manager.start_kernel()
client = manager.client(); client.start_channels(); client.wait_for_ready(120)
def run():
    began = time.perf_counter()
    client.execute_interactive(sys.argv[1], output_hook=lambda message: None, store_history=False)
    return (time.perf_counter() - began) * 1000
print(json.dumps([run() for _ in range(350)][50:]))
manager.shutdown_kernel(now=True)
"""

PLAIN_CHART = """
import io, sys, time
import matplotlib.pyplot as plt
for _ in sys.stdin:
    began = time.perf_counter()
    exec(sys.argv[1], {})
    plt.savefig(io.BytesIO(), bbox_inches='tight', pil_kwargs={'compress_level': 4})
    plt.close('all')
    print((time.perf_counter() - began) * 1000, flush=True)
"""


def python_command(label, script, argument):
    limits = ["--cpus", "1", "--memory", "2g", "--network", "none", "--label", label]
    env = [part for name, value in THREADS.items() for part in ("--env", f"{name}={value}")]
    peer = ["--volume", f"{ROOT}/build/bench/ipykernel:/peer:ro"]
    command = ["--entrypoint", "python", IMAGE, "-c", script, argument]
    return ["run", "--rm", "--interactive", *limits, *env, *peer, *command]


def ipykernel(label, code):
    return json.loads(docker(*python_command(label, IPYKERNEL, code)).splitlines()[-1])


@contextmanager
def plain_chart(label, code):
    """Gives a function that draws the chart again in one warm Python, and returns its time."""
    command = ["docker", *python_command(label, PLAIN_CHART, code)]
    with Popen(command, stdin=PIPE, stdout=PIPE, text=True) as python:

        def draw():
            print(file=python.stdin, flush=True)
            return float(python.stdout.readline())

        for _ in range(3):
            draw()
        yield draw


def llm_sandbox(label, code, count):
    """A lease from its pool and one run. Its containers are reused, which Paddock's never are."""
    from llm_sandbox import SandboxSession
    from llm_sandbox.pool import PoolConfig, create_pool_manager

    samples = []
    with tempfile.TemporaryDirectory() as venv:
        python = Path(venv, "bin", "python")
        python.parent.mkdir()
        python.write_text('#!/bin/sh\nexec /opt/paddock/venv/bin/python "$@"\n')
        python.chmod(0o755)
        container = {
            "entrypoint": ["sleep", "900"],
            "network_mode": "none",
            "mem_limit": "2g",
            "nano_cpus": 10**9,
            "labels": {label: ""},
            "environment": {"PIP_NO_INDEX": "1", **THREADS},
            "volumes": {venv: {"bind": "/sandbox/.sandbox-venv", "mode": "ro"}},
        }
        pool = create_pool_manager(
            config=PoolConfig(min_pool_size=1, max_pool_size=1),
            image=IMAGE,
            runtime_configs=container,
            skip_environment_setup=True,
            keep_template=True,
        )
        for _ in range(count + 1):
            settle()
            session = SandboxSession(pool=pool)
            with timed(samples):
                session.open()
                result = session.run(code)
            assert result.exit_code == 0 and result.stdout, result
            session.close()
        pool.close()
    return samples[1:]  # the first finds its caches cold
