"""``score_detectors`` against a loop over every pair, and its error rates on synthetic data."""

import re
import subprocess
import sys
import tracemalloc
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from synthetic import trace_of

import cotcurve as cc
from cotcurve.study import score_detectors, score_rows, span_rows
from cotcurve.study._scorer import verdict

SURPRISAL = {"score": lambda trace, layer: trace.surprisal}


def score(traces, events, **options):
    return score_detectors(traces, events, SURPRISAL, **options).loc["score"]


@pytest.mark.parametrize("adjust", [[], ["token"], ["position"], ["token", "position"]])
def test_equals_a_loop_over_every_pair(adjust):
    rng = np.random.default_rng(0)
    values = rng.choice([0, 1, 2, 3, np.nan], (24, 7))  # seven tokens: each has its own place
    words, events = rng.choice(["a", " A", "b"], (24, 7)), rng.random((24, 7)) < 0.4
    traces = [trace_of(words[i], i // 2, surprisal=values[i]) for i in range(24)]
    values[np.isnan(values)] = -1
    place = np.floor(4 * np.log2(np.arange(7) + 1))
    across, within = [], {}
    for (i, s), (j, t) in product(np.argwhere(events), np.argwhere(~events)):
        differs = {"token": (words[i, s] == "b") != (words[j, t] == "b")}
        differs["position"] = place[s] != place[t]
        if not any(differs[name] for name in adjust):
            credit = (np.sign(values[i, s] - values[j, t]) + 1) / 2
            (within.setdefault(i // 2, []) if i // 2 == j // 2 else across).append(credit)
    found = score(traces, events, adjust=adjust)
    assert found["across"].value == pytest.approx(np.mean(across))
    assert found["within"].value == pytest.approx(np.mean([*map(np.mean, within.values())]))
    assert found["ties across"] == pytest.approx(np.mean(np.equal(across, 0.5)))
    assert found["ties within"] == pytest.approx(np.mean(np.hstack([*within.values()]) == 0.5))
    assert (found["across"].n, found["within"].n) == (12, len(within))


def test_a_span_scores_its_peak_and_the_rest_is_left_out():
    changed = [trace_of("abcd", i, surprisal=[0, 0, 2, np.nan]) for i in range(8)]
    same = [trace_of("abcd", i, surprisal=[9, 1, 1, 1]) for i in range(8)]
    found = score(changed + same, [[3]] * 8 + [[]] * 8, spans=[slice(1, None)] * 16)
    assert (found["across"].value, found["within"].value, found["ties across"]) == (1, 1, 0)


def test_a_span_of_characters_gets_the_score_on_its_closing_line_break():
    trace = trace_of(["Yes", ".", "\n", "No", ".", "\n"])
    detectors = {"change": cc.change_score, "place": lambda trace, layer: np.arange(6)}
    (row,) = span_rows([trace], [[]], detectors, spans=[[{"start": 5, "end": 9}]]).to_numpy()
    assert row[-2:].tolist() == [cc.change_score(trace, 1)[5], 4]


def test_a_word_that_goes_with_changes_stops_counting_once_it_is_allowed_for():
    rng = np.random.default_rng(0)
    waits = rng.random((40, 30)) < 0.2
    events, scores = (
        rng.random((40, 30)) < 0.05 + 0.6 * waits,
        3 * waits + rng.normal(size=(40, 30)),
    )
    traces = [trace_of(np.where(waits[i], "Wait", "so"), i, surprisal=scores[i]) for i in range(40)]
    assert score(traces, events)["across"].low > 0.7
    assert score(traces, events, adjust="token")["across"].verdict == "unclear"


def test_every_form_of_events_means_the_same():
    traces = [trace_of("abcde", i, surprisal=np.random.default_rng(i).random(5)) for i in range(9)]
    forms = [[False, True, True, False, False], slice(1, 3), [1, 2], [slice(1, 2), np.int64(2)]]
    forms += [{"start": 1, "end": 3}, torch.tensor(forms[0]), torch.tensor([1, 2])]
    assert len({repr(score(traces, [form] * 9).to_dict()) for form in forms}) == 1


def test_paths_and_scores_from_another_tool():
    paths = torch.randn(9, 6, 4, generator=torch.Generator().manual_seed(0), requires_grad=True)
    traces = [cc.Trace.from_states(path.bfloat16()) for path in paths]
    events = [[int(np.nanargmax(cc.curvature(trace.states[0])))] for trace in traces]
    found = score_detectors(traces, events)
    assert (found.loc["Frenet κ", "within"].value, found.loc["Frenet κ", "within"].n) == (1, 9)
    assert not {"surprisal", "entropy"} & set(found.index)
    rising = {"t": lambda trace, layer: torch.arange(6.0, requires_grad=True).bfloat16()}
    assert score_detectors(traces, [[5]] * 9, rising).loc["t", "across"].value == 1


def test_the_defaults_and_too_few_items():
    found = score_detectors([trace_of(["Go", ".", " On", ".", " Up"])], [[3]])
    assert found.loc["change score", "within"].value == 1
    assert {"Frenet κ", "surprisal", "new words"} < set(found.index)
    assert {effect.verdict for effect in found["across"]} == {"too few to tell"}
    assert score_detectors([trace_of([])], [[]])["across"].iloc[0].n == 0


def deep_traces(layers, n_layers=30):
    """Nine thoughts of four sentences, with other states at each layer."""
    rng, tokens = np.random.default_rng(0), [" Go", "."] * 4
    paths = [{layer: rng.normal(size=(8, 5)) for layer in layers} for _ in range(9)]
    fields = {"model": "deep", "n_layers": n_layers}
    return [replace(trace_of(tokens, i), states=paths[i], **fields) for i in range(9)]


@pytest.mark.parametrize(("layers", "best"), [([24, 15], 15), ([24, 12, 16, "final"], 16)])
def test_the_change_score_is_read_near_half_the_depth(layers, best):
    traces, events = deep_traces(layers), [[5]] * 9
    found = score_detectors(traces, events)
    for name, layer in [("change score", best), ("Frenet κ", 24)]:
        assert repr(found.loc[name]) == repr(score_detectors(traces, events, layer=layer).loc[name])
    assert (
        found.across["change score"]
        != score_detectors(traces, events, layer=24).across["change score"]
    )


@pytest.mark.parametrize(("depth", "why"), [(30, "states of layer 15"), (None, "depth is unknown")])
def test_the_change_score_keeps_its_name_and_says_why_it_is_empty(depth, why):
    with pytest.warns(UserWarning, match=f"'change score' has no scores.*{why}"):
        found = score_detectors(deep_traces([24], depth), [[5]] * 9)
    assert (found.across["change score"].n, found.verdict["change score"]) == (0, "untested")


@pytest.mark.parametrize(
    ("events", "options", "message"),
    [
        ([], {}, "events .* for each"),
        ([[3]], {}, "among its 3 tokens"),
        ([[-1]], {}, "among its 3 tokens"),
        ([[True]], {}, "mask of 3"),
        ([[0, 1, 0]], {}, "True or False"),
        ([[(0, 2)]], {}, "or characters as"),
        ([[{"start": 1, "end": 4}]], {}, "'end' 4, which is no span of its 3 characters"),
        ([[{"start": 1, "stop": 2}]], {}, "'end' None"),
        ([["a"]], {}, "mask of 3"),
        ([[1]], {"spans": [slice(2, 9)]}, "spans of dilemma '1'"),
        ([[1]], {"layer": 5}, r"layer 5\. All have \[1\]"),
        ([[1]], {"adjust": ["word"]}, "adjust takes"),
        ([[1]], {"adjust": ["confidence"]}, "needs an answer curve"),
        ([[1]], {"wordings": [1, 2]}, "wordings"),
        ([[1]], {"control": "probe"}, "'probe' is not among"),
    ],
)
def test_bad_input_is_named(events, options, message):
    with pytest.raises(cc.CotcurveError, match=message):
        score([trace_of("abc")], events, **options)


@pytest.mark.slow
def test_it_needs_no_torch():
    code = "import sys; from cotcurve.study import score_detectors; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def random_rows(n_items, rng):
    ids = np.arange(n_items).repeat(4)
    changes = np.tile([True, False], 2 * n_items)
    noise = rng.normal(size=len(ids))
    scores = {"noise": noise, "good": noise + 2 * changes, "bad": noise - 2 * changes}
    return pd.DataFrame({"id": ids, "change": changes}).join(
        pd.DataFrame(scores).add_prefix("detector:")
    )


def test_the_interval_is_the_jackknife_of_items():
    rows = random_rows(12, np.random.default_rng(0))
    others = [score_rows(rows[rows["id"] != k]).loc["noise", "across"].value for k in range(12)]
    found = score_rows(rows).loc["noise", "across"]
    assert found.high - found.value == pytest.approx(2.201 * np.sqrt(11 * np.var(others)), 1e-3)


def test_a_table_of_scores_is_read_by_the_rows_labels():
    rows = random_rows(12, np.random.default_rng(0))
    scores = rows[["detector:good"]].set_axis(["mine"], axis=1)
    some = rows[::-1].query("id > 1")
    assert score_rows(some, scores).across["mine"] == score_rows(some).across["good"]
    with pytest.raises(cc.CotcurveError, match="one row for each label"):
        score_rows(some, scores[:9])


def test_a_verdict_needs_the_set_up_and_a_null_needs_a_control():
    rows = random_rows(400, np.random.default_rng(0)).assign(**{"detector:blank": np.nan})

    def verdicts(**options):
        return score_rows(rows, **options)["verdict"].tolist()

    assert verdicts(control="good") == ["ruled out", "supported", "reversed", "untested"]
    assert verdicts() == ["inconclusive", "supported", "reversed", "untested"]
    assert verdicts(control="noise") == verdicts(set_up_works=False) == ["untested"] * 4


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"control": "good"}, "between 0.4 and 0.6"),
        ({}, "takes a positive control"),
        ({"control": "noise"}, "The positive control, 'noise', was not supported"),
        ({"set_up_works": False}, "The set-up did not work"),
    ],
)
def test_a_table_gives_each_verdicts_reason(options, reason):
    rows = random_rows(400, np.random.default_rng(0)).assign(**{"detector:blank": np.nan})
    reasons = score_rows(rows, **options)["reason"]
    assert reason in reasons["noise"]
    assert "no scores" in reasons["blank"]


