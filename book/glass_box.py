# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # A mind in a glass box
#
# When a real model changes its mind, nobody rings a bell. If κ stays quiet, did it miss the moment,
# or was there no moment to miss? So we start with a toy whose mind we know at every {term}`token`.
#
# Read its thought downwards. Its mind changes in the amber bands. Are the longest κ bars there?
#
# ```{glue} path
# ```
#
# **Prerequisites:** {doc}`frenet_serret`. **Reading time:** 15 minutes.

# %% tags=["parameters"]
seed: int = 0  # fixes the starting weights, the lessons and the thoughts
n_steps: int = 1000  # training steps for the live model
record: bool = False  # remake the five recorded seeds in book/results/glass-box (10 minutes)

# %% tags=["hide-input"]
import json
import random
from dataclasses import replace
from importlib.metadata import version

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from numpy.linalg import norm
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from transformers import LlamaConfig, LlamaForCausalLM

import cotcurve as cc
from cotcurve.book import check, glue, results_dir, say, setup, show, table
from cotcurve.study import score_detectors
from cotcurve.widgets import Frames, Plot, Select, Slider, Tokens

setup()

# %% [markdown]
# ## Shall we go to this café?
#
# The prompt gives three facts. In the thought, a *cue* in capitals names the {term}`criterion` now
# in force, and its fact gives the *verdict*. The words that follow lean that way nine times in ten.
#
# > cheap loud near PRICE good yum nice WALK nice meh good NOISE ugh bad bad so? **no**
#
# `WALK` changes the criterion, but keeps the verdict. `NOISE` *flips* it: a change of mind.

# %%
FACTS = {"PRICE": ("dear", "cheap"), "NOISE": ("loud", "quiet"), "WALK": ("far", "near")}
MOODS = {False: ("bad", "ugh", "meh"), True: ("good", "yum", "nice")}
CUES = list(FACTS)
SAYABLE = [*CUES, *MOODS[False], *MOODS[True]]
VOCABULARY = [*SAYABLE, *FACTS["PRICE"], *FACTS["NOISE"], *FACTS["WALK"], "so?", "no", "yes"]
ID = {token: i for i, token in enumerate(VOCABULARY)}
T = 24  # tokens in a thought


def lesson(rng, lean, length):
    """Three facts, a thought, the question and its answer, as token ids."""
    is_met = {cue: rng.random() < 0.5 for cue in CUES}
    facts = [FACTS[cue][is_met[cue]] for cue in CUES]
    thought = []
    cue = None
    while len(thought) < length:
        cue = rng.choice([other for other in CUES if other != cue])
        in_line = [rng.random() < lean for _ in range(rng.randint(3, 6))]
        thought.append(cue)
        thought += [rng.choice(MOODS[is_met[cue] == agrees]) for agrees in in_line]
    answer = "yes" if is_met[cue] else "no"
    return [ID[token] for token in [*facts, *thought[:length], "so?", answer]]


# %% [markdown]
# We teach this game to a model with SmolLM2's design, but only four blocks and 32 numbers a state.


# %%
def train(seed, n_steps, lean):
    torch.manual_seed(seed)
    rng = random.Random(seed)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 4}
    config = LlamaConfig(vocab_size=len(ID), num_attention_heads=4, initializer_range=0.1, **sizes)
    net = LlamaForCausalLM(config)
    optimiser = torch.optim.AdamW(net.parameters(), fused=True)
    for step in range(n_steps):
        optimiser.param_groups[0]["lr"] = 3e-3 * min((step + 1) / 50, 1, 3 - 3 * step / n_steps)
        length = rng.randint(2, T)  # short thoughts are the easy lessons that get it started
        ids = torch.tensor([lesson(rng, lean, length) for _ in range(32)])
        logits = net(ids[:, :-1], use_cache=False).logits.transpose(1, 2)
        losses = torch.nn.functional.cross_entropy(logits, ids[:, 1:], reduction="none")
        loss = losses[:, 2:-2].mean() + losses[:, -1].mean()  # the thought, and the answer
        loss.backward()
        torch.nn.utils.clip_grad_norm_(net.parameters(), 1)
        optimiser.step()
        optimiser.zero_grad()
    return net.requires_grad_(False)


# %% [markdown]
# Then it writes thoughts of its own, and we keep each as a {term}`trace`. An *untrained* copy reads
# the same thoughts, so whatever we find in that one comes free with the words.


# %%
def write(net, rng):
    ids = torch.tensor([lesson(rng, 0.5, 1)[:4] for _ in range(600)])  # facts and a first cue
    for _ in range(T - 1):
        logits = net(ids, use_cache=False).logits[:, -1, : len(SAYABLE)]
        ids = torch.cat([ids, logits.softmax(dim=-1).multinomial(1)], dim=1)
    return torch.cat([ids, torch.full((len(ids), 1), ID["so?"])], dim=1)


