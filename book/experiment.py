# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # In a reasoning model's own thoughts
#
# So far we wrote the changes of mind. Now we let a model that was trained to reason,
# SmolLM3-3B {cite:p}`huggingface2025smollm3`, have its own. After each sentence we ask what it
# would answer if it stopped there. Does κ spike where that answer turns?
#
# **Prerequisites:** {doc}`guided_cot` and {doc}`criterion_shift`. **Reading time:** 25 minutes.

# %% tags=["parameters"]
n_examples: int = 3  # recorded thoughts in the opening widget; 1 or more

# %% tags=["hide-input"]
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cotcurve as cc
from cotcurve.book import check, glue, load_states, quote, results_dir, say, setup, show, table
from cotcurve.study import load_study, score_rows
from cotcurve.widgets import Card, Frames, Plot, Select, Slider

if n_examples < 1:
    raise cc.CotcurveError("Use n_examples 1 or more.")
setup()
GREEN, AMBER, GREY = "#009E73", "#E69F00", "#555555"
KAPPA = "detector:Frenet κ"
RECORDS = ["smollm3-3b", "smollm3-3b-puzzles"]
tested, puzzle_rows = (load_study(results_dir() / name).tables["tokens"] for name in RECORDS)
puzzles = cc.load_run(results_dir() / "smollm3-3b-puzzles/thoughts")

outcomes = cc.to_frame(puzzles)
outcomes["changes"] = puzzle_rows.groupby("trace")["change_of_mind"].any()
corrected = outcomes.query("finished and changes and right_after and not right_before")
shortest = corrected.nsmallest(n_examples, "n_tokens")
examples = {row.situation[:60]: row.Index for row in shortest.itertuples()}
n_sentences = puzzle_rows.groupby("id").size()[shortest["id"]].max()

# The probe that this chapter builds, fitted to every question but those on show.
rows = pd.concat([tested, puzzle_rows])
states = np.concatenate([load_states(name, "own tokens") for name in RECORDS])
hidden = rows["id"].isin(shortest["id"]).to_numpy()
probe = make_pipeline(StandardScaler(), Ridge(alpha=3 * states.shape[1]))
probe.fit(states[~hidden], rows["move"][~hidden])
on_show = rows[hidden].assign(probe=probe.predict(states[hidden]), kappa=lambda r: r[KAPPA])


def draw(k, place):
    """A puzzle's thought after k sentences."""
    trace = puzzles[place]
    whole = on_show.query("trace == @place")
    k = min(k, len(whole))
    turn = 1 + whole["change_of_mind"].argmax()
    yes = 100 * expit(trace.answer_curve[~np.isnan(trace.answer_curve)])

    plots = []
    for title, label, values, color in [
        ("Its answer, if we ask now", "% Yes", yes, "ink"),
        ("κ: the sentence's sharpest bend", "κ", np.r_[np.nan, whole["kappa"]], GREEN),
        ("A probe, which reads the state", "move", np.r_[np.nan, whole["probe"]], AMBER),
    ]:
        is_answer = values is yes
        limits = (0, 100) if is_answer else (min(0, np.nanmin(values)), 1.1 * np.nanmax(values))
        plot = Plot(title, "sentence", label, xlim=(0, len(whole)), ylim=limits, wide=is_answer)
        if k >= turn:  # the rest can no longer spoil it
            plot.rule(x=turn).line(range(len(values)), values, color="muted", dashed=True)
        plots.append(plot.line(range(k + 1), values[: k + 1], color=color, dots=True))
    text = "".join(trace.tokens[cc.sentences(trace)[k - 1]]).strip()
    said = f"“{text}”\n{yes[k - 1]:.0f}% Yes before this sentence, and {yes[k]:.0f}% after."
    return [Card(trace.dilemma.situation, said, wide=True), *plots]


def replay(start, question):
    slider = Slider("Sentence", range(1, n_sentences + 1), start, play=True)
    return Frames(draw, [slider, Select("Puzzle", examples)], question=question)


glue("n_puzzles", len(puzzles))
first_turn = 1 + on_show.loc[on_show["id"] == shortest["id"].iloc[0], "change_of_mind"].argmax()
glue("opening", replay(first_turn, "Its answer has just turned. Did κ spike? Did the probe?"))
replay(1, "It starts out wrong. Press Play: what gives the turn away?")

