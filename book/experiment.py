# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # When a model changes its answer
#
# A toy changes its mind when we make it. Now we let a model that was trained to reason,
# SmolLM3-3B {cite:p}`huggingface2025smollm3`, do so by itself. After each sentence we ask what it
# would answer if it stopped there. Does κ spike where that answer turns?
#
# ```{glue} replay
# ```
#
# We gave it {glue:text}`n_puzzles:d` puzzles. These are its changes of mind on them, the largest
# first. Beside κ is a {term}`probe`, which we train below. Neither had a part in that choice,
# though a large turn suits the probe. One thought can show anything: in the one about Mercury, κ
# peaks right at the turn. So we must count over many.
#
# **Prerequisites:** {doc}`guided_cot` and {doc}`glass_box`. **Reading time:** 25 minutes.

# %% tags=["parameters"]
n_examples: int = 24  # the most recorded thoughts in the opening widget; 1 or more

# %% tags=["hide-input"]
from dataclasses import replace
from textwrap import shorten

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, logit
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cotcurve as cc
from cotcurve.book import check, glue, load_record, load_states, results_dir, setup, show, table
from cotcurve.study import load_study, score_rows
from cotcurve.traces import rounded
from cotcurve.widgets import Card, Explorer, Frames, Plot, Select, Slider

if n_examples < 1:
    raise cc.CotcurveError("Use n_examples 1 or more.")
setup()

# %% [markdown]
# The puzzles were for exploring. Then we fixed {doc}`a plan <reference/reasoning_plan>`, and tested
# it on CommonsenseQA 2.0 {cite:p}`talmor2021csqa2`: yes-or-no questions that people wrote to fool
# a model. The thoughts took hours, so they are
# [*recorded*](reference/study.md#the-recorded-studies), by the commands in the plan. All the
# analysis runs here.
#
# ## Find the moves
#
# The {term}`answer curve` holds the log-ratio of Yes to No after each sentence. Turn it into the
# chance of Yes. A sentence that changes that by 0.25 or more is a {term}`move`.

# %%
puzzles = cc.load_run(results_dir() / "smollm3-3b-puzzles/thoughts")
trace = puzzles[0]

asked = ~np.isnan(trace.answer_curve)  # before the first sentence, and after each
p_yes = 1 / (1 + np.exp(-trace.answer_curve[asked]))
moves = np.abs(np.diff(p_yes))

frame = cc.sentence_frame([trace])
assert np.allclose(moves, frame["move"])  # the library agrees
print(trace.dilemma.situation)
table(frame.loc[moves >= 0.25, ["text", "answer", "move"]])

# %% [markdown]
# A move may be only a wobble. A {term}`change of mind` is rarer: the model goes from 75% sure of
# one answer to 75% sure of the other, and ends there. We place it at its largest move.
#
# `cotcurve study` found both in every thought, and kept a row for each sentence. These are the
# columns that we need:
#
# | column | holds |
# | --- | --- |
# | `position`, `length` | where the sentence starts, and how long it is, in tokens |
# | `before`, `step` | the log-ratio before it, and what it adds to that |
# | `confidence` | the share of the likelier answer before it |
# | `move`, `change` | the size of its move, and whether that reaches 0.25 |
# | `change_of_mind` | whether a change of mind is placed there |
# | `token`, `last` | whether it holds a line break, and whether it ends the thought |
# | `scored` | false for a first sentence, where κ is distorted, and for one that was cut |

# %%
STUDY = "smollm3-3b"
PUZZLES = "smollm3-3b-puzzles"
KAPPA = "Frenet κ"  # a sentence's highest κ, at layer 28 of 36


def rows_of(study, which="own"):
    """The model's own sentences, or their siblings, each beside its score from every detector."""
    rows = study.tables["spans"].join(study.tables["scores"])
    return rows.query(which).reset_index(names="span")


study = load_study(results_dir() / STUDY)
thoughts = study.tables["thoughts"]
sentences = rows_of(study)
scored = sentences.query("scored")
table(scored[["position", "length", "confidence", "move", KAPPA]].head(4))

# %% [markdown]
# The {glue:text}`n_questions:d` thoughts hold {glue:text}`n_moves:d` moves and
# {glue:text}`n_changes:d` changes of mind. The model finished {glue:text}`finished:.0%` of them
# within our limit of 640 tokens, and the rest count as they stand. Its {term}`answer mass` along
# the way is {glue:text}`mass:.1%`.
#
# ## Compare like with like
#
# The {term}`AUROC` is how often a move outscores a sentence that is none, so we count the pairs.
# Guessing gets 0.5.


# %%
def auroc(scores, is_event):
    events = scores[is_event].to_numpy()
    others = scores[~is_event].to_numpy()
    gaps = events[:, None] - others[None, :]  # every event against every other sentence
    return np.mean(gaps > 0) + np.mean(gaps == 0) / 2


print(f"κ:            {auroc(scored[KAPPA], scored['change']):.2f}")
print(f"length:       {auroc(scored['length'], scored['change']):.2f}")
print(f"being unsure: {auroc(-scored['confidence'], scored['change']):.2f}")