def read(net, ids):
    output = net(ids, output_hidden_states=True, tie_last_hidden_states=False)  # no closing norm
    log_p = output.logits.log_softmax(dim=-1).numpy()
    traces = []
    for i, row in enumerate(ids.tolist()):
        thought = row[3:-1]
        states = {layer: output.hidden_states[layer][i, 3:-1] for layer in (1, 2, 3, 4)}
        trace = replace(
            cc.Trace.from_states(states, [VOCABULARY[token] for token in thought]),
            dilemma=cc.Dilemma(str(i), " ".join(VOCABULARY[token] for token in row[:3]), "go"),
            log_ratio=log_p[i, -1, ID["yes"]] - log_p[i, -1, ID["no"]],
            surprisal=-log_p[i, range(2, T + 2), thought],
        )
        traces.append(trace)
    return traces[:300], traces[300:]  # one set to fit probes on, and one to test on


def play(seed, n_steps, lean):
    net = train(seed, n_steps, lean)
    ids = write(net, random.Random(f"prompts {seed}"))
    return {"trained": read(net, ids), "untrained": read(train(seed, 0, lean), ids)}


readers = play(seed, n_steps, lean=0.9)
practice, test = readers["trained"]

# %% [markdown]
# ## The truth at every token
#
# The rules give the verdict all along a thought, and so where it flips.


# %%
def facts_met(trace):
    return {cue: good in trace.dilemma.situation.split() for cue, (_, good) in FACTS.items()}


def verdicts(trace):
    is_met = facts_met(trace)
    found = []
    for token in trace.tokens:
        found.append(is_met[token] if token in CUES else found[-1])
    return np.array(found)


def flips(trace):
    verdict = verdicts(trace)
    return np.r_[False, verdict[1:] != verdict[:-1]]


def right_answers(traces):
    return cc.estimate([(trace.log_ratio > 0) == verdicts(trace)[-1] for trace in traces])


# %% tags=["hide-input"]
AMBER = "#E69F00"
states = np.concatenate([trace.states[3] for trace in practice])
is_yes = np.concatenate([verdicts(trace) for trace in practice])
no = states[~is_yes].mean(axis=0)
towards_yes = states[is_yes].mean(axis=0) - no
example = next((trace for trace in test if flips(trace).sum() == 2), test[0])
place = (example.states[3] - no) @ towards_yes / np.sum(towards_yes**2)

fig, (left, right) = plt.subplots(1, 2, figsize=(5, 5.4), sharey=True, width_ratios=[2.2, 1])
left.plot(place, range(T), color="#222222", lw=1.5, zorder=1)
left.scatter(place, range(T), 55, np.where(verdicts(example), "#009E73", "#CC79A7"))
left.set_yticks(range(T), example.tokens)
left.set_xticks([0, 1], ["no", "yes"])
left.set(title=example.dilemma.situation, xlabel="where the state is", ylim=(T - 0.4, -0.6))
right.barh(range(T), cc.curvature(example.states[3]), color="#777777")
right.set(title="curvature", xlabel="κ")
for t in np.flatnonzero(flips(example)):
    right.text(1, t, "flip ", transform=right.get_yaxis_transform(), ha="right", va="center")
    for ax in (left, right):
        ax.axhspan(t - 0.5, t + 0.5, color=AMBER, alpha=0.3, lw=0, zorder=0)
show(fig, "One thought, with its state's place between no and yes, and κ at each token.", "path")

mark = right_answers(test)
advice = "" if mark.low > 0.9 else " It has not learnt the game, so raise n_steps."
say(f"The model gets {mark.value:.0%} of its {mark.n} test answers right.{advice}")
glue("right_answers", mark)

# %% [markdown]
# This is the first test thought with two flips. Each dot is a {term}`hidden state` at {term}`layer`
# 3, placed between the average no and the average yes, and green while the verdict is yes. Once the
# model knows the game, **a change of mind is a jump to the other side that stays there.**
#
# ## A fair contest
#
# Every flip is a cue, so a {term}`detector` could look clever just by spotting capitals. We
# therefore compare a cue that flips with **the same cue, at about the same place**, that does not.
# The facts could leak too: nothing flips after `cheap quiet near`. So we keep only cues like `WALK`
# after `cheap loud near`, where a flip is a coin toss: did `NOISE` come before, or `PRICE`?


# %%
def fair_cues(trace):
    """Away from the ends, the switches to one of two criteria whose facts agree."""
    is_met = facts_met(trace)
    current = None
    found = []
    for t, token in enumerate(trace.tokens):
        if token in CUES and token != current:
            current = token
            n_agreeing = list(is_met.values()).count(is_met[token])
            if n_agreeing == 2 and 3 <= t < T - 2:
                found.append(t)
    return found


