"""Keep what a reader needs of a study's traces, in little room: the rest can then be deleted.

That is each token's scores, and each sentence's last state, in the model and in a small one that
only reads the text. No text is kept unless you ask for it.
"""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from zipfile import ZIP_LZMA, ZipFile

import numpy as np
import pandas as pd
from common import parser, record

import cotcurve as cc
from cotcurve.study import load_study

READER = "HuggingFaceTB/SmolLM2-360M-Instruct"


class Ends(NamedTuple):
    """A thought, and the states at the ends of some of its sentences, each after so much text."""

    dilemma: cc.Dilemma
    text: str
    n_characters: list[int]
    states: np.ndarray


def sentence_ends(trace: cc.Trace, layer: int) -> Ends:
    stops = np.array([span.stop for span in cc.sentences(trace)])
    n_characters = [len("".join(trace.tokens[:stop])) for stop in stops]
    return Ends(trace.dilemma, trace.thought, n_characters, trace.states[layer][stops - 1])


def sibling_ends(
    rows: pd.DataFrame, thoughts: list[cc.Trace], siblings: list[cc.Trace], layer: int
) -> list[Ends]:
    """One for each row of the study's siblings, in which each move comes before its own."""
    redrawn = iter(sibling for sibling in siblings if sibling.tokens)
    ends = []
    for _, group in rows.groupby("group"):
        family = [next(redrawn) for _ in range(len(group) - 1)]
        asked = (family[0].dilemma.id, family[0].persona)
        (parent,) = (trace for trace in thoughts if (trace.dilemma.id, trace.persona) == asked)
        start = group["position"].iloc[0]
        sentences = [(parent.tokens[start:], parent.states[layer][start:])]
        sentences += [(sibling.tokens, sibling.states[layer]) for sibling in family]
        for (tokens, path), length in zip(sentences, group["length"], strict=True):
            text = "".join(parent.tokens[:start] + tokens[:length])
            ends.append(Ends(parent.dilemma, text, [len(text)], path[[length - 1]]))
    return ends


def as_read(reader: cc.LanguageModel, ends: list[Ends], layer: int) -> np.ndarray:
    """The reader's states at the tokens that hold the same last characters."""
    rows = [replace(each.dilemma, thought=each.text) for each in ends]
    protocol = cc.Protocol(think_prefix="")
    traces = cc.guided_eval(reader, rows, {"plain": ""}, protocol, layers=[layer])
    states = []
    for trace, each in zip(traces, ends, strict=True):
        inner = each.n_characters[:-1]
        assert trace.thought == each.text or not inner, "the reader's tokenizer rewrote a thought"
        n_characters = np.cumsum([len(token) for token in trace.tokens])
        states.append(trace.states[layer][[*np.searchsorted(n_characters, inner), -1]])
    return np.concatenate(states)


def token_scores(trace: cc.Trace) -> pd.DataFrame:
    """A row a token, which knows the position of its sentence."""
    starts = [span.start for span in cc.sentences(trace) for _ in trace.tokens[span]]
    scores = {"entropy": trace.entropy, "surprisal": trace.surprisal}
    for layer, path in trace.states.items():
        if layer != "final":
            scores[f"κ {layer}"] = cc.curvature(path)
    rows = pd.DataFrame({"id": trace.dilemma.id, "persona": trace.persona, "position": starts})
    return rows.join(pd.DataFrame(scores).astype(np.float16))


def rounded(name: str, states: np.ndarray) -> dict[str, np.ndarray]:
    """Each coordinate to the nearest standard deviation, and what turns that back into states."""
    mean = states.mean(axis=0)
    unit = states.std(axis=0)
    steps = np.round((states - mean) / unit).clip(-127, 127).astype(np.int8)
    return {name: steps, f"{name}/mean": mean, f"{name}/unit": unit}


def save_arrays(arrays: dict[str, np.ndarray], path: Path) -> None:
    """As ``np.savez_compressed`` does, but an eighth smaller."""
    with ZipFile(path, "w", ZIP_LZMA) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, array)


def save_text(traces: list[cc.Trace], folder: Path) -> None:
    cc.save_run([replace(trace, states={}) for trace in traces], folder, note="without states")
    shutil.rmtree(folder / ".work")


def main() -> None:
    flags = parser(__doc__, READER)
    flags.add_argument("thoughts", type=Path, help="the run of the study's thoughts")
    flags.add_argument("work", type=Path, help="the study's work folder")
    flags.add_argument("study", type=Path, help="the study, where the record goes")
    flags.add_argument("--layer", type=int, default=18, help="of the model that thought")
    flags.add_argument("--reader-layer", type=int, default=25, help="of --model, which reads")
    flags.add_argument("--keep-text", action="store_true", help="if the questions are your own")
    given = flags.parse_args()
    tables = load_study(given.study).tables
    thoughts = cc.load_run(given.thoughts)
    siblings = cc.load_run(given.work / "siblings")

    ends = {
        "tokens": [sentence_ends(trace, given.layer) for trace in thoughts],
        "siblings": sibling_ends(tables["siblings"], thoughts, siblings, given.layer),
    }
    reader = cc.load_model(given.model, memory_gb=given.memory_gb)
    arrays = {}
    for table, rows in ends.items():
        own = np.concatenate([each.states for each in rows])
        assert len(own) == len(tables[table])
        arrays |= rounded(f"own {table}", own)
        arrays |= rounded(f"reader {table}", as_read(reader, rows, given.reader_layer))

    folder = given.study / "reduced"
    scores = pd.concat(map(token_scores, thoughts))
    record(folder, reader, {}, {}, scores, layer=given.layer, reader_layer=given.reader_layer)
    save_arrays(arrays, folder / "states.npz")
    if given.keep_text:
        save_text(thoughts, given.study / "thoughts")
        save_text(siblings, given.study / "siblings")


if __name__ == "__main__":
    main()