# %% [markdown]
# We gave it {glue:text}`n_puzzles:d` puzzles, and show the shortest finished thoughts that went
# from a wrong answer to the right one. Neither κ nor the probe had a part in that choice.
# One thought can show anything, so we must count over many.
#
# The puzzles were for exploring. Then we fixed {doc}`a plan <reference/reasoning_plan>`, and tested
# it on CommonsenseQA 2.0 {cite:p}`talmor2021csqa2`: yes-or-no questions that people wrote to fool
# a model. The thoughts took hours, so they are *recorded*. All the analysis runs here.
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
quote(trace.dilemma.situation)
table(frame.loc[moves >= 0.25, ["text", "answer", "move"]])

# %% [markdown]
# A move may be only a wobble. A {term}`change of mind` is rarer: the model goes from 75% sure of
# one answer to 75% sure of the other, and ends there. We place it at its largest move.
#
# `cotcurve study` found both in every thought, and kept a row for each sentence.

# %%
study = load_study(results_dir() / "smollm3-3b")
sentences = study.tables["tokens"]
table(sentences[["position", "length", "confidence", "move", "detector:Frenet κ"]].head(4))

# %% tags=["hide-input"]
PLANNED = 400
thoughts = study.tables["traces"]
scored = sentences.query("scored")
glue("n_questions", len(thoughts))
glue("n_sentences", len(scored))
glue("n_moves", int(scored["change"].sum()))
glue("n_changes", int(scored["change_of_mind"].sum()))
glue("finished", thoughts["finished"].mean())
glue("mass", sentences["mass"].mean())
progress = f"All {PLANNED} planned questions are in."
if len(thoughts) < PLANNED:
    progress = f"So far {len(thoughts)} of the {PLANNED} planned questions are in."
glue("progress", progress)

# %% [markdown]
# {glue:text}`progress` Their thoughts hold {glue:text}`n_sentences:,` sentences, with
# {glue:text}`n_moves:d` moves and {glue:text}`n_changes:d` changes of mind. The model finished
# {glue:text}`finished:.0%` of them in the room that we gave it, and its {term}`answer mass` along
# the way is {glue:text}`mass:.2f`.
#
# ## Compare like with like
#
# A sentence's score is its highest κ. The {term}`AUROC` is how often a move outscores a sentence
# that is none, so we count the pairs.


# %%
def auroc(scores, is_event):
    events = scores[is_event].to_numpy()
    others = scores[~is_event].to_numpy()
    gaps = events[:, None] - others[None, :]  # every event against every other sentence
    return np.mean(gaps > 0) + np.mean(gaps == 0) / 2


scored = sentences.query("scored")
is_move = scored["move"] >= 0.25
print(f"κ:            {auroc(scored['detector:Frenet κ'], is_move):.2f}")
print(f"length:       {auroc(scored['length'], is_move):.2f}")
print(f"being unsure: {auroc(-scored['confidence'], is_move):.2f}")

# %% [markdown]
# Take care. An unsure model is more likely to move, and a longer sentence has more chances of a
# high peak. A detector could score well by noticing only that. So the library compares a move only
# with sentences that are *alike*, in other thoughts, and adds a 95% interval over n questions.

# %%
ALIKE = ["position", "length", "confidence", "token", "last"]  # the last two: how it ends


def score(values):
    """The AUROC for moves of one number a sentence, among alike sentences."""
    rows = sentences[["id", "change", "scored", *ALIKE]].copy()
    rows["detector:mine"] = values
    return score_rows(rows.query("scored"), adjust=ALIKE).loc["mine", "across"]


print("κ:", score(sentences["detector:Frenet κ"]))

# %% [markdown]
# ## Train a probe
#
# κ is a fixed formula. A {term}`probe` is free to learn what a move looks like. Ours is a ridge
# regression from the state at a sentence's last token, halfway up the model, to the size of that
# sentence's move. The same fit serves two more targets, which we will need later.

# %%
explored = load_study(results_dir() / "smollm3-3b-puzzles").tables["tokens"]
known = pd.concat([sentences, explored], ignore_index=True)

log_ratio = known["before"] + known["step"]
final_answer = np.sign(log_ratio.groupby(known["id"]).transform("last"))
targets = pd.DataFrame({"move": known["move"], "answer": log_ratio})
targets["settled"] = log_ratio * final_answer

