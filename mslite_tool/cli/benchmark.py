"""`mslite-tool benchmark`."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from mslite_tool.cli.html_option import HtmlOption, check_html
from mslite_tool.cli.options import MOST_THREADS, FloatType, JsonOption, ModelOptions, number
from mslite_tool.errors import InputError


@dataclass(frozen=True)
class SweepOptions(ModelOptions):
    """The shared options, with room for several thread counts and shapes."""

    shapes: Annotated[
        list[str] | None,
        Option("--shape", metavar="[NAME=]1,3,224,224", help="An input's shape. Repeat it for one input to sweep."),
    ] = None
    threads: Annotated[
        str | None, Option(metavar="N[,N...]", help="Threads to use, or several counts to sweep. Default: up to 4.")
    ] = None  # type: ignore[assignment]

    def thread_counts(self) -> tuple[int, ...]:
        counts = [] if self.threads is None else [each.strip() for each in self.threads.split(",")]
        if not all(count.isdecimal() and len(count) < 9 and 1 <= int(count) <= MOST_THREADS for count in counts):
            raise InputError(f"--threads takes numbers from 1 to {MOST_THREADS}, as in 1,2,4, not {self.threads!r}")
        return tuple(dict.fromkeys(map(int, counts)))

    def points(self) -> list[ModelOptions]:
        """Plain options for each set of shapes. The inputs' nth shapes go together; a lone one serves all."""
        by_input: dict[str, list[str]] = {}
        for text in self.shapes or ():
            by_input.setdefault(text.rpartition("=")[0], []).append(text)
        counts = {len(texts) for texts in by_input.values()} - {1} or {1}
        if len(counts) > 1:
            raise InputError("to sweep shapes, give each input either one --shape or as many as the others")
        plain = ModelOptions(**{name: value for name, value in vars(self).items() if name != "threads"})
        return [replace(plain, shapes=[t[n % len(t)] for t in by_input.values()]) for n in range(counts.pop())]


def benchmark(
    options: SweepOptions,
    runtimes: Annotated[
        list[str] | None,
        Option(
            "--runtime",
            metavar="NAME[,NAME...]",
            help="What to time: mslite-tool (the default), onnxruntime, litert and so on. Several are compared.",
        ),
    ] = None,
    profile: Annotated[
        Path | None,
        Option(metavar="FILE", help="Show a device's profile instead: MindSpore Lite's, ONNX Runtime's or TFLite's."),
    ] = None,
    loops: Annotated[
        int | None, Option(metavar="N", parser=number(int, 1), help="Timed runs. Default: until the median is stable.")
    ] = None,
    warmup: Annotated[int, Option(metavar="N", parser=number(int, 0), help="Untimed runs, after the first.")] = 3,
    max_time: Annotated[
        float, Option(metavar="SECONDS", parser=number(float, 0.001), help="Stop after this long, even if unstable.")
    ] = 10,
    no_fuse: Annotated[bool, Option("--no-fuse", help="Time each layer alone.")] = False,
    all_layers: Annotated[bool, Option("--all-layers", help="List every row in running order.")] = False,
    json: JsonOption = None,
    csv: Annotated[Path | None, Option(metavar="FILE|-", help="Write the rows as CSV.")] = None,
    trace: Annotated[Path | None, Option(metavar="FILE|-", help="Write one run as a trace for Perfetto.")] = None,
    html: HtmlOption = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Write the model with the fixes that the notes suggest."),
    ] = None,
    baseline: Annotated[Path | None, Option(metavar="FILE", help="Compare with an earlier --json report.")] = None,
    max_regression: Annotated[
        str | None, Option(metavar="PERCENT", help="Exit 1 if slower than the baseline by more than this. Default: 5%.")
    ] = None,
) -> None:
    """Time a model: its latency, and each layer's share.

    With --modelFile=FILE, this takes the flags of MindSpore Lite's benchmark instead.
    """
    from mslite_tool.backends import OURS
    from mslite_tool.benchmarking import check_output, with_cures
    from mslite_tool.cli.console import err, is_stdout, note, out, progress_bar, timing_bar, write_report
    from mslite_tool.cli.opening import check_precision, feed_spec, model_request, opened
    from mslite_tool.profiling import documents
    from mslite_tool.profiling.baseline import compare
    from mslite_tool.profiling.benchmark import Regimen
    from mslite_tool.profiling.benchmark import benchmark as measure
    from mslite_tool.profiling.device import read_profile
    from mslite_tool.reports.benchmark import show_comparisons, show_report, show_warnings
    from mslite_tool.runtime.work import Work
    from mslite_tool.tensorio.samples import first_sample
    from mslite_tool.tensorio.writing import check_writable

    names = tuple(dict.fromkeys(name.strip() for text in runtimes or () for name in text.split(",")))
    threads, allowance = options.thread_counts(), _allowance(max_regression, baseline)
    check_precision(options, names)
    outputs = [path for path in (json, csv, trace, output) if path]
    if len({path.resolve() for path in outputs}) < len(outputs) or is_stdout(output):
        raise InputError("--json, --csv, --trace and --output need different destinations")
    check_html(html, *outputs)
    old = documents.read_report(baseline) if baseline else None

    first, *further = options.points()
    session = opened(model_request(first))
    inputs = [first_sample(session.graph, feed_spec(point)) for point in (first, *further)]
    given = [read_profile(profile, session.graph, session.sample.values)] if profile else []
    check_output(output, session.graph)
    for path in filter(None, (*outputs, html)):
        check_writable(path)
    settings = Regimen(threads or (session.threads,), names or (() if given else (OURS,)), loops, warmup, max_time)
    for text in (text for feeds in inputs for text in feeds.notes if settings.runtimes):
        note(text)
    if options.precision is FloatType.FP16:
        note("fp16 is imitated by rounding, which adds time; a half-precision device would be faster instead")
    with timing_bar() as progress:
        values = [feeds.values for feeds in inputs]
        report = measure(session.graph, values, replace(settings, fuse=not no_fuse), progress, load_ms=session.load_ms)
    is_plain = not (names or given or no_fuse or options.precision is FloatType.FP16)
    with progress_bar() as shown:
        report, has_written = with_cures(report, session.graph, inputs[0], is_plain, output, Work(progress=shown))
    report = replace(report, timings=(*given, *report.timings))
    comparisons = compare(old, report, allowance) if old else ()

    if json:
        write_report(json, documents.report_json(report, comparisons))
    if csv:
        write_report(csv, documents.report_csv(report))
    if trace:
        write_report(trace, documents.report_trace(report))
    if html:
        from mslite_tool.reports.html.benchmark import benchmark_page

        write_report(html, benchmark_page(report, comparisons, allowance))
    if not any(map(is_stdout, outputs)):
        show_report(out, report, all_layers)
    show_warnings(err, report)
    show_comparisons(err if any(map(is_stdout, outputs)) else out, report, comparisons, allowance)
    if output:
        note(
            f"wrote {output}" if has_written else f"no fix was both safe and faster, so nothing was written to {output}"
        )
    if not all(comparison.passed for comparison in comparisons):
        raise Exit(1)


def _allowance(text: str | None, baseline: Path | None) -> float:
    if text is not None and not baseline:
        raise InputError("--max-regression needs --baseline")
    try:
        percent = 5 if text is None else float(text.strip().removesuffix("%"))
    except ValueError:
        percent = math.nan
    if not 0 <= percent < math.inf:
        raise InputError(f"--max-regression must be a percentage such as 5%, not {text!r}")
    return percent / 100
