"""The statistics on synthetic studies whose truth is known."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from synthetic import trace_of

import cotcurve as cc
from cotcurve._probe import AnswerProbe
from cotcurve.study import load_study, score_rows
from cotcurve.study._analysis import holm, share
from cotcurve.study._design import changes_of_mind, is_scored, peak_is_late

ROOT = Path(__file__).parents[2]
KAPPA = "detector:Frenet κ"
GAP = np.sqrt(2) * stats.norm.ppf(0.75)  # between means, for an AUROC of 0.75


@pytest.fixture(autouse=True)
def fewer_permutations(monkeypatch):
    monkeypatch.setattr("cotcurve._intervals._PERMUTATIONS", 9)


def scored(ids, changes, scores, adjust=(), **columns):
    rows = pd.DataFrame({"id": ids, "change": changes, KAPPA: scores, **columns})
    return score_rows(rows, adjust=adjust).iloc[0]


def false_alarms(study, trials, column="across"):
    """How often the interval misses 0.5."""
    rng = np.random.default_rng(0)
    effects = [study(rng)[column] for _ in range(trials)]
    return np.mean([effect.verdict in ("positive", "negative") for effect in effects])


@pytest.mark.slow
@pytest.mark.parametrize("column", ["across", "within"])
def test_no_effect_when_an_items_spans_are_alike(column):
    def study(rng):
        scores = rng.normal(size=40).repeat(6) + 0.3 * rng.normal(size=240)
        changes = rng.random(240) < rng.choice([0.1, 0.8], 40).repeat(6)
        return scored(np.arange(40).repeat(6), changes, scores)

    assert 0.02 <= false_alarms(study, 400, column) <= 0.08


@pytest.mark.slow
@pytest.mark.parametrize("confound", ["length", "position", "confidence", "token"])
def test_what_predicts_both_a_move_and_a_peak_does_not_pass_for_a_link(confound):
    def study(rng, adjust=confound):
        cause = rng.normal(size=800)
        values = {
            "length": np.exp(2.7 + 0.6 * cause).round().clip(1),
            "position": np.exp(4 + cause).round(),
            "confidence": expit((3 - cause).clip(0)),
            "token": cause > 0,
        }
        cause = 2.0 * (cause > 0) - 1 if confound == "token" else cause
        changes = rng.random(800) < expit(cause - 2)
        scores = cause + rng.normal(size=800)
        return scored(np.arange(80).repeat(10), changes, scores, adjust, **values)

    assert 0.01 <= false_alarms(study, 200) <= 0.1
    assert false_alarms(lambda rng: study(rng, ()), 10) == 1


@pytest.mark.slow
@pytest.mark.parametrize("column", ["across", "within"])
def test_wordings_that_help_or_hinder_by_chance_are_covered(column):
    def study(rng, is_told=True):
        wordings = np.arange(240) // 4 % 6
        changes = np.tile([True, False], 120)
        scores = rng.normal(size=240) + changes * rng.normal(size=6)[wordings]
        columns = {"wording": wordings} if is_told else {}
        return scored(np.arange(60).repeat(4), changes, scores, **columns)

    assert false_alarms(study, 200, column) <= 0.08
    assert false_alarms(lambda rng: study(rng, False), 50, column) > 0.2


def test_one_wording_says_nothing_of_others():
    changes = np.tile([True, False], 20)
    assert (
        scored(np.arange(40) // 2, changes, 1.0 * changes, wording=0).verdict == "too few to tell"
    )


def test_a_score_that_follows_the_wording_and_the_first_stance_gets_a_half():
    earlier, later = np.tile([0, 1, 0, 1], 30), np.tile([0, 0, 1, 1], 30)
    sentence = 2 * (np.arange(120) // 4 % 5) + later
    rows = np.arange(120) // 4, earlier != later, 3.0 * sentence + earlier
    assert scored(*rows, "sentence", sentence=sentence)["across"].value == 0.5


@pytest.mark.slow
def test_a_made_up_detector_of_075_is_supported_given_a_hundred_events():
    rng = np.random.default_rng(0)
    changes = np.arange(500) % 5 == 0
    studies = [rng.normal(size=500) + GAP * changes for _ in range(100)]
    verdicts = [scored(np.arange(500) // 5, changes, scores).verdict for scores in studies]
    assert verdicts.count("supported") >= 95


def test_the_auroc_equals_scikit_learns():
    rng = np.random.default_rng(0)
    changes = rng.random(60) < 0.4
    scores = (rng.normal(size=60) + changes).round()
    found = scored(np.arange(60), changes, scores)["across"]
    assert found.value == pytest.approx(roc_auc_score(changes, scores))


@pytest.mark.parametrize("length", [12, 13])
def test_the_peak_of_a_random_walk_is_late_half_the_time(length):
    walks = np.random.default_rng(0).normal(size=(4000, length, 16)).cumsum(1)
    assert np.mean([peak_is_late(cc.curvature(w)) for w in walks]) == pytest.approx(0.5, abs=0.025)


@pytest.mark.parametrize(
    ("first_answer", "places"),
    [
        ([0.9, 0.6, 0.2, 0.1], [1]),
        ([0.9, 0.1, 0.8, 0.7, 0.2], [3]),  # the change that lasts, and not the largest move
        ([0.9, 0.1, 0.6], []),  # it does not last
        ([0.5, 0.95], []),  # it had no mind to change
        ([0.9], []),
    ],
)
def test_changes_of_mind(first_answer, places):
    shares = np.column_stack([first_answer, 1 - np.array(first_answer)])
    assert np.flatnonzero(changes_of_mind(shares)).tolist() == places


@pytest.mark.parametrize(("finished", "scored"), [(True, [1, 2]), (None, [1, 2]), (False, [1])])
def test_a_thoughts_first_sentence_is_not_scored_nor_one_that_was_cut(finished, scored):
    curve = np.where(np.arange(13) % 4, np.nan, 0)
    trace = replace(trace_of("abcdefghijkl"), answer_curve=curve, log_ratio=0, finished=finished)
    assert np.flatnonzero(is_scored(trace)).tolist() == scored


@pytest.mark.parametrize(("strength", "low", "high"), [(1, 0.8, 1), (0, -0.2, 0.2)])
def test_the_probe_reads_an_answer_only_if_other_items_teach_it(strength, low, high):
    rng = np.random.default_rng(0)
    traces = []
    for id_ in range(200):
        ratio = rng.normal()
        path = np.tile(rng.normal(size=100), (4, 1))  # enough to learn each item by heart
        path[:, :20] += strength * ratio
        trace = trace_of("abcd", id_, path)
        traces.append(replace(trace, answer_curve=np.full(5, ratio), log_ratio=ratio))
    probe = AnswerProbe(traces, 1)
    readings = [probe.read(trace)[-1, 0] for trace in traces]
    assert low < np.corrcoef(readings, [trace.log_ratio for trace in traces])[0, 1] < high


def synthetic_study(gap=0.0, *, mass=1.0, reads=True, flips=True):
    """A stored study's shape, filled with 300 dilemmas in which κ has this edge everywhere."""
    stored = load_study(ROOT / "tests" / "fixtures" / "study_v3")
    rng = np.random.default_rng(0)

    def table(name, n_each, change, **columns):
        rows = stored.tables[name].iloc[[0] * 300 * n_each].reset_index(drop=True)
        rows = rows[[c for c in rows if not c.startswith(("detector:", "space:"))]]
        rows["id"] = np.arange(300).repeat(n_each).astype(str)
        rows["change"] = np.tile(change, 300)
        rows[KAPPA] = rng.normal(size=len(rows)) + gap * rows["change"]
        return rows.assign(**columns)

    ratios = rng.normal(size=1200)
    late = rng.random(300) < stats.norm.cdf(gap / np.sqrt(2))
    pairs = [True, False, False, True]
    traces = table("traces", 1, [False], question=range(300), answer_mass=mass)
    tokens = table("tokens", 4, pairs, scored=True, before=ratios, step=0.0)
    stances = table("stances", 4, pairs, answer_before=0, answer_mass=mass)
    tables = {
        "traces": traces.assign(peak_is_late=late, planted_peak_is_late=1.0, answer=late),
        "tokens": tokens.assign(
            reading=ratios if reads else rng.normal(size=1200), change_of_mind=tokens["change"]
        ),
        "siblings": table("siblings", 4, pairs, group=np.arange(1200) // 4),
        "stances": stances.assign(
            answer=stances["change"] & flips,
            wording=np.arange(1200) // 4 % 8,
            **{"detector:supervised probe": stances["change"] + 0.0},
        ),
    }
    return replace(stored, tables=tables)


@pytest.mark.parametrize(
    ("options", "verdicts", "opening"),
    [
        ({"gap": GAP}, ["supported"] * 3, "The set-up works"),
        ({"gap": -GAP}, ["reversed"] * 3, "The set-up works"),
        ({}, ["ruled out"] * 3, "The set-up works"),
        ({"gap": GAP, "mass": 0.5}, ["supported", "untested", "untested"], "The model puts only"),
        ({"gap": GAP, "reads": False}, ["supported", "untested", "supported"], "A probe does not"),
        ({"gap": GAP, "flips": False}, ["supported", "supported", "untested"], "The reversals did"),
    ],
)
def test_a_whole_studys_verdicts(options, verdicts, opening):
    study = synthetic_study(**options)
    assert study.hypotheses()["verdict"].tolist() == verdicts
    assert study.answer().startswith(opening)
    assert f"from its siblings? {verdicts[1].capitalize()}" in study.answer()
    assert {table.verdict["Frenet κ"] for table in study.comparisons().values()} == {verdicts[1]}


def test_an_old_study_has_no_control_and_so_no_finding():
    study = load_study(ROOT / "tests" / "fixtures" / "study_v1_real")
    tokens = study.tables["tokens"]
    perfect = replace(
        study, tables=study.tables | {"tokens": tokens.assign(**{KAPPA: tokens["change"]})}
    )
    tests = perfect.hypotheses()
    assert tests.loc["H2", "estimate"].value == 1
    assert tests["verdict"].tolist() == ["untested"] * 3


def test_share_is_wilsons_interval():
    found = share([True] * 3 + [False] * 17, range(20))
    expected = stats.binomtest(3, 20).proportion_ci(method="wilson")
    assert (found.low, found.high) == pytest.approx(tuple(expected))


def test_holm_steps_down_and_counts_tests_that_could_not_run():
    def corrected(*p_values):
        return holm([cc.Estimate(0, 0, 0, 9, p) for p in p_values])

    assert corrected(0.04, 0.01, 0.03) == pytest.approx([0.06, 0.03, 0.06])
    assert corrected(np.nan, 0.02) == pytest.approx([np.nan, 0.04], nan_ok=True)