@pytest.mark.parametrize(
    ("across", "within", "n", "word", "reason"),
    [
        (0.5, 0.7, 30, "within items only", "within items"),
        (0.42, 0.5, 30, "inconclusive", "The interval crosses"),
        (0.58, 0.5, 30, "inconclusive", "The interval crosses"),
        (0.5, 0.42, 30, "inconclusive", "Within items"),
        (0.9, 0.9, 7, "too few to tell", "eight questions"),
    ],
)
def test_verdicts_look_both_ways(across, within, n, word, reason):
    effects = [cc.Estimate(x, x - 0.05, x + 0.05, n, 0.5, 0.5) for x in (across, within)]
    found, why = verdict(*effects)
    assert found == word and reason in why


def test_the_glossary_defines_just_the_verdicts_that_can_be_given():
    values = np.linspace(0, 1, 21)
    effects = [cc.Estimate(x, x - 0.03, x + 0.03, n, 0.5, 0.5) for x in values for n in (7, 30)]
    words = {effect.verdict for effect in effects}
    for across, within, fault, control in product(effects, effects, ["", "No."], [True, False]):
        words.add(verdict(across, within, untested=fault, has_control=control)[0])
    glossary = (Path(__file__).parents[2] / "book/reference/glossary.md").read_text("utf-8")
    entry = re.search(r"(?ms)^verdict\n(.*?)^\S", glossary)[1]
    assert words == {word.lower() for word in re.findall(r"\*([\w ]+)\*", entry)}


