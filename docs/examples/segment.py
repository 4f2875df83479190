"""Asks what cloud removal is worth to a later task: python segment.py DATASET LAYER

A small segmenter learns a layer of classes from clear images. It is then scored on the test split's clear targets,
on their least cloudy inputs, and on what a method reconstructs from all the inputs.
"""

import argparse
import itertools

import torch
from torch import nn

from sen12builder.torch import Loader, Sen12Dataset
from sen12builder.torch.baselines import interpolation, least_cloudy

IGNORED = -1
IMAGES = {"real": lambda batch: batch["target"], "cloudy": least_cloudy, "reconstructed": interpolation}


def segmenter(bands, classes, width=32):
    return nn.Sequential(
        nn.BatchNorm2d(bands),
        nn.Conv2d(bands, width, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(width, width, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(width, classes, 1),
    )


def class_numbers(batch, layer):
    """From a layer's codes to 0, 1, 2 and so on. No data is ignored."""
    numbers = torch.full(batch[layer.name].shape, IGNORED)
    for number, kind in enumerate(layer.classes):
        numbers[batch[layer.name] == kind.value] = number
    return numbers


def trained(data, layer, steps):
    model = segmenter(len(data.bands), len(layer.classes))
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    with Loader(data, 8, shuffle=True, flips=True, turns=True) as loader:
        endless = itertools.chain.from_iterable(itertools.repeat(loader))
        for batch in itertools.islice(endless, steps):
            scores = model(batch["target"])
            loss = nn.functional.cross_entropy(scores, class_numbers(batch, layer), ignore_index=IGNORED)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
    return model.eval()


@torch.no_grad()
def mean_ious(model, data, layer):
    """For each kind of image, the intersection over union, as a mean over the classes that are there."""
    count = len(layer.classes)
    confusions = {name: torch.zeros(count**2) for name in IMAGES}
    for batch in Loader(data, 8):
        truth = class_numbers(batch, layer)
        for name, image_of in IMAGES.items():
            pairs = count * truth + model(image_of(batch)).argmax(1)
            confusions[name] += pairs[truth != IGNORED].bincount(minlength=count**2)
    ious = {}
    for name, flat in confusions.items():
        confusion = flat.view(count, count)
        union = confusion.sum(0) + confusion.sum(1) - confusion.diag()
        ious[name] = (confusion.diag() / union)[confusion.sum(1) > 0].mean().item()
    return ious


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("layer")
    parser.add_argument("--steps", type=int, default=200)
    given = parser.parse_args(argv)
    torch.manual_seed(0)
    training = Sen12Dataset(given.dataset, "train", task="sar2optical", patch=64, layers=given.layer)
    testing = Sen12Dataset(given.dataset, "test", input_cloud=(0.2, 1), layers=given.layer)
    (layer,) = training.layers.values()
    ious = mean_ious(trained(training, layer, given.steps), testing, layer)
    for name, iou in ious.items():
        print(f"Mean IoU on {name} images: {iou:.3f}")
    return ious


if __name__ == "__main__":
    main()
