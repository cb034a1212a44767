"""From prompts to traces. Natural, given, edited and resampled thoughts all come through here."""

import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache

import numpy as np
from tqdm import tqdm

from ..model import LanguageModel
from ..model.text import TextCodec
from ..plumbing.errors import AnswerMassWarning, CotcurveError
from ..questions import Dilemma
from ..traces.estimates import rounded
from ..traces.personas import load_personas
from ..traces.protocol import Protocol, answers_to
from ..traces.trace import Trace
from . import batches
from .forced import NamedAnswers
from .journal import open_journal
from .open_answers import MOST_TOKENS
from .thinker import Measures, Request, Thinker
from .thought import Thought

LOW_MASS = 0.9


def make_requests(
    lm: LanguageModel, dilemmas: Iterable[Dilemma], personas: Mapping[str, str], protocol: Protocol
) -> Iterator[Request]:
    """One request for each dilemma and persona, in the order of the traces."""
    personas, codec = load_personas(personas), TextCodec(lm.tokenizer)
    for dilemma in dilemmas:
        given = codec.thought(dilemma.thought or "")
        n_more = protocol.n_think if dilemma.thought is None else 0
        for name, text in personas.items():
            yield Request(dilemma, name, codec.prompt(dilemma, text, protocol), given, n_more)


def check_requests(lm: LanguageModel, requests: Iterable[Request], protocol: Protocol) -> None:
    """Raise if the answers cannot be read or any request will not fit the model's context."""
    codec = TextCodec(lm.tokenizer)

    @cache
    def tree_length(answers: tuple[str, ...]) -> int:
        named = NamedAnswers(codec.forcing(protocol, answers))
        batches.check_vocabulary(lm, [*named.suffix, *named.wanted])
        return len(named.suffix) + max(map(len, named.stems), default=MOST_TOKENS)

    needs = []
    for request in requests:
        name = f"Dilemma {request.dilemma.id} under persona {request.persona!r}"
        if tag := codec.stray_tag(request.given, protocol):
            raise CotcurveError(
                f"{name} is given a thought with {tag} in it. Give only what lies between the "
                "tags, since the answer is forced after it."
            )
        length = len(request.prompt) + len(request.given) + request.n_more
        length += tree_length(answers_to(request.dilemma, protocol))
        needs.append((f"{name}, with its thought,", length))
    batches.check_context(lm, needs)


def most_work(requests: Iterable[Request]) -> int:
    """What a progress bar counts: every token of each thought, and 1 for its answers."""
    return sum(len(request.given) + request.n_more + 1 for request in requests)


def run_requests(
    lm: LanguageModel,
    requests: Sequence[Request],
    protocol: Protocol,
    measures: Measures,
    bar: tqdm,
) -> list[Trace]:
    """The traces for some requests, in order. The bar's total includes their `most_work`."""
    check_requests(lm, requests, protocol)
    thinker = Thinker(lm, protocol, measures)
    seen: Counter[tuple[int, ...]] = Counter()
    thoughts = []
    for request in requests:
        tokens = (*request.prompt, *request.given)
        thoughts.append(thinker.begin(request, seen[tokens] + request.n_skipped))
        seen[tokens] += 1
    layers, is_watched = measures.layers_read, bool(measures.stop)
    watched = thoughts if is_watched else []
    if journal := open_journal(thoughts, layers):
        journal.restore(thinker.resume)
        for thought in watched:  # it may have been saved just before it would have been stopped
            thinker.report(thought)
    done, _ = _work(thoughts)  # what was restored says nothing of the speed, so it is not counted
    other_work = bar.total - most_work(requests) - done
    for _ in batches.run(
        lm, thoughts, layers, thinker.advance, journal=journal, is_watched=is_watched
    ):
        for thought in watched:
            thinker.report(thought)
        if not bar.disable:
            before = done
            done, total = _work(thoughts)
            bar.total = other_work + total
            bar.update(done - before)
    traces = []
    for thought in thoughts:
        traces.append(thinker.trace(thought, len(thought.tokens)))
        thought.states.clear()  # the trace has a copy
    return traces


def _work(thoughts: Sequence[Thought]) -> tuple[int, int]:
    """How much is done, and the most that there can now be in all."""
    total = sum(thought.max_length - thought.n_prompt + 1 for thought in thoughts)
    return total - sum(thought.n_left for thought in thoughts), total


def warn_of_low_mass(traces: Sequence[Trace], stacklevel: int = 3) -> None:
    """Give one warning if the model does not keep to the answers, on average."""
    if traces and (mass := float(np.mean([trace.answer_mass for trace in traces]))) < LOW_MASS:
        worst = min(traces, key=lambda trace: trace.answer_mass)
        likeliest = ", ".join(f"{token!r} {p:.2f}" for token, p in worst.top_tokens)
        warnings.warn(
            f"The model puts {rounded(mass, LOW_MASS)} on the answers, less than {LOW_MASS} (the "
            f"mean of {len(traces)}). At its lowest, the likeliest tokens are {likeliest}.",
            AnswerMassWarning,
            stacklevel=stacklevel,
        )
