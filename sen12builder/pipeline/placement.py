"""Places a build's sites beside those that its dataset has, and says what a user would not expect of them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from sen12builder.errors import InputError
from sen12builder.grid import Grid
from sen12builder.pipeline.exclusion import ExcludedGround
from sen12builder.recipe import Recipe
from sen12builder.sites.placing import place_sites
from sen12builder.sites.regions import Feature
from sen12builder.sites.site import Site, features_of, whereabouts, with_distinct_ids, with_more_features
from sen12builder.sites.splits import leaks, missing_splits, missing_splits_note
from sen12builder.store.holdings import Holdings
from sen12builder.support.progress import Progress
from sen12builder.support.wording import call, counted


@dataclass(frozen=True)
class Placer:
    """For the dataset at `out`, which has these `holdings`."""

    out: str
    recipe: Recipe
    holdings: Holdings
    progress: Progress

    def place(self, features: Sequence[Feature], draw: int | None) -> list[Site]:
        """The sites of `features` under their ids. A site that the dataset knows keeps its id."""
        stored = list(self.holdings.stored.values())
        known = list(self.holdings.known.values())
        placed = place_sites(features, self.recipe.size, draw=draw, seed=self.recipe.seed, drawn_before=known)
        moved = _moved(known, placed)
        for old in stored:
            if old.id in moved:
                raise self._moved_error(old, moved[old.id])
        # A site without pixels follows its feature: to another place, and into another split.
        followers = (site for site in known if site.id not in self.holdings.stored and site.id not in moved)
        unstored = [replace(site, split="") for site in followers]
        sites = with_distinct_ids(placed, [*stored, *unstored])
        sites = self._with_earlier_features(sites, {feature.name for feature in features})
        self._warn_of_kept_splits(placed, sites)
        self._warn_of_unnamed_sites(sites)
        self._tell_of_shared_ground(sites)
        return sites

    def away_from(self, excluded: ExcludedGround, sites: Sequence[Site]) -> list[Site]:
        """Without the new sites that come too near. Those that are built stay."""
        stored = self.holdings.stored
        distance_km = self.recipe.split_distance_km
        near = [site.id for site in excluded.sites_near(self._with_stored(sites), distance_km)]
        where = f"within {distance_km:g} km of excluded ground"
        if built := [site for site in near if site in stored]:
            self.progress.note(
                f"Warning: {counted(len(built), 'built site')}, such as {built[0]}, lie {where}. "
                f"They stay until you take them out, as with {call('remove', self.out, built[0])}"
            )
        dropped = set(near) - set(stored)
        kept = [site for site in sites if site.id not in dropped]
        if dropped and not kept and not stored:
            raise InputError(f"Every site lies {where}. Give other `regions`, or leave out `exclude`.")
        if dropped:
            self.progress.note(f"Left out, {where}: {counted(len(dropped), 'site')}, such as {min(dropped)}.")
        return kept

    def warn_of_leaks(self, sites: Sequence[Site], others: Sequence[Site] = ()) -> None:
        """Of splits that come too near, among the dataset's sites with these, and the `others` of another dataset."""
        everything = self._with_stored(sites)
        if leaking := leaks([*everything, *others], self.recipe.split_distance_km):
            self.progress.note(
                f"Warning: {counted(len(leaking), 'site')}, such as {leaking[0].id}, lie within about "
                f"{self.recipe.split_distance_km:g} km of another split, because features name their own split."
            )

    def warn_of_empty_splits(self, sites: Sequence[Site], limit: int | None) -> None:
        """Of splits that will have no site, at all or under the `limit`."""
        if note := missing_splits_note(self._with_stored(sites), self.recipe):
            self.progress.note(note)
        elif lacking := missing_splits(self._with_stored(sites[:limit]), self.recipe):
            self.progress.note(f"With `limit={limit}`, no site is in {' or '.join(lacking)} yet.")

    def _with_earlier_features(self, sites: Sequence[Site], names_now: set[str]) -> list[Site]:
        """A built cell keeps the features of other regions files, as a built site stays that none names."""
        stored = self.holdings.stored
        kept = []
        staying = set[tuple[str, str]]()
        for site in sites:
            earlier = features_of(stored[site.id].name, stored[site.id].properties) if site.id in stored else []
            gone = [feature for feature in earlier if feature["name"] not in names_now]
            kept.append(with_more_features(site, gone))
            staying.update((feature["name"], site.id) for feature in gone)
        if staying:
            name, site_id = min(staying)
            self.progress.note(
                f"Built sites keep the features that the regions no longer name, such as {name!r} in {site_id}. "
                "To be rid of one, remove its site and build that again."
            )
        return kept

    def _with_stored(self, sites: Sequence[Site]) -> list[Site]:
        return list(({site.id: site for site in sites} | self.holdings.stored).values())

    def _moved_error(self, old: Site, new: Grid) -> InputError:
        return InputError(
            f"{old.name!r} is at {whereabouts(old.grid)} in {self.out}, but at {whereabouts(new)} in the regions. "
            f"To keep both, give the new place another name. To move it, first run: {call('remove', self.out, old.id)}"
        )

    def _warn_of_kept_splits(self, placed: Sequence[Site], sites: Sequence[Site]) -> None:
        stated = {site.grid: site.split for site in placed if site.split}
        stored = self.holdings.stored
        overruled = [
            site for site in sites if site.id in stored and site.grid in stated and stated[site.grid] != site.split
        ]
        if overruled:
            self.progress.note(
                f"Warning: a built site keeps its split, so that of {counted(len(overruled), 'feature')} is not used: "
                f"{overruled[0].id} stays in {overruled[0].split}. To change splits, build into another `out`."
            )

    def _tell_of_shared_ground(self, sites: Sequence[Site]) -> None:
        if shared := [site for site in sites if len(site.names) > 1]:
            self.progress.note(
                f"Several features share a site in {counted(len(shared), 'case')}, such as {shared[0].id}, which has "
                f"{len(shared[0].names):,}. The index keeps the name and the properties of each."
            )
        first_at: dict[Grid, Site] = {}
        for site in sites:
            first_at.setdefault(site.grid, site)
        if repeated := [site for site in sites if first_at[site.grid] is not site]:
            self.progress.note(
                f"{first_at[repeated[0].grid].id} and {repeated[0].id} are at the same place. Each name gets a site, "
                f"so the pixels of {counted(len(repeated), 'site')} are stored a second time."
            )

    def _warn_of_unnamed_sites(self, sites: Sequence[Site]) -> None:
        stored = self.holdings.stored
        named_ids = {site.id for site in sites}
        unnamed = [site for site in stored.values() if site.id not in named_ids]
        if not unnamed:
            return
        self.progress.note(
            f"The regions no longer name {counted(len(unnamed), 'built site')}, such as {unnamed[0].id}. "
            "They stay, and grow with the rest, until sen12builder remove takes them out."
        )
        former_ids = {site.grid: site.id for site in unnamed}
        if renamed := [site for site in sites if site.id not in stored and site.grid in former_ids]:
            self.progress.note(
                f"Warning: {counted(len(renamed), 'place')} will be stored twice, under an old and a new name: "
                f"{renamed[0].id} is where {former_ids[renamed[0].grid]} is. To avoid that, restore the old names."
            )


def _moved(known: Sequence[Site], placed: Sequence[Site]) -> dict[str, Grid]:
    """The known sites whose name now stands for another place, each with that place.

    A name may stand for several places. A shape's sites are named after their cells, and so never move.
    """
    places_now: dict[str, list[Grid]] = defaultdict(list)
    for site in placed:
        if site.id == site.name:
            places_now[site.name].append(site.grid)
    named_now = {(site.name, site.grid) for site in placed}
    named_before = {(site.name, site.grid) for site in known}
    moved = {}
    for old in known:
        if (old.name, old.grid) not in named_now:
            new_places = (grid for grid in places_now.get(old.name, ()) if (old.name, grid) not in named_before)
            if new_place := next(new_places, None):
                moved[old.id] = new_place
    return moved
