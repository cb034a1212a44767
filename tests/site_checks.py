"""Checks on a built page. Each returns a list of problems, empty if there is none."""

import re
from contextlib import contextmanager
from functools import cache, partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from urllib.parse import unquote, urlsplit

from bs4 import BeautifulSoup

MAX_PAGE_BYTES = 3_000_000
CONTROLS = "input:not([type=hidden]), select, button"
_FOLD = "open => document.querySelectorAll('article details').forEach(d => d.open = open)"


@contextmanager
def served(site):
    """Serve a site under a sub-path, as GitHub Pages does, and yield its address."""

    class Handler(SimpleHTTPRequestHandler):
        def translate_path(self, path):
            inside = path.startswith("/project/")
            return super().translate_path(path.removeprefix("/project") if inside else "/absent")

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=site)) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/project"
        server.shutdown()


@contextmanager
def visit(browser, base, path, width=1280, color_scheme="light"):
    """Open a page with outside requests blocked. Yield it, and the list its errors go to."""
    is_phone = width < 600
    viewport = {"width": width, "height": 844 if is_phone else 900}
    page = browser.new_page(viewport=viewport, color_scheme=color_scheme, has_touch=is_phone)
    errors = []

    def block(route):
        errors.append(f"outside request: {route.request.url}")
        route.abort()

    def note(message):
        where = message.location["url"]
        # The browser asks the server's root for an icon of its own accord.
        if message.type == "error" and not where.endswith("/favicon.ico"):
            errors.append(f"console error: {message.text} ({where})")

    page.route(lambda url: url.startswith("http") and not url.startswith(f"{base}/"), block)
    page.on("console", note)
    page.on("pageerror", lambda error: errors.append(f"script error: {error}"))
    try:
        page.goto(f"{base}/{path}")
        page.evaluate(_FOLD, True)
        page.evaluate("window.MathJax?.startup?.promise?.then(() => null)")
        page.wait_for_function("""() => {
            const count = (selector) => document.querySelectorAll(selector).length;
            const drawn = count(".widget-subarea:not(:empty)");
            const ours = count(".widget-subarea > div:empty:not(.jupyter-widgets)");
            return drawn >= count("script[type$='widget-view+json']") && ours === 0;
        }""")
        yield page, errors
    finally:
        page.close()


@cache
def _soup(path):
    return BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")


def _targets(path, selector):
    for element in _soup(path).select(selector):
        address = element.get("href") or element.get("src")
        url = urlsplit(address)
        if address and not url.scheme and not url.netloc:
            target = (path.parent / unquote(url.path)).resolve() if url.path else path
            yield address, target, unquote(url.fragment)


def broken_links(site, path):
    problems = []
    for address, target, anchor in _targets(path, "[href], [src]"):
        if not target.is_relative_to(site) or not target.is_file():
            problems.append(f"broken link: {address}")
        elif anchor and target.suffix == ".html" and not _soup(target).find(id=anchor):
            problems.append(f"broken anchor: {address}")
    return problems


def excess_weight(path):
    images = {target for _, target, _ in _targets(path, "img[src]") if target.is_file()}
    size = sum(file.stat().st_size for file in {path, *images})
    return [f"the page weighs {size} bytes"] if size > MAX_PAGE_BYTES else []


def clutter(page, *folders):
    """Find what a reader should not see, or needs and lacks."""
    found = page.evaluate("""() => {
        const all = (selector) => [...document.querySelectorAll("article " + selector)];
        const prose = document.querySelector("article").cloneNode(true);
        prose.querySelectorAll("pre, code, .cell, .math, .pasted-text, [id^=cc-], script, dt")
            .forEach((node) => node.remove());
        const unseen = (image) => !image.alt.trim() || /\\.(png|svg|jpg)$/.test(image.alt);
        return {
            outputs: all(".cell_output").map((node) => node.innerText).join("\\n"),
            prose: prose.textContent,
            problems: [
                ...all(".math").filter((node) => !node.querySelector("mjx-container"))
                    .map((node) => "untypeset formula: " + node.textContent),
                ...all("[data-mjx-error], article mjx-container [fill=red]")
                    .map((node) => "bad formula: " + (node.dataset.mjxError ?? "unknown macro")),
                ...all(".cell_output mjx-container").map(() => "typeset output"),
                ...all("img").filter(unseen).map((image) => "no alt text: " + image.src),
                ...all("img").filter((image) => !image.naturalWidth)
                    .map((image) => "image not shown: " + image.src),
                ...all(".stderr, article .traceback").map((node) => "stderr: " + node.textContent),
                ...all(".cotcurve-warning").map((node) => "warning: " + node.textContent),
                ...all(".widget-hprogress").map(() => "progress bar"),
                ...all(".tag_parameters, article .tag_injected-parameters").slice(1)
                    .map(() => "second parameters cell"),
            ],
        };
    }""")
    local = [re.escape(f"{folder}/") for folder in (*folders, Path.home())]
    patterns = [
        ("progress bar", found["outputs"], r"\d+%\|.*|.*it/s\]"),
        ("warning", found["outputs"], r"\w+Warning: .*"),
        ("local path", found["outputs"], "|".join([*local, "/tmp/", "site-packages"])),
        ("stray markup", found["prose"], r"\$\$|\$\\\w+|:::|\{(?:glue|doc|term|cite|ref)\b"),
    ]
    matches = [
        f"{kind}: {m}" for kind, text, pattern in patterns for m in re.findall(pattern, text)
    ]
    return found["problems"] + matches


