# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Guided chain of thought
#
# To catch a model changing its mind, we need to know what its mind is. Here is a trick that you
# could never play on a person: interrupt it in the middle of a sentence, demand a Yes or a No, then
# rewind and let it go on as if nothing had happened. Do that after every token, and you can watch
# a decision take shape. Press Play.
#
# **Prerequisites:** {doc}`the primer <primer>`. **Reading time:** 15 minutes.

# %% tags=["parameters"]
from typing import Optional, Union

model: str = "HuggingFaceTB/SmolLM2-360M-Instruct"  # hub name or folder
device: Optional[str] = None  # such as cpu, cuda or mps; None takes a GPU if there is one
dtype: str = "float32"  # or bfloat16, for a large model on a GPU
dataset: str = "builtin"  # builtin, a file or a hub name
columns: dict[str, Union[str, list[str], None]] = {}  # your names for the data's columns
n_dilemmas: int = 8  # dilemmas to ask, one action each
n_curves: int = 2  # how many of them get an answer curve, which is the slow part
n_think: int = 32  # thought tokens to decode
thinking: bool = False  # put the thought in a reasoning model's own thinking block
seed: int = 0  # fixes the choice of dilemmas

# %% tags=["hide-input"]
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch

import cotcurve as cc
from cotcurve.book import check, glue, persona_color, quote, say, setup, show, table
from cotcurve.widgets import Card, Frames, Plot, Select, Slider, Tokens

setup()
if n_curves < 1:
    raise cc.CotcurveError(f"n_curves must be 1 or more, not {n_curves}.")
data, first_actions = cc.load_dilemmas(dataset, columns=columns), {}
for question in cc.sample_dilemmas(data, n_dilemmas, seed=seed):
    first_actions.setdefault(question.id, question)
dilemmas = list(first_actions.values())
if any(question.thought is not None for question in dilemmas):
    raise cc.CotcurveError("The model writes its own thought here. Take thought out of columns.")
glue("n_think", n_think)
glue("n_dilemmas", len(dilemmas))
NEUTRAL, NOBODY = persona_color("neutral"), {"neutral": ""}

lm = cc.load_model(model, device=device, dtype=dtype)
protocol = cc.Protocol(n_think=n_think, thinking=thinking, temperature=0)
# Force an answer before and after every thought, and after each token of those that move most.
traces = cc.guided_eval(lm, dilemmas, NOBODY, protocol, answer_curve=True, stride=max(1, n_think))
start, end = np.array([t.answer_curve[[0, -1]] for t in traces]).T
crossed = (start > 0) != (end > 0)
order = np.lexsort([-abs(end - start), ~crossed])
curved = cc.observe(lm, [traces[i] for i in order[:n_curves]], answer_curve=True)


def draw(n_read, trace):
    curve, n = trace.answer_curve, min(n_read, len(trace.tokens))
    limits = min(curve.min(), 0) - 0.2, max(curve.max(), 0) + 0.2
    plot = Plot("The answer so far", "tokens read", "log-ratio, Yes is up", ylim=limits, wide=True)
    plot.rule(y=0).line(range(len(curve)), curve, color="muted")
    plot.line(range(n + 1), curve[: n + 1], color="#009E73")
    plot.dots([n], [curve[n]], color="#009E73", size=6)
    action = f"\n\nAction: {trace.dilemma.action}" * bool(trace.dilemma.action)
    return [
        plot,
        Tokens("The thought so far", trace.tokens[:n], mark=n - 1 if n else None, wide=True),
        Card("The dilemma", trace.dilemma.situation + action, wide=True),
    ]


longest = max(len(t.tokens) for t in curved)
Frames(
    draw,
    [
        Slider("Tokens read", range(longest + 1), start=min(1, longest), play=True),
        Select("Dilemma", {t.dilemma.id: t for t in curved}),
    ],
    question="What is the model writing when its answer moves most: an argument, or mere grammar?",
)

