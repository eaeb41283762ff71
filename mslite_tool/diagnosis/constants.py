"""Are the weights the reference's? Samples do not reach all of a table, and rounding's noise can hide a wrong row.

Weights that differ are no fault if another layer compensates, as when two are permuted alike. To tell, the reference's
weights are put in place of ours: the error then grows in a compensated model, but not in a faulty one.
"""

from __future__ import annotations

import numpy as np

from mslite_tool.diagnosis.align.constants import Partner
from mslite_tool.diagnosis.causes import Explanation, Hint, HintKind
from mslite_tool.diagnosis.evidence import ConstantChecks, Examination
from mslite_tool.diagnosis.layers import Culprit
from mslite_tool.diagnosis.layers.corrected_biases import CLEARLY_BETTER
from mslite_tool.diagnosis.metrics import measure
from mslite_tool.diagnosis.rounding import on_reals
from mslite_tool.errors import ModelError
from mslite_tool.graph.rewrite import rewrite
from mslite_tool.quantisation.constants import Constant, taking

_MOST_TRIED = 32  # At most this many differing constants are tried, since each reruns a span twice.
# An error up to 5% higher counts as no worse, since fixing a few values also moves the noise of the others.
_NO_WORSE = 1.05


def check_constants(found: Examination) -> ConstantChecks:
    partners = found.comparison.constants.partners
    matrices = [partner for each, partner in partners.items() if each.rounded.squeeze().ndim > 1]
    differing = [
        (each, partner)
        for each, partner in partners.items()
        if partner and partner.wrong is not None and (_is_matrix(each) or found.numerics.is_twin)
    ]
    differing.sort(key=lambda pair: (not _is_table(pair[0]), not _is_matrix(pair[0])))
    faults = [fault for pair in differing[:_MOST_TRIED] if (fault := _fault(found, *pair))]
    explanation = Explanation(tuple(x for x, _ in faults), tuple(x for _, x in faults)) if faults else None
    return ConstantChecks(len(matrices), sum(bool(each and each.is_near) for each in matrices), explanation)


def _is_table(constant: Constant) -> bool:
    return any(node.op.startswith("gather") and node.inputs[0] == constant.name for node in constant.nodes)


def _is_matrix(constant: Constant) -> bool:
    """Whether it is a matrix or a table.

    Every sample uses all of any other constant, so only a twin's noise could hide a fault in one.
    """
    return constant.rounded.squeeze().ndim > 1 or _is_table(constant)


def _fault(found: Examination, own: Constant, partner: Partner) -> tuple[Culprit, Hint] | None:
    assert partner.wrong is not None
    comparison, graph = found.comparison, found.comparison.graph
    layer = next(x for x in graph.layers if any(each.name in own.layers for each in graph.cut([x]).walk()))
    check = next((each for each in found.layers.checks if layer in each.span and each.local and each.assessment), None)
    if check is None:
        return None
    rule = taking({own: np.where(partner.wrong, partner.values, own.rounded)})
    try:
        trial = on_reals(comparison, check.name)
        mended = rewrite(trial.graph, lambda x, draft: [y for node in x.nodes for y in rule(node, draft)], bodies=True)
        before, after = (
            measure(comparison.run(each), comparison.target(check.name)).relative_l2
            for each in (trial, trial.with_graph(mended))
        )
    except (ModelError, ValueError):  # the span has no form in float, or its result's shape depends on the weights
        return None
    if after > (_NO_WORSE * before + found.numerics.precision.unit if _is_matrix(own) else CLEARLY_BETTER * before):
        return None
    if not _is_matrix(own) and before <= found.numerics.precision.unit:
        return None
    effect = (
        "These samples do not reach them." if after == before else "Rounding hides the difference on these samples."
    )
    text = f"The weights of {layer.label} differ from the reference's {partner.name!r} {_place(own, partner)}. {effect}"
    culprit = Culprit.of_layer(layer, check, "its weights are not the reference's")
    return culprit, Hint(HintKind.WEIGHTS, text, culprit.tensor)


def _place(own: Constant, partner: Partner) -> str:
    assert partner.wrong is not None
    ours, wrong = own.rounded, partner.wrong & (own.rounded != partner.values)
    zeros = "" if ours[wrong].any() else ", where ours are zeros"
    if ours.squeeze().ndim < 2:
        return f"in {np.count_nonzero(wrong):,} of {ours.size:,} values{zeros}"
    table = np.moveaxis(wrong, own.channel_axis or 0, 0)
    rows, noun = np.flatnonzero(table.reshape(len(table), -1).any(1)), "row" if own.channel_axis is None else "channel"
    if len(rows) == 1:
        return f"in {noun} {rows[0]:,} of {len(table):,}{zeros}"
    return f"in {len(rows):,} of {len(table):,} {noun}s, from {rows[0]:,} to {rows[-1]:,}{zeros}"
