import numpy as np
import pytest
from numpy import float32, int8, int16, int32

from tests.importers.tflite.files import RELU, TANH, Op, Tensor, activation, constant, fed, options, state, values

BATCH, STEPS, FEATURES, CELLS = 2, 6, 5, 8
VARIANTS = ["plain", "coupled", "peepholes", "projection", "norm", "coupled peepholes projection norm"]
# Not peepholes with a projection: LiteRT then applies only as many of them as there are outputs.
INTEGER_VARIANTS = [*VARIANTS[:-1], "coupled peepholes norm", "coupled projection norm"]


def weights(rng, form, *shape, dtype=int8):
    if form == "float":
        return constant(values(rng, float32, shape) / 2)
    return constant(
        np.maximum(values(rng, dtype, shape), -np.iinfo(dtype).max), (rng.uniform(0.5, 1) / np.iinfo(dtype).max, 0)
    )


def bias(rng, form, size):
    return (
        constant(rng.integers(-2000, 2000, size).astype(int32), (1e-4, 0))
        if form == "int8"
        else weights(rng, "float", size)
    )


def lstm_inputs(rng, form, variant, h_quant=None):
    outputs = 4 if "projection" in variant else CELLS
    wide = int16 if form == "int8" else int8

    def gates(make, wanted=True):
        return [make() if wanted and (gate or "coupled" not in variant) else None for gate in range(4)]

    peepholes = gates(lambda: weights(rng, form, CELLS, dtype=wide), "peepholes" in variant)
    is_integer = form == "int8"
    return [
        *gates(lambda: weights(rng, form, CELLS, FEATURES)),
        *gates(lambda: weights(rng, form, CELLS, outputs)),
        *peepholes[:3],
        *gates(lambda: bias(rng, form, CELLS)),
        *([weights(rng, form, outputs, CELLS), bias(rng, form, outputs)] if "projection" in variant else [None] * 2),
        state(int8 if is_integer else float32, (BATCH, outputs), h_quant),
        state(
            int16 if is_integer else float32, (BATCH, CELLS), (2.0 ** -rng.integers(10, 14), 0) if is_integer else None
        ),
        *gates(lambda: weights(rng, form if is_integer else "float", CELLS, dtype=int16), "norm" in variant),
    ]


def sequence(rng, time_major, dtype=float32):
    return activation(rng, dtype, (STEPS, BATCH, FEATURES) if time_major else (BATCH, STEPS, FEATURES), 4)


def cell_options(rng, table, **fields):
    clips = {"cellClip": rng.choice([0, 0.8]), "projClip": rng.choice([0, 0.4])} if "LSTM" in table else {}
    fields = {"fusedActivationFunction": TANH, "asymmetricQuantizeInputs": bool(rng.integers(2))} | clips | fields
    return options(table, **fields)


