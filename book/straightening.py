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
# {cite:p}`radford2019gpt2`?
#
# **Prerequisites:** the turning angle, from {doc}`frenet_serret`. **Reading time:** 15 minutes.

# %% tags=["parameters"]
from typing import Optional, Union

model: str = "HuggingFaceTB/SmolLM2-360M-Instruct"  # tested after GPT-2
device: Optional[str] = None  # such as cpu, cuda or mps; None takes a GPU if there is one
dtype: str = "float32"  # or bfloat16, for a large model on a GPU
dataset: str = "builtin"  # this page's sentences, or dilemmas (file or hub)
columns: dict[str, Union[str, list[str], None]] = {}  # your names for the data's columns
n_sentences: int = 60  # sentences to measure, at most; 2 or more
seed: int = 0  # fixes the sample and the untrained weights

# %% mystnb={"code_prompt_show": "Show the sentences"} tags=["hide-input"]
SENTENCES = """\
The ferry was cancelled because of the fog.
She keeps her spare key under a flowerpot by the back door.
Prices rose faster than wages for the third year in a row.
Could you turn the music down a little?
A thin layer of ice had formed on the pond overnight.
My grandfather repaired watches until his eyesight began to fail.
The committee will publish its findings at the end of the month.
Stir the onions until they are soft and golden.
Nobody expected the goalkeeper to score in the final minute.
Most volcanoes lie close to the edges of tectonic plates.
I forgot to charge my phone last night.
The museum has returned two bronze statues to the country where they were made.
If the rain stops before noon, we can still paint the fence.
He apologised, but she had already left the room.
Bees tell each other where to find flowers by dancing.
The update fixes a bug that caused the program to crash on startup.
Why did the lights go out in the middle of the concert?
Our neighbours have adopted an elderly dog with three legs.
The judge ruled that the contract had never been valid.
Take the second road on the left after the bridge.
It was the coldest winter that anyone in the village could remember.
Children learn new words at an astonishing rate.
The hotel was clean and quiet, although the breakfast was disappointing.
Several passengers were treated for minor injuries at the scene.
You should back up your files before installing anything new.
The old lighthouse now serves as a small restaurant.
After the war, many families moved from the farms to the cities.
Her second novel is much funnier than her first.
Water expands when it freezes, which is why pipes burst in winter.
We are sorry to hear that your order arrived damaged.
The orchestra tuned up while the audience found their seats.
Do not take this medicine on an empty stomach.
A fox has been stealing shoes from gardens all along our street.
The company plans to open four new factories by next spring.
They argued about the map for most of the journey.
Light from the nearest stars takes several years to reach us.
Please leave your boots outside the door.
The mayor promised that the new library would be finished on time.
When I was ten, I wanted to be a train driver.
Thick smoke drifted across the motorway and slowed the traffic.
Every even number can be divided by two without a remainder.
His speech was short, honest and surprisingly moving.
The tomatoes ripened early this year thanks to the warm weather.
Has anyone seen the scissors that were in this drawer?
Researchers followed two thousand patients over a period of twelve years.
The baby finally fell asleep in the car.
Merchants carried silk and spices across the desert on camels.
I would have called you if I had known you were in town.
The river floods the lower fields almost every autumn.
Tickets go on sale at nine tomorrow morning.
She tightened the last bolt and stepped back to admire the bicycle.
Voters in the north turned out in record numbers.
An octopus can squeeze through a gap the size of a coin.
The landlord still has not fixed the heating.
Although the film is long, it never feels slow.
Fold the paper in half and cut along the dotted line.
The teacher asked each pupil to bring an object from home.
Interest rates are likely to stay high for some time.
What a strange place to build a railway station!
Two climbers were rescued after spending the night on a narrow ledge.
My sister speaks three languages and is learning a fourth.
The castle was rebuilt in stone after a fire destroyed the wooden one.
Regular exercise helps many people to sleep better.
He ordered a black coffee and opened the newspaper.
The password must contain at least one number and one capital letter.
Wild geese passed over the house just before dawn.
Neither side was willing to make the first offer.
This jacket looked much darker in the shop.
Engineers closed the tunnel when they found cracks in the roof.
How long does it take to walk to the harbour from here?
The painter spent her last years on a remote island.
Plants use sunlight to turn water and carbon dioxide into sugar.
We missed the last bus and had to share a taxi.
The union has called for a strike over pensions.
Somewhere in the attic there is a box of old letters.
The champion lost the first set but won the next three.
Applications received after the deadline will not be considered.
A good soup begins with a good stock.
The detective noticed that the window had been broken from the inside.
Fewer people pay with cash than did a decade ago.
Let me know whether Thursday afternoon suits you.
The telescope sits on a mountain where the air is dry and clear.
Her voice trembled as she read out the names.
Farmers are worried that the drought will ruin the harvest.
I have never understood the rules of cricket.
The two languages share many words but have very different grammars.
Press and hold the button until the green light flashes.
By the time we reached the summit, the clouds had hidden the view.
The bakery on the corner sells out before lunch.
Doctors once believed that bad air caused most diseases.
His brother borrowed the ladder in June and never brought it back.
The treaty was signed after months of secret talks.
Are these seats taken, or may we sit here?
Waves have slowly carved a row of caves into the cliff.
The students built a robot that sorts rubbish by colour.
Thank you all for coming at such short notice.
Profits fell sharply, and the chief executive resigned a week later.
The cat watched the washing machine with deep suspicion.
Snow is expected on higher ground later this evening.
At the end of the story, the king gives away everything he owns.
""".splitlines()

