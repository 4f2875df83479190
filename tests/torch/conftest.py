import numpy as np
import pytest
import torch
from scipy import ndimage


@pytest.fixture
def scene():
    target = torch.from_numpy(
        ndimage.gaussian_filter(np.random.default_rng(0).random((4, 3, 48, 48), "float32"), (0, 0, 1, 1))
    )
    mask = torch.zeros(4, 48, 48, dtype=torch.uint8)
    mask[:3, :12, :12], mask[0, 20:30], mask[1, 40:] = 1, 2, 3
    return target, mask
