"""Damage that mostly leaves a file parsable, so that it reaches the importers, the planner and the kernels."""

from random import Random

from fuzz.mutations import flatbuffer, plain, protobuf

_BY_SUFFIX = {
    ".onnx": protobuf.mutate_model,
    ".pb": protobuf.mutate_tensor,
    ".tflite": flatbuffer.mutate,
    ".ms": flatbuffer.mutate,
    **dict.fromkeys((".out", ".json", ".csv", ".txt", ".log", ".h", ".labels", ".profile"), plain.mutate_words),
    **dict.fromkeys((".npy", ".safetensors"), plain.mutate_words),
}
_BLIND_SHARE = 0.15


def mutate(content: bytes, suffix: str, random: Random) -> bytes:
    structured = _BY_SUFFIX.get(suffix)
    if structured and random.random() >= _BLIND_SHARE:
        return structured(content, random)
    return plain.mutate_bytes(content, random)
