"""Guesses a legacy encoding.

A table may hold only a word or two beyond ASCII, too few for charset_normalizer's statistics. So
each encoding is first scored by how much of its reading looks like writing.
"""

import re
import unicodedata

import charset_normalizer

# In order of preference. For a multi-byte encoding, the codes of its everyday characters.
LATIN = ["cp1252", "cp1250", "cp1254"]
EVERYDAY = {
    "cp932": rb"[\x81-\x83\x88-\x98].",
    "cp949": rb"[\xa1\xa3\xb0-\xc8][\xa1-\xfe]",
    "gb18030": rb"[\xa1\xa3\xb0-\xd7][\xa1-\xfe]",
    "cp950": rb"[\xa1\xa4-\xc6].",
    "euc_jp": rb"[\xa1\xa3-\xa5\xb0-\xcf].",
}
ALPHABETS = ["cp1251", "cp1253", "cp1255", "cp1256", "cp874", "koi8_r", "cp866"]
OLD_LATIN = ["mac_roman", "cp850"]

SYMBOLS = set("€£¥°µ±×©®™§–—‘’“”„«»…•·№¿¡ºª\xa0")
WORD = re.compile(r"[A-Za-z\x80-\U0010ffff]+")
ENOUGH_FOR_STATISTICS = 100


def fits(data: bytes, encoding: str) -> bool:
    try:
        data.decode(encoding)
    except UnicodeDecodeError:
        return False
    return True


def guess(data: bytes) -> tuple[str, list[str]]:
    """The likeliest encoding, and those that fit as well but read differently."""
    names = [name for name in [*LATIN, *EVERYDAY, *ALPHABETS, *OLD_LATIN] if fits(data, name)]
    scores = {name: _score(data.decode(name), name) for name in names}
    best = [name for name in names if scores[name] >= max(scores.values()) - 0.03]
    if len(best) > 1 and best[0] not in LATIN and _high_bytes(data) > ENOUGH_FOR_STATISTICS:
        match = charset_normalizer.from_bytes(data, cp_isolation=best).best()
        best.sort(key=lambda name: match is None or name != match.encoding)
    reading = data.decode(best[0])
    return best[0], [name for name in best if data.decode(name) != reading][:3]


def _high_bytes(data: bytes) -> int:
    return sum(byte > 127 for byte in data)


def _score(text: str, name: str) -> float:
    plausible = total = 0.0
    for word in WORD.findall(text):
        if foreign := [character for character in word if not character.isascii()]:
            total += len(foreign)
            plausible += len(foreign) * _word_score(word, foreign, name)
    return plausible / total if total else 0


def _word_score(word: str, foreign: list[str], name: str) -> float:
    if name in EVERYDAY:
        common = sum(bool(re.fullmatch(EVERYDAY[name].decode(), _code(c, name))) for c in foreign)
        lone_among_letters = len(foreign) == 1 and len(word) > 1
        return common / len(foreign) * (0.5 if lone_among_letters else 1)
    letters = [character for character in foreign if character not in SYMBOLS]
    if not letters:
        return 1 if len(foreign) <= 2 else 0
    if len(foreign) - len(letters) > 2:
        return 0
    if not all(unicodedata.category(letter)[0] in "LM" for letter in letters):
        return 0
    if re.search("lu", "".join("u" if c.isupper() else "l" if c.islower() else " " for c in word)):
        return 0.3  # a capital in mid-word
    if re.search("[£¥±×©§¿¡][^\\W\\d]", word[1:]) or word[0] in "£¥±×":
        return 0.3
    ascii_letters = len(word) - len(foreign)
    if name in ALPHABETS:
        return 0 if ascii_letters else 0.95
    return 1 if len(letters) <= (ascii_letters + 2 if ascii_letters else 1) else 0.2


def _code(character: str, name: str) -> str:
    return character.encode(name, "replace").decode("latin-1")
