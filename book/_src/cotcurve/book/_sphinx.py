"""The Sphinx extension that ``_config.yml`` loads. It executes nothing.

Sphinx reads each chapter from its real source file, and this hands it the executed notebook.
"""

import base64
import hashlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nbformat
from docutils import nodes
from myst_nb.ext.glue.utils import PendingGlueReference
from myst_nb.sphinx_ import NbMetadataCollector
from sphinx.addnodes import pending_xref
from sphinx.application import Sphinx
from sphinx.config import Config
from sphinx.environment import BuildEnvironment
from sphinx.transforms import SphinxTransform
from sphinx.util import logging
from sphinx.util.docutils import SphinxRole

from ..plumbing.files import write_whole
from ._builder import editions, lookup, pages, reference
from ._builder.book import Book, figures
from ._builder.changes import Changes
from ._builder.markdown import Sources, read_reference
from ._builder.progress import show_progress
from ._builder.scripts import provide
from ._prose import as_text

_STATIC = Path(__file__).parent / "static"
_SOURCE_BUTTONS = ("use_source_button", "use_edit_page_button", "use_issues_button")
# Colab opens notebooks only from GitHub, so the workflow keeps them on this branch.
_COLAB = "https://colab.research.google.com/github/{repository}/blob/notebooks/{docname}.ipynb"
_WORKFLOW = ".github/workflows/book.yml"


def setup(app: Sphinx) -> dict[str, Any]:
    app.add_config_value("cotcurve_book", None, "")
    app.setup_extension("sphinx.ext.autodoc")
    app.setup_extension("sphinxarg.ext")
    site = _Site()
    app.connect("config-inited", site.configure, priority=100)
    app.connect("config-inited", _read_only_the_toc, priority=950)
    app.connect("source-read", site.read)
    app.connect("doctree-read", site.blank_missing_results)
    app.connect("env-updated", _escape_widget_state)
    app.connect("doctree-resolved", site.describe_figures)
    app.connect("html-page-context", site.offer_notebooks, priority=600)  # after the theme's own
    app.connect("html-page-context", lookup.note_page)
    app.connect("build-finished", lookup.gather)
    app.connect("autodoc-process-signature", reference.shorten_signature)
    app.add_transform(_LinkToApi)
    # Ahead of the theme's scripts, which read the settings in it.
    app.add_js_file("cotcurve.js", priority=100)
    app.add_js_file("terms.js")
    app.add_js_file("reading.js")
    app.add_css_file("cotcurve.css", priority=900)
    return {"parallel_read_safe": False}


class _Site:
    """What one Sphinx run knows about the book."""

    def configure(self, app: Sphinx, config: Config) -> None:
        # A bare `jupyter-book build .` passes no book, and uses the default build folder.
        self.book: Book = config.cotcurve_book or Book(Path(app.srcdir), Path(app.outdir).parent)
        self.executed = {name: self.book.executed(c) for name, c in self.book.chapters.items()}
        self.sources = Sources(self.book, self.executed)
        app.add_role_to_domain("glue", "text", _PasteText(self.sources), override=True)
        Changes(app, self.book, self.executed)
        if config.cotcurve_book:  # Jupyter Book's own command shows its own
            show_progress(app)
        self.alts = dict(pair for ran in self.executed.values() if ran for pair in _alts(ran))
        if not config.cotcurve_book and not all(self.executed.values()):
            logging.getLogger(__name__).warning("Some chapters have not been run: cotcurve build")
        scripts = provide(self.book.build, Path(app.outdir, "_static"))
        config.html_static_path = [*config.html_static_path, str(_STATIC)]
        config.mathjax_path = scripts["mathjax"]
        config.nb_ipywidgets_js = {
            scripts["require"]: {},
            "widgets.js": {"data-manager": scripts["widgets"]},
            scripts["widgets"]: {},
        }
        if self.book.repository:
            branch = self.book.config["repository"].get("branch", "main")
            links = {"repository_url": self.book.repository, "repository_branch": branch}
            buttons = dict.fromkeys(_SOURCE_BUTTONS, True)
            config.html_theme_options = links | buttons | config.html_theme_options
        config.nb_custom_formats = {".py": ["myst_nb.core.read.standard_nb_read", {}]}

    def read(self, app: Sphinx, docname: str, source: list[str]) -> None:
        if chapter := self.book.chapters.get(docname):
            source[0] = nbformat.writes(pages.page(chapter, self.executed[docname]))
        else:
            source[0] = reference.fill(source[0], self.book)

    def blank_missing_results(self, app: Sphinx, doctree: nodes.document) -> None:
        """Say so where a page pastes from a chapter that has not been run."""
        for node in list(doctree.findall(PendingGlueReference)):
            if node.refdoc in self.executed and self.executed[node.refdoc] is None:
                kind = nodes.inline if node.inline else nodes.paragraph
                node.replace_self(_not_run(kind, node.refdoc))

    def describe_figures(self, app: Sphinx, doctree: nodes.document, docname: str) -> None:
        """Give each figure its alt text, on its own page and wherever it is pasted."""
        for node in doctree.findall(nodes.image):
            if alt := self.alts.get(Path(node["uri"]).stem):
                node["alt"] = alt

    def offer_notebooks(
        self, app: Sphinx, docname: str, template: str, context: dict[str, Any], doctree: object
    ) -> None:
        """Write a chapter's two editions, and give the page's header their buttons."""
        if docname not in self.book.chapters:
            return
        links = []
        addresses = editions.on_the_web(self.book)
        for text, ending in {"Student's notebook": "-student", "With solutions": ""}.items():
            name = f"_sources/{docname}{ending}.ipynb"
            notebook, _ = editions.edition(self.sources, docname, addresses, solutions=not ending)
            content = nbformat.writes(notebook)
            script = f"cotcurve_save({json.dumps(Path(name).name)}, {json.dumps(content)});\n"
            write_whole(Path(app.outdir, name), content.encode())
            write_whole(Path(app.outdir, f"{name}.js"), script.encode())  # see reading.js
            links.append(_button(text, context["pathto"](name, 1), "code", f"notebook{ending}"))
        buttons = context.get("header_buttons", [])
        for group in (each for each in buttons if each.get("label") == "download-buttons"):
            group["buttons"][:0] = links
        _, is_on_github, repository = self.book.repository.partition("://github.com/")
        if is_on_github and (self.book.root / _WORKFLOW).is_file():
            url = _COLAB.format(repository=repository, docname=docname)
            buttons.insert(0, _button("Colab", url, "rocket", "colab"))


