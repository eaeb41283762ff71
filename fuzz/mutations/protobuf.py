"""Change one field of an ONNX message at a time."""

from collections.abc import Iterator
from contextlib import suppress
from random import Random
from typing import Any

import onnx

from fuzz.mutations.plain import other_float, other_integer, several

_IDLE = ("doc_string", "producer_name", "producer_version", "metadata_props", "value_info")
# These become sizes and counts without making the graph invalid, so they get more than their share.
_NUMBERS, _NUMBERS_SHARE = ("i", "ints", "f", "floats", "raw_data", "int64_data", "int32_data"), 0.4
_OP_TYPES = sorted({schema.name for schema in onnx.defs.get_all_schemas()})


def mutate_model(content: bytes, random: Random) -> bytes:
    return _mutate(onnx.ModelProto.FromString(content), random)


def mutate_tensor(content: bytes, random: Random) -> bytes:
    return _mutate(onnx.TensorProto.FromString(content), random)


def _mutate(root: Any, random: Random) -> bytes:
    for _ in several(random):
        if sites := list(_sites(root)):
            names = [getattr(message, field.name) for message, field in sites if field.name == "name"]
            if random.random() < _NUMBERS_SHARE:
                sites = [site for site in sites if site[1].name in _NUMBERS] or sites
            with suppress(ValueError, TypeError):  # the field's type cannot hold the new value
                _change(*random.choice(sites), ["", *names], random)
    return root.SerializeToString()


def _sites(message: Any) -> Iterator[tuple[Any, Any]]:
    for field, value in message.ListFields():
        if field.name not in _IDLE:
            yield message, field
            if field.message_type:
                for child in value if field.is_repeated else [value]:
                    yield from _sites(child)


def _change(message: Any, field: Any, names: list[str], random: Random) -> None:
    value = getattr(message, field.name)
    if not field.is_repeated:
        if field.message_type or random.random() < 0.1:
            message.ClearField(field.name)
        else:
            setattr(message, field.name, _other(value, _OP_TYPES if field.name == "op_type" else names, random))
        return
    place = random.randrange(len(value))
    match random.randrange(2 if field.message_type else 6):
        case 0:
            del value[place]
        case 1:
            value.append(value[place])
        case _:
            value[place] = _other(value[place], names, random)


def _other(value: Any, names: list[str], random: Random) -> Any:
    if isinstance(value, bytes):  # weights: as int64, since shapes, axes and indices are
        start = random.randrange(len(value) // 8 + 1) * 8
        number = other_integer(int.from_bytes(value[start : start + 8], "little", signed=True), random)
        return value[:start] + (number % 2**64).to_bytes(8, "little")[: len(value) - start] + value[start + 8 :]
    if isinstance(value, str):
        return random.choice(names)
    return other_float(random) if isinstance(value, float) else other_integer(value, random)
