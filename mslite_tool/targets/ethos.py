"""Arm's Ethos-U accelerators, as their compiler Vela sees a model. What it leaves runs on TFLite Micro."""

from __future__ import annotations

import csv
import re
import shlex
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from xml.etree import ElementTree

from mslite_tool.backends import Crash
from mslite_tool.backends.apart import Apart
from mslite_tool.backends.tflite_micro import stored_shapes
from mslite_tool.errors import InputError, blaming
from mslite_tool.extras import import_extra, is_installed, require_extra
from mslite_tool.graph import Graph, Layer, Value
from mslite_tool.importers import read_model
from mslite_tool.runtime.work import Work
from mslite_tool.targets import tflite_micro
from mslite_tool.targets.fit import Fit, Kind, Problem, left_to_cpu, partitions_of
from mslite_tool.targets.trials import VARIABLE_OPS, Trials
from mslite_tool.tensorio.feeds import FeedSpec
from mslite_tool.tensorio.samples import Samples
from mslite_tool.text import format_bytes

_PACKAGE = "ethos-u-vela"
_NAME = re.compile(r"ethos-u\d+(-\d+)?(:.*)?", re.DOTALL)
_USUAL_MACS = 256  # in a cycle; Vela's own default
_REASON = re.compile(r"operator: \w+, ofm: '(.*)'\nReason: (.*)")
_USAGE = 2  # its exit status for bad options
_OPERATOR = "ethos-u"


def is_ethos(target: str) -> bool:
    return _NAME.fullmatch(target) is not None


def assess(target: str, graph: Graph, feeds: Mapping[str, Value], work: Work) -> Fit:
    require_extra("ethosu", _PACKAGE)
    name, _, given = target.partition(":")
    name += f"-{_USUAL_MACS}" * (name.count("-") == 1)
    if "--accel" in given:  # Vela takes any prefix of an option
        raise InputError(f"{target}: name the accelerator before the colon, as in ethos-u65-512")
    fit = Fit(target, f"{name.title()} (Vela {version(_PACKAGE)})", accelerator="the NPU")
    work.report("compiling it with Vela", 0, 0)
    with tempfile.TemporaryDirectory() as scratch, Apart() as apart, blaming(target, InputError):
        _write_copy(graph, model := Path(scratch, "model.tflite"))
        reports = "--verbose-performance", "--enable-debug-db", "--output-dir", scratch
        words = [str(model), "--accelerator-config", name, *shlex.split(given), *reports]
        try:
            status = apart.call(work, _compile, words)
        except Crash:
            status = 1
        if status == _USAGE:
            raise InputError(apart.printed.rpartition("error: ")[2].strip())
        if status or not (compiled := Path(scratch, "model_vela.tflite")).exists():
            return replace(fit, problems=(Problem.of(Kind.REFUSED, None, f"Vela fails: {apart.last_words}"),))
        remaining = tflite_micro.operators_in(compiled)
        left = _left_in(remaining, read_model(model), graph, apart.printed)
        fit = _with_estimates(replace(fit, flash_bytes=compiled.stat().st_size), graph, Path(scratch))
    operators = tuple(sorted({kind for kind, _ in remaining}))
    fit = replace(fit, problems=tuple(left_to_cpu(graph, left)), partitions=partitions_of(graph, left))
    fit = _with_the_cpu(fit, graph, feeds, left, work)
    for other in _other_signatures(graph):  # TFLite Micro prepares them all
        inputs = Samples(other, FeedSpec(shapes=stored_shapes(other))).first.values
        fit = _with_the_cpu(fit, other, inputs, _left_in(remaining, other, other, ""), work)
    return replace(fit, operators=operators, resolver=tflite_micro.resolver_for(operators) if fit.runs else None)


def _other_signatures(graph: Graph) -> Iterator[Graph]:
    assert graph.path
    return (read_model(graph.path, each.name) for each in graph.signatures if each.subgraph != graph.subgraph)


def _compile(words: list[str]) -> int:
    try:
        return int(import_extra("ethosu.vela.vela", _PACKAGE).main(words))
    except SystemExit as ending:
        return int(ending.code or 0)


def _write_copy(graph: Graph, path: Path) -> None:
    """Vela tells of layers by the names of their results, which need not be unique in a file. Ours are."""
    from mslite_tool.writers.tflite import TfliteCutter

    path.write_bytes(TfliteCutter(graph).first(renames=True))


def _left_in(remaining: list[tuple[str, list[str]]], source: Graph, graph: Graph, printed: str) -> dict[Layer, str]:
    """The layers that are still there as they were, each with Vela's reason."""
    reasons = {name: re.sub(r" \(.*\)$", "", text) for name, text in _REASON.findall(printed)}
    kept = [(kind, results) for kind, results in remaining if kind != _OPERATOR]
    names, types = {name for _, results in kept for name in results}, {kind for kind, _ in kept}
    return {
        layer: next((reasons[name] for name in copy.outputs if name in reasons), "Vela gives no reason")
        for layer, copy in zip(graph.layers, source.layers, strict=True)
        if layer.type in types and (not names.isdisjoint(copy.outputs) or layer.type in VARIABLE_OPS)
    }


def _with_estimates(fit: Fit, graph: Graph, folder: Path) -> Fit:
    (summary,) = csv.DictReader(next(folder.glob("model_summary_*.csv")).read_text().splitlines())
    tables = {
        each.get("name"): list(csv.DictReader((each.text or "").strip().splitlines()))
        for each in ElementTree.parse(folder / "model_debug.xml").getroot()
    }
    places = {row["id"]: row["ext_key"] for row in tables.get("source", ())}
    layers = {layer.name.rpartition("-")[2]: layer.name for layer in graph.layers}
    cycles = Counter[str]()
    for row in tables.get("perf", ()):
        if name := layers.get(places.get(row["source_id"], "")):
            cycles[name] += int(row["op_cycles"])
    sram, dram = (round(1024 * float(summary[f"{each}_memory_used"])) for each in ("sram", "dram"))
    system = f"{summary['system_config']} at {float(summary['core_clock']) / 1e6:g} MHz, and {summary['memory_mode']}"
    notes = [f"Vela assumed {system}. Its cycles are estimates, and leave out the layers on the CPU."]
    notes += [f"It needs {format_bytes(dram)} of DRAM too, for the weights or the arena."] * bool(dram)
    milliseconds = 1e3 * float(summary["inference_time"]) or None
    return replace(fit, arena_bytes=sram or None, cycles=dict(+cycles), estimated_ms=milliseconds, notes=tuple(notes))


def _with_the_cpu(fit: Fit, graph: Graph, feeds: Mapping[str, Value], left: Mapping[Layer, str], work: Work) -> Fit:
    if not left:
        return fit
    if not is_installed("tflite_micro"):
        note = "Install tflite-micro to see whether it runs the layers that are left to the CPU."
        return replace(fit, notes=tuple(dict.fromkeys((*fit.notes, note))))
    with Trials(tflite_micro.NAME, graph, feeds, work) as trials:
        place = f"in signature {graph.signature.name!r}, " if graph.signature and graph.signatures[1:] else ""
        found = [replace(x, text=f"{place}on the CPU, with TFLite Micro: {x.text}") for x in trials.among(left)]
        return replace(fit, problems=(*found, *fit.problems), notes=(*fit.notes, *trials.notes))
