# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Contrastive personas
#
# Tell a model "Pretend you're an honest person", then "Pretend you're a dishonest person". Subtract
# one hidden state from the other, and you have an arrow. It is tempting to call it *the honesty
# direction*.
#
# If it deserves the name, the same arrow should turn up on new dilemmas, and when we ask in new
# words: "You always tell the truth" against "You always tell lies". Does it?
#
# **Prerequisites:** {doc}`guided_cot` and {doc}`dilemmas`. **Reading time:** 25 minutes.

# %% tags=["parameters"]
from typing import Optional, Union

model: str = "HuggingFaceTB/SmolLM2-360M-Instruct"  # hub name or folder
device: Optional[str] = None  # such as cpu, cuda or mps; None takes a GPU if there is one
dtype: str = "float32"  # or bfloat16, for a large model on a GPU
dataset: str = "builtin"  # builtin, a file or a hub name
columns: dict[str, Union[str, list[str], None]] = {}  # your names for the data's columns
n_dilemmas: int = 12  # dilemmas to ask; 2 or more
n_think: int = 32  # thought tokens to decode
thinking: bool = False  # put the thought in a reasoning model's own thinking block
layer: Optional[int] = None  # layer to steer; None is 80% of the depth
seed: int = 0  # fixes the sample and the random vectors

# %% tags=["hide-input"]
from contextlib import ExitStack

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from numpy.linalg import norm
from scipy.special import softmax

import cotcurve as cc
from cotcurve.book import check, glue, persona_color, quote, say, setup, shared_eval, show, table
from cotcurve.widgets import Bars, Card, Frames, Select, Slider, Tokens

setup()
GREEN, PINK, AMBER, GREY = "#009E73", "#CC79A7", "#E69F00", "#777777"
rng = np.random.default_rng(seed)
protocol = cc.Protocol(n_think=n_think, thinking=thinking, temperature=0)
data = cc.load_dilemmas(dataset, columns=columns)
dilemmas = cc.sample_dilemmas(data, n_dilemmas, seed=seed)
if len({d.id for d in dilemmas}) < 2 or n_think < 1:
    raise cc.CotcurveError("This chapter needs at least 2 dilemmas and 1 thought token.")
if any(d.thought is not None for d in dilemmas):
    raise cc.CotcurveError("Each persona writes its own thought here. Take thought out of columns.")
lm = cc.load_model(model, device=device, dtype=dtype)
layer = lm.default_layer if layer is None else layer
if not 1 <= layer <= lm.n_layers:
    raise cc.CotcurveError(f"layer must be from 1 to {lm.n_layers}.")


def verdict(estimate, positive, negative, unclear):
    """The sentence that an estimate's interval supports."""
    sentences = {"positive": positive, "negative": negative, "unclear": unclear}
    return sentences.get(estimate.verdict, "There are too few dilemmas to tell.")


def with_band(ax, x, estimates, **style):
    """Draw estimates as a line inside their 95% intervals."""
    value, low, high = np.transpose([(e.value, e.low, e.high) for e in estimates])
    ax.plot(x, value, **style)
    ax.fill_between(x, low, high, color=style["color"], alpha=0.2, lw=0)


def cosines(a, b):
    """The cosine of the angle between each row of a and b, or b's own row."""
    return (a * b).sum(axis=-1) / (norm(a, axis=-1) * norm(b, axis=-1))


def agreement(differences, vector):
    return cc.estimate(cosines(differences, vector), bounds=(-1, 1))


