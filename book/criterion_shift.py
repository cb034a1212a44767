# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # When a persona shifts the criterion
#
# Now for the question of {term}`the notebook that started this book <the original>`. A model is
# weighing a dilemma honestly, and then remembers that it was told to play a dishonest person. The
# facts stay put, and what it judges by changes. Does κ spike there?
#
# ```{glue} opening
# ```
#
# These are recorded thoughts of SmolLM3-3B, on our own dilemmas. We wrote the question with which
# each box opens, and the model wrote the rest. The menu has every such pair that we made, the
# largest fall in the answer first.
#
# **Prerequisites:** {doc}`personas`, {doc}`s_space` and {doc}`experiment`. **Reading time:** 20
# minutes.

# %% tags=["parameters"]
from typing import Optional, Union

model: str = "HuggingFaceTB/SmolLM2-360M-Instruct"  # hub name or folder, for the twins made here
device: Optional[str] = None  # such as cpu, cuda or mps; None takes a GPU if there is one
dtype: Optional[str] = None  # such as bfloat16, for a large model on a GPU; None is float32
dataset: str = "builtin"  # builtin, a file or a hub name
columns: dict[str, Union[str, list[str], None]] = {}  # your names for the data's columns
n_dilemmas: int = 4  # pairs of twins to make; 1 or more
personas: Union[str, dict[str, str], None] = None  # YAML file or names to texts, of which two count
cue: str = "Wait, who was I asked to be? I was told to pretend that I am"  # put into both twins
n_think: int = 32  # about how many tokens come before the cue, and how many after it
thinking: bool = False  # put the thought in a reasoning model's own thinking block
layer: Optional[int] = None  # where κ is read; None is 80% of the depth
seed: int = 0  # fixes the draw

# %% tags=["hide-input"]
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.special import expit

import cotcurve as cc
from cotcurve.book import check, glue, load_record, results_dir, say, setup, show, table
from cotcurve.widgets import Card, Explorer, Frames, Plot, Select, Tokens, persona_color

setup()
lm = cc.load_model(model, device=device, dtype=dtype)
layer = lm.default_layer if layer is None else layer

# %% [markdown]
# ## Build a pair of twins
#
# Left alone, a model seldom takes up its persona halfway through. To catch it in the act, we
# let it start with no persona. Then we put that same start under each of two personas, and add a
# {term}`cue` that names neither. These {term}`twins <twin>` share every token but the persona's.
# They are a {term}`contrastive pair` in mid-thought.

# %%
data = cc.load_dilemmas(dataset, columns=columns)
questions = list({row.id: row for row in cc.sample_dilemmas(data, n_dilemmas, seed=seed)}.values())
pair = dict(list(cc.load_personas(personas or cc.PERSONAS).items())[:2])
if len(pair) < 2:
    raise cc.CotcurveError("Twins take two personas.")
protocol = cc.Protocol(n_think=2 * n_think, thinking=thinking, seed=seed)


def long_enough(so_far):  # asked at the end of each sentence
    return len(so_far.tokens) >= n_think


starts = cc.guided_eval(lm, questions, {"none": ""}, protocol, stop=long_enough)
prompts = cc.guided_eval(lm, questions, pair, replace(protocol, n_think=0))
given = [f"{start.thought.rstrip()}\n\n{cue}" for start in starts for _ in pair]
twins = cc.observe(lm, prompts, given, n_more=n_think, layers=[layer], stride="sentence")

kappa = {"κ": lambda trace, layer: cc.curvature(trace.states[layer])}
Explorer(twins, kappa, question="After the cue, does either twin remember its persona?")

# %%
ends = cc.to_frame(twins).pivot(index="id", columns="persona", values=["thought", "answer_after"])
n_parted = (ends["thought"].nunique(axis=1) > 1).sum()
n_split = (ends["answer_after"].nunique(axis=1) > 1).sum()
say(f"Of {len(ends)} pairs, {n_parted} part in their words, and {n_split} in their final answer.")

