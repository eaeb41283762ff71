"""`mslite-tool inspect`."""

from mslite_tool.cli.options import (
    InputOption,
    JsonOption,
    ModelArgument,
    ModelOptions,
    PluginOption,
    ShapeOption,
    SignatureOption,
)


def inspect(
    model: ModelArgument,
    inputs: InputOption = None,
    shapes: ShapeOption = None,
    plugins: PluginOption = None,
    signature: SignatureOption = None,
    json: JsonOption = None,
) -> None:
    """List a model's inputs, outputs and layers, with shapes, parameters, MACs and memory."""
    from mslite_tool.cli.console import is_stdout, out, write_json
    from mslite_tool.cli.inspect_view import show_overview
    from mslite_tool.cli.opening import open_model
    from mslite_tool.quantisation.signs import quantisation_warnings
    from mslite_tool.runtime.overview import overview
    from mslite_tool.text import printable

    session = open_model(ModelOptions(model, inputs, shapes, plugins=plugins, signature=signature), quiet=True)
    report = overview(session.graph, session.sample.values, session.sample.guessed)
    warnings = list(quantisation_warnings(session.graph))
    if json:
        write_json(json, {"model": model, **vars(report), "warnings": warnings})
    if not is_stdout(json):
        show_overview(model, report)
        for text in warnings:
            out.print(f"warning: {printable(text)}", style="yellow")
