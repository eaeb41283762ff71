"""NumPy's .npy and .npz, read lazily and without pickle."""

from __future__ import annotations

import io
import math
import struct
import threading
import tokenize
import warnings
import zipfile
import zlib
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from mslite_tool import limits
from mslite_tool.errors import InputError
from mslite_tool.files import FileBytes, read_bytes
from mslite_tool.graph import Array
from mslite_tool.tensorio.tensor_set import Entry, TensorSet
from mslite_tool.text import format_shape

_LONGEST_HEADER = 1 << 14
_LOCAL_HEADER = struct.Struct("<26xHH")  # of a zip member: the lengths of its name and its extra field
_PARSING = threading.Lock()  # NumPy reads a header with `ast`, which Python 3.11 cannot run in two threads at once
_BAD_ZIP = (zipfile.BadZipFile, zlib.error, RuntimeError)  # the last is for passwords and unknown methods


def read_npy(path: Path) -> TensorSet:
    return TensorSet.of("npy", [Entry(path.stem, path, lambda: parse_npy(read_bytes(path)), named=False)])


def parse_npy(data: Array) -> Array:
    """The array in the bytes of a .npy file, sharing their memory."""
    head = io.BytesIO(data[:_LONGEST_HEADER].tobytes())
    try:
        read_header = npy.read_array_header_1_0 if npy.read_magic(head) == (1, 0) else npy.read_array_header_2_0
        with _PARSING, warnings.catch_warnings(action="ignore"):  # about headers from Python 2
            shape, fortran_order, dtype = read_header(head)
    except (ValueError, SyntaxError, tokenize.TokenError):
        raise InputError("its .npy header is cut short or damaged") from None
    if dtype.hasobject:
        raise InputError("it holds pickled objects, which are never loaded; save plain arrays, with numpy.savez")
    if dtype.kind not in "biufcSU" or min(shape, default=0) < 0:
        raise InputError(f"it holds {dtype} {format_shape(shape)}, which is no tensor")
    body, size = data[head.tell() :], math.prod(shape) * dtype.itemsize
    if body.size < size:
        raise InputError(f"it is cut short: {dtype} {format_shape(shape)} takes {size:,} bytes, not {body.size:,}")
    return body[:size].view(dtype).reshape(shape, order="F" if fortran_order else "C")


def read_npz(path: Path) -> TensorSet:
    try:
        archive = zipfile.ZipFile(path)
    except _BAD_ZIP as error:
        raise InputError(f"the archive is cut short or damaged ({error})") from None
    members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
    if not members and any(name.endswith(".pkl") for name in archive.namelist()):
        raise InputError("it is a PyTorch pickle, which is never loaded; save the tensors with numpy.savez")
    if not members and archive.namelist():
        is_workbook = {"xl/workbook.xml", "content.xml"} & {*archive.namelist()}
        raise InputError(
            "it is a workbook; save the sheet as CSV" if is_workbook else "it is an archive; unpack it first"
        )
    read = partial(_read_member, FileBytes(path), archive)
    entries = (Entry(member.filename.removesuffix(".npy"), path, partial(read, member)) for member in members)
    return TensorSet.of("npz", entries)


def _read_member(content: FileBytes, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    limits.TENSOR_BYTES.check(member.file_size, "it")
    if not 0 <= member.header_offset <= content.size - _LOCAL_HEADER.size:
        raise InputError("the archive is damaged: it points outside itself")
    if member.compress_type != zipfile.ZIP_STORED:
        try:
            with archive.open(member) as file:
                return parse_npy(np.frombuffer(file.read(member.file_size), np.uint8))
        except _BAD_ZIP as error:
            raise InputError(f"it cannot be unpacked ({error})") from None
    lengths = _LOCAL_HEADER.unpack(content.read(member.header_offset, _LOCAL_HEADER.size).data)
    data = content.read(member.header_offset + _LOCAL_HEADER.size + sum(lengths), member.file_size)
    if zlib.crc32(data.data) != member.CRC:
        raise InputError("it is damaged: its checksum is wrong")
    return parse_npy(data)


def write_npy(file: IO[bytes], array: Array) -> None:
    npy.write_array(file, np.require(array, requirements="C"), allow_pickle=False)


def write_npz(file: IO[bytes], arrays: Mapping[str, Array]) -> None:
    """`numpy.savez` would mistake tensors named `file` or `allow_pickle` for its own arguments."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            if "\0" in name:
                raise InputError(f"an .npz cannot hold the name {name!r}; write a folder instead")
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                write_npy(member, array)
