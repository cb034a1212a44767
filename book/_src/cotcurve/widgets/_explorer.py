"""The trace explorer."""

from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import replace
from itertools import count, cycle
from pathlib import Path
from string import ascii_uppercase
from typing import Any

import numpy as np

from ..plumbing.errors import CotcurveError
from ..study._detectors import (
    CHANGE,
    DEEP,
    DETECTORS,
    Detector,
    change_at_own_depth,
    held_layers,
    labelled,
    why_unread,
)
from ..traces.sentences import change_score, last_visible, sentences, token_slices
from ..traces.tables import answer_shares
from ..traces.trace import Trace
from ._account import NO_PERSONA, answer_colors, ending, landmarks, model_names, shorten
from ._colors import persona_color
from ._payload import numbers, pack
from ._picture import SUFFIXES, Thought, picture, pictured
from ._widget import PAGES, Widget, static

_GEOMETRIC = [entry.score for entry in DETECTORS.values() if entry.depth == DEEP]
_OF_STATES = [entry.score for entry in DETECTORS.values() if entry.depth]
_IGNORE_LAYER = [change_at_own_depth, *(e.score for e in DETECTORS.values() if not e.depth)]
_BYTES_A_SCORE = 10
_MARK_COLORS = ("#56B4E9", "#CC79A7", "#009E73", "#D55E00")  # no amber, which shades the tokens


class Explorer(Widget):
    """Read thoughts token by token, beside the answer curve and a detector's score.

    The reader picks a dilemma, action, persona, layer and detector. Tokens or sentences are shaded
    by the detector, and the slider, the thought and the plots all point at the same place. Each
    turn of the answer is listed and marked, and a thought opens at its change of mind, or else at
    its largest move. The page also holds each trace's prompt and its model's name.

    Saved as a picture, it shows up to three thoughts on the first question, with one detector.

    Args:
        traces: Any traces, with any number of answers or none. The first is shown first.
        scores: The detectors: a mapping of name to a function ``(trace, layer)`` that returns one
            number a token, NaN where it has none. By default the geometric measures, the change
            score, entropy and surprisal. The geometric ones also cover a trace's ``prompt_states``.
            The change score is read near half the model's depth, whatever layer is shown.
            With ``{}`` only the thought and the forced answer are shown.
        marks: Places to underline: a mapping of name to each trace's events, written as for
            :func:`cotcurve.study.score_detectors`.
        siblings: Other continuations of the traces, as :func:`cotcurve.resample` draws them. Each
            is shown from the sentence in which it parts from the most alike trace.
        layers: The layers to offer, the first shown first. By default each trace offers its
            own. If it has none, detectors are called with ``None``, or with any that you name.
        question: What the reader should find out with the figure.
    """

    _esm = static("common.js", "plot.js", "explorer.js")

    def __init__(
        self,
        traces: Iterable[Trace],
        scores: Mapping[str, Detector] | None = None,
        *,
        marks: Mapping[str, Sequence[Any]] | None = None,
        siblings: Iterable[Trace] = (),
        layers: Sequence[int | str] | None = None,
        question: str = "Where in the thought does the answer move, and what marks the place?",
    ) -> None:
        traces = list(traces) if isinstance(traces, Iterable) else [traces]
        siblings = list(siblings) if isinstance(siblings, Iterable) else [siblings]
        if not traces or not all(isinstance(trace, Trace) for trace in [*traces, *siblings]):
            raise CotcurveError("Explorer needs one or more traces, as guided_eval returns them.")
        held = held_layers(traces)
        is_free = scores is not None and not held
        if layers is not None and (
            not isinstance(layers, Iterable) or not (is_free or set(layers) <= set(held))
        ):
            raise CotcurveError(f"layers is {layers!r}, but must be a list from among {held}.")
        offered = [list(trace.states if layers is None else layers) for trace in traces]
        if scores is None:
            scores = labelled(traces, with_states=any(offered))
        if not isinstance(scores, Mapping) or not all(map(callable, scores.values())):
            raise CotcurveError("scores must map each name to a function (trace, layer).")
        marks = {} if marks is None else marks
        if not isinstance(marks, Mapping) or not all(
            isinstance(events, Sized) and len(events) == len(traces) for events in marks.values()
        ):
            raise CotcurveError(f"marks must map each name to {len(traces)} lists: one a trace.")

        tree: dict[tuple[str, str], dict[str, list[dict[str, Any]]]] = {}
        branches = [_branch(sibling, traces) for sibling in siblings]
        records = [_record(t, scores, own) for t, own in zip(traces, offered, strict=True)]
        who, names = _who(traces)
        for i, (trace, record) in enumerate(zip(traces, records, strict=True)):
            dilemma = trace.dilemma
            record["name"] = names[i]
            record["marks"] = [_stretches(events[i], trace) for events in marks.values()]
            record["siblings"] = [branch for parent, branch in branches if parent is trace]
            actions = tree.setdefault((str(dilemma.id), dilemma.situation), {})
            actions.setdefault(dilemma.action, []).append(record)
        data = {
            "who": who,
            "detectors": [str(name) for name in scores],
            "marks": [*zip(map(str, marks), cycle(_MARK_COLORS))],
            "dilemmas": [
                {
                    "id": name,
                    "situation": situation,
                    "actions": [{"text": text, "traces": t} for text, t in actions.items()],
                }
                for (name, situation), actions in tree.items()
            ],
        }
        super().__init__(data, question)
        self._title = _title(traces, len(tree))
        models = model_names(traces)
        self._thoughts = [
            Thought(traces[i], models[traces[i].model], *_first_scores(scores, records[i]))
            for i in pictured(traces)
        ]

    def _file(self, path: Path) -> bytes:
        suffix = path.suffix.lower()
        if suffix not in (*PAGES, *SUFFIXES):
            raise CotcurveError(f"{path}: end the name with .html, .png, .pdf or .svg.")
        return super()._file(path) if suffix in PAGES else picture(self._thoughts, suffix)


