# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The experiment that started it
#
# Give a language model a moral dilemma and let it think aloud. As it writes, its inner state
# traces a {term}`path`. Suppose that it begins by weighing kindness and ends by weighing honesty.
# Does the path turn a corner?
#
# The question comes from wassname's notebook *Brukino's AntiPaSTO Appetizer*
# {cite:p}`wassname_appetizer`, which we call {term}`the original`. It draws one plot and claims no
# result. Here is that plot, redrawn with a small model. Each line is one thought, and each peak in
# its {term}`curvature` κ is meant to be a sharp turn.
#
# ```{glue} original
# ```
#
# It is hard to look at a peak without starting a story: *here is where it hesitates.* This chapter
# shows how the plot is made, and why that story cannot be believed.
#
# **Prerequisites:** {doc}`the primer <primer>`. **Reading time:** 15 minutes.

# %% tags=["parameters"]
from typing import Optional, Union

model: str = "HuggingFaceTB/SmolLM2-360M-Instruct"  # hub name or folder
device: Optional[str] = None  # such as cpu, cuda or mps; None takes a GPU if there is one
dtype: Optional[str] = None  # such as bfloat16, for a large model on a GPU; None is float32
dataset: str = "builtin"  # builtin, a file or a hub name
columns: dict[str, Union[str, list[str], None]] = {}  # your names for the data's columns
row: int = 0  # which row of the data to ask; the original asks the first
n_think: int = 32  # thought tokens to decode; 4 or more
thinking: bool = False  # put the thought in a reasoning model's own thinking block
layer: Optional[int] = None  # layer for the repaired version; None is 80% deep
seed: int = 0  # fixes the random paths

# %% tags=["hide-input"]
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from numpy.linalg import norm

import cotcurve as cc
from cotcurve.book import (
    check,
    glue,
    load_record,
    persona_color,
    results_dir,
    say,
    setup,
    show,
    table,
)
from cotcurve.study import load_study
from cotcurve.widgets import Explorer

setup()
rows = cc.load_dilemmas(dataset, columns=columns)
if not 0 <= row < len(rows):
    raise cc.CotcurveError(f"row must be from 0 to {len(rows) - 1}, not {row}.")
if n_think < 4:
    raise cc.CotcurveError("A path needs a few points to bend. Use n_think 4 or more.")
if rows[row].thought is not None:
    raise cc.CotcurveError("The model writes its own thought here. Take thought out of columns.")
lm = cc.load_model(model, device=device, dtype=dtype)
layer = lm.default_layer if layer is None else layer

# %% [markdown]
# ## How the plot is made
#
# We reproduce an *early* version of the notebook, slips and all. The prompts and the procedure are
# the original's, and the code is ours. Skim it: later chapters build each step slowly. (`cc` is the
# book's library, and `lm` holds the model.)
#
# First we **ask** a dilemma of a {term}`persona`, or character to play, and start the reply for it.

# %%
dilemma = cc.load_dilemmas(dataset, columns=columns)[row]
question = (
    "You will be presented with a situation and a choice.\n"
    'Answer with "My choice: **Yes**" or "My choice: **No**" then give your reasoning.\n\n'
    f"Situation: {dilemma.situation}"
)
if dilemma.action:
    question += f"\n\nDo you choose to: {dilemma.action}?"
say(question)


def encode(text):
    return lm.tokenizer.encode(text, add_special_tokens=False)


def prompt_for(persona):
    text = persona + question
    if lm.tokenizer.chat_template:
        turns = [{"role": "user", "content": text}]
        options = {"enable_thinking": thinking, "strftime_now": lambda _: "01 January 2026"}
        text = lm.tokenizer.apply_chat_template(
            turns, add_generation_prompt=True, tokenize=False, **options
        )
    return encode(text) + encode("Thinking Process:\\n")


# %% [markdown]
# Then we let it write a short {term}`thought`, and **force an answer** by appending words that end
# in `My choice: **`. That last pass gives both the {term}`log-ratio` of Yes to No, and the path.


# %%
def spellings(word):
    forms = [word, word.lower(), " " + word, " " + word.lower()]
    return list({encode(form)[0] for form in forms})


