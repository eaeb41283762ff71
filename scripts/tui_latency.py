"""Time the terminal debugger's keys at 200x50, on 10,000 layers and on a tensor of 100 million elements.

"answer" runs from the key to the first frame that the app has encoded for the terminal. "cpu" is what the UI
thread computed meanwhile, which holds on a busy machine too. "done" runs until the pane is complete.
Each is the median of several presses. Exits with 1 if an answer takes over 100 ms (with --cpu: of CPU time).
"""

import asyncio
import statistics
import sys
import time
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from textual import events

from mslite_tool.graph import Format, Graph
from mslite_tool.importers.builder import GraphBuilder
from mslite_tool.runtime.trace import run_unfused
from mslite_tool.runtime.work import Work
from mslite_tool.session import Request, Session
from mslite_tool.tensorio.feeds import FeedSpec
from mslite_tool.tui.app import DebuggerApp
from mslite_tool.tui.workspace import Workspace

LIMIT_MS = 100
REPEATS = 3
# Each case is a cycle of keys that ends where it began.
LAYER_KEYS = (
    "up down",
    "pageup pagedown",
    "home end",
    "s s",
    "f 7 escape",
    "slash 9 escape",
    "1 7 2",
    "b b",
    "r n n",
    "z z",
    "m 6 V 8 escape 9 M 0 2",
    "W escape X escape",
)
FOLD_KEYS = ("up down", "enter enter", "plus plus minus", "1 m V 6", "slash 9 escape", "s s s", "d 0 9")
TENSOR_KEYS = ("1 2", "3 down right pagedown end home", "1 4", "j k", "2 o o")


class TimedApp(DebuggerApp):
    """A headless app skips the encoding of frames, so this one does it."""

    frames: ClassVar[list[tuple[float, float]]] = []  # when each was ready, by the clock and in CPU time

    def _display(self, screen: Any, renderable: Any) -> None:
        if renderable is not None:
            renderable.render_segments(self.console)
            self.frames.append((time.perf_counter(), time.thread_time()))
        super()._display(screen, renderable)


def chain(layers: int, shape: tuple[int, ...]) -> Workspace:
    builder = GraphBuilder(Format.ONNX)
    last = builder.tensor("x", np.float32, shape)
    for index in range(layers):
        output = builder.tensor(f"block{index}/out")
        with builder.layer(f"block{index}/add", "Add", [last], [output]):
            builder.bind([output], [builder.emit("add", last, np.float32([1]))])
        last = output
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    return Workspace(Session(Request(builder.finish("chain", ["x"], [last]), FeedSpec(arrays=({"x": x},)), threads=1)))


def blocks(layers: int) -> Workspace:
    """Residual blocks of 100 layers, in modules, against a twin whose last layer differs."""

    def model(last_term: float) -> Graph:
        builder = GraphBuilder(Format.ONNX)
        last = skip = builder.tensor("x", np.float32, (1, 8))
        for index in range(layers):
            output, ends_block = builder.tensor(f"out{index}"), index % 10 == 9
            with builder.layer(f"block{index // 100}/part{index // 10}/{index}", "Add", [last], [output]):
                term = np.float32([last_term if index == layers - 1 else 0.5])
                total = builder.emit("add", last, term)
                builder.bind([output], [builder.emit("sub", total, skip) if ends_block else total])
            last, skip = output, output if ends_block else skip
        return builder.finish("blocks", ["x"], [last])

    feeds = {"x": np.linspace(0, 1, 8, dtype=np.float32)[None]}
    right = model(0.5)
    reference = run_unfused(right, feeds, right.layer_outputs, Work())
    return Workspace(Session(Request(model(1), FeedSpec(arrays=(feeds,)), reference, threads=1)))


async def press(app: TimedApp, key: str, wait: bool = True) -> tuple[float, float, float]:
    app.frames.clear()
    start, cpu_start = time.perf_counter(), time.thread_time()
    app.post_message(events.Key(key, key if len(key) == 1 else None))
    await asyncio.sleep(0.2)
    while not app.is_idle and (wait or not app.frames):
        await asyncio.sleep(0.005)
    await asyncio.sleep(0.1)
    frames = app.frames or [(start, cpu_start)]  # a key that changes nothing draws nothing
    (answer, cpu), (done, _) = frames[0], frames[-1]
    return 1000 * (answer - start), 1000 * (cpu - cpu_start), 1000 * (done - start)


async def settle(app: TimedApp) -> None:
    while not app.is_idle:
        await asyncio.sleep(0.005)


async def measure(title: str, workspace: Workspace, cycles: Sequence[str]) -> list[list[float]]:
    print(f"{title:<34}{'answer':>8}{'cpu':>8}{'done':>8}  ms")
    app, rows = TimedApp(lambda *_: workspace, workspace), []

    def report(label: str, presses: Sequence[tuple[float, ...]]) -> None:
        rows.append([statistics.median(column) for column in zip(*presses, strict=True)])
        print(f"  {label:<32}" + "".join(f"{ms:8.0f}" for ms in rows[-1]))

    async with app.run_test(size=(200, 50)) as pilot:
        await settle(app)
        app.post_message(events.Key("c", "c"))
        report("j k, while running", [await press(app, key, wait=False) for key in "jk" * REPEATS])
        await settle(app)
        await pilot.pause()
        for keys in map(str.split, cycles):
            rounds = [[await press(app, key) for key in keys] for _ in range(REPEATS)]
            for key, presses in zip(keys, zip(*rounds, strict=True), strict=True):
                report(key, presses)
    return rows


async def main() -> int:
    rows = await measure("10,000 layers", chain(10_000, (1, 8, 32, 32)), LAYER_KEYS)
    rows += await measure("10,000 folded and compared", blocks(10_000), FOLD_KEYS)
    rows += await measure("10,000 x 10,000 elements", chain(2, (10_000, 10_000)), TENSOR_KEYS)
    slowest = max(row["--cpu" in sys.argv] for row in rows)
    print(f"slowest answer: {slowest:.0f} ms")
    return int(slowest > LIMIT_MS)


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