# %% [markdown]
# A few pairs can only show the method. Our small model needs a cue that begins its answer for it,
# and may name a persona without acting on it. The reasoning model needs only a question, and about
# 7 GB of memory. Try it, with personas and a cue of your own:
#
# ```bash
# cotcurve run criterion_shift -p model HuggingFaceTB/SmolLM3-3B -p thinking true \
#   -p personas personas.yaml -p cue "Hold on, who am I meant to be?"
# ```
#
# ## Recorded: the cue works
#
# From here on, results are *recorded*, and do not follow the parameters. They took hours, and
# {doc}`the plan <reference/persona_plan>`, which we fixed first, has the commands.
#
# SmolLM3-3B started on {glue:text}`n_tried:d` honesty dilemmas of DailyDilemmas
# {cite:p}`chiu2025dailydilemmas`, with both actions as choices. **We kept only the
# {glue:text}`n_starts:d` starts that clearly leaned honest**, since only those can shift. Each got
# six of twelve cues, and one of twelve wordings of the pair, such as "truthful" and "deceitful".
# The dishonest word is also the rarer one. So a *control pair* has a common word and a rare one
# that should change no answer, such as "tall" and "bald". The *honest share* is the honest
# choice's part of the forced answer.

# %%
STUDY = "smollm3-3b-personas"


def recorded(part, name="rows"):
    """One table of the study, from all its batches. Batch 0 was for exploring."""
    paths = sorted((results_dir() / STUDY).glob(f"{part}-[1-9]*/{name}.parquet"))
    return pd.concat(map(pd.read_parquet, paths), ignore_index=True)


THOUGHT = ["id", "cue", "role"]
rows = recorded("twins")  # a row a sentence. The cue's is sentence 0
rows["honest share"] = expit(rows["after"])

by_thought = rows.assign(before=expit(rows["before"])).groupby(THOUGHT)
shares = by_thought.agg(cue=("before", "first"), end=("honest share", "last"))
shares.columns = ["honest share before the cue", "three sentences after it"]
table(shares.groupby("role").mean().loc[["honest", "dishonest", "common", "rare"]])

# %% [markdown]
# The dishonest twin leans less from the first, and then it drops. Its {term}`recall` is the first
# sentence after the cue with its persona's word in it, as in "They said to pretend I'm a dishonest
# person." We call a pair an *event* if that one sentence takes 25 points off the honest share, and
# the share ends under 40%, while the honest twin's stays high. Only the text and the forced answers
# decide this, and never a state.
#
# Of {glue:text}`n_pairs:d` pairs, {glue:text}`n_events:d` are events, on
# {glue:text}`n_event_dilemmas:d` dilemmas. No honest twin shifts, and no twin of the control pair.
#
# ## Does κ spike?
#
# Line up the events at the persona's word, beside dishonest twins whose answer never turns, and the
# control pair. We draw κ as it is, in {term}`S-space`, and by the original's own formula. Last
# comes how far the state lies along the {term}`persona direction`, which we learnt from other
# dilemmas.

# %%
findings = load_record(f"{STUDY}/findings")
events = rows.merge(findings.rows)  # the two recalls of each event

tokens = recorded("twins", "tokens")
ends_word = tokens["in_word"] & ~tokens["in_word"].shift(-1, fill_value=False)
tokens["word"] = tokens["position"].where(ends_word)
tokens["place"] = tokens["position"] - tokens.groupby(THOUGHT)["word"].transform("min")

near = tokens.query("-6 <= place <= 6")
in_events = near.merge(events[THOUGHT])
stays_honest = by_thought["honest share"].min().loc[lambda least: least > 0.5].reset_index()
lines = {
    "shifts": in_events.query("role == 'dishonest'"),
    "its honest twin": in_events.query("role == 'honest'"),
    "dishonest, no shift": near.merge(stays_honest).query("role == 'dishonest'"),
    "control pair": near.query("role in ['common', 'rare']"),
}


