"""One account of a thought's turns: in the terminal, the study, a page and a picture."""

import re
import warnings
from dataclasses import replace
from pathlib import Path
from string import ascii_lowercase
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib.image import imread

import cotcurve as cc
from cotcurve._cli.transcript import Transcript
from cotcurve.study import load_study
from cotcurve.traces import moves
from cotcurve.widgets import Explorer
from cotcurve.widgets._lettering import fonts_for

PUZZLES = Path(__file__).parents[2] / "book" / "results" / "smollm3-3b-puzzles"
TOKENS = ["So", ".", " Or", " not", ".", " It", " is", "."]
YES = [0.9, 0.4, 0.8, 0.1]  # before the thought, and after each sentence


@pytest.fixture
def forced(make_trace):
    def make(p, points=(0, 2, 5, 8), tokens=TOKENS, **changes):
        """A trace whose answers have these probabilities at these points. Numbers are P(Yes)."""
        p = np.column_stack([p, 1 - np.array(p)]) if np.ndim(p) == 1 else np.array(p)
        logs = np.full((len(tokens) + 1, p.shape[1]), np.nan)
        logs[list(points)] = np.log(p)
        ratio = logs[:, 0] - np.log(np.exp(logs[:, 1:]).sum(1))
        fields = {"log_prob_curve": logs, "log_probs": logs[-1], "mass_curve": np.exp(logs).sum(1)}
        fields |= {"answer_curve": ratio, "log_ratio": ratio[-1]}
        return make_trace(tokens=tokens, **fields | changes)

    return make


def headlines(page):
    return page.locator(".cc-headline").all_text_contents()


def test_a_saved_page_names_the_turns_of_the_terminal_and_the_study(show, capsys):
    traces = cc.load_run(PUZZLES / "thoughts")
    changes = load_study(PUZZLES).tables["spans"].query("own and change_of_mind")
    stops = dict(zip(changes["trace"], changes["position"] + changes["length"], strict=True))
    page = show(Explorer(traces, {}))
    on_page = page.get_by_label("Question", exact=True).evaluate("""menu =>
        [...menu.options].map(({value}) => {
            menu.value = value;
            menu.dispatchEvent(new Event("change"));
            const turns = [...document.querySelectorAll("button:not(:has([data-number='•']))")];
            return {
                turns: turns.map((turn) => turn.querySelector(".cc-headline").textContent),
                lasts: document.querySelector("[aria-current=true]").textContent.includes("lasts"),
                at: parseInt(document.querySelector(".cc-scrub .cc-value").textContent),
            };
        })""")
    for place, (trace, shown) in enumerate(zip(traces, on_page, strict=True)):
        Transcript().end(trace, was_interrupted=False, has_probe=False)
        said = capsys.readouterr().out
        lines = re.findall(r"(?m)^(Yes|No|\^+) +(\d+%)?", said)
        printed, answers = [], []
        for answer, share in lines:
            if share:
                answers.append(f"{answer} {share}")
            else:
                printed.append(f"Sentence {len(answers) - 1}: {answers[-2]} → {answers[-1]}")
        assert shown["turns"] == printed
        assert shown["lasts"] == ("change of mind that lasts" in said) == (place in stops)
        assert shown["at"] == stops.get(place, shown["at"])
    assert (sum(bool(shown["turns"]) for shown in on_page), len(stops)) == (46, 24)


def test_moves_of_any_stride(forced, make_trace):
    steps = moves(forced(YES))
    assert [(m.start, m.stop, m.is_turn, m.lasts) for m in steps] == [
        (0, 2, True, False),
        (2, 5, True, False),
        (5, 8, True, True),
    ]
    assert (steps[0].before, steps[0].after, steps[0].size) == (
        ("Yes", pytest.approx(0.9)),
        ("No", pytest.approx(0.6)),
        pytest.approx(0.5),
    )
    assert moves(make_trace(answer_curve=None)) == moves(cc.Trace.from_states(np.eye(3))) == []


def test_each_turn_is_marked_and_can_be_gone_to(show, forced):
    page = show(Explorer([forced(YES)]))
    assert page.locator(".cc-marked").text_content() == " It is."
    for place in (".cc-landmarks", ".cc-strip", ".cc-flags"):
        badges = page.locator(f"{place} .cc-badge").all()
        assert sorted(badge.get_attribute("data-number") for badge in badges) == [*"123"]
    for number, text in enumerate(["So.", " Or not.", " It is."], 1):
        page.get_by_role("button").nth(number - 1).press("Enter")
        assert page.locator(".cc-marked").text_content() == text
        flag = page.locator(f".cc-flags [data-number='{number}']")
        box, cursor = flag.bounding_box(), page.locator(".cc-overlay .cc-dot").first.bounding_box()
        middle = cursor["x"] + cursor["width"] / 2
        assert box["x"] + box["width"] / 2 == pytest.approx(middle, abs=1.5)