def _button(text: str, url: str, icon: str, label: str) -> dict[str, str]:
    words = {"text": text, "tooltip": text, "label": f"{label}-button"}
    return {"type": "link", "url": url, "icon": f"fas fa-{icon}", **words}


def _alts(notebook: nbformat.NotebookNode) -> Iterator[tuple[str, str]]:
    """Yield the name that MyST-NB gives each figure's file, with its alt text."""
    for figure in figures(notebook):
        name = hashlib.sha256(base64.b64decode(figure.data["image/png"])).hexdigest()
        yield name, figure.metadata["image/png"]["alt"]


def _read_only_the_toc(app: Sphinx, config: Config) -> None:
    """Jupyter Book's own ``only_build_toc_files`` would search all of ``.venv`` first."""
    names = [name.removesuffix(".py").removesuffix(".md") for name in config.external_site_map]
    names += config.external_site_map.globs()
    config.include_patterns = [name + suffix for name in names for suffix in config.source_suffix]


def _escape_widget_state(app: Sphinx, env: BuildEnvironment) -> None:
    """With no ``<`` in it, no text in a widget can end or swallow the script that holds it."""
    for docname in env.found_docs:
        scripts = NbMetadataCollector.get_js_files(env, docname)
        if "ipywidgets_state" in scripts:
            options = scripts["ipywidgets_state"][1]
            options["body"] = options["body"].replace("<", "\\u003c")


def _not_run(kind: type[nodes.TextElement], docname: str) -> nodes.Node:
    return kind(text=f"[not run yet: {Path(docname).name}]", classes=["cotcurve-not-run"])


class _PasteText(SphinxRole):
    """``glue:text``, formatted as in the notebooks. MyST-NB's own cannot format an estimate."""

    def __init__(self, sources: Sources) -> None:
        self.sources = sources

    def run(self) -> tuple[list[nodes.Node], list[nodes.system_message]]:
        docname, name, spec = read_reference(self.env.docname, self.text)
        if docname != self.env.docname:
            self.env.note_reread()
        if docname in self.sources.executed and docname not in self.sources.glued:
            return [_not_run(nodes.inline, docname)], []
        try:
            text = as_text(self.sources.glued[docname][name], spec)
        except (KeyError, TypeError, ValueError) as error:
            why = f"{docname} glues no {name!r}" if isinstance(error, KeyError) else error
            log = logging.getLogger(__name__)
            log.warning("Cannot paste %r: %s.", self.text, why, location=self.get_location())
            return [], []
        # Sphinx would curl the text's quotes and join its hyphens.
        return [nodes.inline(text, text, classes=["pasted-text"], support_smartquotes=False)], []


class _LinkToApi(SphinxTransform):
    """Link a name such as ``cc.curvature`` in prose to its entry, if the book has one."""

    default_priority = 700

    def apply(self, **kwargs: Any) -> None:
        for node in list(self.document.findall(nodes.literal)):
            name = re.match(r"cc\.([\w.]+)", node.astext())
            if name and isinstance(node.parent, nodes.paragraph):
                target = {"refdomain": "py", "reftype": "obj", "reftarget": f"cotcurve.{name[1]}"}
                node.replace_self(pending_xref("", node.deepcopy(), **target))
