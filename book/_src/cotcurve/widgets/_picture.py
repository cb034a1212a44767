"""Thoughts as one figure for a paper or a slide. Places are in inches, from the top left corner."""

import io
import warnings
from collections.abc import Sequence
from string import ascii_uppercase
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ..study._design import SENTENCE_MOVE
from ..traces.tables import answer_shares, forced_points
from ..traces.trace import Trace
from ._account import NO_PERSONA, Landmark, answer_colors, ending, landmarks, with_share
from ._lettering import FONT, fonts_for, wrap

# Without a date, the same picture has the same bytes.
_METADATA: dict[str, dict[str, None]] = {
    ".png": {},
    ".pdf": {"CreationDate": None},
    ".svg": {"Date": None},
}
SUFFIXES = tuple(_METADATA)
_MOST_THOUGHTS = 3
_MOST_QUOTES = 5
_MOST_CHOICE_LINES = 5
_INK = "#1F2429"
_MUTED = "#626B75"
_FAINT = "#C4C9CF"
_MARGIN = 0.2
_INDENT = 0.65  # for the axes' labels, and the quotes' numbers
_SIZE = 10
_SPACING = 1.35
_STYLE: dict[Any, Any] = {
    "font.family": FONT,
    "font.size": _SIZE - 1,
    "text.parse_math": False,
    "text.color": _INK,
    "axes.edgecolor": _MUTED,
    "axes.labelcolor": _MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": _MUTED,
    "ytick.color": _MUTED,
    "savefig.dpi": 200,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "cotcurve",
}


class Thought(NamedTuple):
    """A trace, its model's name, and a detector's name and scores. With no name there is none."""

    trace: Trace
    model: str
    detector: str = ""
    scores: Sequence[float | None] = ()


def pictured(traces: Sequence[Trace]) -> list[int]:
    """The places of the traces that a picture shows: the first few on the first one's question."""
    asked = [(t.dilemma.situation, t.dilemma.action, tuple(t.dilemma.choices)) for t in traces]
    return [place for place, each in enumerate(asked) if each == asked[0]][:_MOST_THOUGHTS]


def picture(thoughts: Sequence[Thought], suffix: str) -> bytes:
    """A file that shows thoughts on one question side by side, whatever style the user has set."""
    file = io.BytesIO()
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = draw(thoughts)
        texts = figure.findobj(Text)
        families, missing = fonts_for(text.get_text() for text in texts)
        for text in texts:
            text.set_fontfamily([*families, "sans-serif"])
        figure.savefig(file, format=suffix[1:], metadata=_METADATA[suffix])
    if missing and suffix != ".svg":
        warnings.warn(
            f"No installed font has some of the picture's characters, such as {missing[:5]}, so "
            "they are drawn as boxes. Save it as .svg, whose viewer finds the fonts.",
            stacklevel=4,
        )
    return file.getvalue()


class _Sheet:
    """A figure that is filled from the top down, and then cut to length."""

    def __init__(self, width: float) -> None:
        self.figure = Figure(figsize=(width, 1))
        self.y = _MARGIN
        self._texts: list[tuple[Text, float, float]] = []
        self._axes: list[tuple[Axes, float, float, float, float]] = []

    def write(
        self, text: str, x: float, width: float, most: int, size: float = _SIZE, color: str = _INK
    ) -> None:
        for line in wrap(text, width, size, most):
            self.y += size * _SPACING / 72
            self.put(line, x, self.y, size=size, color=color)

    def put(self, text: str, x: float, y: float, **style: Any) -> None:
        self._texts.append((self.figure.text(0, 0, text, **style), x, y))

    def axes(self, x: float, width: float, height: float) -> Axes:
        self.y += height
        ax = self.figure.add_axes((0, 0, 1, 1))
        self._axes.append((ax, x, self.y, width, height))
        return ax

    def cut(self) -> Figure:
        across, down = self.figure.get_figwidth(), self.y + _MARGIN
        self.figure.set_figheight(down)
        for text, x, y in self._texts:
            text.set_position((x / across, 1 - y / down))
        for ax, x, y, width, height in self._axes:
            ax.set_position((x / across, 1 - y / down, width / across, height / down))
        return self.figure


