"""The table of translators, by domain and type.

A translator is a small function whose signature is the operator's schema: a `Site`, then the inputs
by position (None if omitted), then the attributes by keyword. It returns its result or results.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from mslite_tool.ops.registry import Function
from mslite_tool.ops.rules import require

MICROSOFT = "com.microsoft"
_TYPES: dict[str, type] = {"int": int, "float": float, "str": str}


@dataclass(frozen=True)
class Translator:
    """Most see plain numbers: quantised inputs as bare integers, and half precision as float32.

    keeps_scale: an input with one scale for the whole tensor arrives with it.
    as_stored: the same, and half precision stays as it is too.
    typed_like: outside the standard, the input whose type each output has, if any. By default, the first.
    """

    function: Callable[..., str | Sequence[str]]
    signature: inspect.Signature
    keeps_scale: bool
    as_stored: bool
    typed_like: tuple[int | None, ...]

    def check_types(self, attributes: Mapping[str, object]) -> None:
        """For a layer that no schema covers: one from another domain, or in an opset that is older than it."""
        for name, value in attributes.items():
            parameter = self.signature.parameters.get(name)
            wanted = _TYPES.get(parameter.annotation.removesuffix(" | None")) if parameter else None
            require(isinstance(value, wanted or object), f"its attribute {name!r} has the wrong type")


TRANSLATORS: dict[tuple[str, str], Translator] = {}  # by domain and type


def translates(
    *types: str,
    domain: str = "",
    keeps_scale: bool = False,
    as_stored: bool = False,
    typed_like: tuple[int | None, ...] = (),
) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        translator = Translator(function, inspect.signature(function), keeps_scale or as_stored, as_stored, typed_like)
        TRANSLATORS.update({(domain, name): translator for name in types})
        return function

    return register


class Unusual(Exception):
    """Raised by a translator, before it emits anything, to leave a rare form to `onnx.reference`."""
