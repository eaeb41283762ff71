"""What a target makes of a model, as text and as JSON."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rich.console import Console
from rich.text import Text

from mslite_tool.graph import Graph
from mslite_tool.profiling.units import format_ms, format_share
from mslite_tool.reports.table import Table
from mslite_tool.targets import Fit, Kind
from mslite_tool.text import format_bytes, format_count, plural, printable, some

_HEADINGS = {
    Kind.REFUSED: ("It cannot run", "red"),
    Kind.WRONG: ("It gets wrong", "red"),
    Kind.RISK: ("It may go wrong in", "yellow"),
    Kind.CPU: ("Left to the plain CPU kernels", "yellow"),
}
_SLOWEST, _NAMED = 10, 8  # layers; --json has all


def target_json(fit: Fit) -> dict[str, Any]:
    return {"name": fit.name, "runs": fit.runs, **vars(fit)}


def show_fit(console: Console, fit: Fit, graph: Graph) -> None:
    word, style, text = headline(fit)
    console.print(Text.assemble((word, f"bold {style}"), "  ", (printable(text), "bold")))
    for label, line in figures(fit):
        console.print(Text.assemble((f"  {label:8}", "dim"), printable(line)))
    for kind, (heading, colour) in _HEADINGS.items():
        groups = {key[1:]: names for key, names in problems_by_cause(fit).items() if key[0] is kind}
        if groups:
            console.print(f"\n{heading}:", style=f"bold {colour}")
        for (op, reason), names in groups.items():
            console.print(printable(f"  {op or 'The whole model'}: {reason}"))
            if names:
                console.print(printable(f"    in {some(names, _NAMED)}"))
    if fit.cycles:
        console.print()
        console.print(_cycles(fit, graph))
    if fit.resolver:
        console.print("\nRegister these operators:", style="bold")
        console.print("\n".join(f"  {line}" for line in fit.resolver))
    if fit.notes:
        console.print()
    for note in fit.notes:
        console.print(printable(note), style="dim")


def problems_by_cause(fit: Fit) -> dict[tuple[Kind, str | None, str], list[str]]:
    """The layers for each kind of problem, op and reason; the gravest kinds first."""
    groups: dict[tuple[Kind, str | None, str], list[str]] = {}
    for each in sorted(fit.problems, key=lambda each: list(Kind).index(each.kind)):
        groups.setdefault((each.kind, each.op, each.text), []).extend(filter(None, [each.layer]))
    return groups


def headline(fit: Fit) -> tuple[str, str, str]:
    """The verdict's word, its colour, and a sentence."""
    refused, wrong = ({x.layer for x in fit.problems if x.kind is kind} for kind in (Kind.REFUSED, Kind.WRONG))
    if refused:
        what = "the model" if None in refused else plural(len(refused), "layer")
        return "DOES NOT RUN", "red", f"{fit.title} refuses {what}"
    if wrong:
        what = "its outputs" if None in wrong else plural(len(wrong), "layer")
        return "WRONG", "red", f"{fit.title} runs the model, but gets {what} wrong"
    return "RUNS", "green", f"on {fit.title}"


def figures(fit: Fit) -> Iterator[tuple[str, str]]:
    if fit.partitions is not None:
        taken, left = sum(map(len, fit.partitions)), [x.op or "" for x in fit.problems if x.kind is Kind.CPU]
        text = f"{fit.accelerator} takes {taken:,} of {plural(taken + len(left), 'layer')}"
        text += f", in {plural(len(fit.partitions), 'piece')}" * bool(taken)
        yield "layers", text + f"; it leaves {', '.join(dict.fromkeys(left))}" * bool(left and taken)
    for label, size, what in (("arena", fit.arena_bytes, "of RAM"), ("flash", fit.flash_bytes, "for the model")):
        if size:
            yield label, f"{format_bytes(size)} {what} ({size:,} bytes)"
    if fit.cycles and fit.estimated_ms:
        yield "time", f"about {format_ms(fit.estimated_ms)} on {fit.accelerator}"


def _cycles(fit: Fit, graph: Graph) -> Table:
    cycles, types = fit.cycles or {}, {layer.name: layer.type for layer in graph.layers}
    table, total = Table("Layer", "Op", ">Cycles", ">Share"), sum(cycles.values())
    slowest = sorted(cycles, key=lambda name: -cycles[name])
    for name in slowest[:_SLOWEST]:
        table.add_row(name, types[name], format_count(cycles[name]), format_share(cycles[name] / total))
    if rest := sum(cycles[name] for name in slowest[_SLOWEST:]):
        table.add_row(f"{len(slowest) - _SLOWEST:,} more", "", format_count(rest), format_share(rest / total))
    return table