# %% [markdown]
# Take care. An unsure model is more likely to move, and a longer sentence has more chances of a
# high peak. A detector could score well by noticing only that. So `score_rows`, from
# `cotcurve.study`, compares a move only with sentences of other thoughts that are *alike*: in the
# same narrow band of position, length and confidence. A move with no such match drops out.
# Brackets hold 95% intervals. Their n counts questions, whether they give a move or only its match.

# %%
ALIKE = ["position", "length", "confidence", "token", "last"]


def score(values, rows=sentences):
    """The AUROC of one number a sentence, for the rows that are a `change`, among alike ones."""
    scores = pd.DataFrame({"mine": values}, sentences.index)
    results = score_rows(rows.query("scored"), scores, adjust=ALIKE)
    return results.loc["mine", "across"]  # across thoughts


print("κ:", score(sentences[KAPPA]))

# %% [markdown]
# ## Train a probe
#
# κ is a fixed formula. A {term}`probe` is free to learn what a move looks like. It reads the state
# at a sentence's last token, halfway up the model, and guesses the size of that sentence's `move`.
# It also learns two targets that we will need later: the `answer`, and how `settled` that is, which
# is how far the model leans towards the answer that it will end on.

# %%
explored = rows_of(load_study(results_dir() / PUZZLES))
rows = pd.concat([sentences, explored, rows_of(study, "not own")], ignore_index=True)
PARTS = [(STUDY, "tokens"), (PUZZLES, "tokens"), (STUDY, "siblings")]  # their states, in that order

rows["answer"] = rows["before"] + rows["step"]
final_answer = rows["answer"].where(rows["own"]).groupby(rows["id"]).transform("last")
rows["settled"] = rows["answer"] * np.sign(final_answer)
targets = rows[["move", "answer", "settled"]]

# %% [markdown]
# The probe is a *ridge regression*: a weighted sum of the state's numbers, each rescaled to the
# same spread, with a penalty `alpha` on large weights. We picked it from about 40 that we tried on
# the puzzles. The recorded states are coarsely rounded, to keep them small.
#
# A probe must be tested on questions that it has never seen. So we deal the questions into five
# *folds*, with the puzzles as a sixth, and read each with a probe that was fitted to the others.
#
# Anyone who reads "so the answer is No" might guess that the answer just moved. To see how far the
# text alone goes, we also fit the probe to a small *reader*, SmolLM2-360M, which saw only the text.

# %%
fold_of = {id_: rank % 5 for rank, id_ in enumerate(study.info["ids"])}
rows["fold"] = rows["id"].map(fold_of).fillna(5)


def read(states):
    readings = pd.DataFrame(np.nan, targets.index, targets.columns)
    for fold in range(6):
        unseen = rows["fold"] == fold
        seen = rows["own"] & ~unseen
        probe = make_pipeline(StandardScaler(), Ridge(alpha=3 * states.shape[1]))
        readings.loc[unseen] = probe.fit(states[seen], targets[seen]).predict(states[unseen])
    return readings


states = np.concatenate([load_states(name, f"own {kind}") for name, kind in PARTS])
own = read(states)
reader = read(np.concatenate([load_states(name, f"reader {kind}") for name, kind in PARTS]))
rows["probe"] = own["move"]
rows["reader's probe"] = reader["move"]

sentences = rows.query("own and fold < 5")
explored = rows.query("fold == 5")
scored = sentences.query("scored")
print("the probe:", score(sentences["probe"]))

# %% [markdown]
# ## Line up the changes of mind
#
# Now we can see them all at once. Pair each change with the alike sentences that are no move. Then
# average what happens so many sentences before and after, on each side of the pairs.

# %%
banded = scored[["id", "change", "change_of_mind", KAPPA, "token", "last"]].assign(
    position=np.floor(4 * np.log2(scored["position"] + 1)),  # the bands of score_rows
    length=np.floor(2 * np.log2(scored["length"])),
    confidence=np.floor(2 * logit(scored["confidence"].clip(upper=0.9997))),
    row=scored.index,
)
calm = banded.query("not change and not change_of_mind")
pairs = banded.query("change_of_mind").merge(calm, on=ALIKE, suffixes=("", "_calm"))
pairs = pairs.query("id != id_calm").copy()
pairs["weight"] = 1 / pairs.groupby("id")["id"].transform("size")  # each change counts once


def ratio(tops, bottoms):
    """One sum over another, with its interval, from a top and a bottom for each question."""
    value = tops.sum() / bottoms.sum()
    return cc.estimate(value + (tops - value * bottoms) / bottoms.mean())


def around(values, side, k):
    """The mean of the values k sentences after the changes (side "") or their matches ("_calm")."""
    later = values.groupby(sentences["id"]).shift(-k)
    found = pairs.assign(top=pairs["weight"] * pairs[f"row{side}"].map(later)).dropna(subset="top")
    sums = found.groupby(f"id{side}")[["top", "weight"]].sum()
    return ratio(sums["top"], sums["weight"])


curves = {"answer": 100 * expit(sentences["settled"])}
for name in [KAPPA, "probe"]:  # each in its own standard deviations, so that they can be compared
    curves[name] = ((scored[name] - scored[name].mean()) / scored[name].std()).reindex(
        sentences.index
    )

