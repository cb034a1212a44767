"""`cotcurve build` and `cotcurve run`, with real kernels and real pages."""

import json
import signal
import subprocess
import sys
import time
from html import unescape

import nbformat
import pytest
from filelock import FileLock
from nbclient import NotebookClient
from toy_book import chapter, prose_of, stand_in, write_book

from cotcurve import Estimate
from cotcurve.book import read_glue
from cotcurve.book._builder import schedule, site
from cotcurve.book._builder.book import Book

pytestmark = pytest.mark.slow

GLUE = "from cotcurve.book import glue\n"


def counting(name):
    """A chapter that notes each of its executions in a file."""
    return chapter(
        f"{GLUE}glue('value', n * 1001)\nprint('{name}', file=open('log', 'a'))",
        prose="The value is {glue:text}`value`.",
    )


def test_a_build_runs_only_what_changed_and_pages_follow(cotcurve, article, tmp_path):
    index = "# Index\n\nPasted: {glue:text}`one.py::value:d`.\n"
    write_book(tmp_path, {"index.md": index, "one.py": counting("one"), "two.py": counting("two")})
    (tmp_path / "book" / "draft.md").write_text("Not in the toc, so not read: {doc}`nowhere`.")

    first = cotcurve("build", "-p", "n", "2")
    assert first.status == 0, first.err
    assert first.out.splitlines()[-1] == f"Open {tmp_path / '_build' / 'html' / 'index.html'}"
    assert "npm is not installed" in first.out and "CDN" in first.out
    assert all("2002" in article(name).text for name in ("index", "one", "two"))
    (cell,) = article("one").select(".tag_parameters, .tag_injected-parameters")
    assert cell.pre.text.strip() == "n: int = 2  # a number"

    source = tmp_path / "book" / "two.py"
    source.write_text(source.read_text().replace("The value is", "It comes to"))
    assert cotcurve("build", "-p", "n", "2").status == 0
    assert "It comes to 2002" in article("two").text
    assert (tmp_path / "log").read_text().split() == ["one", "two"]

    last = cotcurve("run", "one", "-p", "n", "3")
    assert last.out.splitlines()[-1].endswith("one.html")
    assert "3003" in article("one").text and "3003" in article("index").text
    assert "2002" in article("two").text

    (tmp_path / "book" / "one.py").write_text(counting("edited"))
    assert cotcurve("run", "two", "-p", "n", "2").status == 0
    assert "has not been run" in article("one").text and "3003" not in article("one").text
    assert "Pasted: [not run yet: one]" in article("index").text
    assert (tmp_path / "log").read_text().split() == ["one", "two", "one"]


def test_an_edited_helper_or_force_runs_a_chapter_again(cotcurve, tmp_path, monkeypatch):
    monkeypatch.setattr(site, "render", lambda book, pages, *_: stand_in(pages, {"index.html": ""}))
    edit = "if n == 2:\n    open('helper.py', 'w').write('from deep.inner import x  # edited')"
    write_book(tmp_path, {"one.py": chapter(f"{GLUE}import helper\nglue('x', helper.x)", edit)})
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep" / "inner.py").write_text("x = 1")
    (tmp_path / "helper.py").write_text("from deep.inner import x")
    stored = tmp_path / "_build" / "executed" / "one.ipynb"
    assert cotcurve("build").status == 0
    record = nbformat.read(stored, as_version=4).metadata["cotcurve"]
    assert set(record["helpers"]) == {"helper.py", "deep/inner.py"}
    assert "one: unchanged" in cotcurve("build").out
    assert "one: done" in cotcurve("run", "one", "--force").out

    (tmp_path / "deep" / "inner.py").write_text("x = 22")
    book = Book(tmp_path, tmp_path / "_build")
    assert book.executed(book.chapter("one")) is None
    assert cotcurve("build", "-p", "n", "2").status == 0
    assert read_glue(stored) == {"x": 22}
    assert not book.is_current(book.chapter("one"), {"n": 2})  # edited while the chapter ran


