"""From the tables of numbers to estimates and verdicts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from .._detectors import KAPPA
from .._errors import CotcurveError
from .._intervals import Estimate, estimate
from ._auroc import CHANCE, NO_DATA, auroc, gain
from ._crossed import PROBE
from ._design import LONGEST_SIBLING
from ._folder import Tables
from ._scorer import DETECTOR, SPACE, USEFUL, matched, score_rows, verdict

LEAST_MASS = 0.9
LEAST_FLIPPED = 0.25
MADE_UP = "made-up detector of 0.75"
MASS = "answer mass"
CROSSED_MASS = "answer mass after a crossed thought"
FLIPPED = "share flipped: crossed reversal"
FLIP_MARGIN = "share flipped: crossed reversal minus reaffirmation"
READS = "AUROC of the probe that reads the current answer"
# Each of these predicts a move, or a peak of κ, by itself.
ALIKE = ("position", "length", "confidence", "token", "last")
_MADE_UP_GAP = np.sqrt(2) * stats.norm.ppf(0.75)
_N_DRAWS = 21


class Test(NamedTuple):
    """What κ scored, beside the positive control on the same rows."""

    verdict: str
    estimate: Estimate
    control: Estimate


class Analysis:
    """A study's estimates, each computed once. A table of scores has a row a detector."""

    def __init__(self, tables: Tables) -> None:
        self.traces = tables["traces"].reset_index(drop=True)
        self.tokens = tables["tokens"].reset_index(drop=True)
        self.scored = self.tokens[self.tokens["scored"]]
        none = self.tokens[:0]
        self.sibling_rows = tables.get(
            "siblings", none.assign(group=0, original=False, line_break=False)
        )
        no_lines = none.assign(kind="", sentence=0, answer=0, answer_before=0, answer_mass=0.0)
        crossed = tables.get("stances", no_lines).reset_index(drop=True)
        self.stance_rows = crossed[crossed["kind"] == "stance"]
        self.aside_rows = crossed[crossed["kind"] == "aside"]
        self.planted_rows = self.stance_rows
        if "plants" in tables:
            self.planted_rows = tables["plants"].query("scored")
        _check_pooled(self.traces)

    @cached_property
    def checks(self) -> pd.Series:
        """Whether the set-up works."""
        traces = self.traces
        ids = traces["id"]
        twice = traces[ids.isin(paired_ids(traces))]
        is_same = twice.groupby(["id", "persona"])["answer"].nunique() == 1
        known = traces.dropna(subset="log_ratio_before")
        effects = {
            MASS: estimate(traces["answer_mass"], ids, bounds=(0, 1)),
            "share with a mass of 0.9 or more": share(traces["answer_mass"] >= LEAST_MASS, ids),
            "share of thoughts that finished": share(traces["finished"].astype(float), ids),
            "share of Yes": share(traces["answer"] == 0, ids),
            "mean log-ratio": estimate(traces["log_ratio"], ids),
            "share of opposite actions given one answer": share(
                is_same, is_same.index.get_level_values("id")
            ),
            **_persona_effects(traces),
            "move from no thought to the real one": estimate(
                (known["log_ratio"] - known["log_ratio_before"]).abs(),
                known["id"],
                bounds=(0, np.inf),
            ),
            "share of answers that the thought changes": share(
                known["answer"] != known["answer_before"], known["id"]
            ),
            READS: self._probe_reads(),
            **_stance_checks(self.stance_rows, self.aside_rows),
        }
        return _series(effects)

    @cached_property
    def reversals_work(self) -> bool:
        """Whether our reversals flip the answer, and more often than reaffirmations do."""
        flips = self.checks[FLIPPED].value >= LEAST_FLIPPED
        return flips and self.checks[FLIP_MARGIN].verdict == "positive"

    @cached_property
    def moves(self) -> pd.DataFrame:
        """Moves against like spans of other dilemmas."""
        return self._own(self.scored, ALIKE, "across")

    @cached_property
    def siblings(self) -> pd.DataFrame:
        """Among a move and its whole siblings, those that moved against like ones that did not."""
        rows = self.sibling_rows
        whole = rows[rows["original"] | (rows["length"] < LONGEST_SIBLING)]
        return self._own(whole, ["group", "length", "line_break"], "within")

    @cached_property
    def changes_of_mind(self) -> pd.DataFrame:
        """Changes of mind against like spans that are no move."""
        rows = self.scored.query("change_of_mind or not change")
        return self._own(rows.assign(change=rows["change_of_mind"]), ALIKE, "across")

    @cached_property
    def stances(self) -> pd.DataFrame:
        """Reversals that we wrote, against the same sentence where it reaffirms."""
        works = self.checks[CROSSED_MASS].value >= LEAST_MASS and self.reversals_work
        rows = self.stance_rows if len(self.stance_rows) else self.planted_rows
        control = PROBE if len(self.stance_rows) else None
        return score_rows(rows, adjust="sentence", control=control, set_up_works=works)

    @cached_property
    def asides(self) -> pd.Series:
        """The same for a contradiction that has no bearing on the answer."""
        return score_rows(self.aside_rows, adjust="sentence")["across"]

    @cached_property
    def tests(self) -> dict[str, Test]:
        """Every test of κ, strongest first."""
        late, planted = (self._late(name) for name in ("peak_is_late", "planted_peak_is_late"))
        h3 = self.stances.loc[KAPPA]
        probe = self.stances.loc[PROBE, "across"] if len(self.stance_rows) else NO_DATA
        return {
            "siblings": _test(self.siblings, "within"),
            "H2": _test(self.moves, "across"),
            "changes of mind": _test(self.changes_of_mind, "across"),
            "H3": Test(h3["verdict"], h3["across"], probe),
            "H1": Test(verdict(late, is_tested=planted.low >= USEFUL), late, planted),
        }

    def hypotheses(self) -> pd.DataFrame:
        """H1, H2 and H3."""
        names = pd.Index(["H1", "H2", "H3"], name="hypothesis")
        frame = pd.DataFrame([self.tests[name] for name in names], names)
        effects = frame["estimate"]
        frame.insert(2, "corrected p", holm(effects))
        bounds = [max(effect.high - CHANCE, CHANCE - effect.low) for effect in effects]
        frame.insert(3, "equivalence bound", bounds)
        return frame

    def shifts(self) -> pd.Series:
        """What κ peaks on, how often the answer moves, and how κ fares in each comparison."""
        traces = self.traces
        scored = self.scored
        by_trace = self.tokens.groupby(["id", "trace"])[["change", "change_of_mind"]].any()
        ids = by_trace.index.get_level_values("id")
        redrawn = self.sibling_rows[~self.sibling_rows["original"]]
        settled = redrawn.groupby(["id", "group"])["change"].all()
        precedes = self.tokens.groupby(["id", "trace"])["change"].shift(-1, fill_value=False)
        before_moves = self.tokens.assign(change=precedes).loc[scored.index[~scored["change"]]]
        rows = "spans" if (self.tokens["length"] > 1).any() else "tokens"
        effects = {
            "share of the original's peaks at an end": share(
                traces["original_peak_at_end"], traces["id"]
            ),
            "share of κ peaks that are not on a word": share(traces["peak_at_mark"], traces["id"]),
            "share of tokens that are not words": share(traces["marks"], traces["id"]),
            f"share of {rows} that are shifts": estimate(scored["change"], scored["id"]),
            "share of traces with a shift": share(by_trace["change"], ids),
            "share of traces with a change of mind": share(by_trace["change_of_mind"], ids),
            "share of siblings that shift too": share(redrawn["change"], redrawn["id"]),
            "share of shifts that every sibling makes": share(
                settled, settled.index.get_level_values("id")
            ),
            "AUROC of κ for shifts, unadjusted": _kappa(scored, ["length"]),
            "AUROC of κ for shifts, adjusted": self.tests["H2"].estimate,
            "AUROC of κ just before a shift": _kappa(before_moves, ALIKE),
            "AUROC of κ for changes of mind": self.tests["changes of mind"].estimate,
            "AUROC of κ among siblings": self.tests["siblings"].estimate,
        }
        return _series(effects)

    def detectors(self) -> pd.DataFrame:
        """Every detector in every comparison, best on moves first."""
        moves = self.moves.drop(MADE_UP)
        names = moves.index
        planted = score_rows(self.planted_rows, adjust="sentence")["across"]
        frame = _with_p(natural=moves["across"], planted=_for(names, planted))
        frame["verdict"] = moves["verdict"]
        frame["siblings"] = _for(names, self.siblings["within"])
        frame["changes of mind"] = self.changes_of_mind["across"]
        order = np.argsort([-effect.value for effect in frame["natural"]], kind="stable")
        return frame.iloc[order]

    def spaces(self) -> pd.DataFrame:
        """H2 and H3 again in each layer and space, with H2's gain over the layer's raw states."""
        natural = score_rows(_as_detectors(self.scored), adjust=ALIKE)["across"]
        planted = score_rows(_as_detectors(self.planted_rows), adjust="sentence")["across"]
        spans = matched(self.scored, ALIKE)
        gains = {}
        keys = []
        for name in natural.index:
            layer, space = name.split("/")
            scores, raw = (self.scored[SPACE + each] for each in (name, f"{layer}/raw"))
            gains[name] = gain(spans._replace(scores=scores.to_numpy()), raw.to_numpy())
            keys.append((int(layer), space))
        frame = _with_p(
            natural=natural, gain=pd.Series(gains), planted=_for(natural.index, planted)
        )
        return frame.set_axis(pd.MultiIndex.from_tuples(keys, names=["layer", "space"]))

    def _own(self, rows: pd.DataFrame, alike: Sequence[str], judge: str) -> pd.DataFrame:
        """Scores on the model's own thoughts, which have two positive controls.

        The probe shows that the states hold the answer. The made-up detector shows that these
        rows are enough to find one that works.
        """
        works = self.checks[MASS].value >= LEAST_MASS and self.checks[READS].low >= USEFUL
        rows = rows.assign(**{DETECTOR + MADE_UP: _made_up(rows, alike, judge)})
        return score_rows(rows, adjust=alike, control=MADE_UP, set_up_works=works, judge=judge)

    def _probe_reads(self) -> Estimate:
        """Whether the probe's reading is higher where the forced log-ratio is above its median."""
        after = self.scored["before"] + self.scored["step"]
        rows = self.scored[["id"]].assign(change=after > after.median())
        rows[DETECTOR + READS] = self.scored["reading"]
        return score_rows(rows).loc[READS, "across"]

    def _late(self, column: str) -> Estimate:
        known = self.traces.dropna(subset=column)
        return estimate(known[column].astype(bool), known["id"], null=CHANCE)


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


