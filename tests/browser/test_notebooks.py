"""The notebooks that the built book offers, and what their checks said as it was built."""

import re

import nbformat
import pytest
from toy_book import BUILT, prose_of

from cotcurve.book._builder.book import code_cells, tags
from cotcurve.book._builder.handout import hand_out
from cotcurve.book._check import HINT, PASSED

pytestmark = pytest.mark.slow
each_chapter = pytest.mark.parametrize("name", BUILT.chapters)


@each_chapter
def test_each_check_passes_the_solution_and_has_a_hint_for_a_wrong_answer(site, name):
    cells = code_cells(nbformat.read(BUILT.stored_at(BUILT.chapters[name]), 4))
    for tag, start in {"check": PASSED, "mistake": HINT}.items():
        said = [
            out.data["text/plain"] for cell in cells if tag in tags(cell) for out in cell.outputs
        ]
        assert said and all(text.startswith(start) for text in said), said


@each_chapter
@pytest.mark.parametrize("edition", ["", "-student"])
def test_a_notebook_has_no_raw_markup_and_no_missing_number(site, name, edition):
    notebook = nbformat.read(site / "_sources" / f"{name}{edition}.ipynb", 4)
    prose = prose_of(notebook)
    assert re.findall(r":::|\{[\w:]+\}`|```\{|\]\((?!http|#Terms|data:).*", prose) == []
    assert prose.count("…") <= BUILT.chapters[name].text.count("…")
    assert any("solution" in tags(cell) for cell in notebook.cells) == (edition == "")


def test_every_link_and_picture_in_a_hand_out_works(site, tmp_path):
    hand_out(BUILT, tmp_path, solutions=False)
    notebooks = [nbformat.read(path, 4) for path in tmp_path.glob("*.ipynb")]
    prose = "\n".join(map(prose_of, notebooks))
    targets = set(re.findall(r"\]\((?!http|#Terms|data:)([^)]*)\)", prose))
    assert len(targets) > len(BUILT.chapters)
    assert targets <= {path.name for path in tmp_path.iterdir()}
    assert "](data:image/svg+xml" in prose and not re.search(r":::|\{[\w:]+\}`", prose)
