"""Training: a Dataset for every task, drop-in views for published models, metrics and losses."""

from sen12builder.support.bundled import package_folder

package_folder("torch", extra="torch")

from sen12builder.samples.scaling import PRESETS, Scaling  # noqa: E402
from sen12builder.torch.dataset import Scale, Sen12Dataset  # noqa: E402
from sen12builder.torch.evaluation.command import evaluate  # noqa: E402
from sen12builder.torch.evaluation.figure import plot_methods  # noqa: E402
from sen12builder.torch.evaluation.predictions import sample_names  # noqa: E402
from sen12builder.torch.loader import Loader  # noqa: E402

__all__ = ["PRESETS", "Loader", "Scale", "Scaling", "Sen12Dataset", "evaluate", "plot_methods", "sample_names"]
