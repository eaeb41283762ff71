"""What a model's file says about how to use it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Normalisation:
    """value = (pixel - mean) / std, for pixels from 0 to 255."""

    mean: tuple[float, ...]
    std: tuple[float, ...]


@dataclass(frozen=True)
class Metadata:
    about: Mapping[str, str] = field(default_factory=dict)  # its name, version, author and so on
    normalisations: Mapping[str, Normalisation] = field(default_factory=dict)  # by input
    class_names: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # by output
