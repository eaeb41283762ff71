"""Why a model is slower or larger on its runtime than it need be, and what a change to the file gains.

suspects   patterns in a file that may cost time, each with its reason and its cure
cures      the cures, as edits of an ONNX file
trying     the edited files, timed beside the original
"""
