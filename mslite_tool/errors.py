"""Failures that are the input's fault. Their messages are written for the user."""

import struct
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class Error(Exception):
    """A model, tensor file or argument that cannot be used; the message gives the cause."""


class ModelError(Error):
    """The model is damaged or inconsistent."""


class UnsupportedError(ModelError):
    """The model is valid, but uses something that cannot be run."""


class InputError(Error):
    """A tensor, tensor file or argument is wrong."""


class LimitError(Error):
    """The work would pass one of `mslite_tool.limits`."""


class Cancelled(Exception):
    """The caller asked a run to stop."""


# What parsers, shape rules and NumPy raise when they are handed nonsense.
BAD_DATA = (ValueError, TypeError, LookupError, ArithmeticError, MemoryError, RecursionError, EOFError, struct.error)


@contextmanager
def blaming(place: str, kind: type[Error] = ModelError) -> Iterator[None]:
    """Turn a failure on bad data or an unreadable file into an `Error` whose message starts with `place`."""
    try:
        yield
    except Error as error:
        raise type(error)(f"{place}: {error}") from error
    except BrokenPipeError:
        raise
    except OSError as error:
        raise kind(f"{place}: {error.strerror or error}") from error
    except BAD_DATA as error:
        raise kind(f"{place}: {str(error) or type(error).__name__}") from error


def failure_of(function: object, error: BaseException) -> str:
    """The same as `failure_in`, for a function that may have no file."""
    code = getattr(function, "__code__", None)
    return failure_in(Path(code.co_filename), error) if code else f"{type(error).__name__}: {error}"


def failure_in(file: Path, error: BaseException) -> str:
    """What went wrong in a Python file of the user's, with its last line that ran."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [f", line {each.lineno}" for each in frames if Path(each.filename).resolve() == file.resolve()]
    return f"{file}{''.join(lines[-1:])}: {type(error).__name__}: {error}"
