"""Guard an export in a test suite: `pytest examples/test_export.py`. Put your own module in place of `Net`."""

from pathlib import Path

import torch
from torch import nn

from mslite_tool.testing import assert_matches


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.Hardswish())
        self.head = nn.Linear(8, 10)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.head(self.features(image).mean((2, 3)))


def test_the_export_matches_the_module(tmp_path: Path) -> None:
    torch.manual_seed(0)
    net, samples = Net().eval(), [torch.rand(1, 3, 16, 16) for _ in range(4)]
    torch.onnx.export(net, (samples[0],), tmp_path / "net.onnx")
    assert_matches(tmp_path / "net.onnx", net, samples)
