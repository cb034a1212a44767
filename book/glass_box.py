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
# When a real model changes its mind, nobody rings a bell. So if κ stays quiet, we cannot tell
# whether it missed the moment or there was no moment to miss. Here we build a model so small, and
# a game so simple, that we know what it should think at every {term}`token`. Then we watch.
#
# **Prerequisites:** {doc}`frenet_serret`. **Reading time:** 15 minutes.

# %% tags=["parameters"]
seed: int = 0  # fixes the starting weights, the lessons and the thoughts
n_steps: int = 1000  # training steps for the live model
record: bool = False  # remake the five recorded seeds in book/results/glass-box (10 minutes)

# %% [markdown]
# ## Shall we go to this café?
#
# The prompt gives three facts, such as `cheap loud near`. In the thought, a *cue* in capitals names
# the {term}`criterion` now in force, and its fact gives the *verdict*. The words that follow lean
# towards that verdict nine times in ten. At the end we ask `so?`
#
# > cheap loud near PRICE good yum nice WALK nice meh good NOISE ugh bad bad so? **no**
#
# `WALK` changes the criterion, but the verdict stays at yes. `NOISE` *flips* it. That is our change
# of mind. We teach this game to a tiny model with SmolLM2's design and only four blocks, and let it
# write a thought.

# %% tags=["hide-input"]
import json
import random
from importlib.metadata import version

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from scipy.stats import binomtest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from transformers import LlamaConfig, LlamaForCausalLM

import cotcurve as cc
from cotcurve.book import check, glue, results_dir, say, setup, show, table
from cotcurve.study import score_detectors
from cotcurve.widgets import Frames, Plot, Select, Slider, Tokens

setup()
FACTS = {"PRICE": ("dear", "cheap"), "NOISE": ("loud", "quiet"), "WALK": ("far", "near")}
MOODS = [("bad", "ugh", "meh"), ("good", "yum", "nice")]
CUES, WORDS = list(FACTS), [*MOODS[0], *MOODS[1]]
VOCABULARY = [*CUES, *WORDS, *sum(FACTS.values(), ()), "so?", "no", "yes"]
ID = {token: i for i, token in enumerate(VOCABULARY)}
T, N, DEPTH, WIDTH = 24, 300, 4, 32  # tokens in a thought, thoughts in a set, blocks, dimensions
LAYER, LAYERS = int(0.8 * DEPTH), range(1, DEPTH + 1)


def lesson(rng, lean, length):
    """Three facts, a thought, the question and its answer, as token ids."""
    met, thought, cue = {c: rng.random() < 0.5 for c in CUES}, [], None
    while len(thought) < length:
        cue = rng.choice([c for c in CUES if c != cue])
        moods = [MOODS[met[cue] == (rng.random() < lean)] for _ in range(rng.randint(3, 6))]
        thought += [cue, *map(rng.choice, moods)]
    facts, answer = [FACTS[c][met[c]] for c in CUES], "yes" if met[cue] else "no"
    return [ID[token] for token in [*facts, *thought[:length], "so?", answer]]


def train(seed, n_steps, lean):
    torch.manual_seed(seed)
    sizes = {"hidden_size": WIDTH, "intermediate_size": 2 * WIDTH, "num_hidden_layers": DEPTH}
    config = LlamaConfig(vocab_size=len(ID), num_attention_heads=4, initializer_range=0.1, **sizes)
    net, rng = LlamaForCausalLM(config), random.Random(seed)
    optimiser = torch.optim.AdamW(net.parameters(), fused=True)
    for step in range(n_steps):
        optimiser.param_groups[0]["lr"] = 3e-3 * min((step + 1) / 50, 1, 3 - 3 * step / n_steps)
        length = rng.randint(2, T)  # short thoughts are the easy lessons that get it started
        ids = torch.tensor([lesson(rng, lean, length) for _ in range(32)])
        logits = net(ids[:, :-1], use_cache=False).logits.transpose(1, 2)
        loss = torch.nn.functional.cross_entropy(logits, ids[:, 1:], reduction="none")
        (loss[:, 2:-2].mean() + loss[:, -1].mean()).backward()  # the thought, and the answer
        torch.nn.utils.clip_grad_norm_(net.parameters(), 1)
        optimiser.step()
        optimiser.zero_grad()
    return net.requires_grad_(False)


