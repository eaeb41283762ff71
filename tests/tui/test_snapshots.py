"""The main screens as text. After a deliberate change: pytest tests/tui/test_snapshots.py --snapshot-update"""

import re
from dataclasses import replace

import pytest

from mslite_tool import session
from mslite_tool.diagnosis import Hint, decide
from mslite_tool.diagnosis.checked import Checked, Status, Topic
from mslite_tool.profiling.latency import Latency
from mslite_tool.profiling.report import Kind, Row, Timing
from mslite_tool.tui import judging
from mslite_tool.tui.workspace import Workspace
from tests.tui.driver import LARGE, SMALL, driving

pytestmark = pytest.mark.anyio
each_size = pytest.mark.parametrize("size", [SMALL, LARGE], ids=["80x24", "200x50"])

ROWS = (
    Row("stem", "LayoutCopy", 0.05, "kernel", Kind.LAYOUT, 0.05),
    Row("stem", "Conv", 0.5, "kernel", share=0.5, kernel="conv", p25_ms=0.48, p75_ms=0.52, macs=2304, gflops=9.2),
    Row("relu", "Relu", 0, "fused", fused_into="stem"),
    Row("gain", "Mul", 0.1, "kernel", share=0.1, kernel="mul"),
    Row("mix", "Conv", 0.25, "kernel", share=0.25, kernel="conv", p25_ms=0.2, p75_ms=0.3, macs=1024, gflops=8.2),
    Row("skip", "Add", 0, "fused", fused_into="mix"),
    Row("pool", "GlobalMaxPool", 0.06, "numpy", share=0.06),
    Row("flat", "Flatten", 0, "folded"),
    Row("fc", "Gemm", 0.04, "kernel", share=0.04, kernel="gemm", macs=12, gflops=0.6),
)
CHECKED = tuple(Checked(topic, status, f"The {topic}.") for topic, status in zip(Topic, Status, strict=False))
TIMING = Timing("mslite-tool", "A made-up machine", 1, {}, Latency.of([0.9, 1, 1, 1, 1, 1.1, 1.1, 1.2, 2]), ROWS)
WRITING = {"range": "u home N", "budget": "X", "write": "escape W"}
SCREENS = {
    "opened": "",
    "tensor": "c home",
    "layer": "1",
    "map": "4",
    "diff": "d",
    "grid": "w",
    "depth": "6",
    "checked": "V",
    "changes": "M",
    "memory": "m",
    "timing": "t",
    "help": "question_mark",
    "break on": "escape B",
}


@pytest.fixture(autouse=True)
def steady(monkeypatch):
    """No clock reaches the screen, nor the wording of the diagnosis, which has its own tests."""

    def reworded(evidence):
        found = decide(evidence)
        explanation = replace(found.explanation, hints=(Hint("kind", "A hint.", "gain.out"),))
        found = replace(found, summary="The summary", explanation=explanation, advice=(), checked=CHECKED)
        for name, check in found.checks.items():
            assessment = check.assessment and replace(check.assessment, reason=check.reason and "The reason.")
            found.checks[name] = replace(check, assessment=assessment)
        return found

    for module in session, judging:
        monkeypatch.setattr(module, "decide", reworded)
    monkeypatch.setattr(Workspace, "benchmark", lambda self, job: self._show(TIMING))


async def screens_of(workspace, size, keys_by_name):
    async with driving(workspace, size) as ui:
        screens = {}
        for name, keys in keys_by_name.items():
            await ui.press(*keys.split())
            await ui.pilot.pause()
            await ui.settle()
            screens[name] = ui.text
    return screens.items()


@each_size
async def test_main_screens(compared, size, snapshot):
    for name, text in await screens_of(compared, size, SCREENS):
        assert text == snapshot(name=name)


@each_size
async def test_screens_of_a_quantised_model(ruined, size, snapshot):
    for name, text in await screens_of(
        ruined, size, {"samples": "8", "quantisation": "escape 9", "float": "down F"} | WRITING
    ):
        assert text == snapshot(name=name)


@each_size
async def test_screens_of_both_sides(converted, size, snapshot):
    for name, text in await screens_of(converted, size, {"attributes": "0", "weights": "down"}):
        assert text == snapshot(name=name)


@each_size
async def test_screens_of_generated_texts(counting, size, snapshot):
    for name, text in await screens_of(counting, size, {"texts": "8 right"}):
        assert re.sub(r"KL [\d.e-]+ *", "KL # ", text) == snapshot(name=name)  # processors differ in the last digits