# %% [markdown]
# A probe must be tested on questions that it has never seen. So we deal the questions into five
# *folds*, and read each with a probe that was fitted to the other four and to the puzzles.

# %%
fold_of = {id_: rank % 5 for rank, id_ in enumerate(study.info["ids"])}


def fit_probes(states):
    probes = []
    for fold in range(5):
        seen = known["id"].map(fold_of) != fold
        probe = make_pipeline(StandardScaler(), Ridge(alpha=3 * states.shape[1]))
        probes.append(probe.fit(states[seen], targets[seen]))
    return probes


def read(probes, states, ids):
    readings = pd.DataFrame(np.nan, ids.index, targets.columns)
    for fold, probe in enumerate(probes):
        unseen = ids.map(fold_of) == fold
        readings.loc[unseen] = probe.predict(states)[unseen]
    return readings


# %% [markdown]
# Anyone who reads "so the answer is No" might guess that the answer just moved. To see what the
# model's own states add, we fit the same probe to a small *reader*, SmolLM2-360M, which was only
# shown the text.

# %%
probes = {}
readings = {}
for whose in ["own", "reader"]:
    states = load_states("smollm3-3b", f"{whose} tokens")
    puzzle_states = load_states("smollm3-3b-puzzles", f"{whose} tokens")
    probes[whose] = fit_probes(np.concatenate([states, puzzle_states]))
    readings[whose] = read(probes[whose], states, sentences["id"])
    print(f"{whose}: {score(readings[whose]['move'])}")

# %% [markdown]
# ## Siblings
#
# The fairest control for a sentence is another that the model might have written in its place. So
# we go back to the start of a move, and sample six {term}`siblings <sibling>`. They share the
# question, the thought so far and the model's confidence. Here is the first puzzle's family in
# which some moved the answer and some did not, with the original first.

# %% tags=["hide-input"]
families = load_study(results_dir() / "smollm3-3b-puzzles").tables["siblings"]
redrawn = cc.load_run(results_dir() / "smollm3-3b-puzzles/siblings")
is_mixed = families.groupby("group")["change"].nunique() == 2
family = families[families["group"] == is_mixed.idxmax()]
start = family["position"].iloc[0]
(parent,) = (t for t in puzzles if t.dilemma.id == family["id"].iloc[0])
written = [parent.tokens[start:], *(t.tokens for t in redrawn if t.dilemma == parent.dilemma)]
lengths = zip(filter(None, written), family["length"], strict=True)
quote(parent.dilemma.situation, f"So far: {expit(family['before'].iloc[0]):.0%} Yes")
fan = {
    "the next sentence": ["".join(tokens[:length]).strip() for tokens, length in lengths],
    "% Yes": 100 * expit(family["before"] + family["step"]),
}
table(pd.DataFrame(fan), digits=0)

# %% [markdown]
# ## The result
#
# Now every detector meets all three tests. Finding nothing means little without a
# {term}`positive control`, so we also enter a made-up detector whose true AUROC is 0.75. If the
# sample is too small to find even that, the {term}`verdict` is "untested".

# %% tags=["hide-input"]
siblings = study.tables["siblings"]
sibling_readings = {}
for whose, name in {"own": "move probe", "reader": "reader's probe"}.items():
    states = load_states("smollm3-3b", f"{whose} siblings")
    sibling_readings[whose] = read(probes[whose], states, siblings["id"])
    sentences[f"detector:{name}"] = readings[whose]["move"]
    siblings[f"detector:{name}"] = sibling_readings[whose]["move"]

read_yes = expit(readings["own"]["answer"])
read_before = read_yes.groupby(sentences["id"]).shift()
sentences["detector:answer probe"] = (read_yes - read_before).abs()
PLACE = ["id", "position"]
shared = siblings[PLACE].merge(sentences[PLACE].assign(yes=read_before), "left")["yes"]
siblings["detector:answer probe"] = (expit(sibling_readings["own"]["answer"]) - shared).abs()

batches = sorted((results_dir() / "smollm3-3b").glob("*/reduced/rows.parquet"))
tokens = pd.concat(map(pd.read_parquet, batches), ignore_index=True)
kappas = tokens["κ 28"].astype(float).groupby([tokens["id"], tokens["position"]], sort=False)
sentences["detector:mean κ"] = kappas.mean().to_numpy()
sentences["detector:κ without the last token"] = kappas.agg(lambda k: k[:-1].max()).to_numpy()

