"""What `inspect` prints."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from pathlib import Path
from textwrap import shorten

from rich.console import Console

from mslite_tool.graph import Metadata
from mslite_tool.reports.table import Table
from mslite_tool.runtime.liveness import Peak
from mslite_tool.runtime.overview import LayerOverview, Overview, TensorOverview
from mslite_tool.text import format_bytes, format_count, format_shape, plural, printable, some

# Only this many of a signature's names are listed, since a language model has two for each layer's cache.
_NAMES_LISTED = 4
_TENSORS_LISTED = 8
_LONGEST_REMARK = 100  # characters; --json has the whole


def show_overview(out: Console, model: Path, report: Overview) -> None:
    totals = f"{format_count(report.parameters)} parameters, {format_count(report.macs)} MACs"
    out.print(
        f"{printable(model.name)}: {report.format}, {plural(len(report.layers), 'layer')}, {totals}", style="bold"
    )
    signature = next((each for each in report.signatures if each.name == report.signature), None)
    parts = [
        *([_metadata(report.metadata)] if report.metadata != Metadata() else []),
        *([_signatures(report)] if report.signatures else []),
        _tensors("Input", report.inputs, signature.inputs if signature else {}),
        _tensors("Output", report.outputs, signature.outputs if signature else {}),
        *([_tensors("State", report.state, {})] if report.state else []),
        _layers(report.layers),
    ]
    for part in parts:
        out.print()
        out.print(part)
    if report.peak_activations:
        _show_peak(out, report.peak_activations)
    for each in report.waste:
        out.print(f"\nnote: {printable(each.text)}", style="yellow")
    _show_unsupported(out, report.layers)


def _metadata(metadata: Metadata) -> Table:
    table = Table("Metadata", "")
    for key, text in metadata.about.items():
        table.add_row(key, shorten(text, _LONGEST_REMARK, placeholder=" ..."))
    for name, each in metadata.normalisations.items():
        mean, std = (",".join(f"{figure:g}" for figure in figures) for figures in (each.mean, each.std))
        table.add_row(name, f"mean {mean} and std {std}, for pixels from 0 to 255")
    for name, classes in metadata.class_names.items():
        table.add_row(name, f"{plural(len(classes), 'label')}: {some(classes, 3)}")
    return table


def _signatures(report: Overview) -> Table:
    table = Table("Signature", "Inputs", "Outputs", "")
    for each in report.signatures:
        shown = "shown below" if each.name == report.signature else "see it with --signature"
        table.add_row(each.name, _listed(each.inputs), _listed(each.outputs), shown * (len(report.signatures) > 1))
    return table


def _listed(names: Collection[str]) -> str:
    more = f" and {len(names) - _NAMES_LISTED:,} more" if len(names) > _NAMES_LISTED else ""
    return ", ".join(list(names)[:_NAMES_LISTED]) + more


def _tensors(role: str, tensors: tuple[TensorOverview, ...], aliases: Mapping[str, str]) -> Table:
    alias_of = {name: alias for alias, name in aliases.items()}
    table = Table(role, "In the signature", "Type", "Shape", "Declared", "Quantisation", spare=["Declared"])
    for tensor in tensors:
        declared = "" if tensor.declared_shape in (None, tensor.shape) else format_shape(tensor.declared_shape)
        names = tensor.name, alias_of.get(tensor.name, "")
        table.add_row(*names, tensor.dtype or "?", format_shape(tensor.shape), declared, _scale(tensor))
    return table


def _scale(tensor: TensorOverview) -> str:
    if not (quant := tensor.quantisation):
        return ""
    if quant.axis is not None:
        return f"along axis {quant.axis}"
    return f"scale {quant.scales[0]:.7g}, zero point {quant.zero_points[0]}"


def _layers(layers: tuple[LayerOverview, ...]) -> Table:
    table = Table(
        ">#", "Layer", "Op", "Type", "Output shape", ">Params", ">MACs", ">Live", "Module", spare=["Type", "Module"]
    )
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
            "" if layer.live_bytes is None else format_bytes(layer.live_bytes),
            layer.module or "",
            style="red" if layer.unsupported else None,
        )
    return table


def _shapes(tensors: tuple[TensorOverview, ...]) -> str:
    shown = " ".join(format_shape(tensor.shape) for tensor in tensors[:2])
    return shown if len(tensors) <= 2 else f"{shown} +{len(tensors) - 2}"


def _show_peak(out: Console, peak: Peak) -> None:
    where = f"{format_bytes(peak.bytes)}, in {printable(peak.layer)}"
    out.print(f"\nLive activations peak at {where}, if layers run one at a time and none in place:")
    table = Table("  Tensor", ">Size")
    for tensor in peak.tensors[:_TENSORS_LISTED]:
        table.add_row(f"  {tensor.name}", format_bytes(tensor.bytes))
    if rest := peak.tensors[_TENSORS_LISTED:]:
        table.add_row(f"  {len(rest):,} more", format_bytes(sum(tensor.bytes for tensor in rest)), style="dim")
    out.print(table)


def _show_unsupported(out: Console, layers: tuple[LayerOverview, ...]) -> None:
    by_cause: dict[str, list[str]] = {}
    for layer in layers:
        if layer.unsupported:
            by_cause.setdefault(f"{layer.op}: {layer.unsupported}", []).append(layer.name)
    if by_cause:
        out.print(f"\n{plural(sum(map(len, by_cause.values())), 'layer')} cannot run:", style="bold red")
    for cause, names in by_cause.items():
        out.print(f"  {printable(cause)}\n    in {some(names, len(names))}")
