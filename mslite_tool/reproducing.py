"""Write a minimal test case of a fault: the fewest layers, on random input if that shows it too.

It is meant for a public tracker. Each candidate is written and compared as its reader would, and the first that
fails is kept.
"""

from __future__ import annotations

import shlex
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from mslite_tool.backends import Crash, Scope
from mslite_tool.diagnosis import PRECISIONS, Diagnosis, Settings, Verdict
from mslite_tool.diagnosis.causes.hints import OUTSIDE_KINDS
from mslite_tool.diagnosis.comparison import Comparison, Trial
from mslite_tool.diagnosis.comparisons import Comparisons
from mslite_tool.diagnosis.experiments.variations import scrambled
from mslite_tool.errors import Error, InputError
from mslite_tool.graph import Array, Layer
from mslite_tool.runtime.trace import arrays
from mslite_tool.session import Request, Session
from mslite_tool.tensorio.feeds import FeedSpec, Sample
from mslite_tool.tensorio.saving import save_tensors
from mslite_tool.tensorio.writing import atomic_folder, check_folder
from mslite_tool.text import plural, some
from mslite_tool.writers import cutter_of

_INPUTS, _OURS, _REFERENCE, _PROBE = "inputs.npz", "ours.npz", "reference.npz", "probe.npz"
_SCRIPT, _README = "repro.sh", "README.txt"


class NothingToShow(InputError):
    """No reproducer can be made, for the reason that the message gives."""


@dataclass(frozen=True)
class _Candidate:
    part: Comparison  # of the cut model alone
    noise: Sample | None  # the scrambled one that its inputs come from; None if they are the user's
    expected: Array | None = None  # None if the reference can run the cut model's file
    source: str = "the reference's result"


def check_repro(folder: Path, session: Session) -> None:
    session.check_apart(folder)
    check_folder(folder, (f"model{session.graph.format.suffix}", _INPUTS, _OURS, _REFERENCE, _PROBE, _SCRIPT, _README))


def write_repro(session: Session, diagnosis: Diagnosis, folder: Path) -> dict[str, str]:
    """Returns what each of its main files holds."""
    probing = diagnosis.evidence[0].probing
    probe = probing.failed if probing else None
    with tempfile.TemporaryDirectory(prefix="mslite-repro-") as scratch, np.errstate(all="ignore"):
        written = ((each, Path(scratch, str(at))) for at, each in enumerate(_candidates(session, diagnosis)))
        found = next(((each, own) for each, own in written if _shows_fault(session, diagnosis, each, own)), None)
        if not (found or probe):
            why = "no part of the model that can be cut out shows the fault" if _is_inside(diagnosis) else ""
            raise NothingToShow(f"nothing is written to {folder}: {why or 'no layer is at fault'}")
        with atomic_folder(folder, is_one_whole=True) as draft:
            contents = {}
            if found:
                shutil.copytree(found[1], draft, dirs_exist_ok=True)
                contents = _contents(found[0], (draft / _REFERENCE).exists(), session.request.plugins)
            if probe:
                hidden = _hidden(session, diagnosis, probe)
                save_tensors(draft / _PROBE, (hidden or probe).values)
                made = _origin(hidden, "made from your first sample")
                contents[_PROBE] = f"the whole model's input, with {probe.name}; {made}"
            text = "".join(f"{name}: {each}\n" for name, each in contents.items())
            (draft / _README).write_text(text, "utf-8", "backslashreplace")
    return {name: each for name, each in contents.items() if name not in (_OURS, _REFERENCE)}


def _is_inside(diagnosis: Diagnosis) -> bool:
    first = next(iter(diagnosis.culprits), None)
    return bool(first and first.layer and diagnosis.explanation.kinds_for(first).isdisjoint(OUTSIDE_KINDS))


def _candidates(session: Session, diagnosis: Diagnosis) -> Iterator[_Candidate]:
    """Those that give away the least come first."""
    if not _is_inside(diagnosis):
        return
    comparison, culprit, smallest = diagnosis.comparison, diagnosis.culprits[0], diagnosis.examination.smallest
    named = (culprit.layer,) if culprit.is_located and culprit.layer else culprit.span
    edits = (each.edit for each in diagnosis.hints_for(culprit) if each.edit)
    edit = next((each for each in edits if each.nodes and not (each.inputs or each.after)), None)
    for layers in [] if smallest else dict.fromkeys((named, culprit.span, culprit.check.span)):
        with suppress(Error):
            real = _part(comparison, layers, culprit.check.name)
            (name,), is_span = real.graph.outputs, layers == culprit.check.span
            if diagnosis.evidence[0].has_run_there:
                yield from (_on_noise(real), _Candidate(real, None))
                continue
            if is_span and (other := _whole_on_noise(session, comparison)) and other.is_paired(name):
                yield _Candidate(_part(other, layers, name), other.sample, other.target(name))
            for each in (_on_noise(real), _Candidate(real, None))[: 2 - is_span] if edit else ():
                assert edit
                expected = each.part.run(Trial(edit.applied(real.graph), each.part.sample.values, name))
                yield replace(each, expected=expected, source="the result with the change that the reference matches")
            if is_span and comparison.is_paired(name):
                yield _Candidate(real, None, comparison.target(name))
    if smallest:
        with suppress(Error):
            yield _on_noise(smallest)
        yield _Candidate(smallest, None)


