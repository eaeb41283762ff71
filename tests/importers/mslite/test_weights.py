"""Weights in half precision, quantised, compressed or kept in another file."""

import struct

import numpy as np
import pytest

import mslite_tool
from mslite_tool.errors import ModelError
from mslite_tool.importers import read_model
from sample_models.scripts.ms_writer import MsWriter, quant_params
from tests.importers.mslite.single_layers import ints, normal

SHAPE = (5, 12)
SCALES, ZEROS = np.float32([0.5, 0.1, 2, 0.03, 1]), np.array([0, 1, -2, 1, 0])


def steps(width):
    """Few distinct values, which include both ends of the range."""
    top = 1 << width - 1
    return np.random.default_rng(width).choice([-top, -1, 0, 0, 0, top - 1], SHAPE)


def real(raw):
    return (raw - ZEROS[:, None]) * SCALES[:, None]


def lookup(path, dtype, dims=SHAPE, **fields):
    """A model that gathers rows of one stored tensor."""
    writer = MsWriter()
    table, rows = writer.tensor(dtype, dims, name="table", **fields), writer.input("rows", [SHAPE[0]], np.int32)
    writer.node("Gather", table, rows, ints([0]), name="y", quant_type="QUANT_WEIGHT")
    return writer.save(path / "model.ms")


def decoded(path, dtype, **fields):
    y = mslite_tool.load(lookup(path, dtype, **fields)).run({"rows": np.arange(SHAPE[0])})["y"]
    assert y.dtype == np.float32
    return y


def quantised(width, data, compression):
    params = quant_params(SCALES, ZEROS, numBits=width)
    return {
        "dtype": np.int8 if width <= 8 else np.int16,
        "data": data,
        "compression": compression,
        "quantParams": params,
    }


def digits(values, width):
    return "".join(format(value, f"0{width}b") for value in np.ravel(values))


def packed(bits):
    return np.packbits([int(bit) for bit in bits]).tobytes()


def with_palette(values, width):
    palette, indices = np.unique(values, return_inverse=True)
    index_width = int(np.ceil(np.log2(len(palette))))
    head = digits(len(palette) % 2**width, width) + digits(palette + 2 ** (width - 1), width)
    return head + (digits(indices, index_width) if index_width else "")