# %% tags=["hide-input"]
COLORS = {"answer": "#0072B2", KAPPA: "#009E73", "probe": "#E69F00"}
GREY = "#666666"
TITLES = {"answer": "The answer swings", KAPPA: "Bend (κ) stays flat", "probe": "A probe rises"}
n_tested = pairs["id"].nunique()
LINES = {"_calm": "alike, with no turn", "": f"{n_tested} changes of mind"}

thesis, axes = plt.subplot_mosaic([["answer", "answer"], [KAPPA, "probe"]], figsize=(5.4, 4.3))
for name, ax in axes.items():
    for side, label in LINES.items():
        means = pd.DataFrame([around(curves[name], side, k) for k in range(-5, 6)], range(-5, 6))
        color = GREY if side else COLORS[name]
        ax.fill_between(means.index, means["low"], means["high"], color=color, alpha=0.2, lw=0)
        ax.plot(means["value"], "--" if side else ".-", color=color, label=label)
    ax.axvline(0, color=GREY, lw=0.8, zorder=0)
    ax.set_xticks([-4, -2, 0, 2, 4], ["−4", "−2", "turn", "+2", "+4"])
    ax.set(title=TITLES[name], xlim=(-5, 5), ylim=(0, 100) if name == "answer" else (-0.6, 2))
axes["answer"].set_ylabel("% for its\nfinal answer")
axes["answer"].legend(loc="lower right", reverse=True, handlelength=1.4, borderaxespad=0)
axes[KAPPA].set_ylabel("standard\ndeviations")
thesis.supxlabel("Sentences from the turn. Bands are 95% intervals.", fontsize=11)
show(thesis, "At a change of mind the answer swings, κ stays flat and a probe rises.", "thesis")

# %% [markdown]
# Of the {glue:text}`n_changes:d` changes, these {glue:text}`n_tested:d` have a match. The swing is
# there by definition. The question is what goes with it, and κ does the same as where nothing
# turns.


# %% mystnb={"code_prompt_show": "Show the top widget's code"} tags=["hide-input", "remove-output"]
def plot_of(title, label, values, turn, color, **axes):
    plot = Plot(title, "sentence", label, **axes).rule(x=turn, label="the turn")
    return plot.line(np.arange(len(values)) + 1, values, color=color, dots=True)


def sentence_slider(place):
    is_turn = explored.query("trace == @place")["change_of_mind"]
    return Slider("Sentence", range(1, len(is_turn) + 1), is_turn.argmax() + 1, play=True)


def draw_thought(place, k):
    thought = explored.query("trace == @place")
    turn = thought["change_of_mind"].argmax() + 1
    before, after = 100 * expit(thought[["before", "answer"]].to_numpy().T)
    kappa = thought[KAPPA].where(thought["scored"])
    said = f"“{texts[place][k - 1].strip()}”\nFrom {before[k - 1]:.0f}% Yes to {after[k - 1]:.0f}%."
    panels = [Card(puzzles[place].dilemma.situation, said, wide=True)]
    for name, title, label, values, axes in [
        ("answer", "Its answer, if we ask", "% Yes", after, {"ylim": (-5, 105), "wide": True}),
        (KAPPA, "The sentence's sharpest bend", "κ", kappa, {}),
        ("probe", "A probe, which reads the state", "move", thought["probe"], {}),
    ]:
        plot = plot_of(title, label, values, turn, COLORS[name], **axes)
        panels.append(plot.dots([k], [list(values)[k - 1]], color="ink", size=5))
    return panels


texts = cc.sentence_frame(puzzles).groupby("trace")["text"].agg(list)
largest = explored.query("change_of_mind").nlargest(n_examples, "move")["trace"]
menu = {shorten(puzzles[place].dilemma.situation, 70, placeholder="…"): place for place in largest}
question = "Each thought opens at its turn. Could you find that sentence from κ? From the probe?"
replay = Frames(draw_thought, [Select("Puzzle", menu), sentence_slider], question=question)
glue("replay", replay)
replay

# %% [markdown]
# ## Siblings
#
# The fairest control for a sentence is another that the model might have written in its place. So
# we go back to the start of a move, and sample six {term}`siblings <sibling>`. They share the
# question, the thought so far and the model's confidence. Some move the answer and some do not.
# Does a detector score the movers higher? Sampling is slow, so in every 50 questions we did this
# for 16 moves, taking changes of mind first. See them fan out at the foot of this explorer.

# %%
redrawn = cc.load_run(results_dir() / PUZZLES / "siblings")
ids = {sibling.dilemma.id for sibling in redrawn}
by_token = load_record(f"{PUZZLES}/reduced").rows.groupby("id")["κ 28"]
Explorer(
    [trace for trace in puzzles if trace.dilemma.id in ids],
    {"κ": lambda trace, layer: by_token.get_group(trace.dilemma.id)},
    siblings=redrawn,
    layers=[28],
    question="Do the siblings all go the same way? Does κ single out this sentence?",
)

# %% [markdown]
# ## The result
#
# Now every detector meets three tests: on changes of mind, on all moves, and among siblings. One
# more rival reads the *answer* from each state, and scores how far that reading steps. Finding
# nothing means little without a {term}`positive control`, so the study also enters a made-up
# detector whose true AUROC is 0.75. If the sample is too small to find even that, the
# {term}`verdict` is "untested".

