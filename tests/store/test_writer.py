from dataclasses import replace

import numpy as np
import pytest

from sen12builder.imaging.registration import UNKNOWN, SiteShifts
from sen12builder.recipe import Recipe
from sen12builder.sites.site import Site
from sen12builder.storage.addresses import locate
from sen12builder.store.added import AddedLayer, Held
from sen12builder.store.frames import NO_PARTNER, Timeline
from sen12builder.store.ground import GroundSample
from sen12builder.store.reader import SiteReader
from sen12builder.store.state import NO_DAYS, SiteState
from sen12builder.store.writer import writing
from simulated import five_places

RECIPE = Recipe(start="2023-05-01", end="2023-07-31", size=64)


def test_an_image_of_another_type_or_shape_is_refused_and_leaves_no_trace(tmp_path):
    height = Held(AddedLayer("height", {}, "int16", -1))
    with writing(locate(tmp_path), Site("a", five_places()[0].grid), RECIPE) as writer:
        with pytest.raises(TypeError, match="holds int16, not float64"):
            writer.add_static(height, np.zeros((64, 64)))
        with pytest.raises(ValueError, match="does not have the shape"):
            writer.add_static(height, np.zeros((32, 32), "int16"))
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_the_timeline_chooses_and_orders_frames_and_the_reader_gives_them_back(anywhere):
    place = five_places()[0]
    frames = [place.optical_frame(number) for number in (2, 0, 1)]
    frames[0] = replace(frames[0], scl=None, acquisition=replace(frames[0].acquisition, sun_zenith=None, items="é x"))
    with writing(locate(anywhere), Site("a", place.grid), RECIPE) as writer:
        late, early, _ = (writer.add(frame.encoded()) for frame in frames)
        radar = writer.add(place.radar_frame(2).encoded())
        ground = GroundSample.of(frames[0].pixels, RECIPE.bands, None)
        for slot in (early, late):
            writer.add_masks(slot, np.zeros((64, 64), "uint8"), np.full((64, 64), 100, "uint8"), ground)
        shifts = SiteShifts([UNKNOWN] * 2, [UNKNOWN], UNKNOWN)
        writer.publish(
            writer.finish(Timeline([early, late], [radar], [NO_PARTNER, 0]), shifts, "none", SiteState(NO_DAYS))
        )

    stored = SiteReader.open(locate(anywhere), "a")
    assert stored.partners == [NO_PARTNER, 0]
    assert stored.acquisitions("s1_time") == [place.radar_frame(2).acquisition]
    for number, given in enumerate([frames[1], frames[0]]):
        read = stored.optical(number)
        assert vars(read.acquisition) == pytest.approx(vars(given.acquisition), abs=1e-4)
        for part in ("pixels", "valid", "scl", "context"):
            np.testing.assert_array_equal(getattr(read, part), getattr(given, part))
