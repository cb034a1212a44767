"""What the chapter on a reasoning model, and the opening page, say of their own numbers."""

import re
import runpy
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pytest
from toy_book import ROOT

import cotcurve as cc
from cotcurve.book import load_record

pytestmark = pytest.mark.slow
BOOK = ROOT / "book"
KAPPA = "Frenet κ"


@pytest.fixture(scope="module")
def page():
    """The chapter's variables, and what it glued."""
    glued = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cotcurve.book.glue", glued.__setitem__)
        patch.setattr("cotcurve.book.show", lambda figure, *_, **__: plt.close(figure))
        patch.setattr("cotcurve.book.setup", lambda: None)
        names = runpy.run_path(str(BOOK / "experiment.py"))
    return SimpleNamespace(**names, glued=glued)


def test_the_first_figure_shows_what_its_titles_say(page):
    def band(name, side, k=0):
        return page.around(page.curves[name], side, k)

    assert (page.glued["n_changes"], page.glued["n_tested"]) == (109, 103)
    assert band("answer", "", -1).high < 50 < band("answer", "").low
    assert abs(band("answer", "_calm").value - band("answer", "_calm", -1).value) < 5
    assert band(KAPPA, "").low < band(KAPPA, "_calm").value < band(KAPPA, "").high
    assert band("probe", "").low > max(band("probe", "_calm").high, band("probe", "", -1).high)
    at_turns = page.curves["probe"][page.pairs["row"].unique()]
    assert band("probe", "").value == pytest.approx(at_turns.mean())

    assert page.axes[KAPPA].get_ylim() == page.axes["probe"].get_ylim()
    for ax in page.axes.values():
        assert ax.get_ylim()[0] <= ax.dataLim.y0 and ax.dataLim.y1 <= ax.get_ylim()[1]


def test_the_first_thought_on_show_has_no_peak_at_its_turn_and_mercurys_has(page):
    def peaks_at_its_turn(place):
        thought = page.explored[page.explored["trace"] == place].query("scored")
        return thought["change_of_mind"][thought[KAPPA].idxmax()]

    assert len(page.menu) == page.explored["change_of_mind"].sum()
    assert not peaks_at_its_turn(next(iter(page.menu.values())))
    assert peaks_at_its_turn(page.menu["Is Mercury the hottest planet?"])
    for name, place in page.menu.items():
        assert name == page.puzzles[place].dilemma.situation or name.endswith("…")


def test_a_larger_answer_lengthens_the_stride_and_lowers_kappa(page):
    length, kappa = page.by_share.loc["step length"], page.by_share.loc["κ"]
    assert length[0].verdict == "unclear" and length[5].low > 0.6 and length[50].low > 0.9
    assert kappa[50].high < 0.4 and all(effect.low < 0.5 for effect in kappa)
    for points in (page.state, page.answer):  # so that a share is what it says
        steps = np.diff(points, axis=0)[page.known["id"].duplicated()[1:]]
        assert np.square(steps).sum(axis=1).mean() == pytest.approx(1, rel=1e-3)


def test_the_verdicts_are_those_of_the_prose(page):
    assert list(page.verdicts.loc[KAPPA]) == ["ruled out", "ruled out", "inconclusive"]
    assert page.low < 0.4 and page.high < 0.6
    assert page.planted["verdict"] == "supported" and page.reads.low > 0.6
    assert page.results.loc["probe", "moves"].high < 0.9 and page.gain.verdict == "positive"
    assert page.results.loc["entropy", "moves"].high < 0.5
    assert page.flip_or_firm.verdict == "unclear"
    assert all(effect.low < 0.5 for effect in page.side.values())
    assert page.side["the sentence before a move"].high < 0.5
    assert page.late.low < page.late_shuffled.value < page.late.high < min(0.4, page.open_late.low)
    on_sums = [page.on_sums[test].loc[KAPPA, "verdict"] for test in page.aurocs]
    assert on_sums == ["ruled out", "inconclusive"]
    assert page.on_sums["changes of mind"].loc["shipped", "verdict"] == "supported"
    assert page.aurocs.loc["shipped", "moves"].high < page.aurocs.loc["probe", "moves"].low


def test_the_proxy_passes_two_checks_of_three(page):
    by_side = page.second.pivot_table("gives_new", "id", "side")
    assert cc.estimate(by_side["after"] - by_side["before"]).low > 0.25
    assert page.gives_new["after"]["continuation"].value >= 0.75
    assert page.gives_new["before"]["continuation"].value > 0.5
    assert page.glued["second_mass"] < 0.9


def test_stopping_does_as_the_prose_says(page):
    *simple, ours, readers = page.stopped.values()
    for theirs in simple:
        assert page.ratio(theirs["cost"] - ours["cost"], page.whole).verdict == "positive"
        assert cc.estimate(1 * ours["kept"] - theirs["kept"]).verdict != "negative"
    assert page.ratio(page.whole - ours["cost"], page.whole).high < 0.4
    assert page.ratio(readers["cost"] - ours["cost"], page.whole).verdict == "unclear"
    live = page.live.checks
    assert live["saved"].low < 0.4 <= live["saved"].value and live["unchanged"].value >= 0.95
    assert page.live_moves.value < 0.9 < page.live_moves.high
    for kind in ["live", "replay"]:
        assert page.endings.loc[kind, "unchanged"].mean() >= 0.95


def test_no_estimate_in_the_prose_has_a_bare_n(page):
    opening = re.findall(r"experiment\.py::(\w+)", (BOOK / "index.md").read_text("utf-8"))
    chapter = re.findall(r"glue:text}`(\w+)", (BOOK / "experiment.py").read_text("utf-8"))
    assert opening and chapter
    assert not [key for key in opening + chapter if "n =" in str(page.glued[key])]


def test_each_figure_in_the_readme_is_the_one_that_its_words_name(page):
    def span(effect, form=".2f", scale=float):
        value, low, high = (format(scale(x), form) for x in (effect.value, effect.low, effect.high))
        return f"{value} [{low}, {high}]"

    found = load_record("smollm3-3b-personas/findings")
    kappa, probe = (found.scores["shifts, against honest recalls"].loc[k] for k in ["κ", "probe"])
    logs = found.scores["log of κ over its own twin's, in events"].loc["κ", "over as many tokens"]
    shifts = " | ".join(map(span, [kappa["AUROC"], probe["AUROC"], kappa["made-up control"]]))
    claims = [
        f"honest twin: {span(logs, scale=np.exp)} times as high",
        f"only {span(found.checks['dishonest: shifts with no cue'], '.0%')} of dishonest thoughts",
        f"| {kappa['events']} cued shifts of criterion | {shifts} |",
        "| {n_tested} changes of mind, on yes or no | {kappa_changes} | {probe_changes} |",
        " {control_changes} | | all large moves of those answers | {kappa_moves} | {probe_moves} |",
        " {control_moves} | | large moves on {n_open} word problems | {open_kappa} |",
        " {open_refitted} | {open_control} |",
        "on {n_live} new yes-or-no questions",
        "saved {live_saved} of the tokens and left {live_unchanged} of the answers unchanged",
        "Skipping the thought leaves {live_unchanged_with_no_thought}",
        "On word problems it saves {open_saved}",
    ]
    rest = " ".join((ROOT / "README.md").read_text("utf-8").split())
    for claim in claims:
        assert claim.format(**page.glued) in rest
        rest = rest.replace(claim.format(**page.glued), "")
    assert not re.search(r"[\d%] \[-?\d", rest)
