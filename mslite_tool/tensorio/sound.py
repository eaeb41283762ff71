"""Sound, as samples from -1 to 1. It is never resampled."""

from __future__ import annotations

import io
import re
from functools import partial
from pathlib import Path

import numpy as np

from mslite_tool import limits
from mslite_tool.errors import InputError
from mslite_tool.graph import Array, Tensor
from mslite_tool.tensorio.tensor_set import Entry, TensorSet

SOUND_SUFFIXES = (".wav", ".flac", ".ogg", ".mp3", ".aiff")
_MARKS = re.compile(rb"(?:RIF[FX]|RF64)....WAVE|fLaC|OggS|FORM....AIF|ID3[\2-\4]\0", re.DOTALL)
_INT16_RANGE = 1 << 15


def is_sound(path: Path, head: bytes) -> bool:
    return bool(_MARKS.match(head)) or path.suffix.lower() in SOUND_SUFFIXES


def read_sound(path: Path) -> TensorSet:
    """Mono is [frames], and else [channels, frames]."""
    try:
        import soundfile
    except OSError:
        raise InputError("reading sound needs the system's libsndfile") from None

    try:
        with soundfile.SoundFile(io.BytesIO(path.read_bytes())) as file:
            limits.TENSOR_BYTES.check(file.frames * file.channels * 4, "it")
            frames, rate = file.read(dtype="float32"), file.samplerate
            is_short = re.search(r"(?m)^data : (?!4294967295|2147483647)\d+ \(should be", file.extra_info)
    except soundfile.LibsndfileError as error:
        raise InputError(f"it cannot be read as sound: {error.error_string}") from None
    if is_short or not frames.size:
        raise InputError("it is cut short: its header promises more sound than it holds")
    return TensorSet.of("sound", [Entry(path.stem, path, frames.T.view, named=False, adapt=partial(_for_input, rate))])


def _for_input(rate: int, sound: Array, tensor: Tensor) -> tuple[Array, list[str]]:
    conversions, shape = [f"{sound.shape[-1]:,} frames at {rate:,} Hz"], tensor.shape or ()
    if sound.ndim > 1 and shape[-1:] == sound.shape[:1]:
        sound = sound.T
    elif sound.ndim > 1 and shape[-2:-1] != sound.shape[:1]:
        conversions.append(f"mixed its {len(sound)} channels into one")
        sound = sound.mean(0)
    if tensor.dtype == np.int16 and not tensor.quant:
        whole = np.rint(sound * _INT16_RANGE).clip(-_INT16_RANGE, _INT16_RANGE - 1)
        return whole.astype(np.int16), [*conversions, "16-bit samples"]
    return sound, [*conversions, "samples from -1 to 1"]
