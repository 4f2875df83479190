"""OmniCloudMask as a detector."""

import os
import threading
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Self

import numpy as np

from sen12builder.bands import REFLECTANCE_SCALE, Array
from sen12builder.errors import InputError
from sen12builder.support.bundled import package_folder
from sen12builder.support.settings import expanded

WEIGHTS_VARIABLE = "SEN12BUILDER_OMNICLOUDMASK_WEIGHTS"
MODEL_VERSION = 4.0
PATCH_PX = 1000
OVERLAP_PX = 300
# torch already spreads one image over the cores.
_one_at_a_time = threading.Lock()


@dataclass(frozen=True)
class OmniCloudMask:
    """An ensemble that knows all four classes. `weights` is a folder, or None for the package's own cache."""

    weights: Path | None = None
    name = "omnicloudmask"
    bands = ("B04", "B03", "B08")
    metres = 20.0

    @classmethod
    def fetched(cls, weights: str | Path | None = None) -> Self:
        """The detector, after its weights have been found or downloaded, so that no worker races for them."""
        package_folder("omnicloudmask", extra="omnicloudmask")
        from omnicloudmask.download_models import get_models

        weights = weights or os.environ.get(WEIGHTS_VARIABLE)
        folder = expanded(weights).absolute() if weights else None
        try:
            get_models(model_dir=folder, model_version=MODEL_VERSION)
        except Exception as error:
            raise InputError(
                f"OmniCloudMask's weights could not be had ({type(error).__name__}). Download them from "
                f"huggingface.co/NickWright/OmniCloudMask into a folder, and name it in {WEIGHTS_VARIABLE}."
            ) from None
        return cls(folder)

    @property
    def version(self) -> str:
        """The package's version and that of its weights."""
        return f"{version('omnicloudmask')}-weights{MODEL_VERSION:g}"

    def __call__(self, reflectance: Array) -> Array:
        """Probabilities of clear sky, thick cloud, thin cloud and shadow."""
        from omnicloudmask import predict_from_array

        patch = min(PATCH_PX, *reflectance.shape[1:])
        with _one_at_a_time:
            scores = predict_from_array(
                reflectance * REFLECTANCE_SCALE,
                patch_size=patch,
                patch_overlap=patch * OVERLAP_PX // PATCH_PX,
                export_confidence=True,
                apply_no_data_mask=False,
                destination_model_dir=self.weights,
                model_version=MODEL_VERSION,
            )
        return np.asarray(scores / scores.sum(0), np.float32)
