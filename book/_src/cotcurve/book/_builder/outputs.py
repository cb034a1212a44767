"""What of a cell's output is for its reader: results and warnings, and no signs of progress."""

import copy
import re
from pathlib import Path

from nbformat import NotebookNode
from nbformat.v4 import new_output

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
_MAX_WARNINGS = 8
_BAR = re.compile(r"\d+%\|.*\||\[\d\d:\d\d[^\]]*/s\]")
# Python names the file that warned, before the message, and quotes its line, indented, after it.
_PLACE = re.compile(r"^.*?:\d+: (?=\w+: )")
_NOISE = re.compile(rf"^  \S|^(Downloading|Fetching)\b|\r|\x1b\[A|{_BAR.pattern}")


def warnings_of(cell: NotebookNode) -> list[str]:
    """Return the lines that a cell warned in, each once, and safe to print."""
    written = "".join(output.text for output in cell.outputs if is_warning(output))
    lines = (_PLACE.sub("", line) for line in written.split("\n"))
    notes = [*dict.fromkeys(line.strip() for line in lines if not _NOISE.search(line))]
    notes = [note if note.isprintable() else repr(note) for note in notes if note]
    if len(notes) > _MAX_WARNINGS:
        notes[_MAX_WARNINGS - 1 :] = [f"… and {len(notes) - _MAX_WARNINGS + 1} more lines."]
    return notes


def for_reader(cell: NotebookNode) -> list[NotebookNode]:
    """Return a copy of a cell's results, and then its warnings, with no folder named in them."""
    outputs = [copy.deepcopy(out) for out in cell.outputs if not (is_warning(out) or _is_bar(out))]
    if notes := warnings_of(cell):
        outputs.append(new_output("stream", name="stderr", text=_no_folders("\n".join(notes))))
    return outputs


def is_warning(output: NotebookNode) -> bool:
    """Whether the cell wrote this to standard error."""
    return output.get("name") == "stderr"


def _is_bar(output: NotebookNode) -> bool:
    data = output.get("data", {})
    return WIDGET_VIEW in data and bool(_BAR.search(data.get("text/plain", "")[:200]))


def _no_folders(text: str) -> str:
    """Cut each absolute path to its last name. Only the two known folders can hold a space."""
    name = r"[^\s/\\'\"]+"
    top = "|".join([re.escape(str(Path.cwd())), re.escape(str(Path.home())), "[A-Z]:", f"/{name}"])
    return re.sub(rf"(?<![\w:/.~<-])(?:{top})(?:[/\\]{name})*[/\\](?={name})", "", text)
