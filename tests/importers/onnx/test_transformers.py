"""What ONNX Runtime's optimiser, quantisers and model builder write, against that runtime."""

from functools import partial

import ml_dtypes
import numpy as np
import pytest
from numpy import float16, float32, int8, int32, uint8

import mslite_tool
from mslite_tool.importers import read_model
from tests.importers.onnx.models import (
    assert_matches_onnxruntime,
    assert_same,
    ints,
    noise,
    on_onnxruntime,
    one_node,
    parse,
    saved,
)

BATCH, TOKENS, PAST, HEADS, SIZE = 2, 3, 2, 4, 16
WIDTH = HEADS * SIZE


@pytest.fixture
def check(tmp_path):
    def run(kind, *inputs, tolerance=1e-5, **rest):
        model, feeds = one_node(f"com.microsoft.{kind}", *inputs, opset=21, **rest)
        assert_matches_onnxruntime(tmp_path, model, feeds, tolerance=tolerance)

    return run


def masks(keys):
    rng = np.random.default_rng(keys)
    return {
        "none": None,
        "ends": int32([keys - 1, 1]),
        "ends and starts": int32([keys, keys - 1, 1, 0]),
        "by key": int32([[1] * (keys - 1) + [0], [0] + [1] * (keys - 1)]),
        "by query": int32(rng.random((BATCH, TOKENS, keys)) < 0.5) | int32(np.arange(keys) == 0),
    }


@pytest.mark.parametrize("mask", masks(3))
@pytest.mark.parametrize(("causal", "has_past"), [(0, False), (1, False), (1, True)])
def test_attention(check, mask, causal, has_past):
    past = noise(2, BATCH, HEADS, PAST, SIZE) if has_past else None
    keys = TOKENS + PAST * has_past
    inputs = noise(BATCH, TOKENS, 8), noise(8, 3 * WIDTH) / 3, noise(3 * WIDTH), masks(keys)[mask], past
    # A row with every key masked keeps only the digits that a float near -10000 has.
    tolerance = 2e-3 if causal and mask in ("ends and starts", "by key") else 1e-5
    check("Attention", *inputs, num_heads=HEADS, unidirectional=causal, outputs=1 + has_past, tolerance=tolerance)


def test_attention_with_its_own_sizes_scale_and_bias(check):
    inputs = noise(BATCH, TOKENS, 8), noise(8, 24), noise(24), masks(3)["by key"], None, noise(1, 2, TOKENS, TOKENS)
    check("Attention", *inputs, fed=4, num_heads=2, qkv_hidden_sizes=[6, 6, 12], scale=0.1, mask_filter_value=-2.0)


@pytest.mark.parametrize("columns", [(), (3 * WIDTH,)])
def test_quantized_attention(check, columns):
    weights = noise(8, 3 * WIDTH, dtype=int8) // 2  # so that ONNX Runtime's AVX2 product does not saturate
    scales = float32(0.02), (np.abs(noise(*columns)) + 1) / float32(300)
    inputs = noise(BATCH, TOKENS, 8, dtype=uint8), weights, noise(3 * WIDTH), *scales, masks(3)["ends"]
    check("QAttention", *inputs, uint8(120), np.zeros(columns, int8), num_heads=HEADS)


@pytest.mark.parametrize("mask", ["none", "ends", "by key", "by query"])
@pytest.mark.parametrize("has_past", [False, True])
def test_multi_head_attention(check, mask, has_past):
    keys = TOKENS + PAST * has_past
    qkv = (noise(BATCH, TOKENS, WIDTH, seed=seed) for seed in range(3))
    past = (noise(BATCH, HEADS, PAST, SIZE, seed=seed) for seed in range(2 * has_past))
    inputs = *qkv, noise(3 * WIDTH), masks(keys)[mask], noise(BATCH, 1, TOKENS, keys), *past
    check("MultiHeadAttention", *inputs, fed=5, num_heads=HEADS, unidirectional=has_past, outputs=1 + 2 * has_past)


