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
from cotcurve.study import load_study, score_rows
from cotcurve.study._analysis import ALIKE, holm, share
from cotcurve.study._comparison import WIDER, Comparison
from cotcurve.study._design import is_scored, peak_is_late
from cotcurve.traces import changes_of_mind

ROOT = Path(__file__).parents[2]
KAPPA = "detector:Frenet κ"
GAP = np.sqrt(2) * stats.norm.ppf(0.75)  # between means, for an AUROC of 0.75


@pytest.fixture(autouse=True)
def fewer_permutations(monkeypatch):
    monkeypatch.setattr("cotcurve.traces.estimates._PERMUTATIONS", 9)


def scored(ids, changes, scores, adjust=(), widen=1, **columns):
    rows = pd.DataFrame({"id": ids, "change": changes, KAPPA: scores, **columns})
    return score_rows(rows, adjust=adjust, widen=widen).iloc[0]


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
@pytest.mark.parametrize(("n", "rarity", "widen"), [(80, 2, 1), (64, 2.7, WIDER)])
def test_what_predicts_both_a_move_and_a_peak_does_not_pass_for_a_link(confound, n, rarity, widen):
    def study(rng, adjust=confound):
        cause = rng.normal(size=10 * n)
        values = {
            "length": np.exp(2.7 + 0.6 * cause).round().clip(1),
            "position": np.exp(4 + cause).round(),
            "confidence": expit((3 - cause).clip(0)),
            "token": cause > 0,
        }
        cause = 2.0 * (cause > 0) - 1 if confound == "token" else cause
        changes = rng.random(10 * n) < expit(cause - rarity)
        scores = cause + rng.normal(size=10 * n)
        return scored(np.arange(n).repeat(10), changes, scores, adjust, widen, **values)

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


