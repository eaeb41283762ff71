"""The canonical ops, a module per family. Importing a module registers its ops."""

from mslite_tool.ops.evaluate import evaluate, infer, macs
from mslite_tool.ops.registry import (
    OPS,
    Op,
    Operand,
    ValueUnknown,
    downstream_of,
    has,
    import_families,
    make_node,
    multiplies,
)
from mslite_tool.ops.traits import Role, Trait

__all__ = [
    "OPS",
    "Op",
    "Operand",
    "Role",
    "Trait",
    "ValueUnknown",
    "downstream_of",
    "evaluate",
    "has",
    "infer",
    "macs",
    "make_node",
    "multiplies",
]

import_families(__name__)
import_families(f"{__name__}.recurrent")
import_families(f"{__name__}.quantized")  # last: it adds to the ops of the others
