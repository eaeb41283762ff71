"""A repair as a page."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from mslite_tool.remedies.job import Outcome, Repair
from mslite_tool.reports.html.page import Cell, Figure, Note, Page, Rows, Section, Table, Tone
from mslite_tool.reports.html.plots import Plot, Point, Tick
from mslite_tool.reports.repair import facts, leading_changes, summary
from mslite_tool.text import plural

_FAILURES = {Outcome.IMPROVED: ("~", Tone.UNSURE), Outcome.UNHELPED: ("✗", Tone.BAD)}
_LARGEST = 1e6  # an infinite error is drawn as this


def repair_page(repair: Repair, model: Path, source: Path, warnings: Sequence[str]) -> str:
    word, text = summary(repair)
    glyph, tone = _FAILURES.get(word, ("✓", Tone.GOOD))
    notes = [Note("Warning", each, Tone.UNSURE) for each in warnings]
    notes += [Note(label.title(), line) for label, line in facts(repair) if label not in ("price", "checked", "metric")]
    sections = [_leading(repair), _curve(repair), _steps(repair)] if repair.steps else []
    meaning = "the roots of mean KL divergences" if repair.is_of_writing else "relative to the spread of the outputs"
    subject, footnote = f"{model.name} against {source.name}", f"Errors are {meaning}."
    figures = list(_figures(repair))
    return Page(subject, f"{glyph} {word.upper()}", tone, text, figures, notes, sections, footnote).html()


def _figures(repair: Repair) -> Iterator[Figure]:
    if judge := repair.judge:
        moved = f"{judge.before.ours:.4g}" + (f" → {repair.score_after.ours:.4g}" if repair.score_after else "")
        yield Figure(judge.before.metric.name, moved, f"in float, {judge.before.reference:.4g}")
    if repair.held_before is not None and repair.held_after is not None:
        how = "written model" if repair.is_proved_on_file else "simulated"
        note = f"{plural(len(repair.held_out), 'sample')}; {how}"
        yield Figure("Error, held out", f"{repair.held_before:.2g} → {repair.held_after:.2g}", note)
    moved = f"{repair.before:.2g}" + f" → {repair.after:.2g}" * bool(repair.steps)
    yield Figure("Error in the search", moved, plural(repair.searched, "sample"))
    if repair.steps:
        price = repair.steps[-1].price
        yield Figure(price.macs_title, f"{price.macs:.0%}")
        yield Figure("Quantisers gone", f"{price.quantisers:.0%}")


def _curve(repair: Repair) -> Section:
    errors = {0: repair.before} | {n: x.error for n, x in enumerate(repair.steps, 1)}
    count, top = len(repair.steps), min(max(errors.values()), _LARGEST) or 1
    points = [
        Point(n / count, min(error / top, 1), "data", f"{plural(n, 'step')}: {error:.3g}")
        for n, error in errors.items()
    ]
    plot = Plot(
        "Error against the number of steps",
        [Tick(0, "as it is"), Tick(1, plural(count, "step"))],
        [Tick(share, f"{share * top:.2g}") for share in (0, 0.5, 1)],
        [(each.x, each.y) for each in points],
        points,
    )
    return Section("Error against steps", [plot], f"On the {plural(repair.searched, 'sample')} of the search.")


def _leading(repair: Repair) -> Section:
    found, left = leading_changes(repair)
    rows: Rows = [[where, what, Cell(f"{share:.0%}", share, bar=share)] for where, what, share in found]
    more = f"And {plural(left, 'more change')}, which the JSON report lists." * bool(left)
    return Section("The changes that matter most", [Table(("Where", "Change", ">Share of the gain"), rows)], more)


def _steps(repair: Repair) -> Section:
    rows: Rows = [
        [
            Cell(str(number), number),
            step.remedy,
            Cell(str(len(step.changes)), len(step.changes)),
            *(Cell(f"{share:.1%}", share, bar=share) for share in (step.price.macs, step.price.quantisers)),
            Cell(f"{step.error:.3g}", step.error),
        ]
        for number, step in enumerate(repair.steps, 1)
    ]
    table = Table(
        (">#", "Remedy", ">Changes", f">{repair.price_before.macs_title}", ">Quantisers gone", ">Error"), rows
    )
    return Section("Steps", [table], "The figures of each take in all before it.")
