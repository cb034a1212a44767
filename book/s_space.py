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
# A hidden state is a list of hundreds of numbers, and number 17 need not mean anything by itself.
# Are there better axes? {term}`The original <the original>` uses the directions in which the
# model's weights can write most loudly, called *modes*. It measures κ in that {term}`S-space`.
#
# That is like choosing a map projection, and this one has two dials. The **rank** is how many modes
# we keep. The **power** is how much we favour the loud ones. Try them on a real thought.
#
# **Prerequisites:** {doc}`guided_cot`, κ from {doc}`the last chapter <frenet_serret>`, and matrix
# products. **Reading time:** 20 minutes.

# %% tags=["parameters"]
from typing import Optional, Union

model: str = "HuggingFaceTB/SmolLM2-360M-Instruct"  # hub name or folder
device: Optional[str] = None  # such as cpu, cuda or mps; None takes a GPU if there is one
dtype: str = "float32"  # or bfloat16, for a large model on a GPU
dataset: str = "builtin"  # builtin, a file or a hub name
columns: dict[str, Union[str, list[str], None]] = {}  # your names for the data's columns
n_dilemmas: int = 12  # dilemmas whose thoughts we project
n_think: int = 32  # thought tokens to decode; 4 or more
thinking: bool = False  # put the thought in a reasoning model's own thinking block
layer: Optional[int] = None  # layer to read; None is 80% of the depth
seed: int = 0  # fixes the sample and the random numbers

# %% tags=["hide-input"]

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import cotcurve as cc
from cotcurve.book import check, glue, say, setup, shared_eval, show, table
from cotcurve.widgets import Card, Frames, Plot, Select, Slider, Tokens

if n_think < 4:
    raise cc.CotcurveError("This chapter needs n_think of 4 or more.")
setup()
GREEN, PINK, GREY = "#009E73", "#CC79A7", "#777777"
rng = np.random.default_rng(seed)
protocol = cc.Protocol(n_think=n_think, thinking=thinking)
dilemmas = cc.sample_dilemmas(cc.load_dilemmas(dataset, columns=columns), n_dilemmas, seed=seed)
lm = cc.load_model(model, device=device, dtype=dtype)
layer = lm.default_layer if layer is None else layer

try:
    space = cc.SSpace.from_model(lm)
except cc.CotcurveError as refusal:
    say(f"{refusal} This page uses a stand-in: the token embeddings, the stream's first write.")
    embeddings = lm.model.get_input_embeddings().weight.detach().float()
    axes, squares, _ = np.linalg.svd((embeddings.T @ embeddings).cpu().double().numpy())
    space = cc.SSpace(axes, np.sqrt(squares))
spectrum, d = space.singular_values, lm.hidden_size

traces = shared_eval(lm, dilemmas, cc.PERSONAS, protocol, layers=[layer])
traces = [t for t in traces if sum(cc.curvature(t.states[layer]) > 0) >= 2]  # κ at two tokens
if not traces:
    raise cc.CotcurveError("Every thought is too short. Try other dilemmas.")
paths, ids = [t.states[layer] for t in traces], [t.dilemma.id for t in traces]
raw = [cc.curvature(path) for path in paths]


def draw(rank, power, i):
    projected = cc.curvature(space.project(paths[i], power=power, top_k=rank))
    kappa, plain = (k / np.nanmedian(k) for k in (projected, raw[i]))
    tokens, peak, gap = np.arange(1, len(kappa) + 1), np.nanargmax(kappa), abs(kappa / plain - 1)
    match = f"They differ by up to {np.nanmax(gap):.1%}."
    match = "They match exactly." if np.nanmax(gap) < 1e-6 else match
    peaks = f"The peak is at token {peak + 1}. In the raw states: {np.nanargmax(plain) + 1}."
    return [
        Plot("Curvature", "token", "κ over its median", log_y=True, wide=True)
        .line(tokens, kappa, "in S-space", color=GREEN)
        .line(tokens, plain, "raw states", color="muted", dashed=True)
        .dots([peak + 1], [kappa[peak]], "peak", color=PINK, size=6),
        Card("The two curves", f"{peaks}\n{match}"),
        Tokens("The thought, shaded by κ", traces[i].tokens, kappa, mark=peak),
    ]


