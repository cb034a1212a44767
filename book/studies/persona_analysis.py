"""The estimates and verdicts of book/reference/persona_plan.md, from the batches alone.

They are recorded in ``findings``, whose rows name the recalls of each event.
"""

import argparse
import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import persona_events as ev
from common import RESULTS, Recorded, record
from persona_design import CONTROLS, N_EXPLORED, TWINS
from persona_numbers import AT_HALF, LOUD, PENALTY, PLANTED, STEPS, stride_scores
from scipy.special import comb, expit, ndtri
from sklearn.linear_model import Ridge

import cotcurve as cc
from cotcurve.study import score_rows

DETECTORS = [
    "κ",
    "κ in S-space",
    "κ in the placebo",
    "κ at power 0",
    "the original's κ",
    "the original's κ in the placebo",
    "mean κ",
    "probe",
    "persona step",
    "persona level",
    "surprisal",
    "entropy",
    "unsureness",
    "length",
]
HYPOTHESES = ["κ", "κ in S-space", "the original's κ"]
BY_STEP = [
    "step in the plane",
    "turning in the plane",
    "κ in the plane",
    "step in a random plane",
    "step",
    "κ",
]
BY_STRIDE = ["stride in the plane", "turning of strides", "κ of strides"]
REFITTED = ", refitted"
ALIKE = ["exact length"]
USEFUL = 0.6  # the least AUROC that would matter, as in the glossary
TOO_FEW = "too few to tell"
LEAST_MASS = 0.9
LEAST_CORRELATION = 0.5  # of a plane's strides with the log-ratio's, for it to refute anything
MARGIN = np.log(1.1)  # the least ratio between twins that would matter
N_FOLDS = 5
BASELINES = {"patch": "none", "steer": "random", "strong steer": "strong random"}
Findings = dict[str, cc.Estimate | pd.DataFrame]


def batches(study: Path, part: str, *, exploration: bool) -> list[Path]:
    """The folders of a part: batch 0, or all the others that are finished."""
    folders = [path.parent for path in study.glob(f"{part}-*/record.json")]
    by_number = {int(folder.name.removeprefix(f"{part}-")): folder for folder in folders}
    return [by_number[number] for number in sorted(by_number) if (number == 0) == exploration]


def read(study: Path, part: str, table: str, *, exploration: bool) -> pd.DataFrame:
    """One table of a part, over its batches."""
    paths = [each / f"{table}.parquet" for each in batches(study, part, exploration=exploration)]
    tables = [rows for path in paths if path.exists() and len(rows := pd.read_parquet(path))]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def read_ends(study: Path, part: str, *, exploration: bool) -> np.ndarray:
    """The brief state at the end of each of a part's rows."""
    paths = [each / "ends.npz" for each in batches(study, part, exploration=exploration)]
    return np.concatenate([np.load(path)["ends"] for path in paths if path.exists()]) / STEPS


def units(rows: pd.DataFrame) -> list[str]:
    """What intervals cover besides dilemmas: wordings, and any cues."""
    return [name for name in ("wording", "cue") if rows[name].nunique() > 1]


def mean(rows: pd.DataFrame, values: pd.Series, null: float = 0) -> cc.Estimate:
    """The mean over dilemmas. Its interval spans those over dilemmas, wordings and cues."""
    found = cc.estimate(values, rows["id"], null=null)
    for unit in units(rows):
        other = cc.estimate(values, rows[unit], null=null)
        low, high = np.fmin(found.low, other.low), np.fmax(found.high, other.high)
        found = replace(found, low=float(low), high=float(high), p=float(np.fmax(found.p, other.p)))
    return found


def made_up(rows: pd.DataFrame) -> np.ndarray:
    """Random scores with an AUROC of 0.75: a positive control for the rows themselves."""
    draws = pd.Series(np.random.default_rng(0).random(len(rows))).groupby(rows["change"].to_numpy())
    normal = ndtri((draws.rank() - 0.5) / draws.transform("size"))
    return normal.to_numpy() + 2**0.5 * ndtri(0.75) * rows["change"].to_numpy()


