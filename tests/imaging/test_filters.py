import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from sen12builder.imaging.filters import box_mean


@given(st.integers(1, 30), st.integers(1, 30), st.integers(1, 20))
def test_box_mean_equals_scipys(height, width, radius):
    image = np.random.default_rng(0).random((height, width))
    np.testing.assert_allclose(box_mean(image, radius), ndimage.uniform_filter(image, 2 * radius + 1), rtol=1e-5)
