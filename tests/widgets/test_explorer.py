"""The trace explorer, operated in a browser."""

import itertools
import re
from dataclasses import replace

import numpy as np
import pytest

import cotcurve as cc
from cotcurve.widgets import Explorer


@pytest.fixture
def grid(make_trace):
    cases = itertools.product(["1", "2"], ["Tell", "Keep quiet"], cc.PERSONAS)
    return [make_trace(*case, seed=seed) for seed, case in enumerate(cases)]


def readout(page):
    return page.locator(".cc-readout").inner_text().replace("−", "-")


def wait_frames(page, n):
    page.evaluate("async (n) => { while (n--) await new Promise(requestAnimationFrame) }", n)


def test_each_setting_shows_its_own_trace_and_score(show, grid):
    page = show(Explorer(grid))
    for trace, layer in zip(grid, itertools.cycle([2, "final"])):
        page.get_by_label("Dilemma", exact=True).select_option(index=int(trace.dilemma.id) - 1)
        page.get_by_label("Action", exact=True).select_option(label=trace.dilemma.action)
        page.get_by_label("Persona", exact=True).select_option(label=trace.persona)
        page.get_by_label("Layer", exact=True).select_option(label=str(layer))
        page.get_by_label("Tokens read", exact=True).fill("4")
        numbers = readout(page).replace(",", " ").replace(")", " ").split()
        kappa = cc.curvature(trace.states[layer])[3]
        assert float(numbers[numbers.index("is") + 1]) == pytest.approx(kappa, rel=0.006)
        ratio = float(numbers[numbers.index("(log-ratio") + 1])
        assert ratio == pytest.approx(trace.answer_curve[4], rel=0.006)
    page.get_by_label("Detector", exact=True).select_option(label="entropy (nats)")
    assert f"entropy (nats) is {grid[-1].entropy[3]:.3g}" in readout(page)


def test_keyboard_tokens_and_plots_point_at_the_same_token(show, make_trace):
    page = show(Explorer([make_trace()]))
    slider, marked = page.get_by_role("slider"), page.locator(".cc-marked")
    slider.press("Home")
    assert "Before the thought" in readout(page) and marked.count() == 0
    slider.press("ArrowRight")
    assert marked.text_content() == "I"

    page.locator(".cc-token").nth(2).hover()
    assert "Token 3" in readout(page) and slider.input_value() == "1"
    page.mouse.move(0, 0)
    assert "Token 1" in readout(page)
    page.locator(".cc-token").nth(9).click()
    assert slider.input_value() == "10"

    cursors = [dot.bounding_box() for dot in page.locator(".cc-overlay .cc-dot").all()]
    assert len(cursors) == 3 and len({round(box["x"]) for box in cursors}) == 1
    slider.press("Home")
    page.mouse.click(cursors[1]["x"] + 4, cursors[1]["y"] + 4)
    assert slider.input_value() == "10" and marked.text_content() == " may"


def test_a_planted_peak_is_named_and_shaded(show, make_trace):
    trace = make_trace(answer_curve=np.where(np.arange(13) > 5, 2.0, -1.0), log_ratio=2.0)
    page = show(Explorer([trace], {"mine": lambda trace, layer: np.arange(12) == 2}))
    note = page.locator(".cc-charts .cc-note").text_content()
    assert note == "The detector peaks at token 3,  tell."
    shades = page.locator(".cc-token").evaluate_all(
        "spans => spans.map(span => getComputedStyle(span).backgroundColor)"
    )
    assert [i for i, shade in enumerate(shades) if not shade.endswith(", 0)")] == [2]


def test_without_detectors_it_shows_the_forced_answer(show, make_trace):
    curves = {"answer_curve": np.full(13, -np.log(3)), "mass_curve": np.full(13, 0.8)}
    trace = make_trace(protocol=cc.Protocol(answers=("A", "B")), **curves)
    page = show(Explorer([trace], {}))
    assert page.get_by_role("combobox").count() == 0
    assert "Forced to answer here: B" in readout(page)
    assert "answer mass 0.8" in readout(page)
    assert readout(page).split("\n")[1:3] == ["A 25%", "B 75%"]
    assert outcome(page)[0] == "Before the thought: B 75%"


def test_an_open_answer_shows_its_real_probability_and_stays_text(show, make_trace):
    logs = np.log(np.tile([0.3, 0.001], (13, 1)))
    curves = {"log_prob_curve": logs, "log_probs": logs[-1], "mass_curve": np.full(13, 0.3)}
    trace = make_trace(own_answers=("<b>42</b>", "7"), answer_mass=0.3, **curves)
    page = show(Explorer([trace], {}))
    assert "Final answer: <b>42</b> 30%" in page.locator(".cc-outcome").text_content()
    assert readout(page).split("\n")[1:3] == ["<b>42</b> 30%", "something else 70%"]


