"""Comparisons for the tests of runs on disk."""

import re
from dataclasses import fields

import numpy as np

import cotcurve as cc


def assert_same_traces(found, expected):
    """Every field is equal bit for bit, with the same types."""
    assert len(found) == len(expected) > 0
    for a, b in zip(found, expected, strict=True):
        for field in fields(cc.Trace):
            _assert_same(getattr(a, field.name), getattr(b, field.name), field.name)


def contents(run):
    """The bytes of each file of a run, apart from its locks, temporary files and start time."""
    files = [run / "manifest.json", *run.glob("[a-z]*/*")]
    found = {path.relative_to(run).as_posix(): path.read_bytes() for path in files}
    found["manifest.json"] = re.sub(rb'"started": ".*?"', b"", found["manifest.json"])
    return found


def finished(run):
    """Each finished part's table, with what changes if it is written again."""
    stats = {path.name: path.stat() for path in run.glob("table/*")}
    return {name: (stat.st_ino, stat.st_mtime_ns) for name, stat in stats.items()}


def _assert_same(a, b, name):
    assert type(a) is type(b), name
    if isinstance(a, dict):
        assert a.keys() == b.keys(), name
        for key in a:
            _assert_same(a[key], b[key], name)
    elif isinstance(a, np.ndarray):
        np.testing.assert_array_equal(a, b, name, strict=True)
    else:
        assert repr(a) == repr(b), name
