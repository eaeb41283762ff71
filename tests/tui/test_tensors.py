import os

import ml_dtypes
import numpy as np
import onnx
import pytest

from mslite_tool import samples
from mslite_tool.graph import Format
from mslite_tool.importers.builder import GraphBuilder
from mslite_tool.reports.viewing.ramps import VALUE_RAMP
from mslite_tool.tensorio.guard import guarding_inputs
from tests.importers.tflite.files import Net, Op, Tensor, constant, fed, model, packed, schema
from tests.runtime.graphs import chain
from tests.tui.driver import LARGE, driving, of_files, of_graph
from tests.tui.models import model_of

pytestmark = pytest.mark.anyio

CUBE = np.arange(2 * 30 * 40, dtype=np.float32).reshape(1, 2, 30, 40)


@pytest.fixture
def cube():
    return of_graph(chain(("same", "mul", 1), shape=CUBE.shape), x=CUBE)


async def test_dump_and_statistics(cube):
    async with driving(cube) as ui:
        await ui.press("n")
        assert (
            "name: same_out, DataType: 43, Elements: 2400, Shape: [1 2 30 40 ], Data: 0.000000, 1.000000," in ui.words
        )
        for figure in ("min 0", "max 2399", "mean 1199.5", f"deviation {CUBE.std():.6g}", "zeros 1 (<0.1%)", "████"):
            assert figure in ui.words


async def test_the_grid_scrolls_slices_and_goes_to_an_index(cube):
    async with driving(cube) as ui:
        await ui.press("n", "3", "down", "right", "right")
        assert "at [0, 0, 1, 2] 42" in ui.words
        await ui.press("end", "right_square_bracket")
        assert "29 │ 2394 2395 2396 2397 2398 2399" in ui.words
        await ui.answer("colon", "0, :, ::-10, 3")
        assert "29 19 9 0 │ 1163 763 363 1 │ 2363 1963 1563" in ui.words
        await ui.answer("g", "0, 1, 19, 5")
        assert "[0, :, ::-10, 5] plane 5 of 0–39 at [0, 1, 19, 5] 1965" in ui.words
        await ui.click("1165")
        assert "at [0, 0, 29, 5] 1165" in ui.words
        await ui.answer("colon", "0, 7")
        assert ui.status == "Error: index 7 is outside axis 1, which has length 2"


async def test_the_heat_map_pages_through_channels_and_leads_to_the_grid(cube):
    async with driving(cube) as ui:
        await ui.press("n", "4", "z")
        cells = [segment.style for strip in ui.strips for segment in strip if "▄" in segment.text]
        assert (cells[0].bgcolor.name, cells[-1].color.name) == (VALUE_RAMP[0], VALUE_RAMP[-1])
        assert "━ 1199" in ui.text
        await ui.press("left_square_bracket")
        assert "[0, 1, :, :] plane 1 of 0–1" in ui.words
        assert "━ 2399" in ui.text
        await ui.click("▄")
        assert "at [0, 1, 0, 0] 1200" in ui.words


async def test_raw_and_real_values_are_shown_and_saved(tmp_path):
    session = of_files(samples.TFLITE.model, inputs=[samples.TFLITE.input])
    async with driving(session) as ui:
        await ui.press("n", "1")
        quant = ui.bench.subject.tensor.quant
        assert f"scale {quant.scale:.7g}, zero point {quant.zero_point}" in ui.words
        await ui.answer("S", str(tmp_path / "real.npy"))
        await ui.press("3", "x")
        await ui.answer("S", str(tmp_path / "raw.npy"))
        raw, real = np.load(tmp_path / "raw.npy"), np.load(tmp_path / "real.npy")
        assert f"at [0, 0, 0, 0] {raw.flat[0]} " in ui.words
    assert raw.dtype == np.int8
    np.testing.assert_allclose(real, (raw.astype(int) - quant.zero_point) * quant.scale, rtol=1e-6)
    np.testing.assert_allclose(real, np.load(samples.TFLITE.input), atol=quant.scale)


@pytest.fixture
def guarded():
    """As the command is."""
    with guarding_inputs():
        yield


