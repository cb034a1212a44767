"""Figures, sentences, quotations and tables as cell output. Text is always shown as typed."""

import ast
import base64
import html
import io
import json
import logging
import os
import re
import sys
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from cycler import cycler
from IPython.display import display
from matplotlib.figure import Figure
from matplotlib.text import Text

from ..plumbing.errors import CotcurveError
from ..traces.estimates import Estimate
from ..widgets._colors import OTHER_COLORS
from ..widgets._colors import persona_color as persona_color
from ..widgets._widget import Widget, fragment
from ._prose import Picture, note_value

# MyST-NB keeps outputs whose MIME type has this prefix for pasting, and does not show them.
HIDDEN = "application/papermill.record/"

# Figures are opaque, so they read the same on a dark page. The type is large for the figure's
# width, so it survives being shrunk to a phone.
_STYLE: dict[Any, Any] = {
    "figure.figsize": (5.4, 3.3),
    "figure.constrained_layout.use": True,
    "figure.facecolor": "white",
    "font.size": 12,
    "axes.titlesize": 12,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#555555",
    "axes.axisbelow": True,
    "grid.color": "#E5E5E5",
    "legend.frameon": False,
    "legend.fontsize": 11,
    "xtick.labelsize": 11,
    "ytick.labelsize": 11,
    "lines.linewidth": 2,
    "image.cmap": "viridis",
}
# Without these classes JupyterLab would typeset a dilemma that mentions $5 and $10.
_NO_MATH = "tex2jax_ignore mathjax_ignore"


def setup() -> None:
    """Set the book's figure style, and turn off the hub's progress bars and notices.

    Python warnings are left alone.
    """
    plt.rcParams.update(_STYLE)
    plt.rcParams["axes.prop_cycle"] = cycler(color=[*OTHER_COLORS, "#222222"])

    # The libraries read these on import. Importing them here would slow a chapter with no model.
    os.environ.update(
        HF_HUB_DISABLE_PROGRESS_BARS="1",
        HF_DATASETS_DISABLE_PROGRESS_BARS="1",
        HF_HUB_VERBOSITY="error",
        TRANSFORMERS_VERBOSITY="error",
        DATASETS_VERBOSITY="error",
    )
    for name in ("huggingface_hub", "transformers", "datasets"):
        if name in sys.modules:
            logging.getLogger(name).setLevel(logging.ERROR)
    if "huggingface_hub" in sys.modules:
        from huggingface_hub.utils import disable_progress_bars

        disable_progress_bars()
    for name in ("transformers", "datasets"):
        if name in sys.modules:
            sys.modules[name].utils.logging.disable_progress_bar()


def glue(name: str, value: object) -> None:
    """Record a value for the prose, which pastes it with the ``glue:text`` role.

    Args:
        name: The key, unique in its chapter.
        value: A number, which the role can format; an estimate, of which a format gives the value
            alone; or a widget, which the ``glue`` directive pastes on any page. Anything else is
            kept as its ``str``.
    """
    record: dict[str, Any] = {"scrapbook": {"name": name, "mime_prefix": HIDDEN}}
    if isinstance(value, Estimate):  # as text, since JSON has no NaN
        record["estimate"] = f"{value.value} {value.low} {value.high} {value.n}"
    data = {HIDDEN + "text/html": fragment(value)} if isinstance(value, Widget) else {}
    if getattr(value, "ndim", None) == 0 and hasattr(value, "item"):
        value = value.item()
    if not isinstance(value, int | float):
        value = str(value)
    display(data | {HIDDEN + "text/plain": repr(value)}, raw=True, metadata=record)
    note_value(name, _pasted(repr(value), record))


def read_glue(notebook: str | os.PathLike[str]) -> dict[str, Any]:
    """Return the values that an executed notebook glued, by name, to gather a sweep.

    An estimate named ``x`` gives four numbers: ``x``, ``x_low``, ``x_high`` and ``x_n``.

    Args:
        notebook: A file written by ``cotcurve run --output``.
    """
    try:
        glued = glued_values(json.loads(Path(notebook).read_text(encoding="utf-8")))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise CotcurveError(f"{notebook}: cannot read it as a notebook ({error}).") from None
    values = dict(glued)
    for name, each in glued.items():
        if isinstance(each, _GluedEstimate):
            values |= {name: float(each), f"{name}_low": each.low, f"{name}_high": each.high}
            values[f"{name}_n"] = each.n
    return values


