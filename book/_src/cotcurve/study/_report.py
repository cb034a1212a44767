"""A study in words. Every sentence is computed, so it stays true for any model and sample."""

import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from cotcurve import Estimate, Probe
from cotcurve.traces import rounded

from ._analysis import LATE, LEAST_MASS, Analysis, Test, paired_ids
from ._comparison import MADE_UP
from ._design import LEAST_TOKENS
from ._detectors import CHANGE, KAPPA
from ._probing import PROBE
from ._scorer import TOO_FEW, USEFUL

Info = Mapping[str, Any]
_QUESTIONS = {
    "changes of mind": "Does κ mark a lasting change of mind?",
    "moves": "Does κ mark where the model moves its answer?",
    "siblings": "Does κ tell a move from its siblings?",
    LATE: "Does κ peak late in a thought?",
}
_EVENTS = {"siblings": "siblings that moved", LATE: "thoughts"}
_FINDINGS = {
    "supported": "κ spikes at {}",
    "reversed": "κ does not spike at {}, but dips",
    "ruled out": "κ does not mark {}",
    "inconclusive": "it is open whether κ marks {}",
}
_ONE_SIDED = 0.95
_AUROC_BOUNDS = (1 - USEFUL, USEFUL)
_NEXT = (
    "Read some thoughts in work/explorer.html, if the command wrote it. To narrow the intervals, "
    "study other dilemmas in a folder beside this one, and open their parent with load_study. To "
    "rank a detector of your own with no model, use load_study(folder).with_detector(name, "
    "function)."
)


def answer(info: Info, analysis: Analysis, probe: Probe | None) -> str:
    """Three sentences: on κ, on its rivals and on stopping. Then a paragraph a test."""
    lead = [_of_kappa(info, analysis), _of_rivals(analysis), _of_stopping(info, probe)]
    tests = [_of_test(name, test) for name, test in analysis.tests.items()]
    return "\n\n".join([" ".join(lead), *tests, *_problems(analysis)])


def _of_kappa(info: Info, analysis: Analysis) -> str:
    """It rests on changes of mind if they settle the question, and otherwise on all moves."""
    model = model_name(info)
    if analysis.format_fault:
        return f"{model} {analysis.format_fault}, so its forced answers cannot test κ."
    is_settled = analysis.tests["changes of mind"].verdict in ("supported", "reversed", "ruled out")
    name = "changes of mind" if is_settled else "moves"
    test = analysis.tests[name]
    if test.verdict not in _FINDINGS:
        return f"{model} moved its answer {test.events} times, which is too few to test κ."
    finding = _FINDINGS[test.verdict].format("a change of mind" if is_settled else "a move")
    return (
        f"In {model}, {finding}: over {test.compared} {name} its AUROC is "
        f"{_interval(test.estimate, *_AUROC_BOUNDS)}, where chance is 0.5 and 1 is perfect."
    )


def _of_rivals(analysis: Analysis) -> str:
    moves = analysis.results["moves"].drop([KAPPA, MADE_UP])
    rivals = moves.query("verdict == 'supported'")["across"]
    if rivals.empty:
        return "No other detector was shown to mark a move."
    best = max(rivals.index, key=lambda name: rivals[name].value)
    named = "a probe, on questions that it has not seen" if best == PROBE else repr(best)
    return (
        f"The best other sign of a move is {named}, with an AUROC of "
        f"{_interval(rivals[best], *_AUROC_BOUNDS)} over {analysis.tests['moves'].compared} moves."
    )