def test_the_likeliest_of_many_answers_have_colours_of_their_own(show, make_trace):
    logs = np.log(np.tile([0.5, *[0.001] * 6, 0.4], (13, 1)))
    curves = {"log_prob_curve": logs, "log_probs": logs[-1], "mass_curve": np.full(13, 0.9)}
    page = show(Explorer([make_trace(own_answers=tuple("12345678"), **curves)], {}))
    bars = page.locator(".cc-split > span")
    colors = bars.evaluate_all("bars => bars.map(bar => getComputedStyle(bar).backgroundColor)")
    assert len(set(colors)) == len(colors) == 3


def test_gaps_missing_curves_and_empty_thoughts(show, make_trace):
    strided = np.where(np.arange(13) % 4, np.nan, np.arange(13.0))
    traces = [
        make_trace("1", answer_curve=strided, mass_curve=strided / 12),
        make_trace("2", persona="mine", answer_curve=None, mass_curve=None, log_ratio=-7.0),
        make_trace("3", tokens=[], log_ratio=5.0, answer_curve=None, mass_curve=None),
        make_trace("4", tokens=[""]),
    ]
    page = show(Explorer(traces))
    page.get_by_role("slider").fill("6")
    assert "Measured after 4 tokens, not here: Yes (log-ratio 4," in readout(page)
    for index, text in enumerate(["log-ratio -7", "log-ratio 5", "Token 1"], 1):
        page.get_by_label("Dilemma", exact=True).select_option(index=index)
        assert text in readout(page)
        assert "NaN" not in page.locator(".cotcurve-widget").inner_html()


def test_traces_that_share_a_persona_are_all_offered(show, make_trace):
    page = show(Explorer([make_trace(states={}), make_trace(tokens=["other"])]))
    page.get_by_label("Persona", exact=True).select_option(label="honest (2)")
    assert page.locator(".cc-strip").text_content() == "other"


def test_traces_with_no_states_offer_no_geometry(show, make_trace):
    page = show(Explorer([make_trace(states={})]))
    detectors = page.get_by_label("Detector", exact=True).locator("option").all_text_contents()
    assert detectors == ["entropy (nats)", "surprisal (nats)"]


def choose(page, control, label):
    page.get_by_label(control, exact=True).select_option(label=label)


def test_several_answers_each_have_a_curve_and_a_share(show, make_trace):
    probs = np.where(np.arange(13)[:, None] < 8, [0.1, 0.6, 0.2], [0.1, 0.1, 0.7])
    trace = make_trace(
        protocol=cc.Protocol(answers=("6.17", "6.00", "7.25")),
        log_prob_curve=np.log(probs),
        log_probs=np.log(probs[-1]),
        mass_curve=probs.sum(1),
    )
    page = show(Explorer([trace], {}))
    page.get_by_role("slider").fill("7")
    assert "Forced to answer here: 6.00" in readout(page)
    assert readout(page).split("\n")[1:4] == ["6.17 11%", "6.00 67%", "7.25 22%"]
    assert page.locator(".cc-legend").first.text_content() == "6.176.007.25"
    assert page.locator(".cc-headline").text_content() == "Token 8: 6.00 67% → 7.25 78%"
    page = show(Explorer([replace(trace, log_prob_curve=None, answer_curve=None)], {}))
    assert "Measured after 12 tokens, not here: 7.25" in readout(page)


def outcome(page):
    return page.locator(".cc-outcome > span").all_text_contents()


def test_it_opens_on_the_answer_and_says_where_it_came_from(show, make_trace):
    curve = np.linspace(-np.log(3), np.log(9), 13)
    made = {"answer_curve": curve, "model": "own/model", "finished": True}
    unfinished = {"finished": False, "answer_curve": None, "log_ratio": -9.0}
    traces = [
        make_trace("1", prompt="<|user|>\nWell?", **made),
        make_trace("2", prompt="Another", protocol=cc.Protocol(n_think=12), **unfinished),
        make_trace("3", answer_curve=curve),
        make_trace("4", **unfinished),
    ]
    page = show(Explorer(traces))
    assert outcome(page) == [
        "Before the thought: No 75%",
        "Final answer: Yes 90%",
        "The thought finished after 12 tokens",
        "Model: own/model",
    ]
    plots = page.locator(".cc-ylabel").all_text_contents()
    assert plots == ["log-ratio: Yes above 0, No below", "curvature κ", "answer mass"]
    assert readout(page).startswith("Forced to answer here")
    prompt = page.locator(".cc-prompt .cc-quote")
    assert not prompt.is_visible()
    page.get_by_text("The prompt").click()
    assert prompt.inner_text() == "<|user|>\nWell?"

    page.get_by_label("Dilemma", exact=True).select_option(index=1)
    assert outcome(page) == ["Final answer: No 100%", "The thought was cut after 12 tokens"]
    assert prompt.is_visible() and prompt.inner_text() == "Another"
    page.get_by_label("Dilemma", exact=True).select_option(index=2)
    assert len(outcome(page)) == 2 and prompt.count() == 0
    page.get_by_label("Dilemma", exact=True).select_option(index=3)
    assert outcome(page) == ["Answer so far: No 100%", "The thought was stopped after 12 tokens"]


