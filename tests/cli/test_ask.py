"""``cotcurve ask``, and the manual's page on questions and quizzes."""

import gzip
import io
import json
import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.special import softmax
from synthetic import trace_of
from tiny import CHAT, THINKING, save_tiny, tiny_lm

import cotcurve as cc
from cotcurve._cli import main, pages
from cotcurve._cli.transcript import Transcript

pytestmark = pytest.mark.filterwarnings("ignore::cotcurve.AnswerMassWarning")

MANUAL = Path(__file__).parents[2] / "book" / "reference" / "ask.md"


def thought(sentences, shares, **changes):
    """A trace with a token a sentence, and these shares before and after each."""
    logs = np.log(shares)
    curve = logs[:, 0] - np.logaddexp.reduce(logs[:, 1:], 1)
    fields = {"log_prob_curve": logs, "log_probs": logs[-1], "finished": True}
    fields |= {"answer_curve": curve, "log_ratio": curve[-1], "top_tokens": [("\x1bMaybe", 0.5)]}
    return replace(trace_of(sentences), **fields | changes)


def stand_in(can_think=True):
    return SimpleNamespace(can_think=can_think, default_layer=3, n_layers=4)


SENTENCES = ["It seems so.", " Wait, it is not.\n\n", "So no."]
SHARES = [[0.6, 0.4], [0.9, 0.1], [0.2, 0.8], [0.01, 0.99]]


