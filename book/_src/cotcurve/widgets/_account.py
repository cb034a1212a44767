"""What a page and a picture both say of a thought: whose it is, where it turns and how it ends."""

from bisect import bisect_right
from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from ..traces.sentences import sentences
from ..traces.stopping import was_stopped
from ..traces.tables import answer_shares
from ..traces.trace import Trace
from ..traces.turns import Move, moves
from ._colors import OTHER_COLORS

NO_PERSONA = ("", "plain")
_ANSWER_COLORS = (*OTHER_COLORS, "#0072B2", "#D55E00", "ink")
_CONTEXT = 12  # the tokens quoted on each side of a move that is only part of a sentence


class Landmark(NamedTuple):
    """A move in words.

    Attributes:
        move: The move.
        is_main: Whether it is the change of mind or, in a thought with none, the largest move.
        headline: Its place, and the answers before and after it.
        role: Why it is the main one. Empty if it is not.
        quote: Its text. Part of a sentence stands in brackets, among the words around it.
    """

    move: Move
    is_main: bool
    headline: str
    role: str
    quote: str


def landmarks(trace: Trace, least: float = np.inf) -> list[Landmark]:
    """In order: every turn, the main move, and any other of at least this size."""
    steps = [step for step in moves(trace) if step.size > 0]
    main = max(steps, key=lambda step: (step.lasts, step.size), default=None)
    spans = sentences(trace)
    return [
        _in_words(trace, spans, step, is_main=step is main)
        for step in steps
        if step.is_turn or step is main or step.size >= least
    ]


def _in_words(trace: Trace, spans: list[slice], step: Move, *, is_main: bool) -> Landmark:
    number = bisect_right(spans, step.start, key=lambda span: span.start)
    sentence = spans[number - 1]
    quote = "".join(trace.tokens[step.start : step.stop])
    if sentence == slice(step.start, step.stop):
        place = f"Sentence {number}"
    else:
        is_one = step.stop - step.start == 1
        place = f"Token {step.stop}" if is_one else f"Tokens {step.start + 1} to {step.stop}"
        quote = _in_context(trace.tokens, sentence, step)
    role = "the largest move" if is_main else ""
    if step.lasts:
        role = ("" if step.is_turn else "the largest move of ") + "the change of mind that lasts"
    headline = f"{place}: {with_share(*step.before)} → {with_share(*step.after)}"
    return Landmark(step, is_main, headline, role, " ".join(quote.split()))


def _in_context(tokens: list[str], sentence: slice, step: Move) -> str:
    first = max(sentence.start, step.start - _CONTEXT)
    last = min(sentence.stop, step.stop + _CONTEXT)
    own = "".join(tokens[step.start : step.stop]).replace("\n", "↵")
    before = "…" * (first > sentence.start) + "".join(tokens[first : step.start])
    after = "".join(tokens[step.stop : last]) + "…" * (last < sentence.stop)
    return f"{before}{' ' * own.startswith(' ')}[{own.strip()}]{after}"


def with_share(answer: str, share: float) -> str:
    """An answer beside its percentage."""
    return f"{answer} {share:.0%}"


def ending(trace: Trace) -> str | None:
    """How the thought ended, if that is known. A probe or Ctrl-C stops it. The limit cuts it."""
    if trace.finished is None:
        return None
    if trace.finished:
        return "finished"
    return "was stopped" if was_stopped(trace) else "was cut"


def model_names(traces: Sequence[Trace]) -> dict[str, str]:
    """Each model's name without its owner or folder, unless two would then be alike."""
    short = {trace.model: PurePath(trace.model).name or trace.model for trace in traces}
    return short if len(set(short.values())) == len(short) else {name: name for name in short}


def answer_colors(trace: Trace) -> list[str]:
    """One for each answer. If there are too few, those that were never likely are grey."""
    peaks = np.nanmax(answer_shares(trace), axis=0)
    likeliest = sorted(np.argsort(-peaks, kind="stable")[: len(_ANSWER_COLORS)])
    colors = dict(zip(likeliest, _ANSWER_COLORS, strict=False))
    return [colors.get(place, "muted") for place in range(len(peaks))]


def shorten(text: str, most: int) -> str:
    """The text on one line, cut with an ellipsis if it has more characters than this."""
    text = " ".join(text.split())
    return text if len(text) <= most else f"{text[: most - 1].rstrip()}…"
