"""The site is replaced whole, and one that builds on the last rendering equals a fresh one."""

import base64
import errno
import os
import re
import shutil
import sys
from pathlib import Path

import nbformat
import pytest
from sphinx.builders import Builder, html
from sphinx.config import Config
from toy_book import chapter, stand_in, write_book

from cotcurve.book._builder import folder, site
from cotcurve.book._builder.book import Book, code_cells
from cotcurve.book._display import HIDDEN
from cotcurve.plumbing.ours import OurFiles, write_output

SUMMARY = """# Summary

{glue:text}`one.py::value:d`

```{glue} plot
:doc: one.py
```
"""
LINKS = "# Links\n\n{doc}`one`, {ref}`part`, {cite:t}`key`.\n\n```{include} shared.txt\n```\n"
BIB = "@misc{key, author={%s}, title={T}, year={2020}}"
PROSE = "(part)=\n## Part {glue:text}`part`\n\nIt is {glue:text}`value`."


def record(root, name, **glued):
    """Store an execution with these values and a figure of them, without a kernel."""
    book = Book(root, root / "_build")
    one = book.chapter(name)
    notebook, outputs = one.notebook(), {}
    for key, value in glued.items():
        outputs[key] = HIDDEN, {HIDDEN + "text/plain": repr(value)}
        outputs["plot"] = "", {"image/png": base64.b64encode(repr(glued).encode()).decode()}
    code_cells(notebook)[-1].outputs = [
        nbformat.v4.new_output(
            "display_data", data, metadata={"scrapbook": {"name": key, "mime_prefix": prefix}}
        )
        for key, (prefix, data) in outputs.items()
    ]
    made = {"key": book.key(one, {}, root), "values": "{}", "cwd": str(root), "helpers": {}}
    notebook.metadata["cotcurve"] = made | {"edited_meanwhile": False}
    book.stored_at(one).parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook, book.stored_at(one))


def content(path):
    """Return a file, less random cell ids and Sphinx's search index, which nothing reads."""
    if path.name.endswith((".ipynb", ".ipynb.js")):
        return re.sub(r'"id\\?": \\?"[\w-]+', "", path.read_text("utf-8"))
    return None if path.name == "searchindex.js" else path.read_bytes()


def files(top):
    found = (path for path in top.rglob("*") if path.is_file())
    return {path.relative_to(top).as_posix(): content(path) for path in found}


def edit(path, old, new):
    """Change a file but not its date, as a copy or a checkout may."""
    before = path.stat()
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.fixture
def book(tmp_path):
    pages = {"one.py": chapter("x = 1", prose=PROSE), "two.py": chapter("x = 2")}
    pages |= {"summary.md": SUMMARY, "links.md": LINKS}
    pages["terms.md"] = "# Terms\n\n```{glossary}\nbend\n  A turn.\n```\n"
    pages["end.md"] = "# End\n\n```{bibliography}\n```\n\n<!-- generated: parameters -->\n"
    write_book(tmp_path, pages)
    (tmp_path / "book" / "references.bib").write_text(BIB % "Ann Old")
    (tmp_path / "book" / "shared.txt").write_text("Old words.\n")
    record(tmp_path, "one", value=1001, part="A")
    record(tmp_path, "two")
    return tmp_path / "book"


@pytest.mark.slow
def test_a_site_built_on_the_last_equals_a_fresh_one(cotcurve, book, tmp_path, monkeypatch):
    built, fresh, read, written = tmp_path / "_build", tmp_path / "fresh", [], []
    for owner, method, log in [(Builder, "read_doc", read), (Builder, "_write_serial", written)]:
        real = getattr(owner, method)
        monkeypatch.setattr(owner, method, lambda b, x, f=real, to=log: to.append(x) or f(b, x))

    def render(*options):
        Config.config_values["templates_path"].default.clear()  # the theme adds to it at each run
        assert cotcurve("run", "two", *options).err == ""

    def rebuild():
        """Return the pages that were read and those that were written."""
        read.clear()
        render()
        redone = [{Path(name).name for name in names} for names in (read, written[-1])]
        shutil.rmtree(fresh, ignore_errors=True)
        folder.claim(fresh, tmp_path)
        shutil.copytree(built / "executed", fresh / "executed")
        render("--build-dir", fresh)
        now, right = files(built / "html"), files(fresh / "html")
        differing = {name for name in now | right if now.get(name) != right.get(name)}
        assert differing <= {".buildinfo"}  # which digests the folder's path
        return redone

    render()
    edit(book / "one.py", "n: int = 1", "n: int = 5")
    record(tmp_path, "one", value=2002, part="A")
    changed = {"one", "summary", "end"}
    assert rebuild() == [changed, changed | {"index"}]
    assert "2002" in (built / "html" / "book" / "summary.html").read_text()

    record(tmp_path, "one", value=2002, part="B")  # a heading, which another page links to
    assert rebuild()[0] == {"one", "summary"}

    (book / "references.bib").write_text(BIB % "Bob New")
    edit(book / "shared.txt", "Old", "New")
    assert "two" not in rebuild()[0]

    edit(book / "one.py", "A chapter", "A new title")
    edit(book / "one.py", "x = 1", "x = 3")  # so its results are gone
    assert "two" not in rebuild()[0]


