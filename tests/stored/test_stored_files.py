"""Each folder here holds files that a release wrote from the samples. They must never be regenerated."""

import json
from pathlib import Path

import pytest

from mslite_tool import samples
from mslite_tool.profiling.baseline import compare
from mslite_tool.profiling.documents import read_report

RELEASES = sorted(Path(__file__).parent.glob("[0-9]*"))
RUINED = [samples.FOLDER / "digits_int8_ruined.onnx", samples.ONNX.model, "--input", samples.FOLDER / "pictures"]
MODEL, INPUT = samples.ONNX.model, ["--input", samples.ONNX.input]


def stored(name):
    """The file of that name, in each release that wrote one."""
    paths = [release / name for release in RELEASES if (release / name).exists()]
    assert paths
    return [pytest.param(path, id=f"{path.parent.name}/{name}") for path in paths]


def fields(value, path=""):
    """The path and JSON type of everything in it that is not null."""
    if isinstance(value, dict):
        return {field for key, item in value.items() for field in fields(item, f"{path}.{key}")}
    if isinstance(value, list):
        return {field for item in value for field in fields(item, f"{path}[]")}
    return set() if value is None else {(path, "number" if type(value) in (int, float) else type(value).__name__)}


@pytest.mark.parametrize("path", [*stored("layers.out"), *stored("layers"), *stored("dumps")])
def test_saved_tensors_still_serve_as_a_reference(cli, path):
    result = cli("calibration-diff", MODEL, path, *INPUT, "--json", "-")
    verdicts = [tensor["verdict"] for tensor in json.loads(result.out)["tensors"]]
    assert (result.code, verdicts.count("pass")) == (0, 4)
    assert cli("calibration-diff", samples.FAULTY.model, path, *INPUT).code == 1


@pytest.mark.parametrize("path", stored("benchmark.json"))
def test_a_benchmark_still_serves_as_a_baseline(path):
    stored, old = json.loads(path.read_text()), read_report(path)
    (timing,) = old.timings
    assert [(row.name, row.ms) for row in timing.rows] == [(row["name"], row["ms"]) for row in stored["layers"]]
    assert (timing.latency.median, timing.yardstick_ms) == (stored["latency_ms"]["median"], stored["yardstick_ms"])
    assert compare(old, old, 0)[0].passed


COMMANDS = {
    "inspect.json": ["inspect", MODEL],
    "benchmark.json": ["benchmark", MODEL, "--loops", "3", "--threads", "1"],
    "calibration-diff.json": ["calibration-diff", samples.FAULTY.model, samples.FAULTY.calibration, *INPUT],
    "data-set.json": ["calibration-diff", *RUINED],
    "repair.json": ["repair", *RUINED],
}


@pytest.mark.parametrize("path", [path for name in COMMANDS for path in stored(name)])
def test_reports_keep_their_fields(cli, path):
    old = fields(json.loads(path.read_text()))
    new = fields(json.loads(cli(*COMMANDS[path.name], "--json", "-").out))
    by_chance = {".warnings[]", ".plan_check.output"}
    by_chance |= {each for each, _ in old if ".worst[]" in each and path.name == "data-set.json"}  # no tensor fails
    assert {field for field in old - new if field[0] not in by_chance} == set()