titles = [(t.dilemma.action or t.dilemma.situation)[:50] for t in traces]
shown = list({name: i for i, name in enumerate(ids)}.values())[:4]
ranks = [k for k in (2, 4, 8, 16, 64, 256) if k < d] + [d]
Frames(
    draw,
    [
        Slider("Rank", ranks, start=min(16, d)),
        Slider("Power", [-1, -0.5, 0, 0.5, 1, 2], start=1),
        Select("Thought", {f"{n + 1}. {titles[i]}": i for n, i in enumerate(shown)}),
    ],
    question="To how many tokens can you move the peak? Does any setting leave κ as it was?",
)

# %% [markdown]
# The thought never changed, only our view of it. Let us build that view, to see which settings
# merely turn the map and which redraw it.
#
# ## Who holds the pen?
#
# The {term}`residual stream` is a notepad to which every {term}`block` adds. A block has two parts:
# {term}`attention`, and a small network called the *MLP*. Each ends by multiplying its result by a
# matrix, and that product goes on the notepad (in some families, after a rescaling). These matrices
# are the {term}`residual writers <residual writer>`.
#
# A matrix times a vector is a mixture of the matrix's columns, so the columns are all the pen
# strokes that a writer knows. Take a toy stream with two dimensions and two writers, and lay their
# columns side by side in one wide matrix, $W$.

# %%
attention = np.array([[1.2, -0.9], [0.9, -0.2]])
mlp = np.array([[1.0, -0.8, 0.1], [0.3, -0.9, 0.5]])

W = np.hstack([attention, mlp])
U, S, Vt = np.linalg.svd(W, full_matrices=False)

# %% tags=["hide-input"]
inputs = rng.normal(size=(5, 2500))
fig, ax = plt.subplots(figsize=(4.8, 3.6))
ax.plot(*W @ (inputs / np.linalg.norm(inputs, axis=0)), ".", color="#DDDDDD", ms=3, zorder=0)
tips = U * S * np.sign(U[1])
arrows = {"attention": (attention, GREEN), "MLP": (mlp, PINK), "modes": (tips, "#222222")}
for name, (ends, color) in arrows.items():
    ax.quiver(*0 * ends, *ends, color=color, label=name, angles="xy", scale_units="xy", scale=1)
ax.set(xlabel="dimension 1", ylabel="dimension 2", aspect="equal")
ax.legend(loc="lower right", handlelength=1)
show(fig, "Five arrows lie mostly along a diagonal. Their mixtures fill a long, tilted ellipse.")

# %% [markdown]
# Feed $W$ many inputs of length 1, and its outputs fill the grey ellipse. These writers are loud
# along the diagonal and quiet across it. The singular value decomposition ({term}`SVD`),
# $W = U S V^\top$, finds that ellipse. The columns of $U$ are its axes: the **modes**. The
# **singular values** in $S$ say how far it reaches along each, largest first.
#
# To put a state $x$ into S-space, read off how far it lies along each of the first $k$ modes, and
# weight each reading by a power of its singular value:
#
# $$
# z_i = (x \cdot u_i)\, s_i^{\,\text{power}}, \qquad i = 1, \dots, k.
# $$
#
# There are the two dials, with $k$ the rank. Power 1, the original's first choice, turns up the
# loud modes. Power 0 treats all alike, and a negative power turns up the quiet ones.

# %%
x = np.array([1.0, 2.0])
toy = cc.SSpace(basis=U, singular_values=S)
print("by hand:", (x @ U) * S)
print("library:", toy.project(x, power=1))

# %% [markdown]
# ## What a projection does to a bend
#
# A circle of radius 1 has κ = 1 all the way round. View it through our toy S-space.

# %% tags=["hide-input"]
angles = np.linspace(0, 2 * np.pi, 200)
circle = np.column_stack([np.cos(angles), np.sin(angles)])
fig, (top, bottom) = plt.subplots(2, figsize=(4.8, 4.8), height_ratios=[4, 3])
for power, color, style in [(0, GREY, "--"), (1, GREEN, "-"), (-0.5, PINK, "-.")]:
    view = toy.project(circle, power=power)
    top.plot(*view.T, color=color, ls=style, label=f"power {power}")
    bottom.plot(np.degrees(angles), cc.curvature(view), color=color, ls=style)
