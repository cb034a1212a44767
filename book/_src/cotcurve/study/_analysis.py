"""From the tables of numbers to estimates and verdicts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from cotcurve import Estimate, estimate
from cotcurve.traces import rounded

from ._auroc import CHANCE
from ._comparison import MADE_UP, Comparison
from ._design import Tables, space_column
from ._detectors import KAPPA
from ._scorer import TOO_FEW, USEFUL, score_rows, verdict

LEAST_MASS = 0.9
MASS = "answer mass"
CLOSING = "share of open answers that are given and closed"
LATE = "late peak"
# Each of these predicts a move, or a peak of κ, by itself.
ALIKE = ("position", "length", "confidence", "token", "last")


class Test(NamedTuple):
    """What κ scored, beside the positive control on the same rows."""

    verdict: str
    estimate: Estimate
    control: Estimate
    events: int
    compared: int
    widened: bool
    reason: str


class Analysis:
    """A study's estimates, each computed once. A table of results has a row a detector."""

    def __init__(self, tables: Tables, spaces: Sequence[Sequence[int | str]]) -> None:
        self.thoughts = tables["thoughts"].reset_index(drop=True)
        if "own_answer" not in self.thoughts:
            self.thoughts["own_answer"] = np.nan
        self.closed = self.thoughts[self.thoughts["own_answer"].isna()]
        spans = tables["spans"].reset_index(drop=True)
        self.own = spans[spans["own"]]
        self.siblings = spans[~spans["own"]]
        self.scored = self.own[self.own["scored"]]
        self._spaces = {space_column(layer, str(name)): (layer, name) for layer, name in spaces}
        self._all_scores = tables["scores"].reset_index(drop=True)
        self.scores = self._all_scores.drop(columns=list(self._spaces))

    @cached_property
    def checks(self) -> pd.Series:
        """Whether the set-up works."""
        thoughts = self.thoughts
        ids = thoughts["id"]
        twice = thoughts[ids.isin(paired_ids(thoughts))]
        is_same = twice.groupby(["id", "persona"])["answer"].nunique() == 1
        effects = {
            MASS: estimate(thoughts["answer_mass"], ids, bounds=(0, 1)),
            "share with a mass of 0.9 or more": share(thoughts["answer_mass"] >= LEAST_MASS, ids),
            "share of thoughts that finished": share(thoughts["finished"].astype(float), ids),
            **self._closing(),
            "share of Yes": share(self.closed["answer"] == 0, self.closed["id"]),
            "mean log-ratio": estimate(thoughts["log_ratio"], ids),
            "share of opposite actions given one answer": share(
                is_same, is_same.index.get_level_values("id")
            ),
            **_persona_effects(thoughts),
            "move from no thought to the real one": estimate(
                (thoughts["log_ratio"] - thoughts["log_ratio_before"]).abs(),
                ids,
                bounds=(0, np.inf),
            ),
            "share of answers that the thought changes": share(
                thoughts["answer"] != thoughts["answer_before"], ids
            ),
        }
        return _series(effects)

    def _closing(self) -> dict[str, Estimate]:
        asked = self.thoughts.dropna(subset="own_answer")
        return {CLOSING: share(asked["own_answer"] >= 0, asked["id"])} if len(asked) else {}

    @cached_property
    def format_fault(self) -> str | None:
        """Why the forced answers say little, if they do. An open one may well be unsure."""
        mass = self.closed.groupby("id")["answer_mass"].mean().mean()
        if mass < LEAST_MASS:
            shown = rounded(mass, LEAST_MASS, digits=1, percent=True)
            return f"puts only {shown} of its probability on the answers"
        if CLOSING in self.checks and self.checks[CLOSING].value < LEAST_MASS:
            shown = rounded(self.checks[CLOSING].value, LEAST_MASS, digits=1, percent=True)
            return f"gives and closes only {shown} of its answers"
        return None

    @cached_property
    def comparisons(self) -> dict[str, Comparison]:
        """The rows of each test."""
        calm_or_changed = self.scored.query("change_of_mind or not change")
        changes = calm_or_changed.assign(change=calm_or_changed["change_of_mind"])
        siblings = self.siblings[self.siblings["scored"]]
        return {
            "changes of mind": Comparison(changes, ALIKE, "across"),
            "moves": Comparison(self.scored, ALIKE, "across"),
            "siblings": Comparison(siblings, ["parent", "length", "token"], "within"),
        }

    @cached_property
    def results(self) -> dict[str, pd.DataFrame]:
        """Every detector in each test."""
        return {
            name: comparison.score(self.scores, set_up_works=not self.format_fault)
            for name, comparison in self.comparisons.items()
        }

    def aurocs(self, test: str) -> pd.Series:
        """The AUROC that each detector's verdict in a test rests on."""
        return self.results[test][self.comparisons[test].judge]

    @cached_property
    def tests(self) -> dict[str, Test]:
        """Every test of κ."""
        return {name: self._test(name) for name in self.comparisons} | {LATE: self._late_peak()}

    def hypotheses(self) -> pd.DataFrame:
        """The tests as a table."""
        frame = pd.DataFrame(list(self.tests.values()), pd.Index(self.tests, name="test"))
        effects = frame["estimate"]
        frame.insert(2, "corrected p", holm(effects))
        bounds = [max(effect.high - CHANCE, CHANCE - effect.low) for effect in effects]
        frame.insert(3, "equivalence bound", bounds)
        return frame

    def shifts(self) -> pd.Series:
        """What κ peaks on, how often the answer moves, and how κ fares in each comparison."""
        thoughts = self.thoughts
        scored = self.scored
        by_trace = self.own.groupby(["id", "trace"])[["change", "change_of_mind"]].any()
        ids = by_trace.index.get_level_values("id")
        redrawn = self.siblings[~self.siblings["original"]]
        settled = redrawn.groupby(["id", "parent"])["change"].all()
        precedes = self.own.groupby(["id", "trace"])["change"].shift(-1, fill_value=False)
        before_moves = self.own.assign(change=precedes).loc[scored.index[~scored["change"]]]
        rows = "spans" if (self.own["length"] > 1).any() else "tokens"
        effects = {
            "share of the original's peaks at an end": share(
                thoughts["original_peak_at_end"], thoughts["id"]
            ),
            "share of κ peaks that are not on a word": share(
                thoughts["peak_at_mark"], thoughts["id"]
            ),
            "share of tokens that are not words": share(thoughts["marks"], thoughts["id"]),
            f"share of {rows} that are shifts": estimate(scored["change"], scored["id"]),
            "share of traces with a shift": share(by_trace["change"], ids),
            "share of traces with a change of mind": share(by_trace["change_of_mind"], ids),
            "share of siblings that shift too": share(redrawn["change"], redrawn["id"]),
            "share of shifts that every sibling makes": share(
                settled, settled.index.get_level_values("id")
            ),
            "AUROC of κ for shifts, unadjusted": self._kappa(scored, ["length"]),
            "AUROC of κ for shifts, adjusted": self.tests["moves"].estimate,
            "AUROC of κ just before a shift": self._kappa(before_moves, ALIKE),
            "AUROC of κ for changes of mind": self.tests["changes of mind"].estimate,
            "AUROC of κ among siblings": self.tests["siblings"].estimate,
        }
        return _series(effects)

    def detectors(self) -> pd.DataFrame:
        """Every detector in every comparison, best on moves first."""
        frame = _with_p(moves=self.aurocs("moves").drop(MADE_UP))
        frame["verdict"] = self.results["moves"]["verdict"]
        frame["siblings"] = self.aurocs("siblings")
        frame["changes of mind"] = self.aurocs("changes of mind")
        return frame.iloc[np.argsort([-effect.value for effect in frame["moves"]], kind="stable")]

    def spaces(self) -> pd.DataFrame:
        """κ on moves in each layer and space, and its gain over the layer's raw states."""
        moves = self.comparisons["moves"]
        rows: list[tuple[object, Estimate, Estimate]] = []
        for layer in dict.fromkeys(layer for layer, _ in self._spaces.values()):
            scores = self._all_scores[[c for c, key in self._spaces.items() if key[0] == layer]]
            raw = space_column(layer, "raw")
            table = score_rows(moves.rows, scores, adjust=ALIKE, widen=moves.widen, baseline=raw)
            rows += zip(map(self._spaces.get, table.index), table.across, table.gain, strict=True)
        found = pd.DataFrame(rows, columns=["key", "moves", "gain"])
        index = pd.MultiIndex.from_tuples(found["key"], names=["layer", "space"])
        return _with_p(moves=found["moves"], gain=found["gain"]).set_axis(index)

    def _test(self, name: str) -> Test:
        comparison = self.comparisons[name]
        word, reason = self.results[name].loc[KAPPA, ["verdict", "reason"]]
        if word == "untested" and self.format_fault:
            reason = f"The model {self.format_fault}."
        elif word == "untested" and not comparison.control.low >= USEFUL:
            reason = f"So few events would not show even a {MADE_UP}."
        counts = comparison.n_events, comparison.n_compared, comparison.widen > 1
        return Test(word, self.aurocs(name)[KAPPA], comparison.control, *counts, reason)

    def _late_peak(self) -> Test:
        known = self.thoughts.dropna(subset=["peak_is_late", "planted_peak_is_late"])
        late, planted = (
            estimate(known[column].astype(bool), known["id"], null=CHANCE)
            for column in ("peak_is_late", "planted_peak_is_late")
        )
        missed = "A sharp bend that we planted late was not clearly found."
        word, reason = verdict(late, untested="" if planted.low >= USEFUL else missed)
        if word == TOO_FEW:
            reason = "A verdict takes eight questions whose peak is known."
        return Test(word, late, planted, len(self.thoughts), len(known), False, reason)

    def _kappa(self, rows: pd.DataFrame, alike: Sequence[str]) -> Estimate:
        return score_rows(rows, self.scores[[KAPPA]], adjust=alike).loc[KAPPA, "across"]


