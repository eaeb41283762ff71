"""Finding a way round the layers."""

from __future__ import annotations

from collections.abc import Sequence

from mslite_tool.graph import Layer
from mslite_tool.tui.commands.group import Group
from mslite_tool.tui.dialogs import Menu
from mslite_tool.tui.outline import Order
from mslite_tool.tui.widgets.prompt import Question
from mslite_tool.tui.workbench import Workbench

group = Group("Layers")

_EXAMPLE = "words of a name or an op, or is:fail, is:pass, is:unchecked"


@group.command("j", "Down", "Select the next layer, from any pane")
def next_layer(bench: Workbench) -> None:
    bench.layer_list.action_move(1)


@group.command("k", "Up", "Select the previous layer, from any pane")
def previous_layer(bench: Workbench) -> None:
    bench.layer_list.action_move(-1)


@group.command("slash", "Search", "Search the layers")
def search(bench: Workbench) -> None:
    start = bench.view.layer

    def find(text: str) -> None:
        if text.strip():
            bench.last_search = text
            _find(bench, start, skip=0)
        else:
            bench.select(start)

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

    bench.ask(Question("Filter", apply, listing.outline.filter, _EXAMPLE, apply))


@group.command("s", "Sort", "Sort by time, error or running order")
def sort(bench: Workbench) -> None:
    listing = bench.layer_list
    orders = [order for order in Order if order is not Order.ERROR or bench.state.reference]
    listing.outline.order = order = orders[(orders.index(listing.outline.order) + 1) % len(orders)]
    listing.rearrange()
    if order is Order.RUNNING:
        bench.select(listing.selected)
    else:
        listing.action_end(last=False)
    bench.say(f"Sorted by {order}.")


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


@group.command("enter", "Open", "Open or close a loop or branch")
def toggle_body(bench: Workbench) -> None:
    listing = bench.layer_list
    layer, outline = listing.selected, listing.outline
    if not layer.bodies and outline.entries[layer].parents:
        layer = outline.entries[layer].parents[-1]
    if layer.bodies:
        outline.opened ^= {layer}
        listing.rearrange()
        bench.select(layer)


def _find(bench: Workbench, start: Layer, skip: int) -> None:
    outline = bench.layer_list.outline
    if not (found := outline.matching(f"{outline.filter} {bench.last_search}", bench.state)):
        bench.say(f"No layer matches {bench.last_search!r}.")
        return
    first = outline.entries[start].number + skip
    rank = next((rank for rank, entry in enumerate(found) if entry.number >= first), 0)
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
