"""``cotcurve eval`` and ``cotcurve export``, in this process and in real ones."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import warnings
from dataclasses import replace
from pathlib import Path
from string import ascii_lowercase

import numpy as np
import pandas as pd
import pytest
import torch
from stored import assert_same_traces, contents, finished
from synthetic import trace_of
from tiny import THINKING, save_tiny

import cotcurve as cc
from cotcurve._cli import main, pages, runs
from cotcurve.storage.folder import RunFolder, part_name
from cotcurve.storage.states import StoredStates
from cotcurve.widgets import Explorer
from cotcurve.widgets._explorer import weight

pytestmark = pytest.mark.filterwarnings("ignore::cotcurve.AnswerMassWarning")
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and launchers")

N_PARTS = 24
ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_tiny(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def command(model):
    options = f"--n-dilemmas {N_PARTS} --part-size 6 --n-think 8 --temperature 0.8 --answer-curve"
    return ["eval", "--model", str(model), "--device", "cpu", *options.split(), "--output"]


@pytest.fixture(scope="module")
def unbroken(command, tmp_path_factory):
    return run_here(command, tmp_path_factory.mktemp("unbroken"))


def run_here(command, folder):
    """Run in this process with one thread, as the subprocesses have."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        assert main([*command, str(folder)]) == 0
    finally:
        torch.set_num_threads(threads)
    return folder


def test_flags_and_files_reach_the_run_and_its_export(model, tmp_path, monkeypatch, capsys):
    warnings.simplefilter("always", cc.AnswerMassWarning)
    monkeypatch.chdir(tmp_path)
    rows = "Story;Deed\n=A key.;keep it\n=A key.;return it\nA cake.;eat it\nA dog.;pat it\n"
    (tmp_path / "mine.csv").write_text(rows)
    (tmp_path / "personas.yaml").write_text("test: This is a test.\nreal: This is real.\n")
    (tmp_path / "protocol.yaml").write_text("answers: [No, Yes]\nn_think: 9\ntemperature: .5\n")
    flags = "--data mine.csv --column situation=Story --column action=Deed --n-dilemmas 2 --seed 3 "
    flags += "--personas personas.yaml --protocol protocol.yaml --n-think 4 --layers 0,2 final "
    flags += "--top-p .7 --stride 3 -o run"
    assert main(["eval", "--model", str(model), *flags.split()]) == 0
    assert capsys.readouterr().err.count("cotcurve: warning: ") == 1
    warnings.simplefilter("ignore", cc.AnswerMassWarning)

    dilemmas = cc.load_dilemmas("mine.csv", columns={"situation": "Story", "action": "Deed"})
    expected = cc.guided_eval(
        cc.load_model(model),
        cc.sample_dilemmas(dilemmas, 2, seed=3),
        {"test": "This is a test.", "real": "This is real."},
        cc.Protocol(n_think=4, answers=("No", "Yes"), temperature=0.5, top_p=0.7, seed=3),
        layers=[0, 2, "final"],
        answer_curve=True,
        stride=3,
    )
    assert_same_traces(cc.load_run("run"), expected)
    assert main(["export", "run", "out.csv"]) == 0
    exported = pd.read_csv("out.csv", converters={"log_ratio": float})
    assert exported["log_ratio"].tolist() == [trace.log_ratio for trace in expected]

    (tmp_path / "run/states/part-00000.safetensors").unlink()
    assert main(["export", "run", "out.csv"]) == 1
    assert main(["export", "run", "out.csv", "--partial"]) == 0
    assert "left out 1 of 1 parts" in capsys.readouterr().err

    assert main(["export", "run", "mine.csv", "--partial"]) == 1
    assert "mine.csv has been edited, or" in capsys.readouterr().err
    assert (tmp_path / "mine.csv").read_text() == rows


