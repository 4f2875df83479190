"""`pack` and `unpack`: a dataset as a few thousand archives at most, for a hub that limits the number of files.

The archives are plain, uncompressed zip files, so any tool can unpack them into one folder.
"""

import os
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from sen12builder.errors import DamagedError, InputError
from sen12builder.publishing import card, croissant
from sen12builder.publishing.metadata import write_metadata
from sen12builder.sites.site import PLACE_KEYS, SPLIT_NAMES
from sen12builder.storage.addresses import locate
from sen12builder.storage.location import Location, contents, explained
from sen12builder.storage.scratch import workspace
from sen12builder.store import manifest, sample_lists
from sen12builder.store.changes import require_unchanged
from sen12builder.store.dataset import Dataset
from sen12builder.store.index import refresh
from sen12builder.store.keys import EXCLUDED, RECORD, fingerprint, listed_sites, site_folder
from sen12builder.store.manifest import PACKS
from sen12builder.store.reader import SiteReader
from sen12builder.store.record import read_record, record_in
from sen12builder.store.unbuilt import read_unbuilt
from sen12builder.store.verification import check_site
from sen12builder.support.progress import Progress
from sen12builder.support.wording import counted

ARCHIVE_BYTES = 4e9
MAX_ARCHIVES = 4000
MAX_SITES_IN_AN_ARCHIVE = 500
RECIPE_ARCHIVE = "recipe.zip"
PLACES = "places.txt"


def pack(dataset: str | os.PathLike[str], out: str | os.PathLike[str], *, quiet: bool = False) -> str:
    """Write a dataset's sites into archives by split, beside its card, metadata and indexes.

    The dataset is only read, and must be whole. Run again, it writes only the archives that have changed.
    Returns a line that says what was done.
    """
    source = Dataset(dataset, warn=False)
    _require_whole(source)
    target = locate(out)
    progress = Progress(quiet=quiet)
    with explained(target):
        _claim(source, target)
        lists = [f"{sample_lists.FOLDER}/{name}" for name in source.location.names(sample_lists.FOLDER)]
        keys = sorted({manifest.KEY, EXCLUDED}.intersection(source.location.names("")))
        _write_archive(source.location, [*keys, *lists], target, RECIPE_ARCHIVE, {})

        archives = dict(_archives(source))
        earlier = set(target.names(PACKS))
        due = {name: digests for name, digests in archives.items() if name not in earlier}
        with progress.counting("Packing", len(due), "archives"):
            for name, digests in due.items():
                for site in digests:
                    check_site(SiteReader.open(source.location, site))
                folders = map(site_folder, digests)
                keys = [f"{folder}/{key}" for folder in folders for key in sorted(source.location.keys(folder))]
                _write_archive(source.location, keys, target, name, digests)
                progress.advance(name)
        for name in earlier - archives.keys():
            if name.startswith(SPLIT_NAMES) and name.endswith(".zip"):
                target.remove(f"{PACKS}/{name}")
        source.index.write_tables(target)
        write_metadata(source, target)
    return f"{target}: {counted(len(source), 'site')} in {counted(len(archives), 'archive')}, {len(due):,} of them new."


def unpack(packed: str | os.PathLike[str], out: str | os.PathLike[str], *, quiet: bool = False) -> str:
    """Make a dataset of the archives that are there, which may be those of one split. Sites that it has stay."""
    source = locate(packed)
    target = locate(out)
    progress = Progress(quiet=quiet)
    with explained(target):
        names = [name for name in source.names(PACKS) if name.endswith(".zip") and not name.startswith(".")]
        if RECIPE_ARCHIVE not in names:
            raise InputError(f"{source} has no {PACKS}/{RECIPE_ARCHIVE}. Download that too, or give another folder.")
        _unpack_recipe(source, target)
        names.remove(RECIPE_ARCHIVE)
        with progress.counting("Unpacking", len(names), "archives"):
            for name in names:
                _unpack_sites(source, name, target)
                progress.advance(name)
        refresh(target)
        unpacked = Dataset(str(target))
        write_metadata(unpacked)
    return f"{target}: {counted(len(unpacked), 'site')} from {counted(len(names), 'archive')}."


def _require_whole(dataset: Dataset) -> None:
    """The archive of a site that is missing here may be all that is left of it."""
    index = dataset.index
    if lacking := [*(site.id for site in index.absent), *index.damaged, *index.unreadable]:
        raise InputError(
            f"{dataset.location} lacks {counted(len(lacking), 'site')}, such as {min(lacking)}. "
            "Restore each with sen12builder build, or give it up with sen12builder remove."
        )


