import numpy as np
import odc.stac
import pystac
from odc.geo.geobox import GeoBox

from sen12builder.odc import Driver


def test_the_reader_is_a_driver_for_odc_stac(stocked):
    site = stocked.places[0]
    items = [pystac.Item.from_dict(item) for item in stocked.archive.items[2:12:4]]
    for item in items:
        for asset in item.assets.values():
            asset.media_type = pystac.MediaType.COG
    cube = odc.stac.load(
        items,
        ["B04", "B11"],
        geobox=GeoBox(site.grid.shape, site.grid.affine, site.grid.epsg),
        dtype="uint16",
        chunks={},
        driver=Driver("sentinel-2-l2a", stocked.profile()),
    )
    np.testing.assert_array_equal(cube.B11, site.cut([date.bands["B11"] for date in site.series[1::2]]))
