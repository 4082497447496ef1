"""python -P -m paddock_bash"""

from paddock_kernel.server import serve

from .shell import Bash

serve(Bash(), start="import")
