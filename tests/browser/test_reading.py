"""Looking things up in the built book, and finding the way back, at both widths."""

import re

import pytest
import site_checks as check
from bs4 import BeautifulSoup
from playwright.sync_api import expect
from toy_book import BUILT

pytestmark = pytest.mark.slow
each_width = pytest.mark.parametrize("width", [1280, 390])


PLACES = {
    "κ": ["glossary.html#term-", "frenet_serret"],
    "kappa": ["glossary.html#term-", "frenet_serret"],
    "logits": ["#term-logit"],
    "log ratio": ["#term-log-ratio"],
    "--n-deep": ["command.html"],
    "personas": ["#term-persona", "/personas.html"],
    "guided_eval": ["api.html#cotcurve.guided_eval"],
    "forced answers": ["#term-forced-answer"],
    "cc.curvature": ["api.html#cotcurve.curvature"],
    "logratio": ["#term-log-ratio"],
    "steer": ["#term-steering", "api.html#cotcurve.steer"],
    "svd": ["#term-SVD"],
    "S-space": ["#term-S-space", "/s_space.html"],
    "SSpace": ["api.html#cotcurve.SSpace"],
    "curv": ["#term-curvature", "frenet_serret"],
    "AUC": ["#term-AU"],
    "guided evaluation": ["#term-guided-eval"],
}


@pytest.fixture(scope="module")
def search(browser, site):
    """Search from disk, on a phone, and return the six best addresses."""
    with check.visit(browser, site.as_uri(), "search.html?q=κ", 390) as (page, errors):
        page.wait_for_selector("#search-results li mark")

        def search(query):
            page.evaluate("query => Search.query(query)", query)
            assert check.overflow(page) + errors == []
            links = page.eval_on_selector_all("#search-results a", "all => all.map(a => a.href)")
            return links[:6] or ["nothing"]

        yield search


@pytest.mark.parametrize("query", PLACES)
def test_search_puts_the_right_place_first(search, query):
    found = search(query)
    assert PLACES[query][0] in found[0]
    assert all(any(place in url for url in found) for place in PLACES[query])


def test_every_glossary_term_finds_itself_first(search, site):
    path = site / "book" / "reference" / "glossary.html"
    heads = BeautifulSoup(path.read_text("utf-8"), "html.parser").select("dl.glossary > dt")
    places = {head.text.removesuffix("#"): f"{path.as_uri()}#{head['id']}" for head in heads}
    assert len(places) > 30
    assert {term: search(term)[0] for term in places} == places


@pytest.mark.parametrize("name", BUILT.chapters)
def test_a_chapters_name_finds_it_before_all_but_a_definition(search, name):
    found = [url for url in search(BUILT.chapters[name].name) if "#term-" not in url]
    assert f"/{name}.html" in found[0]


def test_no_excerpt_can_hold_tex(site):
    entries = (site / "_search" / "book" / "frenet_serret.json").read_text()
    assert "velocity v at a point" in entries and not re.search(r"\\\\", entries)


def test_from_disk_a_notebook_is_saved_and_the_chapter_stays(browser, site):
    with check.visit(browser, site.as_uri(), "book/s_space.html") as (page, errors):
        with page.expect_download() as started:
            page.locator("article").get_by_text("student's notebook").click()
        name = started.value.suggested_filename
        assert started.value.path().read_bytes() == (site / "_sources/book" / name).read_bytes()
        assert name == "s_space-student.ipynb" and page.url.endswith(".html") and errors == []


def test_tabbing_to_a_control_brings_its_panels_into_sight(browser, address):
    with check.visit(browser, address, "book/s_space.html") as (page, _):
        widget = page.locator(".cotcurve-widget").last
        widget.get_by_role("slider").first.evaluate("""control => {
            control.scrollIntoView({block: "end", behavior: "instant"});
            control.focus({preventScroll: true});
        }""")
        expect(widget.locator(".cc-panel-plot")).not_to_be_in_viewport(ratio=0.5)
        page.keyboard.press("Tab")
        expect(widget.locator(".cc-panel-plot")).to_be_in_viewport(ratio=1)
        expect(widget.get_by_role("slider").last).to_be_in_viewport(ratio=1)


