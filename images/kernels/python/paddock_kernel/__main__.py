"""python -P -m paddock_kernel"""

from .python import prepare
from .server import serve

serve(prepare(), start="import")
