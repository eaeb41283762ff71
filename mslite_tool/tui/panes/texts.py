"""What a language model and its reference write after each prompt, with each token tinted by its KL divergence."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterator

from rich.cells import cell_len
from textual.strip import Strip

from mslite_tool.diagnosis.outputs.writing import Text, Writing
from mslite_tool.reports.task import parting_of
from mslite_tool.text import plural, printable
from mslite_tool.tui.drawing.lines import PLAIN, Part, cell, fitted, line, link, number, shortened, spread, wrapped
from mslite_tool.tui.drawing.palette import BOLD, UNDERLINED
from mslite_tool.tui.panes.scene import Scene

_TINTED_FROM = (0.03, 0.1, 0.3, 1.0)  # KL divergences; a model fails at a mean of 0.1
_LABEL = 7  # cells across
_LEAST_PROMPTS, _MOST_PROMPTS = 3, 12  # rows


def draw(scene: Scene, writing: Writing) -> Iterator[Strip]:
    rows, palette = scene.state.sample_rows, scene.palette
    rank = scene.view.sample_rank(scene.state)
    text = writing.texts[index := rows[rank].index]
    legend = (x for limit, tint in zip(_TINTED_FROM, palette.tints, strict=True) for x in (" ", (f" {limit:g} ", tint)))
    title = line((plural(len(rows), "prompt"), BOLD), (", worst first", palette.muted))
    yield spread(title, line(("KL from", palette.muted), *legend), scene.width)
    detail = list(_detail(scene, text, index))
    count = min(max(scene.height - len(detail) - 1, _LEAST_PROMPTS), _MOST_PROMPTS)
    start = max(0, min(rank - count // 2, len(rows) - count))
    for row in rows[start : start + count]:
        strip = fitted(_prompt(scene, writing.texts[row.index], row.index), scene.width)
        yield strip.apply_style(palette.cursor if row is rows[rank] else PLAIN).apply_meta({"sample": row.index})
    yield from detail
    room = scene.height - 1 - min(count, len(rows)) - len(detail)
    for row in rows[rank + 1 :]:  # the next texts fill the rest
        pairs = _tokens(scene, text := writing.texts[row.index], row.index, -1)
        lines = [*scene.heading(shortened(text.prompt, scene.width // 2)), *(x for pair, _ in pairs for x in pair)]
        if (room := room - len(lines)) < 0:
            return
        yield from lines


def _prompt(scene: Scene, text: Text, index: int) -> Strip:
    palette, wrong = scene.palette, text.agrees.count(False)
    figures = f"{f'{wrong:,} of {len(text.tokens):,} differ' * bool(wrong)}  KL {number(text.kl, 2):<7}"
    return line(
        ("▶" if index == scene.state.sample.index else " ", palette.notable),
        ("✗ " if wrong else "  ", palette.bad),
        cell(text.prompt, max(scene.width - len(figures) - 4, 8)),
        (f" {figures}", palette.muted),
    )


def _detail(scene: Scene, text: Text, index: int) -> Iterator[Strip]:
    palette, place = scene.palette, scene.view.place_in(text)
    yield from scene.heading(shortened(text.name, scene.width // 3), parting_of(text))
    tokens = list(_tokens(scene, text, index, place))
    at = next(number for number, (_, has_cursor) in enumerate(tokens) if has_cursor)
    count = max((scene.height - _LEAST_PROMPTS - 6) // 2, 1)
    start = max(0, min(at - count // 2, len(tokens) - count))
    yield from (each for pair, _ in tokens[start : start + count] for each in pair)
    choice = f"{text.choices[place]!r} {'on both sides' if text.agrees[place] else f'for {text.tokens[place]!r}'}"
    about = line(f"token {place + 1:,}: {choice}", (f"  KL {number(text.divergences[place], 2)}", BOLD))
    yield spread(about, line(("← → choose, enter loads it", palette.muted)), scene.width)
    if text.own_text is not None:
        yield from wrapped(repr(text.own_text), scene.width, palette.muted, ("alone".ljust(_LABEL), palette.muted))


def _tokens(scene: Scene, text: Text, index: int, cursor: int) -> Iterator[tuple[list[Strip], bool]]:
    """Pairs of lines: the reference's tokens, over those that the model picks after the same text."""
    palette, room = scene.palette, max(scene.width - _LABEL, 8)
    words = [(printable(a), printable(b)) for a, b in zip(text.tokens, text.choices, strict=True)]
    is_spaced = any(each.startswith(" ") for each in text.tokens)  # else the tokenizer puts spaces between them
    widths = [min(max(*map(cell_len, pair), 1) + (not is_spaced), room) for pair in words]
    ends, start = [0, *itertools.accumulate(widths)], 0
    while start < len(words):
        places = range(start, start := bisect.bisect(ends, ends[start] + room) - 1)
        sides: list[list[Part]] = [[(title.ljust(_LABEL), palette.muted)] for title in ("source", "model")]
        for place in places:
            tint = (PLAIN, *palette.tints)[bisect.bisect(_TINTED_FROM, text.divergences[place])]
            tint += BOLD + UNDERLINED if place == cursor else PLAIN
            styles = tint, tint + (PLAIN if text.agrees[place] else palette.bad)
            for side, word, style in zip(sides, words[place], styles, strict=True):
                side.append(link(cell(word, widths[place]), style, sample=index, token=place))
        yield [line(*each) for each in sides], cursor in places