def test_a_query_stays_text(browser, address):
    with check.visit(browser, address, "search.html?q=<img src=x> zzzz") as (page, errors):
        expect(page.locator("#search-results")).to_have_text("Nothing matches.")
        assert errors == []


@each_width
def test_a_term_is_defined_in_place(browser, address, width):
    with check.visit(browser, address, "book/primer.html", width) as (page, errors):
        term, box = page.locator("a[href$='#term-softmax']"), page.locator(".cotcurve-definition")
        term.first.scroll_into_view_if_needed()
        term.first.tap() if width < 600 else term.first.hover()
        expect(box).to_contain_text("turns logits into probabilities")
        expect(box).to_be_in_viewport(ratio=1)
        assert page.url.endswith("primer.html")
        box.get_by_text("Glossary").click()
        page.wait_for_url("**/glossary.html#term-softmax")
        assert errors == []


@each_width
def test_back_returns_to_the_same_place_below_a_widget(browser, address, width):
    with check.visit(browser, address, "book/frenet_serret.html", width) as (page, _):
        page.reload()  # with everything folded, as it will be on coming back
        page.wait_for_selector(".cotcurve-widget")
        recap = page.locator("#recap h2")
        recap.evaluate("h => h.scrollIntoView({block: 'center', behavior: 'instant'})")
        page.wait_for_timeout(500)
        page.goto(f"{address}/book/reference/glossary.html")
        page.go_back()
        page.wait_for_selector(".cotcurve-widget")
        expect(recap).to_be_in_viewport()


def test_on_a_phone_code_wraps_between_names_and_inside_its_indent(browser, site):
    path = site / "book" / "guided_cot.html"
    written = BeautifulSoup(path.read_text("utf-8"), "html.parser").select("div.highlight pre")
    with check.visit(browser, site.as_uri(), "book/guided_cot.html", 390) as (page, _):
        code = page.locator("div.highlight pre")
        assert code.all_inner_texts() == [block.text for block in written]  # as it is copied
        rows = code.evaluate_all("""blocks => blocks.flatMap((block) => {
            const letters = [];
            const texts = document.createTreeWalker(block, NodeFilter.SHOW_TEXT);
            while (texts.nextNode()) {
                for (let i = 0; i < texts.currentNode.length; i++) {
                    const range = new Range();
                    range.setStart(texts.currentNode, i);
                    range.setEnd(texts.currentNode, i + 1);
                    const box = range.getBoundingClientRect();
                    letters.push([range.toString(), box.left, box.top]);
                }
            }
            return letters;
        })""")
    n_wraps, indent, before = 0, None, ("\n", 0)
    for letter, left, top in rows:
        if letter == "\n":
            indent = None
        elif indent is None and letter != " ":
            indent = left
        elif letter != " " and top > before[1] + 5:
            n_wraps += 1
            assert left > indent and not re.fullmatch(r"\w\w", before[0] + letter)
        before = (letter, before[1] if letter == " " else top)
    assert n_wraps > 10


def test_on_a_dark_phone_a_tap_enlarges_a_figure_and_the_contents_close(browser, address):
    with check.visit(browser, address, "book/appetizer.html", 390, "dark") as (page, errors):
        figure, enlarged = page.locator("article img").first, page.locator(".cotcurve-zoom img")
        figure.tap()
        assert enlarged.bounding_box()["width"] > 1.5 * figure.bounding_box()["width"]
        close = page.get_by_role("button", name="Close", exact=True)
        enlarged.evaluate("image => image.style.height = '200vh'")  # so that it reaches the button
        expect(close).to_be_in_viewport(ratio=1)
        close.tap()
        expect(enlarged).to_be_hidden()

        drawer = page.locator("#pst-secondary-sidebar-modal")
        page.locator(".secondary-toggle:visible").tap()
        drawer.get_by_text("Recap").tap()
        expect(drawer).to_be_hidden()
        expect(page.locator("#recap h2")).to_be_in_viewport()
        assert errors == []
