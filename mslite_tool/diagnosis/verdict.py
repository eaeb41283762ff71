"""The whole verdict: an ordered table of rules over the evidence. The first rule that objects decides.

A pass is what is left when none does, and `checked` says what it rests on. Nothing edits a `Diagnosis` afterwards.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import PureWindowsPath

from mslite_tool.diagnosis import advice
from mslite_tool.diagnosis.causes import INPUT_KINDS, OUTPUT_KINDS, Explanation, Hint, HintKind
from mslite_tool.diagnosis.causes.samples.state import reads_state
from mslite_tool.diagnosis.caveats import warnings_of
from mslite_tool.diagnosis.checked import Checked, Status, Topic, shown, unchecked_tensors
from mslite_tool.diagnosis.evidence import Evidence, Examination
from mslite_tool.diagnosis.findings import Diagnosis
from mslite_tool.diagnosis.layers import TensorCheck, Verdict
from mslite_tool.diagnosis.outputs.error import ENOUGH_SAMPLES, GOOD, RUINED, SLIGHT
from mslite_tool.diagnosis.outputs.scoring import MOST_DROP, Score
from mslite_tool.diagnosis.rounding import OWN
from mslite_tool.diagnosis.settings import Limits
from mslite_tool.errors import InputError
from mslite_tool.ops import Trait, downstream_of
from mslite_tool.text import plural, some

# docs/verdict.md says where each of these comes from.
_LEAST_AGREEMENT = 0.9  # of the answers, unless --min-agreement gives another
_WASTEFUL = 3  # times the error with sound ranges
_DEAD = 2 / 256  # two steps of an 8-bit probability
_JUMP = 4  # times the error of the frames before; rounding that adds up in the state never grows so fast
_FEW_STEPS = 2  # of a text's last digit: a fault would have to be as large as the values to show


@dataclass(frozen=True)
class Objection:
    summary: str
    explanation: Explanation = Explanation((), ())  # noqa: RUF009  (it is frozen)
    advice: Sequence[Hint | None] = ()
    examination: Examination | None = None  # to report, if not that of the user's samples


# What refutes.


def _faulty_layer(found: Evidence) -> Objection | None:
    kept = found.examination
    if not kept.explanation.culprits or _has_crept(found) or (found.quantisers and found.quantisers.culprits):
        return None
    frame = kept.comparison.sample
    where = f"in frame {frame.index + 1:,} ({frame.name}), " * (found.state is not None and len(found.sample_names) > 1)
    return Objection(where + _fault_in(kept), kept.explanation, advice.after_failure(kept, found.settings))


def _lost_output(found: Evidence) -> Objection | None:
    if not (lost := found.unpartnered.lost):
        return None
    return Objection(f"the model lacks the reference's output {some(lost, 3)}", advice=[advice.leave_out(lost)])


def _other_weights(found: Evidence) -> Objection | None:
    if not (faults := found.constants and found.constants.faults):
        return None
    more = f", and so are those of {plural(len(faults.culprits) - 1, 'more layer')}" * (len(faults.culprits) > 1)
    return Objection(f"the weights of {faults.culprits[0].label} are not the reference's{more}", faults)


def _failed_probe(found: Evidence) -> Objection | None:
    if not (found.probing and (failed := found.probing.failed)):
        return None
    steps = [advice.AFTER_PROBE]
    if (kept := found.probing.examination) is None:
        return Objection(f"with {failed.name}, {found.probing.failure}", advice=steps)
    return Objection(f"with {failed.name}, {_fault_in(kept)}", kept.explanation, steps, kept)


def _refused_file(found: Evidence) -> Objection | None:
    if not (found.loading and found.loading.refusal):
        return None
    step = "If it is meant for another runtime or device, compare with that one, or give --no-probe."
    return Objection(
        f"{found.loading.runtime} cannot load the file: {found.loading.refusal}", advice=[advice.advise(step)]
    )


def _drifting_steps(found: Evidence) -> Objection | None:
    drift = found.results.task.writing and found.results.task.writing.drift
    if not drift or drift.is_shared:
        return None
    return Objection(f"decoding step by step differs from one pass over the text: {drift}", advice=[advice.AFTER_DRIFT])


def _ruined_results(found: Evidence) -> Objection | None:
    """However well the scales explain the error."""
    kept, causes = found.examination, found.quantisers
    if not (harm := harm_to(found)) or not (is_certain(found) or (causes and causes.culprits)):
        return None
    if kept.explanation.culprits and not causes:  # that fault is the cause
        return Objection(harm, kept.explanation.without_culprits())
    if not kept.numerics.is_twin or _broken_limit(found):
        steps = () if kept.numerics.is_twin else advice.more_evidence(kept, found.settings)
        cause = "" if _broken_limit(found) else f", though {_precision(found)} rounding could do that"
        return Objection(harm + cause, causes or kept.explanation.without_culprits(), steps)
    return Objection(f"quantisation ruins the results: {harm}", causes or kept.explanation.without_culprits())


def _dead_output(found: Evidence) -> Objection | None:
    name, moved = max(found.results.dead.items(), key=lambda each: each[1], default=("", 0.0))
    if moved <= _DEAD or found.examination.comparison.sample.random:
        return None
    text = f"output {name!r} never changes, while the reference's moves by {moved:.2g}"
    return Objection(text, found.quantisers or Explanation((), ()))


def _wasteful_ranges(found: Evidence) -> Objection | None:
    if not (text := wasted_ranges(found)) or not _are_many(found):
        return None
    return Objection(text, found.quantisers or Explanation((), ()))


# What leaves a doubt.


def _creeping_error(found: Evidence) -> Objection | None:
    if not _has_crept(found):
        return None
    frame = found.examination.comparison.sample
    text = f"the error creeps up until frame {frame.index + 1:,} ({frame.name}), as rounding in the state could make it"
    step = "Compare with the source model as the reference: each frame is then judged alone."
    return Objection(text, advice=[advice.advise(step)])


def _shared_drift(found: Evidence) -> Objection | None:
    """The caches and masks are of our making, and the model may expect others."""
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
    return Objection(f"{harm}, though {_precision(found)} rounding could do that", hints, steps)


def _suspect_ranges(found: Evidence) -> Objection | None:
    """A few samples fill less of a sound range than the calibration's did, and so overstate the waste."""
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
    text = f"tensor {kept.doubtful[0].name!r} is further off than usual rounding, but a healthy device could be too"
    return Objection(text, kept.explanation.without_culprits(), advice.in_doubt(kept, found.settings))