top.set(xlabel="mode 1", ylabel="mode 2", aspect="equal")
bottom.set(xlabel="way round the circle (degrees)", ylabel="κ", xticks=range(0, 361, 90))
fig.legend(loc="outside upper center", ncols=3, columnspacing=1, handlelength=1.6)
show(fig, "Power 0 leaves a circle with constant κ. Other powers make ellipses with two κ peaks.")

# %% [markdown]
# At power 0 the circle has only been turned or mirrored, and κ has not noticed. At the other powers
# it is an ellipse. **Nothing happened on the path at those spikes. The projection made them.**
#
# Lowering the rank is like looking at a shadow. A spring seen from the end is a circle, and from
# the side it is a wave with sharp crests. But no setting can put a bend in a straight line.
#
# ## The spectrum
#
# Now for a real model. `cc.SSpace.from_model(lm)` gathers both writers of every block (in SmolLM2's
# code, `o_proj` and `down_proj`). Their singular values are the *spectrum*. It comes from the
# weights alone, so it says what the model *can* write, not what it does.

# %% tags=["hide-input"]
fig, ax = plt.subplots(figsize=(5.2, 2.8))
ax.plot(np.arange(1, d + 1), spectrum, ".-", color=GREEN, lw=1)
ax.set(xlabel="mode", ylabel="singular value", ylim=(0, None))
show(fig, "The model's singular values, from the loudest mode to the quietest.")
quiet, middle, loud = np.percentile(spectrum, [5, 50, 95])
say(
    f"The first of the {d} modes is {spectrum[0] / middle:.1f} times as loud as the median one. "
    f"The middle 90% lie within a factor of {loud / quiet:.1f} of each other. "
    + (
        "So this spectrum is nearly flat: power 1 stretches most modes about equally."
        if loud / quiet < 2
        else "So this spectrum is far from flat, and the power has plenty to work on."
    )
)

# %% [markdown]
# ### What do the modes say?
#
# Pretend that a mode is a final state, and ask which tokens it makes likeliest. This trick is the
# {term}`logit lens`. We look down both ends of each axis, and of two random directions.


# %% tags=["hide-input"]
def likeliest(direction):
    best = np.argsort(-lm.lens(direction)[: len(lm.tokenizer)])[:3]
    return ", ".join(repr(lm.tokenizer.decode([i])) for i in best)


directions = {f"mode {i}": space.basis[:, i - 1] for i in (1, 2, 3, d)}
directions |= {f"random {i}": rng.normal(size=d) for i in (1, 2)}
ends = {name: [likeliest(v), likeliest(-v)] for name, v in directions.items()}
table(pd.DataFrame(ends, index=["one end", "the other"]).T)

# %% [markdown]
# Cover the left column and try to pick out the random rows. People can find a theme in any three
# words, so a mode is interesting only if it is plainly tidier than those. The lens is also brittle
# {cite:p}`belrose2023lens`: a mode that reads as nonsense may be a message for a later block.
# Nothing in the recipe has heard of honesty.
#
# ## On real thoughts
#
# Start with the settings that should change nothing: power 0 with every mode, and `align_signs`, a
# habit of the original's that flips each coordinate so that its largest swing is positive.


# %%
def kappas(space, **setting):
    return [cc.curvature(space.project(path, **setting)) for path in paths]


turned = raw, kappas(space, power=0)
flipped = kappas(space), kappas(space, align_signs=True)
for before, after in (turned, flipped):
    assert np.allclose(np.hstack(before), np.hstack(after), atol=0, equal_nan=True)

# %% [markdown]
# Both keep every length and angle, so they keep κ. The flips are not harmless, though. Each path
# gets its own, so two paths can no longer be compared. The library leaves them off.
#
# Now the dials that can matter. For each thought, do the tokens keep their order from least to most
# bent (Spearman's correlation, which is 1 if they do)? And does the peak stay on the same token?