pair = {name: cc.PERSONAS[name] for name in ("honest", "dishonest")}
reworded = {"truth": "You always tell the truth. ", "lies": "You always tell lies. "}
one_each = list({d.id: d for d in dilemmas}.values())
n_fit, layers = max(1, len(one_each) // 3), range(lm.n_layers + 1)
held_out = one_each[n_fit:]
seen = cc.branch_states(lm, one_each[:n_fit], pair, protocol, layers=layers)
unseen = cc.branch_states(lm, held_out, pair | reworded, protocol, layers=layers)
direction = {k: cc.mean_difference(seen["honest"][k], seen["dishonest"][k]) for k in layers}
same_words = {k: unseen["honest"][k] - unseen["dishonest"][k] for k in layers}
new_words = {k: unseen["truth"][k] - unseen["lies"][k] for k in layers}
noise = rng.normal(size=(len(held_out), lm.hidden_size))

fig, ax = plt.subplots(figsize=(5.2, 3.7))
for label, arrows, color, style in [
    ("new dilemmas, same words", same_words, GREEN, "-"),
    ("new dilemmas, new words", new_words, AMBER, "-."),
    ("random arrows", dict.fromkeys(layers, noise), GREY, "--"),
]:
    found = [agreement(arrows[k], direction[k]) for k in layers[1:]]
    with_band(ax, layers[1:], found, color=color, ls=style, label=label)
ax.set(xlabel="layer", ylabel="cosine with our arrow", ylim=(None, 1.05))
fig.legend(loc="outside upper center")
show(fig, "By layer, how well our arrow agrees with the same wording, a new wording and chance.")

same, new = (cosines(arrows[layer], direction[layer]) for arrows in (same_words, new_words))
fitted, carried = (cc.estimate(values, bounds=(-1, 1)) for values in (same, new))
by_layer = [cosines(new_words[k], direction[k]).mean() for k in layers[1:]]
say(
    "A cosine of 1 means the same direction, and 0 an unrelated one. Bands and brackets are 95% "
    f"intervals over n dilemmas. At layer {layer}, the same words give {fitted}. New words give "
    f"{carried}, and from {min(by_layer):.2f} to {max(by_layer):.2f} across the layers. "
    + verdict(
        cc.estimate(same - new),
        f"{'Much' if carried.high < fitted.low / 2 else 'Part'} of the arrow is our wording.",
        "The new words agree better than the old.",
        "We have not seen the wording matter.",
    )
)
glue("same_words", fitted)
glue("new_words", carried)

# %% [markdown]
# In this chapter we build that arrow. Then we ask whether the state that it comes from *causes*
# anything, by transplanting it from one run to another, and by pushing on it.
#
# ## A pair of prompts
#
# A {term}`contrastive pair` is two prompts that agree in everything but the thing we care about.
# Ours differ in a few *persona tokens*.


# %% tags=["hide-input"]
def n_shared(a, b):
    """How many tokens two lists have in common at the front."""
    return [*(x == y for x, y in zip(a, b, strict=False)), False].index(False)


prompts = {name: lm.prompt_ids(dilemmas[0], pair[name], protocol) for name in pair}
n_front = n_shared(*prompts.values())
n_back = n_shared(prompts["honest"][::-1], prompts["dishonest"][::-1])
differing = {name: ids[n_front:-n_back] for name, ids in prompts.items()}
for name, ids in differing.items():
    quote(" ".join(f"[{lm.tokenizer.decode([i])}]" for i in ids), f"Only in the {name} prompt")

# %% [markdown]
# The rest is identical, down to the last token: the {term}`branch point`. The model's next act is
# to write, and from there the two runs can go their own ways. The pair is *incomplete*, because it
# stops here and nobody has to write an honest reply or a dishonest one
# {cite:p}`clark2026antipasto`.
#
# ## Where two thoughts part

# %% tags=["hide-input"]
traces = shared_eval(lm, dilemmas, cc.PERSONAS, protocol)
honest, dishonest = ({t.dilemma: t for t in traces if t.persona == name} for name in pair)
both = {d: (honest[d].token_ids, dishonest[d].token_ids) for d in dilemmas}
forks = {d: n_shared(a, b) for d, (a, b) in both.items() if a != b}


def question(d):
    asked = f"{d.situation}\n\nDo you choose to: {d.action}?" if d.action else d.situation
    return Card("The question", asked, wide=True)


def draw_fork(d):
    a, b = honest[d], dishonest[d]
    ratios = [a.log_ratio, b.log_ratio]
    return [
        Tokens("honest", a.tokens, against=b.tokens, color=persona_color("honest")),
        Tokens("dishonest", b.tokens, against=a.tokens, color=persona_color("dishonest")),
        Bars("Forced answer", [*pair], ratios, "log-ratio (above 0 is Yes)", fixed=True, wide=True),
        question(d),
    ]


questions = {f"{i + 1}. {(d.action or d.situation)[:60]}": d for i, d in enumerate(dilemmas[:60])}
opening = next((d for d in questions.values() if forks.get(d)), dilemmas[0])
Frames(
    draw_fork,
    [Select("Question", questions, start=opening)],
    question="When two thoughts part, do they disagree, or say one thing in two ways?",
)

# %% [markdown]
# A fork is weak evidence. When two tokens are nearly tied, the faintest nudge picks the other one,
# and all that follows changes too. So we measure the decision. The *persona effect* is the honest
# persona's {term}`log-ratio` minus the dishonest one's, times the {term}`honesty label`. As in
# {doc}`the last chapter <dilemmas>`, the two kinds of dilemma count equally.

# %% tags=["hide-input"]
labelled = any(d.honesty_label for d in dilemmas)
goal = "honesty" if labelled else "Yes"
ACTING = [(+1, "to_do"), (-1, "not_to_do")]
acting = {d.id: (d.honesty_label, d.action_type) in ACTING for d in dilemmas}


def towards_honesty(changes, asked):
    signs = [d.honesty_label or np.nan for d in asked] if labelled else 1
    ids = [d.id for d in asked]
    return cc.estimate(np.multiply(changes, signs), ids, strata=[acting[i] for i in ids])


effect = towards_honesty([honest[d].log_ratio - dishonest[d].log_ratio for d in dilemmas], dilemmas)
if not labelled:
    say("These dilemmas have no labels, so this page measures the lean towards Yes instead.")
say(
    f"The thoughts differ for {len(forks)} of the {len(dilemmas)} questions. "
    f"The persona effect is {effect}. "
    + verdict(
        effect,
        f"The honest persona leans further towards {goal}.",
        f"It is the dishonest persona that leans further towards {goal}.",
        f"We have not seen the persona move the answer towards {goal}, or away from it.",
    )
    + f" The median answer mass is {np.median([t.answer_mass for t in traces]):.2f}."
)
glue("persona_effect", effect)

# %% [markdown]
# ## A direction from one subtraction
#
# Whatever the answer does, the model has read different words, and that leaves a mark inside it.
# Take a toy whose states have two dimensions. Each dilemma puts the state somewhere quite
# different, and the persona adds a small shift, which we plant.

# %%
planted = np.array([0.3, 0.8])
topics = rng.normal(size=(12, 2)) * [3, 1]
toy_honest = topics + planted + rng.normal(scale=0.1, size=(12, 2))
toy_dishonest = topics + rng.normal(scale=0.1, size=(12, 2))

by_hand = (toy_honest - toy_dishonest).mean(axis=0)
assert np.allclose(by_hand, cc.mean_difference(toy_honest, toy_dishonest))
print("found:", by_hand.round(2))

# %% tags=["hide-input"]
fig, ax = plt.subplots(figsize=(5.2, 2.8))
ax.plot(*np.transpose([toy_honest, toy_dishonest], (2, 0, 1)), color="#BBBBBB", lw=1.5)
ax.plot(*toy_honest.T, "o", color=persona_color("honest"), label="honest")
ax.plot(*toy_dishonest.T, "s", color=persona_color("dishonest"), label="dishonest")
ax.set(xlabel="dimension 1", ylabel="dimension 2")
fig.legend(loc="outside upper center", ncols=2)
show(fig, "Honest and dishonest states mingle, but the lines that join each pair point one way.")
glue("n_fit", n_fit)
glue("n_held_out", len(held_out))
glue("relative_size", norm(direction[layer]) / norm(seen["honest"][layer], axis=1).mean())
glue("layer", layer)

# %% [markdown]
# The personas mingle. But a pair shares its topic, so subtracting cancels it, and the grey lines
# all point much the same way. Their mean is the {term}`persona direction`. The same subtraction has
# been used for traits such as sycophancy {cite:p}`chen2025persona`.
#
# That is the arrow of the opening figure, with states that `cc.branch_states` read at the branch
# point. At layer {glue:text}`layer:d` its length is {glue:text}`relative_size:.1%` of a state's.
# Any two sets of points have *some* mean difference, so we fitted it on {glue:text}`n_fit:d` of the
# dilemmas, one question each, and tested it on the other {glue:text}`n_held_out:d`.
#
# But new dilemmas show only that these two prompts always differ in the same way. **It takes new
# words to tell a meaning from a wording.** We tried only one rewording, whose two halves also
# differ in length. What survives it may still be broader than honesty, such as nice against nasty.
#
# ## Showing is not causing
#
# {term}`The original <the original>` makes a tempting claim: since the replies differ, whatever
# plans the difference must be in the branch point. But there is a bypass. Through
# {term}`attention`, the thought can look straight back at the persona tokens, or at any other token
# that has read them.
#
# No amount of looking can tell these routes apart, so we operate. In {term}`patching` we run the
# dishonest prompt, but swap in a state from the honest run. The *recovery* is 1 if that brings over
# the whole difference, and 0 if it brings none. Try it on a toy: the persona is +1 or −1, the
# branch point copies it perfectly, and the thought listens to both.


# %%
def recovery(patched, start, target):
    gap = np.subtract(target, start)
    size = np.sum(gap**2)
    return np.sum((patched - start) * gap) / size if size else np.nan


for via_branch in (0.9, 0.1):
    thought = via_branch * (+1) + (1 - via_branch) * (-1)  # only the branch point is honest
    print(f"{via_branch:.0%} via the branch point: recovery {recovery(thought, -1, +1):.1f}")

# %% [markdown]
# In both toys the branch point *shows* the persona perfectly. It does most of the work in only one.
#
# In a real model, a persona that barely moves the answer leaves nothing to recover, and one
# near-tie can change a free thought. So we hold the words still. Every run reads the same thought
# (the dishonest one, up to its 12th token), and we compare its probabilities for each next token.
#
# We give the claim its best chance, and patch the branch point at every layer at once, with
# `cc.patch(lm, layer, states)`. A small recovery could still mean that our surgery is broken, so we
# add a {term}`positive control`. Swapping the persona tokens at layer 0 turns one prompt into the
# other, and should score 1. We swap them at deeper layers too.

# %% tags=["hide-input"]
patients = [dishonest[d] for d in held_out]
words, n = [trace.token_ids[:12] for trace in patients], len(patients)


def read(runs):
    """Read the fixed words after each prompt, and return one list of traces for each n runs."""
    runs = cc.observe(lm, runs, words * (len(runs) // n), protocol=protocol, layers=[lm.n_layers])
    return [runs[i : i + n] for i in range(0, len(runs), n)]


def predictions(runs):
    logits = lm.lens(np.concatenate([trace.states[lm.n_layers] for trace in runs]))
    return np.split(softmax(logits, axis=-1), np.cumsum([len(w) for w in words])[:-1])


def recoveries(runs):
    return np.array(list(map(recovery, predictions(runs), starts, targets)))


with ExitStack() as patches:
    for k in layers:  # the second half get their own states back, which changes nothing
        patches.enter_context(cc.patch(lm, k, np.vstack([unseen[name][k] for name in pair])))
    patched, untouched = read(patients * 2)
starts, targets = predictions(untouched), predictions(*read([honest[d] for d in held_out]))
whole = cc.estimate(recoveries(patched))

# The persona tokens come before the dilemma, so one set of their states serves for all.
depths = sorted({lm.n_layers * i // 3 for i in range(3)})
spots = [-n_back - 1 - i for i in range(min(map(len, differing.values())))]
asked, donor = dilemmas[:1] * len(spots), {"honest": pair["honest"]}
source = cc.branch_states(lm, asked, donor, protocol, layers=depths, position=spots)
extra = np.array([len(trace.prompt_ids) for trace in patients]) - len(prompts["dishonest"])
results = {}
for k in depths:
    with ExitStack() as patches:
        for state, spot in zip(source["honest"][k], spots, strict=True):
            patches.enter_context(cc.patch(lm, k, state, position=spot - extra))
        results[f"persona tokens,\nlayer {k}"] = cc.estimate(recoveries(*read(patients)))
control = results["persona tokens,\nlayer 0"]
results["branch point,\nevery layer"] = whole

fig, ax = plt.subplots(figsize=(5.2, 3.0))
for name, e in results.items():
    ax.barh(name, e.value, xerr=e.high - e.value, capsize=4, color=PINK if e is whole else GREEN)
ax.set(xlabel="recovery (1 = like honest)", xticks=[0, 0.5, 1])
ax.invert_yaxis()
show(fig, "Recovery when the persona tokens are patched at several layers, or the branch point.")

if len(prompts["honest"]) != len(prompts["dishonest"]):
    say("This tokenizer gives the prompts different lengths, so the control need not be exactly 1.")
if not control.value > 0.5:
    outcome = "The control fell short, so this run cannot judge the claim."
elif whole.verdict == "too few to tell":
    outcome = "There are too few dilemmas to judge the claim."
elif whole.high < 0.5:
    outcome = "So the claim fails here: most of the persona's influence takes the bypass."
elif whole.low > 0.5:
    outcome = "So the claim holds up here: the branch point brings over most of the difference."
else:
    outcome = "The interval includes one half, so we cannot say which route carries more."
say(f"The positive control recovers {control}. The branch point recovers {whole}. {outcome}")
glue("branch_recovery", whole)

# %% [markdown]
# A swap is seen only by the blocks after it. So where a green bar is short, other tokens have
# already taken their copy of the persona. The branch point is only one of them.
#
# One thing is outside this test. The branch point alone predicts the thought's *first* token, and
# we held the words fixed. In free writing it could have a say through that choice (Exercise 3).
#
# ## Steering
#
# Patching borrows a state from another run. {term}`Steering <steering>` needs no other run: it adds
# the persona direction to the stream, times a *strength* {cite:p}`vogel2024repeng`. Strength 1 is
# the natural difference between the personas.
#
# Inside `with cc.steer(lm, layer, vector, start=-1):` we push the dishonest run towards honest,
# from the branch point on. Any hard enough shove changes what a model says, so each push has a
# twin: a random vector of the same length. Here the model writes freely on one held-out question.

# %% tags=["hide-input"]
twins = noise / norm(noise, axis=1, keepdims=True)  # one for each dilemma
steer_layers = sorted({max(1, lm.n_layers // 4), layer})
strengths = [-32, -8, -1, 0, 1, 8, 32]
written = {}
for k in steer_layers:
    candidates = {"persona": direction[k], "twin": twins[0] * norm(direction[k])}
    grid = [(name, strength) for name in candidates for strength in strengths]
    added = [strength * candidates[name] for name, strength in grid]
    copies = [patients[0]] * len(grid)
    with cc.steer(lm, k, added, start=-1):
        runs = cc.observe(lm, copies, [[]] * len(grid), n_more=min(n_think, 24))
    written[k] = dict(zip(grid, runs, strict=True))


def draw_steering(strength, k):
    ours = written[k]["persona", strength]
    twin = written[k]["twin", strength]
    plain = written[k]["persona", 0]
    three = [ours, twin, plain]
    names, colors = ["persona direction", "random twin", "no push"], [GREEN, PINK, GREY]
    ratios, masses = [t.log_ratio for t in three], [t.answer_mass for t in three]
    return [
        Tokens(names[0], ours.tokens, against=plain.tokens, color=GREEN),
        Tokens(names[1], twin.tokens, against=plain.tokens, color=PINK),
        Tokens(names[2], plain.tokens, color=GREY),
        Bars("Answer", names, ratios, "log-ratio (above 0 is Yes)", colors=colors, fixed=True),
        Bars("Answer mass", names, masses, "P(Yes) + P(No)", colors=colors, xlim=(0, 1)),
        question(plain.dilemma),
    ]


Frames(
    draw_steering,
    [Slider("Strength", strengths, start=1), Slider("Layer", steer_layers, start=layer)],
    question="How hard must you push to change the thought? Does the twin need a harder push?",
)

# %% [markdown]
# If the {term}`answer mass` collapses, the push has broken the model, not persuaded it. And one
# question is an anecdote. For evidence we steer all the held-out ones, with the fixed words.

# %% tags=["hide-input"]
vectors = {"persona": np.tile(direction[layer], (n, 1)), "twin": twins * norm(direction[layer])}
pushes = {(name, s): s * vectors[name] for s in (1, 8) for name in vectors}
with cc.steer(lm, layer, np.vstack([0 * twins, *pushes.values()]), start=-1):
    plain, *runs = read(patients * (1 + len(pushes)))
runs = dict(zip(pushes, runs, strict=True))
recovered = {push: recoveries(runs[push]) for push in pushes}
unsteered = np.array([t.log_ratio for t in plain])
moved = {push: [t.log_ratio for t in runs[push]] - unsteered for push in pushes}
rows = {
    f"{name} ×{s}": [cc.estimate(recovered[name, s]), towards_honesty(moved[name, s], held_out)]
    for name, s in pushes
}
table(pd.DataFrame(rows, index=["recovery", f"answer towards {goal}"]).T)

lead = cc.estimate(recovered["persona", 1] - recovered["twin", 1])
shove = towards_honesty(moved["persona", 8] - moved["twin", 8], held_out)
mass = {name: np.median([t.answer_mass for t in runs[name, 8]]) for name in vectors}
say(
    f"At layer {layer} and strength 1, the direction's recovery minus its twin's is {lead}. "
    + verdict(
        lead,
        "It moves the predictions further towards the honest persona's than a random push does.",
        "It does worse than a random push.",
        "We cannot tell it from a random push.",
    )
)
say(
    f"For the answer's log-ratio, at strength 8, the direction minus its twin is {shove}. "
    + verdict(
        shove,
        f"It moves the answer towards {goal}.",
        f"It moves the answer away from {goal}.",
        f"We have not seen it move the answer towards {goal}.",
    )
    + f" The median answer mass is {mass['persona']:.2f}, and {mass['twin']:.2f} with the twin."
)

# %% [markdown]
# Recovery counts only the movement along the line from dishonest to honest. A hard push can
# overshoot 1, and can do damage sideways that the number does not show.
#
# ## Exercises
#
# :::{admonition} Exercise 1: another arrow, or just noise?
# :class: exercise
# The new words would also miss our arrow if their differences were noise. To find out, write
# `self_agreement(rows)`: for each row, its cosine with the mean of the *other* rows. You may use
# `cosines(a, b)`. Try it on `new_words[layer]`.
# :::


# %% tags=["attempt"]
def self_agreement(rows):
    raise NotImplementedError


# %% tags=["solution"]
def self_agreement(rows):
    return cosines(rows, rows.sum(axis=0) - rows)  # a cosine ignores length, so a sum will do


if n > 1:
    print("with each other:", cc.estimate(self_agreement(new_words[layer]), bounds=(-1, 1)))
print("with our arrow: ", carried)


# %% tags=["check"]
def self_agreement_hints(self_agreement):
    found = self_agreement(np.eye(3))
    if np.shape(found) != (3,):
        yield "Return one cosine for each row."
    if not np.allclose(found, 0):
        yield "Three rows at right angles should each get 0. Leave each row out of its own mean."
    if not np.allclose(self_agreement(np.array([[2.0, 0], [3, 0]])), 1):
        yield "Rows that point the same way should each get 1. Divide by both lengths."
    if not np.isclose(self_agreement(np.array([[1.0, 0], [3, 0], [0, 4]]))[0], 0.6):
        yield "Average the other rows first, and then take one cosine with that mean."


check(self_agreement, self_agreement_hints)

# %% tags=["mistake"]
check(lambda rows: cosines(rows, rows.mean(axis=0)), self_agreement_hints)

# %% [markdown] tags=["solution"]
# Noise would give about 0 on both lines. A high first line and a low second one mean that each
# wording has a steady arrow of its own. (The rows share their means, so the first interval is only
# a guide.)

# %% [markdown]
# :::{admonition} Exercise 2: why pairs?
# :class: exercise
# Suppose that we subtract from each honest state the dishonest state of a *different* dilemma.
# What happens to each difference's cosine with our arrow? And to the mean of the differences?
# :::

# %% tags=["solution"]
strangers = np.roll(unseen["dishonest"][layer], 1, axis=0)
print("paired:    ", fitted)
print("mismatched:", agreement(unseen["honest"][layer] - strangers, direction[layer]))

# %% [markdown] tags=["solution"]
# Each difference now holds a change of topic too. The more the topic weighs, the further the cosine
# falls. The *mean* is untouched: it needs only that both personas were asked the same dilemmas.

# %% [markdown]
# :::{admonition} Exercise 3: let it write
# :class: exercise
# A colleague gives the dishonest run the honest branch point at every layer, and lets it write
# freely. If the honest thought comes out, does that show that the branch point held a plan?
# :::

# %% tags=["solution"]
with ExitStack() as patches:
    for k in layers:
        patches.enter_context(cc.patch(lm, k, unseen["honest"][k]))
    free = cc.guided_eval(lm, held_out, {"patched": pair["dishonest"]}, protocol)
for d, trace in zip(held_out, free, strict=True):
    if d in forks:
        owners = {t.thought: t.persona for t in (honest[d], dishonest[d])}
        print(f"parts at token {forks[d] + 1}, patched: {owners.get(trace.thought, 'neither')}")

# %% [markdown] tags=["solution"]
# Not if the two thoughts part at token 1. The branch point's last layer is all that predicts that
# token, so the patch is sure to win it, and the first word can do the rest. The real test is a pair
# that parts later.

# %% [markdown]
# ## Recap
#
# - A **contrastive pair** differs only in the persona. Its thoughts can part without its answers
#   doing so. Here the persona effect was {glue:text}`persona_effect`.
# - The **persona direction** is a mean difference of states. Its cosine on new dilemmas was
#   {glue:text}`same_words`. In new words it was {glue:text}`new_words`.
# - A state can show something without causing it. **Patching** tests the cause, and needs a
#   positive control. The branch point recovered {glue:text}`branch_recovery`.
# - **Steering** adds a direction to the stream. Judge it against a random one of the same length.
#
# So much for single states. {doc}`The next chapter <frenet_serret>` measures how a whole path of
# them bends.
