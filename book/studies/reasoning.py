"""A reasoning model's thoughts, read by another: do detectors find the sentences that backtrack?

The data is that of Bogdan, Macar, Nanda and Conmy (arXiv 2506.19143), whose tags a model assigned.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from common import RESULTS, name_of, parser, record

import cotcurve as cc
from cotcurve.study import score_rows, span_rows

TAG = "uncertainty_management"


def keyword(trace: cc.Trace, layer: int) -> np.ndarray:
    return np.array([token.strip().casefold() == "wait" for token in trace.tokens], float)


def main() -> None:
    flags = parser(__doc__, "HuggingFaceTB/SmolLM2-135M-Instruct")
    flags.add_argument("--n-items", type=int, default=10, help="problems")
    flags.add_argument("--data", default="runs/reasoning_traces.jsonl")
    flags.add_argument("--work", type=Path, default=Path("runs"), help="where traces are kept")
    flags.add_argument("--output", type=Path, default=RESULTS, help="where the record goes")
    flags.set_defaults(memory_gb=1)
    given = flags.parse_args()
    lines = Path(given.data).read_text("utf-8").strip().split("\n")
    labels = {line["thought"]: line["sentences"] for line in map(json.loads, lines)}
    questions = cc.load_dilemmas(given.data, columns={"id": "problem", "thought": "thought"})
    problems = list(dict.fromkeys(question.id for question in questions))[: given.n_items]
    questions = [question for question in questions if question.id in problems]

    lm = cc.load_model(given.model, memory_gb=given.memory_gb)
    name = name_of("reasoning", lm)
    layer = lm.default_layer
    half = lm.n_layers // 2
    protocol = cc.Protocol(instruction="{situation}")  # no answer is read
    work = given.work / name
    cc.eval_to_disk(lm, questions, {"plain": ""}, protocol, work, layers=sorted({half, layer}))
    traces = cc.load_run(work)

    detectors = {
        "Frenet κ": "Frenet κ",
        "κ at half the depth": lambda trace: cc.curvature(trace.states[half]),
        "turning angle": "turning angle",
        "step length": "step length",
        "surprisal": "surprisal",
        "entropy": "entropy",
        "earliness": "earliness",
        "the word Wait": keyword,
    }
    at_ends = {"change score": lambda trace: cc.change_score(trace, half), "new words": "new words"}
    sentences = [labels[trace.thought] for trace in traces]
    events = [[one for one in row if TAG in one["tags"]] for row in sentences]
    openings = [[{**one, "end": one["start"] + 1} for one in row] for row in sentences]
    whole = span_rows(traces, events, detectors | at_ends, layer=layer, spans=sentences)
    first = span_rows(traces, events, detectors, layer=layer, spans=openings)
    scores = {
        "sentence": score_rows(whole),
        "first token": score_rows(first),
        "first token, same word": score_rows(first, adjust=["token"]),
    }
    waits = first["detector:the word Wait"] > 0
    checks = {
        f"share that open with Wait: {kind}": cc.estimate(waits[rows], first["id"][rows])
        for kind, rows in {"tagged": first["change"], "others": ~first["change"]}.items()
    }
    rows = pd.concat([whole.assign(span="sentence"), first.assign(span="first token")])
    counts = {"n_thoughts": len(traces), "n_tokens": sum(len(trace.tokens) for trace in traces)}
    settings = {"layer": layer, "half": half, "tag": TAG, **counts}
    record(given.output / name, lm, checks, scores, rows, **settings)


if __name__ == "__main__":
    main()
