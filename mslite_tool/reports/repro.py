"""Write what someone else needs to see a fault again."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from pathlib import Path

from mslite_tool.diagnosis import PRECISIONS, Culprit, Diagnosis
from mslite_tool.diagnosis.numerics import Precision
from mslite_tool.errors import InputError, UnsupportedError
from mslite_tool.graph import Format
from mslite_tool.runtime.trace import arrays
from mslite_tool.tensorio.saving import save_tensors
from mslite_tool.tensorio.writing import atomic_folder
from mslite_tool.writers import cutter_of


def write_repro(diagnosis: Diagnosis, folder: Path, flags: Sequence[str] = ()) -> None:
    """For the likeliest culprit. `flags` are those of the user that the command must repeat."""
    graph, culprit = diagnosis.comparison.graph, diagnosis.culprits[0]
    comparison, name = diagnosis.smallest or diagnosis.comparison, culprit.check.name
    if (culprit.check.local is None and not diagnosis.smallest) or graph.path is None:
        raise InputError(f"--repro: {name!r} cannot be computed on its own, so there is nothing to cut out")
    trial = comparison.trial(name)
    ends = (name,) if graph.format is Format.ONNX else (*trial.feeds, name)
    known = {each: comparison.target(each) for each in ends if comparison.is_paired(each)}
    flags = [*flags, *_precision_flag(diagnosis.numerics.precision)]
    with atomic_folder(folder, is_one_whole=True) as draft:
        save_tensors(draft / "inputs.npz", trial.feeds)
        save_tensors(draft / "ours.npz", {name: comparison.run(trial)})
        if known:  # a device that crashes leaves nothing
            save_tensors(draft / "reference.npz", known)
        if graph.format is not Format.ONNX:
            save_tensors(draft / "model_inputs.npz", diagnosis.comparison.sample.values)
        try:
            cutter = cutter_of(graph)
            cut = cutter.cut(trial.feeds, [name], {**arrays(trial.feeds), name: comparison.ours[name]})
            (draft / f"model{cutter.suffix}").write_bytes(cut.content)
            arguments = [f"model{cutter.suffix}", *["reference.npz"] * bool(known), "--input=inputs.npz"]
        except UnsupportedError:
            if graph.format is Format.ONNX:
                raise
            arguments = [str(graph.path.resolve()), "reference.npz", "--input=model_inputs.npz", f"--layer={name}"]
        (draft / "repro.sh").write_text(_script(culprit, [*arguments, *flags], bool(known)), errors="backslashreplace")
        (draft / "repro.sh").chmod(0o755)


def _precision_flag(precision: Precision) -> list[str]:
    """One tensor may be too little to tell the precision from."""
    if precision.integer_bits:
        return [f"--reference-precision={'int16' if precision.integer_bits > 8 else 'int8'}"]
    return [f"--reference-precision={name}" for name in ("fp16", "bf16") if PRECISIONS[name].bits == precision.bits]


def _script(culprit: Culprit, arguments: list[str], has_reference: bool) -> str:
    command = shlex.join(["mslite-tool", "calibration-diff", *arguments])
    comment = f"# Shows the fault again in {culprit.check.name!a} alone" + (
        "." if has_reference else ", if you add your --runner."
    )
    return f'#!/bin/sh\n{comment}\ncd "$(dirname "$0")" && exec {command} "$@"\n'
