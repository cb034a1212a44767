"""From a chapter and its last execution to the notebook that its page is made from."""

import ast
import copy
import itertools
import re

from nbformat import NotebookNode
from nbformat.v4 import new_markdown_cell

from .book import Chapter, code_cells, tags
from .parameters import write_cell

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
# The tags of the cells that follow an exercise. A page shows only the solution.
WORKING = {"attempt", "solution", "check", "mistake"}
_PROGRESS_BAR = re.compile(r"\d+%\|.*\||\[\d\d:\d\d[^\]]*/s\]")
_GLUE_ROLE = re.compile(r"\{glue(?::\w*)?\}`([^`]*)`")
_GLUE_DIRECTIVE = re.compile(r"^(`{3,}|:{3,})\{glue[^}]*\}.*?^\1$", re.MULTILINE | re.DOTALL)
_FOLDED = {"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
_OFFER = """<p>Work on these in the <a download href="{0}-student.ipynb">student's notebook</a>,
which checks your code, or read the <a download href="{0}.ipynb">notebook with solutions</a>.</p>

"""


def with_results(chapter: Chapter, executed: NotebookNode | None) -> NotebookNode:
    """Return the chapter's present prose and code, with its execution's values and outputs."""
    notebook = chapter.notebook()
    if executed is not None:
        values = ast.literal_eval(executed.metadata["cotcurve"]["values"])
        for cell, ran in zip(code_cells(notebook), code_cells(executed), strict=True):
            cell.outputs = [copy.deepcopy(out) for out in ran.outputs if not _is_noise(out)]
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
    notebook.cells = _fold_solutions([c for c in notebook.cells if not unshown & set(tags(c))])
    return notebook


def _offer_notebooks(notebook: NotebookNode, docname: str) -> None:
    offer = _OFFER.format(f"{'../' * docname.count('/')}_sources/{docname}")
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = re.sub(r"(?m)^## Exercises\n\n?", lambda m: m[0] + offer, cell.source)


def _is_noise(output: NotebookNode) -> bool:
    data = output.get("data", {})
    is_bar = WIDGET_VIEW in data and bool(_PROGRESS_BAR.search(data.get("text/plain", "")[:200]))
    return is_bar or output.get("name") == "stderr"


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
