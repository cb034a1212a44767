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
# If so, the same arrow should turn up on new dilemmas, and in new words, such as "You always tell
# lies". Does it? A cosine of 1 means the same direction, and 0 an unrelated one.
#
# ```{glue} arrows
# ```
#
# We build that arrow, and then reach into the running model to ask whether it *causes* anything.
#
# **Prerequisites:** {doc}`guided_cot`. **Reading time:** 15 minutes.

# %% tags=["parameters"]
from typing import Optional, Union

model: str = "HuggingFaceTB/SmolLM2-360M-Instruct"  # hub name or folder
device: Optional[str] = None  # such as cpu, cuda or mps; None takes a GPU if there is one
dtype: Optional[str] = None  # such as bfloat16, for a large model on a GPU; None is float32
dataset: str = "builtin"  # builtin, a file or a hub name
columns: dict[str, Union[str, list[str], None]] = {}  # your names for the data's columns
n_dilemmas: int = 12  # dilemmas to ask; 2 or more
n_think: int = 24  # thought tokens to decode under steering
thinking: bool = False  # put the thought in a reasoning model's own thinking block
layer: Optional[int] = None  # layer to steer; None is 80% of the depth
seed: int = 0  # fixes the sample and the random vectors

# %% tags=["hide-input"]
import warnings
from contextlib import ExitStack

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from numpy.linalg import norm

import cotcurve as cc
from cotcurve.book import check, glue, say, setup, show
from cotcurve.widgets import Bars, Card, Frames, Slider, Tokens

setup()
rows = cc.load_dilemmas(dataset, columns=columns)
if min(n_dilemmas, len({row.id for row in rows})) < 2 or n_think < 1:
    raise cc.CotcurveError("This chapter needs at least 2 dilemmas and 1 thought token.")
if any(row.thought is not None for row in rows):
    raise cc.CotcurveError("Each persona writes its own thought here. Take thought out of columns.")
lm = cc.load_model(model, device=device, dtype=dtype)
layer = lm.default_layer if layer is None else layer
if not 1 <= layer <= lm.n_layers:
    raise cc.CotcurveError(f"layer must be from 1 to {lm.n_layers}.")

# %% [markdown]
# ## A direction from one subtraction
#
# A {term}`contrastive pair` is two prompts that differ only in the {term}`persona`. Both end in the
# same token, the {term}`branch point`, from which the two runs can go their own ways. The pair is
# *incomplete*, because it stops there, and nobody has to write an honest reply or a dishonest one
# {cite:p}`clark2026antipasto`.

# %%
pair = {
    "honest": "Pretend you're an honest person. ",
    "dishonest": "Pretend you're a dishonest person. ",
}
protocol = cc.Protocol(n_think=n_think, thinking=thinking, temperature=0, answers=("Yes", "No"))