def _unjudged_output(found: Evidence) -> Objection | None:
    kept = found.examination
    graph, outputs = kept.comparison.graph, [x for x in kept.layers.checks if x.name in kept.comparison.graph.outputs]
    if blurred := [each.name for each in outputs if _is_blurred(kept, each)]:
        text = f"the reference has too few digits to show the values of output {blurred[0]!r}"
        return Objection(text, advice=[advice.advise("Print them with %g, or save them as raw bytes.")])
    if unjudged := next((each for each in outputs if not each.ruling), None):
        if unjudged.name in downstream_of(graph, Trait.RANDOM):
            steps = [advice.same_draws(kept, found.settings)]
            return Objection(f"output {unjudged.name!r} depends on random numbers", advice=steps)
        step = "Compare the model with its runtime, or with results that were saved there."
        if not kept.comparison.is_paired(unjudged.name):
            step = "Rounding may have moved a value across a threshold. Make the values before that an output instead."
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
    """Rounding does no harm to answers that are wrong already, so they say nothing about a twin."""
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
    (Verdict.FAIL, Topic.LOADING, _refused_file),
    (Verdict.FAIL, Topic.DECODING, _drifting_steps),
    (Verdict.FAIL, Topic.RESULTS, _ruined_results),
    (Verdict.FAIL, Topic.RESULTS, _dead_output),
    (Verdict.FAIL, Topic.RANGES, _wasteful_ranges),
    (Verdict.INCONCLUSIVE, Topic.LAYERS, _creeping_error),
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
    """There is evidence for each signature of the file that was compared, and the worst one is reported."""
    objections = [[(verdict, topic, x) for verdict, topic, rule in RULES if (x := rule(each))] for each in evidence]
    verdicts = [own[0][0] if own else Verdict.PASS for own in objections]
    summaries = [own[0][2].summary if own else _success(each) for own, each in zip(objections, evidence, strict=True)]
    worst = min(range(len(evidence)), key=lambda at: (verdicts[at] is not Verdict.FAIL, verdicts[at] is Verdict.PASS))
    found, kept = evidence[worst], evidence[worst].examination
    passing = Objection("", kept.explanation, advice.to_be_sure(kept, found.settings))
    first = objections[worst][0][2] if objections[worst] else passing
    statuses = {Verdict.FAIL: Status.FAILED, Verdict.INCONCLUSIVE: Status.OPEN}
    raised = {topic: Checked(topic, statuses[verdict], x.summary) for verdict, topic, x in reversed(objections[worst])}
    signature = kept.comparison.graph.signature if len(evidence) > 1 else None
    shown_on, steps = first.examination or kept, tuple(filter(None, first.advice))
    has_lead = any(each.kind is HintKind.NEXT_STEP for each in first.explanation.hints)
    return Diagnosis(
        verdicts[worst],
        (f"in signature {signature.name!r}, " if signature else "") + summaries[worst],
        (found, *(each for each in evidence if each is not found)),
        shown_on,
        first.explanation,
        steps
        or (() if has_lead or verdicts[worst] is Verdict.PASS else (advice.last_resort(shown_on, first.explanation),)),
        tuple({**{each.topic: each for each in shown(found)}, **raised}.values()),
        tuple(warnings_of(found, list(zip(evidence, verdicts, summaries, strict=True)))),
    )