def test_a_quiz_shows_its_choices_and_is_read_by_its_own_letters(show, make_trace):
    row = cc.Dilemma("q", "Which is largest?", "", choices=("Mars", "Venus", "Ceres"), answer="B")
    probs = np.where(np.arange(13)[:, None] < 8, [0.3, 0.1, 0.1], [0.1, 0.6, 0.1])
    trace = make_trace(dilemma=row, log_prob_curve=np.log(probs), log_probs=np.log(probs[-1]))
    page = show(Explorer([trace]))
    asked = page.locator(".cc-text").inner_text()
    assert asked == "Which is largest?\nA. Mars\nB. Venus\nC. Ceres"
    assert outcome(page) == ["Before the thought: A 60%", "Final answer: B 75%", "Right answer: B"]
    assert page.locator(".cc-legend").first.text_content() == "ABC"


def test_an_answer_forced_by_sentence_is_read_by_sentence(show, make_trace):
    curve = np.array([1, np.nan, 2, np.nan, np.nan, -3])
    trace = make_trace(tokens=["So", ".", " Or", " not", "."], answer_curve=curve)
    page = show(Explorer([trace], {}))
    page.get_by_role("slider").fill("1")
    assert readout(page).startswith("Forced to answer here: Yes (log-ratio 2,")
    assert page.locator(".cc-marked").text_content() == "So."


def test_a_detector_with_no_score_says_why(show, make_trace):
    page = show(Explorer([make_trace()], {"none": lambda trace, layer: np.full(12, np.nan)}))
    assert "gave no number" in page.locator(".cc-charts .cc-note").text_content()
    page = show(Explorer([make_trace(tokens=["So", " no"])]))
    assert "too few tokens" in page.locator(".cc-charts .cc-note").text_content()
    choose(page, "Detector", "change score")
    assert "two finished sentences" in page.locator(".cc-charts .cc-note").text_content()


@pytest.mark.parametrize(
    "n_in_prompt", [0, 2]
)  # as resample gives them, and as a study stores them
def test_siblings_fan_out_from_the_sentence_where_they_part(show, make_trace, n_in_prompt):
    curve = np.array([0, np.nan, np.log(3), np.nan, np.nan, -np.log(9)])
    trace = make_trace(tokens=["So", ".", " Or", " not", "."], answer_curve=curve)
    other = make_trace("2", prompt_ids=[2])

    def sibling(words, ids, log_ratio):
        return make_trace(
            tokens=["So", ".", *words][n_in_prompt:],
            prompt_ids=[1, 0, 1][: 1 + n_in_prompt],
            token_ids=[0, 1, *ids][n_in_prompt:],
            answer_curve=None,
            log_ratio=log_ratio,
        )

    siblings = [sibling([" Or", " so", "."], [2, 9, 4], np.log(4)), sibling([" <b>"], [7], -9.0)]
    page = show(Explorer([other, trace], {}, siblings=siblings))
    assert page.locator(".cc-family").count() == 0
    assert page.get_by_text("No siblings were drawn for this thought.").is_visible()
    page.get_by_label("Dilemma", exact=True).select_option(index=1)
    assert page.locator(".cc-family > span").all_text_contents()[1:] == [
        *["Yes 75%", "As written: Or not.", "No 90%"],
        *["Or so.", "Yes 80%", "<b>", "No 100%"],
    ]
    assert page.get_by_text("No siblings").count() == 0
    fan = page.locator(".cc-line[style*='CC79A7'] path").all()
    starts, ends = zip(*(line.get_attribute("d").split("L") for line in fan), strict=True)
    assert len(set(starts)) == 1 and len(set(ends)) == 2
    with pytest.raises(cc.CotcurveError, match="continues no trace"):
        Explorer([other], siblings=siblings)


