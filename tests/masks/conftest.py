import numpy as np
import pytest

from sen12builder.bands import L2A_BANDS
from sen12builder.demo.simulation import simulate
from sen12builder.grid import Grid
from simulated import START, as_cube


@pytest.fixture(scope="session")
def series():
    dates = list(simulate(Grid(32631, 400_000, 5_000_000, 300, 300), START, 8))
    return as_cube([[date.bands[band] for band in L2A_BANDS] for date in dates]), np.stack(
        [date.mask for date in dates]
    )
