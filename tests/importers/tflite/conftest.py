from functools import partial

import numpy as np
import pytest

from tests.importers.tflite.files import assert_like_litert, assert_streams_like_litert


@pytest.fixture
def check(tmp_path):
    return partial(assert_like_litert, tmp_path / "model.tflite")


@pytest.fixture
def check_stream(tmp_path):
    return partial(assert_streams_like_litert, tmp_path / "model.tflite")


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)
