"""Pick tensors by patterns that users type."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from fnmatch import fnmatchcase

from mslite_tool.errors import InputError
from mslite_tool.graph import Graph


def select_tensors(graph: Graph, patterns: Iterable[str]) -> list[str]:
    """The outputs that match by their own name, or their layer's name, type or PyTorch module, in running order.

    A pattern is a name, else a glob, else any part of a name in either case. Each must match.
    """
    aliases: dict[str, tuple[str, ...]]
    aliases = {
        name: (name, layer.name, layer.type, *layer.origin.holders) for layer in graph.walk() for name in layer.outputs
    }
    aliases |= {name: (name,) for name in graph.outputs if name not in aliases}
    chosen = {name for pattern in patterns for name in _matches(pattern, aliases)}
    return [name for name in aliases if name in chosen]


def _matches(pattern: str, aliases: dict[str, tuple[str, ...]]) -> list[str]:
    found = (
        [name for name, known in aliases.items() if pattern in known]
        or [name for name, known in aliases.items() if any(fnmatchcase(each, pattern) for each in known)]
        or [name for name, known in aliases.items() if any(pattern.lower() in each.lower() for each in known)]
    )
    if not found:
        close = difflib.get_close_matches(pattern, {each for known in aliases.values() for each in known}, 1)
        advice = f"did you mean {close[0]!r}?" if close else "`mslite-tool inspect` lists them"
        raise InputError(f"no layer matches {pattern!r}; {advice}")
    return found
