# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # S-space: axes from the model's own weights
#
# {term}`The original <the original>` does not measure κ in the hidden states as they come. First it
# turns them to new axes, taken from the model's weights, and stretches those along which the model
# writes most strongly. The hope is that they matter most. The result is called {term}`S-space`.
#
# Like a map projection, that can change a shape. See what a stretch does to a perfect circle.
#
# **Prerequisites:** {doc}`guided_cot`, {doc}`frenet_serret` and matrices. **Reading time:** 15
# minutes.

# %% tags=["parameters"]
from typing import Optional, Union

model: str = "HuggingFaceTB/SmolLM2-360M-Instruct"  # hub name or folder
device: Optional[str] = None  # such as cpu, cuda or mps; None takes a GPU if there is one
dtype: Optional[str] = None  # such as bfloat16, for a large model on a GPU; None is float32
dataset: str = "builtin"  # builtin, a file or a hub name
columns: dict[str, Union[str, list[str], None]] = {}  # your names for the data's columns
n_dilemmas: int = 12  # dilemmas whose thoughts we project
n_think: int = 32  # thought tokens to decode; 4 or more
thinking: bool = False  # put the thought in a reasoning model's own thinking block
layer: Optional[int] = None  # layer to read; None is 80% of the depth
seed: int = 0  # fixes the sample and the random numbers

# %% tags=["hide-input"]
import numpy as np
import pandas as pd
import torch

import cotcurve as cc
from cotcurve.book import check, glue, say, setup, shared_eval, table
from cotcurve.widgets import Frames, Plot, Select, Slider, Tokens

if n_think < 4:
    raise cc.CotcurveError("This chapter needs n_think of 4 or more.")
setup()
lm = cc.load_model(model, device=device, dtype=dtype)
layer = lm.default_layer if layer is None else layer

# %% tags=["hide-input"]
GREEN = "#009E73"


