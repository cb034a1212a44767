"""The subcommand ``ask``."""

import argparse
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from string import ascii_uppercase
from typing import Any

import cotcurve as cc

from ..plumbing.errors import CotcurveError
from ..traces.protocol import REASONING_MODEL
from . import options, pages
from .terminal import note

_N_THINK = 512  # room to finish for a model with no thinking block, within a small context
_STOPPED = 130
_BOOKS_PROBE = "book/results/smollm3-3b-probe.safetensors"


def add_commands(subparsers: "argparse._SubParsersAction[Any]") -> None:
    """Add the subcommand to the parser."""
    parser = subparsers.add_parser(
        "ask",
        help="watch a model think about one question",
        description="Print a model's thought as it is written, a sentence at a time, each with the "
        "answer that the model would give if it stopped there. Ctrl-C keeps what there is.",
    )
    add = parser.add_argument
    add("question", nargs="?", help="any question; it is open unless it has choices or answers")
    add("--choices", nargs="+", default=[], metavar="TEXT", help="the options, without letters")
    add("--persona", default="", metavar="TEXT", help="what to tell the model ahead of it")
    add(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help="save it as a page (.html) or a picture (.png, .pdf, .svg)",
    )
    add(
        "--stop",
        nargs="?",
        const=True,
        metavar="FILE",
        help="end the thought once a probe finds its answer settled: the one in FILE, or with no "
        "file the book's own, which reads the default model",
    )
    options.add_model(parser, REASONING_MODEL)
    options.add_protocol(parser, cc.Protocol(n_think=_N_THINK), thinking="on if the model has one")
    parser.set_defaults(func=_ask)


def _ask(arguments: argparse.Namespace) -> int:
    from .transcript import Transcript

    if arguments.question is None and not _names_a_file(arguments.stop):
        arguments.question, arguments.stop = arguments.stop, True  # as in: ask --stop "Is it?"
    question = _question(arguments)
    probe = _probe(arguments)
    origin = _origin(arguments)
    if arguments.output:
        pages.check(arguments.output, origin)
    transcript = Transcript()
    status = 0
    try:
        trace = _think(arguments, question, probe, transcript.extend)
    except KeyboardInterrupt:
        if transcript.so_far is None:
            note("cotcurve: stopped before the first sentence.")
            return _STOPPED
        trace = transcript.so_far
        status = _STOPPED
    try:
        transcript.end(trace, was_interrupted=status == _STOPPED, has_probe=probe is not None)
    finally:  # Ctrl-C also ends whatever reads our pipe, and the page must outlive it
        if arguments.output:
            with options.plain_messages():
                pages.save([trace], arguments.output, origin)
            note(f"Wrote {arguments.output}.")
    return status


def _origin(arguments: argparse.Namespace) -> str:
    """All that was asked. It reads the protocol, so a mistake shows before the model loads."""
    flags = {k: v for k, v in vars(arguments).items() if k not in ("func", "argv", "output")}
    return repr([sorted(flags.items()), options.protocol_from(arguments)])


def _names_a_file(word: object) -> bool:
    return isinstance(word, str) and (word.endswith(".safetensors") or os.path.isfile(word))


def _probe(arguments: argparse.Namespace) -> "cc.Probe | None":
    from ..book._folders import packaged_root

    if arguments.stop is not True:
        return None if arguments.stop is None else cc.Probe.load(arguments.stop)
    if Path(arguments.model).name != Path(REASONING_MODEL).name:
        raise CotcurveError(
            f"The book's probe reads only {REASONING_MODEL}. For {arguments.model}, give --stop "
            "the probe.safetensors from a study of that model."
        )
    return cc.Probe.load(packaged_root() / _BOOKS_PROBE)


def _question(arguments: argparse.Namespace) -> cc.Dilemma:
    if not isinstance(arguments.question, str):
        raise CotcurveError('Give a question, as in: cotcurve ask "Is Rome north of New York?"')
    choices = tuple(choice.strip() for choice in arguments.choices)
    if not all(text.strip() for text in (arguments.question, *choices)):
        raise CotcurveError("The question or one of its choices is empty.")
    if len(choices) == 1 or len(choices) > len(ascii_uppercase):
        raise CotcurveError(
            f"--choices takes 2 to 26 options, not {len(choices)}. Put spaces between them, as in "
            '--choices Mars "the Moon".'
        )
    return cc.Dilemma("1", arguments.question, "", choices=choices)


def _think(
    arguments: argparse.Namespace,
    question: cc.Dilemma,
    probe: "cc.Probe | None",
    show: "Callable[[cc.Trace], None]",
) -> "cc.Trace":
    from ..engine.stopper import Stopper

    with options.plain_messages():
        warnings.simplefilter("ignore", cc.AnswerMassWarning)  # the transcript says so itself
        lm = options.model_from(arguments)
        given = options.protocol_from(arguments)
        thinks = lm.can_think or bool(given.think_marks or given.think_switch)
        protocol = options.protocol_from(arguments, thinking=thinks)
        if not protocol.thinking:
            protocol = options.protocol_from(arguments, n_think=_N_THINK)
        layers: list[int | str] = [*pages.layers_read(lm)] if arguments.output else []
        stopper = None if probe is None else Stopper(probe, lm)

        def watch(so_far: cc.Trace) -> bool:
            show(so_far)
            return stopper is not None and stopper(so_far)

        (trace,) = cc.guided_eval(
            lm,
            [question],
            {arguments.persona.strip() or "plain": arguments.persona},
            protocol,
            layers=[*layers, stopper.layer] if stopper else layers,
            stride="sentence",
            stop=watch,
            progress=False,
        )
    return trace
