"""Looking at a tensor."""

from __future__ import annotations

from mslite_tool.errors import InputError
from mslite_tool.reports.viewing.plane import Plane, parse_element
from mslite_tool.tensorio.saving import save_tensors
from mslite_tool.tensorio.writing import safe_file_names
from mslite_tool.tui.commands.group import Group
from mslite_tool.tui.frame import Tone
from mslite_tool.tui.panes import DIFF, GRID, MAP
from mslite_tool.tui.state import tensors_of
from mslite_tool.tui.widgets.prompt import Question, as_path
from mslite_tool.tui.workbench import Workbench

group = Group("Tensors")


@group.command("o", "Other tensor", "Go through outputs, inputs and weights")
def next_tensor(bench: Workbench) -> None:
    names = tensors_of(bench.view.layer)
    bench.look(tensor=names[(names.index(bench.view.tensor) + 1) % len(names)], item=0)


@group.command("right_square_bracket", "Channel", "Next channel")
def next_page(bench: Workbench) -> None:
    _turn(bench, 1)


@group.command("left_square_bracket", "Previous channel", "Previous channel")
def previous_page(bench: Workbench) -> None:
    _turn(bench, -1)


@group.command("colon", "Slice", "Choose a slice, as in NumPy")
def choose_slice(bench: Workbench) -> None:
    current = bench.subject.plane(bench.view)

    def answered(text: str) -> None:
        bench.look(plane=Plane.parse(text, current.shape), cursor=None)
        if bench.details.pane not in (GRID, MAP, DIFF):
            bench.show(GRID)

    bench.ask(Question(f"Slice of {list(current.shape)}", answered, str(current)))


@group.command("g", "Go to", "Go to an index")
def go_to_index(bench: Workbench) -> None:
    shape = bench.subject.array.shape
    example = ", ".join(str(extent - 1) for extent in shape) + ", or a flat index"
    bench.ask(Question("Index", lambda text: bench.show_element(parse_element(text, shape)), example=example))


@group.command("x", "Raw/real", "Show raw or real values")
def toggle_raw(bench: Workbench) -> None:
    bench.look(real=not bench.view.real)
    bench.say(f"Quantised tensors show their {'real' if bench.view.real else 'raw'} values.")


@group.command("S", "Save", "Save the tensor as .npy")
def save(bench: Workbench) -> None:
    subject, real = bench.subject, bench.view.real
    array, name = subject.array, subject.name

    def write(text: str) -> None:
        def work(_: object) -> None:
            value = subject.tensor.real(array).astype("float32") if real and subject.tensor.quant else array
            save_tensors(path, {name: value})

        def saved(_: None) -> None:
            bench.say(f"Saved {name} to {path}.", Tone.GOOD)

        if not (path := as_path(text)).suffix:
            raise InputError(f"{path} needs a suffix, such as .npy")
        bench.workspace.session.check_apart(path)
        bench.confirm_writing(path, lambda: bench.submit("Saving", work, saved))

    bench.ask(Question("Save to", write, f"{safe_file_names([name])[name]}.npy"))


def _turn(bench: Workbench, pages: int) -> None:
    """A tensor list goes on to its next item when the channels run out."""
    subject, view = bench.subject, bench.view
    plane = subject.plane(view)
    carry = (plane.page + pages) // plane.pages if isinstance(subject.value, list) else 0
    turned = plane.turned(pages)
    bench.look(plane=turned, cursor=turned.element(*subject.cell(view)), item=view.item + carry)
