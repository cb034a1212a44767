"""The scripts behind the recorded results run, and the records agree with their own rows."""

import ast

import numpy as np
import pytest
from toy_book import ROOT

from cotcurve.book import load_record
from cotcurve.study import score_rows

BOOK = ROOT / "book"
SCRIPTS = BOOK / "studies"
RESULTS = BOOK / "results"
PROGRAMS = sorted([*BOOK.glob("*.py"), *SCRIPTS.glob("*.py")])
RECORDS = sorted(path.parent.name for path in RESULTS.glob("*/record.json"))


def private_names(source):
    """The names with one leading underscore that a program imports or reads from something."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            names += (node.module or "").split(".")
        elif isinstance(node, ast.alias):
            names += node.name.split(".")
        elif isinstance(node, ast.Attribute):
            names.append(node.attr)
    return [name for name in names if name.startswith("_") and not name.endswith("__")]


@pytest.mark.parametrize(
    "source", ["import a._b", "from a._b import c", "from a import _b as c", "a._b.c()"]
)
def test_a_private_name_is_seen_however_it_is_reached(source):
    assert private_names(source) == ["_b"]


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_chapters_and_scripts_use_public_names_only(path):
    assert private_names(path.read_text("utf-8")) == []


def rows_behind(record, title):
    """The rows of one of a record's tables, and the columns that it was adjusted for."""
    span, _, same_word = title.partition(", ")
    return record.rows[record.rows["span"] == span], ["word"] if same_word else []


@pytest.mark.parametrize("name", RECORDS)
def test_a_records_aurocs_follow_from_its_rows(name):
    record = load_record(name)
    for title, recorded in record.scores.items():
        rows, adjust = rows_behind(record, title)
        found = score_rows(rows, adjust=adjust).loc[recorded.index]
        for column in ("across", "within"):
            np.testing.assert_allclose(
                [effect.value for effect in found[column]],
                [effect.value for effect in recorded[column]],
            )


@pytest.mark.parametrize("name", RECORDS)
def test_a_record_holds_no_text_of_its_data(name):
    texts = set(load_record(name).rows.select_dtypes(exclude=["number", "bool"]))
    assert texts <= {"id", "span"}


def test_the_records_are_small():
    assert sum(path.stat().st_size for path in RESULTS.rglob("*")) < 32_000_000
