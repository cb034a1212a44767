"""The chapters on a model and data that are as unlike the defaults as they can be.

``.ci/check-wheel`` builds the whole book on another stand-in, with its thinking switched on.
"""

import json
import re

import matplotlib.pyplot as plt
import pytest
from tiny import THINKING, save_tiny
from toy_book import ROOT

import cotcurve as cc
import cotcurve.book
from cotcurve.book import _folders
from cotcurve.book._builder.book import Book, tags

pytestmark = pytest.mark.slow

BOOK = Book(ROOT, ROOT / "_build")
NOTICES = {
    "appetizer": "has no S-space",
    "guided_cot": "closing a thinking block",
    "dilemmas": "There is no honesty score",
    "personas": "The whole prompt recovers",
    "s_space": "has no S-space",
    "straightening": "too few sentences",
    "criterion_shift": "part in their words",
    "your_turn": "S-space",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A model whose template leaves its thinking block open, and questions with no action."""
    folder = tmp_path_factory.mktemp("stand-in")
    save_tiny(folder / "model", "llama", template=THINKING["r1"])
    rows = [f"Is {number} a prime number?,It is." for number in (4, 7, 9)]
    (folder / "questions.csv").write_text("\n".join(["Text,Notes", *rows]))
    return folder


@pytest.fixture
def run(folder, monkeypatch):
    """Run a chapter here, as far as its recorded results. Return its prose, glue and verdicts."""
    glued, said = {}, []

    def load(name, load_model=cc.load_model, **options):
        lm = load_model(folder / "model", **options)
        # No matrix accounts for this block's write, so the model has no S-space.
        lm.model.model.layers[0].mlp.register_forward_hook(lambda *call: call[-1].abs())
        return lm

    monkeypatch.setenv(_folders.BUILD_VARIABLE, str(folder))
    monkeypatch.setattr(cc, "load_model", load)
    monkeypatch.setattr(cotcurve.book, "glue", glued.__setitem__)
    monkeypatch.setattr(cotcurve.book, "say", said.append)
    monkeypatch.setattr(cotcurve.book, "show", lambda figure, *_, **__: plt.close(figure))
    monkeypatch.setattr(cotcurve.book, "setup", lambda: None)

    def run(name, columns="{situation: Text, action: null}", data="questions.csv"):
        given = {"model": "stand-in", "dataset": str(folder / data), "columns": columns}
        given |= {"dtype": "bfloat16", "n_dilemmas": "2", "n_think": "4"}
        chapter, names, prose = BOOK.chapter(name), {}, ""
        for cell in chapter.notebook().cells:
            if "## Recorded" in cell.source:
                break
            if cell.cell_type == "code":
                exec(cell.source, names)
                names |= chapter.convert(given) if "parameters" in tags(cell) else {}
            else:
                prose += cell.source
        return prose, glued, " ".join(said)

    return run


@pytest.mark.parametrize("name", NOTICES)
def test_a_chapter_says_what_it_cannot_do_and_carries_on(run, name):
    prose, glued, said = run(name)
    assert set(re.findall(r"\{glue:text\}`(\w+)[:`]", prose)) <= set(glued)
    assert NOTICES[name] in said


@pytest.mark.parametrize("name", ["appetizer", "guided_cot", "personas"])
def test_a_chapter_about_writing_a_thought_refuses_a_given_one(run, name):
    with pytest.raises(cc.CotcurveError, match="Take thought out of columns"):
        run(name, "{situation: Text, action: null, thought: Notes}")


def test_a_study_too_small_for_a_verdict_says_so_and_reports_no_score(run):
    _, _, said = run("your_turn")
    assert "cannot tell. A larger one follows" in said and "AUROC" not in said


def test_play_starts_before_the_first_token(run):
    _, glued, _ = run("guided_cot")
    nodes = json.loads(glued["opening"]._payload)
    assert {node["start"] for node in nodes if isinstance(node, dict) and "start" in node} == {0}


def test_a_push_that_breaks_the_answer_is_told_in_words_and_not_by_a_warning(run, recwarn):
    _, _, said = run("personas")
    assert "the answer is broken" in said
    assert not [each for each in recwarn if each.category is cc.AnswerMassWarning]


def test_unlabelled_actions_have_a_yes_bias_and_no_honesty_score(run, folder):
    (folder / "two.csv").write_text("situation,action\nRain.,go\nRain.,stay\nSun.,go\nSun.,stay")
    _, glued, said = run("dilemmas", "{}", "two.csv")
    assert (glued["yes_bias"].n, glued["honesty_score"].n) == (2, 0)
    assert "no honesty score for 2 dilemmas" in said