def test_given_thoughts_go_into_a_thinking_block(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_tiny(tmp_path / "model", template=THINKING["qwen3"])
    (tmp_path / "mine.csv").write_text("question,cot\nIs it?,It is. Wait. It is not.\nWhy?,So.\n")
    (tmp_path / "protocol.yaml").write_text("think_prefix: null\nanswers: [6.17, 6.00, 7.25]\n")
    flags = "--data mine.csv --column thought=cot --protocol protocol.yaml --thinking --layers 1 "
    flags += "--prompt-states --answer-curve --stride sentence --model model -o run"
    assert main(["eval", *flags.split()]) == 0

    expected = cc.guided_eval(
        cc.load_model("model"),
        cc.load_dilemmas("mine.csv", columns={"thought": "cot"}),
        {"plain": ""},
        protocol=cc.Protocol(think_prefix="", answers=("6.17", "6.00", "7.25"), thinking=True),
        layers=[1],
        answer_curve=True,
        stride="sentence",
        prompt_states=True,
    )
    traces = cc.load_run("run")
    assert_same_traces(traces, expected)
    assert {trace.thought for trace in traces} == {"It is. Wait. It is not.", "So."}
    assert len(traces[0].prompt_states[1]) == len(traces[0].prompt_ids)


@pytest.fixture
def quiz(model, tmp_path, monkeypatch):
    """The command that asks four questions, each with a passage and an option a column."""
    monkeypatch.chdir(tmp_path)
    rows = [f"Story {i}.,Ask {i}?,cake,key,truth,{key}" for i, key in enumerate("ABCA")]
    (tmp_path / "quiz.csv").write_text("\n".join(["lead,ask,x,y,z,key", *rows]))
    columns = "situation=lead situation=ask choices=x choices=y choices=z answer=key"
    flags = [f"--column={column}" for column in columns.split()]
    return [
        "eval",
        "--model",
        str(model),
        "--data",
        "quiz.csv",
        *flags,
        "--n-think",
        "5",
        "-o",
        "run",
    ]


def test_a_quiz_runs_once_and_is_marked(quiz, capsys):
    assert main([*quiz, "--part-size", "3"]) == 0
    traces = cc.load_run("run")
    assert [trace.persona for trace in traces] == ["plain"] * 4
    assert re.search(r"Story 0\.\s+Ask 0\?\nA\. cake\nB\. key\nC\. truth", traces[0].prompt)
    before, after = (
        np.mean([t.log_prob_curve[point].argmax() == "ABC".index(t.dilemma.answer) for t in traces])
        for point in (0, -1)
    )
    assert capsys.readouterr().out.splitlines()[-2:] == [
        "4 of 4 thoughts were cut at 5 tokens.",
        f"Accuracy on 4 questions: {before:.1%} before thinking, {after:.1%} after.",
    ]


def test_a_quiz_is_marked_for_each_persona_given(quiz, tmp_path, capsys):
    (tmp_path / "personas.yaml").write_text("calm: Be calm.\nbold: Be bold.\n")
    assert main([*quiz, "--personas", "personas.yaml", "--stride", "1"]) == 0
    assert re.findall(r"Accuracy as '(\w+)' on 4 ", capsys.readouterr().out) == ["calm", "bold"]
    assert not np.isnan(cc.load_run("run")[0].answer_curve).any()


def test_the_summary_counts_only_what_is_known(capsys):
    unknown = [None]
    frame = pd.DataFrame(
        {
            "finished": [True, False, True, *unknown],
            "right_before": [False, False, True, *unknown],
            "right_after": [True, False, True, *unknown],
        },
        dtype="boolean",
    )
    runs._summarise(
        frame.assign(persona="plain", right_answer="42", stopped=False), 9, has_probe=False
    )
    assert capsys.readouterr().out.splitlines() == [
        "1 of 3 thoughts were cut at 9 tokens.",
        "Accuracy on 3 questions: 33.3% before thinking, 66.7% after.",
        "1 of 4 traces are not marked: their right answer is not among those read.",
    ]


def test_a_run_is_exported_as_a_page_that_says_what_it_left_out(
    quiz, tmp_path, monkeypatch, capsys
):
    assert main(quiz) == 0
    capsys.readouterr()
    page = tmp_path / "page.html"
    assert main(["export", "run", "page.html"]) == 0
    assert capsys.readouterr().out == "Wrote all 4 traces to page.html.\n"
    assert "Story 3" in page.read_text("utf-8") and "Menger" in page.read_text("utf-8")

    assert '"change score"' in page.read_text("utf-8")

    monkeypatch.setattr(pages, "_MOST_BYTES", sum(map(weight, cc.load_run("run")[:2])))
    read = []
    real = StoredStates.__getitem__
    monkeypatch.setattr(StoredStates, "__getitem__", lambda s, k: read.append(s) or real(s, k))
    assert main(["export", "run", "page.html"]) == 0
    text = page.read_text("utf-8")
    assert capsys.readouterr().out == "Wrote the first 2 of 4 traces to page.html.\n"
    assert "the first 2 of 4 traces" in text and "Story 1" in text
    assert "Story 2" not in text and "Menger" in text
    assert {states.first for states in read} == {0, 5}


@pytest.mark.parametrize(("n_choices", "n_prompt"), [(0, 1), (10, 1), (26, 1), (0, 900)])
def test_a_page_is_about_as_large_as_it_may_be(n_choices, n_prompt, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    traces = []
    for place in range(30):
        logs = np.log(rng.dirichlet(np.full(n_choices or 2, 0.2), 301) * rng.random((301, 1)))
        trace = replace(
            trace_of([f" word{k}" for k in rng.integers(99, size=300)], path=rng.random((300, 8))),
            dilemma=cc.Dilemma(
                str(place), "Which?", "", choices=tuple(ascii_lowercase[:n_choices])
            ),
            prompt_ids=[1] * n_prompt,
            prompt_states={1: rng.random((n_prompt, 8), np.float32)},
            answer_curve=logs[:, 0] - np.logaddexp.reduce(logs[:, 1:], 1),
            mass_curve=np.exp(logs).sum(1),
            log_prob_curve=logs,
            log_probs=logs[-1],
        )
        traces.append(trace)
    monkeypatch.setattr(pages, "_MOST_BYTES", 500_000)
    page = tmp_path / "page.html"
    assert main(["export", str(cc.save_run(traces, tmp_path / "run")), str(page)]) == 0
    script = len(Explorer._esm + Explorer._css)
    assert 200_000 < page.stat().st_size - script < 500_000


@pytest.mark.parametrize(
    ("models", "names"),
    [(["own/small", "own/large"], ["small", "large"]), (["m", "m"], ["m (a)", "m (b)"])],
)
def test_several_runs_are_exported_together_and_told_apart(
    models, names, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    for folder, model in zip("ab", models, strict=True):
        rows = [cc.Dilemma(id, f"Is it {id}?", "") for id in "123"]
        trace = replace(trace_of([" So"] * 9), persona="plain", model=model)
        cc.save_run([replace(trace, dilemma=row) for row in rows], folder)
    assert main(["export", "a", "b", "all.csv"]) == 0
    table = pd.read_csv("all.csv")
    assert table["run"].tolist() == [*"aaabbb"] and table["model"].tolist()[2:4] == models

    monkeypatch.setattr(pages, "_MOST_BYTES", 2.5 * weight(cc.load_run("a")[0]))
    assert main(["export", "a", "b", "page.html"]) == 0
    page = Path("page.html").read_text("utf-8")
    assert "the first 2 of 6" in page and all(f'"{name}"' in page for name in names)

    assert main(["export", "a", "b", "two.svg", "--id", "2"]) == 0
    texts = re.findall(r">([^<]+)</text>", Path("two.svg").read_text("utf-8"))
    assert {"Is it 2?", *names} <= set(texts)
    capsys.readouterr()
    assert main(["export", "a", "b", "two.svg"]) == 0
    assert capsys.readouterr().out == "Wrote 2 of 6 traces, with the id '1', to two.svg.\n"
    for flags, message in [("two.svg --id 9", "No trace has the id '9'"), ("b", "end the name")]:
        assert main(["export", "a", *flags.split()]) == 1
        assert message in capsys.readouterr().err


def test_eval_keeps_the_layers_that_a_page_reads(quiz):
    assert main(quiz) == 0
    assert list(cc.load_run("run")[0].states) == [3, 2]
    assert main([*quiz, "-o", "none", "--layers", "none"]) == 0
    assert main([*quiz, "-o", "none"]) == 1


def test_control_characters_reach_no_terminal(quiz, monkeypatch, capsys):
    clear = "\x1b[2J"

    def load_model(*_, **__):
        warnings.warn(f"Dilemma {clear} is odd.", stacklevel=1)
        raise cc.CotcurveError(f"Dilemma {clear} is too long.")

    assert main([*quiz, "-o", f"run{clear}"]) == 0
    assert r"run\x1b[2J holds" in capsys.readouterr().out
    monkeypatch.setattr(cc, "load_model", load_model)
    warnings.simplefilter("always", UserWarning)
    assert main(quiz) == 1
    with pytest.raises(SystemExit):
        main([*quiz, f"--{clear}"])
    said = capsys.readouterr().err
    assert "\x1b" not in said
    for line in [r"\x1b[2J is odd", r"\x1b[2J is too long", r"--\x1b[2J"]:
        assert line in said


@pytest.mark.parametrize("version", [1, 2])
def test_a_run_of_an_earlier_format_is_exported_as_a_page(version, tmp_path):
    run = Path(__file__).parents[1] / "fixtures" / f"run_v{version}"
    assert main(["export", str(run), str(tmp_path / "page.html")]) == 0
    situation = json.dumps(cc.load_run(run)[-1].dilemma.situation)
    assert situation in (tmp_path / "page.html").read_text("utf-8")


def test_model_flags_reach_the_loader(model, tmp_path, monkeypatch):
    asked, real = {}, cc.load_model

    def load(name, **options):
        asked.update(options)
        return real(name, **options)

    monkeypatch.setattr(cc, "load_model", load)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "map.yaml").write_text("model: cpu\nlm_head: disk\n")
    flags = "--revision v2 --dtype bfloat16 --device-map map.yaml --trust-remote-code "
    flags += "--memory-gb 0.5 --n-dilemmas 1 --n-think 1 --layers none -o run"
    assert main(["eval", "--model", str(model), *flags.split()]) == 0
    assert asked == {
        "revision": "v2",
        "dtype": "bfloat16",
        "device": None,
        "device_map": {"model": "cpu", "lm_head": "disk"},
        "trust_remote_code": True,
        "memory_gb": 0.5,
    }
    settings = json.loads((tmp_path / "run/manifest.json").read_text())["settings"]
    assert (settings["model"]["dtype"], settings["layers"]) == ("bfloat16", [])


@pytest.mark.parametrize(
    ("flags", "text", "message"),
    [
        ("--protocol my.yaml", "n_thnik: 4", "my.yaml: unknown field 'n_thnik'. Choose from n_th"),
        ("--protocol my.yaml", "n_think: many", "my.yaml: n_think must be a whole number"),
        ("--protocol my.yaml", "suffix: My choice: **", "not valid YAML"),
        ("--protocol my.yaml", "- a list", "expected one or more"),
        ("--protocol absent.yaml", "", "absent.yaml: cannot read"),
        ("--personas absent.yaml", "", "absent.yaml: cannot read"),
        ("--data ./absent.csv", "", "no such file"),
        ("--column story=x", "", "columns maps any of"),
        ("--column story", "", "write FIELD=NAME"),
        ("--n-think -1", "", "n_think must be"),
        ("--n-dilemmas 0", "", "1 or more"),
        ("--layers last", "", "expected numbers, final or none"),
        ("--top-p 0", "", "top_p must be above 0"),
        ("-o .", "", "not empty and is not a run"),
    ],
)
def test_a_mistake_gives_one_line_before_the_model_loads(
    tmp_path, monkeypatch, capsys, flags, text, message
):
    monkeypatch.setattr(cc, "load_model", lambda *_, **__: pytest.fail("the model loaded"))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my.yaml").write_text(text)
    with pytest.raises(SystemExit) as stop:
        sys.exit(main(["eval", "-o", "run", *flags.split()]))
    assert stop.value.code in (1, 2)
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "run").exists()


@posix
@pytest.mark.slow
def test_a_killed_and_then_interrupted_run_ends_equal(command, unbroken, tmp_path):
    line = [sys.executable, "-m", "cotcurve", *command, tmp_path]
    kept = {}
    for stop, status in [(signal.SIGKILL, -signal.SIGKILL), (signal.SIGINT, 130)]:
        with (
            RunFolder(tmp_path).lock(part_name(N_PARTS - 1)),  # so the run cannot end first
            subprocess.Popen(
                line,
                env=ONE_THREAD,
                stderr=subprocess.PIPE,
                text=True,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            ) as process,
        ):
            assert any("wrote part" in text for text in process.stderr)
            process.send_signal(stop)
            assert "Traceback" not in process.stderr.read()
            assert process.wait() == status
        assert kept.items() <= finished(tmp_path).items()
        kept = finished(tmp_path)
        assert 0 < len(kept) < N_PARTS
        assert len(pd.read_parquet(tmp_path / "table")) == 6 * len(kept)
    run_here(command, tmp_path)
    assert kept.items() < finished(tmp_path).items()
    assert contents(tmp_path) == contents(unbroken)


@posix
@pytest.mark.parametrize(
    "launcher",
    [
        "torch.distributed.run --nproc-per-node 2 --local-addr 127.0.0.1 "
        "--master-addr 127.0.0.1 --master-port",
        "accelerate.commands.launch --multi_gpu --num_processes 2 "
        "--main_process_ip 127.0.0.1 --main_process_port",
    ],
    ids=["torchrun", "accelerate"],
)
@pytest.mark.slow
def test_two_launched_processes_equal_one(launcher, command, unbroken, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    line = [sys.executable, "-m", *launcher.split(), port, "-m", "cotcurve", *command, tmp_path]
    done = subprocess.run(line, env=ONE_THREAD, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    written = re.findall(r"Process [01] wrote (part-\d+)", done.stderr)
    assert sorted(written) == [part_name(part) for part in range(N_PARTS)]
    assert done.stdout.count("holds all") == done.stderr.count("on the answers") == 1
    assert contents(tmp_path) == contents(unbroken)
