# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Can our ruler find a known effect?
#
# Before you search a beach with a metal detector, you wave it over a coin. If it stays silent
# later, you want that to be news about the beach.
#
# Our coin is {term}`straightening`. {cite:t}`hosseini2023straighten` report that a sentence's
# {term}`path` gets straighter from a trained model's first {term}`layers <layer>` to its middle
# ones, and that an untrained model does no such thing. Can we see it in the smallest GPT-2
# {cite:p}`radford2019gpt2`? Below zero means straighter.
#
# ```{glue} gpt2
# ```
#
# **Prerequisites:** the turning angle, from {doc}`frenet_serret`. **Reading time:** 15 minutes.

# %% tags=["parameters"]
from typing import Optional, Union

model: str = "HuggingFaceTB/SmolLM2-360M-Instruct"  # tested after GPT-2
device: Optional[str] = None  # such as cpu, cuda or mps; None takes a GPU if there is one
dtype: Optional[str] = None  # such as bfloat16, for a large model on a GPU; None is float32
dataset: str = "builtin"  # this page's sentences, or dilemmas (file or hub)
columns: dict[str, Union[str, list[str], None]] = {}  # your names for the data's columns
n_sentences: int = 60  # sentences to measure, at most; 2 or more
seed: int = 0  # fixes the sample and the untrained weights

# %% tags=["hide-input"]
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from transformers import AutoModelForCausalLM
from transformers.initialization import no_init_weights

import cotcurve as cc
from cotcurve.book import check, glue, results_dir, say, setup, show, table
from cotcurve.widgets import Frames, Plot, Select, Slider

setup()

# %% [markdown]
# ## Measure every layer
#
# We take the {term}`turning angle` at each token of a sentence, in every layer.

# %%
if dataset == "builtin":
    pool = (results_dir() / "example-sentences.txt").read_text("utf-8").splitlines()
else:
    stories = [row.situation.split() for row in cc.load_dilemmas(dataset, columns=columns)]
    pool = sorted({" ".join(words[:19]) for words in stories if len(words) >= 4})

rng = np.random.default_rng(seed)
sentences = [pool[i] for i in rng.permutation(len(pool))[:n_sentences]]
if len(sentences) < 2:
    raise cc.CotcurveError("This chapter needs at least 2 sentences, of 4 or more words each.")


def degrees(path):
    return np.degrees(cc.turning_angle(path))


def measure(lm, texts, ruler=degrees):
    """For each text, an array of [layers, tokens]."""
    all_states = cc.text_states(lm, texts, layers=range(lm.n_layers + 1))
    return [np.array([ruler(path) for path in states.values()]) for states in all_states]


gpt2 = cc.load_model("openai-community/gpt2", device=device)
trained = measure(gpt2, sentences)

# %% [markdown]
# A fall might come from the wiring alone, since every block mixes earlier tokens into later ones.
# So we need a control: an *untrained* copy, with the same wiring and random weights.


# %%
def untrained_copy(lm, device, dtype=None):
    torch.manual_seed(seed)
    with no_init_weights():  # or every weight would be drawn twice
        blank = AutoModelForCausalLM.from_config(lm.model.config, dtype=dtype or "float32")
    blank.init_weights()
    return cc.LanguageModel(blank.to(device), lm.tokenizer)


blank_gpt2 = untrained_copy(gpt2, gpt2.model.device)
untrained = measure(blank_gpt2, sentences)

# %% tags=["hide-input"]
GREEN = "#009E73"


def draw(i, layer):
    places = np.arange(1, trained[i].shape[1] + 1)
    plot = Plot("Along the sentence", "token", "turning angle (°)", fixed=True, wide=True)
    plot.line(places, trained[i][layer], "trained", color=GREEN, dots=True)
    return plot.line(places, untrained[i][layer], "untrained", color="muted", dashed=True)


controls = [Select("Sentence", {text: i for i, text in enumerate(sentences[:12])})]
controls += [Slider("Layer", range(gpt2.n_layers + 1), start=1, play=True)]
Frames(draw, controls, question="Play through the layers. Is any token unlike the rest?")