# What several rules ask. The pipeline asks it too, to know whether a cause is worth looking for.


def harm_to(found: Evidence) -> str:
    """How the results are too far from the reference's; empty if they are not."""
    results, task, limits = found.results, found.results.task, found.settings.limits
    if broken := _broken_limit(found):
        return broken
    if found.settings.thresholds or found.settings.layers or found.examination.is_exact:
        return ""  # the user's tolerance, or the very arithmetic of the reference, has settled it
    if task.writing:
        is_ruined = results.error > RUINED and limits == Limits()
        return f"the next tokens diverge from the reference's, by a mean KL of {task.writing.kl:.2g}" * is_ruined
    if _is_vouched_for(found):
        return ""
    if limits.max_drop is None and task.score and _surely_drops(task.score, results.error):
        return task.score.change
    if limits.max_drop is None and task.drop and task.drop[1] > MOST_DROP:
        return _fall(found)
    if limits.min_agreement is None and not task.is_guess and task.is_agreement_under(_LEAST_AGREEMENT):
        return f"only {task.agreement:.0%} of the top-1 answers agree with the reference's"
    if limits.min_agreement is None and task.matched_boxes is not None and 1 - task.matched_boxes > RUINED:
        return f"only {task.matched_boxes:.0%} of the detected boxes match"
    part = results.part.replace(repr(results.output), f"output {results.output!r}")
    verb = "are off by {:.2g} of their" if results.columns[1:] else "is off by {:.2g} of its"
    return f"{part} {verb.format(results.error)} spread" if results.error > RUINED else ""


def is_certain(found: Evidence) -> bool:
    """Whether bad results are the model's doing, and not that of odd or unlucky samples."""
    results, kept = found.results, found.examination
    if _broken_limit(found):
        return True
    if kept.comparison.sample.random:
        return False
    are_many = max(results.rows, results.task.answers) >= ENOUGH_SAMPLES
    if kept.numerics.is_twin:
        return are_many or results.error >= 2 * RUINED or results.task.matched_boxes is not None
    return are_many and (kept.is_coarse or bool(results.precision))


def wasted_ranges(found: Evidence) -> str:
    """How a twin's ranges cost more than they must; empty if they do not."""
    if not (cost := found.range_cost) or _is_vouched_for(found):
        return ""
    # Any calibration clips the rare values of a larger data set, and a few samples leave any range partly empty.
    least = GOOD if _are_many(found) and not cost.only_clips else SLIGHT
    if cost.error <= max(least, _WASTEFUL * cost.sound_error * (1 if _are_many(found) else 2)):
        return ""
    return f"quantisation costs an error of {cost.error:.2g}, where sound ranges give {cost.sound_error:.2g}"


def _surely_drops(score: Score, error: float) -> bool:
    """The least rounding makes a nearly perfect fit many times worse, so a relative drop needs an `error` too."""
    return not score.is_blind and score.interval[0] > score.usual_limit and (error > GOOD or not score.is_relative)


def _is_vouched_for(found: Evidence) -> bool:
    """Whether a metric is within the user's limit, and is in a position to speak for the outputs."""
    score, limit = found.results.task.score, found.settings.limits.max_drop
    if score is None or limit is None or score.drop > limit or score.is_blind or score.count < ENOUGH_SAMPLES:
        return False
    return score.metric.read >= found.results.far_off


def _are_many(found: Evidence) -> bool:
    return found.results.rows >= ENOUGH_SAMPLES and found.results.are_varied


