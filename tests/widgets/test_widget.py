"""What holds for both widgets: text, themes, width, colours and saving."""

import subprocess
import sys

import numpy as np
import pytest

import cotcurve as cc
from cotcurve.plumbing.ours import RECORD
from cotcurve.widgets import Bars, Card, Explorer, Frames, Plot, Select, Tokens, persona_color

AWKWARD = '</SCRIPT><!--<script> $$x$$ <b>&amp;</b> {css} \\u003c "é😀"'


@pytest.fixture(params=["explorer", "frames"])
def saying(request, make_trace):
    """Return a function that makes a widget with one text in every place that takes text."""

    def make(text):
        if request.param == "explorer":
            protocol = cc.Protocol(answers=(text, "No"))
            traces = [make_trace(text, text, text, [text] * 3, protocol=protocol), make_trace()]
            return Explorer(traces, {text: lambda trace, layer: trace.entropy}, question=text)
        panels = [
            Plot(text, text, text).line([0, 1], [0, 1], text),
            Bars(text, [text], [1], text),
            Tokens(text, [text]),
            Card(text, text),
        ]
        return Frames(lambda _: panels, [Select(text, [text, "b"])], question=text)

    return make


def test_text_appears_as_typed(show, saying):
    def text_of(widget):
        return show(widget).locator(".cotcurve-widget").text_content()

    short = AWKWARD[:38]  # the explorer's lists cut a long text short
    assert text_of(saying(short)) == text_of(saying("PLAIN")).replace("PLAIN", short)
    assert show(saying(AWKWARD)).locator(".cc-token").first.text_content() == AWKWARD


def test_the_widget_state_cannot_end_a_script(saying):
    state = str(saying(AWKWARD).get_state()).lower()
    assert "$$x$$" in state
    assert not any(markup in state for markup in ("</script", "<script", "<!--"))


def test_it_fits_a_phone_and_follows_a_resize(show, saying):
    page = show(saying("unbroken" * 20))
    page.set_viewport_size({"width": 375, "height": 700})
    page.wait_for_function("document.querySelector('.cc-canvas svg').width.baseVal.value < 375")
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_tabbing_in_on_a_phone_keeps_the_question_in_sight(show, saying):
    page = show(saying("Why?"))
    page.set_viewport_size({"width": 390, "height": 700})
    page.add_style_tag(content="main { padding: 560px 0 900px }")
    page.keyboard.press("Tab")
    assert 0 <= page.locator(".cc-question").bounding_box()["y"] < 30


def test_controls_and_plots_have_names(show, saying):
    page = show(saying("name"))
    for role in ("combobox", "img"):
        names = [node.get_attribute("aria-label") for node in page.get_by_role(role).all()]
        assert names and all(names)


@pytest.mark.parametrize(
    ("scheme", "script", "dark"),
    [
        ("light", "", False),
        ("dark", "", True),
        ("light", "root.className = ''; root.dataset.theme = 'dark'", True),
        ("dark", "root.className = ''; root.dataset.theme = 'light'", False),
        ("light", "root.className = ''; document.body.dataset.jpThemeLight = 'false'", True),
    ],
)
def test_it_follows_the_theme(show, make_trace, scheme, script, dark):
    page = show(Explorer([make_trace()]), color_scheme=scheme)
    page.locator("html").evaluate(f"root => {{ {script} }}")
    ink, paper = page.locator(".cotcurve-widget").evaluate(
        "node => ['color', 'backgroundColor'].map("
        "name => Number(getComputedStyle(node)[name].match(/\\d+/)))"
    )
    assert (ink - paper if dark else paper - ink) > 180


def test_a_failed_save_is_named_and_leaves_nothing(make_trace, tmp_path):
    widget = Explorer([make_trace()])
    page = widget.save(tmp_path / "new.html" / "page.html")
    for target in (page.parent, page / "below.html"):
        with pytest.raises(cc.CotcurveError, match=f"Cannot write .*{target.name}"):
            widget.save(target)
    assert sorted(tmp_path.rglob("*")) == [page.parent, page.parent / RECORD, page]


def test_a_file_is_not_saved_under_the_name_of_another_kind(make_trace, tmp_path):
    frames = Frames(lambda _: Card("", ""), [Select("", "ab")], question="")
    explorer = Explorer([make_trace()])
    for widget, name in [(frames, "a.png"), (explorer, "a.jpg"), (explorer, "a")]:
        with pytest.raises(cc.CotcurveError, match=r"end the name with \.html"):
            widget.save(tmp_path / name)
    assert not any(tmp_path.iterdir())


def test_tensors_are_taken_as_arrays_are(make_trace):
    import torch

    def payloads(x):
        plot = Plot("", "", "", xlim=x[:2]).line(x, x).dots(x, x).arrow(x[:2], x[1:])
        panels = [
            plot.circle(x[:2], x[2]).rule(x=x[0]),
            Bars("", "abc", x, ""),
            Tokens("", "abc", x),
        ]
        frames = Frames(lambda _: panels, [Select("", x, start=2)], question="")
        trace = cc.Trace.from_states(x[:, None] * x)
        explorer = Explorer([trace], {"x": lambda trace, layer: x}, marks={"high": (x > 1)[None]})
        return frames._payload, explorer._payload

    tensor = torch.tensor([0.5, 2, 3], dtype=torch.bfloat16, requires_grad=True)
    assert payloads(tensor) == payloads(np.array([0.5, 2, 3], np.float32))


def test_persona_colours():
    assert list(map(persona_color, cc.PERSONAS)) == ["#0072B2", "#D55E00", "#7F7F7F"]
    code = (
        "import sys; from cotcurve.widgets import persona_color;"
        "print(*map(persona_color, ['test', 'real', 'a', 'c', 'test']), 'torch' in sys.modules)"
    )
    *colors, torch = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert len(set(colors[:4])) == 4 and colors[4] == colors[0]
    assert not set(colors) & set(map(persona_color, cc.PERSONAS))
    assert torch == "False"