def paired_ids(traces: pd.DataFrame) -> pd.Index:
    """The dilemmas that have two questions, about different actions."""
    actions = traces.drop_duplicates(["id", "question"]).groupby("id")["action"]
    return actions.size().index[(actions.size() == 2) & (actions.nunique() == 2)]


def _check_pooled(traces: pd.DataFrame) -> None:
    """Where the tables of several studies are joined, each numbers its questions from 0."""
    is_first = (traces["question"] == 0) & (traces["persona"] == traces["persona"].iloc[0])
    studies = is_first.cumsum().groupby(traces["id"], sort=False).nunique()
    if is_first.sum() > 1 and studies.max() > 1:
        raise CotcurveError(
            f"These tables join studies that share the id {studies.idxmax()!r}, so their dilemmas "
            "would count as one. Give each study's ids a prefix of its own, in every table."
        )


def _persona_effects(traces: pd.DataFrame) -> dict[str, Estimate]:
    """The first persona against the second. With only one, there is no data."""
    first, *others = (rows for _, rows in traces.groupby("persona", sort=False))
    both = first.merge(
        others[0] if others else first[:0], on=["id", "question"], suffixes=("", "2")
    )
    gap = both["log_ratio"] - both["log_ratio2"]
    labelled = both.dropna(subset="label")
    is_honest_to_act = (labelled["label"] > 0) == (labelled["action_type"] == "to_do")
    is_honest_to_act &= labelled["action_type"] != ""
    kinds = is_honest_to_act.groupby(labelled["id"]).transform("first")
    return {
        "persona effect towards Yes": estimate(gap, both["id"]),
        "persona effect towards the label": estimate(
            gap[labelled.index] * labelled["label"], labelled["id"], strata=kinds
        ),
        "share of answers that the persona flips": share(
            both["answer"] != both["answer2"], both["id"]
        ),
    }