# %% tags=["hide-input"]
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from numpy.linalg import norm
from transformers import AutoModelForCausalLM
from transformers.initialization import no_init_weights

import cotcurve as cc
from cotcurve.book import check, glue, say, setup, show, table
from cotcurve.widgets import Frames, Plot, Select, Slider, Tokens

setup()
rng = np.random.default_rng(seed)
GREEN = "#009E73"
STYLES = {"trained": (GREEN, "-"), "untrained": ("#777777", "--")}

if dataset == "builtin":
    pool = SENTENCES
else:
    openings = (d.situation.split()[:19] for d in cc.load_dilemmas(dataset, columns=columns))
    pool = list(dict.fromkeys(" ".join(words) for words in openings if len(words) >= 4))
if min(n_sentences, len(pool)) < 2:
    raise cc.CotcurveError("This chapter needs at least 2 sentences, of 4 or more words each.")
sentences = [pool[i] for i in rng.permutation(len(pool))[:n_sentences]]
glue("n_sentences", len(sentences))


def measure(lm, texts):
    """For each quantity, a list with one [layers, tokens] array a text."""
    found = {"angle": [], "kappa": [], "size": []}
    for states in cc.text_states(lm, texts, layers=range(lm.n_layers + 1)):
        paths = list(states.values())
        found["angle"].append(np.degrees([cc.turning_angle(p) for p in paths]))
        found["kappa"].append(np.array([cc.curvature(p) for p in paths]))
        found["size"].append(norm(paths, axis=-1))
    return found


def measure_with_twin(lm, keep=True):
    trained, place = measure(lm, sentences), lm.model.device
    if not keep:
        lm.model.to_empty(device="meta")  # frees its memory for the twin
    torch.manual_seed(seed)
    with no_init_weights():  # or every weight would be drawn twice
        new = AutoModelForCausalLM.from_config(lm.model.config, dtype=lm.model.dtype)
    new.init_weights()
    twin = cc.LanguageModel(new.to(place), lm.tokenizer)
    return {"trained": trained, "untrained": measure(twin, sentences)}


def by_sentence(values, first_token=False):
    """The mean along each path, as [sentences, layers]."""
    start = 1 if first_token else 2  # only the angle at index 1 uses index 0
    return np.array([np.nanmean(v[:, start:-1], axis=1) for v in values])


def change(found, first_token=False):
    """Each sentence's mean angle, less its own at layer 1."""
    angles = by_sentence(found["angle"], first_token)
    return angles - angles[:, [1]]


def plot_changes(results, name, also_first_token=False):
    fig, ax = plt.subplots(figsize=(5.4, 3.6))
    ax.axhline(0, color="#BBBBBB", lw=1)
    for state, found in results.items():
        color, style = STYLES[state]
        means = map(cc.estimate, change(found).T[1:])
        value, low, high = np.array([(m.value, m.low, m.high) for m in means]).T
        x = range(1, len(value) + 1)
        ax.plot(x, value, style, color=color, label=state)
        ax.fill_between(x, low, high, color=color, alpha=0.25, lw=0)
        if also_first_token:
            tilted = change(found, first_token=True).mean(axis=0)[1:]
            ax.plot(x, tilted, ":", color=color, label="with token 1")
    ax.set(title=name, xlabel="layer", ylabel="change in mean angle (°)")
    ax.locator_params(axis="x", integer=True)
    fig.legend(loc="outside lower center", ncols=2)
    show(fig, f"Change in turning angle by layer for {name}, trained and untrained.")


gpt2_lm = cc.load_model("openai-community/gpt2", device=device)
gpt2 = measure_with_twin(gpt2_lm)
plot_changes(gpt2, "GPT-2")

# %% [markdown]
# At each point of a path we take the {term}`turning angle`: 0° is straight on, and 180° is straight
# back. We average it along the path, and compare each sentence with itself at layer 1. **Below zero
# means straighter.** Bands are 95% intervals over {glue:text}`n_sentences:d` sentences.
#
# A fall might come from the wiring alone, since every block mixes earlier tokens into later ones.
# So the dashed line is a control: a twin with the same wiring and random weights, which has never
# read a word.
#
# A mean can hide a lot, so try some single sentences. Their first and last tokens have no angle.