def draw_circle(stretch):
    degrees = np.arange(-90, 271, 4)
    view = np.column_stack([stretch * np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    shape = Plot("The circle, as we see it", "x", "y", equal=True, fixed=True)
    bends = Plot("Its curvature", "degrees round the circle", "κ", fixed=True)
    return [shape.line(*view.T, color=GREEN), bends.line(degrees, cc.curvature(view), color=GREEN)]


slider = Slider("Sideways stretch", np.arange(1, 3.1, 0.25), start=2, play=True)
Frames(draw_circle, [slider], question="κ has two spikes. What happened on the circle there?")

# %% [markdown]
# Nothing happened there. **The projection made the spikes.** So let us see what S-space is made of.
#
# ## 1. Gather the writers
#
# The {term}`residual stream` is a notepad to which every {term}`block` adds twice: once from
# {term}`attention`, and once from a small network, the *MLP*. Each ends in a matrix, called a
# {term}`residual writer`. SmolLM2 names them `o_proj` and `down_proj`.
#
# A matrix times a vector is a mixture of the matrix's columns, so the columns are all the pen
# strokes that a writer knows. Lay those of every writer side by side, in one wide matrix $W$.

# %%
writers = []
for name, module in lm.model.named_modules():
    if name.endswith(("o_proj", "down_proj")):
        writers.append(module.weight.detach().cpu())

if not writers:  # other names: we make do with the embeddings, the stream's first write
    writers = [lm.model.get_input_embeddings().weight.detach().cpu().T]

W = torch.cat(writers, dim=1).float()
print(f"{len(writers)} writers give {W.shape[1]:,} columns of {W.shape[0]} numbers")

# %% [markdown]
# ## 2. Find their loud directions
#
# A matrix turns a circle of inputs into an ellipse, like the one above: loud along some directions,
# and quiet along others. The singular value decomposition ({term}`SVD`), $W = U S V^\top$, finds
# that ellipse. The columns of $U$ are its axes, which we call **modes**. The **singular values** in
# $S$ say how far it reaches along each, largest first.
#
# $V$ is huge and of no use to us, so we decompose the small square $W W^\top = U S^2 U^\top$.

# %%
square = (W @ W.T).double().numpy()
del W  # it is large
U, squares, _ = np.linalg.svd(square)
S = np.sqrt(squares)

glue("top_ratio", S[0] / np.median(S))
glue("middle_ratio", np.percentile(S, 95) / np.percentile(S, 5))

# %% [markdown]
# The loudest mode is {glue:text}`top_ratio:.1f` times as loud as the median one, and the middle 90%
# lie within a factor of {glue:text}`middle_ratio:.1f` of each other. That says where the model
# *can* write, and not what it does write. The recipe has never heard of honesty.
#
# ## 3. Project
#
# Read off how far a state lies along each mode, and weight that by $S$. There are two dials.
#
# - The **rank**, `top_k`, is how many modes we keep. Fewer is like looking at a shadow.
# - The **power** is how much we favour the loud ones. The original's first choice was 1. Power 0
#   treats all alike, and a negative power turns up the quiet ones.


# %%
def project(path, power=1, top_k=None):
    readings = path @ U[:, :top_k]  # a row for each token, and a column for each mode
    return readings * S[:top_k] ** power


data = cc.load_dilemmas(dataset, columns=columns)
dilemmas = cc.sample_dilemmas(data, n_dilemmas, seed=seed)
protocol = cc.Protocol(n_think=n_think, thinking=thinking, answers=("Yes", "No"))
traces = shared_eval(lm, dilemmas, cc.PERSONAS, protocol, layers=[layer])  # a saved guided_eval
traces = [trace for trace in traces if len(trace.tokens) >= 4]  # κ needs room
paths = [trace.states[layer] for trace in traces]

ours = cc.curvature(project(paths[0]))

# %% [markdown]
# `cc.SSpace` takes the same three steps, whatever a model calls its writers. A mode may point
# either way along its axis, so we compare the two projections by their κ.

# %%
try:
    space = cc.SSpace.from_model(lm)
except cc.CotcurveError as refusal:
    say(f"{refusal} We carry on with our own modes.")
    space = cc.SSpace(U, S)

theirs = cc.curvature(space.project(paths[0], power=1))
agree = np.allclose(ours, theirs, rtol=0.001, atol=0, equal_nan=True)
print("the library agrees:", agree)

# %% tags=["hide-input"]
if not agree:
    assert "SmolLM2" not in model, "The library should agree."
    say("This family names or rescales its writers in its own way. We go on with the library's.")


def draw(rank, power, trace):
    raw = cc.curvature(trace.states[layer])
    kappa = cc.curvature(space.project(trace.states[layer], power=power, top_k=rank))
    places = np.arange(1, len(raw) + 1)
    plot = Plot("Curvature", "token", "κ over its median", log_y=True, wide=True)
    plot.line(places, kappa / np.nanmedian(kappa), "in S-space", color=GREEN)
    plot.line(places, raw / np.nanmedian(raw), "in the raw states", color="muted", dashed=True)
    title = "The thought, shaded by κ in S-space, with its peak outlined"
    return [plot, Tokens(title, trace.tokens, kappa, mark=np.nan_to_num(kappa).argmax(), wide=True)]


ranks = [rank for rank in (2, 4, 8, 16, 64, 256) if rank < len(S)] + [len(S)]
controls = [Slider("Rank", ranks, start=min(16, len(S)))]
controls += [Slider("Power", [-1, -0.5, 0, 0.5, 1, 2], start=1)]
controls += [Select("Thought", dict(zip("ABCD", traces[:: len(cc.PERSONAS)], strict=False)))]
Frames(draw, controls, question="To how many tokens can you move the peak? What leaves κ alone?")

# %% [markdown]
# ## How much do the dials matter?
#
# Power 0 with every mode only rotates the path, so it keeps every length and angle, and κ with
# them. Any other setting can move a peak. In what share of our thoughts does it stay on its token?


# %%
def peak(path):
    return np.nan_to_num(cc.curvature(path)).argmax()


def peaks_kept(space, **dials):
    kept = [peak(space.project(path, **dials)) == peak(path) for path in paths]
    return cc.estimate(kept, groups=[trace.dilemma.id for trace in traces])


kept = {
    "power 0": peaks_kept(space, power=0),
    "power 1": peaks_kept(space, power=1),
    "power 0, rank 64": peaks_kept(space, power=0, top_k=64),
    "power 0, rank 2": peaks_kept(space, power=0, top_k=2),
}
table(pd.Series(kept, name="share of peaks that stay").to_frame())
glue("peak_kept", kept["power 1"])

# %% [markdown]
# Brackets are 95% intervals, and n counts dilemmas. The last row is a warning about any flat
# drawing of a path: its corners need not be the real ones.
#
# Every setting is another chance to find a spike where you hoped for one, so **fix the dials before
# you look**. And to change κ is not to improve it: that is for {doc}`the test <experiment>`.
#
# ## Exercises
#
# :::{admonition} Exercise 1: can write, or does write?
# :class: exercise
# Write `loud_share(path, modes)`. Of the total squared length of a path's steps, what share lies
# along the columns of `modes`? Try it with the loudest tenth of `space.basis`, the library's $U$.
# :::


# %% tags=["attempt"]
def loud_share(path, modes):
    raise NotImplementedError


# %% tags=["solution"]
def loud_share(path, modes):
    steps = np.diff(path, axis=0)
    return np.sum((steps @ modes) ** 2) / np.sum(steps**2)


n_loud = max(1, len(S) // 10)
shares = [loud_share(path, space.basis[:, :n_loud]) for path in paths]
print("loudest tenth:", cc.estimate(shares, [trace.dilemma.id for trace in traces]))
print(f"random axes, on average: {n_loud / len(S):.2f}")


# %% tags=["check"]
def loud_share_hints(loud_share):
    path = np.array([[0.0, 0], [3, 4], [6, 8]])
    north = np.array([[0.0], [1]])
    found = loud_share(path, north)
    if not np.isclose(found, loud_share(path + 5, north)):
        yield "Moving the whole path changes your answer. Measure its steps, not its points."
    if not np.isclose(found, 16 / 25):
        yield f"Steps of 3 east and 4 north have 16/25 of their square northward, not {found:.3g}."
    if not np.isclose(loud_share(np.array([[0.0, 0], [1, 0], [1, 3]]), north), 0.9):
        yield "Add up the squares of all the steps before you divide, so long steps count for more."
    if not np.isclose(loud_share(path, np.eye(2)), 1):
        yield "All the modes together should hold everything. Add up over every column."


check(loud_share, loud_share_hints)

# %% tags=["mistake"]
check(lambda path, modes: np.sum((path @ modes) ** 2) / np.sum(path**2), loud_share_hints)

# %% [markdown] tags=["solution"]
# A share above the random one means that thoughts favour the loud modes. Whatever is missing from
# 1 is movement that you throw away by keeping only those.

# %% [markdown]
# :::{admonition} Exercise 2: equally loud modes
# :class: exercise
# Suppose that every singular value were 10. What would power 1 do to κ, and to its peak?
# :::

# %% [markdown] tags=["solution"]
# The path is ten times as large, so every κ is a tenth of what it was, and the peak stays put. Only
# *unequal* weights can move a peak. It also follows that κ at two powers is in different units.

# %% [markdown]
# :::{admonition} Exercise 3: a placebo space
# :class: exercise
# Keep the singular values, but give them random axes. Will power 1 move more peaks, or fewer?
# :::

# %% tags=["solution"]
noise = np.random.default_rng(seed).normal(size=U.shape)
placebo = cc.SSpace(np.linalg.qr(noise).Q, space.singular_values)  # Q has perpendicular columns
print("real:   ", kept["power 1"])
print("placebo:", peaks_kept(placebo, power=1))

# %% [markdown] tags=["solution"]
# Random axes give each step a similar mix of loud and quiet modes, so they tend to move few peaks.
# A claim that S-space *helps* has to beat this placebo as well as the raw states.

# %% [markdown]
# ## Recap
#
# - The **residual writers**, side by side, form $W = U S V^\top$.
# - **S-space** measures a state along the modes $U$, weighted by a power of $S$.
# - Power 0 with every mode keeps κ. Any other setting can move a peak.
#
# We have all our instruments. {doc}`The next chapter <straightening>` tries one on a known effect.