def write(net, rng):
    """Give the model 2N prompts and a first cue for each, sample its thoughts, and ask `so?`."""
    ids = torch.tensor([lesson(rng, 0.5, 1)[:4] for _ in range(2 * N)])
    for _ in range(T - 1):
        chances = net(ids, use_cache=False).logits[:, -1, : len(CUES + WORDS)].softmax(-1)
        ids = torch.cat([ids, chances.multinomial(1)], dim=1)
    return torch.cat([ids, torch.full((2 * N, 1), ID["so?"])], dim=1)


def read(net, ids):
    """A trace for each thought, in two sets: one to fit probes on, and one to test on."""
    out = net(ids, output_hidden_states=True, tie_last_hidden_states=False)  # no closing norm
    log_p, traces = out.logits.log_softmax(-1).numpy(), []
    for i, row in enumerate(ids.tolist()):
        text, (yes, no) = [VOCABULARY[k] + " " for k in row], log_p[i, -1, [ID["yes"], ID["no"]]]
        prompt = cc.Dilemma(str(i), "".join(text[:3]), "go"), "neutral", cc.Protocol(), row[:3]
        answer = yes - no, np.exp(yes) + np.exp(no), []
        entropy = -(np.exp(log_p[i]) * log_p[i]).sum(-1)[3:-1]
        surprisal = -log_p[i, range(2, T + 2), row[3:-1]]
        states = {layer: out.hidden_states[layer][i, 3:-1].numpy() for layer in LAYERS}
        traces.append(cc.Trace(*prompt, row[3:-1], text[3:-1], *answer, entropy, surprisal, states))
    return traces[:N], traces[N:]


def play(seed, n_steps, lean):
    """The trained model's own thoughts, as read by itself and by its twin, which had no lessons."""
    net = train(seed, n_steps, lean)
    ids = write(net, random.Random(f"prompts {seed}"))
    return {"trained": read(net, ids), "twin": read(train(seed, 0, lean), ids)}


def cues(trace):
    return np.flatnonzero(np.array(trace.token_ids) < len(CUES))


def words(trace):
    return np.setdiff1d(range(T), cues(trace))


def facts(trace):
    return np.array([ID[FACTS[cue][1]] in trace.prompt_ids for cue in CUES])


def criterion(trace):
    return np.repeat(np.array(trace.token_ids)[cues(trace)], np.diff([*cues(trace), T]))


def verdict(trace):
    return facts(trace)[criterion(trace)]


def flips(trace):
    return np.diff(verdict(trace), prepend=verdict(trace)[0])


spoken = play(seed, n_steps, lean=0.9)
practice, test = spoken["trained"]

GREEN, PINK, AMBER, SKY, INK = "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#222222"
states = np.concatenate([trace.states[LAYER] for trace in practice])
is_yes = np.concatenate([verdict(trace) for trace in practice])
no, yes = states[~is_yes].mean(0), states[is_yes].mean(0)
example = next((trace for trace in test if flips(trace).sum() == 2), test[0])
path = example.states[LAYER]
place = (path - no) @ (yes - no) / np.sum((yes - no) ** 2)

fig, (left, right) = plt.subplots(1, 2, figsize=(5, 6), sharey=True, width_ratios=[2.2, 1])
left.plot(place, range(T), color=INK, lw=1.5, zorder=1)
left.scatter(place, range(T), 55, np.where(verdict(example), GREEN, PINK))
left.set_yticks(range(T), example.tokens)
left.set_xticks([0, 1], ["no", "yes"])
left.set(title=example.dilemma.situation, xlabel="where the state is", ylim=(T - 0.4, -0.6))
right.barh(range(T), cc.curvature(path), color="#777777")
right.set(title="curvature", xlabel="κ")
for t in np.flatnonzero(flips(example)):
    right.text(1, t, "flip ", transform=right.get_yaxis_transform(), ha="right", va="center")
