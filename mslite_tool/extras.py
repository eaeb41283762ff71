"""Packages that only some features need."""

import importlib
from types import ModuleType

from mslite_tool.errors import InputError


def import_extra(module: str, package: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        problem = "is not installed" if isinstance(error, ModuleNotFoundError) else f"does not load ({error})"
        raise InputError(f"{package} {problem}; install it with: pip install {package}") from error
