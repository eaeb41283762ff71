"""`FILE.py:NAME`: a module or a function in the user's own code."""

from __future__ import annotations

import importlib.util
import inspect
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mslite_tool.backends.pytorch import is_module
from mslite_tool.errors import InputError, failure_in
from mslite_tool.tensorio.guard import protect
from mslite_tool.text import some

_FORM = re.compile(r"(.+\.py)(?::(.*))?", re.DOTALL)


def code_file(reference: str) -> Path | None:
    return Path(form[1]) if (form := _FORM.fullmatch(reference)) else None


def named_function(given: str | os.PathLike[str] | Callable[..., Any] | None, flag: str) -> Callable[..., Any] | None:
    if given is None or callable(given):
        return given
    if not isinstance(given, str | os.PathLike) or not (file := code_file(os.fspath(given))):
        raise InputError(f"{flag} must be a function, as FILE.py:NAME, not {given!r}")
    protect([file] * file.is_file())
    return named_code(os.fspath(given), file)


def named_code(reference: str, file: Path) -> Callable[..., Any]:
    """A function without parameters is called, to make the module."""
    if not file.is_file():
        raise InputError(f"{file}: no such file")
    name = reference.rpartition(".py")[2].removeprefix(":")
    try:
        found = vars(_imported(file))
        if name not in found:
            own = (key for key, each in found.items() if is_module(each) or _is_defined_in(each, file))
            wanted = f"has no {name!r}" if name else f"needs a name, as in {file}:NAME"
            raise InputError(f"{file} {wanted}; its modules and functions are {some(own) or 'none'}")
        code = found[name]
        if inspect.isclass(code):
            raise InputError(f"{reference} is a class; name an instance with its weights, or a function that makes one")
        if inspect.isfunction(code) and not inspect.signature(code).parameters:
            code = code()
    except InputError:
        raise
    except (Exception, SystemExit) as error:  # the user's code may fail in any way
        raise InputError(failure_in(file, error)) from error
    if not (callable(code) or is_module(code)):
        raise InputError(f"{reference} is {type(code).__name__}, not a module or a function")
    return code


def _imported(file: Path) -> Any:
    """As a script would, it finds the files beside it. Its `if __name__ == "__main__"` part does not run."""
    spec = importlib.util.spec_from_file_location(_module_name(file), file.resolve())
    assert spec and spec.loader
    sys.path.insert(0, str(file.resolve().parent))
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _module_name(file: Path) -> str:
    return f"mslite_reference_{file.stem}"


@contextmanager
def imports_undone(reference: object) -> Iterator[None]:
    """If the reference is a file of code, forget it and the modules beside it afterwards, and put `sys.path` back."""
    file = code_file(os.fspath(reference)) if isinstance(reference, str | os.PathLike) else None
    path, modules = list(sys.path), set(sys.modules)
    try:
        yield
    finally:
        if file:
            folder = file.resolve().parent
            new = {name: sys.modules[name] for name in set(sys.modules) - modules}
            own = {_module_name(file), *(name for name, each in new.items() if _lies_in(each, name, folder))}
            sys.path[:] = path
            for name in (name for name in new if name.partition(".")[0] in own):
                del sys.modules[name]


def _lies_in(module: object, name: str, folder: Path) -> bool:
    """As a file or a package of that name. The libraries of a virtual environment under the folder do not."""
    spec = getattr(module, "__spec__", None)
    places = (spec.submodule_search_locations or [spec.origin]) if spec and "." not in name else []
    return any(place and Path(place).parent == folder for place in places)


def _is_defined_in(value: object, file: Path) -> bool:
    return inspect.isfunction(value) and Path(value.__code__.co_filename) == file.resolve()
