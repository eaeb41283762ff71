"""`mslite-tool benchmark --modelFile=...`: the command line of MindSpore Lite's `benchmark`."""

import sys
from pathlib import Path

from mslite_tool.dropin.flags import USAGE, check_settings, parse_flags, settings_lines
from mslite_tool.errors import Error
from mslite_tool.text import printable

FAILED = 255  # upstream returns -1


def main(arguments: list[str]) -> int:
    if "--help" in arguments:
        print(USAGE)
        return 0
    try:
        flags = parse_flags(arguments)
    except Error as error:
        return _fail(error, USAGE)

    from mslite_tool.dropin.affinity import cores_for
    from mslite_tool.dropin.dumps import dump_config
    from mslite_tool.dropin.run import run_benchmark
    from mslite_tool.files import exit_if_cut_short

    exit_if_cut_short(FAILED)
    try:
        for line in settings_lines(flags):
            print(printable(line))
        check_settings(flags)
        cores, dumps = cores_for(flags), dump_config()
    except Error as error:
        return _fail(error, "Benchmark init Error : -1")

    name = printable(Path(flags.modelFile).name)
    try:
        for line in run_benchmark(flags, cores, dumps):
            print("\t".join(map(printable, line.split("\t"))), flush=True)
    except Error as error:
        return _fail(error, f"Run Benchmark {name} Failed : -1")
    print(f"Run Benchmark {name} Success.")
    return 0


def _fail(error: Error, ending: str) -> int:
    sys.stdout.flush()
    print(*map(printable, str(error).split("\n")), ending, sep="\n", file=sys.stderr)
    return FAILED
