"""Frames and its panels, operated in a browser."""

import itertools

import numpy as np
import pytest

import cotcurve as cc
from cotcurve.widgets import Bars, Card, Frames, Plot, Select, Slider, Tokens


def frames(draw, options=(0,)):
    return Frames(draw, [Slider("n", options)], question="Why?")


def test_every_setting_shows_its_frame(show):
    controls = [
        Slider("Rank", np.array([2, 8, 32]), start=8),
        Slider("Only", [0.1 + 0.2]),
        Select("Who", {"Ann": "a", "Bo": "b"}),
    ]
    page = show(Frames(lambda n, _, who: Card("", f"{who}{n}"), controls, question="Why?"))
    assert page.locator(".cc-text").text_content() == "a8"
    assert page.locator(".cc-value").all_text_contents() == ["8", "0.3", ""]
    for (i, rank), (name, who) in itertools.product(enumerate([2, 8, 32]), ["Aa", "Bb"]):
        page.get_by_label("Rank").fill(str(i))
        page.get_by_label("Who").select_option(index="AB".index(name))
        assert page.locator(".cc-text").text_content() == f"{who}{rank}"
    page.get_by_label("Rank").press("Home")
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowUp")
    assert page.locator(".cc-text").text_content() == "a2"
    assert page.get_by_label("Rank").get_attribute("aria-valuetext") == "2"


def story_frames(stories):
    """A slider over each story's sentences, which starts at its second."""

    def slider(name):
        return Slider("Sentence", range(len(stories[name])), start=1, play=True)

    controls = [Select("Story", list(stories)), slider, Select("Case", [str.lower, str.upper])]
    return Frames(lambda name, k, case: Card("", case(stories[name][k])), controls, question="")


def test_a_slider_takes_its_range_and_start_from_the_selected_option(show):
    page = show(story_frames({"x": "abc", "y": "defgh", "z": "ijklm"}))
    text, slider = page.locator(".cc-text"), page.get_by_label("Sentence")
    for story, at_start, at_end in ["ybc", "zeh", "xjm"]:
        assert text.text_content() == at_start
        slider.press("End")
        page.get_by_label("Case").select_option(index=1)  # a later control moves no slider
        assert text.text_content() == at_end.upper()
        page.get_by_label("Case").select_option(index=0)
        page.get_by_label("Story").select_option(label=story)


def test_play_waits_for_new_words_to_be_read_and_stops_for_another_option(show):
    long = "one two three four five six seven eight nine ten"
    page = show(story_frames({"x": ["a", "b", long, long, "c", "d"], "y": "efg"}))
    page.clock.install(time=0)
    page.clock.pause_at(1000)
    slider = page.get_by_label("Sentence")
    page.get_by_role("button", name="Play").click()
    for wait, place in [(3000, "2"), (600, "3"), (200, "4")]:  # a repeat needs no reading
        page.clock.run_for(wait)
        assert slider.input_value() == place
    page.get_by_label("Story").select_option(label="y")
    page.clock.run_for(5000)
    assert page.locator(".cc-text").text_content() == "f"
    assert page.get_by_role("button").text_content() == "Play"


def dot_positions(page):
    return np.array(
        page.locator(".cc-dot").evaluate_all(
            "dots => dots.map(dot => [dot.cx.baseVal.value, dot.cy.baseVal.value])"
        )
    )


@pytest.mark.parametrize("width", [375, 900])
def test_equal_axes_keep_a_circle_round(show, width):
    plot = Plot("", "x", "y", equal=True).dots([0, 2, 0, 9], [0, 0, 2, 0]).circle((0, 0), 2)
    page = show(frames(lambda _: plot.arrow((0, 0), (0, 2))), width)
    origin, right, up, _ = dot_positions(page)
    radii = [float(page.locator("ellipse").get_attribute(name)) for name in ("rx", "ry")]
    assert radii == pytest.approx([right[0] - origin[0]] * 2, abs=0.3)
    assert origin[1] - up[1] == pytest.approx(radii[0], abs=0.3)
    assert "rotate(-90)" in page.locator(".cc-arrow path").get_attribute("transform")