study = replace(study, tables={**study.tables, "tokens": sentences, "siblings": siblings})
comparisons = study.comparisons()
results = pd.DataFrame({name: scores["across"] for name, scores in comparisons.items()})
results["siblings"] = comparisons["siblings"]["within"]
verdicts = pd.DataFrame({name: scores["verdict"] for name, scores in comparisons.items()})

MADE_UP = "made-up detector of 0.75"
NAMES = {"Frenet κ": "κ", "keywords": "“Wait”, “But”", "entropy": "entropy"}
NAMES |= {"reader's probe": "reader's probe", "move probe": "own probe", MADE_UP: "made-up 0.75"}
TITLES = ["Changes of mind", "All moves", "Moves, among siblings"]
fig, panels = plt.subplots(3, figsize=(5.2, 6.6), sharex=True)
for ax, test, title in zip(panels, comparisons, TITLES, strict=True):
    for row, name in enumerate(NAMES):
        effect = results.loc[name, test]
        color = {"Frenet κ": GREEN, "move probe": AMBER}.get(name, GREY)
        ax.plot([effect.low, effect.high], [row, row], color=color)
        ax.plot(effect.value, row, "s" if name == MADE_UP else "o", color=color)
    ax.axvspan(0.4, 0.6, color=GREY, alpha=0.12, lw=0)
    ax.axvline(0.5, color=GREY, lw=1, ls="--")
    ax.set_yticks(range(len(NAMES)), NAMES.values())
    ax.set(title=title, xlim=(0, 1.03), ylim=(len(NAMES) - 0.4, -0.6))
ax.set_xlabel("AUROC, with its 95% interval.\nShaded: too small to matter")
show(fig, "The AUROC of κ, four other detectors and a control, in three tests.", name="answer")

# %% tags=["hide-input"]
for test, key in zip(comparisons, ["changes", "moves", "siblings"], strict=True):
    for name, short in {"Frenet κ": "kappa", "move probe": "probe", MADE_UP: "control"}.items():
        glue(f"{short}_{key}", results.loc[name, test])
        glue(f"{short}_{key}_verdict", verdicts.loc[name, test])
glue("reader_moves", results.loc["reader's probe", "moves"])
glue("answer_moves", results.loc["answer probe", "moves"])

scored = sentences.query("scored")
gain = score_rows(scored, adjust=ALIKE, baseline="reader's probe").loc["move probe", "gain"]
glue("gain", gain)
glue("gain_says", "clearly" if gain.verdict == "positive" else "not clearly")
glue("aim_says", "reaches" if results.loc["move probe", "moves"].value >= 0.9 else "falls short of")

SAYS = {
    "supported": "κ spikes where the model changes its mind.",
    "reversed": "κ does not spike where the model changes its mind. It dips.",
    "ruled out": "κ does not mark where the model changes its mind.",
}
verdict = verdicts.loc["Frenet κ", "changes of mind"]
says = SAYS.get(verdict, "Whether κ marks a change of mind is still open.")
if verdict == "inconclusive" and results.loc["Frenet κ", "changes of mind"].high < 0.6:
    says = "κ does not spike where the model changes its mind, though it may dip a little."
glue("kappa_says", says)
works = verdicts.loc["move probe", "moves"] == "supported"
glue("probe_says", "finds where the answer moves" if works else "is the best candidate so far")

# %% [markdown]
# **{glue:text}`kappa_says`**
#
# | test | κ | verdict |
# | --- | --- | --- |
# | changes of mind | {glue:text}`kappa_changes` | {glue:text}`kappa_changes_verdict` |
# | all moves | {glue:text}`kappa_moves` | {glue:text}`kappa_moves_verdict` |
# | among siblings | {glue:text}`kappa_siblings` | {glue:text}`kappa_siblings_verdict` |
#
# **The probe** gets {glue:text}`probe_moves` on moves, which {glue:text}`aim_says` the 0.9 that we
# aimed for, and {glue:text}`probe_changes` on changes of mind. The reader gets
# {glue:text}`reader_moves` on moves, so the model's own states are {glue:text}`gain_says` better:
# the gain is {glue:text}`gain`. We could instead read the *answer* from each state, and watch that
# reading step. That gets {glue:text}`answer_moves`.
#
# ### Would κ do better some other way?
#
# The plan names these side tests, all on moves. None of them can change the verdicts above.

