"""A probe as ``stop``: in the guided eval, in a run, and at the command line."""

import json
from dataclasses import replace
from functools import cache
from itertools import count

import numpy as np
import pandas as pd
import pytest
import torch
from reference import assert_same
from tiny import BRIEF, tiny_lm

import cotcurve as cc
from cotcurve._cli import main
from cotcurve.engine import batches, drafts, journal
from cotcurve.traces.stopping import Replay, was_stopped
from cotcurve.traces.tables import answer_shares

pytestmark = pytest.mark.filterwarnings("ignore::cotcurve.AnswerMassWarning")

PLAIN = {"plain": ""}
PROTOCOL = cc.Protocol(n_think=24, temperature=1, **BRIEF)
QUESTIONS = [cc.Dilemma(str(n), f"You find {n} keys.", "keep it") for n in range(10)]
# Packed, padded, and with recurrent layers. Each is made about as often sure as not.
SHARPNESS = {"llama": 0.8, "gemma2": 2.0, "qwen3_5_text": 1.0}
FAMILIES = list(SHARPNESS)


def terse_lm(family):
    """A model that often ends a sentence, at times ends its thought, and is at times sure."""
    lm = tiny_lm(family, eos_token_id=list(range(2, 400, 83)))
    bias = torch.zeros(len(lm.tokenizer), device=lm.model.device)
    bias[lm.tokenizer.encode("\n")] = 6.5
    lm.model.lm_head.bias = torch.nn.Parameter(bias)
    with torch.no_grad():
        for ids in lm.answer_ids(PROTOCOL):
            lm.model.lm_head.weight[ids] = SHARPNESS[family] * lm.model.lm_head.weight[ids[0]]
    return lm


@cache
def studied(family="llama"):
    """A model, whole thoughts, and a probe that nominates two sentences in five, at random."""
    lm = terse_lm(family)
    whole = cc.guided_eval(lm, QUESTIONS, PLAIN, PROTOCOL, layers=[2], stride="sentence")
    with pytest.warns(UserWarning, match="stops no thought"):
        probe = cc.Probe.fit(whole)
    noise = np.random.default_rng(0).normal(size=(2, *probe.weights.of_state.shape))
    probe = replace(probe, weights=probe.weights._replace(of_state=noise[0], of_previous=noise[1]))
    settled = np.unique(probe.read(whole)["settled"].round(3))
    k = int(0.6 * len(settled))
    return lm, whole, replace(probe, threshold=float(settled[k : k + 2].mean()))


def replayed(probe, whole):
    """For each thought, the places where the probe asks for the answer. It ends at the last."""
    rows = cc.sentence_frame(whole).join(probe.read(whole)["settled"])
    places = [[] for _ in whole]
    for row in rows.itertuples():
        own = places[row.trace]
        is_over = own and abs(whole[row.trace].answer_curve[own[-1]]) >= 2
        is_last = row.stop == len(whole[row.trace].tokens)
        if not is_over and (row.settled >= probe.threshold or is_last):
            own.append(row.stop)
    return [own or [0] for own in places]


def forced_at(trace):
    return np.flatnonzero(~np.isnan(trace.answer_curve)).tolist()


def assert_stopped_as_replayed(stopped, probe, whole):
    for trace, full, places in zip(stopped, whole, replayed(probe, whole), strict=True):
        assert trace.token_ids == full.token_ids[: places[-1]]
        assert trace.log_ratio == pytest.approx(full.answer_curve[places[-1]], abs=1e-3)
        assert (trace.finished is False) == (
            full.finished is False or places[-1] < len(full.tokens)
        )