@pytest.mark.slow
def test_a_rebuild_repeats_warnings_mends_a_lost_page_and_keeps_an_edited_one(
    cotcurve, book, tmp_path
):
    assert cotcurve("build").status == 0
    page = tmp_path / "_build" / "html" / "book" / "links.html"
    page.write_text("edited")
    assert "links.html has been edited" in cotcurve("build").err and page.read_text() == "edited"
    page.unlink()
    assert cotcurve("build").status == 0 and "Old words" in page.read_text()

    (book / "one.py").write_text(chapter("x = 1", prose="(part)=\n## Part"))
    record(tmp_path, "one")
    edit(book / "links.md", "{doc}`one`", "{doc}`nowhere`")
    for _ in range(2):
        warned = cotcurve("build").err
        assert "Cannot paste 'one.py::value:d'" in warned and "nowhere" in warned


@pytest.mark.slow
@pytest.mark.parametrize("name", ["index.html", "searchindex.js.tmp"])
def test_a_full_disk_is_named_and_the_site_stays(cotcurve, tmp_path, monkeypatch, name):
    def full(file, *arguments, **options):
        if Path(file).name == name:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return open(file, *arguments, **options)

    write_book(tmp_path, {"page.md": "# Page\n"})
    pages = tmp_path / "_build" / "html"
    OurFiles(pages.parent).write({"html/index.html": b"old"})
    monkeypatch.setattr(html, "open", full, raising=False)
    failed = cotcurve("build")
    assert failed.status == 1 and f"Cannot write {pages}: the disk is full" in failed.err
    assert "still the previous site" in failed.err
    assert files(pages) == {"index.html": b"old"}


@pytest.mark.parametrize("is_link", [False, True])
def test_a_rebuild_deletes_only_its_own_files(cotcurve, tmp_path, monkeypatch, is_link):
    versions = iter([{"index.html": "1", "gone.html": "1"}, {"index.html": "2"}])
    monkeypatch.setattr(site, "render", lambda book, pages, *_: stand_in(pages, next(versions)))
    write_book(tmp_path, {})
    pages = tmp_path / "_build" / "html"
    pages.parent.mkdir()
    if is_link:
        (tmp_path / "www").mkdir()
        pages.symlink_to(tmp_path / "www")
    assert cotcurve("build").status == 0
    (pages / "CNAME").write_text("mine")
    write_output(pages / "saved.html", b"a widget")
    assert cotcurve("build").status == 0
    left = {path.name: path.read_text() for path in pages.glob("[!.]*")}
    assert left == {"index.html": "2", "CNAME": "mine", "saved.html": "a widget"}
    assert pages.is_symlink() == is_link


@pytest.mark.slow
def test_the_manuals_place_for_extra_files_reaches_the_site(cotcurve, tmp_path):
    write_book(tmp_path, {"page.md": "# Page\n"})
    edit(tmp_path / "_config.yml", "  config:\n", "  config:\n    html_extra_path: [_extra]\n")
    (tmp_path / "_extra").mkdir()
    for name in ("old.example", "newer.example"):
        (tmp_path / "_extra" / "CNAME").write_text(name)
        assert cotcurve("build").status == 0
        assert (tmp_path / "_build" / "html" / "CNAME").read_text() == name


def test_a_build_stopped_as_the_site_changes_is_finished_by_the_next(
    cotcurve, tmp_path, monkeypatch
):
    names, replace = ["index.html", "b.html", "a.html"], os.replace
    versions = (dict.fromkeys(names, number) for number in "123")
    monkeypatch.setattr(site, "render", lambda book, pages, *_: stand_in(pages, next(versions)))

    def stop_midway(draft, target):
        if target.name == "b.html":
            raise KeyboardInterrupt
        replace(draft, target)

    write_book(tmp_path, {})
    assert cotcurve("build").status == 0
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", stop_midway)
        assert cotcurve("build").status == 130
    assert cotcurve("build").status == 0
    assert files(tmp_path / "_build" / "html") == dict.fromkeys(names, b"3")


@pytest.mark.parametrize("is_terminal", [False, True])
def test_each_page_is_named_as_it_is_rendered(cotcurve, book, monkeypatch, is_terminal):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: is_terminal)
    said = cotcurve("run", "two").out
    end = " *\r" if is_terminal else "\n"
    for step in ["reading", "writing"]:
        for name in ["one", "two", "summary"]:
            assert re.search(f"  {step} book/{name}{end}", said)
    assert said.splitlines()[-1].startswith("Open ")
