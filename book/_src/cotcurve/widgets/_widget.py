"""What both widgets share: their script, their style and saving to one file."""

import html
import os
from importlib.resources import files
from pathlib import Path
from typing import Any

import anywidget
import traitlets

from ..plumbing.errors import CotcurveError
from ..plumbing.files import digest
from ..plumbing.ours import write_output
from ._payload import pack

PAGES = (".html", ".htm")
_PAGE = """<!doctype html>
<html lang="en" class="cotcurve-page">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{title}</title>
<main>{widget}</main>
</html>
"""
_FRAGMENT = """<div class="cotcurve-pasted" id="{id}">
<style>{css}</style>
<noscript>This figure needs JavaScript.</noscript>
<script type="application/json">{payload}</script>
<script type="module">{script}
const el = document.getElementById("{id}");
render({{ model: {{ get: () => el.querySelector("script").textContent }}, el }});
</script>
</div>"""


def static(*names: str) -> str:
    """Return the named files of ``static/`` as one text. A widget's module can import nothing."""
    folder = files(__package__) / "static"
    return "\n".join((folder / name).read_text(encoding="utf-8") for name in names)


class Widget(anywidget.AnyWidget):
    """A figure whose data is computed once, in Python, and whose controls run in the browser."""

    _esm = ""
    _css = static("widget.css")
    _payload = traitlets.Unicode().tag(sync=True)
    _question = ""
    _title = ""

    def __init__(self, data: dict[str, Any], question: str) -> None:
        self._question = str(question)
        super().__init__(_payload=pack({"question": self._question, **data}))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(question={self._question!r})"

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the figure to a file, and return its path.

        A name that ends in ``.html`` gives one page that needs no network. An explorer can also be
        a picture: ``.png``, ``.pdf`` or ``.svg``. Missing folders are made. A file already there is
        replaced only if it is still as cotcurve wrote it, and only by a complete one.
        """
        target = Path(path).expanduser()
        write_output(target, self._file(target))
        return target

    def _file(self, path: Path) -> bytes:
        """What a file of this name holds."""
        if path.suffix.lower() not in PAGES:
            raise CotcurveError(f"{path}: this widget is a web page, so end the name with .html.")
        title = html.escape(self._title or self._question or "cotcurve")
        return _PAGE.format(title=title, widget=fragment(self)).encode(errors="replace")


def fragment(widget: Widget) -> str:
    """Return HTML that draws a widget by itself, wherever it is put."""
    payload, script, css = widget._payload, widget._esm, widget._css  # noqa: SLF001
    return _FRAGMENT.format(
        id=f"cc-{digest(payload)[:12]}", css=css, payload=payload, script=script
    )
