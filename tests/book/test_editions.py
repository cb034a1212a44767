"""The notebooks that readers take away, their checks, and the links that an address brings."""

import errno
import os
import re
import shutil
import subprocess
import sys
import tomllib
from zipfile import ZipFile

import nbformat
import pytest
from bs4 import BeautifulSoup
from markdown_it import MarkdownIt
from packaging.requirements import Requirement
from toy_book import ROOT, chapter, prose_of, write_book

from cotcurve.book import _check, check, read_glue
from cotcurve.book._builder.book import Book, code_cells, tags
from cotcurve.book._builder.editions import edition
from cotcurve.book._builder.markdown import Sources, Translator

PROSE = """A {term}`bent <Bend>` path of {glue:text}`size:.1f` costs {glue:text}`price`.
See {doc}`two`, {doc}`a page <primer>`, [](reference/far.md) and {cite:t}`key`.

## Exercises

:::{admonition} Exercise 1
:class: exercise
Double it.
:::"""
CELLS = [
    "from cotcurve.book import check, glue\n"
    "glue('size', n * 1.25)\nglue('price', '$5 <b>or</b> $6')",
    '# %% tags=["attempt"]\ndouble = ...',
    '# %% tags=["solution"]\ndouble = 2 * 21\nprint("secret")',
    '# %% tags=["check"]\nhints = lambda x: ["Too small."] * (x < 40)\ncheck(double, hints)',
    '# %% tags=["mistake"]\ncheck(21, hints)',
    "# %% [markdown]\n# :::{admonition} Exercise 2\n# :class: exercise\n# Why?\n# :::",
    '# %% [markdown] tags=["solution"]\n# A secret reason.',
]
BIB = (
    "@misc{key, author={Old, Ann and New, Bo}, title={A {Work}}, year={2020}, url={https://a.b/c}}"
)


@pytest.fixture
def root(tmp_path):
    pages = {"primer.md": "# The primer\n\nOn to [](one.py).\n", "aside.md": "# Unmentioned\n"}
    pages |= {"one.py": chapter(*CELLS, prose=PROSE), "two.py": chapter().replace("A ch", "Ch")}
    bend = "bend\nturn\n  A change of\n  {term}`way <turn>`.\n\n  - *Left*, or\n  - right.\n"
    glossary = f"```{{glossary}}\n{bend}\nother\n  Unmentioned.\n```"
    pages["reference/far.md"] = f"# Far away\n\n{glossary}\n\n```{{bibliography}}\n```\n"
    write_book(tmp_path, pages)
    (tmp_path / "book" / "references.bib").write_text(BIB)
    (tmp_path / "book" / "private.csv").write_text("not for students")
    return tmp_path


def text_of(path):
    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)
    return "\n\n".join(cell.source for cell in notebook.cells)


@pytest.mark.parametrize(
    ("attempt", "said"),
    [
        (lambda: 2, _check.PASSED),
        (lambda: 3, "Not yet. It is odd."),
        (lambda: 1, "Not yet. It is odd."),  # only the first hint
        (..., _check.UNTRIED),
        (lambda: exec("raise NotImplementedError"), _check.UNTRIED),
        (lambda: print(2), f"Not yet. {_check.NO_RESULT}"),
        (lambda: 1 / 0, "Trying it raised ZeroDivisionError: division by zero"),
    ],
)
def test_what_a_check_says(attempt, said, monkeypatch):
    def hints(function):
        yield from ["It is odd."] * (function() % 2) + ["It is small."] * (function() < 2)

    heard = []
    monkeypatch.setattr(_check, "say", heard.append)
    check(attempt, hints)
    assert heard == [said]


def test_prose_keeps_its_numbers_links_terms_and_citations(root):
    sources = Sources(Book(root, root / "_build"), {})
    sources.glued = {"book/one": {"size": 1.25, "price": "$5 <b>"}}
    translate = Translator(sources, "book/one", {"book/two": "02-two.ipynb"})
    assert translate(PROSE) == (
        "A [bent](#Terms) path of 1.2 costs &#36;5 &#60;b&#62;.\n"
        "See [Chapter](02-two.ipynb), a page (*The primer*), *Far away* and "
        "[Old and New (2020)](https://a.b/c).\n\n"
        "## Exercises\n\n> **Exercise 1**\n> \n> Double it."
    )
    assert translate.appendix() == (
        "## Terms\n\n- **Bend**: A change of\n  way.\n\n  - *Left*, or\n  - right.\n\n"
        "## References\n\n- Old and New (2020). *A Work*. https://a.b/c"
    )