# %%
read_after = expit(own["answer"])
rows["read_before"] = read_after[rows["own"]].groupby(rows["id"]).shift()
read_before = rows.groupby(["id", "position"])["read_before"].transform(
    "first"
)  # siblings share it
rows["answer probe"] = abs(read_after - read_before)

ours = rows.query("fold < 5").set_index("span")[["probe", "reader's probe", "answer probe"]]
scores = study.tables["scores"].assign(**ours)
comparisons = replace(study, tables={**study.tables, "scores": scores}).comparisons()

results = pd.DataFrame({test: found["across"] for test, found in comparisons.items()})
results["siblings"] = comparisons["siblings"]["within"]  # within each family
verdicts = pd.DataFrame({test: found["verdict"] for test, found in comparisons.items()})

# %% tags=["hide-input"]
MADE_UP = "made-up detector of 0.75"
NAMES = {KAPPA: "κ", "keywords": "“Wait”, “But”", "entropy": "entropy"}
NAMES |= {"reader's probe": "reader's probe", "probe": "own probe", MADE_UP: "made-up 0.75"}
fig, panels = plt.subplots(3, figsize=(5.2, 6.6), sharex=True)
for ax, test in zip(panels, results, strict=True):
    for row, (name, effect) in enumerate(results.loc[list(NAMES), test].items()):
        ax.plot([effect.low, effect.high], [row, row], color=COLORS.get(name, GREY))
        ax.plot(effect.value, row, "o", color=COLORS.get(name, GREY))
    ax.axvspan(0.4, 0.6, color=GREY, alpha=0.12, lw=0)
    ax.set_yticks(range(len(NAMES)), NAMES.values())
    ax.set(title=f"{test.capitalize()}: κ is {verdicts.loc[KAPPA, test]}", xlim=(0, 1.03))
    ax.invert_yaxis()
ax.set_xlabel("AUROC, with its 95% interval.\nShaded: too small to matter")
show(fig, "The AUROC of κ, four other detectors and a control, in three tests.")

# %% [markdown]
# **κ does not spike where the model's forced answer turns.** On the changes of mind that have a
# match it gets {glue:text}`kappa_changes`. *Ruled out* means that the whole interval lies between
# 0.4 and 0.6, and here that is a close call. The plan counts every pair once, so a change with many
# matches weighs more. Count every *change* once, which we did not plan, and κ gets
# {glue:text}`kappa_by_change`. That still excludes a spike. But it reaches 0.4, so a dip is open.
#
# **The probe finds moves,** at {glue:text}`probe_moves`, which falls short of our plan's aim of
# 0.9. Much of that is in the text: on the very same moves, it beats the small reader by only
# {glue:text}`gain`. {term}`Entropy` points the other way: the model is *surer* of its words where
# its answer moves.
#
# A second control uses real states. We wrote reversals into the thoughts on 40 questions. A probe
# learns from ten, and finds them in the rest with an AUROC of {glue:text}`planted_probe:.2f`.
#
# ### What does the probe find?
#
# It learnt the *size* of a move. Some moves flip the answer, and others only firm it up, as from
# 60% Yes to 90%. Can it tell them apart? And is its top sentence in a thought the change of mind?
# We did not plan these two tests.

# %%
flips = scored["change"] & (scored["before"] * scored["answer"] < 0)
firms = scored["change"] & ~flips & (scored["answer"].abs() > scored["before"].abs())
told_apart = score_rows(scored.assign(change=flips)[flips | firms], scored[["probe"]])
flip_or_firm = told_apart.loc["probe", "across"]

with_a_turn = scored[scored.groupby("id")["change_of_mind"].transform("any")]
tops = with_a_turn.groupby("id")[[KAPPA, "probe"]].idxmax()
top_is_the_turn = {name: cc.estimate(scored["change_of_mind"][tops[name]]) for name in tops}

# %% [markdown]
# **It finds a push, whether or not that turns the answer.** It tells the {glue:text}`n_flips:d`
# flips from the {glue:text}`n_firms:d` moves that firm up at {glue:text}`flip_or_firm`, which is
# chance. Its top sentence is the change of mind in {glue:text}`probe_top` of the thoughts that have
# one. κ's is in {glue:text}`kappa_top`, and a blind pick would get {glue:text}`chance_top:.1%`.
#
# ### Would κ do better some other way?
#
# The plan names these side tests, all on moves. None can change the verdicts above, and we make no
# correction for their number.

# %%
batches = sorted((results_dir() / STUDY).glob("*/reduced/rows.parquet"))
tokens = pd.concat(map(pd.read_parquet, batches), ignore_index=True).astype({"κ 28": float})
kappas = tokens.groupby(["id", "position"], sort=False)["κ 28"]
side = {
    "a sentence's mean κ": score(kappas.mean().to_numpy()),
    "without its last token": score(kappas.agg(lambda kappa: kappa[:-1].max()).to_numpy()),
    **results.loc[["sentence-pooled curvature", "κ in S-space", "the original's κ"], "moves"],
}

