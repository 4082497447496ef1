"""The last release and the build under test, side by side."""

import functools
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness import BIN, IMAGE, ROOT, Daemon

SOURCE = ROOT / "build/released/source"


@dataclass(frozen=True)
class Build:
    bin: Path
    image: str

    def run(self, program, *arguments, input="", **options):
        command = [self.bin / program, *map(str, arguments)]
        return subprocess.run(
            command, input=input, capture_output=True, text=True, timeout=180, **options
        )


CURRENT = Build(BIN, IMAGE)


@functools.cache
def released():
    built = subprocess.run([ROOT / "scripts/build-released"], capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    return Build(ROOT / "build/released/bin", built.stdout.strip())


class DaemonOf(Daemon):
    """A daemon whose `build` can change between a stop and a start."""

    def __init__(self, build, *arguments, **options):
        super().__init__(*arguments, **options)
        self.build = build

    def command(self):
        return [str(self.build.bin / "paddockd"), *super().command()[1:]]
