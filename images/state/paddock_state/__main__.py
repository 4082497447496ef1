"""python -I -m paddock_state save | load

A save writes the stream to standard output, and a load reads it from standard input. The other of
the two is a file in which the guest keeps our notes from one run to the next.
"""

import contextlib
import os
import sys

from paddock_archive import guest

with contextlib.suppress(guest.Cancelled, BrokenPipeError):
    try:
        match sys.argv[1:]:
            case ["save"]:
                from .save import save

                guest.report_done(save(guest.ask("request")))
            case ["load"]:
                from .load import load

                guest.report_done(load(guest.ask("request")))
            case _:
                sys.exit(__doc__)
    except guest.Refusal as refusal:
        guest.report_refusal(refusal)
os._exit(0)  # the reply waits for this, and tearing down would only take time
