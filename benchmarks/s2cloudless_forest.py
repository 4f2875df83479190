"""Times s2cloudless's forest beside the stock package, on one thread, and compares their probabilities.

python benchmarks/s2cloudless_forest.py FOLDER_OF_13_BAND_L1C_GEOTIFFS
"""

import sys
import time
from pathlib import Path

import numpy as np
import rasterio
from s2cloudless import S2PixelCloudDetector

from sen12builder.bands import L1C_BANDS
from sen12builder.masks.s2cloudless import S2Cloudless, cloud_probability

stock = S2PixelCloudDetector()
seconds, worst, pixels = np.zeros(2), 0, 0
for number, path in enumerate(sorted(Path(sys.argv[1]).glob("*.tif"))):
    with rasterio.open(path) as file:
        image = file.read([L1C_BANDS.index(band) + 1 for band in S2Cloudless.bands]) / np.float32(1e4)
    if not number:
        cloud_probability(image)
    times = [time.process_time()]
    theirs = stock.get_cloud_probability_maps(np.moveaxis(image, 0, -1)[None], num_threads=1)[0]
    times.append(time.process_time())
    worst = max(worst, abs(cloud_probability(image) - theirs).max())
    seconds += np.diff([*times, time.process_time()])
    pixels += theirs.size
theirs, ours = seconds / pixels * 1e6
print(f"{number + 1} patches: stock {theirs:.2f}, ours {ours:.2f} CPU s a megapixel: {theirs / ours:.1f} times")
print(f"largest difference in probability: {worst:.1e}")
