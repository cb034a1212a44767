"""Where a thought's answer moves, turns and changes for good: one account for all that show it."""

from typing import NamedTuple

import numpy as np

from .tables import answer_shares, forced_points, is_turn, move
from .trace import Trace

_CONFIDENT = 0.75


class Move(NamedTuple):
    """The tokens from one forced answer to the next, and what they did to the answer.

    Attributes:
        start: The first of those tokens.
        stop: The one after their last.
        before: The likeliest answer before them, and its share.
        after: The same after them.
        size: How far the shares moved, from 0 to 1.
        is_turn: Whether another answer became the likeliest.
        lasts: Whether the thought's change of mind is placed here: see :func:`changes_of_mind`.
    """

    start: int
    stop: int
    before: tuple[str, float]
    after: tuple[str, float]
    size: float
    is_turn: bool
    lasts: bool


def moves(trace: Trace) -> list[Move]:
    """Every step from one forced answer to the next, however small, at whatever stride."""
    points = forced_points(trace).tolist()
    if len(points) < 2:
        return []
    shares = answer_shares(trace)[points]
    likeliest = [(trace.answers[each.argmax()], float(each.max())) for each in shares]
    sizes = move(shares[:-1], shares[1:]).tolist()
    turns = is_turn(shares[:-1], shares[1:]).tolist()
    changes = changes_of_mind(shares).tolist()
    return list(map(Move, points, points[1:], likeliest, likeliest[1:], sizes, turns, changes))


def changes_of_mind(shares: np.ndarray) -> np.ndarray:
    """For each span, whether it is the largest move between a confident answer and another.

    Confident is 75% or more. Only a change that lasts to the end counts, so a thought has at most
    one. If it takes several spans, its largest move need not be the one that turns the answer.

    Args:
        shares: [spans + 1, answers]: each answer's share before the first span, and after each.
    """
    found = np.zeros(len(shares) - 1, bool)
    final = shares[-1].argmax()
    holds_final = shares[:, final] >= _CONFIDENT
    holds_other = (shares.max(axis=1) >= _CONFIDENT) & ~holds_final
    if holds_final[-1] and holds_other.any():
        start = np.flatnonzero(holds_other)[-1]
        stop = start + holds_final[start:].argmax()
        found[start + move(shares[start:stop], shares[start + 1 : stop + 1]).argmax()] = True
    return found
