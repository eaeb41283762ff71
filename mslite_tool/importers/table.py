"""The table of translators of a flatbuffer format. ONNX has its own, with domains and stricter attributes.

A translator is a small function whose signature is the layer type's schema: a `Site`, the inputs by
position, then by keyword the attributes that it needs. It returns its result or results.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeAlias

from mslite_tool.errors import ModelError
from mslite_tool.importers.options import Options
from mslite_tool.importers.site import BaseSite
from mslite_tool.ops.registry import Function

Translator: TypeAlias = Callable[..., str | list[str]]

_signature = cache(inspect.signature)


@cache
def _keywords(translator: Translator) -> list[str]:
    return [each.name for each in _signature(translator).parameters.values() if each.kind is each.KEYWORD_ONLY]


class Table(dict[str, Translator]):
    """By layer type."""

    def translates(self, *types: str) -> Callable[[Function], Function]:
        def register(translator: Function) -> Function:
            self.update(dict.fromkeys(types, translator))
            return translator

        return register

    def keywords(self, kind: str) -> list[str]:
        """The attributes that a type's translator takes."""
        return _keywords(self[kind])

    def translate(self, kind: str, site: BaseSite, inputs: Sequence[str], options: Options) -> list[str]:
        taken = {key: options[key] for key in self.keywords(kind) if key in options}
        try:
            _signature(self[kind]).bind(site, *inputs, **taken)
        except TypeError as error:
            raise ModelError(f"it cannot take {len(inputs)} input(s) with its options: {error}") from None
        results = self[kind](site, *inputs, **taken)
        return [results] if isinstance(results, str) else results
