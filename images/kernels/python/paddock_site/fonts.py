"""Gives matplotlib real glyphs for every script, whichever font a chart asks for.

A fallback font joins the list only once some text needs it, since each one slows all drawing.
"""

import dataclasses
import functools
import logging
import os
import unicodedata
from typing import Any

NOTO = "/usr/share/fonts/truetype/noto/NotoSans{script}-{weight}.ttf"
CJK = "/usr/share/fonts/opentype/noto/NotoSansCJK-{weight}.ttc"
SYMBOLS = "/usr/share/fonts/truetype/ancient-scripts/Symbola_hint.ttf"

# Faces of the CJK collection. Each has every glyph, in its own region's form.
JAPANESE, KOREAN, CHINESE = 0, 1, 2
CJK_FACES = {"HIRAGANA": JAPANESE, "KATAKANA": JAPANESE, "HANGUL": KOREAN}

STAND_INS = {
    "Liberation Sans": ["Arial", "Helvetica", "Helvetica Neue", "Calibri", "Segoe UI"],
    "Liberation Serif": ["Times New Roman", "Times", "Georgia", "Cambria"],
    "Liberation Mono": ["Courier New", "Courier", "Consolas"],
    "Noto Sans CJK SC": ["SimHei", "Microsoft YaHei", "PingFang SC", "WenQuanYi Zen Hei"],
    "Noto Sans CJK TC": ["Microsoft JhengHei", "PingFang TC"],
    "Noto Sans CJK JP": ["MS Gothic", "Meiryo", "Yu Gothic", "Hiragino Sans", "IPAexGothic"],
    "Noto Sans CJK KR": ["Malgun Gothic", "NanumGothic", "AppleGothic"],
    "Noto Serif CJK SC": ["SimSun", "Songti SC"],
}

# A path with a place for the weight, and a face in that file.
Fallback = tuple[str, int]

_needed: list[Fallback] = []


def _fallback_for(character: str) -> Fallback:
    words = unicodedata.name(character, "UNKNOWN").replace("-", " ").split()
    for script in (words[0].title(), "".join(words[:2]).title()):
        if os.path.exists(NOTO.format(script=script, weight="Regular")):
            return NOTO.replace("{script}", script), 0
    wide = unicodedata.east_asian_width(character) in "WFH"
    if wide and (unicodedata.category(character) != "So" or "\u2e80" <= character <= "\uffff"):
        return CJK, CJK_FACES.get(words[0], CHINESE)
    if words[0] in ("LATIN", "GREEK", "CYRILLIC"):
        return NOTO.replace("{script}", ""), 0
    return SYMBOLS, 0


@functools.cache
def _require(character: str) -> None:
    if character == "\N{MINUS SIGN}":  # every axis has one, and so does every font
        return
    fallback = _fallback_for(character)
    if fallback not in _needed:
        _needed.append(fallback)
        _needed.sort()


@functools.cache
def _file(pattern: str, bold: bool) -> str | None:
    weights = ["Bold", "Regular"] if bold else ["Regular"]
    return next(filter(os.path.exists, (pattern.format(weight=each) for each in weights)), None)


def install(text_module: Any) -> None:
    from matplotlib import font_manager

    fonts = font_manager.fontManager.ttflist
    fonts += [
        dataclasses.replace(font, name=name)
        for font in fonts
        for name in STAND_INS.get(font.name, [])
    ]
    # With fallbacks, a missing family is no reason for a warning per label.
    logging.getLogger(font_manager.__name__).addFilter(
        lambda record: not str(record.msg).startswith("findfont:")
    )

    set_text = text_module.Text.set_text
    find_fonts = font_manager.FontManager._find_fonts_by_props

    @functools.wraps(set_text)
    def set_text_and_note_scripts(self: Any, s: object) -> None:
        set_text(self, s)
        if not self._text.isascii():
            for character in self._text:
                if not character.isascii():
                    _require(character)

    def find_fonts_with_fallbacks(self: Any, prop: Any, *args: Any, **options: Any) -> Any:
        found = find_fonts(self, prop, *args, **options)
        if _needed and options.get("fontext", "ttf") == "ttf":
            weight = font_manager.FontProperties._from_any(prop).get_weight()
            bold = font_manager.weight_dict.get(weight, weight) >= 600
            for pattern, face in _needed:
                if path := _file(pattern, bold):
                    found.append(font_manager.FontPath(path, face))
        return found

    text_module.Text.set_text = set_text_and_note_scripts
    font_manager.FontManager._find_fonts_by_props = find_fonts_with_fallbacks
