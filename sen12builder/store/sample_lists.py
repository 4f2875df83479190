"""A fixed list of samples as a JSON file. Frames go by their times, so a list outlasts new masks and new dates."""

import json
import os
from typing import Any, NotRequired

from pydantic import BaseModel, ValidationError
from typing_extensions import TypedDict

from sen12builder.errors import InputError
from sen12builder.storage.location import Location, explained
from sen12builder.store.keys import ids_in
from sen12builder.support.settings import expanded

FOLDER = "samples"
MAX_BYTES = 500_000_000


class ListedSample(TypedDict):
    """Times are POSIX seconds, and 0 stands for none. `radar` and `clouds_from` have one for each input."""

    site: str
    window: tuple[int, int]
    inputs: list[int]
    radar: list[int]
    clouds_from: NotRequired[list[int]]
    target: NotRequired[int]
    target_radar: NotRequired[int]


class SampleList(BaseModel, defer_build=True):
    """`shape` has the settings that say what a sample consists of, such as `task`, `inputs` and `patch`.

    `protocol` is the one that chose the samples, and whose masks and formulas go with them.
    """

    shape: dict[str, Any]
    protocol: str | None = None
    samples: list[ListedSample]

    def to_bytes(self) -> bytes:
        """One line a sample, so that two lists can be compared."""
        rows = ",\n".join(map(json.dumps, self.samples))
        protocol = f'"protocol": {json.dumps(self.protocol)}, ' if self.protocol else ""
        return f'{{"shape": {json.dumps(self.shape)}, {protocol}"samples": [\n{rows}\n]}}\n'.encode()


def stored_lists(location: Location) -> list[str]:
    """The names of those that came with an imported dataset."""
    return sorted(ids_in(location, FOLDER, ".json"))


def store_list(location: Location, name: str, listed: SampleList) -> None:
    """Keep one in a dataset."""
    location.write(f"{FOLDER}/{name}.json", listed.to_bytes())


def read_list(location: Location, given: str | os.PathLike[str]) -> SampleList:
    """The dataset's own list of this name, or the one in this file."""
    if given in stored_lists(location):
        with explained(location):
            data = location.read(f"{FOLDER}/{given}.json")
    else:
        path = expanded(given)
        try:
            if path.stat().st_size > MAX_BYTES:
                raise InputError(f"{path} is over {MAX_BYTES:,} bytes, too large for a list of samples.")
            data = path.read_bytes()
        except OSError as error:
            raise InputError(f"Cannot read the samples {path}: {error.strerror}. Check the path.") from None
    try:
        return SampleList.model_validate(json.loads(data))
    except ValidationError as error:
        first = error.errors()[0]
        fault = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except (RecursionError, ValueError) as error:
        fault = str(error)
    raise InputError(f"{given} is no list of samples ({fault}). Make one with `save_samples`.")
