"""The notebooks that readers take away: with solutions, or with room to work."""

import itertools
import re
from collections.abc import Iterator, Mapping

from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from .._display import HIDDEN
from .._prose import GAP, filled
from .book import KERNEL, Book, code_cells, tags
from .markdown import Sources, Translator
from .outputs import WIDGET_VIEW, for_reader
from .pages import WORKING, with_results

_NOTE = (
    "*Run all cells to bring the widgets to life. The results, and the numbers in the prose, are "
    "then those of your run. You need cotcurve: follow the hand-out's README, or run* "
    '`pip install ".[book]"` *in a copy of its repository.*'
)
_PROSE = """\
# Writes the text below, with the results of this run.
import cotcurve.book

cotcurve.book.prose({!r})"""
# A paragraph, a list's item or a fold, with the blank lines that follow it.
_BLOCK = re.compile(r"(?:<details>.*?</details>|.).*?(?:\n\n+(?=\S)|\Z)", re.S)
_INSTALL = """\
# Installs cotcurve where it is missing, as on Colab.
from importlib.util import find_spec

if not getattr(find_spec("cotcurve"), "origin", None):  # an uninstall can leave an empty folder
    %pip install --quiet "cotcurve[book] @ git+{}\""""


def edition(
    sources: Sources, docname: str, addresses: Mapping[str, str], *, solutions: bool
) -> tuple[NotebookNode, set[str]]:
    """Return a page as a notebook that reads well in Jupyter, and the pages that it mentions."""
    book = sources.book
    translate = Translator(sources, docname, addresses)
    if chapter := book.chapters.get(docname):
        written = with_results(chapter, sources.executed[docname]).cells
        can_install = book.repository and (book.root / "lib" / "cotcurve").is_dir()
        install = [new_code_cell(_INSTALL.format(book.repository))] if can_install else []
        cells = [new_markdown_cell(_NOTE), *install, *_with_work(written, solutions)]
    else:
        cells = [new_markdown_cell(sources.prose[docname])]
    cells = [part for cell in cells for part in _for_jupyter(cell, translate)]
    return new_notebook(cells=cells + _appendix(translate), metadata=KERNEL), translate.pages


def on_the_web(book: Book) -> dict[str, str]:
    """Return each page's public address, if the book has one."""
    return {name: f"{book.address}/{name}.html" for name in book.docnames if book.address}


def as_run(book: Book, docname: str, executed: NotebookNode) -> None:
    """Make an executed chapter readable in Jupyter, with the numbers of that run in its prose."""
    translate = Translator(Sources(book, {docname: executed}), docname, on_the_web(book))
    unshown = {"attempt", "mistake"}
    executed.cells = [cell for cell in executed.cells if not unshown & set(tags(cell))]
    for cell in executed.cells:
        if cell.cell_type == "markdown":
            cell.source = translate(cell.source)
    for cell in code_cells(executed):
        cell.outputs = for_reader(cell)
    executed.cells += _appendix(translate)


def _appendix(translate: Translator) -> list[NotebookNode]:
    text = translate.appendix()
    return [new_markdown_cell(text)] if text else []


def _for_jupyter(cell: NotebookNode, translate: Translator) -> Iterator[NotebookNode]:
    """Turn each paragraph that holds a result into a cell's output, so that a run rewrites it."""
    if cell.cell_type != "markdown":
        yield _tidy(cell) if cell.cell_type == "code" else cell
        return
    blocks = _BLOCK.findall(translate.template(cell.source))
    for has_results, group in itertools.groupby(blocks, lambda block: bool(GAP.search(block))):
        text = "".join(group).strip()
        metadata = {"tags": [*tags(cell)]}
        if has_results:
            output = new_output("display_data", filled(text, translate.values))
            folded = metadata | {"jupyter": {"source_hidden": True}}
            yield new_code_cell(_PROSE.format(text), outputs=[output], metadata=folded)
        else:
            yield new_markdown_cell(text, metadata=metadata)


def _with_work(cells: list[NotebookNode], solutions: bool) -> Iterator[NotebookNode]:
    """Keep the solution of each exercise, or else a place to work, and its check either way."""
    kept = {"solution" if solutions else "attempt", "check"}
    for is_work, group in itertools.groupby(cells, lambda cell: bool(WORKING & set(tags(cell)))):
        run = list(group)
        if is_work and solutions:
            yield new_markdown_cell("**Solution**")
        elif is_work and not any("attempt" in tags(cell) for cell in run):
            yield new_markdown_cell("*Your answer:*")
            yield new_code_cell()
        for cell in run:
            if is_work and not solutions and cell.cell_type == "code":
                cell.outputs = []
            if not is_work or kept & set(tags(cell)):
                yield cell


def _tidy(cell: NotebookNode) -> NotebookNode:
    """Fold what the page folds, and drop the outputs that Jupyter could not show."""
    if "check" in tags(cell):
        cell.source = f"# Run this cell to check the one above.\n{cell.source}"
    if {"check", "hide-input", "hide-cell"} & set(tags(cell)):
        cell.metadata["jupyter"] = {"source_hidden": True}
    cell.outputs = [
        output
        for output in cell.outputs
        if not any(kind.startswith((HIDDEN, WIDGET_VIEW)) for kind in output.get("data", {}))
    ]
    return cell
