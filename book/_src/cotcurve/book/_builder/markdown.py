"""The book's MyST prose as the plain Markdown that Jupyter shows."""

import base64
import mimetypes
import posixpath
import re
from collections.abc import Mapping
from functools import cached_property
from textwrap import dedent, indent

from nbformat import NotebookNode
from pybtex.database import Entry, parse_file

from ...plumbing.reading import read_text
from .._display import glued_values
from .._prose import Picture, fill
from .book import Book, figures

_ROLE = re.compile(r"\{([\w:-]+)\}`([^`<]*?)\s*(?:<([^`>]*)>)?`")
_DIRECTIVE = re.compile(
    r"^(`{3,}|:{3,})\{([\w:-]+)\} *([^\n]*)\n((?::[\w-]+:[^\n]*\n)*)(.*?)^\1$", re.M | re.S
)
_PAGE_LINK = re.compile(r"\[([^\]]*)\]\((?:([\w./-]+)\.(?:md|py)(?:#[\w-]+)?|#[\w-]+)\)")
_IMAGE = re.compile(r"!\[([^\]]*)\]\(([\w./-]+)\)")
_LABEL = re.compile(r"^\([\w-]+\)=\n", re.M)
_TITLE = re.compile(r"^(?:# )?# (?!%%)(.+)", re.M)
_DEFINITION = re.compile(r"((?:^\S.*\n)+)((?:^(?: .*)?\n)+)", re.M)


class Sources:
    """What prose may refer to: the book's titles, terms, literature and glued values."""

    def __init__(self, book: Book, executed: Mapping[str, NotebookNode | None]) -> None:
        self.book = book
        self.executed = executed
        self.glued = {
            name: glued_values(ran) | _pictures(ran) for name, ran in executed.items() if ran
        }

    @cached_property
    def prose(self) -> dict[str, str]:
        """The text of each page that is not a chapter."""
        paths = {name: self.book.root / f"{name}.md" for name in self.book.docnames}
        return {name: read_text(path) for name, path in paths.items() if path.is_file()}

    def title(self, docname: str) -> str:
        chapter = self.book.chapters.get(docname)
        cells = chapter.notebook().cells if chapter else []
        text = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
        found = _TITLE.search(self.prose.get(docname, text))
        return found[1] if found else posixpath.basename(docname)

    @cached_property
    def terms(self) -> dict[str, str]:
        """The glossary, by its terms in lower case."""
        found = (each for text in self.prose.values() for each in _DIRECTIVE.finditer(text))
        entries = "".join(each[5] for each in found if each[2] == "glossary")
        return {
            name.lower(): dedent(definition).strip()
            for names, definition in _DEFINITION.findall(entries)
            for name in names.splitlines()
        }

    @cached_property
    def literature(self) -> dict[str, Entry]:
        files = [self.book.root / name for name in self.book.config.get("bibtex_bibfiles", [])]
        return {key: entry for file in files for key, entry in parse_file(file).entries.items()}


