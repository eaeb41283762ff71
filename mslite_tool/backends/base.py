"""The one protocol of all that yields tensors for inputs."""

from __future__ import annotations

import textwrap
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property, partial
from pathlib import Path, PureWindowsPath
from typing import ClassVar, TypeAlias

from mslite_tool.errors import Cancelled, Error, InputError, ModelError
from mslite_tool.graph import Array, Graph, Layer, Value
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


@dataclass(frozen=True, eq=False)
class Operation:
    """One op that a PyTorch module has run. A tensor that it was given is an op without a name."""

    name: str = ""
    source: str = ""  # such as "model.py:12"
    code: str = ""  # the text of that line
    module: str = ""
    inputs: tuple[Operation, ...] = ()
    numbers: tuple[float, ...] = ()  # among its arguments
    is_in_place: bool = False
    leaves_pytorch: bool = False  # it hands a value to Python or NumPy, or takes one back
    value: Array | None = None  # None for a parameter, and beyond the memory for traces

    @property
    def place(self) -> str:
        """For a sentence, after its name; empty if it is not known."""
        if not self.source:
            return f" in {self.module}" * bool(self.module)
        code = f" (`{textwrap.shorten(self.code, 90, placeholder=' ...')}`)" * bool(self.code)
        return f" at {PureWindowsPath(self.source).name}{code}"  # it splits at either slash


class Kind(Enum):
    """What a reference is, which says how far its names, types and layouts can be trusted."""

    SAME_MODEL = auto()  # a runtime runs the model's own file, so its tensors have our names and types
    OTHER_MODEL = auto()
    MODULE = auto()  # of PyTorch
    STORED = auto()  # bare tensors: from files, a function or a device

    @property
    def is_model(self) -> bool:
        """Whether we have fed it ourselves, and know the type of each of its tensors."""
        return self in (Kind.SAME_MODEL, Kind.OTHER_MODEL)


class Scope(Enum):
    OUTPUTS = auto()  # at least those, at the least cost
    ALL = auto()  # that the backend can show


Shown: TypeAlias = Scope | Sequence[str]  # named tensors come under our names, and the rest may stay fused


@dataclass(frozen=True)
class Dump:
    """A backend's tensors for one sample, as it stores them and in its own order, with all that is known of them."""

    kind: Kind
    values: Tensors
    graph: Graph | None = None  # the model that types them, if the reference is one
    entries: Mapping[str, Entry] = field(default_factory=dict)  # what files say about them
    inputs: Mapping[str, str] = field(default_factory=dict)  # the input of another model that each of ours became
    carried: Mapping[str, str] = field(default_factory=dict)  # in a stream, its tensor for each of our state
    outputs: tuple[str, ...] = ()  # of another model or a module, in order
    calls: tuple[Call, ...] = ()  # of a module's submodules, in the order of their ends
    precision: str | None = None  # the runtime's own word for it; see `Backend.precision`
    operations: Callable[[str], Sequence[Operation]] | None = None  # runs a module again, for the ops within a path

    @property
    def other_model(self) -> Graph | None:
        return self.graph if self.kind is Kind.OTHER_MODEL else None

    def without(self, names: Collection[str]) -> Dump:
        def kept(some: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(each for each in some if each not in names)

        calls = tuple(replace(each, inputs=kept(each.inputs), outputs=kept(each.outputs)) for each in self.calls)
        return replace(self, values=self.values.without(names), outputs=kept(self.outputs), calls=calls)

    def real(self, name: str) -> Array:
        return self.graph.tensors[name].real(self.values[name]) if self.graph else self.values[name]


class Backend(ABC):
    """A model on some runtime. A subclass declares what it can do, and has `run`; see docs/plugins.md."""

    name: ClassVar[str] = ""  # what users type, for a runtime
    formats: ClassVar[tuple[str, ...]] = ("ONNX", "TFLITE", "MSLITE")  # of the files that it runs
    exposes = False  # `run` can show the tensors between the layers
    resumes = False  # and can start from such tensors, if they are among its inputs
    is_device = False  # it shows only the few that are named in a run, and can run any part of the model alone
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
    accelerator = ""  # the provider, delegate or device that takes the layers that it can
    load_ms: float | None = None  # for the runtime to take in the model, where that is a step of its own
    run_ms: float | None = None  # of the last run, if that was in another process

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

    @property
    def runs_our_file(self) -> bool:
        """Whether it is a device, or a runtime that gets the model's own file."""
        return self.is_device or bool(self.name and self.reads_file)

    @abstractmethod
    def run(self, inputs: Mapping[str, Value], names: Sequence[str] | None = None) -> Mapping[str, Value]:
        """The outputs, in their stored types. With `names`, those tensors instead, as far as it can show them."""

    def timed_run(self, inputs: Mapping[str, Value]) -> float:
        """In milliseconds."""
        start = time.perf_counter()
        self.run(inputs)
        return self.run_ms or 1e3 * (time.perf_counter() - start)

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

    def left_to_cpu(self, inputs: Mapping[str, Value]) -> Collection[Layer] | None:
        """By its `accelerator`; None if only its `native_profile` tells."""
        return None

    @classmethod
    def can_cut_at(cls, value: Array) -> bool:
        """Whether an inner tensor like this one means the same to it as an input or an output of a cut copy."""
        return True

    def visible(self) -> Iterable[str]:
        """The tensors that it can show."""
        return (*self.graph.layer_outputs, *self.graph.outputs) if self.exposes else self.graph.outputs

    def dump(self, sample: Sample, shown: Shown, ours: Tensors, work: Work) -> Dump:
        """The one way in which a comparison runs it. `ours` are the model's tensors, which type raw bytes."""
        values: Tensors
        if shown is Scope.ALL and self.exposes:
            values = Trace(self.graph, sample.values, self.visible(), partial(self.show, work=work), self.resumes)
        else:
            values = Tensors(arrays(self.show(sample.values, None if isinstance(shown, Scope) else shown, work)))
        return Dump(Kind.SAME_MODEL, values, self.graph, precision=self.precision)

    def weights(self) -> Graph | Mapping[str, Array] | None:
        """Another model or a module's arrays, if it has weights of its own."""
        return None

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
