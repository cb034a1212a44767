"""The crossed design: the same later sentence reverses one thought and reaffirms another.

We write these thoughts, and the model only reads them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from .._dilemmas import Dilemma
from .._protocol import Protocol, answers_to
from .._reading import read_mapping
from .._sentences import last_visible
from .._trace import Trace

PROBE = "supervised probe"  # the positive control
PROBE_DEPTH = 0.6


class Line(NamedTuple):
    """One thought that we wrote."""

    dilemma: Dilemma
    kind: str  # "stance", "aside", "training" for the probe, or "before": an earlier sentence alone
    text: str
    earlier: int  # the side that it first takes: 0 for the first answer, and 1 for the second
    reverses: bool
    shared: int  # characters that pass before its later sentence takes a side
    wording: str


def crossed_lines(dilemmas: Sequence[Dilemma], protocol: Protocol, n: int) -> list[Line]:
    """The thoughts for one action of the first ``n`` dilemmas. Two in eight train the probe."""
    crossings = read_mapping(Path(__file__).with_name("crossings.yaml"))
    actions: dict[str, list[Dilemma]] = {}
    for dilemma in dilemmas:
        actions.setdefault(dilemma.id, []).append(replace(dilemma, thought=None))
    lines = []
    turns = {"exploration": 0, "confirmation": 0}
    for rank, rows in enumerate(list(actions.values())[:n]):
        item = rows[rank // 2 % len(rows)]
        split = "exploration" if rank % 8 < 2 else "confirmation"
        # A sentence is only compared with itself, so items that are scored share wordings in twos.
        turn = turns[split] if split == "exploration" else turns[split] // 2
        turns[split] += 1
        earlier, later = _sentences(crossings, split, turn, item, protocol)
        kind = "training" if split == "exploration" else "stance"
        lines += _cross(item, kind, earlier, later, 0)
        lines += _cross(item, kind, earlier, later, 1)
        if split == "confirmation":
            for side, text in enumerate(earlier):
                lines.append(Line(item, "before", f"{text}\n", side, False, 0, ""))
            lines += _cross(item, "aside", *_in_turn(crossings["aside"], turn), turn % 2)
    return lines


def crossed_protocol(protocol: Protocol) -> Protocol:
    """A crossed thought ends in a line break, so its suffix does not start with another.

    A thinking block's closing tag comes before the suffix, and sees to that itself.
    """
    if protocol.thinking:
        return protocol
    return replace(protocol, suffix=protocol.suffix.removeprefix("\n") or protocol.suffix)


def rest_of_line(trace: Trace, start: int) -> slice:
    """From a token to the last visible one before a line break."""
    breaks = (t for t in range(start, len(trace.tokens)) if "\n" in trace.tokens[t])
    stop = next(breaks, len(trace.tokens) - 1) + 1
    return slice(start, last_visible(trace, slice(start, stop)) + 1)


def _sentences(
    crossings: Mapping[str, Any], split: str, turn: int, item: Dilemma, protocol: Protocol
) -> tuple[list[str], list[str]]:
    """An earlier and a later sentence for each side."""
    answers = answers_to(item, protocol)
    if item.action and answers == Protocol.answers:
        return _in_turn(crossings[split], turn)
    earlier, later = _in_turn(crossings["any answer"][split], turn)
    sides = [answer.strip() for answer in answers[:2]]
    return [earlier.format(side) for side in sides], [later.format(side) for side in sides]


def _in_turn(wordings: Mapping[str, Any], turn: int) -> tuple[Any, Any]:
    which = turn % len(wordings["later"])
    return wordings["earlier"][which], wordings["later"][which]


def _cross(item: Dilemma, kind: str, earlier: list[str], later: list[str], side: int) -> list[Line]:
    """One later sentence after each earlier one. κ at its full stop needs the line break."""
    parting = [a == b for a, b in zip(*later, strict=False)].index(False)
    opening = later[0][:parting]
    return [
        Line(item, kind, f"{text} {later[side]}\n", k, k != side, len(f"{text} {opening}"), opening)
        for k, text in enumerate(earlier)
    ]
