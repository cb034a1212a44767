"""Run a reader's notebook in this environment, and see that each of its checks says some words."""

import os
import sys

import nbformat
from nbclient import NotebookClient

path, words = sys.argv[1:]
os.environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
os.environ["JUPYTER_DATA_DIR"] = "."  # so that no kernel of the user's is found

notebook = nbformat.read(path, 4)
inside = f"import cotcurve; assert cotcurve.__file__.startswith({sys.prefix!r})"
notebook.cells.append(nbformat.v4.new_code_cell(inside))
NotebookClient(notebook).execute()
checks = [cell for cell in notebook.cells if "check" in cell.metadata.get("tags", [])]
assert checks and all(words in cell.outputs[-1].data["text/plain"] for cell in checks)
