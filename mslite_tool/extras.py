"""Packages that only some features need."""

import importlib
import sys
from importlib.util import find_spec
from types import ModuleType

from mslite_tool.errors import InputError


def import_extra(module: str, package: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        problem = "is not installed" if isinstance(error, ModuleNotFoundError) else f"does not load ({error})"
        raise InputError(f"{package} {problem}; install it with: pip install {package}") from error


def is_installed(module: str) -> bool:
    """Without importing it."""
    return (top := module.partition(".")[0]) in sys.modules or find_spec(top) is not None


def require_extra(module: str, package: str) -> None:
    """For one that only another process imports."""
    if not is_installed(module):
        import_extra(module, package)
