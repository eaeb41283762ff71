import copy
import dataclasses
import json
import subprocess
import sys

import numpy as np
import onnx
import pytest

import mslite_tool
from mslite_tool import samples
from mslite_tool.importers import read_model
from mslite_tool.importers.origins import origin_in_names
from tests.importers.tflite import files as lite

torch = pytest.importorskip("torch")
nn = torch.nn
pytestmark = pytest.mark.filterwarnings("ignore")  # the exporters' own


class Block(nn.Module):
    """It works in place, uses its ReLU twice, and has a dropout that repeats a tensor."""

    def __init__(self):
        super().__init__()
        self.conv1, self.conv2 = (nn.Conv2d(6, 6, 3, padding=1) for _ in range(2))
        self.bn1, self.bn2 = nn.BatchNorm2d(6), nn.BatchNorm2d(6)
        self.relu, self.drop = nn.ReLU(inplace=True), nn.Dropout()

    def forward(self, x):
        y = self.drop(self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x))))))
        y += x
        return self.relu(y)


class Halves(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(6, 16)

    def forward(self, x):
        return self.linear(x).chunk(2, -1)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 6, 3), nn.Hardswish())
        self.stage = nn.Sequential(Block(), nn.Sequential(Block()))
        self.heads = nn.ModuleDict({"x": nn.ModuleList([nn.Linear(6, 6), nn.LayerNorm(6), nn.GELU()])})
        self.halves, self.fc = Halves(), nn.Linear(8, 5)

    def forward(self, x):
        x = self.stage(self.stem(x)).flatten(2).transpose(1, 2)
        for each in self.heads["x"]:
            x = each(x)
        a, b = self.halves(x)
        return self.fc((a * b.sigmoid()).mean(1)), a


@pytest.fixture(scope="module")
def net():
    torch.manual_seed(0)
    made = Net()
    with torch.no_grad():
        for _ in range(5):
            made(torch.randn(4, 3, 10, 12) * 2 + 1)
    return made.eval()


@pytest.fixture(scope="module")
def x():
    return torch.randn(1, 3, 10, 12, generator=torch.Generator().manual_seed(1))


