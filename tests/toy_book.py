"""Tiny books that need no model, built with the project's own Jupyter Book settings.

``BUILT`` is the real book. COTCURVE_BUILD_DIR names another build folder for it.
"""

import os
import shutil
from pathlib import Path

import yaml

from cotcurve.book._builder.book import Book

ROOT = Path(__file__).resolve().parents[1]
BUILT = Book(ROOT, Path(os.environ.get("COTCURVE_BUILD_DIR", ROOT / "_build")).resolve())


def chapter(*cells, parameters="n: int = 1  # a number", prose=""):
    """Return a chapter's source: a title, prose, a parameters cell and the given code cells."""
    text = "".join(f"# {line}\n" for line in f"# A chapter\n\n{prose}".splitlines())
    parts = [f"# %% [markdown]\n{text}", f'# %% tags=["parameters"]\n{parameters}\n']
    parts += [f"{cell}\n" if cell.startswith("# %%") else f"# %%\n{cell}\n" for cell in cells]
    return "\n".join(parts)


def write_book(root, pages):
    """Write a book whose pages are given as file name: text."""
    pages = {"index.md": "# A toy book\n"} | pages
    (root / "book").mkdir(parents=True, exist_ok=True)
    for name, text in (pages | {"references.bib": ""}).items():
        (root / "book" / name).parent.mkdir(exist_ok=True)
        (root / "book" / name).write_text(text, encoding="utf-8")
    files = [{"file": f"book/{Path(name).with_suffix('').as_posix()}"} for name in list(pages)[1:]]
    toc = {"format": "jb-book", "root": "book/index", "chapters": files}
    (root / "_toc.yml").write_text(yaml.safe_dump(toc))
    shutil.copy(ROOT / "_config.yml", root)
    return root


def prose_of(notebook):
    """Return the Markdown that a notebook shows, in its own cells or as an output."""
    parts = []
    for cell in notebook.cells:
        parts += [cell.source] if cell.cell_type == "markdown" else []
        parts += [out.get("data", {}).get("text/markdown") for out in cell.get("outputs", [])]
    return "\n\n".join(filter(None, parts))


def stand_in(site, files):
    """Render a site of these names and texts, for tests that are not about pages."""
    pages = site.parent / ".sphinx" / site.name / "pages"
    shutil.rmtree(pages, ignore_errors=True)
    pages.mkdir(parents=True)
    for name, text in files.items():
        (pages / name).write_text(text)
    return []
