"""The one protocol of all that yields tensors for inputs."""

from __future__ import annotations

import importlib
import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from types import ModuleType
from typing import ClassVar

from mslite_tool.errors import Cancelled, Error, InputError, ModelError
from mslite_tool.graph import Array, Graph, Value
from mslite_tool.runtime.profile import Profile
from mslite_tool.runtime.trace import Tensors, Trace, arrays
from mslite_tool.runtime.work import Work
from mslite_tool.tensorio.feeds import Sample
from mslite_tool.tensorio.tensor_set import Entry


class Crash(ModelError):
    """A device has failed to run a model."""

    def __init__(self, ending: str, printed: str = "") -> None:
        super().__init__(ending + printed)
        self.ending = ending


@dataclass(frozen=True)
class RunOptions:
    threads: int = 1
    fuse: bool = True  # False turns off the runtime's graph optimisations
    plain_kernels: bool = False  # its reference kernels in place of the fast ones, if it has both
    device: str = ""  # what the user typed after the runtime's name and a colon


@dataclass(frozen=True)
class Call:
    """One call of a PyTorch submodule, with the names of its tensors. An input of the whole model is ""."""

    stack: tuple[str, ...]  # the paths of the modules that were running, its own last
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    has_matrix: bool  # such as a convolution's, which converters fold other modules into
    has_statistics: bool  # as a BatchNorm has


@dataclass(frozen=True)
class Dump:
    """A backend's tensors for one sample, as it stores them and in its own order, with all that is known of them."""

    values: Tensors
    graph: Graph | None = None  # the model that types them
    has_our_names: bool = False  # that model is the one under test
    entries: Mapping[str, Entry] = field(default_factory=dict)  # what files say about them
    inputs: Mapping[str, str] = field(default_factory=dict)  # the input of `graph` that each of ours became
    carried: Mapping[str, str] = field(default_factory=dict)  # in a stream, its tensor for each of our state
    outputs: tuple[str, ...] = ()  # what a module returned, in order
    calls: tuple[Call, ...] = ()  # of its submodules, in the order of their ends
    precision: str | None = None  # the runtime's own word for it; see `Backend.precision`

    def real(self, name: str) -> Array:
        return self.graph.tensors[name].real(self.values[name]) if self.graph else self.values[name]


class Backend(ABC):
    """A model on some runtime. A subclass declares what it can do, and has `run`; see docs/plugins.md."""

    name: ClassVar[str] = ""  # what users type, for a runtime
    formats: ClassVar[tuple[str, ...]] = ("ONNX", "TFLITE", "MSLITE")  # of the files that it runs
    exposes = False  # `run` can show the tensors between the layers
    resumes = False  # and can start from such tensors, if they are among its inputs
    probes = False  # it shows them only a few a run, by `glimpse`, and can run any part of the model alone
    keeps_state = False  # a model's state lasts from one `run` to the next, until `restart`
    optimises = False  # its default session rewrites the model, and may give other results than a plain one
    has_devices = False  # it heeds `options.device`
    reads_file = True  # it runs the model's file, and so knows nothing of changes to the graph
    computes = True  # it gives the result of any input; stored files do not

    title = ""  # such as "ONNX Runtime 1.20.0"
    files: tuple[Path, ...] = ()  # that it is yet to read, or that native code or another program reads for it
    notes: tuple[str, ...] = ()  # for the user
    warnings: tuple[str, ...] = ()  # for the report
    precision: str | None = None  # "fp16" or "bf16", if it says that it computes in that; known once it has run
    load_ms: float | None = None  # for the runtime to take in the model, where that is a step of its own

    def __init__(self, graph: Graph, options: RunOptions) -> None:
        self.graph, self.options = graph, options
        self.title = self.title or self.name or type(self).__name__
        if graph.format.name not in self.formats:
            readable = " and ".join(type(graph.format)[each].value for each in self.formats)
            raise InputError(f"{self.name or self.title} runs {readable} models only, not {graph.format.value} ones")

    @property
    def path(self) -> Path:
        assert self.graph.path
        return self.graph.path

    @property
    def threads(self) -> int:
        return self.options.threads

    @abstractmethod
    def run(self, inputs: Mapping[str, Value], names: Sequence[str] | None = None) -> Mapping[str, Value]:
        """The outputs, in their stored types. With `names`, those tensors instead, as far as it can show them."""

    def restart(self) -> None:  # noqa: B027
        """Forget the state that runs have left."""

    @property
    def signatures(self) -> Collection[str]:
        """The names of those that it can run."""
        return [each.name for each in self.graph.signatures]

    def profile(self, inputs: Mapping[str, Value], work: Work) -> Profile | None:
        """One run with each step timed, if it can do that."""
        return None

    def native_profile(self, inputs: Mapping[str, Value], runs: int) -> str | None:
        """The text that its own profiler writes about `runs` runs, if it has one."""
        return None

    def visible(self) -> Iterable[str]:
        """The tensors that it can show."""
        return (*self.graph.layer_outputs, *self.graph.outputs) if self.exposes else self.graph.outputs

    def covers_all(self, ours: Tensors) -> bool:
        """Whether it has the results of every sample, and not of the first alone."""
        return True

    def dump(self, sample: Sample, ours: Tensors, work: Work) -> Dump:
        """All that it can show. `ours` has the tensors of the model under test, which give raw bytes their types."""
        if not self.exposes:
            return self.results(sample, ours, work)
        values = Trace(self.graph, sample.values, self.visible(), partial(self.show, work=work), self.resumes)
        return Dump(values, self.graph, True, precision=self.precision)

    def results(self, sample: Sample, ours: Tensors, work: Work) -> Dump:
        """The outputs at least, at the least cost."""
        return Dump(Tensors(arrays(self.show(sample.values, None, work))), self.graph, True, precision=self.precision)

    def glimpse(self, inputs: Mapping[str, Value], names: Sequence[str], ours: Tensors, work: Work) -> Dump:
        """Just the named tensors, under our names, with the rest left as the runtime likes it."""
        return Dump(Tensors(arrays(self.show(inputs, names, work))), self.graph, True, precision=self.precision)

    def show(self, inputs: Mapping[str, Value], names: Sequence[str] | None, work: Work) -> Mapping[str, Value]:
        """`run`, as part of a longer job, and from the model's first state."""
        with self.refusals():
            self.restart()
            return self.run(inputs, names)

    @cached_property
    def shipped(self) -> Backend:
        """The same model in the session that an application gets by default."""
        default = RunOptions(self.threads, device=self.options.device)
        return type(self)(self.graph, default) if self.optimises and self.options != default else self

    def remedies(self) -> Iterator[tuple[str, Backend]]:
        """Settings that avoid a known fault of its default session, each with what to tell the user if it works."""
        return iter(())

    @contextmanager
    def loading(self) -> Iterator[None]:
        start = time.perf_counter()
        with self.refusals():
            yield
        self.load_ms = 1e3 * (time.perf_counter() - start)

    @contextmanager
    def refusals(self) -> Iterator[None]:
        try:
            yield
        except (Error, Cancelled):
            raise
        except Exception as error:  # the runtimes' exceptions have no narrower common base
            raise ModelError(f"{self.title} cannot run this model: {str(error).strip()}") from error


def import_extra(module: str, package: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        problem = "is not installed" if isinstance(error, ModuleNotFoundError) else f"does not load ({error})"
        raise InputError(f"{package} {problem}; install it with: pip install {package}") from error
