"""The book's own probe, and the script that records its test."""

import runpy
import sys
from dataclasses import replace
from string import ascii_lowercase

import numpy as np
import pandas as pd
import pytest
import torch
from tiny import THINKING, answering_lm, tiny_lm
from toy_book import ROOT

import cotcurve as cc
from cotcurve.book import load_record, load_states
from cotcurve.engine import drafts
from cotcurve.study import load_study, span_table

pytestmark = pytest.mark.filterwarnings("ignore::cotcurve.AnswerMassWarning")

SCRIPTS = ROOT / "book" / "studies"
RESULTS = ROOT / "book" / "results"
SHIPPED = RESULTS / "smollm3-3b-probe.safetensors"


@pytest.fixture(autouse=True)
def scripts(monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)


@pytest.mark.slow
def test_the_script_fits_the_shipped_probe_again():
    shipped, refitted = (
        cc.Probe.load(SHIPPED),
        runpy.run_path(str(SCRIPTS / "fit_probe.py"))["fit"](),
    )
    assert (shipped.model, shipped.layer, shipped.n_questions) == ("SmolLM3-3B", 18, 460)
    assert str(refitted) == str(shipped)
    assert refitted.threshold == pytest.approx(shipped.threshold, abs=1e-3)
    for ours, theirs in zip(refitted.weights, shipped.weights, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-3)
    reports = [probe.report.map(lambda effect: effect.value) for probe in (refitted, shipped)]
    pd.testing.assert_frame_equal(*reports, atol=0.003)
    assert f"threshold is {shipped.threshold:.2f}" in (
        ROOT / "book" / "reference" / "reasoning_plan.md"
    ).read_text("utf-8")


def test_it_reads_unrounded_states_on_the_scale_of_the_rounded_ones_that_it_learnt_from():
    weights = cc.Probe.load(SHIPPED).weights
    for batch in sorted(RESULTS.glob("smollm3-3b/batch-*")):
        rounded = load_states(f"smollm3-3b/{batch.name}", "own tokens")
        with np.load(batch / "reduced" / "states.npz") as saved:  # both were taken before rounding
            mean, spread = saved["own tokens/mean"], saved["own tokens/unit"]
        settled = weights.read(rounded, np.roll(rounded, 1, axis=0))[:, 1]
        assert weights.read(mean[None], mean[None])[0, 1] == pytest.approx(settled.mean(), abs=0.03)
        # Rounding to a whole unit adds a twelfth to a coordinate's variance, and changes no scale.
        assert np.median(rounded.var(axis=0) / spread**2) == pytest.approx(1 + 1 / 12, abs=0.01)
        noise = np.sum((weights.of_state[:, 0] ** 2 + weights.of_previous[:, 0] ** 2) * spread**2)
        assert noise / 12 < 0.03 * settled.var()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*stops no thought")
