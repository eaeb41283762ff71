"""A diagnosis as a page."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path

from mslite_tool.diagnosis import Culprit, Diagnosis, HintKind, Metrics, TensorCheck, Verdict
from mslite_tool.diagnosis.checked import Status
from mslite_tool.diagnosis.outputs.writing import Writing
from mslite_tool.reports.depth import depth_points, error_of, output_error
from mslite_tool.reports.html.culprits import culprit_section
from mslite_tool.reports.html.page import Block, Cell, Figure, Note, Page, Rows, Section, Table, Tone
from mslite_tool.reports.html.pictures import Gallery, Picture, photograph
from mslite_tool.reports.html.plots import Plot, Point, Tick
from mslite_tool.reports.marks import Mark, check_mark, layer_marks
from mslite_tool.reports.samples import SampleRow, sample_rows, thumbnail
from mslite_tool.reports.task import parting_of, task_figures
from mslite_tool.tensorio.samples import Samples
from mslite_tool.text import format_shape, plural, some

_SHOWN_CULPRITS = 3
_MOST_PICTURES, _THUMBNAIL = 24, 112  # The most pictures that are shown, and their size in pixels.
_MOST_SAMPLES = 1000
_VERDICTS = {Verdict.PASS: ("✓", Tone.GOOD), Verdict.FAIL: ("✗", Tone.BAD), Verdict.INCONCLUSIVE: ("?", Tone.UNSURE)}
_TONES = {Mark.PASS: Tone.GOOD, Mark.FAIL: Tone.BAD, Mark.SUSPECT: Tone.UNSURE, Mark.HARMFUL: Tone.UNSURE}


def diagnosis_page(diagnosis: Diagnosis, samples: Samples | None, model: Path, reference: str) -> str:
    """`samples` give the pictures."""
    (glyph, tone), marks = _VERDICTS[diagnosis.verdict], layer_marks(diagnosis)
    sections = [
        *_depth(diagnosis, marks),
        *_culprits(diagnosis),
        *(
            _writing(diagnosis, writing)
            if (writing := diagnosis.results.task.writing)
            else _samples(diagnosis, samples)
        ),
        *_quantisation(diagnosis),
        _tensors(diagnosis, marks),
    ]
    numerics, examined = diagnosis.numerics, diagnosis.comparison.sample.name
    footnote = f"Precision: {numerics.precision.name}, from {numerics.source}."
    footnote += f" Layers were examined on {examined!r}." * (len(diagnosis.sample_names) > 1)
    subject, badge = f"{model.name} against {Path(reference).name}", f"{glyph} {diagnosis.verdict.upper()}"
    figures, notes = list(_figures(diagnosis)), list(_notes(diagnosis))
    return Page(subject, badge, tone, diagnosis.summary, figures, notes, sections, footnote).html()


def _figures(diagnosis: Diagnosis) -> Iterator[Figure]:
    task, count = diagnosis.results.task, len(diagnosis.sample_names)
    if (error := output_error(diagnosis)) is not None and not task.writing:
        note = f"of the spread, over {count:,} samples" if count > 1 else "relative L2, on one sample"
        yield Figure("Output error", f"{error:.2g}", note)
    yield from (Figure(each.title, each.value, each.note) for each in task_figures(diagnosis))
    judged = sum(each.verdict is not Verdict.UNCHECKED for each in diagnosis.tensors)
    yield Figure("Tensors checked", f"{judged:,}", f"{len(diagnosis.unchecked):,} unchecked")
    if diagnosis.culprits:
        yield Figure("Culprits", f"{len(diagnosis.culprits):,}")


def _notes(diagnosis: Diagnosis) -> Iterator[Note]:
    for hint in diagnosis.hints:
        yield Note("Next" if hint.kind is HintKind.NEXT_STEP else "Hint", hint.text)
    yield from (Note("Warning", text, Tone.UNSURE) for text in diagnosis.warnings)
    if diagnosis.comparison.sample.random:
        yield Note("Warning", "The input was random.", Tone.UNSURE)
    for label, status in (("Checked", Status.SHOWN), ("Untried", Status.UNTRIED), ("Also", Status.FAILED)):
        if texts := [x.text for x in diagnosis.checked if x.status is status and x.text not in diagnosis.summary]:
            yield Note(label, "; ".join(texts))
    if least := diagnosis.could_miss:
        yield Note("Unseen", f"A fault could be missed if it moves a compared tensor by under {least:.2g}.")


def _depth(diagnosis: Diagnosis, marks: Mapping[str, Mark]) -> Iterator[Section]:
    axis, found = depth_points(diagnosis, marks)
    if (last := len(found) - 1) < 1:
        return
    points = [
        Point(n / last, own, _TONES.get(mark, Tone.PLAIN), _point_title(check))
        for n, (mark, own, _, check) in sorted(enumerate(found), key=lambda each: each[1].mark)
        if own is not None
    ]
    present = sorted({each.mark for each in found if each.own is not None})
    plot = Plot(
        "Relative error by depth",
        [Tick(0, "first layer"), Tick(1, "last layer")],
        [Tick((p - axis.low) / (axis.high - axis.low), f"1e{p}" if p else "1") for p in range(axis.low, axis.high + 1)],
        [(n / last, each.accumulated) for n, each in enumerate(found)],
        points,
        legend=[("line", "Accumulated"), *((_TONES.get(mark, Tone.PLAIN), mark.meaning) for mark in present)],
    )
    caption = "Relative L2 error. A dot is a layer's own error, when it is given the reference's inputs."
    yield Section("Error by depth", [plot], caption)


def _point_title(check: TensorCheck) -> str:
    return f"{check.layer.name if check.layer else check.name}: {error_of(check.local or check.accumulated):.2g}"


def _culprits(diagnosis: Diagnosis) -> Iterator[Section]:
    """A section for each of the first culprits. One with no hint, in an op already shown, is skipped as a repeat."""
    kinds: dict[object, Culprit] = {}
    for each in diagnosis.culprits:
        op = each.layer and each.layer.type
        kinds.setdefault(each.tensor if op in kinds and diagnosis.hints_for(each) else op, each)
    shown = list(kinds.values())[:_SHOWN_CULPRITS]
    yield from (culprit_section(diagnosis, each) for each in shown)
    if len(diagnosis.culprits) > len(shown):
        rows: Rows = [
            [Cell(str(rank), rank), each.label, each.check.reason, _error(each.check.local or each.check.accumulated)]
            for rank, each in enumerate(diagnosis.culprits, 1)
        ]
        yield Section("All culprits", [Table((">#", "Where", "What is seen", ">Own error"), rows)], "Likeliest first.")


def _samples(diagnosis: Diagnosis, samples: Samples | None) -> Iterator[Section]:
    if len(rows := sample_rows(diagnosis)) < 2:
        return
    flipped, score = [each for each in rows if each.is_flipped], diagnosis.results.task.score
    pictures = []
    for row in (flipped or rows)[:_MOST_PICTURES]:
        graph = diagnosis.comparison.graph
        if samples is None or (pixels := thumbnail(graph, samples[row.index], _THUMBNAIL, enlarges=False)) is None:
            break
        pictures.append(Picture(photograph(pixels), row.name, _answers(row)))
    cells: Rows = [
        [
            row.name,
            Cell(row.ours, tone=Tone.BAD if row.is_flipped else Tone.PLAIN),
            row.reference,
            row.label,
            "flipped" * row.is_flipped,
            Cell(f"{row.error:.2g}", row.error),
            Cell(score.amount(harm), harm) if score and (harm := score.harms.get(row.index)) else "",
        ]
        for row in rows[:_MOST_SAMPLES]
    ]
    blocks: list[Block] = [Gallery("samples", pictures)] if pictures else []
    blocks.append(Table(("Sample", "Ours", "Reference", "Label", "Answer", ">Error", ">Costs the metric"), cells))
    caption = f"{len(flipped):,} of {len(rows):,} differ from the reference in their answer. " * bool(flipped)
    caption += "Worst first." + f" The table ends after {_MOST_SAMPLES:,}." * (len(rows) > _MOST_SAMPLES)
    yield Section("Flipped samples" if flipped else "Samples", blocks, caption)


def _writing(diagnosis: Diagnosis, writing: Writing) -> Iterator[Section]:
    blocks: list[Block] = []
    for text in (each for each in writing.worst_first if each.own_text is not None):
        blocks += [
            Note("Prompt", text.prompt, Tone.UNSURE),
            Note("Source", text.reference_text),
            Note("Model", text.own_text or ""),
        ]
    rows: Rows = [
        [text.prompt, text.reference_text, parting_of(text), Cell(f"{text.kl:.2g}", text.kl)]
        for text in writing.worst_first[:_MOST_SAMPLES]
    ]
    blocks.append(Table(("Prompt", "The reference writes", "The model", ">KL"), rows))
    yield Section("Texts", blocks, "Worst first. At each position, the model was given the reference's earlier tokens.")
    if modules := diagnosis.evidence[0].modules:
        whole = sum(each.effect for each in modules) or 1
        rows = [[each.name, Cell(f"{each.effect:.2g}", each.effect, bar=each.effect / whole)] for each in modules]
        caption = "On the worst text, with all other modules in float."
        yield Section("What quantising each module costs", [Table(("Module", ">KL"), rows)], caption)


def _answers(row: SampleRow) -> str:
    return f"{row.ours}, not {row.reference}" if row.is_flipped and row.reference else f"error {row.error:.2g}"


def _quantisation(diagnosis: Diagnosis) -> Iterator[Section]:
    def share(value: float | None) -> Cell:
        return Cell("") if value is None else Cell(f"{value:.1%}", value, bar=value)

    rows: Rows = [
        [
            each.layer.name,
            each.layer.type,
            share(each.effect),
            share(each.share),
            Cell(f"{each.sqnr_db:.1f}", each.sqnr_db),
            share(each.clipped),
        ]
        for each in sorted(diagnosis.quantisation, key=lambda each: -(each.effect or 0))
    ]
    if rows:
        headers = "Layer", "Op", ">Of the outputs' error", ">Of the local noise", ">SQNR dB", ">Clipped"
        yield Section("What quantising each layer costs", [Table(headers, rows)])


def _tensors(diagnosis: Diagnosis, marks: Mapping[str, Mark]) -> Section:
    def row(number: int, check: TensorCheck) -> list[Cell | str]:
        mark, layer, whole = check_mark(check, marks), check.layer, check.accumulated
        return [
            Cell(str(number), number),
            Cell(f"{mark.glyph} {mark.word}", -mark, _TONES.get(mark, Tone.PLAIN)),
            layer.name if layer else check.name,
            layer.origin.module if layer else "",
            layer.type if layer else "input",
            format_shape(check.shape),
            _error(check.local),
            Cell("" if check.allowed is None else f"{check.allowed:.1e}", check.allowed),
            _error(whole),
            Cell(f"{whole.cosine:.6f}", whole.cosine) if whole else "",
            check.pair.theirs,
        ]

    headers = ">#", "Verdict", "Layer", "Module", "Op", "Shape", ">Own error", ">Allowed", ">Accumulated", ">Cosine"
    blocks: list[Block] = [Table((*headers, "Reference's tensor"), [row(*x) for x in enumerate(diagnosis.tensors, 1)])]
    for label, names in (("Unchecked", diagnosis.unchecked), ("Unmatched", diagnosis.unmatched)):
        blocks += [Note(label, some(names, 12))] if names else []
    return Section("Tensors", blocks, f"{plural(len(diagnosis.tensors), 'pair')}, in running order.")


def _error(metrics: Metrics | None) -> Cell:
    return Cell(f"{error_of(metrics):.1e}", error_of(metrics)) if metrics else Cell("")
