"""From a chapter and its last execution to the notebook that its page is made from."""

import ast
import html
import itertools
import re
from collections.abc import Iterator

from nbformat import NotebookNode
from nbformat.v4 import new_markdown_cell

from .book import Chapter, code_cells, tags
from .outputs import WIDGET_VIEW, for_reader, is_warning
from .parameters import write_cell

# The tags of the cells that follow an exercise. A page shows only the solution.
WORKING = {"attempt", "solution", "check", "mistake"}
_GLUE_ROLE = re.compile(r"\{glue(?::\w*)?\}`([^`]*)`")
_GLUE_DIRECTIVE = re.compile(r"^(`{3,}|:{3,})\{glue[^}]*\}.*?^\1$", re.MULTILINE | re.DOTALL)
_FOLDED = {"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
_WARNING = """<div class="admonition warning cotcurve-warning">
<p class="admonition-title">A warning from this run</p>{}</div>"""
_OFFER = """<p>Work on these in the <a download href="{0}-student.ipynb">student's notebook</a>,
which checks your code, or read the <a download href="{0}.ipynb">notebook with solutions</a>.</p>

"""


def with_results(chapter: Chapter, executed: NotebookNode | None) -> NotebookNode:
    """Return the chapter's present prose and code, with its execution's values and outputs."""
    notebook = chapter.notebook()
    if executed is not None:
        values = ast.literal_eval(executed.metadata["cotcurve"]["values"])
        for cell, ran in zip(code_cells(notebook), code_cells(executed), strict=True):
            cell.outputs = for_reader(ran)
            if values and "parameters" in tags(cell):
                cell.source = write_cell(cell.source, values)
    return notebook


def page(chapter: Chapter, executed: NotebookNode | None) -> NotebookNode:
    """Return the chapter as the site shows it."""
    notebook = with_results(chapter, executed)
    shown = (cell for cell in code_cells(notebook) if "remove-output" not in tags(cell))
    outputs = (output for cell in shown for output in cell.outputs)
    if executed is None:
        _mark_not_run(notebook, chapter.name)
    elif any(WIDGET_VIEW in output.get("data", {}) for output in outputs):
        notebook.metadata["widgets"] = executed.metadata["widgets"]
    for cell in notebook.cells:
        if "parameters" in tags(cell):
            cell.metadata.update(tags=[*tags(cell), "hide-input"], mystnb=_FOLDED)
    _offer_notebooks(notebook, chapter.docname)
    unshown = WORKING - {"solution"}
    cells = [cell for cell in notebook.cells if not unshown & set(tags(cell))]
    notebook.cells = _fold_solutions([part for cell in cells for part in _with_warnings(cell)])
    return notebook


def _offer_notebooks(notebook: NotebookNode, docname: str) -> None:
    offer = _OFFER.format(f"{'../' * docname.count('/')}_sources/{docname}")
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = re.sub(r"(?m)^## Exercises\n\n?", lambda m: m[0] + offer, cell.source)


def _with_warnings(cell: NotebookNode) -> Iterator[NotebookNode]:
    """Set a cell's warnings below it, where they show even if it is folded or has no output."""
    yield cell
    if cell.cell_type == "code" and cell.outputs and is_warning(cell.outputs[-1]):
        lines = cell.outputs.pop().text.split("\n")
        box = _WARNING.format("".join(f"<p>{html.escape(line)}</p>" for line in lines))
        kept = [tag for tag in tags(cell) if tag == "solution"]
        yield new_markdown_cell(box, metadata={"tags": kept})


def _mark_not_run(notebook: NotebookNode, name: str) -> None:
    notice = (
        "\n\n:::{admonition} This chapter has not been run\n:class: attention cotcurve-not-run\n"
        "It has no results for the present code and data, so its figures and numbers are left "
        f"out. `cotcurve run {name}` fills them in.\n:::\n"
    )
    prose = [cell for cell in notebook.cells if cell.cell_type == "markdown"]
    for cell in prose:
        cell.source = _GLUE_ROLE.sub("…", _GLUE_DIRECTIVE.sub("", cell.source))
    if prose:
        prose[0].source = re.sub(r"(?m)^# .*|\Z", lambda m: m[0] + notice, prose[0].source, count=1)


def _fold_solutions(cells: list[NotebookNode]) -> list[NotebookNode]:
    """Put each run of cells tagged ``solution`` behind one "Show solution"."""
    opening = '<details class="cotcurve-solution"><summary>Show solution</summary>'
    folded: list[NotebookNode] = []
    for is_solution, run in itertools.groupby(cells, lambda cell: "solution" in tags(cell)):
        if is_solution:
            folded += [new_markdown_cell(opening), *run, new_markdown_cell("</details>")]
        else:
            folded += run
    return folded
