"""Containers that are set up as the Kubernetes engine sets up a pod, and reached only by exec."""

import json
import random
import subprocess
import tempfile
from pathlib import Path

from guest import Channel, new_name, run_command
from harness import docker, eventually

CONNECT = "/opt/paddock/bin/connect"
PROCESS_LIMIT, OPEN_FILES = 40, 512
# Root's, with mode 1777. A --tmpfs would get the mode of the image's folder.
EMPTY_DIR = (
    "--mount=type=volume,target=/home/user,volume-nocopy,volume-driver=local,"
    "volume-opt=type=tmpfs,volume-opt=device=tmpfs,volume-opt=o=mode=1777"
)


def lacking(folder, call, *conditions):
    """The flags for a Linux that lacks a system call, as an older one would."""
    rule = {"names": [call], "action": "SCMP_ACT_ERRNO", "args": conditions}
    profile = folder / "profile.json"
    profile.write_text(json.dumps({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule]}))
    return [f"--security-opt=seccomp={profile}"]


def load_script(pod, script, language="bash", **fields):
    listing = f'[{{"size": {len(script)}}}]'
    loading = pod.open("program.load", language=language, list_size=len(listing), **fields)
    assert loading.write((listing + script).encode()).end().wait() == {}


class Pod(Channel):
    """With `ready`, its kernel is started, and it is leased."""

    def __init__(self, terms=None, ready=True, **options):
        self.terms, self.is_readied = terms or {}, ready
        self.container, self.uid = new_name(), random.randrange(1 << 20, 1 << 30)
        self.passwd = tempfile.NamedTemporaryFile("w")  # noqa: SIM115
        Path(self.passwd.name).write_text(f"user:x:{self.uid}:61000::/home/user:/bin/bash\n")
        Path(self.passwd.name).chmod(0o644)
        self.options = {
            "user": [f"--user={self.uid}:61000", f"--volume={self.passwd.name}:/etc/passwd:ro"],
            "processes": [
                f"--env=PADDOCK_PROCESS_LIMIT={PROCESS_LIMIT}",
                f"--env=PADDOCK_OPEN_FILES={OPEN_FILES}",
            ],
            "cluster": ["--env=KUBERNETES_PORT=443", "--env=KUBERNETES_SERVICE_PORT=443"],
            "guard": ["--env=PADDOCK_GUARD_NETWORK=1"],
            "score": ["--oom-score-adj=999"],
            "workspace": [EMPTY_DIR],
            "input": [],
            **options,
        }

    def __enter__(self):
        _, _, *arguments = run_command(self.container, **self.options)
        docker("create", *arguments)
        self.log = subprocess.Popen(
            ["docker", "start", "--attach", self.container],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        try:
            eventually(lambda: self.inspect("{{.State.Running}}") == "true")
            super().__init__(self.exec_command(CONNECT))
            self.hello()
            if self.is_readied:
                self.greeting = self.ask("context.ready")
                self.lease(**self.terms)
            return self
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, kind=True, *exception):
        docker("rm", "--force", "--volumes", self.container, check=False)
        self.passwd.close()
        logged = self.log.communicate()[0]
        if hasattr(self, "process"):
            self.close()
        assert kind or not logged, "it would be in the node's log"

    def inspect(self, template):
        return docker("inspect", "--format", template, self.container).strip()

    def exec_command(self, *argv):
        return ["docker", "exec", "--interactive", self.container, *argv]
