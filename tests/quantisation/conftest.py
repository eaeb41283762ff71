import json
from pathlib import Path

import pytest


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def reported(cli, here):
    """Runs a command, whose JSON is then the result's `report`."""

    def run(*arguments):
        (path := Path("report.json")).unlink(missing_ok=True)
        result = cli(*arguments, "--json", path, "--threads", 1)
        result.report = json.loads(path.read_text()) if path.exists() else None
        return result

    return run


@pytest.fixture
def diff(reported):
    def run(*flags, model="int8.onnx", reference="float.onnx", samples="samples"):
        return reported("calibration-diff", model, reference, "--input", samples, *flags)

    return run


@pytest.fixture
def repair(reported):
    def run(*flags, model="int8.onnx", source="float.onnx", samples="samples"):
        return reported("repair", model, source, "--input", samples, *flags)

    return run
