import shutil

import pytest

import sen12builder
from helpers import assert_same_datasets
from sen12builder.errors import InputError, Sen12Error
from sen12builder.pipeline.mask import remask
from sen12builder.storage.folder import Folder
from sen12builder.store.reader import SiteReader
from simulated import Bright, five_places, store


def test_an_interrupted_masking_never_serves_a_mix(tmp_path, monkeypatch):
    out = store(tmp_path / "out", five_places()[:3])
    shutil.copytree(out, tmp_path / "undisturbed")
    remask(tmp_path / "undisturbed", Bright())
    optical, moves = SiteReader.optical, []

    def fail_on_b(self, number):
        assert self.site.id != "b"
        return optical(self, number)

    with monkeypatch.context() as patch, pytest.raises(Sen12Error, match="Masking failed for 1 site"):
        patch.setattr(SiteReader, "optical", fail_on_b)
        remask(out, Bright())
    assert set(sen12builder.open(out).sites.mask_version) == {"scl 1"}

    move = Folder.move

    def crash_later(self, source, target):
        moves.append(target)
        assert len(moves) < 6
        move(self, source, target)

    with monkeypatch.context() as patch, pytest.raises(AssertionError):
        patch.setattr(Folder, "move", crash_later)
        remask(out, Bright())
    with pytest.raises(InputError, match="changing its masks"):
        sen12builder.open(out)
    remask(out, Bright())
    assert_same_datasets(out, tmp_path / "undisturbed")