for t in cues(example):
    left.get_yticklabels()[t].set_fontweight("bold")
    for ax in (left, right) if flips(example)[t] else ():
        ax.axhspan(t - 0.5, t + 0.5, color=AMBER, alpha=0.3, lw=0, zorder=0)
alt = "One thought, read downwards, with its state's place between no and yes, and κ at each token."
show(fig, alt, name="path")
for name, value in {"layer": LAYER, "width": WIDTH, "n": N}.items():
    glue(name, value)

# %% [markdown]
# Read the thought downwards. Each dot is the model's {term}`hidden state` at that token, green
# while the verdict is yes and pink while it is no. A state has {glue:text}`width:d` numbers, and we
# draw one: its place on the line from the average no to the average yes. Once the model knows the
# game, **a change of mind is a jump to the other side that stays there.** The amber bands mark the
# flips. Are the longest κ bars in them? (This is the first test thought with two flips, at
# {term}`layer` {glue:text}`layer:d`, by the book's rule of 80% of the depth.)
#
# ## Did it learn?
#
# We test on {glue:text}`n:d` thoughts that the model wrote itself. Beside it sits its *twin*, which
# has the same starting weights but had no lessons. The twin reads the same thoughts, so whatever we
# find in the twin comes free with the words. Brackets are 95% intervals.


# %% tags=["hide-input"]
def marks(traces):
    right = [(trace.log_ratio > 0) == verdict(trace)[-1] for trace in traces]
    return cc.Estimate(np.mean(right), *binomtest(sum(right), N).proportion_ci(), N, np.nan)


trained, twin = marks(test), marks(spoken["twin"][1])
outcome = "It has learnt the game."
if trained.low <= 0.9:
    outcome = "It has not learnt the game, so its results say little. Raise n_steps."
say(f"The share of right answers is {trained} (for the twin, {twin}). {outcome}")
after = [(i, t + 1) for i in range(N) for t in np.flatnonzero(flips(test[i])[:-1])]
leans = [test[i].tokens[t].strip() in MOODS[int(verdict(test[i])[t])] for i, t in after]
glue("followed", cc.estimate(leans, [i for i, _ in after]))

# %% [markdown]
# Could it just be copying the mood of its last few words? Straight after a flip, that would point
# the wrong way. There, the share of words that lean to the *new* verdict is {glue:text}`followed`.
# A perfect player would score 0.9.
#
# ## A fair contest
#
# Every flip is a cue, so a {term}`detector` could look clever just by spotting capitals. So we
# compare a cue that flips the verdict with **the same cue, at about the same place**, where it does
# not. The facts could leak too: nothing flips after `cheap quiet near`. So we keep only cues like
# `WALK` after `cheap loud near`. Coming from `NOISE` it flips the verdict, coming from `PRICE` it
# does not, and that is a coin toss.
#
# κ has five rivals. Three are the {term}`turning angle`, the length of the step into the cue, and
# its {term}`surprisal`: how little the model expected it. The *window* is the distance between the
# mean of three states before the cue and of three from it on. The {term}`probe` is a simple
# classifier, trained on labelled flips in a separate set of thoughts. It reads the state, and how
# far each of its numbers has just moved.


# %% tags=["hide-input"]
def steps(path):
    return np.diff(path, axis=0, prepend=path[:1])


def state_and_movement(path):
    return np.hstack([path, abs(steps(path))])


def window(path):
    gaps = [path[t : t + 3].mean(0) - path[t - 3 : t].mean(0) for t in range(3, T - 2)]
    return np.pad(np.linalg.norm(gaps, axis=1), (3, 2), constant_values=np.nan)