def _part(comparison: Comparison, layers: tuple[Layer, ...], name: str) -> Comparison:
    return comparison.part(layers, name if name in layers[-1].outputs else layers[-1].outputs[0])


def _on_noise(part: Comparison) -> _Candidate:
    noise = scrambled(part.graph, part.sample)
    return _Candidate(Comparison.alone(part.graph, noise, part.work), noise)


def _origin(noise: Sample | None, otherwise: str) -> str:
    if not (noise and noise.random):
        return otherwise
    kept = [name for name in noise.values if name not in noise.random]
    return "random numbers" + f", but for your own {some(kept)}" * bool(kept)


def _whole_on_noise(session: Session, comparison: Comparison) -> Comparison | None:
    """None unless the reference can be run on another input."""
    reference, graph = session.reference, comparison.graph
    if not (reference and reference.computes and graph is session.graph) or session.request.stream:
        return None
    with suppress(Error):
        samples = session.samples.only(scrambled(graph, comparison.sample))
        return Comparisons(graph, samples, reference, session.request.settings, comparison.work).first
    return None


def _hidden(session: Session, diagnosis: Diagnosis, probe: Sample) -> Sample | None:
    """A failed probe without the user's values, if it fails so too."""
    graph, work = diagnosis.comparison.graph, diagnosis.comparison.work
    noise = scrambled(graph, probe)
    try:
        Comparison.alone(graph, noise, work)
    except Error:
        return None if diagnosis.culprits else noise
    with suppress(Error):
        again = session.diagnose_sample(noise, graph, work) if graph is session.graph else None
        return noise if again and again.verdict is Verdict.FAIL else None
    return None


def _shows_fault(session: Session, diagnosis: Diagnosis, candidate: _Candidate, folder: Path) -> bool:
    """Write it to the folder, and compare."""
    part, request = candidate.part, session.request
    (name,), feeds = part.graph.outputs, part.sample.values
    model, precision = folder / f"model{part.graph.format.suffix}", _precision_of(diagnosis)
    settings = Settings(PRECISIONS.get(precision or ""), request.settings.thresholds, probes=False)
    again = Request(model, FeedSpec((str(folder / _INPUTS),)), request.reference, settings, None, session.threads)
    flags = {**asdict(settings.thresholds), "reference_precision": precision}
    flags["precision"] = "fp16" if request.half_precision else None
    try:
        cut = cutter_of(diagnosis.comparison.graph).cut(feeds, [name], {**arrays(feeds), name: part.ours[name]})
        folder.mkdir()
        model.write_bytes(cut.content)
        save_tensors(folder / _INPUTS, given := {theirs: feeds[ours] for ours, theirs in cut.inputs.items()})
        save_tensors(folder / _OURS, {cut.outputs[name]: part.plain(name)})
        expected = _result_there(again, part) if candidate.expected is None else candidate.expected
        _write_script(folder, [model.name, *[_REFERENCE] * (expected is not None)], flags, request.plugins)
        if expected is None:
            return True
        save_tensors(folder / _REFERENCE, {**given, cut.outputs[name]: expected})  # so that no input is suspected
        again = replace(again, reference=folder / _REFERENCE, half_precision=request.half_precision)
        return _is_inside(Session(again).diagnose())
    except Error:
        return False


def _result_there(request: Request, part: Comparison) -> Array | None:
    """Of a runtime's default session, or of a device. None if that crashes."""
    there = Session(request)
    assert there.reference
    alone = Comparison.alone(there.graph, there.sample, part.work)
    try:
        dump = there.reference.shipped.dump(there.sample, Scope.OUTPUTS, alone.ours, part.work)
    except Crash:
        return None
    return dump.real(there.graph.outputs[0])


def _precision_of(diagnosis: Diagnosis) -> str | None:
    """One tensor may be too little to tell it from."""
    precision = diagnosis.numerics.precision
    if precision.integer_bits:
        return "int16" if precision.integer_bits > 8 else "int8"
    return next((name for name in ("fp16", "bf16") if PRECISIONS[name].bits == precision.bits), None)


def _write_script(folder: Path, files: list[str], flags: Mapping[str, object], plugins: tuple[Path, ...]) -> None:
    words = [f"--{key.replace('_', '-')}={value}" for key, value in flags.items() if value is not None]
    words += [f"--plugin={each.name}" for each in plugins]
    command = shlex.join(["mslite-tool", "calibration-diff", *files, f"--input={_INPUTS}", "--no-probe", *words])
    (folder / _SCRIPT).write_text(f'#!/bin/sh\ncd "$(dirname "$0")" && exec {command} "$@"\n', "utf-8")
    (folder / _SCRIPT).chmod(0o755)


def _contents(candidate: _Candidate, has_reference: bool, plugins: tuple[Path, ...]) -> dict[str, str]:
    graph = candidate.part.graph
    layers = [each for each in graph.layers if graph.varies(each)] or graph.layers
    names = f"{plural(len(layers), 'layer')}, {some((each.name for each in layers), 3)}"
    needed = [*(each.name for each in plugins), *["--runner"] * (not has_reference)]
    return {
        f"model{graph.format.suffix}": f"{names}, with weights and names but no metadata",
        _INPUTS: _origin(candidate.noise, "your own data, as it reaches the layers"),
        _OURS: "the model's result",
        **({_REFERENCE: f"the same inputs, and {candidate.source}"} if has_reference else {}),
        _SCRIPT: "shows the fault again" + f", if you add your {' and '.join(needed)}" * bool(needed),
    }