def _claim(dataset: Dataset, target: Location) -> None:
    """A dataset may take the place of an earlier one only if it has all its sites, or has had them removed."""
    present = {name for name in contents(target) if not name.startswith(".")}
    if present and PLACES not in target.names(PACKS):
        raise InputError(f"{target} holds something else. Give a new or empty `out`.")
    pixels = dataset.recipe.model_dump_json(exclude={"start", "end", "anchor", "masker"})

    def line(row: Mapping[str, Any]) -> str:
        place = [row[key] for key in PLACE_KEYS]
        return f"{row['site']} {fingerprint(f'{pixels} {place}'.encode())}"

    held = [line(row) for row in dataset.index.sites.select(["site", *PLACE_KEYS]).to_pylist()]
    removed = [line(note.site.to_json()) for note in read_unbuilt(dataset.location, "removed")]
    earlier = target.read(f"{PACKS}/{PLACES}").decode().splitlines() if present else []
    if strays := set(earlier).difference(held, removed):
        site, _, _ = min(strays).partition(" ")
        raise InputError(
            f"{target} holds the archives of another dataset, or of more of this one, such as the site {site}. "
            "Give a new or empty `out`."
        )
    target.write(f"{PACKS}/{PLACES}", "\n".join(held).encode())


def _archives(dataset: Dataset) -> Iterator[tuple[str, dict[str, str]]]:
    """Each one's name, which changes with its content, and the digest of each of its sites."""
    rows = dataset.index.sites.select(["site", "split", "bytes", "digest"]).to_pylist()
    most_bytes = max(ARCHIVE_BYTES, sum(row["bytes"] for row in rows) / MAX_ARCHIVES)
    most_sites = max(MAX_SITES_IN_AN_ARCHIVE, len(rows) / MAX_ARCHIVES)
    for split in SPLIT_NAMES:
        groups: list[dict[str, str]] = []
        held_bytes = 0
        for row in (row for row in rows if row["split"] == split):
            if not groups or held_bytes >= most_bytes or len(groups[-1]) >= most_sites:
                groups.append({})
                held_bytes = 0
            groups[-1][row["site"]] = row["digest"]
            held_bytes += row["bytes"]
        for number, digests in enumerate(groups):
            added = [_users_files(dataset.location, site) for site in digests]
            yield f"{split}-{number:05}-{fingerprint(repr((digests, added)).encode())[:8]}.zip", digests


def _users_files(location: Location, site: str) -> dict[str, str]:
    """A fingerprint of each file of the variables that a user has written, which are in no digest."""
    folder = site_folder(site)
    ours = {key.partition("/")[0] for key in (*SiteReader.open(location, site).record.files, RECORD)}
    names = [name for name in location.names(folder) if name not in ours]
    keys = [f"{folder}/{name}/{key}" for name in names for key in sorted(location.keys(f"{folder}/{name}"))]
    return {key: fingerprint(location.read(key)) for key in keys}


def _write_archive(
    source: Location, keys: Sequence[str], target: Location, name: str, digests: Mapping[str, str]
) -> None:
    with workspace(target) as folder:
        with zipfile.ZipFile(folder / name, "w", strict_timestamps=False) as archive:
            for key in keys:
                archive.write(_on_disk(source, key, folder), key)
        for site, digest in digests.items():
            require_unchanged(source, site, digest)
        target.take_in(folder / name, f"{PACKS}/{name}")


def _on_disk(location: Location, key: str, folder: Path) -> Path:
    if location.is_local:
        return Path(str(location), key)
    location.download(key, folder / "download")
    return folder / "download"


def _extract(source: Location, name: str, folder: Path) -> Path:
    """The folder with an archive's files. Each is checked against its checksum, and none can lie outside."""
    try:
        with zipfile.ZipFile(_on_disk(source, f"{PACKS}/{name}", folder)) as archive:
            if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
                raise InputError(f"{name} is compressed, so sen12builder did not pack it. Move it out of {PACKS}.")
            archive.extractall(folder / "files")
    except (EOFError, zipfile.BadZipFile) as error:
        raise DamagedError(f"{source}/{PACKS}/{name} is damaged or cut short ({error}). Download it again.") from None
    return folder / "files"


def _unpack_recipe(source: Location, target: Location) -> None:
    held = manifest.find_manifest(target)
    with workspace(target) as folder:
        files = locate(_extract(source, RECIPE_ARCHIVE, folder))
        if held is None:
            # First, because that makes the folder a dataset which can be gone on with.
            for key in sorted(files.keys(""), key=lambda key: key != manifest.KEY):
                target.write(key, files.read(key))
            for key in {card.KEY, croissant.KEY}.intersection(source.names("")):
                target.write(key, source.read(key))
        elif held != manifest.read_manifest(files):
            raise InputError(f"{target} holds another dataset, or another state of this one. Give a new `out`.")


def _unpack_sites(source: Location, name: str, target: Location) -> None:
    with workspace(target) as folder:
        files = _extract(source, name, folder)
        for site in listed_sites(locate(files)):
            if read_record(target, site):
                continue
            record = record_in(locate(files), site_folder(site))
            if record is None:
                raise DamagedError(f"{name} holds no record of the site {site}. Download it again.")
            target.publish(files / site_folder(site), site_folder(site), record.digest)
