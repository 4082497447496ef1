"""python -P -m paddock_javascript"""

from paddock_kernel.server import serve

from .javascript import JavaScript

serve(JavaScript(), start="import")
