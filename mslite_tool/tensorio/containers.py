"""Files that hold more than bytes, and that we do not read. Taken for raw values, they would be nonsense."""

from __future__ import annotations

import re
from pathlib import Path

_SAVE = "save the tensors with numpy.savez"
_UNPACK = "an archive; unpack it first"
# No mark is shorter than four bytes, so that raw values do not start with one by chance.
_BY_MARK = {
    rb"\x89HDF|\x0e\x03\x13\x01|CDF[\1\2\5]": f"an HDF or NetCDF file; {_SAVE}",
    rb"MATLAB \d": f"a MATLAB file; {_SAVE}",
    rb"PAR1|ARROW1|FEA1|SQLite format": "a table of Parquet, Arrow or SQLite; save it as CSV",
    rb"\xd0\xcf\x11\xe0": "a workbook or another Office file; save the sheet as CSV",
    rb"\x1f\x8b\x08[\0-\x1f]|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!|\x04\x22\x4d\x18|.{257}ustar": _UNPACK,
    rb"....ftyp|RIFF....AVI |\x1a\x45\xdf\xa3": "a video, or HEIC or M4A; convert it to PNG or WAV",
    rb".{128}DICM|.{344}n\+1\0|NRRD0|v/1\x01": f"a DICOM, NIfTI, NRRD or OpenEXR picture; {_SAVE}",
    rb"GGUF|....TFL3|....MSL[12]": "a model, not a file of tensors",
    rb"%PDF|\x7fELF|\{\\rtf": "a document or a program, not a file of tensors",
}
_BY_SUFFIX = {
    **dict.fromkeys((".onnx", ".tflite", ".ms", ".mindir"), "a model, not a file of tensors"),
    **dict.fromkeys((".pt", ".pth", ".pkl", ".pickle", ".joblib"), f"a pickle, which is never loaded; {_SAVE}"),
    **dict.fromkeys((".tfrecord", ".tfrecords", ".ckpt", ".msgpack", ".mat"), f"in a format that is not read; {_SAVE}"),
}


def foreign_container(path: Path, head: bytes) -> str | None:
    """What the file is, and what to do with it."""
    marked = (advice for mark, advice in _BY_MARK.items() if re.match(mark, head, re.DOTALL))
    return next(marked, None) or _BY_SUFFIX.get(path.suffix.lower())