def _of_stopping(info: Info, probe: Probe | None) -> str:
    if info["stride"] != "sentence":
        return "Stopping early was not tried, since it needs an answer forced at each sentence."
    if probe is None:
        return "Stopping early was not tried, since it needs the states of two or more questions."
    if probe.threshold == np.inf:
        return (
            f"From {probe.n_questions} questions the probe cannot promise to save tokens and leave "
            f"{probe.keep:.0%} of answers unchanged, so it stops no thought."
        )
    ours, budget = probe.report.loc["probe"], probe.report.loc["fixed budget"]
    kept, kept_by_budget = (
        rounded(rule["unchanged"].value, probe.keep, digits=1, percent=True)
        for rule in (ours, budget)
    )
    return (
        f"Stopping by the probe saves {ours['saved'].value:.0%} of the tokens on "
        f"{probe.n_questions} questions and leaves {kept} of answers unchanged, where a fixed "
        f"budget saves {budget['saved'].value:.0%} and leaves {kept_by_budget}."
    )


def _of_test(name: str, test: Test) -> str:
    finding = test.verdict.capitalize()
    if test.verdict != TOO_FEW:
        measure = "the share that do is" if name == LATE else "its AUROC is"
        control = "a sharp bend that we planted" if name == LATE else f"a {MADE_UP}"
        finding += (
            f": {measure} {_interval(test.estimate, *_AUROC_BOUNDS)}, where {control} gets "
            f"{rounded(test.control.value, USEFUL)}"
        )
    counts = f"It compared {test.compared} of {test.events} {_EVENTS.get(name, name)}"
    if test.widened and test.compared:
        counts += ", in wider bands since they are few"
    if test.compared:
        matches = "" if name == LATE else " and their matches"
        counts += f". Those{matches} come from {_counted(test.estimate)}"
    return f"{_QUESTIONS[name]} {finding}. {counts}. {test.reason}"


def _interval(effect: Estimate, *thresholds: float) -> str:
    value, low, high = (rounded(x, *thresholds) for x in (effect.value, effect.low, effect.high))
    return value if np.isnan(effect.low) else f"{value} [{low}, {high}]"


def _counted(effect: Estimate) -> str:
    return f"{effect.n} dilemma{'s' * (effect.n != 1)}"


def _in_words(table: pd.Series | pd.DataFrame, *thresholds: float) -> pd.DataFrame:
    """The table, with each estimate as text that says what it counts."""

    def cell(effect: object) -> object:
        if not isinstance(effect, Estimate):
            return effect
        if np.isnan(effect.value):
            return f"{TOO_FEW}, from {_counted(effect)}" if effect.n else "no data"
        return f"{_interval(effect, *thresholds)} from {_counted(effect)}"

    return pd.DataFrame(table).map(cell)


def _problems(analysis: Analysis) -> list[str]:
    """Each set-up check that failed, with what to do about it."""
    found = []
    if analysis.format_fault:
        found.append("Try a suffix that leads straight to your answers, or a larger model.")
    if (commonest := analysis.closed["answer"].value_counts(normalize=True).max()) >= _ONE_SIDED:
        found.append(
            f"The model gives one answer {commonest:.0%} of the time, so its thoughts may hold few "
            "changes of mind. Use harder questions, and ask about both an action and its opposite."
        )
    return found


def report(info: Info, analysis: Analysis, probe: Probe | None) -> str:
    """The answer, what was studied and what to do next, then every analysis."""
    about = [
        f"{info['model']} at layer {info['layer']}. {rows_used(info, analysis)}",
        f"Personas: {', '.join(f'{name} ({text!r})' for name, text in info['personas'].items())}.",
        f"{len(info['in_depth'])} thoughts have an answer forced at stride {info['stride']}.",
        "Brackets hold 95% intervals over dilemmas, and Yes stands for the first answer.",
    ]
    for batch in info["batches"]:
        about.append(f"{batch['n_ids']} dilemmas were begun {_when(batch)}.")
        if batch["thoughts"]:
            about.append(f"Their thoughts were begun {_when(batch['thoughts'])}.")
    sections: dict[str, str | pd.DataFrame] = {
        "The answer": answer(info, analysis, probe),
        "What was studied": " ".join([*about, *left_out(info, analysis)]),
        "What to do next": _NEXT,
        "Does the set-up work?": _in_words(analysis.checks, LEAST_MASS),
        "The tests of κ": _in_words(analysis.hypotheses().drop(columns="reason"), *_AUROC_BOUNDS),
        "Detectors, by AUROC": _in_words(analysis.detectors(), *_AUROC_BOUNDS),
        "The probe": str(probe or ""),
        "Stopping early, on questions that each rule has not seen": (
            _in_words(probe.report, probe.keep) if probe else ""
        ),
        "The model's own moves": _in_words(analysis.shifts(), *_AUROC_BOUNDS),
        "Layers and S-spaces (exploratory)": _in_words(analysis.spaces(), *_AUROC_BOUNDS),
    }
    return "\n".join(
        f"{title}\n{'-' * len(title)}\n{_text(body)}\n"
        for title, body in sections.items()
        if len(body)
    )


