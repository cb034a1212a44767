"""Record the test of the book's probe on new questions, from whole runs and stopped ones."""

import argparse
import json
from collections.abc import Iterable
from pathlib import Path

import pandas as pd
from common import RESULTS, Recorded, record

import cotcurve as cc
from cotcurve.study import score_rows, span_table
from cotcurve.traces import SURE, forced_points

ALIKE = ["position", "length", "confidence", "token", "last"]


def sentence_rows(whole: list[cc.Trace], probe: cc.Probe) -> pd.DataFrame:
    """The study's row for each sentence, and what the probe reads there."""
    read = probe.read(whole)
    return span_table(whole).assign(settled=read["settled"], **{"detector:probe": read["move"]})


def forcing_cost(trace: cc.Trace, places: Iterable[int], forcing: int) -> int:
    """The tokens that force the answer at these places. After a line break it takes one fewer."""
    return sum(forcing - "".join(trace.tokens[:place]).endswith("\n") for place in places)


def thought_row(whole: cc.Trace, stopped: cc.Trace, forcing: int) -> dict[str, object]:
    """One question in both runs. Counts of tokens leave out the prompt, which is the same in each.

    ``computed`` is all that a run put through the model. ``cost`` leaves out the answers that were
    forced only to be measured: before the thought, and along a whole one.
    """
    n_whole, n_stopped = len(whole.tokens), len(stopped.tokens)
    is_stopped = stopped.finished is False and n_stopped < stopped.protocol.n_think
    n_read = n_stopped + is_stopped  # only the next token shows that a sentence is over
    if is_stopped and n_read == stopped.protocol.n_think:  # at the limit, an answer followed it
        n_read += forcing
    asked = [place for place in forced_points(stopped) if place > 0 or n_stopped == 0]
    is_yes = whole.dilemma.answer.casefold() == "yes"
    return {
        "id": whole.dilemma.id,
        "n_prompt": len(whole.prompt_ids),
        "n_whole": n_whole,
        "n_stopped": n_stopped,
        "n_asked": len(asked),
        "finished": whole.finished,
        "stopped": is_stopped,
        "same_start": stopped.token_ids == whole.token_ids[:n_stopped],
        "computed_whole": n_whole + forcing_cost(whole, forced_points(whole), forcing),
        "computed_stopped": n_read + forcing_cost(stopped, forced_points(stopped), forcing),
        "cost_whole": n_whole + forcing_cost(whole, [n_whole], forcing),
        "cost_stopped": n_read + forcing_cost(stopped, asked, forcing),
        "unchanged": (stopped.log_ratio > 0) == (whole.log_ratio > 0),
        "unchanged_unthought": (whole.answer_curve[0] > 0) == (whole.log_ratio > 0),
        "right_unthought": (whole.answer_curve[0] > 0) == is_yes,
        "right_whole": (whole.log_ratio > 0) == is_yes,
        "right_stopped": (stopped.log_ratio > 0) == is_yes,
    }


def would_ask(whole: cc.Trace, probe: cc.Probe) -> pd.DataFrame:
    """The sentences after which the probe would force an answer. It would stop at the last."""
    sentences = cc.sentence_frame([whole])
    is_last = sentences["stop"] == len(whole.tokens)
    asked = sentences[(probe.read([whole])["settled"] >= probe.threshold) | is_last]
    is_sure = asked["p"] >= SURE
    return asked[is_sure.cumsum() == is_sure]  # none before it was sure


def saving(costs: pd.Series, whole: pd.Series) -> cc.Estimate:
    """The share of all tokens that is saved, with a ratio's interval over questions."""
    spent = costs.sum() / whole.sum()
    return cc.estimate(1 - spent - (costs - spent * whole) / whole.mean())


def summary(thoughts: pd.DataFrame) -> dict[str, cc.Estimate]:
    with_prompt = thoughts[["cost_stopped", "cost_whole"]].add(thoughts["n_prompt"], axis=0)
    gain = thoughts["right_stopped"].astype(int) - thoughts["right_whole"].astype(int)
    shares = {
        "unchanged": thoughts["unchanged"],
        "unchanged with no thought": thoughts["unchanged_unthought"],
        "right with no thought": thoughts["right_unthought"],
        "right when whole": thoughts["right_whole"],
        "right when stopped": thoughts["right_stopped"],
        "right, stopped less whole": gain,
        "stopped": thoughts["stopped"],
        "the same start": thoughts["same_start"],
        "ends as replayed": thoughts["n_stopped"] == thoughts["n_replayed"],
    }
    return {
        "saved": saving(thoughts["cost_stopped"], thoughts["cost_whole"]),
        "saved, with the prompt": saving(with_prompt["cost_stopped"], with_prompt["cost_whole"]),
        **{name: cc.estimate(values) for name, values in shares.items()},
    }


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    add = flags.add_argument
    add("runs", type=Path, help="a folder that holds the runs whole-* and stopped-*")
    timing = "how long one part's run took: with neither --stride nor --stop, and then with --stop"
    add("--seconds", type=float, nargs=2, required=True, help=timing)
    add("--probe", type=Path, default=RESULTS / "smollm3-3b-probe.safetensors")
    add("--forcing", type=int, default=7, help="the tokens that close a thought and ask")
    add("-o", "--output", type=Path, default=RESULTS / "smollm3-3b-live")
    given = flags.parse_args()
    probe = cc.Probe.load(given.probe)

    traces, runs = {}, {}
    for kind, layers in {"whole": [probe.layer], "stopped": []}.items():
        folders = sorted(path.parent for path in given.runs.glob(f"{kind}-*/manifest.json"))
        traces[kind] = [trace for path in folders for trace in cc.load_run(path, layers=layers)]
        for path in folders:
            manifest = json.loads((path / "manifest.json").read_bytes())
            runs[path.name] = {key: manifest[key] for key in ["started", "commit"]}
            runs[path.name]["stop"] = manifest["settings"].get("stop")
    whole, stopped = ([(t.dilemma, t.protocol) for t in traces[kind]] for kind in traces)
    if not whole or whole != stopped:
        flags.error("the runs whole-* and stopped-* must ask the same questions in the same way")
    revision = manifest["settings"]["model"]["revision"]
    model = Recorded(name=probe.model, revision=revision)

    sentences = sentence_rows(traces["whole"], probe)
    scores = score_rows(sentences.query("scored"), adjust=ALIKE)
    aurocs = {"moves": scores.loc["probe", "across"]}
    aurocs["moves, unmatched"] = score_rows(sentences.query("scored")).loc["probe", "across"]
    record(given.output / "sentences", model, aurocs, {}, sentences, layer=probe.layer)

    pairs = zip(traces["whole"], traces["stopped"], strict=True)
    thoughts = pd.DataFrame(thought_row(*pair, given.forcing) for pair in pairs)
    thoughts["n_replayed"] = [max(would_ask(t, probe)["stop"], default=0) for t in traces["whole"]]
    seconds = dict(zip(["whole", "stopped"], given.seconds, strict=True))
    tokens = thoughts.filter(regex="^(computed|cost)_|^n_prompt").sum().to_dict()
    settings = {"runs": runs, "seconds": seconds, "tokens": tokens, "threshold": probe.threshold}
    record(given.output / "thoughts", model, summary(thoughts), {}, thoughts, **settings)
    print(f"tokens: {tokens}")


if __name__ == "__main__":
    main()
