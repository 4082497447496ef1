"""C source as the checks in this folder read it."""

import re
from pathlib import Path

NOT_CODE = re.compile(
    r"""/\*.*?\*/ | //[^\n]* | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' | ^\#(?:\\\n|[^\n])*""",
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)


def code_of(file: str) -> str:
    """Without comments, literals or directives. Every line keeps its number."""
    return NOT_CODE.sub(lambda match: "\n" * match[0].count("\n"), Path(file).read_text())
