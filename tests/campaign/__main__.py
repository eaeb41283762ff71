"""python -m tests.campaign [FIRST] [COUNT]: run the trials of these seeds, and say how near the thresholds came."""

import argparse
import os
import sys
import tempfile
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

from tests.campaign.trials import Trial, run_trial

# Each figure that a threshold applies to, and the trials that have it.
FIGURES = ("excess", "float"), ("excess", "integer"), ("excess", "twin"), ("error", "twin"), ("waste", "twin")


def attempt(seed, kept=None):
    with tempfile.TemporaryDirectory() as scratch:
        try:
            return run_trial(seed, Path(kept or scratch))
        except Exception:
            return Trial(seed, must="pass", verdict="crash", summary=traceback.format_exc(-3))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int, nargs="?", default=0)
    parser.add_argument("count", type=int, nargs="?", default=1)
    parser.add_argument("--keep", metavar="DIR", type=Path, help="a new folder for the first trial's files")
    given = parser.parse_args()
    if given.keep:
        given.keep.mkdir()
        print(attempt(given.first, given.keep))
        return 0
    trials = []
    with ProcessPoolExecutor() as pool:
        for trial in pool.map(attempt, range(given.first, given.first + given.count)):
            trials.append(trial)
            if trial.lie:
                print(trial, flush=True)
    for must in "pass", "stop", None:
        print(f"must {must or 'do either'}:", dict(Counter(each.verdict for each in trials if each.must == must)))
    for figure, arithmetic in FIGURES:
        own = [each for each in trials if each.arithmetic == arithmetic and figure in each.figures]
        for kind, chosen in ("sound", "pass"), ("wrong", "stop"):
            if values := [each.figures[figure] for each in own if each.must == chosen]:
                ends = ", ".join(f"{x:.3g}" for x in np.quantile(values, [0, 0.05, 0.5, 0.99, 1], method="nearest"))
                print(f"{figure}, {arithmetic}, {len(values)} {kind}: {ends} (least, 5%, median, 99%, most)")
    return any(each.lie for each in trials)


if __name__ == "__main__":
    sys.exit(main())