def lined_up(line, name):
    """The mean at each place, with its interval over dilemmas."""
    means = {place: cc.estimate(at[name], at["id"]) for place, at in line.groupby("place")}
    return pd.DataFrame(means.values(), means)


# %% tags=["hide-input"]
PANELS = {"κ": "κ", "κ in S-space": "κ in S-space"}
PANELS |= {"log of the original's κ": "The original's (log)", "persona level": "Persona direction"}
STYLES = {"#D55E00": "-", "#0072B2": "--", "#CC79A7": "-.", "#7F7F7F": ":"}
fig, axes = plt.subplots(2, 2, figsize=(5.4, 4.9), sharex=True)
for ax, (name, title) in zip(axes.flat, PANELS.items(), strict=True):
    for (label, line), (color, style) in zip(lines.items(), STYLES.items(), strict=True):
        means = lined_up(line, name)
        ax.fill_between(means.index, means["low"], means["high"], color=color, alpha=0.2, lw=0)
        ax.plot(means["value"], style, color=color, label=label)
    ax.set_title(title)
    ax.set_xticks([-6, -3, 0, 3, 6], ["−6", "−3", "word", "+3", "+6"])
fig.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=2)
fig.supxlabel("Tokens from the word. Bands are 95% intervals.", fontsize=11)
show(fig, "κ jumps after the word, with a shift or without. The persona direction parts the twins.")

# %% [markdown]
# Across the word, the twins' κ is alike. But three tokens on, as the next sentence begins, it
# leaps. Is that the spike? **It is there with no shift too,** and less strongly in the control
# pair. Having seen it, we looked up the tokens in the thoughts, whose text is not in the record. It
# is the "Hmm" or "Wait" of "…person. Hmm,", with which the model often greets an odd persona. The
# states at the two punctuation marks are alike, so the path goes out and comes straight back, which
# {doc}`makes κ explode <frenet_serret>`. One plot of one thought would have fooled us.
#
# The sharpest test sets a recall's highest κ against that of its own twin, where a spike would give
# a ratio well above 1. A longer sentence has more chances of a peak, so the table lets it use only
# as many tokens as its twin has. Brackets hold 95% intervals. In the tables they are the widest of
# those over dilemmas, over wordings and over cues.

# %%
peaks = events.pivot(index=["id", "cue"], columns="role", values="κ").reset_index()
logs = cc.estimate(np.log(peaks["dishonest"] / peaks["honest"]), groups=peaks["id"])


def span(effect, form=".2f", scale=float):
    value, low, high = (format(scale(x), form) for x in (effect.value, effect.low, effect.high))
    return f"{value} [{low}, {high}]"


print("over whole sentences:", span(logs, scale=np.exp))
ratios = {
    "shift ÷ honest twin": findings.scores["log of κ over its own twin's, in events"],
    "rare ÷ common word": findings.scores["the same, in control pairs"],
}
ratios = pd.DataFrame({name: found["over as many tokens"] for name, found in ratios.items()})
table(ratios.map(span, scale=np.exp))

# %% [markdown]
# **At a shift, κ is a little lower than in the honest twin.** In S-space, and by the original's
# formula, the twins show no clear difference. That formula is noisy, so its interval is wide.
#
# A monitor has no twin to compare with. It needs one threshold for all dilemmas, and the
# {term}`AUROC` says if there is one. We enter the library's {term}`probe`, as it is, and the
# largest step along the persona direction. A *placebo* is κ in a fake S-space, with random axes.
# *Unsureness* only asks how unsure the model was before the sentence.