@pytest.fixture(scope="module")
def exports(net, x, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    paths = {kind: folder / f"{kind}.onnx" for kind in ("dynamo", "script", "nameless")}
    for kind in "dynamo", "script":
        torch.onnx.export(net, (x,), paths[kind], dynamo=kind == "dynamo", verbose=False, external_data=False)
    model = onnx.load(paths["script"])
    for index, node in enumerate(model.graph.node):
        node.name = f"n{index}"
    onnx.save(model, paths["nameless"])
    return paths


def drifted(net, path, change):
    other = copy.deepcopy(net)
    with torch.no_grad():
        change(other.get_submodule(path))
    return other


@pytest.mark.parametrize("kind", ["dynamo", "script", "nameless"])
def test_a_true_export_passes_with_its_layers_checked(exports, net, x, kind):
    report = mslite_tool.compare(exports[kind], net, [x, 2 * x]).to_dict()
    assert (report["verdict"], report["warnings"], report["samples"]) == ("pass", [], 2)
    assert {f"stage.0.relu{call}.output" for call in ("", "#2")} <= {
        each["reference_name"] for each in report["tensors"]
    }


@pytest.mark.parametrize("kind", ["dynamo", "script", "nameless"])
@pytest.mark.parametrize(
    ("path", "change", "blamed"),
    [
        ("stem.0", lambda each: each.weight.mul_(1.05), "stem.0"),
        ("heads.x.1", lambda each: setattr(each, "eps", 0.1), "heads.x.1"),
        ("heads.x.2", lambda each: setattr(each, "approximate", "tanh"), "heads.x.2"),
        ("halves.linear", lambda each: each.weight.neg_(), "halves.linear"),
        ("fc", lambda each: each.bias.zero_(), "fc"),
        # The file has one layer for a convolution and its BatchNorm, so neither is blamed alone.
        ("stage.0.conv2", lambda each: each.weight.mul_(1.1), "stage.0"),
        ("stage.1.0.bn1", lambda each: each.running_mean.add_(0.3), "stage.1.0"),
    ],
)
def test_the_module_that_has_drifted_is_named(exports, net, x, kind, path, change, blamed):
    report = mslite_tool.compare(exports[kind], drifted(net, path, change), x)
    assert [each["module"] for each in report.to_dict()["culprits"]] == [blamed]
    assert blamed in report.summary


def test_the_culprit_has_the_users_own_line(exports, net, x):
    (culprit,) = mslite_tool.compare(exports["dynamo"], drifted(net, "fc", lambda m: m.bias.zero_()), x).to_dict()[
        "culprits"
    ]
    assert culprit["source"] == f"{__file__}:{Net.forward.__code__.co_firstlineno + 5}"


def test_a_module_in_training_is_told_so_and_left_as_it_was(exports, net, x):
    training = copy.deepcopy(net).train()
    training.stem.eval()
    training.register_buffer("calls", torch.zeros(()))
    training.register_forward_pre_hook(lambda module, _: module.calls.add_(torch.rand(())) is None or None)
    before, seed = copy.deepcopy(training.state_dict()), torch.get_rng_state()
    report = mslite_tool.compare(exports["script"], training, x).to_dict()
    assert report["verdict"] == "pass" and "training mode" in report["warnings"][0]
    assert training.stage[0].bn1.training and not training.stem[0].training
    assert all(torch.equal(before[key], value) for key, value in training.state_dict().items())
    assert torch.equal(seed, torch.get_rng_state())
    assert not any(each._forward_hooks for each in training.modules())


def test_a_module_that_fails_is_an_error_and_keeps_no_hook(exports, net, x):
    broken = drifted(net, "halves", lambda each: setattr(each, "linear", nn.Linear(7, 16)))
    with pytest.raises(mslite_tool.Error, match="Net fails on the model's inputs: RuntimeError"):
        mslite_tool.compare(exports["script"], broken, x)
    assert not any(each._forward_hooks or each._forward_pre_hooks for each in broken.modules())


def test_an_exported_program_is_a_reference(cli, exports, net, x, tmp_path):
    torch.export.save(
        torch.export.export(drifted(net, "heads.x.1", lambda m: m.bias.add_(1)), (x,)), tmp_path / "m.pt2"
    )
    np.save(tmp_path / "x.npy", x.numpy())
    done = cli("calibration-diff", exports["script"], tmp_path / "m.pt2", "-i", tmp_path / "x.npy", "--json", "-")
    assert [each["module"] for each in json.loads(done.out)["culprits"]] == ["heads.x.1"]
    (tmp_path / "m.pt2").write_bytes(b"no archive")
    assert "cannot read it as an exported program" in cli("calibration-diff", exports["script"], tmp_path / "m.pt2").err


def test_paths_select_layers(cli, exports):
    for kind in "dynamo", "script":
        chosen = json.loads(cli("calibration-diff", exports[kind], "reference", "--layer", "stem", "--json", "-").out)
        assert [each["op"] for each in chosen["tensors"]] == ["Conv", "HardSwish"]
    assert read_model(exports["script"]).layers[2].origin.module == "stage.0.conv1"


def test_a_channels_last_tflite_file_is_paired_by_its_tensors_names(tmp_path):
    torch.manual_seed(0)
    module = nn.Sequential(nn.Conv2d(3, 4, 1), nn.ReLU(), nn.Conv2d(4, 5, 1), nn.Sigmoid()).eval()
    image, root = np.random.default_rng(0).random((1, 6, 7, 3), np.float32), "torch.nn.modules.container.Sequential"

    def result(*calls):
        return lite.Tensor(np.float32, fields={"name": "".join(f"{root}/torch.nn.modules.{each};" for each in calls)})

    def conv(source, layer, target, activation):
        weights = [layer.weight.detach().permute(0, 2, 3, 1).numpy().copy(), layer.bias.detach().numpy()]
        settings = lite.options("Conv2D", strideW=1, strideH=1, fusedActivationFunction=activation)
        return lite.Op("CONV_2D", [source, *map(lite.constant, weights)], [target], settings)

    first, second = result("activation.ReLU_1", "conv.Conv2d_0"), result("conv.Conv2d_2")
    ops = [conv(lite.fed(image), module[0], first, lite.RELU), conv(first, module[2], second, lite.NONE)]
    ops.append(lite.Op("LOGISTIC", [second], [lite.Tensor(np.float32)]))
    (path := tmp_path / "m.tflite").write_bytes(lite.packed(lite.model(lite.Net(ops))))
    report = mslite_tool.compare(path, module, image).to_dict()
    assert report["verdict"] == "pass"
    assert [each["reference_name"] for each in report["tensors"]] == ["1.output", "2.output", "output_0"]
    wrong = mslite_tool.compare(path, drifted(module, "2", lambda each: each.bias.add_(0.5)), image).to_dict()
    assert [each["module"] for each in wrong["culprits"]] == ["2"]


@pytest.mark.parametrize(
    ("layer", "tensor", "module"),
    [
        ("/features/features.1/conv/conv.0/conv.0.0/Conv", "", "features.1.conv.0.0"),
        ("/encoder/layer.3/ffn/MatMul_1", "", "encoder.layer.3.ffn"),
        ("/Add", "", ""),
        ("ADD-3", "my_net.Net/my_net.Block_first_block/torch.nn.modules.linear.Linear_fc_1;4", "first_block.fc_1"),
        ("CONV_2D-0", "model/conv_1/Relu;model/conv_1/BiasAdd", ""),
    ],
)
def test_paths_are_read_from_names(layer, tensor, module):
    assert origin_in_names(layer, [tensor]).module == module


def test_torch_is_not_imported_for_other_references():
    code = "import sys, mslite_tool; mslite_tool.compare(sys.argv[1], 'reference'); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code, samples.ONNX.model]).returncode == 0


class Steps(nn.Module):
    def __init__(self, forward):
        super().__init__()
        torch.manual_seed(0)
        self.a, self.norm, self.b, self.steps = nn.Linear(6, 6), nn.LayerNorm(6), nn.Linear(6, 6), forward
        self.eval()

    def forward(self, x):
        return self.steps(self, x)


def exported_and_compared(tmp_path, exported, module, *inputs):
    inputs = inputs or (torch.randn(1, 4, 6, generator=torch.Generator().manual_seed(1)),)
    torch.onnx.export(exported, inputs, tmp_path / "m.onnx", dynamo=False)
    return mslite_tool.compare(tmp_path / "m.onnx", module, inputs).to_dict()


@pytest.mark.parametrize(
    ("forward", "module"),
    [
        (lambda m, x: m.b(m.norm(m.a(x))), "norm"),
        (lambda m, x: m.b(m.a(x) + x), None),
        (lambda m, x: m.b(1.3 * m.a(x)), None),
    ],
)
def test_a_step_that_the_file_lacks_is_not_blamed_on_its_neighbours(tmp_path, forward, module):
    report = exported_and_compared(tmp_path, Steps(lambda m, x: m.b(m.a(x))), Steps(forward))
    assert [(each["module"], each["located"]) for each in report["culprits"]] == [(module, False)]
    assert [each["kind"] for each in report["hints"]] == ["missing-step", "next-step"]


@pytest.mark.parametrize(
    ("forward", "verdict"),
    [
        (lambda m, x: (m.a(x).softmax(-1), m.b(x)), "fail"),
        (lambda m, x: m.a(x).transpose(1, 2), "fail"),
        (lambda m, x: (m.b(x), m.a(x)), "fail"),
        (lambda m, x: (m.a(x),), "pass"),
    ],
)
def test_an_output_is_held_to_one_of_the_modules_outputs(tmp_path, forward, verdict):
    report = exported_and_compared(tmp_path, Steps(lambda m, x: m.a(x)), Steps(forward))
    assert report["verdict"] == verdict


def test_a_transformer_with_padding_does_not_take_its_fast_path(tmp_path):
    class Encoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 1)

        def forward(self, x, padding):
            return self.encoder(x, src_key_padding_mask=padding)

    torch.manual_seed(0)
    module, inputs = Encoder().eval(), (torch.randn(1, 5, 8), torch.arange(5)[None] > 2)
    assert exported_and_compared(tmp_path, module, module, *inputs)["verdict"] == "pass"
    assert torch.backends.mha.get_fastpath_enabled()


