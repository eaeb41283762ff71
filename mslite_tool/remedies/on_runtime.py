"""The model and its repaired copy on the target, or else on their format's own runtime."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial

from mslite_tool.backends import OWN_RUNTIMES, Backend, RunOptions, open_runtime
from mslite_tool.backends.racing import median_ms
from mslite_tool.diagnosis.experiments.study import Study
from mslite_tool.diagnosis.outputs.error import GOOD
from mslite_tool.errors import ModelError
from mslite_tool.graph import Graph
from mslite_tool.remedies.steps import HELPS
from mslite_tool.targets import runtime_of
from mslite_tool.targets.loading import loading

_SPOILT = 2  # A runtime spoils the result if it doubles the error, which different rounding alone does not.


@dataclass(frozen=True)
class OnRuntime:
    """Each pair is before and after."""

    title: str
    errors: tuple[float, float]
    ms: tuple[float, float]  # NaN if nothing was written
    samples: int
    caveat: str = ""  # Set if the figures needed an option that avoids a fault on this machine.

    def spoils(self, error: float) -> bool:
        """Whether the runtime's error after the repair is far above `error`, that of the file's own arithmetic."""
        return not self.errors[1] <= max(GOOD, _SPOILT * error)


def on_runtime(study: Study, written: Graph, target: str | None) -> OnRuntime | None:
    """Both models' errors and times on the runtime; None if it is not installed or refuses the original model."""
    model = study.simulation.model
    if not (runtime := runtime_of(target) if target else _own_runtime(model, written)):
        return None
    names = None if set(model.outputs).issuperset(study.cases[0].right) else list(study.cases[0].right)
    opened = {x: open_runtime(runtime, x, RunOptions(study.work.threads)) for x in dict.fromkeys((model, written))}
    backends = [opened[model], opened[written]]

    @cache
    def error_on(backend: Backend) -> float:
        return study.error_from(backend.graph, partial(backend.show, names=names, work=study.work))

    try:
        first = error_on(backends[0])
    except ModelError:
        return None
    second, caveat = error_on(backends[1]), ""
    options = {graph: [] if target else list(each.remedies()) for graph, each in opened.items()}
    for (text, old), (_, new) in zip(options[model], options[written], strict=True):
        with suppress(ModelError):  # it refuses some models under the option
            # The model may never run on a processor like this one.
            if (cured := error_on(new)) < HELPS * second:
                said = f"In its default session {new.title} has an error of {second:.2g} here. {text}"
                backends, first, second, caveat = [old, new], error_on(old), cured, said
            elif error_on(old) < HELPS * first:
                first = error_on(old)
    if written is model:
        return OnRuntime(backends[0].title, (first, second), (math.nan, math.nan), len(study.cases), caveat)
    before, after = median_ms(backends, [study.cases[0].sample.fed_to(each.graph, model) for each in backends])
    return OnRuntime(backends[0].title, (first, second), (before, after), len(study.cases), caveat)


def spoilt_on_runtime(study: Study, target: str | None) -> OnRuntime | None:
    """The figures of the model as it is, if the runtime adds much to the error that the file's own arithmetic has."""
    model = study.simulation.model
    found = on_runtime(study, model, target)
    return found if found and (found.caveat or found.spoils(study.error_of(model))) else None


def _own_runtime(model: Graph, written: Graph) -> str | None:
    # A runtime may crash on a file, so it is first tried in another process.
    with loading(model) as old, loading(written) as new:
        before, after = old(), new()
    if before.excuse or before.refusal:
        return None
    if after.refusal:
        raise ModelError(f"{after.runtime} cannot load it: {after.refusal}")
    return OWN_RUNTIMES[model.format][0] if model.format in OWN_RUNTIMES else None
