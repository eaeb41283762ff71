"""The whole verdict: an ordered table of rules over the evidence. The first rule that objects decides.

A pass is what is left when none does, and `checked` says what it rests on. Nothing edits a `Diagnosis` afterwards.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mslite_tool.diagnosis import advice
from mslite_tool.diagnosis.align import Match, Pair
from mslite_tool.diagnosis.causes import Explanation, Hint, HintKind
from mslite_tool.diagnosis.causes.samples.state import reads_state
from mslite_tool.diagnosis.caveats import warnings_of
from mslite_tool.diagnosis.checked import Checked, Status, Topic, shown
from mslite_tool.diagnosis.evidence import Evidence, Examination
from mslite_tool.diagnosis.findings import Diagnosis
from mslite_tool.diagnosis.harm import are_many_samples, broken_limit, harm_to, is_certain, wasted_ranges
from mslite_tool.diagnosis.layers import Culprit, TensorCheck, Verdict
from mslite_tool.diagnosis.summaries import fault_in, success
from mslite_tool.graph import Layer
from mslite_tool.ops import Trait, downstream_of
from mslite_tool.targets import Kind
from mslite_tool.text import plural, some

# docs/verdict.md says where each of these comes from.
_DEAD = 2 / 256  # A constant output is dead if the reference's moves by more than two steps of an 8-bit probability.
# An error this many times that of all earlier frames is a fault. Rounding in the state never builds up so fast.
_JUMP = 4
# Values under this many units of a text's last digit cannot be judged: only a fault as large as they are would show.
_FEW_STEPS = 2


@dataclass(frozen=True)
class Objection:
    summary: str
    explanation: Explanation = Explanation((), ())  # noqa: RUF009  (it is frozen)
    advice: Sequence[Hint | None] = ()
    examination: Examination | None = None  # The examination to report, if not that of the user's samples.


# The rules that give a failure.


def _faulty_layer(found: Evidence) -> Objection | None:
    kept = found.examination
    if not kept.explanation.culprits or _has_crept(found) or (found.quantisers and found.quantisers.culprits):
        return None
    frame = kept.comparison.sample
    where = f"in frame {frame.index + 1:,} ({frame.name}), " * (found.state is not None and len(found.sample_names) > 1)
    return Objection(where + fault_in(kept), kept.explanation, advice.after_failure(kept, found.settings))


def _lost_output(found: Evidence) -> Objection | None:
    if not (lost := found.unpartnered.lost):
        return None
    return Objection(f"the model lacks the reference's output {some(lost, 3)}", advice=[advice.leave_out(lost)])


def _other_weights(found: Evidence) -> Objection | None:
    if not (faults := found.constants and found.constants.faults):
        return None
    more = f", nor are those of {plural(len(faults.culprits) - 1, 'more layer')}" * (len(faults.culprits) > 1)
    return Objection(f"the weights of {faults.culprits[0].label} are not the reference's{more}", faults)


def _failed_probe(found: Evidence) -> Objection | None:
    if not (found.probing and (failed := found.probing.failed)):
        return None
    steps = [advice.AFTER_PROBE]
    if (kept := found.probing.examination) is None:
        return Objection(f"with {failed.name}, {found.probing.failure}", advice=steps)
    return Objection(f"with {failed.name}, {fault_in(kept)}", kept.explanation, steps, kept)


def _unfitness(found: Evidence) -> Objection | None:
    if not found.loading or not (problems := [each for each in found.loading.problems if each.is_grave]):
        return None
    kept, runtime, first = found.examination, found.loading.runtime, min(problems, key=lambda x: x.kind is Kind.WRONG)
    layers = {each.name: each for each in kept.comparison.graph.walk()}
    blamed = {layers[each.layer]: each for each in (first, *problems) if each.layer in layers}
    place = f"layer {first.layer!r} ({first.op})" + f" and {len(blamed) - 1:,} more" * (len(blamed) > 1)
    claim = f"cannot run {place}" if first.kind is Kind.REFUSED else f"gets {place} wrong"
    whole = "cannot load the file" if first.kind is Kind.REFUSED else "gets the outputs wrong"
    culprits = tuple(
        Culprit.of_layer(layer, _check_of(kept, layer), f"{runtime}: {each.text}") for layer, each in blamed.items()
    )
    step = "If it is meant for another runtime or device, name that with --target or --runner, or give --no-probe."
    return Objection(
        f"{runtime} {claim if first.layer else whole}: {first.text}",
        Explanation(culprits, ()),
        [advice.advise("Replace those layers, or convert them to another type." if found.settings.target else step)],
    )


def _unfit_for_target(found: Evidence) -> Objection | None:
    """Fail if the runtime cannot run the model.

    A table of known faults is not enough against stored results that match: they may come from a release with the fault
    fixed.
    """
    if found.loading and (found.can_rerun or found.settings.target or not found.loading.is_from_table):
        return _unfitness(found)
    return None


def _drifting_steps(found: Evidence) -> Objection | None:
    drift = found.results.task.writing and found.results.task.writing.drift
    if not drift or drift.is_shared:
        return None
    return Objection(f"decoding step by step differs from one pass over the text: {drift}", advice=[advice.AFTER_DRIFT])


def _ruined_results(found: Evidence) -> Objection | None:
    """Fail on results that are too far off, even if quantisation noise explains the error."""
    kept, causes = found.examination, found.quantisers
    if not (harm := harm_to(found)) or not (is_certain(found) or (causes and causes.culprits)):
        return None
    if kept.explanation.culprits and not causes:  # that fault is the cause
        return Objection(harm, kept.explanation.without_culprits())
    if not kept.numerics.is_twin or broken_limit(found):
        steps = () if kept.numerics.is_twin else advice.more_evidence(kept, found.settings)
        cause = "" if broken_limit(found) else f", though {_precision(found)} rounding could explain that"
        return Objection(harm + cause, causes or kept.explanation.without_culprits(), steps)
    return Objection(f"quantisation ruins the results: {harm}", causes or kept.explanation.without_culprits())


def _dead_output(found: Evidence) -> Objection | None:
    name, moved = max(found.results.dead.items(), key=lambda each: each[1], default=("", 0.0))
    if moved <= _DEAD or found.examination.comparison.sample.random:
        return None
    text = f"output {name!r} never changes, while the reference's moves by {moved:.2g}"
    return Objection(text, found.quantisers or Explanation((), ()))


def _wasteful_ranges(found: Evidence) -> Objection | None:
    if not (text := wasted_ranges(found)) or not are_many_samples(found):
        return None
    return Objection(text, found.quantisers or Explanation((), ()))


# The rules that give an inconclusive verdict.


def _creeping_error(found: Evidence) -> Objection | None:
    if not _has_crept(found):
        return None
    frame = found.examination.comparison.sample
    text = (
        f"the error creeps up until frame {frame.index + 1:,} ({frame.name}), which rounding in the state could explain"
    )
    step = "Compare with the source model as the reference: each frame is then judged alone."
    return Objection(text, advice=[advice.advise(step)])


def _shared_drift(found: Evidence) -> Objection | None:
    """Drift on both sides is only a doubt: we build the caches and masks, and the model may expect others."""
    drift = found.results.task.writing and found.results.task.writing.drift
    if not drift or not drift.is_shared:
        return None
    text = f"on both sides, decoding step by step differs from one pass over the text: {drift}"
    return Objection(text, advice=[advice.AFTER_DRIFT])


def _bad_results(found: Evidence) -> Objection | None:
    kept = found.examination
    if not (harm := harm_to(found)) or kept.is_step_by_step:
        return None
    hints = found.quantisers or kept.explanation.without_culprits()
    if kept.comparison.sample.random:
        return Objection(f"{harm}, but on random input", hints, [advice.REAL_INPUTS])
    if kept.numerics.is_twin:
        return Objection(f"{harm}, but on too few samples to call the model ruined", hints, [advice.MORE_SAMPLES])
    steps = advice.more_evidence(kept, found.settings)
    return Objection(f"{harm}, though {_precision(found)} rounding could explain that", hints, steps)


def _suspect_ranges(found: Evidence) -> Objection | None:
    """With few samples, waste is only a doubt: they fill less of a good range than the calibration data did."""
    if not (text := wasted_ranges(found)):
        return None
    hints = found.quantisers.without_culprits() if found.quantisers else Explanation((), ())
    return Objection(f"{text}, but on too few different samples to be sure", hints, [advice.MORE_SAMPLES])


def _idle_output(found: Evidence) -> Objection | None:
    if not found.results.dead or not found.examination.numerics.is_twin:
        return None
    text = f"output {next(iter(found.results.dead))!r} never changes, and the reference's hardly does"
    return Objection(text, advice=[advice.advise("Give samples on which the model finds something.")])


def _doubtful_layer(found: Evidence) -> Objection | None:
    kept = found.examination
    if not kept.doubtful:
        return None
    text = f"tensor {kept.doubtful[0].name!r} differs by more than usual rounding, but a healthy device might too"
    return Objection(text, kept.explanation.without_culprits(), advice.in_doubt(kept, found.settings))


def _unjudged_output(found: Evidence) -> Objection | None:
    kept = found.examination
    graph, outputs = kept.comparison.graph, [x for x in kept.layers.checks if x.name in kept.comparison.graph.outputs]
    if blurred := [each.name for each in outputs if _is_blurred(kept, each)]:
        text = f"the reference has too few digits to show the values of output {blurred[0]!r}"
        return Objection(text, advice=[advice.advise("Print them with %g, or save them as raw bytes.")])
    if unjudged := next((each for each in outputs if not each.assessment), None):
        if unjudged.name in downstream_of(graph, Trait.RANDOM):
            steps = [advice.same_draws(kept, found.settings)]
            return Objection(f"output {unjudged.name!r} depends on random numbers", advice=steps)
        step = "Compare the model with its runtime, or with results that were saved there."
        if not kept.comparison.is_paired(unjudged.name):
            step = "Rounding may have moved a value across a threshold. Output the values before the threshold instead."
        steps = [advice.advise(step)]
        return Objection(f"output {unjudged.name!r} cannot be judged: {unjudged.excuse}", advice=steps)
    return None


def _unpaired_output(found: Evidence) -> Objection | None:
    if names := found.unpartnered.ours:
        are_numbers = names[0] in found.examination.comparison.ours
        why = "the reference has nothing for it" if are_numbers else "it is not an array of numbers"
        step = advice.pair_or_leave_out(names) if are_numbers else advice.leave_out(names)
        return Objection(f"output {some(names, 3)} was not compared: {why}", advice=[step])
    if names := found.unpartnered.spare:
        text = f"the reference also has {some(names, 3)}, and the model has no such output"
        return Objection(text, advice=[advice.leave_out(names)])
    for name, place in found.results.lacking.items():
        text = f"the reference lacks output {name!r} for sample {found.sample_names[place]!r}"
        return Objection(text, advice=[advice.advise("Save that result too, or take the sample out.")])
    return None


def _guessing_reference(found: Evidence) -> Objection | None:
    """Rounding cannot harm answers that are already wrong, so a reference that only guesses cannot clear a twin."""
    task = found.results.task
    if not found.examination.numerics.is_twin:
        return None
    if (score := task.score) and score.is_blind:
        text = f"the reference's {score.metric.name} is {score.reference:.4g}, no better than guessing"
        step = "Prepare the inputs as in training, and give the labels in the samples' order and the outputs' units."
        return Objection(text, advice=[advice.advise(step)])
    if not task.has_strange_labels:
        return None
    text = f"the reference gets only {task.reference_accuracy:.0%} of the labels right, no better than guessing"
    step = "Prepare the inputs as in training (--mean, --std, --bgr), and number the labels as the model's classes."
    return Objection(text, advice=[advice.advise(step)])


RULES: tuple[tuple[Verdict, Topic, Callable[[Evidence], Objection | None]], ...] = (
    (Verdict.FAIL, Topic.LAYERS, _faulty_layer),
    (Verdict.FAIL, Topic.OUTPUTS, _lost_output),
    (Verdict.FAIL, Topic.WEIGHTS, _other_weights),
    (Verdict.FAIL, Topic.PROBES, _failed_probe),
    (Verdict.FAIL, Topic.LOADING, _unfit_for_target),
    (Verdict.FAIL, Topic.DECODING, _drifting_steps),
    (Verdict.FAIL, Topic.RESULTS, _ruined_results),
    (Verdict.FAIL, Topic.RESULTS, _dead_output),
    (Verdict.FAIL, Topic.RANGES, _wasteful_ranges),
    (Verdict.INCONCLUSIVE, Topic.LAYERS, _creeping_error),
    (Verdict.INCONCLUSIVE, Topic.LOADING, _unfitness),
    (Verdict.INCONCLUSIVE, Topic.DECODING, _shared_drift),
    (Verdict.INCONCLUSIVE, Topic.RESULTS, _bad_results),
    (Verdict.INCONCLUSIVE, Topic.RANGES, _suspect_ranges),
    (Verdict.INCONCLUSIVE, Topic.RESULTS, _idle_output),
    (Verdict.INCONCLUSIVE, Topic.LAYERS, _doubtful_layer),
    (Verdict.INCONCLUSIVE, Topic.OUTPUTS, _unjudged_output),
    (Verdict.INCONCLUSIVE, Topic.OUTPUTS, _unpaired_output),
    (Verdict.INCONCLUSIVE, Topic.RESULTS, _guessing_reference),
)


def decide(evidence: Sequence[Evidence]) -> Diagnosis:
    """The verdict on the worst of the evidence, which has an entry for each compared signature and for the target."""
    objections = [[(verdict, topic, x) for verdict, topic, rule in RULES if (x := rule(each))] for each in evidence]
    verdicts = [own[0][0] if own else Verdict.PASS for own in objections]
    summaries = [own[0][2].summary if own else success(each) for own, each in zip(objections, evidence, strict=True)]
    worst = min(range(len(evidence)), key=lambda at: (verdicts[at] is not Verdict.FAIL, verdicts[at] is Verdict.PASS))
    found, kept = evidence[worst], evidence[worst].examination
    passing = Objection("", kept.explanation, advice.to_be_sure(kept, found.settings))
    first = objections[worst][0][2] if objections[worst] else passing
    statuses = {Verdict.FAIL: Status.FAILED, Verdict.INCONCLUSIVE: Status.OPEN}
    raised = {topic: Checked(topic, statuses[verdict], x.summary) for verdict, topic, x in reversed(objections[worst])}
    signature = kept.comparison.graph.signature if sum(not each.is_of_target for each in evidence) > 1 else None
    shown_on, steps = first.examination or kept, tuple(filter(None, first.advice))
    has_lead = any(each.kind is HintKind.NEXT_STEP for each in first.explanation.hints)
    return Diagnosis(
        verdicts[worst],
        (f"in signature {signature.name!r}, " if signature else "")
        + f"on {found.settings.target}, " * found.is_of_target
        + summaries[worst],
        (found, *(each for each in evidence if each is not found)),
        shown_on,
        first.explanation,
        steps
        or (() if has_lead or verdicts[worst] is Verdict.PASS else (advice.last_resort(shown_on, first.explanation),)),
        tuple({**{each.topic: each for each in shown(found)}, **raised}.values()),
        tuple(warnings_of(found, list(zip(evidence, verdicts, summaries, strict=True)))),
    )


def _check_of(kept: Examination, layer: Layer) -> TensorCheck:
    """A check without figures, for a fault that is known from elsewhere."""
    name, ours = "".join(layer.outputs[:1]) or layer.name, kept.comparison.ours
    return TensorCheck(name, layer, ours.shape(name) if name in ours else (), Pair(name, Match.NAME, None), (layer,))


def _precision(found: Evidence) -> str:
    return found.results.precision or found.examination.numerics.precision.name


def _has_crept(found: Evidence) -> bool:
    """Whether a frame's error, against a reference with its own state, is only a little over those before it."""
    kept, errors = found.examination, found.results.errors
    index, explanation = kept.comparison.sample.index, kept.explanation
    if not (found.hides_state and explanation.culprits and 0 < index < len(errors)) or harm_to(found):
        return False
    is_gradual = errors[index] < _JUMP * max(errors[:index]) and not any(x.kind.is_cause for x in explanation.hints)
    return is_gradual and reads_state(explanation.culprits[0], found.state or {})


def _is_blurred(kept: Examination, check: TensorCheck) -> bool:
    """Whether the text's last digit is as large as the values themselves."""
    entry, storage = kept.comparison.dump.entries.get(check.pair.theirs), kept.numerics.storage.get(check.name)
    if not (entry and entry.precision and entry.precision.decimals and storage) or storage.same_steps:
        return False
    return bool((error := check.accumulated) and error.max_abs and error.peak < _FEW_STEPS * storage.theirs.step)
