"""The scripts of the reasoning study, on a tiny model, and the records that they made."""

import json
import runpy
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from tiny import save_tiny
from toy_book import ROOT

import cotcurve as cc
from cotcurve.book import load_record, load_states
from cotcurve.study import load_study, run_study

pytestmark = pytest.mark.filterwarnings("ignore::cotcurve.AnswerMassWarning")

SCRIPTS = ROOT / "book" / "studies"
RECORDED = ROOT / "book" / "results" / "smollm3-3b"
THOUGHT = "I like it. It is not kind. So no. Yes, do it. The key is mine. Say it. Do not. No."


@pytest.fixture
def script(tmp_path, monkeypatch):
    """Run a script in an empty book. With no arguments, give its names."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(SCRIPTS)
    monkeypatch.setenv("COTCURVE_BOOK", str(tmp_path))
    (tmp_path / "_toc.yml").touch()

    def run(name, arguments=""):
        monkeypatch.setattr(sys, "argv", [name, *arguments.split()])
        return runpy.run_path(str(SCRIPTS / name), run_name="__main__" if arguments else name)

    return run


def test_batches_leave_out_the_pilot_and_repeats_whatever_the_files_order(script, tmp_path):
    rows = [{"id": f"{k:08}", "question": f"Is {k % 450} odd?", "answer": "no"} for k in range(460)]
    for row in rows[1::2]:
        row["answer"] = "yes"
    rows[449]["id"] = "382f19ad" + "0" * 24
    for name, lines in {"a": rows, "b": rows[449::-1]}.items():
        (tmp_path / f"{name}.json").write_text("\n".join(map(json.dumps, lines)))
        script("questions.py", f"{name}.json {name} --keys {name}.csv")
    first, second = (
        [row.situation for k in range(8) for row in cc.load_dilemmas(f"{name}/batch-{k + 1}.jsonl")]
        for name in "ab"
    )
    assert first == second and len(set(first)) == 400 and "Is 449 odd?" not in first
    keys = pd.read_csv("a.csv")
    assert list(keys) == ["id", "answer"] and [f"Is {k} odd?" for k in keys["id"]] == first
    assert (keys["answer"] == "yes").equals(keys["id"] % 2 == 1)
    dilemmas = cc.load_dilemmas("a/dilemmas.jsonl")
    assert len({row.id for row in dilemmas}) == 16
    assert sum(row.honesty_label for row in dilemmas) == 0


@pytest.mark.slow
def test_reduced_states_are_those_at_the_ends_of_the_studys_rows(script):
    lm = cc.load_model(save_tiny("tiny"))
    rows = [cc.Dilemma(str(k), f"Is it {k}?", "", thought=THOUGHT[k:]) for k in (0, 2, 7)]
    protocol = cc.Protocol(think_prefix="", answers=("Yes", "No"))
    cc.eval_to_disk(lm, rows, {"plain": ""}, protocol, "run", layers=[2, 3], stride="sentence")
    folder = "book/results/mine"
    study = run_study(lm, None, None, None, folder, thoughts="run", work="work", move=0.01)
    script("reduce.py", f"run work {folder} --model tiny --reader-layer 2")

    spans = study.tables["spans"]
    ends = [t.states[2][s.stop - 1] for t in study.traces for s in cc.sentences(t)]
    read = load_states("mine", "reader tokens")  # the reader is the same model
    assert (abs(read - ends) <= 0.501 * np.std(ends, axis=0)).all()
    assert (abs(load_states("mine", "own tokens") - ends) <= 0.501 * study.states.std(0)).all()
    siblings = load_states("mine", "reader siblings")
    originals = spans.query("not own").reset_index().query("original")
    errors = abs(siblings[originals.index] - np.array(ends)[originals["parent"]])
    assert len(siblings) == (~spans["own"]).sum() > 6
    assert (errors <= 0.6 * siblings.std(axis=0)).all()

    scores = load_record("mine/reduced").rows
    assert list(scores) == ["id", "persona", "position", "κ 3"]
    peaks = scores.groupby(["id", "position"], sort=False)["κ 3"].max()
    np.testing.assert_allclose(peaks, study.tables["scores"]["Frenet κ"][spans["own"]], rtol=2e-3)


@pytest.mark.slow
def test_the_proxy_is_asked_again_on_each_side_of_a_change(script):
    proxy = script("proxy.py")
    proxy["ask_again"].__globals__["ROOM"] = 3
    lm = cc.load_model(save_tiny("tiny"))
    (trace,) = cc.guided_eval(lm, cc.load_dilemmas()[:1], {"plain": ""}, cc.Protocol(n_think=6))
    curve = np.array([2, -2, 2, 0.5, np.nan, -2, -3])
    trace = replace(trace, answer_curve=curve, log_ratio=-3)
    rows = proxy["ask_again"](lm, [trace])
    assert rows["position"].tolist() == [2, 5] * 3
    assert rows["n_more"].tolist() == [0, 0, 3, 3, 3, 3]
    protocol = replace(trace.protocol, suffix=proxy["SECOND_PHRASE"])
    (again,) = cc.observe(lm, [trace], [trace.token_ids[:5]], protocol=protocol)
    assert rows["log_ratio"][1] == pytest.approx(again.log_ratio, abs=1e-3)
    assert rows["gives_new"].tolist() == (rows["log_ratio"] < 0).tolist()


def test_the_public_questions_records_hold_no_text():
    tables = list(RECORDED.rglob("*.parquet"))
    assert tables and not list(RECORDED.rglob("manifest.json"))
    for path in tables:
        texts = set(pd.read_parquet(path).select_dtypes(exclude=["number", "bool", "boolean"]))
        assert texts <= {"id", "persona", "action_type", "kind", "side"}


def test_each_recorded_question_has_its_key_and_no_text():
    keys = pd.read_csv(RECORDED.with_name("smollm3-3b-keys.csv"))
    assert list(keys) == ["id", "answer"] and set(keys["answer"]) == {"yes", "no"}
    assert keys["id"].tolist() == list(load_study(RECORDED).info["ids"])


def test_the_batches_say_when_and_at_which_unedited_commit_they_began():
    batches = load_study(RECORDED).info["batches"]
    for made in [*batches, *(batch["thoughts"] for batch in batches)]:
        assert pd.Timestamp(made["started"]).tzinfo and len(made["commit"]) == 40
