"""Write what the work has come to. The file's suffix says what: the model, a recipe, the page or a reproducer."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from mslite_tool.diagnosis import Verdict
from mslite_tool.errors import Cancelled, Error, InputError
from mslite_tool.graph import Format
from mslite_tool.repairing.hinted import edited_file
from mslite_tool.reports.repair import facts
from mslite_tool.reports.task import task_figures
from mslite_tool.reproducing import check_repro, write_repro
from mslite_tool.session import Session
from mslite_tool.tensorio.guard import guarding_inputs
from mslite_tool.tensorio.writing import atomic_file, check_writable, write_text
from mslite_tool.tui.jobs import Job
from mslite_tool.tui.remedies import Remedy
from mslite_tool.tui.state import State, Written
from mslite_tool.tui.workspace import Workspace

_RECIPES = (".json", ".cfg")
_PAGES = (".html", ".htm")


def likely_name(state: State) -> str:
    path = state.graph.path or Path("model")
    if state.remedy or (state.edited is not state.graph and not state.runs_our_file):
        return f"{path.stem}_mended{state.graph.format.suffix}"
    is_faulty = state.edits or (state.headline and state.headline.culprits)
    return f"{path.stem}_repro/" if is_faulty else f"{path.stem}.html"


def choices(state: State) -> str:
    return f"{state.graph.format.suffix} the model, .json a recipe, .html the page, no suffix a reproducer"


def write(workspace: Workspace, path: Path, job: Job) -> Written:
    suffix, own = path.suffix.lower(), workspace.graph.format.suffix
    writers = {own: _model, **dict.fromkeys(_RECIPES, _recipe), **dict.fromkeys(_PAGES, _page)}
    if not suffix or path.is_dir():
        return _reproducer(workspace, path, job)
    if suffix not in writers:
        is_model = suffix in {each.suffix for each in Format}
        raise InputError(f"{path.name}: {'models are not converted; ' * is_model}choose {choices(workspace.state())}")
    check_writable(path)
    return writers[suffix](workspace, path, job)


def _model(workspace: Workspace, path: Path, job: Job) -> Written:
    remedy, edited, work = workspace.remedies.current, workspace.edits.graph, workspace.work(job)
    is_edited, details = edited is not workspace.graph, list[tuple[str, str]]()
    if remedy and is_edited:
        raise InputError("a hint's edit and changes to quantisers cannot be written together; u undoes the last change")
    if remedy:
        details = [each for each in _details(workspace.remedies.write_model(remedy, path, work)) if each[0] != "price"]
    elif is_edited and workspace.judge.runs_our_file:
        raise InputError(
            "the edit only imitates the runtime's fault, and would put it in the model; write a reproducer"
        )
    elif is_edited and not workspace.session.request.stream:
        content = edited_file(workspace.graph, edited, workspace.sample.values, work)
        with atomic_file(path) as file:
            file.write(content)
        details = [("edits", "They follow the reference, which helps only if the reference is right.")]
    elif is_edited:
        raise InputError("an edit of a stream cannot be written; open the model without --stream")
    else:
        raise InputError("the model has no change to write: a applies a hint, and N, I, F and X change quantisers")
    if (what_if := workspace.debugger.what_if).half_precision or what_if.replacements:
        details.append(("warning", "fp16 storage and replaced outputs are not in the file."))
    return _checked(workspace, Written(path, "", tuple(details)), job)


def _checked(workspace: Workspace, written: Written, job: Job) -> Written:
    """As calibration-diff would judge the file. It counts as no input, so that it can be written again."""
    request = replace(workspace.session.request, model=written.path, plugins=())
    try:
        with guarding_inputs():
            found = Session(request).diagnose(workspace.work(job, is_shown=False))
    except Cancelled:
        return replace(written, summary="Its check was interrupted.", verdict=Verdict.UNCHECKED)
    except Error as error:
        return replace(written, summary=f"It cannot be checked: {error}", verdict=Verdict.UNCHECKED)
    figures = " · ".join(each.alone for each in task_figures(found))
    details = (
        *[("results", figures)] * bool(figures),
        *written.details,
        *(("warning", each) for each in found.warnings),
    )
    return Written(written.path, f"{found.verdict.upper()}: {found.summary}.", details, found.verdict)


def _recipe(workspace: Workspace, path: Path, job: Job) -> Written:
    if not (remedy := workspace.remedies.current):
        raise InputError("a recipe needs changes to quantisers: N, F and X make them")
    remedy = workspace.remedies.write_recipe(remedy, path, workspace.work(job))
    return Written(path, f"With this recipe, {remedy.effect}.", tuple(_details(remedy)))


def _details(remedy: Remedy) -> list[tuple[str, str]]:
    own = (each for each in facts(remedy.repair) if each[0] != "hint")
    return [*(("warning", each) for each in remedy.warnings), *own]


def _page(workspace: Workspace, path: Path, job: Job) -> Written:
    from mslite_tool.reports.html.diagnosis import diagnosis_page  # its templates are slow to load
    from mslite_tool.reports.html.repair import repair_page

    diagnosis, model = workspace.file_diagnosis(job), workspace.graph.path or Path("model")
    session = workspace.session.behind(diagnosis)
    assert session.reference
    if remedy := workspace.remedies.current:
        write_text(path, repair_page(remedy.repair, model, Path(session.reference.title), remedy.warnings))
        return Written(path, "It is the page of the changes.")
    samples = session.samples if diagnosis.comparison.graph is session.graph else None
    write_text(path, diagnosis_page(diagnosis, samples, model, session.reference.title))
    return Written(path, "It is the page of the comparison, for the model as it is in its file.")


def _reproducer(workspace: Workspace, folder: Path, job: Job) -> Written:
    check_repro(folder, workspace.session)
    diagnosis = workspace.file_diagnosis(job)
    job.begin("Writing a reproducer")
    with diagnosis.comparison.work.as_part_of(workspace.work(job, is_shown=False)):
        contents = write_repro(workspace.session.behind(diagnosis), diagnosis, folder)
    return Written(folder, "It is a minimal test case of the fault.", tuple(contents.items()))
