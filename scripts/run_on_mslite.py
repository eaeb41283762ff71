"""Save the only output of a model on the real MindSpore Lite: run_on_mslite.py MODEL.ms INPUTS.npz OUTPUT.npy

Its wheel needs Python 3.7, so this file imports nothing of the project.
"""

import sys

import mindspore_lite
import numpy as np


def main(model_path: str, inputs_path: str, output_path: str) -> None:
    context = mindspore_lite.Context()
    context.target = ["cpu"]
    context.cpu.thread_num = 1  # with more, its int8 softmax gives other values in each run
    runtime, feeds = mindspore_lite.Model(), np.load(inputs_path)
    runtime.build_from_file(model_path, mindspore_lite.ModelType.MINDIR_LITE, context)
    inputs = runtime.get_inputs()
    for each in inputs:
        each.set_data_from_numpy(feeds[each.name])
    (output,) = runtime.predict(inputs)
    np.save(output_path, output.get_data_to_numpy())


if __name__ == "__main__":
    main(*sys.argv[1:])