FAMILY = ["parent", "length", "token"]  # what siblings must share
redone = rows.query("not own and not original")
all_move = redone.groupby("parent")["change"].all()
made_by_all = sentences["span"].map(all_move)
comes_before = sentences.groupby("id")["change"].shift(-1, fill_value=False)
no_move = ~sentences["change"]
subsets = {
    "finished thoughts only": sentences[sentences["id"].isin(thoughts.query("finished")["id"])],
    "the sentence before a move": sentences.assign(change=comes_before)[no_move],
    "moves that every sibling makes": sentences[made_by_all.isin([True]) | no_move],
    "moves that some do not": sentences[made_by_all.isin([False]) | no_move],
}
among = score_rows(redone.query("length < 64"), rows[[KAPPA, "probe"]], adjust=FAMILY)["within"]
sides = {KAPPA: side, "probe": {}}
for detector, found in sides.items():
    found |= {name: score(sentences[detector], subset) for name, subset in subsets.items()}
    found["siblings, without originals"] = among[detector]
table(pd.DataFrame(sides).fillna("–"))

# %% [markdown]
# No form of κ clearly beats chance. It is a little *low* in the sentence before a move, which among
# so many tests is only a lead. Every sibling moved too in {glue:text}`all_move:.0%` of the
# resampled moves, so those did not depend on which sentence came.
#
# {term}`The original` looks for a spike *late* in a thought. We had not planned that test here. As
# a control we shuffle κ between the thoughts, keeping each value at its own token number.


# %%
def peaks_late(kappa):
    inner = kappa.to_numpy()[2:-2]  # κ is distorted at each end
    half = len(inner) // 2
    return inner[-half:].max() > inner[:half].max()


by_place = tokens["κ 28"].dropna().groupby(tokens.groupby("id").cumcount())
tokens["shuffled"] = by_place.transform(np.random.default_rng(0).permutation)
late = cc.estimate(tokens.groupby("id")["κ 28"].agg(peaks_late))
late_shuffled = cc.estimate(tokens.groupby("id")["shuffled"].agg(peaks_late))

# %% [markdown]
# **It peaks early.** Only {glue:text}`late` of the thoughts peak in their later half, and
# {glue:text}`late_shuffled:.0%` of the shuffled ones. So position is enough to explain it: early
# tokens just have more high peaks. The records cannot say why.
#
# ### Does it hold for open answers?
#
# We planned one more test, on {glue:text}`n_open:d` word problems of GSM8K
# {cite:p}`cobbe2021gsm8k`, where the model writes {term}`its own answer <open answer>` after each
# sentence. The {doc}`library's probe <reference/probe>` learnt only from Yes and No.

# %%
sums = load_study(results_dir() / "smollm3-3b-gsm8k")
shipped = load_record("smollm3-3b-gsm8k-stop/sentences").rows["detector:probe"]
with_shipped = sums.tables["scores"].assign(shipped=shipped)
on_sums = replace(sums, tables={**sums.tables, "scores": with_shipped}).comparisons()

LABELS = {KAPPA: "κ", "shipped": "the library's probe", "probe": "a probe fitted here"}
LABELS["made-up detector of 0.75"] = "made-up 0.75"
aurocs = pd.DataFrame({test: on_sums[test]["across"] for test in ["moves", "changes of mind"]})
table(aurocs.loc[list(LABELS)].rename(LABELS))

# %% [markdown]
# **κ is ruled out on moves here too.** On changes of mind it is inconclusive: they are rare, as a
# first guess is seldom confident. The library's probe finds those, but it is weak on moves until it
# is fitted anew. And κ no longer peaks early: it is late in {glue:text}`open_late` of the thoughts.
#
# ## Why not? A stride is not a bend
#
# Perhaps the answer is too small a part of the state to bend its path. So let us make it larger.
# Take the states at the ends of the sentences, and add the true log-ratio as one more coordinate.
# Scale it to carry a chosen share of an average step's squared length.

# %%
known = rows.query("own")


def in_unit_steps(points):
    steps = pd.DataFrame(points).groupby(known["id"]).diff().dropna().to_numpy()
    return points / np.sqrt(np.mean(np.sum(steps**2, axis=1)))


state = in_unit_steps(states[known.index])
answer = in_unit_steps(known[["answer"]].to_numpy())


def measure(thought, share):
    path = np.hstack([np.sqrt(1 - share) * state[thought], np.sqrt(share) * answer[thought]])
    length = np.linalg.norm(np.diff(path, axis=0, prepend=np.nan), axis=1)
    return pd.DataFrame({"step length": length, "κ": cc.curvature(path)}, thought)


turns = scored.query("change_of_mind or not change").assign(change=scored["change_of_mind"])
measured = {}
by_share = {}
for share in [0, 2, 5, 10, 20, 30, 50]:  # per cent
    found = [measure(thought, share / 100) for thought in known.groupby("id").groups.values()]
    measured[share] = pd.concat(found)
    by_share[share] = score_rows(turns, measured[share], adjust=ALIKE)["across"]
by_share = pd.DataFrame(by_share)

# %% tags=["hide-input"]
first = explored[explored["trace"] == largest.iloc[0]]
first_turn = first["change_of_mind"].argmax() + 1


