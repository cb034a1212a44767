"""Saving the explorer, as a page or a picture, from the command line."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import cotcurve as cc

from ..plumbing.errors import CotcurveError
from ..plumbing.ours import check_output, write_output

_PAGES = (".html", ".htm")
SUFFIXES = (*_PAGES, ".png", ".pdf", ".svg")
_MOST_BYTES = 10**7


def layers_read(lm: "cc.LanguageModel") -> list[int]:
    """Where the default detectors read: κ's layer, and the change score's."""
    from ..study._detectors import HALF, layer_at

    return [lm.default_layer, layer_at(HALF, lm.n_layers)]


def check(path: Path, origin: str = "") -> None:
    """Refuse, before any costly work, a page or picture that could not be saved."""
    if path.suffix.lower() not in SUFFIXES:
        raise CotcurveError(f"{path}: end the name with .html, .png, .pdf or .svg.")
    if not find_spec("anywidget"):
        raise CotcurveError('A page or picture needs the book extra: pip install "cotcurve[book]".')
    check_output(path, origin)


def save(traces: "Sequence[cc.Trace]", path: Path, origin: str = "") -> str:
    """Save as many of the traces as the file holds, and say which those are."""
    from ..widgets import Explorer
    from ..widgets._picture import pictured

    question = "Where in the thought does the answer move?"
    if path.suffix.lower() in _PAGES:
        kept = traces[: _how_many_fit(traces)]
        shown = f"the first {len(kept):,} of {len(traces):,} traces"
    else:
        kept = [traces[place] for place in pictured(traces)]
        shown = f"{len(kept)} of {len(traces):,} traces, with the id {kept[0].dilemma.id!r},"
    if len(kept) < len(traces):
        question += f" This page holds {shown}."
    else:
        shown = f"all {len(kept):,} traces" if len(kept) > 1 else "one trace"
    write_output(path, Explorer(kept, question=question)._file(path), origin)  # noqa: SLF001
    return shown


def _how_many_fit(traces: "Sequence[cc.Trace]") -> int:
    from ..widgets._explorer import weight

    n_bytes = 0
    for place, trace in enumerate(traces):
        n_bytes += weight(trace)
        if n_bytes > _MOST_BYTES:
            return max(place, 1)
    return len(traces)
