"""What the stages have found. This module holds only facts, and `verdict` interprets them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from mslite_tool.diagnosis.causes import Explanation
from mslite_tool.diagnosis.causes.quantisers import RangeCost
from mslite_tool.diagnosis.comparison import Comparison, computing
from mslite_tool.diagnosis.experiments.modules import ModuleEffect
from mslite_tool.diagnosis.layers import LayerChecks, TensorCheck
from mslite_tool.diagnosis.outputs import Results
from mslite_tool.diagnosis.outputs.partners import Unpartnered
from mslite_tool.diagnosis.rounding import FP32, Grade, Numerics
from mslite_tool.diagnosis.settings import Settings
from mslite_tool.targets.loading import Loading
from mslite_tool.tensorio.feeds import Sample


@dataclass(frozen=True)
class Examination:
    """The result of checking the layers on one sample."""

    numerics: Numerics
    layers: LayerChecks
    explanation: Explanation
    smallest: Comparison | None = None  # The smallest cut of the model on which a device still shows the first fault.
    warning: str = ""

    @property
    def comparison(self) -> Comparison:
        return self.layers.comparison

    @property
    def doubtful(self) -> list[TensorCheck]:
        return [each for each in self.layers.checks if each.has_grade(Grade.DOUBTFUL)]

    @property
    def is_exact(self) -> bool:
        """Whether integers are all that was compared, and all are equal."""
        judged = [each for each in self.layers.checks if each.assessment and each.layer]
        stepped = any(each.same_steps for each in self.numerics.storage.values())
        return stepped and all(each.has_grade(Grade.EXACT) for each in judged)

    @property
    def is_step_by_step(self) -> bool:
        """Whether both sides are quantised alike and each layer was checked alone.

        Neither side is then more accurate.
        """
        graph, checks = self.comparison.graph, [each for each in self.layers.checks if each.layer]
        are_alone = all(
            len(computing(x for x in each.span if x.outputs and not graph.is_constant(x.outputs[0]))) < 2
            for each in checks
        )
        return are_alone and not self.numerics.is_twin and any(x.same_steps for x in self.numerics.storage.values())

    @property
    def is_coarse(self) -> bool:
        """Whether either side computes with fewer bits than float32 has."""
        precision = self.numerics.precision
        return precision.bits < FP32.bits or precision.name.startswith("int")

    @property
    def gravity(self) -> tuple[bool, bool, bool]:
        return bool(self.explanation.culprits), bool(self.doubtful), not self.is_exact


@dataclass(frozen=True)
class ConstantChecks:
    count: int  # The number of our weight matrices.
    paired: int  # How many of them match the reference's, apart from layout, folding and rounding.
    faults: Explanation | None = None


@dataclass(frozen=True)
class Probing:
    """The outcome of trying generated inputs. Each probe's `Sample.name` says how it differs from the user's."""

    shapes: int = 0  # The number of probes of another shape on which both sides agree.
    values: int = 0
    refused: int = 0  # The number of probes that the reference refused.
    failed: Sample | None = None
    examination: Examination | None = None  # The examination of the failed probe, if a layer is to blame.
    failure: str = ""  # What went wrong, if no layer is to blame.


@dataclass(frozen=True)
class Evidence:
    """A stage is None where it does not apply, or where an earlier one has already found a fault."""

    settings: Settings
    sample_names: tuple[str, ...]
    results: Results
    examinations: tuple[Examination, ...]  # the gravest one counts
    warnings: tuple[str, ...] = ()  # the reference's
    can_rerun: bool = False  # the reference gives the result of any input
    has_run_there: bool = False  # the reference is a runtime or a device, and has run the file
    state: Mapping[str, str] | None = None  # in a stream, the outputs that are fed back
    hides_state: bool = False  # the reference of a stream keeps its own
    unpartnered: Unpartnered = Unpartnered()  # noqa: RUF009  (it is frozen)
    constants: ConstantChecks | None = None
    probing: Probing | None = None
    loading: Loading | None = None
    results_from: str = ""  # the target, if the model's outputs are those that it gave
    is_of_target: bool = False  # The target is the reference here, and is compared with our own executor.
    range_cost: RangeCost | None = None
    quantisers: Explanation | None = None  # How the quantisers explain bad results.
    modules: tuple[ModuleEffect, ...] = ()  # of a language model, the most harmful first

    @property
    def examination(self) -> Examination:
        return max(self.examinations, key=lambda each: each.gravity)
