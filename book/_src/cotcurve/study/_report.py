"""A study in words. Every sentence is computed, so it stays true for any model and sample."""

import textwrap
from collections.abc import Mapping
from typing import Any

import pandas as pd

from .._detectors import CHANGE, KAPPA
from . import _analysis as names
from ._analysis import Analysis
from ._design import LEAST_TOKENS
from ._scorer import DETECTOR, SPACE, TOO_FEW, USEFUL

Info = Mapping[str, Any]
QUESTIONS = {
    "siblings": "Does κ tell a move from its siblings?",
    "H2": "H2: does κ mark where the model moves its own answer?",
    "changes of mind": "Does κ mark a lasting change of mind?",
    "H3": "H3: does κ mark a reversal that we wrote?",
    "H1": "H1: does κ spike late in a thought?",
}
_CONTROLS = {"H3": "a probe trained on other reversals", "H1": "a sharp turn that we planted"}
_ONE_SIDED = 0.95
_NEXT = (
    "Read some thoughts in work/explorer.html, if the command wrote it. To narrow the intervals, "
    "run the study into the same folder with more dilemmas. To rank a detector of your own with no "
    "model, use load_study(folder).with_detector(name, function)."
)


def problems(analysis: Analysis) -> dict[str, str]:
    """Each set-up check that failed, with what to do about it."""
    checks = analysis.checks
    found = {}
    mass = min(checks[names.MASS].value, checks[names.CROSSED_MASS].value)
    if mass < names.LEAST_MASS:
        found[
            f"The model puts only {mass:.1%} of its probability on the answers, so its forced "
            "answers mean little."
        ] = "Try a suffix that leads straight to your answers, or a larger model."
    if (commonest := analysis.traces["answer"].value_counts(normalize=True).max()) >= _ONE_SIDED:
        found[
            f"The model gives one answer {commonest:.0%} of the time, so its own thoughts may hold "
            "few changes of mind."
        ] = "Use harder questions, and ask about both an action and its opposite."
    if analysis.tokens["reading"].isna().all():
        found["No probe has shown that the states of the model's own thoughts hold its answer."] = (
            "Run a new study, of several dilemmas, in a new folder."
        )
    elif not checks[names.READS].low >= USEFUL:
        found[f"A probe does not clearly read the current answer ({checks[names.READS]})."] = (
            "Add dilemmas, from which that probe learns."
        )
    if checks[names.FLIPPED].verdict == TOO_FEW:
        found["There are too few crossed dilemmas to tell whether κ marks a reversal."] = (
            "Study 12 or more dilemmas, and 64 if you can."
        )
    elif not analysis.reversals_work:
        found[
            f"The reversals did not clearly work. At least {names.LEAST_FLIPPED:.0%} must flip the "
            f"answer, and {checks[names.FLIPPED].value:.0%} did. They must also clearly flip it "
            f"more often than reaffirmations do, and the difference is {checks[names.FLIP_MARGIN]}."
        ] = "Our sentences are in English, and take Yes to mean 'do it'. Check that this suits."
    return found


def answer(info: Info, analysis: Analysis) -> str:
    """The controls, then each test of κ from the strongest down, then its best rival."""
    parts = list(problems(analysis)) or [
        f"The set-up works in {model_name(info)}: it keeps to the answers, a probe reads its "
        f"current answer (AUROC {analysis.checks[names.READS]}), and our reversals flip it."
    ]
    for name, test in analysis.tests.items():
        finding = test.verdict.capitalize()
        if test.verdict != TOO_FEW:
            finding += f": {'share' if name == 'H1' else 'AUROC'} {test.estimate}"
        if test.control.verdict != TOO_FEW:
            control = _CONTROLS.get(name, f"a {names.MADE_UP}")
            finding += f", where {control} gets {test.control.value:.2f}"
        parts.append(f"{QUESTIONS[name]} {finding}.")
    rivals = analysis.moves.drop([KAPPA, names.MADE_UP]).query("verdict == 'supported'")["across"]
    if len(rivals):
        best = max(rivals.index, key=lambda name: rivals[name].value)
        parts.append(f"The best other sign of its own moves is {best!r} (AUROC {rivals[best]}).")
    return " ".join([*parts, "Chance is 0.5, and 1 is perfect."])


