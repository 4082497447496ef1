"""python -P -m paddock_describe PATH | --thumbnail=PATH | --packages"""

import json
import os
import re
import sys
import warnings

THUMBNAIL_ROOM = 600_000


def _thumbnail(path: str) -> dict[str, object]:
    from paddock_site import thumbnails

    try:
        with open(path, "rb") as file:
            return dict(thumbnails.make(file, THUMBNAIL_ROOM))
    except Exception as error:  # Pillow fails in many ways on damaged files
        sys.exit(" ".join(f"Cannot show {path} as a PNG or JPEG: {str(error)[:200]}.".split()))


def _unescaped(path: str) -> str:
    """The API writes a byte that is not UTF-8 as U+FFFD and two hexadecimal digits."""
    if os.path.lexists(path):
        return path
    return re.sub("\ufffd([89A-F][0-9A-F])", lambda byte: os.fsdecode(bytes.fromhex(byte[1])), path)


def _answer(argument: str) -> dict[str, object]:
    if argument == "--packages":
        from .packages import installed

        return installed()
    option, _, path = argument.partition("=")
    if option == "--thumbnail":
        return _thumbnail(_unescaped(path))
    if os.path.isdir(_unescaped(argument)):
        from .folder import listing

        return listing(os.path.abspath(_unescaped(argument)))
    return _description(_unescaped(argument))


def _description(path: str) -> dict[str, object]:
    from .description import describe
    from .table import reason

    warnings.simplefilter("ignore")
    try:
        return describe(os.path.abspath(path))
    except Exception as error:  # parsers fail in many ways on damaged files
        sys.exit(" ".join(f"Cannot describe {path}: {reason(error)}.".split()))


if len(sys.argv) != 2:
    sys.exit("usage: python -P -m paddock_describe PATH | --thumbnail=PATH | --packages")
encoded = json.dumps(_answer(sys.argv[1]), ensure_ascii=False, allow_nan=False).encode(
    errors="replace"
)
sys.stdout.buffer.write(encoded + b"\n")
