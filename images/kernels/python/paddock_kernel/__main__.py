"""python -P -m paddock_kernel LANGUAGE"""

import sys

from .server import preload_list, prepare, serve

if sys.argv[1:] not in (["python"], ["bash"]):
    sys.exit("usage: python -P -m paddock_kernel python|bash")

serve(prepare(sys.argv[1], preload_list()), start="import")
