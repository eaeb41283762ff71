import numpy as np
import pytest
from numpy import float32, int32

import mslite_tool
from mslite_tool.errors import ModelError
from tests.importers.tflite.files import Net, Op, Tensor, constant, fed, litert, model, options, packed, schema

X = float32([1, -2, 3])


def vector():
    return Tensor(float32, X.shape)


def scaling(factor):
    x = vector()
    return Net([Op("MUL", [x, constant(float32(factor))], [vector()])], inputs=[x])


def branch(condition, then=1, otherwise=2):
    return Op(
        "IF", [fed([condition]), fed(X)], [vector()], options("If", thenSubgraphIndex=then, elseSubgraphIndex=otherwise)
    )


def loop(trips):
    def counter():
        return Tensor(int32, (1,))

    table = options("While", condSubgraphIndex=1, bodySubgraphIndex=2)
    main = Op("WHILE", [fed(int32([0])), fed(X)], [counter(), vector()], table)
    i, x = counter(), vector()
    condition = Net([Op("LESS", [i, constant(int32([trips]))], [Tensor(bool, (1,))])], inputs=[i, x])
    ops = [Op("ADD", [i, constant(int32([1]))], [counter()]), Op("ADD", [x, x], [vector()])]
    return main, condition, Net(ops, inputs=[i, x], outputs=[op.outputs[0] for op in ops])


def opened(tmp_path, *nets):
    (tmp_path / "m.tflite").write_bytes(packed(model(*nets)))
    return mslite_tool.load(tmp_path / "m.tflite")


@pytest.mark.parametrize("condition", [False, True])
def test_if(check, condition):
    check(branch(condition), scaling(2), scaling(3))


def test_both_branches_may_be_one_subgraph(check):
    check(branch(False, 1, 1), scaling(2))


@pytest.mark.parametrize("trips", [0, 4])
def test_while(check, trips):
    check(*loop(trips))


def test_a_composite_runs_its_decomposition(tmp_path):
    table = schema.StableHLOCompositeOptionsT()
    table.name, table.decompositionSubgraphIndex = "odml.anything", 1
    loaded = opened(tmp_path, Op("STABLEHLO_COMPOSITE", [fed(X)], [vector()], table), scaling(2))
    np.testing.assert_array_equal(loaded.run({"t0": X})["t1"], 2 * X)


@pytest.mark.parametrize(
    ("nets", "problem"),
    [
        ((branch(True, 1, 7), scaling(2)), "subgraph 7, but there are 2"),
        ((branch(True, 0, 1), scaling(2)), "subgraph 0 calls itself"),
        ((branch(True, 1, 1), loop(1)[2]), "subgraph 1 has 2 input"),
    ],
)
def test_a_wrong_subgraph_is_refused(tmp_path, nets, problem):
    with pytest.raises(ModelError, match=f"IF-0.*{problem}"):
        opened(tmp_path, *nets)


def handle():
    made = Tensor(int32, fields={"type": schema.TensorType.RESOURCE})
    return made, Op("VAR_HANDLE", [], [made], options("VarHandle", container="", sharedName="total"))


def accumulator():
    (first, declare), (second, declare_again) = handle(), handle()
    before, updated, after = vector(), vector(), vector()
    ops = [
        Op("CALL_ONCE", [], [], options("CallOnce", initSubgraphIndex=1)),
        declare,
        Op("READ_VARIABLE", [first], [before]),
        Op("ADD", [before, fed(X)], [updated]),
        Op("ASSIGN_VARIABLE", [first, updated], []),
        Op("READ_VARIABLE", [first], [after]),
    ]
    start = Op("ASSIGN_VARIABLE", [second, constant(float32([10, 20, 30]))], [])
    return Net(ops, outputs=[before, after]), Net([declare_again, start])


def test_variables_start_each_run_from_their_initial_values(check):
    check(*accumulator())


def test_a_stream_carries_its_variables(check_stream):
    check_stream(*accumulator())


def test_an_assigned_value_can_be_seen(tmp_path):
    loaded = opened(tmp_path, *accumulator())
    states = [value for name, value in loaded.trace({"t2": X}).items() if name.startswith("total")]
    np.testing.assert_array_equal(states[-1], litert(packed(model(*accumulator())), [X])[1])