# %% [markdown]
# ## Beware the first token
#
# The angle at token 2 behaves like no other. The lengths of the states show why.

# %%
(lengths,) = measure(gpt2, sentences[:1], ruler=lambda path: np.linalg.norm(path, axis=1))
print("lengths halfway up:", lengths[gpt2.n_layers // 2].round())

# %% [markdown]
# The path begins with a giant leap in from far away. Training makes that leap, so the untrained
# copy cannot control for it. We leave out the angle where it lands, average the rest, and compare
# each sentence with itself at layer 1.


# %%
def means(readings):
    """An array of [sentences, layers]."""
    return np.array([np.nanmean(reading[:, 2:-1], axis=1) for reading in readings])


def change(angles):
    by_layer = means(angles)
    return by_layer - by_layer[:, 1:2]


# %% tags=["hide-input"]
def plot_changes(trained, untrained, title, name=None):
    fig, ax = plt.subplots(figsize=(5.4, 3.6))
    ax.axhline(0, color="#BBBBBB", lw=1)
    lines = [("trained", trained, GREEN, "-"), ("untrained", untrained, "#777777", "--")]
    for label, angles, color, dashes in lines:
        bands = pd.DataFrame(map(cc.estimate, change(angles).T))[1:]
        ax.plot(bands["value"], dashes, color=color, label=label)
        ax.fill_between(bands.index, bands["low"], bands["high"], color=color, alpha=0.25, lw=0)
    ax.set(title=title, xlabel="layer", ylabel="change in mean angle (°)")
    ax.locator_params(axis="x", integer=True)
    fig.legend(loc="outside lower center", ncols=2)
    show(fig, f"Change in turning angle by layer for {title}, trained and untrained.", name)


plot_changes(trained, untrained, "GPT-2", name="gpt2")
glue("n_sentences", len(sentences))

# %% [markdown]
# Bands are 95% intervals over {glue:text}`n_sentences:d` sentences. A few degrees may sound like
# little, but {doc}`a cloud and a random walk <frenet_serret>` are only 30° apart.
#
# ## How deep is the dip?
#
# The lowest of many noisy numbers is partly just lucky. So half of the sentences choose the layer,
# and the other half measure the change there, in degrees.


# %%
def dip(trained, untrained):
    half = len(trained) // 2
    choosing = change(trained[:half]).mean(axis=0)
    layer = 1 + choosing[1:].argmin()  # layer 0 comes before our starting point

    ours = change(trained[half:])[:, layer]
    control = change(untrained[half:])[:, layer]
    changes = {"trained": ours, "untrained": control, "gap": ours - control}
    return {"layer": layer} | {name: cc.estimate(values) for name, values in changes.items()}


def outcome(name, found):
    if found["trained"].verdict == "too few to tell":
        return f"There are too few sentences to tell whether {name} straightens."
    if found["trained"].verdict != "negative":  # the whole interval must lie below zero
        return f"We do not find straightening in {name}."
    if found["gap"].verdict != "negative":
        return f"Paths straighten in {name}, but we cannot credit that to training."
    return f"Paths straighten in {name}, and further than in its untrained copy."


# %% [markdown]
# We also try a chat model of another design, about which the paper makes no promise.

# %%
lm = cc.load_model(model, device=device, dtype=dtype)
own = measure(lm, sentences)

place = lm.model.device
lm.model.to_empty(device="meta")  # frees its memory for the copy
own_untrained = measure(untrained_copy(lm, place, dtype), sentences)
dips = {"GPT-2": dip(trained, untrained), "our model": dip(own, own_untrained)}

# %% tags=["hide-input"]
plot_changes(own, own_untrained, model.rstrip("/").rpartition("/")[2])
table(pd.DataFrame(dips))
for (name, found), key in zip(dips.items(), ["gpt2", "own"], strict=True):
    say(outcome(name, found))
    glue(f"{key}_outcome", outcome(name, found))
    glue(f"{key}_dip", found["trained"])
    glue(f"{key}_twin_dip", found["untrained"])

# %% [markdown]
# Here n counts the sentences that measure. Where a dashed line falls too, the design straightens
# paths by itself, and a fall alone is no sign of learning.
#
# ## Limits
#
# - This is the paper's first experiment in miniature, so compare shapes and not depths. It had
#   larger models and sentences that people wrote. Ours are model-written, with 6 to 19 words. If
#   you set `dataset`, we take the first 19 words of each situation.
# - Each line starts from its own layer 1, so the one that falls less may still be the straighter.
# - The intervals cover the choice of sentences, not the random weights. `seed` draws others.
# - Our code can see a few degrees *on average*. That does not show that a bend at one token means
#   anything, or that κ would do as well as the angle.
#
# ## Exercises
#
# :::{admonition} Exercise 1: degrees as memory
# :class: exercise
# Let each point keep a share $m$ of the last, and add noise: 0 makes a cloud, and 1 a walk. Then
# $\cos\theta = (m - 1)/2$. Write `memory_of(angle)`, the $m$ for a turning angle in degrees.
# :::


# %% tags=["attempt"]
def memory_of(angle):
    raise NotImplementedError


# %% tags=["solution"]
def memory_of(angle):
    return 1 + 2 * np.cos(np.radians(angle))


# %% tags=["check"]
def memory_hints(memory_of):
    if np.isclose(memory_of(np.pi / 2), 1):
        yield "That takes the angle in radians. It comes in degrees."
    for angle, memory in [(90, 1), (120, 0), (104.4775, 0.5)]:
        if not np.isclose(found := memory_of(angle), memory, atol=0.001):
            yield f"An angle of {angle:.1f}° should give a memory of {memory}, not {found:.3g}."


check(memory_of, memory_hints)

# %% tags=["mistake"]
check(lambda angle: 1 + 2 * np.cos(angle), memory_hints)

# %% [markdown] tags=["solution"]
# The paper suggests that on a straighter path, you can predict the next point by carrying on. But
# any angle from 120° down to 90° can come from states that merely resemble their neighbours. To get
# below that, a path must remember where it was *heading*.

# %% [markdown]
# :::{admonition} Exercise 2: word salad
# :class: exercise
# If straightening serves to predict language, what will shuffling the words do to GPT-2's dip?
# :::

# %% tags=["solution"]
half = len(sentences) // 2
salad = [" ".join(rng.permutation(text.split())) for text in sentences[half:]]
lowest = dips["GPT-2"]["layer"]  # chosen by the other half of the sentences
rise = change(measure(gpt2, salad)) - change(trained[half:])
print("shuffled minus real:", cc.estimate(rise[:, lowest]))

# %% [markdown] tags=["solution"]
# The dip should shrink, which would put this interval above zero. The untrained copy keeps the text
# and spoils the model. This control keeps the model and spoils the text.

# %% [markdown]
# :::{admonition} Exercise 3: the wrong ruler
# :class: exercise
# Every block adds to the stream, so states grow with depth. If we had measured κ in place of the
# angle, would the *untrained* GPT-2 seem to straighten?
# :::

# %% tags=["solution"]
kappas = measure(blank_gpt2, sentences, cc.curvature)
for name, by_layer in {"angle": means(untrained), "κ": means(kappas)}.items():
    print(f"{name}, last layer over layer 1: {np.mean(by_layer[:, -1] / by_layer[:, 1]):.2f}")

# %% [markdown] tags=["solution"]
# A circle twice as large has half the curvature, so κ falls in a model that has learnt nothing.

# %% [markdown]
# ## Recap
#
# - Test an instrument on a known effect first. {glue:text}`gpt2_outcome`
# - The first token can lie far from all the others, so check any result without it.
# - To compare layers, use the angle. κ also changes with the size of the path.
#
# Now for the beach. We begin with {doc}`a toy <glass_box>`, whose every change of mind we know.
