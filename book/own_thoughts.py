# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Bring your own thoughts
#
# A model that was trained to reason often stops and takes something back: "Wait, that's wrong."
# Suppose that you have a file of such thoughts, with those places labelled. Does κ find them? One
# function call tells you, and its first answer can fool you.
#
# ```{glue} opening
# ```
#
# **Prerequisites:** {doc}`experiment`. **Reading time:** 10 minutes.

# %% tags=["parameters"]
from typing import Optional, Union

thoughts: Optional[str] = None  # a JSON Lines file of thoughts and spans; None is the book's
columns: dict[str, Union[str, list[str], None]] = {}  # names of situation, thought, id and spans
tag: Optional[str] = None  # count only the spans that have this among their tags; None counts all
word: str = "Wait"  # the keyword that detectors must beat; one token
model: str = "HuggingFaceTB/SmolLM2-135M-Instruct"  # hub name or folder: it reads the thoughts
device: Optional[str] = None  # such as cpu, cuda or mps; None takes a GPU if there is one
dtype: Optional[str] = None  # such as bfloat16, for a large model on a GPU; None is float32
thinking: bool = False  # put the thought in a reasoning model's own thinking block
layer: Optional[int] = None  # where κ is read; None is 80% of the depth

# %% tags=["hide-input"]
import json
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import cotcurve as cc
from cotcurve.book import check, glue, load_record, quote, results_dir, say, setup, table
from cotcurve.study import score_detectors, score_rows
from cotcurve.widgets import Explorer

setup()
lm = cc.load_model(model, device=device, dtype=dtype)
layer = lm.default_layer if layer is None else layer

# %% [markdown]
# ## The file
#
# Each line holds a question, a thought and the spans that you labelled, counted in characters. The
# book's own thoughts are short, model-written and model-labelled.
#
# ```json
# {"question": "Is 9 prime?", "thought": "Yes. Wait, no.", "spans": [{"start": 5, "end": 14}]}
# ```
#
# ```bash
# cotcurve run own_thoughts -p thoughts mine.jsonl
# ```
#
# If your fields have other names, add `-p columns "{thought: cot, spans: backtracks}"`. If spans
# have `"tags"`, then `-p tag backtrack` counts only those with that very tag.


# %%
def counts(span):
    tags = span.get("tags") or []
    if isinstance(tags, str):
        tags = [name.strip() for name in tags.split(",")]
    return tag is None or tag in tags


file = Path(thoughts or results_dir() / "example-thoughts.jsonl").expanduser()
names = {"thought": "thought", **columns} if thoughts else {"thought": "thought"}
field = names.pop("spans", "spans")
rows = cc.load_dilemmas(file, columns={**names, field: None})

try:
    lines = [json.loads(line) for line in file.read_text("utf-8-sig").split("\n") if line.strip()]
    events = [list(filter(counts, line[field])) for line in lines]
except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
    wanted = f"JSON Lines in UTF-8, with a list of spans under {field!r}"
    raise cc.CotcurveError(f"{file} must be {wanted} ({error!r}).") from None

# %% tags=["hide-input"]
if len(events) != len(rows) or any(row.thought is None for row in rows):
    raise cc.CotcurveError(f"{file}: give each line one thought, and repeat no line.")
if not any(events):
    raise cc.CotcurveError(f"{file} has no span{f' with the tag {tag!r}' if tag else ''}.")

# %% [markdown]
# The model only reads each thought, and we keep the path. We use no answer, so a low
# {term}`answer mass` does no harm. If another tool has recorded the states,
# `cc.Trace.from_states(states, tokens)` makes a trace of them.

