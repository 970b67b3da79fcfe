"""One value out of bounds is found, however many there are."""

import numpy as np
import pytest

from colme.estimate.algorithm import Field
from colme.node.core.round.messages.frames import Column


@pytest.mark.parametrize("rows", [1, 700, 10_001])
@pytest.mark.parametrize("low", [-1, (-1, -5, -1)], ids=["uniform", "by place"])
@pytest.mark.parametrize("dtype", ["<f8", "<f4"])
def test_a_single_bad_value_is_found(rows, low, dtype):
    column = Column(Field("value", 3, low, 0.1, dtype=dtype))
    good = np.tile(np.array([-1, 0.09, 0], dtype), rows)
    assert column.is_lawful(good) and column.is_lawful(good[:0])
    # Single precision rounds 0.1 up, past the bound.
    for value in (np.nan, -np.inf, -1.001, np.float32(0.1)):
        for place in (0, 3 * (rows // 2), 3 * rows - 1):
            values = good.copy()
            values[place] = value
            assert not column.is_lawful(values)
