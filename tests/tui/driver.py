"""Drives the app through Textual's Pilot, and reads the screen as text."""

import asyncio
from contextlib import asynccontextmanager
from functools import partial

from textual.events import Key

from mslite_tool.cli.comparison_options import ComparisonOptions, DataSetOptions, RunnerOptions
from mslite_tool.cli.options import ModelOptions
from mslite_tool.cli.tui import open_workspace
from mslite_tool.session import Request, Session
from mslite_tool.tensorio.feeds import Sample
from mslite_tool.tui.app import DebuggerApp
from mslite_tool.tui.workspace import Workspace

SMALL, LARGE = (80, 24), (200, 50)


class Driver:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def bench(self):
        return self.app.bench

    @property
    def strips(self):
        return self.app.screen._compositor.render_strips()

    @property
    def lines(self):
        return [strip.text.rstrip() for strip in self.strips]

    @property
    def text(self):
        return "\n".join(self.lines)

    @property
    def words(self):
        """The screen with each run of spaces as one."""
        return " ".join(self.text.split())

    @property
    def status(self):
        return self.bench.notice.tone.value + self.bench.notice.text

    @property
    def selected(self):
        return self.bench.view.layer.name

    @property
    def listed(self):
        return [entry.group or entry.layer.name for entry in self.bench.layer_list.entries]

    def row(self, text):
        return next(line for line in self.lines if text in line)

    async def until(self, condition):
        async with asyncio.timeout(120):
            while not condition():
                await asyncio.sleep(0.005)

    async def settle(self):
        """Wait until the app stays idle: a new layout, for one, starts another drawing."""
        calm = 0
        while calm < 2:
            await self.until(lambda: self.app.is_idle)
            await self.pilot.pause(0)
            calm = calm + 1 if self.app.is_idle else 0

    async def press(self, *keys):
        for key in keys:
            self.app.post_message(Key(key, key if len(key) == 1 else None))  # `Pilot.press` sleeps after each key
            await self.settle()

    async def answer(self, key, text):
        """Press a key that prompts, and answer it."""
        await self.press(key)
        self.app.focused.value = text
        await self.press("enter")

    async def click(self, text, dx=0, dy=0, **options):
        y = next(y for y, line in enumerate(self.lines) if text in line)
        await self.pilot.click(offset=(self.lines[y].index(text) + dx, y + dy), **options)
        await self.settle()


@asynccontextmanager
async def driving(session, size=SMALL, options=None):
    app = DebuggerApp(partial(open_workspace, options or ModelOptions(None, threads=1), ComparisonOptions()), session)
    async with app.run_test(size=size) as pilot:
        driver = Driver(pilot)
        await driver.settle()
        yield driver


def of_graph(graph, **feeds):
    session = Session(Request(graph, threads=1))
    session.sample = Sample(feeds)
    return Workspace(session)


def of_files(model, reference=None, inputs=(), runner=None, tokenizer=None, **flags):
    options = ModelOptions(model, inputs=list(map(str, inputs)), threads=1, tokenizer=tokenizer)
    data = DataSetOptions(**{key: flags.pop(key) for key in vars(DataSetOptions()) if key in flags})
    reference = reference and str(reference)
    return open_workspace(options, ComparisonOptions(**flags), model, reference, data, RunnerOptions(runner))
