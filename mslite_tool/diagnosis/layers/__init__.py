"""Does each layer do what it should? Rerun on the reference's inputs, it may differ only by rounding."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.layers.boxes import rule_on_boxes
from mslite_tool.diagnosis.layers.checks import TensorCheck, Verdict, check_tensor
from mslite_tool.diagnosis.layers.collapse import collapsed_range
from mslite_tool.diagnosis.layers.contradictions import without_contradicted
from mslite_tool.diagnosis.layers.faults import Culprit, culprits
from mslite_tool.diagnosis.layers.ranking import LayerNoise, ranking
from mslite_tool.diagnosis.layers.thresholds import Thresholds
from mslite_tool.diagnosis.rounding import Assessment, Grade, Numerics
from mslite_tool.files import release_mapped_pages

__all__ = ["Culprit", "LayerChecks", "LayerNoise", "TensorCheck", "Thresholds", "Verdict", "check_layers", "ranking"]

# Mapped weights are released after this many checks, since finished layers no longer need them.
_CHECKS_IN_MEMORY = 256


@dataclass(frozen=True)
class LayerChecks:
    comparison: Comparison  # without the contradicted pairs
    checks: tuple[TensorCheck, ...]  # in running order
    culprits: tuple[Culprit, ...]  # the likeliest first
    contradicted: tuple[str, ...] = ()
    # For each output with collapsed channels, a description of them.
    collapsed: Mapping[str, str] = field(default_factory=dict)


def check_layers(
    comparison: Comparison, numerics: Numerics, thresholds: Thresholds, only: Collection[str] | None = None
) -> LayerChecks:
    """`only` names the tensors to check, if not all."""
    work, names = comparison.work, [name for name in comparison.present if only is None or name in only]
    # Most layers are too small to share out, so each thread takes whole tensors if there are enough.
    workers = work.threads if len(names) > 4 * work.threads else 1
    alone = replace(comparison, work=replace(work, threads=work.threads // workers, progress=None))

    def check(comparison: Comparison, name: str) -> TensorCheck:
        work.check()
        with np.errstate(all="ignore"):  # it is set for each thread
            return check_tensor(comparison, numerics, name, thresholds)

    checks: dict[str, TensorCheck] = {}
    release_mapped_pages()
    with ThreadPoolExecutor(workers) as pool:
        # A worker thread has its own heap, so a lone one would only waste memory.
        each = pool.map if workers > 1 else map
        for found in each(partial(check, alone), names):
            checks[found.name] = found
            work.report("checking tensors", len(checks), len(names))
            if not len(checks) % _CHECKS_IN_MEMORY:
                release_mapped_pages()
    contradicted, collapsed = list[str](), dict[str, str]()
    if not thresholds:
        comparison, checks, contradicted = without_contradicted(comparison, checks, check)
        lists = [name for name in comparison.detections if name in checks]
        if lists := [
            name for name in lists if not comparison.is_paired(name) or checks[name].has_grade(Grade.DOUBTFUL)
        ]:
            assessment = rule_on_boxes(comparison, numerics)
            checks |= {name: replace(checks[name], assessment=assessment) for name in lists}
        for name in (name for name in comparison.graph.outputs if name in checks and comparison.is_paired(name)):
            if text := collapsed_range(comparison, numerics, name):
                lost = Assessment(Grade.WRONG, "channels have lost all variation", checks[name].allowed, 2.0)
                checks[name], collapsed[name] = replace(checks[name], assessment=lost), text
    found_culprits = culprits(list(checks.values()), numerics.is_twin)
    return LayerChecks(comparison, tuple(checks.values()), tuple(found_culprits), tuple(contradicted), collapsed)