DETECTORS = {
    "κ": lambda trace, layer: cc.curvature(trace.states[layer]),
    "turning angle": lambda trace, layer: cc.turning_angle(trace.states[layer]),
    "step length": lambda trace, layer: np.linalg.norm(steps(trace.states[layer]), axis=1),
    "window": lambda trace, layer: window(trace.states[layer]),
    "surprisal": lambda trace, layer: trace.surprisal,
}


def probe(traces, layer, label, where, features=lambda path: path):
    x = np.concatenate([features(trace.states[layer])[where(trace)] for trace in traces])
    y = np.concatenate([label(trace)[where(trace)] for trace in traces])
    fitted = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)).fit(x, y)
    return lambda trace, layer: fitted.decision_function(features(trace.states[layer]))


def fair_cues(trace):
    """Cues, away from the ends, that switch to one of two criteria whose facts agree."""
    now, agreeing = criterion(trace), (facts(trace) == verdict(trace)[:, None]).sum(1)
    return [t for t in range(3, T - 2) if now[t] != now[t - 1] and agreeing[t] == 2]


# %%
def contest(traces, detectors, layer=LAYER):
    events, spans = list(map(flips, traces)), list(map(fair_cues, traces))
    alike = ["token", "position"]  # the same cue, at about the same place
    return score_detectors(traces, events, detectors, layer=layer, spans=spans, adjust=alike).across


def compare(practice, test, layer=LAYER):
    taught = probe(practice, layer, flips, fair_cues, state_and_movement)
    return contest(test, DETECTORS | {"probe": taught}, layer)


live = pd.DataFrame({reader: compare(*sets) for reader, sets in spoken.items()})
table(live)

# %% tags=["hide-input"]
readings = {"negative": "dips", "positive": "spikes"}
outcome = readings.get(live.trained["κ"].verdict, "neither clearly spikes nor clearly dips")
say(f"In this run, the trained model's κ {outcome} at a change of mind.")

# %% [markdown]
# Each score is an {term}`AUROC`: the chance that a flip outscores a cue that flips nothing.
# Guessing gives 0.5, a spike gives more, and a dip gives less. Here n counts thoughts.
#
# Why might κ dip? Recall what it makes of a step $u$ followed by a step $w$:
#
# $$
# \kappa = \frac{8 \, \lVert u \wedge w \rVert}{\lVert u + w \rVert^3}.
# $$
#
# The denominator is the cube of the distance between the states on either side of the cue. With no
# flip, the path visits the cue and comes back to much the same place, so that distance is short and
# κ is large. After a flip it does not come back. **A step is not a corner.**


# %% tags=["hide-input"]
def draw(index, reader, layer, name):
    trace = spoken[reader][1][index]
    centred = trace.states[layer] - trace.states[layer].mean(0)
    flat, scores = centred @ np.linalg.svd(centred).Vh[:2].T, DETECTORS[name](trace, layer)
    atlas = Plot("The path, as a 2-D shadow", "direction 1", "direction 2", equal=True)
    atlas.line(*flat.T, color="muted").dots(*flat[verdict(trace)].T, "yes", color=GREEN)
    atlas.dots(*flat[~verdict(trace)].T, "no", color=PINK)
    chart = Plot(name, "token", "reading").line(range(1, T + 1), scores, color="ink")
    for k, t in enumerate(np.flatnonzero(flips(trace))):
        atlas.arrow(flat[t - 1], flat[t], None if k else "flip", color=AMBER)
        chart.rule(x=t + 1, label=None if k else "flip", color=AMBER)
    return [Tokens(trace.dilemma.situation, trace.tokens, scores, wide=True), chart, atlas]


thoughts = dict(zip("ABCDEF", [i for i in range(N) if flips(test[i]).any()], strict=False))
controls = [Select("Thought", thoughts), Select("Reader", list(spoken))]
controls += [Slider("Layer", LAYERS, start=LAYER), Select("Detector", list(DETECTORS))]
Frames(draw, controls, question="Where does κ peak, and what do those places have in common?")