@pytest.mark.parametrize("form", ["float", "hybrid"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_sequence_lstm(check_stream, rng, form, variant):
    time_major = bool(rng.integers(2))
    inputs = [sequence(rng, time_major), *lstm_inputs(rng, form, variant)]
    table = cell_options(rng, "UnidirectionalSequenceLSTM", timeMajor=time_major)
    check_stream(Op("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, [Tensor(float32)], table))


def integer_lstm(rng, variant):
    time_major, quant = bool(rng.integers(2)), (rng.uniform(0.7, 1) / 128, rng.integers(-9, 9))
    inputs = [sequence(rng, time_major, int8), *lstm_inputs(rng, "int8", variant, quant)]
    hidden = Tensor(int8, quant=(0.007, 3) if "projection" in variant else quant)
    gates = [Tensor(int16, quant=(rng.uniform(1, 2) / 2048, 0)) for _ in range(4)]
    table = cell_options(rng, "UnidirectionalSequenceLSTM", timeMajor=time_major)
    return Op("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, [Tensor(int8, quant=quant)], table, (*gates, hidden))


@pytest.mark.parametrize("variant", INTEGER_VARIANTS)
def test_integer_lstm(check_stream, rng, variant):
    check_stream(integer_lstm(rng, variant))


@pytest.mark.parametrize("sign", [1, -1])
def test_integer_lstm_whose_hidden_values_saturate_before_the_projection(check_stream, sign):
    """One cell with open gates gives tanh(1), or 190 steps. LiteRT cuts that at 147 or -108, and not at 107 or -148."""

    def weight(value):
        return constant(int8([[value]]), (1 / 64, 0))

    quant, no_bias = (1 / 128, 0), constant(int32([0]), (1e-4, 0))
    inputs = [
        fed(int8([[[100]]]), (0.07, 0)),
        *map(weight, (64, 64, 64 * sign, 64)),
        *map(weight, (0, 0, 0, 0)),
        *[None] * 3,
        *[no_bias] * 4,
        *(weight(64), no_bias),
        *(state(int8, (1, 1), quant), state(int16, (1, 1), (2**-11, 0))),
    ]
    gates, hidden = [Tensor(int16, quant=(2**-12, 0)) for _ in range(4)], Tensor(int8, quant=(0.004, 20))
    table = options("UnidirectionalSequenceLSTM", fusedActivationFunction=TANH)
    check_stream(Op("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, [Tensor(int8, quant=quant)], table, (*gates, hidden)))


@pytest.mark.parametrize("function", [TANH, RELU])
def test_one_lstm_step(check_stream, rng, function):
    inputs = [activation(rng, float32, (BATCH, FEATURES)), *lstm_inputs(rng, "float", "plain")]
    check_stream(Op("LSTM", inputs, [Tensor(float32)], cell_options(rng, "LSTM", fusedActivationFunction=function)))


@pytest.mark.parametrize("variant", ["plain", "peepholes projection"])
@pytest.mark.parametrize("merged", [False, True])
def test_bidirectional_lstm(check_stream, rng, variant, merged):
    time_major = merged or bool(rng.integers(2))  # LiteRT mixes up the states of a merged, batch-major batch
    forward, backward = (lstm_inputs(rng, "float", variant) for _ in range(2))
    inputs = [sequence(rng, time_major), *forward[:17], *backward[:17], *forward[17:19], *backward[17:19], *[None] * 9]
    table = cell_options(rng, "BidirectionalSequenceLSTM", timeMajor=time_major, mergeOutputs=merged)
    check_stream(Op("BIDIRECTIONAL_SEQUENCE_LSTM", inputs, [Tensor(float32) for _ in range(2 - merged)], table))


def rnn_inputs(rng, form):
    w, r = weights(rng, form, CELLS, FEATURES), weights(rng, form, CELLS, CELLS)
    return [w, r, bias(rng, form, CELLS), state(float32, (BATCH, CELLS))]


@pytest.mark.parametrize("form", ["float", "hybrid"])
def test_rnns(check_stream, rng, form):
    y, time_major = Tensor(float32), bool(rng.integers(2))
    step = activation(rng, float32, (BATCH, FEATURES))
    check_stream(Op("RNN", [step, *rnn_inputs(rng, form)], [y], cell_options(rng, "RNN", fusedActivationFunction=RELU)))
    inputs = [sequence(rng, time_major), *rnn_inputs(rng, form)]
    check_stream(Op("UNIDIRECTIONAL_SEQUENCE_RNN", inputs, [y], cell_options(rng, "SequenceRNN", timeMajor=time_major)))


def test_bidirectional_rnn(check_stream, rng):
    time_major = bool(rng.integers(2))
    inputs = [sequence(rng, time_major), *rnn_inputs(rng, "float"), *rnn_inputs(rng, "float"), None, None, None]
    table = cell_options(rng, "BidirectionalSequenceRNN", timeMajor=time_major, mergeOutputs=True)
    check_stream(Op("BIDIRECTIONAL_SEQUENCE_RNN", inputs, [Tensor(float32)], table))


@pytest.mark.parametrize("form", ["float", "hybrid", "int8"])
def test_svdf(check_stream, rng, form):
    is_integer = form == "int8"
    x = activation(rng, int8 if is_integer else float32, (BATCH, FEATURES))
    memory = state(int16, (BATCH, CELLS * 3), (1e-3, 0)) if is_integer else state(float32, (BATCH, CELLS * 3))
    times = weights(rng, form, CELLS, 3, dtype=int16 if is_integer else int8)
    inputs = [x, weights(rng, form, CELLS, FEATURES), times, bias(rng, form, CELLS // 2), memory]
    check_stream(Op("SVDF", inputs, [x.like()], cell_options(rng, "SVDF", rank=2, fusedActivationFunction=RELU)))


def test_integer_svdf_scales_its_features_with_a_32_bit_multiplier(check_stream):
    """A step of the memory is a step of the output, so that nothing hides how the features were rounded."""
    x, features = fed(int8([[2], [7], [21], [26]]), (0.03, 0)), constant(int8([[1]]), (0.007, 0))
    times, memory = constant(int16([[1]]), (1.0, 0)), state(int16, (4, 1), (1e-3, 0))
    inputs = [x, features, times, constant(int32([0]), (1e-3, 0)), memory]
    check_stream(
        Op("SVDF", inputs, [Tensor(int8, quant=(1e-3, 0))], options("SVDF", rank=1, fusedActivationFunction=RELU))
    )
