"""What the scripts here share: their flags, and how they record a result."""

import argparse
import json
import shlex
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

import cotcurve as cc

RESULTS = Path(__file__).parents[1] / "results"
REASONER = "HuggingFaceTB/SmolLM3-3B"
STARTED = datetime.now(UTC).isoformat(timespec="seconds")


class Recorded(NamedTuple):
    """The model behind earlier runs or records, for a script that loads none."""

    name: str
    revision: str | None


def parser(description: str | None, model: str = REASONER) -> argparse.ArgumentParser:
    flags = argparse.ArgumentParser(description=description)
    flags.add_argument("--model", default=model)
    flags.add_argument("--memory-gb", type=float, help="memory for a batch, beyond the weights")
    return flags


def commit() -> str:
    """The commit that these scripts are at, marked "-dirty" if the checkout differs from it."""
    command = ["git", "describe", "--always", "--dirty", "--exclude=*"]
    found = subprocess.run(command, cwd=RESULTS.parent, capture_output=True, text=True)
    return found.stdout.strip() or f"none (cotcurve {cc.__version__})"


def provenance(lm: cc.LanguageModel | Recorded) -> dict[str, str | None]:
    """How to run this script again, and when it was run."""
    script = f"book/studies/{Path(sys.argv[0]).name}"
    return {
        "command": shlex.join(["python", script, *sys.argv[1:]]),
        "commit": commit(),
        "started": STARTED,
        "model": lm.name,
        "revision": lm.revision,
    }


def record(
    folder: Path,
    lm: cc.LanguageModel | Recorded,
    checks: Mapping[str, cc.Estimate],
    scores: Mapping[str, pd.DataFrame],
    rows: pd.DataFrame,
    **settings: Any,
) -> None:
    """Write the estimates and their provenance, and the numbers that they were computed from."""
    summary = {
        **provenance(lm),
        "settings": settings,
        "checks": checks,
        "scores": {name: table.to_dict("index") for name, table in scores.items()},
    }
    text = json.dumps(summary, default=asdict, ensure_ascii=False)
    folder.mkdir(parents=True, exist_ok=True)
    rows.to_parquet(folder / "rows.parquet", compression="zstd", index=False)
    (folder / "record.json").write_text(f"{text}\n", encoding="utf-8")
    for name, effect in checks.items():
        print(f"{name}: {effect}")
    for name, table in scores.items():
        print(f"\n{name}\n{table.to_string()}")
