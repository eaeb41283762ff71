"""Weights that a model keeps in files beside it."""

from __future__ import annotations

import os
from pathlib import Path, PureWindowsPath

from mslite_tool.errors import ModelError
from mslite_tool.files import FileBytes
from mslite_tool.graph import Array


class ExternalFiles:
    """Large files are mapped into memory, so that their size costs nothing until they are read."""

    def __init__(self, model: Path) -> None:
        self._model = model
        self._opened: dict[str, FileBytes] = {}

    @property
    def paths(self) -> tuple[Path, ...]:
        """Those that have been read."""
        return tuple(file.path for file in self._opened.values())

    def read(self, location: str, offset: int, length: int) -> Array:
        """Read-only bytes of the file that the model calls `location`."""
        try:
            if location not in self._opened:
                self._opened[location] = FileBytes(self.locate(location), borrow=True)
            file, end = self._opened[location], offset + length
            if not 0 <= offset <= end <= file.size:
                raise ModelError(f"its data is at bytes {offset:,} to {end:,} of {location!r}, which has {file.size:,}")
            return file.read(offset, length)
        except OSError as error:
            raise ModelError(f"its external data file {location!r} cannot be read: {error.strerror}") from error

    def locate(self, location: str) -> Path:
        """The path is judged as written: links are the user's own, and model caches are made of them."""
        relative = os.path.normpath(location)
        written = PureWindowsPath(relative)  # which knows both kinds of slash, and drives
        if written.anchor or ".." in written.parts:
            raise ModelError(f"its external data {location!r} lies outside the model's folder")
        for folder in (self._model.parent, self._model.resolve().parent):
            if os.path.isfile(folder / relative):  # noqa: PTH113  (pathlib's raises on an overlong name)
                return folder / relative
        raise ModelError(f"its external data file {location!r} is missing; it belongs beside the model")
