"""The subcommands ``eval`` and ``export``."""

import argparse
import shlex
from dataclasses import replace
from itertools import chain, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cotcurve as cc

from ..plumbing.errors import CotcurveError
from ..plumbing.ours import check_output
from . import options, pages
from .terminal import say

if TYPE_CHECKING:
    import pandas as pd

_EXPORTS = ".csv, .html, .png, .pdf or .svg"


def add_commands(subparsers: "argparse._SubParsersAction[Any]") -> None:
    """Add the subcommands for runs on disk to the parser."""
    evaluate = subparsers.add_parser(
        "eval",
        help="run the guided eval into a folder",
        description="Ask each dilemma under each persona, and store the traces as a run. A file of "
        "plain questions or quizzes is asked once, unless personas are given. The same command "
        "resumes a run. Under torchrun or accelerate launch, the processes share the work.",
    )
    options.add_options(evaluate)
    add = evaluate.add_argument_group("what is stored").add_argument
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="the run's folder")
    add(
        "--layers",
        type=_layers,
        nargs="+",
        metavar="LAYER",
        help="where to keep states: numbers, final, or none (default: 80%% and 50%% of the "
        "depth, for κ and the change score)",
    )
    add("--answer-curve", action="store_true", help="also force the answer after every token")
    add(
        "--stride",
        type=options.stride,
        metavar="N",
        help="force the answer every N tokens, or each sentence; implies --answer-curve",
    )
    add("--prompt-states", action="store_true", help="also keep the states of the prompt")
    add(
        "--part-size",
        type=options.positive,
        metavar="N",
        help="the most traces in a part (default: 192, or fewer if their states could pass 1 GB)",
    )
    evaluate.add_argument(
        "--stop",
        type=Path,
        metavar="FILE",
        help="end each thought once this probe finds its answer settled; a study writes one",
    )
    evaluate.set_defaults(func=_eval)

    export = subparsers.add_parser(
        "export",
        help="write runs as CSV, a page to explore or a picture",
        description="Write one row for each trace of one or more runs, as CSV that is safe to open "
        "in a spreadsheet. Or save the explorer as one web page, or up to three thoughts on the "
        "first question as a picture. No model is needed.",
    )
    export.add_argument("runs", type=Path, nargs="+", metavar="DIR", help="each run's folder")
    export.add_argument("output", type=Path, metavar="FILE", help=f"a {_EXPORTS} file")
    export.add_argument("--id", help="take only the question or dilemma with this id")
    export.add_argument(
        "--partial", action="store_true", help="leave out damaged and unfinished parts"
    )
    export.set_defaults(func=_export)


def _eval(arguments: argparse.Namespace) -> None:
    from ..engine.thinker import ENDS_ONLY
    from ..storage.folder import RunFolder
    from ..storage.resume import rank_and_world

    rank, _ = rank_and_world()
    RunFolder(arguments.output).check_usable()
    with options.plain_messages():
        protocol = options.protocol_from(arguments)
        personas = cc.load_personas(arguments.personas)
        dilemmas = options.dilemmas_from(arguments)
        if not arguments.personas and not any(dilemma.action for dilemma in dilemmas):
            personas = {"plain": ""}
        stride = arguments.stride or (1 if arguments.answer_curve else None)
        if stride is None and any(dilemma.answer for dilemma in dilemmas):
            stride = ENDS_ONLY
        probe = cc.Probe.load(arguments.stop) if arguments.stop else None
        lm = options.model_from(arguments)
        folder = cc.eval_to_disk(
            lm,
            dilemmas,
            personas,
            protocol,
            arguments.output,
            layers=[*chain(*arguments.layers)] if arguments.layers else pages.layers_read(lm),
            answer_curve=stride is not None,
            stride=stride or 1,
            prompt_states=arguments.prompt_states,
            part_size=arguments.part_size,
            stop=probe,
        )
    if rank == 0:
        say(f"{folder} holds all {len(dilemmas) * len(personas)} traces. To read them:")
        for name in ("results.csv", "page.html"):
            say(f"  cotcurve export {shlex.quote(str(folder))} {name}")
        _summarise(_outcomes(folder), protocol.n_think, has_probe=probe is not None)


