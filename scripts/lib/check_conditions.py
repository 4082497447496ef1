"""Checks that the given C files hide no assignment inside a condition, a call or any brackets."""

import re
import sys

from c_source import code_of

TOKEN = re.compile(r"\bfor \(|<<=|>>=|[=!<>]=|[-+*/%&|^]?=|[(){}\[\];]")
COMPARISONS = {"==", "!=", "<=", ">="}
# Where an assignment is the point: in a block or an initialiser, and at both ends of a `for`.
FOR_CLAUSES = {"for (": "(", "(": "for step"}
MAY_ASSIGN = {"{", "for (", "for step"}


def violations(file: str) -> list[str]:
    code = code_of(file)
    inside = ["{"]
    found = []
    for match in TOKEN.finditer(code):
        token = match[0]
        if token in ("(", "{", "[", "for ("):
            inside.append(token)
        elif token in (")", "}", "]"):
            inside.pop()
        elif token == ";":
            inside[-1] = FOR_CLAUSES.get(inside[-1], inside[-1])
        elif token not in COMPARISONS and inside[-1] not in MAY_ASSIGN:
            line = code.count("\n", 0, match.start()) + 1
            found.append(f"{file}:{line}: give this assignment a statement of its own")
    return found


if __name__ == "__main__":
    problems = [problem for file in sys.argv[1:] for problem in violations(file)]
    sys.exit("\n".join(problems) or None)
