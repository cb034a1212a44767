"""Executing one chapter with papermill."""

import ast
import asyncio
import logging
import os
import re
import subprocess
import sysconfig
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_client.provisioning import KernelProvisionerBase
from nbclient.exceptions import DeadKernelError
from nbformat import NotebookNode

from ...plumbing.errors import CotcurveError
from ...plumbing.files import write_whole, writing
from ...plumbing.ours import OurFiles, write_output
from .._folders import BOOK_VARIABLE, BUILD_VARIABLE, SIDES, content_digest
from .book import Book, Chapter, code_cells, tags
from .editions import as_run
from .outputs import warnings_of

# A last cell, which is not kept. It leaves lazy modules unloaded.
_LIST_MODULES = """\
import builtins, inspect, sys, IPython.display
files = [inspect.getattr_static(module, "__file__", None) for module in [*sys.modules.values()]]
files = [file for file in files if builtins.isinstance(file, builtins.str)]
IPython.display.display({"text/plain": builtins.repr(files)}, raw=True)"""


class Execution:
    """One run of a chapter in the current folder, which another thread may watch or kill."""

    def __init__(
        self, book: Book, chapter: Chapter, values: Mapping[str, Any], output: Path, label: str
    ) -> None:
        self.book = book
        self.chapter = chapter
        self.values = dict(values)
        self.output = output
        self.label = label
        self.place = f"{chapter.name}, starting"
        self.started = self.cell_started = time.monotonic()
        self._kernel: KernelProvisionerBase | None = None

    def run(self, environment: Mapping[str, str]) -> list[str]:
        """Write the output, if all of the chapter runs, and return its warnings."""
        self.started = self.cell_started = time.monotonic()
        began = time.time()
        key = self.book.key(self.chapter, self.values, Path.cwd())
        failed = self.output.with_suffix(".failed.ipynb")
        with writing(self.output):
            self.output.parent.mkdir(parents=True, exist_ok=True)
        OurFiles(failed.parent).remove(failed.name)
        notebook = self._papermill(environment)
        listing = notebook.cells.pop()
        _raise_if_failed(self.chapter, notebook, failed)
        helpers = _helpers(listing)
        notebook.metadata["cotcurve"] = {
            "key": key,
            # Values are kept as Python, because saving a notebook sorts mappings.
            "values": repr(self.values),
            "cwd": str(Path.cwd()),
            "helpers": {self.book.relative(path): content_digest(path) for path in helpers},
            "edited_meanwhile": any(began < path.stat().st_mtime < time.time() for path in helpers),
        }
        warnings = [
            f"{self.chapter.name}, cell {number}: {note}"
            for number, cell in enumerate(code_cells(notebook), start=1)
            for note in warnings_of(cell)
        ]
        if self.output == self.book.stored_at(self.chapter):
            write_whole(self.output, nbformat.writes(notebook).encode())
        else:
            as_run(self.book, self.chapter.docname, notebook)
            write_output(self.output, nbformat.writes(notebook).encode())
        return warnings

    def kill(self) -> None:
        """End the kernel and what it started, which makes :meth:`run` raise."""
        if self._kernel is not None:
            asyncio.run(self._kernel.kill())

    def _note_kernel(self, kernel: KernelProvisionerBase | None) -> None:
        self._kernel = kernel

    def _note_place(self, cell: NotebookNode, cell_index: int) -> None:
        lines = self.chapter.lines
        if cell.id in lines:
            number = list(lines).index(cell.id) + 1
            self.cell_started = time.monotonic()
            self.place = (
                f"{self.chapter.name}, cell {number} of {len(lines)} (line {lines[cell.id]})"
            )

    def _papermill(self, environment: Mapping[str, str]) -> NotebookNode:
        """Return the executed notebook, up to any cell that raised."""
        folders = {BOOK_VARIABLE: str(self.book.root), BUILD_VARIABLE: str(self.book.build)}
        variables = {**environment, **folders, "TQDM_DISABLE": "1"}  # a page is no log
        variables.pop("MPLBACKEND", None)
        notebook = self.chapter.notebook()
        notebook.cells.append(nbformat.v4.new_code_cell(_LIST_MODULES))
        logging.getLogger("papermill").setLevel(logging.CRITICAL)
        scratch = Path(tempfile.gettempdir())
        with writing(scratch), tempfile.TemporaryDirectory(prefix="cotcurve-") as folder:
            draft = os.path.join(folder, "draft.ipynb")
            try:
                return papermill.execute_notebook(
                    notebook,
                    draft.replace("{", "{{").replace("}", "}}"),  # papermill formats this path
                    parameters=self.values,
                    progress_bar=False,
                    request_save_on_cell_execute=False,
                    start_timeout=180,
                    kernel_manager_class=_this_python(variables, self._note_kernel),
                    on_cell_execute=self._note_place,
                )
            except papermill.PapermillExecutionError:
                return nbformat.read(draft, as_version=4)
            except DeadKernelError:
                raise CotcurveError(
                    f"{self.place}: Python died, most likely out of memory. "
                    "Try a smaller model, fewer dilemmas or one chapter at a time."
                ) from None


def _this_python(
    variables: dict[str, str], on_start: Callable[[KernelProvisionerBase | None], None]
) -> type[AsyncKernelManager]:
    """A kernel in this interpreter, whichever one the user's "python3" kernel points at."""

    class Manager(AsyncKernelManager):
        async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
            self.kernel_spec_manager = KernelSpecManager(kernel_dirs=[])
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            await super().start_kernel(**options | quiet, env=variables)
            on_start(self.provisioner)

    return Manager


def _helpers(listing: NotebookNode) -> list[Path]:
    """Return the files of the imported modules that are not Python's, a package's or cotcurve's."""
    shown = [output.data["text/plain"] for output in listing.outputs if "data" in output]
    others = [Path(sysconfig.get_path("stdlib")).resolve(), *SIDES]
    files = (
        Path(name).resolve()
        for name in ast.literal_eval(shown[-1])
        if not re.search(r"[/\\](site|dist)-packages[/\\]", name)
    )
    return [file for file in files if file.is_file() and not any(map(file.is_relative_to, others))]


def _raise_if_failed(chapter: Chapter, notebook: NotebookNode, failed: Path) -> None:
    """Name the first cell that raised, and keep the notebook to look into."""
    cells = zip(code_cells(notebook), chapter.lines.values(), strict=True)
    for number, (cell, line) in enumerate(cells, start=1):
        errors = [output for output in cell.outputs if output.output_type == "error"]
        if errors and "raises-exception" not in tags(cell):
            where = f"{chapter.name}, cell {number} ({chapter.docname}.py, line {line})"
            try:
                write_output(failed, nbformat.writes(notebook).encode())
                kept = f"The notebook, with the full error, is {failed}"
            except CotcurveError as refusal:  # it must not hide the chapter's own error
                kept = str(refusal)
            if errors[0].ename == CotcurveError.__name__:
                raise CotcurveError(f"{where}: {errors[0].evalue}")
            raise CotcurveError(f"{where}: {errors[0].ename}: {errors[0].evalue[:600]}\n{kept}")