def test_chapters_of_one_name_from_a_glob_run_side_by_side(
    cotcurve, article, tmp_path, monkeypatch
):
    monkeypatch.setattr(schedule, "_SLOW_CELL_SECONDS", 0)
    monkeypatch.setattr(schedule, "cpu_count", lambda: 7)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    meet = (
        "import os, time\nos.mkdir('{0}')\nfor _ in range(1200):\n"
        "    if os.path.exists('{1}'): break\n    time.sleep(0.1)\n"
        "time.sleep(1)\nprint('{0}' * 3, os.path.exists('{1}'), os.getenv('OMP_NUM_THREADS'))"
    )
    labs = {"week1/lab.py": meet.format("a", "b"), "week2/lab.py": meet.format("b", "a")}
    write_book(tmp_path, {name: chapter(code) for name, code in labs.items()})
    toc = "format: jb-book\nroot: book/index\nchapters:\n- glob: book/week*/*\n"
    (tmp_path / "_toc.yml").write_text(toc)
    done = cotcurve("build", "--jobs", "2")
    assert done.status == 0, done.err
    assert "book/week2/lab, cell 2 of 2 (line 9): still running" in done.out
    assert "aaa True 3" in article("week1/lab").text and "bbb True 3" in article("week2/lab").text


def test_a_failure_ends_the_chapter_beside_it_and_starts_no_other(cotcurve, tmp_path):
    import psutil

    slow = "import os, time\nopen('pid', 'w').write(str(os.getpid()))\nos.mkdir('started')\n"
    fail = "import os, time\nwhile not os.path.exists('started'):\n    time.sleep(0.1)\n1 / 0"
    codes = {"one.py": slow + "time.sleep(300)", "two.py": fail, "three.py": "open('ran', 'w')"}
    write_book(tmp_path, {name: chapter(code) for name, code in codes.items()})
    failed = cotcurve("build", "-j", "2")
    assert failed.status == 1 and failed.err.startswith("cotcurve: two, cell 2")
    assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))
    assert not (tmp_path / "ran").exists()
    assert [path.name for path in tmp_path.glob("_build/executed/*.ipynb")] == ["two.failed.ipynb"]


def test_a_sweep_keeps_notebooks_apart_and_reads_paths_from_where_it_is_run(
    cotcurve, tmp_path, monkeypatch
):
    parameters = 'file: str = ""  # a file\nflags: list[bool] = []  # flags'
    code = f"{GLUE}glue('text', open(file).read())\nglue('true', sum(flags))"
    write_book(tmp_path, {"one.py": chapter(code, parameters=parameters)})
    (tmp_path / "mine").mkdir()
    monkeypatch.chdir(tmp_path / "mine")
    # A "python3" kernel that the user installed for another environment must not be used.
    spec = tmp_path / "jupyter" / "kernels" / "python3" / "kernel.json"
    spec.parent.mkdir(parents=True)
    spec.write_text(json.dumps({"argv": ["no-such-python"], "display_name": "", "language": ""}))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "jupyter"))

    for name, flags in [("a", "[false]"), ("{b}", "[true, yes]")]:
        (tmp_path / "mine" / name).write_text(f"in {name}")
        options = ["-p", "file", name, "-p", "flags", flags]
        done = cotcurve("run", "one", *options, "-o", f"sweep{name}/out.ipynb")
        assert done.status == 0, done.err
    assert read_glue("sweepa/out.ipynb") == {"text": "in a", "true": 0}
    assert read_glue("sweep{b}/out.ipynb") == {"text": "in {b}", "true": 2}
    assert not (tmp_path / "_build").exists()


def test_a_notebook_is_written_again_until_it_is_edited(cotcurve, tmp_path):
    write_book(tmp_path, {"one.py": chapter(f"{GLUE}glue('x', 6 // n)")})
    output, failed = tmp_path / "out.ipynb", tmp_path / "out.failed.ipynb"
    failed.write_text("mine")
    assert "ZeroDivisionError" in cotcurve("run", "one", "-p", "n", "0", "-o", output).err
    for n in (1, 2):
        assert cotcurve("run", "one", "-p", "n", n, "-o", output).status == 0
    assert (read_glue(output), failed.read_text()) == ({"x": 3}, "mine")
    notebook = nbformat.read(output, 4)
    notebook.cells.append(nbformat.v4.new_markdown_cell("My notes"))
    nbformat.write(notebook, output)
    refused = cotcurve("run", "one", "-o", output)
    assert "out.ipynb has been edited" in refused.err and "running" not in refused.out
    assert "My notes" in output.read_text()


def test_a_failing_cell_is_named_and_the_previous_site_stays(cotcurve, tmp_path):
    write_book(tmp_path, {"one.py": chapter("x = 1", "1 / n")})
    assert cotcurve("build").status == 0
    failed = cotcurve("build", "-p", "n", "0")
    line = (tmp_path / "book" / "one.py").read_text().splitlines().index("1 / n") + 1
    assert failed.status == 1
    assert f"one, cell 3 (book/one.py, line {line}): ZeroDivisionError" in failed.err
    assert "Traceback" not in failed.err
    assert "is still the previous site" in failed.err
    assert (tmp_path / "_build" / "html" / "book" / "one.html").exists()
    assert (tmp_path / "_build" / "executed" / "one.failed.ipynb").exists()
    assert "one: unchanged" in cotcurve("build").out