class Shifted(nn.Module):
    """Its two inputs have one shape, so only the result shows which went where."""

    def __init__(self, pack=lambda y: y):
        super().__init__()
        torch.manual_seed(0)
        self.fc, self.pack = nn.Linear(6, 4), pack
        self.eval()

    def forward(self, input, Shift, gain=1):
        return self.pack(self.fc(input - gain * Shift))


class Passing(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, *args, **kwargs):
        return self.inner(*args, **kwargs)


PAIR = tuple(torch.randn(2, 3, 6, generator=torch.Generator().manual_seed(2)))


def shifted_file(folder, names=("input", "Shift"), order=-1):
    """The export of `Shifted`, by default with its inputs listed backwards; and their values."""
    torch.onnx.export(Shifted(), PAIR, path := folder / "m.onnx", dynamo=False, input_names=names, output_names=["y"])
    model = onnx.load(path)
    listed = [copy.copy(each) for each in model.graph.input if each.name in names][::order]
    gain = [onnx.numpy_helper.from_array(np.array(1), each.name) for each in model.graph.input if each not in listed]
    model.graph.ClearField("input")
    model.graph.input.extend(listed)
    model.graph.initializer.extend(gain)
    onnx.save(model, path)
    return path, dict(zip(names, PAIR, strict=True))