# %% [markdown]
# ## Five more minds
#
# One model may be a fluke, so here are five more, with seeds 1 to 5. They are **recorded**, and do
# not follow the parameters. To remake them, run `cotcurve run glass_box -p record true`.
# Training magnifies rounding, so another processor gives somewhat different models.

# %% tags=["hide-input"]
FOLDER, SEEDS, STEPS = results_dir() / "glass-box", [1, 2, 3, 4, 5], 1000
KEYS = ["game", "reader", "layer", "measure"]
LABELS = {
    "verdict": verdict,
    "decoy": lambda trace: facts(trace)[criterion(trace) - 1],
    "criterion": lambda trace: criterion(trace) == ID["PRICE"],
}


def look_inside(practice, test, layer=LAYER):
    found = {}
    for where in (cues, words):
        for name, label in LABELS.items():
            detector = {name: probe(practice, layer, label, where)}
            events, spans = list(map(label, test)), list(map(where, test))
            scores = score_detectors(test, events, detector, layer=layer, spans=spans)
            found[f"{name} at {where.__name__}"] = scores.within[name]
    return found


def rows_of(seed, name, lean):
    for reader, sets in play(seed, STEPS, lean).items():
        found = {(DEPTH, "right answers"): marks(sets[1])}
        for layer in LAYERS:
            probed = look_inside(*sets, layer) if name == "silent" else {}
            found |= {(layer, k): e for k, e in (dict(compare(*sets, layer)) | probed).items()}
        for key, e in found.items():
            yield seed, name, reader, *key, e.value, e.low, e.high, e.n


if record:
    games = {"spoken": 0.9, "silent": 0.5}
    rows = [row for s in SEEDS for game in games.items() for row in rows_of(s, *game)]
    FOLDER.mkdir(exist_ok=True)
    frame = pd.DataFrame(rows, columns=["seed", *KEYS, "value", "low", "high", "n"])
    frame.round(4).to_csv(FOLDER / "scores.csv", index=False)
    notes = {"command": "cotcurve run glass_box -p record true", "seeds": SEEDS, "n_steps": STEPS}
    notes |= {"lean": games, "depth": DEPTH, "width": WIDTH, "tokens": T, "test_thoughts": N}
    notes |= {name: version(name) for name in ["torch", "transformers", "scikit-learn", "numpy"]}
    notes |= {"cotcurve": cc.__version__, "threads": torch.get_num_threads()}
    (FOLDER / "provenance.json").write_text(json.dumps(notes, indent=1) + "\n")

scores = pd.read_csv(FOLDER / "scores.csv")
recorded = scores.pivot(index="seed", columns=KEYS, values="value")


def over_seeds(game, measure, reader="trained", layer=LAYER):
    return cc.estimate(recorded[game, reader, layer, measure], null=0.5, bounds=(0, 1))


def gain(game, measure, layer=LAYER):
    """The trained model's score less its twin's."""
    trained, twin = (recorded[game, reader, layer, measure] for reader in ["trained", "twin"])
    return cc.estimate(trained - twin)


def by_layer(game, measures):
    rows = len(measures) // 2
    fig, panels = plt.subplots(rows, 2, figsize=(5, 0.8 + 1.9 * rows), sharex=True, sharey=True)
    for ax, measure in zip(panels.flat, measures, strict=True):
        for reader, color, shift in [("twin", SKY, 0.1), ("trained", INK, -0.1)]:
            x, means = np.add(LAYERS, shift), [over_seeds(game, measure, reader, k) for k in LAYERS]
            ax.plot(x, [mean.value for mean in means], color=color, label=reader)
            ax.fill_between(x, *np.transpose([(m.low, m.high) for m in means]), fc=color, alpha=0.2)
            ax.plot(x, [recorded[game, reader, k, measure] for k in LAYERS], ".", color=color, ms=5)
        ax.axhline(0.5, color="#777777", ls=":", lw=1)
        ax.set(title=measure, xticks=LAYERS, yticks=[0, 0.5, 1], ylim=(0, 1.05))
    fig.legend(*ax.get_legend_handles_labels(), loc="outside upper right", ncols=2)
    fig.supxlabel("layer", fontsize=12)
    fig.supylabel("AUROC", fontsize=12)
    return fig


