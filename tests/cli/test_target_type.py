"""The rule that tells a numeric target from classes."""

import numpy as np
import pandas as pd
import pytest

from onetrunk.data.targets import has_numeric_targets


@pytest.mark.parametrize(
    ("values", "is_numeric"),
    [
        ([0, 1, 1], False),
        ([-1.0, 1.0, np.nan], False),
        ([1, 2, 3, 4, 5], False),
        ([200, 404, 500] * 3, False),
        (list(range(10)) * 30, False),
        (list(range(19)) * 5, False),
        ([True, False, True], False),
        (["a", "b", "c"], False),
        (pd.Categorical(range(100)), False),
        ([0.5, 1.5] * 20, True),
        ([1200, 950, 1730, 2100, 880], True),
        (list(range(0, 5000, 50)) * 20, True),
        (np.repeat(range(12), [90, 70, 50, 30, 20, 12, 8, 5, 3, 2, 1, 1]), True),
    ],
)
def test_a_few_integer_codes_are_classes(values, is_numeric):
    assert has_numeric_targets(pd.Series(values)) is is_numeric
