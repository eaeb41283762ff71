"""Which tensors to look at next, to learn the most about where in a span a fault is."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from mslite_tool.graph import Layer


def best_cuts(suspects: Sequence[Layer], count: int, may_show: Callable[[str], bool]) -> list[str]:
    """Up to `count` of the suspects' tensors, in running order, that split them into the smallest groups.

    A tensor tests only the layers that it depends on, so this follows the graph rather than the layers' order.
    """
    behind: dict[str, int] = {}  # a bit for each suspect
    for place, layer in enumerate(suspects):
        bits = 1 << place
        for name in layer.reads:
            bits |= behind.get(name, 0)
        behind |= dict.fromkeys(layer.outputs, bits)
    everything = (1 << len(suspects)) - 1
    options = [name for name, bits in behind.items() if bits != everything and may_show(name)]
    chosen, covered = list[str](), 0
    for left in range(count, 0, -1):
        share = (everything & ~covered).bit_count() / (left + 1)
        fresh = {name: new for name in options if (new := (behind[name] & ~covered).bit_count())}
        if not fresh:
            break
        chosen.append(best := min(fresh, key=lambda name: abs(fresh[name] - share)))
        covered |= behind[best]
    return [name for name in behind if name in chosen]