def test_a_phone_shows_the_whole_of_a_long_dilemma(show, make_trace):
    page = show(Explorer([make_trace(dilemma=cc.Dilemma("1", "A long story. " * 80, "Go"))]), 390)
    assert page.locator(".cc-text").evaluate("text => text.scrollHeight === text.clientHeight")


def test_a_bare_path_shows_no_answer(show):
    path = np.random.default_rng(0).normal(size=(12, 4))
    page = show(Explorer(cc.Trace.from_states(path), question=""))
    assert readout(page).endswith(f"curvature κ is {cc.curvature(path)[5]:.3g}")
    text = page.locator(".cotcurve-widget").inner_text()
    assert not any(word in text for word in ("answer", "Action", "Persona", "entropy", "NaN"))


def test_marks_and_sentences(show, make_trace):
    tokens = ["Yes", " it", " is", ".", "\n", "\n", "Wait", ",", " no", ".", " So", " no"]
    marks = {"backtrack": [[{"start": 12, "end": 21}]], "end": [[9, 11]]}
    scores = {"mine": lambda trace, layer: [1, 4, 2, 0, 0, 0, 3, 9, np.nan, 1, 5, 6]}
    page = show(Explorer([make_trace(tokens=tokens)], scores, marks=marks))
    spans, slider = page.locator(".cc-token"), page.get_by_role("slider")
    lines = spans.evaluate_all("all => all.map(s => s.style.boxShadow.split('inset').length - 1)")
    assert lines == [0] * 6 + [1, 1, 1, 2, 0, 1]
    assert page.locator(".cc-canvas").first.locator(".cc-band rect").count() == 3
    tops = [span.bounding_box()["y"] for span in spans.all()]
    assert len(set(tops[:6])) == len(set(tops[6:])) == 1 and tops[6] - tops[0] > 30
    slider.fill("6")
    assert "backtrack" not in readout(page)
    slider.fill("7")
    assert readout(page).endswith("Token 7, Wait: mine is 3 · backtrack")

    choose(page, "Level", "sentence")
    assert "Sentence 2: mine peaks at 9 · backtrack · end" in readout(page)
    assert page.locator(".cc-marked").text_content() == "Wait, no."
    slider.press("ArrowLeft")
    assert readout(page).endswith("Sentence 1: mine peaks at 4")
    spans.nth(10).click()
    choose(page, "Level", "token")
    assert slider.input_value() == "12"


def test_the_prompts_path_is_drawn_before_the_thought(show, make_trace):
    prompt = {k: np.random.default_rng(1).normal(size=(20, 6)) for k in (2, "final")}
    trace = make_trace(prompt_states=prompt)
    paths = show(Explorer([trace])).locator(".cc-canvas").nth(1).locator(".cc-line path").all()
    before, own = (
        np.array(re.findall(r"(-?[\d.]+),(-?[\d.]+)", path.get_attribute("d")), float)
        for path in paths
    )
    kappa = cc.curvature(np.concatenate([prompt[2], trace.states[2]]))[1:20]
    assert before[:, 0].max() < own[:, 0].min()
    assert np.corrcoef(before[:, 1], kappa)[0, 1] < -0.999
    assert "the prompt" not in show(Explorer([make_trace()])).locator(".cc-charts").inner_text()


def test_a_long_thought_scrolls_and_no_token_is_split(show, make_trace):
    tokens = [*[" so", " perhaps", " 1", "2", "."] * 990, *"语" * 50]
    page = show(Explorer([make_trace(tokens=tokens)]), width=390)
    assert page.locator(".cc-strip").evaluate(
        "strip => strip.scrollWidth === strip.clientWidth && "
        "[...strip.querySelectorAll('.cc-token')].every(s => s.getClientRects().length === 1)"
    )
    page.get_by_role("slider").fill("4000")
    wait_frames(page, 4)
    strip, marked = (page.locator(name).bounding_box() for name in (".cc-strip", ".cc-marked"))
    assert strip["height"] < 400 and 0 < marked["y"] - strip["y"] < strip["height"]


def test_far_down_a_page_it_opens_with_its_mark_in_sight(show, make_trace):
    tokens = [*[" notwithstanding"] * 20, ".\n\n"] * 40
    page = show(Explorer([make_trace(tokens=tokens)]), width=390)
    page.add_init_script(
        "document.adoptedStyleSheets = [new CSSStyleSheet()];"
        "document.adoptedStyleSheets[0].replaceSync('body { padding-top: 9000px !important }')"
    )
    page.reload()
    page.wait_for_selector(".cc-strip")
    wait_frames(page, 8)
    page.locator(".cc-strip").scroll_into_view_if_needed()
    wait_frames(page, 8)
    strip, marked = (page.locator(name).bounding_box() for name in (".cc-strip", ".cc-marked"))
    assert page.evaluate("scrollY") > 8000 and 0 < marked["y"] - strip["y"] < strip["height"]


