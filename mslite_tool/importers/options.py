"""The options of a layer in a flatbuffer format, none of which is passed over unnoticed."""

from __future__ import annotations

from collections.abc import Container, Mapping
from typing import Any

from mslite_tool.importers.unknown import unknown_value


class Unnamed(str):
    """The number of an enumeration's value that the schema here has no name for."""


class Options:
    """Notes which of them the translator reads. It never gets a value that has no name."""

    def __init__(self, values: Mapping[str, Any], defaults: Mapping[str, Any]) -> None:
        self._values, self._defaults = values, defaults
        self._read: set[str] = set()

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def __getitem__(self, name: str) -> Any:
        self._read.add(name)
        if isinstance(value := self._values[name], Unnamed):
            raise unknown_value(name, int(value))
        return value

    def get(self, name: str, otherwise: Any = None) -> Any:
        return self[name] if name in self._values else otherwise

    def require_read(self, without_effect: Container[str]) -> None:
        """Refuse the layer if an option that was not read is set."""
        for name, value in self._values.items():
            if name not in self._read and name not in without_effect and value != self._defaults.get(name):
                raise unknown_value(name, self[name])