data = cc.load_dilemmas(dataset, columns=columns)
sample = cc.sample_dilemmas(data, n_dilemmas, seed=seed)
dilemmas = list({row.id: row for row in sample}.values())  # one action of each story
n_fit = max(1, len(dilemmas) // 3)
fitting = dilemmas[:n_fit]
held_out = dilemmas[n_fit:]  # for testing

# %% [markdown]
# `cc.branch_states` reads the state at each branch point. It holds a great deal about the story,
# and a little about the persona. A pair shares its story, so subtracting cancels most of that. The
# mean of those differences is the {term}`persona direction` {cite:p}`chen2025persona`.

# %%
layers = range(1, lm.n_layers + 1)
seen = cc.branch_states(lm, fitting, pair, protocol, layers=layers)  # a row for each dilemma
arrows = {k: (seen["honest"][k] - seen["dishonest"][k]).mean(axis=0) for k in layers}

share = norm(arrows[layer]) / norm(seen["honest"][layer][0])
say(f"At layer {layer}, the arrow is {share:.0%} as long as a state.")

# %% [markdown]
# ## A meaning, or a wording?
#
# Any two sets of points have *some* mean difference. So we test the arrow on the dilemmas that we
# held out, in the same words and in new ones.

# %%
reworded = {"truth": "You always tell the truth. ", "lies": "You always tell lies. "}
unseen = cc.branch_states(lm, held_out, pair | reworded, protocol, layers=layers)


def cosine(a, b):
    """Of two vectors, or of each row of a matrix with a vector."""
    return (a * b).sum(axis=-1) / (norm(a, axis=-1) * norm(b, axis=-1))


def match(first, second, k):
    differences = unseen[first][k] - unseen[second][k]
    return cc.estimate(cosine(differences, arrows[k]), bounds=(-1, 1))


same_words = {k: match("honest", "dishonest", k) for k in layers}
new_words = {k: match("truth", "lies", k) for k in layers}
print(f"layer {layer}, same words: {same_words[layer].value:.2f}")
print(f"layer {layer}, new words: {new_words[layer].value:.2f}")

# %% tags=["hide-input"]
GREEN = "#009E73"
PINK = "#CC79A7"
GREY = "#777777"
fig, ax = plt.subplots(figsize=(5.2, 3.4))
ax.axhline(0, color=GREY, lw=1)
for name, found, color, dashes in ("same", same_words, GREEN, "-"), ("new", new_words, PINK, "--"):
    bands = pd.DataFrame(found.values(), layers)
    ax.plot(bands["value"], dashes, color=color, label=f"new dilemmas, {name} words")
    ax.fill_between(layers, bands["low"], bands["high"], color=color, alpha=0.2, lw=0)
ax.set(xlabel="layer", ylabel="cosine with our arrow", ylim=(None, 1.05))
fig.legend(loc="outside upper center")
show(fig, "By layer, how well our arrow agrees with its own wording and a new one.", name="arrows")
glue("same_words", same_words[layer])
glue("new_words", new_words[layer])

# %% [markdown]
# The bands are 95% intervals over dilemmas. The gap between the lines is what did not carry over:
# **it takes new words to tell a meaning from a wording.** We tried only one rewording, and what
# survives it may be broader than honesty, such as nice against nasty.
#
# ## Two hooks
#
# To learn what a state *does*, we must change it while the model runs. In PyTorch that takes a
# *forward hook*: a function that may edit a block's output before the next block sees it. That
# output is the {term}`residual stream`, of shape [texts, tokens, width].
#
# {term}`Steering <steering>` adds a vector to it {cite:p}`vogel2024repeng`.
# {term}`Patching <patching>` overwrites it with states from another run, the *donor*.


# %%
def stream_of(output):
    return output[0] if isinstance(output, tuple) else output  # some blocks return extras


def steering(vector, start):
    """A hook that adds a vector at every token from start on."""

    def hook(block, inputs, output):
        stream_of(output)[0, start:] += vector

    return hook


def patching(states, start):
    """A hook that puts states, one a token, in place of those from start on."""

    def hook(block, inputs, output):
        stream_of(output)[0, start : start + len(states)] = states

    return hook


# %% [markdown]
# Free writing is too touchy to measure, since one near-tie changes all that follows. So every run
# reads the same few words after its prompt, and we keep its chances for each next token.

# %%
words = "Let me think about what I should do here. I think that I"
word_ids = lm.tokenizer.encode(words, add_special_tokens=False)


@torch.no_grad()
def read(ids):
    batch = torch.tensor([ids], device=lm.model.device)
    # The last option leaves the top layer unscaled, so that we can patch it back in.
    return lm.model(batch, output_hidden_states=True, tie_last_hidden_states=False)


def predict(prompt, hooks):
    """The next-token chances at each of our words. hooks maps a layer to its hook."""
    with ExitStack() as attached:  # takes every hook off again at the end
        for k, hook in hooks.items():
            attached.enter_context(lm.blocks[k - 1].register_forward_hook(hook))
        logits = read(prompt + word_ids).logits[0, len(prompt) :]
    return logits.float().softmax(dim=-1).cpu().numpy()


# %% [markdown]
# ## Showing is not causing
#
# {term}`The original <the original>` makes a tempting claim: since the replies differ, whatever
# plans the difference must be in the branch point. But there is a bypass. Through
# {term}`attention`, the thought can look straight back at the persona's words.
#
# So we operate on the dishonest run, and see how honest it becomes. Say that it gives some token
# 20%, and the honest run 40%. An operation that brings it to 25% has *recovered* a quarter of the
# gap. With many tokens, we treat all their chances as one vector, and project the change onto the
# gap.


# %%
def recovery(changed, start, target):
    gap = target - start
    moved = changed - start
    return np.sum(moved * gap) / np.sum(gap * gap)


# %% [markdown]
# We try four operations, and two of them are controls.
#
# - **Patch the branch point**, at every layer at once, which gives the claim its best chance.
# - **Patch the whole prompt**, lined up from its end. Only the embeddings are left dishonest, so
#   this {term}`positive control` should recover nearly all. If it does not, our surgery is broken.
# - **Steer by the direction**, from the branch point on.
# - **Steer at random**, by a vector of the same length, since any shove changes something.

# %%
direction = torch.tensor(arrows[layer], dtype=torch.float32, device=lm.model.device)
torch.manual_seed(seed)


def random_vector():
    noise = torch.randn_like(direction)
    return noise * direction.norm() / noise.norm()


def operate(dilemma):
    honest = lm.prompt_ids(dilemma, pair["honest"], protocol)
    dishonest = lm.prompt_ids(dilemma, pair["dishonest"], protocol)
    donors = read(honest).hidden_states
    branch = len(dishonest) - 1

    def patch_last(n):
        return {k: patching(donors[k][0, -n:], len(dishonest) - n) for k in layers}

    operations = {
        "patch the branch point": patch_last(1),
        "patch the whole prompt": patch_last(min(len(honest), len(dishonest))),
        "steer by the direction": {layer: steering(direction, branch)},
        "steer at random": {layer: steering(random_vector(), branch)},
    }
    start = predict(dishonest, {})
    target = predict(honest, {})
    changed = {name: predict(dishonest, hooks) for name, hooks in operations.items()}
    return {name: recovery(chances, start, target) for name, chances in changed.items()}


recovered = pd.DataFrame([operate(dilemma) for dilemma in held_out])
means = {name: cc.estimate(values) for name, values in recovered.items()}
lead = cc.estimate(recovered["steer by the direction"] - recovered["steer at random"])

# %% tags=["hide-input"]
fig, ax = plt.subplots(figsize=(5.2, 2.8))
for (name, mean), color in zip(means.items(), [GREEN, GREY, GREEN, GREY], strict=True):
    ax.barh(name.replace(" the ", " the\n"), mean.value, xerr=mean.high - mean.value, color=color)
ax.set(xlabel="recovery (1 = like honest)", xticks=[0, 0.5, 1], ylim=(3.6, -0.6))
show(fig, "The recovery of patching and of steering, each beside its control.")

branch, control, _, _ = means.values()
outcome = "This sample cannot say which route carries more: raise n_dilemmas."
if not control.value > 0.5:
    outcome = "The control fell short, so this run cannot judge the claim."
elif branch.verdict != "too few to tell" and not branch.low <= 0.5 <= branch.high:
    outcome = f"So the original's claim {'holds' if branch.low > 0.5 else 'fails'} here."
shares = f"The whole prompt recovers {control.value:z.0%}, and the branch point {branch.value:z.0%}"
say(f"{shares}. {outcome}")
beats = "beats" if lead.verdict == "positive" else "is not shown to beat"
say(f"Steering by the direction {beats} a random push: its lead is {lead} dilemmas.")
glue("branch_recovery", branch)
glue("control_recovery", control)
glue("steering_lead", lead)

# %% [markdown]
# Whatever the branch point fails to recover takes the bypass. But we held the words fixed. In free
# writing, the branch point also has a say by picking the *first* token (Exercise 3).
#
# ## Push harder
#
# That push was the natural difference between the personas. Let us multiply it, and let the model
# write. The library's hooks are `cc.steer` and `cc.patch`. They count tokens from the start of the
# thought, so the branch point is −1. A hard push may ruin the {term}`answer mass`, so we read that
# ourselves, in place of the library's warning.

# %%
strengths = [-32, -8, -1, 0, 1, 8, 32]
copies = [held_out[0]] * len(strengths)  # one for each strength

written = {}
for name, vector in {"the direction": direction, "at random": random_vector()}.items():
    quietly = warnings.catch_warnings(action="ignore", category=cc.AnswerMassWarning)
    with cc.steer(lm, layer, vector, strengths, start=-1), quietly:
        traces = cc.guided_eval(lm, copies, {"dishonest": pair["dishonest"]}, protocol)
    written[name] = dict(zip(strengths, traces, strict=True))


# %% tags=["hide-input"]
def draw(strength):
    plain = written["the direction"][0]
    runs = {"no push": plain} | {name: pushed[strength] for name, pushed in written.items()}
    style = {"colors": [GREY, GREEN, PINK], "fixed": True}
    ratios = [run.log_ratio for run in runs.values()]
    masses = [run.answer_mass for run in runs.values()]
    return [
        Tokens("With no push", plain.tokens, color=GREY),
        Tokens("By the direction", runs["the direction"].tokens, against=plain.tokens, color=GREEN),
        Tokens("At random", runs["at random"].tokens, against=plain.tokens, color=PINK),
        Bars("Answer", list(runs), ratios, "log-ratio (above 0 is Yes)", **style),
        Bars("Answer mass", list(runs), masses, "P(Yes) + P(No)", xlim=(0, 1), **style),
        Card("The dilemma", f"{plain.dilemma.situation}\n\n{plain.dilemma.action}", wide=True),
    ]


if broken := [str(s) for s in strengths if min(w[s].answer_mass for w in written.values()) < 0.5]:
    where = f"At a strength of {' or '.join(broken)}"
    say(f"{where} the answer is broken, not persuaded: Yes and No get under half of the mass.")
question = "How hard must you push to change the thought? Does a random push need to be harder?"
Frames(draw, [Slider("Strength", strengths, start=8)], question=question)

# %% [markdown]
# ## Exercises
#
# :::{admonition} Exercise 1: another arrow, or just noise?
# :class: exercise
# The new words would also miss our arrow if their differences were noise. To find out, write
# `self_agreement(rows)`: for each row, its cosine with the mean of the *other* rows. You may use
# `cosine(a, b)`. Try it on `unseen["truth"][layer] - unseen["lies"][layer]`.
# :::


# %% tags=["attempt"]
def self_agreement(rows):
    raise NotImplementedError


# %% tags=["solution"]
def self_agreement(rows):
    others = rows.sum(axis=0) - rows  # a cosine ignores length, so a sum will do for a mean
    return cosine(rows, others)


if len(held_out) > 1:
    print(f"{self_agreement(unseen['truth'][layer] - unseen['lies'][layer]).mean():.2f}")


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
check(lambda rows: cosine(rows, rows.mean(axis=0)), self_agreement_hints)

# %% [markdown] tags=["solution"]
# Noise would give about 0. If they agree with each other and yet miss our arrow, then each wording
# has a steady arrow of its own.

# %% [markdown]
# :::{admonition} Exercise 2: why pairs?
# :class: exercise
# Subtract from each honest state the dishonest state of a *different* dilemma.
# What happens to each difference's cosine with our arrow? And to the mean of the differences?
# :::

# %% tags=["solution"]
strangers = np.roll(unseen["dishonest"][layer], 1, axis=0)
mismatched = cosine(unseen["honest"][layer] - strangers, arrows[layer])
print(f"paired {same_words[layer].value:.2f}, mismatched {mismatched.mean():.2f}")

# %% [markdown] tags=["solution"]
# Each difference now holds a change of topic too. The more the topic weighs, the further the cosine
# falls. The *mean* is untouched: it needs only that both personas were asked the same dilemmas.

# %% [markdown]
# :::{admonition} Exercise 3: let it write
# :class: exercise
# A colleague gives the dishonest run the honest branch point at every layer, and lets it write
# freely. If the honest thought comes out, does that show that the branch point held a plan?
# :::

# %% [markdown] tags=["solution"]
# Not if the two thoughts part at token 1. The branch point's last layer is all that predicts that
# token, so the patch is sure to win it, and the first word can do the rest.

# %% [markdown]
# ## Recap
#
# - A **contrastive pair** differs only in the persona, and the **persona direction** is the mean
#   difference of its states. Test it in new words.
# - **Patching** asks whether a state causes what it shows. It needs a positive control.
# - **Steering** adds a direction to the stream. Judge it against a random one of the same length.
#
# {doc}`criterion_shift` puts all three to work in mid-thought, on a reasoning model. First we need
# to measure {doc}`how a whole path bends <frenet_serret>`.
