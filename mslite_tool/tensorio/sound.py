"""Sound, as samples from -1 to 1. It is never resampled."""

from __future__ import annotations

import io
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mslite_tool import limits
from mslite_tool.errors import InputError
from mslite_tool.graph import Array, Tensor
from mslite_tool.tensorio.tensor_set import Entry, TensorSet

SOUND_SUFFIXES = (".wav", ".flac", ".ogg", ".mp3", ".aiff")
_MARKS = re.compile(rb"(?:RIF[FX]|RF64)....WAVE|fLaC|OggS|FORM....AIF|ID3[\2-\4]\0", re.DOTALL)
_INT16_RANGE = 1 << 15
_UNKNOWN_FRAMES = (1 << 63) - 1
# libsndfile reads what is there, and only logs that a WAV, AIFF or RF64 header claims more.
_WRONG_LENGTH = re.compile(r"(?m)^ *(?:data|SSND|Riff size) : (\d+) \(should be (\d+)")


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
            if file.frames == _UNKNOWN_FRAMES:
                raise InputError("its header gives no length; have the encoder write to a file, and not to a pipe")
            limits.TENSOR_BYTES.check(file.frames * file.channels * 4, "it")
            frames, rate = file.read(dtype="float32"), file.samplerate
            lengths = [(int(claimed), int(held)) for claimed, held in _WRONG_LENGTH.findall(file.extra_info)]
    except soundfile.LibsndfileError as error:
        raise InputError(f"it cannot be read as sound: {error.error_string}") from None
    if any(claimed > held and not _is_placeholder(claimed) for claimed, held in lengths):
        raise InputError("it is cut short: its header promises more sound than it holds")
    if not frames.size:
        raise InputError("it holds no sound, or its header was never finished")
    return TensorSet.of("sound", [Entry(path.stem, path, frames.T.view, named=False, adapt=SoundAdapter(rate))])


def _is_placeholder(length: int) -> bool:
    """A program that writes to a pipe cannot go back to its header, so it claims about the most that 32 bits hold.

    arecord claims 2 GiB, FFmpeg 4 GiB, and SoX up to 16 MiB under 2 GiB.
    """
    return any(0 <= most - length <= 1 << 24 for most in (1 << 31, 1 << 32))


@dataclass(frozen=True)
class SoundAdapter:
    """It gives sound the channels and the type of a model's input."""

    rate: int

    def __call__(self, sound: Array, tensor: Tensor) -> tuple[Array, list[str]]:
        conversions, shape = [f"{sound.shape[-1]:,} frames at {self.rate:,} Hz"], tensor.shape or ()
        if sound.ndim > 1 and shape[-1:] == sound.shape[:1]:
            sound = sound.T
        elif sound.ndim > 1 and shape[-2:-1] != sound.shape[:1]:
            conversions.append(f"mixed its {len(sound)} channels into one")
            sound = sound.mean(0)
        if tensor.dtype == np.int16 and not tensor.quant:
            whole = np.rint(sound * _INT16_RANGE).clip(-_INT16_RANGE, _INT16_RANGE - 1)
            return whole.astype(np.int16), [*conversions, "16-bit samples"]
        return sound, [*conversions, "samples from -1 to 1"]