def test_the_live_record_counts_the_tokens_that_went_through_the_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COTCURVE_BOOK", str(tmp_path))
    monkeypatch.setattr(drafts, "FREE_ROWS", 1)
    (tmp_path / "_toc.yml").touch()
    lm, counts = tiny_lm(template=THINKING["qwen3"]), []
    bias = torch.full([len(lm.tokenizer)], -50.0, device=lm.model.device)
    bias[lm.tokenizer.encode("You key. You.\n Yes No yes no")] = 0  # whole characters, soon ended
    yes, no = lm.answer_ids()
    bias[yes], bias[no] = -10, -13
    lm.model.lm_head.bias = torch.nn.Parameter(bias)
    plain, protocol = {"plain": ""}, cc.Protocol(thinking=True, n_think=40, temperature=3)
    rows = [cc.Dilemma(str(n), f"Is {n} secret?", "", answer="Yes") for n in range(20)]
    whole = cc.guided_eval(lm, rows, plain, protocol, stride="sentence")
    probe = cc.Probe.fit(whole)
    probe = replace(probe, threshold=probe.read(whole)["settled"].quantile(0.75) + 1e-3)
    probe.save("probe")

    embedding = lm.model.get_input_embeddings()
    embedding.register_forward_pre_hook(lambda _, args: counts.append(args[0].numel()))

    def computed(function, *arguments, **options):
        """The tokens after the prompt, when no two thoughts share a start."""
        counts.clear()
        function(lm, *arguments, **options)
        return sum(counts) - len(lm.prompt_ids(arguments[0][0], "", protocol))

    forcing = computed(cc.guided_eval, rows[:1], plain, replace(protocol, n_think=0))
    expected = []
    for name, row in zip(ascii_lowercase[:20], rows, strict=True):
        asked = [row], plain, protocol
        expected.append(
            {
                "cost_whole": computed(cc.guided_eval, *asked),
                "cost_stopped": computed(cc.guided_eval, *asked, stop=probe),
                "computed_whole": computed(
                    cc.eval_to_disk, *asked, f"runs/whole-{name}", stride="sentence"
                ),
                "computed_stopped": computed(
                    cc.eval_to_disk, *asked, f"runs/stopped-{name}", stride=999, stop=probe
                ),
            }
        )
    flags = f"runs --seconds 9 5 --probe probe --forcing {forcing}"
    monkeypatch.setattr(sys, "argv", ["live.py", *flags.split(), "-o", "book/results/live"])
    runpy.run_path(str(SCRIPTS / "live.py"), run_name="__main__")

    record, expected = load_record("live/thoughts"), pd.DataFrame(expected)
    pd.testing.assert_frame_equal(record.rows[expected.columns], expected)
    saved = 1 - expected["cost_stopped"].sum() / expected["cost_whole"].sum()
    assert record.checks["saved"].value == pytest.approx(saved)
    assert record.checks["ends as replayed"].value == 1
    assert {39, 40} < set(record.rows["n_stopped"])  # stopped, stopped at the limit, and cut
    assert record.checks["right when whole"].value == np.mean([t.log_ratio > 0 for t in whole])
    assert record.settings["seconds"] == {"whole": 9, "stopped": 5}
    for rows in (record.rows, load_record("live/sentences").rows):
        assert list(rows.select_dtypes(exclude=["number", "bool"])) == ["id"]


def test_the_live_test_matches_sentences_as_the_recorded_study_did():
    ours = span_table(cc.load_run(RESULTS / "smollm3-3b-puzzles" / "thoughts"))
    theirs = load_study(RESULTS / "smollm3-3b-puzzles").tables["spans"].query("own")
    for column in [*runpy.run_path(str(SCRIPTS / "live.py"))["ALIKE"], "scored", "change"]:
        np.testing.assert_allclose(ours[column].astype(float), theirs[column].astype(float))


def test_the_open_record_has_the_studys_sentences_in_order():
    own = load_study(RESULTS / "smollm3-3b-gsm8k").tables["spans"].query("own")
    rows = load_record("smollm3-3b-gsm8k-stop/sentences").rows
    assert rows[["id", "position"]].values.tolist() == own[["id", "position"]].values.tolist()


@pytest.mark.filterwarnings("ignore:.*stops no thought")
def test_an_open_replay_ends_where_a_live_stop_does(monkeypatch):
    script = runpy.run_path(str(SCRIPTS / "open_answers.py"))
    lm, plain = answering_lm(), {"plain": ""}
    protocol = cc.Protocol(instruction="{situation}", suffix=" **")
    thought = "You find a key. Do you? No. So Yes. It is. Keep it."
    rows = [cc.Dilemma(str(n), f"{n} keys?", "", thought=thought, answer="1") for n in range(6)]
    whole = cc.guided_eval(lm, rows, plain, protocol, layers=[2], stride="sentence")
    probe = cc.Probe.fit(whole)
    probe = replace(probe, threshold=probe.read(whole)["settled"].quantile(0.7) + 1e-3)
    monkeypatch.setattr("cotcurve.engine.stopper.SURE", 0)
    monkeypatch.setitem(script["would_ask"].__globals__, "SURE", 0)
    stopped = cc.guided_eval(lm, rows, plain, protocol, stop=probe)
    live = [script["live"](*pair)["cost"] for pair in zip(whole, stopped, strict=True)]
    assert live == [script["replayed"](trace, probe)["replay"]["cost"] for trace in whole]
    assert len(set(live)) > 1
