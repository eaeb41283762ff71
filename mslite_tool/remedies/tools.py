"""The quantising tools that a recipe can be written for."""

from enum import StrEnum


class Tool(StrEnum):
    ONNXRUNTIME = "onnxruntime"
    TENSORFLOW = "tensorflow"
    AI_EDGE = "ai-edge-quantizer"
    MINDSPORE = "mindspore"
