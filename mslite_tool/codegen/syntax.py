"""Values as C text. Whatever a model calls things, it stays inside its identifier, string or comment."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

import numpy as np

from mslite_tool.codegen.program import Pointer, Symbol, Variable
from mslite_tool.graph import Array

MAX_RANK = 8  # NN_MAX_RANK in c/ops/tensor.h
ELEMENT_TYPES = {"float32": "float", "float64": "double", "bool": "uint8_t"}
ELEMENT_TYPES |= {name: f"{name}_t" for name in ("int8", "uint8", "int16", "int32", "int64")}

_LONGEST_STEM = 32
_LONGEST_COMMENT = 100
_EXACT_FORMS = {"float32": "%#.9gf,", "float64": "%r,"}
_ROWS_AT_ONCE = 4096
_SPECIAL = {"nan": "NAN", "inf": "INFINITY", "-inf": "-INFINITY", str(-(2**63)): "INT64_MIN"}


def identifier(prefix: str, name: str) -> str:
    """`prefix` makes it valid and unique. Of a long name it keeps the end, which says most."""
    stem = "_".join(re.findall(r"[A-Za-z0-9]+", name.partition(";")[0]))  # TFLite lists fused layers after a ;
    return f"{prefix}_{stem[-_LONGEST_STEM:].lstrip('_')}".rstrip("_")


def string(text: str) -> str:
    """Question marks are escaped because two of them start a trigraph."""
    plain = (chr(b) if 32 <= b < 127 and b not in b'"\\?' else f"\\{b:03o}" for b in text.encode(errors="replace"))
    return f'"{"".join(plain)}"'


def comment(text: str) -> str:
    text = re.sub(r"[^ -~]|[*?\\]", "_", text)
    return f"/* {text if len(text) <= _LONGEST_COMMENT else text[: _LONGEST_COMMENT - 3] + '...'} */"


def expression(value: object) -> str:
    match value:
        case None:
            return "NULL"
        case Variable(symbol=symbol):
            return f"&{symbol}"
        case Symbol(text):
            return text
        case Pointer(kind, dict() as fields):
            return f"&(const {kind}){expression(fields)}"
        case Pointer(kind, items):
            return f"(const {kind}[]){expression(items)}"
        case dict():
            return "{" + ", ".join(f".{key} = {expression(each)}" for key, each in value.items()) + "}"
        case tuple() | list():
            return "{" + (", ".join(map(expression, value)) or "0") + "}"
        case bool() | np.bool_():
            return "true" if value else "false"
        case int() | np.integer():
            return str(value)
        case float() | np.floating():
            suffix = "f" if isinstance(value, np.float32) else ""
            return f"{value!s}{suffix}" if math.isfinite(value) else _SPECIAL[str(value)]
    raise TypeError(f"no C expression for {value!r}")


def rows(values: Array) -> Iterator[str]:
    """The lines of an array's initialiser, many at a time: one call of `%` is far quicker than one for each value."""
    flat, width = values.ravel(), 20 if values.itemsize == 1 else 7
    form = _EXACT_FORMS.get(values.dtype.name, "%d,")
    for start in range(0, flat.size, width * _ROWS_AT_ONCE):
        numbers = flat[start : start + width * _ROWS_AT_ONCE].tolist()
        whole, rest = divmod(len(numbers), width)
        lines = ["    " + " ".join([form] * width)] * whole + ["    " + " ".join([form] * rest)] * bool(rest)
        text = "\n".join(lines) % tuple(numbers)
        for word, name in _SPECIAL.items():
            text = text.replace(f" {word}{'f' * form.endswith('f,')},", f" {name},")
        yield text
