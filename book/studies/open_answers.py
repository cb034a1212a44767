"""Record what a probe reads in open thoughts, where it would stop them, and where it did."""

import argparse
import json
from pathlib import Path

import pandas as pd
from common import RESULTS, Recorded, record
from live import sentence_rows, would_ask

import cotcurve as cc
from cotcurve.traces import forced_points, forcing_cost, same_answer


def ending(whole: cc.Trace, answer: str, n_tokens: int, n_forced: int) -> dict[str, object]:
    """What one way to end a thought cost, and what it gave."""
    return {
        "id": whole.dilemma.id,
        "n_tokens": n_tokens,
        "cost": n_tokens + n_forced * forcing_cost([whole]),
        "unchanged": same_answer(answer, cc.to_frame([whole])["answer_after"][0]),
        "right": same_answer(answer, whole.dilemma.answer),
    }


def replayed(whole: cc.Trace, probe: cc.Probe) -> dict[str, dict[str, object]]:
    """A thought that runs to its end, one that is not begun, and one that the probe stops."""
    outcome = cc.to_frame([whole]).iloc[0]
    asked = would_ask(whole, probe)
    end = asked.iloc[-1]
    return {
        "whole": ending(whole, outcome["answer_after"], len(whole.tokens), 1),
        "no thought": ending(whole, outcome["answer_before"], 0, 1),
        "replay": ending(whole, end["answer"], end["stop"], len(asked)),
    }


def live(whole: cc.Trace, stopped: cc.Trace) -> dict[str, object]:
    """The answer before the thought is forced only to be marked, so it is not paid for."""
    answer = cc.to_frame([stopped])["answer_after"][0]
    return ending(whole, answer, len(stopped.tokens), len({*forced_points(stopped)} - {0}))


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    add = flags.add_argument
    add("whole", type=Path, nargs="+", help="runs with an answer at each sentence")
    add("--stopped", type=Path, help="a run of some of those problems, stopped by the probe")
    add("--probe", type=Path, default=RESULTS / "smollm3-3b-probe.safetensors")
    add("-o", "--output", type=Path, default=RESULTS / "smollm3-3b-gsm8k-stop")
    given = flags.parse_args()
    probe = cc.Probe.load(given.probe)
    traces = [trace for run in given.whole for trace in cc.load_run(run, layers=[probe.layer])]
    settings = json.loads((given.whole[0] / "manifest.json").read_bytes())["settings"]
    model = Recorded(name=probe.model, revision=settings["model"]["revision"])

    sentences = sentence_rows(traces, probe)[["id", "position", "settled", "detector:probe"]]
    record(given.output / "sentences", model, {}, {}, sentences, layer=probe.layer)

    rows = [row | {"kind": kind} for t in traces for kind, row in replayed(t, probe).items()]
    by_id = {trace.dilemma.id: trace for trace in traces}
    for stopped in cc.load_run(given.stopped, layers=[]) if given.stopped else []:
        rows.append(live(by_id[stopped.dilemma.id], stopped) | {"kind": "live"})
    endings = pd.DataFrame(rows)
    record(given.output / "thoughts", model, {}, {}, endings, threshold=probe.threshold)
    print(endings.groupby("kind")[["cost", "unchanged", "right"]].mean())


if __name__ == "__main__":
    main()