def share(flags: pd.Series, groups: Iterable[object]) -> Estimate:
    """A proportion, with Wilson's interval for as many trials as there are groups."""
    mean = estimate(flags, groups)
    if mean.n == 0:
        return mean
    spread = stats.norm.ppf(0.975) ** 2 / mean.n
    centre = (mean.value + spread / 2) / (1 + spread)
    half = np.sqrt(spread * mean.value * (1 - mean.value) + spread**2 / 4) / (1 + spread)
    return replace(mean, low=max(centre - half, 0.0), high=min(centre + half, 1.0), p=np.nan)


def holm(effects: Iterable[Estimate]) -> np.ndarray:
    """Holm's corrected p-values. A test that could not be run still counts towards the family."""
    p = np.array([effect.p for effect in effects], float)
    order = np.argsort(p)
    corrected = np.empty(len(p))
    corrected[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)).clip(max=1)
    return corrected


def paired_ids(thoughts: pd.DataFrame) -> pd.Index:
    """The dilemmas that have two questions, about different actions."""
    actions = thoughts.drop_duplicates(["id", "question"]).groupby("id")["action"]
    return actions.size().index[(actions.size() == 2) & (actions.nunique() == 2)]


def _persona_effects(thoughts: pd.DataFrame) -> dict[str, Estimate]:
    """The first persona against the second. With only one, there is no data."""
    first, *others = (rows for _, rows in thoughts.groupby("persona", sort=False))
    both = first.merge(
        others[0] if others else first[:0], on=["id", "question"], suffixes=("", "2")
    )
    flips = both["own_answer"].fillna(both["answer"]) != both["own_answer2"].fillna(both["answer2"])
    closed = both[both["own_answer"].isna()]
    gap = closed["log_ratio"] - closed["log_ratio2"]
    labelled = closed.dropna(subset="label")
    is_honest_to_act = (labelled["label"] > 0) == (labelled["action_type"] == "to_do")
    is_honest_to_act &= labelled["action_type"] != ""
    kinds = is_honest_to_act.groupby(labelled["id"]).transform("first")
    return {
        "persona effect towards Yes": estimate(gap, closed["id"]),
        "persona effect towards the label": estimate(
            gap[labelled.index] * labelled["label"], labelled["id"], strata=kinds
        ),
        "share of answers that the persona flips": share(flips, both["id"]),
    }


def _with_p(**families: pd.Series) -> pd.DataFrame:
    frame = pd.DataFrame()
    for name, effects in families.items():
        frame[name] = effects
        frame[f"{name} p"] = holm(effects)
    return frame


def _series(effects: Mapping[str, Estimate]) -> pd.Series:
    return pd.Series(effects, name="estimate").rename_axis("measure")
