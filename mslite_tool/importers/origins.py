"""Where in the user's PyTorch code a layer comes from, as far as its exporter has left that in the file."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from mslite_tool.graph import Origin

_SCOPES, _TRACE = "pkg.torch.onnx.name_scopes", "pkg.torch.onnx.stack_trace"
_NO_MODULE = "_empty_nn_module_stack_from_metadata_hook"  # for the nodes that its own passes add
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_FRAME = re.compile(r'File "([^"\n]+)", line (\d+)')
_IN_TORCH = re.compile(r"[/\\]torch[/\\]|^<")
_NUMBERED_NAME = re.compile(r".*\.([^.]*[^.\d][^.]*(?:\.\d+)*)$")  # the last word, and its indices
_CLASS_AND_NAME = re.compile(r"(?:[\w<>]+\.)+_*[^\W_]+_(\w+)")  # torch.nn.modules.conv.Conv2d_stem


def origin_in_metadata(metadata: Mapping[str, str]) -> Origin:
    """The dynamo exporter lists the full paths of the modules that were running, and then its own name of the op."""
    scopes = [single or double for single, double in _QUOTED.findall(metadata.get(_SCOPES, ""))]
    frames = [f"{file}:{line}" for file, line in _FRAME.findall(metadata.get(_TRACE, "")) if not _IN_TORCH.search(file)]
    return Origin(scopes[-2] if len(scopes) > 1 and scopes[-2] != _NO_MODULE else "", frames[-1] if frames else "")


def origin_in_names(layer: str, outputs: Sequence[str]) -> Origin:
    """TorchScript's exporter names the layer, and converters keep that name. litert-torch names its tensors."""
    if layer.startswith("/"):
        return Origin(_scripted_path(layer.split("/")[1:-1]))
    if not outputs or ";" not in outputs[0]:
        return Origin()
    calls = [_CLASS_AND_NAME.fullmatch(each) for each in outputs[0].partition(";")[0].split("/")[1:]]
    return Origin(".".join(each[1] for each in calls if each) if all(calls) else "")


def _scripted_path(scopes: Iterable[str]) -> str:
    """An item of a Sequential repeats its holder's name: `layer1/layer1.0/conv` is `layer1.0.conv`."""
    return ".".join(inner.removeprefix(f"{outer}.") for outer, inner in itertools.pairwise(["", *scopes]))


# What each exporter makes of the full paths of the modules that are running. Two of them drop the names of holders
# that are never called, such as a ModuleDict.
SPELLINGS: tuple[Callable[[Sequence[str]], str], ...] = (
    lambda stack: stack[-1],
    lambda stack: _scripted_path(_NUMBERED_NAME.sub(r"\1", each) for each in stack),
    lambda stack: ".".join(each.rpartition(".")[2] for each in stack),
)
