"""One tiny attention model, in NumPy and in the forms that exporters write it in."""

import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema
from tokenizers import Tokenizer, models, pre_tokenizers

from tests.importers.tflite.files import Net, Op, Tensor, constant, fed, ints, model, options, packed, signed

WORDS = [f"w{index}" for index in range(40)]
PROMPTS = ["w1 w2 w3", "w7", "w30 w9 w9 w12 w5 w6"]
WIDTH, ROOM = 8, 24


def weights(**scales):
    """Keywords multiply a matrix."""
    shapes = {"E": (len(WORDS), WIDTH), "P": (ROOM, WIDTH), "O": (WIDTH, len(WORDS))} | dict.fromkeys(
        "QKV", (WIDTH, WIDTH)
    )
    random = np.random.default_rng(3)
    return {x: np.float32(random.normal(size=shape) * scales.get(x, 1) / 2) for x, shape in shapes.items()}


def logits(w, tokens):
    x = (w["E"][tokens] + w["P"][: len(tokens)]).astype(float)
    scores = np.where(np.tri(len(x)), x @ w["Q"] @ (x @ w["K"]).T, -np.inf)
    shares = np.exp(scores - scores.max(1, keepdims=True))
    return (x + shares / shares.sum(1, keepdims=True) @ x @ w["V"]) @ w["O"]


def written(w, prompt, count):
    tokens = [WORDS.index(each) for each in prompt.split()]
    for _ in range(count):
        tokens.append(int(logits(w, tokens)[-1].argmax()))
    return tokens


def figures(ours, theirs, count):
    """The agreement, the KL of each place and the ratio of perplexities."""
    texts = [written(theirs, each, count) for each in PROMPTS]
    a, b = (np.concatenate([logits(w, each[:-1])[-count:] for each in texts]) for w in (ours, theirs))
    a, b = (each - np.logaddexp.reduce(each, 1, keepdims=True) for each in (a, b))
    chosen = np.arange(len(b)), b.argmax(1)
    return np.mean(a.argmax(1) == chosen[1]), (np.exp(b) * (b - a)).sum(1), np.exp(np.mean(b[chosen] - a[chosen]))


