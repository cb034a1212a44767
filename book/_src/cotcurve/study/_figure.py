"""The study's answer in one figure: κ in each test, beside the probe and the control."""

from collections.abc import Mapping
from textwrap import fill

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cotcurve import Estimate

from ._analysis import LATE, Analysis
from ._auroc import CHANCE
from ._probing import PROBE
from ._scorer import TOO_FEW, USEFUL

_GREY = "#666666"
# Each mark's style, and its place within a row.
_MARKS = {
    "κ": ("#009E73", "o", -0.22),
    "probe": ("#E69F00", "D", 0.0),
    "positive control": (_GREY, "s", 0.22),
}


def answer_figure(studies: Mapping[str, Analysis], caption: str) -> Figure:
    """A row for each test of each study, with κ's verdict beside it.

    A test with nothing to draw is named in the caption instead, unless no test has anything.
    """
    tests = list(next(iter(studies.values())).tests)
    empty = [t for t in tests if all(s.tests[t].verdict == TOO_FEW for s in studies.values())]
    if 0 < len(empty) < len(tests):
        tests = [test for test in tests if test not in empty]
        caption += f" Too few to tell: {', '.join(empty)}."
    rows = [(test, name) for test in tests for name in studies]
    figure = Figure(figsize=(5.4, 1.9 + 0.6 * len(rows)), layout="constrained")
    ax = figure.subplots()
    for row, (test, name) in enumerate(rows):
        analysis = studies[name]
        found = analysis.tests[test]
        _draw(ax, row, found.estimate, "κ")
        _draw(ax, row, found.control, "positive control")
        if test != LATE and PROBE in analysis.scores:
            _draw(ax, row, analysis.aurocs(test)[PROBE], "probe")
        ax.text(1.05, row, f"κ:\n{fill(found.verdict, 12)}", va="center", size=10)
    labels = [fill(test, 10) if len(studies) == 1 else f"{test}\n{name}" for test, name in rows]
    ax.set_yticks(range(len(rows)), labels, parse_math=False)
    ax.axvspan(1 - USEFUL, USEFUL, color=_GREY, alpha=0.12, lw=0)
    ax.axvline(CHANCE, color=_GREY, lw=1, ls="--")
    ax.set(xlim=(-0.02, 1.02), ylim=(len(rows) - 0.5, -0.5))
    ax.set_title("What does κ mark?", size=11, loc="left")
    ax.set_xlabel("AUROC, or the share that peak late.\nShaded: too small to matter", size=10)
    ax.tick_params(labelsize=10, left=False)
    ax.grid(False)
    ax.spines[["top", "right", "left"]].set_visible(False)
    for label, (color, marker, _) in _MARKS.items():
        ax.plot([], f"{marker}-", color=color, label=label)
    legend = figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize=10)
    legend.set_title(fill(caption, 56))
    legend.get_title().set_fontsize(10)
    legend.get_title().set_parse_math(False)
    return figure


def _draw(ax: Axes, row: int, effect: Estimate, mark: str) -> None:
    color, marker, offset = _MARKS[mark]
    if effect.verdict != TOO_FEW:
        ax.plot([effect.low, effect.high], [row + offset] * 2, color=color, lw=2)
        ax.plot(effect.value, row + offset, marker, color=color, ms=5)
