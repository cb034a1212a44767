"""Scoring detectors against known changes, in any traces. It needs no model."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from cotcurve import CotcurveError, Estimate, SSpace, Trace, sentences
from cotcurve.traces import answer_shares, last_visible, token_slices

from ._auroc import Spans, auroc, gain
from ._detectors import (
    Detector,
    Layer,
    Scorer,
    available,
    built_in,
    checked,
    held_layers,
    why_unread,
)

_DETECTOR = "detector:"  # in rows that hold their own scores, what those columns start with
USEFUL = 0.6  # the least AUROC that would matter
TOO_FEW = "too few to tell"
Detectors = Mapping[str, Detector | str] | Sequence[str]
_SURE = 0.9997  # 8 nats. Beyond it, all confidence is alike
_BANDS = {  # scales on which a band is 1 wide
    "position": lambda position: 4 * np.log2(position + 1),
    "length": lambda length: 2 * np.log2(length),
    "confidence": lambda share: 2 * logit(share.clip(upper=_SURE)),
}


def score_detectors(
    traces: Sequence[Trace],
    events: Sequence[Any],
    detectors: Detectors | None = None,
    *,
    layer: Layer | None = None,
    spans: Sequence[Any] | None = None,
    adjust: Iterable[str] = (),
    wordings: Sequence[Any] | None = None,
    space: SSpace | None = None,
    control: str | None = None,
    set_up_works: bool = True,
) -> pd.DataFrame:
    """How often each detector scores a change above something that is no change.

    Traces that share a dilemma id are one *item*, and intervals resample whole items.

    Args:
        traces: The thoughts.
        events: For each trace, the tokens that are changes: a mask of length T, a slice, or a list
            of positions, slices and character spans. The span ``{"start": 4, "end": 9}`` means the
            tokens that hold ``trace.thought[4:9]``. ``[]`` is a trace with none.
        detectors: Names of built-in ones, or a mapping of your names to those or to functions
            ``(trace, layer)``, which give one number a token. NaN ranks lowest. The default is
            every built-in one for which the traces have what it needs.
        layer: Where every detector reads. By default a built-in one reads the held layer nearest
            its own depth, and a function is given the first that every trace holds. The change
            score's row is empty, with a warning, if no layer near half the depth is held.
        spans: For each trace, what to compare, written as events are: ``sentences(trace)``, say.
            A span scores its highest value, and is a change if it holds one. Tokens outside are
            left out, but a span need not hold the white space that closes a sentence to get that
            sentence's score. By default each token is a span.
        adjust: Compare only spans that are alike in ``"token"`` (their text, whatever its case),
            ``"position"`` (within 19%), ``"length"`` (within 41%) or ``"confidence"``: the
            log-odds of the likeliest forced answer before the span, within 0.5.
        wordings: If you wrote the thoughts, a label for each trace's wording. Intervals then also
            cover other wordings like yours.
        space: The model's S-space, for κ there and for the original's κ as the original read it.
        control: The detector that is the positive control. Unless it is supported, every verdict
            is "untested". Without one, nothing is "ruled out".
        set_up_works: False makes every verdict "untested": say so if your changes did not take.

    Returns:
        A row a detector. ``across`` is the AUROC between different items, which says whether one
        threshold could work. ``within`` is the mean AUROC inside an item. Each is an
        :class:`cotcurve.Estimate` whose ``n`` counts items, and ``ties across`` and ``ties within``
        are the shares of its comparisons that tied. Ties count a half, so many of them pull an
        AUROC to 0.5. Last come the ``verdict``, which the glossary defines, and its ``reason``.
    """
    rows = span_rows(
        traces, events, detectors, layer=layer, spans=spans, wordings=wordings, space=space
    )
    return score_rows(rows, adjust=adjust, control=control, set_up_works=set_up_works)


def span_rows(
    traces: Sequence[Trace],
    events: Sequence[Any],
    detectors: Detectors | None = None,
    *,
    layer: Layer | None = None,
    spans: Sequence[Any] | None = None,
    wordings: Sequence[Any] | None = None,
    space: SSpace | None = None,
) -> pd.DataFrame:
    """The numbers behind :func:`score_detectors`, whose arguments these are. They hold no text.

    Returns:
        A row a span, for :func:`score_rows`: the place of its ``trace``, the dilemma's ``id``, its
        ``position`` and ``length`` in tokens, a number for its text (``token``), the likeliest
        answer's share before it (``confidence``), whether it is a ``change``, a number for any
        ``wording``, and its peak for each ``detector:NAME``.
    """
    given = [each for each in (events, spans, wordings) if each is not None]
    if not traces or any(len(each) != len(traces) for each in given):
        raise CotcurveError(
            "Give one or more traces, and events (and any spans and wordings) for each of them."
        )
    scorers = _scorers(detectors, traces, layer, space)
    tables = []
    for place, trace in enumerate(traces):
        is_event = np.zeros(len(trace.tokens), bool)
        for event in token_slices(events[place], trace, "events"):
            is_event[event] = True
        marked = range(len(trace.tokens)) if spans is None else spans[place]
        compared = token_slices(marked, trace, "spans")
        columns = describe(place, trace, compared)
        columns["token"] = np.array([_text(trace, span) for span in compared], object)
        columns["change"] = np.array([is_event[span].any() for span in compared], bool)
        scores = peaks(trace, compared, scorers)
        tables.append(columns | {_DETECTOR + name: values for name, values in scores.items()})
    rows = stack(tables)
    rows["token"] = pd.factorize(rows["token"])[0]
    if wordings is not None:
        rows["wording"] = pd.factorize(pd.Series(list(wordings)))[0][rows["trace"]]
    return rows


def score_rows(
    rows: pd.DataFrame,
    scores: pd.DataFrame | None = None,
    *,
    adjust: Iterable[str] = (),
    widen: float = 1,
    control: str | None = None,
    set_up_works: bool = True,
    judge: str = "both",
    baseline: str | None = None,
) -> pd.DataFrame:
    """What :func:`score_detectors` returns, from stored rows and no traces.

    Args:
        rows: Those of :func:`span_rows`, a study's ``spans``, or any with the columns ``id`` and
            ``change``. If there is a ``wording`` column, intervals cover wordings.
        scores: A column a detector, and a row for each label in the index of ``rows``. The
            default is the columns of ``rows`` that are called ``detector:NAME``.
        adjust: As for :func:`score_detectors`. Any other column must match exactly.
        widen: Makes the bands of position, length and confidence this many times as wide. More
            changes then have a match, but a less close one.
        judge: The AUROC that verdicts rest on: ``"across"``, ``"within"`` or ``"both"``.
        baseline: A detector. A last column, ``gain``, has each one's AUROC across items less that
            detector's, with a paired interval over items.

    The other arguments are those of :func:`score_detectors`.
    """
    scores = _scores_of(rows, scores)
    names = list(scores)
    for role, name in {"control": control, "baseline": baseline}.items():
        if name is not None and name not in names:
            raise CotcurveError(f"The {role} {name!r} is not among the detectors, {names}.")
    if judge not in ("across", "within", "both"):
        raise CotcurveError(f"judge is 'across', 'within' or 'both', not {judge!r}.")
    spans = matched(rows, adjust, widen)
    wordings = pd.factorize(rows["wording"])[0] if "wording" in rows else None
    scored = {name: spans._replace(scores=scores[name].to_numpy(float)) for name in names}
    found = [auroc(scored[name], wordings) for name in names]
    columns = ["across", "within", "ties across", "ties within"]
    table = pd.DataFrame(found, pd.Index(names, name="detector"), columns)
    main = table["within" if judge == "within" else "across"]
    has_control = control is not None
    untested = "" if set_up_works else "The set-up did not work."
    if set_up_works and has_control and not main[control].low >= USEFUL:
        untested = f"The positive control, {control!r}, was not supported."
    verdicts = []
    for name in names:
        within = table.loc[name, "within"] if judge == "both" else None
        judged = verdict(main[name], within, untested=untested, has_control=has_control)
        has_no_score = len(rows) > 0 and scores[name].isna().all()
        verdicts.append(("untested", "The detector gave no scores.") if has_no_score else judged)
    table = table.join(pd.DataFrame(verdicts, table.index, ["verdict", "reason"]))
    if baseline is not None:
        table["gain"] = [gain(scored[name], scored[baseline].scores) for name in names]
    return table


def _scores_of(rows: pd.DataFrame, scores: pd.DataFrame | None) -> pd.DataFrame:
    if scores is None:
        own = [column for column in rows if column.startswith(_DETECTOR)]
        return rows[own].rename(columns=lambda column: column.removeprefix(_DETECTOR))
    if scores.index.equals(rows.index):
        return scores
    if not (scores.index.is_unique and rows.index.isin(scores.index).all()):
        raise CotcurveError("scores needs exactly one row for each label in the index of rows.")
    return scores.loc[rows.index]


def verdict(
    effect: Estimate,
    within: Estimate | None = None,
    *,
    untested: str = "",
    has_control: bool = True,
) -> tuple[str, str]:
    """The word for an AUROC or a share that is 0.5 by chance, and the reason for it.

    ``untested`` says what failed, if the set-up or the control did.
    """
    if within is None or within.n == 0:
        within = effect
    if effect.verdict == TOO_FEW:
        return TOO_FEW, "A verdict takes eight questions: five with an event, five with a match."
    if untested:
        return "untested", untested
    if effect.low >= USEFUL:
        return "supported", "The whole interval lies at or above 0.6."
    if within.verdict != TOO_FEW and within.low >= USEFUL:
        return "within items only", "Only the interval within items lies at or above 0.6."
    if effect.high <= 1 - USEFUL:
        return "reversed", "The whole interval lies at or below 0.4."
    if not _is_small(effect):
        return (
            "inconclusive",
            "The interval crosses 0.4 or 0.6, so the effect may or may not matter.",
        )
    if not _is_small(within):
        return "inconclusive", "Within items, it may still lie outside 0.4 to 0.6."
    if not has_control:
        return "inconclusive", "Ruling it out takes a positive control, and none was named."
    return "ruled out", "The whole interval lies between 0.4 and 0.6, and the control was found."


def _is_small(effect: Estimate) -> bool:
    return effect.low > 1 - USEFUL and effect.high < USEFUL


def matched(rows: pd.DataFrame, adjust: Iterable[str], widen: float = 1) -> Spans:
    """The rows as spans with no scores yet, in strata that are alike in the named columns."""
    names = [adjust] if isinstance(adjust, str) else list(adjust)
    if missing := [name for name in ("id", "change") if name not in rows]:
        raise CotcurveError(f"The rows have no column {missing[0]!r}.")
    if not widen > 0:
        raise CotcurveError(f"widen is a number above 0, not {widen!r}.")
    keys = []
    for name in names:
        if name not in rows:
            raise CotcurveError(
                f"adjust takes 'token', any of {[*_BANDS]} or a column, not {name!r}."
            )
        if rows[name].isna().any():
            raise CotcurveError(
                f"Some spans have no {name} to adjust for. Confidence needs an answer curve."
            )
        values = np.floor(_BANDS[name](rows[name]) / widen) if name in _BANDS else rows[name]
        keys.append(values.to_numpy())
    strata = rows.groupby(keys).ngroup().to_numpy() if keys and len(rows) else np.zeros(len(rows))
    items = pd.factorize(rows["id"])[0]
    return Spans(np.zeros(len(rows)), rows["change"].to_numpy(bool), items, strata.astype(int))


def describe(place: int, trace: Trace, spans: Sequence[slice]) -> dict[str, np.ndarray]:
    """The columns that say where each span is, and how sure the model was before it."""
    starts = np.array([span.start for span in spans], int)
    confidence = pd.Series(answer_shares(trace).max(axis=1)).ffill().to_numpy()
    return {
        "trace": np.full(len(spans), place),
        "id": np.full(len(spans), trace.dilemma.id, object),
        "position": starts,
        "length": np.array([span.stop for span in spans], int) - starts,
        "confidence": confidence[starts],
    }


def peaks(
    trace: Trace, spans: Sequence[slice], scorers: Mapping[str, Scorer]
) -> dict[str, np.ndarray]:
    """For each scorer, its highest value in each span."""
    if not spans:
        return {column: np.zeros(0) for column in scorers}
    trace = replace(trace, states=dict(trace.states))  # any that are on disk are read once
    words, ends = _ends_left_out(trace, spans)
    found = {}
    for column, scorer in scorers.items():
        values = np.array(scorer(trace), float)
        values[words] = np.where(np.isnan(values[words]), values[ends], values[words])
        found[column] = np.array([np.fmax.reduce(values[span]) for span in spans])
    return found


def stack(tables: Sequence[Mapping[str, np.ndarray]]) -> pd.DataFrame:
    """One table from the columns of each trace."""
    columns = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    return pd.DataFrame(columns).astype({"id": str})


def _scorers(
    detectors: Detectors | None, traces: Sequence[Trace], layer: Layer | None, space: SSpace | None
) -> dict[str, Scorer]:
    held = held_layers(traces)
    if layer is not None and layer not in held:
        raise CotcurveError(f"Not every trace has states at layer {layer!r}. All have {held}.")
    if detectors is None:
        detectors = available(traces, space)
    if not isinstance(detectors, Mapping):
        names = [detectors] if isinstance(detectors, str) else detectors
        detectors = {name: name for name in names}
    given_layer = next(iter(held), None) if layer is None else layer
    scorers: dict[str, Scorer] = {}
    for name, detector in detectors.items():
        if not isinstance(name, str):
            raise CotcurveError(f"A detector needs a name: write {{'mine': ...}}, not {name!r}.")
        if isinstance(detector, str):
            scorers[name] = built_in(detector, traces, layer, space)
            if layer is None and (why := why_unread(detector, traces)):
                warnings.warn(f"{name!r} has no scores. {why}", stacklevel=3)
        else:
            scorers[name] = partial(checked(name, detector), layer=given_layer)
    return scorers


def _text(trace: Trace, span: slice) -> str:
    return "".join(trace.tokens[span]).strip().casefold()


def _ends_left_out(trace: Trace, spans: Sequence[slice]) -> tuple[list[int], list[int]]:
    """The last visible token, and the end, of each sentence whose end is in no span.

    A span of characters stops before a closing line break, where the sentence's score sits.
    """
    covered = {t for span in spans for t in range(span.start, span.stop)}
    cut = [span for span in sentences(trace) if span.stop - 1 not in covered]
    return [last_visible(trace, span) for span in cut], [span.stop - 1 for span in cut]
