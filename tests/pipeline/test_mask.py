import shutil
from dataclasses import dataclass

import numpy as np
import pytest

import sen12builder
from helpers import assert_same_datasets, build
from sen12builder.errors import InputError, Sen12Error
from sen12builder.pipeline import mask as remasking
from sen12builder.pipeline.mask import remask
from sen12builder.storage.folder import Folder


@dataclass(frozen=True)
class Bright:
    """A user's own detector: whatever is bright in blue is cloud."""

    name = "bright"
    bands = ("B02",)
    metres = 10
    version: str = "1"

    def __call__(self, reflectance):
        cloud = (reflectance[0] > 0.3).astype("float32")
        return np.stack([1 - cloud, cloud])


def test_an_interrupted_masking_never_serves_a_mix(stocked, tmp_path, monkeypatch):
    out = tmp_path / "out"
    build(stocked, tmp_path, stocked.places[:3])
    shutil.copytree(out, tmp_path / "undisturbed")
    remask(tmp_path / "undisturbed", Bright())
    stage, moves = remasking._StoredDates.__init__, []

    def fail_on_b(self, job, record):
        assert record.site["site"] != "b"
        stage(self, job, record)

    with monkeypatch.context() as patch, pytest.raises(Sen12Error, match="Masking failed for 1 site"):
        patch.setattr(remasking._StoredDates, "__init__", fail_on_b)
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
