"""Time a model on a runtime, and then each cure beside what it would replace. The runtime is in another process."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mslite_tool.backends import RunOptions, open_runtime
from mslite_tool.backends.apart import Apart
from mslite_tool.backends.racing import median_ms
from mslite_tool.errors import BAD_DATA, ModelError
from mslite_tool.graph import Array, Format, Graph, Value
from mslite_tool.importers import read_model
from mslite_tool.profiling.report import Row
from mslite_tool.profiling.slowness.suspects import Suspect, suspects_in
from mslite_tool.profiling.units import format_ms
from mslite_tool.profiling.waste import of_pieces
from mslite_tool.runtime.survey import Survey, survey
from mslite_tool.runtime.trace import arrays
from mslite_tool.runtime.waste import REAL_SHARE, Gain, Waste
from mslite_tool.runtime.work import Work
from mslite_tool.tensorio.feeds import Sample
from mslite_tool.text import format_bytes, format_shape

_SURE = 0.85  # of the time at most must a cure leave: short races of one file differ by nearly as much
_HARMLESS, _BROKEN = 0.05, 0.5  # errors of the outputs: one that a kept cure may add, and one that no sound cure has


@dataclass(frozen=True)
class Tried:
    title: str
    ms: float
    waste: tuple[Waste, ...]
    cured: bytes | None  # the file with every cure that has paid


@dataclass(frozen=True)
class _Raced:
    title: str
    ms: list[float]
    outputs: Mapping[str, Array]  # of the last model
    left: set[str]  # by its accelerator
    accelerator: str


def try_cures(runtime: str, sizes: Survey, sample: Sample, rows: Sequence[Row], work: Work) -> Tried:
    """Each cure is laid over those that paid before it. `rows` give the share of what has no edit to measure."""
    graph, feeds = sizes.graph, sample.values
    assert graph.path
    signature = graph.signature.name if graph.signature else None
    with Apart() as apart, tempfile.TemporaryDirectory() as folder:

        def race(*paths: Path) -> _Raced:
            return apart.call(work, _race, runtime, paths, signature, feeds, work.threads)

        first, best, found = race(graph.path.absolute()), graph.path.absolute(), list[Waste]()
        if first.left:
            found += of_pieces(graph, {x for x in graph.layers if x.name in first.left}, first.accelerator)
        for number, suspect in enumerate(suspects_in(sizes)):
            work.report(f"trying a cure on {first.title}", 0, 0)
            path, raced = Path(folder, f"{number}.onnx"), None
            with suppress(ModelError, *BAD_DATA):
                raced = race(best, path) if _write_cured(best, suspect, feeds, path) else None
            if raced is None:
                found += [suspect.as_waste] * suspect.is_worth_telling(rows)
                continue
            error, size = _error(raced.outputs, first.outputs), path.stat().st_size
            doubt = _doubt(suspect, error, bool(sample.random))
            gain = Gain(first.title, raced.ms[0], raced.ms[1], _size(best, graph), size, error, not doubt)
            saves_bytes = suspect.saves_bytes and gain.bytes_after < gain.bytes_before
            if gain.ms_after < _SURE * gain.ms_before or saves_bytes:
                found.append(_measured(suspect, gain, _changes(raced.outputs, first.outputs), doubt))
                best = best if doubt else path
        return Tried(first.title, first.ms[0], tuple(found), best.read_bytes() if best.parent == Path(folder) else None)


def _size(path: Path, graph: Graph) -> int:
    is_original = graph.path and path == graph.path.absolute()
    return sum(each.stat().st_size for each in (path, *(graph.weight_files if is_original else ())))


def _write_cured(source: Path, suspect: Suspect, feeds: Mapping[str, Value], path: Path) -> bool:
    """An earlier cure may have changed the suspect's layers, so it is looked for again."""
    if (graph := read_model(source)).format is not Format.ONNX:
        return False
    from mslite_tool.profiling.slowness.cures import cured  # onnx is slow to import

    again = next((each for each in suspects_in(survey(graph, feeds)) if each.kind == suspect.kind), None)
    return bool(again and path.write_bytes(cured(graph, again)))


def _doubt(suspect: Suspect, error: float | None, is_random: bool) -> str:
    """Why the cure is not to be written, if it is not."""
    if suspect.changes_outputs or error is None:
        return "It changes what the model returns"
    if error > (_BROKEN if suspect.ends_rounding else _HARMLESS):
        return "That may cost accuracy"
    return "Only a real --input shows what that costs in accuracy" * (suspect.may_harm and is_random)


def _measured(suspect: Suspect, gain: Gain, changes: str, doubt: str) -> Waste:
    times = f"{format_ms(gain.ms_after)} and not {format_ms(gain.ms_before)}"
    text = f"With that, {gain.runtime} takes {times}"
    text += f" ({float(f'{gain.ms_before / gain.ms_after:.2g}'):g} times as fast)" * (
        gain.ms_after < _SURE * gain.ms_before
    )
    if abs(gain.bytes_after / gain.bytes_before - 1) >= REAL_SHARE / 2:
        text += f", the file has {format_bytes(gain.bytes_after)} and not {format_bytes(gain.bytes_before)}"
    if gain.error is None:
        text += f", and {changes}"
    else:
        text += f", and the outputs move by {gain.error:.2g} of their size" if gain.error else ", with the same outputs"
    text += f". {doubt}, so --output leaves it out" * bool(doubt)
    return replace(waste := suspect.as_waste, text=f"{waste.text} {text}.", gain=gain)


def _changes(outputs: Mapping[str, Array], original: Mapping[str, Array]) -> str:
    """The first output that has another shape."""
    shapes = ((name, *(format_shape(each[name].shape) for each in (outputs, original))) for name in original)
    return next((f"output {name!r} is {new} and not {old}" for name, new, old in shapes if new != old), "")


def _error(outputs: Mapping[str, Array], original: Mapping[str, Array]) -> float | None:
    """The worst output's relative L2 error; None if a shape has changed."""

    def error(ours: Array, right: Array) -> float:
        counted = np.isfinite(right)
        ours, right = (each[counted].astype(np.float64) for each in (ours, right))
        return float(np.nan_to_num(np.linalg.norm(ours - right) / (np.linalg.norm(right) or 1), nan=np.inf))

    if _changes(outputs, original):
        return None
    return max((error(outputs[name], x) for name, x in original.items() if x.dtype.kind not in "OUS"), default=0.0)


def _race(
    runtime: str, paths: Sequence[Path], signature: str | None, feeds: Mapping[str, Value], threads: int
) -> _Raced:
    backends = [open_runtime(runtime, read_model(each, signature), RunOptions(threads)) for each in paths]
    last, outputs = backends[-1], [each.show(feeds, None, Work()) for each in backends][-1]
    with last.refusals():
        times = median_ms(backends, [feeds] * len(backends))
    left = last.left_to_cpu(feeds) if last.accelerator else None
    return _Raced(last.title, times, arrays(outputs), {each.name for each in left or ()}, last.accelerator)