def overflow(page):
    """Find content that is wider than the page, whether that scrolls or is cut off."""
    return page.evaluate("""() => {
        const edge = document.documentElement.clientWidth + 1;
        const scrolls = (node) => node.tagName !== "ARTICLE" && (
            getComputedStyle(node).overflowX !== "visible" || scrolls(node.parentElement));
        const wide = [...document.querySelectorAll("article *")].filter((node) =>
            node.getBoundingClientRect().right > edge && !scrolls(node.parentElement) &&
            !node.matches(".headerlink"));
        const problems = wide.slice(0, 3).map((node) => "too wide: " + node.outerHTML.slice(0, 99));
        if (document.documentElement.scrollWidth > edge) problems.push("the page scrolls sideways");
        return problems;
    }""")


def first_picture(page):
    """How many screens down the first figure or widget starts, with everything folded."""
    page.evaluate(_FOLD, False)
    screens = page.evaluate("""() => {
        const picture = document.querySelector("article :is(img, .cotcurve-widget)");
        return picture ? (picture.getBoundingClientRect().top + scrollY) / innerHeight : Infinity;
    }""")
    page.evaluate(_FOLD, True)
    return screens


def small_figures(page):
    """Find figures so shrunk that their 11-point text, saved at 170 dpi, is under 9 px."""
    return page.evaluate("""() => [...document.querySelectorAll("article img[src$='.png']")]
        .filter((image) => (image.width / image.naturalWidth) * 170 * 11 / 72 < 9)
        .map((image) => "small text: " + image.alt)""")


def parted_controls(page):
    """Scroll to the end of each panel, and find those that cannot be seen beside the controls."""
    return page.evaluate("""() => [...document.querySelectorAll(".cotcurve-widget")].flatMap(w => {
        const panels = [...w.querySelectorAll(".cc-panel-plot, .cc-panel-bars, .cc-charts > svg")];
        return panels.filter((panel) => {
            panel.scrollIntoView({block: "end", behavior: "instant"});
            const controls = w.querySelector(".cc-pinned").getBoundingClientRect();
            return controls.top < 0 || controls.bottom > panel.getBoundingClientRect().top + 1;
        }).map((panel) => "out of sight of its controls: " + panel.textContent.slice(0, 60));
    })""")


def dead_controls(page):
    """Work every control of every widget by keyboard, and see something else change."""
    problems = []
    for number, widget in enumerate(page.locator(".cotcurve-widget").all(), start=1):
        if widget.locator(CONTROLS).count() == 0:
            problems.append(f"widget {number} has no control")
        index = 0
        while index < widget.locator(CONTROLS).count():  # one control may add or remove another
            control = widget.locator(CONTROLS).nth(index).element_handle()
            label = control.evaluate(
                "c => c.ariaLabel || c.labels[0]?.textContent || (c.type !== 'select-one' && "
                "c.textContent)"
            )
            if not label:
                problems.append(f"widget {number}: control {index + 1} has no label")
            is_there = control.get_attribute("aria-current") == "true"  # it leads to where we are
            if not is_there and not _changes_output(widget, control):
                problems.append(f"widget {number}: {label!r} changes nothing")
            index += 1
    return problems


def _changes_output(widget, control):
    def output():
        return widget.evaluate(
            """(widget, controls) => {
                const copy = widget.cloneNode(true);
                copy.querySelectorAll("label, " + controls).forEach((node) => node.remove());
                return copy.innerHTML;
            }""",
            CONTROLS,
        )

    before = output()
    steps = control.evaluate("c => c.type === 'range' || c.type === 'select-one'")
    for key in ["End", "Home", "ArrowDown", "ArrowUp"] if steps else ["Space"]:
        control.press(key)
        if output() != before:
            if not steps:
                control.press(key)  # stop what it started, or the next control would seem to work
            return True
    return False