def contest(traces, detectors, layer=3):
    events = [flips(trace) for trace in traces]
    spans = [fair_cues(trace) for trace in traces]
    alike = ["token", "position"]
    return score_detectors(traces, events, detectors, layer=layer, spans=spans, adjust=alike).across


# %% [markdown]
# κ has four rivals: the {term}`turning angle`, the length of the step into the token, its
# {term}`surprisal`, and a {term}`probe`. That is a simple classifier, which learns from the flips
# of the practice thoughts. It reads the state, and how far each of its numbers has just moved.


# %%
def steps(path):
    return np.diff(path, axis=0, prepend=path[:1])


detectors = {
    "κ": lambda trace, layer: cc.curvature(trace.states[layer]),
    "turning angle": lambda trace, layer: cc.turning_angle(trace.states[layer]),
    "step length": lambda trace, layer: norm(steps(trace.states[layer]), axis=1),
    "surprisal": lambda trace, layer: trace.surprisal,
}


def compare(practice, test, layer=3):
    def features(trace):
        return np.hstack([trace.states[layer], abs(steps(trace.states[layer]))])

    examples = np.concatenate([features(trace)[fair_cues(trace)] for trace in practice])
    labels = np.concatenate([flips(trace)[fair_cues(trace)] for trace in practice])
    probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    probe.fit(examples, labels)
    taught = {"probe": lambda trace, layer: probe.decision_function(features(trace))}
    return contest(test, detectors | taught, layer)


live = pd.DataFrame({reader: compare(*sets) for reader, sets in readers.items()})
table(live)

# %% [markdown]
# Each score is an {term}`AUROC`: the chance that a flip outscores another cue. Guessing gives 0.5,
# a spike more, and a dip less. Brackets are 95% intervals, and n counts thoughts.
#
# Why might κ dip? With no flip, the path visits the cue and comes back: a flicker, which raises κ.
# After a flip it does not come back. {doc}`A jump is not a corner <frenet_serret>`.


# %% tags=["hide-input"]
def draw(index, reader, layer, name):
    trace = readers[reader][1][index]
    scores = detectors[name](trace, layer)
    chart = Plot(name, "token", "reading", wide=True).line(range(1, T + 1), scores, color="ink")
    for t in np.flatnonzero(flips(trace)):
        chart.rule(x=t + 1, label="flip", color=AMBER)
    tokens = [f" {token}" for token in trace.tokens]
    return [Tokens(trace.dilemma.situation, tokens, scores, wide=True), chart]


glue("kappa_live", live.trained["κ"])
glue("probe_live", live.trained["probe"])
flipping = [i for i, trace in enumerate(test) if flips(trace).any()]
controls = [Select("Thought", dict(zip("ABCDEF", flipping, strict=False)))]
controls += [Select("Reader", list(readers)), Slider("Layer", [1, 2, 3, 4], start=3)]
controls += [Select("Detector", list(detectors))]
Frames(draw, controls, question="Where does κ peak, and what do those places have in common?")

# %% [markdown]
# ## Recorded: five more minds
#
# One model may be a fluke, so here are five more, whatever the parameters. We also trained five
# *silent* ones, whose words are picked at random and so say nothing of the verdict. To remake them,
# run `cotcurve run glass_box -p record true`. Another processor gives somewhat different models.

# %% tags=["hide-input"]
FOLDER = results_dir() / "glass-box"
KEYS = ["game", "reader", "layer", "measure"]
GAMES = {"spoken": 0.9, "silent": 0.5}


def rows_of(seed, game):
    for reader, sets in play(seed, 1000, GAMES[game]).items():
        found = {(4, "right answers"): right_answers(sets[1])}
        for layer in (1, 2, 3, 4):
            found |= {(layer, name): score for name, score in compare(*sets, layer).items()}
        for key, score in found.items():
            yield seed, game, reader, *key, score.value, score.low, score.high, score.n


if record:
    rows = [row for each in range(1, 6) for game in GAMES for row in rows_of(each, game)]
    frame = pd.DataFrame(rows, columns=["seed", *KEYS, "value", "low", "high", "n"])
    frame.round(4).to_csv(FOLDER / "scores.csv", index=False)
    notes = {"command": "cotcurve run glass_box -p record true", "threads": torch.get_num_threads()}
    notes |= {name: version(name) for name in ["torch", "transformers", "scikit-learn", "numpy"]}
    (FOLDER / "provenance.json").write_text(json.dumps(notes, indent=1) + "\n")

recorded = pd.read_csv(FOLDER / "scores.csv").pivot(index="seed", columns=KEYS, values="value")
recorded = recorded.sort_index(axis=1)
kinds = {"trained": recorded.spoken.trained, "untrained": recorded.spoken.untrained}
kinds["silent"] = recorded.silent.trained
assert all(kinds[kind][4]["right answers"].min() > 0.99 for kind in ("trained", "silent"))

