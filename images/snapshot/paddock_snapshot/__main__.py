"""python -P -m paddock_snapshot FILE [PREFIX]: makes the snapshot if it is missing, and checks it.

Files beside it whose names start with PREFIX are outdated, and are removed.
On failure, the last line of stderr says why.
"""

import os
import sys
from pathlib import Path

from . import SnapshotError, check, make

# In the saved process. rseq would tie it to one kernel thread. A block that malloc had mapped could
# later be grown in place, past the end of the snapshot's file.
TUNABLES = "glibc.pthread.rseq=0:glibc.malloc.mmap_max=0"

target = Path(sys.argv[1])
if not target.exists() and os.environ.get("GLIBC_TUNABLES") != TUNABLES:
    os.execve(sys.executable, sys.orig_argv, {**os.environ, "GLIBC_TUNABLES": TUNABLES})
try:
    for prefix in sys.argv[2:]:
        for outdated in set(target.parent.glob(f"{prefix}*")) - {target}:
            outdated.unlink(missing_ok=True)
    if not target.exists():
        make.save_kernel(target)
    check.compare_restores(target)
except (SnapshotError, OSError) as error:
    target.unlink(missing_ok=True)
    sys.exit(str(error))
os._exit(0)  # tearing the libraries down would only take time