def test_stored_rows_hold_no_text_and_score_as_the_traces_do(tmp_path):
    rng = np.random.default_rng(0)
    curve = np.array([0, np.nan, -2, 1])
    traces = [trace_of(["secret", "b", "c"], i, surprisal=rng.random(3)) for i in range(12)]
    traces = [replace(trace, answer_curve=curve) for trace in traces]
    events, wordings = [[i % 3] for i in range(12)], ["secret", "y", "z", "w"] * 3
    span_rows(traces, events, wordings=wordings).to_parquet(tmp_path / "rows")
    rows = pd.read_parquet(tmp_path / "rows")
    assert "secret" not in rows.to_csv()
    assert rows["confidence"][:3].tolist() == pytest.approx([0.5, 0.5, 0.8808], abs=1e-4)
    direct = score_detectors(traces, events, wordings=wordings, adjust="confidence")
    assert score_rows(rows, adjust="confidence").map(repr).equals(direct.map(repr))


def test_five_thousand_items_take_little_memory():
    rows = random_rows(5000, np.random.default_rng(0))
    tracemalloc.start()
    score_rows(rows[["id", "change", "detector:noise"]])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 20e6


def test_a_gain_is_a_paired_difference_from_the_baseline():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"id": np.arange(240) // 4, "change": rng.random(240) < 0.3})
    rows["detector:old"] = rng.normal(size=240)
    rows["detector:new"] = rows["detector:old"] + 0.2 * rows["change"]
    old, new = (row for _, row in score_rows(rows, baseline="old").iterrows())
    assert new["gain"].value == pytest.approx(new["across"].value - old["across"].value)
    assert new["gain"].low > 0 and new["across"].low < old["across"].value
    with pytest.raises(cc.CotcurveError, match="The baseline 'none' is not among"):
        score_rows(rows, baseline="none")