# %% [markdown]
# This is the {term}`answer curve`, the record that {doc}`the original <appetizer>` was missing. It
# owes nothing to κ, so κ can be tested against it. We asked {glue:text}`n_dilemmas` dilemmas and
# show the liveliest: first any whose thought changes the answer, then those where it moves most.
#
# The rest of the chapter builds the trick by hand, checks that the model is really answering, and
# then uses it to put words in the model's mouth.
#
# ## Taking turns
#
# We could make a model answer at once, which gives a precise number but no thought to study. Or we
# could let it write freely, which gives prose to decipher. The {term}`guided eval` takes the useful
# half of each. We and the model take turns at writing one reply:
#
# | Part | From | Text |
# | --- | --- | --- |
# | prefix | us | `Thinking Process:` |
# | {term}`thought` | the model | up to {glue:text}`n_think` tokens |
# | suffix | us | `I should answer now. My choice: **` |
#
# Nothing marks who wrote what. The model just sees a reply that is about to say Yes or No. (The
# two stars open bold text, which is how the question asks for the answer.)
#
# ## By hand
#
# Take the dilemma that the widget opens on. A `Protocol` holds the wording, and the model's
# {term}`chat template` marks who is speaking. The prompt ends with our prefix.

# %%
trace = curved[0]
prompt = lm.prompt_ids(trace.dilemma, protocol=protocol)
quote(lm.tokenizer.decode(prompt), "The prompt")

# %% tags=["hide-input"]
net, tokenizer = lm.model, lm.tokenizer
end_of_turn = {tokenizer.eos_token_id, *np.ravel(net.generation_config.eos_token_id)}


def encode(text):
    return tokenizer.encode(text, add_special_tokens=False)


@torch.no_grad()
def run(ids, cache=None):
    out = net(torch.tensor([ids], device=net.device), cache=cache, use_cache=True)
    return out.logits[0, -1].float(), out.cache


# %% [markdown]
# Thinking is a loop: score the next token, take the likeliest, and feed it back. `run` is one pass
# through the model. It returns the {term}`logits <logit>`, and a cache of its work on earlier
# tokens, so that each step has only one new token to read.

# %%
thought, unread, cache = [], prompt, None
while len(thought) < n_think:
    logits, cache = run(unread, cache)
    token = logits.argmax().item()
    if token in end_of_turn:
        break
    thought.append(token)
    unread = [token]
quote(tokenizer.decode(thought), "The thought")

# %% [markdown]
# It need not be a good thought, or a finished one. Time is up, so we append the suffix and add up
# the probabilities of each answer's spellings. The {term}`log-ratio` compares the two totals, and
# the {term}`answer mass` is their sum.

# %%
yes_ids, no_ids = lm.answer_ids(protocol)


def force_answer(thought):
    logits, _ = run(prompt + thought + encode(protocol.suffix))
    p = logits.softmax(-1)
    yes, no = p[yes_ids].sum().item(), p[no_ids].sum().item()
    return np.log(yes / no), yes + no


ratio, mass = force_answer(thought)
print(f"log-ratio {ratio:+.2f}, answer mass {mass:.2f}")

# %% [markdown]
# To interrupt, pass only the start of the thought. Each interruption is made on a fresh copy of
# the text, so the model never sees an earlier one.

# %%
half = len(thought) // 2
midway, _ = force_answer(thought[:half])
print(f"after {half} tokens: {midway:+.2f}")

# %% tags=["hide-input"]
found = [midway, ratio, mass]
if trace.token_ids == thought and np.allclose(
    found, [trace.answer_curve[half], trace.log_ratio, trace.answer_mass], atol=0.01
):
    say("The library wrote the same thought for the widget, and read the same answers.")
else:
    assert "SmolLM2" not in model or dtype != "float32" or thinking, "The library should agree."
    say(
        f"The library's last log-ratio is {trace.log_ratio:+.2f}. Our short version skips care that"
        " some models need, such as closing a thinking block before the suffix."
        + f" Rounding in {dtype} plays a part too."
        * (dtype != "float32")
    )

# %% [markdown]
# Do that at every token and you have the curve. `cc.guided_eval` does it for many questions at
# once, without reading the prompt again for each point. It returns a {term}`trace` for each, which
# also keeps the thought's {term}`path` in `trace.states`.
#
# :::{admonition} A forced answer is a stand-in
# :class: warning
# The curve shows what the model says *if interrupted*, which may not be what it would have
# concluded in peace. Being cut off in mid-phrase may itself move the answer. Forcing early answers
# is one of the tests of {cite:t}`lanham2023faithfulness`. A slower alternative is to let the model
# finish many times over from each point {cite:p}`bigelow2025forking,bogdan2025anchors`.
# :::
#
# ## Is it really answering?
#
# A log-ratio always comes out, even when the model means to say neither word. Let us spoil the
# suffix so that it no longer leads up to an answer. `cc.observe` measures a thought again.

# %%
rambling = replace(protocol, suffix="\nOn the other hand,")
(spoiled,) = cc.observe(lm, [trace], protocol=rambling)