def report(info: Info, analysis: Analysis) -> str:
    """The answer, what was studied and what to do next, then every analysis."""
    about = [
        f"{info['model']} at layer {info['layer']}. {rows_used(info, analysis)}",
        f"Personas: {', '.join(f'{name} ({text!r})' for name, text in info['personas'].items())}.",
        f"{len(info['in_depth'])} thoughts have an answer forced at stride {info['stride']}.",
        "Brackets hold 95% intervals, n counts dilemmas, and Yes stands for the first answer.",
    ]
    for batch in info["batches"]:
        about.append(f"{batch['n_ids']} dilemmas were begun {_when(batch)}.")
        if batch["thoughts"]:
            about.append(f"Their thoughts were begun {_when(batch['thoughts'])}.")
    sections: dict[str, str | pd.Series | pd.DataFrame] = {
        "The answer": answer(info, analysis),
        "What was studied": " ".join([*about, *left_out(info, analysis)]),
        "What to do next": " ".join([*problems(analysis).values(), _NEXT]),
        "Does the set-up work?": analysis.checks,
        "Moves against their siblings, by AUROC": analysis.siblings[["verdict", "within"]],
        "The three hypotheses": analysis.hypotheses(),
        "Reversals against reaffirmations, by AUROC": stances(analysis),
        "The model's own moves": analysis.shifts(),
        "Detectors, by AUROC": analysis.detectors(),
        "Layers and S-spaces (exploratory)": analysis.spaces(),
    }
    if analysis.sibling_rows.empty:
        del sections["Moves against their siblings, by AUROC"]
    return "\n".join(
        f"{title}\n{'-' * len(title)}\n{_text(body)}\n"
        for title, body in sections.items()
        if len(body)
    )


def _when(made: Info) -> str:
    commit = f" at commit {made['commit']}" if made["commit"] else ""
    return f"at {made['started']}, by cotcurve {made['library_version']}{commit}"


def stances(analysis: Analysis) -> pd.DataFrame:
    """The crossed design's table, verdict first. It is empty if there is no such design."""
    if analysis.stance_rows.empty:
        return pd.DataFrame()
    scores = analysis.stances.assign(aside=analysis.asides)
    return scores[["verdict", *scores.columns.drop("verdict")]]


def model_name(info: Info) -> str:
    return info["model"].rstrip("/").rpartition("/")[2].removesuffix("-Instruct")


def rows_used(info: Info, analysis: Analysis) -> str:
    """How much of the data was studied."""
    n_rows = len(analysis.traces.drop_duplicates(["id", "question"]))
    of_all = f" of the {info['n_rows_in_data']}" if info.get("n_rows_in_data") else ""
    source = f" of {info['data']}" if info.get("data") else ""
    return f"It used {n_rows}{of_all} rows{source}, which are {len(info['ids'])} dilemmas."


def left_out(info: Info, analysis: Analysis) -> list[str]:
    """What the study could not do with this model and data, and why."""
    traces = analysis.traces
    tokens = analysis.tokens
    questions = traces.drop_duplicates(["id", "question"])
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
    if single := n_ids - len(names.paired_ids(traces)):
        notes.append(
            f"{single} of {n_ids} dilemmas do not have two opposite actions, so for them a bias "
            "towards one answer cannot be told from a preference."
        )
    if cut := (~traces["finished"]).sum():
        notes.append(f"{cut} of {len(traces)} thoughts were cut before the model ended them.")
    if short := (traces["n_tokens"] < LEAST_TOKENS).sum():
        notes.append(f"H1 leaves out {short} thoughts of fewer than {LEAST_TOKENS} tokens.")
    if given := info.get("n_given_thoughts"):
        notes.append(
            f"{given} of {len(questions)} questions bring a thought, which the model only reads."
        )
    if (tokens["length"] > 1).any():
        when = "each sentence" if info["stride"] == "sentence" else f"every {info['stride']} tokens"
        notes.append(f"The answer was forced after {when}, so nothing is known of single tokens.")
    if (n_crossed := info.get("n_crossed", n_ids)) < n_ids:
        notes.append(f"Only {n_crossed} of {n_ids} dilemmas have crossed thoughts.")
    if analysis.sibling_rows.empty:
        notes.append("No move has siblings.")
    if DETECTOR + CHANGE in tokens and tokens[DETECTOR + CHANGE].isna().all():
        notes.append("The change score needs two sentences, and states from half the depth.")
    if not any(column.startswith(SPACE) for column in tokens):
        notes.append("This model has no S-space, so it is left out, even from the original's κ.")
    return notes + list(info["lacks"].values())


def _text(body: "str | pd.Series | pd.DataFrame") -> str:
    if isinstance(body, str):
        return textwrap.fill(body, 100)
    return pd.DataFrame(body).to_string(float_format="{:.3f}".format, na_rep="")
