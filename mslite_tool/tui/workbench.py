"""The main screen. It joins the widgets to the workspace. `commands` act on it, and `keyed` gives them keys."""

from __future__ import annotations

import gc
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from textual import events
from textual.app import ComposeResult
from textual.containers import Container, Vertical
from textual.message import Message
from textual.screen import Screen
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import Input

from mslite_tool.diagnosis import Diagnosis
from mslite_tool.errors import Cancelled
from mslite_tool.graph import Layer, Shape
from mslite_tool.reports.marks import compared_form
from mslite_tool.reports.target import headline
from mslite_tool.runtime.breakpoints import Breakpoints
from mslite_tool.tensorio.writing import check_writable
from mslite_tool.tui import frame
from mslite_tool.tui.dialogs import Menu
from mslite_tool.tui.drawing.palette import Palette
from mslite_tool.tui.frame import Notice, Tone
from mslite_tool.tui.jobs import Job, JobEnded, Jobs, explain
from mslite_tool.tui.panes import ANSWER, DEPTH, DIFF, GRID, SAMPLES, TENSOR, Pane
from mslite_tool.tui.panes.scene import Scene
from mslite_tool.tui.state import tensors_of
from mslite_tool.tui.subject import Absent, Selection, Subject
from mslite_tool.tui.widgets.bar import Bar
from mslite_tool.tui.widgets.details import Details
from mslite_tool.tui.widgets.layer_list import LayerList
from mslite_tool.tui.widgets.prompt import Prompt, Question
from mslite_tool.tui.workspace import Workspace

T = TypeVar("T")

_PROGRESS_INTERVAL, _ENDING = 0.1, 2  # seconds
_FAVOURED, _UNFAVOURED, _LEAST_ROWS = 0.6, 0.22, 3  # the list's share of a narrow screen, and its fewest rows
_FRAME, _LEAST_ANSWER = 7, 10  # lines: the bars, the list's header and a gap; and what is worth showing under the list