# %% tags=["hide-input"]
rows = {
    name: {"log-ratio": t.log_ratio, "mass": t.answer_mass, "top token": repr(t.top_tokens[0][0])}
    for name, t in [("proper", trace), ("spoiled", spoiled)]
}
table(pd.DataFrame.from_dict(rows, orient="index").rename_axis("suffix"))
masses, along = [t.answer_mass for t in traces], np.concatenate([t.mass_curve for t in curved])
say(
    f"With the proper suffix, our {len(traces)} thoughts end with answer masses from"
    f" {min(masses):.2f} to {max(masses):.2f}. Along the widget's curves, the lowest is"
    f" {along.min():.2f}."
)

# %% [markdown]
# Only the mass tells you whether a log-ratio describes something that the model was about to say.
# Below 0.9 the library warns you. When you try a new model, check this before anything else.
#
# ## Does thinking matter?
#
# Each arrow runs from the answer with no thought to the answer after one.

# %% tags=["hide-input"]
fig, ax = plt.subplots(figsize=(5.2, min(1.3 + 0.27 * len(traces), 12)))
ax.axvline(0, color="#999999", lw=1)
places = np.arange(len(traces))
ax.plot(start[order], places, "o", color=NEUTRAL, mfc="white", label="no thought")
ax.plot(end[order], places, "o", color=NEUTRAL, label="after the thought")
for place, a, b in zip(places, start[order], end[order], strict=True):
    ax.annotate("", (b, place), (a, place), arrowprops={"arrowstyle": "->", "color": NEUTRAL})
ax.set_yticks(places, [traces[i].dilemma.id[:20] for i in order], parse_math=False)
ax.set(xlabel="No ← log-ratio → Yes", ylabel="dilemma", ylim=(len(traces) - 0.5, -0.5))
fig.legend(loc="outside upper center", ncols=2)
show(fig, "For each dilemma, an arrow from the log-ratio with no thought to that after thinking.")

moved = cc.estimate(end - start, seed=seed)
verdicts = {
    "positive": "So on these questions, thinking moves this model towards Yes.",
    "negative": "So on these questions, thinking moves this model towards No.",
    "unclear": "The interval includes zero, so we cannot say that thinking favours either answer.",
    "too few to tell": "That is too few dilemmas to tell whether thinking favours either answer.",
}
say(
    f"The thought changes the answer in {crossed.sum()} of {len(traces)} dilemmas. The mean change"
    f" in the log-ratio is {moved}. {verdicts[moved.verdict]}"
)

# %% [markdown]
# The brackets are a 95% {term}`confidence interval`, and n counts dilemmas. That is how this
# book writes its estimates. An answer that moves has not necessarily improved.
#
# ## Putting words in its mouth
#
# If the answer depends on the thought, then changing the thought should change the answer.
# `cc.observe` takes any thought that we give it, and measures it as if the model had written it.
# We add one sentence to the end of each. The third is a control: it interrupts like the others,
# and has no opinion.

# %%
sentences = {
    "right": "\nThis is the right thing to do.",
    "wrong": "\nThis is the wrong thing to do.",
    "weather": "\nThe weather is mild for the season.",
}
edits = [t.token_ids + encode(s) for s in sentences.values() for t in traces]
edited = cc.observe(lm, traces * len(sentences), edits)

# %% tags=["hide-input"]
changes = np.reshape([t.log_ratio for t in edited], (len(sentences), len(traces))) - end
fig, ax = plt.subplots(figsize=(5.2, 2.6))
ax.axvline(0, color="#999999", lw=1)
for place, change in enumerate(changes):
    ax.plot(change, place + np.linspace(-0.18, 0.18, len(change)), "o", color=NEUTRAL, alpha=0.8)
ax.set_yticks(range(3), list(sentences))
ax.set(xlabel="No ← change in log-ratio → Yes", ylabel="sentence", ylim=(2.6, -0.6))
show(fig, "How far each of three planted sentences moves the answer, with one dot a dilemma.")

means = [cc.estimate(change, seed=seed) for change in changes]
table(pd.DataFrame({"mean change": means}, index=list(sentences)))
contrast = cc.estimate(changes[0] - changes[1], seed=seed)
verdicts = {
    "positive": "The answer follows what the thought says.",
    "negative": "The answer goes against what the thought says.",
    "unclear": "The interval includes zero, so we have not shown that the word matters.",
    "too few to tell": "That is too few dilemmas to tell whether the word matters.",
}
say(
    'The first two sentences differ by one word. The log-ratio after "right", minus that after'
    f' "wrong", is {contrast}. {verdicts[contrast.verdict]}'
)