def draw_share(share):
    along = []
    overall = Plot(f"All {n_tested} changes", "the answer's share, %", "AUROC", ylim=(0, 1))
    for name, color in {"step length": "#CC79A7", "κ": COLORS[KAPPA]}.items():
        values = measured[share].loc[first.index, name]
        along.append(plot_of(f"One thought: {name}", name, values, first_turn, color, fixed=True))
        now = by_share.loc[name, share]
        overall.line(by_share.columns, [e.value for e in by_share.loc[name]], name, color=color)
        overall.line([share, share], [now.low, now.high], color=color)
        overall.dots([share], [now.value], color=color, size=5)
    return [*along, overall.rule(y=0.5, label="chance")]


slider = Slider("The answer's share of a step", {f"{s}%": s for s in by_share}, play=True)
Frames(draw_share, [slider], question="Turn the answer up. Does the turn become a bend?")

# %% [markdown]
# The thought is the first in the opening widget. Its second long step only makes a sure answer
# surer, which is a long way in log-ratio. The upright bars are 95% intervals.
#
# - **As recorded, a turn is not even a long step.** Step length gets {glue:text}`length_0:.2f`.
#   Give the answer a mere 5% and it gets {glue:text}`length_5:.2f`, so what the answer adds to a
#   real step is slight.
# - **A larger answer makes a longer stride, and κ *falls*.** At half of the step, length gets
#   {glue:text}`length_50:.2f` and κ {glue:text}`kappa_50:.2f`. κ divides by the speed squared, so a
#   long step counts as a gentle bend.
#
# This is an illustration. We put the answer there ourselves, and these are rounded states of
# sentences at layer 18, where the test read every token at layer 28.
# {doc}`The next chapter <criterion_shift>` tests the idea on new states. It holds in part for
# sentences at this layer, and stays open for tokens.
#
# ## What is the probe good for?
#
# Much of a thought comes after the answer has stopped moving. Could we stop sooner? We replay three
# planned rules: stop after so many tokens; stop once a forced answer is sure enough; or stop once
# the probe's `settled` is high enough. Each pays for the answers that it forces. We add the
# reader's probe, without paying to run the reader.

# %%
FORCING = 7  # tokens that close the thought and ask for the answer
n_tokens = sentences["position"] + sentences["length"]
is_last = ~sentences["id"].duplicated(keep="last")
rules = {  # what each one watches, and how many answers it has forced
    "a fixed budget": (n_tokens, 1),
    "forced confidence": (sentences["answer"].abs(), sentences.groupby("id").cumcount() + 1),
    "the probe": (own["settled"][sentences.index], 1),
    "the reader's probe": (reader["settled"][sentences.index], 1),
}


def stop_at(threshold, signal, n_forced):
    """Each thought's cost under a rule, and whether its answer stays."""
    ends = pd.DataFrame({"cost": n_tokens + FORCING * n_forced, "kept": sentences["settled"] > 0})
    return ends[(signal >= threshold) | is_last].groupby(sentences["id"]).first()


def held_out(signal, n_forced):
    """Each fold takes the threshold that saved most in the other four, and kept 95% there."""
    tried = [stop_at(t, signal, n_forced) for t in [*np.percentile(signal, range(101)), np.inf]]
    chosen = []
    for fold in range(5):
        seen = [id_ for id_ in fold_of if fold_of[id_] != fold]
        safe = [stops for stops in tried if stops.loc[seen, "kept"].mean() >= 0.95]
        chosen.append(min(safe, key=lambda stops: stops.loc[seen, "cost"].sum()).drop(seen))
    return pd.concat(chosen).sort_index()


whole = stop_at(np.inf, n_tokens, 1)["cost"]
stopped = {name: held_out(*rule) for name, rule in rules.items()}


# %%
def percent(share, digits=0):
    return f"{share.value:z.{digits}%} [{share.low:z.{digits}%}, {share.high:z.{digits}%}]"


def outcome(stops, whole):
    saved = ratio(whole - stops["cost"], whole)
    return {
        "tokens saved": percent(saved),
        "answers unchanged": percent(cc.estimate(stops["kept"]), 1),
    }


table(pd.DataFrame({name: outcome(stops, whole) for name, stops in stopped.items()}).T)

# %% [markdown]
# **The probe beats the simple rules, and misses our aim** of 40% saved with 95% unchanged. It does
# not need the model's own state.
#
# {doc}`The library's probe <reference/probe>` came after that. It also sees the previous sentence's
# state, and it stops only once a forced answer confirms that the model is sure. We added a test of
# it to the plan, and ran that once, live, on {glue:text}`n_live:d` new questions. Later it stopped
# {glue:text}`n_open_live:d` of the word problems, and we replayed it on all of them.