# %% tags=["hide-input"]
by_siblings = siblings.query("not original").groupby(PLACE)["change"].all()
is_settled = sentences.set_index(PLACE).index.map(by_siblings)
comes_before = sentences.groupby("id")["change"].shift(-1, fill_value=False)
finished_ids = thoughts.query("finished")["id"]
subsets = {
    "finished thoughts only": sentences[sentences["id"].isin(finished_ids)],
    "the sentence before a move": sentences.assign(change=comes_before)[~sentences["change"]],
    "moves that every sibling makes": sentences[is_settled.isin([True]) | ~sentences["change"]],
    "moves that some do not": sentences[is_settled.isin([False]) | ~sentences["change"]],
}
VARIANTS = ["mean κ", "κ without the last token", "sentence-pooled curvature", "κ in S-space"]
side = {name: [results.loc[name, "moves"], "–"] for name in [*VARIANTS, "the original's κ"]}
BOTH = ["Frenet κ", "move probe"]
for name, rows in subsets.items():
    side[name] = list(score_rows(rows.query("scored"), adjust=ALIKE)["across"][BOTH])
rows = siblings.query("not original and length < 64")
alike = ["group", "length", "line_break"]
side["siblings, without originals"] = list(score_rows(rows, adjust=alike)["within"][BOTH])
table(pd.DataFrame(side, ["κ", "own probe"]).T)
say(
    f"In {by_siblings.sum()} of {len(by_siblings)} resampled moves, every sibling moved too. Those"
    " were settled before the sentence began, and have no sibling as a control."
)

# %% mystnb={"code_prompt_show": "Show every score and check, and the commands"} tags=["hide-cell"]
table(results.fillna("–"))
table(study.checks().to_frame()[lambda checks: checks["estimate"].map(lambda e: e.n > 0)])
table(study.spaces()[["natural"]].rename(columns={"natural": "κ on moves"}))
for batch, command in zip(study.info["batches"], study.info["command"].split("\n"), strict=True):
    quote(command, f"Begun at {batch['started']}, at commit {batch['commit'][:7]}")

# %% [markdown]
# ## What is it good for?
#
# Much of a thought comes after the answer has stopped moving. Could we stop sooner? We replay three
# rules: stop after so many tokens; stop once a forced answer is sure enough; or stop once the probe
# for the target `settled` is high enough. Each forced answer costs the tokens of its phrase.

# %%
FORCING = 7  # tokens that close the thought and ask for the answer
ends = sentences[["id"]].copy()
ends["tokens"] = sentences["position"] + sentences["length"]
ends["unchanged"] = targets["settled"] > 0
ends["is_last"] = ~ends["id"].duplicated(keep="last")
n_so_far = ends.groupby("id").cumcount() + 1

rules = {  # what each one watches, and how many answers it has forced
    "a fixed budget": (ends["tokens"], 1),
    "forced confidence": (targets["answer"][ends.index].abs(), n_so_far),
    "the probe": (readings["own"]["settled"], 1),
}


def stop_at(threshold, signal, n_forced):
    """Each thought's cost under a rule, and whether its answer stays."""
    costs = ends.assign(cost=ends["tokens"] + FORCING * n_forced)
    stops = costs[(signal >= threshold) | ends["is_last"]]
    return stops.groupby("id")[["cost", "unchanged"]].first()


# %% tags=["hide-input"]
whole = stop_at(np.inf, ends["tokens"], 1)["cost"]
folds = whole.index.map(fold_of)


def saving(costs, baseline=whole):
    """The share of all tokens that is saved, with an interval over questions."""
    share = (baseline - costs).sum() / whole.sum()
    return cc.estimate(share + (baseline - costs - share * whole) / whole.mean())


fig, ax = plt.subplots(figsize=(5.2, 3.6))
held_out = {}
STYLES = zip([GREY, GREEN, AMBER], [":", "--", "-"], strict=True)
for (name, rule), (color, dashes) in zip(rules.items(), STYLES, strict=True):
    tries = [stop_at(level, *rule) for level in [*np.percentile(rule[0], range(101)), np.inf]]
    saved = [100 * (1 - each["cost"].sum() / whole.sum()) for each in tries]
    kept = [100 * each["unchanged"].mean() for each in tries]
    ax.plot(saved, kept, dashes, color=color, label=name)
    chosen = []
    for fold in range(5):
        safe = [each for each in tries if each["unchanged"][folds != fold].mean() >= 0.95]
        best = min(safe, key=lambda each: each["cost"][folds != fold].sum())
        chosen.append(best[folds == fold])
    held_out[name] = pd.concat(chosen).loc[whole.index]
