"""Patterns that make a model slow or large on some runtimes. Whether one does so here is for a race to show."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mslite_tool.graph import Array, Format, Graph, Layer
from mslite_tool.ops import multiplies
from mslite_tool.profiling.report import Row
from mslite_tool.runtime.survey import Survey
from mslite_tool.runtime.waste import NAMED, REAL_SHARE, Waste, subnormal_weights
from mslite_tool.text import format_bytes, plural, some

SCORE_THRESHOLD = 0.05  # the usual one for evaluation; an application's is higher
_NO_THRESHOLD = 1e-3
_INT8_ACCURACY = 4
_WEIGHTED = dict.fromkeys(("Conv", "ConvTranspose", "Gemm", "MatMul", "BatchNormalization"), slice(1, None))
_WEIGHTED |= dict.fromkeys(("RNN", "GRU", "LSTM"), slice(1, 4))


@dataclass(frozen=True)
class Suspect:
    """In an ONNX file, `cures` has an edit for its `kind`."""

    kind: str
    layers: tuple[Layer, ...]
    reason: str
    cure: str
    is_likely: bool = True  # enough to be told without a measurement
    saves_bytes: bool = False  # and not time
    ends_rounding: bool = False  # what its cure moves the outputs by is mostly the original's own error
    may_harm: bool = False  # by how much its cure moves the outputs depends on the input
    changes_outputs: bool = False  # its cure is meant to, so only the user can tell whether the application allows it

    @property
    def as_waste(self) -> Waste:
        names = tuple(each.name for each in self.layers)
        place = f": {some(names, NAMED)}" * bool(names)
        return Waste(self.kind, f"{self.reason}{place}. {self.cure}.", names)

    def is_worth_telling(self, rows: Sequence[Row] = ()) -> bool:
        """Without a measured gain. If there are rows, its layers must take a real share of their time."""
        names = {each.name for each in self.layers}
        share = sum(row.share for row in rows if row.name in names) if rows and names else 1
        return self.is_likely and (self.saves_bytes or share >= REAL_SHARE)


def likely_waste(survey: Survey, rows: Sequence[Row] = ()) -> tuple[Waste, ...]:
    return tuple(each.as_waste for each in suspects_in(survey) if each.is_worth_telling(rows))


def suspects_in(survey: Survey) -> Iterator[Suspect]:
    return filter(None, (find(survey) for find in _FINDERS))


def _of_type(survey: Survey, *types: str) -> list[Layer]:
    return [each for each in survey.graph.layers if each.type in types]


def _constant(survey: Survey, layer: Layer, place: int) -> Array | None:
    known = survey.operands.get(layer.inputs[place]) if place < len(layer.inputs) else None
    return None if known is None else known.data


def _weights_as_inputs(survey: Survey) -> Suspect | None:
    if not (count := len(listed_weights(survey.graph))):
        return None
    reason = f"The file lists {plural(count, 'weight')} as inputs too, which a runtime then cannot fold or pack"
    return Suspect("weights-as-inputs", (), reason, "Export with keep_initializers_as_inputs=False")


def listed_weights(graph: Graph) -> set[str]:
    """Other inputs with a default, such as a threshold or a first state, may be meant for the application to set."""
    weighted = (x for x in graph.layers if x.type in _WEIGHTED)
    return {name for each in weighted for name in each.inputs[_WEIGHTED[each.type]] if name in graph.optional_inputs}


def _signed_activations(survey: Survey) -> Suspect | None:
    def is_signed(name: str) -> bool:
        return name in survey.operands and survey.operands[name].dtype == np.int8 and not survey.graph.is_constant(name)

    graph = survey.graph
    direct = [each for each in _of_type(survey, "QLinearConv", "QLinearMatMul", "QGemm") if is_signed(each.inputs[0])]
    read = {each.outputs[0] for each in _of_type(survey, "DequantizeLinear") if is_signed(each.inputs[0])}
    if not (layers := direct or [x for x in graph.layers if multiplies(x) and x.inputs[0] in read]):
        return None
    reason = f"On x86, ONNX Runtime's fast integer kernels want unsigned activations, and {_count(layers)} signed ones"
    cure = "Quantise with activation_type=QUInt8, for uint8, and with reduce_range if the CPU has no VNNI"
    return Suspect("signed-activations", tuple(layers), reason, cure, is_likely=bool(direct), may_harm=True)


def _accuracy_level(survey: Survey) -> Suspect | None:
    layers = [x for x in _of_type(survey, "MatMulNBits") if x.attributes.get("accuracy_level") != _INT8_ACCURACY]
    reason = f"ONNX Runtime multiplies in float where {_count(layers)} no accuracy_level of 4"
    cure = "Quantise with accuracy_level=4"
    return Suspect("accuracy-level", tuple(layers), reason, cure, may_harm=True) if layers else None


def _dynamic_convolutions(survey: Survey) -> Suspect | None:
    if not (layers := _of_type(survey, "ConvInteger")):
        return None
    reason = "Dynamic quantisation is slow for convolutions, since ConvInteger has no fast kernel"
    cure = "Quantise statically, or leave the convolutions in float"
    return Suspect("dynamic-convolutions", tuple(layers), reason, cure, ends_rounding=True)


def _float16(survey: Survey) -> Suspect | None:
    graph, known = survey.graph, survey.operands
    layers = [x for x in graph.layers if multiplies(x) and x.inputs[0] in known and known[x.inputs[0]].dtype == "f2"]
    if not layers or graph.format is not Format.ONNX:
        return None
    reason = "Most CPUs have no float16 arithmetic, so the runtime converts around layers, and fuses fewer"
    cure = "For a CPU, keep the model in float32"
    return Suspect("float16", tuple(layers), reason, cure, is_likely=False, ends_rounding=True)


def _subnormal_weights(survey: Survey) -> Suspect | None:
    if not (layers := tuple(subnormal_weights(survey))):
        return None
    reason = f"This processor is slow with subnormal (denormal) numbers, and {_count(list(layers))} such weights"
    return Suspect("subnormal-weights", layers, reason, "Set them to zero", is_likely=False)


def _tied_weights(survey: Survey) -> Suspect | None:
    if not (copies := copies_in(survey.graph)):
        return None
    graph, size = survey.graph, sum(np.asarray(survey.graph.tensors[name].data).nbytes for name in copies)
    layers = dict.fromkeys(x for pair in copies.items() for name in pair for x in graph.consumers[name])
    reason = f"{format_bytes(size)} of the weights are stored twice, as when an embedding is tied to the last layer"
    return Suspect("tied-weights", tuple(layers), reason, "Let both layers read one copy", saves_bytes=True)


def copies_in(graph: Graph) -> dict[str, str]:
    """From each large matrix that repeats an earlier one, perhaps transposed, to that one."""
    stored = {name: x.data for name, x in graph.tensors.items() if x.data is not None and name in graph.consumers}
    least = REAL_SHARE * sum(each.nbytes for each in stored.values())
    large = [(name, each) for name, each in stored.items() if each.ndim == 2 and each.nbytes >= least]

    def repeats(a: Array, b: Array) -> bool:
        forms = (each for each in (b, b.T) if each.shape == a.shape and each.dtype == a.dtype)
        is_equal = any(np.array_equal(a[:1], each[:1]) and np.array_equal(a, each) for each in forms)
        return is_equal and not np.may_share_memory(a, b)

    pairs = ((name, first) for at, (name, a) in enumerate(large) for first, b in large[:at][::-1] if repeats(a, b))
    return dict(pairs)


def _suppression(survey: Survey) -> Suspect | None:
    def threshold(layer: Layer) -> object:
        if layer.type == "TFLite_Detection_PostProcess":
            return layer.attributes.get("nms_score_threshold")
        return _constant(survey, layer, 4) if any(layer.inputs[4:5]) else 0.0

    kinds = "NonMaxSuppression", "NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5", "TFLite_Detection_PostProcess"
    given = ((layer, threshold(layer)) for layer in _of_type(survey, *kinds))
    if not (layers := [x for x, value in given if value is not None and np.all(np.asarray(value) < _NO_THRESHOLD)]):
        return None
    reason = "Suppression has no score threshold, so it sorts and compares every box"
    cure = f"If scores run from 0 to 1, set one such as {SCORE_THRESHOLD}, which drops the boxes under it"
    return Suspect("suppression", tuple(layers), reason, cure, changes_outputs=True)


def _all_logits(survey: Survey) -> Suspect | None:
    if not (head := vocabulary_head(survey)):
        return None
    positions = survey.operands[head.outputs[0]].shape[1]
    reason = f"The last product scores the whole vocabulary at each of {positions:,} positions"
    cure = "If it is a decoder and you need only the next token, keep only the last position (logits_to_keep=1)"
    return Suspect("all-logits", (head,), reason, cure, is_likely=False, changes_outputs=True)


def vocabulary_head(survey: Survey) -> Layer | None:
    """The product that gives an output a score for each row of an embedding, at several positions."""
    graph, known = survey.graph, survey.operands
    tables = (x.inputs[0] for x in _of_type(survey, "Gather", "GatherBlockQuantized") if graph.is_constant(x.inputs[0]))
    sizes = {known[name].shape[0] for name in tables if name in known and known[name].ndim == 2}
    for name in (x for x in graph.outputs if x in known and known[x].ndim == 3 and known[x].shape[1] > 1):
        layer = graph.producers.get(name) if known[name].shape[2] in sizes else None
        while layer and layer.type in ("Add", "Mul", "Div", "Tanh", "Cast", "Identity"):
            layer = graph.producers.get(max(layer.inputs, key=lambda x: known[x].size if x in known else 0))
        if layer and multiplies(layer) and graph.is_constant(layer.inputs[1]) and layer.type != "Gemm":
            return layer
    return None


def _count(layers: list[Layer]) -> str:
    return f"{plural(len(layers), 'layer')} {'has' if len(layers) == 1 else 'have'}"


_FINDERS: tuple[Callable[[Survey], Suspect | None], ...] = (
    _weights_as_inputs, _signed_activations, _accuracy_level, _dynamic_convolutions, _float16, _subnormal_weights,
    _tied_weights, _suppression, _all_logits,
)  # fmt: skip