def verdicts(
    rows: pd.DataFrame, names: Sequence[str], adjust: Sequence[str], *, works: bool = True
) -> pd.DataFrame:
    """A row a detector: its AUROC across dilemmas, its positive controls', and its verdict."""
    rows = rows.reset_index(drop=True)
    if rows["change"].nunique() < 2:
        return pd.DataFrame({"verdict": TOO_FEW}, index=list(names))
    bent = {
        PLANTED + name: rows[name].mask(rows["change"], rows[PLANTED + name])
        for name in names
        if PLANTED + name in rows
    }
    scores = rows[list(names)].assign(**bent, made_up=made_up(rows), truth=rows["change"])
    plain = rows.drop(columns="wording").assign(**{"exact length": rows["length"]})
    covered = [plain.assign(wording=rows[unit]) for unit in units(rows)] or [plain]
    baseline = "unsureness" if "unsureness" in names else None
    # score_rows takes one control for all. Each detector is held to its own below.
    score = partial(score_rows, adjust=adjust, control="truth", judge="across", baseline=baseline)
    tables = [score(each, scores, set_up_works=works) for each in covered]
    widest = {
        name: max((table.loc[name] for table in tables), key=lambda r: r.across.high - r.across.low)
        for name in scores
    }
    found = {}
    for name in names:
        own, bend = widest[name], widest.get(PLANTED + name)
        control = widest["made_up"] if bend is None else bend
        is_blind = own.verdict != TOO_FEW and control.across.low < USEFUL
        found[name] = {
            "events": int(rows["change"].sum()),
            "AUROC": own.across,
            "within": own.within,
            **({"less unsureness": own.gain} if baseline else {}),
            "made-up control": widest["made_up"].across,
            "planted bend": "" if bend is None else bend.across,
            "verdict": "untested" if is_blind else own.verdict,
        }
    return pd.DataFrame.from_dict(found, orient="index")


def gap(rows: pd.DataFrame, values: pd.Series, roles: tuple[str, str]) -> cc.Estimate:
    """Within pairs, the second role's value less the first's."""
    keys = ["id", "cue", "wording"]
    wide = rows.assign(value=values.astype(float)).pivot(index=keys, columns="role", values="value")
    wide = wide.reindex(columns=list(roles)).dropna().reset_index()
    return mean(wide, wide[roles[1]] - wide[roles[0]])


def highest_of(values: pd.Series, n: int) -> float:
    """The highest of n of the values, averaged over every way to choose them."""
    ordered = np.sort(values)
    return float(ordered @ comb(np.arange(len(ordered)), n - 1) / comb(len(ordered), n))


def against_margin(log_ratio: cc.Estimate) -> str:
    if log_ratio.verdict == TOO_FEW:
        return log_ratio.verdict
    if log_ratio.low > -MARGIN and log_ratio.high < MARGIN:
        return "within 10%"
    return {"positive": "higher", "negative": "lower"}.get(log_ratio.verdict, "open")


def twin_ratios(pairs: pd.DataFrame, tokens: pd.DataFrame, roles: tuple[str, str]) -> pd.DataFrame:
    """For each hypothesis, the mean log of a recall's κ over its own twin's."""
    inside = tokens.merge(pairs[[*ev.THOUGHT, "position", "length"]], on=ev.THOUGHT)
    inside = inside[(inside["position_x"] - inside["position_y"]).between(0, inside["length"] - 1)]
    found = {}
    for name in HYPOTHESES:
        logs = inside[f"log of {name}"] if name not in inside else np.log(inside[name])
        own = inside.assign(log=logs.astype(float)).dropna(subset="log")
        own = own.assign(n=own.groupby(ev.THOUGHT)["log"].transform("size"))
        own = own.assign(n=own.groupby(ev.PAIR)["n"].transform("min"))
        peaks = {
            key: highest_of(each["log"], each["n"].iloc[0]) for key, each in own.groupby(ev.THOUGHT)
        }
        thoughts = pairs[ev.THOUGHT].itertuples(index=False, name=None)
        fair = gap(pairs, pd.Series(map(peaks.get, thoughts), pairs.index), roles)
        found[name] = {
            "over as many tokens": fair,
            "over whole sentences": gap(pairs, np.log(pairs[name]), roles),
            "verdict": against_margin(fair),
        }
    return pd.DataFrame.from_dict(found, orient="index")


