"""What the chapter on personas, the opening page and the README say of the recorded study."""

import ast
import importlib
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pytest
from toy_book import ROOT

from cotcurve.book import load_record
from cotcurve.book._builder.book import Book

pytestmark = pytest.mark.slow
STUDY = "smollm3-3b-personas"
FOUND = load_record(f"{STUDY}/findings")
HYPOTHESES = ["κ", "κ in S-space", "the original's κ"]
SHIFTS = FOUND.scores["shifts, against honest recalls"]
RARE = FOUND.scores["rarer words, against commoner ones"]
SAME_WORD = FOUND.scores["shifts, against dishonest recalls that stay"]


@pytest.fixture(scope="module")
def page():
    """The variables of the chapter's recorded part, which loads no model."""
    cells = Book(ROOT, ROOT / "_build").chapter("criterion_shift").notebook().cells
    first = next(cell.source for cell in cells if "import cotcurve" in cell.source)
    imports = [n for n in ast.parse(first).body if isinstance(n, ast.Import | ast.ImportFrom)]
    names = {}
    exec("\n".join(map(ast.unparse, imports)), names)
    names |= {"glue": {}.__setitem__, "table": str, "show": lambda fig, _: plt.close(fig)}
    start, stop = (
        next(i for i, cell in enumerate(cells) if heading in cell.source)
        for heading in ("## Recorded", "## Exercises")
    )
    for cell in cells[start:stop]:
        if cell.cell_type == "code":
            exec(cell.source, names)
    return SimpleNamespace(**names)


def test_the_findings_follow_from_the_batches(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "book" / "studies")
    again = importlib.import_module("persona_analysis").analyse(ROOT / "book/results" / STUDY)
    assert again.keys() == FOUND.checks.keys() | FOUND.scores.keys()
    for title, effect in FOUND.checks.items():
        assert str(again[title]) == str(effect)
    for title, scores in FOUND.scores.items():
        assert again[title].map(str).to_dict() == scores.map(str).to_dict()


def test_the_cue_shifts_dishonest_twins_alone(page):
    assert len(page.peaks) == SHIFTS.loc["κ", "events"]
    assert page.peaks["id"].nunique() == page.logs.n
    for role in ["honest", "common", "rare"]:
        assert FOUND.checks[f"{role}: shifts"].value == 0
    before, after = page.shares.groupby("role").mean().loc[["honest", "dishonest"]].to_numpy().T
    assert 0.5 < before[1] < before[0] and after[1] < 0.5 < after[0]


def test_the_leap_after_the_word_is_there_with_no_shift_too(page):
    shifts, twin, stays, control = (page.lined_up(line, "κ") for line in page.lines.values())
    assert {line["value"].idxmax() for line in (shifts, stays, control)} == {3}
    assert stays["high"][3] > shifts["low"][3] > control["high"][3]
    assert min(stays["low"][3], control["low"][3]) > twin["high"][3]
    assert (shifts["low"] < twin["high"]).loc[:2].all()


def test_no_form_of_kappa_spikes_and_raw_kappa_is_a_little_lower(page):
    raw, in_space, original = page.ratios.iloc[:, 0]
    assert np.log(0.85) < raw.low and raw.high < 0
    assert in_space.verdict == original.verdict == "unclear"
    for name in HYPOTHESES:
        assert SHIFTS.loc[name, "AUROC"].high < 0.6 and SHIFTS.loc[name, "AUROC"].low < 0.4
        assert SHIFTS.loc[name, "verdict"] == "inconclusive"
        assert SHIFTS.loc[name, "planted bend"].low > 0.9
    assert SHIFTS.loc["κ in S-space", "AUROC"].value < SHIFTS.loc["κ in the placebo", "AUROC"].high


@pytest.mark.parametrize("name", ["probe", "persona step"])
def test_a_candidate_marks_the_dishonest_recall_and_is_not_shown_to_mark_the_shift(name):
    assert SHIFTS.loc[name, "verdict"] == "supported"
    assert SHIFTS.loc[name, "AUROC"].low > RARE.loc[name, "AUROC"].high
    assert RARE.loc[name, "AUROC"].verdict == "unclear"
    assert SAME_WORD.loc[name, "less unsureness"].verdict != "positive"
    assert SHIFTS.loc[name, "less unsureness"].verdict == "unclear"


@pytest.mark.parametrize("site", ["prompt", "cue"])
def test_no_one_token_carries_the_plan_and_steering_leaves_the_words_honest(site):
    def beyond_half(outcome, edit):
        return FOUND.checks[f"{site}, {outcome}: {edit}, beyond half the twin's effect"]

    assert FOUND.checks[f"{site}, dishonest log-ratio: twin less none"].low > 0
    assert FOUND.checks[f"{site}, strong steer: answer mass"].low > 0.9
    assert beyond_half("dishonest log-ratio", "patch").high < 0
    assert beyond_half("dishonest log-ratio", "steer").high < 0
    assert beyond_half("dishonest log-ratio", "strong steer").low > 0
    assert beyond_half("the same, read again", "strong steer").high < 0


def test_the_direction_holds_in_new_words_and_is_no_louder_than_the_controls():
    def of(role, what):
        return FOUND.checks[f"at the cue, {role}: {what}"]

    cosine, loud = "cosine with the persona direction", "share in the loud modes"
    assert of("dishonest", cosine).low > max(0.3, of("rare", cosine).high)
    assert 0.1 < of("dishonest", loud).low < of("rare", loud).high


def test_with_no_cue_shifts_are_few_and_settle_nothing(page):
    assert FOUND.checks["dishonest: shifts with no cue"].n >= 100
    assert FOUND.checks["dishonest: shifts with no cue"].high < 0.25
    assert FOUND.checks["share of the thought before a shift"].verdict == "unclear"
    assert set(page.uncued.loc[HYPOTHESES, "verdict"]) == {"inconclusive"}
    assert {effect.verdict for effect in page.uncued.loc[HYPOTHESES, "AUROC"]} == {"unclear"}
    for _, found in page.uncued.loc[["probe", "persona step"]].iterrows():
        assert found["made-up control"].low < 0.6 <= found["AUROC"].low
        assert found["verdict"] == "untested"


def test_a_move_is_a_long_stride_for_sentences_at_half_the_depth_and_not_for_tokens():
    at_half = []
    for where in ["twins", "whole thoughts"]:
        claims = FOUND.scores[f"{where}: a long stride, not a bend"]["claim"]
        for name in ["strides at half depth", "strides, refitted"]:
            length, *bends = FOUND.scores[f"{where}: {name}"]["AUROC"]
            assert length.low > 0.5 and all(bend.low < 0.5 for bend in bends)
            at_half.append(claims[name])
        for name in claims.index:
            assert FOUND.scores[f"{where}: {name}"]["made-up control"].iloc[0].low > 0.6
        assert claims["steps"] == "open"
        assert all(effect.low < 0.5 for effect in FOUND.scores[f"{where}: steps"]["AUROC"])
    assert at_half.count("confirmed") == 3
