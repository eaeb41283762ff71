"""What PyTorch's tracer loses or freezes, found op by op."""

import inspect

import pytest

import mslite_tool

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore")  # the tracer's own


class Net(torch.nn.Module):
    def __init__(self, middle):
        super().__init__()
        torch.manual_seed(0)
        self.a, self.b, self.middle = torch.nn.Linear(6, 6), torch.nn.Linear(6, 6), middle
        self.eval()

    def forward(self, x):
        return self.b(self.middle(self.a(x).tanh()).sin())


def compared(folder, middle, x, exported=None):
    example = torch.rand(1, 4, 6, generator=torch.Generator().manual_seed(1))
    options = {"input_names": ["x"], "dynamic_axes": {"x": {1: "length"}}, "dynamo": False}
    torch.onnx.export(Net(exported or middle), (example,), folder / "m.onnx", **options)
    return mslite_tool.compare(folder / "m.onnx", Net(middle), x, threads=1).to_dict()


def longer_branch(h):
    if h.shape[1] > 5:
        h = h.cumsum(1)  # here
    return h


def shorter_branch(h):
    if h.shape[1] <= 5:
        return h.flip(1)
    return h.cumsum(1)  # here


def branch_on_values(h):
    if h.abs().max() > 0.95:
        h = h / h.norm(dim=-1, keepdim=True)  # here
    return h


def frozen_length(h):
    return h * 3 / int(h.shape[1])  # here


def unrolled_loop(h):
    for _ in range(int(h.shape[1]) // 2):
        h = h + h.roll(1, 1) / 2  # here
    return h


def through_numpy(h):
    return h - torch.from_numpy(h.detach().numpy().mean(1))  # here


def through_data(h):
    h.data[..., :2].mul_(3)  # here
    return h


def line_of(function):
    lines, first = inspect.getsourcelines(function)
    return f"test_modules.py:{first + next(at for at, line in enumerate(lines) if '# here' in line)}"


@pytest.mark.parametrize(
    ("middle", "kind", "text"),
    [
        (longer_branch, "frozen", "keeps only the path of its example"),
        (shorter_branch, "frozen", "keeps only the path of its example"),
        (branch_on_values, "frozen", "keeps only the path of its example"),
        (unrolled_loop, "frozen", "keeps only the path of its example"),
        (frozen_length, "frozen", "the file has a constant"),
        (through_numpy, "frozen", "leaves PyTorch"),
        (through_data, "missing-step", "writes in place"),
    ],
)
def test_the_line_that_the_trace_got_wrong(middle, kind, text, tmp_path):
    report = compared(tmp_path, middle, 4 * torch.randn(1, 9, 6, generator=torch.Generator().manual_seed(2)))
    [hint] = [each for each in report["hints"] if each["kind"] not in ("pattern", "next-step")]
    assert (hint["kind"], text in hint["text"], line_of(middle) in hint["text"]) == (kind, True, True)
    assert report["culprits"][0]["source"].endswith(line_of(middle))


def test_a_long_span_becomes_one_op_and_its_line(tmp_path):
    def steps(h, function):
        for _ in range(10):
            h = (h * 1.5).sin() + h
        h = function(h)
        for _ in range(10):
            h = h.tanh() + h / 2
        return h

    def module(h):
        return steps(h, lambda x: x.sort(-1).values)  # here

    report = compared(tmp_path, module, torch.randn(1, 4, 6), lambda h: steps(h, lambda x: x.softmax(-1)))
    assert report["culprits"][0]["op"] == "Softmax" and report["culprits"][0]["located"]
    assert f"computes sort at {line_of(module)}" in report["hints"][0]["text"]
