"""Files that hold several TFLite models: MediaPipe's .task and LiteRT-LM's .litertlm."""

from __future__ import annotations

import shlex
import zipfile
from pathlib import Path

from flatbuffers.number_types import Uint8Flags, Uint64Flags
from flatbuffers.table import Table

from mslite_tool.errors import BAD_DATA
from mslite_tool.importers.slots import number_at, string_at, table_at, tables_at
from mslite_tool.text import plural, printable, some

_LITERTLM = b"LITERTLM"
_HEADER_END_AT, _HEADER_START = 24, 32  # bytes into a .litertlm file
_LONGEST_HEADER = 1 << 20  # the builder allows 16 KiB
_TFLITE_SECTION = 3  # in the enumeration AnySectionDataType


def bundle(path: Path, head: bytes) -> str | None:
    """What a bundle is, which models it holds, and how to get one out. None if the file is no bundle."""
    if head.startswith(_LITERTLM):
        return _litertlm(path, head)
    if head.lstrip(b"\0").startswith(b"PK\x03\x04") and path.suffix.lower() == ".task":  # zeros align its members
        return _task(path)
    return None


def _task(path: Path) -> str:
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.namelist()
    except (zipfile.BadZipFile, NotImplementedError, *BAD_DATA):
        return "a MediaPipe task bundle that is truncated or damaged"
    models = [name for name in members if name.endswith((".tflite", ".task")) or name.startswith("TF_LITE")]
    return (
        f"a MediaPipe task bundle, a zip archive with {plural(len(models), 'model')}: {some(models, 12)}; "
        f"unpack it with `unzip {_quoted(path)}`, and open one of them"
    )


def _litertlm(path: Path, head: bytes) -> str:
    with path.open("rb") as file:
        end = int.from_bytes(head[_HEADER_END_AT:_HEADER_START], "little")
        header = file.read(min(end, _LONGEST_HEADER))[_HEADER_START:]
    try:
        sections = tables_at(table_at(Table(header, Table(header, 0).Indirect(0)), 1), 0)
        models = [_section(path, each) for each in sections if number_at(each, 3, Uint8Flags) == _TFLITE_SECTION]
    except BAD_DATA:
        return "a LiteRT-LM bundle that is truncated or damaged"
    return (
        f"a LiteRT-LM bundle with {plural(len(models), 'TFLite model')}; cut one out, and open that:{''.join(models)}"
    )


def _section(path: Path, section: Table) -> str:
    start, end = (number_at(section, slot, Uint64Flags) for slot in (1, 2))
    kinds = (string_at(table_at(pair, 2), 0) for pair in tables_at(section, 0) if string_at(pair, 0) == "model_type")
    command = f"tail -c +{start + 1} {_quoted(path)} | head -c {end - start} > model.tflite"
    return f"\n  {printable(next(kinds, 'unnamed'))}: {command}"


def _quoted(path: Path) -> str:
    return printable(shlex.quote(str(path.absolute() if str(path).startswith("-") else path)))
