"""Trains a reference model: python train.py DATASET residual --out residual.pt

It validates and saves a checkpoint every so many steps, and the same command resumes from the last one.
The model that validated best is kept beside it, as residual.best.pt.
"""

import argparse
import itertools
from pathlib import Path

import numpy as np
import torch
from torch.optim.lr_scheduler import OneCycleLR
from torch.utils.data import Subset

from models import MODELS, RadarGan
from sen12builder import InputError
from sen12builder.torch import Loader, Sen12Dataset

MAX_VALIDATION_SAMPLES = 512
# A checkpoint goes on only under the same values of these.
FIXED_FOR_A_RUN = ("model", "arguments", "data", "batch_size", "annealed_steps")


class Training:
    """A model with all that its training has to remember."""

    def __init__(self, model, steps, learning_rate=None, anneal=False):
        self.model = model
        self.step = 0
        self.best_error = float("inf")
        rate = learning_rate or model.learning_rate
        momentum = 0.5 if model.critics else 0.9
        parts = {"generators": model.generators, "critics": model.critics}
        self.optimisers = {
            name: torch.optim.Adam(part.parameters(), rate, betas=(momentum, 0.999))
            for name, part in parts.items()
            if part
        }
        self.schedules = {}
        if anneal:
            self.schedules = {
                name: OneCycleLR(own, rate, steps, pct_start=0.1) for name, own in self.optimisers.items()
            }

    def learn_from(self, batch):
        """One step, which all the models share. Returns its loss."""
        loss, judged = self.model.train().loss(batch)
        descend(self.optimisers["generators"], loss + self.model.fooling_loss(judged))
        if judged:
            descend(self.optimisers["critics"], self.model.critic_loss(judged))
        for schedule in self.schedules.values():
            schedule.step()
        self.step += 1
        return loss.item()

    def state(self):
        return {
            "weights": self.model.state_dict(),
            "step": self.step,
            "best_error": self.best_error,
            "optimisers": {name: own.state_dict() for name, own in self.optimisers.items()},
            "schedules": {name: own.state_dict() for name, own in self.schedules.items()},
        }

    def resume(self, saved):
        self.model.load_state_dict(saved["weights"])
        self.step = saved["step"]
        self.best_error = saved["best_error"]
        for kind, parts in (("optimisers", self.optimisers), ("schedules", self.schedules)):
            for name, own in parts.items():
                own.load_state_dict(saved[kind][name])


def batches(loader, first_step=0):
    """Without end, and the same from any step on, because the epoch fixes the order and the samples."""
    first_epoch, done = divmod(first_step, len(loader))
    for epoch in itertools.count(first_epoch):
        loader.set_epoch(epoch)
        yield from itertools.islice(loader, done if epoch == first_epoch else 0, None)


@torch.no_grad()
def validate(model, loader):
    """The mean absolute error in reflectance, where the target is clear."""
    model.eval()
    reflectance = loader.dataset.scaling.reflectance
    total, pixels = 0, 0
    for batch in loader:
        errors = (reflectance(model(batch)) - reflectance(batch["target"])).abs().mean(1)
        clear = batch["target_mask"] == 0
        total += errors[clear].sum().item()
        pixels += clear.sum().item()
    return total / pixels


def validation_loader(dataset, options, batch_size, device):
    """Of a fixed part of the split `val`, or None if that has no samples. It pairs what training left unpaired."""
    task = "sar2optical" if options["task"] == "unpaired" else options["task"]
    try:
        data = Sen12Dataset(dataset, "val", **options | {"task": task})
    except InputError as error:
        print(f"Training without validation. {error}")
        return None
    spread = np.linspace(0, len(data) - 1, min(len(data), MAX_VALIDATION_SAMPLES)).astype(int)
    return Loader(Subset(data, spread), batch_size, device=device)


def save(checkpoint, path):
    """In one step, so that a run that is killed leaves the checkpoint before."""
    partial = path.with_suffix(".partial")
    torch.save(checkpoint, partial)
    partial.replace(path)


def descend(optimiser, loss):
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()


def argument_parser():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("--out", type=Path, default="model.pt")
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--check-every", type=int, default=1000, help="steps between validations and checkpoints")
    parser.add_argument("--batch-size", type=int, default=4)
    parser.add_argument("--learning-rate", type=float)
    parser.add_argument("--anneal", action="store_true", help="warm up to that rate, and then let it fall")
    parser.add_argument("--ssim-weight", type=float, help="for the conditional GANs")
    for name in ("--patch", "--width", "--blocks"):
        parser.add_argument(name, type=int, help="by default the model's own")
    return parser


def describe_run(given, options, bands):
    """What a checkpoint holds beside the state of its training."""
    arguments = {"bands": bands}
    for name in ("width", "blocks", "ssim_weight"):
        if value := getattr(given, name):
            arguments[name] = value
    values = given.model, arguments, options, given.batch_size, given.steps if given.anneal else None
    return dict(zip(FIXED_FOR_A_RUN, values, strict=True))


def check(training, run, validation, out):
    """Validate, and save the checkpoints."""
    if validation:
        error = validate(training.model, validation)
        print(f"step {training.step}: validation MAE {error:.4f}")
        if error < training.best_error:
            training.best_error = error
            save(run | training.state(), out.with_suffix(f".best{out.suffix}"))
    save(run | training.state(), out)


def main(argv=None):
    """Returns the loss of each step that it took."""
    parser = argument_parser()
    given = parser.parse_args(argv)
    if given.ssim_weight and not issubclass(MODELS[given.model], RadarGan):
        parser.error(f"{given.model} has no SSIM term. Leave out --ssim-weight.")

    torch.manual_seed(0)
    options = dict(MODELS[given.model].data)
    if given.patch:
        options["patch"] = given.patch
    try:
        data = Sen12Dataset(given.dataset, "train", random_crops=True, **options)
    except InputError as error:
        parser.error(str(error))
    # A path that cannot be written fails now, and not after hours of training.
    given.out.parent.mkdir(parents=True, exist_ok=True)
    given.out.with_suffix(".partial").touch()

    device = "cuda" if torch.cuda.is_available() else "cpu"
    run = describe_run(given, options, len(data.bands))
    model = MODELS[given.model](**run["arguments"]).to(device)
    training = Training(model, given.steps, given.learning_rate, given.anneal)
    if given.out.exists():
        saved = torch.load(given.out, device, weights_only=True)
        if changed := [key for key in run if saved.get(key) != run[key]]:
            parser.error(f"{given.out} is a run with another {changed[0]}. Give the same options, or another --out.")
        training.resume(saved)
        print(f"Resuming {given.out} from step {training.step}.")

    validation = validation_loader(given.dataset, options, given.batch_size, device)
    losses = []
    with Loader(data, given.batch_size, shuffle=True, device=device) as loader:
        for batch in itertools.islice(batches(loader, training.step), max(given.steps - training.step, 0)):
            losses.append(training.learn_from(batch))
            if training.step % 100 == 1:
                print(f"step {training.step}: loss {losses[-1]:.4f}")
            if training.step % given.check_every == 0 or training.step == given.steps:
                check(training, run, validation, given.out)
    given.out.with_suffix(".partial").unlink(missing_ok=True)
    return losses


if __name__ == "__main__":
    main()