@pytest.mark.parametrize(
    "text",
    ["# Head", "~~x~~", "1. one", "2) two", "- a", "+ a", "---", "a\n===", "a\n\n    b", "![a](b)"],
)
def test_glued_text_is_never_markup(root, text):
    sources = Sources(Book(root, root / "_build"), {})
    sources.glued = {"book/one": {"text": text}}
    markdown = Translator(sources, "book/one", {})("{glue:text}`text`")
    page = BeautifulSoup(MarkdownIt().enable("strikethrough").render(markdown), "html.parser")
    assert [tag.name for tag in page.find_all()] == ["p"]
    assert page.text.split() == text.split()


@pytest.mark.slow
def test_two_editions_and_a_hand_out(cotcurve, root, article, monkeypatch):
    assert "Run 'cotcurve build' first" in cotcurve("handout", "class").err
    assert cotcurve("build").status == 0
    assert "secret" in article("one").text and "hints" not in article("one").text
    offered = [root / "_build/html/book" / a["href"] for a in article("one").select("a[download]")]
    student, full = offered
    assert "secret" not in student.read_text() and "double = ..." in text_of(student)
    assert "Why?\n\n*Your answer:*" in text_of(student)
    assert text_of(full).count("**Solution**") == 2 and "double = ..." not in text_of(full)
    for path in offered:
        checks = [cell for cell in code_cells(nbformat.read(path, 4)) if "check" in tags(cell)]
        assert len(checks) == 1 and "check(21" not in text_of(path) and "%pip" not in text_of(path)
    assert not re.search("github|colab", (root / "_build/html/book/one.html").read_text().lower())

    room = iter([True, True, False])

    def fill_up(_):
        if not next(room):
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fill_up)
        assert "the disk is full" in cotcurve("handout", "class").err
    assert cotcurve("handout", "class").status == 0
    names = sorted(path.name for path in root.glob("class/[!.]*"))
    (wheel,) = re.findall(r"pip install ../(.*).book.", (root / "class/README.md").read_text())
    assert names == ["01-primer.ipynb", "02-one.ipynb", "03-two.ipynb", "README.md", wheel]
    packed = {
        name.rpartition("_template/")[2] for name in ZipFile(root / "class" / wheel).namelist()
    }
    assert {"book/one.py", "cotcurve/geometry.py", "cotcurve/book/_check.py"} <= packed
    assert not packed & {"book/private.csv", "book/experiment.py"}
    assert "[a page](01-primer.ipynb)" in text_of(root / "class/02-one.ipynb")
    assert "[A chapter](02-one.ipynb)" in text_of(root / "class/01-primer.ipynb")
    assert "secret" not in (root / "class/02-one.ipynb").read_text()
    (work := root / "class/03-two.ipynb").write_text("a student's work")
    assert "03-two.ipynb has been edited" in cotcurve("handout", "class", "--solutions").err
    assert work.read_text() == "a student's work"
    assert "secret" not in (root / "class/02-one.ipynb").read_text()
    assert cotcurve("handout", "answers", "--solutions").status == 0
    assert "secret" in text_of(root / "answers/02-one.ipynb")


@pytest.mark.slow
def test_a_run_to_a_file_reads_as_a_notebook_even_outside_any_book(cotcurve, root, monkeypatch):
    monkeypatch.setattr("cotcurve._cli.book.packaged_root", lambda: root)
    monkeypatch.setattr("cotcurve._cli.book.find_root", lambda _: None)
    (root / "class").mkdir()
    monkeypatch.chdir(root / "class")
    assert "There is no book" in cotcurve("build").err
    assert cotcurve("run", "one", "--output", "mine.ipynb").status == 0
    text = text_of("mine.ipynb")
    assert "path of 1.2 costs" in text and not re.search(r":::|\{[\w:]+\}`", text)
    assert "Too small" in text and "check(21" not in text and "double = ..." not in text
    assert read_glue("mine.ipynb")["size"] == 1.25
    assert not (root / "_build").exists()


