"""The arena and the operators that a model needs on TFLite Micro."""

from __future__ import annotations

import contextlib
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from mslite_tool.backends.tflite_micro import TfliteMicro
from mslite_tool.errors import ModelError
from mslite_tool.targets.fit import Fit
from mslite_tool.targets.trials import Trials, opened
from mslite_tool.text import format_bytes

NAME = TfliteMicro.name
_ALIGNMENT = 16  # bytes
_RECORD = re.compile(r"Arena allocation (total|head) (\d+)")
# The resolver's methods are named after the operators, but for these.
_METHODS = {
    "BATCH_MATMUL": "BatchMatMul", "CUMSUM": "CumSum", "PADV2": "PadV2", "TFLM_DECODE": "Decode", "ethos-u": "EthosU",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": "UnidirectionalSequenceLSTM",
    "TFLite_Detection_PostProcess": "DetectionPostprocess",
}  # fmt: skip


def with_needs(fit: Fit, trials: Trials) -> Fit:
    fit = replace(fit, operators=tuple(sorted({kind for kind, _ in operators_in(trials.path)})))
    if not fit.runs:
        return fit
    trials.apart.call(trials.work, _run_within, None, *trials.model)
    recorded = {part: int(count) for part, count in _RECORD.findall(trials.apart.printed)}
    arena = _least_arena(trials, recorded["total"])
    note = (
        f"{format_bytes(recorded['head'])} of the arena are tensors and scratch. The rest are records, measured with "
        "the reference kernels on this processor: a 32-bit one needs less, and other kernels may need more scratch."
    )
    return replace(fit, arena_bytes=arena, resolver=resolver_for(fit.operators or ()), notes=(*fit.notes, note))


def operators_in(path: Path) -> list[tuple[str, list[str]]]:
    """Each one's type and results, in every subgraph. Vela's files too, whose NPU reads tensors that nothing makes."""
    import tflite

    model, found = tflite.Model.GetRootAs(path.read_bytes()), []
    for graph in map(model.Subgraphs, range(model.SubgraphsLength())):
        for each in map(graph.Operators, range(graph.OperatorsLength())):
            code = model.OperatorCodes(each.OpcodeIndex())
            kind = (code.CustomCode() or b"").decode(errors="replace") or tflite.opcode2name(code.BuiltinCode())
            results = (graph.Tensors(each.Outputs(at)).Name() or b"" for at in range(each.OutputsLength()))
            found.append((kind, [name.decode(errors="replace") for name in results]))
    return found


def resolver_for(operators: tuple[str, ...]) -> tuple[str, ...]:
    def method(name: str) -> str:
        plain = name.removeprefix("Signal") if name.startswith("Signal") else name.title()
        return _METHODS.get(name) or re.sub(r"[^A-Za-z0-9]", "", plain)

    calls = (f"resolver.Add{method(each)}();" for each in operators)
    return f"tflite::MicroMutableOpResolver<{len(operators)}> resolver;", *calls


def _least_arena(trials: Trials, recorded: int) -> int:
    """Planning takes room of its own, which the runtime's record leaves out."""

    def fits(size: int) -> bool:
        trials.work.report("measuring the arena", 0, 0)
        with contextlib.suppress(ModelError):
            trials.apart.call(trials.work, _run_within, size, *trials.model)
            return True
        return False

    low, more = recorded - _ALIGNMENT, _ALIGNMENT
    while not fits(high := low + more):
        low, more = high, 8 * more
    while high - low > max(_ALIGNMENT, high // 1000):
        middle = (low + high) // 2 // _ALIGNMENT * _ALIGNMENT
        low, high = (low, middle) if fits(middle) else (middle, high)
    return high


def _run_within(arena_bytes: int | None, *model: Any) -> None:
    backend = opened(*model)
    assert isinstance(backend, TfliteMicro)
    backend.print_allocations(arena_bytes)
