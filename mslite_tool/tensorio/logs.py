"""What terminals and loggers put around a program's lines."""

from __future__ import annotations

import re
from typing import NamedTuple

_CONTROLS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\0\x1a\ufeff]")
_TIME = r"(?:\d{1,4}[-/]\d\d(?:[-/]\d{2,4})?[ T_])?\d{1,2}:\d\d:\d\d(?:[.,:]\d{3,9})*(?:Z|[-+]\d\d:?\d\d)?"
_LEVEL = r"(?:TRACE|VERBOSE|DEBUG|INFO|WARN(?:ING)?|ERROR)"
_PREFIXES = [
    rf"{_TIME} +\d+ +\d+ +[VDIWEF] +(?P<tag>.*?) *:",  # logcat
    rf"{_TIME} +\d+-\d+ +(?P<tag>\S+) +\S+ +[VDIWEF] ",  # Android Studio
    rf"(?:{_TIME} +(?:\d+-\d+/\S+ +)?)?[VDIWEF]/(?P<tag>[^\s:(]+) *(?:\( *\d+\))?:",  # logcat's older forms
    r"[VDIWE] \([\d:.]+\) (?P<tag>[^\s:]+):",  # ESP-IDF
    rf"\[(?:{_TIME}|\d+)\] <\w+> (?P<tag>[^\s:]+):",  # Zephyr
    rf"(?:[IWEF]\d{{4,8}} {_TIME} +\d+|{_TIME}: [IWEF]) \S+:\d+\]",  # glog and TensorFlow
    rf"{_LEVEL}:(?P<tag>[\w.]+):",  # Python's logging
    rf"{_TIME}(?: - (?P<tag>[\w.]+))? - {_LEVEL} -",
    rf"(?:\[ *{_TIME} *\]:?|{_TIME}(?: +->|:|(?= ))|\[ *\d+\.\d{{3,}}\](?= +\S))(?: +\[?{_LEVEL}\b\]?:?)?",  # a time
    rf"\[(?P<tag>{_LEVEL})\]|{_LEVEL}:",
]
_PREFIX = re.compile("|".join(f"(?:{each.replace('?P<tag>', '')})" for each in _PREFIXES), re.ASCII)
_LONGEST_PREFIX = 200


class Line(NamedTuple):
    text: str
    tag: str = ""  # the part of the program that logged it


def log_lines(text: str) -> list[Line]:
    """Without colours, times, levels and tags."""
    lines = re.sub(r"\r(?:\r*\n)?", "\n", _CONTROLS.sub("", text)).split("\n")
    return [_without_prefix(line) for line in lines]


def _without_prefix(line: str) -> Line:
    tag = ""
    for _ in range(2):  # a terminal may add its own time to the logger's
        if not (prefix := _PREFIX.match(line, 0, _LONGEST_PREFIX)):
            break
        line, tag = line[prefix.end() :].removeprefix(" "), next(filter(None, prefix.groups()), tag)
    return Line(line, tag)
