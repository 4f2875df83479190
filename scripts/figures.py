"""Draws the pictures in docs/images: python scripts/figures.py DEMO_DATASET"""

import io
import sys
from pathlib import Path

from matplotlib import pyplot

from sen12builder.report.images import world_png
from sen12builder.sites.placing import place_sites
from sen12builder.sites.regions import read_regions
from sen12builder.sites.site import centres
from sen12builder.sites.strata import CLIMATES
from sen12builder.torch import Sen12Dataset

IMAGES = Path(__file__).parents[1] / "docs/images"
CLIMATE_COLOURS = ("#009e73", "#e69f00", "#cc79a7", "#0072b2", "#333333")

data = Sen12Dataset(sys.argv[1], "all", inputs=4)
data.plot(data[1]).savefig(IMAGES / "sample.jpg", dpi=80)

sites = place_sites(read_regions("world"), 512)
figure, axis = pyplot.subplots(figsize=(11, 4.8), layout="constrained")
axis.imshow(pyplot.imread(io.BytesIO(world_png())), extent=(-180, 180, -90, 90))
for climate, colour in zip(CLIMATES.values(), CLIMATE_COLOURS, strict=True):
    lon, lat = centres([site for site in sites if site.properties["climate"] == climate]).T
    axis.scatter(lon, lat, s=7, c=colour, label=climate)
axis.set(ylim=(-60, 84), xticks=[], yticks=[])
axis.legend(loc="lower left", frameon=False)
figure.savefig(IMAGES / "world.png", dpi=90)