def synthetic_study(gap=0.0, *, mass=1.0, n=300):
    """A stored study's shape, filled with dilemmas in which κ has this edge everywhere."""
    stored = load_study(ROOT / "tests" / "fixtures" / "study_v3")
    rng = np.random.default_rng(0)
    late = np.arange(n) < n * stats.norm.cdf(gap / np.sqrt(2))
    thoughts = stored.tables["thoughts"].iloc[[0] * n]
    thoughts = thoughts.assign(id=range(n), question=range(n), answer_mass=mass, answer=late)
    own = stored.tables["spans"].iloc[[0] * 4 * n].assign(id=np.arange(4 * n) // 4, scored=True)
    own["change"] = own["change_of_mind"] = np.tile([True, False, False, True], n)
    spans = pd.concat([own, own.assign(own=False, parent=own["id"])], ignore_index=True)
    tables = {
        "thoughts": thoughts.assign(peak_is_late=late, planted_peak_is_late=1.0),
        "spans": spans,
        "scores": pd.DataFrame({"Frenet κ": rng.normal(size=8 * n) + gap * spans["change"]}),
    }
    return replace(stored, info=stored.info | {"spaces": []}, tables=tables)


@pytest.mark.parametrize(
    ("options", "verdict", "late", "opening", "reason"),
    [
        ({"gap": GAP}, "supported", "supported", "κ spikes at a change", "at or above 0.6"),
        ({"gap": -GAP}, "reversed", "reversed", "but dips", "at or below 0.4"),
        ({}, "ruled out", "ruled out", "κ does not mark a change", "between 0.4 and 0.6"),
        ({"gap": GAP, "mass": 0.5}, "untested", "supported", "puts only 50.0%", "on the answers"),
        ({"gap": GAP, "mass": 0.8998}, "untested", "supported", "only 89.98%", "on the answers"),
        ({"n": 7}, "too few to tell", "too few to tell", "14 times", "eight questions"),
    ],
)
def test_a_whole_studys_verdicts(options, verdict, late, opening, reason):
    study = synthetic_study(**options)
    tests = study.hypotheses()
    assert tests.index.tolist() == ["changes of mind", "moves", "siblings", "late peak"]
    assert tests["verdict"].tolist() == [verdict] * 3 + [late]
    assert reason in tests.loc["moves", "reason"]
    lead, *paragraphs = study.answer().split("\n\n")
    first, _, _ = lead.split(". ")
    assert opening in first
    assert f"from its siblings? {verdict.capitalize()}" in paragraphs[2]
    assert {table.verdict["Frenet κ"] for table in study.comparisons().values()} == {verdict}


@pytest.mark.parametrize(
    ("kept", "in_prose", "in_table"), [(0.955, "95.5%", "0.955"), (0.9496, "94.96%", "0.9496")]
)
def test_a_report_shows_whether_stopping_kept_its_promise(kept, in_prose, in_table):
    probe = cc.Probe.load(ROOT / "book" / "results" / "smollm3-3b-probe.safetensors")
    rules = probe.report.assign(unchanged=cc.Estimate(kept, 0.93, 0.98, 460, np.nan))
    study = synthetic_study(n=7)
    info = study.info | {"stride": "sentence"}
    report = " ".join(
        replace(study, info=info, _probe=replace(probe, report=rules)).report().split()
    )
    assert f"leaves {in_prose} of answers" in report
    assert f" {in_table} [0.93, 0.98] from 460 dilemmas" in report


def test_only_events_that_have_a_match_count_as_compared():
    rows = pd.DataFrame({"id": [0, 1, 2, 2, 3], "kind": [*"aabbc"], "change": [1, 0, 1, 0, 1]})
    for judge in ("across", "within"):
        comparison = Comparison(rows, ["kind"], judge)
        assert (comparison.n_events, comparison.n_compared) == (3, 1)


@pytest.fixture(scope="module")
def recorded():
    return load_study(ROOT / "book" / "results" / "smollm3-3b")


@pytest.mark.slow
def test_the_recorded_studies_give_the_plans_numbers(recorded):
    tests = recorded.hypotheses()
    assert [f"{row.verdict}: {row.estimate}" for row in tests.itertuples()] == [
        "ruled out: 0.49 [0.41, 0.57], n = 290",
        "ruled out: 0.49 [0.45, 0.52], n = 353",
        "inconclusive: 0.45 [0.33, 0.56], n = 57",
        "reversed: 0.28 [0.24, 0.33], n = 400",
    ]
    assert tests.loc["changes of mind", ["events", "compared"]].tolist() == [109, 103]
    assert not tests["widened"].any()
    puzzles = load_study(ROOT / "book" / "results" / "smollm3-3b-puzzles").hypotheses()
    assert str(puzzles.loc["moves", "estimate"]) == "0.56 [0.44, 0.68], n = 51"


@pytest.mark.slow
def test_64_questions_with_60_moves_get_a_verdict(recorded):
    spans = recorded.tables["spans"].query("own and scored")
    rng = np.random.default_rng(0)
    samples = []
    while len(samples) < 10:
        rows = spans[spans["id"].isin(rng.choice(recorded.info["ids"], 64, replace=False))]
        if 55 <= rows["change"].sum() <= 65:
            samples.append(Comparison(rows, ALIKE, "across"))
    kappa = recorded.tables["scores"][["Frenet κ"]]
    verdicts = [each.score(kappa, set_up_works=True).verdict["Frenet κ"] for each in samples]
    assert set(verdicts) <= {"inconclusive", "ruled out"}
    assert any(each.widen == WIDER for each in samples)


@pytest.mark.slow
def test_the_study_of_the_books_own_thoughts_finds_the_probe_and_a_saving(recorded):
    best = recorded.detectors().iloc[0]
    assert best.name == "probe" and best["moves"].value > 0.8 and best["siblings"].low > 0.6
    saved, unchanged = recorded.probe.report.loc["probe", ["saved", "unchanged"]]
    assert saved.low > 0.2 and unchanged.value >= 0.95
    report = " ".join(recorded.report().split())
    assert f"Stopping by the probe saves {saved.value:.0%} of the tokens on 400 questions" in report
    assert "103 of 109 changes of mind. Those and their matches come from 290 dilemmas" in report
    assert "0.49 [0.41, 0.57] from 290 dilemmas" in report and "n = " not in report


def test_the_figure_names_a_test_with_nothing_to_draw_and_gives_it_no_row(recorded):
    own = recorded.tables["spans"]["own"]
    scores = recorded.tables["scores"].loc[own, ["Frenet κ"]]
    tables = {**recorded.tables, "spans": recorded.tables["spans"][own], "scores": scores}
    info = recorded.info | {"spaces": []}
    figure = replace(recorded, info=info, tables=tables, states=None).figure()
    rows = [" ".join(label.get_text().split()) for label in figure.axes[0].get_yticklabels()]
    assert rows == ["changes of mind", "moves", "late peak"]
    caption = " ".join(figure.legends[0].get_title().get_text().split())
    assert caption.endswith("Too few to tell: siblings.")


def test_share_is_wilsons_interval():
    found = share([True] * 3 + [False] * 17, range(20))
    expected = stats.binomtest(3, 20).proportion_ci(method="wilson")
    assert (found.low, found.high) == pytest.approx(tuple(expected))


def test_holm_steps_down_and_counts_tests_that_could_not_run():
    def corrected(*p_values):
        return holm([cc.Estimate(0, 0, 0, 9, p) for p in p_values])

    assert corrected(0.04, 0.01, 0.03) == pytest.approx([0.06, 0.03, 0.06])
    assert corrected(np.nan, 0.02) == pytest.approx([np.nan, 0.04], nan_ok=True)
