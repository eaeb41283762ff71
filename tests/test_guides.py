"""Runs the `console` blocks of the guides in a copy of the samples' folder, and holds them to what they quote."""

import math
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mslite_tool import samples

DOCS = Path(__file__).parents[1] / "docs"
NUMBER = r"(?<![\w/'])-?\d[\d,]*(?:\.\d+)?(?:e[-+]\d+)?"
TIME = rf"{NUMBER}(?:%| ?[nµm]?s\b)?"


def steps(page):
    """Each command, with the lines quoted below it. `...` stands for others."""
    for block in re.findall(r"```console\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        for step in re.split(r"(?m)^\$ ", block)[1:]:
            command, *quoted = step.splitlines()
            yield command, [line for line in quoted if line.strip() not in ("", "...")]


def agree(quoted, printed):
    """Processors round differently, which moves a figure's last digits, and all the digits of mere rounding error."""
    if quoted.endswith(" ..."):  # a version follows
        return printed.startswith(quoted.removesuffix("..."))
    if re.sub(NUMBER, "#", quoted).split() != re.sub(NUMBER, "#", printed).split():
        return False
    figures = ([float(each.replace(",", "")) for each in re.findall(NUMBER, line)] for line in (quoted, printed))
    return all(math.isclose(a, b, rel_tol=0.1, abs_tol=1e-3) for a, b in zip(*figures, strict=True))


def agree_but_for_times(quoted, printed):
    """Nor is the choice of a kernel, or its bound, the same on each machine."""
    words = [re.sub(rf"<?{TIME}|compute|memory|avx\w+|neon|portable", "", line).split() for line in (quoted, printed)]
    return words[0] == words[1]


@pytest.mark.parametrize("page", [*sorted(DOCS.glob("guides/*.md")), DOCS / "commands.md"], ids=lambda page: page.stem)
def test_the_commands_print_what_is_quoted(page, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(samples.FOLDER, tmp_path / "sample_models"))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    for name, source in re.findall(r"```python\n# (\w+\.py)\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        Path(name).write_text(source, "utf-8")
    matches, status, commands = agree_but_for_times if page.stem == "speed" else agree, 0, list(steps(page))
    assert commands
    for command, quoted in commands:
        program, *arguments = shlex.split(command)
        if command == "echo $?":
            printed = str(status)
        elif program == "mslite-tool":
            done = cli(*arguments)
            status, printed = done.code, done.err + done.out
        else:
            done = subprocess.run([program, *arguments], capture_output=True, text=True)
            status, printed = done.returncode, done.stderr + done.stdout
        assert status == 0 or (status == 1 and re.search(r"(?m)^FAIL", "\n".join(quoted))) or program == "echo", printed
        lines = printed.splitlines()
        assert [each for each in quoted if not any(matches(each, line) for line in lines)] == [], printed
