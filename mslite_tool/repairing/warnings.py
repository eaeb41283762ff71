"""What the user must know beside a repair's figures."""

from __future__ import annotations

from collections.abc import Iterator

from mslite_tool.diagnosis.experiments.simulation import Simulation
from mslite_tool.graph import Format, Graph
from mslite_tool.remedies.costs import Costs
from mslite_tool.remedies.files.base import ModelFile
from mslite_tool.remedies.files.patch import Patch
from mslite_tool.remedies.job import Outcome, Repair
from mslite_tool.remedies.on_runtime import OnRuntime
from mslite_tool.targets.loading import loading
from mslite_tool.text import some


def of_search(found: Repair, simulation: Simulation, costs: Costs, file: ModelFile | None) -> Iterator[str]:
    """What the errors leave out, and what the search could not try."""
    if layers := costs.requantised(found.progress.widened.undone if found.progress else frozenset()):
        yield (
            f"ONNX Runtime's default session quantises the float weights of {some((x.name for x in layers), 3)}, which "
            "lie between two quantisers. "
            + (
                "Raise --max-float, so that one can go."
                if found.goes_by_runtime
                else "The errors here are without that."
            )
        )
    if found.outcome is Outcome.GOOD:
        return
    if strange := [x.layer.name for x in simulation.weights if x.constants[0].exact is None and x.matrix]:
        yield (
            f"The weights of {some(strange, 3)} stay as they are, since they could not be traced to the float model's. "
            "If that has batch norms, give the form of it in which they are folded; else leave those layers in float."
        )
    if fixed := [x.name for x in simulation.graph.layers if any(node.attrs.get("quantized") for node in x.nodes)]:
        yield f"Recurrent layers cannot be changed: {some(fixed, 3)}. Quantise them by channel, or leave them in float."
    is_onnx = simulation.graph.format is Format.ONNX
    if file and is_onnx and any(each.can_split and not file.can_split(each) for each in simulation.weights):
        yield "A weight scale for each channel needs opset 13, so that was not tried. Convert the models to it."


def of_runtime(found: Repair, ran: OnRuntime | None) -> Iterator[str]:
    own = max(found.after, found.held_after or 0)
    if ran and ran.caveat:
        yield ran.caveat
    if ran and ran.spoils(own) and found.is_written and not found.is_requantised:
        yield (
            f"On this machine {ran.title} has an error of {ran.errors[1]:.2g}, and the file's own arithmetic "
            f"{own:.2g}. calibration-diff with that runtime as the reference shows why."
        )


def of_loading(graph: Graph) -> Iterator[str]:
    with loading(graph) as answer:
        if (found := answer()).refusal:
            yield f"{found.runtime} cannot load the model as it was given: {found.refusal}"


def of_new_scales(graph: Graph, patch: Patch) -> Iterator[str]:
    for role, names in (("Input", graph.inputs), ("Output", graph.outputs)):
        for new in filter(None, map(patch.activations.get, names)):
            yield (
                f"{role} {new.name!r} now has {new.quant}, and not {graph.tensors[new.name].quant}. If your "
                "application has its own copy of those numbers, change it."
            )