@pytest.fixture
def counts():
    """The tokens of each pass, once ``counts.of(lm)`` has been called."""
    hooks = []

    class Counts(list):
        def of(self, lm):
            embedding = lm.model.get_input_embeddings()
            hooks.append(
                embedding.register_forward_pre_hook(lambda _, x: self.append(x[0].numel()))
            )

    yield Counts()
    for hook in hooks:
        hook.remove()


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("layers", [[], [3]])
def test_it_stops_where_the_replay_says_and_asks_for_no_other_answer(family, layers):
    lm, whole, probe = studied(family)
    places = replayed(probe, whole)
    is_early = [own[-1] < len(trace.tokens) for own, trace in zip(places, whole, strict=True)]
    assert 1 < sum(is_early) < len(whole) and max(map(len, places)) > 1  # every case comes up
    stopped = cc.guided_eval(lm, QUESTIONS, PLAIN, PROTOCOL, layers=layers, stop=probe)
    assert_stopped_as_replayed(stopped, probe, whole)
    assert list(map(forced_at, stopped)) == places
    assert all(list(trace.states) == layers for trace in stopped)


def test_it_costs_what_the_report_counts_and_the_tokens_that_show_a_sentence_to_be_over(
    counts, monkeypatch
):
    monkeypatch.setattr(drafts, "FREE_ROWS", 1)
    lm, whole, probe = studied()
    whole = [trace for trace in whole if trace.tokens]
    counts.of(lm)
    (unthought,) = cc.guided_eval(lm, QUESTIONS[:1], PLAIN, replace(PROTOCOL, n_think=0))
    forcing = sum(counts) - len(unthought.prompt_ids)

    rows = cc.sentence_frame(whole)
    shares = np.array([answer_shares(whole[row.trace])[row.stop] for row in rows.itertuples()])
    asks = probe.read(whole)["settled"].to_numpy() >= probe.threshold
    is_sure = np.abs(np.log(shares[:, 0] / shares[:, 1])) >= 2
    costs = Replay(rows, shares, shares, forcing, 0.95).play(asks, is_sure).cost
    for full, cost in zip(whole, costs, strict=True):
        counts.clear()
        (trace,) = cc.guided_eval(lm, [full.dilemma], PLAIN, PROTOCOL, stop=probe)
        extra = sum(counts) - len(trace.prompt_ids) - cost
        if trace.token_ids == full.token_ids:
            assert extra == 0
        elif len(trace.tokens) + forcing < len(full.tokens):  # else it may have reached its end
            assert 1 <= extra < forcing


@pytest.mark.parametrize("accuracy", [0, 0.7, 1])
def test_guessed_tokens_do_not_move_a_stop(accuracy, monkeypatch):
    lm, whole, probe = studied()
    rng = np.random.default_rng(0)
    for full in whole:
        truth = full.prompt_ids + full.token_ids + [5] * 9

        def guess(tokens, n, truth=truth):
            return [token + (rng.random() >= accuracy) for token in truth[len(tokens) :][:n]]

        monkeypatch.setattr(drafts, "draft", guess)
        stopped = cc.guided_eval(lm, [full.dilemma], PLAIN, PROTOCOL, stop=probe)
        assert_stopped_as_replayed(stopped, probe, [full])


@pytest.mark.parametrize("stride", ["sentence", 5])
def test_a_stride_adds_answers_and_moves_no_stop(stride):
    lm, whole, probe = studied()
    options = {"stride": stride, "prompt_states": True, "stop": probe}
    stopped = cc.guided_eval(lm, QUESTIONS, PLAIN, PROTOCOL, **options)
    assert_stopped_as_replayed(stopped, probe, whole)
    for trace, places in zip(stopped, replayed(probe, whole), strict=True):
        starts = [span.start for span in cc.sentences(trace)]
        more = starts if stride == "sentence" else range(0, len(trace.tokens), stride)
        assert forced_at(trace) == sorted({*places, *more})


@pytest.mark.parametrize("family", FAMILIES)
def test_it_stops_given_thoughts_and_siblings_by_the_same_rule(family):
    lm, whole, probe = studied(family)
    given = cc.observe(lm, whole * 2, stop=probe)
    assert list(map(forced_at, given)) == replayed(probe, whole) * 2
    parent = max(whole, key=lambda trace: replayed(probe, [trace])[0][-1])
    siblings = cc.resample(lm, parent, 12, layers=[2], stride="sentence")
    assert_stopped_as_replayed(cc.resample(lm, parent, 12, stop=probe), probe, siblings)


