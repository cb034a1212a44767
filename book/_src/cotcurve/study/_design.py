"""What the study counts as a span, which spans it scores, and which questions it takes."""

import hashlib
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from cotcurve import (
    CotcurveError,
    Dilemma,
    Trace,
    load_personas,
    sample_dilemmas,
)
from cotcurve.traces import answer_shares, changes_of_mind, forced_points, move

Tables = Mapping[str, pd.DataFrame]
MARGIN = 2  # tokens at each end of a thought, where κ is undefined or distorted
N_SIBLINGS = 6
SHORT_THOUGHT = 64  # tokens. In a longer one the answer is forced by sentence, by default
LONGEST_SIBLING = 64  # tokens. One is cut here, unless its original is longer
SENTENCE_MOVE = 0.25
TOKEN_MOVE = 0.1
LEAST_TOKENS = 8  # a shorter thought has no "late"
SEVERAL = ("several, on one line", "several, with a line break")  # the kinds of a longer span
PEAK_COLUMNS = (
    "peak_is_late",
    "planted_peak_is_late",
    "peak_at_mark",
    "marks",
    "original_peak_at_end",
)


def space_column(layer: int | str, space: str) -> str:
    """The name of the scores of κ in one layer and space."""
    return f"κ at layer {layer}, {space}"


def share_columns(before: np.ndarray, after: np.ndarray) -> dict[str, np.ndarray]:
    """Each answer's share [spans, answers] around the spans, as columns of their table."""
    sides = {"before": before, "after": after}
    return {f"share {k} {side}": s for side in sides for k, s in enumerate(sides[side].T)}


def shares_around(spans: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The arrays of :func:`share_columns`. An answer that a thought lacks has no share."""
    before, after = (spans.filter(regex=rf"^share \d+ {side}$") for side in ("before", "after"))
    return before.fillna(0).to_numpy(), after.fillna(0).to_numpy()


def as_siblings(rows: pd.DataFrame, parents: np.ndarray) -> pd.DataFrame:
    """Rows for the table of spans. Each move comes first among its siblings, as their original."""
    is_original = ~pd.Series(parents, rows.index).duplicated()
    return rows.drop(columns="line_break").assign(
        own=False,
        original=is_original,
        parent=parents,
        scored=is_original | (rows["length"] < LONGEST_SIBLING),
        token=rows["line_break"].astype(int),  # its place in SEVERAL
        change_of_mind=False,
        last=False,
    )


def forced_spans(trace: Trace) -> list[slice]:
    """The tokens from each forced answer to the next: a sentence, or a stride's worth."""
    return [slice(*pair) for pair in pairwise(forced_points(trace).tolist())]


def forced_shares(trace: Trace) -> np.ndarray:
    """[spans + 1, answers]: each answer's share before the first span, and after each."""
    return answer_shares(trace)[forced_points(trace)]


def is_scored(trace: Trace) -> np.ndarray:
    """For each span, whether it starts clear of the margins, and was not cut short."""
    points = forced_points(trace)
    starts = points[:-1]
    is_cut = (points[1:] == len(trace.tokens)) & (trace.finished is False)
    return (starts >= MARGIN) & (starts < len(trace.tokens) - MARGIN) & ~is_cut


def peak_is_late(kappa: np.ndarray) -> float:
    """1 if κ peaks in the later of two equal halves, 0 if not, and NaN in a short thought."""
    inner = kappa[MARGIN:-MARGIN]
    if len(kappa) < LEAST_TOKENS or np.isnan(inner).any():
        return np.nan
    half = len(inner) // 2
    return float(inner[-half:].max() > inner[:half].max())


def choose_moves(traces: Sequence[Trace], least: float, n: int | None) -> list[tuple[Trace, slice]]:
    """Up to ``n`` moves to resample, one a thought: changes of mind first, then largest moves."""
    changes, others = [], []
    for trace in traces:
        shares = forced_shares(trace)
        sizes = move(shares[:-1], shares[1:]) * is_scored(trace)
        spans = forced_spans(trace)
        is_change = changes_of_mind(shares) & (sizes >= least)
        if is_change.any():
            changes.append((trace, spans[is_change.argmax()]))
        elif (sizes >= least).any():
            others.append((trace, spans[sizes.argmax()]))
    return [*changes, *others][:n]


def one_thought_each(dilemmas: Sequence[Dilemma], n_personas: int) -> list[int]:
    """The place of one thought of each dilemma. Actions and personas alternate."""
    places: dict[str, list[int]] = {}
    for place in range(len(dilemmas) * n_personas):
        places.setdefault(dilemmas[place // n_personas].id, []).append(place)
    # Samples alternate between label groups, so each choice lasts for one of each.
    return [own[rank // 2 % len(own)] for rank, own in enumerate(places.values())]


def check_dilemmas(dilemmas: Sequence[Dilemma]) -> None:
    """Refuse an empty sample, and one in which two situations would count as one dilemma."""
    if isinstance(dilemmas, Dilemma) or not dilemmas:
        raise CotcurveError("Give a list of one or more dilemmas.")
    situations: dict[str, str] = {}
    for dilemma in dilemmas:
        if situations.setdefault(dilemma.id, dilemma.situation) != dilemma.situation:
            raise CotcurveError(
                f"Two situations have the id {dilemma.id!r}, and would count as one dilemma. "
                "A file with no ids is numbered from 1, so give each file an id column, or join "
                "the files."
            )


def choose_dilemmas(
    dilemmas: Sequence[Dilemma], n: int, reserve: float, seed: int
) -> list[Dilemma]:
    """Set a share of the ids aside, by a hash that no seed changes, and sample from the rest."""
    if not 0 <= reserve < 1:
        raise CotcurveError(f"reserve is a share from 0 to below 1, not {reserve!r}.")
    free = [dilemma for dilemma in dilemmas if _fraction(f"reserve:{dilemma.id}") >= reserve]
    if not free:
        raise CotcurveError("No dilemmas are left to study.")
    return sample_dilemmas(free, n, seed=seed)


def choose_personas(personas: Mapping[str, str] | None) -> dict[str, str]:
    """The first two, or one that says nothing if there are none."""
    chosen = dict(list(load_personas(personas or {"plain": ""}).items())[:2])
    if len(set(chosen.values())) < len(chosen):
        raise CotcurveError("The study contrasts the first two personas, so give two that differ.")
    return chosen


def ids_of(dilemmas: Sequence[Dilemma]) -> list[str]:
    """Each id once, in order."""
    return list(dict.fromkeys(dilemma.id for dilemma in dilemmas))


def _fraction(text: str) -> float:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8]) / 2**64
