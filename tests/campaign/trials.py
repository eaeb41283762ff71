"""One seeded trial: a comparison, and what it must give."""

import math
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import onnx

from mslite_tool.errors import InputError
from mslite_tool.session import Request, Session
from mslite_tool.tensorio.feeds import FeedSpec
from tests.campaign import references
from tests.campaign.changes import EXACT, LOSSY, changed, int8, pick
from tests.campaign.models import copy_of, random_subject, results_of, session_of

# Outputs plainly differ if one sample's are this far apart, for the spread of their values.
PLAIN = 0.05
# Beside a quantised model's own noise, it takes this much in all the samples together, and four times that noise.
PLAIN_IF_QUANTISED = 0.5
# A quantised model with more error is not called sound here.
HARMLESS = 0.1


@dataclass
class Trial:
    seed: int
    story: list = field(default_factory=list)
    must: str | None = None  # "pass", "stop", or None where the invariants say nothing
    is_sound: bool = True
    arithmetic: str = "float"  # or "twin", or "integer" where both sides are the same quantised model
    verdict: str = ""
    summary: str = ""
    blames_a_layer: bool = False  # for more than rounding
    figures: dict = field(default_factory=dict)  # what the verdict's thresholds apply to

    @property
    def lie(self):
        if self.must == "stop" and self.verdict == "pass":
            return "false pass"
        is_alarm = (self.must == "pass" and self.verdict != "pass") or (self.is_sound and self.blames_a_layer)
        return "false alarm" if is_alarm else ""

    def __str__(self):
        return f"{self.lie or 'ok'}, seed {self.seed}: {', '.join(self.story)}: {self.verdict}, {self.summary}"


def apart(ours, theirs, pool):
    """The largest error of an output: of the worst sample, or of all of them if they are to `pool`."""
    if any(
        b is None or a.keys() - b.keys() or any(a[x].shape != b[x].shape for x in a)
        for a, b in zip(ours, theirs, strict=True)
    ):
        return math.inf
    errors = [0.0]
    for name, first in ours[0].items():
        a, b = (np.array([each[name].ravel() for each in side], float) for side in (ours, theirs))
        squares = np.nan_to_num((a - b) ** 2, nan=math.inf, posinf=math.inf).mean(1)
        if first.dtype.kind == "f":
            errors.append(math.sqrt(squares.mean() if pool else squares.max()) / max(a.std(), np.abs(a).mean(), 1e-9))
        elif not pool:
            errors.append(float((a != b).any()))
    return max(errors)


def saturates(model, samples):
    """Whether the default session's 8-bit sums do, as on a CPU without VNNI. That is a real fault of the runtime."""
    sessions = session_of(model, "ENABLE_ALL"), session_of(model, "ENABLE_ALL", has_exact_sums=True)
    return not all(all(map(np.array_equal, *(each.run(None, {"x": x}) for each in sessions))) for x in samples)


def is_harmless(ours, theirs):
    """Whether rounding has changed no class, and has left the moves of each column from one sample to another."""
    for name in ours[0]:
        a, b = (np.array([each[name] for each in side]) for side in (ours, theirs))
        if (a.argmax(-1) != b.argmax(-1)).any() or (a.dtype.kind == "i" and (a != b).any()):
            return False
        if len(a) > 3 and a.ndim == 3 and (np.sqrt(((a - b) ** 2).mean(0)) > b.std(0)).any():
            return False
    return apart(ours, theirs, pool=True) < HARMLESS


