"""Add to a study what the book's pages need of its traces, which can then be deleted.

That is each token's κ, and each sentence's last state in a small model that only reads the
text. No text is kept unless you ask for it.
"""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from common import parser, record

import cotcurve as cc
from cotcurve.study import load_study

READER = "HuggingFaceTB/SmolLM2-360M-Instruct"


class Ends(NamedTuple):
    """A thought, and how many of its characters have passed at each end that is to be read."""

    dilemma: cc.Dilemma
    text: str
    n_characters: list[int]


def sentence_ends(trace: cc.Trace) -> Ends:
    n_characters = [len("".join(trace.tokens[: span.stop])) for span in cc.sentences(trace)]
    return Ends(trace.dilemma, trace.thought, n_characters)


def sibling_ends(
    rows: pd.DataFrame, thoughts: list[cc.Trace], siblings: list[cc.Trace]
) -> list[Ends]:
    """One for each of the study's spans that is a sibling, or the original of some."""
    redrawn = (sibling for sibling in siblings if sibling.tokens)
    ends = []
    for row in rows.itertuples():
        parent = thoughts[row.trace]
        sentence = parent.tokens[row.position :] if row.original else next(redrawn).tokens
        text = "".join(parent.tokens[: row.position] + sentence[: row.length])
        ends.append(Ends(parent.dilemma, text, [len(text)]))
    return ends


def as_read(reader: cc.LanguageModel, ends: list[Ends], layer: int) -> np.ndarray:
    """The reader's states at the tokens that hold the same last characters."""
    rows = [replace(each.dilemma, thought=each.text) for each in ends]
    protocol = cc.Protocol(think_prefix="", answers=("Yes", "No"))
    traces = cc.guided_eval(reader, rows, {"plain": ""}, protocol, layers=[layer])
    states = []
    for trace, each in zip(traces, ends, strict=True):
        inner = each.n_characters[:-1]
        assert trace.thought == each.text or not inner, "the reader's tokenizer rewrote a thought"
        n_characters = np.cumsum([len(token) for token in trace.tokens])
        states.append(trace.states[layer][[*np.searchsorted(n_characters, inner), -1]])
    return np.concatenate(states)


def token_kappas(trace: cc.Trace, layers: list[int]) -> pd.DataFrame:
    """A row a token, which knows the position of its sentence."""
    starts = [span.start for span in cc.sentences(trace) for _ in trace.tokens[span]]
    kappas = {f"κ {layer}": cc.curvature(trace.states[layer]) for layer in layers}
    rows = pd.DataFrame({"id": trace.dilemma.id, "persona": trace.persona, "position": starts})
    return rows.join(pd.DataFrame(kappas).astype(np.float16))


def rounded(name: str, states: np.ndarray) -> dict[str, np.ndarray]:
    """Each coordinate to the nearest standard deviation, and what turns that back into states."""
    mean = states.mean(axis=0)
    unit = states.std(axis=0)
    steps = np.round((states - mean) / unit).clip(-127, 127).astype(np.int8)
    return {name: steps, f"{name}/mean": mean, f"{name}/unit": unit}


def save_text(traces: list[cc.Trace], folder: Path) -> None:
    cc.save_run([replace(trace, states={}) for trace in traces], folder, note="without states")
    shutil.rmtree(folder / ".work")


def main() -> None:
    flags = parser(__doc__, READER)
    flags.add_argument("thoughts", type=Path, help="the run of the study's thoughts")
    flags.add_argument("work", type=Path, help="the study's work folder")
    flags.add_argument("study", type=Path, help="the study, where the record goes")
    flags.add_argument("--reader-layer", type=int, default=25, help="of --model, which reads")
    flags.add_argument("--layers", type=int, nargs="+", help="for κ; by default the study's")
    read = ["tokens", "siblings"]
    flags.add_argument("--read", nargs="*", choices=read, default=read, help="what --model reads")
    runs = ["thoughts", "siblings"]
    flags.add_argument("--keep-text", nargs="+", choices=runs, default=[], help="if it is your own")
    given = flags.parse_args()
    study = load_study(given.study)
    spans = study.tables["spans"]
    thoughts = cc.load_run(given.thoughts)
    siblings = cc.load_run(given.work / "siblings", layers=[])

    ends = {
        "tokens": [sentence_ends(trace) for trace in thoughts],
        "siblings": sibling_ends(spans.query("not own"), thoughts, siblings),
    }
    reader = cc.load_model(given.model, memory_gb=given.memory_gb)
    arrays = {}
    for table in given.read:
        arrays |= rounded(f"reader {table}", as_read(reader, ends[table], given.reader_layer))

    folder = given.study / "reduced"
    layers = given.layers or [study.info["layer"]]
    kappas = pd.concat(token_kappas(trace, layers) for trace in thoughts)
    record(folder, reader, {}, {}, kappas, reader_layer=given.reader_layer)
    if arrays:
        np.savez_compressed(folder / "states.npz", **arrays)
    for name in given.keep_text:
        save_text({"thoughts": thoughts, "siblings": siblings}[name], given.study / name)


if __name__ == "__main__":
    main()
