"""`mslite-tool run`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from mslite_tool.cli.options import ModelOptions


def run(
    options: ModelOptions,
    layers: Annotated[
        list[str] | None,
        Option("--layer", metavar="PATTERN", help="Show these layers, by name, type or tensor; * is a wildcard."),
    ] = None,
    all_layers: Annotated[bool, Option("--all-layers", help="Show every layer's outputs.")] = False,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Save to .npz, .out (calibration text), .npy, .bin or a folder."),
    ] = None,
    runtime: Annotated[
        str,
        Option(metavar="NAME", help="What runs the model: mslite-tool, or a runtime such as onnxruntime or litert."),
    ] = "mslite-tool",
) -> None:
    """Run a model, and print or save its outputs, or those of its layers."""
    from mslite_tool.backends import RunOptions, open_runtime
    from mslite_tool.cli.console import note, progress_bar
    from mslite_tool.cli.opening import check_precision, open_model
    from mslite_tool.runtime.selection import select_tensors
    from mslite_tool.runtime.work import Work
    from mslite_tool.tensorio.saving import check_target, save_tensors
    from mslite_tool.tensorio.tensor_string import tensor_to_string
    from mslite_tool.text import plural, some

    check_precision(options, [runtime])
    session = open_model(options)
    if output:
        check_target(output)
    graph = session.graph
    patterns = ["*"] if all_layers else layers
    names = select_tensors(graph, patterns) if patterns else None
    backend = open_runtime(runtime, graph, RunOptions(session.threads, plain_kernels=True))
    with progress_bar("running"):
        shown = backend.show(session.sample.values, names, Work())
    values = {name: shown[name] for name in names or graph.outputs if name in shown}
    if skipped := [name for name in names or () if name not in values]:
        cause = f"{runtime} does not show them" if backend.reads_file else "their branch or loop did not run"
        note(f"no value for {some(skipped)}: {cause}")
    if output:
        with progress_bar("saving"):
            save_tensors(output, values)
        note(f"saved {plural(len(values), 'tensor')} to {output}")
    for name, value in values.items():
        print(tensor_to_string(name, value, graph.tensors[name].quant))