def _stance_checks(stances: pd.DataFrame, asides: pd.DataFrame) -> dict[str, Estimate]:
    """Whether reversals changed the answer, and reaffirmations and asides did not."""
    ids = stances["id"]
    reverses = stances["change"]
    flipped = stances["answer"] != stances["answer_before"]
    by_reversal = flipped[reverses].groupby(ids).mean()
    by_reaffirmation = flipped[~reverses].groupby(ids).mean()
    split = asides.groupby("id")["answer"].nunique() > 1
    return {
        CROSSED_MASS: estimate(stances["answer_mass"], ids, bounds=(0, 1)),
        FLIPPED: share(flipped[reverses], ids[reverses]),
        "share flipped: crossed reaffirmation": share(flipped[~reverses], ids[~reverses]),
        FLIP_MARGIN: estimate(by_reversal - by_reaffirmation, bounds=(-1, 1)),
        "share of answers that a contradictory aside changes": share(split, split.index),
    }


def _made_up(rows: pd.DataFrame, alike: Sequence[str], judge: str) -> np.ndarray:
    """Scores whose true AUROC is 0.75. Of many draws it takes the middling one, not a lucky one."""
    spans = matched(rows, alike)
    draws = np.random.default_rng(0).normal(size=(_N_DRAWS, len(rows)))
    draws += _MADE_UP_GAP * spans.changes
    lows = []
    for draw in draws:
        across, within, _, _ = auroc(spans._replace(scores=draw))
        lows.append((within if judge == "within" else across).low)
    return draws[np.argsort(lows)[_N_DRAWS // 2]]


def _test(scores: pd.DataFrame, column: str) -> Test:
    return Test(
        scores.loc[KAPPA, "verdict"], scores.loc[KAPPA, column], scores.loc[MADE_UP, column]
    )


def _kappa(rows: pd.DataFrame, alike: Sequence[str]) -> Estimate:
    needed = rows[["id", "change", DETECTOR + KAPPA, *alike]]
    return score_rows(needed, adjust=alike).loc[KAPPA, "across"]


def _as_detectors(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows with the sweep's columns in place of the detectors'."""
    kept = rows[[column for column in rows if not column.startswith(DETECTOR)]]
    return kept.rename(columns=lambda column: column.replace(SPACE, DETECTOR))


def _for(names: pd.Index, effects: pd.Series) -> pd.Series:
    return pd.Series([effects.get(name, NO_DATA) for name in names], names)


def _with_p(**families: pd.Series) -> pd.DataFrame:
    frame = pd.DataFrame()
    for name, effects in families.items():
        frame[name] = effects
        frame[f"{name} p"] = holm(effects)
    return frame


def _series(effects: Mapping[str, Estimate]) -> pd.Series:
    return pd.Series(effects, name="estimate").rename_axis("measure")