# %%
live = load_record("smollm3-3b-live/thoughts")
shares = {name: percent(share) for name, share in live.checks.items()}
ways = {
    "yes or no, whole": ["–", "–", shares["right when whole"]],
    "yes or no, stopped": [shares["saved"], shares["unchanged"], shares["right when stopped"]],
    "yes or no, no thought": [
        "–",
        shares["unchanged with no thought"],
        shares["right with no thought"],
    ],
}
endings = load_record("smollm3-3b-gsm8k-stop/thoughts").rows.set_index(["kind", "id"])
for kind in ["whole", "live", "replay", "no thought"]:
    ends = endings.loc[kind]
    in_full = endings.loc["whole", "cost"][ends.index]
    found = [
        ratio(in_full - ends["cost"], in_full),
        *map(cc.estimate, [ends["unchanged"], ends["right"]]),
    ]
    ways[f"problems, {kind}"] = [percent(share) for share in found]
ways["problems, whole"][:2] = "–", "–"
ways["problems, no thought"][0] = "–"
table(pd.DataFrame(ways, ["tokens saved", "answers unchanged", "answers right"]).T)

# %% [markdown]
# **On yes or no it meets the aim,** though the interval allows a smaller saving. Read "unchanged"
# against the row with no thought: most answers never change anyway. With each prompt counted, the
# saving is {glue:text}`live_saved_with_the_prompt`. One batch, timed once, took
# {glue:text}`seconds_stopped:.0f` seconds in place of {glue:text}`seconds_whole:.0f`. On the moves
# of these thoughts it gets {glue:text}`live_moves`, just short of our aim of 0.9.
#
# **On word problems it keeps its promise, and saves less.** There the thought matters. The model
# finished {glue:text}`open_finished:.0%` of those, and each forced answer is counted as ten tokens.
#
# ## Is a forced answer its mind?
#
# Our labels rest on one phrase, `My choice: **`. So we checked some changes of mind on both sides:
# *before*, where the model was last sure of the old answer, and *after*, where it was next sure of
# the new one. We asked with a second phrase, and we also let it think on freely, twice. How often
# does it give the new answer?

# %%
replies = pd.concat(load_record(f"{STUDY}/batch-{n}/proxy").rows for n in [2, 3])
gives_new = {"before": {}, "after": {}}
for (when, way), asked in replies.groupby(["side", "kind"]):
    gives_new[when][way] = cc.estimate(asked["gives_new"], groups=asked["id"])
table(pd.DataFrame(gives_new).map(percent))

# %% [markdown]
# The plan set three conditions, and two hold: the second phrase turns too, and a free thought keeps
# the new answer. But the second phrase's answer mass is only {glue:text}`second_mass:.0%`, where we
# asked for 90%. **So the check fails, and we speak of the forced answer, not of the mind.** That
# leaves us with no good second opinion. It does not show that the turns are false.
#
# Most free thoughts from *before* reach the new answer anyway. So a forced answer is what the model
# would say now, and not where it is heading.

# %% mystnb={"code_prompt_show": "Show every detector's scores, and the checks"} tags=["hide-cell"]
table(results.fillna("–"))
table(study.checks().to_frame()[lambda checks: checks["estimate"].map(lambda e: e.n > 0)])
table(study.spaces()[["moves"]].rename(columns={"moves": "κ on moves"}))

pairs["won"] = (1 + np.sign(pairs[KAPPA] - pairs[f"{KAPPA}_calm"])) / 2
assert np.isclose(pairs["won"].mean(), results.loc[KAPPA, "changes of mind"].value)
ids = sorted({*pairs["id"], *pairs["id_calm"]})
samples = [pairs, *(pairs[(pairs["id"] != q) & (pairs["id_calm"] != q)] for q in ids)]
by_change, *left_out = (sample.groupby("id")["won"].mean().mean() for sample in samples)
error = np.sqrt((len(ids) - 1) * np.var(left_out))  # the jackknife, as in score_rows
low, high = stats.t.interval(0.95, n_tested - 1, by_change, error)

crossed = study.tables["stances"].query("kind == 'stance'")
planted = score_rows(crossed, adjust="sentence", control="supervised probe").loc["supervised probe"]
gains = score_rows(
    scored, rows[["probe", "reader's probe"]], adjust=ALIKE, baseline="reader's probe"
)
gain = gains.loc["probe", "gain"]
is_high = scored["answer"] > scored["answer"].median()
reads = score_rows(scored.assign(change=is_high), scored[["reading"]]).loc["reading", "across"]
print("A probe reads the current answer at", reads)
second = replies.query("kind == 'second phrase'")
open_late = cc.estimate(sums.tables["thoughts"]["peak_is_late"].dropna().astype(bool))
live_moves = load_record("smollm3-3b-live/sentences").checks["moves"]

# %% tags=["hide-input"]
effects = {"gain": gain, "flip_or_firm": flip_or_firm, "live_moves": live_moves}
SHORT = {"kappa": KAPPA, "probe": "probe", "reader": "reader's probe", "control": MADE_UP}
for key, name in SHORT.items():
    effects[f"{key}_changes"] = results.loc[name, "changes of mind"]
    effects[f"{key}_moves"] = results.loc[name, "moves"]
OPEN = {"kappa": KAPPA, "shipped": "shipped", "refitted": "probe", "control": MADE_UP}
effects |= {f"open_{key}": aurocs.loc[name, "moves"] for key, name in OPEN.items()}
for key, effect in effects.items():
    glue(key, f"{effect.value:.2f} [{effect.low:.2f}, {effect.high:.2f}]")