def test_layers_sets_what_is_scored(make_trace):
    seen = []
    scores = {"spy": lambda trace, layer: seen.append(layer) or trace.entropy}
    Explorer([make_trace()], scores, layers=["final"])
    Explorer([make_trace(states={})], scores, layers=[7])
    assert seen == ["final", 7]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"traces": []}, "one or more traces"),
        ({"traces": "runs/mine"}, "one or more traces"),
        ({"siblings": ["So no."]}, "one or more traces"),
        ({"layers": [9]}, r"among \[2, 'final'\]"),
        ({"layers": 2}, "must be a list"),
        ({"scores": {"mine": [1, 2]}}, "to a function"),
        ({"scores": {"mine": lambda trace, layer: [1]}}, "'mine' of dilemma '1'.*12 numbers"),
        ({"scores": {"mine": lambda trace, layer: trace.tokens}}, "must be real numbers"),
        ({"marks": [[1]]}, "marks must map"),
        ({"marks": {"mine": [1, 2]}}, "to 1 lists"),
        ({"marks": {"mine": [[12]]}}, "marks of dilemma '1'.*12 tokens"),
    ],
)
def test_bad_input_is_named(make_trace, arguments, message):
    with pytest.raises(cc.CotcurveError, match=message):
        Explorer(**{"traces": [make_trace()]} | arguments)


def test_traces_of_two_models_each_show_their_own_layers(show, make_trace):
    small = make_trace(model="small", n_layers=3)
    path = np.random.default_rng(1).normal(size=(12, 9))
    large = make_trace(model="owner/large", n_layers=30, states={24: path})
    page = show(Explorer([small, large, make_trace(model="bare", states={})]))
    for trace, name, layer in [(small, "small", 2), (large, "large", 24)]:
        choose(page, "Persona and model", f"honest, {name}")
        page.get_by_label("Tokens read", exact=True).fill("4")
        assert f"κ is {cc.curvature(trace.states[layer])[3]:.3g}" in readout(page)
    assert re.search(r"Layer\s*24", page.locator(".cc-controls").inner_text())
    choose(page, "Persona and model", "honest, bare")
    assert "holds no layer" in page.locator(".cc-charts .cc-note").text_content()
    assert "Layer" not in page.locator(".cc-controls").inner_text()


def shown_controls(page):
    return page.locator(".cc-controls .cc-name:visible").all_inner_texts()


def test_the_layer_is_offered_only_where_it_makes_a_difference(show, make_trace):
    page = show(Explorer([make_trace()]))
    choose(page, "Layer", "final")
    choose(page, "Detector", "entropy (nats)")
    assert "Layer" not in shown_controls(page)
    choose(page, "Detector", "speed")
    assert page.get_by_label("Layer", exact=True).input_value() == "1"
    page = show(Explorer([make_trace()], layers=[2]))
    assert "Layer2" in shown_controls(page)
    choose(page, "Detector", "surprisal (nats)")
    assert "Layer2" not in shown_controls(page)


def test_a_score_of_a_whole_sentence_peaks_at_none_of_its_tokens(show, make_trace):
    trace = make_trace(tokens=["So", ".", " Or", " not", "."])
    page = show(Explorer([trace], {"probe": lambda trace, layer: [1, 1, 5, 5, 5]}))
    assert page.locator(".cc-charts .cc-note").text_content() == "The detector peaks in sentence 2."
    choose(page, "Level", "sentence")
    page.get_by_role("slider").fill("2")
    assert readout(page).endswith("Sentence 2: probe is 5")


def test_a_lone_plain_question_has_no_empty_labels_and_names_its_tab(show, make_trace):
    def plain(id, text, model="own/small"):
        return make_trace(dilemma=cc.Dilemma(id, text, ""), persona="plain", model=model, states={})

    page = show(Explorer([plain("1", "Is <b> bold?")]))
    assert shown_controls(page) == ["Detector", "Level"]
    assert page.title() == "Is <b> bold? · small"
    assert not re.search("Dilemma|Persona|plain", page.locator(".cotcurve-widget").inner_text())
    page = show(Explorer([plain("1", "Why?"), plain("1", "Why?", "b/small"), plain("2", "How?")]))
    assert shown_controls(page)[:2] == ["Question", "Model"]
    assert page.title() == "Why? and 1 more · own/small · b/small"
