"""Glued values in Markdown, and paragraphs of a notebook that follow the run they are in."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from IPython.display import DisplayHandle, display

# Where a value goes: its name, and perhaps a format, as in ⟦mean:.2f⟧.
GAP = re.compile(r"⟦([^:⟧]+):?([^⟧]*)⟧")
# Any ASCII punctuation can be markup somewhere, but for a comma and a decimal point.
_MARKUP = re.compile(r"(?!,|(?<=\d)\.\d)[!-/:-@\[-`{-~⟦]")

_values: dict[str, object] = {}
_paragraphs: list[tuple[str, DisplayHandle]] = []


class Picture(NamedTuple):
    """A figure that prose can paste. ``png`` is in base 64."""

    alt: str
    png: str


def prose(template: str) -> None:
    """Show Markdown that holds this run's glued values, even those that later cells glue.

    The build writes these calls into the notebooks. A chapter uses the ``glue:text`` role.
    """
    handle = DisplayHandle()
    display(filled(template, _values), raw=True, display_id=handle.display_id)
    _paragraphs.append((template, handle))


def note_value(name: str, value: object) -> None:
    """Keep a value for :func:`prose`, and put it in the paragraphs that are already shown."""
    _values[name] = value
    for template, handle in _paragraphs:
        if name in dict(GAP.findall(template)):
            handle.update(filled(template, _values), raw=True)


def filled(template: str, values: Mapping[str, object]) -> dict[str, str]:
    """Return a template with its values, as a cell's output."""
    return {"text/markdown": fill(template, values)}


def fill(template: str, values: Mapping[str, object]) -> str:
    """Return a template with its values as Markdown, and "…" for any that cannot be given."""

    def markdown(gap: re.Match[str]) -> str:
        try:
            value = values[gap[1]]
            if isinstance(value, Picture):
                return f"![{_plain(value.alt)}](data:image/png;base64,{value.png.strip()})"
            text = as_text(value, gap[2])
        except (KeyError, ValueError):  # the page's build warns of both
            return "…"
        return text if type(value) in (int, float) else _plain(text)

    return GAP.sub(markdown, template)


def as_text(value: object, spec: str) -> str:
    """Format a value as Python does, except that ``d`` rounds a float."""
    if isinstance(value, float) and spec.endswith("d"):
        spec = f"{spec[:-1]}.0f"
    return format(str(value) if spec.endswith("s") else value, spec)


def _plain(text: str) -> str:
    """Jupyter looks for mathematics before it reads Markdown's escapes, but not after entities."""
    return _MARKUP.sub(lambda m: f"&#{ord(m[0])};", re.sub(r"\s+", " ", text))
