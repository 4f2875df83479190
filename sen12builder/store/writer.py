"""Writes a site: frames and static layers go in one at a time, and the whole site appears or changes at once."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from sen12builder.bands import Array
from sen12builder.errors import ChangedError
from sen12builder.imaging.registration import SiteShifts
from sen12builder.recipe import Recipe
from sen12builder.sites.site import Site
from sen12builder.storage.location import Location
from sen12builder.storage.scratch import workspace
from sen12builder.store.added import AddedLayer, Held
from sen12builder.store.additions import Moves, find_additions, follow_frames
from sen12builder.store.cells import COUNTED, mask_cells
from sen12builder.store.changes import Change, current_digest, outline_of
from sen12builder.store.description import Description
from sen12builder.store.frames import NO_PARTNER, EncodedFrame, EncodedImage, FrameFacts, Timeline
from sen12builder.store.ground import GROUND_COLUMNS, GroundSample
from sen12builder.store.hierarchy import GRID_VARIABLES, Additions, group_files
from sen12builder.store.keys import SOURCES, site_folder
from sen12builder.store.layers import AXES, DERIVED_LAYERS, LAYERS, Axis, Layer
from sen12builder.store.reader import SiteReader
from sen12builder.store.record import Record
from sen12builder.store.shards import CHUNK_PX, Shard, ShardWriter
from sen12builder.store.state import SiteState
from sen12builder.store.variables import VIEW_ANGLES, view_angles

_MASK_COLUMNS = (*(f"cells_{name}" for name in COUNTED), *GROUND_COLUMNS)


class SiteWriter:
    """Prepares a site in a local folder. One thread at a time may add along each axis.

    Add the frames in any order, then the masks of the dates that are kept, in time order, and then `finish`
    and `publish`. The same calls give the same bytes.

    If it starts from a `stored` site, that site's frames are its first slots, and their chunks are never decoded.
    It then also keeps that site's `chunk_px`.
    """

    def __init__(
        self, location: Location, site: Site, recipe: Recipe, folder: Path, stored: SiteReader | None = None
    ) -> None:
        self.site = site
        self.recipe = recipe
        self.stored = stored
        self.chunk_px = stored.record.shards["s2"].max_chunk_px if stored else CHUNK_PX
        self.blank_layers: set[str] = set()
        """The static layers that were added without any data."""
        self._location = location
        self._folder = folder
        self._writers: dict[str, ShardWriter] = {}
        self._facts: dict[Axis, list[FrameFacts]] = {axis: stored.facts(axis) if stored else [] for axis in AXES}
        self._stored_counts = {axis: len(facts) for axis, facts in self._facts.items()}
        self._mask_slots: dict[str, list[int]] = defaultdict(list)
        self._mask_columns: dict[str, list[list[int]]] = {name: [] for name in _MASK_COLUMNS}
        self._added = dict(stored.added) if stored else {}
        self._view_angles = stored.view_angles() if stored else {}
        self._outline = ""

    def is_stored(self, axis: Axis, slot: int) -> bool:
        """Whether a slot holds a frame of the stored site."""
        return slot < self._stored_counts[axis]

    def time_of(self, axis: Axis, slot: int) -> int:
        """When the frame in a slot was taken."""
        return self._facts[axis][slot].acquisition.time

    def add(self, frame: EncodedFrame) -> int:
        """Write a frame, and return its slot along its axis."""
        for name, image in frame.images.items():
            self._writer(name, image).add(image.chunks)
        self._facts[frame.axis].append(frame.facts)
        return len(self._facts[frame.axis]) - 1

    def add_static(self, held: Held, image: Array) -> None:
        """Write a layer that has no time axis, in place of any that is stored."""
        layer = held.added.layer
        if image.shape != layer.frame_shape((), self.site.grid.width):
            raise ValueError(f"{layer.name} does not have the shape {image.shape}.")
        encoded = EncodedImage.of(layer, image, self.chunk_px)
        self._added[layer.name] = held
        if not layer.has_data(image).any():
            self.blank_layers.add(layer.name)
        self._writer(layer.name, encoded).add(encoded.chunks)

    def add_all_static(self, layers: Iterable[tuple[Held, Array]]) -> None:
        """Such as those that are intact in a damaged site."""
        for held, image in layers:
            self.add_static(held, image)

    def add_view_angles(self, added: AddedLayer, by_time: Mapping[int, Array]) -> None:
        """Give some dates their angles. The others keep those that they have."""
        self._added[VIEW_ANGLES] = Held(added)
        self._view_angles |= by_time

    def add_masks(self, slot: int, mask: Array, clear_sky: Array, ground: GroundSample) -> None:
        """Write the masks of the next date, which is in `slot`. Stored ones that are the same take no new room."""
        for name, image in (("mask", mask), ("clear_sky", clear_sky)):
            encoded = EncodedImage.of(LAYERS[name], image, self.chunk_px)
            writer = self._writer(name, encoded)
            is_same = self.is_stored("time", slot) and writer.holds(slot, encoded.chunks)
            self._mask_slots[name].append(slot if is_same else writer.add(encoded.chunks))
        for name, counts in mask_cells(mask, clear_sky).items():
            self._mask_columns[f"cells_{name}"].append(counts)
        for name, values in ground.cells(mask).items():
            self._mask_columns[name].append(values)

    def keep_masks(self, slot: int) -> None:
        """Give the next date, which is a stored one, the masks that it has."""
        assert self.stored is not None
        for layer in DERIVED_LAYERS:
            self._mask_slots[layer.name].append(slot)
        for name, column in self._mask_columns.items():
            if name in self.stored.record.frames:
                column.append(self.stored.record.frames[name][slot])

    def finish_with_stored_frames(self, state: SiteState) -> Record:
        """`finish` for a stored site that has only gained layers."""
        stored = self.stored
        assert stored is not None
        for slot in stored.timeline.optical:
            self.keep_masks(slot)
        mask_version = stored.record.site["mask_version"]
        return self.finish(stored.timeline, stored.shifts, mask_version, state, left_out=stored.record.left_out)

    def finish(
        self,
        timeline: Timeline,
        shifts: SiteShifts,
        mask_version: str,
        state: SiteState,
        *,
        left_out: Sequence[Mapping[str, str]] = (),
        sources: bytes | None = None,
        replaced_times: Mapping[Axis, Sequence[int]] | None = None,
    ) -> Record:
        """Write all else that the site consists of.

        `sources` is a Zarr group that says where its frames are from; by default the stored one stays. To put
        the site in the place of a damaged one, give the `replaced_times` of that one's frames, as far as known.
        """
        optical = [self._facts["time"][slot] for slot in timeline.optical]
        radar = self._radar_facts(timeline)
        description = Description(
            self.site, self.recipe, optical, radar, timeline.partners, shifts, mask_version, state
        )
        before = self.stored.record if self.stored else Record({}, {}, [])
        shards = before.shards | self._finish_shards(timeline)
        layers = [self._layer(name) for name in shards]
        variables = description.variables(layers)
        columns = description.columns() | self._whole_mask_columns(len(optical))
        if VIEW_ANGLES in self._added:
            dates = [facts.acquisition for facts in optical]
            variables |= view_angles(self._view_angles, dates, self.site.grid.width)
            columns["has_angles"] = [date.time in self._view_angles for date in dates]
            self._added[VIEW_ANGLES] = replace(self._added[VIEW_ANGLES], whole=all(columns["has_angles"]))
        row = description.row(before.site)
        if self._added:
            row["layers"] = [held.to_json() for _, held in sorted(self._added.items())]

        additions = Additions()
        if self.stored:
            replaced_times = {axis: self.stored.times(axis) for axis in AXES}
        if replaced_times is not None:
            self._outline = outline_of(self._location, self.site.id)
            additions = find_additions(self._location, self.site.id, {*shards, *variables, *GRID_VARIABLES})
            moves = self._moves(timeline, replaced_times)
            additions = follow_frames(self._location, self.site.id, additions, moves, self._folder)

        files = {} if sources is None else {SOURCES: sources}
        images = list(zip(layers, shards.values(), strict=True))
        files |= group_files(self.site.grid, images, variables, description.attributes(), additions)
        record = replace(
            before,
            site=row,
            frames=columns,
            left_out=[dict(entry) for entry in left_out],
            shards=shards,
            pixels=before.pixels | {name: writer.fingerprint for name, writer in sorted(self._writers.items())},
        )
        return record.saved(self._folder, files)

    def publish(self, record: Record, *, replacing: str | None = None) -> None:
        """Make the finished site appear, or take the place of the stored one, in one step.

        `replacing` is the digest of a damaged site. If another writer came first, this raises `ChangedError`.
        """
        if self.stored:
            if record.digest == self.stored.record.digest:
                return
            replacing = self.stored.record.digest
        if replacing is None:
            self._location.publish(self._folder, site_folder(self.site.id), record.digest)
        else:
            change = Change.of(self.site.id, replacing, self._outline)
            self.stage(change)
            change.commit(self._location)
        if current_digest(self._location, self.site.id) != record.digest:
            raise ChangedError("Another run changed this site at the same time. Run the same command again.")

    def stage(self, change: Change) -> None:
        """Leave the finished site for a `change` that is committed later."""
        change.stage(self._location, self._folder)

    def _layer(self, name: str) -> Layer:
        return self._added[name].added.layer if name in self._added else LAYERS[name]

    def _writer(self, name: str, image: EncodedImage) -> ShardWriter:
        """A stored shard is copied only once something is added to it."""
        if image.chunk_px != self.chunk_px:
            raise ValueError(f"This site has chunks of {self.chunk_px} px. Encode its frames with that size.")
        if name not in self._writers:
            writer = ShardWriter(self._folder, self._layer(name), image.shape, self.chunk_px)
            if self.stored and self._layer(name).axis:
                writer.start_from(self.stored.layer(name), self.stored.record.pixels[name])
            self._writers[name] = writer
        return self._writers[name]

    def _whole_mask_columns(self, dates: int) -> dict[str, list[list[int]]]:
        """A date that keeps masks of format 1 has no `GROUND_COLUMNS`, and then its site has none."""
        return {name: column for name, column in self._mask_columns.items() if len(column) == dates}

    def _finish_shards(self, timeline: Timeline) -> dict[str, Shard]:
        if not timeline.radar and not self.stored:
            # Every site has the layer, also an imported one whose copy has no radar.
            shape = LAYERS["s1"].frame_shape((), self.site.grid.width)
            self._writer("s1", EncodedImage(shape, [], self.chunk_px))
        shards = {}
        for name, writer in sorted(self._writers.items()):
            layer = self._layer(name)
            if layer.derived:
                shards[name] = writer.finish(self._mask_slots[name])
            else:
                shards[name] = writer.finish(timeline.slots(layer.axis) if layer.axis else None)
        return shards

    def _radar_facts(self, timeline: Timeline) -> list[FrameFacts]:
        """A stored pass that becomes a partner only now has to be read for its figures."""
        facts = [self._facts["s1_time"][slot] for slot in timeline.radar]
        for partner in set(timeline.partners) - {NO_PARTNER}:
            if self.stored and not facts[partner].percentiles:
                facts[partner] = replace(self.stored.radar(timeline.radar[partner]).facts(), moments=None)
        return facts

    def _moves(self, timeline: Timeline, times_before: Mapping[Axis, Sequence[int]]) -> Moves:
        moves = {}
        for axis, before in times_before.items():
            now = [self.time_of(axis, slot) for slot in timeline.slots(axis)]
            if now != list(before):
                position_before = {time: position for position, time in enumerate(before)}
                moves[str(axis)] = [position_before.get(time) for time in now]
        return moves


@contextmanager
def writing(location: Location, site: Site, recipe: Recipe, stored: SiteReader | None = None) -> Iterator[SiteWriter]:
    """A writer for one site of a dataset. What it has not published when the block ends leaves no trace.

    A `stored` site is checked first, so that no damage gets a fresh checksum.
    """
    with workspace(location) as folder, ExitStack() as stack:
        if stored:
            stack.enter_context(stored.telling_changes_from_damage())
            stored.check_small_files()
        yield SiteWriter(location, site, recipe, folder / "site", stored)
