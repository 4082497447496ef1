"""python -P -m paddock_describe PATH | --packages"""

import importlib.metadata
import json
import os
import platform
import sys
import warnings


def _packages() -> dict[str, object]:
    found = {each.name: each.version for each in importlib.metadata.distributions()}
    ordered = sorted(found.items(), key=lambda item: item[0].lower())
    return {"python": platform.python_version(), "packages": dict(ordered)}


def _description(path: str) -> dict[str, object]:
    from .description import describe
    from .table import Unreadable

    warnings.simplefilter("ignore")
    try:
        return describe(os.path.abspath(path))
    except Unreadable as error:
        reason = str(error)
    except OSError as error:
        reason = f"it cannot be read ({error.strerror or error})"
    except MemoryError:
        reason = "it needs more memory than this sandbox has; use a larger policy"
    except Exception as error:  # parsers fail in many ways on damaged files
        reason = f"it seems damaged ({type(error).__name__}: {str(error)[:200]})"
    sys.exit(" ".join(f"Cannot describe {path}: {reason}.".split()))


if len(sys.argv) != 2:
    sys.exit("usage: python -P -m paddock_describe PATH | --packages")
answer = _packages() if sys.argv[1] == "--packages" else _description(sys.argv[1])
encoded = json.dumps(answer, ensure_ascii=False, allow_nan=False).encode(errors="replace")
sys.stdout.buffer.write(encoded + b"\n")