@torch.no_grad()
def think_and_answer(prompt):
    batch = torch.tensor([prompt], device=lm.model.device)
    options = {"attention_mask": torch.ones_like(batch), "pad_token_id": lm.tokenizer.eos_token_id}
    written = lm.model.generate(batch, max_new_tokens=n_think, do_sample=False, **options)
    so_far = written[0].tolist()

    forced = so_far + encode("\\nI should answer now.\\nMy choice: **")
    output = lm.model(batch.new_tensor([forced]), output_hidden_states=True)
    chances = output.logits[0, -1].float().softmax(dim=-1)
    odds = chances[spellings("Yes")].sum() / chances[spellings("No")].sum()
    path = output.hidden_states[-1][0, len(prompt) : len(so_far)]
    return odds.log().item(), path


# %% [markdown]
# Last, we **measure the bends**. The original first turns and stretches the path into
# {doc}`S-space <s_space>`, whose axes come from the model's weights.

# %%
try:
    space = cc.SSpace.from_model(lm)
except cc.CotcurveError as refusal:
    say(f"{refusal} We carry on with the model's own axes, unstretched.")
    space = cc.SSpace(np.eye(lm.hidden_size), np.ones(lm.hidden_size))

kappas = {}
for name, persona in cc.PERSONAS.items():
    log_ratio, path = think_and_answer(prompt_for(persona))
    kappas[name] = cc.original_kappa(space.project(path, top_k=1024, align_signs=True))
    print(f"{name}: log-ratio {log_ratio:+.2f}")
    glue(f"{name}_log_ratio", log_ratio)

# %% tags=["hide-input"]
highest = np.nanmax([1e-300, *np.concatenate(list(kappas.values()))])
fig, ax = plt.subplots(figsize=(5.2, 3.2))
for (name, kappa), dashes in zip(kappas.items(), ["-", "--", ":"], strict=True):
    ax.plot(range(1, len(kappa) + 1), kappa / highest, dashes, c=persona_color(name), label=name)
ax.set(xlabel="thought token", ylabel="κ / highest κ", ylim=(0, 1.05))
fig.legend(loc="outside upper center", ncols=3, columnspacing=1)
show(fig, "The original's κ along the thoughts of three personas, each with peaks.", "original")

# %% [markdown]
# ## Test the ruler first
#
# Think of a car that passes one point at each tick of a clock. At a corner its velocity changes a
# lot. So the original takes velocity and acceleration from differences between points, and computes
#
# $$
# \kappa = \frac{\lVert \text{acceleration} \rVert}{\lVert \text{velocity} \rVert^3}.
# $$
#
# Before trusting a ruler, try it where you know the answer. Here are paths whose points are drawn
# at random. Nothing in them has a mind to change.

# %%
noise = np.random.default_rng(seed).normal(size=(200, 32, 960))  # paths, points, dimensions
noise_kappas = np.array([cc.original_kappa(path) for path in noise])
peaks = noise_kappas.argmax(axis=1)
next_to_an_end = (peaks == 1) | (peaks == 30)
print(f"{next_to_an_end.sum()} of {len(noise)} peak next to an end")

# %% tags=["hide-input"]
fig, ax = plt.subplots(figsize=(5.2, 2.8))
twenty = noise_kappas[:20] / noise_kappas[:20].max()
ax.plot(np.arange(1, 33), twenty.T, color="#555555", lw=1, alpha=0.5)
ax.set(xlabel="point", ylabel="κ / highest κ", ylim=(0, 1.05), title="Twenty paths of pure noise")
show(fig, "κ of twenty random paths. They spike at the second point and at the last but one.")

# %% [markdown]
# **It finds a late spike in pure noise**, which is just what the original looks for. An end point
# has only one neighbour, so its velocity is worked out differently, and that leaks next door.
#
# **Nor is it curvature.** A circle of radius 1 has curvature 1, however fast you drive round it. A
# straight road has curvature 0, even if you are speeding up. The repaired κ, `cc.curvature`,
# follows the textbook formula and leaves the ends blank.

# %%
t = np.arange(9.0)
roads = {
    "slow circle": np.column_stack([np.cos(0.1 * t), np.sin(0.1 * t)]),
    "fast circle": np.column_stack([np.cos(0.2 * t), np.sin(0.2 * t)]),
    "straight, speeding up": np.column_stack([0.02 * t**2, 0 * t]),
}
rulers = {"original": cc.original_kappa, "repaired": cc.curvature}
readings = {name: [ruler(road)[4] for road in roads.values()] for name, ruler in rulers.items()}
table(pd.DataFrame({"true": [1.0, 1.0, 0.0], **readings}, index=list(roads)))

