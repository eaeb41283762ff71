"""Which output of a model may be the next value of which input."""

from __future__ import annotations

import re

from mslite_tool.graph import Tensor

_DIRECTIONS = frozenset(("in", "input", "out", "output", "past", "present", "prev", "next", "old", "new"))
_STEP = re.compile(r"^([hc])_?[0n]$")  # PyTorch's h_0 and h_n


def are_namesakes(*names: str) -> bool:
    """As `h_in` and `h_out` are, or `past_key_values.0.key` and `present.0.key`. A number alone says nothing."""
    words = (re.findall(r"[a-z]+|\d+", _STEP.sub(r"\1", name.lower())) for name in names)
    short, long = sorted(([each for each in name if each not in _DIRECTIONS] for name in words), key=len)
    return any(map(str.isalpha, short)) and long[-len(short) :] == short


def may_feed(output: Tensor, fed: Tensor) -> bool:
    if output.shape is None or fed.shape is None:
        return True
    dims = zip(output.shape, fed.shape, strict=False)
    return len(output.shape) == len(fed.shape) and all(a == b or str in (type(a), type(b)) for a, b in dims)