class Workbench(Screen[None]):
    AUTO_FOCUS = "LayerList"
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (150, "-wide")]  # noqa: RUF012

    @dataclass
    class ReferenceChosen(Message):
        reference: str

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace
        self.state = workspace.state()
        self.layer_list, self.prompt = LayerList(self.state), Prompt()
        first = self.layer_list.selected
        self.view = Selection(first.layer, tensors_of(first.layer)[0], group=first if first.group else None)
        self.details = Details(DEPTH if workspace.reference else TENSOR, "details")
        self._answer = Details(ANSWER, "answer")
        self._answer.can_focus = False
        self._answered: object = None  # what that was last drawn for
        self.subject = Subject(self.state, self.view.tensor)
        self.breakpoints = Breakpoints()
        self.break_on_divergence = False
        self.last_search = ""
        self.notice = Notice(" ".join(workspace.notes) or "n steps, c continues, ? lists the keys.")
        self.jobs = Jobs(self)
        self._status = Bar(self._status_lines, "status")
        self._favours_list = not workspace.reference
        self._slow_job: Job | None = None
        self._asked_from: Widget | None = None

    @property
    def palette(self) -> Palette:
        return Palette.of(self.app.current_theme)

    @property
    def is_drawing(self) -> bool:
        return self.details.is_drawing or self._answer.is_drawing

    def compose(self) -> ComposeResult:
        yield Bar(self._title_line, "title")
        if self.workspace.reference:
            yield Bar(lambda width: frame.verdict(self.state, self.palette, width), "verdict")
        with Container(id="body"):
            with Vertical(id="layers"):
                yield self.layer_list
                yield self._answer
            with Vertical(id="panes"):
                yield Bar(self._tabs_line, "tabs")
                yield self.details
        yield self._status
        yield self.prompt

    def _title_line(self, width: int) -> list[Strip]:
        flags = frame.break_flags(self.breakpoints, self.break_on_divergence)
        return [frame.title(self.state, flags, self.palette, width)]

    def _tabs_line(self, width: int) -> list[Strip]:
        return [frame.tabs(self.details.pane, self.focused is self.details, self.palette, width)]

    def _status_lines(self, width: int) -> list[Strip]:
        advice = self.prompt.question.advice if self.prompt.question else ""
        return frame.status(Notice(advice) if advice else self.notice, self._slow_job, self.palette, width)

    def on_mount(self) -> None:
        self.set_interval(_PROGRESS_INTERVAL, self._show_progress)
        self.app.theme_changed_signal.subscribe(self, lambda _: self.look())
        # The model's objects last as long as the screen. Unfrozen, each full collection would stall a key on them.
        self.submit("Settling shapes", self.workspace.settle_shapes, lambda _: gc.freeze())
        if self.workspace.session.request.settings.target:
            self.submit("Asking the target", self.workspace.ask_target, self._tell_of_target)
        if self.workspace.reference:
            self.compare_all()

    def _tell_of_target(self, _: None) -> None:
        if (fit := self.state.fit) and not self.workspace.reference:
            word, _style, text = headline(fit)
            self.say(f"{word}: {text}. V has the details.", Tone.GOOD if fit.is_sound else Tone.BAD)

    def on_unmount(self) -> None:
        self.jobs.interrupt()
        if self.workspace.reference and self.workspace.reference.is_device:
            self.jobs.wait(_ENDING)  # or the runner would outlive us
        gc.unfreeze()

    # What commands call.

    def look(self, **changes: Any) -> None:
        """Change the view, and redraw."""
        self.view = view = replace(self.view, **changes)
        diagnosis, name = self.state.diagnosis, view.tensor
        name = compared_form(diagnosis, name) if diagnosis and self.details.pane in (DIFF, GRID) else name
        if (self.subject.state, self.subject.name, self.subject.item) != (self.state, name, view.item):
            self.subject = Subject(self.state, name, view.item)
        self._make_room()
        self._draw(self.details)
        if self._answered != (answered := (self.state, self.palette, self._answer.size)):
            self._answered = answered
            self._draw(self._answer)
        self.redraw_frame()

    def _make_room(self) -> None:
        """Narrow, the rows go to the part that is being looked at. Wide, a short list has the answer under it."""
        share = _FAVOURED if self._favours_list else _UNFAVOURED
        rows = min(max(int(share * (self.size.height - _FRAME)), _LEAST_ROWS), max(len(self.layer_list.entries), 1))
        is_shared = self.has_class("-narrow") and not self.has_class("-list-only")
        self.query_one("#layers").styles.height = rows + 1 if is_shared else "100%"
        if self.layer_list.outline.is_tree:
            room = self.size.height - _FRAME - len(self.layer_list.entries)
            self._answer.set_class(room >= _LEAST_ANSWER, "-has-room")
            self._answer.styles.height = max(room, _LEAST_ANSWER)

    def _draw(self, part: Details) -> None:
        width, height = part.scrollable_content_region.size
        if width and height:
            part.draw(Scene(self.state, self.subject, self.view, self.palette, width, height, threading.Event()))

    def redraw_frame(self) -> None:
        for bar in self.query(Bar):
            bar.redraw()

    def select(self, layer: Layer, tensor: str | None = None) -> None:
        layer = self.state.layers[layer.name]
        self.layer_list.select(layer)
        self.look(
            layer=layer, tensor=tensor if tensor in tensors_of(layer) else tensors_of(layer)[0], item=0, group=None
        )

    def show(self, pane: Pane) -> None:
        """A pane with a cursor takes the arrow keys. With the other panes they go on selecting layers."""
        self.details.pane = pane
        self._favours_list = False
        self.remove_class("-list-only")
        self._asked_from = self.details if pane.has_cursor or self.has_class("-panes-only") else self.layer_list
        if not self.prompt.question:  # a job may end while the user types, and the rest would run as keys
            self.set_focus(self._asked_from)
        self.look()

    def favour_list(self, is_favoured: bool = True) -> None:
        self._favours_list = is_favoured
        self._make_room()

    def show_element(self, element: Shape) -> None:
        self.view = replace(self.view, plane=self.subject.plane(self.view).through(element), cursor=element)
        self.show(GRID)

    def say(self, text: str, tone: Tone = Tone.PLAIN) -> None:
        self.notice = Notice(text, tone)
        self._status.redraw()

    def compare_all(self) -> None:
        def compared(diagnosis: Diagnosis) -> None:
            self.view = replace(self.view, sample=None, token=None)
            advice = ["d goes to the culprit."] if diagnosis.culprits else []
            if self.state.writing:
                advice.append("8 shows the texts.")
            elif len(self.state.sample_rows) > 1:
                advice.append("8 lists the samples.")
            self.say(" ".join((self.state.elsewhere, *advice, "V shows what was checked.")).strip())

        self.submit("Comparing", self.workspace.compare_all, compared)

    def load_sample(self, index: int, token: int | None = None) -> None:
        workspace, writing = self.workspace, self.state.writing
        place = replace(self.view, token=token).place_in(writing.texts[index]) if writing else 0

        def work(job: Job) -> None:
            if index == self.view.sample:  # else the user has gone on to another meanwhile
                position = workspace.debugger.position
                workspace.load_sample(job, index, place)
                if workspace.reference:
                    workspace.diagnose(job)
                workspace.run(job, position)

        def loaded(_: None) -> None:
            advice = " d finds the layers that move this token most." * bool(writing)
            self.say(f"Every pane now shows {self.state.sample.name}.{advice}")

        self.look(sample=index, token=token)
        self.submit("Loading", work, loaded)

    def ask(self, question: Question) -> None:
        self._asked_from = self.focused
        self.prompt.open(question)

    def confirm_writing(self, path: Path, write: Callable[[], object]) -> None:
        def chosen(overwrites: int | None) -> None:
            if overwrites:
                write()

        if path.is_file():
            check_writable(path)
            self.app.push_screen(Menu(f"{path.name} exists", ["Keep it", "Overwrite it"]), chosen)
        else:
            write()

    def close_prompt(self) -> Question | None:
        self.set_focus(self._asked_from)
        return self.prompt.close()

    def submit(self, label: str, work: Callable[[Job], T], then: Callable[[T], object] | None = None) -> None:
        self.jobs.submit(Job(label, work, then))

    # Events.

    def on_job_ended(self, ended: JobEnded) -> None:
        self.state, self._slow_job = self.workspace.state(), None
        self.layer_list.show(self.state)
        with self._reporting():
            if ended.failure:
                raise ended.failure
            if ended.job.then:
                ended.job.then(ended.result)
        self.look()
        self.jobs.retire()  # last, so that a job which was typed ahead finds the view that this one left

    def on_layer_list_moved(self) -> None:
        entry = self.layer_list.selected
        self.look(layer=entry.layer, tensor=tensors_of(entry.layer)[0], item=0, group=entry if entry.group else None)

    def on_layer_list_browsed(self) -> None:
        self.favour_list()

    def on_resize(self) -> None:
        self._make_room()

    def on_details_resized(self) -> None:
        self.look()

    def on_details_cursor_moved(self, moved: Details.CursorMoved) -> None:
        if self.details.pane is SAMPLES:
            self._move_among_samples(moved)
            return
        with self._reporting():
            plane, (row, column) = self.subject.plane(self.view), self.subject.cell(self.view)
            row = min(max(row + moved.rows, 0), plane.size[0] - 1)
            column = min(max(column + moved.columns, 0), plane.size[1] - 1)
            self.look(plane=plane, cursor=plane.element(row, column))

    def _move_among_samples(self, moved: Details.CursorMoved) -> None:
        if rows := self.state.sample_rows:
            index = rows[min(max(self.view.sample_rank(self.state) + moved.rows, 0), len(rows) - 1)].index
            is_in_text = self.state.writing and not moved.rows
            place = self.view.place_in(self.state.writing.texts[index]) if self.state.writing else 0
            self.look(sample=index, token=max(place + moved.columns, 0) if is_in_text else None)

    def on_details_element_clicked(self, clicked: Details.ElementClicked) -> None:
        with self._reporting():
            self.show_element(clicked.element)

    def on_click(self, event: events.Click) -> None:
        with self._reporting():
            match event.style.meta:
                case {"layer": name}:
                    self.select(self.state.layers[name])
                case {"tensor": name}:
                    self.select(self.view.layer, name)
                    self.show(TENSOR)
                case {"sample": index, "token": token}:
                    self.load_sample(index, token)
                case {"sample": index}:
                    self.load_sample(index)
                case {"page": page}:
                    plane = self.subject.plane(self.view)
                    self.look(plane=plane.turned(page - plane.page), cursor=None)
                case {"element": element}:
                    self.show_element(tuple(element))

    def on_descendant_focus(self) -> None:
        if self.prompt.question and not self.prompt.has_focus_within:
            self.prompt.close()
        self.layer_list.refresh()
        self.redraw_frame()

    def on_input_changed(self, event: Input.Changed) -> None:
        if (question := self.prompt.question) and question.typing:
            with self._reporting():
                question.typing(event.value)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if question := self.close_prompt():
            with self._reporting():
                question.answered(event.value)

    def _show_progress(self) -> None:
        """A job shows once it has lasted a tick, so quick steps do not flicker."""
        if job := self.jobs.current:
            self._slow_job = job
            self._status.redraw()
            if self.state.reference and not (self.state.headline or self.state.is_busy):
                self.state = replace(self.state, is_busy=True)
                self.look()
            if len(trail := job.suspects) > len(self.state.closing_in):
                self.state = self.state.suspecting(trail)
                self.layer_list.show(self.state)
                self.select(next((x for name, x in self.state.layers.items() if name in trail[-1]), self.view.layer))

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except Exception as failure:
            self.say(explain(failure), Tone.PLAIN if isinstance(failure, Absent | Cancelled) else Tone.ERROR)
