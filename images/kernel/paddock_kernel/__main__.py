"""python -P -m paddock_kernel LANGUAGE"""

import os
import sys

from .server import prepare, serve

if sys.argv[1:] not in (["python"], ["bash"]):
    sys.exit("usage: python -P -m paddock_kernel python|bash")

preload = [name for name in os.environ.get("PADDOCK_PRELOAD", "").split(",") if name]
serve(prepare(sys.argv[1], preload), start="import")
