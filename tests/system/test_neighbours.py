import numpy as np

import sen12builder
from helpers import QUICK
from sen12builder.sites.mgrs import Tile
from sen12builder.sites.sampling import write_sites
from sen12builder.sites.site import Site
from simulated import Place


def test_neighbours_share_one_search_and_fetch_each_tile_once(provider, tmp_path):
    tile = Tile(32631, 4, 50)
    around = Place("all", 0, 0, size=128, dates=3)
    around.grid = tile.cell(9, 9, 128)
    around.add_to(provider.archive)
    write_sites([Site(f"s{r}{c}", tile.cell(r, c, 64)) for r in (18, 19) for c in (18, 19)], tmp_path / "sites.geojson")
    summary = sen12builder.build(tmp_path / "sites.geojson", tmp_path / "out", catalog=provider.profile(), **QUICK)
    assert summary.built == 4 and provider.counts["searches"] == 2
    reads = [entry for entry in provider.log if entry[1]]
    assert len(reads) == len(set(reads)) == 2 * 3 * 15
    np.testing.assert_array_equal(
        sen12builder.open(tmp_path / "out").site("s1919").s2.sel(band="B11")[2],
        around.cut(around.series[2].bands["B11"])[64:, 64:],
    )