@pytest.mark.parametrize("shapes", [[(5, WIDTH), (5, 2 * WIDTH)], [(HEADS, 5, SIZE)] * 2])
@pytest.mark.parametrize("causal", [0, 1])
def test_cross_attention(check, shapes, causal):
    k, v = (noise(BATCH, *shape, seed=seed) for seed, shape in enumerate(shapes))
    bias = noise(2 * WIDTH + v[0].size // 5)
    attributes = {"num_heads": HEADS, "scale": 0.3, "unidirectional": causal}
    check("MultiHeadAttention", noise(BATCH, TOKENS, WIDTH), k, v, bias, fed=3, **attributes)


@pytest.mark.parametrize("attribute", ["do_rotary", "of_a_later_release"])
def test_attention_of_an_unknown_form_opens_but_cannot_run(tmp_path, attribute):
    model, _ = one_node("com.microsoft.Attention", noise(1, 3, 8), noise(8, 24), num_heads=2, **{attribute: 1})
    assert attribute in read_model(saved(model, tmp_path)).layers[0].unsupported


def tables(columns):
    angles = noise(12, columns)
    return np.cos(angles), np.sin(angles)


STEPS = {  # the tokens, each sequence's length with them, and the length of the cache
    "prompt": (3, [3, 3], 0),
    "next token": (1, [6, 4], 5),
    "next chunk": (3, [7], 4),
    "shared buffer": (1, [3, 5], 9),
}
VARIANTS = {
    "plain": ({}, {}),
    "rotary": ({"do_rotary": 1}, dict(enumerate(tables(SIZE // 2), 7))),
    "interleaved": ({"do_rotary": 1, "rotary_interleaved": 1}, dict(enumerate(tables(SIZE // 2), 7))),
    "window": ({"local_window_size": 2, "scale": 0.5}, {}),
    "softcap": ({"softcap": 0.7, "smooth_softmax": 1}, {}),
    "negative softcap": ({"softcap": -1.0}, {}),
    "sink": ({}, {11: noise(HEADS)}),
}


def grouped(step, packed=False, dtype=float32):
    tokens, lengths, held = STEPS[step]
    q, k, v = (noise(len(lengths), tokens, n * SIZE, seed=seed, dtype=dtype) for seed, n in enumerate([HEADS, 2, 2]))
    past = (noise(len(lengths), 2, held, SIZE, seed=seed, dtype=dtype) for seed in range(2))
    qkv = (np.concatenate([q, k, v], 2), None, None) if packed else (q, k, v)
    return dict(enumerate([*qkv, *past, int32(lengths) - 1, int32(max(lengths))]))


def check_grouped(check, inputs, **attributes):
    listed = map(inputs.get, range(max(inputs) + 1))
    check("GroupQueryAttention", *listed, fed=7, outputs=3, num_heads=HEADS, kv_num_heads=2, **attributes)


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("variant", VARIANTS)
def test_group_query_attention(check, step, variant):
    attributes, further = VARIANTS[variant]
    check_grouped(check, grouped(step, packed=variant == "rotary") | further, **attributes)


def test_group_query_attention_with_positions_and_a_bias(check):
    further = {**VARIANTS["rotary"][1], 9: ints([8], [2]), 10: noise(2, HEADS, 1, 6)}
    check_grouped(check, grouped("next token") | further, do_rotary=1)


@pytest.mark.parametrize("smooth", [-1, 0, 1])
def test_smooth_softmax_is_on_only_at_1(check, smooth):
    check_grouped(check, grouped("prompt") | {5: int32([2, 0])}, smooth_softmax=smooth, local_window_size=1)


def test_group_query_attention_that_is_not_causal(check):
    check_grouped(check, grouped("next chunk"), causal=0)


@pytest.mark.parametrize("form", [{"v_quant_type": "PER_TENSOR"}, {"kv_cache_bit_width": 8}, {"qk_output": 1}])
def test_group_query_attention_ignores_no_attribute(tmp_path, form):
    inputs = grouped("prompt").values()
    model, _ = one_node("com.microsoft.GroupQueryAttention", *inputs, num_heads=HEADS, kv_num_heads=2, **form)
    assert "not implemented" in read_model(saved(model, tmp_path)).layers[0].unsupported


def test_group_query_attention_in_half_precision(check):
    check_grouped(partial(check, tolerance=2e-3), grouped("next token", dtype=float16))


@pytest.mark.parametrize("window", [-1, 0, 1, 2])
@pytest.mark.parametrize("softcap", [0.0, 5.0])
def test_a_prompt_that_is_padded_on_the_right(check, window, softcap):
    check_grouped(check, grouped("prompt") | {5: int32([2, 0])}, local_window_size=window, softcap=softcap)


def test_a_prompt_counts_on_from_its_first_position(check):
    check_grouped(check, grouped("prompt") | VARIANTS["rotary"][1] | {9: ints([5, 9, 2], [7, 1, 3])}, do_rotary=1)


@pytest.mark.parametrize("shape", [(BATCH, TOKENS, WIDTH), (BATCH, HEADS, TOKENS, SIZE)])
@pytest.mark.parametrize("positions", [ints(4), ints([3, 1, 7], [0, 11, 2])])
@pytest.mark.parametrize(("interleaved", "turned"), [(0, 0), (1, 0), (0, 4), (1, 4)])
def test_rotary_embedding(check, shape, positions, interleaved, turned):
    attributes = {"interleaved": interleaved, "rotary_embedding_dim": turned, "num_heads": HEADS if turned else 0}
    check("RotaryEmbedding", noise(*shape), positions, *tables((turned or SIZE) // 2), fed=2, scale=2.0, **attributes)


def test_rotary_embedding_of_fewer_features_than_its_tables_have(check):
    check("RotaryEmbedding", noise(1, 3, WIDTH), ints(4), *tables(SIZE // 2), rotary_embedding_dim=4, num_heads=HEADS)


@pytest.mark.parametrize("full", [False, True])
def test_embed_layer_normalization(check, full):
    words, segments, mask = int32([[4, 0, 8], [1, 1, 5]]), int32([[0, 0, 1], [0, 1, 1]]), int32([[1, 1, 1], [1, 0, 0]])
    word, position, segment, gain, shift = (noise(*shape, 8) for shape in [(9,), (5,), (2,), (), (1,)])
    inputs = [words, segments, word, position, segment, gain, shift[0], mask, int32([[2, 4, 0]])]
    inputs = inputs if full else [words, None, word, position, None, gain, shift[0]]
    check("EmbedLayerNormalization", *inputs, outputs=2 + full, epsilon=0.01)


def test_quantized_embed_layer_normalization(check):
    ids = int32([[4, 0, 8]]), int32([[0, 0, 1]])
    stored = (noise(*shape, dtype=uint8, seed=seed) for seed, shape in enumerate([(9, 8), (5, 8), (2, 8), (8,), (8,)]))
    parameters = *float32([0.1, 0.2, 0.05, 0.01, 0.02]), *uint8([120, 3, 130, 0, 99])
    check("QEmbedLayerNormalization", *ids, *stored, int32([[1, 1, 0]]), *parameters, outputs=2, epsilon=0.01)


@pytest.mark.parametrize("kind", ["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"])
def test_normalization_of_a_sum(check, kind):
    vectors = (noise(8, seed=seed) for seed in range(2 if "Simplified" in kind else 3))
    check(kind, noise(2, 3, 8), noise(1, 3, 8), *vectors, fed=2, outputs=4, epsilon=0.01)


@pytest.mark.parametrize("axis", [-1, -2, 1])
def test_simplified_layer_normalization(tmp_path, axis):
    x = noise(2, 3, 8)
    model, feeds = one_node("SimplifiedLayerNormalization", x, noise(*x.shape[axis:]), axis=axis, outputs=2)
    assert_matches_onnxruntime(tmp_path, model, feeds)


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [("Relu", []), ("Tanh", []), ("LeakyRelu", [0.3]), ("Clip", [-0.5, 2.0]), ("HardSigmoid", [0.1, 0.4])],
)
def test_fused_conv(check, activation, parameters):
    attributes = {"activation": activation} | ({"activation_params": parameters} if parameters else {})
    check("FusedConv", noise(1, 2, 5, 5), noise(4, 2, 3, 3), noise(4), noise(1, 4, 5, 5), pads=[1] * 4, **attributes)


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [("Sigmoid", {}), ("LeakyRelu", {"alpha": 0.3}), ("Selu", {"alpha": 1.5, "gamma": 0.5}), ("Softsign", {})],
)
def test_fused_gemm(check, activation, parameters):
    attributes = {f"activation_{key}": value for key, value in parameters.items()}
    check("FusedGemm", noise(3, 5), noise(4, 5), noise(4), transB=1, alpha=0.5, activation=activation, **attributes)


@pytest.mark.parametrize(
    ("a", "b", "flags"),
    [
        ((5, 2, 3, 4), (2, 3, 4, 6), "transBatchA"),
        ((2, 5, 4), (6, 2, 4), "transBatchB transB"),
        ((4, 2, 5), (4, 2, 6), "transBatchA transBatchB transA"),
    ],
)
def test_fused_matmul_whose_batch_lies_inside(check, a, b, flags):
    check("FusedMatMul", noise(*a), noise(*b), fed=2, alpha=0.5, **dict.fromkeys(flags.split(), 1))


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize(("along", "across"), [(0, 1), (1, 0), (1, 1)])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_gather_from_blocks_of_4_bit_types(tmp_path, dtype, along, across, has_zeros):
    blocks = [(2, 24), (20, 2)][across]
    table, zeros = ((noise(*shape, dtype=int8) >> 4).astype(dtype) for shape in ((20, 24), blocks))
    attributes = f"block_size = 16, gather_axis = {along}, quantize_axis = {across}"
    node = f"y = com.microsoft.GatherBlockQuantized <{attributes}> (table, i, scales{', zeros' * has_zeros})"
    model = parse(f"g (int64[2, 2] i) => (y) {{ {node} }}", 21, table=table, scales=noise(*blocks), zeros=zeros)
    assert_matches_onnxruntime(tmp_path, model, {"i": ints([3, -1], [17, 0])})


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_gather_from_packed_blocks(tmp_path, bits, has_zeros):
    weights = {"table": noise(5, 6 * bits, dtype=uint8), "zeros": noise(5, -(-3 * bits // 8), dtype=uint8)}
    node = (
        f"y = com.microsoft.GatherBlockQuantized <block_size = 16, bits = {bits}> (table, i, s{', zeros' * has_zeros})"
    )
    model = parse(f"g (int64[1, 2] i) => (y) {{ {node} }}", 21, s=noise(5, 3), **weights)
    assert_matches_onnxruntime(tmp_path, model, {"i": ints([3, 1])})


def test_gather_from_the_reshaped_weights_of_a_product(tmp_path):
    nodes = "table = Reshape(w, shape) y = com.microsoft.GatherBlockQuantized <block_size = 16> (table, i, s)"
    weights = {"w": noise(5, 3, 8, dtype=uint8), "shape": ints(5, 24), "s": noise(5, 3)}
    model = parse(f"g (int64[1, 2] i) => (y) <uint8[5, 24] table> {{ {nodes} }}", 21, **weights)
    assert_matches_onnxruntime(tmp_path, model, {"i": ints([3, 1])})


# Not packed zero points with reordered blocks: ONNX Runtime then ignores them.
@pytest.mark.parametrize("zeros", [None, noise(6, 2) + 8])
@pytest.mark.parametrize("groups", [None, int32(np.arange(32) % 2)])
def test_matmul_n_bits_with_float_zero_points_and_reordered_blocks(check, zeros, groups):
    inputs = noise(3, 32), noise(6, 2, 8, dtype=uint8), noise(6, 2), zeros, groups, noise(6)
    check("MatMulNBits", *inputs, K=32, N=6, block_size=16)


@pytest.mark.parametrize("domain", ["", "com.microsoft."])
@pytest.mark.parametrize("zero", [np.array(-2, ml_dtypes.int4), np.array(9, ml_dtypes.uint4)])
def test_activations_of_4_bits(tmp_path, domain, zero):
    nodes = f"q = {domain}QuantizeLinear(x, s, z) y = {domain}DequantizeLinear(q, s, z)"
    model = parse(f"g (float[5, 8] x) => (y) {{ {nodes} }}", 21, s=float32(0.2)[...], z=zero)
    assert_matches_onnxruntime(tmp_path, model, {"x": noise(5, 8)})


@pytest.mark.parametrize("labels", [{"classlabels_int64s": [7, 3]}, {"classlabels_strings": ["cat", "dog"]}])
def test_zip_map(tmp_path, cli, labels):
    model, feeds = one_node("ai.onnx.ml.ZipMap", noise(3, 2), **labels)
    path = saved(model, tmp_path)
    assert mslite_tool.load(path).run(feeds) == on_onnxruntime(path, feeds)
    assert [cli(command, path).code for command in ("run", "inspect")] == [0, 0]


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("given", [[float32([1, 1, 2, 2])], [None, ints(0, 3, 8, 8)]])
def test_resize_of_an_empty_batch(tmp_path, mode, given):
    model, feeds = one_node("Resize", noise(0, 3, 4, 4), None, *given, mode=mode)
    assert_matches_onnxruntime(tmp_path, model, feeds)


def test_a_model_that_we_cannot_run_is_told_to_use_its_own_runtime(tmp_path, cli):
    """The advice is followed, with the model's source as the judge."""
    weights = {"shape": ints(2, 3)}
    source = saved(parse("g (float[3] x) => (y) { b = Expand(x, shape) y = Relu(b) }", **weights), tmp_path)
    source = source.rename(tmp_path / "source.onnx")
    nodes = "a = com.microsoft.ExpandDims(x, zero) b = Expand(a, shape) y = Relu(b)"
    model = saved(parse(f"g (float[3] x) => (y) {{ {nodes} }}", zero=int32(0)[...], **weights), tmp_path)
    np.save(tmp_path / "x.npy", x := noise(3))
    names = {"INPUTS": tmp_path / "x.npy", "SOURCE": source, "dump.npz": tmp_path / "dump.npz"}
    advice = [line.split()[1:] for line in cli("run", model).err.splitlines() if line.startswith("  mslite-tool")]
    assert [cli(*(names.get(word, word) for word in line)).code for line in advice] == [0, 0]
    assert_same(np.load(tmp_path / "dump.npz")["y"], np.maximum([x, x], 0))


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize(("scales", "block"), [((), 0), ((6,), 0), ((2, 6), 16)])
def test_weights_of_4_bits_in_qdq_form_are_labelled(tmp_path, dtype, scales, block):
    q, zero = ((noise(*shape, dtype=int8) >> 4).astype(dtype) for shape in ((20, 6), scales))
    nodes = f"w = DequantizeLinear <axis = {int(not block)}, block_size = {block}> (q, s, z) y = MatMul(x, w)"
    weights = {"q": q, "s": np.asarray(np.abs(noise(*scales))), "z": np.asarray(zero)}
    model = parse(f"g (float[3, 20] x) => (y) {{ {nodes} }}", 21, **weights)
    assert_matches_onnxruntime(tmp_path, model, {"x": noise(3, 20)})
    quants = [each.quant for each in read_model(saved(model, tmp_path)).tensors.values() if each.quant]
    assert [(quant.bits, quant.block) for quant in quants] == [(4, block)]