def by_keyword(module):
    return torch.export.export(module, PAIR[:1], {"gain": 1, "Shift": PAIR[1]})


def compiled_in_place(module):
    module.compile()
    return module


WRAPPERS = {
    "program": lambda module: torch.export.export(module, PAIR),
    "program with keywords": by_keyword,
    "a program's module": lambda module: by_keyword(module).module(),
    "unflattened": lambda module: torch.export.unflatten(by_keyword(module)),
    "compiled": torch.compile,
    "compiled in place": compiled_in_place,
    "parallel": nn.DataParallel,
    "compiled and parallel": lambda module: torch.compile(nn.DataParallel(module)),
    "traced": lambda module: torch.jit.trace(module, PAIR),
    "the user's own": Passing,
    "the user's own, compiled inside": lambda module: Passing(torch.compile(module)),
    "function": lambda module: lambda *a, **k: module(*map(torch.tensor, a), **{n: torch.tensor(k[n]) for n in k}),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize(("names", "order"), [(("input", "Shift"), -1), (("args_0", "Shift"), -1), (("a", "b"), 1)])
def test_a_wrapped_module_gets_its_inputs_by_name_or_else_in_order(tmp_path, wrapper, names, order):
    path, inputs = shifted_file(tmp_path, names, order)
    assert mslite_tool.compare(path, WRAPPERS[wrapper](Shifted()), inputs).to_dict()["verdict"] == "pass"


@pytest.mark.parametrize("wrapper", ["program with keywords", "compiled", "parallel"])
def test_pytorchs_wrappers_hide_no_module(tmp_path, wrapper):
    path, inputs = shifted_file(tmp_path)
    wrong = WRAPPERS[wrapper](drifted(Shifted(), "fc", lambda each: each.bias.add_(1)))
    report = mslite_tool.compare(path, wrong, inputs).to_dict()
    assert ([each["module"] for each in report["culprits"]], report["warnings"]) == (["fc"], [])


def test_a_hook_of_the_users_still_sees_the_inputs_in_order(tmp_path):
    module, seen = Shifted(), []
    module.register_forward_pre_hook(lambda _, positional: seen.append(positional))
    path, inputs = shifted_file(tmp_path)
    mslite_tool.compare(path, module, inputs)
    assert torch.equal(torch.stack(seen[0]), torch.stack(PAIR))


def test_a_program_that_takes_a_dict_gets_its_items(tmp_path):
    class Batched(Shifted):
        def forward(self, batch):
            return super().forward(batch["x"], batch["shift"])

    path, inputs = shifted_file(tmp_path, ("batch_x", "batch_shift"))
    program = torch.export.export(Batched(), (dict(zip(("x", "shift"), PAIR, strict=True)),))
    assert mslite_tool.compare(path, program, inputs).to_dict()["verdict"] == "pass"


@dataclasses.dataclass(slots=True)
class Result:
    other: torch.Tensor
    y: torch.Tensor
    absent: None = None


@pytest.mark.parametrize("wrapper", [lambda module: module, WRAPPERS["function"]])
def test_a_dataclass_with_slots_gives_its_fields(tmp_path, wrapper):
    path, inputs = shifted_file(tmp_path)
    for pack, verdict in (lambda y: Result(-y, y), "pass"), (lambda y: Result(y, -y), "fail"):
        assert mslite_tool.compare(path, wrapper(Shifted(pack)), inputs, map={"other": None}).verdict == verdict


@pytest.mark.parametrize("kind", ["mapping", "dataclass"])
def test_a_saved_program_needs_no_class_of_its_result(tmp_path, kind):
    """The mapping is registered as transformers does it. Neither class is known when the file is read."""

    class Output(dict): ...

    if kind == "dataclass":
        Output = dataclasses.make_dataclass("Output", ["other", "y"])
        torch.export.register_dataclass(Output, serialized_type_name="elsewhere.Fields")
    else:
        torch.utils._pytree.register_pytree_node(
            Output,
            lambda each: ([*each.values()], [*each]),
            lambda values, keys: Output(zip(keys, values, strict=True)),
            serialized_type_name="elsewhere.Output",
        )
    path, inputs = shifted_file(tmp_path)
    torch.export.save(by_keyword(Shifted(lambda y: Output(other=-y, y=y))), tmp_path / "m.pt2")
    torch.utils._pytree._deregister_pytree_node(Output)
    assert mslite_tool.compare(path, tmp_path / "m.pt2", inputs).summary.endswith("the reference's output 'other'")
    assert mslite_tool.compare(path, tmp_path / "m.pt2", inputs, map={"other": None}).verdict == "pass"


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr])
def test_a_sparse_buffer_is_used_and_put_back(tmp_path, layout):
    module = Shifted(lambda y: module.halves.mul_(2) @ y)
    module.register_buffer("halves", (torch.eye(3) / 2).to_sparse(layout=layout))
    path, inputs = shifted_file(tmp_path)
    assert mslite_tool.compare(path, module, inputs).to_dict()["verdict"] == "pass"
    assert torch.equal(module.halves.to_dense(), torch.eye(3) / 2)


def test_a_wrappers_hook_counts(tmp_path):
    path, inputs = shifted_file(tmp_path)
    wrapped = torch.nn.DataParallel(Shifted())
    wrapped.register_forward_hook(lambda module, given, result: 2 * result)
    assert mslite_tool.compare(path, wrapped, inputs).verdict == "fail"


def test_rows_that_an_embedding_shortens_are_put_back(tmp_path):
    module, ids = torch.nn.Embedding(9, 8, max_norm=0.1), torch.tensor([[1, 2, 3]])
    before = module.weight.detach().clone()
    torch.onnx.export(torch.nn.Embedding.from_pretrained(before), (ids,), tmp_path / "m.onnx", dynamo=False)
    assert mslite_tool.compare(tmp_path / "m.onnx", module, ids).verdict == "fail"
    assert torch.equal(module.weight, before)


def test_a_step_that_takes_other_values_is_not_called_missing(tmp_path):
    def ending_in(place):
        return Steps(lambda m, x: m.b(m.a(x).cumsum(1)[:, place].tanh()))

    report = exported_and_compared(tmp_path, ending_in(-1), ending_in(-2))
    assert report["verdict"] == "fail" and "missing-step" not in [each["kind"] for each in report["hints"]]