def run_trial(seed, folder):
    random, trial = np.random.default_rng(seed), Trial(seed)
    subject = random_subject(random)
    source, samples, results = subject.model, subject.samples, partial(results_of, samples=subject.samples)
    conversion = pick(random, pick(random, [EXACT, LOSSY]))
    fault = pick(random, [None, None, "model", "model", "reference", *["calibration"] * 2 * (conversion is int8)])
    form = pick(random, ["outputs", "layers", *["model", "model", "function", "runtime"] * (fault != "reference")])
    trial.story, trial.is_sound = [conversion.__name__, f"{len(samples)} samples", form], not fault

    def converted(model, calibration=subject.calibration):
        return conversion(copy_of(model), calibration, folder / "scratch.onnx", np.random.default_rng(seed))

    model, faulty = (sound := converted(source)), source
    noise = apart(results(sound), results(source), pool=True)
    is_quantised = any("Quantize" in node.op_type for node in sound.graph.node)
    is_own = form == "runtime" or (form in ("outputs", "layers") and is_quantised and random.random() < 0.4)
    if fault == "model":
        faulty, change = changed(source, random, lambda each: results(converted(each)))
        model = converted(faulty)
        trial.story.append(change)
    elif fault == "calibration" and samples[0].dtype.kind == "f":
        model = converted(source, [*subject.calibration, samples[0] * (gain := pick(random, [10, 30, 100]))])
        trial.story.append(f"an outlier of {gain} times")
    truth = model if form == "runtime" else sound if is_own else source
    trial.arithmetic = "float" if not is_quantised else "integer" if is_own else "twin"
    trial.story += ["its own results"] * is_own
    ours, theirs = results(model), results_of(truth, samples, every_layer=form == "layers")
    outputs = [each.name for each in truth.graph.output]
    if fault == "reference":
        theirs, damage = references.damaged(theirs, outputs, random)
        trial.story.append(damage)

    # Stored results do not say which of them are outputs, so there a tensor is only lost if the model has none such.
    kept = ours[0].keys() if form == "model" else {name for node in faulty.graph.node for name in node.output}
    is_lost = form not in ("layers", "runtime") and bool(set(outputs) - kept)
    least = max(PLAIN_IF_QUANTISED, 4 * noise) if is_quantised else PLAIN
    if is_lost or (fault and apart(ours, theirs, pool=is_quantised) > least):
        trial.must = "stop"
    elif form == "runtime" and is_quantised and saturates(model, samples):
        trial.is_sound = False
    elif not fault and (is_own or conversion in EXACT or is_harmless(ours, theirs)):
        trial.must = "pass"
    onnx.save(model, folder / "model.onnx")
    _compare(trial, folder, samples, _reference(trial, form, truth, theirs, folder, random))
    return trial


def _reference(trial, form, truth, results, folder, random):
    if form == "model":
        onnx.save(truth, folder / "source.onnx")
        return folder / "source.onnx"
    if form == "function":
        return lambda x: results_of(truth, [x])[0]
    if form == "runtime":
        return "onnxruntime"
    write = pick(random, references.OF_LAYERS if form == "layers" else references.OF_OUTPUTS)
    trial.story.append(write.__name__)
    (folder / "results").mkdir()
    return write(results, folder / "results")


def _compare(trial, folder, samples, reference):
    (inputs := folder / "samples").mkdir()
    for index, x in enumerate(samples):
        np.save(inputs / f"s{index}.npy", x)
    try:
        found = Session(Request(folder / "model.onnx", FeedSpec((str(inputs),)), reference, threads=1)).diagnose()
    except InputError as error:
        trial.verdict, trial.summary = "refused", str(error)
        return
    trial.verdict, trial.summary, cost = found.verdict.value, found.summary, found.evidence[0].range_cost
    checks = (kept := found.examination).layers.checks
    trial.blames_a_layer = bool(kept.explanation.culprits or kept.doubtful) and not kept.layers.collapsed
    trial.figures = {"error": found.results.error}
    if trial.is_sound or "outlier" not in str(trial.story):  # ranges are no concern of the layers' checks
        trial.figures["excess"] = max(each.excess for each in checks)
    if cost and 0 < cost.sound_error < math.inf and found.results.rows >= 8:
        trial.figures["waste"] = cost.error / cost.sound_error
