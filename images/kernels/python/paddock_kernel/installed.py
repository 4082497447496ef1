"""Keeps a running kernel in step with what pip installs in the user's site."""

import contextlib
import os
import site
import sys
from importlib import machinery

from paddock_site import IMAGE_SITE, put_user_site_first

from . import short_paths, streams

_folder = ""
_changed_ns = 0
_entries: set[str] = set()  # as the last cell left them
_path_files: set[str] = set()  # those that have been obeyed


def _listing(folder: str) -> set[str]:
    try:
        return set(os.listdir(folder))
    except OSError:
        return set()


def replace_the_images() -> bool:
    """Whether any has the name of one of the image's. The guest checks the same."""
    own = _listing(site.getusersitepackages()) - {"__pycache__"}
    return any(os.path.exists(os.path.join(IMAGE_SITE, name)) for name in own)


def begin() -> None:
    global _folder, _entries
    was_read = site.getusersitepackages() in sys.path
    _folder = put_user_site_first()
    _entries = _listing(_folder)
    if was_read:
        _path_files.update(name for name in _entries if name.endswith(".pth"))
    refresh()


def refresh() -> None:
    # Python would remember a folder that does not exist yet as one never to search again.
    sys.path_importer_cache[_folder] = machinery.FileFinder(
        _folder,
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
        (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
    )
    for name in sorted(_listing(_folder) - _path_files):
        if name.endswith(".pth"):  # as `pip install -e` leaves
            _path_files.add(name)
            site.addpackage(_folder, name, None)


def end_cell() -> None:
    """Says so if a new version cannot take effect, since the old one is imported."""
    global _changed_ns, _entries
    with contextlib.suppress(Exception):  # there may be no folder, and it may hold anything
        changed_ns = os.stat(short_paths.shortest(_folder)).st_mtime_ns
        if changed_ns == _changed_ns:
            return
        _changed_ns, before, _entries = changed_ns, _entries, _listing(_folder)
        refresh()
        replaced = {name.partition("-")[0] for name in before - _entries}
        news = sorted(name for name in _entries - before if name.endswith(".dist-info"))
        if stale := [name for name in news if _is_stale(name, name.partition("-")[0] in replaced)]:
            listed = ", ".join(name.removesuffix(".dist-info").replace("-", " ") for name in stale)
            streams.warn(
                f"Installed {listed}, but this kernel keeps the version that it had already "
                "imported. New processes use the new one, as will a restarted kernel."
            )


def _is_stale(dist_info: str, is_upgrade: bool) -> bool:
    version = dist_info.removesuffix(".dist-info").partition("-")[2]
    with open(os.path.join(_folder, dist_info, "RECORD")) as record:
        paths = [line.partition(",")[0] for line in record]
    for name in {path.removesuffix(".py").removesuffix("/__init__") for path in paths}:
        facts = getattr(sys.modules.get(name), "__dict__", {})
        if (file := facts.get("__file__")) and facts.get("__version__") != version:
            return is_upgrade or not file.startswith(_folder)
    return False