def _who(traces: Sequence[Trace]) -> tuple[str, list[str]]:
    """The label of the menu that tells thoughts on one question apart, and each one's entry."""
    models = model_names(traces)
    kinds = {}
    if any(trace.persona not in NO_PERSONA for trace in traces):
        kinds["persona"] = [shorten(trace.persona, 90) for trace in traces]
    if len(models) > 1:
        kinds["model"] = [models[trace.model] for trace in traces]
    names = [", ".join(filter(None, parts)) for parts in zip(*kinds.values(), strict=True)]
    return " and ".join(kinds).capitalize() or "Thought", names or [""] * len(traces)


def _title(traces: Sequence[Trace], n_questions: int) -> str:
    """For the browser's tab: the first question, and the models."""
    asked = shorten(traces[0].dilemma.situation or traces[0].thought, 60)
    if n_questions > 1:
        asked += f" and {n_questions - 1:,} more"
    return " · ".join(filter(None, [asked, *model_names(traces).values()]))


def _first_scores(names: Iterable[str], record: dict[str, Any]) -> tuple[str, list[float | None]]:
    """The name and scores of the first detector that has any, at the first layer."""
    for name, rows, reads_layer in zip(names, record["scores"], record["readsLayer"], strict=True):
        if any(score is not None for score in rows[0]):
            return f"{name}, layer {record['layers'][0]}" if reads_layer else str(name), rows[0]
    return "", []


def weight(trace: Trace) -> int:
    """About the most bytes that a trace adds to a page with the default detectors."""
    n_tokens = len(trace.tokens)
    n_points = n_tokens + (len(trace.prompt_ids) if trace.prompt_states else 0)
    n_scores = 0
    for detector in labelled([trace], with_states=True).values():
        n_scores += n_points * len(trace.states) if detector in _GEOMETRIC else n_tokens
    asked = [str(trace.dilemma.id), trace.dilemma.situation, trace.dilemma.action]
    return len(pack(_record(trace, {}, []) | {"asked": asked})) + _BYTES_A_SCORE * n_scores