def _when(made: Info) -> str:
    commit = f" at commit {made['commit']}" if made["commit"] else ""
    return f"at {made['started']}, by cotcurve {made['library_version']}{commit}"


def model_name(info: Info) -> str:
    return info["model"].rstrip("/").rpartition("/")[2].removesuffix("-Instruct")


def rows_used(info: Info, analysis: Analysis) -> str:
    """How much of the data was studied."""
    n_rows = len(analysis.thoughts.drop_duplicates(["id", "question"]))
    of_all = f" of the {info['n_rows_in_data']}" if info.get("n_rows_in_data") else ""
    source = f" of {info['data']}" if info.get("data") else ""
    return f"It used {n_rows}{of_all} rows{source}, which are {len(info['ids'])} dilemmas."


def left_out(info: Info, analysis: Analysis) -> list[str]:
    """What the study could not do with this model and data, and why."""
    thoughts = analysis.thoughts
    questions = thoughts.drop_duplicates(["id", "question"])
    n_ids = len(info["ids"])
    notes = []
    if (n_in_data := info.get("n_in_data") or 0) > n_ids:
        notes.append(f"Only {n_ids} of the data's {n_in_data} dilemmas were drawn.")
    if unused := info["unused_personas"]:
        notes.append(f"Only the first two personas are contrasted, so not {', '.join(unused)}.")
    if len(info["personas"]) > 1 and (unlabelled := questions["label"].isna().sum()):
        notes.append(
            f"{unlabelled} of {len(questions)} questions have no label, so the persona effect "
            "towards the label leaves them out."
        )
    if single := n_ids - len(paired_ids(thoughts)):
        notes.append(
            f"{single} of {n_ids} dilemmas do not have two opposite actions, so for them a bias "
            "towards one answer cannot be told from a preference."
        )
    if cut := (~thoughts["finished"]).sum():
        notes.append(f"{cut} of {len(thoughts)} thoughts were cut before the model ended them.")
    if short := (thoughts["n_tokens"] < LEAST_TOKENS).sum():
        notes.append(f"The late peak leaves out {short} thoughts of under {LEAST_TOKENS} tokens.")
    if given := info.get("n_given_thoughts"):
        notes.append(
            f"{given} of {len(questions)} questions bring a thought, which the model only reads."
        )
    if (analysis.own["length"] > 1).any():
        when = "each sentence" if info["stride"] == "sentence" else f"every {info['stride']} tokens"
        notes.append(f"The answer was forced after {when}, so nothing is known of single tokens.")
    if analysis.siblings.empty:
        notes.append("No move has siblings.")
    if CHANGE in analysis.scores and analysis.scores[CHANGE].isna().all():
        notes.append("The change score needs two sentences, and states from half the depth.")
    if not info["spaces"]:
        notes.append("This model has no S-space, so it is left out, even from the original's κ.")
    return notes + list(info["lacks"].values())


def _text(body: str | pd.DataFrame) -> str:
    if isinstance(body, str):
        return "\n\n".join(textwrap.fill(paragraph, 100) for paragraph in body.split("\n\n"))
    return body.to_string(float_format="{:.3f}".format, na_rep="")