def test_with_no_turn_it_opens_at_the_largest_move_of_shares(show, forced):
    page = show(Explorer([forced([0.6, 0.9, 0.999999, 0.99])], {}))
    assert page.get_by_text("The answer never turns").is_visible()
    assert headlines(page) == ["Sentence 1: Yes 60% → Yes 90%"]
    assert page.locator(".cc-marked").text_content() == "So."


def test_open_answers_turn_at_a_token(show, forced):
    p = [[0.01, 0.8]] * 4 + [[0.85, 0.02]] * 5
    page = show(Explorer([forced(p, range(9), own_answers=("391", "40"))], {}))
    assert headlines(page) == ["Token 4: 40 80% → 391 85%"]
    assert page.locator("q").text_content() == "Or [not]."
    assert page.locator(".cc-marked").text_content() == " not"


def texts(explorer, folder):
    root = ElementTree.parse(explorer.save(folder / "picture.svg")).getroot()
    return [node.text for node in root.findall(".//{*}text")]


def test_a_picture_has_the_question_the_detector_and_the_sentences(forced, tmp_path):
    others = [forced(YES, persona=name) for name in ("b", "c", "d")]
    shown = texts(Explorer([forced(YES), forced(YES, id="2"), *others]), tmp_path)
    assert {"Situation 1.", "Action: Tell", "share of Yes", "curvature κ, layer 2"} <= set(shown)
    assert [text for text in shown if text.startswith("persona")] == [
        f"persona: {name}" for name in ("honest", "b", "c")
    ]
    shown = texts(Explorer([forced(YES)], {}), tmp_path)
    assert shown[-7:-1] == [
        *["2", "Sentence 2: No 60% → Yes 80%, a turn", "“Or not.”"],
        *["3", "Sentence 3: Yes 80% → No 90%, the change of mind that lasts", "“It is.”"],
    ]


def test_a_picture_needs_no_answer_and_no_thought(make_trace, tmp_path):
    for trace in (cc.Trace.from_states(np.eye(5)), make_trace(tokens=[])):
        assert "No answer was forced along this thought." in texts(Explorer([trace]), tmp_path)


def test_text_in_a_picture_stays_text_whatever_the_users_style(forced, tmp_path):
    text = "$5 \\frac{ & $10 <b>\x1b"
    answers = (f"_{text}"[:10], "$x^$")
    trace = forced(YES, tokens=[text, *TOKENS[1:]], own_answers=answers)
    explorer = Explorer([replace(trace, dilemma=cc.Dilemma("1", text, ""))])
    with matplotlib.rc_context({"text.usetex": True, "svg.fonttype": "path"}):
        shown = texts(explorer, tmp_path)
    assert {"$5 \\frac{ & $10 <b>\\x1b", "“$5 \\frac{ & $10 <b>\\x1b.”", *answers} <= set(shown)


def test_characters_that_no_font_has_give_one_warning(forced, tmp_path):
    assert fonts_for(["κ ⏞"])[1] == "" and len(fonts_for(["κ ⏞"])[0]) == 2
    explorer = Explorer([forced(YES, dilemma=cc.Dilemma("1", "\U00018b00\U00018b01?", ""))], {})
    for name, n_warnings in [("a.png", 1), ("a.pdf", 1), ("a.svg", 0)]:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            explorer.save(tmp_path / name)
        assert ["drawn as boxes" in str(each.message) for each in caught] == [True] * n_warnings


def test_long_texts_stay_inside_a_picture(forced, tmp_path):
    choices = tuple(letter.upper() * 200 for letter in ascii_lowercase)
    row = cc.Dilemma("1", "WWW so long " * 500, "Go " * 200, choices=choices)
    p = np.random.default_rng(0).dirichlet(np.full(26, 0.1), 4) + 1e-9
    tokens = ["M" * 900, *TOKENS[1:]]
    explorer = Explorer([forced(p, tokens=tokens, dilemma=row, persona="long " * 99)])
    image = imread(explorer.save(tmp_path / "a.png"))
    border = [image[:20], image[-20:], image[:, :20], image[:, -20:]]
    assert all((edge == 1).all() for edge in border) and len(image) < 1.5 * image.shape[1]
    cut = [text for text in texts(explorer, tmp_path) if text.endswith("…")]
    assert {text[:2] for text in cut} >= {"A.", "Z.", "MM", "Go"}


@pytest.mark.parametrize("name", ["a.png", "a.PDF", "a.svg"])
def test_a_picture_is_reproducible_and_replaces_no_file_of_the_users(forced, tmp_path, name):
    explorer = Explorer([forced(YES)], {})
    path = explorer.save(tmp_path / name)
    assert path.read_bytes() == explorer.save(tmp_path / "again" / name).read_bytes()
    path.write_text("mine")
    with pytest.raises(cc.CotcurveError, match="has been edited"):
        explorer.save(path)
    assert path.read_text() == "mine"