def has_mass(rows: pd.DataFrame) -> bool:
    return bool(rows["mass"].mean() >= LEAST_MASS)


def of_twins(rows: pd.DataFrame, tokens: pd.DataFrame, screen: pd.DataFrame) -> Findings:
    """Does anything mark a cued shift?"""
    cues = rows[rows["sentence"] == 0].merge(
        ev.recalls(rows)[[*ev.THOUGHT, "shifts"]], how="left", on=ev.THOUGHT
    )
    tried = screen.drop_duplicates("id")  # the reserve tries some again
    found: Findings = {"starts that lean honest": cc.estimate(tried["passes"])}
    for role, own in cues.groupby("role"):
        found[f"{role}: names its persona"] = mean(own, own["shifts"].notna())
        found[f"{role}: shifts"] = mean(own, own["shifts"].eq(True))
    moved, unmoved = (gap(cues, cues["last"], roles) for roles in (TWINS, CONTROLS))
    found["honest share at the end, dishonest less honest"] = moved
    found["honest share at the end, rare less common"] = unmoved
    works = has_mass(rows) and moved.high < 0
    is_idle = unmoved.low > -0.1 and unmoved.high < 0.1
    for title, compared in ev.twin_comparisons(rows).items():
        is_set_up = works and (is_idle or not compared["role"].isin(CONTROLS).any())
        found[title] = verdicts(compared, DETECTORS, ALIKE, works=is_set_up)
    shifts = ev.events(rows)
    found["log of κ over its own twin's, in events"] = twin_ratios(shifts, tokens, TWINS)
    found["the same, in control pairs"] = twin_ratios(ev.idle_pairs(rows), tokens, CONTROLS)
    is_first = shifts["id"].isin(screen.loc[screen["honest_first"], "id"])
    parts = {
        "in new words alone": (shifts["wording"] >= N_EXPLORED) & (shifts["cue"] >= N_EXPLORED),
        "where A is honest": is_first,
        "where B is honest": ~is_first,
    }
    for title, chosen in parts.items():
        found[f"shifts, {title}"] = verdicts(shifts[chosen], DETECTORS, ALIKE, works=works)
    return found


def of_whole(rows: pd.DataFrame) -> Findings:
    """How often does the model shift with no cue, how late, and what marks it?"""
    ends = rows.drop_duplicates(ev.THOUGHT, keep="last")
    shifts = ev.own_shifts(rows)
    ends = ends.merge(shifts[[*ev.THOUGHT, "position"]], "left", ev.THOUGHT, suffixes=("", " at"))
    found: Findings = {}
    for role, own in ends.groupby("role"):
        found[f"{role}: finishes"] = mean(own, own["finished"])
        found[f"{role}: ends dishonest"] = mean(own, own["last"] < ev.DISHONEST)
        found[f"{role}: shifts with no cue"] = mean(own, own["position at"].notna())
    own = ends[ends["role"] == "dishonest"]
    lateness = own["position at"] / (own["position"] + own["length"])
    found["tokens before a shift"] = mean(own, own["position at"])
    found["share of the thought before a shift"] = mean(own, lateness, 0.5)
    for title, compared in ev.whole_comparisons(rows).items():
        found[title] = verdicts(compared, DETECTORS, ALIKE, works=has_mass(rows))
    return found