def test_a_page_rendered_alone_or_a_killed_build_leaves_the_site(cotcurve, article, tmp_path):
    write_book(tmp_path, {"one.py": counting("one"), "page.md": "# Page\n"})
    assert cotcurve("build").status == 0
    build = tmp_path / "_build"
    draft = f".one.{'a' * 32}.tmp"
    left = [build / "executed" / draft, build / "html" / draft, build / "scripts/.fetching-a/part"]
    for path in left:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    done = cotcurve("run", "one", "--alone", "-p", "n", "5")
    assert done.out.splitlines()[-1] == f"Open {build / 'preview' / 'book' / 'one.html'}"
    assert "5005" in (build / "preview" / "book" / "one.html").read_text()
    assert "1001" in article("one").text and article("page")
    assert [path for path in left if path.exists()] == []
    assert [path.name for path in (build / "executed").iterdir()] == ["one.ipynb"]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("import cotcurve\nraise cotcurve.CotcurveError('No such model.')", "): No such model.\n"),
        ("import os\nos._exit(9)", "one, cell 2 of 2 (line 9): Python died"),
    ],
)
def test_a_known_cause_is_one_line(cotcurve, tmp_path, code, message):
    write_book(tmp_path, {"one.py": chapter(code)})
    failed = cotcurve("run", "one")
    assert failed.status == 1
    assert message in failed.err and len(failed.err.splitlines()) == 1


def test_a_cell_that_exits_does_not_pass_for_a_finished_chapter(cotcurve, tmp_path):
    write_book(tmp_path, {"one.py": chapter("raise SystemExit(0)", "print('never')")})
    failed = cotcurve("run", "one")
    assert failed.status == 1 and "cell 2" in failed.err


def test_a_sphinx_warning_fails_the_build(cotcurve, tmp_path):
    write_book(tmp_path, {"page.md": "# Page\n\nSee {doc}`nowhere`.\n"})
    failed = cotcurve("build")
    assert failed.status == 1 and "book/page.md:3" in failed.err and "nowhere" in failed.err


def test_a_format_gives_the_same_on_a_page_and_in_a_notebook(cotcurve, article, tmp_path):
    code = (
        f"{GLUE}from cotcurve import Estimate\nglue('share', Estimate(0.955, 0.9, 0.98, 29, 0))\n"
        "glue('x', 1234.7), glue('none', float('nan')), glue('word', 'Yes')"
    )
    references = ["share:.1%", "x:,d", "x:.2f", "x", "none:d", "one.py::word", "share"]
    roles = " / ".join(f"{{glue:text}}`{reference}`" for reference in references)
    index = "# Index\n\n{glue:text}`one.py::absent` {glue:text}`one.py::word:.2f`\n"
    write_book(tmp_path, {"index.md": index, "one.py": chapter(code, prose=roles)})
    failed = cotcurve("build")
    assert failed.status == 1 and len(failed.err.splitlines()) == 3
    assert "index.md:3" in failed.err and "book/one glues no 'absent'" in failed.err
    assert "Cannot paste 'one.py::word:.2f'" in failed.err
    whole = Estimate(0.955, 0.9, 0.98, 29, 0)
    expected = f"95.5% / 1,235 / 1234.70 / 1234.7 / nan / Yes / {whole}"
    notebook = nbformat.read(tmp_path / "_build/html/_sources/book/one.ipynb", 4)
    assert expected in article("one").text and expected in unescape(prose_of(notebook))


def test_a_chapter_renders_alone_among_broken_pages(cotcurve, tmp_path):
    one = chapter("print('fine')", prose="See {doc}`two` and {term}`word`.")
    write_book(tmp_path, {"one.py": one, "two.py": "not (python"})
    (tmp_path / "book" / "index.md").unlink()
    done = cotcurve("run", "book/one.py", "--alone", "--build-dir", "mine")
    assert done.status == 0 and "WARNING" not in done.err
    assert "fine" in (tmp_path / "mine" / "html" / "book" / "one.html").read_text()
    assert not (tmp_path / "_build").exists()


def test_a_chapters_warning_reaches_the_terminal_escaped(cotcurve, tmp_path):
    write_book(tmp_path, {"one.py": chapter("import warnings\nwarnings.warn(chr(27) + '[2J')")})
    said = cotcurve("run", "one", "-o", "out.ipynb").err
    assert r"UserWarning: \x1b[2J" in said and "\x1b" not in said


