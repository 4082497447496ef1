"""Where datasets and other mounts begin."""

import os
import re


def mount_points() -> set[str]:
    with open("/proc/self/mounts", "rb") as table:
        escaped = [line.split(b" ")[1] for line in table]
    return {os.fsdecode(re.sub(rb"\\([0-7]{3})", _byte, path)) for path in escaped}


def _byte(escape: re.Match[bytes]) -> bytes:
    return bytes([int(escape[1], 8)])
