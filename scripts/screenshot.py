"""Regenerate docs/screenshot.svg: the terminal debugger on the sample's faulty layer."""

import asyncio
import re
import sys
from functools import partial
from pathlib import Path

from mslite_tool import samples
from mslite_tool.cli.comparison_options import ComparisonOptions
from mslite_tool.cli.options import ModelOptions
from mslite_tool.cli.tui import open_workspace
from mslite_tool.tui.app import DebuggerApp
from mslite_tool.tui.drawing.palette import DARK_THEME

SIZE = (184, 43)
KEYS = ("c", "d")  # run, go to the culprit
TARGET = Path(__file__).parents[1] / "docs" / "screenshot.svg"


async def photograph() -> str:
    sample = samples.FAULTY
    opener = partial(open_workspace, ModelOptions(sample.model, inputs=[str(sample.input)]), ComparisonOptions())
    app = DebuggerApp(opener, opener(sample.model, str(sample.calibration)))
    app.theme = DARK_THEME.name
    async with app.run_test(size=SIZE) as pilot:
        for key in KEYS:
            await pilot.press(key)
            while not app.is_idle:
                await pilot.pause(0.05)
        await pilot.pause()
        return self_contained(app.export_screenshot(title="mslite-tool demo", simplify=True))


def self_contained(svg: str) -> str:
    """Without web fonts, which an embedded picture may not fetch, and with its spaces kept by every viewer."""
    svg = re.sub(r"\s*@font-face \{.*?\}", "", svg, flags=re.DOTALL)
    svg = svg.replace("Fira Code", "DejaVu Sans Mono, Menlo, Consolas")
    return svg.replace("<svg ", '<svg xml:space="preserve" ', 1)


if __name__ == "__main__":
    target = Path(sys.argv[1]) if sys.argv[1:] else TARGET
    target.write_text(asyncio.run(photograph()), encoding="utf-8")
    print(f"wrote {target}")