def test_a_log_axis_spaces_decades_evenly_and_breaks_at_what_it_cannot_show(show):
    values = [1e-9, 1e-6, 0, np.nan, np.inf, 1e-3]
    page = show(frames(lambda _: Plot("", "x", "y", log_y=True).line(range(6), values, dots=True)))
    first, second = np.diff(dot_positions(page)[:, 1])
    assert first == pytest.approx(second, abs=0.3) and first < -50
    assert page.locator(".cc-line path").get_attribute("d").count("M") == 2
    assert "1e−6" in page.locator("text").all_text_contents()


@pytest.mark.parametrize("fixed", [False, True])
def test_fixed_axes_let_the_data_move(show, fixed):
    page = show(frames(lambda n: Plot("", "x", "y", fixed=fixed).dots([0, 1], [0, n]), [1, 10]))
    before = dot_positions(page)
    page.get_by_role("slider").press("End")
    assert np.allclose(dot_positions(page), before) != fixed


def test_bars_grow_both_ways_from_zero(show):
    page = show(frames(lambda _: Bars("", ["honest", "b", "c"], [-1, 3, np.nan], "effect")))
    bars = page.locator("rect").all()
    spans = [(bar.get_attribute("x"), bar.get_attribute("width")) for bar in bars]
    assert spans == [("0%", "25%"), ("25%", "75%"), ("25%", "0%")]
    assert bars[0].evaluate("bar => getComputedStyle(bar).fill") == "rgb(0, 114, 178)"


def test_where_two_thoughts_part(show):
    page = show(frames(lambda other: Tokens("", "abc", against=other), ["abd", "abc", "abcd"]))
    assert page.locator(".cc-marked").text_content() == "c"
    assert page.locator(".cc-dim").all_text_contents() == ["a", "b"]
    for note in ["The two thoughts are the same.", "The thoughts part after 3 shared tokens."]:
        page.get_by_role("slider").press("ArrowRight")
        assert page.locator(".cc-note").text_content() == note


def test_a_repeated_line_is_stored_once_and_rounded():
    x, y = np.random.default_rng(0).normal(size=(2, 1000))

    def size(count):
        widget = frames(lambda n: Plot("", "x", "y").line(x, y).rule(x=n), range(count))
        return len(widget._payload)

    assert size(1) < 2000 * 8
    assert size(100) - size(1) < 100 * 100


def test_rounding_keeps_small_wiggles_far_from_zero(show):
    page = show(frames(lambda _: Plot("", "x", "y").dots(range(3), [5000.001, 5000.002, 5000.004])))
    first, second = np.diff(dot_positions(page)[:, 1])
    assert second == pytest.approx(2 * first, rel=0.01) and first < 0


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Slider("n", []), "no options"),
        (lambda: Select("n", [1], start=2), "not an option"),
        (lambda: Frames(print, [[1, 2]], question=""), "Slider or Select"),
        (lambda: Frames(print, [], question=""), "Slider or Select"),
        (lambda: Frames(print, [Select("a", "b"), str], question=""), "Slider or Select"),
        (lambda: Frames(print, [Select("", "ab"), lambda a: Select(a, a)], question=""), "vary"),
        (lambda: Frames(print, [Slider("n", range(200))] * 2, question=""), "40,000 settings"),
        (lambda: frames(lambda n: None), r"draw\(0,\) gave a NoneType"),
        (lambda: Plot("", "", "").line([1, 2], [1]), "y must be 2 numbers"),
        (lambda: Plot("", "", "", ylim=(0, 1), log_y=True), "above 0 on a log axis"),
        (lambda: Plot("", "", "", equal=True, log_x=True), "logarithmic"),
        (lambda: Card("", "", color="url(picture.png)"), "#RRGGBB"),
        (lambda: Bars("", ["a"], [1], "", colors=[]), "need 1 colours"),
        (lambda: Tokens("", ["a"], mark=1), "there are 1 tokens"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(cc.CotcurveError, match=message):
        make()
