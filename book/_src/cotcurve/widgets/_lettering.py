"""Any text in a matplotlib figure: fonts that have its characters, and lines that fit."""

from bisect import bisect_right
from collections.abc import Iterable
from functools import cache
from itertools import accumulate

from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font

FONT = "DejaVu Sans"  # it comes with matplotlib
_WIDEST = 1.15  # ems, for a character that it lacks


def wrap(text: str, inches: float, size: float, most_lines: int) -> list[str]:
    """Lines that fit a width at a font size. What is left over becomes an ellipsis."""
    room = inches * 72 / size
    text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in " ".join(text.split()))
    lines: list[str] = []
    while text and len(lines) < most_lines:
        edges = list(accumulate(map(_ems, text)))
        if edges[-1] <= room:
            return [*lines, text]
        is_last = len(lines) == most_lines - 1
        end = max(1, bisect_right(edges, room - is_last * _ems("…")))
        if (space := text.rfind(" ", 0, end + 1)) > end // 2:
            end = space
        lines.append(text[:end] + "…" * is_last)
        text = text[end:].lstrip()
    return lines


@cache
def _ems(character: str) -> float:
    font = get_font(findfont(FontProperties(family=[FONT])))
    if not font.get_char_index(ord(character)):
        return _WIDEST
    font.set_size(100, 72)
    return font.load_char(ord(character)).linearHoriAdvance / 2**16 / 100


def fonts_for(texts: Iterable[str]) -> tuple[list[str], str]:
    """The installed font families that the texts need, and the characters that none has."""
    missing = set("".join(texts)) - {"\n"}
    families = []
    for entry in sorted(fontManager.ttflist, key=lambda entry: (entry.name != FONT, entry.name)):
        is_regular = entry.style == "normal" and entry.weight == 400
        if missing and is_regular and not entry.name.startswith("Last Resort"):
            font = get_font(entry.fname)
            if found := {c for c in missing if font.get_char_index(ord(c))}:
                families.append(entry.name)
                missing -= found
    return families, "".join(sorted(missing))