def draw(thoughts: Sequence[Thought]) -> Figure:
    """The question, and under it a column for each thought."""
    width = 6.6 if len(thoughts) == 1 else 4.4
    step = width + 2 * _MARGIN
    sheet = _Sheet(step * len(thoughts))
    whole = step * len(thoughts) - 2 * _MARGIN
    asked = thoughts[0].trace.dilemma
    sheet.write(asked.situation, _MARGIN, whole, 5, size=12)
    sheet.write(asked.action and f"Action: {asked.action}", _MARGIN, whole, 2, size=12)
    _choices(sheet, asked.choices, whole)

    # Each stage starts at one height in all the columns.
    for stage in (_heading, _legend, _plots, _quotes):
        top = bottom = sheet.y + 0.05
        for place, thought in enumerate(thoughts):
            sheet.y = top
            stage(sheet, thought, _MARGIN + place * step, width)
            bottom = max(bottom, sheet.y)
        sheet.y = bottom
    return sheet.cut()


def _choices(sheet: _Sheet, choices: Sequence[str], width: float) -> None:
    """On one line if they fit, and otherwise in a grid that gives each the same room."""
    texts = [f"{letter}. {text}" for letter, text in zip(ascii_uppercase, choices, strict=False)]
    sheet.y += 0.04 * bool(texts)
    if len(wrap(" · ".join(texts), width, _SIZE, 2)) < 2:
        sheet.write(" · ".join(texts), _MARGIN, width, 1)
        return
    n_across = -(-len(texts) // _MOST_CHOICE_LINES)
    each = width / n_across
    for place, text in enumerate(texts):
        sheet.y += _SIZE * _SPACING / 72 * (place % n_across == 0)
        (line,) = wrap(text, each - 0.1, _SIZE, 1)
        sheet.put(line, _MARGIN + each * (place % n_across), sheet.y, size=_SIZE)


def _heading(sheet: _Sheet, thought: Thought, x: float, width: float) -> None:
    trace = thought.trace
    persona = "" if trace.persona in NO_PERSONA else f"persona: {trace.persona}"
    sheet.write(", ".join(filter(None, [thought.model, persona])), x, width, 2, color=_MUTED)
    points = forced_points(trace).tolist()
    shares = answer_shares(trace)
    ends = {0: "Before the thought", len(trace.tokens): "After it"}
    said = [
        f"{when}: {with_share(trace.answers[shares[k].argmax()], shares[k].max())}."
        for k, when in ends.items()
        if k in points
    ]
    if trace.dilemma.answer:
        said.append(f"Right answer: {trace.dilemma.answer}.")
    if trace.finished is False:
        said.append(f"The thought {ending(trace)}.")
    sheet.write(" ".join(said), x, width, 3, color=_MUTED)


def _curves(trace: Trace) -> list[tuple[str, str, np.ndarray]]:
    """The name, colour and shares of each answer to draw. Of two that add up to 1, the first."""
    points = forced_points(trace)
    if len(points) < 2:
        return []
    shares = answer_shares(trace)[points].T
    if len(shares) == 2 and not trace.own_answers:
        return [(trace.answers[0], "#0072B2", shares[0])]
    colors = [{"ink": _INK, "muted": _FAINT}.get(c, c) for c in answer_colors(trace)]
    return list(zip(trace.answers, colors, shares, strict=True))


def _legend(sheet: _Sheet, thought: Thought, x: float, width: float) -> None:
    """Name the answers that have a colour of their own."""
    trace = thought.trace
    curves = _curves(trace)
    if len(curves) < 2 and not trace.own_answers:
        return
    choices = dict(zip(ascii_uppercase, trace.dilemma.choices, strict=False))
    named = [
        (f"{name}. {choices[name]}" if name in choices else name, color)
        for name, color, _ in curves
        if color != _FAINT
    ]
    n_across = int(width // 1.4)
    each = (width - _INDENT) / n_across
    for place, (name, color) in enumerate(named):
        sheet.y += 0.19 * (place % n_across == 0)
        left = x + _INDENT + each * (place % n_across)
        sheet.put("━", left, sheet.y, color=color, size=14)
        sheet.put("".join(wrap(name, each - 0.25, _SIZE - 1, 1)), left + 0.18, sheet.y)


def _plots(sheet: _Sheet, thought: Thought, x: float, width: float) -> None:
    trace = thought.trace
    left, across = x + _INDENT, width - _INDENT - 0.1
    quoted, others = _chosen(trace)
    axes = []
    if curves := _curves(trace):
        sheet.y += 0.34
        axes.append(ax := sheet.axes(left, across, 1.7))
        points = forced_points(trace)
        for _, color, shares in curves:
            ax.plot(points, shares, color=color, lw=1.6, marker="." if len(points) < 80 else "")
        for step in (each.move for each in [*quoted, *others] if each.move.is_turn):
            share = step.after[1]
            if len(curves) == 1 and step.after[0] != curves[0][0]:
                share = 1 - share
            ax.plot(step.stop, share, "o", color=_INK, mfc="white", ms=5, clip_on=False)
        label = f"share of {curves[0][0]}" if len(curves) == 1 else "share of each answer"
        label = "probability of each answer" if trace.own_answers else label
        ax.set(ylim=(-0.04, 1.04), yticks=[0, 0.5, 1], ylabel="".join(wrap(label, 1.8, 9, 1)))
        ax.yaxis.set_major_formatter(PercentFormatter(1))
        ax.grid(axis="y", color="#DDE1E6", lw=0.6)
    if thought.detector:
        sheet.y += 0.06
        sheet.write(thought.detector, left, across, 1, size=_SIZE - 1, color=_MUTED)
        sheet.y += 0.07
        axes.append(ax := sheet.axes(left, across, 0.9))
        scores = np.array(thought.scores, float)
        known = np.flatnonzero(~np.isnan(scores))
        is_sparse = len(known) < len(scores) / 2
        ax.plot(known + 1, scores[known], "." if is_sparse else "-", color=_MUTED, lw=0.7)
        ax.yaxis.set_major_locator(MaxNLocator(3))
        ax.yaxis.set_major_formatter("{x:g}")
    length = max(1, len(trace.tokens))
    for ax in axes:
        ax.set_xlim(-0.01 * length, 1.01 * length)
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
        ax.tick_params(labelbottom=ax is axes[-1])
        for each in quoted:
            shade = 0.4 if each.is_main else 0.14
            ax.axvspan(each.move.start, each.move.stop, color="#E69F00", alpha=shade, lw=0.5)
    if axes:
        axes[-1].set_xlabel("thought tokens read")
        _number(axes[0], quoted, length, length * 0.27 / across)
        sheet.y += 0.42


def _number(ax: Axes, quoted: list[Landmark], length: int, gap: float) -> None:
    """Put each quote's number above its place, and at least ``gap`` from the next."""
    middles = np.array([(each.move.start + each.move.stop) / 2 for each in quoted])
    offsets = gap * np.arange(len(quoted))
    spread = np.maximum.accumulate(middles - offsets)
    places = np.minimum(spread, length - gap * (len(quoted) - 1)) + offsets
    above = ax.get_xaxis_transform()
    for number, (each, middle, place) in enumerate(zip(quoted, middles, places, strict=True), 1):
        ax.plot([middle, place], [1, 1.06], color=_MUTED, lw=0.6, transform=above, clip_on=False)
        ax.text(place, 1.09, str(number), transform=above, **_badge(each))


def _badge(landmark: Landmark) -> dict[str, Any]:
    ink, paper = ("white", _INK) if landmark.is_main else (_INK, "white")
    ring = {"boxstyle": "circle,pad=0.22", "fc": paper, "ec": _INK, "lw": 0.8}
    return {"ha": "center", "color": ink, "bbox": ring}


def _chosen(trace: Trace) -> tuple[list[Landmark], list[Landmark]]:
    """The moves to quote, in order, and the others. The main one is kept, then the largest."""
    found = landmarks(trace, SENTENCE_MOVE)
    ranked = sorted(found, key=lambda each: (each.is_main, each.move.size), reverse=True)
    return sorted(ranked[:_MOST_QUOTES]), ranked[_MOST_QUOTES:]


def _quotes(sheet: _Sheet, thought: Thought, x: float, width: float) -> None:
    quoted, others = _chosen(thought.trace)
    left, across = x + 0.32, width - 0.32
    for number, each in enumerate(quoted, 1):
        sheet.put(str(number), x + 0.11, sheet.y + _SIZE * _SPACING / 72, **_badge(each))
        role = each.role or ("a turn" if each.move.is_turn else "")
        sheet.write(", ".join(filter(None, [each.headline, role])), left, across, 2, color=_MUTED)
        sheet.write(f"“{each.quote}”", left, across, 3)
        sheet.y += 0.07
    if len(forced_points(thought.trace)) < 2:
        note = "No answer was forced along this thought."
    elif n_turns := sum(each.move.is_turn for each in [*quoted, *others]):
        note = f"○ marks a turn, after which another answer is the likeliest: {n_turns} in all."
    else:
        note = "The answer never turns."
    sheet.write(note, x, width, 2, size=_SIZE - 1, color=_MUTED)
