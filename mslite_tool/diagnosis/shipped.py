"""What is shipped is what is judged: a runtime's default session may go wrong where its plain one is right."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from mslite_tool.backends import Backend
from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.explain import Explanation, Hint, HintKind
from mslite_tool.diagnosis.layers import Culprit, Thresholds, check_layers
from mslite_tool.diagnosis.numerics import Precision, Standing, describe
from mslite_tool.diagnosis.search import Sighting, close_in
from mslite_tool.graph import Array
from mslite_tool.runtime.trace import arrays
from mslite_tool.text import some


def fused_fault(plain: Comparison, shipped: Backend, precision: Precision | None) -> Explanation | None:
    """`plain` is the comparison with the plain session, which has passed."""

    def show(names: Sequence[str]) -> Mapping[str, Array]:
        return arrays(shipped.show(plain.sample.values, names, plain.work))

    dump = shipped.results(plain.sample, plain.ours, plain.work)
    outputs = replace(plain, dump=dump, pairs={name: each for name, each in plain.pairs.items() if name in dump.values})
    checks = check_layers(outputs, describe(outputs, precision), Thresholds()).checks
    failed = next((each for each in checks if each.stands(Standing.DOUBTFUL, Standing.WRONG)), None)
    if failed is None:
        return None
    found = close_in(outputs, failed, show, precision)
    if not found.check.stands(Standing.WRONG):
        return None
    error = failed.accumulated.relative_l2 if failed.accumulated else float("inf")
    text = (
        f"The default session of {shipped.title} is off by {error:.2g} (relative L2) in output {failed.name!r}, "
        f"and its plain one is right. {fused_layers(found)}"
    )
    culprit = Culprit(found.layers[0], found.check.name, found.layers, found.check, len(found.layers) == 1)
    return Explanation((culprit,), (Hint(HintKind.FUSION, text, culprit.tensor),))


def fused_layers(found: Sighting) -> str:
    layers = some(layer.name for layer in found.layers)
    if found.hidden:
        return f"The fault needs {layers} fused: it goes away when {found.hidden!r} is made an output."
    return f"It goes wrong in {layers}."
