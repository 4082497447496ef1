"""Works out how a column writes its numbers, from their shapes."""

import re
import unicodedata
from dataclasses import dataclass, field

CURRENCY = r"(?:US|R|A|C|NZ|HK)?\$|[€£¥₹₩₽]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|Rs\.?"
UNIT = r"%|‰|°[CF]?|[kmc]?[gml]|km/h|m?s|h|[kMG]?Wh?|[KMGT]B|lbs?|oz|ft|円|元"
# Any other word after a number may be part of a name, as in 12 Main or 3 May.
KNOWN_UNIT = re.compile(
    rf"{CURRENCY}|{UNIT}|(?i:kr\.?|zł|kč|ft|lei|руб\.?|sek|nok|dkk|pln|czk|huf|brl|mxn|euros?"
    r"|pcs|stk\.?|mins?|sec|hrs?|(hour|day|week|month|year|mile|unit)s?|mph|ha|pp[mb])"
    r"|[kMmµμh]?(Hz|Pa|bar|cal|J|V|L|g)|[kc]?m[23]|\w+/\w+"
)
NUMBER = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+−–])?(?:(?P<before>{CURRENCY}) ?)?(?P<inner_sign>[-−])?"
    r"(?P<digits>9(?:[9.,'’ ]*[9.])?|[.,]9+)(?P<exponent>[eE][-+]?9{1,3})?(?P<minus>-)?"
    rf"(?: ?(?P<after>{CURRENCY}|{UNIT})| (?P<word>[^\W\d][^-+(),\s\d]{{0,7}}))?(?(open)\))"
)
DIGITS = {
    ".": re.compile(r"(9*|9{1,3}([,'’ ]999)+|99?(,99)+,999)(\.9*)?"),
    ",": re.compile(r"(9*|9{1,3}([.'’ ]999)+)(,9+)?"),
}
ODDITIES = {
    "full width": "[\uff01-\uff5e]",
    "dash": "[−–]",
    "brackets": "[(（]",
    "last minus": r"[\d.][-－]\D*$",
}
INFINITY = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)


@dataclass
class Style:
    decimals: set[str] = field(default_factory=lambda: {".", ","})  # the marks that fit every value
    marks: set[str] = field(default_factory=set)  # all that stand between digits, as written
    units: set[str] = field(default_factory=set)
    misfits: list[str] = field(default_factory=list)  # shapes that are not numbers
    bare: bool = False  # some have no unit
    oddities: set[str] = field(default_factory=set)  # keys of ODDITIES
    floating: bool = False  # an exponent or an infinity

    @property
    def is_plain(self) -> bool:
        """Whether read_csv's `decimal` and `thousands` are enough."""
        return not (self.oddities or self.units) and self.marks <= {".", ","}


def style_of(shapes: list[str]) -> Style:
    style = Style()
    for written in shapes:
        shape = re.sub(r"\d", "9", unicodedata.normalize("NFKC", written))
        if INFINITY.fullmatch(shape):
            style.floating = True
            continue
        match = NUMBER.fullmatch(shape)
        fitting = {mark for mark in DIGITS if match and DIGITS[mark].fullmatch(match["digits"])}
        has_unit = match and any(match.group("before", "after", "word"))
        if not match or not fitting & style.decimals or (has_unit and match["exponent"]):
            style.misfits.append(written)
            continue
        style.decimals &= fitting
        style.marks |= set(match["digits"]) - {"9"}
        style.units |= {unit for unit in match.group("before", "after", "word") if unit}
        style.bare |= not has_unit
        style.oddities |= {name for name, sign in ODDITIES.items() if re.search(sign, written)}
        style.floating |= bool(match["exponent"])
    return style


def cleaning(style: Style, decimal: str) -> str:
    """Method calls that leave a Series fit for pd.to_numeric. They change only its text values."""
    steps = []
    if "full width" in style.oddities:
        steps.append(".map(lambda v: v.translate({c: c - 0xFEE0 for c in range(0xFF01, 0xFF5F)})"
                     " if isinstance(v, str) else v)")  # fmt: skip
    replacements = []
    if "dash" in style.oddities:
        replacements.append(("[−–]", "-"))
    if style.units:
        replacements.append(
            (r"[^-+()\d.,]+\.?" if "." in "".join(style.units) else r"[^-+()\d.,]", "")
        )
    if separators := "".join(sorted(style.marks - {decimal})).replace(" ", r"\s" + "\xa0\u202f"):
        replacements.append((f"[{separators}]", ""))
    if decimal == "," and "," in style.marks:
        replacements.append((",", "."))
    if "brackets" in style.oddities:
        replacements.append((r"\((.*)\)", r"-\1"))
    if "last minus" in style.oddities:
        replacements.append((r"(.*)-\s*$", r"-\1"))
    steps += [f".replace({old!r}, {new!r}, regex=True)" for old, new in replacements]
    return "".join(steps)