def _broken_limit(found: Evidence) -> str:
    task, limits = found.results.task, found.settings.limits
    shares = (task.agreement, task.matched_boxes, task.agreement_if_scores)
    agreement = next((each for each in shares if each is not None), None)
    if limits.max_drop is not None and not (task.score or task.writing) and (not task.drop or task.has_strange_labels):
        needs = "--max-drop needs a figure to hold: give --metric, --labels, or a folder for each class."
        raise InputError(f"{needs} {task.note}".strip())
    if limits.min_agreement is not None and agreement is None:
        raise InputError("--min-agreement needs a classifier or a detector, and no output that was compared is one")
    if limits.max_drop is not None and (fall := _fall_beyond(found, limits.max_drop)):
        return fall
    if limits.min_agreement is not None and agreement is not None and agreement < limits.min_agreement - 1e-12:
        return f"agreement with the reference is {agreement:.1%}, under {100 * limits.min_agreement:g}%"
    return ""


def _fall_beyond(found: Evidence, limit: float) -> str:
    task = found.results.task
    if task.writing:
        rise = task.writing.perplexity_ratio - 1
        return f"perplexity rises by {rise:.1%}, more than {100 * limit:g}%" * (rise > limit)
    if score := task.score:
        return f"{score.change}, by more than {score.amount(limit)}" * (score.drop > limit + 1e-12)
    is_over = bool(task.drop and task.drop[0] > limit + 1e-12)
    return f"{_fall(found)}, by more than {100 * limit:g} point{'s' * (limit != 0.01)}" * is_over


def _fall(found: Evidence) -> str:
    return f"accuracy falls from {found.results.task.reference_accuracy:.1%} to {found.results.task.accuracy:.1%}"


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


def _fault_in(kept: Examination) -> str:
    explanation = kept.explanation
    first, count = explanation.culprits[0], len(explanation.culprits) - explanation.repeats
    kinds, where = explanation.kinds_for(first), first.label
    if HintKind.OUTPUT_ORDER in kinds:
        return "the reference has the outputs in another order"
    if HintKind.SAMPLE_ORDER in kinds:
        return "the reference has the results of other samples"
    if not kept.comparison.pairs:
        return f"the device cannot run {where if first.is_located else some(x.name for x in first.span)}"
    if HintKind.FUSION in kinds:
        return f"the runtime's optimisations go wrong at {first.span[0].label}"
    if kinds & INPUT_KINDS:
        text = "the reference had its input prepared in another way"
    elif kinds & OUTPUT_KINDS:
        text = f"the reference's output {first.tensor!r} was changed after the model"
    elif first.layer is None:
        text = f"input {first.tensor!r} is not the one that the reference had"
    elif HintKind.COLLAPSED_RANGE in kinds:
        text = f"output {first.tensor!r} loses channels to quantisation"
    elif len(explanation.culprits) > 1:
        layers = f" in {len(explanation.culprits):,} layers" * bool(explanation.repeats)
        return f"{plural(count, 'fault')}{layers}, first in {where}"
    elif kinds & {HintKind.MISSING_STEP, HintKind.FROZEN} and first.source and not first.is_located:
        what = "lacks" if HintKind.MISSING_STEP in kinds else "has frozen"
        text = f"the file {what} a step of {first.origin.module or 'the module'} ({PureWindowsPath(first.source).name})"
    elif not explanation.has_cause and (unknown := advice.unseen_inputs(kept)):
        text = f"the first difference is in {where}, or in the input {unknown[0]!r} that the reference had"
    elif first.origin.module:
        text = f"the first difference is in {where}"
    else:
        text = (
            f"{where} differs from the reference"
            if first.is_located
            else f"{where} is the first to differ from the reference"
        )
    return text + (f", the first of {count:,} faults" if count > 1 else "")


def _success(found: Evidence) -> str:
    kept = found.examination
    graph, numerics, unchecked = kept.comparison.graph, kept.numerics, unchecked_tensors(kept)
    passed = [check.name for check in kept.layers.checks if check.layer and check.verdict is Verdict.PASS]
    if not passed:
        raise InputError("the reference has only tensors inside loops or branches, and they cannot be judged alone")
    standard = f"consistent with {numerics.precision.name} noise"
    if found.settings.thresholds:
        standard = "within the thresholds"
    elif kept.is_exact or numerics.arithmetic is not OWN:
        standard = f"{'bit-exact' if kept.is_exact else 'consistent'} with {numerics.arithmetic.name}"
    if unchecked and set(passed) <= set(graph.outputs):
        return f"{plural(len(passed), 'output')} {standard}; layers unchecked"
    return f"{plural(len(passed), 'tensor')} {standard}" + f"; {len(unchecked):,} unchecked" * bool(unchecked)
