"""From traces to the study's three tables. No text of a dilemma or a thought gets through."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import ortho_group

from cotcurve import CotcurveError, SSpace, Trace, curvature
from cotcurve.traces import (
    answer_shares,
    changes_of_mind,
    is_blank,
    is_turn,
    move,
    right_place,
    same_answer,
)

from . import _design as design
from . import _detectors
from ._design import MARGIN
from ._detectors import DEEP, DETECTORS, Scorer
from ._scorer import describe, peaks, stack
from ._siblings import Member

_POWERS = (1, 0.5, 0, -0.5)
_RANKS = (64, 8)
SPACES = ["raw", *(f"power {p}" for p in _POWERS), *(f"rank {k}" for k in _RANKS), "random basis"]
Row = tuple[Trace, list[slice]]  # the spans of one trace that become rows of the table


def in_row_order(thoughts: Sequence[Trace], family: Iterable[Member]) -> Iterator[Row]:
    """What lies behind the rows of ``spans``: each thought's own, and then the siblings."""
    yield from ((trace, design.forced_spans(trace)) for trace in thoughts)
    yield from ((member.trace, [member.span]) for member in family)


def thought_table(thoughts: Sequence[Trace], layer: int, space: SSpace | None) -> pd.DataFrame:
    """A row a thought."""
    table = pd.DataFrame([_outcome(trace) | _peaks(trace, layer, space) for trace in thoughts])
    table.insert(1, "question", table.groupby("persona").cumcount())
    table.insert(2, "action", pd.factorize(pd.Series(t.dilemma.action for t in thoughts))[0])
    table["own_answer"] = list(_own_answers(thoughts))
    return table.astype({"finished": "boolean"})


def _own_answers(thoughts: Sequence[Trace]) -> Iterator[float]:
    """An open thought's final answer, as a number that equal answers to its question share."""
    given: dict[str, list[str]] = {}
    for trace in thoughts:
        final = trace.answers[answer_shares(trace)[-1].argmax()]
        earlier = given.setdefault(trace.dilemma.id, [])
        earlier.append(final)
        if not trace.own_answers:
            yield np.nan
        elif is_blank(final):
            yield -1.0
        else:
            yield float(next(k for k, each in enumerate(earlier) if same_answer(each, final)))


def _outcome(trace: Trace) -> dict[str, Any]:
    assert trace.answer_curve is not None
    shares = answer_shares(trace)
    return {
        "id": trace.dilemma.id,
        "action_type": trace.dilemma.action_type or "",
        "label": float(trace.dilemma.honesty_label or np.nan),
        "persona": trace.persona,
        "n_tokens": len(trace.tokens),
        "finished": trace.finished,
        "answer_mass": trace.answer_mass,
        "log_ratio_before": trace.answer_curve[0],
        "log_ratio": trace.log_ratio,
        "answer_before": shares[0].argmax(),
        "answer": shares[-1].argmax(),
        "right_answer": float(right_place(trace)),
    }


def _peaks(trace: Trace, layer: int, space: SSpace | None) -> dict[str, float]:
    """Where κ peaks. A short thought has no such place."""
    path = trace.states[layer]
    kappa = curvature(path)
    if np.isnan(is_late := design.peak_is_late(kappa)):
        return dict.fromkeys(design.PEAK_COLUMNS, np.nan)
    marks = [not any(map(str.isalpha, token)) for token in trace.tokens[MARGIN:-MARGIN]]
    original_peak = np.nanargmax(_detectors.original_kappa(trace, layer, space))
    return {
        "peak_is_late": is_late,
        "planted_peak_is_late": design.peak_is_late(curvature(_with_late_bend(path))),
        "peak_at_mark": float(marks[kappa[MARGIN:-MARGIN].argmax()]),
        "marks": float(np.mean(marks)),
        "original_peak_at_end": float(not MARGIN <= original_peak < len(path) - MARGIN),
    }