# %% tags=["hide-input"]
def draw(i, layer):
    ours, twin = (found["angle"][i][layer] for found in gpt2.values())
    tokens = [gpt2_lm.tokenizer.decode([t]) for t in gpt2_lm.tokenizer.encode(sentences[i])]
    x = np.arange(1, len(tokens) + 1)
    return [
        Plot("Along the sentence", "token", "turning angle (°)", fixed=True, wide=True)
        .line(x, ours, "trained", color=GREEN, dots=True)
        .line(x, twin, "untrained", color="muted", dashed=True),
        Tokens("Turning angle in the trained model (°)", tokens, ours, wide=True),
    ]


choice = Select("Sentence", {s: i for i, s in enumerate(sentences[:12])})
Frames(
    draw,
    [choice, Slider("Layer", range(gpt2_lm.n_layers + 1), start=1, play=True)],
    question="Play through the layers. Does the whole sentence straighten? Is any token special?",
)

# %% [markdown]
# ## How much is a few degrees?
#
# None of those paths looks like a straight line. To get a sense of scale, take a toy with one dial,
# *memory*. Each point keeps that share of the point before it, and adds something new.


# %%
def toy_angle(memory, n_points=200, d=768):
    path = rng.normal(size=(n_points, d))
    for t in range(1, n_points):
        path[t] += memory * path[t - 1]
    return np.degrees(np.nanmean(cc.turning_angle(path)))


for memory in (0, 0.25, 0.5, 0.75, 1):
    print(f"memory {memory:.2f}: {toy_angle(memory):.0f}°")

# %% [markdown]
# With no memory the path is a cloud of unrelated points, and turns by 120°. With perfect memory it
# is a random walk, and turns by 90°. The whole way from remembering nothing to remembering
# everything is 30°, so a fall of a few degrees is a good part of it.
#
# ## Beware the first token
#
# The opening figure left one point off each path. Here is why.

# %% tags=["hide-input"]
fig, ax = plt.subplots(figsize=(5.4, 3.2))
for state, found in gpt2.items():
    color, style = STYLES[state]
    first = np.median([size[:, 0] for size in found["size"]], axis=0)
    rest = np.median(np.hstack([size[:, 1:] for size in found["size"]]), axis=1)
    ax.plot(first / rest, style, color=color, label=state)
    glue(f"excess_{state}", (first / rest).max())
ax.set(title="Token 1's state against the others'", xlabel="layer", ylabel="times as long")
ax.legend()
show(fig, "By layer, the first token's state length over the others'. It is huge only if trained.")

# %% [markdown]
# In GPT-2 the first token's state grows to {glue:text}`excess_trained:.0f` times the median length
# of the others. The path begins with a giant leap in from far away, and the angle where it lands,
# at token 2, says little about the sentence.
#
# That is only one angle, but a short sentence has only about ten. And since training makes the
# leap, the twin cannot control for it. So we measure both ways, and judge without the first token.
# The model still reads it. (If a tokenizer opens each text with a marker, that is the first token.)
#
# ## How deep is the dip?
#
# It is tempting to read off the lowest point, but the lowest of many noisy numbers is partly just
# lucky. So half of the sentences choose the layer, and the other half measure the change there.


# %%
def dip(results, first_token=False):
    trained = change(results["trained"], first_token)  # [sentences, layers]
    twin = change(results["untrained"], first_token)
    layer = 1 + trained[0::2, 1:].mean(axis=0).argmin()
    trained, twin = trained[1::2, layer], twin[1::2, layer]
    changes = {"trained": trained, "twin": twin, "gap": trained - twin}
    return {"layer": layer} | {name: cc.estimate(values) for name, values in changes.items()}


# %% tags=["hide-input"]
def report(results, name):
    """Tabulate both dips, and judge by the one that leaves the first token out."""
    clean = dip(results)
    table(pd.DataFrame({"without token 1": clean, "with it": dip(results, True)}).map(str))
    ours, twin = clean["trained"], clean["twin"]
    facts = (
        f"Without the first token, the angle in {name} changes by {ours.value:+.1f}° from layer 1 "
        f"to layer {clean['layer']}, and in its untrained twin by {twin.value:+.1f}°. "
    )
    if ours.verdict == "too few to tell":
        outcome = f"There are too few sentences to tell whether {name} straightens."
    elif ours.verdict != "negative":
        outcome = facts + "We do not find straightening."
    elif clean["gap"].verdict != "negative":
        outcome = facts + "The path straightens, but we cannot credit that to training."
    elif twin.value < ours.value / 2:
        outcome = facts + "The path straightens, but the twin falls more than half as far."
    else:
        outcome = facts + "The path straightens, and it takes training: the published pattern."
    start, twin_start = (cc.estimate(by_sentence(r["angle"])[:, 1]) for r in results.values())
    say(f"{outcome} At layer 1 the angle was {start}, and the twin's was {twin_start}.")
    return outcome


