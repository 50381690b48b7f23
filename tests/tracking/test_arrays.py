import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rise_ray.arrays import equal_pairs

KEY_ARRAYS = st.lists(st.integers(-3, 3)).map(lambda keys: np.array(keys, int))


@given(KEY_ARRAYS, KEY_ARRAYS)
def test_equal_pairs_matches_dense_comparison(left_keys, right_keys):
    np.testing.assert_equal(equal_pairs(left_keys, right_keys), np.nonzero(left_keys[:, None] == right_keys))
