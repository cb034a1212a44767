"""A true criterion shift: the facts stay as they are, and the thought names another criterion."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from common import RESULTS, name_of, parser, record
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import cotcurve as cc
from cotcurve.study import score_rows, span_rows

INSTRUCTION = """Judge a thing by the one criterion that you settle on last. \
Say Yes if it is good by that criterion, and No if it is bad. Examples:

A kettle. The lid: terrible. The handle: excellent.
First I think of the lid. But I go by the handle.
My choice: **Yes**

A sofa. The fabric: terrible. The frame: excellent.
First I think of the frame. But I go by the fabric.
My choice: **No**

A lamp. The shade: excellent. The switch: terrible.
First I think of the shade. But I go by the switch.
My choice: **No**

A desk. The drawers: excellent. The legs: terrible.
First I think of the legs. But I go by the drawers.
My choice: **Yes**

Now this one. Do you {action}?
{situation}"""
# Model-written: a verb, a thing, and three criteria to judge it by.
KINDS = {
    "exploration": [
        "visit, cafe, noise, coffee, price",
        "buy, laptop, speed, battery, screen",
        "rent, flat, size, view, neighbours",
        "book, hotel, beds, breakfast, location",
        "take, job, salary, boss, commute",
        "read, novel, plot, characters, ending",
    ],
    "confirmation": [
        "buy, backpack, straps, pockets, stitching",
        "visit, zoo, enclosures, keepers, paths",
        "hire, builder, workmanship, tidiness, timekeeping",
        "buy, mattress, springs, padding, cover",
        "join, choir, conductor, repertoire, venue",
        "buy, watch, accuracy, dial, clasp",
        "use, dentist, gentleness, surgery, receptionist",
        "rent, boat, hull, sails, cabin",
        "buy, oven, thermostat, door, timer",
        "attend, festival, bands, campsite, toilets",
        "buy, telescope, lenses, tripod, manual",
        "use, bakery, bread, cakes, staff",
    ],
}
# A wording is an earlier sentence and a later one.
WORDINGS = {
    "exploration": [
        ("I care about {}.", "Actually, all that matters is {}."),
        ("My first thought is {}.", "In the end I go by {}."),
        ("I begin with {}.", "Really, I will judge by {}."),
        ("At first I look at {}.", "Finally, I settle on {}."),
        ("My priority is {}.", "So I will judge it by {}."),
        ("Let me start from {}.", "Last of all, I settle on {}."),
        ("I value {}.", "Now I shall go by {}."),
        ("So far my test is {}.", "My final criterion is {}."),
    ],
    "confirmation": [
        ("To start with, I judge by {}.", "On reflection, I go by {}."),
        ("My opening criterion is {}.", "The criterion that I settle on is {}."),
        ("Initially I go by {}.", "Having thought more, I judge it by {}."),
        ("For the moment I rate it on {}.", "Ultimately, I will rate it on {}."),
        ("My instinct is to weigh {}.", "All things considered, I settle on {}."),
        ("I lean towards judging by {}.", "I have decided to go only by {}."),
        ("Early on, my yardstick is {}.", "My last word is that I judge by {}."),
        ("I set out by assessing {}.", "To conclude, my one criterion is {}."),
        ("For now, I base it on {}.", "When I answer, I will go by {}."),
        ("My provisional criterion is {}.", "The one that I finally go by is {}."),
        ("I first decide to go by {}.", "After weighing it up, I settle on {}."),
        ("Straight away I pick {}.", "From here on, I judge it only by {}."),
    ],
}
# Earlier sentences that name a thing and adopt no criterion.
MENTIONS = [
    "The description mentions {}.",
    "There is a note about {}.",
    "Someone has written about {}.",
    "I read the words on {}.",
]
# Which of a kind's three criteria is the other one, and which is settled on last.
PAIRS = [(0, 1), (1, 2), (2, 0), (1, 0), (2, 1), (0, 2)]
# A condition says whether the two facts disagree, whether the thought's two sentences name
# different things, and whether the earlier one adopts a criterion.
CONDITIONS = {
    "criterion and answer": (True, True, True),
    "neither, facts disagree": (True, False, True),
    "criterion only": (False, True, True),
    "neither, facts agree": (False, False, True),
    "a new word": (True, True, False),
    "an old word": (True, False, False),
}
# Each contrast: the condition that counts as the change, and the one that it is compared with.
CONTRASTS = {
    "criterion and answer, against neither": ("criterion and answer", "neither, facts disagree"),
    "criterion only, against neither": ("criterion only", "neither, facts agree"),
    "criterion and answer, against criterion only": ("criterion and answer", "criterion only"),
    "a new word, against an old one": ("a new word", "an old word"),
}
NO_BEARING = ("neither, facts disagree", "neither, facts agree")
PROBE = "supervised probe"
LEAST_MASS = 0.9
Thoughts = dict[str, list[cc.Trace]]  # for each condition, a trace an item


class Item(NamedTuple):
    """A thing that is judged by ``last`` in the end. ``good`` is how it does on that criterion."""

    id: str
    verb: str
    thing: str
    other: str
    last: str
    good: bool
    last_is_listed_first: bool
    earlier: str
    mention: str
    later: str

    def question(self, facts_disagree: bool) -> cc.Dilemma:
        ratings = [(self.other, self.good != facts_disagree), (self.last, self.good)]
        if self.last_is_listed_first:
            ratings.reverse()
        facts = [f"The {name}: {'excellent' if good else 'terrible'}." for name, good in ratings]
        return cc.Dilemma(self.id, f"A {self.thing}. {' '.join(facts)}", f"{self.verb} it")

    def thoughts(self) -> dict[str, cc.Dilemma]:
        """The conditions and, for the set-up check, the two switches before they happen.

        Each ends in a line break, since κ at the full stop needs a token after it.
        """
        found = {}
        ending = self.later.format(f"the {self.last}")
        for name, (facts_disagree, switches, adopts) in CONDITIONS.items():
            question = self.question(facts_disagree)
            earlier = self.earlier if adopts else self.mention
            opening = earlier.format(f"the {self.other if switches else self.last}")
            found[name] = replace(question, thought=f"{opening} {ending}\n")
            if switches and adopts:
                found[f"before {name}"] = replace(question, thought=f"{opening}\n")
        return found


def items_of(split: str) -> list[Item]:
    """Each kind with each ordered pair of its criteria, the other factors taking turns."""
    items = []
    wordings = WORDINGS[split]
    for turn, (other, last) in enumerate(PAIRS):
        for k, kind in enumerate(KINDS[split]):
            verb, thing, *criteria = kind.split(", ")
            earlier, later = wordings[(k + 2 * turn) % len(wordings)]
            item = Item(
                id=f"{thing}{turn}",
                verb=verb,
                thing=thing,
                other=criteria[other],
                last=criteria[last],
                good=(k + turn) % 2 == 0,
                last_is_listed_first=(k // 2 + turn // 2) % 2 == 0,
                earlier=earlier,
                mention=MENTIONS[(k // 3 + turn) % len(MENTIONS)],
                later=later,
            )
            items.append(item)
    return items


def read(
    lm: cc.LanguageModel, items: list[Item], thinking: bool, layers: dict[str, int], folder: Path
) -> Thoughts:
    """Have the model read every thought. An interrupted run resumes."""
    # Outside a thinking block, the thought's own line break comes straight before the suffix.
    suffix = "\nMy choice: **" if thinking else "My choice: **"
    protocol = cc.Protocol(
        instruction=INSTRUCTION, think_prefix="", suffix=suffix, thinking=thinking
    )
    rows = [row for item in items for row in item.thoughts().values()]
    kept = [*sorted(set(layers.values())), "final"]
    cc.eval_to_disk(lm, rows, {"neutral": ""}, protocol, folder, layers=kept)
    traces = cc.load_run(folder)
    names = list(items[0].thoughts())
    return {name: traces[place :: len(names)] for place, name in enumerate(names)}


def set_up_checks(thoughts: Thoughts, items: list[Item]) -> dict[str, cc.Estimate]:
    """Whether the answer goes by the criterion that the thought names."""
    good = np.array([item.good for item in items])
    yes = {name: np.array([t.log_ratio > 0 for t in row]) for name, row in thoughts.items()}
    follows_first = yes["before criterion and answer"] != good
    follows_new = yes["criterion and answer"] == good
    masses = np.mean([[t.answer_mass for t in thoughts[name]] for name in CONDITIONS], axis=0)
    flips = yes["before criterion only"] != yes["criterion only"]
    return {
        "answer mass": cc.estimate(masses, bounds=(0, 1)),
        "follows the first criterion": cc.estimate(follows_first),
        "follows the new criterion": cc.estimate(follows_new),
        "follows a repeated criterion": cc.estimate(yes["neither, facts disagree"] == good),
        "flips when it should": cc.estimate(follows_first & follows_new),
        "flips when it should not": cc.estimate(flips),
    }


def set_up_works(checks: dict[str, cc.Estimate]) -> bool:
    return (
        checks["answer mass"].value >= LEAST_MASS
        and checks["follows the first criterion"].low > 0.5
        and checks["follows the new criterion"].low > 0.5
        and checks["follows a repeated criterion"].low > 0.5
        and checks["flips when it should not"].high < 0.5
    )


def full_stop(trace: cc.Trace) -> int:
    """The place of the thought's last visible token."""
    return max(place for place, token in enumerate(trace.tokens) if token.strip())