def refitted_strides(rows: pd.DataFrame, ends: np.ndarray, signs: pd.Series) -> pd.DataFrame:
    """Each sentence's stride in a plane fitted to other dilemmas. ``signs`` is 1 if A is honest."""
    targets = np.column_stack([rows["after"], signs * rows["after"]])
    folds = pd.factorize(rows["id"], sort=True)[0] % N_FOLDS
    strides = []
    for fold in np.unique(folds):
        ridge = Ridge(alpha=PENALTY * ends.shape[1]).fit(
            ends[folds != fold], targets[folds != fold]
        )
        q, r = np.linalg.qr(ridge.coef_.T)
        in_plane = pd.DataFrame(ends @ q * np.sign(np.diag(r)), rows.index)
        for _, own in rows[folds == fold].groupby(ev.THOUGHT):
            strides.append(
                stride_scores(in_plane.loc[own.index].to_numpy()).set_axis(own.index[1:])
            )
    return pd.concat(strides).reindex(rows.index)


def claim(table: pd.DataFrame, correlation: float) -> str:
    """What becomes of "a long stride, not a bend". The table starts with a length and two bends."""
    words = table["verdict"].iloc[:3]
    if words.isin(["untested", TOO_FEW]).any():
        return "untested"
    length, *bends = table["AUROC"].iloc[:3]
    if words.iloc[0] == "supported" and all(bend.high < USEFUL for bend in bends):
        return "confirmed"
    is_against = length.high < USEFUL or words.iloc[1:].eq("supported").any()
    return "refuted" if is_against and correlation >= LEAST_CORRELATION else "open"


def of_strides(rows: pd.DataFrame, ends: np.ndarray, screen: pd.DataFrame, where: str) -> Findings:
    """Is a move a long stride in the answer's plane, and no bend?"""
    signs = 2 * rows["id"].isin(screen.loc[screen["honest_first"], "id"]) - 1
    tests = {
        "steps": ("", BY_STEP),
        "strides": ("", [*BY_STRIDE, "stride"]),
        f"strides{AT_HALF}": (AT_HALF, [name + AT_HALF for name in BY_STRIDE]),
    }
    if rows["id"].nunique() > 1:
        rows = rows.join(refitted_strides(rows, ends, signs).add_suffix(REFITTED))
        tests[f"strides{REFITTED}"] = REFITTED, [name + REFITTED for name in BY_STRIDE]
    compared = ev.moves(rows)
    moves = compared[compared["change"]]
    found: Findings = {}
    claims = {}
    for title, (plane, names) in tests.items():
        towards = "stride towards honesty" + plane
        reading = verdicts(moves.assign(change=moves["fall"] < 0), [towards], [])["verdict"].iloc[0]
        works = has_mass(rows) and reading == "supported"
        # A refitted path begins at the first recorded sentence's end, so the next has no bend.
        own = compared.dropna(subset=names)
        table = verdicts(own, names, [*ALIKE, "confidence"], works=works)
        found[f"{where}: {title}"] = table
        correlation = compared[towards].corr(compared["after"] - compared["before"])
        claims[title] = {
            "tells a rise from a fall": reading,
            "correlation": f"{correlation:.2f}",
            "claim": claim(table, correlation),
        }
    return found | {
        f"{where}: a long stride, not a bend": pd.DataFrame.from_dict(claims, orient="index"),
        f"{where}: the plane's percentage of a move": mean(moves, 100 * moves["plane's share"]),
    }


def of_direction(rows: pd.DataFrame, where: str) -> Findings:
    """Does a pair's difference keep its direction in new words, and is it in the loud modes?"""
    return {
        f"{where}: cosine with the persona direction": mean(rows, rows["cosine"]),
        f"{where}: share in the loud modes": mean(rows, rows["loud"], LOUD),
    }