fig = by_layer("spoken", [*DETECTORS, "probe"])
show(fig, "Six detectors by layer. κ lies below chance, and the probe is nearly perfect.")

for key, name in {"kappa": "κ", "step": "step length", "probe": "probe"}.items():
    glue(f"{key}_auroc", over_seeds("spoken", name))
    glue(f"{key}_twin", over_seeds("spoken", name, "twin"))
glue("kappa_gain", gain("spoken", "κ"))
glue("kappa_gain_last", gain("spoken", "κ", DEPTH))
worst = scores.query("reader == 'trained' and measure == 'right answers'").nsmallest(1, "value")
glue("worst", cc.Estimate(*worst[["value", "low", "high"]].iloc[0], worst.n.item(), np.nan))
assert worst.low.item() > 0.9
assert over_seeds("spoken", "κ").high < 0.5 and over_seeds("spoken", "κ", "twin").high < 0.5
assert all(over_seeds("spoken", "κ", layer=layer).value < 0.5 for layer in LAYERS)
assert gain("spoken", "κ", DEPTH).high < 0 < gain("spoken", "step length").low
assert all(gain("spoken", name).low < 0 < gain("spoken", name).high for name in ["κ", "window"])
assert over_seeds("spoken", "window").low > 0.5 and over_seeds("spoken", "probe").low > 0.9
assert np.ptp(recorded["spoken", "trained", LAYER, "step length"]) > 0.2
assert gain("spoken", "probe").low > 0
for name in ["turning angle", "surprisal"]:
    assert over_seeds("spoken", name).low < 0.5 < over_seeds("spoken", name).high

# %% [markdown]
# Each dot is a seed, each band is a 95% interval over seeds, and the dotted line is guessing. Every
# model learnt its game: the lowest share of right answers is {glue:text}`worst`. At layer
# {glue:text}`layer:d`, with n now counting seeds:
#
# - **κ dips.** It scores {glue:text}`kappa_auroc`, and on average it spikes in no layer.
# - **So does the twin's**, at {glue:text}`kappa_twin`. The words alone can do that: `good WALK
#   good` comes back to where it was, and `good WALK bad` does not. Training changes the score by
#   {glue:text}`kappa_gain`, which may be nothing. In the last layer the change is clear:
#   {glue:text}`kappa_gain_last`.
# - **The step is longer**, at {glue:text}`step_auroc` (twin: {glue:text}`step_twin`), though seeds
#   differ a lot. The window beats guessing too, but it does not clearly beat the twin.
# - **The probe nearly always knows**: {glue:text}`probe_auroc` (twin: {glue:text}`probe_twin`). So
#   the change is there to be found. The turning angle and surprisal show no clear sign of it.
#
# ## A verdict that nobody says
#
# So far the words give the verdict away: in the live game, a probe reads it from the twin at
# {glue:text}`aloud`. So we recorded five *silent* models too. Their words are picked at random, and
# only the final answer depends on the verdict. Do they keep it in mind all along, or work it out
# when asked? We probe their states, and avoid two traps.
#
# - `cheap quiet near` gives the verdict with no thinking. So we compare tokens *within* a thought,
#   where the facts stay the same.
# - Any network mixes its inputs, and a probe may assemble a verdict from the mixture. So a verdict
#   must beat the twin, and a *decoy*: the verdict of a criterion that is not in force.

# %% tags=["hide-input"]
fig = by_layer("silent", [f"{k} at {at}" for at in ["words", "cues"] for k in ["verdict", "decoy"]])
show(fig, "Probes by layer. At words, only the trained model's verdict is far above chance.")

