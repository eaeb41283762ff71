import numpy as np
import pytest

from tests.diagnosis.devices import RANDOM


@pytest.fixture(autouse=True)
def _same_draws():
    """A test gets the same numbers whichever have run before it."""
    RANDOM.bit_generator.state = np.random.default_rng(8).bit_generator.state
