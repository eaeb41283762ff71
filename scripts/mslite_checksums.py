"""Run the tests' int8 layers on the real MindSpore Lite, and compare its checksums with the stored ones."""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

import numpy as np

from tests.ops.quantized.mslite_layers import LAYERS, Int8Layer

RUNNER = Path(__file__).with_name("run_on_mslite.py")


def checksum(layer: Int8Layer, python: str) -> int:
    with tempfile.TemporaryDirectory() as folder:
        model, inputs, output = (Path(folder, name) for name in ("model.ms", "inputs.npz", "output.npy"))
        np.savez(inputs, **layer.feeds)
        subprocess.run([python, RUNNER, layer.write(model), inputs, output], check=True)
        return zlib.crc32(np.load(output).tobytes())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="a Python 3.7 that has mindspore-lite 2.0.0")
    python, all_agree = parser.parse_args().python, True
    for name, layer in LAYERS.items():
        found = checksum(layer, python)
        all_agree &= found == layer.checksum
        print(f"0x{found:08X}  {'as stored' if found == layer.checksum else 'DIFFERS':9}  {name}")
    return 0 if all_agree else 1


if __name__ == "__main__":
    sys.exit(main())