@pytest.mark.slow
def test_under_plain_papermill_the_prose_has_the_new_runs_results(cotcurve, root, monkeypatch):
    draw = (
        "from matplotlib.figure import Figure\nfrom cotcurve.book import show\n"
        "glue('twice', n * 2.5)\nshow(Figure(figsize=(1, 1)), f'Figure {n}', 'line')"
    )
    after = "# %% [markdown]\n# Fixed words.\n#\n# It was {glue:text}`twice:.2f`."
    one = chapter(*CELLS, draw, after, prose=f"```{{glue}} line\n```\n\n{PROSE}")
    (root / "book" / "one.py").write_text(one)
    assert cotcurve("build").status == 0
    download = root / "_build/html/_sources/book/one.ipynb"
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable))
    monkeypatch.setenv("JUPYTER_DATA_DIR", ".")  # so that no kernel of the user's is found
    subprocess.run(["papermill", download, "done.ipynb", "-p", "n", "4"], check=True)

    before, done = nbformat.read(download, 4), nbformat.read("done.ipynb", 4)
    for words in ("![Figure 1](data:", "path of 1.2 costs &#36;5", "It was 2.50."):
        assert words in prose_of(before) and words not in prose_of(done)
    for words in ("![Figure 4](data:", "path of 5.0 costs &#36;5", "It was 10.00."):
        assert words in prose_of(done)
    assert not re.search(r":::|\{[\w:]+\}`|⟦|…", prose_of(done))
    assert "Fixed words." in [cell.source for cell in done.cells if cell.cell_type == "markdown"]
    said = str([cell.outputs for cell in code_cells(done)])
    assert _check.PASSED in said and _check.HINT not in said and _check.UNTRIED not in said
    assert read_glue("done.ipynb")["size"] == 5


def test_a_fold_or_a_lists_item_that_holds_a_result_stays_whole(root):
    fold = ":::{dropdown} More\nFirst.\n\nThen {glue:text}`x`.\n\nLast.\n:::"
    prose = f"{fold}\n\nBetween.\n\n- An item.\n\n  With {{glue:text}}`x`."
    (root / "book" / "two.py").write_text(chapter(prose=prose))
    sources = Sources(Book(root, root / "_build"), {"book/two": None})
    sources.glued = {"book/two": {"x": 7}}
    notebook, _ = edition(sources, "book/two", {}, solutions=False)
    assert [out.data["text/markdown"] for c in code_cells(notebook) for out in c.outputs] == [
        "<details><summary>Show</summary>\n\nFirst.\n\nThen 7.\n\nLast.\n\n</details>",
        "- An item.\n\n  With 7.",
    ]


def test_a_picture_that_a_chapter_pastes_above_its_code_is_in_the_notebook(root):
    about = {"scrapbook": {"name": "line"}, "image/png": {"alt": "A [line]"}}
    figure = nbformat.v4.new_output("display_data", {"image/png": "AAAA"}, metadata=about)
    ran = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(outputs=[figure])])
    sources = Sources(Book(root, root / "_build"), {"book/one": ran})
    sources.glued["book/one"]["widget"] = "Frames()"
    translate = Translator(sources, "book/one", {})
    assert translate("```{glue} line\n```") == "![A &#91;line&#93;](data:image/png;base64,AAAA)"
    assert "further down" in translate("```{glue} widget\n```")


@pytest.mark.slow
def test_an_address_brings_links_to_the_source_and_colab(cotcurve, root):
    (root / "lib" / "cotcurve").mkdir(parents=True)
    shutil.copytree(ROOT / ".github", root / ".github")
    github = {"GITHUB_SERVER_URL": "https://github.com", "GITHUB_REPOSITORY": "Owner/book"}
    subprocess.run([ROOT / ".ci" / "set-address"], env=github | {"PATH": os.defpath}, check=True)
    assert cotcurve("build").status == 0
    page = (root / "_build/html/book/one.html").read_text()
    for place in ("blob/main/book/one.py", "edit/main/book/one.py", "issues/new"):
        assert f'href="https://github.com/Owner/book/{place}' in page
    assert "colab.research.google.com/github/Owner/book/blob/notebooks/book/one.ipynb" in page
    text = text_of(root / "_build/html/_sources/book/one.ipynb")
    assert '"cotcurve[book] @ git+https://github.com/Owner/book"' in text
    assert "[Far away](https://owner.github.io/book/book/reference/far.html)" in text


@pytest.mark.slow
def test_a_copy_of_the_book_offers_no_package_or_branch_that_it_lacks(cotcurve, root):
    config = root / "_config.yml"
    config.write_text(config.read_text().replace(' url: ""', " url: https://github.com/Me/copy"))
    assert cotcurve("build").status == 0
    page = (root / "_build/html/book/one.html").read_text()
    assert "Me/copy/blob/main/book/one.py" in page and "colab.research" not in page
    assert "Me/copy" not in text_of(root / "_build/html/_sources/book/one.ipynb")


def test_the_book_extra_accepts_the_kernel_that_colab_runs():
    extra = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    allowed = {each.name: each.specifier for each in map(Requirement, extra["book"])}
    assert "6.17.1" in allowed["ipykernel"] and "7.7.1" in allowed["ipywidgets"]
