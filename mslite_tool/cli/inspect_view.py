"""What `inspect` prints."""

from __future__ import annotations

from pathlib import Path

from mslite_tool.cli.console import note, out
from mslite_tool.reports.table import Table
from mslite_tool.runtime.overview import LayerOverview, Overview, TensorOverview
from mslite_tool.text import format_count, format_shape, plural, printable, some


def show_overview(model: Path, report: Overview) -> None:
    totals = f"{format_count(report.parameters)} parameters, {format_count(report.macs)} MACs"
    out.print(
        f"{printable(model.name)}: {report.format}, {plural(len(report.layers), 'layer')}, {totals}", style="bold"
    )
    for part in (_tensors("Input", report.inputs), _tensors("Output", report.outputs), _layers(report.layers)):
        out.print()
        out.print(part)
    _show_unsupported(report.layers)
    if report.unsettled:
        note(
            f"shapes are as declared, since the default inputs do not run; give --shape or --input. {report.unsettled}"
        )


def _tensors(role: str, tensors: tuple[TensorOverview, ...]) -> Table:
    table = Table(role, "Type", "Shape", "Declared", "Quantisation", spare=["Declared"])
    for tensor in tensors:
        declared = "" if tensor.declared_shape in (None, tensor.shape) else format_shape(tensor.declared_shape)
        table.add_row(tensor.name, tensor.dtype or "?", format_shape(tensor.shape), declared, _scale(tensor))
    return table


def _scale(tensor: TensorOverview) -> str:
    if not (quant := tensor.quantisation):
        return ""
    if quant.axis is not None:
        return f"along axis {quant.axis}"
    return f"scale {quant.scales[0]:.7g}, zero point {quant.zero_points[0]}"


def _layers(layers: tuple[LayerOverview, ...]) -> Table:
    table = Table(">#", "Layer", "Op", "Type", "Output shape", ">Params", ">MACs", spare=["Type"])
    depths: dict[str | None, int] = {None: -1}
    for number, layer in enumerate(layers):
        depths[layer.name] = depths[layer.parent] + 1
        table.add_row(
            str(number),
            "  " * depths[layer.name] + layer.name,
            layer.op,
            " ".join(dict.fromkeys(tensor.dtype or "?" for tensor in layer.outputs)),
            _shapes(layer.outputs),
            *(format_count(count) if count else "" for count in (layer.parameters, layer.macs)),
            style="red" if layer.unsupported else None,
        )
    return table


def _shapes(tensors: tuple[TensorOverview, ...]) -> str:
    shown = " ".join(format_shape(tensor.shape) for tensor in tensors[:2])
    return shown if len(tensors) <= 2 else f"{shown} +{len(tensors) - 2}"


def _show_unsupported(layers: tuple[LayerOverview, ...]) -> None:
    by_cause: dict[str, list[str]] = {}
    for layer in layers:
        if layer.unsupported:
            by_cause.setdefault(f"{layer.op}: {layer.unsupported}", []).append(layer.name)
    if by_cause:
        out.print(f"\n{plural(sum(map(len, by_cause.values())), 'layer')} cannot run:", style="bold red")
    for cause, names in by_cause.items():
        out.print(f"  {printable(cause)}\n    in {some(names, len(names))}")
