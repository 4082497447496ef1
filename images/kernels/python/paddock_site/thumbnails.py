"""A smaller copy of a picture, for models and MCP clients, which refuse a large one."""

import base64
import io
from typing import IO, TypedDict

MIME = "application/vnd.paddock.thumbnail+json"
FORMATS = ["PNG", "JPEG"]
LONGEST_SIDE = 2000  # as in common/picture.h
MOST_PIXELS = 50_000_000  # decoding more could cost the kernel its life


class Thumbnail(TypedDict):
    mime: str
    base64: str
    note: str


def is_needed(file: IO[bytes], room: int) -> bool:
    from PIL import Image

    size = file.seek(0, io.SEEK_END)
    with Image.open(file, formats=FORMATS) as picture:
        return max(picture.size) > LONGEST_SIDE or size * 4 / 3 > room


def make(file: IO[bytes], room: int) -> Thumbnail:
    """Within `room` bytes of base64."""
    from PIL import Image

    size = file.seek(0, io.SEEK_END)
    with Image.open(file, formats=FORMATS) as original:
        width, height = original.size
        if width * height > MOST_PIXELS:
            raise ValueError(f"{width} x {height} pixels are too many to scale")
        original.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
        colours = original.convert("RGBA")
    picture = Image.new("RGB", colours.size, "white")
    picture.paste(colours, mask=colours)

    # PNG keeps lines and text sharp, but only a plain picture is small in it.
    share_kept = picture.width * picture.height / (width * height)
    kind = "png" if size * share_kept * 4 / 3 <= room else "jpeg"
    while True:
        encoded = io.BytesIO()
        picture.save(encoded, kind, quality=80)
        text = base64.b64encode(encoded.getvalue()).decode()
        if len(text) <= room or max(picture.size) <= 16:
            break
        if kind == "jpeg":
            side = int(max(picture.size) * 0.9 * (room / len(text)) ** 0.5)
            picture.thumbnail((side, side))
        kind = "jpeg"
    note = (
        f"[This image has {width} x {height} pixels, and is shown as a copy of "
        f"{picture.width} x {picture.height}.]"
    )
    return {"mime": f"image/{kind}", "base64": text, "note": note}
