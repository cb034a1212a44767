"""What the site's search and its glossary pop-ups read: every section, term, name and flag.

Sphinx's own search ranks whole pages, drops short words such as κ, and fetches its excerpts, which
a browser forbids from ``file://``.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bs4 import BeautifulSoup, Tag
from sphinx.application import Sphinx

_UNREAD = "script, style, noscript, summary, .headerlink, .cell_input"
_ENTRIES = "dl.glossary > dt, dl.py > dt, dl.option-list > dt"


def note_page(
    app: Sphinx, docname: str, template: str, context: dict[str, Any], doctree: object
) -> None:
    """Keep a page's entries beside the site, where a later rendering finds them."""
    if doctree is None:
        return
    page = app.env.titles[docname].astext()
    entries: list[dict[str, Any]] = [
        {"url": f"{docname}.html#{anchor}", "page": page, "title": title, "text": text}
        for anchor, title, text in _entries(BeautifulSoup(context["body"], "html.parser"))
    ]
    if entries:
        entries[-1]["opens"] = True
    path = Path(app.outdir, "_search", f"{docname}.json")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(entries[::-1]))


def gather(app: Sphinx, error: Exception | None) -> None:
    """Write the entries as scripts, which load from anywhere."""
    if error is not None:
        return
    paths = [Path(app.outdir, "_search", f"{name}.json") for name in sorted(app.env.found_docs)]
    entries = [entry for path in paths for entry in json.loads(path.read_text())]
    terms = {e["url"].partition("#")[2]: e["text"] for e in entries if "#term-" in e["url"]}
    for name, value in {"entries": entries, "terms": terms}.items():
        script = f"window.cotcurve_{name} = {json.dumps(value)};\n"
        Path(app.outdir, "_static", f"{name}.js").write_text(script)


def _entries(soup: BeautifulSoup) -> Iterator[tuple[str, str, str]]:
    """Yield each anchor, title and text, from the last. A part's text is not its parent's too."""
    for node in soup.select(_UNREAD):
        node.extract()
    for formula in soup.select(".math"):
        tex = formula.get_text().strip().removeprefix(r"\(").removesuffix(r"\)")
        formula.replace_with("…" if set(tex) & set("\\_^{") else tex)
    for head in reversed(soup.select(_ENTRIES)):
        name = head.select_one(".sig-name") or head
        anchor = head if head.get("id") else head.find_parent(id=True)
        yield str(anchor and anchor["id"]), _text(name), _text(head.find_next_sibling("dd"))
        if head.parent and not head.find_previous_sibling("dt"):
            head.parent.extract()
    for section in reversed(soup.select("section[id]")):
        heading = section.select_one("h1, h2, h3, h4, h5, h6")
        title = _text(heading and heading.extract())
        yield str(section["id"]), title, _text(section.extract())


def _text(node: Tag | None) -> str:
    return " ".join(node.get_text().split()) if node else ""