def test_a_page_shows_warnings_and_no_progress_and_the_download_runs(cotcurve, article, tmp_path):
    noisy = (
        f'# %% tags=["hide-cell", "remove-output"]\n{GLUE}import logging, os, warnings, tqdm.auto\n'
        "for bar in (tqdm.tqdm, tqdm.auto.tqdm):\n"
        "    list(bar(range(3), disable=False)), list(bar(iter([1]), leave=False, disable=False))\n"
        "logging.getLogger('cotcurve').warning('Downloading a model: 1.00 GB.')\n"
        "warnings.warn('low ' + f'<b>*mass*</b> in {os.getcwd()}/mine.csv')\n"
        "logging.getLogger('cotcurve').warning('It runs on the CPU.')\nglue('value', n / 8)"
    )
    prose = ":::{admonition} Exercise 1\n:class: exercise\nDouble {glue:text}`value:.1%`.\n:::"
    solution = '# %% tags=["solution"]\nprint(n * 1111)'
    why = '# %% [markdown] tags=["solution"]\n# Because.'
    write_book(tmp_path, {"one.py": chapter(noisy, solution, why, prose=prose)})
    done = cotcurve("build", "-p", "n", "4")
    assert done.status == 0 and "one, cell 2: UserWarning: low <b>" in done.err
    (warning,) = article("one").select("section > .cell + .cotcurve-warning")
    lines = ["UserWarning: low <b>*mass*</b> in mine.csv", "It runs on the CPU."]
    assert [line.text for line in warning.select("p")][1:] == lines
    assert len(article("one").select(".cell_output")) == 1
    (folded,) = article("one").select("details.cotcurve-solution:not([open])")
    assert all(text in folded.text for text in ("Show solution", "4444", "Because."))

    html = tmp_path / "_build" / "html"
    page = (html / "book" / "one.html").read_text()
    assert "widget-state" not in page
    assert '"../_sources/book/one.ipynb"' in page and '"../_sources/book/one.py"' in page
    notebook = nbformat.read(html / "_sources" / "book" / "one.ipynb", as_version=4)
    nbformat.validate(notebook)
    assert "> **Exercise 1**\n> \n> Double 50.0%." in prose_of(notebook)
    assert [out.text for out in notebook.cells[-4].outputs] == ["\n".join(lines)]
    NotebookClient(notebook).execute()
    assert notebook.cells[-2].outputs[-1].text == "4444\n"


def test_plain_jupyter_book_does_not_pass_with_chapters_unrun(tmp_path):
    write_book(tmp_path, {"one.py": chapter("x = 1")})
    command = [sys.executable, "-c", "from jupyter_book.cli.main import main; main()"]
    command += ["build", "-W", "--keep-going", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, env={"PATH": str(tmp_path)})
    assert done.returncode != 0 and "have not been run" in done.stdout + done.stderr


def test_two_builds_do_not_share_a_folder(cotcurve, tmp_path):
    write_book(tmp_path, {"one.py": chapter()})
    (tmp_path / "_build").mkdir()
    with FileLock(tmp_path / "_build" / ".lock"):
        assert "Another build is using" in cotcurve("build").err


def test_another_site_is_refused_before_a_chapter_runs(cotcurve, tmp_path):
    write_book(tmp_path, {"one.py": chapter()})
    mine = tmp_path / "_build" / "html" / "index.html"
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    refused = cotcurve("build")
    assert "no record of building it" in refused.err and "running" not in refused.out
    assert mine.read_text() == "mine"


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_keeps_finished_chapters_and_ends_the_kernel(tmp_path):
    import psutil

    slow = "import os, time\nopen('pid', 'w').write(str(os.getpid()))\nos.mkdir('started')\n"
    write_book(tmp_path, {"one.py": chapter("x = 1"), "two.py": chapter(slow + "time.sleep(300)")})
    # A process started in the background inherits an ignored SIGINT.
    program = (
        "import signal, sys; signal.signal(signal.SIGINT, signal.default_int_handler); "
        "from cotcurve._cli import main; sys.exit(main(['build']))"
    )
    with subprocess.Popen(
        [sys.executable, "-c", program], cwd=tmp_path, stderr=subprocess.PIPE, text=True
    ) as process:
        while process.poll() is None and not (tmp_path / "started").exists():
            time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        _, err = process.communicate(timeout=120)
    assert process.returncode == 130
    assert err.startswith("cotcurve: stopped") and len(err.splitlines()) == 1
    assert [path.name for path in (tmp_path / "_build" / "executed").iterdir()] == ["one.ipynb"]
    assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))
