import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from sen12builder.support import antimeridian

boxes = st.builds(lambda west, width: (west, 10, west + width, 12), st.integers(-200, 200), st.integers(1, 40))


@given(boxes)
def test_a_box_keeps_its_ground_however_it_is_written_or_cut(box):
    shape = shapely.box(*box)
    parts = antimeridian.cut_shape(shape)
    assert sorted(part.bounds for part in parts) == sorted(antimeridian.cut_box(box))
    assert all(shapely.box(*antimeridian.WORLD).covers(part) for part in parts)
    assert sum(antimeridian.overlap(part, shape).area for part in parts) == pytest.approx(shape.area)
    ring = shapely.get_coordinates(shape)
    ring[:, 0] = antimeridian.wrapped(ring[:, 0])
    assert antimeridian.overlap(shapely.Polygon(antimeridian.unbroken(ring)), shape).equals(shape)


@pytest.mark.parametrize(
    ("longitudes", "expected"),
    [
        ([-180, 180, 180, -180, -180], [-180, 180, 180, -180, -180]),
        ([179, 180, -180, -179, 179], [179, 180, 180, 181, 179]),
        ([179, 180, -180, -179, -180, 180, 179], [179, 180, 180, 181, 180, 180, 179]),
        ([0, 120, -120, 0], [0, 120, -120, 0]),
    ],
    ids=["round the globe", "with vertices on both sides", "there and back", "round a pole"],
)
def test_rings_that_touch_or_span_the_antimeridian(longitudes, expected):
    ring = np.column_stack([longitudes, np.zeros(len(longitudes))])
    assert antimeridian.unbroken(ring)[:, 0].tolist() == expected