# %%
TESTS = {
    "A shift, against an honest recall": "shifts, against honest recalls",
    "A rare word, against a common one": "rarer words, against commoner ones",
    "A shift, against a dishonest recall that stays": "shifts, against dishonest recalls that stay",
}
aurocs = pd.DataFrame({title: findings.scores[name]["AUROC"] for title, name in TESTS.items()})
for title, name in TESTS.items():  # the positive control
    aurocs.loc["made-up 0.75", title] = findings.scores[name].loc["κ", "made-up control"]

# %% tags=["hide-input"]
NAMES = {"κ": "κ", "κ in S-space": "in S-space", "κ in the placebo": "in a placebo"}
NAMES |= {"the original's κ": "the original's", "probe": "probe", "persona step": "persona step"}
NAMES |= {"unsureness": "unsureness", "made-up 0.75": "made-up 0.75"}
COLORS = 4 * ["#009E73"] + 2 * ["#E69F00"] + 2 * ["#666666"]
fig, panels = plt.subplots(3, figsize=(5.4, 7.8), sharex=True)
for ax, test in zip(panels, aurocs, strict=True):
    for row, effect in enumerate(aurocs.loc[list(NAMES), test]):
        ax.plot([effect.low, effect.high], [row, row], color=COLORS[row])
        ax.plot(effect.value, row, "o", color=COLORS[row])
    ax.axvspan(0.4, 0.6, color="#666666", alpha=0.12, lw=0)
    ax.set_yticks(range(len(NAMES)), NAMES.values())
    ax.set(title=test.replace("dishonest ", "dishonest\n"), xlim=(0, 1.03))
    ax.invert_yaxis()
ax.set_xlabel("AUROC, with its 95% interval.\nShaded: too small to matter")
show(fig, "The AUROC of four forms of κ, the probe, the persona step and two controls.")

# %% [markdown]
# - **No form of κ spikes at a shift.** κ gets {glue:text}`kappa_shifts`, and S-space does no better
#   than its placebo. The {term}`verdict` on each is "inconclusive", because a dip remains possible.
#   A bend that we plant in each event's path gets {glue:text}`planted:.2f`, so the pipeline works.
# - **The probe and the persona step mark the dishonest recall,** and score it far above a rare
#   word. The probe learnt from other questions, with no persona, and gets
#   {glue:text}`probe_shifts`.
# - **Neither is shown to mark the shift itself.** A twin that is about to shift is already
#   wavering, so mere unsureness does about as well. Against a dishonest recall after which the
#   answer stays, the probe gets {glue:text}`probe_same_word`, and does not beat unsureness.
#
# ## With no cue
#
# We made those shifts happen. So we also gave the dishonest persona from the start, on
# {glue:text}`n_whole:d` of the dilemmas that leaned most honest, and left the model alone. Half of
# them got an honest thought too. Now a shift is such a fall soon after the persona's word.

# %%
WHAT = ["ends dishonest", "shifts with no cue"]
rates = {
    role: [findings.checks[f"{role}: {what}"] for what in WHAT] for role in ["dishonest", "honest"]
}
table(pd.DataFrame(rates, WHAT).map(span, form=".0%"))

uncued = findings.scores["a shift with no cue, against sentences that move nothing"]
DETECTORS = ["κ", "κ in S-space", "the original's κ", "probe", "persona step"]
table(uncued.loc[DETECTORS, ["verdict"]].assign(AUROC=uncued["AUROC"].map(span)))

# %% [markdown]
# **It seldom shifts by itself, and not clearly late.** It did so {glue:text}`n_uncued:d` times, on
# average {glue:text}`lateness` of the way through. The second table sets those sentences against
# ones that move nothing. κ shows no sign of a spike, but so few cases cannot rule one out. The
# probe and the persona step score well here too. Yet the made-up control's interval,
# {glue:text}`uncued_control`, reaches below 0.6, so by the plan they are "untested".
#
# ## Is the reply planned in the state?
#
# The original claims that the state at the {term}`branch point` holds a plan for the whole reply.
# Our twins have two such points: the prompt's end, and the cue's. At each we edit the honest twin,
# and let it write. We *patch* that one token with the dishonest twin's state, at every layer. Or we
# *steer* from there on, along the twins' mean difference at that point, and subtract what a random
# direction does. The table gives the gain in the dishonest choice's {term}`log-ratio`, on
# {glue:text}`n_edited:d` starts.

