"""Why a layer is refused when its file has something unknown. To pass over that could give a wrong result."""

from __future__ import annotations

import reprlib

import numpy as np

from mslite_tool.errors import UnsupportedError

NO_DATA = np.empty(0)  # stands for that of an unreadable constant, which no layer that can run reads

_SHORT = reprlib.Repr()
_SHORT.maxstring = 60


def unknown_field(holder: str, number: int) -> str:
    return f"field {number} of its {holder} is not known; the file may be newer than this version of mslite-tool"


def unknown_attribute(name: str) -> UnsupportedError:
    return UnsupportedError(f"its attribute {name!r} is not implemented")


def unknown_value(name: str, value: object) -> UnsupportedError:
    return UnsupportedError(f"its attribute {name!r} is {_SHORT.repr(value)}, which is not implemented")