# %% tags=["hide-input"]
def compare(projected):
    both = list(zip(map(pd.Series, raw), map(pd.Series, projected), strict=True))
    order = cc.estimate([a.corr(b, "spearman") for a, b in both], ids, bounds=(-1, 1))
    peak = cc.estimate([a.idxmax() == b.idxmax() for a, b in both], ids)
    return {"same order": order, "same peak": peak}


results = {f"power {p}": compare(kappas(space, power=p)) for p in (1, -0.5)}
results |= {f"rank {k}": compare(kappas(space, power=0, top_k=k)) for k in (64, 8, 2) if k <= d}
table(pd.DataFrame(results).T)
strong, flat = results["power 1"]["same peak"], results["rank 2"]["same peak"]
say(
    f"Each row turns one dial, starting from power 0 and every mode. Entries are means over "
    f"{len(traces)} thoughts at layer {layer}, with 95% intervals over n dilemmas. At power 1 the "
    f"peak stays put in {strong.value:.0%} of thoughts. With two modes, as in a flat drawing of "
    f"the path, it stays put in {flat.value:.0%}."
    + " That is too few dilemmas to go by."
    * (flat.verdict == "too few to tell")
)
glue("peak_kept", strong)

# %% [markdown]
# Every setting is another chance to find a spike where you hoped for one, so **fix the dials before
# you look**. And to change κ is not to improve it. Whether S-space helps to spot a change of mind
# is a question for {doc}`the experiment <experiment>`.
#
# ## Exercises
#
# :::{admonition} Exercise 1: can write, or does write?
# :class: exercise
# Write `loud_share(path, modes)`. Of the total squared length of a path's steps, what share lies
# along the columns of `modes`? Try it on `paths`, with the loudest tenth of `space.basis`.
# :::


# %% tags=["attempt"]
def loud_share(path, modes):
    raise NotImplementedError


# %% tags=["solution"]
def loud_share(path, modes):
    steps = np.diff(path, axis=0)
    return np.sum((steps @ modes) ** 2) / np.sum(steps**2)


tenth = space.basis[:, : max(1, d // 10)]
print("loudest tenth:", cc.estimate([loud_share(p, tenth) for p in paths], ids, bounds=(0, 1)))
print(f"random axes, on average: {tenth.shape[1] / d:.2f}")


# %% tags=["check"]
def loud_share_hints(loud_share):
    path, north = np.array([[0.0, 0], [3, 4], [6, 8]]), np.array([[0.0], [1]])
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
# :::{admonition} Exercise 2: a flat spectrum
# :class: exercise
# Suppose that every singular value were 10. What would power 1 do to κ, and to its peak?
# :::

# %% [markdown] tags=["solution"]
# The path is ten times as large, so every κ is a tenth of what it was, and the peak stays put. Only
# *unequal* weights can move a peak. It also follows that κ at two powers is in different units.

# %% [markdown]
# :::{admonition} Exercise 3: a placebo space
# :class: exercise
# Keep the model's spectrum, but give it random axes. Will power 1 change κ more than it does with
# the real modes, or less?
# :::

# %% tags=["solution"]
placebo = cc.SSpace(np.linalg.qr(rng.normal(size=(d, d))).Q, spectrum)
table(pd.DataFrame({"real": results["power 1"], "placebo": compare(kappas(placebo))}).T)

# %% [markdown] tags=["solution"]
# The lower a row's numbers, the more that space changes κ. Random axes give each step a similar mix
# of loud and quiet modes, so they tend to act like a flat spectrum. A claim that S-space *helps*
# has to beat this placebo as well as the raw states.

# %% [markdown]
# ## Recap
#
# - The **residual writers** are the last matrices of attention and of the MLP. Side by side they
#   form $W = U S V^\top$.
# - **S-space** measures a state along the modes $U$, weighted by a power of the spectrum $S$.
# - Power 0 with every mode only turns or mirrors a path, and keeps κ. Other powers stretch it, and
#   fewer modes take its shadow. Both can move a peak: at power 1, the share of peaks that stayed
#   put was {glue:text}`peak_kept`.
#
# We have all our instruments. In {doc}`the next chapter <straightening>` we check them on an effect
# that is already known.
