"""The options that commands share."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from mslite_tool.tensorio.resizing import Filter, Framing

MOST_THREADS = 256


class FloatType(StrEnum):
    FP32 = "fp32"
    FP16 = "fp16"


def number(kind: type[float], low: float, high: float = math.inf) -> Callable[[str], float]:
    """An option's parser. Typer's own ranges let NaN and infinity through."""

    def parse(text: str) -> float:
        with suppress(ValueError):
            if low <= (value := kind(text)) <= high and value < math.inf:
                return value
        bounds = f"from {low:g} to {high:g}" if high < math.inf else f"of at least {low:g}"
        raise BadParameter(f"should be a {'whole ' * (kind is int)}number {bounds}, not {text!r}")

    return parse


def share(text: str) -> float:
    """A percentage as a fraction. Without a percent sign, a number under 1 might be either."""
    value = number(float, 0, 100)(text.strip().removesuffix("%"))
    if 0 < value <= 1 and not text.strip().endswith("%"):
        raise BadParameter(f"{text} could be {value:g}% or {100 * value:g}%: write it with a percent sign")
    return value / 100


ModelArgument = Annotated[Path, Argument(metavar="MODEL", help="An ONNX, TFLite or MindSpore Lite file.")]
InputOption = Annotated[
    list[str] | None,
    Option(
        "--input",
        "-i",
        metavar="[NAME=]FILE",
        help="Input values: .npy, .npz, raw .bin, .pb, text, a picture or a folder. Repeatable. Random if absent.",
    ),
]
ShapeOption = Annotated[
    list[str] | None, Option("--shape", metavar="[NAME=]1,3,224,224", help="The shape of a dynamic input. Repeatable.")
]
PluginOption = Annotated[
    list[Path] | None, Option("--plugin", metavar="FILE", help="A Python file that defines custom ops. Repeatable.")
]
SignatureOption = Annotated[
    str | None, Option("--signature", metavar="NAME", help="The signature of a TFLite file that has several.")
]
TargetOption = Annotated[
    str | None,
    Option(
        "--target",
        metavar="NAME",
        help="Where the model will ship: onnxruntime, litert, openvino, mnn, ncnn, tflite-micro, ethos-u55 and other "
        "Ethos-U NPUs, or mindspore-lite.",
    ),
]
ThreadsOption = Annotated[
    int | None,
    Option(
        "--threads",
        metavar="N",
        parser=number(int, 1, MOST_THREADS),
        help="Threads to use: by default the cores, up to 4.",
    ),
]
JsonOption = Annotated[Path | None, Option("--json", metavar="FILE|-", help="Write the report as JSON; - is stdout.")]


@dataclass(frozen=True)
class ModelOptions:
    """A model, what to feed it and how to run it. A command takes all of these as one parameter."""

    model: ModelArgument
    inputs: InputOption = None
    shapes: ShapeOption = None
    seed: Annotated[int, Option(metavar="N", parser=number(int, 0), help="Seed of the random inputs.")] = 0
    mean: Annotated[str | None, Option(metavar="M[,M,M]", help="Subtract this from a picture's pixels.")] = None
    std: Annotated[str | None, Option(metavar="S[,S,S]", help="Then divide them by this.")] = None
    bgr: Annotated[bool, Option("--bgr", help="Feed pictures as BGR, not RGB.")] = False
    resize: Annotated[
        Framing, Option(metavar="|".join(Framing), help="How a picture is fitted to the model's size.")
    ] = Framing.STRETCH
    filter: Annotated[
        Filter, Option(metavar="NAME", help=f"The filter that resizes pictures: {', '.join(Filter)}.")
    ] = Filter.BILINEAR
    preprocess: Annotated[
        str | None, Option(metavar="FILE.py:NAME", help="Your function that loads an --input path as a sample.")
    ] = None
    tokenizer: Annotated[
        Path | None, Option(metavar="FILE", help="A tokenizer.json: --input is then text, with a prompt on each line.")
    ] = None
    threads: ThreadsOption = None
    precision: Annotated[
        FloatType, Option(metavar="fp32|fp16", help="fp16 rounds weights and layer outputs to float16.")
    ] = FloatType.FP32
    plugins: PluginOption = None
    signature: SignatureOption = None