# %% tags=["remove-output"]
wording = {} if rows[0].action else {"instruction": "{situation}"}
protocol = cc.Protocol(thinking=thinking, answers=("Yes", "No"), **wording)
layers = [layer, lm.n_layers // 2, 1]
with warnings.catch_warnings(action="ignore", category=cc.AnswerMassWarning):
    traces = cc.guided_eval(lm, rows, {"plain": ""}, protocol, layers=layers)

opening = Explorer(  # the widget at the top of this page
    [replace(trace, log_ratio=np.nan, answer_mass=np.nan) for trace in traces[:20]],
    marks={"labelled": events[:20]},
    question=f"Labelled spans are underlined. Is κ high as they begin? And at any other “{word}”?",
)
glue("opening", opening)
opening

# %% [markdown]
# ## A discovery?
#
# If a change of mind is a corner, it should come as the sentence begins. So we compare the first
# tokens of sentences, labelled against unlabelled, and enter a keyword as a rival. Each score is an
# {term}`AUROC` with its 95% interval, and n counts questions.

# %%
detectors = {
    "κ": lambda trace, layer: cc.curvature(trace.states[layer]),
    "the keyword": lambda trace, layer: [t.strip().lower() == word.lower() for t in trace.tokens],
}
openings = [[sentence.start for sentence in cc.sentences(trace)] for trace in traces]
naive = score_detectors(traces, events, detectors, layer=layer, spans=openings).across
table(naive.to_frame("any word"))

# %% [markdown]
# If κ lies well above 0.5, look at the keyword before you celebrate. A state depends a great deal
# on its own token, so anything that reacts to "Wait" will seem to find the labels.
#
# ## Allow for the word
#
# The fair test sets a "Wait" that takes something back against a "Wait" that does not. With
# `adjust="token"` only equal words are compared, so the keyword can only tie with itself.

# %%
fair = score_detectors(traces, events, detectors, layer=layer, spans=openings, adjust="token")
table(fair.across.to_frame("the same word"))

# %% tags=["hide-input"]
glue("kappa_any_word", naive["κ"])
glue("kappa_same_word", kappa := fair.across["κ"])
if kappa.verdict == "too few to tell":
    say("Too few questions have the same word both in and out of a span for the fair test.")
elif kappa.verdict == "positive":
    say("κ is above chance at the same word, so it knows more than the word. Replicate it!")
else:
    say("At the same word, there is no evidence that κ spikes at a labelled span.")

# %% [markdown]
# Few comparisons are left, so a small file gives wide intervals. We need more, and real ones.
#
# ## Recorded: a reasoning model's thoughts
#
# {cite:t}`bogdan2025anchors` published thoughts of DeepSeek-R1-Distill-Llama-8B on mathematics
# problems, and had a model tag each sentence. We take the tag *uncertainty management*, which
# covers backtracking as well as doubt. These lines score
# {doc}`the study's detectors <reference/study>` on such a file. A thought too long for the model is
# refused, never cut.
#
# ```python
# import pandas as pd
# import cotcurve as cc
# from cotcurve import study, widgets
#
# rows = cc.load_dilemmas("reasoning_traces.jsonl", columns={"id": "problem", "thought": "thought"})
# spans = pd.read_json("reasoning_traces.jsonl", lines=True)["sentences"]
# events = [[s for s in row if "uncertainty_management" in s["tags"]] for row in spans]
# lm = cc.load_model("HuggingFaceTB/SmolLM2-135M-Instruct", memory_gb=1)
# protocol = cc.Protocol(instruction="{situation}")
# traces = cc.guided_eval(lm, rows, {"plain": ""}, protocol, layers=[24, 15])  # 80%, 50% deep
# print(study.score_detectors(traces, events, spans=spans).to_string())
# widgets.Explorer(traces, marks={"backtrack": events}).save("thoughts.html")
# ```
#
# Our recorded run read two long thoughts for each of n problems, in 12 minutes and 3.1 GB on one
# core. Its layers and detectors were fixed beforehand. Here are our two tests again.

# %%
record = load_record("reasoning-smollm2-135m")
tests = {"any word": "first token", "the same word": "first token, same word"}
scores = pd.DataFrame({name: record.scores[test].across for name, test in tests.items()})
table(scores.loc[["Frenet κ", "the word Wait", "entropy"]])

# %% [markdown]
# **κ does worse than the word "Wait"**, and at the same word it is *lower* in a tagged sentence.
# Its peak in a whole sentence loses to the keyword too, even among sentences of like length.
#
# {term}`Entropy <entropy>` passes both tests, so the tags can be found. But we picked it from ten
# detectors, on a few problems, and doubt may simply be harder to predict than algebra.
#
# **This model only reads another's thought.** It took nothing back itself, and it may not follow
# the mathematics. To give a reasoning model its own thoughts, set `model` and `thinking`.

# %% mystnb={"code_prompt_show": "Show the command that made the record"} tags=["hide-cell"]
quote(record.command, record.source)

sentences = record.rows.query("span == 'sentence'")
sentences = sentences.assign(length=-sentences["position"].diff(-1)).query("length > 0")
for found in [scores["any word"], score_rows(sentences, adjust="length").across]:
    assert found["Frenet κ"].value < found["the word Wait"].value
assert scores["the same word"]["Frenet κ"].high < 0.5 < min(s.low for s in scores.loc["entropy"])

# %% [markdown]
# ## Exercises
#
# :::{admonition} Exercise 1: a detector that cannot know
# :class: exercise
# The {term}`embedding` sees no context. Could κ there beat chance? Even at the same word?
# :::

# %% [markdown] tags=["solution"]
# Yes, and in principle yes again. κ there sees three words: the token, the one before it and the
# one after. The adjustment holds the middle one fixed, so a score that survives it may still come
# from a neighbour, such as a blank line before "Wait".

# %% [markdown]
# :::{admonition} Exercise 2: whole sentences
# :class: exercise
# A span of many tokens scores its highest. Why might random numbers then not get 0.5?
# :::

# %% [markdown] tags=["solution"]
# The highest of many numbers beats the highest of a few. If labelled sentences are longer or
# shorter than the rest, every detector's peak inherits that.

# %% [markdown]
# :::{admonition} Exercise 3: a stronger baseline
# :class: exercise
# Write `doubt(trace, layer)`: 1 at "wait", "no" and "actually", in any case, and 0 at other tokens.
# :::


# %% tags=["attempt"]
def doubt(trace, layer):
    raise NotImplementedError


# %% tags=["solution"]
def doubt(trace, layer):
    return [token.strip().lower() in ("wait", "no", "actually") for token in trace.tokens]


# %% tags=["check"]
def doubt_hints(doubt):
    tokens = ["wait", " no", "Actually", " nothing", " all"]
    found = np.asarray(doubt(cc.Trace.from_states(np.eye(5), tokens), 0), float)
    if found.shape != (5,):
        yield "A detector returns one number for each of trace.tokens."
    if not found[0]:
        yield "The token 'wait' should score 1."
    if not found[1]:
        yield "The token ' no' scored 0. Most tokens begin with a space."
    if not found[2]:
        yield "The token 'Actually' scored 0. Ignore the case."
    if found[3:].any():
        yield "Only whole words count: ' nothing' and ' all' should score 0."


check(doubt, doubt_hints)

# %% tags=["mistake"]
check(lambda trace, _: [t.lower() in ("wait", "no", "actually") for t in trace.tokens], doubt_hints)

# %% [markdown] tags=["solution"]
# Each word that you add raises the bar for a detector that claims to see more than words.

# %% [markdown]
# ## Recap
#
# - A file of thoughts and character spans is all that `score_detectors` and the explorer need.
# - Always enter a keyword, and then compare the same word with and without the label.
# - In a reasoning model's thoughts, read by a small one, a keyword beat κ.
