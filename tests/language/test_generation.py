"""The right figures come from the model in NumPy, which has neither a cache nor a mask."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.quantization import quantize_dynamic

import mslite_tool
from mslite_tool import samples
from tests.language.decoders import NAMELESS, PROMPTS, ROOM, WORDS, as_onnx, as_tflite, figures, weights, written

COUNT = 7
FORMS = {
    "named": as_onnx,
    "nameless": partial(as_onnx, names=NAMELESS),
    "no positions": partial(as_onnx, has_positions=False),
    "no cache": partial(as_onnx, has_cache=False),
    "padded": partial(as_onnx, has_cache=False, length=16),
    "one at a time": partial(as_onnx, length=1),
    "decode": as_tflite,
    "prefill": lambda path, w: as_tflite(path, w, w),
}


def made(form, name, w):
    return FORMS[form](Path(name + (".tflite" if form in ("decode", "prefill") else ".onnx")), w)


def generate(model, reference, count=COUNT, **keywords):
    return mslite_tool.compare(model, reference, "prompts.txt", tokenizer="tokenizer.json", generate=count, **keywords)


@pytest.mark.parametrize("form", FORMS)
def test_the_figures_are_those_of_decoding_and_the_layer_is_named(form):
    ours, theirs = weights(V=1.5), weights()
    report = generate(made(form, "ours", ours), made(form, "theirs", theirs)).to_dict()
    task, (agreement, divergences, ratio) = report["task"], figures(ours, theirs, COUNT)
    assert agreement < 1 and task["agreement"] == pytest.approx(agreement)
    found = task["kl"], task["kl_99"], task["perplexity_ratio"]
    assert found == pytest.approx((divergences.mean(), divergences.max(), ratio), rel=1e-3)
    assert report["verdict"] == "fail" and report["culprits"][0]["layer"] in ("to_v", "BATCH_MATMUL-7")
    for text in task["texts"]:
        own, right = ([WORDS[x] for x in written(w, text["prompt"], COUNT)[-COUNT:]] for w in (ours, theirs))
        assert (text["ours"].split(), text["reference"].split()) == (own, right)
        assert text["parts_at"] == next((at + 1 for at in range(COUNT) if own[at] != right[at]), None)


@pytest.mark.parametrize("form", FORMS)
def test_a_sound_model_passes_against_its_runtime(form):
    path = made(form, "model", weights())
    report = generate(path, "litert" if path.suffix == ".tflite" else "onnxruntime")
    assert report.passed and report.to_dict()["task"]["kl"] < 1e-8, report


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("nameless", "named"),
        ("no positions", "named"),
        ("prefill", "named"),
        ("named", "prefill"),
        ("named", "no cache"),
    ],
)
def test_two_exports_need_not_have_the_same_inputs(ours, theirs):
    reference = made(theirs, "theirs", weights())
    assert (report := generate(made(ours, "ours", weights()), reference)).passed, report
    assert generate(made(ours, "ours", weights(K=1.02)), reference).verdict == "fail"


def test_positions_that_forget_the_past_show_only_step_by_step():
    forgetful = as_onnx("ours.onnx", weights(), has_positions=False, forgets_past=True)
    source = as_onnx("theirs.onnx", weights(), has_positions=False)
    report = generate(forgetful, source)
    assert report.verdict == "fail" and "step by step differs from one pass over the text: from token 2" in str(report)
    assert report.to_dict()["culprits"] and not generate(forgetful, source, count=1).passed
    assert generate(forgetful, "onnxruntime").summary.startswith("on both sides, decoding step by step differs")


def test_a_fault_in_the_prefill_signature_alone_is_found_there():
    ours, theirs = (as_tflite(Path(f"{gain}.tflite"), weights(), weights(K=gain)) for gain in (1.1, 1))
    report = generate(ours, theirs)
    assert report.verdict == "fail" and "step by step" in str(report) and "prefill_4" in str(report)


def test_a_function_may_be_the_reference():
    session = onnxruntime.InferenceSession(as_onnx("model.onnx", weights()))
    assert generate("model.onnx", lambda **inputs: session.run(None, inputs)).passed


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [({"count": ROOM}, f"the model holds {ROOM}"), ({"labels": [1, 2, 3]}, "takes no --metric, --labels")],
)
def test_what_cannot_be_generated_is_refused(keywords, cause):
    with pytest.raises(mslite_tool.Error, match=cause):
        generate(made("decode", "model", weights()), "litert", **keywords)


def test_the_tokenizer_of_another_model_is_refused():
    with pytest.raises(mslite_tool.Error, match="gives token 30, but the model knows only 29"):
        generate(samples.FOLDER / "counter.onnx", "onnxruntime")


@pytest.mark.parametrize("form", ["named", "padded"])
def test_prompts_are_samples_without_generation_too(cli, form):
    done = cli("run", made(form, "m", weights()), "-i", "prompts.txt", "--tokenizer", "tokenizer.json", "-o", "y.npz")
    assert "random" not in done.err and "took the first of 3 samples" in done.err
    assert np.load("y.npz")["logits"][0, 2].argmax() == written(weights(), PROMPTS[0], 1)[-1]


def test_given_tokens_get_no_random_mask_or_cache(cli):
    np.save("ids.npy", [[1, 2, 3]])
    done = cli("run", samples.FOLDER / "counter.onnx", "-i", "input_ids=ids.npy", "-o", "y.npz")
    assert "random" not in done.err and done.err.count("an empty cache") == 1
    feeds = {"input_ids": [[1, 2, 3]], "attention_mask": [[1, 1, 1]], "position_ids": [[0, 1, 2]]}
    feeds |= {f"past.{n}.{x}": np.zeros((1, 2, 0, 8), "f") for n in (0, 1) for x in ("key", "value")}
    right = onnxruntime.InferenceSession(samples.FOLDER / "counter.onnx").run(["logits"], feeds)[0]
    np.testing.assert_allclose(np.load("y.npz")["logits"], right, atol=1e-4)


@pytest.fixture
def counter():
    folder = samples.FOLDER
    return folder / "counter_4bit.onnx", folder / "counter.onnx", "-i", folder / "prompts.txt", "--tokenizer", folder


def test_a_modules_effect_is_the_divergence_of_quantising_it_alone(cli, counter):
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    task = json.loads(cli("calibration-diff", *counter, "--generate", 12, "--json", "-").out)["task"]
    names = [each.name for each in onnx.load(counter[1]).graph.node if "layers.1" not in each.name]
    quantiser = MatMulNBitsQuantizer(str(counter[1]), block_size=16, is_symmetric=True, nodes_to_exclude=names)
    quantiser.process()
    text = task["texts"][0]
    vocabulary = json.loads((counter[-1] / "tokenizer.json").read_text())["model"]["vocab"]
    ids = np.array([[vocabulary[word] for word in f"{text['prompt']} {text['reference']}".split()[:-1]]])
    feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "position_ids": np.arange(ids.size)[None]}
    feeds |= {f"past.{n}.{x}": np.zeros((1, 2, 0, 8), "f") for n in (0, 1) for x in ("key", "value")}
    sessions = map(onnxruntime.InferenceSession, (quantiser.model.model.SerializeToString(), counter[1]))
    a, b = (each.run(["logits"], feeds)[0][0, -12:].astype(float) for each in sessions)
    a, b = (each - np.logaddexp.reduce(each, 1, keepdims=True) for each in (a, b))
    effects = {each["module"]: each["kl"] for each in task["modules"]}
    assert effects["layers.1"] == pytest.approx((np.exp(b) * (b - a)).sum(1).mean(), rel=0.02)


def test_repair_goes_by_the_divergence(cli, counter):
    report = json.loads(cli("repair", *counter, "--generate", 12, "--max-float", "100%", "--json", "-").out)
    assert "mean KL falls" in report["summary"] and report["task"]["kl"] < report["task"]["kl_before"] / 10


def test_the_page_has_both_texts_as_text(cli):
    Path("prompts.txt").write_text("w1 <script> w2\nw3\nw9 w4\n")
    ours, theirs = as_onnx("a.onnx", weights(V=2)), as_onnx("b.onnx", weights())
    flags = "-i", "prompts.txt", "--tokenizer", "tokenizer.json", "--generate", 9, "--html", "page.html", "--json", "-"
    text, page = (
        json.loads(cli("calibration-diff", ours, theirs, *flags).out)["task"]["texts"][0],
        Path("page.html").read_text(),
    )
    assert text["ours"] != text["reference"] and text["ours"] in page and text["reference"] in page
    assert "w1 &lt;script&gt; w2" in page and "Mean KL" in page


def test_a_fault_of_the_export_still_shows_once_it_is_quantised():
    source = as_onnx("float.onnx", weights(), has_positions=False, forgets_past=True)
    quantize_dynamic(source, "int8.onnx", ["MatMul"], reduce_range=True)  # or its sums saturate without VNNI
    for reference in (source, "onnxruntime"):
        report = generate("int8.onnx", reference)
        assert not report.passed and "decoding step by step differs" in str(report)


def ending_in(path, node):
    made = onnx.load(path)
    made.graph.node[-1].output[0] = "raw"
    made.graph.node.append(onnx.parser.parse_node(node))
    made.graph.output[-1].type.tensor_type.shape.dim[1].dim_param = "places"
    onnx.save(made, path)
    return path


def test_probabilities_count_as_their_logits_do():
    ours, theirs = weights(V=1.5), weights()
    paths = (
        ending_in(as_onnx(name, w), "logits = Softmax (raw)") for name, w in (("a.onnx", ours), ("b.onnx", theirs))
    )
    assert generate(*paths).to_dict()["task"]["kl"] == pytest.approx(figures(ours, theirs, COUNT)[1].mean(), rel=1e-3)


def test_one_side_may_give_the_last_logits_alone():
    last = ending_in(as_onnx("last.onnx", weights()), "logits = Gather <axis = 1> (raw, minus)")
    (made := onnx.load(last)).graph.initializer.append(onnx.numpy_helper.from_array(np.int64([-1]), "minus"))
    onnx.save(made, last)
    whole = as_onnx("whole.onnx", weights())
    assert generate(last, whole).passed and generate(whole, last).passed


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.csv", 'label,text\n1,"w1 w2"\n0,w3\n'),
        ("p.jsonl", '{"prompt": "w1 w2"}\n{"prompt": "w3"}\n'),
        ("p.json", '["w1 w2", "w3"]'),
    ],
)
def test_prompts_may_come_in_a_table(name, content):
    Path(name).write_text(content)
    path, keywords = as_onnx("m.onnx", weights()), {"tokenizer": "tokenizer.json", "generate": 2}
    for inputs in (name, ["w1 w2", "w3"], [{"text": ["w1 w2", "w3"]}]):
        texts = mslite_tool.compare(path, "onnxruntime", inputs, **keywords).to_dict()["task"]["texts"]
        assert sorted(each["prompt"] for each in texts) == ["w1 w2", "w3"]


@pytest.mark.parametrize(("lost", "probe"), [("attention_mask", "padding"), ("token_type_ids", "a second segment")])
def test_an_encoder_that_has_lost_an_input_fails_on_plain_texts(lost, probe):
    def encoder(path, **reads):
        mask, types = (reads.get(name, name) for name in ("attention_mask", "token_type_ids"))
        inputs = ", ".join(f"int64[1, n] {name}" for name in ("input_ids", "attention_mask", "token_type_ids"))
        nodes = f"""zeros = Sub (input_ids, input_ids)  ones = Equal (zeros, zeros)  m = Cast <to = 1> ({mask})
            a = Gather (E, input_ids)  b = Gather (P, {types})  x = Add (a, b)  y = MatMul (m, x)"""
        made = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 17]> g ({inputs}) => (y) {{ {nodes} }}')
        made.graph.initializer.extend(onnx.numpy_helper.from_array(weights()[name], name) for name in "EP")
        onnx.save(made, path)
        return path

    ours = encoder("a.onnx", **{lost: "ones" if "mask" in lost else "zeros"})
    report = mslite_tool.compare(ours, encoder("b.onnx"), ["w1", "w1 w2 w3"], tokenizer="tokenizer.json")
    assert report.verdict == "fail" and report.summary.startswith(f"with {probe} in {lost!r}")
