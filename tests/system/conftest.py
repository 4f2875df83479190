import shutil

import pytest

import sen12builder
from helpers import build


@pytest.fixture(scope="session")
def undisturbed(stocked_provider, tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    stocked_provider.reset()
    assert build(stocked_provider, folder).ok
    return folder / "out"


@pytest.fixture(scope="session")
def undisturbed_pair(undisturbed, tmp_path_factory):
    """What a build with `limit=2` should give."""
    pair = shutil.copytree(undisturbed, tmp_path_factory.mktemp("pair") / "out")
    sen12builder.remove(pair, ["c", "d", "e"])
    return pair
