"""Upstream's flags."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any

from mslite_tool.errors import InputError


@dataclass(frozen=True)
class Flags:
    """Under upstream's names, with its defaults."""

    modelFile: str = ""
    modelType: str = "MindIR"
    device: str = "CPU"
    inDataFile: str = ""
    inputShape: str = ""
    inputShapes: str = ""
    benchmarkDataFile: str = ""
    benchmarkDataType: str = "FLOAT"
    accuracyThreshold: float = 0.5
    cosineDistanceThreshold: float = -1.1
    loopCount: int = 10
    warmUpLoopCount: int = 3
    numThreads: int = 2
    cpuBindMode: int = 1
    cpuCoreList: str = ""
    enableFp16: bool = False
    timeProfiling: bool = False

    @property
    def input_files(self) -> list[str]:
        return re.findall(r"[^\s,]+", self.inDataFile)


_DEFAULTS: dict[str, Any] = {field.name: field.default for field in fields(Flags)}
# Upstream's other flags, with their defaults. Its own scripts pass them, so they are refused only at other values.
_DEFAULT_ONLY = {
    "configFile": "",
    "provider": "litert",
    "enableParallel": False,
    "interOpParallelNum": 1,
    "enableParallelPredict": False,
    "perfProfiling": False,
    "enableGLTexture": False,
    "delegateMode": "",
    "enableSharedThreadPool": False,
    "decryptKey": "",
}
# These only tune one of those, so no value of theirs has an effect.
_IDLE = {
    "parallelNum": 2,
    "parallelTaskNum": 2,
    "workersNum": 2,
    "perfEvent": "CYCLE",
    "threadNumLimitPerWorker": "",
    "threadNumRemainingPerWorker": "",
    "cryptoLibPath": "",
}
_KNOWN: dict[str, Any] = _DEFAULTS | _DEFAULT_ONLY | _IDLE
_BIND_MODES = ("NO_BIND", "HIGHER_CPU", "MID_CPU")
_CHOICES = {
    "device": ("CPU",),
    "modelType": ("MindIR", "MindIR_Lite"),
    "benchmarkDataType": ("FLOAT", "INT32", "INT8", "UINT8"),
    "cpuBindMode": range(len(_BIND_MODES)),
}
_MOST_THREADS = 256


def _spelled(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


USAGE = "usage: mslite-tool benchmark --modelFile=FILE [--NAME=VALUE]...\nThe flags, with their defaults:" + "".join(
    f"\n  --{name}={_spelled(default)}" for name, default in _DEFAULTS.items()
)


def parse_flags(arguments: Sequence[str]) -> Flags:
    values = {}
    for argument in arguments:
        name, has_value, text = argument.removeprefix("--").partition("=")
        if not argument.startswith("--"):
            raise InputError(f"{argument!r} is not a flag; with --modelFile, each is written --name=value")
        if name not in _KNOWN:
            raise InputError(f"--{name} is not supported with --modelFile")
        if not has_value and not isinstance(_KNOWN[name], bool):
            raise InputError(f"--{name} needs a value, written --{name}=VALUE")
        values[name] = _value(name, text)
    for name, default in _DEFAULT_ONLY.items():
        if values.get(name, default) != default:
            raise InputError(f"--{name} is not supported, except at its default: --{name}={_spelled(default)}")
    return Flags(**{name: value for name, value in values.items() if name in _DEFAULTS})


def _value(name: str, text: str) -> Any:
    kind = type(_KNOWN[name])
    try:
        if kind is bool:
            return {"": True, "true": True, "1": True, "false": False, "0": False}[text.lower()]
        if kind is float and math.isnan(float(text)):
            raise ValueError(text)
        return kind(text)
    except (KeyError, ValueError):
        wanted = {bool: "true or false", int: "a whole number", float: "a number"}[kind]
        raise InputError(f"--{name} must be {wanted}, not {text!r}") from None


def check_settings(flags: Flags) -> None:
    if not flags.modelFile:
        raise InputError("modelPath is required")
    if flags.loopCount < 1:
        raise InputError(f"LoopCount:{flags.loopCount} must be greater than 0")
    if not 1 <= flags.numThreads <= _MOST_THREADS:
        raise InputError(f"numThreads:{flags.numThreads} must be greater than 0 and at most {_MOST_THREADS}")
    if flags.inputShape and flags.inputShapes:
        raise InputError("give --inputShape or --inputShapes, not both")
    for name, choices in _CHOICES.items():
        if (value := getattr(flags, name)) not in choices:
            raise InputError(f"--{name}={value} is not supported; use {' or '.join(map(str, choices))}")


def settings_lines(flags: Flags) -> Iterator[str]:
    settings = {
        "ModelPath": flags.modelFile,
        "ModelType": flags.modelType,
        "InDataPath": flags.inDataFile,
        "ConfigFilePath": "",
        "InDataType": "bin",
        "LoopCount": flags.loopCount,
        "DeviceType": flags.device,
        "AccuracyThreshold": f"{flags.accuracyThreshold:g}",
        "CosineDistanceThreshold": f"{flags.cosineDistanceThreshold:g}",
        "WarmUpLoopCount": flags.warmUpLoopCount,
        "NumThreads": flags.numThreads,
        "InterOpParallelNum": 1,
        "Fp16Priority": int(flags.enableFp16),
        "EnableParallel": 0,
        "calibDataPath": flags.benchmarkDataFile,
        "EnableGLTexture": 0,
        "cpuBindMode": dict(enumerate(_BIND_MODES)).get(flags.cpuBindMode, flags.cpuBindMode),
        "CalibDataType": flags.benchmarkDataType,
    }
    yield from (f"{key} = {value}" for key, value in settings.items())
    if flags.cpuCoreList:
        yield _listing("core list", flags.cpuCoreList)
    named = (entry.rpartition(":")[2] for entry in flags.inputShape.split(";"))
    yield from (_listing("Resize Dims", shape) for shape in (*flags.inputShapes.split(":"), *named) if shape)


def _listing(title: str, numbers: str) -> str:
    return f"{title}: {''.join(f'{each} ' for each in numbers.split(','))}"
