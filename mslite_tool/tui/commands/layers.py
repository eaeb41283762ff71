"""Finding a way round the layers."""

from __future__ import annotations

from collections.abc import Sequence

from mslite_tool.graph import Layer
from mslite_tool.tui.commands.group import Group
from mslite_tool.tui.dialogs import Menu
from mslite_tool.tui.listing.outline import Order
from mslite_tool.tui.panes import SAMPLES
from mslite_tool.tui.widgets.prompt import Question
from mslite_tool.tui.workbench import Workbench

group = Group("Layers")

_EXAMPLE = "words of a name, op or module, or is:fail, is:suspect, is:pass, is:unchecked, is:target"


@group.command("j", "Down", "Select the next layer, from any pane")
def next_layer(bench: Workbench) -> None:
    bench.layer_list.action_move(1)


@group.command("k", "Up", "Select the previous layer, from any pane")
def previous_layer(bench: Workbench) -> None:
    bench.layer_list.action_move(-1)


@group.command("slash", "Search", "Search the layers")
def search(bench: Workbench) -> None:
    start = bench.view.group.members[0] if bench.view.group else bench.view.layer

    def find(text: str) -> None:
        if text.strip():
            bench.last_search = text
            _find(bench, start, skip=0)
        else:
            bench.select(start)

    bench.favour_list()
    bench.ask(Question("Search", find, example=_EXAMPLE, typing=find))


@group.command("full_stop", "Next match", "Go to the next match")
def next_match(bench: Workbench) -> None:
    if bench.last_search:
        _find(bench, bench.view.layer, skip=1)
    else:
        search(bench)


@group.command("f", "Filter", "Filter the layers")
def filter_layers(bench: Workbench) -> None:
    listing = bench.layer_list

    def apply(text: str) -> None:
        listing.outline.filter = text.strip()
        listing.rearrange()
        listing.action_move(0)

    bench.favour_list()
    bench.ask(Question("Filter", apply, listing.outline.filter, _EXAMPLE, apply))


@group.command("s", "Sort", "Sort by cost, error or running order")
def sort(bench: Workbench) -> None:
    listing = bench.layer_list
    orders = [order for order in Order if order is not Order.ERROR or bench.state.reference]
    listing.outline.order = order = orders[(orders.index(listing.outline.order) + 1) % len(orders)]
    listing.rearrange()
    if order is Order.RUNNING:
        bench.select(bench.view.layer)
    else:
        listing.action_end(last=False)
    bench.favour_list()
    cost = "time" if bench.state.timing else "MACs; t measures the times"
    bench.say(f"Sorted by {cost if order is Order.COST else order}.")


@group.command("less_than_sign", "Producer", "Go to the producer of an input")
def producer(bench: Workbench) -> None:
    layer, producers = bench.view.layer, bench.state.graph.producers
    names = layer.reads if bench.view.tensor in layer.outputs else [bench.view.tensor]
    _go_to_one(bench, "Producers", [(producers[name], name) for name in names if name in producers])


@group.command("greater_than_sign", "Consumer", "Go to a consumer of the tensor")
def consumer(bench: Workbench) -> None:
    view, consumers = bench.view, bench.state.graph.consumers
    names = view.layer.outputs if view.tensor in view.layer.outputs else [view.tensor]
    _go_to_one(bench, "Consumers", [(layer, None) for name in names for layer in consumers.get(name, ())])


@group.command("enter", "Open", "Open or close; in Samples, load one")
def toggle_fold(bench: Workbench) -> None:
    listing, rows = bench.layer_list, bench.state.sample_rows
    if bench.details.pane is SAMPLES and bench.focused is bench.details and rows:
        bench.load_sample(rows[bench.view.sample_rank(bench.state)].index, bench.view.token)
    else:
        listing.action_fold(bool(listing.selected.children) and listing.selected not in listing.outline.opened)
        bench.favour_list()


@group.command("plus", "Open all", "Open one more level of groups")
def open_level(bench: Workbench) -> None:
    listing = bench.layer_list
    closed = [each for each in listing.entries if each.children and each not in listing.outline.opened]
    listing.fold([each for each in closed if each.group] or closed, True)
    bench.favour_list()


@group.command("minus", "Close all", "Close all groups")
def close_all(bench: Workbench) -> None:
    bench.layer_list.fold(bench.layer_list.outline.opened, False)


def _find(bench: Workbench, start: Layer, skip: int) -> None:
    outline = bench.layer_list.outline
    if not (found := outline.matching(f"{outline.filter} {bench.last_search}", bench.state)):
        bench.say(f"No layer matches {bench.last_search!r}.")
        return
    first = outline.places[start] + skip
    rank = next((rank for rank, entry in enumerate(found) if outline.places[entry.layer] >= first), 0)
    bench.select(found[rank].layer)
    bench.say(f"Match {rank + 1:,} of {len(found):,}. The key . goes to the next.")


def _go_to_one(bench: Workbench, title: str, targets: Sequence[tuple[Layer, str | None]]) -> None:
    def chosen(index: int | None) -> None:
        if index is not None:
            bench.select(*targets[index])

    if not targets:
        bench.say(f"It has no {title.lower()} among the layers.")
    elif len(targets) == 1:
        chosen(0)
    else:
        bench.app.push_screen(Menu(title, [f"{layer.name}  ({layer.type})" for layer, _ in targets]), chosen)