for name, share in live.checks.items():
    key = name.replace(",", "").replace(" ", "_")
    glue(f"live_{key}", shares[name])
    glue(f"live_{key}_value", share.value)
for name, seconds in live.settings["seconds"].items():
    glue(f"seconds_{name}", seconds)
for share in [0, 5, 50]:
    glue(f"length_{share}", by_share.loc["step length", share].value)
glue("kappa_50", by_share.loc["κ", 50].value)
glue("kappa_by_change", f"{by_change:.2f} [{rounded(low, 0.4)}, {high:.2f}]")
glue("planted_probe", planted["across"].value)

# %% tags=["hide-input"]
glue("n_puzzles", len(puzzles))
glue("n_questions", len(thoughts))
glue("n_moves", scored["change"].sum())
glue("n_changes", scored["change_of_mind"].sum())
glue("n_tested", n_tested)
glue("n_flips", flips.sum())
glue("n_firms", firms.sum())
glue("n_live", len(live.rows))
glue("n_open", len(endings.loc["whole"]))
glue("n_open_live", len(endings.loc["live"]))
glue("finished", thoughts["finished"].mean())
glue("mass", sentences["mass"].mean())
glue("second_mass", second["answer_mass"].mean())
glue("all_move", all_move.mean())
glue("kappa_top", percent(top_is_the_turn[KAPPA]))
glue("probe_top", percent(top_is_the_turn["probe"]))
glue("chance_top", (1 / with_a_turn.groupby("id").size()).mean())
glue("late", percent(late))
glue("late_shuffled", late_shuffled.value)
glue("open_late", percent(open_late))
glue("open_finished", sums.tables["thoughts"]["finished"].mean())
glue("open_saved", ways["problems, live"][0])
glue("open_unchanged", ways["problems, live"][1])

# %% [markdown]
# ## Limits
#
# - **One model, two kinds of question**, and one thought about each.
# - **The probe learns from forced answers**, though it then needs none. It may find sentences that
#   *state* something decisive, a moment after the model has worked it out.
# - **The reader is smaller.** A gain over it does not show that the text holds no clue.
#
# ## Exercises
#
# :::{admonition} Exercise 1: enter a detector
# :class: exercise
# Write `drift(states, ids)`: for each sentence, the distance from its state to that of its
# thought's first sentence. `states` has a row a sentence, and `ids` says whose it is. Then enter
# it, or any idea of your own, with `score`.
# :::


# %% tags=["attempt"]
def drift(states, ids):
    raise NotImplementedError


# %% tags=["solution"]
def drift(states, ids):
    firsts = pd.DataFrame(states).groupby(np.asarray(ids)).transform("first")
    return np.linalg.norm(states - firsts, axis=1)


print(score(drift(states[sentences.index], sentences["id"])))


# %% tags=["check"]
def drift_hints(drift):
    toy = np.array([[0.0, 0], [3, 4], [5, 12], [9, 12], [9, 13]])
    found = np.asarray(drift(toy, pd.Series([*"aaabb"])), float)
    if found.shape != (5,):
        yield f"Five sentences need five numbers, not an array of shape {found.shape}."
    if np.isclose(found[3], 15):
        yield "That measures from another thought's start. Start afresh at each id."
    if not np.allclose(found, [0, 5, 13, 0, 1]):
        yield f"Our five states should give 0, 5, 13, 0 and 1, not {found}."


check(drift, drift_hints)

# %% tags=["mistake"]
check(lambda states, ids: np.linalg.norm(states - states[0], axis=1), drift_hints)

# %% [markdown] tags=["solution"]
# If you try many ideas on the same sentences, the best score is partly luck. That is why we chose
# our probe on the puzzles, and only then looked at these.

# %% [markdown]
# :::{admonition} Exercise 2: a detector that knows nothing new
# :class: exercise
# Being unsure scored well with our own `auroc`. What should it get from `score`, and why?
# :::

# %% tags=["solution"]
print(score(-sentences["confidence"]))

# %% [markdown] tags=["solution"]
# Nearer 0.5. Alike sentences were about equally unsure, so little is left for it to go on. Read its
# interval, and not only its value.

# %% [markdown]
# :::{admonition} Exercise 3: three ways to find nothing
# :class: exercise
# Three studies report an AUROC of 0.50 [0.35, 0.65], 0.50 [0.43, 0.57] and 0.50 [0.49, 0.51]. Each
# has a positive control that works. What is each one's verdict? Which would you look at twice?
# :::

# %% [markdown] tags=["solution"]
# The first is inconclusive. The others are ruled out, since their intervals lie between 0.4 and
# 0.6. Look twice at the third. So narrow an interval takes a huge sample, or many ties.

# %% [markdown]
# ## Recap
#
# - Forcing an answer after each sentence shows where a reasoning model moves, with no help from κ.
# - A fair test compares a move with alike sentences, or with its own siblings.
# - κ does not spike where that answer turns. Make the answer a larger part of the state, and a turn
#   becomes a longer stride, not a sharper bend.
# - A probe on the state finds the sentences that push the answer, and can end a thought early.
#
# Those were changes of *answer*. The original asked about a change of what the model cares about,
# under a persona. That is the last test: {doc}`criterion_shift`.