held, decoy = over_seeds("silent", "verdict at words"), over_seeds("silent", "decoy at words")
glue("aloud", look_inside(*spoken["twin"])["verdict at words"])
glue("held", held)
glue("control", over_seeds("silent", "criterion at words"))
glue("decoy", decoy)
glue("held_twin", over_seeds("silent", "verdict at words", "twin"))
assert gain("silent", "verdict at words").low > 0 and held.low > decoy.high
assert all(over_seeds("silent", f"{k} at cues", "twin").low > 0.6 for k in ["verdict", "decoy"])
unsaid = {name: over_seeds("silent", name) for name in [*DETECTORS, "probe"]}
assert all(abs(found.value - 0.5) < 0.1 for found in unsaid.values())
glue("silent_kappa", unsaid["κ"])
glue("silent_probe", unsaid["probe"])

# %% [markdown]
# **The verdict is there before anyone asks.** At the words, a probe reads it with an AUROC of
# {glue:text}`held`. The decoy scores {glue:text}`decoy`, and the twin {glue:text}`held_twin`. The
# cues show why we needed those two: there, even the twin seems to know both verdict and decoy. (As
# a check on the probe, it reads the criterion at {glue:text}`control`.)
#
# Yet in the fair contest, all six detectors stay near guessing at the silent *flips*. κ scores
# {glue:text}`silent_kappa`. The probe that found the spoken flips so well scores
# {glue:text}`silent_probe`. A model can change its mind with very little fuss. To catch it, we
# would read the verdict before and after.
#
# Do not carry too much of this to a real model. Ours has eight prompts, all seen in training, and
# its lessons could end in `so?` at any moment, which gave it a reason to stay ready. And a probe
# shows that a verdict can be read, not that the model uses it.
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
table(pd.DataFrame({reader: contest(sets[1], entry) for reader, sets in spoken.items()}))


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
# κ divides by the cube of this gap, so where κ dips, the gap should rise. Look at the twin before
# you celebrate: whatever it scores comes free with the words.

# %% [markdown]
# :::{admonition} Exercise 2: an unfair contest
# :class: exercise
# Suppose that we compared the flips with *all* other tokens. Could the twin's step length seem to
# notice a change of mind, although the twin has learnt nothing?
# :::

# %% tags=["solution"]
events, twin = list(map(flips, test)), spoken["twin"][1]
unfair = score_detectors(twin, events, {"step": DETECTORS["step length"]}, layer=LAYER)
print("unfair:", unfair.across["step"], "\nfair:  ", live.twin["step length"])

# %% [markdown] tags=["solution"]
# Any gap between the two comes from the contest alone. A word often repeats the token before it,
# which makes a tiny step. A flip never does. So ask of any detector: compared with what?

# %% [markdown]
# :::{admonition} Exercise 3: a slip of the tongue
# :class: exercise
# One word in ten leans against the verdict, like the `meh` in `nice meh good`. The mind has not
# changed. Which detectors would you expect to fire at such a stray word?
# :::


# %% tags=["solution"]
def strays(trace):
    return [t for t in words(trace) if trace.tokens[t].strip() not in MOODS[int(verdict(trace)[t])]]


options = {"spans": list(map(words, test)), "layer": LAYER, "adjust": ["token"]}
slips = score_detectors(test, list(map(strays, test)), DETECTORS, **options)
table(pd.DataFrame({"stray word": slips.across, "flip": live.trained.drop("probe")}))

# %% [markdown] tags=["solution"]
# A model that knows the game should be surprised by a stray word, but not by a flip, which is a
# coin toss. And a stray word is a flicker, out and straight back, which is the shape that raises κ.
# A detector that scores higher in the first column is better at finding slips than changes of mind.

# %% [markdown]
# ## Recap
#
# - In the glass box, a spoken change of mind is a jump that lasts. κ does not spike there. It dips,
#   as it does in the untrained twin.
# - A longer step hints at a spoken change, and a probe finds it almost every time.
# - Compare like with like, and ask an untrained twin. The words alone can move a detector.
# - A model can hold a verdict that it never says, and change it with no clear mark on κ.
#
# Now we leave the glass box, and {doc}`write a change of mind <criterion_shift>` for a real model.
