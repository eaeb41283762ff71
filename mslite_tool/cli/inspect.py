"""`mslite-tool inspect`."""

from dataclasses import replace

from typer import Exit

from mslite_tool.cli.options import (
    InputOption,
    JsonOption,
    ModelArgument,
    ModelOptions,
    PluginOption,
    ShapeOption,
    SignatureOption,
    TargetOption,
)


def inspect(
    model: ModelArgument,
    inputs: InputOption = None,
    shapes: ShapeOption = None,
    plugins: PluginOption = None,
    signature: SignatureOption = None,
    target: TargetOption = None,
    json: JsonOption = None,
) -> None:
    """List a model's inputs, outputs and layers, with shapes, parameters, MACs and memory; or check a target."""
    from mslite_tool.cli.console import is_stdout, note, out, progress_bar, write_json
    from mslite_tool.cli.opening import model_request, opened
    from mslite_tool.diagnosis import Settings
    from mslite_tool.profiling.slowness.suspects import likely_waste
    from mslite_tool.quantisation.signs import quantisation_warnings
    from mslite_tool.reports.overview import show_overview
    from mslite_tool.runtime.overview import overview
    from mslite_tool.text import printable

    request = model_request(ModelOptions(model, inputs, shapes, plugins=plugins, signature=signature))
    session = opened(replace(request, settings=Settings(target=target)))
    with progress_bar("working out the shapes"):
        report = overview(session.graph, session.sample.values, session.sample.guessed, likely_waste)
    warnings = list(quantisation_warnings(session.graph))
    fit = None
    if target:
        from mslite_tool.reports.target import show_fit, target_json
        from mslite_tool.runtime.work import Work
        from mslite_tool.targets import assess

        with progress_bar() as progress:
            fit = assess(target, session.graph, session.sample.values, Work(session.threads, progress=progress))
    if json:
        write_json(json, {"model": model, **vars(report), "warnings": warnings, "target": fit and target_json(fit)})
    if not is_stdout(json):
        if fit:
            show_fit(out, fit, session.graph)
        else:
            show_overview(out, model, report)
            if why := report.unsettled:
                note(f"shapes are as declared, since the default inputs do not run; give --shape or --input. {why}")
        for text in warnings:
            out.print(f"warning: {printable(text)}", style="yellow")
    if fit and not fit.is_sound:
        raise Exit(1)