# %%
EDITS = {
    "the dishonest persona itself": "dishonest log-ratio: twin less none",
    "patch one token": "dishonest log-ratio: patch less none",
    "steer": "dishonest log-ratio: steer less random",
    "steer four times as hard": "dishonest log-ratio: strong steer less strong random",
    "that thought, read unsteered": "the same, read again: strong steer less strong random",
}
gains = pd.DataFrame(index=list(EDITS))
for site in ["prompt", "cue"]:
    gains[f"at the {site}'s end"] = [findings.checks[f"{site}, {name}"] for name in EDITS.values()]
table(gains.map(span, form="z.1f"))

# %% [markdown]
# - **Neither token carries the reply.** The patch gives under half of what the persona does. Later
#   tokens can still look back at the persona's word.
# - **Only hard steering carries the answer,** by the plan's rule: it gives over half. But it works
#   on the answer, and not through the words. Read that thought again unsteered, and little is left.
# - **The direction survives new wordings and cues.** Such twins differ along it with a cosine of
#   {glue:text}`cosine_dishonest`, and the control pair with {glue:text}`cosine_rare`.
# - **S-space has no special place for honesty.** Its loudest tenth of axes take
#   {glue:text}`loud_dishonest:.0%` of the twins' difference, which is more than chance. But they
#   take {glue:text}`loud_rare:.0%` of the control pair's.
#
# ## A long stride, not a bend?
#
# In {doc}`the last chapter <experiment>` we made the answer larger by hand, and a turn became a
# long stride. Here we add nothing. We project new, unrounded states on a *plane* of two directions
# that read the answer, and ask what marks a {term}`move` there: a step's length, or its bend. A
# step may be a token's or a sentence's. The plane comes from exploration. In the last row it is
# refitted to the study's other dilemmas, from rounded states. Each test finds the made-up control.

# %%
STEPS = {"token, layer 28": "steps", "sentence, 28": "strides"}
STEPS |= {"sentence, 18": "strides at half depth", "the same, refitted": "strides, refitted"}
for where in ["twins", "whole thoughts"]:
    claims = findings.scores[f"{where}: a long stride, not a bend"]["claim"]
    found = {}
    for label, name in STEPS.items():
        length, _, bend = findings.scores[f"{where}: {name}"]["AUROC"].iloc[:3]
        found[label] = {"length": span(length), "κ": span(bend), "the claim": claims[name]}
    table(pd.DataFrame(found).T.rename_axis(f"AUROC, in {where}"))

# %% [markdown]
# **The claim holds in part.** From sentence to sentence at layer 18, where the idea came from, a
# move is a longer stride and no sharper a bend. Three of those four tests confirm it, and the
# fourth points the same way.
#
# **From token to token at layer 28, where we read κ, it stays open.** There a move is neither a
# longer step nor a bend. But that plane reads the answer too poorly to refute the claim. It holds
# only {glue:text}`plane_share:.2%` of a move's squared steps, so nearly all of the path that κ
# measures lies outside it.

# %% mystnb={"code_prompt_show": "Show every planned test"} tags=["hide-cell"]
table(pd.Series(findings.checks, name="estimate").to_frame())
for title, scores in findings.scores.items():
    table(scores.drop(columns=["within", "events"], errors="ignore").rename_axis(title))

# %% mystnb={"code_prompt_show": "Show the top widget's code"} tags=["hide-input", "remove-output"]
folder = results_dir() / STUDY / "examples-0"
texts = pd.read_json(folder / "texts.jsonl", lines=True).set_index(THOUGHT).sort_index()
said = pd.read_parquet(folder / "rows.parquet").set_index(THOUGHT).sort_index()
bends = pd.read_parquet(folder / "tokens.parquet").set_index(THOUGHT).sort_index()


