"""python -I -m paddock_archive pack FOLDER | unpack FOLDER STAGE | zip

The archive is standard output or input. STAGE is an empty, hidden folder in FOLDER, or in the
deepest folder above it that exists.
"""

import contextlib
import sys

from . import guest
from .pack import pack, pack_zip
from .unpack import unpack

with contextlib.suppress(guest.Cancelled):
    try:
        match sys.argv[1:]:
            case ["pack", folder]:
                pack(folder)
            case ["unpack", folder, stage]:
                unpack(folder, stage)
            case ["zip"]:
                pack_zip(guest.ask("paths"))
            case _:
                sys.exit(__doc__)
        guest.report_done()
    except guest.Refusal as refusal:
        guest.report_refusal(refusal)
