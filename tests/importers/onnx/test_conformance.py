from scripts.onnx_conformance import outcomes


def test_the_standard_s_own_cases():
    found = list(outcomes())
    assert [o.case for o in found if o.verdict == "wrong" and not o.borrowed] == []
    assert sum(o.verdict == "passed" for o in found) >= 0.97 * len(found)
