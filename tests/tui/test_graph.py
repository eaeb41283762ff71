"""The lines of the graph, and folding."""

import random
from dataclasses import replace

import numpy as np
import onnx
import pytest

from mslite_tool.graph import Origin
from mslite_tool.tui.listing.branches import MOST_LANES, Branches, Relation
from tests.runtime.graphs import chain
from tests.tui.driver import LARGE, driving, of_files, of_graph
from tests.tui.models import model_of

pytestmark = pytest.mark.anyio

X = np.float32([0, 1, 2, 3])


def drawn(count, edges, selected=-1):
    branches = Branches(count, range(count), np.array([*edges]))
    return ["".join(glyph for glyph, _ in branches.cells(row, selected, 2)).rstrip() for row in range(count)]


def test_a_gate_inside_a_skip():
    edges = [(0, 1), (1, 2), (2, 3), (1, 4), (3, 4), (4, 5), (0, 5)]
    assert drawn(6, edges) == ["○", "├─●", "│ ├─●", "│ │ ●", "│ ●─╯", "●─╯"]
    assert drawn(6, edges, selected=4) == ["○", "├─▲", "│ ├─●", "│ │ ▲", "│ ●─╯", "▼─╯"]
    assert drawn(4, [(0, 3), (1, 3), (2, 3)]) == ["○", "│ ○", "│ │ ○", "●─┴─╯"]


@pytest.mark.parametrize("seed", range(20))
def test_following_the_lines_gives_the_edges_back(seed):
    rng = random.Random(seed)
    edges = {(rng.randrange(max(0, row - 5), row), row) for row in range(1, 30) for _ in range(rng.randrange(3))}
    owners, found = {}, set()
    for row, text in enumerate(drawn(30, edges)):
        node = next(x for x, glyph in enumerate(text) if glyph in "●○")
        assert all(owners.get(x) is not None for x, glyph in enumerate(text) if glyph == "│")
        found |= {(owners[x], row) for x, glyph in enumerate(text) if glyph in "├┤╰╯┴┼"}
        found |= {(owners[node], row)} if node in owners else set()
        owners = {x: owner for x, owner in owners.items() if text[x] in "│├┤┼─"}
        owners |= {node: row} if any(source == row for source, _ in edges) else {}
    assert found == edges


def test_a_wide_graph_keeps_to_its_lanes():
    branches = Branches(101, range(101), np.array([(row, 100) for row in range(100)]))
    assert {len(branches.cells(row, 100, 1)) for row in range(101)} == {MOST_LANES}
    assert branches.cells(50, 100, 1)[-1] == ("▲", Relation.FEEDS)


def transformer(blocks):
    parts = [f"{part}.{leaf}" for part in ("attention", "ffn") for leaf in "abcd"]
    modules = ["net.embed", *(f"net.encoder.layer.{n}.{part}" for n in range(blocks) for part in parts), "net.head"]
    graph = chain(*((f"node_{n}", "add", 1) for n in range(len(modules))))
    origins = (Origin(module, "model.py:7") for module in modules)
    return replace(graph, layers=tuple(replace(x, origin=y) for x, y in zip(graph.layers, origins, strict=True)))


async def test_a_transformer_opens_as_its_blocks_and_the_search_knows_its_modules():
    blocks = [f"net.encoder.layer.{n}" for n in range(12)]
    async with driving(of_graph(transformer(12), x=X), LARGE) as ui:
        assert ui.listed == ["node_0", *blocks, "node_97"]
        assert "▸ layer.11 8 layers" in ui.words
        await ui.press("down", "1", "right")
        assert ui.listed[1:5] == [blocks[0], f"{blocks[0]}.attention", f"{blocks[0]}.ffn", blocks[1]]
        assert f"{blocks[0]} 8 layers" in ui.words
        await ui.press("down", "left")
        assert (len(ui.listed), ui.bench.view.group.group) == (14, blocks[0])
        await ui.answer("slash", "layer.3.ffn.b")
        assert ui.selected == "node_30"
        assert ("module net.encoder.layer.3.ffn.b" in ui.words, "source model.py:7" in ui.words) == (True, True)
        await ui.answer("slash", "net.head")
        assert len(ui.listed) == 14  # what the last jump opened has closed again
        await ui.press("plus", "plus")
        assert len(ui.listed) == 98 + 3 * 12
        await ui.press("up", "minus")
        assert (len(ui.listed), ui.bench.view.group.group) == (14, blocks[11])


async def test_a_group_of_names_has_its_total_cost_and_its_worst_verdict(tmp_path):
    names = [f"{block}/fc{n}" for block in ("first", "second") for n in range(3)]
    sources = ["x", *(f"{name}.out" for name in names)]
    for file, last in (("ours", "wrong"), ("source", "w")):
        layers = [
            (x, "MatMul", [y, last if x == "second/fc1" else "w"], {}) for x, y in zip(names, sources, strict=False)
        ]
        weights = {"w": np.eye(4, dtype=np.float32), "wrong": 2 * np.eye(4, dtype=np.float32)}
        onnx.save(model_of(layers, [2, 4], weights), tmp_path / f"{file}.onnx")
    async with driving(of_files(tmp_path / "ours.onnx", tmp_path / "source.onnx")) as ui:
        await ui.press("minus")
        first, second = (ui.row(f"▸ {name}").split() for name in ("first", "second"))
        assert (first[0], first[-2:], second[0], second[-2:]) == ("✓", ["96", "0"], "✗", ["96", "1"])
        await ui.press("d")
        assert (ui.selected, "second/fc1" in ui.listed) == ("second/fc1", True)


async def test_quantisers_fold_into_their_layer(ruined):
    async with driving(ruined) as ui:
        assert ui.listed == ["x.quantised", "flat", "fc"]
        await ui.press("plus")
        assert ui.listed == ["x.quantised", "x.real", "flat", "fc", "w.real"]
