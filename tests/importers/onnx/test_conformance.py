from scripts.onnx_conformance import outcomes

# They expect particular random numbers, and now and then get them.
DRAWN = {f"test_bernoulli{form}{body}" for form in ("", "_double", "_seed") for body in ("", "_expanded")}
# A preview operator, with subgraphs.
REFUSED = {
    f"test_flexattention_{form}" for form in ("causal_mask", "prob_mod", "relative_positional", "score_mod", "soft_cap")
}


def allowed_verdicts(outcome):
    if outcome.case in DRAWN:
        return {"passed", "wrong"}
    if outcome.case in REFUSED:
        return {"refused"}
    return {"passed", "refused"} if outcome.has_new_operator else {"passed"}


def test_the_standard_s_own_cases():
    found = list(outcomes())
    assert found, "the onnx package has no cases"
    surprises = [f"{each.case}: {each.verdict}" for each in found if each.verdict not in allowed_verdicts(each)]
    assert not surprises, "\n".join(surprises)
