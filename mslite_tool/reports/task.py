"""The figures of a model's task, in words and as JSON. Every view shows these."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from mslite_tool.diagnosis import Diagnosis
from mslite_tool.diagnosis.outputs.scoring import Score
from mslite_tool.diagnosis.outputs.task import Task
from mslite_tool.diagnosis.outputs.writing import Text, Writing
from mslite_tool.text import plural

_PLAIN = ("agreement", "accuracy", "reference_accuracy", "flipped", "matched_boxes", "cosine")
_SELF_EXPLAINING = ("metric", "top-1", "boxes", "tokens")


class TaskFigure(NamedTuple):
    label: str  # a word, to head a line
    title: str
    value: str
    note: str  # what follows the value
    sentence: str

    @property
    def alone(self) -> str:
        """The sentence, where it has no label before it."""
        return self.sentence if self.label in _SELF_EXPLAINING else f"{self.label}: {self.sentence}"


def task_figures(diagnosis: Diagnosis) -> Iterator[TaskFigure]:
    task = diagnosis.results.task
    if task.score:
        yield _of_score(task.score)
    if task.writing:
        yield from _of_writing(task.writing)
    elif task.agreement is not None and (
        task.answers > 1 or (not task.is_guess and (task.flipped or task.accuracy is not None))
    ):
        yield _of_largest_values(task) if task.is_guess else _of_answers(task)
    if task.accuracy is not None:
        value, note = f"{task.accuracy:.1%}", f"the reference's {task.reference_accuracy:.1%}"
        yield TaskFigure("top-1", "Accuracy", value, note, f"accuracy {value}, {note}")
    if task.matched_boxes is not None:
        value = f"{task.matched_boxes:.1%}"
        yield TaskFigure(
            "boxes", "Boxes that match", value, "of the confident ones", f"{value} of the confident boxes match"
        )
    if task.cosine is not None and len(diagnosis.sample_names) > 1:
        value, note = f"{task.cosine:.6f}", f"the mean over the rows of {task.cosine_of!r}"
        yield TaskFigure("cosine", "Cosine", value, note, f"{value}, {note}")


def _of_score(score: Score) -> TaskFigure:
    name, value, note = score.metric.name, f"{score.ours:.4g}", f"the reference's {score.reference:.4g}"
    return TaskFigure("metric", name, value, note, f"{name} {value}, {note}")


def _of_answers(task: Task) -> TaskFigure:
    value, note = f"{task.agreement:.1%}", f"of {plural(task.answers, 'answer')}"
    alone = "the answer is not the reference's" if task.flipped else "the answer agrees"
    return TaskFigure("top-1", "Top-1 agreement", value, note, f"{value} {note} agree" if task.answers > 1 else alone)


def _of_largest_values(task: Task) -> TaskFigure:
    """The agreement, worded for rows that are not known to be class scores."""
    value, note = f"{task.agreement:.1%}", f"of {plural(task.answers, 'row')} of {task.rows_of!r}"
    return TaskFigure("argmax", "Same argmax", value, note, f"the same in {value} {note}")


def _of_writing(writing: Writing) -> Iterator[TaskFigure]:
    value, note = f"{writing.agreement:.1%}", f"of {plural(writing.places, 'generated token')}"
    yield TaskFigure("tokens", "Agreement", value, note, f"{value} {note} agree")
    value, note = f"{writing.kl:.3g}", f"and {writing.kl_99:.3g} at the 99th percentile"
    yield TaskFigure("KL", "Mean KL", value, note, f"{value} on average, {note}")
    value, note = f"{writing.perplexity_ratio:.4g}", "times the reference's"
    yield TaskFigure("KL", "Perplexity", value, note, f"perplexity {value} {note}")


def parting_of(text: Text) -> str:
    if (place := text.parting) is None:
        return "all tokens agree"
    return f"diverges at token {place + 1:,}, with {text.choices[place]!r} instead of {text.tokens[place]!r}"


def task_json(diagnosis: Diagnosis) -> dict[str, Any]:
    task = diagnosis.results.task
    score, writing = task.score, task.writing
    return {key: getattr(task, key) for key in _PLAIN} | {
        "drop_interval": score.interval if score else task.drop and task.drop[1:],
        "metric_name": score and score.metric.name,
        "metric": score and score.ours,
        "reference_metric": score and score.reference,
        "kl": writing and writing.kl,
        "kl_99": writing and writing.kl_99,
        "perplexity_ratio": writing and writing.perplexity_ratio,
        "texts": writing and list(map(_text_json, writing.worst_first)),
        "modules": writing and [{"module": each.name, "kl": each.effect} for each in diagnosis.evidence[0].modules],
    }


def _text_json(text: Text) -> dict[str, Any]:
    return {
        "sample": text.name,
        "prompt": text.prompt,
        "kl": text.kl,
        "parts_at": None if text.parting is None else text.parting + 1,
        "reference": text.reference_text,
        "ours": text.reference_text if text.parting is None else text.own_text,
    }