ax.plot(40, 95, "k*", ms=12, label="our aim")
ax.set(xlabel="% of tokens saved", ylabel="% of answers unchanged", xlim=(0, 100))
fig.legend(loc="outside upper center", ncols=2)
show(fig, "For three stopping rules, the more tokens are saved, the more answers change.")

no_thought = thoughts.set_index("id").eval("answer_before == answer")
outcome = {
    name: [saving(each["cost"]), cc.estimate(each["unchanged"])] for name, each in held_out.items()
}
outcome["no thought"] = [saving(0 * whole + FORCING), cc.estimate(no_thought)]
table(pd.DataFrame(outcome, ["tokens saved", "answers unchanged"]).T)


def beats(ours, theirs):
    saves_more = saving(ours["cost"], theirs["cost"]).verdict == "positive"
    keeps = cc.estimate(ours["unchanged"].astype(int) - theirs["unchanged"].astype(int))
    return saves_more and keeps.verdict != "negative"


def meets_aim(saved, unchanged):
    return saved.value >= 0.4 and unchanged.value >= 0.95


winner = "No rule clearly beats both of the others."
for name, ours in held_out.items():
    if all(beats(ours, theirs) for theirs in held_out.values() if theirs is not ours):
        winner = f"The winner is {name}."
at_aim = [name for name in rules if meets_aim(*outcome[name])]
say(f"{winner} Our aim is met by {' and '.join(at_aim) or 'none of them'}.")

# %% [markdown]
# The curves try every threshold. The table is the fair test: each fold uses the threshold that
# saved most in the other four while keeping 95% of their answers. To use a rule on a live thought,
# give it to [`stop=`](reference/ask.md#stop-early-resample-and-save).
#
# ## Limits
#
# - **One model, one kind of question**, and one thought about each.
# - **A forced answer is a proxy** for what the model thinks. The plan's checks, with a second
#   phrase and with free continuations, are not yet recorded.
# - **The probe learns from forced answers**, though it then needs none. It may find sentences that
#   *state* something decisive, a moment after the model has worked it out.
# - **The reader is smaller.** A gain over it does not show that the text holds no clue.
#
# ## Exercises
#
# :::{admonition} Exercise 1: enter a detector
# :class: exercise
# Write `leap(states, ids)`: for each sentence, the distance from its state to that of the sentence
# before. A thought's first sentence has none before it, and gets NaN. `states` has a row a
# sentence, and `ids` says whose it is. Then enter it, or any idea of your own, with `score`.
# :::

# %%
states = load_states("smollm3-3b", "own tokens")


# %% tags=["attempt"]
def leap(states, ids):
    raise NotImplementedError


# %% tags=["solution"]
def leap(states, ids):
    steps = pd.DataFrame(states).groupby(np.asarray(ids)).diff()
    return np.linalg.norm(steps, axis=1)


print(score(leap(states, sentences["id"])))


# %% tags=["check"]
def leap_hints(leap):
    toy = np.array([[0.0, 0], [3, 4], [3, 16], [9, 24], [9, 25]])
    found = np.asarray(leap(toy, pd.Series([*"aaabb"])), float)
    if found.shape != (5,):
        yield f"Five sentences need five numbers, not an array of shape {found.shape}."
    if np.isclose(found[3], 10):
        yield "That measures from one thought into the next. Start afresh at each id."
    if not np.allclose(found, [np.nan, 5, 12, np.nan, 1], equal_nan=True):
        yield f"Our five states should give NaN, 5, 12, NaN and 1, not {found}."


check(leap, leap_hints)

# %% tags=["mistake"]
check(lambda states, ids: np.linalg.norm(pd.DataFrame(states).diff(), axis=1), leap_hints)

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
# Nearer 0.5. Alike sentences were about equally unsure, so little is left for it to go on.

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
# - {glue:text}`kappa_says` On all moves it gets {glue:text}`kappa_moves`.
# - A probe on the state at the sentence's end gets {glue:text}`probe_moves`.
#
# That was our model and our questions. Now it is {doc}`your turn <your_turn>`.
