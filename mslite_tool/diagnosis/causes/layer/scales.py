"""A quantised node that mistakes the scales and zero points of its tensors."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from mslite_tool.diagnosis.causes.hints import HintKind
from mslite_tool.diagnosis.causes.layer.changes import Change, Site, with_input
from mslite_tool.graph import Node, Quant, Tensor
from mslite_tool.graph.rewrite import Draft, renamed
from mslite_tool.ops import Role, Trait, has, make_node
from mslite_tool.quantisation.levels import quantised_form


def without_requantising(site: Site) -> Iterator[Change]:
    """The integers of an input are copied as if they had the result's scale."""
    if has(site.node, Trait.MULTIPLIES) or not (result := _stored(site, site.node.outputs[0])):
        return
    inputs = {name: _stored(site, name) for name in site.node.inputs if name}
    differing = {name: each for name, each in inputs.items() if each and each.quant != result.quant}
    if differing:
        yield _copying(differing, result, "its inputs")
    yield from (_copying({name: each}, result, "an input") for name, each in differing.items() if len(differing) > 1)


def _stored(site: Site, name: str) -> Tensor | None:
    """The tensor's quantised form, if it has one with a single scale. In a QDQ model that is beyond a quantiser."""
    tensor = site.graph.tensors[quantised_form(site.graph, name)]
    return tensor if tensor.quant and tensor.quant.axis is None else None


def _copying(inputs: Mapping[str, Tensor], result: Tensor, which: str) -> Change:
    def rule(node: Node, draft: Draft) -> list[Node]:
        nodes, copies = [], {}
        for name, own in inputs.items():
            raw, copies[name] = (draft.like(name, dtype=own.dtype, quant=each.quant) for each in (own, result))
            nodes += [make_node("convert", [name], raw), make_node("identity", [raw], copies[name])]
            if not draft.tensors[name].quant:
                nodes.append(make_node("convert", [copies[name]], real := draft.like(name)))
                copies[name] = real
        return [*nodes, *renamed([node], copies)]

    text = f"no requantisation: the integers of {' and '.join(map(repr, inputs))} are taken to have the result's scale"
    return Change(HintKind.ATTRIBUTE, text, rule, f"no requantisation of {which}")


def other_scales(site: Site) -> Iterator[Change]:
    """A zero point that is ignored, or one channel's scale that is taken for all."""
    for index in () if site.op.raw else (0, 1):
        if (x := site.input(index)) and (quant := x.quant) and not quant.block:
            what = "weights" if site.op.role(index) is Role.WEIGHTS else ("input", "second input")[index]
            if any(quant.zero_points):
                yield _relabelled(index, _centred(quant), f"the zero point of its {what} ignored")
            if len(set(quant.scales)) > 1:
                first = replace(quant, scales=(quant.scales[0],) * len(quant.scales))
                yield _relabelled(index, first, f"the first channel's scale for all its {what}, and none per channel")
    result = site.operands[site.node.outputs[0]]
    if not ((own := result.quant) and any(own.zero_points)):
        return

    def uncentred(node: Node, draft: Draft) -> list[Node]:
        raw = draft.like(name := node.outputs[0], quant=_centred(own))
        return [*renamed([node], {name: raw}), make_node("identity", [raw], name)]

    def zero_filled(node: Node, draft: Draft) -> list[Node]:
        return [with_input(node, 2, draft.constant(np.zeros((), result.dtype), own))]

    if site.node.op == "pad":
        yield Change(HintKind.ATTRIBUTE, "a padding of 0 and not of the zero point", zero_filled)
    elif not site.op.raw:
        yield Change(HintKind.ATTRIBUTE, "the zero point of its result ignored", uncentred)


def _centred(quant: Quant) -> Quant:
    return replace(quant, zero_points=(0,) * len(quant.zero_points))


def _relabelled(index: int, quant: Quant, text: str) -> Change:
    def rule(node: Node, draft: Draft) -> list[Node]:
        copy = draft.like(node.inputs[index], quant=quant)
        return [make_node("identity", [node.inputs[index]], copy), with_input(node, index, copy)]

    return Change(HintKind.WEIGHTS if index else HintKind.ATTRIBUTE, text, rule)