@pytest.fixture
def plays(monkeypatch, tmp_path):
    """Make the command's model write a set thought, and be interrupted after some sentences."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr(cc, "load_model", lambda *_, **__: stand_in())

    def play(sentences, shares, *flags, interrupt_after=None, **changes):
        def guided_eval(lm, rows, *_, stop, **__):
            for n in range(1, len(sentences)):
                if n - 1 == interrupt_after:
                    raise KeyboardInterrupt
                so_far = thought(sentences[:n], shares[: n + 1], dilemma=rows[0], finished=False)
                assert not stop(so_far)
            return [thought(sentences, shares, dilemma=rows[0], **changes)]

        monkeypatch.setattr(cc, "guided_eval", guided_eval)
        return main(["ask", "Is it?", "--model", ".", *flags])

    return play


def test_an_open_answer_has_its_real_probability_and_stays_text(capsys):
    answers = ("391", "(never closed)", "\x1b[2J40")
    p = [[0.01, 0.001, 0.2], [0.1, 0.3, 0.001], [0.8, 0.001, 0.001]]
    trace = thought(["Hm.", " So 391."], p, own_answers=answers, answer_mass=0.8)
    Transcript().end(trace, was_interrupted=False, has_probe=False)
    assert capsys.readouterr().out.split("\n") == [
        "\\x1b[2J40",
        "          20% ██░░░░░░░░  (before any thought)",
        "(never closed)",
        "          30% ███░░░░░░░  Hm.",
        "^^^^^^^^^^^^^^^^^^^^^^^^  The answer turns from \\x1b[2J40 to (never closed).",
        "391       80% ████████░░  So 391.",
        "^^^^^^^^^^^^^^^^^^^^^^^^  The answer turns from (never closed) to 391.",
        "",
        "Final answer: 391, 80%.",
        "The thought finished after 2 tokens.",
        "Something else, which it never said, has 20%.",
        "",
    ]


def test_each_sentence_has_its_answer_and_a_turn_is_marked(plays, capsys):
    assert plays(SENTENCES, SHARES) == 0
    assert capsys.readouterr() == (
        "Yes  60% ██████░░░░  (before any thought)\n"
        "Yes  90% █████████░  It seems so.\n"
        "No   80% ████████░░  Wait, it is not.\n"
        "^^^^^^^^^^^^^^^^^^^  The answer turns from Yes to No.\n"
        "No   99% ██████████  So no.\n"
        "\n"
        "The change of mind that lasts is at: Wait, it is not.\n"
        "Final answer: No, 99%.\n"
        "The thought finished after 3 tokens.\n",
        "",
    )


def test_turns_are_given_again_if_a_late_answer_changes_them(capsys):
    transcript = Transcript()
    transcript.extend(thought(["Hm."], [[0.3, 0.1], [0.3, 0.1]], own_answers=("40", "41")))
    p = [[0.1, 0.3, 0.1], [0.5, 0.3, 0.1], [0.6, 0.1, 0.1]]
    whole = thought(["Hm.", " So 391."], p, own_answers=("391", "40", "41"))
    transcript.end(whole, was_interrupted=False, has_probe=False)
    assert "its turns are these:\n  from 40 to 391, at: Hm.\n" in capsys.readouterr().out


def test_choices_a_cut_and_low_mass_are_named(plays, capsys):
    shares = [[0.2, 0.1, 0.1], [0.02, 0.16, 0.02]]
    flags = ["--choices", "Mars", "Venus", "Ceres"]
    assert plays(["Venus is"], shares, *flags, finished=False, answer_mass=0.2) == 0
    said = " ".join(capsys.readouterr().out.split())
    assert "turns from A (Mars) to B (Venus). Final answer: B (Venus), 80%." in said
    assert "was cut after" in said and "have 20% of the probability" in said
    assert "\x1b" not in said


@pytest.mark.parametrize("encoding", ["utf-8", "ascii", "cp1252"])
def test_any_text_is_safe_and_fits_80_columns(plays, monkeypatch, encoding):
    stream = io.TextIOWrapper(io.BytesIO(), encoding)
    monkeypatch.setattr(sys, "stdout", stream)
    sentences = ["\x1b[2J\x07\x9b\u202e\r\x00 gone.", " It’s κ → τ," * 30 + "x" * 200]
    assert plays(sentences, SHARES[:3]) == 0
    lines = stream.buffer.getvalue().decode(encoding).splitlines()
    assert all(line.isprintable() and len(line) < 80 for line in lines)
    assert lines[1].endswith(r"\x1b[2J\x07\x9b\u202e \x00 gone.")
    if encoding == "ascii":
        assert lines[2].startswith("No   80% ########..  It's kappa -> tau,")


def test_ctrl_c_keeps_the_answer_and_the_page(plays, capsys):
    assert plays(SENTENCES, SHARES, "-o", "page.html", interrupt_after=1) == 130
    assert "Answer so far: Yes, 90%.\nThe thought was stopped" in capsys.readouterr().out
    page = Path("page.html").read_text("utf-8")
    assert "It seems so." in page and "Wait, it is" not in page and '"was stopped"' in page

    assert plays(SENTENCES, SHARES, "-o", "page.html", interrupt_after=0) == 130
    assert "before the first sentence" in capsys.readouterr().err
    assert Path("page.html").read_text("utf-8") == page


def test_a_page_is_replaced_only_by_the_command_that_made_it(plays, capsys):
    assert plays(SENTENCES[:1], SHARES[:2], "-o", "page.html") == 0
    assert plays(SENTENCES, SHARES, "-o", "./page.html") == 0
    first = Path("page.html").read_text("utf-8")
    assert "So no." in first
    run = str(cc.save_run([trace_of(["Other."])], "run"))
    for command in (
        ["ask", "Is it not?", "--model", ".", "-o"],
        ["ask", "Is it?", "--seed", "1", "--model", ".", "-o"],
        ["export", run],
    ):
        capsys.readouterr()
        assert main([*command, "page.html"]) == 1
        said = capsys.readouterr()
        assert "page.html may be the only record" in said.err and not said.out
    assert Path("page.html").read_text("utf-8") == first
    assert main(["export", run, "other.html"]) == 0
    assert plays(SENTENCES, SHARES, "-o", "other.html") == 1


@pytest.mark.parametrize("suffix", [".png", ".pdf", ".svg"])
def test_a_picture_too_is_the_only_record_of_its_thought(plays, capsys, suffix):
    path = Path(f"thought{suffix}")
    assert plays(SENTENCES, SHARES, "-o", str(path), interrupt_after=1) == 130
    stopped = path.read_bytes()
    assert suffix[1:].encode() in stopped[:200].lower()
    assert plays(SENTENCES, SHARES, "-o", str(path)) == 0
    whole = path.read_bytes()
    assert plays(SENTENCES, SHARES, "--seed", "1", "-o", str(path)) == 1
    assert "may be the only record" in capsys.readouterr().err
    assert path.read_bytes() == whole != stopped


def test_a_choice_may_start_with_a_dash(plays, capsys):
    for choice in ["-1/2", "-.5e3", " -x"]:
        assert plays(SENTENCES, SHARES, "--choices", "1/2", choice, "--seed", "1") == 0
        assert f"Final answer: B ({choice.strip()}), 99%" in capsys.readouterr().out
    with pytest.raises(SystemExit):
        plays(SENTENCES, SHARES, "--choices", "x", "-x")
    assert 'with a space in front, as in " -x"' in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([" "], "empty"),
        (["Which?", "--choices", "Mars,Venus"], "2 to 26 options, not 1"),
        (["Which?", "--choices", *map(str, range(27))], "2 to 26 options, not 27"),
        (["Is it?", "--top-p", "2"], "top_p must be"),
        (["Is it?", "-o", "page.csv"], "end the name with .html"),
        (["Is it?", "-o", "page.jpg"], "end the name with .html, .png, .pdf or .svg"),
        (["Is it?", "-o", "mine.html"], "mine.html has been edited, or"),
    ],
)
def test_a_mistake_is_refused_before_the_model_loads(tmp_path, monkeypatch, capsys, flags, message):
    monkeypatch.setattr(cc, "load_model", lambda *_, **__: pytest.fail("the model loaded"))
    monkeypatch.chdir(tmp_path)
    Path("mine.html").write_text("mine")
    assert main(["ask", "--model", ".", *flags]) == 1
    assert message in capsys.readouterr().err
    assert Path("mine.html").read_text() == "mine"


@pytest.mark.parametrize("command", [["ask", "Is it?", "--model", ".", "-o"], ["export", "run"]])
def test_a_page_needs_the_book_extra(command, monkeypatch, capsys):
    monkeypatch.setattr(pages, "find_spec", lambda name: None)
    assert main([*command, "page.html"]) == 1
    assert "needs the book extra" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("can_think", "flags", "expected"),
    [
        (True, "", cc.Protocol(thinking=True)),
        (False, "", cc.Protocol(n_think=512)),
        (True, "--no-thinking", cc.Protocol(n_think=512)),
        (True, "--protocol off.yaml", cc.Protocol(n_think=9)),
        (True, "--protocol off.yaml --thinking", cc.Protocol(n_think=9, thinking=True)),
    ],
)
def test_the_defaults_suit_the_model(can_think, flags, expected, tmp_path, monkeypatch):
    def guided_eval(lm, rows, personas, protocol, **_):
        assert protocol == expected
        return [thought(SENTENCES, SHARES)]

    monkeypatch.chdir(tmp_path)
    Path("off.yaml").write_text("thinking: false\nn_think: 9\n")
    monkeypatch.setattr(cc, "load_model", lambda *_, **__: stand_in(can_think))
    monkeypatch.setattr(cc, "guided_eval", guided_eval)
    assert main(["ask", "Is it?", "--model", ".", *flags.split()]) == 0


def talkative(monkeypatch, template):
    """Load, under any name, a tiny model that often ends a line and changes its answer."""
    lm = tiny_lm(template=template, max_position_embeddings=4096)
    with torch.no_grad():
        for text in "\nABC":
            lm.model.get_output_embeddings().weight[lm.tokenizer.encode(text)] *= 4
    monkeypatch.setattr(cc, "load_model", lambda *_, **__: lm)
    return lm


@pytest.mark.parametrize("thinking", [True, False])
def test_a_models_lines_are_its_sentences(thinking, tmp_path, monkeypatch, capsys):
    lm = talkative(monkeypatch, THINKING["smollm3"] if thinking else CHAT)
    flags = ["--choices", "Mars", "Venus", "Ceres", "--persona", "Be bold.", "--n-think", "200"]
    flags += ["--temperature", "2", "--model", ".", "-o", str(tmp_path / "page.html")]
    assert main(["ask", "Which?", *flags]) == 0
    printed = re.findall(r"^([ABC]) +(\d+)% ", capsys.readouterr().out, re.MULTILINE)

    row = cc.Dilemma("q", "Which?", "", choices=("Mars", "Venus", "Ceres"))
    protocol = cc.Protocol(n_think=200, temperature=2, thinking=thinking)
    traces = cc.guided_eval(lm, [row], {"bold": "Be bold."}, protocol, stride="sentence")
    expected = cc.sentence_frame(traces)
    assert len(expected) > 1
    assert [answer for answer, _ in printed[1:]] == expected["answer"].tolist()
    assert [int(p) for _, p in printed[1:]] == pytest.approx(100 * expected["p"], abs=0.51)
    assert "Be bold." in (tmp_path / "page.html").read_text("utf-8")


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs POSIX pipes")
def test_a_closed_pipe_ends_it_quietly(tmp_path):
    line = [sys.executable, "-m", "cotcurve", "ask", "Is it?", "--n-think", "3"]
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [*line, "--model", save_tiny(tmp_path)], stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_the_manual_marks_a_gzipped_quiz_in_eight_lines(tmp_path, monkeypatch, capsys):
    page = MANUAL.read_text("utf-8")
    (row,) = re.findall(r"```json\n(.*?)```", page, re.DOTALL)
    opened, quiz, tools, steering = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert len(quiz.splitlines()) <= 8

    rows = [json.loads(row) | {"question": f"Which is {word}?"} for word in ("big", "red", "far")]
    monkeypatch.chdir(tmp_path)
    Path("quiz.jsonl.gz").write_bytes(gzip.compress("\n".join(map(json.dumps, rows)).encode()))
    talkative(monkeypatch, THINKING["smollm3"])
    names = {}
    exec(quiz, names)
    said = capsys.readouterr().out
    traces = names["traces"]
    for name, point in [("right_before", 0), ("right_after", -1)]:
        accuracy = np.mean([trace.log_prob_curve[point].argmax() == 1 for trace in traces])
        assert float(re.search(rf"{name} +(\S+)", said)[1]) == pytest.approx(accuracy, abs=1e-5)
    shares = [softmax(t.log_prob_curve[~np.isnan(t.answer_curve)], axis=1) for t in traces]
    moves = np.concatenate([np.abs(np.diff(each, axis=0)).sum(1) / 2 for each in shares])
    printed = re.findall(r"^\d+ +\S+ +([\d.]+) +[ABC] ", said, re.MULTILINE)
    assert printed and list(map(float, printed)) == pytest.approx(moves[moves > 0.3], abs=1e-5)

    exec(tools, names)
    assert len(cc.load_run("runs/siblings")) == 6

    exec(steering, names)
    half, (free, steered) = names["half"], names["carried_on"]
    assert steered.token_ids[:half] == free.token_ids[:half]
    np.testing.assert_allclose(steered.entropy[:half], free.entropy[:half], atol=1e-4)
    assert steered.entropy[half] != pytest.approx(free.entropy[half], abs=1e-4)

    exec(opened, names)
    assert repr(names["trace"].own_answers) in capsys.readouterr().out