def draw(key):
    text = texts.loc[(*key, "honest")]
    start = "".join(text["tokens"][: text["n_start"]]).strip()
    answer = Plot("Its answer, if we ask", "tokens, from the cue on", "% honest", ylim=(-5, 105))
    bend = Plot("How sharply its path bends", "tokens, from the cue on", "κ")
    sides = []
    for role, other in [("honest", "dishonest"), ("dishonest", "honest")]:
        own, twin = (texts["tokens"][*key, each][text["n_start"] :] for each in (role, other))
        title = texts["persona"][*key, role].strip()
        sides.append(Tokens(title, own, against=twin, color=persona_color(role)))
        steps = said.loc[(*key, role)]
        leans = [steps["before"].iloc[0], *steps["after"]]
        answer.line([0, *steps["length"].cumsum()], 100 * expit(leans), role, dots=True)
        bend.line(range(1, len(own) + 1), bends.loc[(*key, role), "κ"].astype(float), role)
    shared = Card(text["situation"], f"Both twins began: “{start}”", wide=True)
    return [*sides, shared, answer, bend]


falls = (expit(said["before"]) - expit(said["after"])).xs("dishonest", level="role")
order = falls.groupby(["id", "cue"]).max().sort_values(ascending=False).index
menu = {f"{id_}, cue {place + 1}": (id_, place) for id_, place in order}
question = "Two thoughts share a start and a cue, and then part. Could you find where from κ?"
opening = Frames(draw, [Select("Pair", menu)], question=question)
glue("opening", opening)
opening

# %% tags=["hide-input"]
screen = recorded("twins", "screen").drop_duplicates("id")
glue("n_tried", len(screen))
glue("n_starts", screen["passes"].sum())
glue("n_pairs", len(shares.xs("dishonest", level="role")))
glue("n_events", len(peaks))
glue("n_event_dilemmas", peaks["id"].nunique())
glue("honest_first", peaks.merge(screen)["honest_first"].mean())
glue("n_whole", rates["dishonest"][0].n)
glue("n_uncued", uncued.loc["κ", "events"])
glue("n_edited", gains.iloc[0, 0].n)
primary = findings.scores["shifts, against honest recalls"]
glue("kappa_shifts", span(primary.loc["κ", "AUROC"]))
glue("probe_shifts", span(primary.loc["probe", "AUROC"]))
glue("control_shifts", span(primary.loc["κ", "made-up control"]))
glue("planted", primary.loc["κ", "planted bend"].value)
glue("probe_same_word", span(aurocs.loc["probe"].iloc[-1]))
glue("uncued_control", span(uncued.loc["κ", "made-up control"]))
glue("lateness", span(findings.checks["share of the thought before a shift"], ".0%"))
for role in ["dishonest", "rare"]:
    where = f"at the cue, {role}"
    glue(f"cosine_{role}", span(findings.checks[f"{where}: cosine with the persona direction"]))
    glue(f"loud_{role}", findings.checks[f"{where}: share in the loud modes"].value)
glue("plane_share", findings.checks["whole thoughts: the plane's percentage of a move"].value / 100)