class Translator:
    """Translates one page, and gathers the terms, works and pages that it mentions.

    Args:
        addresses: Where the pages are that a link can reach. Any other is named in italics.
    """

    def __init__(self, sources: Sources, docname: str, addresses: Mapping[str, str]) -> None:
        self.sources = sources
        self.docname = docname
        self.addresses = addresses
        self.values = sources.glued.get(docname, {})
        self.terms: dict[str, str] = {}
        self.works: dict[str, str] = {}
        self.pages: set[str] = set()

    def __call__(self, text: str) -> str:
        return fill(self.template(text), self.values)

    def template(self, text: str) -> str:
        """Translate, leaving a gap for each value that the page itself glues."""
        text = _DIRECTIVE.sub(self._directive, _LABEL.sub("", text))
        text = _PAGE_LINK.sub(lambda m: self._page(m[2], m[1]) if m[2] else m[1], text)
        return _ROLE.sub(self._role, _IMAGE.sub(self._image, text))

    def appendix(self) -> str:
        """The terms and works that were mentioned, spelt out."""
        lists = {"Terms": self.terms.values(), "References": self.works.values()}
        return "\n\n".join(
            "\n- ".join([f"## {title}\n", *sorted(items, key=str.lower)])
            for title, items in lists.items()
            if items
        )

    def _directive(self, found: re.Match[str]) -> str:
        _, kind, argument, options, body = found.groups()
        if kind.startswith("glue"):
            return self._figure(argument)
        if kind in ("figure", "image"):
            alt = "".join(re.findall(r":alt: *(.*)", options))
            return f"![{alt}]({argument})\n\n{body.strip()}"
        title = argument if kind in ("admonition", "dropdown") else kind.capitalize()
        if "dropdown" in kind + options:
            return f"**{title}**\n\n<details><summary>Show</summary>\n\n{body}\n</details>"
        text = f"**{title}**\n\n{body if title == argument else argument + body}".strip()
        return indent(text, "> ", lambda _: True)

    def _figure(self, name: str) -> str:
        """A picture or a widget that this chapter makes further on, and pastes here."""
        if name not in self.values:
            return ""
        if isinstance(self.values[name], Picture):
            return f"⟦{name}⟧"
        return "*The widget for this appears further down, where it is made.*"

    def _image(self, found: re.Match[str]) -> str:
        path = self.sources.book.root / _resolve(self.docname, found[2])
        if not path.is_file():  # Sphinx warns of it
            return found[1]
        data = base64.b64encode(path.read_bytes()).decode()
        return f"![{found[1]}](data:{mimetypes.guess_type(path)[0]};base64,{data})"

    def _role(self, found: re.Match[str]) -> str:
        kind = found[1]
        text = found[2]
        target = found[3] or found[2]
        if kind.startswith("glue"):
            return self._value(text)
        if kind.startswith("cite"):
            names = [self._work(key.strip(), kind == "cite:t") for key in text.split(",")]
            return " and ".join(names) if kind == "cite:t" else f"({'; '.join(names)})"
        if kind == "doc":
            return self._page(target, text if found[3] else "")
        name = " ".join(target.split())
        if kind == "term" and (definition := self.sources.terms.get(name.lower())):
            plain = _ROLE.sub(lambda m: self._role(m) if "cite" in m[1] else m[2], definition)
            self.terms[name.lower()] = f"**{name}**: {indent(plain, '  ').lstrip()}"
            return f"[{text}](#Terms)"
        return text

    def _value(self, reference: str) -> str:
        docname, name, spec = read_reference(self.docname, reference)
        gap = f"⟦{name}:{spec}⟧"
        return gap if docname == self.docname else fill(gap, self.sources.glued.get(docname, {}))

    def _page(self, target: str, text: str) -> str:
        docname = _resolve(self.docname, target)
        self.pages.add(docname)
        title = self.sources.title(docname)
        if docname in self.addresses:
            return f"[{text or title}]({self.addresses[docname]})"
        return f"{text} (*{title}*)" if text and text.lower() != title.lower() else f"*{title}*"

    def _work(self, key: str, in_sentence: bool) -> str:
        if (entry := self.sources.literature.get(key)) is None:
            return key
        fields = {name.lower(): re.sub("[{}]", "", text) for name, text in entry.fields.items()}
        names = [" ".join(person.last_names).strip("{}") for person in entry.persons["author"]]
        authors = " and ".join(names) if len(names) < 3 else f"{names[0]} et al."
        year = fields.get("year", "n.d.")
        url = fields.get("url")
        self.works[key] = f"{authors} ({year}). *{fields.get('title', key)}*. {url or ''}".strip()
        text = f"{authors} ({year})" if in_sentence else f"{authors}, {year}"
        return f"[{text}]({url or '#References'})"


def read_reference(docname: str, reference: str) -> tuple[str, str, str]:
    """Split a page's ``chapter.py::name:format``, of which only the name is needed."""
    page, _, reference = reference.rpartition("::")
    name, _, spec = reference.partition(":")
    return _resolve(docname, page).removesuffix(".py") if page else docname, name, spec


def _resolve(docname: str, target: str) -> str:
    return posixpath.normpath(posixpath.join("/", docname, "..", target)).lstrip("/")


def _pictures(notebook: NotebookNode) -> dict[str, Picture]:
    return {
        each.metadata.scrapbook.name: Picture(
            each.metadata["image/png"].alt, each.data["image/png"]
        )
        for each in figures(notebook)
        if "scrapbook" in each.metadata
    }