def bit_packed(raw, width):
    number = sum(int(value) + 2 ** (width - 1) << i * width for i, value in enumerate(raw.ravel()))
    return number.to_bytes(-(-raw.size * width // 8), "little")


def indexed(raw, width):
    return packed(with_palette(raw, width))


def sparse(raw, width):
    places = np.flatnonzero(raw != ZEROS[:, None])
    gaps = np.diff(places, prepend=-1) - 1
    return packed(digits(6, 8) + digits(len(places), 32) + with_palette(raw.ravel()[places], width) + digits(gaps, 6))


def finite_state(values, log=6):
    """A tANS encoder: it finds the state from which the decoder would step to the previous one."""
    symbols, ids, frequencies = np.unique(values.ravel(), return_inverse=True, return_counts=True)
    size = 2**log
    frequencies[frequencies.argmax()] += size - frequencies.sum()
    dealt = np.repeat(np.arange(len(symbols)), frequencies)
    slots = dict(sorted((i * (size // 2 + size // 8 + 3) % size, symbol) for i, symbol in enumerate(dealt)))
    owned = [[slot for slot, owner in slots.items() if owner == symbol] for symbol in range(len(symbols))]
    state, bits = owned[ids[0]][0], ""
    for symbol in ids[1:]:
        x, low = state + size, ""
        while x >= 2 * frequencies[symbol]:
            x, low = x // 2, str(x % 2) + low
        state, bits = owned[symbol][x - frequencies[symbol]], bits + low
    bits += digits(state, log)
    words = [int(bits[i : i + 64].ljust(64, "0"), 2) for i in range(0, len(bits), 64)]
    padding = bytes(4 * (len(symbols) % 2))
    sections = frequencies.astype("<u4").tobytes(), symbols.tobytes(), np.array(words, "<u8").tobytes()
    return struct.pack("<HHI", len(symbols), log, len(words)) + padding.join(sections) + bytes([len(bits) % 64 or 64])


def huffman(raw):
    codes = {0: "0", -1: "10", -128: "110", 127: "1110", 128: "1111"}
    table = f"{' '.join(map(str, codes))} #{' '.join(codes.values())} #"
    return table.encode() + packed("".join(codes[value] for value in [*raw.ravel(), 128]))


@pytest.mark.parametrize("width", [1, 2, 5, 7, 9, 12, 15])
@pytest.mark.parametrize(
    ("compression", "encode"), [("BITPACKING", bit_packed), ("INDEXING", indexed), ("SPARSE", sparse)]
)
def test_narrow_weights(tmp_path, width, compression, encode):
    raw = steps(width)
    got = decoded(tmp_path, **quantised(width, encode(raw, width), compression))
    np.testing.assert_allclose(got, real(raw), rtol=1e-6)


def test_the_width_alone_means_bit_packing(tmp_path):
    got = decoded(tmp_path, **quantised(3, bit_packed(steps(3), 3), "NONE"))
    np.testing.assert_allclose(got, real(steps(3)), rtol=1e-6)


@pytest.mark.parametrize("values", [steps(4) / 8, steps(1) + 3.0, np.full(SHAPE, 2.5)])
def test_finite_state_floats(tmp_path, values):
    got = decoded(tmp_path, np.float32, data=finite_state(values.astype(np.float32)), compression="FSE")
    np.testing.assert_array_equal(got, values)


@pytest.mark.parametrize(("width", "moved"), [(4, 0), (6, 0.003)])
def test_mixed_bits_are_known_as_quantised(tmp_path, width, moved):
    values = np.float32(steps(width) * 0.0625 + moved)
    path = lookup(tmp_path, np.float32, data=finite_state(values), compression="FSE")
    assert read_model(path).tensors["table"].quant.scales[0] == pytest.approx(0.0625)
    np.testing.assert_allclose(mslite_tool.load(path).run({"rows": np.arange(SHAPE[0])})["y"], values, atol=1e-6)


def test_finite_state_integers(tmp_path):
    got = decoded(tmp_path, **quantised(8, finite_state(steps(8).astype(np.int32)), "FSE_INT"))
    np.testing.assert_allclose(got, real(steps(8)), rtol=1e-6)


def test_huffman(tmp_path):
    got = decoded(tmp_path, **quantised(8, huffman(steps(8)), "NONE"), enableHuffmanCode=True)
    np.testing.assert_allclose(got, real(steps(8)), rtol=1e-6)


def test_clusters(tmp_path):
    clusters = normal(256)
    got = decoded(tmp_path, np.int8, data=steps(8).astype(np.int8).tobytes(), quantClusters=clusters)
    np.testing.assert_array_equal(got, clusters[steps(8) + 128])


def test_corrections_apply_per_channel_only(tmp_path):
    raw, variance, mean = steps(8), np.array([2, 0.5, 11, -1, 1]), np.array([0, 1, 2, 3, 4.5])
    data = raw.astype(np.int8).tobytes()
    got = decoded(
        tmp_path, np.int8, data=data, quantParams=quant_params(SCALES, ZEROS, varCorr=variance, meanCorr=mean)
    )
    np.testing.assert_allclose(got, real(raw) * np.array([[2, 0.5, 1, 1, 1]]).T + mean[:, None], rtol=1e-6)
    got = decoded(tmp_path, np.int8, data=data, quantParams=quant_params(0.5, 3, varCorr=2.0, meanCorr=1.0))
    np.testing.assert_array_equal(got, (raw - 3) / 2)


@pytest.mark.parametrize("transpose_b", [False, True])
def test_a_square_matrix_is_quantised_by_output(tmp_path, transpose_b):
    raw, x, writer = steps(8)[:, :5].astype(np.int8), normal(2, 5), MsWriter()
    w = writer.constant(raw if transpose_b else raw.T, quantParams=quant_params(SCALES, ZEROS))
    writer.node(
        "MatMulFusion", writer.input("x", x.shape), w, name="y", transpose_b=transpose_b, quant_type="QUANT_WEIGHT"
    )
    got = mslite_tool.load(writer.save(tmp_path / "model.ms")).run({"x": x})["y"]
    np.testing.assert_allclose(got, x @ real(raw).T, rtol=1e-5)


def test_the_graph_keeps_the_files_precision(tmp_path):
    half = normal(*SHAPE).astype(np.float16)
    np.testing.assert_array_equal(decoded(tmp_path, np.float16, data=half.tobytes()), half)
    assert read_model(tmp_path / "model.ms").tensors["table"].dtype == np.float16
    table = read_model(lookup(tmp_path, **quantised(5, bit_packed(steps(5), 5), "BITPACKING"))).tensors["table"]
    assert (table.dtype, table.quant.axis, table.quant.zero_points) == (np.int8, 0, tuple(ZEROS))


def test_external_data(tmp_path):
    values = normal(*SHAPE)
    (tmp_path / "weights.msw").write_bytes(b"pad" + values.tobytes())
    part = {"location": "weights.msw", "offset": 3, "length": values.nbytes}
    np.testing.assert_array_equal(decoded(tmp_path, np.float32, externalData=[part]), values)
    for change, cause in [
        ({"location": "../weights.msw"}, "outside the model's folder"),
        ({"location": "other.msw"}, "is missing"),
        ({"offset": 4}, "at bytes 4 to 244"),
        ({"length": 8}, "it has 8 bytes"),
    ]:
        with pytest.raises(ModelError, match=f"tensor 'table'.*{cause}"):
            decoded(tmp_path, np.float32, externalData=[part | change])


ENCODED = [
    quantised(5, bit_packed(steps(5), 5), "BITPACKING"),
    quantised(5, indexed(steps(5), 5), "INDEXING"),
    quantised(5, sparse(steps(5), 5), "SPARSE"),
    quantised(8, huffman(steps(8)), "NONE") | {"enableHuffmanCode": True},
    quantised(8, finite_state(steps(8).astype(np.int32)), "FSE_INT"),
]


@pytest.mark.parametrize("fields", ENCODED, ids=lambda fields: fields["compression"])
def test_a_stream_that_is_cut_short_is_refused(tmp_path, fields):
    for length in range(1, len(fields["data"]) - 1, 3):
        with pytest.raises(ModelError, match="tensor 'table'"):
            read_model(lookup(tmp_path, **fields | {"data": fields["data"][:length]}))
