"""Write a graph as a folder that `make` builds."""

from __future__ import annotations

import re
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mslite_tool.codegen.arena import plan_arena
from mslite_tool.codegen.lowering import lower
from mslite_tool.codegen.program import Program, Variable
from mslite_tool.codegen.render import arena_source, network_source, tensors_header, weights_source
from mslite_tool.codegen.site import reported_name
from mslite_tool.codegen.span import run_reference
from mslite_tool.graph import Array, Graph, Value
from mslite_tool.tensorio.calibration import write_calibration
from mslite_tool.tensorio.writing import atomic_folder

SOURCES = Path(__file__).parent / "c"
EXPECTED = "expected.txt"
MOST_EXPECTED_VALUES = 4_000_000  # some 50 MB of text, which the program reads whole


@dataclass(frozen=True)
class Project:
    layers: int
    operators: tuple[str, ...]
    arena_bytes: int
    weight_bytes: int
    inputs: Mapping[str, Variable]  # by the name of the file that holds its values
    outputs: tuple[Variable, ...]
    expects_every_layer: bool  # or else the outputs alone


def write_project(graph: Graph, feeds: Mapping[str, Value], folder: Path) -> Project:
    """The sources, `feeds` as raw files, and their right answer. On an error, nothing is written."""
    program = lower(graph, feeds)
    arena = plan_arena(program)
    calls = [call for stage in program.stages for call in stage.calls]
    operators = _with_includes({"tensor", *program.headers})
    inputs = {f"input{index}.bin": variable for index, variable in enumerate(program.inputs)}
    every_layer = sum(y.size for stage in program.stages for y in stage.outputs) <= MOST_EXPECTED_VALUES
    title = f"{graph.path.name if graph.path else graph.name}, written as C by mslite-tool codegen."

    with atomic_folder(folder, is_one_whole=True) as draft:
        for source in (*operators, SOURCES / "network.h", *SOURCES.glob("harness/*.[ch]")):
            (target := draft / source.relative_to(SOURCES)).parent.mkdir(exist_ok=True)
            shutil.copyfile(source, target)
        _write_lines(draft / "Makefile", [_makefile(operators, inputs)])
        _write_lines(draft / "network.c", network_source(program, title))
        _write_lines(draft / "tensors.h", tensors_header(program, arena))
        _write_lines(draft / "arena.c", arena_source(program, arena))
        _write_lines(draft / "weights.c", weights_source(program))
        for file_name, name in zip(inputs, graph.inputs, strict=True):
            (draft / file_name).write_bytes(np.asarray(feeds[name]).tobytes())
        with (draft / EXPECTED).open("wb") as file:
            write_calibration(file, _right_answer(graph, feeds, program, every_layer))

    functions = tuple(sorted({call.function for call in calls}))
    weight_bytes = sum(variable.nbytes for variable in program.variables if variable.data is not None)
    return Project(len(program.stages), functions, arena.size, weight_bytes, inputs, program.outputs, every_layer)


def _with_includes(headers: set[str]) -> list[Path]:
    """The files of these operators, and of those that they include."""
    files: set[Path] = set()
    while headers:
        for file in set(SOURCES.glob(f"ops/{headers.pop()}.[ch]")) - files:
            files.add(file)
            headers.update(re.findall(r'#include "(\w+)\.h"', file.read_text()))
    return sorted(files)


def _makefile(operators: list[Path], inputs: Iterable[str]) -> str:
    compiled = " ".join(f"ops/{file.name}" for file in operators if file.suffix == ".c")
    template = (SOURCES / "Makefile.in").read_text().rstrip()
    return template.replace("@OPERATORS@", compiled).replace("@INPUTS@", " ".join(inputs))


def _write_lines(path: Path, lines: Iterable[str]) -> None:
    with path.open("w", encoding="ascii", newline="\n") as file:
        file.writelines(f"{line}\n" for line in lines)


def _right_answer(graph: Graph, feeds: Mapping[str, Value], program: Program, every_layer: bool) -> dict[str, Array]:
    computed = {y.name for stage in program.stages for y in stage.outputs} if every_layer else set()
    names = [name for name in graph.layer_outputs if reported_name(name) in computed]
    values = run_reference(graph, feeds, list(dict.fromkeys([*names, *graph.outputs])))
    return {reported_name(name): v for name, v in values.items() if isinstance(v, np.ndarray) and v.size}