def _outcomes(folder: Path) -> "pd.DataFrame":
    """What the summary needs of each trace, read a part at a time so that memory stays flat."""
    import pandas as pd

    from ..storage.folder import RunFolder
    from ..storage.format import read_part
    from ..traces.stopping import was_stopped

    run = RunFolder(folder)
    manifest = run.read_manifest()
    columns = ["persona", "finished", "right_answer", "right_before", "right_after"]
    frames = []
    for part in range(manifest["n_parts"]):
        traces = read_part(run, manifest, part).values()
        frames.append(cc.to_frame(traces)[columns].assign(stopped=list(map(was_stopped, traces))))
    return pd.concat(frames)


def _summarise(frame: "pd.DataFrame", n_think: int, *, has_probe: bool) -> None:
    """Say how many thoughts were stopped or cut, and how often each persona is right."""
    n_stopped = frame["stopped"].sum()
    if has_probe:
        say(f"The probe stopped {n_stopped} of {len(frame)} thoughts.")
    finished = frame["finished"].dropna()
    if len(finished):
        n_cut = (~finished).sum() - n_stopped
        say(f"{n_cut} of {len(finished)} thoughts were cut at {n_think:,} tokens.")
    for persona, rows in frame.dropna(subset="right_after").groupby("persona", sort=False):
        who = f" as {persona!r}" if frame["persona"].nunique() > 1 else ""
        say(
            f"Accuracy{who} on {len(rows)} questions: {rows['right_before'].mean():.1%} before "
            f"thinking, {rows['right_after'].mean():.1%} after."
        )
    if n_unread := (frame["right_answer"].notna() & frame["right_after"].isna()).sum():
        say(
            f"{n_unread} of {len(frame)} traces are not marked: their right answer is not among "
            "those read."
        )


def _export(arguments: argparse.Namespace) -> None:
    output = arguments.output
    if output.suffix.lower() in pages.SUFFIXES:
        pages.check(output)
        with options.plain_messages():
            # A page or picture takes the first traces, so the runs take turns.
            in_turn = chain(*zip_longest(*_told_apart(_open_runs(arguments))))
            if not (traces := [trace for trace in in_turn if trace]):
                raise CotcurveError("No part is finished and sound, so there is nothing to show.")
            shown = pages.save(traces, output)
    elif output.suffix.lower() == ".csv":
        check_output(output)
        with options.plain_messages():
            runs = _open_runs(arguments)
        frame = cc.to_frame(chain(*runs.values()))
        if len(runs) > 1:
            frame["run"] = [name for name, traces in runs.items() for _ in traces]
        cc.export_csv(frame, output)
        shown = f"{len(frame)} rows"
    else:
        raise CotcurveError(f"{output}: end the name with {_EXPORTS}.")
    say(f"Wrote {shown} to {output}.")


def _open_runs(arguments: argparse.Namespace) -> "dict[str, list[cc.Trace]]":
    """The traces asked for, by the name of their run's folder, or its place if two share one."""
    from ..storage.format import open_run

    names = [folder.resolve().name for folder in arguments.runs]
    if len(set(names)) < len(names):
        names = [f"run {place + 1}" for place in range(len(names))]
    runs = [open_run(folder, partial=arguments.partial) for folder in arguments.runs]
    if arguments.id is not None:
        ids = list(dict.fromkeys(str(trace.dilemma.id) for trace in chain(*runs)))
        if arguments.id not in ids:
            raise CotcurveError(f"No trace has the id {arguments.id!r}. The first are {ids[:5]}.")
        runs = [[trace for trace in run if str(trace.dilemma.id) == arguments.id] for run in runs]
    return dict(zip(names, runs, strict=True))


def _told_apart(runs: "dict[str, list[cc.Trace]]") -> "list[list[cc.Trace]]":
    """If runs share a model's name, each run's own is added to it."""
    models = [model for traces in runs.values() for model in {trace.model for trace in traces}]
    if len(set(models)) == len(models):
        return list(runs.values())
    return [
        [replace(trace, model=f"{trace.model} ({name})".lstrip()) for trace in traces]
        for name, traces in runs.items()
    ]


def _layers(text: str) -> list[int | str]:
    words = [] if text == "none" else text.replace(",", " ").split()
    if not all(word == "final" or word.isdecimal() for word in words):
        raise argparse.ArgumentTypeError(f"expected numbers, final or none, not {text!r}")
    return [word if word == "final" else int(word) for word in words]