async def test_saving_asks_before_it_overwrites_and_spares_the_inputs(guarded, alone, case, tmp_path):
    (target := tmp_path / "old.npy").write_text("precious")
    x = (case / "x.npy").stat()  # to read it would guard it
    async with driving(alone) as ui:
        await ui.press("n")
        await ui.answer("S", str(target))
        await ui.press("enter")
        assert target.stat().st_size == len("precious")
        for path in (target, case / "x.npy"):
            await ui.answer("S", str(path))
            await ui.press("down", "enter")
        assert ui.status.startswith("Error: ")
    assert np.load(target).shape == (1, 4, 8, 8)
    assert os.path.samestat((case / "x.npy").stat(), x)


async def test_every_pane_copes_with_every_kind_of_value():
    values = [np.array(1.5), np.zeros((0, 3)), np.array(["[b]x", "\x1b[2J"], object), np.array([[True, False]])]
    values += [np.array([1j]), np.array([2**63 - 1, 0]), [np.ones(2), np.full((2, 2), 7.0)], [], None]
    builder = GraphBuilder(Format.ONNX)
    names = [builder.tensor(f"v{index}") for index in range(len(values))]
    with builder.layer("first", "Identity", names, [output := builder.tensor("y")]):
        builder.bind([output], [names[0]])
    graph = builder.finish("odd", names, [output])
    async with driving(of_graph(graph, **dict(zip(names, values, strict=True)))) as ui:
        for name in names:
            for key in "o234":
                await ui.press(key)
                assert "error" not in ui.text.lower(), (name, key)
                assert "\x1b" not in ui.text
        await ui.press(*"oooooooo3", "right_square_bracket")
        assert "v6 list [2]" in ui.words
        assert "item 1 of 2, [:, :] at [0, 0] 7" in ui.words


async def test_a_tensor_quantised_by_blocks_shows_each_blocks_own_scale(tmp_path):
    nibbles = np.array([-8, 1, 2, 7, 4, -5, 6, 7]) & 15
    quantization = schema.QuantizationParametersT(detailsType=schema.QuantizationDetails.BlockwiseQuantization)
    quantization.details = schema.BlockwiseQuantizationT(scales=3, zeroPoints=-1, blockSize=2)
    stored = np.uint8(nibbles[::2] | nibbles[1::2] << 4)
    table = constant(stored, shape=[2, 4], type=schema.TensorType.INT4, quantization=quantization)
    lookup = Op("EMBEDDING_LOOKUP", [fed(np.int32([1])), table], [Tensor(np.float32)])
    scales = constant(np.float16([[0.5, 2], [0.25, 100]]))
    (tmp_path / "blocks.tflite").write_bytes(packed(model(Net([lookup], spare=[scales]))))
    async with driving(of_files(tmp_path / "blocks.tflite"), LARGE) as ui:
        await ui.press(*"oo2")
        assert "along axis 1 in blocks of 2" in ui.words
        assert "-4.000000, 0.500000, 4.000000, 14.000000, 1.000000, -1.250000," in ui.words
        assert "max 700 " in ui.words
        assert "clipped 3 (37.5%)" in ui.words  # on the ends of four bits
        for key in "34x9x9":
            await ui.press(key)
            assert "error:" not in ui.text.lower(), key
        assert "7 of 16 levels used" in ui.words


async def test_integers_of_four_bits_have_statistics(tmp_path):
    layers = [("real", "DequantizeLinear", ["w", "scales"], {"axis": 0, "block_size": 2})]
    layers += [("sum", "Add", ["x", "real.out"], {})]
    made = model_of(layers, [4], {"w": np.array([-8, 1, 2, 7], ml_dtypes.int4), "scales": np.float32([0.5, 2])})
    made.ir_version, made.opset_import[0].version = 10, 21
    onnx.save(made, tmp_path / "blocks.onnx")
    async with driving(of_files(tmp_path / "blocks.onnx"), LARGE) as ui:
        ui.bench.select(ui.bench.state.layers["real"], "w")
        await ui.press("2")
        assert "min -8 " in ui.words and "mean 0.5 " in ui.words
        await ui.press("9")
        assert "no scale of their own" in ui.words


@pytest.mark.filterwarnings("error::RuntimeWarning")
async def test_scores_that_are_not_finite_leave_the_others_their_bars():
    async with driving(
        of_graph(chain(("same", "mul", 1), shape=(4,)), x=np.float32([np.nan, np.inf, 1, 2])), LARGE
    ) as ui:
        await ui.press("c")
        first = ui.lines.index(ui.row("index"))
        nan, infinity, one, two = (row.partition("│")[0].count("━") for row in ui.lines[first + 1 : first + 5])
        assert nan == 0 < one < two == infinity