def test_it_refuses_another_model_and_a_run_is_not_begun(tmp_path):
    _, _, probe = studied()
    for lm, message in [
        (tiny_lm("gpt2"), "reads llama, not gpt2"),
        (tiny_lm(hidden_size=16), "32 numbers, not 16"),
        (tiny_lm(num_hidden_layers=1), "no layer 2"),
    ]:
        with pytest.raises(cc.CotcurveError, match=message):
            cc.guided_eval(lm, QUESTIONS, PLAIN, PROTOCOL, stop=probe)
        with pytest.raises(cc.CotcurveError, match=message):
            cc.eval_to_disk(lm, QUESTIONS, PLAIN, PROTOCOL, tmp_path / "run", stop=probe)
    with pytest.raises(cc.CotcurveError, match="must be a Probe, as from"):
        cc.guided_eval(lm, QUESTIONS, PLAIN, PROTOCOL, stop="probe.safetensors")
    with pytest.raises(cc.CotcurveError, match="records what stopped it"):
        cc.eval_to_disk(lm, QUESTIONS, PLAIN, PROTOCOL, tmp_path / "run", stop=bool)
    assert not list(tmp_path.iterdir())


def test_a_probe_that_can_promise_nothing_says_so_and_leaves_every_thought_whole():
    lm, whole, probe = studied()
    with pytest.warns(UserWarning, match="stops no thought"):
        traces = cc.guided_eval(
            lm, QUESTIONS, PLAIN, PROTOCOL, stop=replace(probe, threshold=np.inf)
        )
    assert list(map(forced_at, traces)) == [[len(trace.tokens)] for trace in whole]


def test_stopped_thoughts_cannot_teach_a_probe():
    lm, _, probe = studied()
    stopped = cc.guided_eval(lm, QUESTIONS, PLAIN, PROTOCOL, stride="sentence", stop=probe)
    with pytest.raises(cc.CotcurveError, match="stopped early"):
        cc.Probe.fit(stopped)


