"""A package index, as pages for World.site(), and wheels to put in it."""

import io
import re
import zipfile
from collections.abc import Mapping

from harness import ROOT

DOWNLOADED = ROOT / "build" / "tools" / "wheels"


def wheel(name: str, version: str = "1.0", source: str = "", needs: str = "") -> dict[str, bytes]:
    """{file name: contents}, of a package that is one module."""
    about = f"{name}-{version}.dist-info"
    files = {
        f"{name}/__init__.py": f"__version__ = {version!r}\n{source}",
        f"{about}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        + (f"Requires-Dist: {needs}\n" if needs else ""),
        f"{about}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        f"{about}/RECORD": "",
    }
    contents = io.BytesIO()
    with zipfile.ZipFile(contents, "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return {f"{name}-{version}-py3-none-any.whl": contents.getvalue()}


def downloaded(pattern: str = "*") -> dict[str, bytes]:
    """Real wheels, of those that tests/index-wheels.txt pins."""
    found = {path.name: path.read_bytes() for path in DOWNLOADED.glob(f"{pattern}.whl")}
    assert found, f"{DOWNLOADED} has no wheels; run scripts/test"
    return found


def pages(wheels: Mapping[str, bytes], base: str = "") -> dict[str, object]:
    """The index is at `base`/simple."""
    links: dict[str, str] = {}
    for file in wheels:
        project = re.sub(r"[_.]+", "-", file.partition("-")[0]).lower()
        links[project] = f'{links.get(project, "")}<a href="../../files/{file}">{file}</a>\n'
    html = {"Content-Type": "text/html"}
    return {
        **{f"{base}/simple/{name}/": (200, html, text.encode()) for name, text in links.items()},
        **{f"{base}/files/{file}": contents for file, contents in wheels.items()},
    }
