"""Whether the results are too far from the reference's, for the verdict and for the search for a cause."""

from __future__ import annotations

from mslite_tool.diagnosis.evidence import Evidence
from mslite_tool.diagnosis.outputs.error import ENOUGH_SAMPLES, GOOD, RUINED, SLIGHT
from mslite_tool.diagnosis.outputs.scoring import MOST_DROP, Score
from mslite_tool.diagnosis.settings import Limits
from mslite_tool.errors import InputError

# docs/verdict.md says where each of these comes from.
_LEAST_AGREEMENT = 0.9  # This share of the answers must agree, unless --min-agreement gives another.
_WASTEFUL = 3  # Ranges are wasteful if they cause this many times the error of ranges fitted to the samples.


def harm_to(found: Evidence) -> str:
    """How the results are too far from the reference's; empty if they are not."""
    results, task, limits = found.results, found.results.task, found.settings.limits
    if broken := broken_limit(found):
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
    if broken_limit(found):
        return True
    if kept.comparison.sample.random:
        return False
    are_many = max(results.rows, results.task.answers) >= ENOUGH_SAMPLES
    if kept.numerics.is_twin:
        return are_many or results.error >= 2 * RUINED or results.task.matched_boxes is not None
    return are_many and (kept.is_coarse or bool(results.precision))


def wasted_ranges(found: Evidence) -> str:
    """A phrase saying that a twin's ranges cause needless error; empty if they do not."""
    if not (cost := found.range_cost) or _is_vouched_for(found):
        return ""
    # Any calibration clips the rare values of a larger data set, and a few samples leave any range partly empty.
    least = GOOD if are_many_samples(found) and not cost.only_clips else SLIGHT
    if cost.error <= max(least, _WASTEFUL * cost.sound_error * (1 if are_many_samples(found) else 2)):
        return ""
    return f"quantisation costs an error of {cost.error:.2g}, where well-fitted ranges give {cost.sound_error:.2g}"


def _surely_drops(score: Score, error: float) -> bool:
    """Whether the score surely drops too far.

    A relative drop also needs a real `error`, since the least rounding makes a nearly perfect fit many times worse.
    """
    return not score.is_blind and score.interval[0] > score.usual_limit and (error > GOOD or not score.is_relative)


def _is_vouched_for(found: Evidence) -> bool:
    """Whether the metric is within the user's limit, has enough samples, and reads every output that is far off."""
    score, limit = found.results.task.score, found.settings.limits.max_drop
    if score is None or limit is None or score.drop > limit or score.is_blind or score.count < ENOUGH_SAMPLES:
        return False
    return score.metric.read >= found.results.far_off


def are_many_samples(found: Evidence) -> bool:
    return found.results.rows >= ENOUGH_SAMPLES and found.results.are_varied


def broken_limit(found: Evidence) -> str:
    task, limits = found.results.task, found.settings.limits
    shares = (task.agreement, task.matched_boxes, task.agreement_if_scores)
    agreement = next((each for each in shares if each is not None), None)
    if limits.max_drop is not None and not (task.score or task.writing) and (not task.drop or task.has_strange_labels):
        needs = "--max-drop needs a metric to check: give --metric, --labels, or a folder for each class."
        raise InputError(f"{needs} {task.note}".strip())
    if limits.min_agreement is not None and agreement is None:
        raise InputError(
            "--min-agreement needs a classifier or a detector, and no compared output has classes or boxes"
        )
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
