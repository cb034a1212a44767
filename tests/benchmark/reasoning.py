"""A reasoning model's own thoughts. Each measurement has a process of its own."""

import contextlib
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
from baselines import Baselines
from bound import Bound
from llama import PROGRAM, llama
from tables import LARGE, agreement, apart, compare, peak_gb, report, timed

import cotcurve as cc
from cotcurve._cli import main
from cotcurve.engine.journal import Journal
from cotcurve.engine.thinker import Thinker
from cotcurve.traces.protocol import open_suffix, wording

PUZZLES = Path(__file__).parents[2] / "book" / "studies" / "puzzles.csv"
PLAIN = {"plain": ""}
QUESTION = "Is Rome further north than New York?"
N_PROMPT = 288  # about what the template and a short question come to


def puzzles(start, stop):
    return cc.load_dilemmas(PUZZLES)[start:stop]


def decoding(lm, questions, n_think):
    """The seconds for each token, from the first that is written to the last."""
    starts, firsts = [], {}
    protocol = cc.Protocol(thinking=True, n_think=n_think)

    def note(self, thought, log_p, real=Thinker.advance):
        firsts.setdefault(thought, len(starts))
        starts.append(time.perf_counter())
        real(self, thought, log_p)

    with patch.object(Thinker, "advance", note):
        cc.guided_eval(lm, questions, PLAIN, protocol, progress=False)
    first = max(firsts.values())  # until then, prompts are still being read
    return (starts[-1] - starts[first]) / (len(starts) - 1 - first)


def one_thought():
    """Three thoughts, taking turns with llama.cpp."""
    lm = cc.load_model(LARGE)
    ours, theirs = [], {"bf16": [], "q8_0": []}
    for question in puzzles(40, 43):
        ours.append(decoding(lm, [question], 256))
        for weights in theirs if PROGRAM.exists() else []:
            theirs[weights].append(llama(weights, N_PROMPT + 100, 48)[1])
    for name, seconds in zip(["the same weights", "8 bits"], theirs.values(), strict=True):
        against(f"llama.cpp, {name}", "one thought, a token", np.mean(ours), seconds)


def many_thoughts():
    lms = {dtype: cc.load_model(LARGE, dtype=dtype) for dtype in ("bfloat16", None)}
    ours, theirs = {dtype: [] for dtype in lms}, []
    for _ in range(2):
        for dtype, lm in lms.items():
            ours[dtype].append(decoding(lm, puzzles(0, 32), 24))
        if PROGRAM.exists():
            theirs.append(llama("bf16", N_PROMPT + 20, 20, 32)[1])
    for dtype, work in zip(lms, ['32 thoughts, `dtype="bfloat16"`', "32 thoughts"], strict=True):
        against("llama.cpp, the same weights", f"{work}, a token", np.mean(ours[dtype]), theirs)


def against(name, work, ours, theirs):
    if theirs:
        compare(LARGE, work, ours, name, np.mean(theirs))
    else:
        report(LARGE, work, f"{ours:.3g} s")


def ask():
    command = [sys.executable, "-m", "cotcurve", "ask", QUESTION, "--n-think", "400"]
    command += ["--answers", "Yes", "No"]
    seconds, output = timed(subprocess.check_output, command, text=True)
    peak = peak_gb(children=True)
    n_tokens = int(re.search(r"after (\d+) tokens", output)[1])
    theirs = [llama("bf16", N_PROMPT, n_tokens)[0]] if PROGRAM.exists() else []
    work = f"`ask`, the whole command: {n_tokens} tokens, an answer at every sentence"
    against("llama.cpp, the bare thought", work, seconds, theirs)
    report(LARGE, "the same", f"a peak of {peak:.1f} GB")


def long_batch(data, folder):
    """`cotcurve eval`, on a model that was loaded for the bound's sake."""
    loading, lm = timed(cc.load_model, LARGE)
    bound, saves = Bound(lm), []

    def save(*arguments, real=Journal.save_if_due):
        saves.append(timed(real, *arguments)[0])

    command = ["eval", "--model", LARGE, "--thinking", "--n-think", "640", "--stride", "sentence"]
    with (
        tempfile.TemporaryDirectory() as scratch,
        patch("cotcurve.load_model", return_value=lm),
        patch.object(Journal, "save_if_due", save),
        contextlib.redirect_stdout(sys.stderr),
        bound.sampling(),
    ):
        seconds, status = timed(main, [*command, "--data", str(data), "-o", folder or scratch])
        assert status == 0
        traces = cc.load_run(folder or scratch, layers=[])
    n_tokens = sum(len(trace.tokens) for trace in traces)
    work = f"`eval`: {len(traces)} questions, {n_tokens:,} tokens, an answer at every sentence"
    bound.row(work, loading + seconds, traces)
    journal = sum(saves) / (seconds - bound.aside)
    report(LARGE, "the same", f"{journal:.1%} of it in the journal, a peak of {peak_gb():.1f} GB")


def open_answers(data):
    """Whole thoughts, and then their starts alone, where the model is still guessing."""
    lm = cc.load_model(LARGE)
    cc.text_states(lm, ["Warm up."])
    questions = [row.situation for row in cc.load_dilemmas(data)]
    open_and_closed(lm, questions[:16], n_think=640)
    open_and_closed(lm, questions[:24], n_think=256)


def open_and_closed(lm, questions, n_think):
    """The same prompts, draws and suffix, with open answers and with Yes and No, taking turns."""
    opened = cc.Protocol(thinking=True, n_think=n_think)
    instruction = wording(cc.Dilemma("", "{situation}", ""), opened)
    closed = replace(
        opened, instruction=instruction, suffix=open_suffix(opened), answers=("Yes", "No")
    )
    seconds, thoughts = {opened: 0, closed: 0}, {opened: [], closed: []}
    half = len(questions) // 2
    for part, turns in [(questions[:half], [opened, closed]), (questions[half:], [closed, opened])]:
        for protocol in turns:
            took, traces = timed(cc.guided_eval, lm, part, PLAIN, protocol, stride="sentence")
            seconds[protocol] += took
            thoughts[protocol] += [trace.token_ids for trace in traces]
    n_same = sum(a == b for a, b in zip(*thoughts.values(), strict=True))
    work = f"{len(questions)} open questions, {half} at a time, up to {n_think} tokens each"
    compare(LARGE, work, seconds[opened], f"Yes and No ({n_same} thoughts alike)", seconds[closed])


GREEDY = cc.Protocol(thinking=True, n_think=64, temperature=0)  # to compare tokens


def our_part():
    lm = cc.load_model(LARGE)
    cc.text_states(lm, ["Warm up."])
    return timed(cc.guided_eval, lm, puzzles(0, 2), PLAIN, GREEDY, stride="sentence")


def their_part(traces):
    plain = Baselines(cc.load_model(LARGE, dtype="float32"), GREEDY)
    return timed(plain.generate_then_crop, [trace.prompt_ids for trace in traces])


def plain_script():
    seconds, traces = apart(our_part)
    theirs, results = apart(their_part, traces)
    work = f"2 thoughts of {GREEDY.n_think} tokens, an answer at every sentence"
    compare(LARGE, work, seconds, "a plain script", theirs)
    agreement(traces, results)


def reasoning():
    for rows in (one_thought, ask, many_thoughts):
        apart(rows)
    plain_script()
