"""What the ONNX standard says of an operator's inputs, outputs and attributes.

The onnx package knows that, but takes longer to import than most commands do. So `standard.json` has the answers for
the operators with a translator. `python -m scripts.onnx_standard` writes it.
"""

from __future__ import annotations

import json
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias, TypedDict

from mslite_tool.errors import UnsupportedError

FILE = Path(__file__).with_suffix(".json")

# Its name, whether it is optional, the variable that parameters of one type share, and its type if only one is allowed.
Formal: TypeAlias = tuple[str, bool, str | None, str | None]


class Facts(TypedDict):
    since: int  # the opset
    inputs: list[Formal]
    outputs: list[Formal]
    input_counts: tuple[int, int]  # the least and the most
    output_counts: tuple[int, int]
    attributes: dict[str, int]  # each one's `AttributeProto.AttributeType`
    required: list[str]


def facts_of(domain: str, kind: str, opset: int) -> Facts | None:
    """None for an operator that this opset of the standard does not have."""
    if domain and not domain.startswith("ai.onnx."):
        return None
    stored = stored_facts()
    versions = stored["operators"].get(f"{domain}:{kind}")
    if versions is not None and opset <= stored["opsets"][domain]:
        return next((each for each in reversed(versions) if each["since"] <= opset), None)
    import onnx

    newest = max(stored["opsets"].get(domain, 0), installed_opsets().get(domain, opset))
    if opset > newest:
        raise UnsupportedError(f"its opset is {opset}, and the newest that is known is {newest}; upgrade onnx")
    try:
        return described(onnx.defs.get_schema(kind, max(min(opset, 2**31 - 1), 0), domain))
    except onnx.defs.SchemaError:
        return None


@cache
def stored_facts() -> dict[str, Any]:
    return dict(json.loads(FILE.read_bytes()))


def installed_opsets() -> dict[str, int]:
    """The newest of each domain that the onnx package has."""
    import onnx

    return {domain: last for domain, (_, last) in onnx.defs.C.schema_version_map().items()}


def described(schema: Any) -> Facts:
    """The facts of one of the onnx package's `OpSchema`s."""
    options = schema.FormalParameterOption

    def formal(each: Any) -> Formal:
        only = next(iter(each.types)) if len(each.types) == 1 else None
        shared = each.option != options.Variadic or each.is_homogeneous
        return each.name, each.option == options.Optional, each.type_str if shared else None, only

    return Facts(
        since=schema.since_version,
        inputs=list(map(formal, schema.inputs)),
        outputs=list(map(formal, schema.outputs)),
        input_counts=(schema.min_input, schema.max_input),
        output_counts=(schema.min_output, schema.max_output),
        attributes={name: int(each.type) for name, each in sorted(schema.attributes.items())},
        required=sorted(name for name, each in schema.attributes.items() if each.required),
    )
