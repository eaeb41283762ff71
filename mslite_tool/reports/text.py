"""Show a diagnosis: the verdict first, and on one screen unless all is asked for."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions
from rich.text import Text

from mslite_tool.diagnosis import Culprit, Diagnosis, Hint, HintKind, Metrics, TensorCheck, Verdict
from mslite_tool.diagnosis.causes.hints import INPUT_KINDS, QUANTISATION_KINDS
from mslite_tool.diagnosis.checked import Status
from mslite_tool.diagnosis.experiments.modules import ModuleEffect
from mslite_tool.diagnosis.outputs.writing import Writing
from mslite_tool.diagnosis.rounding import OWN, Source
from mslite_tool.reports.depth import text_plot
from mslite_tool.reports.plain import printed
from mslite_tool.reports.table import Table
from mslite_tool.reports.task import parting_of, task_figures
from mslite_tool.text import format_shape, plural, printable, some

_INDENT = 10
_MOST_HINTS = 3
_MOST_RANKED = 5
_WIDE, _DETAILS = 130, ("op", ">max abs", ">cosine", ">bias %")
_STYLES = {
    Verdict.PASS: "green",
    Verdict.FAIL: "bold red",
    Verdict.UNCHECKED: "yellow",
    Verdict.INCONCLUSIVE: "reverse yellow",
}


def as_text(diagnosis: Diagnosis) -> str:
    return printed(lambda out: show_diagnosis(out, diagnosis))


def show_diagnosis(out: Console, diagnosis: Diagnosis, show_all: bool = False) -> None:
    head = [*_verdict(diagnosis, show_all)]
    foot = [*_ranking(diagnosis, show_all), Text(), *_coverage(diagnosis, show_all)]
    used = sum(len(out.render_lines(each, pad=False)) for each in (*head, *foot))
    room = out.height - 2 - used if out.is_terminal and not show_all else None
    for each in (*head, *text_plot(diagnosis, out.width if out.is_terminal else 80, room), *foot):
        out.print(each)
    if show_all:
        out.print()
        out.print(_table(diagnosis.tensors, wide=not out.is_terminal or out.width >= _WIDE))


@dataclass(frozen=True)
class Line:
    """A labelled paragraph, wrapped under its own first word on a terminal."""

    label: str
    text: str
    style: str = ""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        body = Text(printable(self.text), self.style)
        lines = body.wrap(console, max(console.width - _INDENT, 20)) if console.is_terminal else [body]
        for line in lines:
            line.rstrip()
        yield Text.assemble((f"  {self.label}".ljust(_INDENT), "bold"), Text("\n" + " " * _INDENT).join(lines))


def _verdict(diagnosis: Diagnosis, show_all: bool) -> Iterator[Text | Line]:
    word, count = diagnosis.verdict.upper(), len(diagnosis.sample_names)
    writing = diagnosis.results.task.writing
    yield Text.assemble((word, f"bold {_STYLES[diagnosis.verdict]}"), "  ", (printable(diagnosis.summary), "bold"))
    yield from _results(diagnosis)
    shown = diagnosis.culprits if show_all else diagnosis.culprits[:1]
    for index, culprit in enumerate(shown):
        if index:
            yield Text(f"{index + 1}. {printable(culprit.label)}", "bold")
        hints = diagnosis.hints_for(culprit)
        yield from (_hint(each) for each in hints if each.kind is not HintKind.NEXT_STEP)
        # Hints on quantisation are about the outputs, not this tensor.
        if not any(each.kind in QUANTISATION_KINDS for each in hints):
            yield from _evidence(
                culprit, is_outside=any(each.kind in {*INPUT_KINDS, HintKind.SAMPLE_ORDER} for each in hints)
            )
        yield from (_hint(each) for each in hints if each.kind is HintKind.NEXT_STEP)
    if rest := diagnosis.culprits[len(shown) :]:
        yield Line("also", some(map(_short_name, rest), 3))
    if (count == 1 or diagnosis.comparison.sample.is_probe) and not writing:
        yield from _output(diagnosis, shown)
    explained = {culprit.tensor for culprit in diagnosis.culprits}
    general = [hint for hint in diagnosis.hints if hint.tensor not in explained]
    yield from map(_hint, general if show_all else general[:_MOST_HINTS])
    yield from (Line("warning", text, "yellow") for text in diagnosis.warnings)
    for label, status in (("checked", Status.SHOWN), ("untried", Status.UNTRIED)):
        texts = [each.text for each in diagnosis.checked if each.status is status]
        if texts and (diagnosis.verdict is Verdict.PASS or show_all):
            yield Line(label, "; ".join(texts))
    yield from (
        Line("also", x.text) for x in diagnosis.checked if x.status is Status.FAILED and x.text not in diagnosis.summary
    )
    if diagnosis.could_miss is not None:
        yield Line("unseen", _unseen(diagnosis), "dim")
    if writing:
        yield from _texts(writing)


def _unseen(diagnosis: Diagnosis) -> str:
    if not diagnosis.could_miss:
        return "A fault could be missed if it changes none of these values."
    text = f"A fault could be missed if it moves a compared tensor by under {diagnosis.could_miss:.2g} (relative L2)."
    if looser := diagnosis.looser:
        check = looser[0]
        peak = f", whose values reach {check.accumulated.reference_peak:.2g}" if check.accumulated else ""
        text += f" In {plural(len(looser), 'tensor')} that limit is up to {check.allowed:.2g}, in {check.name!r}{peak}."
    return text


def _short_name(culprit: Culprit) -> str:
    return culprit.origin.module or (culprit.layer.name if culprit.layer else culprit.tensor)


def _results(diagnosis: Diagnosis) -> Iterator[Line]:
    results, task, names = diagnosis.results, diagnosis.results.task, diagnosis.sample_names
    if len(names) > 1 and results.output and not task.writing:
        worst = results.furthest_first[0]
        text = f"{results.error:.2g} of the spread of {results.part} over {len(names):,} samples"
        yield Line("error", f"{text}; worst is {names[worst]!r}, with {results.errors[worst]:.2g}")
    for label, figures in itertools.groupby(task_figures(diagnosis), lambda each: each.label):
        yield Line(label, "; ".join(each.sentence for each in figures))
    if task.score and len(names) > 1 and (hurt := [x for x in results.worst_first if task.score.harms.get(x, 0) > 0]):
        yield Line("costly", some((names[index] for index in hurt[:3]), 3))
    if task.flipped and task.answers > 1 and not task.is_guess:
        yield Line("flipped", some(task.flipped, 3))


def _texts(writing: Writing) -> Iterator[Line | Text]:
    for text in (each for each in writing.worst_first if each.own_text is not None):
        yield Text()
        yield Line("prompt", f"{text.prompt!r} ({text.name}): KL {text.kl:.2g}; {parting_of(text)}")
        yield Line("source", repr(text.reference_text))
        yield Line("model", repr(text.own_text))


def _modules(modules: Sequence[ModuleEffect], show_all: bool) -> Iterator[Text | Table]:
    table, whole = Table("module", ">layers", ">KL alone", ">share"), sum(each.effect for each in modules) or 1
    for each in modules if show_all else modules[:_MOST_RANKED]:
        table.add_row(each.name, f"{len(each.layers):,}", f"{each.effect:.2g}", f"{each.effect / whole:.0%}")
    yield Text()
    yield table


def _output(diagnosis: Diagnosis, shown: Sequence[Culprit]) -> Iterator[Line]:
    checks = [diagnosis.checks[name] for name in diagnosis.comparison.graph.outputs if name in diagnosis.checks]
    outputs = {check.name: check.accumulated for check in checks if check.accumulated}
    worst = max(outputs, key=lambda name: outputs[name].relative_l2, default=None)
    if worst is not None and not any(each.check.name == worst for each in shown):
        which = f", in {worst!r}, the worst of {len(outputs):,}" if len(outputs) > 1 else ""
        own = "" if diagnosis.numerics.arithmetic is OWN or not outputs[worst].max_abs else f", from {OWN.name}"
        yield Line("output", _figures(outputs[worst]) + which + own)


def _hint(hint: Hint) -> Line:
    return (
        Line("next", hint.text, "cyan")
        if hint.kind is HintKind.NEXT_STEP
        else Line("hint", f"{hint.text} [{hint.kind}]", "yellow")
    )


def _evidence(culprit: Culprit, is_outside: bool) -> Iterator[Line]:
    check, span, origin = culprit.check, culprit.span, culprit.origin
    if origin.source and not is_outside:
        yield Line("code", origin.source)
    yield Line("tensor", f"{check.name!r} {format_shape(check.shape)}: {check.reason}")
    if not culprit.is_located and not is_outside and set(span) <= set(check.span) and not culprit.source:
        yield Line("span", f"{len(span):,} layers could hold the fault, from {span[0].name!r} to {span[-1].name!r}")
    if metrics := check.local or check.accumulated:
        allowed = "" if check.allowed is None else f" (allowed {check.allowed:.2g})"
        yield Line("local" if check.local else "error", _figures(metrics, allowed))
    for element in check.worst[:1]:
        values = f"ours {element.ours:.6g}, reference {element.reference:.6g}"
        yield Line("worst", f"at {format_shape(element.index)}: {values}")


def _figures(metrics: Metrics, remark: str = "") -> str:
    steps = "" if metrics.steps is None else f" ({metrics.steps:.3g} step{'s' * (metrics.steps != 1)})"
    text = (
        f"relative L2 {metrics.relative_l2:.2g}{remark}, max {metrics.max_abs:.3g}{steps}, cosine {metrics.cosine:.6f}"
    )
    ours, theirs = metrics.nan + metrics.inf, metrics.reference_nan + metrics.reference_inf
    return text + (f"; not finite: {ours:,} of ours, {theirs:,} of the reference's" if ours or theirs else "")


def _ranking(diagnosis: Diagnosis, show_all: bool) -> Iterator[Text | Table]:
    ranked, modules = diagnosis.quantisation, diagnosis.evidence[0].modules
    if modules:
        yield from _modules(modules, show_all)
    if not ranked or (modules and not show_all):
        return
    if any(each.effect for each in ranked):
        ranked = tuple(sorted(ranked, key=lambda each: (not each.keep_float, -(each.effect or 0))))
    elif diagnosis.culprits and not show_all:
        return
    table = Table("layer", "op", ">of the error", ">SQNR dB", ">of local noise", ">clipped", "")
    most_clipped = max(ranked, key=lambda each: each.clipped)
    shown = ranked if show_all else ranked[:_MOST_RANKED]
    for each in shown if most_clipped in shown or most_clipped.clipped < 1e-3 else (*shown[:-1], most_clipped):
        effect, advice = (
            "" if each.effect is None else f"{each.effect:.0%}",
            Text("keep in float", "yellow") if each.keep_float else "",
        )
        figures = f"{each.sqnr_db:.1f}", f"{each.share:.0%}", f"{each.clipped:.1%}"
        table.add_row(each.layer.name, each.layer.type, effect, *figures, advice)
    yield Text()
    yield table


def _coverage(diagnosis: Diagnosis, show_all: bool) -> Iterator[Text]:
    ways = Counter(check.pair.match for check in diagnosis.tensors)
    matched = ", ".join(f"{count:,} by {way}" for way, count in ways.most_common())
    numerics, names = diagnosis.numerics, diagnosis.sample_names
    source = "" if numerics.source is Source.DEFAULT else f", from {numerics.source}"
    sample = f" Layers were examined on {diagnosis.comparison.sample.name!r}." if len(names) > 1 else ""
    yield Text(printable(f"Matched {matched}. Precision: {numerics.precision.name}{source}.{sample}"), "dim")
    left = {"Unchecked in the model": diagnosis.unchecked, "Unmatched in the reference": diagnosis.unmatched}
    if show_all:
        yield from (Text(printable(f"{title}: {some(names, len(names))}")) for title, names in left.items() if names)
        return
    counts = (
        f"{len(diagnosis.unchecked):,} of ours unchecked, {len(diagnosis.unmatched):,} of the reference's unmatched"
    )
    yield Text(f"{counts}; --all lists them." if any(left.values()) else "--all lists every tensor.", "dim")


def _table(checks: Sequence[TensorCheck], wide: bool) -> Table:
    """A narrow terminal gets only the columns that decide."""
    rows = list(map(_row, checks))
    headers = [header for header in rows[0] if wide or header not in _DETAILS]
    table = Table(*headers)
    for row in rows:
        table.add_row(*(row[header] for header in headers))
    return table


def _row(check: TensorCheck) -> dict[str, str | Text]:
    def figure(value: float | None, form: str = ".1e") -> str:
        return "-" if value is None else format(value, form)

    whole = check.accumulated
    partner = "" if check.pair.theirs == check.name else f": {check.pair.theirs}"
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
        "matched by": f"{check.pair}{partner}",
    }