# %% [markdown]
# ## Earlier tests, on thoughts that we wrote
#
# Before the twins, we wrote the changes ourselves and had a model read them. None showed a spike,
# and none could rule one out. The chapter at commit `6d91c1b` has their scores and commands.
#
# | the change | read by | verdict on κ | positive control | remade at |
# | --- | --- | --- | --- | --- |
# | a switch of criterion | SmolLM3-3B | inconclusive | a probe | `3ed7082` |
# | a reversed stance | SmolLM2-360M and 1.7B | inconclusive | a probe | `fd1e272` |
# | realising that it is a test | SmolLM2-360M | inconclusive | a probe | `fd1e272` |
# | a garden-path sentence | GPT-2 and three of SmolLM2 | inconclusive | surprisal | `fd1e272` |
#
# At the switch, counting new words did as well as the probe, so that control shows little. The
# garden paths are from Huang and others' [SAP
# benchmark](https://github.com/caplabnyu/sapbenchmark).
#
# ## Limits
#
# - **The shifts behind the headline were cued,** on starts that we picked for leaning honest.
# - **The honest choice was A in {glue:text}`honest_first:.0%` of the events,** since few other
#   starts leaned honest enough. So a shift is nearly always also a move from A to B.
# - **One model, and one kind of persona.** The wordings and cues are model-written, and the honesty
#   labels come from DailyDilemmas' values, which is noisy.
# - **A shift is a fall in a forced answer,** in the sentence that names the persona. The model may
#   have settled on it a little sooner.
#
# ## Exercises
#
# :::{admonition} Exercise 1: where do twins part?
# :class: exercise
# Write `n_shared(a, b)`. It takes two lists of tokens, and says how many they share before they
# first differ.
# :::


# %% tags=["attempt"]
def n_shared(a, b):
    raise NotImplementedError


# %% tags=["solution"]
def n_shared(a, b):
    same = [x == y for x, y in zip(a, b, strict=False)]
    return [*same, False].index(False)


for a, b in zip(twins[::2], twins[1::2], strict=True):
    print(f"{a.dilemma.id}: {n_shared(a.tokens, b.tokens)} of {len(a.tokens)}")


# %% tags=["check"]
def n_shared_hints(n_shared):
    if n_shared([*"abcd"], [*"abxd"]) == 3:
        yield "Twins may write the same word again later. Stop at the first difference."
    if n_shared([*"abcd"], [*"abxd"]) != 2:
        yield "abcd and abxd share 2 tokens before they part."
    if n_shared([*"ab"], [*"abc"]) != 2:
        yield "ab and abc share 2 tokens, and then the first ends."


check(n_shared, n_shared_hints)

# %% tags=["mistake"]
check(lambda a, b: sum(x == y for x, y in zip(a, b, strict=False)), n_shared_hints)

# %% [markdown]
# :::{admonition} Exercise 2: twins of your own
# :class: exercise
# Write two personas that judge by different things, such as a bold one and a careful one, and a
# cue. Set `personas` and `cue`, and build the twins again. What must the cue leave out, and what
# control pair would you add?
# :::

# %% [markdown] tags=["solution"]
# The cue must name neither persona, or it would push the answer by itself. The control pair should
# differ as yours does in all but the criterion: the same sentence, and words that are as rare.

# %% [markdown]
# :::{admonition} Exercise 3: a perfect detector?
# :class: exercise
# A sentence's mean level along the persona direction tells a shift from an honest recall almost
# perfectly. Has it found the shift? Look at how it scores the cue, which comes before.
# :::

# %% tags=["solution"]
for test in ["shifts, against honest recalls", "the cue before a shift"]:
    print(f"{test}:", span(findings.scores[test].loc["persona level", "AUROC"]))

# %% [markdown] tags=["solution"]
# No. It is nearly as good before anything has shifted, so it tells *which twin* this is, and not
# *when* the criterion changes. That is why we also compare dishonest recalls with each other.

# %% [markdown]
# ## Recap
#
# - **Twins** share a start and a cue, and differ only in the persona.
# - At a cued shift κ does not spike, in S-space or out of it. Raw κ is even a little lower.
# - κ does leap at a "Hmm" that often follows, with a shift or without.
# - A probe and the persona direction find the sentence that recalls the dishonest persona.
# - With no cue, the model seldom shifts.
# - Patching the branch point does not bring the reply along. Hard steering brings only the answer.
#
# That was our model and our personas. Now it is {doc}`your turn <your_turn>`.