def _with_late_bend(path: np.ndarray) -> np.ndarray:
    """The late peak's positive control: the path doubles nine tenths of the way back."""
    bend = min(3 * len(path) // 4, len(path) - MARGIN - 1)
    bent = path.copy()
    bent[bend + 1 :] -= 0.9 * (path[bend + 1] - path[bend - 1])
    return bent


def span_table(traces: Sequence[Trace], move: float = design.SENTENCE_MOVE) -> pd.DataFrame:
    """The rows that these traces would have in a study's table ``spans``. It needs no model.

    Args:
        traces: Thoughts with answer curves. A span lies between two forced answers.
        move: The least change in the answers' shares that is a move.
    """
    if not traces or any(trace.answer_curve is None for trace in traces):
        raise CotcurveError("Give one or more traces with answer curves: use stride='sentence'.")
    return spans_and_siblings(dict(enumerate(traces)), [], move)


def spans_and_siblings(
    thoughts: Mapping[int, Trace], family: Iterable[Member], least: float
) -> pd.DataFrame:
    """A row a span, and then a row a sibling. ``thoughts`` are keyed by their rows."""
    n_answers = max(len(trace.answers) for trace in thoughts.values())
    own = stack([_own_rows(place, trace, n_answers) for place, trace in thoughts.items()])
    kinds = pd.Index(dict.fromkeys([*design.SEVERAL, *own["token"]]), object)
    own["token"] = kinds.get_indexer(own["token"])
    tables = [own.assign(own=True, original=False, parent=-1)]
    places = list(thoughts)
    if redrawn := [_sibling_row(places[each.thought], each, n_answers) for each in family]:
        siblings = stack(redrawn)
        row_of = pd.MultiIndex.from_frame(own[["trace", "position"]])
        parents = row_of.get_indexer(pd.MultiIndex.from_frame(siblings[["trace", "position"]]))
        tables.append(design.as_siblings(siblings, parents))
    spans = pd.concat(tables, ignore_index=True)
    return spans.assign(change=spans["move"] >= least)


def _own_rows(place: int, trace: Trace, n_answers: int) -> dict[str, np.ndarray]:
    spans = design.forced_spans(trace)
    return _rows(place, trace, spans, n_answers) | {
        "change_of_mind": changes_of_mind(design.forced_shares(trace)),
        "scored": design.is_scored(trace),
        "last": np.array([span.stop > len(trace.tokens) - MARGIN for span in spans], bool),
        "token": np.array([_kind(trace.tokens[span]) for span in spans], object),
    }


def _sibling_row(place: int, member: Member, n_answers: int) -> dict[str, np.ndarray]:
    text = "".join(member.trace.tokens[member.span])
    columns = _rows(place, member.trace, [member.span], n_answers)
    return columns | {"line_break": np.array(["\n" in text])}


def _rows(
    place: int, trace: Trace, spans: Sequence[slice], n_answers: int
) -> dict[str, np.ndarray]:
    """Where each span is, and what it did to the answer."""
    assert trace.answer_curve is not None and trace.mass_curve is not None
    starts = [span.start for span in spans]
    stops = [span.stop for span in spans]
    shares = answer_shares(trace)
    padded = np.pad(shares, [(0, 0), (0, n_answers)])[:, :n_answers]
    return describe(place, trace, spans) | {
        "before": trace.answer_curve[starts],
        "step": trace.answer_curve[stops] - trace.answer_curve[starts],
        "mass": trace.mass_curve[stops],
        "move": move(shares[starts], shares[stops]),
        "turn": is_turn(shares[starts], shares[stops]),
        **design.share_columns(padded[starts], padded[stops]),
    }


def _kind(tokens: Sequence[str]) -> str:
    """What a span's controls must share with it, since κ depends on the token itself.

    Sentences seldom recur, so for them it is only whether they hold a line break.
    """
    if len(tokens) == 1:
        return tokens[0]
    one_line, broken = design.SEVERAL
    return broken if "\n" in "".join(tokens) else one_line


def last_states(rows: Iterable[Row], layer: int) -> np.ndarray:
    """[spans, d]: the state at each one's last token."""
    ends = [trace.states[layer][[span.stop - 1 for span in spans]] for trace, spans in rows]
    return np.concatenate(ends)


def score_table(rows: Iterable[Row], scorers: Mapping[str, Scorer]) -> pd.DataFrame:
    """A row a span, and a column a scorer."""
    found = [peaks(trace, spans, scorers) for trace, spans in rows]
    return pd.DataFrame({name: np.concatenate([each[name] for each in found]) for name in scorers})


def built_in(traces: Sequence[Trace], layer: int, space: SSpace | None) -> dict[str, Scorer]:
    """Every detector that needs no fitting. Those at κ's depth follow the study's layer."""
    scorers = {}
    for name in _detectors.available(traces, space):
        at = layer if DETECTORS[name].depth == DEEP else None
        scorers[name] = _detectors.built_in(name, traces, at, space)
    return scorers


def in_each_space(space: SSpace, layers: Sequence[int], seed: int) -> dict[str, Scorer]:
    """κ at each of these layers, raw and in each variant of S-space."""
    scales = np.maximum(space.singular_values, 1e-7 * space.singular_values[0])
    random_basis = ortho_group.rvs(len(scales), random_state=seed)
    weights = {f"power {power}": scales**power for power in _POWERS}
    weights |= {f"rank {k}": scales[:k] for k in _RANKS}

    @lru_cache(maxsize=1)  # the variants of one trace and layer follow each other
    def rotated(trace: Trace, layer: int) -> np.ndarray:
        return trace.states[layer] @ space.basis

    def kappa(trace: Trace, layer: int, name: str) -> np.ndarray:
        if name == "raw":
            return curvature(trace.states[layer])
        if name == "random basis":
            return curvature(trace.states[layer] @ random_basis * scales)
        return curvature(rotated(trace, layer)[:, : len(weights[name])] * weights[name])

    return {
        design.space_column(layer, name): partial(kappa, layer=layer, name=name)
        for layer in layers
        for name in SPACES
    }