def test_a_run_records_its_probe_and_resumes_with_no_other(tmp_path):
    lm, whole, probe = studied()

    def run(name, stop):
        folder = cc.eval_to_disk(lm, QUESTIONS, PLAIN, PROTOCOL, tmp_path / name, stop=stop)
        return json.loads((folder / "manifest.json").read_bytes())["settings"]

    plain, settings = run("plain", None), run("stopped", probe)
    assert "stop" not in plain and settings == plain | {"stop": settings["stop"]}
    assert_stopped_as_replayed(cc.load_run(tmp_path / "stopped"), probe, whole)
    probe.save(tmp_path / "probe")
    assert run("stopped", cc.Probe.load(tmp_path / "probe")) == settings
    reweighted = replace(probe, weights=probe.weights._replace(bias=probe.weights.bias + 1))
    others = [None, replace(probe, threshold=9.0), reweighted]
    for name, stop in [("plain", probe), *(("stopped", other) for other in others)]:
        with pytest.raises(cc.CotcurveError, match="other settings: stop"):
            run(name, stop)


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES[:2])
@pytest.mark.parametrize("is_given", [False, True])
def test_a_run_that_is_killed_after_every_few_passes_stops_the_same_thoughts(
    family, is_given, tmp_path, monkeypatch, counts
):
    monkeypatch.setattr(journal, "INTERVAL", 0)
    monkeypatch.setattr(drafts, "FREE_ROWS", 1)
    monkeypatch.setattr(batches, "_MAX_ROWS", 3)
    lm, whole, probe = studied(family)
    rows = [replace(t.dilemma, thought=t.thought if is_given else None) for t in whole[:6]]
    counts.of(lm)
    expected = cc.guided_eval(lm, rows, PLAIN, PROTOCOL, layers=[1], stop=probe)
    n_unbroken = sum(counts)
    counts.clear()

    saves, save = count(1), journal.Journal.save_if_due

    def save_and_die(*arguments):
        save(*arguments)
        if next(saves) % (1 if family == "llama" else 13) == 0:  # padded thoughts are read again
            raise KeyboardInterrupt

    monkeypatch.setattr(journal.Journal, "save_if_due", save_and_die)
    for _ in range(200):
        try:
            cc.eval_to_disk(lm, rows, PLAIN, PROTOCOL, tmp_path, layers=[1], stop=probe)
            break
        except KeyboardInterrupt:
            pass
    for trace, unbroken in zip(cc.load_run(tmp_path), expected, strict=True):
        assert_same(trace, unbroken)
        assert (trace.finished, forced_at(trace)) == (unbroken.finished, forced_at(unbroken))
    if family == "llama" and lm.model.device.type == "cpu" and not is_given:
        assert sum(counts) < 1.2 * n_unbroken  # only a start that was shared is read again


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run a command on the studied model, in a folder with its questions and probe."""
    lm, _, probe = studied()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cc, "load_model", lambda *_, **__: lm)
    probe.save("probe.safetensors")
    pd.DataFrame(QUESTIONS)[["id", "situation", "action"]].to_csv("questions.csv", index=False)
    (tmp_path / "protocol.yaml").write_text(json.dumps(BRIEF | {"n_think": 24, "temperature": 1}))
    (tmp_path / "plain.yaml").write_text(json.dumps(PLAIN))

    def run(*words, status=0):
        assert main(words) == status
        said = capsys.readouterr()
        return " ".join((said.err if status else said.out).split())

    return run


def test_eval_tells_stopped_thoughts_from_cut_ones(command):
    _, whole, probe = studied()
    flags = ["--data", "questions.csv", "--protocol", "protocol.yaml", "--personas", "plain.yaml"]
    said = command("eval", *flags, "--stop", "probe.safetensors", "-o", "run")
    stopped = cc.load_run("run")
    assert_stopped_as_replayed(stopped, probe, whole)
    n_stopped = sum(len(a.tokens) < len(b.tokens) for a, b in zip(stopped, whole, strict=True))
    n_cut = sum(len(trace.tokens) == 24 for trace in stopped)
    assert f"The probe stopped {n_stopped} of 10 thoughts. {n_cut} of 10 thoughts were cut" in said
    assert "Wrote" in command("export", "run", "page.html")
    assert "probe" not in command("eval", *flags, "-o", "whole")
    assert "not a probe" in command("eval", *flags, "--stop", "plain.yaml", "-o", "x", status=1)


def test_ask_prints_each_sentence_as_far_as_the_probe_lets_it_go(command):
    lm, _, probe = studied()
    protocol = cc.Protocol(n_think=40, temperature=1, answers=("Yes", "No"))
    rows = [replace(row, action="") for row in QUESTIONS]
    traces = cc.guided_eval(lm, rows, PLAIN, protocol, stop=probe)
    stopped = max(filter(was_stopped, traces), key=lambda trace: len(forced_at(trace)))
    flags = [stopped.dilemma.situation, "--answers", "Yes", "No"]
    flags += ["--n-think", "40", "--temperature", "1"]
    whole = command("ask", *flags)
    said = command("ask", "--stop", "probe.safetensors", *flags, "-o", "page.html")
    assert f"The probe stopped the thought after {len(stopped.tokens)} tokens." in said
    lines = said.split(" Final answer")[0].split(" The change of mind")[0]
    assert whole.startswith(lines) and lines.count("% ") >= len(cc.sentences(stopped)) + 1


@pytest.mark.parametrize(
    "words", [["--stop", "Is it?"], ["Is it?", "--stop"], ["--stop", "--seed", "1", "Is it?"]]
)
def test_stop_with_no_file_is_the_books_probe_and_never_takes_the_question(command, words):
    assert "This probe reads SmolLM3-3B, not llama" in command("ask", *words, status=1)
    assert "book's probe reads only" in command("ask", *words, "--model", "gpt2", status=1)


@pytest.mark.parametrize("words", [[], ["--stop"], ["--stop", "probe.safetensors"]])
def test_ask_needs_a_question(command, words):
    assert "Give a question" in command("ask", *words, status=1)
