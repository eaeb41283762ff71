#!/bin/sh
# A runner for an Android device.
#
#     mslite-tool calibration-diff model.tflite --input x.npy \
#         --runner 'examples/run_over_adb.sh /data/local/tmp/run_model {model} {raw_inputs} {outputs}'
#
# The first argument is your program on the device. It is called as `PROGRAM MODEL INPUTS OUTPUTS`, reads
# INPUTS/input_0.bin and so on, and writes each of the model's outputs as OUTPUTS/output_0.bin and so on.
# With several devices, set ANDROID_SERIAL.
set -eu
program=$1 model=$2 inputs=$3 outputs=$4
there=/data/local/tmp/mslite-tool-$$
copy=$there/model/model.${model##*.}

trap 'adb shell rm -rf "$there"' EXIT
adb shell mkdir -p "$there/outputs"
adb push "${model%/*}" "$there/model"  # the folder holds the model and its external data, and nothing else
adb push "$inputs" "$there/inputs"
adb shell "$program" "$copy" "$there/inputs" "$there/outputs"
adb pull "$there/outputs/." "$outputs"
