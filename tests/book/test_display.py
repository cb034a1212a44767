import base64
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from matplotlib.figure import Figure

from cotcurve import CotcurveError, Estimate
from cotcurve.book import _display, glue, quote, read_glue, say, show, table

AWKWARD = '</SCRIPT> <!-- <b>&amp; $$x$$ "a" -- **b**'


@pytest.fixture
def outputs(monkeypatch):
    shown = []

    def display(data, raw, metadata=None):
        shown.append({"data": data, "metadata": metadata})

    monkeypatch.setattr(_display, "display", display)
    return shown


def test_glued_values_come_back_as_plain_python(outputs, tmp_path):
    values = {"a": np.float32(0.5), "b": np.int64(3), "c": "007", "d": AWKWARD, "e": -np.inf}
    for name, value in values.items():
        glue(name, value)
    (tmp_path / "n.ipynb").write_text(json.dumps({"cells": [{"outputs": outputs}]}))
    expected = {"a": 0.5, "b": 3, "c": "007", "d": AWKWARD, "e": float("-inf")}
    assert repr(read_glue(tmp_path / "n.ipynb")) == repr(expected)


def test_a_glued_estimate_comes_back_as_numbers(outputs, tmp_path):
    glue("x", Estimate(np.float64(0.123), np.nan, 0.5, 7, np.nan))
    (tmp_path / "n.ipynb").write_text(
        json.dumps({"cells": [{"outputs": outputs}]}, allow_nan=False)
    )
    expected = {"x": 0.123, "x_low": np.nan, "x_high": 0.5, "x_n": 7}
    assert repr(read_glue(tmp_path / "n.ipynb")) == repr(expected)


def test_reading_what_is_no_notebook_names_the_file(tmp_path):
    (tmp_path / "n.ipynb").write_text("[]")
    with pytest.raises(CotcurveError, match=r"n\.ipynb"):
        read_glue(tmp_path / "n.ipynb")


def test_text_stays_text(outputs):
    say(AWKWARD)
    quote(AWKWARD, label=AWKWARD)
    table(pd.DataFrame({AWKWARD: [AWKWARD * 5]}))
    pages = [BeautifulSoup(output["data"]["text/html"], "html.parser") for output in outputs]
    assert [page.text.count(AWKWARD) for page in pages] == [1, 2, 6]


def test_a_table_is_whole_and_rounded(outputs):
    table(pd.DataFrame({"x": [1 / 3] * 99 + [np.nan]}), digits=1)
    rows = BeautifulSoup(outputs[0]["data"]["text/html"], "html.parser").select("tbody tr")
    assert [row.text.strip() for row in rows] == ["0.3"] * 99 + ["–"]


def test_a_figure_needs_alt_text(outputs):
    with pytest.raises(CotcurveError, match="alt text"):
        show(Figure(), " ")
    show(Figure(figsize=(1, 1)), "Nothing.")
    assert base64.b64decode(outputs[0]["data"]["image/png"]).startswith(b"\x89PNG")
    assert outputs[0]["metadata"]["image/png"]["alt"] == "Nothing."


@pytest.mark.parametrize("name", ["pay_$5_or_$10", "pay $5 or $10"])
def test_a_figures_labels_are_as_typed_and_its_mathematics_is_typeset(outputs, name):
    figure = Figure(layout="constrained")
    ax = figure.subplots()
    ax.bar([name, "other"], [1, 100], log=True, label=name)
    ax.set(title=name, ylabel=r"$\kappa$")
    legend = ax.legend()
    show(figure, "Bars.")
    as_typed = [ax.title, *legend.get_texts(), ax.get_xticklabels()[0]]
    assert [(text.get_text(), text.get_parse_math()) for text in as_typed] == [(name, False)] * 3
    assert all(text.get_parse_math() for text in [ax.yaxis.label, *ax.get_yticklabels()])


@pytest.mark.parametrize("before", ["", "import huggingface_hub.utils"])
@pytest.mark.slow
def test_setup_turns_off_bars_and_leaves_warnings(before):
    program = f"""{before}
import warnings
from cotcurve.book import setup
setup()
from huggingface_hub.utils import are_progress_bars_disabled
print(are_progress_bars_disabled())
warnings.warn("still heard")"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "True\n" and "UserWarning: still heard" in done.stderr
