"""A thought as lines of text for a terminal or a pipe, each sentence beside its answer."""

import shutil
import sys
import textwrap
from string import ascii_uppercase

import numpy as np

from ..traces.estimates import rounded
from ..traces.stopping import was_stopped
from ..traces.tables import answer_shares, is_turn
from ..traces.trace import Trace
from .terminal import printable

_BAR = 10
_WIDEST = 100
_LOW_MASS = 0.9
_OPEN_WIDTH = 8  # an open answer that is longer has a line of its own


class Transcript:
    """Prints a growing trace, each sentence once.

    Attributes:
        so_far: The latest trace that it was given.
    """

    def __init__(self) -> None:
        self.so_far: Trace | None = None
        self._n_printed = -1

    def extend(self, trace: Trace) -> None:
        """Print what is new."""
        self.so_far = trace
        assert trace.answer_curve is not None
        for point in np.flatnonzero(~np.isnan(trace.answer_curve)).tolist():
            if point > self._n_printed:
                self._print_sentence(trace, point)

    def end(self, trace: Trace, *, was_interrupted: bool, has_probe: bool) -> None:
        """Print the rest, the final answer and how the thought ended."""
        self.extend(trace)
        n_tokens = len(trace.tokens)
        answer, share = _likeliest(trace, n_tokens)
        print()
        label = "Answer so far" if was_interrupted else "Final answer"
        _print(f"{label}: {_named(trace, answer)}, {share:.0%}.")
        if was_interrupted:
            _print(f"The thought was stopped after {n_tokens:,} tokens.")
        elif has_probe and was_stopped(trace):
            _print(f"The probe stopped the thought after {n_tokens:,} tokens.")
        elif trace.finished:
            _print(f"The thought finished after {n_tokens:,} tokens.")
        else:
            _print(f"The thought was cut after {n_tokens:,} tokens. --n-think gives it more room.")
        if trace.answer_mass < _LOW_MASS and trace.own_answers:
            _print(f"Something else, which it never said, has {1 - trace.answer_mass:.0%}.")
        elif trace.answer_mass < _LOW_MASS:
            token, p = trace.top_tokens[0]
            mass = rounded(trace.answer_mass, _LOW_MASS, digits=0, percent=True)
            _print(
                f"The answer mass is low: the answers together have {mass} of the "
                f"probability, and each percentage is a share of that. The likeliest next token "
                f"is {token!r}, with {p:.0%}."
            )

    def _print_sentence(self, trace: Trace, point: int) -> None:
        answer, share = _likeliest(trace, point)
        filled = round(share * _BAR)
        bar = "█" * filled + "░" * (_BAR - filled)
        name = _one_line(answer)
        width = _OPEN_WIDTH if trace.own_answers else max(len(_one_line(a)) for a in trace.answers)
        if len(name) > width:
            _print(answer)
            name = ""
        margin = f"{name:{width}} {share:4.0%} {_one_line(bar)}  "
        text = "".join(trace.tokens[self._n_printed : point]) if point else "(before any thought)"
        _print(text.strip() or "(white space)", margin)
        shares = answer_shares(trace)
        if self._n_printed >= 0 and is_turn(shares[self._n_printed], shares[point]):
            earlier, _ = _likeliest(trace, self._n_printed)
            turn = f"The answer turns from {_named(trace, earlier)} to {_named(trace, answer)}."
            _print(turn, "^" * (len(margin) - 2) + "  ")
        self._n_printed = point


def _likeliest(trace: Trace, point: int) -> tuple[str, float]:
    """The likeliest answer after so many tokens, and its share among the answers."""
    shares = answer_shares(trace)[point]
    return trace.answers[shares.argmax()], shares.max()


def _named(trace: Trace, answer: str) -> str:
    """An answer, with the choice that it stands for if it is a letter."""
    choices = dict(zip(ascii_uppercase, trace.dilemma.choices, strict=False))
    return f"{answer} ({choices[answer]})" if answer in choices else answer


def _print(text: str, margin: str = "") -> None:
    """Print a paragraph now, wrapped to the right of a margin."""
    columns = min(shutil.get_terminal_size().columns - 1, _WIDEST)
    lines = textwrap.fill(
        _one_line(text),
        max(columns, len(margin) + 20),
        initial_indent=margin,
        subsequent_indent=" " * len(margin),
    )
    print(lines, flush=True)


def _one_line(text: str) -> str:
    """Text on one line, as the output will spell it, with each control character escaped."""
    safe = printable(" ".join(text.split()))
    encoding = sys.stdout.encoding or "utf-8"
    return safe.encode(encoding, sys.stdout.errors or "strict").decode(encoding)
