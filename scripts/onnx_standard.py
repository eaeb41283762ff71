"""Write mslite_tool/importers/onnx/standard.json from the installed onnx package."""

from __future__ import annotations

import json

import onnx

from mslite_tool.importers.onnx import standard
from mslite_tool.importers.onnx.table import MICROSOFT
from mslite_tool.importers.onnx.translators import TRANSLATORS


def text() -> str:
    """An operator has a line, with those of its versions that differ from the one before."""
    keys = sorted({("", "Constant"), *(key for key in TRANSLATORS if key[0] != MICROSOFT)})
    operators: dict[tuple[str, str], list[standard.Facts]] = {key: [] for key in keys}
    for schema in sorted(onnx.defs.get_all_schemas_with_history(), key=lambda each: each.since_version):
        if (versions := operators.get((schema.domain, schema.name))) is not None:
            facts = standard.described(schema)
            if not versions or versions[-1] | {"since": facts["since"]} != facts:
                versions.append(facts)
    opsets = json.dumps({domain: standard.installed_opsets()[domain] for domain, _ in keys})
    compact = json.JSONEncoder(separators=(",", ":")).encode
    lines = ",\n".join(f'"{domain}:{kind}":{compact(each)}' for (domain, kind), each in operators.items())
    return f'{{"opsets": {opsets}, "operators": {{\n{lines}\n}}}}\n'


if __name__ == "__main__":
    standard.FILE.write_text(text(), encoding="utf-8")
