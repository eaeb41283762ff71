import sys

import pytest

from tests.diagnosis.devices import Net

CODE = """
import numpy as np
from beside import GAIN

def right(x):
    return GAIN * np.tanh(x)

def wrong(x):
    return np.tanh(x) + 1

def make():
    return right

def broken(x):
    return x.nothing

class Kind: ...
number = 3

if __name__ == "__main__":
    raise SystemExit("training")
"""


@pytest.fixture
def diff(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "beside", raising=False)
    (tmp_path / "mine.py").write_text(CODE)
    (tmp_path / "beside.py").write_text("GAIN = 1")
    (tmp_path / "bad.py").write_text("\n1 / 0")
    model = Net({"y": ("Tanh", "x")}).save(tmp_path / "m.onnx")
    return lambda reference, *flags: cli("calibration-diff", model, reference, *flags)


@pytest.mark.parametrize(("name", "code"), [("right", 0), ("make", 0), ("wrong", 1)])
def test_a_function_is_a_reference(diff, name, code):
    assert diff(f"mine.py:{name}").code == code


@pytest.mark.parametrize(
    ("reference", "problem"),
    [
        ("mine.py", "needs a name, as in mine.py:NAME; its modules and functions are 'right', 'wrong'"),
        ("mine.py:other", "has no 'other'"),
        ("mine.py:Kind", "is a class"),
        ("mine.py:number", "is int, not a module or a function"),
        ("mine.py:broken", "mine.py:broken fails on the model's inputs: AttributeError"),
        ("bad.py:f", "bad.py, line 2: ZeroDivisionError"),
        ("absent.py:f", "no such file"),
    ],
)
def test_a_wrong_name_is_told_the_cause(diff, reference, problem):
    done = diff(reference)
    assert done.code == 2 and problem in done.err


def test_no_report_replaces_the_users_code(diff, tmp_path):
    assert diff("mine.py:right", "--json", "mine.py").code == 2
    assert diff("mine.py:right", "--json", "beside.py").code == 2
    assert ((tmp_path / "mine.py").read_text(), (tmp_path / "beside.py").read_text()) == (CODE, "GAIN = 1")