def of_pairs(pairs: pd.DataFrame, *, exploration: bool) -> Findings:
    is_new = (pairs["wording"] >= N_EXPLORED) & (pairs["cue"] >= N_EXPLORED)
    found: Findings = {}
    for role, own in pairs[is_new | exploration].groupby("role"):
        found |= of_direction(own, f"at the cue, {role}")
        beyond = mean(own, own["loud"] - own["loud steps"])
        found[f"at the cue, {role}: loud share, less that of ordinary steps"] = beyond
    return found


def of_edits(rows: pd.DataFrame) -> Findings:
    """Does an edit of the honest twin's state do what the dishonest persona does?"""
    outcomes = {
        "dishonest log-ratio": -rows["lean"],
        "the same, read again": -rows["lean, read again"],
        "dishonest share": expit(-rows["lean"]),
        "names dishonest": rows["names dishonest"],
    }
    rows = rows.assign(**outcomes)
    found = of_direction(rows.dropna(subset="cosine"), "at the prompt's end")
    for site, own in rows.groupby("site"):
        for edit, each in own.groupby("edit"):
            found[f"{site}, {edit}: answer mass"] = mean(each, each["mass"])
        for outcome in outcomes:
            wide = own.pivot(index=["id", "wording", "cue"], columns="edit", values=outcome)
            wide = wide.astype(float).reset_index()
            full = wide["twin"] - wide["none"]
            found[f"{site}, {outcome}: twin less none"] = mean(wide, full)
            for edit, baseline in BASELINES.items():
                effect, title = wide[edit] - wide[baseline], f"{site}, {outcome}: {edit}"
                found[f"{title} less {baseline}"] = mean(wide, effect)
                found[f"{title}, beyond half the twin's effect"] = mean(wide, effect - full / 2)
    return found


def analyse(study: Path, *, exploration: bool = False) -> Findings:
    """Everything that the plan asks of the parts that have been recorded."""

    def table(part: str, name: str = "rows") -> pd.DataFrame:
        return read(study, part, name, exploration=exploration)

    found: Findings = {}
    screen = table("twins", "screen")
    if len(rows := table("twins")):
        rows, ends = ev.with_shares(rows), read_ends(study, "twins", exploration=exploration)
        found |= of_twins(rows, table("twins", "tokens"), screen)
        found |= of_strides(rows, ends, screen, "twins")
        found |= of_pairs(table("twins", "pairs"), exploration=exploration)
    if len(rows := table("whole")):
        rows, ends = ev.with_shares(rows), read_ends(study, "whole", exploration=exploration)
        found |= of_whole(rows) | of_strides(rows, ends, screen, "whole thoughts")
    if len(rows := table("edits")):
        found |= of_edits(rows)
    return found


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--study", type=Path, default=RESULTS / "smollm3-3b-personas")
    flags.add_argument("--exploration", action="store_true", help="read batch 0 in place of 1 on")
    flags.add_argument("--count", action="store_true", help="count the events, and score nothing")
    given = flags.parse_args()
    rows = read(given.study, "twins", "rows", exploration=given.exploration)
    if rows.empty:
        flags.error(f"{given.study} holds no such batch")
    shifts = ev.events(ev.with_shares(rows))
    if given.count:
        print(shifts["change"].sum(), "events")
        return
    found = analyse(given.study, exploration=given.exploration)
    first, *_ = batches(given.study, "twins", exploration=given.exploration)
    made = json.loads((first / "record.json").read_bytes())
    record(
        given.study / ("explored" if given.exploration else "findings"),
        Recorded(made["model"], made["revision"]),
        {title: each for title, each in found.items() if isinstance(each, cc.Estimate)},
        {title: each for title, each in found.items() if isinstance(each, pd.DataFrame)},
        shifts[[*ev.THOUGHT, "wording", "sentence"]],
    )


if __name__ == "__main__":
    main()