def glued_values(notebook: dict[str, Any]) -> dict[str, Any]:
    """Return the numbers and texts that a notebook's prose can paste."""
    values = {}
    for output in (each for cell in notebook["cells"] for each in cell.get("outputs", [])):
        if text := output.get("data", {}).get(HIDDEN + "text/plain"):
            record = output["metadata"]
            values[record["scrapbook"]["name"]] = _pasted("".join(text), record)
    return values


class _GluedEstimate(float):
    """The value to a format, and the whole estimate to ``str``."""

    text: str
    low: float
    high: float
    n: int

    def __str__(self) -> str:
        return self.text


def _pasted(text: str, record: dict[str, Any]) -> object:
    """Read back what :func:`glue` recorded."""
    value = float(text) if text in ("nan", "inf", "-inf") else ast.literal_eval(text)
    if "estimate" not in record:
        return value
    mean, low, high, n = record["estimate"].split()
    estimate = _GluedEstimate(mean)
    vars(estimate).update(text=value, low=float(low), high=float(high), n=int(n))
    return estimate


def show(fig: Figure, alt: str, name: str | None = None) -> None:
    """Show a figure and close it.

    A label is shown as typed, dollar signs too, unless it holds a TeX command.

    Args:
        fig: The figure.
        alt: What it shows, for a reader who cannot see it.
        name: A key by which another page can paste it.
    """
    if not alt.strip():
        raise CotcurveError("A figure needs alt text: say in a sentence what it shows.")
    _keep_dollars(fig)
    png = io.BytesIO()
    fig.savefig(png, format="png", dpi=170, bbox_inches="tight", pad_inches=0.12)
    plt.close(fig)
    metadata: dict[str, Any] = {"image/png": {"alt": alt, "width": round(fig.get_figwidth() * 110)}}
    picture = Picture(alt, base64.b64encode(png.getvalue()).decode())
    if name:
        metadata["scrapbook"] = {"name": name, "mime_prefix": ""}
        note_value(name, picture)
    display({"image/png": picture.png, "text/plain": alt}, raw=True, metadata=metadata)


def _keep_dollars(fig: Figure) -> None:
    """Turning ``text.parse_math`` off for every label would spoil the ticks of a log axis."""
    for ax in fig.axes:  # ticks have no text until they are asked for it
        ax.get_xticklabels()
        ax.get_yticklabels()
    for label in fig.findobj(Text):
        if "$" in label.get_text() and "\\" not in label.get_text():
            label.set_parse_math(False)


def say(text: str) -> None:
    """Show a sentence that the code worked out, such as a verdict, set like prose."""
    _display_html(f'<p class="cotcurve-say {_NO_MATH}">{html.escape(text)}</p>', text)


def quote(text: str, label: str | None = None) -> None:
    """Show a prompt or a model's words exactly as typed, with long lines wrapped.

    Args:
        text: The words.
        label: A heading above them.
    """
    heading = f"<strong>{html.escape(label)}</strong>" if label else ""
    style = "white-space: pre-wrap; overflow-wrap: anywhere"
    # HTML drops the first newline in a <pre>, so one is supplied for it to drop.
    body = f'<pre style="{style}">\n{html.escape(text)}</pre>'
    _display_html(
        f'<div class="cotcurve-quote {_NO_MATH}">{heading}{body}</div>',
        f"{label}\n{text}" if label else text,
    )


def table(frame: pd.DataFrame, digits: int = 2) -> None:
    """Show a whole data frame, scrolling sideways where it is too wide.

    Args:
        frame: The table. Its index is shown if it has a name or holds anything but integers.
        digits: Decimal places for floats. A missing number is shown as a dash.
    """

    def unbroken(value: object) -> object:
        """Let an estimate wrap only on either side of its interval."""
        if not isinstance(value, Estimate):
            return value
        return re.sub(r" (?![\[n])", "\N{NO-BREAK SPACE}", str(value))

    index = any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index)
    if frame.index.name and frame.columns.names == [None]:  # saves a row of the header
        frame = frame.rename_axis(index=None, columns=frame.index.name)
    frame = frame.apply(lambda column: column.map(unbroken) if column.dtype == object else column)
    options: dict[str, Any] = {
        "index": index,
        "na_rep": "–",
        "float_format": f"{{:.{digits}f}}".format,
    }
    with pd.option_context("display.max_colwidth", None):
        markup = frame.to_html(border=0, **options)
        text = frame.to_string(**options)
    box = f'class="cotcurve-table {_NO_MATH}" style="overflow-x: auto" tabindex="0"'
    _display_html(f"<div {box}>{markup}</div>", text)


def _display_html(markup: str, text: str) -> None:
    display({"text/html": markup, "text/plain": text}, raw=True)