def write_text_files():
    tokenizer = Tokenizer(models.WordLevel({word: index for index, word in enumerate(WORDS)}, "w0"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save("tokenizer.json")
    with open("prompts.txt", "w", encoding="utf-8-sig", newline="\r\n") as file:  # noqa: PTH123
        file.write("\n\n".join(PROMPTS) + "\n")


NAMED = {
    "ids": "input_ids", "mask": "attention_mask", "pos": "position_ids", "pk": "past_key_values_0_key",
    "pv": "past_key_values_0_value", "y": "logits", "nk": "present_0_key", "nv": "present_0_value",
}  # fmt: skip
NAMELESS = {"ids": "c", "mask": "b", "pos": "a", "pk": "e", "pv": "d", "y": "y9", "nk": "y8", "nv": "y7"}


def as_onnx(path, w, names=NAMED, has_cache=True, has_positions=True, length="n", forgets_past=False):
    """Without an input for them it counts its positions from the mask, or from 0 if it `forgets_past`."""
    inputs = [f"int64[1, {length}] {{ids}}", f"int64[1, {'m' if has_cache else length}] {{mask}}"]
    inputs = [f"int64[1, {length}] {{pos}}"] * has_positions + inputs[::-1]
    inputs += [f"float[1, p, {WIDTH}] {{{name}}}" for name in ("pv", "pk")] * has_cache
    outputs = [f"float[1, m, {WIDTH}] {{{name}}}" for name in ("nk", "nv")] * has_cache
    outputs += [f"float[1, {length}, {len(WORDS)}] {{y}}"]
    join = "Concat <axis = 1> ({%s}, %s)" if has_cache else "Identity (%.0s%s)"
    text = f"""
        n = Shape <start = 1> ({{ids}})  m = Shape <start = 1> ({{mask}})  count = Squeeze (n)  total = Squeeze (m)
        past = Sub (total, count)  places = Range (past, total, one)  fresh = Range (zero, count, one)
        words = Gather (E, {{ids}})
        where = Gather (P, {"{pos}" if has_positions else "fresh" if forgets_past else "places"})
        x = Add (words, where)  q = MatMul (x, Q)  k = MatMul (x, K)  v = MatMul (x, V)
        {{nk}} = {join % ("pk", "k")}  {{nv}} = {join % ("pv", "v")}
        turned = Transpose <perm = [0, 2, 1]> ({{nk}})  scores = MatMul (q, turned)
        columns = Range (zero, total, one)  rows = Unsqueeze (places, last)  is_past = LessOrEqual (columns, rows)
        is_real = Cast <to = 9> ({{mask}})  seen = And (is_past, is_real)  masked = Where (seen, scores, low)
        shares = Softmax (masked)  mixed = MatMul (shares, {{nv}})  h = Add (x, mixed)  {{y}} = MatMul (h, O)"""
    head = f"g ({', '.join(inputs)}) => ({', '.join(outputs)})"
    made = onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["" : 17]> {head.format(**names)} {{{text.format(**names)}}}'
    )
    constants = {"zero": np.int64(0), "one": np.int64(1), "last": np.int64([1]), "low": np.float32(-1e9)}
    made.graph.initializer.extend(onnx.numpy_helper.from_array(x, name) for name, x in (w | constants).items())
    for node in made.graph.node:
        node.name = f"to_{node.output[0]}"
    onnx.save(made, path)
    return path


def as_tflite(path, w, prefill=None):
    """With a cache of a fixed size. `prefill` has the weights of a first signature, which reads four tokens."""
    nets = {"prefill_4": _net(prefill, 4, False)} if prefill else {}
    made = model(*(nets := nets | {"decode": _net(w, 1, True)}).values())
    for index, name in enumerate(nets):
        caches = ["kv_cache_k_0", "kv_cache_v_0"]
        signed(
            made, name, index, ["tokens", "input_pos", "mask", *caches], [*caches, "logits"][: 2 + (name == "decode")]
        )
    path.write_bytes(packed(made))
    return path


def _net(w, length, has_logits):
    ops = []

    def op(kind, *inputs, shape, dtype=np.float32, table=None):
        ops.append(Op(kind, list(inputs), [Tensor(dtype, shape)], table))
        return ops[-1].outputs[0]

    def product(x, matrix):
        return op("BATCH_MATMUL", x, constant(w[matrix]), shape=(1, length, w[matrix].shape[1]))

    tokens, places = fed(np.zeros((1, length), np.int32)), fed(np.zeros(length, np.int32))
    mask, row = fed(np.zeros((1, length, ROOM), np.float32)), (1, length, WIDTH)
    old = [fed(np.zeros((1, ROOM, WIDTH), np.float32)) for _ in "KV"]
    words, where = (
        op("GATHER", constant(w["E"]), tokens, shape=row),
        op("GATHER", constant(w["P"]), places, shape=row[1:]),
    )
    x, first = op("ADD", words, where, shape=row), op("SLICE", places, ints(0), ints(1), shape=(1,), dtype=np.int32)
    start = op("MUL", first, ints(0, 1, 0), shape=(3,), dtype=np.int32)
    new = [op("DYNAMIC_UPDATE_SLICE", a, product(x, b), start, shape=a.shape) for a, b in zip(old, "KV", strict=True)]
    if not has_logits:
        return Net(ops, [tokens, places, mask, *old], new, spare=(mask,))
    turned = schema.BatchMatMulOptionsT()
    turned.adjY = True
    scores = op(
        "ADD", op("BATCH_MATMUL", product(x, "Q"), new[0], shape=mask.shape, table=turned), mask, shape=mask.shape
    )
    shares = op("SOFTMAX", scores, shape=mask.shape, table=options("Softmax", beta=1.0))
    y = product(op("ADD", x, op("BATCH_MATMUL", shares, new[1], shape=row), shape=row), "O")
    return Net(ops, [tokens, places, mask, *old], [*new, y])
