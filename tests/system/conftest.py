import pytest

from helpers import build


@pytest.fixture(scope="session")
def undisturbed(stocked_provider, tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    stocked_provider.reset()
    assert build(stocked_provider, folder).ok
    return folder / "out"
