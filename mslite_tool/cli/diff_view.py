"""Show a diagnosis: the verdict first, and on one screen unless all is asked for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.text import Text

from mslite_tool.cli.console import Table, err, out
from mslite_tool.cli.diff_plot import error_plot
from mslite_tool.diagnosis import Culprit, Diagnosis, Hint, Metrics, TensorCheck, Verdict
from mslite_tool.text import format_shape, printable, some

_INDENT = 10
_MOST_HINTS = 3
_MOST_RANKED = 5
_WIDE, _DETAILS = 130, ("op", ">max abs", ">cosine", ">bias %")
_STYLES = {Verdict.PASS: "green", Verdict.FAIL: "bold red", Verdict.UNCHECKED: "yellow"}


@contextmanager
def progress_bar(samples: int) -> Iterator[Callable[[int, int], None] | None]:
    if not err.is_terminal:
        yield None
        return
    from rich.progress import BarColumn, Progress, TextColumn

    with Progress(TextColumn("{task.description}"), BarColumn(), console=err, transient=True) as bar:
        task, finished = bar.add_task("running", total=None), 0

        def advance(done: int, total: int) -> None:
            nonlocal finished
            text = f"input {finished + 1:,} of {samples:,}" if samples > 1 else f"checking {total:,} tensors"
            bar.update(task, description=text, completed=finished + done / total, total=samples)
            finished += done == total

        yield advance


def show_diagnosis(diagnosis: Diagnosis, show_all: bool = False) -> None:
    head = [*_verdict(diagnosis, show_all)]
    foot = [*_ranking(diagnosis, show_all), Text(), *_coverage(diagnosis, show_all)]
    used = sum(len(out.render_lines(each, pad=False)) for each in (*head, *foot))
    room = out.height - 2 - used if out.is_terminal and not show_all else None
    for each in (*head, *error_plot(diagnosis, out.width if out.is_terminal else 80, room), *foot):
        out.print(each)
    if show_all:
        out.print()
        out.print(_table(diagnosis.tensors))


def _line(label: str, text: str, style: str = "") -> Text:
    """A labelled paragraph, wrapped under its own first word on a terminal."""
    body = Text(printable(text), style)
    lines = body.wrap(out, max(out.width - _INDENT, 20)) if out.is_terminal else [body]
    for line in lines:
        line.rstrip()
    return Text.assemble((f"  {label}".ljust(_INDENT), "bold"), Text("\n" + " " * _INDENT).join(lines))


def _verdict(diagnosis: Diagnosis, show_all: bool) -> Iterator[Text]:
    word, style = ("PASS", "bold green") if diagnosis.passed else ("FAIL", "bold red")
    sample = f" (input {diagnosis.sample:,} of {diagnosis.samples:,})" if diagnosis.samples > 1 else ""
    sample = f", on each of {diagnosis.samples:,} inputs" if sample and diagnosis.passed else sample
    yield Text.assemble((word, style), "  ", (printable(diagnosis.summary) + sample, "bold"))
    shown = diagnosis.culprits if show_all else diagnosis.culprits[:1]
    for index, culprit in enumerate(shown):
        if index:
            yield Text(f"{index + 1}. {printable(culprit.layer.label if culprit.layer else culprit.tensor)}", "bold")
        yield from map(_hint, diagnosis.hints_for(culprit))
        yield from _evidence(culprit)
    if rest := diagnosis.culprits[len(shown) :]:
        yield _line("also", some((each.layer.name if each.layer else each.tensor for each in rest), 3))
    explained = {culprit.tensor for culprit in diagnosis.culprits}
    general = [hint for hint in diagnosis.hints if hint.tensor not in explained]
    yield from map(_hint, general if show_all else general[:_MOST_HINTS])
    checks = [diagnosis.checks[name] for name in diagnosis.comparison.graph.outputs if name in diagnosis.checks]
    outputs = {check.name: check.accumulated for check in checks if check.accumulated}
    worst = max(outputs, key=lambda name: outputs[name].relative_l2, default=None)
    if worst is not None and not any(each.check.name == worst for each in shown):
        which = f", in {worst!r}, the worst of {len(outputs):,}" if len(outputs) > 1 else ""
        yield _line("output", _figures(outputs[worst]) + which)


def _hint(hint: Hint) -> Text:
    return _line("hint", f"{hint.text} [{hint.kind}]", "yellow")


def _evidence(culprit: Culprit) -> Iterator[Text]:
    check, span = culprit.check, culprit.span
    yield _line("tensor", f"{check.name!r} {format_shape(check.shape)}: {check.reason}")
    if not culprit.is_located:
        yield _line("span", f"{len(span):,} layers lead to it unchecked, from {span[0].name!r} to {span[-1].name!r}")
    if metrics := check.local or check.accumulated:
        allowed = "" if check.allowed is None else f" (allowed {check.allowed:.2g})"
        yield _line("local" if check.local else "error", _figures(metrics, allowed))
    for element in check.worst[:1]:
        values = f"ours {element.ours:.6g}, reference {element.reference:.6g}"
        yield _line("worst", f"at {format_shape(element.index)}: {values}")


def _figures(metrics: Metrics, remark: str = "") -> str:
    steps = "" if metrics.steps is None else f" ({metrics.steps:.3g} steps)"
    text = (
        f"relative L2 {metrics.relative_l2:.2g}{remark}, max {metrics.max_abs:.3g}{steps}, cosine {metrics.cosine:.6f}"
    )
    ours, theirs = metrics.nan + metrics.inf, metrics.reference_nan + metrics.reference_inf
    return text + (f"; not finite: {ours:,} of ours, {theirs:,} of the reference's" if ours or theirs else "")


def _ranking(diagnosis: Diagnosis, show_all: bool) -> Iterator[Text | Table]:
    ranked = diagnosis.quantisation
    if not ranked or not (diagnosis.passed or show_all):
        return
    table = Table("noisiest layers", "op", ">SQNR dB", ">of noise", ">clipped", "")
    most_clipped = max(ranked, key=lambda each: each.clipped)
    shown = ranked if show_all else ranked[:_MOST_RANKED]
    for each in shown if most_clipped in shown or most_clipped.clipped < 1e-3 else (*shown[:-1], most_clipped):
        advice = Text("keep in float", "yellow") if each.keep_float else ""
        table.add_row(
            each.layer.name, each.layer.type, f"{each.sqnr_db:.1f}", f"{each.share:.0%}", f"{each.clipped:.1%}", advice
        )
    yield Text()
    yield table


def _coverage(diagnosis: Diagnosis, show_all: bool) -> Iterator[Text]:
    ways = Counter(check.matched_by.partition(",")[0] for check in diagnosis.tensors)
    matched = ", ".join(f"{count:,} by {way}" for way, count in ways.most_common())
    precision = diagnosis.precision
    source = "" if precision.source == "default" else f", from {precision.source}"
    yield Text(f"Matched {matched}. Precision: {precision.name}{source}.", "dim")
    left = {"Unchecked in the model": diagnosis.unchecked, "Unmatched in the reference": diagnosis.unmatched}
    if show_all:
        yield from (Text(printable(f"{title}: {some(names, len(names))}")) for title, names in left.items() if names)
        return
    counts = (
        f"{len(diagnosis.unchecked):,} of ours unchecked, {len(diagnosis.unmatched):,} of the reference's unmatched"
    )
    yield Text(f"{counts}; --all lists them." if any(left.values()) else "--all lists every tensor.", "dim")


def _table(checks: Sequence[TensorCheck]) -> Table:
    """A narrow terminal gets only the columns that decide."""
    rows = list(map(_row, checks))
    wide = not out.is_terminal or out.width >= _WIDE
    headers = [header for header in rows[0] if wide or header not in _DETAILS]
    table = Table(*headers)
    for row in rows:
        table.add_row(*(row[header] for header in headers))
    return table


def _row(check: TensorCheck) -> dict[str, str | Text]:
    def figure(value: float | None, form: str = ".1e") -> str:
        return "-" if value is None else format(value, form)

    whole = check.accumulated
    partner = "" if check.reference_name == check.name else f": {check.reference_name}"
    return {
        "": Text("?" if check.verdict is Verdict.UNCHECKED else check.verdict.upper(), _STYLES[check.verdict]),
        "tensor": check.name,
        "op": check.layer.type if check.layer else "input",
        ">local": figure(check.local.relative_l2 if check.local else None),
        ">allowed": figure(check.allowed),
        ">accumulated": figure(whole.relative_l2 if whole else None),
        ">max abs": figure(whole.max_abs if whole else None, ".2e"),
        ">cosine": figure(whole.cosine if whole else None, ".6f"),
        ">bias %": figure(whole.mean_bias if whole else None, ".3g"),
        "matched by": check.matched_by + partner,
    }
