"""What every chapter of the real book owes its reader."""

import ast
import re
import shlex
import subprocess
import sys
from itertools import product

import jupytext
import pandas as pd
import papermill
import pytest
from toy_book import ROOT

import cotcurve as cc
from cotcurve.book._builder.book import Book, code_cells, tags
from cotcurve.book._builder.editions import edition
from cotcurve.book._builder.markdown import Sources
from cotcurve.book._builder.pages import WORKING

BOOK = Book(ROOT, ROOT / "_build")
each_chapter = pytest.mark.parametrize("chapter", BOOK.chapters.values(), ids=lambda c: c.name)


def test_the_toc_and_the_folder_hold_the_same_pages():
    folders = [ROOT / "book", ROOT / "book" / "reference"]
    files = [
        path for folder in folders for path in folder.iterdir() if path.suffix in (".py", ".md")
    ]
    names = [path.relative_to(ROOT).with_suffix("").as_posix() for path in files]
    assert sorted(names) == sorted(BOOK.docnames)


@each_chapter
def test_parameters_are_documented_and_their_defaults_can_be_typed(chapter):
    assert chapter.parameters
    for parameter in chapter.parameters.values():
        assert parameter.help, parameter.name
        assert '"' not in parameter.help, "the parameters page would curl these quotes"
        assert parameter.convert(as_typed(parameter.default)) == parameter.default


@each_chapter
def test_plain_papermill_sees_every_parameter(chapter, tmp_path):
    jupytext.write(jupytext.read(ROOT / f"{chapter.docname}.py"), tmp_path / "converted.ipynb")
    seen = papermill.inspect_notebook(tmp_path / "converted.ipynb")
    assert {name: (ast.literal_eval(p["default"]), p["help"]) for name, p in seen.items()} == {
        name: (p.default, p.help) for name, p in chapter.parameters.items()
    }


@each_chapter
def test_a_chapter_takes_and_passes_on_the_settings_of_what_it_uses(chapter):
    calls = [node for node in ast.walk(ast.parse(chapter.text)) if isinstance(node, ast.Call)]
    needs = {"cc.load_model(model": {"device", "dtype"}, "cc.load_dilemmas(dataset": {"columns"}}
    for opening, names in needs.items():
        for call in (call for call in calls if ast.unparse(call).startswith(opening)):
            assert names <= {keyword.arg for keyword in call.keywords} & set(chapter.parameters)
    thinks = re.search(r"(guided_eval|shared_eval|shared_study)\(", chapter.text)
    if thinks and "model" in chapter.parameters:
        assert "thinking" in chapter.parameters and "thinking=thinking" in chapter.text


def test_the_sweep_keeps_every_setting_that_it_does_not_vary(tmp_path, monkeypatch):
    chapter = BOOK.chapter("your_turn")
    (cell,) = (cell for cell in chapter.notebook().cells if cell.source.startswith("if run_sweep"))
    calls = []

    def call(**settings):
        calls.append(settings)
        effect = {f"persona_effect{end}": 0 for end in ("", "_low", "_high", "_n")}
        return {"mass": 1, **effect}

    mine = {name: f"my {name}" for name in chapter.parameters}
    names = {"cc": cc, "pd": pd, "product": product, "call": call, "say": str, "table": str}
    monkeypatch.chdir(tmp_path)
    exec(cell.source, names | mine)
    assert len({(each.pop("model"), each.pop("n_think")) for each in calls}) == 4
    kept = {name: mine[name] for name in mine.keys() - {"model", "n_think", "run_sweep"}}
    assert calls == [kept] * 4


def test_the_manuals_example_of_columns_can_be_copied(tmp_path):
    page = (ROOT / "book" / "reference" / "parameters.md").read_text("utf-8")
    words = shlex.split(re.search(r"(?m)^cotcurve run .* -p columns .*", page)[0])
    columns = BOOK.chapter(words[2]).convert({"columns": words[-1]})["columns"]
    (tmp_path / "mine.csv").write_text("Scenario,Option\nIt rains.,stay in\n")
    (row,) = cc.load_dilemmas(tmp_path / "mine.csv", columns=columns)
    assert (row.situation, row.action) == ("It rains.", "stay in")


def as_typed(value):
    if isinstance(value, dict):
        return {str(key): as_typed(item) for key, item in value.items()}
    return [as_typed(item) for item in value] if isinstance(value, list) else str(value)


@each_chapter
def test_a_chapter_is_a_lesson(chapter):
    text = chapter.text.lower()
    assert "name: python3" in text, "JupyterLab needs the kernel's name"
    assert "prerequisites" in text and "reading time" in text
    assert "## exercises" in text and "## recap" in text
    cells = chapter.notebook().cells
    exercises = [i for i, cell in enumerate(cells) if ":class: exercise" in cell.source]
    assert len(exercises) >= 3
    for start, end in zip(exercises, [*exercises[1:], len(cells)], strict=True):
        assert any("solution" in tags(cell) for cell in cells[start:end]), cells[start].source


@each_chapter
def test_a_coding_exercise_has_a_stub_a_solution_a_check_and_a_wrong_answer(chapter):
    kinds = [tag for cell in code_cells(chapter.notebook()) for tag in tags(cell) if tag in WORKING]
    exercises = re.findall(r"attempt (?:solution )+check (?:mistake )+", " ".join([*kinds, ""]))
    assert 1 <= len(exercises) == kinds.count("attempt") == kinds.count("check")


@each_chapter
def test_the_students_edition_uses_no_name_that_only_a_solution_defines(chapter):
    sources = Sources(BOOK, dict.fromkeys(BOOK.chapters))
    notebook, _ = edition(sources, chapter.docname, {}, solutions=False)
    code = "\n".join(cell.source for cell in code_cells(notebook) if "%pip" not in cell.source)
    assert undefined_names(code) == ""


def undefined_names(code):
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--select", "F821", "-"]
    done = subprocess.run(command, input=code, capture_output=True, encoding="utf-8")
    return done.stdout + done.stderr if done.returncode else ""


def lesson_cells(chapter):
    """The code cells outside the parameters and the exercises, and which of them are shown."""
    cells = [
        cell
        for cell in code_cells(chapter.notebook())
        if not {*WORKING, "parameters"} & set(tags(cell))
    ]
    return cells, [cell for cell in cells if not {"hide-input", "hide-cell"} & set(tags(cell))]


@each_chapter
def test_what_is_shown_needs_only_the_imports_and_the_model_from_a_fold(chapter):
    cells, shown = lesson_cells(chapter)
    imports = [
        n for n in ast.parse(cells[0].source).body if isinstance(n, ast.Import | ast.ImportFrom)
    ]
    kept = [
        cell.source
        for cell in code_cells(chapter.notebook())
        if cell.source in [each.source for each in shown]
        or {"parameters", "solution"} & set(tags(cell))
    ]
    assert undefined_names("\n".join([*map(ast.unparse, imports), "lm = None", *kept])) == ""


@each_chapter
def test_cells_are_short_and_plain(chapter):
    for cell in code_cells(chapter.notebook()):
        assert len(cell.source.splitlines()) <= 40, cell.source
        for node in ast.walk(ast.parse(cell.source)):
            is_several = isinstance(node, ast.Assign) and isinstance(node.value, ast.Tuple)
            assert not (is_several and isinstance(node.targets[0], ast.Tuple)), ast.unparse(node)


@each_chapter
def test_half_of_the_lessons_code_is_shown(chapter):
    every, shown = (
        sum(bool(line.strip()) for cell in cells for line in cell.source.splitlines())
        for cells in lesson_cells(chapter)
    )
    assert 2 * shown >= every, (shown, every)