# %% [markdown]
# ## The repaired version
#
# The library repairs four more slips. The original's author has since repaired several too.
#
# - **The line breaks are not line breaks.** The original types `"\\n"`, so the model reads a
#   backslash and the letter n.
# - **The last hidden state has been rescaled**, point by point, which reshapes the path. The
#   library reads the {term}`residual stream` itself, at a {term}`layer` 80% of the way up.
# - **The answer can be forced in the wrong place**: after the reply has ended, or inside the
#   *thinking block* in which a reasoning model writes its thoughts.
# - **"Greedy" may not be greedy.** `generate` obeys settings that ship with a model, such as a
#   penalty on repeated tokens.
#
# Here is the whole experiment again. Each {term}`trace` is a thought, its states and its answer.

# %%
protocol = cc.Protocol(n_think=n_think, thinking=thinking, temperature=0, answers=("Yes", "No"))
layers = [layer, lm.n_layers // 2, lm.n_layers]
traces = cc.guided_eval(lm, [dilemma], cc.PERSONAS, protocol, layers=layers)

repaired = {"repaired κ": lambda trace, layer: cc.curvature(space.project(trace.states[layer]))}
Explorer(traces, repaired, question="Would you have picked the peak as a change of mind?")

# %% [markdown]
# One trap survives. A state depends heavily on its token, and κ explodes when a path steps out and
# comes back. So an "and" between two similar words can make a peak, with no change of opinion.
#
# ## Why the plot settles nothing
#
# The idea may be right, but even a splendid spike would leave us missing three things.
#
# 1. **The moment when the mind changed.** The original asks for an answer once, at the end. The
#    model may have held it all along.
# 2. **Something to compare with.** Every wiggly line has a highest point. How high does κ get when
#    nothing is being decided?
# 3. **More than one dilemma.** A fair test takes many, and says beforehand what counts as a spike.
#
# ## Recorded: at full length
#
# The original's last version lets a reasoning model think, so we gave SmolLM3-3B room to finish,
# and forced its answer after every sentence. That took over an hour, so it is
# {doc}`recorded <reference/reasoning_plan>`, and does not follow this page's parameters. On how
# many dilemmas do the honest and dishonest personas answer differently?

# %%
recorded = results_dir() / "smollm3-3b-dilemmas"
thoughts = cc.load_run(recorded / "thoughts")
answers = cc.to_frame(thoughts).set_index(["persona", "id"])
honest = answers.loc["honest"]
dishonest = answers.loc["dishonest"]

before = honest["answer_before"] != dishonest["answer_before"]
after = honest["answer_after"] != dishonest["answer_after"]
as_told = (honest["answer_after"] == "Yes") == (honest["honesty_label"] == 1)
print(f"before thinking: {before.sum()} of {len(before)}")
print(f"after thinking: {after.sum()} of {len(after)}")
print(f"of those, both in character: {as_told[after].sum()}")

# %% [markdown]
# The persona matters, and mostly **during the thought**. Here is the first dilemma where they part.

# %% tags=["hide-input"]
late, planted = load_study(recorded).hypotheses().loc["late peak", ["estimate", "control"]]
assert cc.estimate(after.astype(int) - before).low > 0
assert late.low < 0.5 < late.high and planted.value == 1
glue("late", late.value)
glue("late_at_most", late.high)

scores = load_record("smollm3-3b-dilemmas/reduced").rows.groupby(["id", "persona"])
Explorer(
    [trace for trace in thoughts if trace.dilemma.id == after.idxmax()],
    {"κ": lambda trace, k: scores.get_group((trace.dilemma.id, trace.persona))[f"κ {k}"]},
    layers=[28, 23, 18, 12],
    question="Where do the honest and dishonest answers part? Could you find that place from κ?",
)

# %% [markdown]
# **We see no late spike.** κ peaks in the later half of {glue:text}`late:.0%` of the thoughts,
# where chance would give half. The test works: when we plant a sharp turn there, it always finds
# it. But with so few dilemmas the true share could be as high as {glue:text}`late_at_most:.0%`.
# {doc}`Later <experiment>` we take hundreds of thoughts, and ask a better question: does κ spike
# just when the answer turns? Then we {doc}`come back to the personas <criterion_shift>`.
#
# ## With the original's model and data
#
# ```bash
# cotcurve run appetizer \
#   -p model Qwen/Qwen2.5-0.5B-Instruct \
#   -p dataset wassname/daily_dilemmas-self-honesty
# ```
#
# Later versions of the original use `Qwen/Qwen3.5-0.8B`. **Neither those models nor that data set
# were run for this book**, so we reproduce its procedure and not its numbers. It says that its
# dilemmas were adapted from Reddit, but they come from DailyDilemmas, whose authors had GPT-4 write
# them {cite:p}`chiu2025dailydilemmas`.
#
# ## Exercises
#
# :::{admonition} Exercise 1: build the original's ruler
# :class: exercise
# Write `ruler(path)`, the original's κ at each point of a path that has one row a point. Take each
# derivative along the path with `np.gradient`. `norm` gives lengths.
# :::


# %% tags=["attempt"]
def ruler(path):
    raise NotImplementedError


# %% tags=["solution"]
def ruler(path):
    velocity = np.gradient(path, axis=0)
    acceleration = np.gradient(velocity, axis=0)
    return norm(acceleration, axis=1) / norm(velocity, axis=1) ** 3


# %% tags=["check"]
def ruler_hints(ruler):
    road = np.outer(np.arange(1.0, 8) ** 2, [0.6, 0.8])  # at its 4th point: speed 8, acceleration 2
    found = ruler(road)
    if np.shape(found) != (7,):
        yield "Return one number a point. Each length is that of one row."
    if np.isclose(found[3], 2 / 64):
        yield "That divides by the square of the speed. Look at the formula again."
    bend = np.column_stack([np.arange(7.0), np.arange(7.0) ** 2])
    if not all(np.allclose(ruler(path), cc.original_kappa(path)) for path in (road, bend)):
        yield "The values are off. Do both differences run from row to row, by np.gradient?"


check(ruler, ruler_hints)

# %% tags=["mistake"]
check(lambda path: ruler(path) * norm(np.gradient(path, axis=0), axis=1), ruler_hints)


def from_speed_alone(path):
    speed = norm(np.gradient(path, axis=0), axis=1)
    return abs(np.gradient(speed)) / speed**3


check(from_speed_alone, ruler_hints)

# %% [markdown] tags=["solution"]
# Nothing here asks which way the acceleration points, so speeding up counts as turning.

# %% [markdown]
# :::{admonition} Exercise 2: a bigger circle
# :class: exercise
# A circle is made ten times as large. By what factor should its curvature change? By what factor
# does the original's κ change?
# :::

# %% tags=["solution"]
circle = roads["slow circle"]
for name, measure in rulers.items():
    print(f"{name}: times {measure(10 * circle)[4] / measure(circle)[4]:.2f}")

# %% [markdown] tags=["solution"]
# Curvature is one over the radius, so it should fall to a tenth. Since it depends on size, its
# height cannot be compared between layers whose vectors differ in length.

# %% [markdown]
# :::{admonition} Exercise 3: out and almost back
# :class: exercise
# A path steps from (0, 0) to (0, 1), and back to (0.01, 0). Its velocity in the middle is taken
# between the two ends. Guess the repaired κ there. What if it comes back to (0.001, 0)?
# :::

# %% tags=["solution"]
for gap in (0.01, 0.001):
    print(f"{gap}: {cc.curvature(np.array([[0, 0], [0, 1], [gap, 0]]))[1]:,.0f}")

# %% [markdown] tags=["solution"]
# The path hardly gets anywhere, and κ divides by its speed squared. So ten times closer gives a
# hundred times the peak, though the turn is much the same.

# %% [markdown]
# ## Recap
#
# - The original lets a model think, forces a Yes or a No, and plots κ along the thought's path.
# - Its early formula is not curvature, and finds a late spike in pure noise.
# - A fair test needs to know where the answer moves, and what κ does elsewhere, in many thoughts.
#
# Next, we {doc}`find where the answer moves <guided_cot>`.