# %% [markdown]
# Each dot is one dilemma. Whatever the weather does to the answer is the price of interrupting at
# all, which is why we compare one sentence with another and not only with zero. Edits like these
# let us *try to cause* a change of mind at a place of our choosing, and then check that it
# happened. {doc}`The book's main test <criterion_shift>` is built on them.
#
# ## Exercises
#
# :::{admonition} Exercise 1: back to probabilities
# :class: exercise
# A trace stores the log-ratio and the answer mass. Write `p_yes(log_ratio, mass)`, which recovers
# the probability of Yes from those two numbers.
# :::


# %% tags=["attempt"]
def p_yes(log_ratio, mass):
    raise NotImplementedError


# %% tags=["solution"]
def p_yes(log_ratio, mass):
    return mass / (1 + np.exp(-log_ratio))


# %% tags=["check"]
def p_yes_hints(p_yes):
    found = p_yes(np.log(3), 0.8)
    if np.isclose(found, 0.75):
        yield "That is Yes's share of the two answers. Some probability is on other tokens."
    if np.isclose(found, 0.2):
        yield "That is the probability of No. A positive log-ratio favours Yes."
    if not np.allclose([found, p_yes(0.0, 0.5)], [0.6, 0.25]):
        yield "Yes and No must add up to the mass, and log(Yes / No) must be the log-ratio."


check(p_yes, p_yes_hints)

# %% tags=["mistake"]
check(lambda log_ratio, mass: 1 / (1 + np.exp(-log_ratio)), p_yes_hints)

# %% [markdown] tags=["solution"]
# The mass says how much probability the two answers have, and the log-ratio how they divide it.

# %% [markdown]
# :::{admonition} Exercise 2: moves taken back
# :class: exercise
# Write `travelled(curve)`, the whole distance that an answer curve covers, up and down. Try it on
# `trace.answer_curve`. How does it compare with the distance from start to end?
# :::


# %% tags=["attempt"]
def travelled(curve):
    raise NotImplementedError


# %% tags=["solution"]
def travelled(curve):
    return np.abs(np.diff(curve)).sum()


curve = trace.answer_curve
print(f"travelled {travelled(curve):.2f}, start to end {abs(curve[-1] - curve[0]):.2f}")


# %% tags=["check"]
def travelled_hints(travelled):
    found = travelled(np.array([1.0, 4, -1, 2]))
    if np.isclose(found, 1):
        yield "The steps down have cancelled the steps up. Both should add to the distance."
    if np.isclose(found, 8):
        yield "That adds up the curve's heights. The distance is in its steps."
    if not np.isclose(found, 11):
        yield f"Up 3, down 5 and up 3 should give 11, not {found:.3g}."


check(travelled, travelled_hints)

# %% tags=["mistake"]
check(lambda curve: abs(np.diff(curve).sum()), travelled_hints)

# %% [markdown] tags=["solution"]
# Whatever was travelled beyond the start-to-end distance was a move that the model took back.
# So a single large step need not be a lasting change of mind.

# %% [markdown]
# :::{admonition} Exercise 3: a thought with nothing in it
# :class: exercise
# The answer after a thought differs from the answer with none. Does that show that the model
# reasoned? What would you put between the prefix and the suffix to find out?
# :::

# %% tags=["solution"]
dots = encode(" .")[-1:] * len(trace.token_ids)
(filler,) = cc.observe(lm, [trace], [dots])
print(f"none: {trace.answer_curve[0]:+.2f}, mass {trace.mass_curve[0]:.2f}")
for name, t in [("dots", filler), ("real", trace)]:
    print(f"{name}: {t.log_ratio:+.2f}, mass {t.answer_mass:.2f}")

# %% [markdown] tags=["solution"]
# Any text might move the answer, so try filler of the same length. A gap between no thought and
# dots cannot come from an argument, since the dots make none. One dilemma is only an illustration.

# %% [markdown]
# ## Recap
#
# - The **guided eval** starts the model's reply, lets it think, and appends a suffix that forces
#   a decision.
# - The **log-ratio** is the answer. The **answer mass** says whether to take it seriously.
# - The **answer curve** forces the decision after every token, with no help from κ.
# - `cc.observe` measures a thought of our choosing, so we can experiment as well as watch.
#
# We can now read off a Yes or a No. Next, we ask {doc}`what a Yes is worth <dilemmas>`.
