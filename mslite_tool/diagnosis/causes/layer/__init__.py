"""Does the reference compute one of the layers in another way? The experiments come from each op's own schema."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator

from mslite_tool.diagnosis.causes.experiment import Experiment
from mslite_tool.diagnosis.causes.hints import Hypothesis
from mslite_tool.diagnosis.causes.layer import attributes, operands, scales
from mslite_tool.diagnosis.causes.layer.activations import added_activations, lost_activations, other_activations
from mslite_tool.diagnosis.causes.layer.changes import Change, Edited, Site, computing_sites, hypothesis
from mslite_tool.diagnosis.causes.layer.forms import other_forms
from mslite_tool.diagnosis.causes.layer.numbers import solved_numbers
from mslite_tool.diagnosis.causes.layer.weights import misread_weights
from mslite_tool.ops import Trait, has

_LIKELIEST = 3  # This many changes of each node are tried before any number is solved for.


def usual_mistakes(experiment: Experiment) -> Iterator[Hypothesis]:
    sites = computing_sites(experiment)
    rounds = _in_turn([_possible(experiment, site, usual_changes(site)) for site in sites])
    last = {site.layer: site for site in sites}
    yield from next(rounds, ())
    if not experiment.is_misshapen:
        lost = lost_activations(experiment.comparison.graph, [x for x in experiment.culprit.span[:-1] if x in last])
        yield from (hypothesis([(last[layer], change)]) for layer, change in lost)
    yield from itertools.chain(*itertools.islice(rounds, _LIKELIEST - 1))
    if not experiment.is_misshapen:
        final = [site for site in sites if not has(site.node, Trait.CONVERTS) and site.node.op != "identity"][-1:]
        added = (hypothesis([(site, change)]) for site in final for change in added_activations())
        solved = solved_numbers(experiment, sites)
        # Two activations in a row often equal one with another number, and that is the likelier mistake.
        is_activation = any(has(site.node, Trait.ACTIVATION) for site in final)
        yield from itertools.chain(solved, added) if is_activation else itertools.chain(added, solved)
    yield from itertools.chain.from_iterable(rounds)


def rarer_mistakes(experiment: Experiment) -> Iterator[Hypothesis]:
    queues = [_possible(experiment, site, rarer_changes(site)) for site in computing_sites(experiment)]
    return itertools.chain.from_iterable(
        _in_turn([*([] if experiment.is_misshapen else misread_weights(experiment)), *queues])
    )


def usual_changes(site: Site) -> Iterator[Change]:
    """The likeliest first."""
    if has(site.node, Trait.ACTIVATION):
        yield from itertools.islice(other_activations(site.node), _LIKELIEST)
    yield from other_forms(site)
    yield from attributes.ignored(site)
    yield from scales.without_requantising(site)
    yield from operands.left_out(site)
    yield from operands.kernel_orders(site)
    yield from attributes.other_choices(site)
    yield from operands.other_layouts(site, flattening=True)
    yield from operands.exchanged(site)
    yield from operands.siblings(site, near=True)
    if has(site.node, Trait.ACTIVATION):
        yield from itertools.islice(other_activations(site.node), _LIKELIEST, None)


def rarer_changes(site: Site) -> Iterator[Change]:
    yield from scales.other_scales(site)
    yield from operands.exchanged_axes(site)
    yield from operands.other_layouts(site, flattening=False)
    yield from attributes.other_numbers(site)
    yield from attributes.combinations(site)
    yield from operands.siblings(site, near=False)


def _possible(experiment: Experiment, site: Site, changes: Iterable[Change]) -> Iterator[list[Edited]]:
    """The changes that the op's shape rule allows. They must alter the shape only if the reference's shape differs."""
    seen = set[str]()
    for change in changes if site.is_typed and site.node.inputs else ():
        if change.text in seen or (shapes := site.shapes_after(change)) is None:
            continue
        seen.add(change.text)
        # A reshape may follow, and hide that the axes are in another order.
        is_alike = shapes[0] == site.shapes[0] or (site.node.op == "transpose" and math.prod(shapes[0]) > 0)
        if shapes != site.shapes if experiment.is_misshapen else is_alike:
            yield [(site, change)]


def _in_turn(queues: list[Iterator[list[Edited]]]) -> Iterator[list[Hypothesis]]:
    """Rounds in which each site has a turn, so that the budget reaches the likeliest changes of them all.

    A converter's mistake is in every layer of its kind, so each is also tried in all the layers that can have it.
    """
    listed = [list(each) for each in queues]
    everywhere: dict[object, dict[object, list[Edited]]] = {}
    for each in itertools.chain(*listed):
        everywhere.setdefault(_kind_of(each), {}).setdefault(each[0][0].node, each)
    for turn in itertools.zip_longest(*listed):
        singles = list(filter(None, turn))
        groups = [list(everywhere.pop(_kind_of(each), {}).values()) for each in singles]
        together = (list(itertools.chain(*group)) for group in groups if group[1:])
        yield [hypothesis(each) for each in (*together, *singles)]


def _kind_of(edited: list[Edited]) -> tuple[str, str]:
    site, change = edited[0]
    return site.layer.type, change.gist
