"""The chapter on a reader's own thoughts: its example file and its record."""

import json
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
from tiny import save_tiny
from toy_book import ROOT

import cotcurve as cc
from cotcurve._cli import make_parser
from cotcurve.book._builder.book import Book

BOOK = ROOT / "book"
LINES = (BOOK / "results" / "example-thoughts.jsonl").read_text("utf-8").splitlines()
EXAMPLES = [json.loads(line) for line in LINES]
SENTENCE = re.compile(r"\S[^.?]*[.?]")


def test_every_example_span_is_one_sentence():
    for row in EXAMPLES:
        sentences = {match.span() for match in SENTENCE.finditer(row["thought"])}
        assert row["spans"] and {(s["start"], s["end"]) for s in row["spans"]} < sentences


def run_to_the_explorer(**given):
    """The chapter's names after its first figure, with parameters as the command gives them."""
    chapter, names = Book(ROOT, ROOT / "_build").chapter("own_thoughts"), {}
    parameters, *cells = (c.source for c in chapter.notebook().cells if c.cell_type == "code")
    exec(parameters, names)
    names |= chapter.convert({"model": str(save_tiny("tiny")), **given})
    while "opening" not in names:
        exec(cells.pop(0).replace("\nsetup()\n", "\n"), names)
    return names


@pytest.mark.slow
def test_a_tag_counts_only_where_it_is_whole(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tags = ["no_backtrack", ["no_backtrack"], "backtrack", ["plan", "backtrack"], "plan, backtrack"]
    spans = [{"start": i, "end": i + 1, "tags": names} for i, names in enumerate([*tags, None])]
    rows = [
        {"question": text, "thought": "Yes, yes.", "spans": spans} for text in ("Is it?", "So?")
    ]
    Path("mine.jsonl").write_text("\n".join(map(json.dumps, rows)))
    events = run_to_the_explorer(thoughts="mine.jsonl", tag="backtrack")["events"]
    assert [span["start"] for span in events[0]] == [2, 3, 4]


@pytest.mark.slow
@pytest.mark.filterwarnings("error::cotcurve.AnswerMassWarning")  # the page uses no answer
def test_the_pages_command_reads_the_pages_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (BOOK / "own_thoughts.py").read_text("utf-8")
    (line,) = re.findall(r"```json\n# (.*)", page)
    (command,) = re.findall(r"```bash\n# cotcurve (.*)", page)
    given = dict(make_parser().parse_args(shlex.split(command)).parameters)
    Path(given["thoughts"]).write_text(line)
    names = run_to_the_explorer(**given)
    assert names["traces"][0].thought == "Yes. Wait, no."
    assert names["events"] == [[{"start": 5, "end": 14}]]


@pytest.fixture
def data(tmp_path, monkeypatch):
    """The examples, laid out as the public data is, in a folder with a tiny model."""
    monkeypatch.chdir(tmp_path)
    save_tiny("tiny", num_hidden_layers=30)
    rows = []
    for row in EXAMPLES:
        places = [{"start": m.start(), "end": m.end()} for m in SENTENCE.finditer(row["thought"])]
        tagged = [s | {"tags": ["uncertainty_management"] * (s in row["spans"])} for s in places]
        rows.append({**row, "id": None, "problem": row["id"], "sentences": tagged})
    path = tmp_path / "reasoning_traces.jsonl"
    pd.DataFrame(rows).to_json(path, orient="records", lines=True)
    return path


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::cotcurve.AnswerMassWarning")
def test_a_few_lines_go_from_a_file_to_a_table_and_a_page(data, capsys):
    (block,) = re.findall(
        r"(?s)# ```python\n(.*?)# ```", (BOOK / "own_thoughts.py").read_text("utf-8")
    )
    lines = [line[2:] for line in block.splitlines() if line[2:]]
    assert len(lines) <= 11
    code = re.sub(r"HuggingFaceTB/[\w-]+", "tiny", "\n".join(lines))
    exec(code, {})
    printed = capsys.readouterr().out
    for name in ("Frenet κ", "change score"):
        assert re.search(rf"{name}  .* n = {len(EXAMPLES)}", printed)
    assert "backtrack" in Path("thoughts.html").read_text("utf-8")

    data.write_text(data.read_text().replace("It is not prime.", "No, " * 3000))
    with pytest.raises(cc.CotcurveError, match=r"Dilemma prime .* exceeds the context"):
        exec(code, {})
