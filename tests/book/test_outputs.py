"""Which of the lines that a cell wrote to standard error its reader sees."""

import pytest
from nbformat.v4 import new_code_cell, new_output

from cotcurve.book._builder.outputs import for_reader


def shown(written):
    cell = new_code_cell(outputs=[new_output("stream", name="stderr", text=written)])
    return "".join(output.text for output in for_reader(cell))


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("/a b/c.py:7: MassWarning: low,\nvery.\n  run(x)\n" * 2, "MassWarning: low,\nvery."),
        ("\r 50%|#| 1/2 [00:01<00:01, 1it/s]/a/c.py:7: UserWarning: low\n", "UserWarning: low"),
        ("\r3it [00:00, 9.00it/s]\nDownloading org/model: 0.72 GB.\n", ""),
        (r"In '/data/me/a.csv' and C:\Users\me\b.csv", "In 'a.csv' and b.csv"),
        (r"org/model, https://a.b/c/d, 1/2/3 and the tokens '\n' and '/'", None),
        ("\n".join("abcdefghij"), "a\nb\nc\nd\ne\nf\ng\n… and 3 more lines."),
    ],
)
def test_warnings_are_kept_and_their_places_and_progress_are_not(written, expected):
    assert shown(written) == (written if expected is None else expected)


def test_a_folder_with_a_space_in_its_name_is_not_shown(tmp_path, monkeypatch):
    (folder := tmp_path / "Ann Old").mkdir()
    monkeypatch.chdir(folder)
    assert shown(f"{folder / 'data' / 'a.csv'}: loaded once.") == "a.csv: loaded once."
