"""Checks that no C files of one folder, among those given, use each other in a circle."""

import graphlib
import itertools
import posixpath
import re
import sys
from collections import defaultdict

from c_source import code_of

# clang-format puts a definition, and a function's opening brace, at the start of a line.
DEFINITION = re.compile(
    r"^(?!\s)(?P<static>static\b)?[\w\s*]*?\b(?P<name>\w+)(?:\([^;{}]*\)\n\{|(?:\[\w*\])* =)",
    re.MULTILINE,
)
NAME = re.compile(r"(?<![.\w])(?<!->)(?<!struct )(?<!enum )\w+")


def circle(files: list[str]) -> str | None:
    home: dict[str, str] = {}
    used: dict[str, set[str]] = {}
    for file in files:
        code = code_of(file)
        defined = list(DEFINITION.finditer(code))
        home |= {match["name"]: file for match in defined if not match["static"]}
        used[file] = set(NAME.findall(code)) - {match["name"] for match in defined}
    uses = {file: {home[name]: name for name in sorted(used[file] & home.keys())} for file in files}
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        ring = error.args[1][::-1]
        steps = (f"{user} uses {uses[user][owner]}" for user, owner in itertools.pairwise(ring))
        return f"a circle: {', '.join(steps)}"
    return None


if __name__ == "__main__":
    folders = defaultdict(list)
    for path in sys.argv[1:]:
        folders[posixpath.dirname(path)].append(path)
    sys.exit("\n".join(filter(None, map(circle, folders.values()))) or None)
