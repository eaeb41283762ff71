"""The table of translators, by domain and type.

A translator is a small function whose signature is the operator's schema: a `Site`, then the inputs
by position (None if omitted), then the attributes by keyword. It returns its result or results.

The annotations say which values it knows: a `bool` is 0 or 1, and a `Literal` one of its choices. A layer with any
other value is refused, since runtimes differ on whether 2 or -1 means on.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Literal, get_args, get_origin

from mslite_tool.importers.unknown import unknown_attribute, unknown_value
from mslite_tool.ops.registry import Function
from mslite_tool.ops.rules import require

MICROSOFT = "com.microsoft"


@dataclass(frozen=True)
class Translator:
    """Most see plain numbers: quantised inputs as bare integers, and half precision as float32.

    keeps_scale: an input with one scale for the whole tensor arrives with it.
    as_stored: the same, and half precision stays as it is too.
    typed_like: outside the standard, the input whose type each output has, if any. By default, the first.
    passes_to: the functions whose keywords its `**attributes` stands for.
    """

    function: Callable[..., str | Sequence[str]]
    keeps_scale: bool
    as_stored: bool
    typed_like: tuple[int | None, ...]
    passes_to: tuple[Callable[..., Any], ...]

    @cached_property
    def attributes(self) -> dict[str, inspect.Parameter]:
        signatures = (inspect.signature(each, eval_str=True) for each in (*self.passes_to, self.function))
        return {p.name: p for each in signatures for p in each.parameters.values() if p.kind is p.KEYWORD_ONLY}

    def misfit(self, inputs: int, attributes: tuple[str, ...]) -> str | None:
        """Why the function cannot be called with that many inputs and those attributes."""
        return _misfit(self.function, inputs, attributes)

    def keywords(self, given: Mapping[str, object]) -> dict[str, Any]:
        """The layer's attributes as the function takes them."""
        if unknown := given.keys() - self.attributes.keys():
            raise Unusual(str(unknown_attribute(min(unknown))))
        return {name: _checked(name, value, self.attributes[name].annotation) for name, value in given.items()}


@cache
def _misfit(function: Callable[..., Any], inputs: int, attributes: tuple[str, ...]) -> str | None:
    try:
        inspect.signature(function).bind(*range(1 + inputs), **dict.fromkeys(attributes))
    except TypeError as error:
        return str(error)
    return None


def _checked(name: str, value: object, annotation: Any) -> object:
    if annotation is bool:
        return bool(_checked(name, value, Literal[0, 1]))
    if get_origin(annotation) is Literal:
        require(type(value) is type(get_args(annotation)[0]), f"its attribute {name!r} has the wrong type")
        if value not in get_args(annotation):
            raise unknown_value(name, value)
    elif annotation in (int, float, str, int | None, float | None):
        require(isinstance(value, annotation), f"its attribute {name!r} has the wrong type")
    return value


TRANSLATORS: dict[tuple[str, str], Translator] = {}  # by domain and type


def translates(
    *types: str,
    domain: str = "",
    keeps_scale: bool = False,
    as_stored: bool = False,
    typed_like: tuple[int | None, ...] = (),
    passes_to: tuple[Callable[..., Any], ...] = (),
) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        translator = Translator(function, keeps_scale or as_stored, as_stored, typed_like, passes_to)
        TRANSLATORS.update({(domain, name): translator for name in types})
        return function

    return register


class Unusual(Exception):
    """Raised by a translator, before it emits anything, to leave a rare form to `onnx.reference`."""