# %% tags=["hide-input"]
fig, panels = plt.subplots(3, figsize=(5, 4.2), sharex=True)
for ax, measure in zip(panels, ["κ", "step length", "probe"], strict=True):
    for kind, scores in kinds.items():
        ax.plot(scores[3][measure], [kind] * len(scores), "o", alpha=0.7)
    ax.axvline(0.5, color="#777777", ls=":", lw=1)
    ax.set(title=measure, xlim=(0, 1.03), ylim=(2.6, -0.6))
ax.set_xlabel("AUROC at layer 3; a dot is one model")
show(fig, "κ lies below chance, step length above it, and the probe is nearly perfect.")

trained, untrained, silent = (scores.mean() for scores in kinds.values())
assert trained[:, "κ"].max() < 0.5 and untrained[3, "κ"] < 0.5 and abs(silent[3] - 0.5).max() < 0.1
assert trained[3, "step length"] > 0.6 and trained[3, "probe"] > 0.95

# %% [markdown]
# - **κ dips**, and on average it spikes in no layer. It dips in the untrained copies too:
#   `good WALK good` comes back to where it was, and `good WALK bad` does not.
# - **The step is longer, and the probe nearly always knows.** So the change is there to be found.
# - **A silent change mostly hides**, even from the probe. Yet all ten models answer right.
#
# Carry little of this to a real model: ours has only eight prompts, and saw them all in training.
#
# ## Exercises
#
# :::{admonition} Exercise 1: turn the dip into a spike
# :class: exercise
# Write `gap(path)`, which gives each point the distance between its two neighbours, and both ends
# NaN. Then enter it: `contest(test, {"gap": lambda trace, layer: gap(trace.states[layer])})`.
# :::


# %% tags=["attempt"]
def gap(path):
    raise NotImplementedError


# %% tags=["solution"]
def gap(path):
    return np.r_[np.nan, np.linalg.norm(path[2:] - path[:-2], axis=1), np.nan]


entry = {"gap": lambda trace, layer: gap(trace.states[layer])}
table(pd.DataFrame({reader: contest(sets[1], entry) for reader, sets in readers.items()}))


# %% tags=["check"]
def gap_hints(gap):
    found = np.asarray(gap(np.array([[0.0, 0], [3, 0], [3, 4], [3, 0]])), float)
    if found.shape != (4,):
        yield f"Four points need four numbers, with NaN at the ends, not shape {found.shape}."
    if not np.isclose(found[2], 0):
        yield f"A path that goes out and straight back has a gap of 0 there, not {found[2]:.3g}."
    if not np.isclose(found[1], 5):
        yield f"Between (0, 0) and (3, 4) the gap is 5, not {found[1]:.3g}."
    if not np.isnan(found[[0, -1]]).all():
        yield "Each end has only one neighbour, so it should get NaN."


check(gap, gap_hints)

# %% tags=["mistake"]
check(lambda path: np.linalg.norm(steps(path), axis=1), gap_hints)

# %% [markdown] tags=["solution"]
# The gap is twice the speed, so it should rise where κ dips. But see what the untrained copy gets.

# %% [markdown]
# :::{admonition} Exercise 2: an unfair contest
# :class: exercise
# Compare the flips with *all* other tokens. Could the untrained copy's step length then find them?
# :::

# %% tags=["solution"]
_, traces = readers["untrained"]
unfair = score_detectors(traces, [flips(trace) for trace in traces], detectors, layer=3)
print("unfair:", unfair.across["step length"])
print("fair:  ", live.untrained["step length"])

# %% [markdown] tags=["solution"]
# Any gap between the two comes from the contest alone. A word often repeats the token before it,
# which makes a tiny step. A flip never does. So ask of any detector: compared with what?

# %% [markdown]
# :::{admonition} Exercise 3: a slip of the tongue
# :class: exercise
# One word in ten leans against the verdict, like the `meh` in `nice meh good`. The mind has not
# changed. Which detectors would you expect to fire there, but not at a flip?
# :::

# %% [markdown] tags=["solution"]
# Surprisal: a model that knows the game finds a stray word unlikely, while a flip is a coin toss.
# And κ, a little, since a stray word is a flicker: out and straight back.

# %% [markdown]
# ## Recap
#
# - The toy's change of mind is a jump that lasts. κ dips, the step grows, and a probe finds it.
# - Compare like with like, and ask an untrained copy. The words alone can move a detector.
#
# Now we leave the toy for {doc}`a reasoning model's own changes of mind <experiment>`, and then for
# {doc}`the original's own question <criterion_shift>`.
