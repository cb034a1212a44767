"""Remake the README's picture, which is the book's first figure. It needs no model."""

import runpy
from pathlib import Path

BOOK = Path(__file__).parents[1]

if __name__ == "__main__":
    figure = runpy.run_path(str(BOOK / "experiment.py"))["thesis"]
    figure.savefig(BOOK / "figures" / "opening.png", dpi=170, bbox_inches="tight", pad_inches=0.12)
