"""Run mutated files through the product, and keep those that crash, hang or end in a traceback."""

import argparse
import sys
from collections import Counter
from pathlib import Path

from fuzz import seeds
from fuzz.campaign import Campaign, Outcome

_KINDS = ("used", "refused", "traceback", "crash", "hang")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("--count", type=int, default=5000, help="how many files")
    parser.add_argument("--start", type=int, default=0, help="the first file's number, to resume or to share out a run")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--format", action="append", choices=seeds.FORMATS, help="only this one; repeatable")
    parser.add_argument("--models", action="append", type=Path, default=[], help="a folder of more models to mutate")
    parser.add_argument("--work", type=Path, default=Path("build/fuzz"), help="where seeds and findings go")
    args = parser.parse_args()

    found = seeds.gather(args.work, [seeds.onnx_operator_models(args.work), *args.models])
    campaign = Campaign({name: found[name] for name in args.format or found}, args.seed)
    tally: Counter[tuple[str, str]] = Counter()
    try:
        for outcome in campaign.run(range(args.start, args.start + args.count)):
            tally[campaign.format_of(outcome.number), outcome.kind] += 1
            if outcome.is_finding:
                _keep(campaign, outcome, args.work / "findings")
    except KeyboardInterrupt:
        print(f"resume with --start {args.start + tally.total()} --count {args.count - tally.total()}")

    print(f"{'':8}" + "".join(f"{heading:>10}" for heading in ("seeds", *_KINDS)))
    for name, files in campaign.seeds.items():
        print(f"{name:8}{len(files):10}" + "".join(f"{tally[name, kind]:10}" for kind in _KINDS))
    return int(any(kind in _KINDS[2:] for _, kind in tally))


def _keep(campaign: Campaign, outcome: Outcome, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    path = campaign.write(outcome.number, folder / f"{outcome.kind}-{campaign.seed}-{outcome.number}")
    path.with_suffix(".report").write_text(outcome.detail)
    summary = outcome.detail.splitlines()[-1 if outcome.kind == "traceback" else 0]
    print(f"{path}: {summary[:160]!a}", flush=True)


sys.exit(main())