glue("gpt2_outcome", report(gpt2, "GPT-2"))

# %% [markdown]
# ## The book's own model
#
# The paper makes no promise about our model, which has a different design and has been tuned to
# chat. We put it through the same steps. The dotted lines put the first token back.

# %% tags=["hide-input"]
own = measure_with_twin(cc.load_model(model, device=device, dtype=dtype), keep=False)
own_name = model.rstrip("/").rpartition("/")[2]
plot_changes(own, own_name, also_first_token=True)
glue("own_outcome", report(own, own_name))

# %% [markdown]
# Put three questions to these results.
#
# - **Does the dashed line stay flat, as in the paper?** If not, this design straightens paths even
#   with random weights, and a fall alone is no sign of learning.
# - **Are the dotted lines further apart than the others?** That extra is the first token's work.
# - **Where do the lines start?** Each is drawn from its own layer 1. A twin that starts at a lower
#   angle can fall less and still be the straighter of the two.
#
# ## Limits
#
# - This is the paper's first experiment in miniature, so compare shapes and not depths. It had
#   larger models and sentences that people wrote. Our defaults are model-written, with 6 to 19
#   words each. If you set `dataset`, we take the first 19 words of each situation.
# - Our intervals cover the choice of sentences only. Each twin is a single draw of random weights;
#   change `seed` for another.
# - Finding the effect shows that our code can see a few degrees *on average*. It does not show that
#   a bend at one token means anything, or that κ would do as well as the angle (Exercise 3).
#
# ## Exercises
#
# :::{admonition} Exercise 1: degrees as memory
# :class: exercise
# In the toy, a memory of $m$ gives a turning angle with $\cos\theta = -(1 - m)/2$. Write
# `memory_of(angle)`, the memory that matches an angle in degrees.
# :::


# %% tags=["attempt"]
def memory_of(angle):
    raise NotImplementedError


# %% tags=["solution"]
def memory_of(angle):
    return 1 + 2 * np.cos(np.radians(angle))


angles = by_sentence(gpt2["trained"]["angle"]).mean(axis=0)
for k in (1, dip(gpt2)["layer"]):
    print(f"GPT-2, layer {k}: {angles[k]:.1f}°, like a memory of {memory_of(angles[k]):.2f}")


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
# The paper suggests a reason for straightening: on a straight path, you can predict the next point
# by carrying on. But the toy never carries on the way it was going. Any angle between 90° and 120°
# can come from states that merely resemble their neighbours.

# %% [markdown]
# :::{admonition} Exercise 2: word salad
# :class: exercise
# Suppose that we shuffle the words of each sentence. If straightening has to do with predicting
# language, what should happen to GPT-2's dip? What does this control add to the untrained twin?
# :::

# %% tags=["solution"]
salad = measure(gpt2_lm, [" ".join(rng.permutation(s.split())) for s in sentences[1::2]])
lowest = dip(gpt2)["layer"]  # chosen by the other half of the sentences
real, mixed = change(gpt2["trained"])[1::2, lowest], change(salad)[:, lowest]
for name, values in {"real": real, "shuffled": mixed, "gap": real - mixed}.items():
    print(f"{name}: {cc.estimate(values)}")

# %% [markdown] tags=["solution"]
# The dip should shrink, which would put the gap's interval below zero. The twin keeps the text and
# spoils the model; this control keeps the model and spoils the text. Whatever dip is left for the
# salad does not need the words to be in order.

# %% [markdown]
# :::{admonition} Exercise 3: the wrong ruler
# :class: exercise
# Every block adds to the stream, so states grow with depth. If we had measured κ in place of the
# angle, would the *untrained* GPT-2 seem to straighten?
# :::

# %% tags=["solution"]
for quantity, values in gpt2["untrained"].items():
    means = by_sentence(values)
    print(f"{quantity}, last layer over layer 1: {cc.estimate(means[:, -1] / means[:, 1])}")

# %% [markdown] tags=["solution"]
# A circle twice as large has half the curvature, so κ falls in a model that has learned nothing.
# The angle ignores size, which makes it the ruler to use *across* layers.

# %% [markdown]
# ## Recap
#
# - Test an instrument on a known effect before trusting it on an unknown one.
# - {glue:text}`gpt2_outcome`
# - {glue:text}`own_outcome`
# - The first token can lie far from all the others, so check any result without it.
# - To compare layers, use the angle. κ also changes with the size of the path.
#
# Now for the beach. We begin in {doc}`a model so small <glass_box>` that we know the truth at every
# token.
