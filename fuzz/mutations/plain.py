"""Mutations of numbers, words and bytes."""

import math
import re
from random import Random

_EDGES = [sign * (2**power + step) for power in (7, 8, 15, 16, 31, 32, 63) for step in (-1, 0) for sign in (1, -1)]
_FLOATS = (0.0, -0.0, -1.0, 0.5, 3.0, 1e-30, 1e-45, 1e9, -3e38, math.inf, -math.inf, math.nan)
_WORDS = (b"", b"\n", b",", b"#", b"-", b"1e999", b"1e", b"nan", b"0,5", b"9" * 600, b"\0", b"\x1b[2J", b"[]", b"null")
_WORDS += (
    b"[",
    b"]",
    b"{",
    b"(",
    b":",
    b"=",
    b";",
    b'"',
    b"...",
    b"0x",
    b"0xfffffffffffffffff",
    b"\xc2\xb2",
    b"\xd9\xa3",
)


def several(random: Random) -> range:
    return range(random.choice((1, 1, 1, 2, 2, 3, 6)))


def other_integer(value: int, random: Random) -> int:
    near = (value - 1, value + 1, -value, value * 2, value // 2, 0)
    return random.choice(random.choice((near, near, range(-3, 9), range(200), _EDGES)))


def other_float(random: Random) -> float:
    return random.choice(_FLOATS)


def mutate_words(content: bytes, random: Random) -> bytes:
    words = re.split(rb"([\w.+-]+)", content)
    for _ in several(random):
        place = random.randrange(len(words))
        number = b"%d" % other_integer(int(words[place][:18]) if words[place].isdigit() else 0, random)
        words[place] = random.choice((number, random.choice(words), random.choice(_WORDS)))
    return b"".join(words)


def mutate_bytes(content: bytes, random: Random) -> bytes:
    data = bytearray(content)
    for _ in several(random):
        start = random.randrange(len(data) + 1)
        span = slice(start, start + random.choice((1, 1, 2, 4, 16)))
        match random.randrange(6):
            case 0:
                del data[start:]
            case 1:
                del data[span]
            case 2:
                data[start:start] = data[span]
            case 3:
                data[span] = random.choice((b"\0", b"\xff")) * len(data[span])
            case _:
                data[span] = random.randbytes(len(data[span]))
    return bytes(data)
