import gzip
from xml.etree.ElementTree import fromstring

import numpy as np
import pytest

from helpers import SHARED, needs_shared
from sen12builder.grd.annotation import parse_calibration, parse_noise, parse_product
from sen12builder.grd.geometry import earth_centred
from sen12builder.net.fetch import UndecodableError


def annotation(name):
    return gzip.decompress((SHARED / f"data/s1-grd-annotation/{name}.xml.gz").read_bytes())


@needs_shared
@pytest.mark.parametrize("product", ["S1A_20210809", "S1B_20211223_rome", "S1A_20260606_antimeridian"])
def test_geocoding_matches_esas_grid(product):
    xml = annotation(f"{product}/iw-vv")
    points = list(fromstring(xml).iter("geolocationGridPoint"))
    lon, lat, height, *expected = (
        np.array([float(p.findtext(tag)) for p in points])
        for tag in ("longitude", "latitude", "height", "line", "pixel")
    )
    errors = abs(np.array(parse_product(xml).locate(earth_centred(lon, lat, height))[:2]) - expected)
    print(errors.max(1), np.hypot(*errors).max())
    assert len(points) == 210 and np.hypot(*errors).max() < 0.6


@needs_shared
def test_real_tables_in_both_layouts():
    beta = parse_calibration(annotation("S1B_20211223_rome/calibration-iw-vv"), "betaNought")
    np.testing.assert_allclose(beta.over(range(16_700, 16_705), range(9)), 473.9733)
    noise = parse_noise(annotation("S1B_20211223_rome/noise-iw-vv"))
    np.testing.assert_allclose(
        noise.over(range(1), range(41))[0, ::20], np.array([2375.788, 2353.334, 2330.880]) * 1.091791, rtol=1e-6
    )
    window = range(1), range(8889, 8891)
    np.testing.assert_allclose(noise.over(*window) / noise.by_range.over(*window), [[1.091791, 1.001713]], rtol=1e-6)
    legacy = parse_noise(annotation("S1A_20160601_legacy_trimmed/noise"))
    assert legacy.is_legacy and legacy.over(range(1), range(1)) == pytest.approx(1606.331)
    with pytest.raises(UndecodableError, match="holds <rfi>"):
        parse_product(annotation("S1B_20211223_rome/rfi-iw-vv"))
