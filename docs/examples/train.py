"""Trains a reference model: python train.py DATASET residual --out residual.pt"""

import argparse
import itertools
from pathlib import Path

import torch
from torch.optim.lr_scheduler import OneCycleLR
from torch.utils.data import DataLoader

from models import MODELS, RadarGan
from sen12builder import InputError
from sen12builder.torch import Sen12Dataset


def batches(data, batch_size):
    for epoch in itertools.count():
        data.set_epoch(epoch)
        yield from DataLoader(data, batch_size, shuffle=True)


def train(model, stream, steps, learning_rate=None, device="cpu", anneal=False):
    """The loop that all the models share. Returns each step's loss."""
    model.to(device).train()
    rate = learning_rate or model.learning_rate
    momentum = 0.5 if model.critics else 0.9
    parts = {"generators": model.generators, "critics": model.critics}
    optimisers = {
        name: torch.optim.Adam(part.parameters(), rate, betas=(momentum, 0.999)) for name, part in parts.items() if part
    }
    schedules = []
    if anneal:
        schedules = [OneCycleLR(optimiser, rate, steps, pct_start=0.1) for optimiser in optimisers.values()]
    losses = []
    for step, batch in enumerate(itertools.islice(stream, steps)):
        tensors = {key: value.to(device) for key, value in batch.items() if torch.is_tensor(value)}
        loss, judged = model.loss(tensors)
        descend(optimisers["generators"], loss + model.fooling_loss(judged))
        if judged:
            descend(optimisers["critics"], model.critic_loss(judged))
        for schedule in schedules:
            schedule.step()
        losses.append(loss.item())
        if step % 100 == 0:
            print(f"step {step}: loss {losses[-1]:.4f}")
    return losses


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
    parser.add_argument("--batch-size", type=int, default=4)
    parser.add_argument("--learning-rate", type=float)
    parser.add_argument("--anneal", action="store_true", help="warm up to that rate, and then let it fall")
    parser.add_argument("--ssim-weight", type=float, help="for the conditional GANs")
    for name in ("--patch", "--width", "--blocks"):
        parser.add_argument(name, type=int, help="by default the model's own")
    return parser


def main(argv=None):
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
    # A path that cannot be written fails now, and not after days of training.
    given.out.parent.mkdir(parents=True, exist_ok=True)
    given.out.open("ab").close()
    arguments = {"bands": len(data.bands)}
    for name in ("width", "blocks", "ssim_weight"):
        if value := getattr(given, name):
            arguments[name] = value
    model = MODELS[given.model](**arguments)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    losses = train(model, batches(data, given.batch_size), given.steps, given.learning_rate, device, given.anneal)
    saved = {"model": given.model, "arguments": arguments, "data": options, "weights": model.state_dict()}
    torch.save(saved, given.out)
    return losses


if __name__ == "__main__":
    main()
