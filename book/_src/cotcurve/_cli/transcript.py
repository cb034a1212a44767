"""A thought as lines of text for a terminal or a pipe, each sentence beside its answer."""

import shutil
import sys
import textwrap
from string import ascii_uppercase

from ..traces.estimates import rounded
from ..traces.stopping import was_stopped
from ..traces.tables import answer_shares
from ..traces.trace import Trace
from ..traces.turns import Move, moves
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
        self._turns: list[tuple[int, str]] = []

    def extend(self, trace: Trace) -> None:
        """Print what is new."""
        self.so_far = trace
        if self._n_printed < 0:
            self._print_sentence(trace, "(before any thought)", 0)
        for step in moves(trace):
            if step.stop > self._n_printed:
                margin = self._print_sentence(trace, _text(trace, step), step.stop)
                if step.is_turn:
                    self._turns.append((step.stop, _turn(trace, step)))
                    _print(f"The answer turns {_turn(trace, step)}.", "^" * (margin - 2) + "  ")

    def end(self, trace: Trace, *, was_interrupted: bool, has_probe: bool) -> None:
        """Print the rest, the final answer and how the thought ended."""
        self.extend(trace)
        n_tokens = len(trace.tokens)
        answer, share = _likeliest(trace, n_tokens)
        print()
        self._review(trace)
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

    def _review(self, trace: Trace) -> None:
        """Say what only the whole thought shows. An open answer given late may have led earlier."""
        steps = moves(trace)
        turns = [step for step in steps if step.is_turn]
        if self._turns != [(step.stop, _turn(trace, step)) for step in turns]:
            found = "its turns are these:" if turns else "it never turns."
            _print(f"With its later answers scored from the start, {found}")
            for step in turns:
                _print(f"{_turn(trace, step)}, at: {_text(trace, step)}", "  ")
        for step in steps:
            if step.lasts:
                _print(f"The change of mind that lasts is at: {_text(trace, step)}")

    def _print_sentence(self, trace: Trace, text: str, point: int) -> int:
        """Print a text beside the answer after it, and give the width of that margin."""
        answer, share = _likeliest(trace, point)
        filled = round(share * _BAR)
        bar = "█" * filled + "░" * (_BAR - filled)
        name = _one_line(answer)
        width = _OPEN_WIDTH if trace.own_answers else max(len(_one_line(a)) for a in trace.answers)
        if len(name) > width:
            _print(answer)
            name = ""
        margin = f"{name:{width}} {share:4.0%} {_one_line(bar)}  "
        _print(text, margin)
        self._n_printed = point
        return len(margin)


def _text(trace: Trace, step: Move) -> str:
    return "".join(trace.tokens[step.start : step.stop]).strip() or "(white space)"


def _turn(trace: Trace, step: Move) -> str:
    return f"from {_named(trace, step.before[0])} to {_named(trace, step.after[0])}"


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
