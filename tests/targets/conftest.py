import json

import pytest


@pytest.fixture
def ask(cli, tmp_path):
    """Runs `inspect --target`. The result's `fit` is that of the JSON, and `found` has each problem's kind and op."""

    def run(model, target, *flags):
        result = cli("inspect", model, "--target", target, "--json", path := tmp_path / "fit.json", *flags)
        result.fit = json.loads(path.read_text())["target"] if result.code < 2 else None
        result.found = [(each["kind"], each["op"]) for each in (result.fit or {}).get("problems", ())]
        return result

    return run