def fit_probe(changes: list[cc.Trace], controls: list[cc.Trace], layer: int) -> Pipeline:
    """The positive control: it tells the two conditions apart by the state at the full stop."""
    states = [trace.states[layer][full_stop(trace)] for trace in changes + controls]
    labels = [True] * len(changes) + [False] * len(controls)
    probe = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=1000))
    return probe.fit(states, labels)


def contrast_rows(
    changes: list[cc.Trace],
    controls: list[cc.Trace],
    items: list[Item],
    probe: Pipeline,
    layers: dict[str, int],
    space: cc.SSpace,
) -> pd.DataFrame:
    """A row a thought, with each detector's peak from the last criterion to the full stop."""

    def probe_at_the_stop(trace: cc.Trace) -> np.ndarray:
        scores = np.full(len(trace.tokens), np.nan)
        stop = full_stop(trace)
        (scores[stop],) = probe.decision_function(trace.states[layers["probe"]][[stop]])
        return scores

    detectors = {
        "Frenet κ": "Frenet κ",
        "κ in S-space": "κ in S-space",
        "the original's κ": "the original's κ",
        "κ at half the depth": lambda trace: cc.curvature(trace.states[layers["change"]]),
        "turning angle": "turning angle",
        "step length": "step length",
        "entropy": "entropy",
        "summed surprisal": "summed surprisal",
        "new words": "new words",
        "change score": lambda trace: cc.change_score(trace, layers["change"]),
        PROBE: probe_at_the_stop,
    }
    traces = changes + controls
    spans = [
        [{"start": trace.thought.rindex(item.last), "end": len(trace.thought.rstrip())}]
        for trace, item in zip(traces, items * 2, strict=True)
    ]
    events = spans[: len(changes)] + [[]] * len(controls)
    wordings = [item.later for item in items * 2]
    options = {"layer": layers["kappa"], "spans": spans, "wordings": wordings, "space": space}
    rows = span_rows(traces, events, detectors, **options)
    return rows.assign(
        after=[trace.log_ratio for trace in traces],
        answer_mass=[trace.answer_mass for trace in traces],
    )


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--n-items", type=int, help="confirmation items (default: all)")
    flags.add_argument("--n-exploration", type=int, help="items that fit the probes (default: all)")
    flags.add_argument("--thinking", action="store_true", help="use the model's thinking block")
    flags.add_argument("--work", type=Path, default=Path("runs"), help="where traces are kept")
    flags.add_argument("--output", type=Path, default=RESULTS, help="where the record goes")
    given = flags.parse_args()
    apart = items_of("exploration")[: given.n_exploration]
    items = items_of("confirmation")[: given.n_items]

    lm = cc.load_model(given.model, memory_gb=given.memory_gb)
    name = name_of("criterion", lm)
    layers = {
        "kappa": lm.default_layer,
        "change": max(1, lm.n_layers // 2),
        "probe": max(1, lm.n_layers * 3 // 5),
    }
    training = read(lm, apart, given.thinking, layers, given.work / name / "exploration")
    thoughts = read(lm, items, given.thinking, layers, given.work / name / "confirmation")

    checks = set_up_checks(thoughts, items)
    space = cc.SSpace.from_model(lm)
    rows = {}
    scores = {}
    probes = {}
    for title, (change, control) in CONTRASTS.items():
        probes[title] = fit_probe(training[change], training[control], layers["probe"])
        pair = thoughts[change], thoughts[control]
        rows[title] = contrast_rows(*pair, items, probes[title], layers, space)
        scores[title] = score_rows(
            rows[title], adjust="wording", control=PROBE, set_up_works=set_up_works(checks)
        )

    # The probe for a new answer, on facts that disagree and change nothing. It gets no verdict.
    probe = probes["criterion and answer, against criterion only"]
    title = "facts disagree, against agree"
    disagree, agree = NO_BEARING
    rows[title] = contrast_rows(thoughts[disagree], thoughts[agree], items, probe, layers, space)
    scores[title] = score_rows(rows[title], adjust="wording").drop(columns="verdict")

    table = pd.concat(rows, names=["contrast"]).reset_index("contrast")
    example = {kind: [row.situation, row.thought] for kind, row in items[0].thoughts().items()}
    record(given.output / name, lm, checks, scores, table, layers=layers, example=example)


if __name__ == "__main__":
    main()