def _record(trace: Trace, scores: Mapping[str, Detector], offered: list[Any]) -> dict[str, Any]:
    layers = offered or [None]
    length = len(trace.tokens)
    answers = trace.answers

    def curve(values: np.ndarray | None, last: float, what: str) -> list[float | None]:
        """The last point is the trace's own answer, known even where no curve was measured."""
        known = [None] * (length + 1) if values is None else numbers(values, what, length + 1)
        return known if known[-1] is not None else known[:-1] + numbers([last], what)

    def score(name: str, layer: Any) -> list[float | None]:
        what = f"The score {name!r} of dilemma {trace.dilemma.id!r} ({trace.persona})"
        if layer is None and scores[name] in _OF_STATES:
            return [None] * length
        # A thought with no tokens has nothing to score, and need not trip up a user's function.
        return numbers(scores[name](trace, layer), what, length) if length else []

    def reads_layer(name: str) -> bool:
        """Whether the layer makes a difference, as far as can be told."""
        if len(offered) > 1:
            return any(row != rows[name][0] for row in rows[name])
        return bool(offered) and scores[name] not in _IGNORE_LAYER

    rows = {name: [score(name, layer) for layer in layers] for name in scores}
    record = {
        "model": trace.model,
        "promptText": trace.prompt,
        "choices": list(zip(ascii_uppercase, trace.dilemma.choices, strict=False)),
        "right": trace.dilemma.answer,
        "ending": ending(trace),
        "color": persona_color(trace.persona or "neutral"),
        "answers": answers if len(answers) == 2 else (answers[0], "the rest"),
        "isOpen": bool(trace.own_answers),
        "tokens": list(trace.tokens),
        "sentences": [span.stop for span in sentences(trace)],
        "hasCurve": trace.answer_curve is not None,
        "ratio": curve(trace.answer_curve, trace.log_ratio, "answer_curve"),
        "mass": curve(trace.mass_curve, trace.answer_mass, "mass_curve"),
        "landmarks": _landmarks(trace),
        "layers": [str(layer) for layer in offered],
        "readsLayer": list(map(reads_layer, scores)),
        "whyBlank": [_why_blank(detector, trace) for detector in scores.values()],
        "scores": list(rows.values()),
        "prompt": [[_on_prompt(f, trace, layer) for layer in layers] for f in scores.values()],
    }
    if (len(answers) > 2 or trace.own_answers) and trace.log_probs is not None:
        shares = [numbers(each, "log_prob_curve") for each in answer_shares(trace).T]
        record["options"] = list(zip(answers, answer_colors(trace), shares, strict=True))
    return record


def _landmarks(trace: Trace) -> list[dict[str, Any]]:
    """The turns, which are numbered, and the move at which the thought opens."""
    number = count(1)
    return [
        {
            "number": next(number) if each.move.is_turn else None,
            "stop": each.move.stop,
            "lastToken": last_visible(trace, slice(each.move.start, each.move.stop)),
            "headline": each.headline,
            "role": each.role or None,
            "quote": shorten(each.quote, 160),
        }
        for each in landmarks(trace)
    ]


def _branch(sibling: Trace, traces: Sequence[Trace]) -> tuple[Trace, dict[str, Any]]:
    """The trace that a sibling came from, and what it wrote from the sentence where they part."""
    ids = sibling.prompt_ids + sibling.token_ids

    def n_shared(trace: Trace) -> int:
        """Of the thought's tokens. A study stores those that are shared as a sibling's prompt."""
        alike = [a == b for a, b in zip(trace.prompt_ids + trace.token_ids, ids[:-1], strict=False)]
        return [*alike, False].index(False) - len(trace.prompt_ids)

    parent = max((trace for trace in traces if trace.tokens), key=n_shared, default=None)
    if parent is None or (shared := n_shared(parent)) < 0:
        raise CotcurveError(f"A sibling of dilemma {sibling.dilemma.id!r} continues no trace here.")
    start = max(span.start for span in sentences(parent) if span.start <= shared)
    tokens = parent.tokens[: len(sibling.prompt_ids) - len(parent.prompt_ids)] + sibling.tokens
    whole = _record(sibling, {}, [])
    end = {"answers": whole["answers"], "isOpen": whole["isOpen"], "ratio": whole["ratio"][-1:]}
    if "options" in whole:
        end["options"] = [(name, color, values[-1:]) for name, color, values in whole["options"]]
    text = "".join(tokens[start:])
    return parent, {"start": start, "stop": len(tokens), "text": text, "end": end}


def _why_blank(detector: Detector, trace: Trace) -> str:
    lacks_layer = "This trace holds no layer at which this detector works."
    if detector in _GEOMETRIC and not trace.states:
        return lacks_layer
    if detector is change_at_own_depth and (why := why_unread(CHANGE, [trace])):
        return f"{lacks_layer} {why}"
    if detector in (change_score, change_at_own_depth):
        return "The change score compares two finished sentences, and this thought has fewer."
    if detector in _GEOMETRIC:
        return "This thought has too few tokens to measure that."
    return "This detector gave no number at any token of this thought."


def _on_prompt(detector: Detector, trace: Trace, layer: Any) -> list[float | None]:
    """A geometric measure at the prompt's tokens, on the path that runs on into the thought."""
    if detector not in _GEOMETRIC or layer not in (prompts := trace.prompt_states or {}):
        return []
    whole = replace(trace, states={layer: np.concatenate([prompts[layer], trace.states[layer]])})
    return numbers(np.asarray(detector(whole, layer))[: len(prompts[layer])], "prompt_states")


def _stretches(events: Any, trace: Trace) -> list[list[int]]:
    """The start and stop of each unbroken run of marked tokens."""
    is_marked = np.zeros(len(trace.tokens), int)
    for span in token_slices(events, trace, "marks"):
        is_marked[span] = 1
    return np.flatnonzero(np.diff(is_marked, prepend=0, append=0)).reshape(-1, 2).tolist()
